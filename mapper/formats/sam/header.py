"""The SAM header, with the lines that -R, -H and a BAM or CRAM file of reads add."""

import logging
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pysam

from index.diagnosis import RESERVED_NAMES
from index.files import Contig
from index.limits import LONGEST_CONTIG
from kernelkit.host.errors import InputError
from kernelkit.host.files import reading
from mapper import __version__

log = logging.getLogger("sphyra")

ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "\\": "\\"}
FIELD = re.compile(r"[A-Za-z][A-Za-z0-9]:[^\x00-\x1f\x7f]+")
COMMENT = re.compile(r"@CO\t[^\x00-\x08\x0a-\x1f\x7f]*")
IDENTIFIERS = {"@HD": "VN", "@SQ": "SN", "@RG": "ID", "@PG": "ID"}  # the field that each kind of line needs
CONTIG_NAME = re.compile(r"(?![*=])[!-~]+")
SHARD_MARK = "@CO\tsphyra-shard "
LONGEST_LINE = 16 << 20
DIGEST_MARK = "job "
DEFAULT_HD = {"VN": "1.5", "SO": "unsorted", "GO": "query"}


class HeaderLine(NamedTuple):
    kind: str
    fields: Mapping[str, str]
    text: str


def make_line(kind: str, fields: Mapping[str, str]) -> HeaderLine:
    return HeaderLine(kind, fields, "\t".join([kind, *(f"{tag}:{value}" for tag, value in fields.items())]))


def unescape(text: str) -> str:
    return re.sub(r"\\([tnr\\])", lambda escape: ESCAPES[escape[1]], text)


def parse_line(text: str, option: str) -> HeaderLine:
    """Check and parse one header line. `option` names its source in messages."""
    if not text.isascii() and re.search(r"[\ud800-\udfff]", text):
        raise InputError(f"{option} has a line that is not UTF-8: {text!a}")
    if COMMENT.fullmatch(text):
        return HeaderLine("@CO", {}, text)
    kind, *parts = text.rstrip("\t").split("\t")
    if kind not in IDENTIFIERS:
        raise InputError(rf"{option} needs @HD, @SQ, @RG, @PG or @CO and then a tab or \t, not {text!r}")
    if bad := [part for part in parts if not FIELD.fullmatch(part)]:
        raise InputError(f"{option} has the field {bad[0]!r}, which is not of the form TG:value")
    fields = {part[:2]: part[3:] for part in parts}
    if len(fields) < len(parts):
        raise InputError(f"{option} gives a field twice: {text!r}")
    if IDENTIFIERS[kind] not in fields:
        raise InputError(f"{option} has no {IDENTIFIERS[kind]}: field: {text!r}")
    if kind == "@RG" and not fields["ID"].isascii():
        raise InputError(f"{option} has an ID: that is not ASCII, which SAM forbids in a record: {text!r}")
    if kind == "@SQ":
        if not re.fullmatch(r"[1-9][0-9]{0,9}", fields.get("LN", "")) or int(fields["LN"]) > LONGEST_CONTIG:
            raise InputError(f"{option} has no LN: field with a length up to {LONGEST_CONTIG:,}: {text!r}")
        if not CONTIG_NAME.fullmatch(fields["SN"]):
            raise InputError(f"{option} has an SN: that SAM does not allow as a name: {text!r}")
    return make_line(kind, fields)


def parse_read_group(text: str) -> HeaderLine:
    """Parse the line of -R, whose tabs may be real or written as \\t."""
    if not unescape(text).startswith("@RG\t"):
        raise InputError(rf"-R must start with @RG and a tab, as in '@RG\tID:lane1\tSM:sample', not {text!r}")
    return parse_line(unescape(text), "-R")


def lines_in_file(name: str) -> list[HeaderLine]:
    """Return the header lines of a file that -H names. As in bwa, it may be a whole SAM file."""
    lines, has_text = [], False
    with reading(name), Path(name).open(encoding="utf-8-sig", errors="surrogateescape") as file:
        while text := file.readline(LONGEST_LINE):
            if len(text) == LONGEST_LINE:
                raise InputError(f"-H {name} has a line of more than {LONGEST_LINE >> 20} MiB")
            has_text |= not text.isspace()
            if text.startswith("@"):  # escapes count only in a line that has no real tab
                lines.append(
                    parse_line((text if "\t" in text else unescape(text)).rstrip("\n"), f"-H {name}")
                )
    if has_text and not lines:
        raise InputError(f"-H {name} has no line that starts with @; it must be plain text, saved as UTF-8")
    if not lines:
        log.warning("-H %s is empty, so it adds no header line", name)
    return lines


