"""Finding where a decoder could start in a gzip stream: members, and dynamic blocks that are not final.

Other data may look like one, so a place is only a guess until the true stream arrives there.
"""

from kernelkit.language import Array, i64, inline, kernel, stack, team_threads, trailing_zeros, u8, u32
from kernelkit.teamwork import first_given, whole_team
from mapper.formats.gzip.inflate.decoder import (
    BEYOND,
    BLOCK,
    MEMBER,
    MEMBER_START,
    MEMBER_START_MASK,
    PHASE_BITS,
)
from mapper.formats.gzip.inflate.huffman import (
    ALL_SYMBOLS,
    CODE_LENGTH_BITS,
    bits_at,
    low_bits,
    may_be_header,
    read_header,
)

STEP_BYTES = 6  # that a thread searches at a time
SEARCHED_BYTES = 256 << 10  # of a region; bounds the waste on a stream that has no starts
BLOCK_HEADER_BITS, CODE_LENGTH_ENTRIES = 3, 1 << CODE_LENGTH_BITS


@inline
def first_start(data: Array[u8], first: int, count: int) -> int:
    """Return the place of a start within `count` bytes from `first`, or BEYOND."""
    for at in range(first, first + count):
        if bits_at(data, 8 * at) & MEMBER_START_MASK == MEMBER_START:
            return 8 * at << PHASE_BITS | MEMBER
    bits = bits_at(data, 8 * first)
    candidates, likely = low_bits(~bits & ~bits >> 1 & bits >> 2, 8 * count), 0
    while candidates:
        if may_be_header(data, 8 * first + trailing_zeros(candidates) + BLOCK_HEADER_BITS):
            likely |= candidates & -candidates
        candidates &= candidates - 1
    while likely:
        position = 8 * first + trailing_zeros(likely)
        table, lengths = stack(u32, CODE_LENGTH_ENTRIES), stack(u8, ALL_SYMBOLS)
        if read_header(data, position + BLOCK_HEADER_BITS, table, lengths)[0]:
            return position << PHASE_BITS | BLOCK
        likely &= likely - 1
    return BEYOND


@kernel
def find_starts(thread: int, data: Array[u8], size: int, region_bytes: int, places: Array[i64]) -> None:
    """Give each region of the data the place of its first start, or BEYOND. A team searches a region."""
    team, region, place = whole_team(), thread // team_threads(), BEYOND
    at = region * region_bytes
    stop = min(at + min(region_bytes, SEARCHED_BYTES), size)
    while at < stop and place == BEYOND:
        own = at + team.member * STEP_BYTES
        found = first_start(data, own, min(STEP_BYTES, stop - own)) if own < stop else BEYOND
        place, at = first_given(team, found, found != BEYOND, BEYOND), at + team.size * STEP_BYTES
    places[region] = place
