"""Which read groups share a library, and so may hold each other's duplicates."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kernelkit.devices.device import Device
from kernelkit.language import Array, i64, inline, u8
from mapper.formats.sam.bam_record import find_text_tag
from mapper.formats.sam.read_tags import RG

UNKNOWN_LIBRARY = "Unknown Library"


class Groups(NamedTuple):
    """The read groups, sorted by ID. That of group g is text[starts[g]:], ending in a 0.

    Group `size` stands for any other.
    """

    text: Array[u8]
    starts: Array[i64]
    libraries: Array[i64]
    size: int


def library_names(groups: Sequence[Mapping[str, str]]) -> dict[tuple[str, str], str]:
    """Return the name of each sample's library. Where samples share an LB, it also names the sample."""
    keys = sorted({(group.get("SM", ""), group.get("LB", "")) for group in groups})
    uses = Counter(library for _, library in keys)
    return {
        (sample, library): (".".join(filter(None, (sample, library))) if uses[library] > 1 else library)
        or UNKNOWN_LIBRARY
        for sample, library in keys
    }


def place_groups(device: Device, lines: Sequence[Mapping[str, str]]) -> tuple[Groups, list[str]]:
    """Upload the read groups of the @RG lines. Return them with the names of their libraries, in order.

    A read without a known group belongs to the only sample, if there is just one.
    """
    groups = sorted(lines, key=lambda line: line["ID"].encode())
    samples = {group.get("SM", "") for group in groups}
    groups.append({"SM": samples.pop() if len(samples) == 1 else ""})
    names = library_names(groups)
    numbers = {key: number for number, key in enumerate(sorted(names, key=names.__getitem__))}
    libraries = np.array([numbers[group.get("SM", ""), group.get("LB", "")] for group in groups])
    identifiers = [group["ID"].encode() + b"\0" for group in groups[:-1]]
    text, starts = np.frombuffer(b"".join(identifiers), np.uint8), np.cumsum([0, *map(len, identifiers)])
    placed = Groups(device.upload(text), device.upload(starts), device.upload(libraries), len(lines))
    return placed, [names[key] for key in numbers]


@inline
def group_of(record: Array[u8], groups: Groups) -> int:
    """Return the number of the record's read group, or `groups.size` if it has none that is known."""
    start = find_text_tag(record, RG) if groups.size else 0
    low, high = 0, groups.size if start else 0
    while low < high:
        middle, at = (low + high) >> 1, 0
        name = groups.text + groups.starts[middle]
        while name[at] and name[at] == record[start + at]:
            at += 1
        if name[at] == record[start + at]:
            return middle
        low, high = (middle + 1, high) if name[at] < record[start + at] else (low, middle)
    return groups.size
