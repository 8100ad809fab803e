"""Compiling kernels in separate processes, and caching their machine code on disk."""
