"""The read mapper.

The names below are the public interface, which `import sphyra` also gives. The modules are internal.
"""

from typing import TYPE_CHECKING

from kernelkit.host.lazy import lazy_names

if TYPE_CHECKING:
    from kernelkit.host.errors import SphyraError
    from mapper.api import Mapper

__all__ = ["Mapper", "SphyraError", "__version__"]
__version__ = "0.2.0"
__getattr__ = lazy_names(__name__, {"mapper.api": ("Mapper",), "kernelkit.host.errors": ("SphyraError",)})


def __dir__() -> list[str]:
    return __all__
