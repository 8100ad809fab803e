"""The Huffman codes of a DEFLATE block (RFC 1951), as tables. Positions count bits, the lowest first."""

from kernelkit.language import Array, bit_length, function, inline, load_word, stack, u8, u32, unsigned_shift

LONGEST_CODE = 15
CODE_WIDTHS = LONGEST_CODE + 1  # from 0, for a symbol that is not used
END_OF_BLOCK, LITERAL_SYMBOLS, DISTANCE_SYMBOLS, WIDTH_SYMBOLS = 256, 286, 30, 19
FIXED_LITERAL_SYMBOLS, FIXED_DISTANCE_SYMBOLS = 288, 32
ALL_SYMBOLS = FIXED_LITERAL_SYMBOLS + FIXED_DISTANCE_SYMBOLS
SHORTEST_MATCH, LONGEST_MATCH = 3, 258
# A block's header gives the width of each symbol's code, in a code whose own widths come in this order.
WIDTH_ORDER = 16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15
REPEAT_WIDTH, FEW_ZEROS = 16, 17
LITERALS, DISTANCES, WIDTHS = range(3)  # the alphabets; the first also has the lengths of matches

# An entry has, from its low end: the width of the code and its extra bits together (8 bits), that of the
# code alone (4), flags (4), and the value that the extra bits add to (16).
TAKEN_MASK, WIDTH_SHIFT, WIDTH_MASK, VALUE_SHIFT = 63, 8, 15, 16
IS_LITERAL, IS_LONG, IS_END, IS_INVALID = (1 << bit for bit in range(12, 16))

