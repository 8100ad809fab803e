"""`align.search`, with the text that it takes and the hits that it returns."""

import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from align.api.alphabet import COMPLEMENTS, is_nucleic
from align.api.devices import device_for, device_near
from align.api.errors import RefusedError, SequenceError, remedies_as_arguments, whole_number
from align.api.hits import SearchRequest, find_hits
from align.api.letters import Transfer, copy_letters
from align.api.recipe import LONGEST
from align.api.sequences import Batch, Sequences, cut_out, sequences_of
from kernelkit.host.errors import DeviceError
from kernelkit.language import WORD_BYTES, u8


class Text:
    """Sequences that stay on a device, to be searched many times. The arguments are as for `search`."""

    @remedies_as_arguments()
    def __init__(self, text: Batch, *, device: str = "auto", threads: int | None = None) -> None:
        sequences = sequences_of("text", text)
        self._device, self._process = device_near(device, threads, sequences.letters), os.getpid()
        self._offsets, start = sequences.offsets - sequences.offsets[0], int(sequences.offsets[0])
        self._letters = self._device.empty(u8, int(self._offsets[-1]) + WORD_BYTES)
        copy_letters(
            self._device, [Transfer(sequences.letters, start, self._letters.part(0, int(self._offsets[-1])))]
        )

    def _search(self, bound: int, joins_runs: bool, ignore_case: bool) -> SearchRequest:
        device = self._device
        if self._process != os.getpid():  # a forked child has the host's memory, but not the threads
            if device.is_gpu:
                raise DeviceError("a GPU cannot be used after a fork; start processes with 'spawn'")
            device = device_for("cpu", device.workers)
        return SearchRequest(device, self._letters, self._offsets, bound, joins_runs, ignore_case)


@dataclass(frozen=True, eq=False, kw_only=True)
class Hits:
    """The results of `search`, as arrays with an item for each hit.

    Hits are in order of pattern, text, end and strand. Positions count from 0 and ends are exclusive, as in a
    slice.
    """

    pattern: NDArray[np.int64]
    text: NDArray[np.int64]
    start: NDArray[np.int64]
    end: NDArray[np.int64]
    distance: NDArray[np.int64]
    reverse: NDArray[np.bool]  # whether it is the pattern's reverse complement that is there

    def __len__(self) -> int:
        return len(self.end)


def check_patterns(patterns: Sequences, both_strands: bool) -> None:
    lengths = np.diff(patterns.offsets)
    for number in np.flatnonzero((lengths == 0) | (lengths > LONGEST))[:1]:
        raise SequenceError("pattern", int(number), f"it must have from 1 to {LONGEST:,} letters")
    if both_strands:
        letters, offsets = cut_out(patterns)
        is_base = np.array([is_nucleic(bytes([letter])) and letter not in b"Uu" for letter in range(256)])
        for at in np.flatnonzero(~is_base[letters])[:1]:
            number = int(offsets.searchsorted(at, "right")) - 1
            raise SequenceError(
                "pattern", number, f"{chr(letters[at])!a} is not a letter of DNA, so it has no other strand"
            )


def with_other_strands(patterns: Sequences) -> Sequences:
    """Return the patterns, followed by their reverse complements in the opposite order."""
    letters, offsets = cut_out(patterns)
    return Sequences(
        np.concatenate([letters, COMPLEMENTS[letters[::-1]]]),
        np.concatenate([offsets, 2 * len(letters) - offsets[-2::-1]]),
    )


@remedies_as_arguments()
def search(
    patterns: Batch,
    text: "Batch | Text",
    max_edits: int,
    *,
    both_strands: bool = False,
    all_ends: bool = False,
    ignore_case: bool = False,
    device: str | None = None,
    threads: int | None = None,
) -> Hits:
    """Find where a pattern occurs with at most `max_edits` substitutions, insertions and deletions.

    Args:
        patterns: One sequence of any bytes, or a batch as `pairwise` takes it.
        text: Likewise, or a `Text`. No hit reaches from one of its sequences into the next.
        both_strands: Also find each pattern's reverse complement.
        all_ends: Report each of a run of adjacent ends, and not only the first of its best.
        ignore_case: Let an ASCII letter match its other case.
        device, threads: As for `pairwise`. A `Text` has its own.
    """
    bound = min(whole_number("max_edits", max_edits, 0, 2**63 - 1), LONGEST)
    sought = Sequences(*cut_out(sequences_of("pattern", patterns)))
    check_patterns(sought, both_strands)
    if not isinstance(text, Text):
        text = Text(text, device=device or "auto", threads=threads)
    elif (device, threads) != (None, None):
        raise RefusedError(
            "a Text is searched on the device that it was made for; give device and threads to it"
        )
    count, sought = len(sought), with_other_strands(sought) if both_strands else sought
    hits = find_hits(text._search(bound, not all_ends, ignore_case), sought)
    reverse = hits["pattern"] >= count
    pattern = np.where(reverse, 2 * count - 1 - hits["pattern"], hits["pattern"])
    order = np.lexsort((reverse, hits["end"], pattern))
    hits, number = hits[order], text._offsets.searchsorted(hits["end"][order]) - 1
    return Hits(
        pattern=pattern[order],
        text=number,
        start=hits["start"] - text._offsets[number],
        end=hits["end"] - text._offsets[number],
        distance=hits["distance"].copy(),
        reverse=reverse[order],
    )
