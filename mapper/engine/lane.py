"""Reading a lane's files as the batches that an algorithm asks for."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

from kernelkit.devices.cpu import Cpu
from kernelkit.host.errors import InputError
from mapper.engine.algorithm import Algorithm
from mapper.formats.sam.header import HeaderLine, inherited_lines
from mapper.input.mates import PairedChunk, paired_chunks_of
from mapper.input.read_file import ReadFile
from mapper.input.sheet import Lane
from mapper.input.windows import HostBatch, batches


class LaneReader:
    """A lane whose files are open. Nothing is read from them before `start`."""

    def __init__(self, lane: Lane, algorithm: Algorithm, host: Cpu, block_bytes: int) -> None:
        if [str(path) for path in lane.reads] == ["-", "-"]:
            raise InputError(
                "standard input cannot be both files; for interleaved mates, give it once, with --interleaved"
            )
        self.algorithm, self.read_group = algorithm, lane.read_group
        self.files = [
            ReadFile(path, host, algorithm.longest_read, block_bytes, algorithm.roles_from_bam(number))
            for number, path in enumerate(lane.reads)
        ]
        self._chunks: Iterator[PairedChunk] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for file in self.files:
            file.close()

    @property
    def has_tags(self) -> bool:
        """Whether the reads come from BAM or CRAM. This waits for the first bytes of a pipe."""
        return bool(self.files[0].unaligned)

    def start(self, threads: int) -> None:
        """Start to read ahead with so many threads, unless that has been done."""
        if self._chunks is None:
            self._chunks = paired_chunks_of(self.files, self.algorithm.interleaved, threads)

    def batches(self, batch_bytes: Callable[[], int]) -> Iterator[HostBatch]:
        """Return the lane's batches. Call it once, after `start`."""
        assert self._chunks is not None
        algorithm, files = self.algorithm, self.files
        window = algorithm.window(len(files) == 2 or algorithm.interleaved or self.has_tags)
        return batches(algorithm.prepared(self._chunks, files), files, window, batch_bytes)


def with_inherited_lines(lanes: Sequence[LaneReader], lines: Sequence[HeaderLine]) -> list[HeaderLine]:
    """Return the header lines of the lanes that are BAM or CRAM, followed by the given lines."""
    inherited: list[HeaderLine] = []
    for lane in lanes:
        file, *others = lane.files
        if not others and file.roles is None and file.unaligned:
            known, replaces_groups = [*inherited, *lines], lane.read_group is not None
            inherited += inherited_lines(file.unaligned.header, file.name, known, replaces_groups)
    return [*inherited, *lines]
