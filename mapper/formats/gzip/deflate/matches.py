"""Choosing each segment's LZ77 matches, greedily: the strings that are written as copies of earlier bytes."""

from typing import NamedTuple

from kernelkit.devices.device import Device
from kernelkit.language import (
    Array,
    bit_length,
    converge,
    inline,
    kernel,
    load_word,
    stack,
    store_word,
    team_threads,
    trailing_zeros,
    u16,
    unsigned_shift,
)
from mapper.formats.gzip.deflate.links import link_positions
from mapper.formats.gzip.deflate.text import (
    SEGMENT_BYTES,
    SEGMENTS_PER_BLOCK,
    WORD_BITS,
    DeflateInput,
    block_bounds,
    segment_bounds,
)

SHORTEST_MATCH = 4
LONGEST_MATCH = 257  # the format's 258 has a symbol outside the pattern of the others
WINDOW = 1 << 15
CANDIDATES = 4
# A match's worth is roughly the bits it saves. The shortest are only worth their distance if they are near.
BYTE_WORTH, LEAST_WORTH = 5, 8
# A literal is one token, its byte. A match is two: LENGTHS + its length, and DISTANCES + its distance less 1.
LENGTHS, DISTANCES = 1 << 8, 1 << 15
TOKEN_BITS, SECTOR_TOKENS, SECTOR_WORDS = 16, 16, 4  # a GPU writes less than a sector only at great cost
SEGMENT_TOKENS = -(-SEGMENT_BYTES // SECTOR_TOKENS) * SECTOR_TOKENS


class Tokens(NamedTuple):
    """The tokens of each segment, and their count. Neighbouring segments' sectors alternate on a GPU."""

    items: Array[u16]
    counts: Array[u16]


@inline
def token_place(segment: int, number: int) -> int:
    member = segment % team_threads()
    within = number % SECTOR_TOKENS
    return (
        (segment - member) * SEGMENT_TOKENS
        + member * SECTOR_TOKENS
        + (number - within) * team_threads()
        + within
    )


@inline
def put_token(tokens: Tokens, segment: int, sector: Array[int], count: int, token: int) -> int:
    """Shift a token into the sector, store that if it is full, and return the new count."""
    if team_threads() == 1:
        tokens.items[token_place(segment, count)] = token
        return count + 1
    for word in range(SECTOR_WORDS):
        following = sector[word + 1] if word + 1 < SECTOR_WORDS else token
        sector[word] = unsigned_shift(sector[word], TOKEN_BITS) | following << WORD_BITS - TOKEN_BITS
    if (count + 1) % SECTOR_TOKENS == 0:
        place = tokens.items + token_place(segment, count + 1 - SECTOR_TOKENS)
        for word in range(SECTOR_WORDS):
            store_word(place, word * WORD_BITS // TOKEN_BITS, sector[word])
    return count + 1


@kernel
def match_segment(segment: int, text: DeflateInput, links: Array[u16], tokens: Tokens) -> None:
    """At each position, take the match that saves most bits among the nearest CANDIDATES, or else a literal.

    A match may copy from earlier segments of the block, but ends in its own. On a GPU, each turn of the
    loop compares one word, so that the threads of a warp keep in step.
    """
    at, end = segment_bounds(text, segment)
    block_start, earlier, count = block_bounds(text, segment // SEGMENTS_PER_BLOCK)[0], at, 0
    tried = length = best_length = best_distance = 0
    best_worth, sector = LEAST_WORTH - 1, stack(int, SECTOR_WORDS)
    for word in range(SECTOR_WORDS):
        sector[word] = 0
    while at < end:
        converge()
        most = min(end - at, LONGEST_MATCH)
        if not length:
            earlier, tried = earlier - links[earlier] - 1, tried + 1
        is_candidate, is_measured = earlier >= max(block_start, at - WINDOW), True
        while is_candidate:
            difference = load_word(text.data, earlier + length) ^ load_word(text.data, at + length)
            length = min(length + (trailing_zeros(difference) >> 3), most)
            is_measured = difference != 0 or length == most
            if is_measured or team_threads() > 1:
                break
        worth = BYTE_WORTH * length - bit_length(at - earlier)
        if is_measured and worth > best_worth and length >= SHORTEST_MATCH:
            best_length, best_distance, best_worth = length, at - earlier, worth
        length = 0 if is_measured else length
        if not is_candidate or (is_measured and tried == CANDIDATES):
            token = LENGTHS + best_length if best_length else text.data[at]
            count = put_token(tokens, segment, sector, count, token)
            if best_length:
                count = put_token(tokens, segment, sector, count, DISTANCES + best_distance - 1)
            earlier = at = at + max(best_length, 1)
            tried, best_length, best_worth = 0, 0, LEAST_WORTH - 1
    tokens.counts[segment] = count
    while count % SECTOR_TOKENS:
        count = put_token(tokens, segment, sector, count, 0)


def choose_matches(device: Device, text: DeflateInput) -> Tokens:
    """Return the text as literals and matches."""
    links, segments = link_positions(device, text), text.blocks * SEGMENTS_PER_BLOCK
    tokens = Tokens(device.empty(u16, segments * SEGMENT_TOKENS), device.empty(u16, segments))
    device.launch(match_segment, segments, text, links, tokens)
    return tokens
