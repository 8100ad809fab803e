"""Trimming, filtering and merging reads on a device, by the rules of fastp."""
