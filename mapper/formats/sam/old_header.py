"""The header lines that the output inherits from a BAM or CRAM file of reads."""

import logging
import re
from collections.abc import Sequence

from mapper.formats.sam.header import FIELD, SHARD_MARK, HeaderLine, make_line, parse_line, printable
from mapper.formats.sam.read_groups import some_of, warn_of_refusals

log = logging.getLogger("sphyra")

EMPTY_FIELD = re.compile(r"\t\w\w:(?=\t|$)")  # some converters write them
PROGRAM_FIELDS = "ID", "PN", "CL", "PP", "DS", "VN"


def comment_line(text: str) -> HeaderLine:
    return HeaderLine("@CO", {}, "\t".join(["@CO", *map(printable, text.split("\t"))]))


def mended_program(text: str) -> HeaderLine:
    """Return a valid line for an old @PG line. One without an ID becomes a comment.

    Old versions of bwa copied the tabs of -R into CL. What follows such a tab goes back into CL, with \\t.
    """
    fields: dict[str, str] = {}
    for part in map(printable, filter(None, EMPTY_FIELD.sub("", text).split("\t")[1:])):
        is_in_command = "@RG" in fields.get("CL", "") and part[:2] not in PROGRAM_FIELDS
        if FIELD.fullmatch(part) and part[:2] not in fields and not is_in_command:
            fields[part[:2]] = part[3:]
        else:
            fields["CL"] = f"{fields['CL']}\\t{part}" if "CL" in fields else part
    return make_line("@PG", fields) if "ID" in fields else comment_line(text)


def warn_of_merging(groups: Sequence[str], file: str) -> None:
    """Warn if the read groups that one is to replace have several samples or libraries."""
    for tag, kind in ("SM", "samples"), ("LB", "libraries"):
        if len(names := sorted(set(re.findall(rf"\t{tag}:([^\t]+)", "\t".join(groups))))) > 1:
            log.warning(
                "%s has the %s %s, which now count as one, also for duplicates; "
                "to keep them apart, map it with no sheet and no -R",
                file,
                kind,
                some_of(names),
            )
            return


def inherited_lines(
    text: str, file: str, given: Sequence[HeaderLine], replace_groups: bool
) -> list[HeaderLine]:
    """Return the @RG, @PG and @CO lines to keep from the header of a BAM or CRAM file of reads.

    Of lines with one ID, a given line wins, or else the first. A PP that names no program is dropped.
    """
    found = re.findall(r"^@(?:RG|PG|CO)\t[^\r\n]*", text, re.MULTILINE)
    found = [own for own in found if not own.startswith(SHARD_MARK)]  # the output is not that shard
    if replace_groups and (groups := [own for own in found if own.startswith("@RG")]):
        log.warning("the given read group replaces the read groups of %s, which has %d", file, len(groups))
        warn_of_merging(groups, file)
        found = [own for own in found if not own.startswith("@RG")]
    taken, lines = {(line.kind, line.fields.get("ID")) for line in given}, []
    for own in found:
        if own.startswith("@RG"):
            line = parse_line(EMPTY_FIELD.sub("", own), f"the header of {file}")
        else:
            line = mended_program(own) if own.startswith("@PG") else comment_line(own.removeprefix("@CO\t"))
        if line.kind == "@CO" or (line.kind, line.fields["ID"]) not in taken:
            lines.append(line)
        taken.add((line.kind, line.fields.get("ID")))
    for at, (kind, fields, _) in enumerate(lines):
        if (
            kind == "@PG"
            and "PP" in fields
            and (fields["PP"] == fields["ID"] or (kind, fields["PP"]) not in taken)
        ):
            lines[at] = make_line(kind, {tag: value for tag, value in fields.items() if tag != "PP"})
    warn_of_refusals([line for line in lines if line.kind == "@RG"], needs_platform=False)
    return lines
