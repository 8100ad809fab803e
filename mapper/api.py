"""The mapper for Python programs."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path
from typing import Any, Self

import pysam
from typer import BadParameter

from index.alt import read_alt_names
from index.files import read_index
from index.loading import load_index
from kernelkit.devices.choice import open_named
from kernelkit.devices.cpu import Cpu
from kernelkit.host.errors import InputError
from kernelkit.host.outputs import DESCRIPTORS
from kernelkit.host.resources import usable_cores
from kernelkit.language import device_kernels
from mapper.formats.fastq.scanner import LONGEST_NAME
from mapper.formats.sam.encoder import OutputFormat
from mapper.formats.sam.header import make_header, parse_read_group
from mapper.input.kernels import READING_KERNELS
from mapper.input.read_file import BLOCK_BYTES
from mapper.input.sheet import Lane
from mapper.mem.option_rules import options_from
from mapper.mem.option_table import PANELS
from mapper.mem.options import Options
from mapper.mem.pipeline import Mem
from mapper.session import (
    Loaded,
    Opened,
    lane_batches,
    make_budget,
    make_scheduler,
    open_lane,
    start_reading,
    with_inherited,
)
from sphyra.cli.arguments import gpu_bytes
from sphyra.cli.option_table import usual_syntax

Name = str | os.PathLike[str]
Read = str | tuple[str, str] | tuple[str, str, str | None]  # bases; or a name, bases and perhaps qualities

RULES = {rule.name: rule for rules in PANELS.values() for rule in rules}
MATE_SUFFIX = re.compile(r"[/.][12]$")
COMMAND = ["mapper.Mapper"]


def parsed_options(given: Mapping[str, Any]) -> Options:
    """As the command line would take them."""
    arguments = dict.fromkeys(RULES)
    for name, value in given.items():
        if name not in RULES:
            raise TypeError(f"Mapper has no option {name!r}; the names are the long ones of 'sphyra map'")
        syntax = RULES[name].syntax or usual_syntax(RULES[name], Options)
        if value is None:
            continue
        if (syntax.kind is bool) != isinstance(value, bool):
            raise TypeError(
                f"{name} takes {'True or False' if syntax.kind is bool else 'a value'}, not {value!r}"
            )
        text = ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
        try:
            arguments[name] = syntax.parser(text) if syntax.parser else value
        except BadParameter as error:
            raise ValueError(f"{name}: {error.message}") from None
    return options_from(arguments)


def parts_of(read: Read, name: str, longest: int) -> tuple[str, str, str | None]:
    parts: Sequence[Any] = (name, read) if isinstance(read, str) else read
    if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
        raise TypeError(f"a read is a string, (name, bases) or (name, bases, qualities), not {read!r:.60}")
    name, bases, qualities = parts[0], parts[1], parts[2] if len(parts) == 3 else None
    if not re.fullmatch(f"[!-?A-~][!-~]{{0,{LONGEST_NAME - 1}}}", name):
        raise ValueError(f"{name!r:.60} cannot be a read's name in SAM")
    if not re.fullmatch("(?i)[ACGTURYSWKMBDHVN]*", bases) or len(bases) > longest:
        raise ValueError(
            f"read {name}: its bases are not up to {longest:,} IUPAC codes; for a file, use map_files"
        )
    if qualities is not None and (len(qualities) != len(bases) or not re.fullmatch("[!-~]*", qualities)):
        raise ValueError(f"read {name}: it needs one quality from '!' to '~' for each base")
    return name, bases, qualities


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
            self._algorithm, most_bytes = Mem(parsed_options(options)), gpu_bytes(gpu_memory)
            self._group = parse_read_group(read_group) if read_group else None
        except (BadParameter, InputError) as error:
            raise ValueError(str(error)) from None
        stored, self._threads = read_index(Path(prefix)), threads or usable_cores()
        self._alt_names = (
            set() if self._algorithm.ignores_alt else read_alt_names(Path(prefix), stored.contigs)
        )
        self._lines = [self._group] if self._group else []
        self._header = make_header(stored.contigs, self._alt_names, self._lines, COMMAND)
        with ExitStack() as stack:
            self._host, opened = (
                stack.enter_context(Cpu(1)),
                stack.enter_context(open_named(device, threads, most_bytes)),
            )
            opened.load(device_kernels())
            self._host.load(READING_KERNELS)
            tables = load_index(opened, Path(prefix), stored, self._alt_names)
            self._loaded: Loaded | None = Loaded(
                tables, stored.contigs, stored.gaps, make_budget(opened, self._algorithm, {})
            )
            self._closing, self._process = stack.pop_all(), os.getpid()

    @property
    def header(self) -> pysam.AlignmentHeader:
        """For a file that is to hold the records."""
        return self._header

    def close(self) -> None:
        """Give up the device and its memory."""
        self._loaded = None
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> Loaded:
        if not self._loaded:
            raise ValueError("the Mapper is closed")
        if os.getpid() != self._process:
            raise ValueError("a Mapper's threads and device do not survive a fork; make one in each process")
        return self._loaded

    def _records(self, lane: Opened) -> Iterator[pysam.AlignedSegment]:
        loaded = self._open()
        loaded = loaded._replace(budget=loaded.budget.renewed())
        with ExitStack() as stack:
            for file in lane.files:
                stack.callback(file.close)
            yield from self._mapped(lane, loaded)

    def _mapped(self, lane: Opened, loaded: Loaded) -> Iterator[pysam.AlignedSegment]:
        algorithm, header = self._algorithm, self._header
        paired_chunks = start_reading(lane, algorithm, loaded.budget.device, self._threads)
        if (lines := with_inherited([lane], self._lines)) != self._lines:
            header = make_header(loaded.contigs, self._alt_names, lines, COMMAND)
        scheduler = make_scheduler(algorithm, loaded, lane, header, OutputFormat(False, False))
        for encoded, _ in scheduler.run(lane_batches(algorithm, lane, paired_chunks, loaded.budget)):
            for line in encoded.data.tobytes().split(b"\n")[:-1]:
                yield pysam.AlignedSegment.fromstring(line, header)  # type: ignore[arg-type]
                self._open()

    def map_files(self, reads: Name, mates: Name | None = None) -> Iterator[pysam.AlignedSegment]:
        """The records that `sphyra map` gives for the files, as they are made."""
        self._open()
        paths = [Path(path) for path in (reads, mates) if path is not None]
        return self._records(open_lane(Lane(paths, self._group), self._algorithm, self._host, BLOCK_BYTES))

    def map(
        self, reads: Iterable[Read], mates: Iterable[Read] | None = None
    ) -> Iterator[pysam.AlignedSegment]:
        """The records that a file of these reads would give. One that has no name gets its number."""
        if isinstance(reads, Mapping) or isinstance(mates, Mapping):
            raise TypeError("give a mapping's items(), not the mapping")
        sides = [[side] if isinstance(side, str) else side for side in (reads, mates) if side is not None]
        with ExitStack() as stack:
            files = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in sides]
            kinds = set()
            for number, template in enumerate(zip_longest(*sides)):
                if None in template:
                    raise ValueError(f"read {number} or its mate is missing")
                name = first_name = parts_of(template[0], str(number), self._algorithm.longest_read)[0]
                for file, read in zip(files, template, strict=True):
                    name, bases, qualities = parts_of(read, name, self._algorithm.longest_read)
                    if MATE_SUFFIX.sub("", name) != MATE_SUFFIX.sub("", first_name):
                        raise ValueError(f"read {first_name}: its mate is named {name!r}")
                    file.write(
                        f">{name}\n{bases}\n" if qualities is None else f"@{name}\n{bases}\n+\n{qualities}\n"
                    )
                    kinds.add(qualities is None)
                if len(kinds) > 1:
                    raise ValueError(f"read {name}: either all reads have qualities, or none has")
            for file in files:
                file.flush()
            return self.map_files(*(DESCRIPTORS / str(file.fileno()) for file in files))