# A table has the entry for each value of the next few bits. For longer codes, that entry is IS_LONG and its
# value is where a further table starts, which goes by the rest of LONGEST_CODE bits.
LITERAL_BITS, DISTANCE_BITS, WIDTH_BITS = 11, 9, 7
LITERAL_TABLE_MASK = (1 << LITERAL_BITS) - 1
DISTANCE_TABLE_MASK = (1 << DISTANCE_BITS) - 1
WIDTH_TABLE_MASK = (1 << WIDTH_BITS) - 1
TABLE_SIZE = (1 << LITERAL_BITS) + (LITERAL_SYMBOLS // 2 << (LONGEST_CODE - LITERAL_BITS))


@inline
def low_bits(bits: int, count: int) -> int:
    return bits & ((1 << count) - 1)


@inline
def bits_at(data: Array[u8], position: int) -> int:
    """At least 57 of them."""
    return unsigned_shift(load_word(data, position >> 3), position & 7)


@inline
def meaning_of(alphabet: int, symbol: int) -> int:
    """The symbol's entry, less the width of its code."""
    if alphabet == WIDTHS or (alphabet == LITERALS and symbol < END_OF_BLOCK):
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
def next_code(code: int, width: int) -> int:
    """Codes are mirrored, as the stream has their highest bit first. So they count from the top."""
    highest_zero = (1 << bit_length(code ^ ((1 << width) - 1))) >> 1
    return code & (highest_zero - 1) | highest_zero


@function
def build_table(table: Array[u32], alphabet: int, widths: Array[int], symbols: int) -> bool:
    """Whether the widths make a code. Only one with a single short symbol, or none, may have gaps."""
    counts, places, in_order = (
        stack(int, CODE_WIDTHS),
        stack(int, CODE_WIDTHS),
        stack(int, FIXED_LITERAL_SYMBOLS),
    )
    for width in range(CODE_WIDTHS):
        counts[width] = 0
    for symbol in range(symbols):
        counts[widths[symbol]] += 1
    unused, used = 1, 0
    for width in range(1, CODE_WIDTHS):
        places[width] = used
        unused, used = 2 * unused - counts[width], used + counts[width]
    if unused < 0 or (unused and used != counts[1]):
        return False
    for symbol in range(symbols):
        width = widths[symbol]
        if width:
            in_order[places[width]] = meaning_of(alphabet, symbol) + (width << WIDTH_SHIFT) + width
            places[width] += 1
    table[0] = IS_INVALID | 1
    bits = LITERAL_BITS if alphabet == LITERALS else DISTANCE_BITS if alphabet == DISTANCES else WIDTH_BITS
    code, placed = 0, 0
    for width in range(1, bits + 1):
        half = 1 << (width - 1)
        for at in range(half):
            table[half + at] = table[at]
        while placed < places[width]:
            table[code] = in_order[placed]
            code, placed = next_code(code, width), placed + 1
    size = 1 << bits
    for entry_number in range(placed, used):
        entry, prefix = in_order[entry_number], low_bits(code, bits)
        if not table[prefix] & IS_LONG:
            table[prefix], size = size << VALUE_SHIFT | IS_LONG, size + (1 << (LONGEST_CODE - bits))
        width, further = entry >> WIDTH_SHIFT & WIDTH_MASK, table + (table[prefix] >> VALUE_SHIFT)
        for at in range(code >> bits, 1 << (LONGEST_CODE - bits), 1 << (width - bits)):
            further[at] = entry
        code = next_code(code, width)
    return True


@inline
def long_entry(table: Array[u32], entry: int, bits: int, table_bits: int) -> int:
    return table[(entry >> VALUE_SHIFT) + ((bits & ((1 << LONGEST_CODE) - 1)) >> table_bits)]


@inline
def value_of(entry: int, bits: int) -> int:
    extra = unsigned_shift(low_bits(bits, entry & TAKEN_MASK), entry >> WIDTH_SHIFT & WIDTH_MASK)
    return (entry >> VALUE_SHIFT) + extra


@inline
def set_fixed_widths(widths: Array[int]) -> None:
    for symbol in range(ALL_SYMBOLS):
        literal_width = 9 if 144 <= symbol < END_OF_BLOCK else 7 if END_OF_BLOCK <= symbol < 280 else 8
        widths[symbol] = literal_width if symbol < FIXED_LITERAL_SYMBOLS else 5


@inline
def read_widths(
    data: Array[u8], position: int, table: Array[u32], widths: Array[int], symbols: int
) -> tuple[bool, int]:
    """Whether they are sound, and how far that was read."""
    given = 4 + (bits_at(data, position) & 15)
    bits = low_bits(bits_at(data, position + 4), 3 * given)
    position += 4 + 3 * given
    covered = 0  # of the code space; this test alone stops nearly all false starts
    for place in range(WIDTH_SYMBOLS):
        covered += (1 << WIDTH_BITS >> (bits >> 3 * place & 7)) & WIDTH_TABLE_MASK
    if covered != 1 << WIDTH_BITS:
        return False, position
    for place in range(WIDTH_SYMBOLS):
        widths[WIDTH_ORDER[place]] = bits >> 3 * place & 7
    build_table(table, WIDTHS, widths, WIDTH_SYMBOLS)
    filled = 0
    while filled < symbols:
        entry = table[bits_at(data, position) & WIDTH_TABLE_MASK]
        position += entry & TAKEN_MASK
        width, times = entry >> VALUE_SHIFT, 1
        if width >= REPEAT_WIDTH:
            extra, least = (2, 3) if width == REPEAT_WIDTH else (3, 3) if width == FEW_ZEROS else (7, 11)
            times = least + low_bits(bits_at(data, position), extra)
            position += extra
            if filled + times > symbols or (width == REPEAT_WIDTH and not filled):
                return False, position
            width = widths[filled - 1] if width == REPEAT_WIDTH else 0
        for at in range(filled, filled + times):
            widths[at] = width
        filled += times
    return widths[END_OF_BLOCK] > 0, position


@function
def read_codes(data: Array[u8], position: int, is_fixed: bool, tables: Array[u32]) -> tuple[bool, int]:
    """Whether a block's codes are sound, and how far that was read. They take under 600 bytes."""
    widths, literals, distances = stack(int, ALL_SYMBOLS), FIXED_LITERAL_SYMBOLS, FIXED_DISTANCE_SYMBOLS
    if is_fixed:
        set_fixed_widths(widths)
    else:
        bits = bits_at(data, position)
        literals, distances = END_OF_BLOCK + 1 + (bits & 31), 1 + (bits >> 5 & 31)
        is_sound, position = read_widths(data, position + 10, tables, widths, literals + distances)
        if not is_sound or literals > LITERAL_SYMBOLS or distances > DISTANCE_SYMBOLS:
            return False, position
    for alphabet in range(WIDTHS):
        first, symbols = (literals, distances) if alphabet == DISTANCES else (0, literals)
        if not build_table(tables + alphabet * TABLE_SIZE, alphabet, widths + first, symbols):
            return False, position
    return True, position
