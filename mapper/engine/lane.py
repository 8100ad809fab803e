"""Reading a lane's files as the batches that an algorithm asks for."""

import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

import pysam

from kernelkit.devices.cpu import Cpu
from kernelkit.devices.device import Device
from kernelkit.host.errors import InputError
from kernelkit.host.outputs import ScratchFile
from mapper.engine.algorithm import Algorithm
from mapper.engine.trimmer import Trimmer
from mapper.formats.gzip.inflate.guesses import Guessing
from mapper.formats.sam.header import HeaderLine
from mapper.formats.sam.old_header import inherited_lines
from mapper.formats.umis import FROM_NAME
from mapper.input.lanes import Lane
from mapper.input.mates import PairedChunk, paired_chunks_of
from mapper.input.options import InputOptions
from mapper.input.read_file import ReadFile
from mapper.input.slips import checked, with_groups_checked
from mapper.input.trimming.totals import TrimTotals
from mapper.input.windows import HostBatch, batches

BASES_PER_BYTE, BASES_PER_COMPRESSED_BYTE = 0.45, 1.6


class LanePart(NamedTuple):
    """Reads that are mapped as if they were the only input: a whole lane, its merged mates, or its others."""

    chunks: Iterator[PairedChunk]
    may_have_pairs: bool
    are_merged: bool = False


class LaneReader:
    """A lane whose files are open. Nothing is read from them before `start`."""

    def __init__(self, lane: Lane, algorithm: Algorithm, host: Cpu, options: InputOptions) -> None:
        if [str(path) for path in lane.reads] == ["-", "-"]:
            raise InputError(
                "standard input cannot be both files; for interleaved mates, give it once, with --interleaved"
            )
        self.algorithm, self.read_group = algorithm, lane.read_group
        self.files = [
            ReadFile(path, host, algorithm.longest_read, options, algorithm.roles_from_bam(number))
            for number, path in enumerate(lane.reads)
        ]
        self._chunks: Iterator[PairedChunk] | None = None
        self._trimmer: Trimmer | None = None
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for file in self.files:
            file.close()
        self._closing.close()

    @property
    def is_bam(self) -> bool:
        """Whether the reads come from BAM or CRAM. This waits for the first bytes of a pipe."""
        return bool(self.files[0].unaligned)

    @property
    def copies_comments(self) -> bool:
        """Whether the reads' comments become tags: with -C, from BAM, or for a UMI's tag."""
        file = self.files[0]
        if file.roles is not None:  # bwa aln's way of reading keeps no tags
            return False
        return self.algorithm.copies_comments or self.is_bam or file.options.umi not in ("", FROM_NAME)

    def start(self, threads: int, on_gpu: Guessing | None = None) -> None:
        """Start to read ahead with so many threads, unless that has been done."""
        if self._chunks is None:
            self._chunks = paired_chunks_of(self.files, self.algorithm.interleaved, threads, on_gpu)

    def parts(self, device: Device, header: pysam.AlignmentHeader) -> list[LanePart]:
        """Return the reads, to be taken in order. Call it once, after `start`, with the records' header."""
        assert self._chunks is not None
        algorithm, files, options = self.algorithm, self.files, self.files[0].options
        may_have_pairs = len(files) == 2 or algorithm.interleaved or self.is_bam
        chunks = checked(algorithm.prepared(self._chunks, files), files, algorithm.interleaved)
        if self.copies_comments and not self.read_group:
            chunks = with_groups_checked(chunks, files[0], header)
        if not options.trimming:
            return [LanePart(chunks, may_have_pairs)]
        merges, folder = (
            options.trimming.merge_mates and may_have_pairs,
            options.temp_dir or tempfile.gettempdir(),
        )
        scratch = self._closing.enter_context(ScratchFile(Path(folder))) if merges else None
        self._trimmer = Trimmer(device, options.trimming, files[0], algorithm.longest_read, scratch)
        trimmed = LanePart(self._trimmer.trimmed(chunks), may_have_pairs and not merges, merges)
        return [trimmed, LanePart(self._trimmer.unmerged(), True)] if merges else [trimmed]

    def batches(self, part: LanePart, batch_bytes: Callable[[], int]) -> Iterator[HostBatch]:
        """Yield a part's batches. The bytes of the reads that wait for the next part do not count as read."""
        for batch in batches(
            part.chunks, self.files, self.algorithm.window(part.may_have_pairs), batch_bytes
        ):
            share = self._trimmer.share_given() if self._trimmer else 1
            yield batch._replace(bytes_read=int(batch.bytes_read * share), are_merged=part.are_merged)

    @property
    def group_id(self) -> str:
        return self.read_group.fields["ID"] if self.read_group else ""

    def trim_totals(self) -> TrimTotals | None:
        """Return what trimming did, once all parts have been taken."""
        return self._trimmer.final_totals(self.group_id) if self._trimmer else None


class LaneReaders:
    """The lanes of a job, all of which are opened once at the start, so that a missing file fails early.

    Only pipes and the first lane stay open, since a job may have more files than a process may hold open.
    """

    def __init__(
        self, lanes: Sequence[Lane], open_lane: Callable[[Lane], LaneReader], stack: ExitStack
    ) -> None:
        self._lanes, self._open_lane, self._held = lanes, open_lane, dict[int, LaneReader]()
        sizes: list[int] = []
        for number, lane in enumerate(lanes):
            reader = open_lane(lane)
            sizes += (file.size for file in reader.files)
            if number and lane.is_stored:
                reader.close()
            else:
                self._held[number] = stack.enter_context(reader)
        self.first = self._held[0]
        self.size = sum(sizes) if all(lane.is_stored for lane in lanes) or all(sizes) else 0  # 0 is not known

    def expected_bases(self) -> int:
        """Return a rough guess from the files' sizes, or 0 if those are not known."""
        if not self.size:
            return 0
        is_plain = self.first.files[0].input_file.head.startswith((b"@", b">"))
        return int(self.size * (BASES_PER_BYTE if is_plain else BASES_PER_COMPRESSED_BYTE))

    def __iter__(self) -> Generator[LaneReader]:
        """Yield each lane, which is open until the next is asked for."""
        for number, lane in enumerate(self._lanes):
            if number in self._held:
                yield self._held[number]
            else:
                with self._open_lane(lane) as reader:
                    yield reader


def with_inherited_lines(lanes: Iterable[LaneReader], lines: Sequence[HeaderLine]) -> list[HeaderLine]:
    """Return the header lines of the lanes that are BAM or CRAM, followed by the given lines."""
    inherited: list[HeaderLine] = []
    for lane in lanes:
        file, *others = lane.files
        if not others and file.roles is None and file.unaligned:
            known, replaces_groups = [*inherited, *lines], lane.read_group is not None
            inherited += inherited_lines(file.unaligned.header, file.name, known, replaces_groups)
    return [*inherited, *lines]
