"""Sphyra, a GPU short-read mapper."""
