"""Decompressing one gzip stream on many host threads."""
