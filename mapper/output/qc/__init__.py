"""A run's statistics and depth, the files that hold them, and the report."""
