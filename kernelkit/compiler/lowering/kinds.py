"""The Numba types of the language, and their layout in registers and in memory."""

from dataclasses import dataclass
from functools import cache
from math import gcd
from typing import Any, get_args, get_origin

import numba
from llvmlite import ir
from numba import types
from numba.extending import models

from kernelkit.language import (
    CPU_VECTOR_BYTES,
    GPU_VECTOR_BYTES,
    WIDE,
    WORD_BYTES,
    Array,
    Lanes,
    Scratch,
    dtype_of,
    fields_of,
    is_record,
)

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
WIDEST_ACCESS = 16


@dataclass
class Machine:
    """What this process compiles for."""

    gpu: bool = False
    has_avx2: bool = False
    checks_bounds: bool = False
    lane_bits: int = WIDE

    @property
    def lanes(self) -> int:
        return 8 * (GPU_VECTOR_BYTES if self.gpu else CPU_VECTOR_BYTES) // self.lane_bits

    @property
    def has_halves(self) -> bool:
        return self.gpu and self.lanes == 2


MACHINE = Machine()


class ArrayType(types.Type):
    """A pointer; when bounds are checked, also the first and the end address of its allocation."""

    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Array[{item}]")


class RecordType(types.Type):
    def __init__(self, record: Any) -> None:
        self.fields = {name: numba_type(field) for name, field in fields_of(record).items()}
        self.frozen = hasattr(record, "__dataclass_params__") and record.__dataclass_params__.frozen
        is_plain = all(isinstance(kind, types.Number | types.Boolean) for kind in self.fields.values())
        is_aligned = is_plain and dtype_of(record).alignment == WORD_BYTES
        self.words = dtype_of(record).itemsize // WORD_BYTES if is_aligned else 0  # if it is copied in words
        layout = dtype_of(record).fields if is_aligned else None
        self.offsets = {name: layout[name][1] for name in self.fields} if layout else {}
        super().__init__(f"{record.__module__}.{record.__name__}")

    def alignment(self, offset: int) -> int | None:
        """Return how an offset in a GPU's record is aligned, which lets fields share a load or a store."""
        if not (MACHINE.gpu and self.words):
            return None
        return gcd(WIDEST_ACCESS, self.words * WORD_BYTES, offset)


class LanesType(types.Type):
    pass


class ScratchType(types.Type):
    pass


class CounterType(types.SimpleIteratorType):
    """The type of a `range`: where its next number is kept, its stop and its step."""


lanes, scratch, counter = LanesType("Lanes"), ScratchType("Scratch"), CounterType("Counter", types.int64)
COUNTER_FORM = ir.LiteralStructType([I64.as_pointer(), I64, I64])


@cache
def numba_type(hint: Any) -> Any:
    if get_origin(hint) is Array:
        return ArrayType(numba_type(get_args(hint)[0]))
    if hint is Lanes or hint is Scratch:
        return lanes if hint is Lanes else scratch
    if is_record(hint):
        return RecordType(hint)
    if isinstance(hint, type) and issubclass(hint, tuple):
        return types.BaseTuple.from_types([numba_type(field) for field in fields_of(hint).values()], hint)
    return numba.from_dtype(dtype_of(hint))


def widened(kind: Any) -> Any:
    """Return the type that a stored item has once it is read."""
    return types.int64 if isinstance(kind, types.Integer) else kind


def stored_form(context: Any, kind: Any) -> Any:
    if isinstance(kind, RecordType):
        return ir.LiteralStructType([stored_form(context, field) for field in kind.fields.values()])
    return context.get_data_type(kind)


def lane_form() -> Any:
    return ir.IntType(MACHINE.lane_bits)


def lanes_form() -> Any:
    return I32 if MACHINE.gpu else ir.VectorType(lane_form(), MACHINE.lanes)


def pointer_form() -> Any:
    pointer = I8.as_pointer()
    return ir.LiteralStructType([pointer, I64, I64]) if MACHINE.checks_bounds else pointer


def register_models(register_model: Any) -> None:
    forms = {
        ArrayType: pointer_form(),
        ScratchType: pointer_form(),
        RecordType: I8.as_pointer(),
        LanesType: lanes_form(),
        CounterType: COUNTER_FORM,
    }
    for kind, form in forms.items():
        register_model(kind)(lambda manager, of, form=form: models.PrimitiveModel(manager, of, form))
