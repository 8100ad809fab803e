"""Find where the matches lie on the reference, as bwa's `mem_chain` does with `bwt_sa`.

Each occurrence of a match is a seed. A unique match within a longer one needs no walk of its own.
"""

from typing import NamedTuple

from align.kernels.sequence import Sequence, part
from align.kernels.words import WORD_BASES, bases_at
from index.files import damaged
from index.locating import Notes, locate
from index.reference import Reference, forward_position
from kernelkit.collectives import sizes_to_starts
from kernelkit.language import Array, i64, inline, kernel, prefetch
from mapper.input.batch import Reads, bases_of
from mapper.mem.context import Context
from mapper.mem.hits import text_between
from mapper.mem.options import Options
from mapper.mem.search import Match
from mapper.mem.seeding import Matches

LEAST_SHARED_SHIFT = 3  # with denser samples, a walk is cheaper than the search for a longer match
NO_WALK = 0  # a row that is sampled
MOST_EARLIER = 32  # matches that are searched for a longer one
SEEDS_AHEAD = 24


class Occurrences(NamedTuple):
    """The seeds' positions. Match m has positions[starts[m]:starts[m + 1]], in the order of its rows."""

    positions: Array[i64]
    starts: Array[i64]


@kernel
def count_occurrences(item: int, matches: Array[Match], options: Options, counts: Array[i64]) -> None:
    counts[item] = min(matches[item].occurrences, options.max_occurrences)


@inline
def cover_of(matches: Matches, number: int) -> int:
    """Return the number of a longer match over all of a unique one, or else its own.

    A read's matches are sorted by start and then by end.
    """
    match = matches.items[number]
    first, stop = matches.starts[match.read], matches.starts[match.read + 1]
    for other in range(max(first, number - MOST_EARLIER), stop if match.occurrences == 1 else 0):
        longer = matches.items[other]
        if longer.start > match.start:
            break
        if longer.end >= match.end and longer.end - longer.start > match.end - match.start:
            return other
    return number


@kernel
def list_rows(item: int, matches: Matches, shares_walks: bool, occurrences: Occurrences) -> None:
    """List the rows of one match. If it has more than -c, take a sample at even steps."""
    match, first = matches.items[item], occurrences.starts[item]
    if shares_walks and cover_of(matches, item) != item:
        occurrences.positions[first] = NO_WALK
        return
    count = occurrences.starts[item + 1] - first
    step = match.occurrences // count
    for taken in range(count):
        occurrences.positions[first + taken] = match.first_row + taken * step


@kernel
def follow_cover(item: int, matches: Matches, occurrences: Occurrences) -> None:
    """Place a match that has had no walk by the one that covers it and has had one."""
    inner, outer = item, cover_of(matches, item)
    while outer != inner:
        inner, outer = outer, cover_of(matches, outer)
    if outer != item:
        offset = matches.items[item].start - matches.items[outer].start
        occurrences.positions[occurrences.starts[item]] = (
            occurrences.positions[occurrences.starts[outer]] + offset
        )


@inline
def lies_at(bases: Sequence, first_word: int, reference: Reference, position: int) -> bool:
    """Return whether the text has these bases there. A match that spans both strands is never used."""
    length = bases.length
    if not 0 <= position <= 2 * reference.length - length:
        return False
    if position < reference.length < position + length:
        return True
    text = text_between(reference, position, position + length)
    for done in range(0, length, WORD_BASES):
        size = min(WORD_BASES, length - done)
        if (bases_at(bases, done, size) if done else first_word) != bases_at(text, done, size):
            return False
    return True


@kernel
def check_occurrences(
    item: int, matches: Matches, reads: Reads, reference: Reference, seeds: Occurrences, faults: Array[i64]
) -> None:
    """Set faults[0] if the match is not at one of its positions."""
    match, last = matches.items[item], seeds.starts[matches.starts[reads.size]] - 1
    bases = part(bases_of(reads, match.read), match.start, match.end)
    first_word = bases_at(bases, 0, min(WORD_BASES, bases.length))
    for at in range(seeds.starts[item], seeds.starts[item + 1]):
        ahead = seeds.positions[min(at + SEEDS_AHEAD, last)]
        prefetch(reference.packed, forward_position(reference, ahead) >> 2)
        if not lies_at(bases, first_word, reference, seeds.positions[at]):
            faults[0] = 1


def refuse_stray_seeds(context: Context, reads: Reads, matches: Matches, occurrences: Occurrences) -> None:
    """Raise an error if a damaged index puts a seed where the text is another."""
    device, faults = context.device, context.device.zeros(i64, 1)
    device.launch(
        check_occurrences, len(matches.items), matches, reads, context.reference, occurrences, faults
    )
    if device.item(faults):
        raise damaged(".bwt and .sa", "these files give a match no place on the reference")


def count_seeds(context: Context, matches: Matches) -> tuple[Array[i64], int]:
    """Return the number of each match's first seed, and the total."""
    device, count = context.device, len(matches.items)
    starts = device.empty(i64, count + 1)
    device.launch(count_occurrences, count, matches.items, context.options, starts)
    return starts, sizes_to_starts(device, starts)


def locate_matches(
    context: Context, reads: Reads, matches: Matches, starts: Array[i64], total: int, notes: Notes | None
) -> Occurrences:
    """Return the text positions of the seeds that `count_seeds` has numbered."""
    device, count = context.device, len(matches.items)
    occurrences = Occurrences(device.empty(i64, total), starts)
    shares_walks = context.fm.sample_shift >= LEAST_SHARED_SHIFT
    device.launch(list_rows, count, matches, shares_walks, occurrences)
    locate(device, context.fm, occurrences.positions, notes)
    device.launch(follow_cover, count * shares_walks, matches, occurrences)
    if not context.fm.is_proven:
        refuse_stray_seeds(context, reads, matches, occurrences)
    return occurrences
