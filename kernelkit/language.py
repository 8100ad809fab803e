"""The language that kernels are written in.

A kernel is a plain function of one work item. Its annotations are its one signature: `int`, `bool`,
`Array[...]`, `Scratch`, a `Record` or a NamedTuple of those. Every integer is read from memory as 64
bits and narrowed when stored, so signed and unsigned never mix. A sum or product must not overflow.
Numba cannot type `if x := call():`.

This module only declares. `kernelkit.compiler.lowering` gives the declarations their machine code, in a
compiler process, so that a run from the cache never imports Numba.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    TypeVar,
    get_type_hints,
    overload,
)

import numpy as np

T = TypeVar("T")
P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])

u8 = Annotated[int, np.uint8]
u16 = Annotated[int, np.uint16]
u32 = Annotated[int, np.uint32]
i16 = Annotated[int, np.int16]
i32 = Annotated[int, np.int32]
i64 = Annotated[int, np.int64]
f32 = Annotated[float, np.float32]
f64 = Annotated[float, np.float64]

WARP = 32
CPU_WALKS = 24
CPU_VECTOR_BYTES, GPU_VECTOR_BYTES = 32, 4  # of Lanes
WIDE, NARROW, TINY = 32, 16, 8  # bits of a lane
WORD_BYTES = 8  # that `load_word` and `store_word` move
EACH_BYTE = 0x0101010101010101  # a word with 1 in each byte
BYTE_RUN = 16  # Lanes that are filled from a table of bytes at once
CPU_LOOKUP_BYTES, GPU_LOOKUP_BYTES = 32, 8  # among which `look_up_bytes` chooses


class Record:
    """A C struct, declared by annotations. Kernels hold it by reference; `a[i] = record` copies it."""

    storage: "Array[Any]"  # set by Device.constant


def is_record(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, Record)


@cache
def fields_of(kind: Any) -> dict[str, Any]:
    """Return the annotated fields of a record or a NamedTuple, or the parameters of a function."""
    hints = get_type_hints(kind, include_extras=True)
    return {name: hint for name, hint in hints.items() if name not in ("storage", "return")}


@cache
def dtype_of(kind: Any) -> np.dtype[Any]:
    if is_record(kind):
        return np.dtype([(name, dtype_of(field)) for name, field in fields_of(kind).items()], align=True)
    scalar: type = getattr(kind, "__metadata__", [kind])[0]
    return np.dtype(scalar)


@dataclass(frozen=True, slots=True)
class Array(Generic[T]):
    """An array in a device's memory. In a kernel it is a bare pointer, and `array + n` skips n items.

    Of Lanes, `array[at, lane]` is one of an item's integers.
    """

    address: int
    size: int
    dtype: np.dtype[Any]
    owner: object

    def __len__(self) -> int:
        return self.size

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __add__(self, skipped: int) -> "Array[T]":
        return self.part(skipped, self.size - skipped)

    def part(self, first: int, size: int) -> "Array[T]":
        return Array(self.address + first * self.dtype.itemsize, size, self.dtype, self.owner)

    def view(self, kind: Any) -> "Array[Any]":
        """Return the same memory as items of another kind, for which it must be aligned."""
        dtype = dtype_of(kind)
        return Array(self.address, self.nbytes // dtype.itemsize, dtype, self.owner)

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, at: int) -> T: ...
        @overload
        def __getitem__(self, at: tuple[int, int]) -> int: ...
        def __getitem__(self, at: Any) -> Any: ...
        def __setitem__(self, at: int | tuple[int, int], value: T | int) -> None: ...


class Lanes:
    """An integer of `lane_bits()` bits for each of `lane_count()` tasks.

    A comparison gives all ones or zero, and needs operands whose difference fits a lane.
    """

    if TYPE_CHECKING:

        def __add__(self, other: "Lanes | int") -> "Lanes": ...
        def __sub__(self, other: "Lanes | int") -> "Lanes": ...
        def __mul__(self, other: "Lanes | int") -> "Lanes": ...
        def __and__(self, other: "Lanes | int") -> "Lanes": ...
        def __or__(self, other: "Lanes | int") -> "Lanes": ...
        def __xor__(self, other: "Lanes | int") -> "Lanes": ...
        def __lshift__(self, other: "Lanes | int") -> "Lanes": ...
        def __rshift__(self, other: int) -> "Lanes": ...
        def __lt__(self, other: "Lanes | int") -> "Lanes": ...
        def __le__(self, other: "Lanes | int") -> "Lanes": ...
        def __gt__(self, other: "Lanes | int") -> "Lanes": ...
        def __eq__(self, other: "Lanes | int") -> "Lanes": ...  # type: ignore[override]


@dataclass(frozen=True)
class Scratch:
    """Working memory of one item: `scratch[row]` is Lanes, `scratch[row, lane]` one of its integers.

    On a GPU the rows of a warp are interleaved, and `on_chip` asks for shared memory if they fit.
    """

    rows: int
    on_chip: bool = False

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, at: int) -> Lanes: ...
        @overload
        def __getitem__(self, at: tuple[int, int]) -> int: ...
        def __getitem__(self, at: Any) -> Any: ...
        def __setitem__(self, at: int | tuple[int, int], value: Lanes | int) -> None: ...
        def __add__(self, skipped: int) -> "Scratch": ...


@dataclass(frozen=True, eq=False)
class Kernel(Generic[P]):
    body: Callable[Concatenate[int, P], None]
    host_only: bool
    lane_bits: int = WIDE
    registers: int | None = None  # the most that a GPU thread may have

    @property
    def name(self) -> str:
        return self.body.__name__


HELPERS: dict[Callable[..., Any], bool] = {}  # whether each is always inlined


def kernel(body: Callable[Concatenate[int, P], None]) -> Kernel[P]:
    """Declare work that either device runs once for each item number."""
    return Kernel(body, host_only=False)


def kernel_within(registers: int) -> Callable[[Callable[Concatenate[int, P], None]], Kernel[P]]:
    """Declare a kernel that waits on memory, and so gains more from threads than from registers."""

    def declare(body: Callable[Concatenate[int, P], None]) -> Kernel[P]:
        return Kernel(body, host_only=False, registers=registers)

    return declare


def host_kernel(body: Callable[Concatenate[int, P], None]) -> Kernel[P]:
    """Declare a kernel that runs on the CPU whichever device maps."""
    return Kernel(body, host_only=True)


def narrowed(wide: Kernel[P]) -> Kernel[P]:
    """Declare the same kernel with twice as many lanes of half the bits, where the device has them."""
    return Kernel(wide.body, wide.host_only, NARROW, wide.registers)


def bytewise(wide: Kernel[P]) -> Kernel[P]:
    """Declare the same kernel with TINY lanes, whose sums saturate. Only a CPU has them."""
    return Kernel(wide.body, True, TINY)


Kernels = Sequence[Kernel[...]]


def kernels_in(*modules: ModuleType) -> list[Kernel[...]]:
    """Return the kernels that the modules declare, so that a pipeline can have its own compiled together."""
    return [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, Kernel) and value.body.__module__ == module.__name__
    ]


def function(body: F) -> F:
    """Declare a function that kernels call."""
    HELPERS[body] = False
    return body


def inline(body: F) -> F:
    """Declare a function that kernels call, and that is always inlined."""
    HELPERS[body] = True
    return body


def primitive(declaration: F) -> F:
    """Declare an operation that `kernelkit.compiler.lowering` implements under the same name."""
    return declaration


# mypy: disable-error-code="empty-body"


@primitive
def stack(kind: type[T], count: int) -> Array[T]:
    """Return `count` uninitialised integers, Lanes or records, which live until the caller returns.

    `count` is a constant, `lane_count()` or `walks_at_once()`. Indexed only in loops of constant length, they
    become registers.
    """


@primitive
def single(value: float) -> float:
    """Return the nearest single-precision float. Arithmetic between two of them stays single."""


@primitive
def single_bits(value: float) -> int:
    """Return the 32 bits of the nearest single-precision float."""


@primitive
def popcount(bits: int) -> int:
    """Return how many of the 64 bits are set."""


@primitive
def bit_length(bits: int) -> int:
    """Return the position of the highest set bit, counted from 1."""


@primitive
def trailing_zeros(bits: int) -> int:
    """Return the position of the lowest set bit, counted from 0; 64 if there is none."""


@primitive
def byte_swap(word: int) -> int:
    """Return the eight bytes in reverse order."""


@primitive
def unsigned_shift(bits: int, places: int) -> int:
    """Shift right, filling with zeros."""


@primitive
def wrapping_add(one: int, other: int) -> int:
    """Return the low 64 bits of the sum."""


@primitive
def atomic_add(array: Array[int], at: int, amount: int) -> int:
    """Add to an item that other threads add to as well, and return its value before."""


@primitive
def take_number(counters: Array[i64], at: int) -> int:
    """Do as `atomic_add` does with 1, but in one update for all threads of a warp that share the counter."""


@primitive
def atomic_or(array: Array[int], at: int, bits: int) -> int:
    """Set bits in an item that other threads change as well, and return its value before."""


@primitive
def atomic_max(array: Array[int], at: int, value: int) -> int:
    """Keep the larger of two signed numbers in a shared item, and return its value before."""


@primitive
def publish(words: Array[int], at: int, word: int) -> None:
    """Store 64 bits that another running thread will `peek` at. They arrive whole, but in no order."""


@primitive
def peek(words: Array[int], at: int) -> int:
    """Return the latest 64 bits that another thread has stored there with `publish`."""


@primitive
def give_way() -> None:
    """Let other threads run, as this one waits for them."""


@primitive
def load_word(array: Array[int], at: int) -> int:
    """Return the eight bytes at an item, little-endian and of any alignment. All must lie in the array."""


@primitive
def store_word(array: Array[int], at: int, word: int) -> None:
    """Store eight bytes, little-endian. On a GPU the address must be a multiple of eight."""


@primitive
def load_pair(words: Array[int], at: int) -> tuple[int, int]:
    """Return two 64-bit words in one load, from an even index of an array that no running kernel writes."""


@primitive
def prefetch(array: Array[Any], at: int) -> None:
    """Start to fetch an item into a CPU's cache. A GPU hides latency with threads instead."""


