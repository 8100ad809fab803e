"""Lanes that pass values to each other: shuffles within a vector on a CPU, and within a warp on a GPU."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from kernelkit.language import WARP
from kernelkit.lowering.intrinsics import call, constant
from kernelkit.lowering.kinds import I1, I32, I64, MACHINE, lanes

BY_INDEX, UPWARDS = 0, 1  # kinds of shuffle

team_size = constant(lambda: WARP if MACHINE.gpu else MACHINE.lanes)


def shuffle(builder: Any, kind: int, value: Any, source: Any) -> tuple[Any, Any]:
    """The other thread's value, and whether there was such a thread."""
    clamp = I32(WARP - 1 if kind == BY_INDEX else 0)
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
def passed_on(_typing: Any, vector: Any, incoming: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        own, first = args[0], builder.trunc(args[1], I32)
        if MACHINE.gpu:
            value, exists = shuffle(builder, UPWARDS, own, I32(1))
            return builder.select(exists, value, first)
        sources = ir.VectorType(I32, MACHINE.lanes)([0, *range(MACHINE.lanes - 1)])
        return builder.insert_element(builder.shuffle_vector(own, own, sources), first, I32(0))

    return lanes(lanes, types.int64), emit
