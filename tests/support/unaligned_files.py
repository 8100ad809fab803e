"""Unaligned BAM and CRAM files, written by pysam."""

import pysam

FIRST, SECOND, UNMAPPED, REVERSE = 77, 141, 4, 16
HEADER = "@HD\tVN:1.6\n@RG\tID:a\tSM:one\n@RG\tID:b\tSM:one\n@PG\tID:maker\n@CO\ta remark\n"
FORMATS = {"bam": "wb", "cram": "wc"}


def record(name, flag=UNMAPPED, bases="ACGT", qualities=None, *tags):
    qualities = qualities or "I" * len(bases)
    return "\t".join([name, str(flag), "*", "0", "0", "*", "*", "0", "0", bases, qualities, *tags])


def written(path, records, header=HEADER, **settings):
    header = pysam.AlignmentHeader.from_text(header)
    with pysam.AlignmentFile(path, FORMATS[path.suffix[1:]], header=header, **settings) as file:
        for one in records:
            file.write(pysam.AlignedSegment.fromstring(one, header) if isinstance(one, str) else one)
    return path
