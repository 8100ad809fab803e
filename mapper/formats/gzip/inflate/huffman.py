"""The Huffman codes of a DEFLATE block (RFC 1951), as tables. Positions count bits, the lowest first."""

from kernelkit.language import (
    Array,
    bit_length,
    function,
    inline,
    load_word,
    stack,
    u8,
    u16,
    u32,
    unsigned_shift,
)

LONGEST_CODE = 15
LONGEST_MASK = (1 << LONGEST_CODE) - 1
LENGTH_COUNT = LONGEST_CODE + 1  # from 0, for a symbol that is not used
END_OF_BLOCK, LITERAL_SYMBOLS, DISTANCE_SYMBOLS, CODE_LENGTH_SYMBOLS = 256, 286, 30, 19
FIXED_LITERAL_SYMBOLS, FIXED_DISTANCE_SYMBOLS = 288, 32
ALL_SYMBOLS = FIXED_LITERAL_SYMBOLS + FIXED_DISTANCE_SYMBOLS
SHORTEST_MATCH, LONGEST_MATCH = 3, 258
# A block's header gives each symbol's code length, in a code whose own lengths come in this order.
CODE_LENGTH_ORDER = 16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15
REPEAT_LENGTH, FEW_ZEROS = 16, 17
LITERALS, DISTANCES, CODE_LENGTHS = range(3)  # the alphabets; the first also has the lengths of matches

# An entry has, from its low end: the length of the code and its extra bits together (8 bits), that of the
# code alone (4), flags (4), and the value that the extra bits add to (16).
TAKEN_MASK, LENGTH_SHIFT, LENGTH_MASK, VALUE_SHIFT = 63, 8, 15, 16
IS_LITERAL, IS_LONG, IS_END, IS_INVALID = (1 << bit for bit in range(12, 16))

