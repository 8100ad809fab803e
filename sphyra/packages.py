"""Checking that the packages with everyday names, such as `index`, are Sphyra's own."""

from importlib.util import find_spec
from pathlib import Path

PACKAGES = "align", "index", "kernelkit", "mapper"


def refuse_hidden_packages() -> None:
    """Raise ImportError if a user's file or folder would be imported in place of one. It is not run."""
    root = Path(__file__).parents[1]
    for name in PACKAGES:
        spec = find_spec(name)
        if not spec:
            raise ImportError(f"Sphyra's package '{name}' is missing; install Sphyra again", name=name)
        found = Path(next(iter(spec.submodule_search_locations or [spec.origin or name])))
        if found.resolve() != (root / name).resolve():
            raise ImportError(
                f"{found} hides Sphyra's own package '{name}'; rename it, so that Sphyra can be imported",
                name=name,
                path=str(found),
            )
