"""The files of a run. None gets its name until all are complete."""

import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from kernelkit.host.errors import InputError
from kernelkit.host.outputs import (
    STANDARD_OUTPUT,
    ScratchFile,
    is_plain_file,
    refuse_overwriting,
    replacing_all,
)
from mapper.formats.sam.cram import index_of
from mapper.output.options import OutputOptions

BAM, CRAM, SAM = ".bam", ".cram", ".sam"
INDEX_SUFFIXES = {BAM: (".bai", ".csi"), CRAM: (".crai",), SAM: ()}
REFUSED_SUFFIXES = ".gz", ".bz2", ".xz", ".zst"
METRICS_SUFFIX = ".duplicate_metrics.txt"


def format_of(output: Path | None) -> str:
    suffix = output.suffix.lower() if output else SAM
    return suffix if suffix in (BAM, CRAM) else SAM


def check_options(output: Path | None, output_options: OutputOptions) -> None:
    if output is None and sys.stdout is None:
        raise InputError("standard output is closed; name a file with --output")
    if output and output.suffix.lower() in REFUSED_SUFFIXES:
        raise InputError(
            f"cannot write {output}: the output is SAM, or BAM or CRAM if its name ends in .bam or .cram"
        )
    if format_of(output) == CRAM and not output_options.reference:
        raise InputError(f"cannot write {output}: CRAM needs the reference's FASTA, which --reference names")
    if output_options.unmapped and output_options.unmapped.is_dir():
        raise InputError(
            f"--unmapped takes the start of file names, such as {output_options.unmapped / 'clean'}"
        )
    if Path("-") in (
        output_options.metrics,
        output_options.stats,
        output_options.report,
        output_options.unmapped,
    ):
        raise InputError("only the records go to '-'; name a file, or /dev/stdout")


class OutputFiles:
    """Opening them here refuses early what could not be written late."""

    def __init__(
        self,
        output: Path | None,
        output_options: OutputOptions,
        inputs: Sequence[Path],
        bam_index: str,
        stack: ExitStack,
    ) -> None:
        check_options(output, output_options)
        self.format, self._stack = format_of(output), stack
        named = output if output and is_plain_file(output) else None
        self.name = output.name if output else "standard output"
        self._temp_dir = output_options.temp_dir or (named.parent if named else Path(tempfile.gettempdir()))
        suffixes = INDEX_SUFFIXES[self.format] if named else ()
        suffix = (
            (bam_index if self.format == BAM else suffixes[0]) if output_options.sort and suffixes else ""
        )
        beside = named.with_suffix(METRICS_SUFFIX) if named and output_options.mark_duplicates else None
        wanted = {
            "records": output or STANDARD_OUTPUT,
            "index": Path(f"{named}{suffix}") if suffix else None,
            "metrics": output_options.metrics or beside,
            "stats": output_options.stats,
            "report": output_options.report,
        } | {f"unmapped {role}": path for role, path in enumerate(output_options.unmapped_files())}
        paths = {kind: path for kind, path in wanted.items() if path}
        taken: set[Path] = set()
        for path in paths.values():
            refuse_overwriting(
                path,
                [
                    *inputs,
                    *(
                        [output_options.reference, index_of(output_options.reference)]
                        if output_options.reference
                        else []
                    ),
                ],
            )
            if path.resolve() in taken and not path.is_char_device():
                raise InputError(f"two of the outputs are the same file, {path}")
            taken.add(path.resolve())
        indexes = [
            Path(f"{name}{other}") for other in suffixes for name in (named, named and named.resolve())
        ]
        stale = [path for path in indexes if path.resolve() not in taken]  # of the file that is replaced
        self._files = dict(
            zip(paths, stack.enter_context(replacing_all(list(paths.values()), stale)), strict=True)
        )

    def __getitem__(self, kind: str) -> BinaryIO:
        return self._files[kind]

    def __contains__(self, kind: str) -> bool:
        return kind in self._files

    def temporary(self) -> ScratchFile:
        return self._stack.enter_context(ScratchFile(self._temp_dir))
