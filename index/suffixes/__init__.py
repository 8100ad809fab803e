"""Sorting the suffixes of both strands on either device, a share at a time."""
