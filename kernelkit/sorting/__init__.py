"""Sorting the short lists that kernels make, by one thread or by a team, and searching sorted lists."""
