"""What depth and methylation share: the genome in tiles, and the records over the range of a sorted slab."""
