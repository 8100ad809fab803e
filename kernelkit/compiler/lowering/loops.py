"""`range` as a plain counted loop. Numba's own steps a second counter under a condition, which the GPU's
compiler keeps: some nine instructions an iteration, and addresses that it cannot foresee."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin

from kernelkit.compiler.lowering.kinds import COUNTER_FORM, I64, CounterType, counter


@intrinsic(target="generic")
def counted_range(_typing: Any, *bounds: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, args[0]), bounds, strict=True)
        numbers = [context.cast(builder, value, kind, types.int64) for value, kind in given]
        start, stop, step = [*[I64(0)] * (len(numbers) == 1), *numbers, I64(1)][:3]
        value = COUNTER_FORM(None)
        for place, part in enumerate((cgutils.alloca_once_value(builder, start), stop, step)):
            value = builder.insert_value(value, part, place)
        return value

    return counter(types.StarArgTuple.from_types(bounds)), emit


@lower_builtin("iternext", CounterType)
def count_on(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    place, stop, step = (builder.extract_value(args[0], part) for part in range(3))
    result, number = context.make_helper(builder, signature.return_type), builder.load(place)
    builder.store(builder.add(number, step, flags=["nsw"]), place)
    rising = builder.icmp_signed(">", step, I64(0))
    result.first = number
    result.second = builder.select(rising, *(builder.icmp_signed(order, number, stop) for order in "<>"))
    return result._getvalue()
