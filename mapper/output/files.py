"""The files of a job. None gets its name until the records and their index are complete."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from kernelkit.host.errors import InputError
from kernelkit.host.outputs import (
    ScratchFile,
    abandon,
    complete,
    open_output,
    refuse_overwriting,
    replacing_all,
    writing,
)
from mapper.formats.cram.reference import index_of
from mapper.output.options import BAM, CRAM, OutputOptions

INDEX_NAMES = {  # where htslib or htsjdk looks for an index: after a file's name, or in place of its suffix
    BAM: ((".bai", ".csi", ".sbi"), (".bai", ".csi")),
    CRAM: ((".crai", ".bai", ".csi"), (".crai",)),
}
ONLY_RECORDS_TO_STDOUT = "only the records go to '-'; name a file, or /dev/stdout"


def old_indexes(options: OutputOptions) -> list[Path]:
    """Return where an index may lie of the file that the records replace."""
    if not (file := options.plain_file) or options.format not in INDEX_NAMES:
        return []
    added, replacing = INDEX_NAMES[options.format]
    return [
        path
        for name in (file, file.resolve())
        for path in (*(Path(f"{name}{suffix}") for suffix in added), *map(name.with_suffix, replacing))
        if not path.is_dir()
    ]


def check_outputs(paths: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse outputs that would overwrite an input or each other."""
    taken: set[Path] = set()
    refuse_overwriting(paths := list(paths), inputs)
    for path in paths:
        if path == Path("-"):
            raise InputError(ONLY_RECORDS_TO_STDOUT)
        if path.resolve() in taken and not path.is_char_device():
            raise InputError(f"two of the outputs are the same file, {path}")
        taken.add(path.resolve())


class OutputFiles:
    """The open files by their kind, such as "records". They get their names when `stack` closes unharmed.

    Opening them before any work refuses early what could not be written late. The `reports` are written only
    after the others have their names, so that a report that fails does not cost the records.
    """

    def __init__(
        self,
        paths: Mapping[str, Path],
        reports: Mapping[str, Path],
        options: OutputOptions,
        inputs: Sequence[Path],
        stack: ExitStack,
    ) -> None:
        if options.reference:
            inputs = [*inputs, options.reference, index_of(options.reference)]
        inputs = [*inputs, *options.side_inputs()]
        check_outputs(own := [*paths.values(), *reports.values()], inputs)
        taken = {path.resolve() for path in (*own, *inputs)}
        outdated = [path for path in old_indexes(options) if path.resolve() not in taken]
        self._reports: dict[str, Callable[[], str | bytes]] = {}
        for kind, path in reversed(list(reports.items())):
            stack.enter_context(self._reporting(kind, path))
        files = stack.enter_context(replacing_all(list(paths.values()), outdated))
        self._files, self._stack = dict(zip(paths, files, strict=True)), stack
        self._temp_dir = options.temp_folder

    @contextmanager
    def _reporting(self, kind: str, path: Path) -> Iterator[None]:
        with ExitStack() as stack:
            with writing(path, opening=True):
                output = open_output(path, stack)
            stack.callback(abandon, output.file)
            yield
            with writing(f"{path}, although the records are complete"):
                content = self._reports[kind]()
                output.file.write(content.encode() if isinstance(content, str) else content)
                complete([output])

    def __getitem__(self, kind: str) -> BinaryIO:
        return self._files[kind]

    def report(self, kind: str, text: Callable[[], str | bytes]) -> None:
        """Give the function that makes a report's text. It is called once the records have their name."""
        self._reports[kind] = text

    def scratch_file(self) -> ScratchFile:
        """Return a new file in --temp-dir, which lasts until the job ends."""
        return self._stack.enter_context(ScratchFile(self._temp_dir))
