"""The note in a shard's header that tells `merge` which run it belongs to. It is JSON in a @CO line."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kernelkit.host.errors import InputError
from mapper.formats.sam.header import SHARD_MARK
from mapper.input.trimming.totals import TrimTotals

FORMAT = 3
ADDED_IN = {"merged_windows": 2, "trimming": 2, "adapter_share": 2, "is_bisulfite": 3}  # each field's format


class Shard(NamedTuple):
    number: int  # from 1
    shards: int


class Manifest(NamedTuple):
    format: int
    number: int
    shards: int
    setup: str  # a digest of the version, the index, the options and the header
    reads: str  # a digest of the whole input
    windows: list[int]  # the number of reads in each window of the whole run
    size: int  # of this shard's records, uncompressed
    merged_windows: Sequence[int] = ()  # the numbers of those whose reads are merged mates
    trimming: Mapping[str, Any] | None = None  # the stored totals of the whole run
    adapter_share: float = 0  # if it is worth a warning
    is_bisulfite: bool = False

    def note(self) -> str:
        """Return the text of the note, in the oldest format that can hold it."""
        fields = {
            name: own for name, own in self._asdict().items() if own or name not in self._field_defaults
        }
        fields["format"] = max(ADDED_IN.get(name, 1) for name in fields)
        return json.dumps(fields, separators=(",", ":"))

    def trim_totals(self) -> TrimTotals | None:
        return TrimTotals.restored(self.trimming) if self.trimming else None


def manifest_in(header_text: str, name: str) -> Manifest:
    """Return the manifest in the header of the named file."""
    lines = [line for line in header_text.split("\n") if line.startswith(SHARD_MARK)]
    if not lines:
        raise InputError(f"{name} is no shard: it was not made with --shard")
    try:
        fields = json.loads(lines[-1].removeprefix(SHARD_MARK))
        if fields["format"] > FORMAT:
            raise InputError(f"{name} was made by a later Sphyra; merge it with that")
        manifest = Manifest(**fields)
        manifest.trim_totals()
        manifest = manifest._replace(adapter_share=float(manifest.adapter_share))
        counts = (
            manifest.number - 1,
            manifest.shards - manifest.number,
            *manifest.windows,
            *manifest.merged_windows,
        )
        if all(isinstance(count, int) and count >= 0 for count in counts):
            return manifest
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{name} is damaged: its header's note on the shard cannot be read")