def parse_additions(additions: Sequence[str]) -> Iterator[HeaderLine]:
    """Yield the lines of -H. A value is header text if it starts with @, and otherwise names a file."""
    for addition in additions:
        if addition.startswith("@"):
            yield from (parse_line(text, "-H") for text in unescape(addition).split("\n") if text)
        else:
            yield from lines_in_file(addition)


def contig_lengths(contigs: Sequence[Contig]) -> dict[str, str]:
    """Return each contig's LN. Empty contigs are left out, and names that SAM cannot list are refused."""
    lengths: dict[str, str] = {}
    for contig in contigs:
        if contig.name in lengths or contig.name in ("", *RESERVED_NAMES) or not contig.name.isprintable():
            raise InputError(
                f"the index has the contig name {contig.name!a}, which is repeated or cannot stand in SAM; "
                "rename it in the reference and index that again"
            )
        if contig.length:
            lengths[contig.name] = str(contig.length)
    return lengths


def contig_lines(
    contigs: Sequence[Contig], alt_names: Set[str], given: Sequence[HeaderLine]
) -> Sequence[HeaderLine]:
    """Return the @SQ lines. A user's lines replace ours, in any order, but must cover the index."""
    lengths = contig_lengths(contigs)
    if not given:
        return [
            make_line("@SQ", {"SN": name, "LN": length} | ({"AH": "*"} if name in alt_names else {}))
            for name, length in lengths.items()
        ]
    stated = {line.fields["SN"]: line.fields["LN"] for line in given}
    for name, length in lengths.items():
        if stated.get(name) != length:
            raise InputError(f"-H gives @SQ lines, but none with SN:{name} and LN:{length}")
    return given


def printable(word: str) -> str:
    """Escape unprintable characters, since a tab or a newline would end a header field."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in word)


def program_line(command: Sequence[str], earlier: Sequence[HeaderLine], digest: str = "") -> HeaderLine:
    """Return Sphyra's @PG line, with an unused ID and with the last earlier program as its PP."""
    taken = {line.fields["ID"] for line in earlier}
    name = next(name for n in count() if (name := f"sphyra.{n}" if n else "sphyra") not in taken)
    previous = {"PP": earlier[-1].fields["ID"]} if earlier else {}
    described = {"DS": DIGEST_MARK + digest} if digest else {}
    words = shlex.join(map(printable, command))
    return make_line(
        "@PG", {"ID": name, "PN": "sphyra", **previous, "VN": __version__, **described, "CL": words}
    )


def digest_in(header_text: str) -> str:
    """Return the digest that `program_line` has put in a header's last @PG line, or nothing."""
    last = "".join(re.findall(r"(?m)^@PG\t.*", header_text)[-1:])
    return "".join(re.findall(rf"\tDS:{DIGEST_MARK}(\w+)", last))


def distinct(lines: Sequence[HeaderLine]) -> list[HeaderLine]:
    """Drop repeated lines, except comments. Refuse two different lines for one ID or contig."""
    found: dict[object, HeaderLine] = {}
    for number, line in enumerate(lines):
        name = line.fields.get("SN" if line.kind == "@SQ" else "ID", "")
        if found.setdefault((line.kind, name) if line.fields else number, line) != line:
            raise InputError(
                f"-H, -R or the sheet give one output two different lines for {line.kind} {name}"
            )
    return list(found.values())


def make_header(
    contigs: Sequence[Contig],
    alt_names: Set[str],
    given: Sequence[HeaderLine],
    command: Sequence[str],
    digest: str = "",
) -> pysam.AlignmentHeader:
    """Return the output's header: @HD, @SQ, the other given lines, and Sphyra's @PG."""
    given = distinct(given)

    def of_kind(*kinds: str) -> list[HeaderLine]:
        return [line for line in given if line.kind in kinds]

    lines = [
        *(of_kind("@HD") or [make_line("@HD", DEFAULT_HD)]),
        *contig_lines(contigs, alt_names, of_kind("@SQ")),
        *of_kind("@RG", "@PG", "@CO"),
        program_line(command, of_kind("@PG"), digest),
    ]
    return pysam.AlignmentHeader.from_text("".join(f"{line.text}\n" for line in lines))


def sorted_header(header: pysam.AlignmentHeader) -> pysam.AlignmentHeader:
    """Return the header with an @HD line that says SO:coordinate."""
    first, _, rest = str(header).partition("\n")
    first = re.sub(r"\t(SO|GO|SS):[^\t]*", "", first)
    return pysam.AlignmentHeader.from_text(f"{first}\tSO:coordinate\n{rest}")


def read_group_fields(header: pysam.AlignmentHeader) -> list[Mapping[str, str]]:
    return [parse_line(text, "the header").fields for text in re.findall(r"(?m)^@RG\t.*", str(header))]
