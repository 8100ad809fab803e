"""The scalar primitives of the language."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kernelkit.compiler.lowering.kinds import (
    I1,
    I8,
    I32,
    I64,
    MACHINE,
    WIDEST_ACCESS,
    ArrayType,
    RecordType,
    lane_form,
    stored_form,
)
from kernelkit.compiler.lowering.memory import advance, item_address, make_pointer, scratch_offset
from kernelkit.language import CPU_WALKS

# The first of the threads that share an address adds their number, and each adds its own rank to the result.
TAKE_NUMBER = """{
    .reg .b32 active, peers, earlier, leader; .reg .b64 rank, total, before; .reg .pred leads;
    .reg .b32 count, low, high;
    activemask.b32 active;
    match.any.sync.b64 peers, $1, active;
    mov.u32 earlier, %lanemask_lt; and.b32 earlier, earlier, peers; popc.b32 earlier, earlier;
    popc.b32 count, peers; cvt.u64.u32 total, count; cvt.u64.u32 rank, earlier;
    brev.b32 leader, peers; clz.b32 leader, leader;
    setp.eq.u32 leads, earlier, 0; mov.b64 before, 0;
    @leads atom.add.u64 before, [$1], total;
    mov.b64 {low, high}, before;
    shfl.sync.idx.b32 low, low, leader, 31, active; shfl.sync.idx.b32 high, high, leader, 31, active;
    mov.b64 before, {low, high}; add.u64 $0, before, rank;
}"""


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    shape = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), args)


@intrinsic(target="generic", prefer_literal=True)
def stack(_typing: Any, kind: Any, count: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None
    item = getattr(kind, "instance_type", types.int64)  # the builtin `int` is no Numba type

    def emit(context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        form = ir.ArrayType(stored_form(context, item), count.literal_value)
        with builder.goto_entry_block():
            place = builder.alloca(form)
        if MACHINE.gpu and isinstance(item, RecordType):
            place.align = WIDEST_ACCESS
        return make_pointer(builder, place, cgutils.sizeof(builder, form.as_pointer()))

    return ArrayType(item)(kind, count), emit


def constant(value: Callable[[], int]) -> Any:
    """Implement a primitive whose result is known at compile time."""

    @intrinsic(target="generic")
    def known(_typing: Any) -> Any:
        number = value()
        return types.IntegerLiteral(number)(), lambda context, *_: context.get_constant(types.int64, number)

    return known


walks_at_once = constant(lambda: 1 if MACHINE.gpu else CPU_WALKS)


@intrinsic(target="generic")
def single(_typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return context.cast(builder, args[0], value, types.float32)

    return types.float32(value), emit


@intrinsic(target="generic")
def single_bits(_typing: Any, value: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fptrunc(args[0], ir.FloatType()), I32), I64)

    return types.int64(types.float64), emit


@intrinsic(target="generic")
def popcount(_typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _context, builder, _signature, args: builder.ctpop(args[0])


@intrinsic(target="generic")
def bit_length(_typing: Any, bits: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.sub(I64(64), builder.ctlz(args[0], I1(0)))

    return types.int64(types.int64), emit


@intrinsic(target="generic")
def trailing_zeros(_typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _context, builder, _signature, args: builder.cttz(args[0], I1(0))


@intrinsic(target="generic")
def byte_swap(_typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _context, builder, _signature, args: builder.bswap(args[0])


@intrinsic(target="generic")
def unsigned_shift(_typing: Any, bits: Any, places: Any) -> Any:
    signature = types.int64(types.int64, types.int64)
    return signature, lambda _context, builder, _signature, args: builder.lshr(*args)


@intrinsic(target="generic")
def wrapping_add(_typing: Any, one: Any, other: Any) -> Any:
    return types.int64(types.int64, types.int64), lambda _context, builder, _signature, args: builder.add(
        *args
    )


def atomic(operation: str) -> Any:
    @intrinsic(target="generic")
    def update(_typing: Any, array: Any, at: Any, operand: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            place = item_address(context, builder, array, args[0], args[1])
            narrow = context.cast(builder, args[2], types.int64, array.item)
            before = builder.atomic_rmw(operation, place, narrow, "monotonic")
            return context.cast(builder, before, array.item, types.int64)

        return types.int64(array, types.int64, types.int64), emit

    return update


atomic_add, atomic_or, atomic_max = atomic("add"), atomic("or"), atomic("max")


@intrinsic(target="generic")
def take_number(_typing: Any, counters: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        place = item_address(context, builder, counters, *args)
        if not MACHINE.gpu:
            return builder.atomic_rmw("add", place, I64(1), "monotonic")
        shape = ir.FunctionType(I64, [I64])
        return builder.asm(shape, TAKE_NUMBER, "=l,l", [builder.ptrtoint(place, I64)], side_effect=True)

    return types.int64(ArrayType(types.int64), types.int64), emit


@intrinsic(target="generic")
def publish(_typing: Any, words: Any, at: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        place = item_address(context, builder, words, *args[:2])
        if MACHINE.gpu:
            shape, operands = (
                ir.FunctionType(ir.VoidType(), [I64, I64]),
                [builder.ptrtoint(place, I64), args[2]],
            )
            builder.asm(shape, "st.relaxed.gpu.global.u64 [$0], $1;", "l,l", operands, side_effect=True)
        else:
            builder.store_atomic(args[2], place, "monotonic", 8)
        return context.get_dummy_value()

    return types.none(words, types.int64, types.int64), emit


@intrinsic(target="generic")
def peek(_typing: Any, words: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        place = item_address(context, builder, words, *args)
        if not MACHINE.gpu:
            return builder.load_atomic(place, "monotonic", 8)
        shape, ptx = ir.FunctionType(I64, [I64]), "ld.relaxed.gpu.global.u64 $0, [$1];"
        return builder.asm(shape, ptx, "=l,l", [builder.ptrtoint(place, I64)], side_effect=True)

    return types.int64(words, types.int64), emit


@intrinsic(target="generic")
def give_way(_typing: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        if not MACHINE.gpu:  # a GPU runs other warps during each load
            call(builder, "sched_yield", I32)
        return context.get_dummy_value()

    return types.none(), emit


def word_address(context: Any, builder: Any, kind: ArrayType, array: Any, at: Any) -> Any:
    item_address(context, builder, kind, array, builder.add(at, I64(64 // kind.item.bitwidth - 1)))  # checks
    return builder.bitcast(item_address(context, builder, kind, array, at), I64.as_pointer())


@intrinsic(target="generic")
def load_word(_typing: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        place = word_address(context, builder, array, *args)
        if not MACHINE.gpu:
            return builder.load(place, align=1)
        excess = builder.and_(builder.ptrtoint(place, I64), I64(7))  # a GPU only loads aligned words
        start = builder.gep(builder.bitcast(place, I8.as_pointer()), [builder.neg(excess)])
        start = builder.bitcast(start, I64.as_pointer())
        following = builder.gep(start, [builder.zext(builder.icmp_unsigned("!=", excess, I64(0)), I64)])
        bits = builder.shl(excess, I64(3))
        high = builder.shl(builder.shl(builder.load(following), I64(1)), builder.sub(I64(63), bits))
        return builder.or_(builder.lshr(builder.load(start), bits), high)

    return types.int64(array, types.int64), emit


@intrinsic(target="generic")
def store_word(_typing: Any, array: Any, at: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        builder.store(args[2], word_address(context, builder, array, *args[:2]), 8 if MACHINE.gpu else 1)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.int64), emit


@intrinsic(target="generic")
def load_pair(_typing: Any, words: Any, at: Any) -> Any:
    pair = types.UniTuple(types.int64, 2)

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        place = item_address(context, builder, words, *args)
        if not MACHINE.gpu:
            return context.make_tuple(
                builder, pair, [builder.load(builder.gep(place, [I64(i)])) for i in (0, 1)]
            )
        shape = ir.FunctionType(ir.LiteralStructType([I64, I64]), [I64])
        ptx = "ld.global.nc.v2.u64 {$0, $1}, [$2];"
        both = builder.asm(shape, ptx, "=l,=l,l", [builder.ptrtoint(place, I64)], side_effect=True)
        return context.make_tuple(builder, pair, [builder.extract_value(both, i) for i in (0, 1)])

    return pair(words, types.int64), emit


@intrinsic(target="generic")
def prefetch(_typing: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        if not MACHINE.gpu:
            place = advance(builder, args[0], stored_form(context, array.item), args[1])
            for_reading, keep_close, as_data = I32(0), I32(3), I32(1)
            place = builder.bitcast(place, I8.as_pointer())
            call(builder, "llvm.prefetch.p0", ir.VoidType(), place, for_reading, keep_close, as_data)
        return context.get_dummy_value()

    return types.none(array, types.int64), emit


@intrinsic(target="generic")
def expect_row(_typing: Any, scratch: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        if MACHINE.gpu:
            place = builder.ptrtoint(
                advance(builder, args[0], lane_form(), scratch_offset(builder, args[1])), I64
            )
            builder.asm(
                ir.FunctionType(ir.VoidType(), [I64]), "prefetch.L2 [$0];", "l", [place], side_effect=True
            )
        return context.get_dummy_value()

    return types.none(scratch, types.int64), emit


@intrinsic(target="generic")
def converge(_typing: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        if MACHINE.gpu:
            call(builder, "llvm.nvvm.bar.warp.sync", ir.VoidType(), I32(-1))
        return context.get_dummy_value()

    return types.none(), emit


@intrinsic(target="generic")
def find_byte(_typing: Any, text: Any, start: Any, stop: Any, byte: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        array, first, end, wanted = args
        place = advance(builder, array, I8, first)
        found = call(
            builder, "memchr", place.type, place, builder.trunc(wanted, I32), builder.sub(end, first)
        )
        distance = builder.sub(builder.ptrtoint(found, I64), builder.ptrtoint(place, I64))
        return builder.select(cgutils.is_null(builder, found), end, builder.add(first, distance))

    return types.int64(text, types.int64, types.int64, types.int64), emit
