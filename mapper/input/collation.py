"""Bringing together the mates of a BAM or CRAM file, wherever in it they lie.

Mates that are neighbours pass straight through. The others wait in `samtools collate`, and come last.
"""

import logging
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import groupby
from pathlib import Path

import pysam

from kernelkit.host.errors import InputError
from kernelkit.host.outputs import abandon
from mapper.formats.reads import FIRST_MATE, SINGLE
from mapper.formats.sam.samtools import Samtools, samtools
from mapper.input.old_records import UnalignedRead

log = logging.getLogger("sphyra")

Template = tuple[UnalignedRead, ...]

MATE_SUFFIX = re.compile(r"(?<=.)[/._:-][12]$")
READ_GROUP = re.compile(r"\tRG:Z:([^\t\n]*)")
COLLATE = ["collate", "-O", "-u", "--no-PG", "-"]
PAYLOAD = "zz"  # the tag that carries a read through samtools


def template_name(first: str, second: str) -> str | None:
    """Return the name that two mates share, less suffixes such as /1 and /2, or None if there is none."""
    if first == second:
        return first
    is_numbered = first[:-1] == second[:-1] and (first[-1], second[-1]) == ("1", "2")
    return first[:-2] if is_numbered and MATE_SUFFIX.search(first) else None


def group_of(read: UnalignedRead) -> str:
    return found[1] if (found := READ_GROUP.search(read.rest)) else ""


def as_pair(one: UnalignedRead, other: UnalignedRead) -> Template | None:
    """Return the two reads in order and under one name, if they are mates.

    Lanes may repeat a name, so reads of two read groups are never mates.
    """
    first, second = (one, other) if one.role == FIRST_MATE else (other, one)
    if first.role == second.role or not (name := template_name(first.name, second.name)):
        return None
    if "" != group_of(first) != group_of(second) != "":
        return None
    return (first, second) if name == first.name else (first._replace(name=name), second._replace(name=name))


def templates_among(reads: Iterable[UnalignedRead]) -> Iterator[Template]:
    """Yield the pairs among reads whose names differ at most in a suffix, and then the others as single.

    Equal names pair first, since SRR1.1 and SRR1.2 may name two pairs.
    """
    for cut in 0, 1:
        waiting: dict[object, tuple[deque[UnalignedRead], ...]] = defaultdict(lambda: (deque(), deque()))
        for read in reads:
            waiting[read.name[: len(read.name) - cut], group_of(read)][read.role != FIRST_MATE].append(read)
        reads = left = list[UnalignedRead]()
        for firsts, seconds in waiting.values():
            while firsts and seconds and (pair := as_pair(firsts[0], seconds[0])):
                yield pair
                firsts.popleft()
                seconds.popleft()
            left += *firsts, *seconds
    yield from ((read._replace(role=SINGLE),) for read in reads)


class Collator:
    """Reads whose mates are elsewhere, kept in temporary files in `temp_dir`. `stack` removes those."""

    def __init__(self, label: str, temp_dir: Path | None, stack: ExitStack) -> None:
        log.info("%s has mates that are not neighbours; collating them", label)
        self._label = label
        self._samtools: Samtools = stack.enter_context(samtools(COLLATE, temp_dir))
        stack.callback(abandon, self._samtools.input)
        self._file = pysam.AlignmentFile(self._samtools.input, "wbu", header={"HD": {"VN": "1.6"}})
        stack.callback(self._close)

    def _close(self) -> None:
        with suppress(OSError):  # samtools will say why
            self._file.close()
        abandon(self._samtools.input)

    def _failure(self) -> InputError:
        reason = self._samtools.failure() or "samtools ended early"
        return InputError(f"cannot collate {self._label}: {reason}; check the room in --temp-dir")

    def add(self, read: UnalignedRead) -> None:
        record = pysam.AlignedSegment()
        record.query_name = MATE_SUFFIX.sub("", read.name)
        record.set_tag(
            PAYLOAD, f"{read.role}{read.has_qualities:d}{read.failed_qc:d}{read.name} {read.rest}", "Z"
        )
        try:
            self._file.write(record)
        except OSError:
            self._close()
            raise self._failure() from None

    def templates(self) -> Iterator[Template]:
        """Yield all that were added, in an order that depends only on their names."""

        def unpacked(record: pysam.AlignedSegment) -> UnalignedRead:
            text = str(record.get_tag(PAYLOAD))
            name, _, rest = text[3:].partition(" ")
            return UnalignedRead(name, rest, int(text[0]), text[1] == "1", text[2] == "1")

        self._close()
        try:
            with pysam.AlignmentFile(self._samtools.output, check_sq=False) as file:
                for _, records in groupby(file.fetch(until_eof=True), lambda record: record.query_name):
                    yield from templates_among(map(unpacked, records))
        except (OSError, ValueError):
            raise self._failure() from None
        if self._samtools.failure():
            raise self._failure()


def templates_of(
    reads: Iterable[UnalignedRead], label: str, is_sorted: bool, temp_dir: Path | None
) -> Iterator[Template]:
    """Yield each single read, and each pair. A read whose mate is missing becomes a single read.

    In a file that `is_sorted` by coordinate, even neighbours are collated. They would be the pairs with the
    shortest inserts, and coming first they would bias the estimate of insert sizes.
    """
    with ExitStack() as stack:
        collator: Collator | None = None
        waiting: UnalignedRead | None = None
        has_plain_names = False  # once mates have had one name, SRR1.1 beside SRR1.2 may be two templates

        def set_aside(read: UnalignedRead) -> None:
            nonlocal collator
            collator = collator or Collator(label, temp_dir, stack)
            collator.add(read)

        for read in reads:
            if read.role == SINGLE:
                yield (read,)
                continue
            may_pair = waiting and not is_sorted and (waiting.name == read.name or not has_plain_names)
            if waiting and may_pair and (pair := as_pair(waiting, read)):
                yield pair
                has_plain_names = waiting.name == read.name
                waiting = None
            else:
                if waiting:
                    set_aside(waiting)
                waiting = read
        if waiting:
            set_aside(waiting)
        alone = 0
        for template in collator.templates() if collator else ():
            alone += len(template) == 1
            yield template
    if alone:
        log.warning("%s lacks the mates of %s reads, which are mapped as single reads", label, f"{alone:,}")
