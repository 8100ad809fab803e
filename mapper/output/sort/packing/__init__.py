"""Packing records while they wait to be sorted. Each is packed by itself, and comes back byte for byte."""
