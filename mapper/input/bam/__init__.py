"""Reads from BAM and CRAM files, taken from the records in bulk."""
