"""The reads in a BAM file, from pysam's text of each record."""

import re

import numpy as np
import pysam

COMPLEMENT = str.maketrans("ACGTacgt", "TGCAtgca")
ALIGNMENT_TAGS = (
    "(?:A[MS]|BQ|C[CGP]|H[012I]|IH|M[CDQ]|N[HM]|PQ|S[AM]|TS|UQ|X[AS]|ms|pa):",
    r"XB:Z:[^\t]*;(?=\t)|XT:A:|X[01CEFGMNO]:i:|XP:Z:",
    "Y[FT]:Z:|YS:i:|ZS:i:|Zs:Z:",
    "nM:i:|j[IM]:B:|uT:A:|ch:A:",
    "t[ps]:A:|(?:cm|nn|rl|s[12]|zd):i:|d[ev]:f:|c[gs]:Z:",
    "XQ:i:|sd:f:|ZS:Z:|ZN:i:|MF:i:|Aq:i:",
    r"(?:X[GR]|YC):Z:(?:CT|GA)(?=\t)|YD:Z:[fr](?=\t)|XM:Z:[.hHuUxXzZ]+(?=\t)",
    r"[Dd][Tt]:Z:(?:LB|SQ)(?=\t)|D[IS]:i:|do:Z:|ct:Z:\d[FR]",
)
OLD_ALIGNMENT = re.compile(rf"\t(?:{'|'.join(ALIGNMENT_TAGS)})[^\t]*")
FLOAT_TAG = re.compile(r"\t(\w\w):(f:|B:f,)[^\t]*")
BASE_TAG = re.compile(r"\t(OQ|U2|B[DI]|t[0p]|[ab][deq]|c[de]|(E2|SQ|[ab]c)):(Z:|B:[cCsSiI],)([^\t]*)")


def float_text(value):
    if value and not 1e-4 <= abs(float(value)) < 1e6:
        return np.format_float_scientific(value, trim="-")
    return np.format_float_positional(value, trim="-")


def plain_read(record):
    """Return the name, the tags, the bases, the qualities or None, and whether it failed quality checks."""

    def exact(tag):
        values = np.array(record.get_tag(tag[1]), np.float32, ndmin=1)
        return f"\t{tag[1]}:{tag[2]}" + ",".join(map(float_text, values))

    def turned(tag):
        name, is_complemented, kind, text = tag.groups()
        values = text if kind == "Z:" else text.split(",")
        if len(values) != len(bases):
            return tag[0]
        text = ("" if kind == "Z:" else ",").join(values[::-1])
        return f"\t{name}:{kind}{text.translate(COMPLEMENT) if is_complemented else text}"

    bases, qualities = re.sub("[^ACGT]", "N", record.query_sequence or ""), record.query_qualities
    qualities = bytes(quality + 33 for quality in qualities) if qualities else None
    tags = "".join(f"\t{tag}" for tag in record.to_string().split("\t")[11:]) + "\t"
    tags = FLOAT_TAG.sub(exact, OLD_ALIGNMENT.sub("", tags))
    if record.is_reverse:
        bases, qualities = bases.translate(COMPLEMENT)[::-1], qualities and qualities[::-1]
        tags = BASE_TAG.sub(turned, tags)
    return re.sub(r"(?<=.)/\d$", "", record.query_name), tags[1:], bases, qualities, record.is_qcfail


def plain_reads(path):
    with pysam.AlignmentFile(path, check_sq=False) as file:
        return [plain_read(record) for record in file.fetch(until_eof=True) if not record.flag & 0x900]
