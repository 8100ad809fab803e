"""What follows mapping: sorting, duplicates, indexes, statistics and the files that hold them."""
