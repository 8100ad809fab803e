"""Sorting records by coordinate, in memory or through a temporary file."""
