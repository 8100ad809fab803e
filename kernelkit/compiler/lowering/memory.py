"""Indexing, fields and pointer arithmetic for Array, Record and Scratch."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, lower_getattr_generic, lower_setattr_generic, type_callable

from kernelkit.compiler.lowering.kinds import (
    I8,
    I32,
    I64,
    MACHINE,
    ArrayType,
    RecordType,
    ScratchType,
    lane_form,
    lanes,
    lanes_form,
    pointer_form,
    stored_form,
    widened,
)
from kernelkit.language import WARP, WORD_BYTES


def make_pointer(builder: Any, pointer: Any, size_in_bytes: Any) -> Any:
    pointer = builder.bitcast(pointer, I8.as_pointer())
    if not MACHINE.checks_bounds:
        return pointer
    first, value = builder.ptrtoint(pointer, I64), pointer_form()(None)
    for place, part in enumerate((pointer, first, builder.add(first, size_in_bytes))):
        value = builder.insert_value(value, part, place)
    return value


def advance(builder: Any, value: Any, form: Any, count: Any) -> Any:
    """Return the address that lies `count` items of the given type past a pointer."""
    pointer = builder.extract_value(value, 0) if MACHINE.checks_bounds else value
    return builder.gep(builder.bitcast(pointer, form.as_pointer()), [count])


def checked(context: Any, builder: Any, value: Any, form: Any, count: Any) -> Any:
    """Return the address of an item that is about to be used, and check its bounds if that is asked for."""
    place = advance(builder, value, form, count)
    if MACHINE.checks_bounds:
        first, end = (builder.ptrtoint(at, I64) for at in (place, builder.gep(place, [I64(1)])))
        before = builder.icmp_unsigned("<", first, builder.extract_value(value, 1))
        past = builder.icmp_unsigned(">", end, builder.extract_value(value, 2))
        with builder.if_then(builder.or_(before, past), likely=False):
            context.call_conv.return_user_exc(builder, IndexError)
    return place


def item_address(context: Any, builder: Any, kind: ArrayType, array: Any, at: Any) -> Any:
    return checked(context, builder, array, stored_form(context, kind.item), at)


def read(
    context: Any, builder: Any, kind: Any, place: Any, align: int | None = None, invariant: bool = False
) -> Any:
    if isinstance(kind, RecordType):
        return builder.bitcast(place, I8.as_pointer())
    value = builder.load(place, align=align)
    if invariant:
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return context.cast(
        builder, context.data_model_manager[kind].from_data(builder, value), kind, widened(kind)
    )


def write(
    context: Any, builder: Any, kind: Any, place: Any, given: Any, value: Any, align: int | None = None
) -> None:
    if isinstance(kind, RecordType):
        if kind.words:
            source, target = (builder.bitcast(record, I64.as_pointer()) for record in (value, place))
            alignments = [kind.alignment(word * WORD_BYTES) for word in range(kind.words)]
            words = [
                builder.load(builder.gep(source, [I64(at)]), align=align)
                for at, align in enumerate(alignments)
            ]
            for at, word in enumerate(words):
                builder.store(word, builder.gep(target, [I64(at)]), alignments[at])
        else:
            builder.store(builder.load(builder.bitcast(value, place.type)), place)
    else:
        value = context.cast(builder, value, given, kind)
        builder.store(context.data_model_manager[kind].as_data(builder, value), place, align)


def scratch_offset(builder: Any, row: Any) -> Any:
    return builder.mul(row, I64(MACHINE.lanes * (WARP if MACHINE.gpu else 1)))


def indexed_type(container: Any, at: Any) -> Any:
    if isinstance(container, ArrayType) and isinstance(at, types.Integer):
        return container.item
    if isinstance(container, ScratchType) or container == ArrayType(lanes):
        return types.Integer.from_bitwidth(MACHINE.lane_bits) if isinstance(at, types.BaseTuple) else lanes
    return None


def indexed_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    (kind, index_kind), (container, at) = signature.args[:2], args[:2]
    if isinstance(index_kind, types.BaseTuple):
        row, lane = (builder.extract_value(at, place) for place in (0, 1))
        first = (
            builder.mul(row, I64(MACHINE.lanes))
            if isinstance(kind, ArrayType)
            else scratch_offset(builder, row)
        )
        return checked(context, builder, container, lane_form(), builder.add(first, lane))
    if isinstance(kind, ArrayType):
        return item_address(context, builder, kind, container, at)
    place = checked(context, builder, container, lane_form(), scratch_offset(builder, at))
    return builder.bitcast(place, lanes_form().as_pointer())


@type_callable(operator.getitem)
def type_getitem(_context: Any) -> Any:
    return lambda container, at: widened(indexed_type(container, at))


@type_callable(operator.setitem)
def type_setitem(_context: Any) -> Any:
    return lambda container, at, value: None if indexed_type(container, at) is None else types.none


@type_callable(operator.add)
def type_skip(_context: Any) -> Any:
    def typer(container: Any, count: Any) -> Any:
        return container(container, types.int64) if isinstance(container, ArrayType | ScratchType) else None

    return typer


@lower_builtin(operator.getitem, ArrayType, types.Any)
@lower_builtin(operator.getitem, ScratchType, types.Any)
def getitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    place = indexed_address(context, builder, signature, args)
    return read(context, builder, indexed_type(*signature.args), place)


@lower_builtin(operator.setitem, ArrayType, types.Any, types.Any)
@lower_builtin(operator.setitem, ScratchType, types.Any, types.Any)
def setitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    place = indexed_address(context, builder, signature, args)
    write(context, builder, indexed_type(*signature.args[:2]), place, signature.args[2], args[2])
    return context.get_dummy_value()


@lower_builtin(operator.add, ArrayType, types.Integer)
@lower_builtin(operator.add, ScratchType, types.Integer)
def skip(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, (container, count) = signature.args[0], args
    if isinstance(kind, ArrayType):
        place = advance(builder, container, stored_form(context, kind.item), count)
    else:
        place = advance(builder, container, lane_form(), scratch_offset(builder, count))
    place = builder.bitcast(place, I8.as_pointer())
    return builder.insert_value(container, place, 0) if MACHINE.checks_bounds else place


@infer_getattr
class RecordFields(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, record: RecordType, name: str) -> Any:
        return widened(record.fields.get(name))


def field_address(context: Any, builder: Any, kind: RecordType, record: Any, name: str) -> Any:
    struct = builder.bitcast(record, ir.PointerType(stored_form(context, kind)))
    return builder.gep(struct, [I32(0), I32(list(kind.fields).index(name))], inbounds=True)


@lower_getattr_generic(RecordType)
def get_field(context: Any, builder: Any, kind: RecordType, record: Any, name: str) -> Any:
    place = field_address(context, builder, kind, record, name)
    return read(
        context, builder, kind.fields[name], place, kind.alignment(kind.offsets.get(name, 0)), kind.frozen
    )


@lower_setattr_generic(RecordType)
def set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    kind, given = signature.args
    place = field_address(context, builder, kind, args[0], name)
    write(
        context, builder, kind.fields[name], place, given, args[1], kind.alignment(kind.offsets.get(name, 0))
    )
