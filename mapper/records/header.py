"""The SAM header, with the lines that a user adds through -R and -H."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pysam

from index.files import Contig
from kernelkit.errors import InputError
from kernelkit.files import reading
from mapper import __version__

ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "\\": "\\"}
FIELD = re.compile(r"[A-Za-z][A-Za-z0-9]:[^\x00-\x1f\x7f]+")
COMMENT = re.compile(r"@CO\t[^\x00-\x08\x0a-\x1f\x7f]*")
IDENTIFIERS = {"@HD": "VN", "@SQ": "SN", "@RG": "ID", "@PG": "ID"}  # the field that each kind of line needs
DEFAULT_HD = {"VN": "1.5", "SO": "unsorted", "GO": "query"}


class Line(NamedTuple):
    kind: str
    fields: Mapping[str, str]
    text: str


def make_line(kind: str, fields: Mapping[str, str]) -> Line:
    return Line(kind, fields, "\t".join([kind, *(f"{tag}:{value}" for tag, value in fields.items())]))


def unescape(text: str) -> str:
    return re.sub(r"\\([tnr\\])", lambda escape: ESCAPES[escape[1]], text)


def parse_line(text: str, option: str) -> Line:
    if not text.isascii() and re.search(r"[\ud800-\udfff]", text):
        raise InputError(f"{option} has a line that is not UTF-8: {text!a}")
    if COMMENT.fullmatch(text):
        return Line("@CO", {}, text)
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
    return make_line(kind, fields)


def parse_read_group(text: str) -> Line:
    """Tabs may be real or written as \\t."""
    if not unescape(text).startswith("@RG\t"):
        raise InputError(rf"-R must start with @RG and a tab, as in '@RG\tID:lane1\tSM:sample', not {text!r}")
    return parse_line(unescape(text), "-R")


def parse_additions(additions: Sequence[str]) -> Iterator[Line]:
    """Each is header text if it starts with @, and otherwise a file whose lines that do so are taken."""
    for addition in additions:
        if addition.startswith("@"):
            yield from (parse_line(text, "-H") for text in unescape(addition).split("\n") if text)
            continue
        with reading(addition), Path(addition).open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for text in file:
                if text.startswith("@"):  # escapes count only in a line that has no real tab
                    yield parse_line(
                        (text if "\t" in text else unescape(text)).rstrip("\n"), f"-H {addition}"
                    )


def contig_lines(contigs: Sequence[Contig], alt_names: Set[str], given: Sequence[Line]) -> Sequence[Line]:
    """A user's @SQ lines replace ours. They may come in any order, but must cover the index."""
    if not given:
        alt = {"AH": "*"}
        return [
            make_line(
                "@SQ",
                {"SN": contig.name, "LN": str(contig.length)} | (alt if contig.name in alt_names else {}),
            )
            for contig in contigs
        ]
    lengths = {line.fields["SN"]: line.fields.get("LN", "") for line in given}
    needed = {name: "" for name, length in lengths.items() if not length.isdecimal()}
    for name, length in (needed | {contig.name: str(contig.length) for contig in contigs}).items():
        if not length or lengths.get(name) != length:
            raise InputError(f"-H gives @SQ lines, but none with SN:{name} and LN:{length or '(a number)'}")
    return given


def printable(word: str) -> str:
    """A tab or a newline in a command would end its header field."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in word)


def program_line(command: Sequence[str], earlier: Sequence[Line]) -> Line:
    taken = {line.fields["ID"] for line in earlier}
    name = next(name for n in count() if (name := f"sphyra.{n}" if n else "sphyra") not in taken)
    return make_line(
        "@PG", {"ID": name, "PN": "sphyra", "VN": __version__, "CL": shlex.join(map(printable, command))}
    )


def make_header(
    contigs: Sequence[Contig], alt_names: Set[str], given: Sequence[Line], command: Sequence[str]
) -> pysam.AlignmentHeader:
    given = list({line.text if line.fields else number: line for number, line in enumerate(given)}.values())
    seen = set()
    for line in given:
        key = (
            line.kind
            if line.kind == "@HD"
            else f"{line.kind} {line.fields.get(IDENTIFIERS.get(line.kind, ''))}"
        )
        if line.fields and key in seen:
            raise InputError(f"-H and -R give two different lines for {key}")
        seen.add(key)

    def of_kind(*kinds: str) -> list[Line]:
        return [line for line in given if line.kind in kinds]

    lines = [
        *(of_kind("@HD") or [make_line("@HD", DEFAULT_HD)]),
        *contig_lines(contigs, alt_names, of_kind("@SQ")),
        *of_kind("@RG", "@PG", "@CO"),
        program_line(command, of_kind("@PG")),
    ]
    return pysam.AlignmentHeader.from_text("".join(f"{line.text}\n" for line in lines))
