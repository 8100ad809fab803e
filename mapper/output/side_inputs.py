"""The files that output steps read: the targets and the known sites. The samples of a run share them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pysam

from mapper.formats.regions.known_sites import KnownSites
from mapper.formats.regions.targets import read_targets
from mapper.output.options import OutputOptions


@contextmanager
def with_side_inputs(options: OutputOptions, header: pysam.AlignmentHeader) -> Iterator[OutputOptions]:
    """Yield the options with their `regions` and `sites`, unless they have those already."""
    with ExitStack() as stack:
        if options.targets and not options.regions:
            options = replace(options, regions=read_targets(options.targets, header))
        if options.known_sites and not options.sites:
            options = replace(options, sites=stack.enter_context(KnownSites(options.known_sites, header)))
        yield options
