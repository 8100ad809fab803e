"""The known sites of all files, as two bits for each base of the reference, however many they are."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import numpy as np
import pysam

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.errors import InputError
from kernelkit.sorting.intervals import Numbers
from mapper.formats.regions.site_file import SiteCounts, SiteFile
from mapper.formats.regions.site_records import NO_CONTIG, SiteBits
from mapper.formats.regions.targets import bare, other_spelling, unknown_contig
from mapper.formats.sam.name_lookup import place_names

log = logging.getLogger("sphyra")


def warn_of_spelling(name: str, contig: str, header: pysam.AlignmentHeader) -> None:
    log.warning("%s, or its sites there are left out", unknown_contig(name, contig, header))


def check_header(file: SiteFile, header: pysam.AlignmentHeader) -> None:
    """Refuse a file whose header shows another build of the genome, or other names for its contigs."""
    lengths = dict(zip(header.references, header.lengths, strict=True))
    for name, length, _ in file.contigs:
        if length and lengths.get(name, length) != length:
            raise InputError(
                f"{file.name} is for another build of the genome: its {name} has {length:,} bases, "
                f"but the reference's has {lengths[name]:,}"
            )
    declared = dict.fromkeys(contig.name for contig in file.contigs)
    shared = sum(lengths.get(name, 0) for name in declared)
    left = {bare(name): length for name, length in lengths.items() if name not in declared}
    misnamed = [name for name in declared if name not in lengths and bare(name) in left]
    if declared and shared <= sum(left[bare(name)] for name in misnamed):
        raise unknown_contig(file.name, next(iter(misnamed or declared)), header)
    if misnamed:
        warn_of_spelling(file.name, misnamed[0], header)


def warn_of_counts(name: str, counts: SiteCounts) -> None:
    if not counts.on_reference:
        log.warning(
            "no site of %s lies on the reference%s, so that file has no effect",
            name,
            f" (its first is on {counts.other_contig!r})" * bool(counts.other_contig),
        )
    if counts.past_ends:
        log.warning(
            "%s has sites past the ends of their contigs (%s in all); is it for another build of the genome?",
            name,
            f"{counts.past_ends:,}",
        )


class KnownSites:
    """Checks the files' headers at once, and reads the rest on a thread of its own. Jobs may share it."""

    def __init__(self, paths: Sequence[Path], header: pysam.AlignmentHeader) -> None:
        with ExitStack() as stack:
            self._files = [SiteFile(path, stack) for path in dict.fromkeys(paths)]
            for file in self._files:
                check_header(file, header)
            self._open_files = stack.pop_all()
        self._header, self._unstarted, self._is_closed = header, threading.Lock(), False
        self.origins: Numbers = np.cumsum([1, *header.lengths])  # an insertion may precede the first base
        self._words = np.zeros(2 * self.origins[-1] // 64 + 1, np.int64)
        self._count = Future[int]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """End the reading. Its thread is not waited for, since it may be blocked on a pipe."""
        self._is_closed = True
        if self._unstarted.acquire(blocking=False):
            self._open_files.close()

    def start(self, host: Cpu) -> None:
        if self._unstarted.acquire(blocking=False):
            threading.Thread(target=self._run, args=[host], daemon=True).start()

    def _run(self, host: Cpu) -> None:
        try:
            with self._open_files:
                self._count.set_result(self._read(host))
        except BaseException as error:
            self._count.set_exception(error)

    def _read(self, host: Cpu) -> int:
        numbers = {name: number for number, name in enumerate(self._header.references)}
        names, bits = (
            place_names(host, numbers, NO_CONTIG),
            SiteBits(borrow(self._words), borrow(self.origins)),
        )
        total = 0
        for file in self._files:
            counts = SiteCounts(0, 0, "")
            for now in file.mark(host, numbers, names, bits):
                if self._is_closed:
                    return 0
                is_new = now.other_contig != counts.other_contig and not now.on_reference
                if is_new and other_spelling(now.other_contig, self._header):
                    raise unknown_contig(file.name, now.other_contig, self._header)
                counts = now
            if counts.other_contig and not file.contigs and other_spelling(counts.other_contig, self._header):
                warn_of_spelling(file.name, counts.other_contig, self._header)
            warn_of_counts(file.name, counts)
            total += counts.on_reference
        return total

    def check(self) -> None:
        """Raise InputError if a file has proved wrong so far."""
        if self._count.done():
            self._count.result()

    def wait(self) -> int:
        """Return how many sites lie on the reference, once all are read."""
        return self._count.result()

    def window(self, start: int, stop: int) -> tuple[Numbers, int]:
        """Return the words for a range of bases and the places around it, and their first bit's number."""
        first = max(2 * start - 1, 0) // 64
        return self._words[first : 2 * stop // 64 + 1], 64 * first
