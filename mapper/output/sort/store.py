"""The room for a job's sorted runs: --sort-memory, and then a temporary file."""

import logging
import threading
import weakref
from typing import NamedTuple

from kernelkit.host.outputs import ScratchFile
from mapper.output.sort.strings import Bytes

log = logging.getLogger("sphyra")

POOLS = 6  # a job's two sorters each fill one while they sort two others
POOL_SHARE, LARGEST_POOL = 4 * POOLS, 512 << 20
LEAST_AMPLE = 64 << 20
LEAST_SHARE_DONE = 0.005  # of the input, before the rest is estimated from it
GUESSED_SHARE_DONE = 0.5


class Stored(NamedTuple):
    """Bytes that are held in memory from an address on, or else lie in the file from an offset on."""

    start: int
    held: Bytes | None


class SortStore:
    """Keeps runs in memory while there is room beside the pools, and writes the others to the file."""

    def __init__(self, most_bytes: int, spill: ScratchFile) -> None:
        self.most_bytes, self.spill = most_bytes, spill
        self.pool_bytes = min(most_bytes // POOL_SHARE, LARGEST_POOL)
        self._room = most_bytes - POOLS * self.pool_bytes
        self._lock = threading.RLock()  # the garbage collector may release a run while it is held
        self._added, self._has_warned = 0, False
        self.is_ample = most_bytes >= LEAST_AMPLE  # until, at the rate so far, the input would not fit
        self.last_was_plain, self._before = False, (0, 0.0)

    def _release(self, size: int) -> None:
        with self._lock:
            self._room += size

    def keep(self, data: Bytes) -> Stored:
        """Store a run. Its memory is free for others once the result is dropped."""
        with self._lock:
            fits = len(data) <= self._room
            self._room -= len(data) * fits
        if not fits:
            return Stored(self.spill.append(data.data), None)
        weakref.finalize(data, self._release, len(data)).atexit = False
        return Stored(data.ctypes.data, data)

    def announce(self, size: int) -> None:
        """Count the bytes of strings that have joined a pool."""
        self._added += size

    def check_room(self, share_done: float | None) -> None:
        """Estimate the whole input's needs from the rate so far. Warn once if the file cannot hold them."""
        share, memory = share_done or 0, self.most_bytes - POOLS * self.pool_bytes
        self.is_ample &= self._added <= memory * (share if share >= LEAST_SHARE_DONE else GUESSED_SHARE_DONE)
        if self.last_was_plain:  # that says nothing about the rate once records are packed
            self._before = self._added, share
        added, done = self._added - self._before[0], share - self._before[1]
        if self._has_warned or done < LEAST_SHARE_DONE:
            return
        needed = self._added + added * (1 - share) / done - memory
        if needed > 0 and needed > (room := self.spill.size + self.spill.free_bytes()):
            self._has_warned = True
            log.warning(
                "the sort will need about %s MB for %s, where there is room for %s MB; "
                "give another --temp-dir, or more --sort-memory",
                f"{needed / 1e6:,.1f}",
                self.spill.name,
                f"{room / 1e6:,.1f}",
            )
