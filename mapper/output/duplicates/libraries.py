"""Which read groups share a library, and so may hold each other's duplicates."""

from collections import Counter
from collections.abc import Mapping, Sequence

from kernelkit.devices.device import Device
from mapper.formats.sam.name_lookup import Names, place_names

UNKNOWN_LIBRARY = "Unknown Library"


def library_names(groups: Sequence[Mapping[str, str]]) -> dict[tuple[str, str], str]:
    """Return the name of each sample's library. Where samples share an LB, it also names the sample."""
    keys = sorted({(group.get("SM", ""), group.get("LB", "")) for group in groups})
    uses = Counter(library for _, library in keys)
    return {
        (sample, library): (".".join(filter(None, (sample, library))) if uses[library] > 1 else library)
        or UNKNOWN_LIBRARY
        for sample, library in keys
    }


def place_libraries(device: Device, lines: Sequence[Mapping[str, str]]) -> tuple[Names, list[str]]:
    """Upload the read groups of the @RG lines with their libraries' numbers. Return the libraries' names too.

    A read without a known group belongs to the only sample, if there is just one.
    """
    samples = {group.get("SM", "") for group in lines}
    groups = [*lines, {"SM": samples.pop() if len(samples) == 1 else ""}]
    names = library_names(groups)
    numbers = {key: number for number, key in enumerate(sorted(names, key=names.__getitem__))}
    *libraries, other = (numbers[group.get("SM", ""), group.get("LB", "")] for group in groups)
    by_id = {group["ID"]: library for group, library in zip(lines, libraries, strict=True)}
    return place_names(device, by_id, other), [names[key] for key in numbers]
