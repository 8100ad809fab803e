"""Where the matches lie on the reference. Each occurrence is a seed."""

from typing import NamedTuple

from index.locate import locate
from kernelkit.collectives import sizes_to_starts
from kernelkit.errors import OutOfDeviceMemoryError
from kernelkit.language import Array, i64, kernel
from mapper.options import Options
from mapper.stages.context import Context
from mapper.stages.search import Match
from mapper.stages.seeding import Matches


class Occurrences(NamedTuple):
    """Those of match m are positions[starts[m]:starts[m + 1]], in the order of their rows."""

    positions: Array[i64]
    starts: Array[i64]


@kernel
def count_occurrences(item: int, matches: Array[Match], options: Options, counts: Array[i64]) -> None:
    counts[item] = min(matches[item].occurrences, options.max_occurrences)


@kernel
def list_rows(item: int, matches: Array[Match], occurrences: Occurrences) -> None:
    """A match with too many occurrences is sampled at even steps."""
    match, first = matches[item], occurrences.starts[item]
    count = occurrences.starts[item + 1] - first
    step = match.occurrences // count
    for taken in range(count):
        occurrences.positions[first + taken] = match.first_row + taken * step


def locate_matches(context: Context, matches: Matches, most: int | None) -> Occurrences:
    """Refuses to go on with more than `most` occurrences, as the next stages' memory follows their number."""
    device, count = context.device, len(matches.items)
    starts = device.empty(i64, count + 1)
    device.launch(count_occurrences, count, matches.items, context.options, starts)
    total = sizes_to_starts(device, starts)
    if most is not None and total > most:
        raise OutOfDeviceMemoryError(f"{total:,} seeds are too many for one batch")
    occurrences = Occurrences(device.empty(i64, total), starts)
    device.launch(list_rows, count, matches.items, occurrences)
    locate(device, context.fm, occurrences.positions)
    return occurrences
