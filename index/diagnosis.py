"""The messages that say what is wrong with a FASTA file, and name the likely cause."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE

from index.limits import LONGEST_NAME, LONGEST_TITLE
from kernelkit.host.files import BYTE_ORDER_MARK

PROTEIN_LETTERS = b"EFIJLOPQZefijlopqz"  # a third of a protein, and no IUPAC code for a base
PROTEIN_SHARE, PROTEIN_SAMPLE = 0.1, 100_000  # of so many first letters
# SAM's rule for a name, less the ';' that ends an entry of an SA or XA tag
PLAIN_NAME = re.compile(r"(?![*=])[\w!#$%&*+./:=?@^|~-]+", re.ASCII)
RESERVED_NAMES = {"*": "no contig", "=": "the same contig as the mate's"}

LONE_RETURN = "a line ends in a lone carriage return, as on old Macs; convert the file with mac2unix"
WIDE_TEXT = "the file has zero bytes, so it is UTF-16 or not text; save it as ASCII or UTF-8"
COMMENT = "comment lines are not part of FASTA as bwa and samtools read it; remove them"
PROTEIN = "this looks like protein, with many of the letters E, F, I, L, P and Q; a reference must be DNA"
SUSPECT_LETTERS = {
    b"Uu": "is read as an unknown base, as bwa reads it, and matches no read; if this is RNA, change U to T",
    PROTEIN_LETTERS: "is no IUPAC code, and is read as an unknown base",
    b"-.*": "is read as an unknown base and takes up a position; if this is an alignment, remove its gaps",
}
SUSPECT_NAME = "has characters that SAM forbids or that divide SA and XA tags, so other tools may misread it"


def opening_problem(text: bytes) -> str:
    """Return the message for a file whose first character, blanks aside, is not '>'."""
    if text.startswith((BOM_UTF16_LE, BOM_UTF16_BE, b"\0")):
        return WIDE_TEXT
    if text.startswith((b";", b"#")):
        return COMMENT
    hint = "; is it FASTQ or SAM?" if text.startswith(b"@") else ""
    return f"not a FASTA file, which would start with '>'{hint}"


def character_problem(text: bytes, at: int) -> str:
    """Return the message for text[at], which stands among the bases but is none. `at` must be at least 1."""
    before, character = text[at - 1 : at], text[at : at + 1]
    if character == b">" and before == b"\r":
        return LONE_RETURN
    if character == b">":
        hint = (
            "a title must start its line" if before.isspace() else "were two files joined without a newline?"
        )
    elif character in b";#":
        hint = COMMENT
    elif character.isdigit():
        hint = "remove any position numbers, as GenBank has them, or give a title its '>'"
    elif character == BYTE_ORDER_MARK[:1]:
        hint = "were files joined that each start with a byte-order mark?"
    else:
        hint = "a sequence may have only letters"
    return f"the character {chr(text[at])!a} is not a base; {hint}"


def title_problem(title: bytes, name: str) -> str:
    """Return what is wrong with a title line, or "" if nothing is. An overlong title may come cut short."""
    if b"\r" in title[:LONGEST_TITLE].rstrip():
        return LONE_RETURN
    if len(title) > LONGEST_TITLE:
        return f"the title is longer than the limit of {LONGEST_TITLE:,} bytes"
    if title.count(0):
        return WIDE_TEXT
    if not name:
        return "the contig has no name right after the '>'"
    if not name.isprintable():
        return f"the contig name {name[:100]!a} has a character that is invisible or not UTF-8; rename it"
    if len(name.encode()) > LONGEST_NAME:
        return f"the contig's name is longer than the limit of {LONGEST_NAME:,} bytes"
    if name in RESERVED_NAMES:
        return f"a contig cannot be named {name!r}, which in SAM means {RESERVED_NAMES[name]}; rename it"
    return ""
