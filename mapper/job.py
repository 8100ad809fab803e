"""What a session is asked to do."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mapper.engine.algorithm import Algorithm
from mapper.formats.sam.header import HeaderLine
from mapper.input.lanes import Lane
from mapper.input.trimming.options import TrimOptions
from mapper.output.options import OutputOptions
from mapper.shards.manifest import Shard

DIGEST_LETTERS = 16


@dataclass(frozen=True)
class Job:
    """Reads to map, and the outputs to make of them. Each lane is mapped as if it were alone."""

    algorithm: Algorithm
    lanes: Sequence[Lane]
    output: OutputOptions = field(default_factory=OutputOptions)
    header_lines: Sequence[HeaderLine] = ()  # besides the lanes' read groups
    sources: Sequence[Path] = ()  # the files that the lanes and the lines are from
    shard: Shard | None = None
    command: Sequence[str] = ("sphyra",)  # for the @PG line
    trimming: TrimOptions | None = None

    def lines(self) -> list[HeaderLine]:
        return [*self.header_lines, *filter(None, (lane.read_group for lane in self.lanes))]

    def preparation(self) -> list[object]:
        """Return the options for trimming and converting the reads, of those that are done."""
        conversion = self.algorithm.conversion
        return [*filter(None, [self.trimming]), *[conversion] * conversion.bisulfite]

    def digest(self, index: object) -> str:
        """Return a digest of all that decides the records and their numbers, for --resume.

        Files count by their paths as given, so that one command gives the same bytes in any folder.
        """
        output, algorithm = self.output, self.algorithm
        finishing = (
            output.sort,
            output.mark_duplicates,
            output.umi,
            output.optical_distance,
            output.mark_templates,
        )
        files = [list(map(str, lane.reads)) for lane in self.lanes]
        lines = [line.text for line in self.lines()]
        settings: tuple[object, ...] = (
            index,
            type(algorithm).__name__,
            algorithm.options,
            finishing,
            self.shard,
            files,
            lines,
        )
        settings += (*self.preparation(), *filter(None, [str(output.targets or "")]))
        if output.methylation:
            settings += (output.call_options,)
        if output.known_sites:
            sites = list(map(str, output.known_sites))
            settings += (
                sites,
                output.table_only,
                sorted(output.quality_bins),
                output.keep_original_qualities,
            )
        return hashlib.sha256(ascii(settings).encode()).hexdigest()[:DIGEST_LETTERS]

    def inputs(self) -> list[Path]:
        reads = (path for lane in self.lanes for path in lane.reads)
        return [*reads, *self.sources, *self.algorithm.other_inputs, *self.output.side_inputs()]