# A table has the entry for each value of the next few bits. For longer codes, that entry is IS_LONG and its
# value is where a further table starts, which goes by the rest of LONGEST_CODE bits.
LITERAL_BITS, DISTANCE_BITS, CODE_LENGTH_BITS = 11, 9, 7
LITERAL_TABLE_MASK = (1 << LITERAL_BITS) - 1
DISTANCE_TABLE_MASK = (1 << DISTANCE_BITS) - 1
CODE_LENGTH_MASK = (1 << CODE_LENGTH_BITS) - 1
TABLE_SIZE = (1 << LITERAL_BITS) + (LITERAL_SYMBOLS // 2 << (LONGEST_CODE - LITERAL_BITS))


@inline
def low_bits(bits: int, count: int) -> int:
    return bits & ((1 << count) - 1)


@inline
def bits_at(data: Array[u8], position: int) -> int:
    """Return at least 57 bits from a bit position on."""
    return unsigned_shift(load_word(data, position >> 3), position & 7)


@inline
def entry_of(alphabet: int, symbol: int) -> int:
    """Return a symbol's table entry, without the length of its code."""
    if alphabet == CODE_LENGTHS or (alphabet == LITERALS and symbol < END_OF_BLOCK):
        return symbol << VALUE_SHIFT | IS_LITERAL
    if symbol >= (DISTANCE_SYMBOLS if alphabet == DISTANCES else LITERAL_SYMBOLS):
        return IS_INVALID
    if alphabet == DISTANCES:
        extra = max((symbol >> 1) - 1, 0)
        return (1 + ((symbol - 2 * extra) << extra)) << VALUE_SHIFT | extra
    if symbol == END_OF_BLOCK:
        return IS_END
    if symbol == LITERAL_SYMBOLS - 1:
        return LONGEST_MATCH << VALUE_SHIFT
    number = symbol - END_OF_BLOCK - 1
    extra = max((number >> 2) - 1, 0)
    return (SHORTEST_MATCH + ((number - 4 * extra) << extra)) << VALUE_SHIFT | extra


@inline
def next_code(code: int, length: int) -> int:
    """Return the next code of this length. Codes are held bit-reversed, so they count from the top."""
    highest_zero = (1 << bit_length(code ^ ((1 << length) - 1))) >> 1
    return code & (highest_zero - 1) | highest_zero


@function
def is_code(lengths: Array[u8], symbols: int) -> bool:
    """Return whether the lengths make a code. It must be complete, unless it has one bit or none."""
    covered = longest = 0
    for symbol in range(symbols):
        covered += (1 << LONGEST_CODE >> lengths[symbol]) & LONGEST_MASK
        longest = max(longest, lengths[symbol])
    return covered == 1 << LONGEST_CODE or (longest <= 1 and covered < 1 << LONGEST_CODE)


@inline
def first_codes(lengths: Array[u8], symbols: int, codes: Array[u16]) -> None:
    """Set the first code of each length, bit-reversed."""
    for length in range(LENGTH_COUNT):
        codes[length] = 0
    for symbol in range(symbols):
        codes[lengths[symbol]] += 1
    code = 0
    for length in range(1, LENGTH_COUNT):
        count, reversed_code = codes[length], 0
        for bit in range(length):
            reversed_code = reversed_code << 1 | code >> bit & 1
        codes[length], code = reversed_code, (code + count) << 1


@function
def build_table(table: Array[u32], alphabet: int, lengths: Array[u8], symbols: int) -> None:
    """Build an alphabet's decoding table, from lengths that make a code."""
    codes = stack(u16, LENGTH_COUNT)
    first_codes(lengths, symbols, codes)
    bits = (
        LITERAL_BITS if alphabet == LITERALS else DISTANCE_BITS if alphabet == DISTANCES else CODE_LENGTH_BITS
    )
    size = 1 << bits
    for at in range(size):
        table[at] = IS_INVALID | 1
    for symbol in range(symbols):
        length = lengths[symbol]
        if not length:
            continue
        code, entry = codes[length], entry_of(alphabet, symbol) + (length << LENGTH_SHIFT) + length
        codes[length] = next_code(code, length)
        if length <= bits:
            for at in range(code, 1 << bits, 1 << length):
                table[at] = entry
            continue
        prefix = low_bits(code, bits)
        if not table[prefix] & IS_LONG:
            table[prefix], size = size << VALUE_SHIFT | IS_LONG, size + (1 << (LONGEST_CODE - bits))
        further = table + (table[prefix] >> VALUE_SHIFT)
        for at in range(code >> bits, 1 << (LONGEST_CODE - bits), 1 << (length - bits)):
            further[at] = entry


@inline
def long_entry(table: Array[u32], entry: int, bits: int, table_bits: int) -> int:
    """Return the entry of a long code, from the further table that `entry` points to."""
    return table[(entry >> VALUE_SHIFT) + ((bits & LONGEST_MASK) >> table_bits)]


@inline
def value_of(entry: int, bits: int) -> int:
    """Return a match's length or distance: the entry's base value plus its extra bits."""
    extra = unsigned_shift(low_bits(bits, entry & TAKEN_MASK), entry >> LENGTH_SHIFT & LENGTH_MASK)
    return (entry >> VALUE_SHIFT) + extra


@inline
def set_fixed_lengths(lengths: Array[u8]) -> None:
    """Set the lengths of the fixed Huffman codes (RFC 1951, section 3.2.6)."""
    for symbol in range(ALL_SYMBOLS):
        literal_length = 9 if 144 <= symbol < END_OF_BLOCK else 7 if END_OF_BLOCK <= symbol < 280 else 8
        lengths[symbol] = literal_length if symbol < FIXED_LITERAL_SYMBOLS else 5


@inline
def symbol_counts(data: Array[u8], position: int) -> tuple[int, int]:
    """Return HLIT and HDIST of a dynamic block's header, as numbers of symbols."""
    bits = bits_at(data, position)
    return END_OF_BLOCK + 1 + (bits & 31), 1 + (bits >> 5 & 31)


@inline
def code_length_code(data: Array[u8], position: int) -> tuple[int, int]:
    """Return the 3-bit lengths of the code that a header gives its lengths in, and where those follow."""
    given, first = 4 + (bits_at(data, position + 10) & 15), position + 14
    return low_bits(bits_at(data, first), 3 * given), first + 3 * given


@inline
def may_be_header(data: Array[u8], position: int) -> bool:
    """Return whether a dynamic block's header starts well. This alone stops nearly all false starts."""
    (literals, distances), (bits, _) = symbol_counts(data, position), code_length_code(data, position)
    covered = 0  # of the code space
    for place in range(CODE_LENGTH_SYMBOLS):
        covered += (1 << CODE_LENGTH_BITS >> (bits >> 3 * place & 7)) & CODE_LENGTH_MASK
    return covered == 1 << CODE_LENGTH_BITS and literals <= LITERAL_SYMBOLS and distances <= DISTANCE_SYMBOLS


@function
def read_header(data: Array[u8], position: int, table: Array[u32], lengths: Array[u8]) -> tuple[bool, int]:
    """Read a dynamic block's code lengths. Return whether they are valid, and the position reached.

    It reads fewer than 600 bytes, and overwrites 2**CODE_LENGTH_BITS items of `table`.
    """
    is_valid, (literals, distances) = may_be_header(data, position), symbol_counts(data, position)
    (bits, position), symbols = code_length_code(data, position), literals + distances
    if not is_valid:
        return False, position
    for place in range(CODE_LENGTH_SYMBOLS):
        lengths[CODE_LENGTH_ORDER[place]] = bits >> 3 * place & 7
    build_table(table, CODE_LENGTHS, lengths, CODE_LENGTH_SYMBOLS)
    filled = 0
    while filled < symbols:
        entry = table[bits_at(data, position) & CODE_LENGTH_MASK]
        position += entry & TAKEN_MASK
        length, times = entry >> VALUE_SHIFT, 1
        if length >= REPEAT_LENGTH:
            extra, least = (2, 3) if length == REPEAT_LENGTH else (3, 3) if length == FEW_ZEROS else (7, 11)
            times = least + low_bits(bits_at(data, position), extra)
            position += extra
            if filled + times > symbols or (length == REPEAT_LENGTH and not filled):
                return False, position
            length = lengths[filled - 1] if length == REPEAT_LENGTH else 0
        for at in range(filled, filled + times):
            lengths[at] = length
        filled += times
    is_valid = lengths[END_OF_BLOCK] > 0 and is_code(lengths, literals)
    return is_valid and is_code(lengths + literals, distances), position


@function
def read_codes(data: Array[u8], position: int, is_fixed: bool, tables: Array[u32]) -> tuple[bool, int]:
    """Build a block's two tables. Return whether its codes are valid, and the position reached."""
    lengths, literals, distances = stack(u8, ALL_SYMBOLS), FIXED_LITERAL_SYMBOLS, FIXED_DISTANCE_SYMBOLS
    if is_fixed:
        set_fixed_lengths(lengths)
    else:
        literals, distances = symbol_counts(data, position)
        is_valid, position = read_header(data, position, tables, lengths)
        if not is_valid:
            return False, position
    build_table(tables, LITERALS, lengths, literals)
    build_table(tables + TABLE_SIZE, DISTANCES, lengths + literals, distances)
    return True, position
