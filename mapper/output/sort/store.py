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
LEAST_SHARE_DONE = 0.005  # of the input, before the rest is estimated from it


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
        """Warn once if, at the rate so far, the rest of the input will not fit in the temporary file."""
        if self._has_warned or not share_done or share_done < LEAST_SHARE_DONE:
            return
        needed = self._added / share_done - (self.most_bytes - POOLS * self.pool_bytes)
        if needed > 0 and needed > (room := self.spill.size + self.spill.free_bytes()):
            self._has_warned = True
            log.warning(
                "the sort will need about %s MB for %s, where there is room for %s MB; "
                "give another --temp-dir, or more --sort-memory",
                f"{needed / 1e6:,.1f}",
                self.spill.name,
                f"{room / 1e6:,.1f}",
            )
