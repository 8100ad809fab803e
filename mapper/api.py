"""The mapper for Python programs."""

import operator
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Literal, Self

import pysam

from kernelkit.devices.choice import checked_choice
from kernelkit.host.errors import InputError
from mapper.engine.lane import LaneReader, with_inherited_lines
from mapper.engine.option_values import OptionError, byte_count, gpu_bytes, parse_qualities
from mapper.engine.resources import Resources
from mapper.formats.sam.encoder import SAM_TEXT
from mapper.formats.sam.header import parse_read_group
from mapper.formats.sam.read_groups import warn_of_refusals
from mapper.input.lanes import Lane
from mapper.input.objects import Read, reads_as_files
from mapper.input.options import BLOCK_BYTES
from mapper.input.sheet import lanes_of_mappings, read_lanes
from mapper.input.trimming.options import merges_mates
from mapper.job import Job
from mapper.keywords import algorithm_for, calls_for, trimming_for
from mapper.output.options import OutputOptions
from mapper.output.sample_names import is_by_sample
from mapper.samples import is_done, raise_failures, run_samples
from mapper.session import Session

Name = str | os.PathLike[str]
Rows = Iterable[Mapping[str, object]]

COMMAND = ["mapper.Mapper"]


@contextmanager
def as_arguments() -> Iterator[None]:
    """Raise ValueError for a wrong option, with any flag in its message spelled as a keyword."""
    try:
        yield
    except (InputError, OptionError) as error:
        message = ": ".join(filter(None, [getattr(error, "option", None), str(error)]))
        raise ValueError(re.sub(r"--([a-z-]+)", lambda flag: flag[1].replace("-", "_"), message)) from None


def path_or_none(name: Name | None) -> Path | None:
    return None if name is None else Path(name)


def paths_in(names: Name | Iterable[Name] | None) -> list[Path]:
    return [Path(names)] if isinstance(names, str | os.PathLike) else list(map(Path, names or ()))


