"""A stable sort of more byte strings than memory holds.

Strings gather in a pool. A worker of the host sorts each full pool into a run and stores it, so whoever adds
strings waits only if the disk is slower than they come.
"""

from collections import deque
from concurrent.futures import Future

from kernelkit.devices.cpu import Cpu
from kernelkit.language import Kernels, kernels_in
from mapper.output.sort import runs, strings
from mapper.output.sort.merging import BYTES_PER_ENTRY, MergedRuns
from mapper.output.sort.runs import USUAL_HEADER, Run, run_of
from mapper.output.sort.store import SortStore
from mapper.output.sort.strings import SORT_ENTRY, Strings, in_key_order, joined

SORTER_KERNELS: Kernels = kernels_in(strings, runs)
POOLS_SORTED_AT_ONCE = 2
FIRST_POOL_BYTES, POOL_GROWTH = 16 << 20, 32  # pools grow with the input, so that the last is soon sorted
MOST_LAYERS = 1024  # that are merged at once
MERGED_RANGE_BYTES = 16 << 20

Pool = list[tuple[Strings, int]]  # each with the number of its first read


def numbered(batch: Strings, reads_before: int) -> Strings:
    batch.entries["read"] += reads_before
    return batch


class Sorter:
    """Call `add` with strings in the order of their reads, and then `merged`. No worker of the host may."""

    def __init__(self, host: Cpu, store: SortStore) -> None:
        self._host, self._store = host, store
        self._pool, self._pool_bytes, self._flushed_bytes = Pool(), 0, 0
        self._sorting, self._runs = deque[Future[Run]](), list[Run]()

    def add(self, batch: Strings, reads_before: int = 0) -> None:
        """Take over strings that lie end to end, and whose reads are numbered from `reads_before` on."""
        if not (count := len(batch.entries)):
            return
        first, last = batch.entries[0], batch.entries[-1]
        size = int(last["address"] + last["size"] - first["address"])
        self._store.announce(size + USUAL_HEADER * count)
        self._pool.append((batch, reads_before))
        self._pool_bytes += 2 * size + (SORT_ENTRY.itemsize + BYTES_PER_ENTRY) * count  # while it is sorted
        if self._pool_bytes >= min(
            FIRST_POOL_BYTES + self._flushed_bytes // POOL_GROWTH, self._store.pool_bytes
        ):
            self.flush()

    def _run_of(self, pool: Pool) -> Run:
        whole = joined([numbered(*own) for own in pool])
        pool.clear()
        whole = in_key_order(whole)
        return run_of(self._host, self._store, whole)

    def _wait_until(self, most_sorting: int) -> None:
        while len(self._sorting) > most_sorting:
            self._runs.append(self._sorting.popleft().result())

    def flush(self) -> None:
        """Start to sort the strings that wait in the pool."""
        if self._pool:
            self._wait_until(POOLS_SORTED_AT_ONCE - 1)
            self._sorting.append(self._host.submit(self._run_of, self._pool))
            self._flushed_bytes += self._pool_bytes
            self._pool, self._pool_bytes = [], 0

    def _as_one_layer(self, layers: list[list[Run]]) -> list[Run]:
        ranges = MergedRuns(self._host, self._store.spill, layers).ranges(MERGED_RANGE_BYTES)
        return [run_of(self._host, self._store, own) for own in ranges]

    def merged(self) -> MergedRuns:
        """Return all strings in order, and let go of them. Too many runs are first merged in groups."""
        self.flush()
        self._wait_until(0)
        layers, self._runs = [[run] for run in self._runs], []
        while len(layers) > MOST_LAYERS:
            firsts = range(0, len(layers), MOST_LAYERS)
            layers = [self._as_one_layer(layers[first : first + MOST_LAYERS]) for first in firsts]
        return MergedRuns(self._host, self._store.spill, layers)
