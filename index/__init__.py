"""The FM-index of a reference, stored as BWA's five files. It has no public API; use `sphyra index`."""

__all__: list[str] = []
