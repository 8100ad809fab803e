"""Pairwise alignment and approximate search, on a GPU or a CPU.

The names below are the public interface. The modules are internal; the mapper shares their recurrences.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from align.library.matrix import Matrix
    from align.library.pairwise import pairwise, pairwise_async
    from align.library.results import Alignments
    from align.library.search import Hits, Text, search
    from align.library.sequences import Sequences
    from kernelkit.errors import DeviceError

__all__ = [
    "Alignments",
    "DeviceError",
    "Hits",
    "Matrix",
    "Sequences",
    "Text",
    "pairwise",
    "pairwise_async",
    "search",
]

_HOMES = {
    "align.library.matrix": ("Matrix",),
    "align.library.pairwise": ("pairwise", "pairwise_async"),
    "align.library.results": ("Alignments",),
    "align.library.search": ("Hits", "Text", "search"),
    "align.library.sequences": ("Sequences",),
    "kernelkit.errors": ("DeviceError",),
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that mapping neither loads nor compiles the library's kernels."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'align' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
