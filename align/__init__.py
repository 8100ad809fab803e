"""Pairwise alignment and approximate search, on a GPU or a CPU.

The names below are the public interface. The modules are internal; the mapper shares their recurrences.
"""

from typing import TYPE_CHECKING

from kernelkit.lazy import lazy_names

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
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
