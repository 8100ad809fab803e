"""Laying the index out in a device's memory, and checking it on the way."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from index import gap_check, sample_check, spectrum, tables, walks
from index.files import (
    COUNT_WORDS,
    GROUP_WORDS,
    SYMBOLS_PER_GROUP,
    SYMBOLS_PER_WORD,
    IndexFiles,
    damaged,
    file_of,
    mismatched,
)
from index.fm import (
    BLOCK_SHIFT,
    BLOCK_WORDS,
    FmIndex,
    store_three,
)
from index.gap_check import gaps_are_filled
from index.reference import Reference, place_reference
from index.sample_check import samples_are_in_order
from index.spectrum import kmers_agree
from index.tables import (
    LEAN_TABLE_BYTES,
    kmer_length_for,
    sample_room,
    sample_shift_for,
    spare_bytes,
    with_kmers,
)
from index.walks import Findings, follow_samples
from kernelkit.devices.device import PIECE_BYTES, Device, pieces
from kernelkit.host.errors import InputError, OutOfDeviceMemoryError
from kernelkit.host.mapped import forget_pages
from kernelkit.language import Array, Kernels, i64, inline, kernel, kernels_in, popcount, u32

BLOCK_SYMBOLS = 1 << BLOCK_SHIFT


class DeviceIndex(NamedTuple):
    """An index in a device's memory."""

    fm: FmIndex
    reference: Reference

    @property
    def nbytes(self) -> int:
        """The memory that it takes, with the spare room that some arrays are cut from."""
        owners: list[Any] = [part.owner for part in (*self.fm, *self.reference) if isinstance(part, Array)]
        return sum(owner.size for owner in owners)


@inline
def even_bits_reversed(word: int) -> int:
    """Return bits 30, 28 ... 0 of a 32-bit word, as bits 0 to 15."""
    word &= 0x55555555
    word = (word >> 2 | word << 1) & 0x33333333
    word = (word >> 4 | word << 2) & 0x0F0F0F0F
    word = (word >> 8 | word << 4) & 0x00FF00FF
    return (word >> 16 | word << 8) & 0xFFFF


@inline
def stored_count(words: Array[u32], base: int) -> int:
    return words[2 * base] | words[2 * base + 1] << 32


@kernel
def convert_group(
    item: int, stored: Array[u32], first_group: int, symbols: int, blocks: Array[i64], faults: Array[i64]
) -> None:
    """Turn one group of the .bwt file into two blocks. Its symbols must lead to the next group's counts."""
    group, words = first_group + item, stored + item * GROUP_WORDS
    from_t = stored_count(words, 3)
    from_g = from_t + stored_count(words, 2)
    from_c = from_g + stored_count(words, 1)
    sound = group > 0 or from_t | from_g | from_c == 0
    at, remaining = COUNT_WORDS, symbols - 2 * group * BLOCK_SYMBOLS
    for block in range(2 * group, 2 * group + 2):
        low = high = 0
        for bit in range(0, min(remaining, BLOCK_SYMBOLS), SYMBOLS_PER_WORD):
            low |= even_bits_reversed(words[at]) << bit
            high |= even_bits_reversed(words[at] >> 1) << bit
            at += 1
        if 0 < remaining < BLOCK_SYMBOLS and (low | high) >> remaining:
            sound = False
        store_three(blocks, block * BLOCK_WORDS, from_c, from_g, from_t)
        blocks[block * BLOCK_WORDS + 2], blocks[block * BLOCK_WORDS + 3] = low, high
        from_c = from_c + popcount(low | high)
        from_g = from_g + popcount(high)
        from_t = from_t + popcount(low & high)
        remaining -= BLOCK_SYMBOLS
    if at > COUNT_WORDS:
        following = stored_count(words + at, 1), stored_count(words + at, 2), stored_count(words + at, 3)
        sound = sound and following == (from_c - from_g, from_g - from_t, from_t)
    if not sound:
        faults[0] = 1


@kernel
def check_position(item: int, samples: Array[i64], last: int, faults: Array[i64]) -> None:
    if not 0 <= samples[item] <= last:
        faults[0] = 1


LOADING_KERNELS: Kernels = (
    *(convert_group, check_position),
    *kernels_in(gap_check, sample_check, spectrum, tables, walks),
)


