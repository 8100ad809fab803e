"""The samples of read groups, and their flaws that SAM allows but Picard or GATK would refuse."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import pysam

from mapper.formats.sam.header import HeaderLine, read_group_fields

log = logging.getLogger("sphyra")

PLATFORMS = (
    *("ILLUMINA", "BGI", "CAPILLARY", "DNBSEQ", "ELEMENT", "HELICOS", "IONTORRENT", "LS454"),
    *("ONT", "OTHER", "PACBIO", "SINGULAR", "SOLID", "ULTIMA"),
)
FORMS = {  # the fields that htsjdk parses
    "DT": (r"\d{4}-\d\d-\d\d([T ].*)?", "a date (DT) that is not written as 2024-01-31"),
    "PI": (r"\d+", "an insert size (PI) that is no whole number"),
}
SHOWN_NAMES = 3


def some_of(names: Sequence[str]) -> str:
    """Return the first few names for a message, with the number of the others."""
    others = len(names) - SHOWN_NAMES
    return ", ".join(map(repr, names[:SHOWN_NAMES])) + (f" and {others:,} more" if others > 0 else "")


def samples_in(header: pysam.AlignmentHeader) -> list[str]:
    return list({group["SM"]: None for group in read_group_fields(header) if "SM" in group})


def flaws_of(fields: Mapping[str, str], needs_platform: bool) -> Iterator[str]:
    if "SM" not in fields:
        yield "no sample (SM)"
    if "PL" not in fields and needs_platform:
        yield "no platform (PL), such as ILLUMINA"
    if "PL" in fields and fields["PL"].upper() not in PLATFORMS:
        yield f"the platform (PL) {fields['PL']!r}, which is none of {', '.join(PLATFORMS)}"
    for tag, (form, flaw) in FORMS.items():
        if tag in fields and not re.fullmatch(form, fields[tag]):
            yield flaw


def warn_of_refusals(groups: Sequence[HeaderLine], needs_platform: bool) -> None:
    """Log one warning for each kind of flaw. Only recalibration and validation ask for a platform."""
    flawed = defaultdict(list)
    for group in groups:
        for flaw in flaws_of(group.fields, needs_platform):
            flawed[flaw].append(group.fields["ID"])
    for flaw, names in flawed.items():
        log.warning("Picard or GATK would refuse a read group with %s: %s", flaw, some_of(names))
