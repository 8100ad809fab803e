"""Random alignments and known sites for recalibration, and reading its table."""

import random
import re
from collections import Counter
from types import SimpleNamespace

import pysam
from support.odd_records import aligned_bases, write_shard
from support.samples import fasta, random_bases

UNITS = {"a": "cell 1", "b": "b", "c": "cell 1", "d": "empty"}  # by the groups' IDs
COLUMNS = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
GROUP = ["-R", r"@RG\tID:a\tSM:s\tPL:ILLUMINA"]


def vcf_text(genome, sites, has_contigs=True):
    """Sites of more than 30 bases have an END."""
    lines = ["##fileformat=VCFv4.2\n", '##INFO=<ID=END,Number=1,Type=Integer,Description="Its end">\n']
    lines += ['##INFO=<ID=CIEND,Number=1,Type=Integer,Description="Not its end">\n']
    lines += [f"##contig=<ID={name},length={len(bases)}>\n" for name, bases in genome.items()] * has_contigs
    lines.append(COLUMNS)
    for name, start, end in sites:
        alleles, info = (
            ("A\t<DEL>", f"CIEND=1;END={end}")
            if end > start + 30
            else (f"{'A' * (end - start)}\tC,G", "CIEND=9999")
        )
        lines.append(f"{name}\t{start + 1}\t.\t{alleles}\t.\t.\t{info}\n")
    return "".join(lines)


def as_bcf(folder, text, mode="wb"):
    (folder / "source.vcf").write_text(text)
    with (
        pysam.VariantFile(folder / "source.vcf") as source,
        pysam.VariantFile(str(folder / "made.bcf"), mode, header=source.header) as made,
    ):
        for record in source:
            made.write(record)
    return (folder / "made.bcf").read_bytes()


def random_sites(rng, genome, count):
    places = [(name, rng.randrange(len(genome[name]))) for name in rng.choices(list(genome), k=count)]
    sizes = rng.choices([1, 2, 3, 9, 70], [40, 12, 6, 3, 1], k=count)
    return [
        (name, at, min(at + size, len(genome[name]))) for (name, at), size in zip(places, sizes, strict=True)
    ]


def random_record(rng, header, genome, contig, start, longest):
    record, cigar = pysam.AlignedSegment(header), [(0, rng.randint(1, longest))]
    for _ in range(rng.choice([0, 0, 1, 2, 4])):
        cigar += [(rng.choice([1, 2]), rng.choice([1, 1, 2, 5])), (0, rng.choice([1, 2, 9, 30]))]
    ends = [[(kind, rng.randint(1, 6)) for kind in (5, 4, 1) if rng.random() < 0.15] for _ in "lr"]
    record.cigartuples = cigar = [*ends[0], *cigar, *ends[1][::-1]]
    span = sum(size for kind, size in cigar if kind in (0, 2))
    record.reference_name, record.reference_start = contig, min(max(start, 0), len(genome[contig]) - span)
    record.mapping_quality = rng.choices([60, 1, 0, 255], [20, 1, 1, 1])[0]
    record.query_sequence = bases = aligned_bases(rng, genome[contig], record.reference_start, cigar)
    qualities = rng.choices([37, 25, 6, 5, 2, 93], [20, 6, 2, 1, 2, 1], k=len(bases))
    for at in [*range(rng.choice([0, 0, 1, 8])), *range(-rng.choice([0, 0, 1, 8]), 0)]:
        qualities[at % len(bases)] = rng.choice([2, 2, 2, 0, 3])
    if rng.random() < 0.98:
        record.query_qualities = qualities
    return record


