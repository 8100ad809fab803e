"""Which outputs a job is to write."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from kernelkit.host.errors import InputError
from kernelkit.host.outputs import is_plain_file
from kernelkit.host.resources import usable_memory
from mapper.engine.option_values import OptionError
from mapper.formats.regions.known_sites import KnownSites
from mapper.formats.regions.targets import Targets
from mapper.formats.umis import FROM_NAME
from mapper.output.methylation.options import OF_ENDS, OF_FILES, CallOptions

BAM, CRAM, SAM = ".bam", ".cram", ".sam"
LONGEST_OPTICAL_DISTANCE = 1_000_000_000
# The default --sort-memory is a share of the host's memory, or more while that leaves enough for other work.
MEMORY_SHARE, MEMORY_LEFT, MEMORY_FOR_A_GENOME = 4, 24 << 30, 40 << 30


@dataclass(frozen=True)
class OutputOptions:
    path: Path | None = None  # of the records; without one, SAM goes to standard output
    sample_name: str = ""  # for MultiQC, if only the file's folder is named after its sample
    reference: Path | None = None  # the FASTA, for CRAM
    through_pysam: bool = False  # whether htslib encodes each record; this changes none
    preamble: bytes = b""  # as in `Algorithm`
    sort: bool = False
    sort_bytes: int = 0  # 0 suits the host
    temp_dir: Path | None = None
    mark_duplicates: bool = False
    umi: str = ""  # FROM_NAME, or the name of a tag
    optical_distance: int | None = None  # None is Picard's default
    mark_templates: bool = False
    metrics: Path | None = None
    unmapped: Path | None = None  # a prefix
    stats: Path | None = None
    report: Path | None = None
    qc: Path | None = None  # a prefix
    targets: Path | None = None
    regions: Targets | None = None  # those of `targets`, once they have been read
    known_sites: Sequence[Path] = ()
    sites: KnownSites | None = None  # those files, once they have been opened
    recal_table: Path | None = None
    table_only: bool = False
    quality_bins: Sequence[int] = ()
    keep_original_qualities: bool = False
    methylation: Path | None = None  # a prefix
    call_options: CallOptions = CallOptions()
    is_bisulfite: bool = False
    has_row: bool = False  # whether it is one of the samples on a page
    is_trimmed: bool = False
    counts_damage: bool = False  # as in `Algorithm`

    @property
    def format(self) -> str:
        """BAM, CRAM or SAM, by the suffix of the records' file."""
        suffix = self.path.suffix.lower() if self.path else SAM
        return suffix if suffix in (BAM, CRAM) else SAM

    @property
    def is_own_cram(self) -> bool:
        """Whether the records' file is CRAM that kernels encode, not htslib."""
        return self.format == CRAM and not self.through_pysam

    @property
    def name(self) -> str:
        """What messages and reports call the records' file."""
        return self.path.name if self.path else "standard output"

    @property
    def plain_file(self) -> Path | None:
        """The records' file if others can go beside it, as they cannot beside a pipe or a device."""
        return self.path if self.path and is_plain_file(self.path) else None

    @property
    def temp_folder(self) -> Path:
        """Where temporary files go."""
        return self.temp_dir or (self.plain_file.parent if self.plain_file else Path(tempfile.gettempdir()))

    @property
    def has_statistics(self) -> bool:
        return bool(self.stats or self.report or self.qc or self.has_row)

    @property
    def qc_name(self) -> str:
        """What MultiQC will call the sample of the files of --qc."""
        return self.qc.name if self.qc else ""

    def qc_files(self, *suffixes: str) -> dict[str, Path]:
        """Return the files of --qc by their suffixes, or none without it."""
        return {suffix: Path(f"{self.qc}.{suffix}") for suffix in suffixes if self.qc}

    def check(self) -> None:
        """Raise OptionError for a value that cannot be used, or an option that needs another."""
        if self.umi and self.umi != FROM_NAME and not re.fullmatch("[A-Za-z][A-Za-z0-9]", self.umi):
            raise OptionError(f"{self.umi!r} is neither '{FROM_NAME}' nor a tag such as RX", "--umi")
        if not 0 <= (self.optical_distance or 0) <= LONGEST_OPTICAL_DISTANCE:
            raise OptionError(f"it must be from 0 to {LONGEST_OPTICAL_DISTANCE:,}", "--optical-distance")
        for option, prefix in ("--qc", self.qc), ("--methylation", self.methylation):
            if prefix and (str(prefix) == "-" or prefix.name in ("", "..")):
                raise OptionError("it is the start of the files' names, such as out/sample", option)
        needs: dict[str, tuple[object, Mapping[str, object]]] = {  # whether it is there, and what needs it
            "--sort": (
                self.sort,
                {
                    "--mark-duplicates": self.mark_duplicates,
                    "--known-sites": self.known_sites,
                    "--methylation": self.methylation,
                },
            ),
            "--sort, and one of --qc, --report, --stats and --known-sites": (
                self.sort and (self.has_statistics or self.known_sites),
                {"--targets": self.targets},
            ),
            "--mark-duplicates": (
                self.mark_duplicates,
                {
                    "--metrics": self.metrics,
                    "--mark-templates": self.mark_templates,
                    "--optical-distance": self.optical_distance is not None,
                },
            ),
            "--known-sites": (
                self.known_sites,
                {
                    "--recal-table": self.recal_table,
                    "--table-only": self.table_only,
                    **self._of_new_qualities(),
                },
            ),
            "--methylation": (self.methylation, self.call_options.given(OF_FILES)),
            "--sort, and one of --methylation, --report and --stats": (
                self.sort and (self.methylation or self.has_statistics),
                self.call_options.given(),
            ),
            "new qualities, so leave out --table-only": (not self.table_only, self._of_new_qualities()),
            "--recal-table, since the output is no file that the table could lie beside": (
                self.recal_table or not self.table_only or self.plain_file,
                {"--table-only": True},
            ),
        }
        for needed, (is_there, options) in needs.items():
            for option, value in options.items():
                if value and not is_there:
                    raise OptionError(f"it needs {needed}", option)

    def _of_new_qualities(self) -> dict[str, object]:
        return {
            "--quality-bins": self.quality_bins,
            "--keep-original-qualities": self.keep_original_qualities,
        }

    def for_reads(self, are_bisulfite: bool, are_merged: bool) -> Self:
        """Return the options for this kind of reads, or raise InputError for one that it cannot have."""
        if are_bisulfite and self.known_sites:
            raise InputError(
                "bisulfite reads cannot be recalibrated, since each converted base would count as an error; "
                "leave out --known-sites"
            )
        calls = [*["--methylation"] * bool(self.methylation), *self.call_options.given()]
        if calls and not are_bisulfite:
            raise InputError(f"{calls[0]} needs reads that are mapped with --bisulfite")
        if are_merged and (ends := [*self.call_options.given(OF_ENDS)]):
            raise InputError(
                f"{ends[0]} cannot find the mates' ends after --merge-mates; leave out one of the two"
            )
        return replace(self, is_bisulfite=are_bisulfite)

    def side_inputs(self) -> list[Path]:
        """Return the files that the steps read."""
        return [*filter(None, [self.targets]), *self.known_sites]

    def sort_memory(self) -> int:
        if self.sort_bytes:
            return self.sort_bytes
        total = usable_memory()
        return max(total // MEMORY_SHARE, min(total - MEMORY_LEFT, MEMORY_FOR_A_GENOME))
