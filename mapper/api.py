"""The mapper for Python programs."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

import pysam

from kernelkit.devices.choice import checked_choice
from kernelkit.host.errors import InputError
from mapper.engine.lane import LaneReader, with_inherited_lines
from mapper.engine.option_table import syntax_of
from mapper.engine.option_values import OptionError, gpu_bytes
from mapper.engine.resources import Resources
from mapper.formats.sam.encoder import SAM_TEXT
from mapper.formats.sam.header import parse_read_group
from mapper.input.objects import Read, reads_as_files
from mapper.input.read_file import BLOCK_BYTES
from mapper.input.sheet import Lane
from mapper.mem.option_rules import options_from
from mapper.mem.option_table import PANELS
from mapper.mem.options import Options
from mapper.mem.pipeline import Mem
from mapper.session import Session

Name = str | os.PathLike[str]

SPECS = {spec.name: spec for specs in PANELS.values() for spec in specs}
COMMAND = ["mapper.Mapper"]


def parsed_options(given: Mapping[str, Any]) -> Options:
    """Return the options that the same values would give on the command line."""
    arguments = dict.fromkeys(SPECS)
    for name, value in given.items():
        if name not in SPECS:
            raise TypeError(f"Mapper has no option {name!r}; the names are the long ones of 'sphyra map'")
        syntax = syntax_of(SPECS[name], Options)
        if value is None:
            continue
        if (syntax.kind is bool) != isinstance(value, bool):
            raise TypeError(
                f"{name} takes {'True or False' if syntax.kind is bool else 'a value'}, not {value!r}"
            )
        text = ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
        try:
            arguments[name] = syntax.parser(text) if syntax.parser else value
        except OptionError as error:
            raise ValueError(f"{name}: {error}") from None
    return options_from(arguments)


class Mapper:
    """An index that stays on a device, with the options of `sphyra map` under their long names."""

    def __init__(
        self,
        prefix: Name,
        device: str = "auto",
        *,
        threads: int | None = None,
        gpu_memory: int | str = 0,
        read_group: str = "",
        **options: Any,
    ) -> None:
        try:
            self._algorithm = Mem(parsed_options(options))
            self._group = parse_read_group(read_group) if read_group else None
        except InputError as error:
            raise ValueError(str(error)) from None
        self._lines = [self._group] if self._group else []
        resources = Resources(
            *checked_choice(device, threads), gpu_bytes(gpu_memory), block_bytes=BLOCK_BYTES
        )
        with ExitStack() as on_failure:
            session = on_failure.enter_context(Session(Path(prefix), resources))
            self._header = session.header(self._algorithm, self._lines, COMMAND)
            session.load_kernels(self._algorithm)
            session.load(self._algorithm)
            on_failure.pop_all()
        self._session: Session | None = session
        self._process = os.getpid()

    @property
    def header(self) -> pysam.AlignmentHeader:
        """The header for a file that is to hold the records."""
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
        return self._records(self._open_session().open_lane(Lane(paths, self._group), self._algorithm))

    def map(
        self, reads: Iterable[Read], mates: Iterable[Read] | None = None
    ) -> Iterator[pysam.AlignedSegment]:
        """Return the records that a file of these reads would give. A read with no name gets its number."""
        with reads_as_files(reads, mates, self._algorithm.longest_read) as paths:
            return self.map_files(*paths)
