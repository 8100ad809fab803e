"""Writing a single-precision float as the fewest digits that are read back as the same float.

htslib prints six digits, and a float may need nine. The notation is Python's, without a final ".0".
"""

from kernelkit.language import function, inline, single_bits
from mapper.formats.sam.sink import MINUS, PLUS, POINT, ZERO, Sink, letters, put, put_binary, put_decimal
from mapper.formats.sam.tag_text import LOWER_E, scaled

MOST_DIGITS = 9
FRACTION_BITS, SPECIAL_EXPONENT, EXPONENT_BIAS, SIGN = 23, 0xFF, 127, 1 << 31
LEAST_PLAIN, LEAST_SCIENTIFIC = 1e-4, 1e6
INFINITY, NOT_A_NUMBER = letters("inf"), letters("nan")


@inline
def value_of_bits(bits: int) -> float:
    """Return the finite, positive float that has these bits."""
    exponent, fraction = bits >> FRACTION_BITS, bits & (1 << FRACTION_BITS) - 1
    value = 1.0 * (fraction | (exponent > 0) << FRACTION_BITS)
    power = max(exponent, 1) - EXPONENT_BIAS - FRACTION_BITS
    for _ in range(abs(power)):
        value *= 2.0 if power > 0 else 0.5
    return value


@inline
def shortest_digits(value: float, bits: int) -> tuple[int, int]:
    """Return the digits of a positive float, and the power of ten that they are multiplied by."""
    first, rest = 0, value
    while not 1 <= rest < 10:
        first, rest = (first + 1, rest / 10) if rest >= 10 else (first - 1, rest * 10)
    nearer = exponent = 0
    for exponent in range(first, first - MOST_DIGITS - 1, -1):
        exact = scaled(value, -exponent)
        below = int(exact)
        nearer = below + (exact - below > 0.5 or (exact - below == 0.5 and below & 1 == 1))
        for digits in (nearer, 2 * below + 1 - nearer):
            if single_bits(scaled(digits, exponent)) == bits:
                return digits, exponent
    return nearer, exponent


@inline
def put_with_decimals(sink: Sink, digits: int, decimals: int) -> None:
    unit = int(scaled(1, decimals))
    put_decimal(sink, digits // unit)
    if decimals:
        put(sink, POINT)
    while unit > 1:
        unit //= 10
        put(sink, ZERO + digits // unit % 10)


@function
def put_float(sink: Sink, signed_bits: int) -> None:
    """Write the float that has these 32 bits."""
    bits = signed_bits & SIGN - 1
    if signed_bits & SIGN and bits <= SPECIAL_EXPONENT << FRACTION_BITS:
        put(sink, MINUS)
    if bits >= SPECIAL_EXPONENT << FRACTION_BITS:
        put_binary(sink, INFINITY if bits == SPECIAL_EXPONENT << FRACTION_BITS else NOT_A_NUMBER, 3)
        return
    if not bits:
        put(sink, ZERO)
        return
    value = value_of_bits(bits)
    digits, exponent = shortest_digits(value, bits)
    while digits % 10 == 0:
        digits, exponent = digits // 10, exponent + 1
    if LEAST_PLAIN <= value < LEAST_SCIENTIFIC:
        put_with_decimals(sink, int(scaled(digits, max(exponent, 0))), max(-exponent, 0))
        return
    decimals = 0
    while scaled(1, decimals + 1) <= digits:
        decimals += 1
    put_with_decimals(sink, digits, decimals)
    power = abs(exponent + decimals)
    put_binary(sink, LOWER_E | (MINUS if exponent + decimals < 0 else PLUS) << 8, 2)
    put_binary(sink, ZERO + power // 10 | (ZERO + power % 10) << 8, 2)
