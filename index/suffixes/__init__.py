"""Sorts the suffixes of both strands on either device, a share of them at a time to bound the memory."""
