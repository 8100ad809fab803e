"""Lists of a BAM file's records on the host, for the kernels to fill and to read."""

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.cpu import borrow
from kernelkit.host.buffers import recycled
from kernelkit.language import dtype_of
from mapper.formats.sam.bam_record import NAME_AT
from mapper.input.bam.old_records import OldRecord
from mapper.input.bam.templates import RecordList, Tally


class HostRecordList:
    """An empty list with a place for every record that the data can hold."""

    def __init__(self, data: NDArray[np.uint8], position: int) -> None:
        self.data, self.position = data, position  # how many bytes of the file have been read
        self._items = recycled(len(data) // NAME_AT + 1, dtype_of(OldRecord))
        self._tally = np.zeros(1, dtype_of(Tally))
        self.for_kernels = RecordList(borrow(data), borrow(self._items), borrow(self._tally))

    def __len__(self) -> int:
        return int(self._tally["count"][0])

    @property
    def items(self) -> NDArray[np.void]:
        return self._items[: len(self)]

    @property
    def text_room(self) -> int:
        return int(self._tally["room"][0])
