"""Cuts a call's pairs into slices. A worker uploads a slice, aligns it, and downloads the results."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from align.api.alphabet import UNKNOWN, Alphabet
from align.api.errors import SequenceError
from align.api.extensions import extend_all
from align.api.long_pairs import align_long_pairs
from align.api.pairs import (
    COMPLEMENTED,
    WORD,
    DeviceSequences,
    Outcome,
    Pairs,
    align_empty_pairs,
    encode_words,
    gather_cigars,
)
from align.api.recipe import PairwiseOptions
from align.api.routes import (
    AS_EMPTY,
    AS_WAVEFRONT,
    launch_groups,
)
from align.api.sequences import Sequences, cut_out
from align.api.short_pairs import align_short_pairs
from align.kernels.rules import Rules
from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import Array, i32, i64, u8

PAIR_BYTES = 64  # that a pair takes beside its letters
SLICES_PER_WORKER = 4
CPU_SLICE_BYTES = 1 << 17, 1 << 22  # the least and the most
GPU_SLICE_SHARE = 8  # of a worker's budget


class HostSequences(NamedTuple):
    """The queries or the targets, as the caller has them."""

    role: str
    sequences: Sequences
    orientations: NDArray[np.uint8]


class SliceResult(NamedTuple):
    """A slice's outcomes and CIGARs, on the host."""

    outcomes: NDArray[np.void]
    operations: NDArray[np.int32]
    operation_starts: NDArray[np.int64]


class Call(NamedTuple):
    """Everything that the workers need for one call of `pairwise`."""

    device: Device
    queries: HostSequences
    targets: HostSequences
    options: PairwiseOptions
    budget: int  # bytes, for a worker's scratch or traces
    cancelled: Array[i64]


def slices_of(call: Call) -> Iterator[slice]:
    """Yield ranges of pairs, each with about as many bytes as a worker should take at once."""
    queries, targets = call.queries.sequences, call.targets.sequences

    def bytes_before(number: int) -> int:
        return int(queries.offsets[number]) + int(targets.offsets[number]) + number * PAIR_BYTES

    size = call.budget // GPU_SLICE_SHARE
    if not call.device.is_gpu:
        share = (bytes_before(len(queries)) - bytes_before(0)) // (SLICES_PER_WORKER * call.device.workers)
        size = int(np.clip(share, *CPU_SLICE_BYTES))
    first, numbers = 0, range(len(queries) + 1)
    while first < len(queries):
        stop = max(bisect_right(numbers, bytes_before(first) + size, key=bytes_before) - 1, first + 1)
        yield slice(first, stop)
        first = stop


def unknown_letter(source: HostSequences, pairs: slice, alphabet: Alphabet) -> SequenceError:
    """Return the error for the slice's first letter that is not in the alphabet."""
    letters, offsets = cut_out(source.sequences, pairs)
    at = (alphabet.codes[letters] == UNKNOWN).argmax()
    number = int(offsets.searchsorted(at, "right")) - 1
    problem = f"{chr(letters[at])!a}, after {at - offsets[number]:,} letters, is not {alphabet.description}"
    return SequenceError(source.role, pairs.start + number, problem)


def place_sequences(
    device: Device, source: HostSequences, pairs: slice, alphabet: Alphabet
) -> DeviceSequences:
    """Upload and encode a slice's queries or targets, with a complemented copy if any of them needs it."""
    letters, offsets = cut_out(source.sequences, pairs)
    orientations, tables = source.orientations[pairs], [alphabet.codes]
    if (orientations & COMPLEMENTED).any():
        tables.append(alphabet.complement_codes())
    raw = device.upload(letters, np.full(-len(letters) % WORD, alphabet.codes.argmin(), np.uint8))
    codes, has_unknown = device.empty(u8, 2 * len(raw)) if len(tables) > 1 else raw, device.zeros(i32, 1)
    for copy, table in enumerate(tables):
        device.launch(
            encode_words, len(raw) // WORD, raw, device.upload(table), codes + copy * len(raw), has_unknown
        )
    if device.item(has_unknown):
        raise unknown_letter(source, pairs, alphabet)
    return DeviceSequences(codes, device.upload(offsets), device.upload(orientations), len(raw))


def place_rules(device: Device, options: PairwiseOptions) -> Rules:
    """Return the options as the rules that kernels take, with the substitution table on the device."""
    _, scores, scoring, n_score, is_tabled = options.substitutions
    letters = len(scores) if is_tabled or options.extension else 0
    width = 1 << len(scores).bit_length()
    table = np.pad(scores, ((0, 1), (0, width - len(scores))))
    return Rules(scoring, n_score, options.free, options.band, letters, device.upload(table.ravel()))


def align_slice(call: Call, chosen: slice) -> SliceResult:
    """Align one slice of the pairs, each along its route."""
    device, options, sources = call.device, call.options, (call.queries, call.targets)
    columns, rows = (np.diff(source.sequences.offsets[chosen.start : chosen.stop + 1]) for source in sources)
    groups = launch_groups(options, columns, rows, device.is_gpu, chosen.start)
    alphabet = options.substitutions.alphabet
    queries, targets = (place_sequences(device, source, chosen, alphabet) for source in sources)
    cigar_slots = device.empty(i32, int(columns.sum() + rows.sum()) * options.traced)
    outcomes, counts = device.empty(Outcome, len(rows)), device.empty(i64, (len(rows) + 1) * options.traced)
    pairs = Pairs(
        queries, targets, outcomes, options.second_best, options.traced, cigar_slots, counts, call.cancelled
    )
    rules = place_rules(device, options)

    for route, numbers, longest in groups:
        if route == AS_WAVEFRONT:
            align_long_pairs(device, numbers, columns[numbers], rows[numbers], pairs, rules, call.budget)
            continue
        placed = device.upload(numbers.astype(np.int32))
        if options.extension:
            extend_all(device, placed, longest, pairs, rules, options.extension)
        elif route == AS_EMPTY:
            device.launch(align_empty_pairs, len(numbers), placed, pairs, rules)
        else:
            align_short_pairs(device, route, placed, longest, pairs, rules)

    if not options.cigar:
        return SliceResult(device.download(outcomes), np.empty(0, np.int32), np.empty(0, np.int64))
    operations = device.empty(i32, sizes_to_starts(device, counts))
    device.launch(gather_cigars, len(rows), pairs, operations)
    return SliceResult(device.download(outcomes), device.download(operations), device.download(counts))