@primitive
def expect_row(scratch: Scratch, row: int) -> None:
    """Start to fetch a row into a GPU's cache, for a kernel with few threads. A CPU prefetches by itself."""


@primitive
def converge() -> None:
    """Wait for the warp's other unfinished threads to reach a `converge`, so that they go on together."""


@primitive
def find_byte(text: Array[int], start: int, stop: int, byte: int) -> int:
    """Return where `byte` first occurs in text[start:stop], or `stop`. Only host kernels may call it."""


@primitive
def lane_count() -> int:
    """Return how many tasks Lanes holds: it is a SIMD register on a CPU, and a 32-bit register on a GPU."""


@primitive
def lane_bits() -> int:
    """Return the number of bits in a lane: WIDE, NARROW or TINY."""


@primitive
def walks_at_once() -> int:
    """Return how many chains of dependent loads a thread should interleave: many on a CPU, one on a GPU."""


@primitive
def splat(value: int) -> Lanes:
    """Return Lanes with the value in every lane."""


@primitive
def load_lanes(array: Array[int], at: int) -> Lanes:
    """Return the bytes from an item on as Lanes, at any alignment. Only host kernels may call it."""


@primitive
def store_lanes(array: Array[int], at: int, lanes: Lanes) -> None:
    """Store Lanes where `load_lanes` would find them."""


