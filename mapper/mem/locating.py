"""Find where the matches lie on the reference, as bwa's `mem_chain` does with `bwt_sa`.

Each occurrence of a match is a seed.
"""

from typing import NamedTuple

from index.files import damaged
from index.locating import locate
from kernelkit.collectives import sizes_to_starts
from kernelkit.language import Array, i64, kernel
from mapper.mem.context import Context
from mapper.mem.options import Options
from mapper.mem.search import Match
from mapper.mem.seeding import Matches


class Occurrences(NamedTuple):
    """The seeds' positions. Match m has positions[starts[m]:starts[m + 1]], in the order of its rows."""

    positions: Array[i64]
    starts: Array[i64]


@kernel
def count_occurrences(item: int, matches: Array[Match], options: Options, counts: Array[i64]) -> None:
    counts[item] = min(matches[item].occurrences, options.max_occurrences)


@kernel
def list_rows(item: int, matches: Array[Match], occurrences: Occurrences) -> None:
    """List the rows of one match. If it has more than -c, take a sample at even steps."""
    match, first = matches[item], occurrences.starts[item]
    count = occurrences.starts[item + 1] - first
    step = match.occurrences // count
    for taken in range(count):
        occurrences.positions[first + taken] = match.first_row + taken * step


@kernel
def check_occurrences(
    item: int, matches: Array[Match], occurrences: Occurrences, text_length: int, faults: Array[i64]
) -> None:
    """Set faults[0] if an occurrence of this match does not lie within the text."""
    last = text_length - (matches[item].end - matches[item].start)
    for at in range(occurrences.starts[item], occurrences.starts[item + 1]):
        if not 0 <= occurrences.positions[at] <= last:
            faults[0] = 1


def refuse_stray_seeds(context: Context, matches: Matches, occurrences: Occurrences) -> None:
    """Raise an error if a damaged index puts a seed off the text, which later stages assume it cannot."""
    device, faults = context.device, context.device.zeros(i64, 1)
    text_length = 2 * context.reference.length
    device.launch(check_occurrences, len(matches.items), matches.items, occurrences, text_length, faults)
    if device.item(faults):
        raise damaged(".bwt and .sa", "these files give a match no place on the reference")


def count_seeds(context: Context, matches: Matches) -> tuple[Array[i64], int]:
    """Return the number of each match's first seed, and the total."""
    device, count = context.device, len(matches.items)
    starts = device.empty(i64, count + 1)
    device.launch(count_occurrences, count, matches.items, context.options, starts)
    return starts, sizes_to_starts(device, starts)


def locate_matches(context: Context, matches: Matches, starts: Array[i64], total: int) -> Occurrences:
    """Return the text positions of the seeds that `count_seeds` has numbered."""
    device, count = context.device, len(matches.items)
    occurrences = Occurrences(device.empty(i64, total), starts)
    device.launch(list_rows, count, matches.items, occurrences)
    locate(device, context.fm, occurrences.positions)
    if not context.fm.is_proven:
        refuse_stray_seeds(context, matches, occurrences)
    return occurrences
