"""Putting a sample's name in place of {sample} in the names of the outputs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelkit.host.errors import InputError
from kernelkit.host.outputs import is_plain_file, writing
from mapper.output.options import OutputOptions

SAMPLE_MARK = "{sample}"
OUTPUTS = {  # the option of each field that names an output
    "path": "--output",
    "metrics": "--metrics",
    "recal_table": "--recal-table",
    "methylation": "--methylation",
    "unmapped": "--unmapped",
    "stats": "--stats",
    "report": "--report",
    "qc": "--qc",
}
LONGEST_NAME = 255  # bytes in the name of a file, on Linux


def named_outputs(options: OutputOptions) -> dict[str, Path]:
    return {field: path for field in OUTPUTS if (path := getattr(options, field))}


def is_by_sample(options: OutputOptions) -> bool:
    """Return whether each sample gets its own files. Refuse names of which only some ask for that.

    The report alone may be one for all samples.
    """
    named = {"path": Path("-")} | named_outputs(options)
    if not any(SAMPLE_MARK in str(path) for path in named.values()):
        return False
    for field, path in named.items():
        if SAMPLE_MARK not in str(path) and path != Path(os.devnull) and field != "report":
            raise InputError(
                f"{OUTPUTS[field]} needs {SAMPLE_MARK} in its name too, or the samples would share that file"
            )
    return True


def for_sample(options: OutputOptions, sample: str) -> OutputOptions:
    """Return the options with the names of one sample's files."""
    if "/" in sample or sample in (".", "..", "-"):
        raise InputError(f"the sample {sample!r} cannot be the name of a file; rename it")
    paths: dict[str, Any] = {
        field: Path(str(path).replace(SAMPLE_MARK, sample)) for field, path in named_outputs(options).items()
    }
    for path in paths.values():  # a name that is too long cannot even be looked up
        check_length(path, sample)
    return replace(options, sample_name=sample * (SAMPLE_MARK not in options.name), **paths)


def check_length(path: Path, sample: str) -> None:
    if any(len(os.fsencode(part)) > LONGEST_NAME for part in path.parts):
        raise InputError(f"the sample {sample!r} is too long for the name of a file; rename it")


@contextmanager
def folders_made(pattern: OutputOptions, options: OutputOptions) -> Iterator[None]:
    """Make the folders of a sample's outputs. After a failure, remove the empty ones that bear its name."""
    own: set[Path] = set()
    try:
        for field, path in named_outputs(options).items():
            marked = getattr(pattern, field)
            with writing(path, opening=True):
                if is_plain_file(path):
                    folders = zip(marked.parents, path.parents, strict=True)
                    own |= {folder for mark, folder in folders if mark != folder and not folder.exists()}
                    path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for folder in sorted(own, reverse=True):
            with suppress(OSError):
                folder.rmdir()
        raise
