"""The FM-index of a reference, stored as BWA's five files.

The names below are the public interface. The modules are internal.
"""

from typing import TYPE_CHECKING

from kernelkit.lazy import lazy_names

if TYPE_CHECKING:
    from index.library import Index, Place, build, load
    from kernelkit.errors import SphyraError

__all__ = ["Index", "Place", "SphyraError", "build", "load"]
__getattr__ = lazy_names(
    __name__, {"index.library": ("Index", "Place", "build", "load"), "kernelkit.errors": ("SphyraError",)}
)


def __dir__() -> list[str]:
    return __all__
