"""Turning a record of a BAM or CRAM file back into the read that was sequenced."""

import re
from typing import NamedTuple

import numpy as np
import pysam

from mapper.formats.reads import FIRST_MATE, SECOND_MATE, SINGLE
from mapper.formats.sam.base_tags import COMPLEMENTED_TAGS, REVERSED_TAGS
from mapper.formats.sam.flags import PAIRED, QC_FAIL, READ1, READ2, REVERSE

ROLES = {PAIRED | READ1: FIRST_MATE, PAIRED | READ2: SECOND_MATE}
BASES_COLUMN = 9
COMPLEMENT = str.maketrans("ACGTacgt", "TGCAtgca")  # in SEQ, any other letter is read as N
# Programs use the names that start with X, Y or Z as they please, so the type or the value must fit too:
# XT:i is Picard's place of an adapter, and XM:Z and XC:Z are Drop-seq's barcodes.
ALIGNMENT_TAGS = (
    "(?:A[MS]|BQ|C[CGP]|H[012I]|IH|M[CDQ]|N[HM]|PQ|S[AM]|TS|UQ|X[AS]|ms|pa):",  # SAM's, and bwa mem's
    r"XB:Z:[^\t]*;(?=\t)|XT:A:|X[01CEFGMNO]:i:|XP:Z:",  # bwa's, which Bowtie 2 shares
    "Y[FT]:Z:|YS:i:|ZS:i:|Zs:Z:",  # Bowtie 2's and HISAT2's
    "nM:i:|j[IM]:B:|uT:A:|ch:A:",  # STAR's
    "t[ps]:A:|(?:cm|nn|rl|s[12]|zd):i:|d[ev]:f:|c[gs]:Z:",  # minimap2's
    "XQ:i:|sd:f:|ZS:Z:|ZN:i:|MF:i:|Aq:i:",  # DRAGEN's, Novoalign's and MAQ's
    r"(?:X[GR]|YC):Z:(?:CT|GA)(?=\t)|YD:Z:[fr](?=\t)|XM:Z:[.hHuUxXzZ]+(?=\t)",  # Bismark's and bwa-meth's
    r"[Dd][Tt]:Z:(?:LB|SQ)(?=\t)|D[IS]:i:|do:Z:|ct:Z:\d[FR]",  # from marking duplicates and from fixmate
)
OLD_ALIGNMENT = re.compile(rf"\t(?:{'|'.join(ALIGNMENT_TAGS)})[^\t]*")
FLOAT_TAG = re.compile(r"\t(\w\w):(f:|B:f,)[^\t]*")
BASE_TAG = re.compile(rf"\t({'|'.join(REVERSED_TAGS + COMPLEMENTED_TAGS)}):(Z:|B:[cCsSiI],)([^\t]*)")


class UnalignedRead(NamedTuple):
    name: str
    rest: str  # of its FASTQ record: the tags as a comment, the bases and the qualities
    role: int
    has_qualities: bool
    failed_qc: bool


def role_of(flag: int) -> int:
    return ROLES.get(flag & (PAIRED | READ1 | READ2), SINGLE)


def with_exact_floats(tags: str, record: pysam.AlignedSegment) -> str:
    """Return the tags with every digit of their floats. htslib prints six, and a float may need nine."""

    def exact(tag: re.Match[str]) -> str:
        values = np.array(record.get_tag(tag[1]), np.float32, ndmin=1)
        return f"\t{tag[1]}:{tag[2]}" + ",".join(str(value).removesuffix(".0") for value in values)

    return FLOAT_TAG.sub(exact, tags)


def turned_back(tags: str, bases: int) -> str:
    """Return the tags of a reverse-strand record, with those that have a value for each base reversed."""

    def turned(tag: re.Match[str]) -> str:
        name, kind, text = tag.groups()
        values = text if kind == "Z:" else text.split(",")
        if len(values) != bases:
            return tag[0]
        text = ("" if kind == "Z:" else ",").join(values[::-1])
        return f"\t{name}:{kind}{text.translate(COMPLEMENT) if name in COMPLEMENTED_TAGS else text}"

    return BASE_TAG.sub(turned, tags)


def read_of(record: pysam.AlignedSegment) -> UnalignedRead:
    """Return a record as the read that was sequenced, without the tags of an earlier alignment."""
    line, flag = record.to_string(), record.flag
    name, *_, rest = line.split("\t", BASES_COLUMN)
    if "\n" in line or " " in name or name != record.query_name:
        raise ValueError("a name or a tag holds a blank or a line end where SAM forbids it")
    bases, qualities, tags = f"{rest}\t".split("\t", 2)  # the last tab keeps a value's trailing spaces
    has_qualities = qualities != "*" or (len(bases) == 1 and record.query_qualities is not None)
    if bases == "*":
        bases = qualities = ""
    elif not has_qualities:
        qualities = "!" * len(bases)
    tags = OLD_ALIGNMENT.sub("", f"\t{tags}")
    if flag & REVERSE:
        bases, qualities = bases.translate(COMPLEMENT)[::-1], qualities[::-1]
        tags = turned_back(tags, len(bases))
    if ":f" in tags:
        tags = with_exact_floats(tags, record)
    return UnalignedRead(
        name, f"{tags}\n{bases}\n+\n{qualities}\n", role_of(flag), has_qualities, bool(flag & QC_FAIL)
    )
