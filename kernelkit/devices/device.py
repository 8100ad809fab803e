"""What both devices offer: memory, launches, and worker threads that each run a batch."""

import copy
import re
import threading
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any, ParamSpec, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from kernelkit.compiler.cache import machine_code
from kernelkit.compiler.processes import Build, lane_bits_on
from kernelkit.host.mapped import forget_pages
from kernelkit.language import WARP, Array, Kernel, Kernels, Record, Scratch, dtype_of, fields_of, u8

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound=Record)
Launch = Callable[[], None]

DEVICE_NAME = re.compile(r"auto|cpu|gpu(:\d{1,4})?")
BLOCK = 2 * WARP  # threads, on a GPU
WORKER = "device"  # starts the name of each worker thread
MOST_ASIDE = 32  # threads
NO_SCRATCH = Scratch(0)
NO_MEMORY: Array[Any] = Array(0, 0, np.dtype(np.uint8), None)
PIECE_BYTES = 16 << 20  # of a large copy
SCRATCH_BYTES, SCRATCH_SHARE = 1 << 30, 128  # a launch takes at most so much, and that part of the memory


def scratch_for(capacity_bytes: int) -> int:
    return min(SCRATCH_BYTES, capacity_bytes // SCRATCH_SHARE)


def words_of(arguments: Iterable[Any], scratch: Sequence[int]) -> list[int]:
    """Return the 64-bit words that carry a launch's arguments. `scratch` has the two words of a Scratch."""
    words: list[int] = []
    for argument in arguments:
        if (kind := type(argument)) is Array:
            words += (argument.address, argument.size * argument.dtype.itemsize)
        elif kind is int:
            words.append(argument)
        elif isinstance(argument, tuple):
            words += words_of(argument, scratch)
        elif isinstance(argument, Record):
            words.append(argument.storage.address)
        elif isinstance(argument, Scratch):
            words += scratch
        else:
            words.append(int(argument))
    return words


def pieces(total: int, size: int) -> Iterator[range]:
    """Return the numbers below `total` as consecutive ranges of at most `size`."""
    return (range(first, min(first + size, total)) for first in range(0, total, size))


def is_worker() -> bool:
    return threading.current_thread().name.startswith(WORKER)


def finish_or_cancel(helpers: Iterable[Future[None]]) -> None:
    """Wait for the helpers that have started. There is no work left for the others."""
    for helper in helpers:
        if not helper.cancel():
            helper.result()


class Device(ABC):
    """A CPU or a GPU. Work given from one thread runs in order.

    An array may pass to another thread once the `submit` that made it is done.
    """

    name: str
    target: str
    is_gpu: bool
    number = 0  # among the GPUs
    team_threads = 1
    vector_bytes: int
    scratch_bytes = 0  # the most that a launch on a GPU takes; with less, fewer items run at once

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.kernel_seconds: defaultdict[str, float] | None = None  # if set, every launch is timed
        self._pool, self._aside = ThreadPoolExecutor(workers, WORKER), ThreadPoolExecutor(MOST_ASIDE, "aside")
        self._jobs: set[Future[Any]] = set()  # of the workers, that have not ended
        self._loaded: dict[Kernel[...], Any] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._aside.shutdown(cancel_futures=True)

    def load(self, kernels: Iterable[Kernel[...]]) -> None:
        """Make kernels ready to launch. Loading many at once compiles them in parallel."""
        with self._lock:
            wanted = [Build(kernel, self.target) for kernel in kernels if kernel not in self._loaded]
            for (kernel, _), code in machine_code(wanted).items():
                self._loaded[kernel] = self._load(kernel, code)

    def launch(self, kernel: Kernel[P], items: int, /, *args: P.args, **_: P.kwargs) -> None:
        """Run the kernel for the item numbers below `items`, in no given order."""
        if not items:
            return
        if kernel not in self._loaded:
            self.load([kernel])
        scratch = NO_SCRATCH
        for argument in args:
            if type(argument) is Scratch:
                scratch = argument
                break
        start = self._prepare(self._loaded[kernel], items, args, scratch)
        if self.kernel_seconds is None:
            start()
            return
        self.synchronize()
        with self._lock if self.is_gpu else nullcontext():  # kernels of different streams would overlap
            seconds = self._seconds_of(start)
        with self._lock:
            self.kernel_seconds[f"{kernel.body.__module__}.{kernel.name}"] += seconds

    def lane_count(self, kernel: Kernel[...]) -> int:
        return 8 * self.vector_bytes // lane_bits_on(self.target, kernel)

    def lane_groups(self, kernel: Kernel[...], tasks: int) -> int:
        """Return how many items to launch, for a kernel that takes `lane_count()` tasks in each."""
        return -(-tasks // self.lane_count(kernel))

    def least_scratch_bytes(self, scratch: Scratch) -> int:
        """Return the memory that a launch takes for this scratch, however few items it has."""
        return scratch.rows * self.vector_bytes * (BLOCK if self.is_gpu else 1)

    def launch_teams(self, kernel: Kernel[P], most: int, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Run up to so many teams at once. Each must take work from a queue until that is empty.

        On a CPU, this thread is one team, and idle workers join it.
        """
        if self.is_gpu:
            self.launch(kernel, most * WARP, *args, **kwargs)
            return
        team = partial(self.launch, kernel, 1, *args, **kwargs)
        helpers = [self._start(team) for _ in range(min(most - 1, self._idle_workers()))]
        team()
        finish_or_cancel(helpers)

    def _idle_workers(self) -> int:
        """Return how many more threads could work now, besides this one."""
        return self.workers - len(self._jobs) - (not is_worker())

    def _start(self, work: Callable[..., T], *args: Any) -> Future[T]:
        self._jobs.add(job := self._pool.submit(work, *args))
        job.add_done_callback(self._jobs.discard)
        return job

    def teams_at_once(self, kernel: Kernel[...]) -> int:
        """Return how many teams of the kernel can run at the same time."""
        return self.workers

    def submit(self, work: Callable[..., T], *args: Any) -> Future[T]:
        """Run `work` on a worker thread. Jobs start in order, so one may wait for an earlier one."""
        return self._start(self._finished, work, *args)

    def submit_aside(self, work: Callable[..., T], *args: Any) -> Future[T]:
        """Run `work` at once, beside the workers, and on a GPU before them. It must wait for no other job."""
        return self._aside.submit(self._finished, work, *args)

    def _finished(self, work: Callable[..., T], *args: Any) -> T:
        result = work(*args)
        self.synchronize()
        return result

    def in_order(self, work: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """Yield work(item) for each item in order, with the workers a little ahead. No worker may call it."""
        jobs: deque[Future[T]] = deque()
        for item in items:
            jobs.append(self.submit(work, item))
            if len(jobs) > self.workers + 1:
                yield jobs.popleft().result()
        while jobs:
            yield jobs.popleft().result()

    def on_workers(self, work: Callable[[Any], T], parts: Iterable[Any]) -> list[T]:
        """Run `work` on each part, and return the results in order. No worker may call it.

        A failure or an interrupt cancels the parts that have not started.
        """
        self.synchronize()
        jobs: list[Future[T]] = []
        try:
            jobs.extend(self.submit(work, part) for part in parts)
            return [job.result() for job in jobs]
        finally:
            for job in jobs:
                job.cancel()

    def zeros(self, kind: Any, size: int) -> Array[Any]:
        array = self.empty(kind, size)
        self._clear(array)
        return array

    def upload(self, *parts: NDArray[Any]) -> Array[Any]:
        """Return a new array on the device that holds the parts, one after the other."""
        array = self.empty(parts[0].dtype, sum(part.size for part in parts))
        self.copy_in(array, *map(np.ascontiguousarray, parts))
        return array

    def upload_large(self, values: NDArray[Any], spare: int = 0) -> Array[Any]:
        """Upload the values with all workers copying, and leave `spare` uninitialised items after them."""
        array = self.empty(values.dtype, values.size + spare)

        def copy_piece(piece: range) -> None:
            self.copy_in(array.part(piece.start, len(piece)), values[piece.start : piece.stop])
            forget_pages(values[piece.start : piece.stop])

        self.on_workers(copy_piece, pieces(values.size, PIECE_BYTES // values.itemsize))
        return array

    def share(self, values: NDArray[Any]) -> Array[Any]:
        """Upload values that no kernel writes. A CPU uses them where they are."""
        return self.upload(values)

    def constant(self, record: R) -> R:
        """Return a copy of the record that kernels can take as an argument."""
        kind: type = type(record)
        values = tuple(getattr(record, name) for name in fields_of(kind))
        placed = copy.copy(record)
        object.__setattr__(placed, "storage", self.upload(np.array([values], dtype_of(kind))))
        return placed

    def item(self, array: Array[int], at: int = 0) -> int:
        return int(self.download(array.part(at, 1))[0])

    @abstractmethod
    def empty(self, kind: Any, size: int) -> Array[Any]:
        """Return uninitialised items, or raise OutOfDeviceMemoryError. The last reference frees them."""

    @abstractmethod
    def copy_in(self, array: Array[Any], *parts: NDArray[Any]) -> None:
        """Overwrite the first items with the contiguous parts, one after the other."""

    @abstractmethod
    def write_in(self, array: Array[u8], write: Callable[[NDArray[np.uint8], int], object]) -> None:
        """Overwrite the bytes piece by piece. `write` fills a buffer with those from an offset on."""

    @abstractmethod
    def copy_within(self, target: Array[Any], source: Array[Any]) -> None:
        """Overwrite the first items with those of another array on the device."""

    @abstractmethod
    def download(self, array: Array[Any]) -> NDArray[Any]:
        """Wait for this thread's work, and return the items on the host. On a CPU this is a view."""

    @abstractmethod
    def capacity_bytes(self) -> int:
        """Return the memory that it has taken or could take now. Other jobs on a card change that."""

    @abstractmethod
    def free_bytes(self) -> int:
        """Return how much more memory could be taken now."""

    @abstractmethod
    def give_back(self, kept_bytes: int) -> None:
        """Let other programs have the memory that was freed, except for so much."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for the work that this thread has given."""

    def synchronize_all(self) -> None:
        """Wait for the work that any thread or library has given to a GPU."""

    @abstractmethod
    def _load(self, kernel: Kernel[...], code: bytes) -> Any:
        """Return what `_prepare` needs in order to launch this machine code."""

    @abstractmethod
    def _prepare(self, loaded: Any, items: int, arguments: Sequence[Any], scratch: Scratch) -> Launch:
        """Pack the arguments and allocate the scratch, and return the call that starts the kernel."""

    @abstractmethod
    def _seconds_of(self, launch: Launch) -> float:
        """Start a launch, wait for it, and return the seconds that its kernel ran."""

    @abstractmethod
    def _clear(self, array: Array[Any]) -> None:
        """Fill the array with zeros, in order with this thread's other work."""


def load_kernels(kernels: Kernels, device: Device, host: Device) -> None:
    """Load each kernel where it runs: on the host if it is only for that, and otherwise on the device."""
    device.load(kernel for kernel in kernels if not kernel.host_only)
    host.load(kernel for kernel in kernels if kernel.host_only)
