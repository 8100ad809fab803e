"""Finding a record's read group in a kernel."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kernelkit.devices.device import Device
from kernelkit.language import Array, i64, inline, u8
from mapper.formats.sam.bam_record import find_text_tag
from mapper.formats.sam.read_tags import RG


class Groups(NamedTuple):
    """The read groups, sorted by ID. That of group g is text[starts[g]:], ending in a 0.

    Group `size` stands for any other.
    """

    text: Array[u8]
    starts: Array[i64]
    numbers: Array[i64]  # what each stands for, such as its library
    size: int


def place_groups(device: Device, numbers: Mapping[str, int], other: int) -> Groups:
    """Upload the read groups with these IDs and numbers. Any other group has the number `other`."""
    names = sorted(numbers, key=str.encode)
    identifiers = [name.encode() + b"\0" for name in names]
    text, starts = np.frombuffer(b"".join(identifiers), np.uint8), np.cumsum([0, *map(len, identifiers)])
    own = np.array([*(numbers[name] for name in names), other], np.int64)
    return Groups(device.upload(text), device.upload(starts), device.upload(own), len(names))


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
