"""The files of a job. None gets its name until all are complete."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from kernelkit.host.errors import InputError
from kernelkit.host.outputs import ScratchFile, refuse_overwriting, replacing_all
from mapper.formats.sam.cram import index_of
from mapper.output.options import BAM, CRAM, OutputOptions

INDEX_SUFFIXES = {BAM: (".bai", ".csi"), CRAM: (".crai",)}
ONLY_RECORDS_TO_STDOUT = "only the records go to '-'; name a file, or /dev/stdout"


def old_indexes(options: OutputOptions) -> list[Path]:
    """Return where an index may lie of the file that the records replace."""
    names = (file, file.resolve()) if (file := options.plain_file) else ()
    return [Path(f"{name}{suffix}") for suffix in INDEX_SUFFIXES.get(options.format, ()) for name in names]


class OutputFiles:
    """The open files by their kind, such as "records". They get their names when `stack` closes unharmed.

    Opening them before any work refuses early what could not be written late.
    """

    def __init__(
        self, paths: Mapping[str, Path], options: OutputOptions, inputs: Sequence[Path], stack: ExitStack
    ) -> None:
        if options.reference:
            inputs = [*inputs, options.reference, index_of(options.reference)]
        taken: set[Path] = set()
        for path in paths.values():
            if path == Path("-"):
                raise InputError(ONLY_RECORDS_TO_STDOUT)
            refuse_overwriting(path, inputs)
            if path.resolve() in taken and not path.is_char_device():
                raise InputError(f"two of the outputs are the same file, {path}")
            taken.add(path.resolve())
        outdated = [path for path in old_indexes(options) if path.resolve() not in taken]
        files = stack.enter_context(replacing_all(list(paths.values()), outdated))
        self._files, self._stack = dict(zip(paths, files, strict=True)), stack
        beside = options.plain_file
        self._temp_dir = options.temp_dir or (beside.parent if beside else Path(tempfile.gettempdir()))

    def __getitem__(self, kind: str) -> BinaryIO:
        return self._files[kind]

    def __contains__(self, kind: str) -> bool:
        return kind in self._files

    def scratch_file(self) -> ScratchFile:
        """Return a new file in --temp-dir, which lasts until the job ends."""
        return self._stack.enter_context(ScratchFile(self._temp_dir))
