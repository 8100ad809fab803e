"""Brings a batch's letters to the device, and turns them into codes there."""

from concurrent.futures import Future, wait
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from align.api.alphabet import UNKNOWN, Alphabet
from align.api.devices import MOST_COPIERS, copiers
from align.api.errors import SequenceError
from align.api.lists import ListedLetters
from align.api.pairs import COMPLEMENTED, DeviceSequences
from align.api.recipe import LONGEST
from align.api.sequences import Letters, Sequences, cut_out
from kernelkit.devices.device import PIECE_BYTES, Device, pieces
from kernelkit.devices.exchange import GpuArray
from kernelkit.language import WORD_BYTES, Array, i32, i64, kernel, stack, u8

WORDS_PER_ITEM = 4  # a GPU needs several loads under way in each thread
ITEM_BYTES = WORD_BYTES * WORDS_PER_ITEM
UNKNOWN_BITS = int.from_bytes(bytes([UNKNOWN] * WORD_BYTES), signed=True)


class HostSequences(NamedTuple):
    """The queries or the targets, as the caller has them."""

    role: str
    sequences: Sequences
    orientations: NDArray[np.uint8]  # of each, or one for all


@kernel
def encode_words(
    item: int, items: int, letters: Array[i64], table: Array[u8], codes: Array[i64], has_unknown: Array[i32]
) -> None:
    """Turn some words of letters into codes, and set `has_unknown` if one of them is not in the alphabet."""
    words = stack(i64, WORDS_PER_ITEM)
    for own in range(WORDS_PER_ITEM):
        words[own] = letters[own * items + item]
    for own in range(WORDS_PER_ITEM):
        encoded = 0
        for at in range(WORD_BYTES):
            encoded |= table[words[own] >> 8 * at & 0xFF] << 8 * at
        codes[own * items + item] = encoded
        if encoded & UNKNOWN_BITS:
            has_unknown[0] = 1


class Transfer(NamedTuple):
    """The letters, or other bytes, from offset `start` on, which are to fill the target."""

    letters: Letters
    start: int
    target: Array[u8]


def copy_part(device: Device, transfer: Transfer, part: range) -> None:
    """Copy some of a transfer's letters from the host."""
    letters, first = transfer.letters, transfer.start + part.start

    def write(piece: NDArray[np.uint8], done: int) -> None:
        if isinstance(letters, ListedLetters):
            letters.copy_into(piece, first + done)
        else:
            piece[:] = np.asarray(letters)[first + done : first + done + len(piece)]

    device.write_in(transfer.target.part(part.start, len(part)), write)


def copy_letters(device: Device, transfers: list[Transfer]) -> None:
    """Bring letters to the device, for all threads to see.

    Many threads copy to a GPU. They take the parts in the order of the calls, so one slice's kernels run
    while the letters of the next arrive.
    """
    jobs: list[Future[None]] = []
    device.synchronize()  # the targets' memory is this thread's until then
    try:
        for transfer in transfers:
            letters, start, target = transfer
            if isinstance(letters, GpuArray) and len(target):
                device.copy_within(target, letters.items.part(start, len(target)))
            elif device.is_gpu and len(target) > PIECE_BYTES:
                parts = pieces(len(target), max(-(-len(target) // MOST_COPIERS), PIECE_BYTES))
                jobs += [copiers().submit(copy_part, device, transfer, part) for part in parts]
            elif len(target):
                copy_part(device, transfer, range(len(target)))
        for job in jobs:
            job.result()
    finally:
        wait([job for job in jobs if not job.cancel()])
    device.synchronize()


def refuse_too_long(source: HostSequences, chosen: slice) -> None:
    offsets = source.sequences.offsets[chosen.start : chosen.stop + 1]
    if offsets[-1] - offsets[0] > LONGEST and (lengths := np.diff(offsets)).max() > LONGEST:
        raise SequenceError(
            source.role, chosen.start + int(lengths.argmax()), f"it has over {LONGEST:,} letters"
        )


def unknown_letter(source: HostSequences, chosen: slice, alphabet: Alphabet) -> SequenceError:
    """Return the error for the first letter that is not in the alphabet."""
    letters, offsets = cut_out(source.sequences, chosen)
    at = (alphabet.codes[letters] == UNKNOWN).argmax()
    number = int(offsets.searchsorted(at, "right")) - 1
    problem = f"{chr(letters[at])!a}, after {at - offsets[number]:,} letters, is not {alphabet.description}"
    return SequenceError(source.role, chosen.start + number, problem)


class Placement:
    """Some queries or targets on their way to the device, with a complemented copy if one needs it."""

    def __init__(self, device: Device, source: HostSequences, chosen: slice, alphabet: Alphabet) -> None:
        refuse_too_long(source, chosen)
        self._device, self._source, self._chosen, self._alphabet = device, source, chosen, alphabet
        offsets = source.sequences.offsets[chosen.start : chosen.stop + 1]
        self._orientations = (
            source.orientations if len(source.orientations) == 1 else source.orientations[chosen]
        )
        self._complements = alphabet.complement_codes() if (self._orientations & COMPLEMENTED).any() else None
        size = int(offsets[-1] - offsets[0])
        self._padded = size + -size % ITEM_BYTES
        copies = 1 if self._complements is None else 2
        with_margins = ITEM_BYTES + copies * self._padded + ITEM_BYTES  # kernels read whole words
        self._memory = device.empty(u8, with_margins)
        self._codes = self._memory + ITEM_BYTES
        self.letters = Transfer(source.sequences.letters, int(offsets[0]), self._codes.part(0, size))
        self.offsets = Transfer(offsets.view(np.uint8), 0, device.empty(u8, offsets.nbytes))

    def encode(self) -> DeviceSequences:
        """Return the sequences as codes, once both transfers are done."""
        device, alphabet, size = self._device, self._alphabet, len(self.letters.target)
        device.copy_in(self._codes + size, np.full(self._padded - size, alphabet.codes.argmin(), np.uint8))
        offsets, orientations = self.offsets.target.view(i64), device.upload(self._orientations)
        letters, items, has_unknown = self._codes.view(i64), self._padded // ITEM_BYTES, device.zeros(i32, 1)
        complemented = letters + self._padded // WORD_BYTES
        for table, codes in (self._complements, complemented), (alphabet.codes, letters):
            if table is not None:
                device.launch(encode_words, items, items, letters, device.upload(table), codes, has_unknown)
        if device.item(has_unknown):
            raise unknown_letter(self._source, self._chosen, alphabet)
        origin = self.letters.start - ITEM_BYTES
        return DeviceSequences(
            self._memory, offsets, origin, orientations, len(orientations) == 1, self._padded
        )
