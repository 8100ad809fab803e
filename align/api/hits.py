"""Cuts a search into chunks of text and jobs for the workers, and joins what they find."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from align.api.devices import run_parts
from align.api.layout import items_of, parts_within, starts_of
from align.api.scan import (
    EndRun,
    EndRuns,
    Patterns,
    Scan,
    SearchHit,
    TextChunk,
    build_masks,
    find_ends,
    find_starts,
)
from align.api.sequences import Sequences, cut_out
from align.kernels.myers import BLOCK_ROWS, BLOCK_WORDS, LETTERS
from kernelkit.devices.device import Device, pieces
from kernelkit.language import Array, Scratch, dtype_of, i32, i64, u8

Records = NDArray[np.void]
BLOCKS_AT_ONCE = 1 << 15  # of patterns; each has 2 KB of masks
CPU_CHUNKS, GPU_CHUNKS = 1 << 10, 1 << 19  # so many, counted for each pattern, keep a device busy
LONGEST_CHUNK, CHUNK_PER_OVERLAP = 1 << 16, 8
CPU_JOB_LETTERS, GPU_JOB_LETTERS = 1 << 23, 1 << 34
CPU_JOB_HITS, GPU_JOB_HITS = 1 << 12, 1 << 22
USUAL_RUNS = 1 << 16  # a job that finds more is done again
BYTES = bytes(range(LETTERS))


class SearchRequest(NamedTuple):
    """The text on its device, and the settings of one search."""

    device: Device
    text: Array[u8]
    offsets: NDArray[np.int64]  # of the text's sequences
    bound: int
    joins_runs: bool
    ignore_case: bool


def joined(kind: type, parts: list[Records]) -> Records:
    return np.concatenate([np.empty(0, dtype_of(kind)), *parts])


def place_patterns(
    device: Device, patterns: Sequences, blocks: NDArray[np.int64], ignore_case: bool
) -> Patterns:
    """Build the patterns' bit masks on the device. `blocks` says how many blocks each pattern takes."""
    masks, reverse_masks = (device.zeros(i32, int(blocks.sum()) * LETTERS) for _ in range(2))
    letters, offsets = cut_out(patterns)
    placed = Patterns(masks, reverse_masks, device.upload(starts_of(blocks)), device.upload(offsets))
    other_case = device.upload(np.frombuffer(BYTES.swapcase() if ignore_case else BYTES, np.uint8))
    device.launch(build_masks, len(patterns), device.upload(letters), other_case, placed)
    return placed


def chunks_of(offsets: NDArray[np.int64], size: int, overlap: int) -> Records:
    """Cut the text into chunks, each of which starts early enough to see any match that ends in it."""
    sequences, places = items_of(-(-np.diff(offsets) // size))
    chunks = np.empty(len(places), dtype_of(TextChunk))
    chunks["own_start"] = own_starts = offsets[sequences] + places * size
    chunks["start"] = np.maximum(own_starts - overlap, offsets[sequences])
    chunks["stop"] = np.minimum(own_starts + size, offsets[sequences + 1])
    return chunks


def runs_in(device: Device, scan: Scan, scratch: Scratch, items: range) -> Records:
    """Return the runs of ends that these work items find, scanning again if the buffer was too small."""
    capacity = USUAL_RUNS
    while True:
        runs = EndRuns(device.empty(EndRun, capacity), capacity, device.zeros(i64, 1))
        device.launch(find_ends, len(items), items.start, scan, runs, scratch)
        if (count := device.item(runs.total)) <= capacity:
            return device.download(runs.items.part(0, count)).copy()
        capacity = count


def best_of_each(runs: Records, offsets: NDArray[np.int64]) -> Records:
    """Join the runs that a chunk's end has cut, and return the best part of each."""
    runs = runs[np.lexsort((runs["first"], runs["pattern"]))]
    before, after, is_new = runs[:-1], runs[1:], np.ones(len(runs), bool)
    is_new[1:] = (after["pattern"] != before["pattern"]) | (after["first"] != before["last"] + 1)
    is_new[1:] |= offsets[offsets.searchsorted(before["last"])] == before["last"]  # its sequence ends there
    return runs[np.lexsort((runs["distance"], is_new.cumsum()))[is_new]]


def with_starts(device: Device, scan: Scan, scratch: Scratch, hits: Records) -> Records:
    """Return the hits with their starts filled in."""
    placed = device.upload(hits)
    device.launch(find_starts, len(hits), scan.text, scan.patterns, placed, scratch)
    return device.download(placed)


def hits_of_some(search: SearchRequest, patterns: Sequences) -> Records:
    """Return the hits of as many patterns as have room on the device at once."""
    device, offsets, lengths = search.device, search.offsets, np.diff(patterns.offsets)
    blocks, letters = -(-lengths // BLOCK_ROWS), int(offsets[-1]) * len(patterns)
    overlap = int(lengths.max() + min(search.bound, lengths.max()))
    size = letters // (GPU_CHUNKS if device.is_gpu else CPU_CHUNKS)
    size = min(size, LONGEST_CHUNK, int(offsets[-1]) // device.lane_count(find_ends))
    chunks = chunks_of(offsets, max(size, CHUNK_PER_OVERLAP * overlap, 1), overlap)
    placed = place_patterns(device, patterns, blocks, search.ignore_case)
    scan = Scan(search.text, device.upload(chunks), len(chunks), placed, search.bound, search.joins_runs)
    scratch = Scratch(int(blocks.max()) * BLOCK_WORDS, on_chip=True)
    device.synchronize()

    items = len(patterns) * device.lane_groups(find_ends, len(chunks))
    job_letters = GPU_JOB_LETTERS if device.is_gpu else CPU_JOB_LETTERS
    jobs = pieces(items, max(items * job_letters // max(letters, 1), 1))
    runs = joined(EndRun, run_parts(device, partial(runs_in, device, scan, scratch), jobs))
    runs = best_of_each(runs, offsets) if search.joins_runs else runs

    hits = np.empty(len(runs), dtype_of(SearchHit))
    hits["pattern"], hits["end"], hits["distance"] = runs["pattern"], runs["end"], runs["distance"]
    hits["start"] = offsets[offsets.searchsorted(runs["end"]) - 1]
    jobs = pieces(len(hits), GPU_JOB_HITS if device.is_gpu else CPU_JOB_HITS)
    parts = (hits[job.start : job.stop] for job in jobs)
    return joined(SearchHit, run_parts(device, partial(with_starts, device, scan, scratch), parts))


def find_hits(search: SearchRequest, patterns: Sequences) -> Records:
    """Return the hits of all patterns. Their positions count through the whole text."""
    found = []
    for part in parts_within(-(-np.diff(patterns.offsets) // BLOCK_ROWS), BLOCKS_AT_ONCE):
        found.append(hits_of_some(search, Sequences(*cut_out(patterns, part))))
        found[-1]["pattern"] += part.start
    return joined(SearchHit, found)
