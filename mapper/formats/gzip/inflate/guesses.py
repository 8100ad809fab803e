"""What a device has decoded of a chunk from guessed starts, and the text of those that prove right."""

import sys
from collections import deque
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.device import Device
from kernelkit.language import WARP, Array, Kernels, i64, kernels_in, u8, u16, u32
from mapper.formats.gzip.inflate import segments, starts
from mapper.formats.gzip.inflate.cursor import CompressedChunk, HostDecodeResult
from mapper.formats.gzip.inflate.decoder import (
    BEYOND,
    NOWHERE,
    OVERRUN,
    PHASE_BITS,
    WINDOW,
    Decoder,
    DecodeResult,
)
from mapper.formats.gzip.inflate.huffman import TABLE_SIZE
from mapper.formats.gzip.inflate.segments import BYTE_VALUES, ITEMS_PER_WORD, MEANINGS, Segments

GUESSING_KERNELS: Kernels = kernels_in(starts, segments)
ROOM_MARGIN = 1.5  # for a segment that is packed better than the chunk before it
LONGEST_GPU_SEGMENT = 512 << 10  # compressed bytes; all would wait for the thread that took a longer one
GPU_REGION_BYTES, LEAST_GPU_CHUNK, GPU_CHUNKS_AHEAD = 40 << 10, 2 << 20, 6
GPU_BLOCKS_JOINED = 2  # each block takes some Python, and no host thread has to decode these
LEAST_GPU_TEXT, MOST_GPU_TEXT, ROOM_PER_TEXT_BYTE = 32 << 20, 112 << 20, 256
BYTES = np.arange(BYTE_VALUES, dtype=np.uint8)


class Guessing(NamedTuple):
    """Where and how a stream's chunks are decoded ahead of the true stream."""

    device: Device
    text_bytes: int  # about so much comes of a chunk
    region_bytes: int  # a segment starts in each such part of a chunk, if it can
    chunks_ahead: int
    least_bytes: int = 0  # a smaller chunk is left to the host


def guessing_on_threads(host: Device, threads: int, block_bytes: int) -> Guessing | None:
    """Return one segment for each block and thread. A single thread is faster without guessing."""
    return Guessing(host, block_bytes, sys.maxsize, threads) if threads > 1 else None


