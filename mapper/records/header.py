"""The SAM header."""

import re
import shlex
from collections.abc import Mapping, Sequence

import pysam

from index.load import Index
from kernelkit.errors import InputError
from mapper import __version__

ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "\\": "\\"}
FIELD = re.compile(r"[A-Za-z][A-Za-z0-9]:[^\x00-\x1f\x7f]+")


def unescape(text: str) -> str:
    return re.sub(r"\\([tnr\\])", lambda escape: ESCAPES[escape[1]], text)


def parse_read_group(line: str) -> dict[str, str]:
    """The fields of an @RG line, whose tabs may be real or written as \\t."""
    kind, *fields = unescape(line).rstrip("\t").split("\t")
    if kind != "@RG":
        raise InputError(rf"-R must start with @RG and a tab, as in '@RG\tID:lane1\tSM:sample', not {line!r}")
    if bad := [field for field in fields if not FIELD.fullmatch(field)]:
        raise InputError(f"-R has the field {bad[0]!r}, which is not of the form TG:value")
    group = {field[:2]: field[3:] for field in fields}
    if len(group) < len(fields):
        raise InputError(f"-R gives a field twice: {line!r}")
    if "ID" not in group:
        raise InputError(f"-R has no ID: field: {line!r}")
    return group


def printable(word: str) -> str:
    """A tab or a newline in a command would end its header field."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in word)


def make_header(index: Index, read_group: dict[str, str], command: Sequence[str]) -> pysam.AlignmentHeader:
    contigs = [
        {"SN": contig.name, "LN": contig.length} | ({"AH": "*"} if contig.name in index.alt_names else {})
        for contig in index.contigs
    ]
    program = {"ID": "sphyra", "PN": "sphyra", "VN": __version__, "CL": shlex.join(map(printable, command))}
    lines: list[tuple[str, Mapping[str, object]]] = [
        ("HD", {"VN": "1.5", "SO": "unsorted", "GO": "query"}),
        *(("SQ", contig) for contig in contigs),
    ]
    lines += [("RG", read_group)] * bool(read_group) + [("PG", program)]
    text = "".join(
        "\t".join([f"@{kind}", *(f"{tag}:{value}" for tag, value in fields.items())]) + "\n"
        for kind, fields in lines
    )
    return pysam.AlignmentHeader.from_text(text)
