"""Where the records over a slab's range lie. What else a step needs of each, it keeps as details."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, i64, inline, u8
from mapper.formats.sam.bam_record import flag_of
from mapper.formats.sam.flags import READ2
from mapper.output.sort.slabs import SortedSlab
from mapper.output.sort.strings import SortEntry


class Footprint(Record):
    """A record that counts lies from `start` to `end`, and any other has them equal."""

    template: i64  # the number of its first read in the input
    start: i64
    end: i64
    first_detail: i64
    kinds: i64


Traced = tuple[Array[Footprint], Array[Any]]
Trace = Callable[[SortedSlab, int, int], Traced]  # it leaves room for so many footprints and details


@inline
def template_of(record: Array[u8], entry: SortEntry) -> int:
    return entry.read - (flag_of(record) & READ2 != 0)


def with_earlier(device: Device, slab: SortedSlab, trace: Trace, trace_earlier: Trace | None) -> Traced:
    """Return a slab's footprints and details, after those that may reach into its range from before.

    The earlier records come a part at a time, and without `trace_earlier` they are left out.
    """
    items, details, taken = [], [], 0
    for part in slab.earlier() if trace_earlier else ():
        assert trace_earlier
        own_items, own_details = map(device.download, trace_earlier(part, 0, 0))
        own_items["first_detail"] += taken
        items.append(own_items)
        details.append(own_details)
        taken += len(own_details)
    traced = trace(slab, sum(map(len, items)), taken)
    for array, parts in zip(traced, (items, details), strict=True) if items else ():
        device.copy_in(array, np.concatenate(parts))
    return traced