def random_template(rng, header, genome, number, longest):
    """Mates that often overlap or run past each other, with any flags, and some records besides."""
    contig = rng.choice(list(genome))
    start = rng.randint(-20, len(genome[contig]))
    starts = [start, start + rng.choice([-30, -5, -1, 0, 1, 5, 90])][: 1 + (rng.random() < 0.9)]
    mates = [random_record(rng, header, genome, contig, at, longest) for at in starts]
    for own, flag in zip(
        mates, rng.choice([(0, 16)] * 8 + [(16, 0), (0, 0), (16, 16), (0, 20)]), strict=False
    ):
        own.flag = flag | rng.choices([0, 0x200, 0x400], [30, 1, 1])[0]
    if len(mates) == 2:
        size = rng.choice([1] * 9 + [0, -1]) * ((mates[1].reference_end or start) - mates[0].reference_start)
        for own, mate, length in (*mates, size), (*mates[::-1], -size):
            own.next_reference_name, own.next_reference_start = contig, mate.reference_start
            own.flag, own.template_length = own.flag | 1 | 8 * mate.is_unmapped | 32 * mate.is_reverse, length
        rng.shuffle(mates)
        mates[0].is_read1 = mates[1].is_read2 = True
    if rng.random() < 0.1 and mates[-1].query_length > 60:
        mates.append(other := random_record(rng, header, genome, contig, start + 50, 1))
        other.flag = mates[-2].flag & ~4 | rng.choice([0x100, 0x800])
    tags = [
        ("RG", rng.choice("abc" * 20 + "d")),
        *rng.sample([("BI", "x"), ("BD", "yy"), ("OQ", "z"), ("XS", 1)], rng.choice([0, 0, 0, 2])),
    ]
    for own in mates:
        own.query_name, own.mapping_quality = f"t{number}", own.mapping_quality * (tags[0][1] != "d")
        own.set_tags(rng.sample(tags, len(tags)))
    return [own for own in mates if not own.flag & 0x900 or own.query_length <= mates[0].query_length]


def random_shard(folder, seed, templates=500, longest=70):
    """Write a genome with gaps, known sites of it, and a shard. Return their paths and contents."""
    rng = random.Random(seed)
    pieces = [random_bases(rng, 90) for _ in range(9)] + ["N" * 5, "R", "acgt"]
    genome = {name: "".join(rng.choices(pieces, k=30)) + random_bases(rng, longest + 200) for name in "zyx"}
    lines = [f"@SQ\tSN:{name}\tLN:{len(genome[name])}\n" for name in sorted(genome)]
    lines += [
        f"@RG\tID:{name}\tSM:s\tPL:ILLUMINA" + f"\tPU:{unit}" * (name != unit) + "\n"
        for name, unit in UNITS.items()
    ]
    header = pysam.AlignmentHeader.from_text(text := "".join(["@HD\tVN:1.6\n", *lines]))
    records = [
        own for number in range(templates) for own in random_template(rng, header, genome, number, longest)
    ]
    made = SimpleNamespace(genome=genome, sites=random_sites(rng, genome, 500))
    made.fasta, made.path, made.vcf = folder / "ref.fa", folder / "shard.bam", folder / "sites.vcf"
    made.fasta.write_bytes(fasta(genome))
    made.vcf.write_text(vcf_text(genome, made.sites))
    write_shard(made.path, text, records)
    return made


def tables_in(text):
    """Each table's rows. As in GATK, a line is cut where the names of the columns start."""
    tables = {}
    for table in text.removeprefix("#:GATKReport.v1.1:5\n").removesuffix("\n\n").split("\n\n"):
        shape, title, names, *lines = table.split("\n")
        starts = [found.start() for found in re.finditer(r"\S+", names)]
        assert shape.startswith(f"#:GATKTable:{len(starts)}:{len(lines)}:")
        cuts = list(zip(starts, [*starts[1:], None], strict=True))
        tables[title.split(":")[2]] = [[line[first:stop].strip() for first, stop in cuts] for line in lines]
    return tables


def counts_in(path):
    """The bases and the errors of a table, as the plain version gives them."""
    tables, bases, errors = tables_in(path.read_text()), Counter(), Counter()
    for rows, width in (tables["RecalTable1"], 2), (tables["RecalTable2"], 3):
        for row in rows:
            key = row[0], int(row[1]), *row[2:width]
            bases[key], errors[key] = int(row[-2]), float(row[-1])
    return bases, +errors
