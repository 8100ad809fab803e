"""Reads whose origin is known, and measuring a mapping against that or against another mapping."""