class Mapper:
    """An index that stays on a device, with the options of `sphyra map` or `sphyra aln` as keywords."""

    def __init__(
        self,
        prefix: Name,
        device: str = "auto",
        *,
        algorithm: Literal["mem", "aln"] = "mem",
        threads: int | None = None,
        gpu_memory: int | str = 0,
        read_group: str = "",
        **options: Any,
    ) -> None:
        with as_arguments():
            self._algorithm, self._trimming = algorithm_for(algorithm, options), trimming_for(options)
            self._group = parse_read_group(read_group) if read_group else None
        self._lines = [self._group] if self._group else []
        resources = Resources(
            *checked_choice(device, threads), gpu_bytes(gpu_memory), block_bytes=BLOCK_BYTES
        )
        with ExitStack() as on_failure:
            session = on_failure.enter_context(
                Session(Path(prefix), resources, self._algorithm.conversion.bisulfite)
            )
            self._header = session.header(self._algorithm, self._lines, COMMAND)
            session.load_kernels(self._algorithm, trims=bool(self._trimming))
            session.load(self._algorithm)
            on_failure.pop_all()
        self._session: Session | None = session
        self._process = os.getpid()

    @property
    def header(self) -> pysam.AlignmentHeader:
        """The header for a file of the records. With reads from BAM, use a record's own `header`."""
        return self._header

    def close(self) -> None:
        """Give up the device and its memory."""
        session, self._session = self._session, None
        if session:
            session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_session(self) -> Session:
        if not self._session:
            raise ValueError("the Mapper is closed")
        if os.getpid() != self._process:
            raise ValueError("a Mapper's threads and device do not survive a fork; make one in each process")
        return self._session

    def _records(self, lane: LaneReader) -> Iterator[pysam.AlignedSegment]:
        with lane:
            session, header = self._open_session(), self._header
            session.start_reading(lane)
            if (lines := with_inherited_lines([lane], self._lines)) != self._lines:
                header = session.header(self._algorithm, lines, COMMAND)
            with closing(session.map_lane(lane, header, SAM_TEXT)) as batches:
                for batch, _ in batches:
                    for line in batch.data.tobytes().split(b"\n")[:-1]:
                        yield pysam.AlignedSegment.fromstring(line, header)  # type: ignore[arg-type]
                        self._open_session()

    def map_files(self, reads: Name, mates: Name | None = None) -> Iterator[pysam.AlignedSegment]:
        """Return the records that `sphyra map` gives for the files, as they are made."""
        paths = [Path(path) for path in (reads, mates) if path is not None]
        lane = Lane(paths, self._group)
        return self._records(self._open_session().open_lane(lane, self._algorithm, trimming=self._trimming))

    def map(
        self, reads: Iterable[Read], mates: Iterable[Read] | None = None
    ) -> Iterator[pysam.AlignedSegment]:
        """Return the records that a file of these reads would give. A read with no name gets its number.

        pysam's records are read as those of a BAM file are: they keep their tags, and their flags pair them.
        """
        with reads_as_files(reads, mates, self._algorithm.longest_read) as paths:
            return self.map_files(*paths)

    def _lanes(self, reads: list[Path], lanes: Name | Rows | None, read_group: str) -> list[Lane]:
        if lanes is not None:
            if isinstance(lanes, Mapping):
                raise TypeError("lanes is a file, or a list with a mapping for each row")
            if reads or read_group:
                raise ValueError("lanes names the reads and their groups; give no others")
            return (
                read_lanes(Path(lanes)) if isinstance(lanes, str | os.PathLike) else lanes_of_mappings(lanes)
            )
        if not reads:
            raise ValueError("give the reads, or a sample sheet as lanes")
        with as_arguments():
            group = parse_read_group(read_group) if read_group else self._group
        warn_of_refusals([group] if group else [], needs_platform=False)
        return [Lane(reads, group)]

    def write(
        self,
        output: Name,
        reads: Name | None = None,
        mates: Name | None = None,
        *,
        lanes: Name | Rows | None = None,
        read_group: str = "",
        resume: bool = False,
        sort: bool = False,
        mark_duplicates: bool = False,
        umi: str = "",
        optical_distance: int | None = None,
        mark_templates: bool = False,
        metrics: Name | None = None,
        stats: Name | None = None,
        report: Name | None = None,
        qc: Name | None = None,
        targets: Name | None = None,
        known_sites: Name | Iterable[Name] | None = None,
        recal_table: Name | None = None,
        table_only: bool = False,
        quality_bins: str | Iterable[int] | None = None,
        keep_original_qualities: bool = False,
        methylation: Name | None = None,
        unmapped: Name | None = None,
        reference: Name | None = None,
        sort_memory: int | str = 0,
        temp_dir: Name | None = None,
        **calls: Any,
    ) -> list[Path]:
        """Write the files that the command would, and return the records' file of each sample.

        `lanes` is a sample sheet, or its rows. With {sample} in the outputs' names, each sample gets its own
        files. If some samples fail, the others are still written, and then SphyraError is raised.
        `calls` are the options of methylation calls, such as `chh=True`.
        """
        session, files = self._open_session(), [Path(name) for name in (reads, mates) if name is not None]
        with as_arguments():
            options = OutputOptions(
                Path(output),
                reference=path_or_none(reference),
                sort=sort,
                sort_bytes=byte_count(sort_memory),
                temp_dir=path_or_none(temp_dir),
                mark_duplicates=mark_duplicates,
                umi=umi or "",
                optical_distance=None if optical_distance is None else operator.index(optical_distance),
                mark_templates=mark_templates,
                metrics=path_or_none(metrics),
                unmapped=path_or_none(unmapped),
                stats=path_or_none(stats),
                report=path_or_none(report),
                qc=path_or_none(qc),
                targets=path_or_none(targets),
                known_sites=paths_in(known_sites),
                recal_table=path_or_none(recal_table),
                methylation=path_or_none(methylation),
                call_options=calls_for(calls),
                table_only=table_only,
                quality_bins=() if quality_bins is None else parse_qualities(quality_bins),
                keep_original_qualities=keep_original_qualities,
            )
            options.check()
            options.for_reads(self._algorithm.conversion.bisulfite, merges_mates(self._trimming))
            by_sample = is_by_sample(options)
        sheets = [Path(lanes)] if isinstance(lanes, str | os.PathLike) else []
        job = Job(
            self._algorithm,
            self._lanes(files, lanes, read_group),
            options,
            (),
            sheets,
            command=COMMAND,
            trimming=self._trimming,
        )
        if by_sample:
            raise_failures(outcomes := run_samples(session, job, resume), with_causes=True)
            return [path for outcome in outcomes if (path := outcome.job.output.path)]
        if not (resume and is_done(session, job)):
            session.run(job)
        return [Path(output)]
