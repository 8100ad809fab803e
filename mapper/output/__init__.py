"""The steps that records pass after mapping: writing, sorting, duplicates, indexes and statistics."""
