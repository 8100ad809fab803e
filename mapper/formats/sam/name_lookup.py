"""Looking up names in a kernel, such as that of a record's read group."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kernelkit.devices.device import Device
from kernelkit.language import Array, i64, inline, u8
from mapper.formats.sam.bam_record import find_text_tag
from mapper.formats.sam.read_tags import RG


class Names(NamedTuple):
    """Names in the order of their bytes. That of rank r is text[starts[r]:], ending in a 0.

    The rank `size` stands for any other.
    """

    text: Array[u8]
    starts: Array[i64]
    numbers: Array[i64]  # what each stands for, such as a read group's library
    size: int


def place_names(device: Device, numbers: Mapping[str, int], other: int) -> Names:
    """Upload these names with their numbers. Any other name has the number `other`."""
    names = sorted(numbers, key=str.encode)
    identifiers = [name.encode() + b"\0" for name in names]
    text, starts = np.frombuffer(b"".join(identifiers), np.uint8), np.cumsum([0, *map(len, identifiers)])
    own = np.array([*(numbers[name] for name in names), other], np.int64)
    return Names(device.upload(text), device.upload(starts), device.upload(own), len(names))


@inline
def find_name(text: Array[u8], names: Names) -> int:
    """Return the rank of a text that ends in a 0, or `names.size` if it is none of the names."""
    low, high = 0, names.size
    while low < high:
        middle, at = (low + high) >> 1, 0
        name = names.text + names.starts[middle]
        while name[at] and name[at] == text[at]:
            at += 1
        if name[at] == text[at]:
            return middle
        low, high = (middle + 1, high) if name[at] < text[at] else (low, middle)
    return names.size


@inline
def group_of(record: Array[u8], groups: Names) -> int:
    """Return the rank of the record's read group, or `groups.size` if it has none that is known."""
    start = find_text_tag(record, RG) if groups.size else 0
    return find_name(record + start, groups) if start else groups.size
