"""Decompressing one gzip stream in parallel, on a GPU or on host threads."""
