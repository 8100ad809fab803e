"""Sphyra, a GPU short-read mapper. Its public interface is the `sphyra` command."""

__all__ = ["__version__"]
__version__ = "0.1.0"
