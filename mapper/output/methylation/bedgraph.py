"""The calls as lines of MethylDackel's bedGraph: contig, start, end, percentage, methylated, unmethylated."""

from pathlib import Path
from typing import NamedTuple

from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import Array, i64, kernel, stack, u8
from mapper.formats.sam.header import printable
from mapper.formats.sam.labels import Labels, name_label, put_label
from mapper.formats.sam.sink import NEWLINE, TAB, Sink, put, put_decimal
from mapper.output.methylation.evidence import Calling
from mapper.output.methylation.options import CONTEXT_NAMES
from mapper.output.methylation.piling import UNMETHYLATED_SHIFT, Pile, site_width
from mapper.output.pileup.layout import TILE
from mapper.output.sort.strings import Bytes


class Lines(NamedTuple):
    text: Array[u8]
    starts: Array[i64]  # of each tile's; until it is writing, their sizes
    writing: bool


def track_line(prefix: Path, context: int, is_merged: bool) -> bytes:
    name = printable(str(prefix)).replace('"', "'")
    words = f"{name} {CONTEXT_NAMES[context]}{' merged' * is_merged} methylation levels"
    return f'track type="bedGraph" description="{words}"\n'.encode()


@kernel
def put_calls(rank: int, pile: Pile, calling: Calling, context: int, labels: Labels, lines: Lines) -> None:
    sink, tile, width = stack(Sink, 1)[0], pile.tiles.items[rank], site_width(calling, context)
    sink.data, sink.at, sink.writing = lines.text, lines.starts[rank] if lines.writing else 0, lines.writing
    cells = pile.tiles.cells + TILE * (rank * pile.planes + calling.planes[context])
    for at in range(TILE):
        if not cells[at]:
            continue
        methylated, unmethylated = cells[at] & (1 << UNMETHYLATED_SHIFT) - 1, cells[at] >> UNMETHYLATED_SHIFT
        end = tile.number * TILE + at + 1 - calling.tiling.origins[tile.contig]
        put_label(sink, labels, name_label(tile.contig))
        for value in (
            end - width,
            end,
            100 * methylated // (methylated + unmethylated),
            methylated,
            unmethylated,
        ):
            put(sink, TAB)
            put_decimal(sink, value)
        put(sink, NEWLINE)
    if not lines.writing:
        lines.starts[rank] = sink.at


def lines_of(device: Device, pile: Pile, calling: Calling, context: int, labels: Labels) -> Bytes:
    """Return a context's lines on the host. The labels are those of the header's contigs."""
    count = len(pile.tiles.items)
    lines = Lines(device.empty(u8, 0), device.empty(i64, count + 1), False)
    device.launch(put_calls, count, pile, calling, context, labels, lines)
    lines = Lines(device.empty(u8, sizes_to_starts(device, lines.starts)), lines.starts, True)
    device.launch(put_calls, count, pile, calling, context, labels, lines)
    return device.download(lines.text)
