"""The FM-index of a reference, stored as BWA's five files.

The names below are the public interface. The modules are internal.
"""

from typing import TYPE_CHECKING

from kernelkit.host.lazy import lazy_names

if TYPE_CHECKING:
    from index.api import Index, Place, build, load
    from kernelkit.host.errors import SphyraError

__all__ = ["Index", "Place", "SphyraError", "build", "load"]
__getattr__ = lazy_names(
    __name__, {"index.api": ("Index", "Place", "build", "load"), "kernelkit.host.errors": ("SphyraError",)}
)


def __dir__() -> list[str]:
    return __all__
