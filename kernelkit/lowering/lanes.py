"""Arithmetic on Lanes: a SIMD vector on a CPU, a plain 32-bit integer on a GPU."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from kernelkit.lowering.kinds import I32, MACHINE, LanesType, lanes, lanes_form


def as_lanes(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind is lanes:
        return value
    value = context.cast(builder, value, kind, types.int32)
    if MACHINE.gpu:
        return value
    one = builder.insert_element(lanes_form()(None), value, I32(0))
    return builder.shuffle_vector(one, one, ir.VectorType(I32, MACHINE.lanes)(None))


def lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """An emitter whose integer operands are first spread over all lanes."""

    def spread(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = zip(signature.args, args, strict=True)
        return emit(builder, *(as_lanes(context, builder, kind, value) for kind, value in operands))

    return spread


def comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, one, other: builder.sext(builder.icmp_signed(symbol, one, other), lanes_form())


OPERATORS: dict[Any, Callable[..., Any]] = {
    operator.add: ir.IRBuilder.add,
    operator.sub: ir.IRBuilder.sub,
    operator.and_: ir.IRBuilder.and_,
    operator.or_: ir.IRBuilder.or_,
    operator.lshift: ir.IRBuilder.shl,
    operator.rshift: ir.IRBuilder.ashr,
    operator.lt: comparison("<"),
    operator.le: comparison("<="),
    operator.gt: comparison(">"),
    operator.eq: comparison("=="),
}
for symbol, emitter in OPERATORS.items():
    type_callable(symbol)(lambda _context: lambda one, other: lanes if one is lanes else None)
    for right in (LanesType, types.Integer):
        lower_builtin(symbol, LanesType, right)(lanewise(emitter))


@intrinsic(target="generic")
def lane_count(_typing: Any) -> Any:
    count = types.IntegerLiteral(MACHINE.lanes)
    return count(), lambda context, *_: context.get_constant(types.int64, MACHINE.lanes)


@intrinsic(target="generic")
def splat(_typing: Any, value: Any) -> Any:
    return lanes(types.int64), lanewise(lambda _builder, spread: spread)


@intrinsic(target="generic")
def larger(_typing: Any, one: Any, other: Any) -> Any:
    return lanes(lanes, other), lanewise(lambda b, x, y: b.select(b.icmp_signed(">", x, y), x, y))


@intrinsic(target="generic")
def where(_typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(builder: Any, held: Any, one: Any, other: Any) -> Any:
        return builder.select(builder.icmp_signed("<", held, lanes_form()(None)), one, other)

    return lanes(lanes, chosen, otherwise), lanewise(emit)


@intrinsic(target="generic")
def lane_of(_typing: Any, vector: Any, lane: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        value = args[0] if MACHINE.gpu else builder.extract_element(*args)
        return context.cast(builder, value, types.int32, types.int64)

    return types.int64(lanes, types.int64), emit


@intrinsic(target="generic")
def with_lane(_typing: Any, vector: Any, lane: Any, value: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        narrow = builder.trunc(args[2], I32)
        return narrow if MACHINE.gpu else builder.insert_element(args[0], narrow, args[1])

    return lanes(lanes, types.int64, types.int64), emit