@primitive
def lane_of(lanes: Lanes, lane: int) -> int:
    """Return the value in one lane."""


@primitive
def with_lane(lanes: Lanes, lane: int, value: int) -> Lanes:
    """Return a copy with one lane replaced."""


@primitive
def larger(one: Lanes, other: Lanes | int) -> Lanes:
    """Return the maximum in each lane."""


@primitive
def larger_or_zero(one: Lanes, penalty: Lanes, other: Lanes) -> Lanes:
    """Return the largest of one + penalty, other and 0. `one` is not negative, and `penalty` not positive."""


@primitive
def packed_above(high: Lanes, radix: int, low: int) -> Lanes:
    """Return high * radix + low. If a lane is negative or overflows, the result is arbitrary in all lanes."""


@primitive
def gather_bytes(values: Array[Lanes], table: Array[u8], starts: Array[i64]) -> None:
    """Set values[k, lane] to the signed byte table[starts[lane] + k], for k below BYTE_RUN.

    The starts are multiples of BYTE_RUN, and no running kernel writes the table. A CPU needs NARROW lanes.
    """


@primitive
def lay_places(places: Array[Lanes], numbers: Array[Lanes]) -> None:
    """Arrange BYTE_RUN Lanes of numbers, all below the device's LOOKUP_BYTES, in as many Lanes of places."""


@primitive
def look_up_bytes(values: Array[Lanes], table: Array[u8], starts: Array[i64], places: Array[Lanes]) -> None:
    """Do as `gather_bytes` does, with the numbers[k, lane] that `lay_places` was given in place of k."""


@primitive
def where(condition: Lanes, chosen: Lanes | int, otherwise: Lanes | int) -> Lanes:
    """Return `chosen` in the lanes where the comparison held, and the other value in the rest."""


@primitive
def any_lane(condition: Lanes) -> bool:
    """Return whether the comparison held in some lane."""


@primitive
def team_size() -> int:
    """Return how many WIDE lanes work in step as a team: those of a CPU thread, or of a GPU's whole warp.

    All its threads must reach each `from_member`, `passed_on` and `passed_back` together.
    """


@primitive
def first_member() -> int:
    """Return which member of its team this thread's first lane is."""


@primitive
def from_member(lanes: Lanes, member: int) -> int:
    """Return the value of one member of the team."""


@primitive
def passed_on(lanes: Lanes, feed: Lanes) -> Lanes:
    """Give each member the value of the one before it, and the first its own lane of `feed`."""


@primitive
def passed_back(lanes: Lanes, feed: Lanes) -> Lanes:
    """Give each member the value of the one after it, and the last its own lane of `feed`."""


@primitive
def team_threads() -> int:
    """Return how many threads a team has. On a GPU, `first_member()` is a thread's number among them.

    All must reach each `from_thread`, `threads_where` and `threads_alike` together.
    """


@primitive
def from_thread(value: int, thread: int) -> int:
    """Return the value of one thread of the team."""


@primitive
def threads_where(condition: bool) -> int:
    """Return a bit for each thread of the team in which the condition holds, as CUDA's ballot does."""


@primitive
def threads_alike(value: int) -> int:
    """Return a bit for each thread of the team whose value has the same low 32 bits as this one's."""
