"""Pairwise alignment of DNA with affine gaps, as functions for kernels. It has no public API."""

__all__: list[str] = []
