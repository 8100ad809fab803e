"""Splitting one run across machines, and merging the shards."""
