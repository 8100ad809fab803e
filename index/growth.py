"""Building an index's tables only once the input proves large enough to pay for them.

The gain of a table is estimated from the bases still to come: those that jobs have announced, or else as many
as have come unannounced. No table changes a result, so batches may use any that is ready.
"""

import threading
from contextlib import suppress
from pathlib import Path

from index.fm import FmIndex
from index.loading import DeviceIndex, check_findings
from index.locating import Notes
from index.tables import kmer_length_for, sample_room, sample_shift_for, spare_bytes, with_kmers
from index.walks import follow_samples
from kernelkit.devices.device import Device
from kernelkit.language import u32

BASES_PER_KMER = 4  # so many must be searched to pay for an entry of the table
# So many LF steps for each row must be at stake, to pay for notes, and for filling in the suffix array.
NOTING_STEPS, FILLING_STEPS = 0.2, 5
LEAST_NOTE_SHIFT = 2
FIRST_BASES, FIRST_WALKS = 100_000, 8_000  # as if so many had been seen; a human chromosome has that share


class GrowingTables:
    """An index whose tables grow with the work, unless they are `is_final`. Any thread may call it."""

    def __init__(self, device: Device, prefix: Path, index: DeviceIndex, is_final: bool) -> None:
        self.fm: FmIndex = index.fm
        self.notes: Notes | None = None
        self._device, self._prefix, self._reference = device, prefix, index.reference
        self._spare = 0 if is_final else spare_bytes(device, device.free_bytes())
        self._bases = self._walks = self._announced = self._earlier_bases = 0
        self._counting, self._building = threading.Lock(), threading.Lock()

    def announce(self, bases: int) -> None:
        """Expect a job of about so many bases, or of an unknown size if that is 0."""
        with self._counting:
            self._announced, self._earlier_bases = max(self._announced, self._bases) + bases, self._bases
        self._grow()

    def count(self, bases: int, walks: int) -> None:
        """Note a batch's bases, and how many rows it is about to locate."""
        with self._counting:
            self._bases, self._walks = self._bases + bases, self._walks + walks
        self._grow()

    def _grow(self) -> None:
        """Build what has become worthwhile, unless another thread is building."""
        if self._spare and self._building.acquire(blocking=False):
            try:
                with suppress(MemoryError):
                    self._build(max(abs(self._announced - self._bases), self._earlier_bases))
            finally:
                self._building.release()

    def _build(self, bases_to_come: int) -> None:
        device, rows = self._device, 2 * self._reference.length + 1
        length = min(kmer_length_for(rows, self._spare), (bases_to_come // BASES_PER_KMER).bit_length() // 2)
        if length > self.fm.kmer_length:
            self.fm = with_kmers(device, self.fm, rows, length)
        shift = sample_shift_for(rows, sample_room(device, self.fm, self._spare))
        walks = bases_to_come * (self._walks + FIRST_WALKS) / (self._bases + FIRST_BASES)
        saved_steps = walks * ((1 << self.fm.sample_shift) - (1 << shift))
        if saved_steps > rows * FILLING_STEPS:
            self.notes = None
            self.fm = check_findings(self._prefix, follow_samples(device, self.fm, self._reference, shift))
        elif saved_steps > rows * NOTING_STEPS and not self.notes and rows < 1 << 32:
            shift = max(shift, LEAST_NOTE_SHIFT)
            self.notes = Notes(device.zeros(u32, (rows >> shift) + 1), shift)
