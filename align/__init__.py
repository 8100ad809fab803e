"""Pairwise alignment and approximate search, on a GPU or a CPU.

The names below are the public interface. The modules are internal; the mapper shares their recurrences.
"""

from typing import TYPE_CHECKING

from kernelkit.host.lazy import lazy_names

if TYPE_CHECKING:
    from align.api.matrix import Matrix
    from align.api.pairwise import pairwise, pairwise_async
    from align.api.results import Alignments
    from align.api.search import Hits, Text, search
    from align.api.sequences import Sequences
    from kernelkit.host.errors import DeviceError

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
    "align.api.matrix": ("Matrix",),
    "align.api.pairwise": ("pairwise", "pairwise_async"),
    "align.api.results": ("Alignments",),
    "align.api.search": ("Hits", "Text", "search"),
    "align.api.sequences": ("Sequences",),
    "kernelkit.host.errors": ("DeviceError",),
}
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
