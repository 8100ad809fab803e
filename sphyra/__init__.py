"""Sphyra, a GPU short-read mapper that gives the alignments of bwa mem.

The names below and the `sphyra` command are the public interface. Each is loaded when it is first used.
"""

import sys
from typing import TYPE_CHECKING

from sphyra.packages import refuse_hidden_packages

refuse_hidden_packages()

import align
import index
from kernelkit.host.errors import SphyraError
from kernelkit.host.lazy import lazy_names
from mapper import __version__

if TYPE_CHECKING:
    from mapper.api import Mapper

__all__ = ["Mapper", "SphyraError", "__version__", "align", "index"]
__getattr__ = lazy_names(__name__, {"mapper.api": ("Mapper",)})
sys.modules.update({"sphyra.align": align, "sphyra.index": index})  # for `from sphyra.align import pairwise`


def __dir__() -> list[str]:
    return __all__
