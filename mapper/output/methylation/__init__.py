"""Calling methylation from bisulfite records, as `MethylDackel extract` does."""