def guessing_on_gpu(gpu: Device, room: int) -> Guessing | None:
    """Return chunks that fit in so much memory beside the batches, unless they would be too small.

    A GPU thread decodes slowly, so the speed comes from the number of segments that are under way.
    """
    text_bytes = min(room // ROOM_PER_TEXT_BYTE, MOST_GPU_TEXT)
    guessing = Guessing(gpu, text_bytes, GPU_REGION_BYTES, GPU_CHUNKS_AHEAD, LEAST_GPU_CHUNK)
    return guessing if text_bytes >= LEAST_GPU_TEXT else None


def threads_for(device: Device, count: int, on_gpu: int) -> int:
    return count * on_gpu if device.is_gpu else count


class Guess:
    """A chunk's segments, decoded. `expansion` is the expected text for each compressed byte."""

    def __init__(self, guessing: Guessing, chunk: CompressedChunk, expansion: float) -> None:
        self.device = device = guessing.device
        region_bytes = min(guessing.region_bytes, chunk.size)
        data, regions = device.share(chunk.data), -(-chunk.size // region_bytes)
        found = device.empty(i64, regions)
        device.launch(
            starts.find_starts, regions * device.team_threads, data, chunk.size, region_bytes, found
        )
        self.places = np.unique(np.append(device.download(found), BEYOND))
        spans, count = np.diff(self.places[:-1] >> PHASE_BITS + 3, append=chunk.size), len(self.places) - 1
        if device.is_gpu:
            spans[spans > LONGEST_GPU_SEGMENT] = 0
        rooms = np.ceil(spans * (expansion * ROOM_MARGIN / ITEMS_PER_WORD)).astype(np.int64) * ITEMS_PER_WORD
        self.offsets = np.cumsum(np.append(ITEMS_PER_WORD, WINDOW + rooms + OVERRUN))
        items = device.empty(u16, int(self.offsets[-1]))
        self.segments = Segments(
            device.upload(self.places),
            device.upload(self.offsets),
            items,
            device.empty(Decoder, count),
            device.empty(u32, 2 * TABLE_SIZE * count),
            device.empty(DecodeResult, count),
        )
        device.launch(
            segments.mark_windows, threads_for(device, count, segments.MARKING_THREADS), self.segments
        )
        threads = threads_for(device, count, WARP // segments.DECODERS_PER_WARP)
        device.launch(segments.decode_segments, threads, data, chunk.size, self.segments, items.view(u8))
        device.synchronize()  # a copy that waited for so long would hold up streams that share its queue
        self.results = [HostDecodeResult(*row) for row in device.download(self.segments.results).tolist()]


class ChainPart(NamedTuple):
    """The links of a chain that make one block of text."""

    links: range
    result: HostDecodeResult
    position: int  # in the chunk, of the last link's start
    text: Array[u8]  # room for it, after WINDOW spare bytes
    lead: NDArray[np.uint8]  # the start of its text, which the host has decoded


def groups_of(sizes: Sequence[int], most: int) -> Iterator[range]:
    """Yield consecutive ranges of the sizes. Only a range of one has a sum of more than `most`."""
    first = total = 0
    for number, size in enumerate(sizes):
        if total + size > most and number > first:
            yield range(first, number)
            first, total = number, 0
        total += size
    yield range(first, len(sizes))


class Chain:
    """The segments that follow each other, from one that the true stream has reached.

    `decoded` is the window and the text of that `arrival`. The chain's own `window`, `decoder` and `tables`
    are those after its `last` segment.
    """

    def __init__(
        self, guess: Guess, arrival: HostDecodeResult, decoded: NDArray[np.uint8], block_bytes: int
    ) -> None:
        numbers, device, lead = [arrival.reached], guess.device, decoded[WINDOW:]
        while (following := guess.results[numbers[-1]].reached) != NOWHERE:
            numbers.append(following)
        self._device, self._items, self.last = device, guess.segments.items, numbers[-1]
        block_bytes *= GPU_BLOCKS_JOINED if device.is_gpu else 1
        sizes, self.parts = [guess.results[number].size for number in numbers], deque[ChainPart]()
        for links in groups_of([len(lead) + sizes[0], *sizes[1:]], block_bytes):
            results = [arrival] * (links.start == 0) + [guess.results[numbers[link]] for link in links]
            result = reduce(HostDecodeResult.joined, results)
            position = int(guess.places[numbers[links[-1]]]) >> PHASE_BITS + 3
            self.parts.append(
                ChainPart(links, result, position, device.empty(u8, WINDOW + result.size), lead)
            )
            lead = lead[:0]
        self._ends = device.upload(guess.offsets[numbers] + sizes)
        self._starts = device.upload(np.cumsum([0, *sizes]))
        self._meanings = meanings = device.empty(u8, (len(numbers) + 1) * MEANINGS)
        device.copy_in(meanings, BYTES, decoded[len(decoded) - WINDOW :])
        device.launch(segments.pass_windows_on, MEANINGS, self._items, self._ends, len(numbers), meanings)
        self.window = device.download(meanings.part(len(meanings) - WINDOW, WINDOW))
        self.decoder = device.download(guess.segments.decoders.part(self.last, 1))
        self.tables = device.download(guess.segments.tables.part(2 * TABLE_SIZE * self.last, 2 * TABLE_SIZE))

    def text_of(self, part: ChainPart) -> NDArray[np.uint8]:
        """Return the part's text on the host, after WINDOW spare bytes."""
        device, first = self._device, part.links.start
        device.launch(
            segments.resolve,
            threads_for(device, len(part.links), segments.RESOLVING_THREADS),
            self._items,
            self._ends + first,
            self._starts + first,
            self._meanings + first * MEANINGS,
            part.text + (WINDOW + len(part.lead)),
        )
        text = device.download(part.text)
        text[WINDOW:][: len(part.lead)] = part.lead
        return text
