"""From read files to batches."""
