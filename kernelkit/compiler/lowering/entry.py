"""A kernel's entry point: it unpacks the words of a launch and loops over its share of the items.

`kernelkit.devices.device.words_of` packs what `unpack` reads here.
"""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from kernelkit.compiler.lowering.intrinsics import call
from kernelkit.compiler.lowering.kinds import I8, I32, I64, MACHINE, ArrayType, RecordType, ScratchType
from kernelkit.compiler.lowering.memory import make_pointer
from kernelkit.language import GPU_VECTOR_BYTES, WARP

GLOBAL_SPACE, SHARED_SPACE = 1, 3


def word_count(kind: Any) -> int:
    if isinstance(kind, types.BaseTuple):
        return sum(map(word_count, kind))
    return 2 if isinstance(kind, ArrayType | ScratchType) else 1


def register(builder: Any, name: str) -> Any:
    return builder.zext(call(builder, f"llvm.nvvm.read.ptx.sreg.{name}.x", I32), I64)


def thread_number(builder: Any) -> Any:
    first = builder.mul(register(builder, "ctaid"), register(builder, "ntid"))
    return builder.add(first, register(builder, "tid"))


def pointer_to(builder: Any, address: Any) -> Any:
    if not MACHINE.gpu:
        return builder.inttoptr(address, I8.as_pointer())
    return builder.addrspacecast(builder.inttoptr(address, I8.as_pointer(GLOBAL_SPACE)), I8.as_pointer())


def thread_scratch(builder: Any, address: Any, warp_bytes: Any) -> Any:
    """Return this GPU thread's first word of scratch: in the buffer, or in shared memory if that is null."""
    on_chip = builder.icmp_unsigned("==", address, I64(0))
    shared = ir.GlobalVariable(builder.module, ir.ArrayType(I32, 0), "scratch", addrspace=SHARED_SPACE)
    shared.linkage, shared.align = "external", GPU_VECTOR_BYTES
    shared_base = builder.addrspacecast(builder.bitcast(shared, I8.as_pointer(SHARED_SPACE)), I8.as_pointer())
    base = builder.select(on_chip, shared_base, pointer_to(builder, address))
    thread = builder.select(on_chip, register(builder, "tid"), thread_number(builder))
    warp, lane = builder.udiv(thread, I64(WARP)), builder.urem(thread, I64(WARP))
    return builder.gep(
        base, [builder.add(builder.mul(warp, warp_bytes), builder.mul(lane, I64(GPU_VECTOR_BYTES)))]
    )


def unpack(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [unpack(context, builder, part, words) for part in kind])
    word = next(words)
    if isinstance(kind, ScratchType) and MACHINE.gpu:
        return thread_scratch(builder, word, next(words))
    if isinstance(kind, ArrayType | ScratchType):
        return make_pointer(builder, pointer_to(builder, word), next(words))
    if isinstance(kind, RecordType):
        return pointer_to(builder, word)
    return context.cast(builder, word, types.int64, kind)


def entry_point(body: Any, parameters: Any) -> tuple[Callable[..., None], tuple[Any, ...]]:
    """Return the function to compile around a jitted kernel body, and the types of its arguments."""

    @intrinsic(target="generic")
    def arguments(_typing: Any, words: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            if MACHINE.gpu:
                each = (builder.extract_value(args[0], place) for place in count())
            else:
                each = (builder.load(builder.gep(args[0], [I64(place)])) for place in count())
            return unpack(context, builder, parameters, each)

        return parameters(words), emit

    @intrinsic(target="generic")
    def first_item(_typing: Any) -> Any:
        return types.int64(), lambda _context, builder, *_: thread_number(builder)

    def on_cpu(words: Any, first: int, stop: int) -> None:
        given = arguments(words)
        for item in range(first, stop):
            body(item, *given)

    def on_gpu(words: Any, threads: int, stop: int) -> None:
        given, item = arguments(words), first_item()
        while item < stop:
            body(item, *given)
            item += threads

    if MACHINE.gpu:
        return on_gpu, (types.UniTuple(types.int64, word_count(parameters)), types.int64, types.int64)
    return on_cpu, (types.CPointer(types.int64), types.int64, types.int64)