def load_blocks(device: Device, prefix: Path, files: IndexFiles, faults: Array[i64]) -> Array[i64]:
    """Return the BWT in blocks. It is converted piece by piece, so both layouts never lie there whole."""
    symbols = 2 * files.length
    groups = symbols // SYMBOLS_PER_GROUP + 1
    blocks = device.empty(i64, 2 * groups * BLOCK_WORDS)

    def convert(piece: range) -> None:
        first, count = piece.start, len(piece)
        stored = files.transform[first * GROUP_WORDS :][: (count + 1) * GROUP_WORDS]
        device.launch(convert_group, count, device.share(stored), first, symbols, blocks, faults)
        forget_pages(stored)

    device.on_workers(convert, pieces(groups, PIECE_BYTES // (4 * GROUP_WORDS)))
    totals = np.frombuffer(files.transform[-COUNT_WORDS:].tobytes(), np.int64)
    if device.item(faults) or totals.cumsum().tolist() != files.cumulative:
        raise damaged(file_of(prefix, "bwt"), "its counts do not match its contents")
    return blocks


def load_samples(device: Device, prefix: Path, files: IndexFiles, faults: Array[i64]) -> Array[i64]:
    samples = device.upload_large(files.samples)
    device.launch(check_position, len(samples), samples, 2 * files.length, faults)
    if device.item(faults):
        raise damaged(file_of(prefix, "sa"), "it holds positions outside the reference")
    return samples


def with_tables(
    device: Device, index: FmIndex, reference: Reference, sample_bytes: int | None, spare: int
) -> Findings:
    """Add the k-mer table and a denser suffix array, with smaller ones if another job takes the memory."""
    rows = 2 * reference.length + 1
    while True:
        try:
            index = with_kmers(device, index, rows, kmer_length_for(rows, spare))
            room = sample_room(device, index, spare) if sample_bytes is None else sample_bytes
            return follow_samples(device, index, reference, sample_shift_for(rows, room))
        except OutOfDeviceMemoryError:
            if not spare:
                raise
        index = index._replace(kmers=device.empty(i64, 0))
        spare = min(spare // 2, spare_bytes(device, device.free_bytes()))


def unlike_text(prefix: Path) -> InputError:
    return mismatched(file_of(prefix, "pac"), file_of(prefix, "bwt"), file_of(prefix, "sa"))


def check_findings(prefix: Path, findings: Findings) -> FmIndex:
    """Return the index after its walks, unless they have found it damaged."""
    fm, samples_agree, text_agrees = findings
    if not samples_agree:
        raise mismatched(file_of(prefix, "sa"), file_of(prefix, "bwt"))
    if not text_agrees:
        raise unlike_text(prefix)
    return fm


def check_room(device: Device, needed: int, free: int) -> None:
    if device.is_gpu and needed > free:
        raise OutOfDeviceMemoryError(
            f"the index needs {needed / 1e9:.2f} GB on the GPU, and the reads some more, but the driver and "
            f"other jobs leave {free / 1e9:.2f} GB; free some, raise --gpu-memory if you gave it, "
            "or use --device cpu"
        )


def load_index(
    device: Device,
    prefix: Path,
    files: IndexFiles,
    sample_bytes: int | None = None,
    is_lean: bool = False,
    free: int | None = None,
) -> DeviceIndex:
    """Check the index and return it on the device.

    The suffix array is made as dense as `sample_bytes` allow: by default, what the device can spare.
    A lean index has only such small tables as its checks need. If other work is borrowing some of the
    device's memory, `free` is what there was before.
    """
    free = device.free_bytes() if free is None else free
    check_room(device, files.nbytes, free)
    spare = min(spare_bytes(device, max(free - files.nbytes, 0)), LEAN_TABLE_BYTES if is_lean else free)
    faults = device.zeros(i64, 1)
    reference = place_reference(device, files.contigs, files.packed)
    fm = FmIndex(
        load_blocks(device, prefix, files, faults),
        device.upload(np.array([0, *files.cumulative[:3]]) + 1),
        files.primary,
        device.empty(i64, 0),
        0,
        load_samples(device, prefix, files, faults),
        files.sample_interval.bit_length() - 1,
        is_proven=False,
    )
    fm = check_findings(prefix, with_tables(device, fm, reference, sample_bytes, spare))
    if not (
        fm.is_proven or (kmers_agree(device, fm, reference) and samples_are_in_order(device, fm, reference))
    ):
        raise unlike_text(prefix)
    if not gaps_are_filled(device, files.gaps, reference):
        raise mismatched(file_of(prefix, "amb"), file_of(prefix, "pac"))
    return DeviceIndex(fm, reference)
