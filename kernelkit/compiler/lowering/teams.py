"""Lanes that pass values to each other: shuffles within a vector on a CPU, and within a warp on a GPU."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from kernelkit.compiler.lowering.intrinsics import call, constant
from kernelkit.compiler.lowering.kinds import I1, I32, I64, MACHINE, lanes
from kernelkit.language import WARP

BY_INDEX, UPWARDS, DOWNWARDS = range(3)  # kinds of shuffle
BALLOT = 3  # a kind of vote

team_size = constant(lambda: WARP if MACHINE.gpu else MACHINE.lanes)
team_threads = constant(lambda: WARP if MACHINE.gpu else 1)


def shuffle(builder: Any, kind: int, value: Any, source: Any) -> tuple[Any, Any]:
    """Return the other thread's value, and whether there was such a thread."""
    clamp = I32(0 if kind == UPWARDS else WARP - 1)
    result = ir.LiteralStructType([I32, I1])
    both = call(builder, "llvm.nvvm.shfl.sync.i32", result, I32(-1), I32(kind), value, source, clamp)
    return builder.extract_value(both, 0), builder.extract_value(both, 1)


@intrinsic(target="generic")
def first_member(_typing: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        return (
            builder.zext(call(builder, "llvm.nvvm.read.ptx.sreg.laneid", I32), I64) if MACHINE.gpu else I64(0)
        )

    return types.int64(), emit


@intrinsic(target="generic")
def from_member(_typing: Any, vector: Any, member: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        if MACHINE.gpu:
            return builder.sext(shuffle(builder, BY_INDEX, args[0], builder.trunc(args[1], I32))[0], I64)
        return builder.sext(builder.extract_element(*args), I64)

    return types.int64(lanes, types.int64), emit


@intrinsic(target="generic")
def from_thread(_typing: Any, value: Any, thread: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        if not MACHINE.gpu:
            return args[0]
        source, halves = builder.trunc(args[1], I32), (args[0], builder.lshr(args[0], I64(32)))
        low, high = (shuffle(builder, BY_INDEX, builder.trunc(half, I32), source)[0] for half in halves)
        return builder.or_(builder.zext(low, I64), builder.shl(builder.zext(high, I64), I64(32)))

    return types.int64(types.int64, types.int64), emit


@intrinsic(target="generic")
def threads_where(_typing: Any, condition: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        if not MACHINE.gpu:
            return builder.zext(args[0], I64)
        result = ir.LiteralStructType([I32, I1])
        both = call(builder, "llvm.nvvm.vote.sync", result, I32(-1), I32(BALLOT), args[0])
        return builder.zext(builder.extract_value(both, 0), I64)

    return types.int64(types.boolean), emit


@intrinsic(target="generic")
def threads_alike(_typing: Any, value: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        if not MACHINE.gpu:
            return I64(1)
        peers = call(builder, "llvm.nvvm.match.any.sync.i32", I32, I32(-1), builder.trunc(args[0], I32))
        return builder.zext(peers, I64)

    return types.int64(types.int64), emit


def passing(kind: int) -> Any:
    @intrinsic(target="generic")
    def passed(_typing: Any, vector: Any, feed: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            if MACHINE.gpu:
                value, exists = shuffle(builder, kind, args[0], I32(1))
                return builder.select(exists, value, args[1])
            size = MACHINE.lanes
            sources = [size, *range(size - 1)] if kind == UPWARDS else [*range(1, size), 2 * size - 1]
            return builder.shuffle_vector(*args, ir.VectorType(I32, size)(sources))

        return lanes(lanes, lanes), emit

    return passed


passed_on, passed_back = passing(UPWARDS), passing(DOWNWARDS)
