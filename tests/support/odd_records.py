"""Valid records of every kind, many of which no mapper writes, in a shard that `merge` takes."""

import gzip
import json
import random
from array import array
from types import SimpleNamespace

import pysam
from support.samples import fasta, random_bases

from mapper.engine.resources import Resources
from mapper.formats.sam.writers import bam_header
from mapper.output.options import OutputOptions
from mapper.shards.merge import merge_shards

INTEGERS = {"c": (-128, 127), "C": (0, 255), "s": (-(2**15), 2**15 - 1), "S": (0, 2**16 - 1)}
INTEGERS |= {"i": (-(2**31), 2**31 - 1), "I": (0, 2**32 - 1)}
ARRAY_CODES = dict(zip("cCsSiI", "bBhHiI", strict=True))
GROUPS = "b", "a", "lane 3"


def odd_genome(rng):
    """Two contigs with gaps, ambiguous letters and lower case, between many small ones."""

    def contig(length):
        pieces = [random_bases(rng, 300), random_bases(rng, 99).lower(), "N" * 30, "n", "R", "YYk"]
        text = "".join(rng.choices(pieces, [6, 2, 1, 1, 1, 1], k=length // 20)) + random_bases(rng, length)
        return text[:length]

    lengths = [rng.randint(1, 400) for _ in range(300)]
    lengths[100], lengths[299] = 30_000, 9_000
    return {f"c{number}": contig(length) for number, length in enumerate(lengths)}


def odd_tags(rng):
    kind, (low, high) = rng.choice(list(INTEGERS.items()))
    numbers = [rng.choice([low, high, rng.randint(low, high)]) for _ in range(rng.choice([1, 2, 200]))]
    tags = [
        ("XI", numbers[0], kind),
        ("XB", array(ARRAY_CODES[kind], numbers), None),
        ("XG", array("f", [0.5, -3]), None),
        ("XF", rng.randint(-999, 999) / 8, "f"),
        ("XC", rng.choice("!A~"), "A"),
        ("XH", "1AE3"[: 2 * rng.randint(1, 2)], "H"),
        ("XZ", "".join(rng.choices("ACGT019: ~z", k=rng.choice([0, 1, 30, 400]))), "Z"),
    ]
    group = [("RG", rng.choice(GROUPS), "Z")] * (rng.random() < 0.9)
    return rng.sample([*tags, *group], rng.randint(0, 7)) if rng.random() < 0.3 else group


def odd_cigar(rng):
    inner = [(0, rng.choice([1, 15, 16, 17, 33, 100]))]
    for _ in range(rng.choice([0, 0, 0, 1, 3])):
        inner += [(rng.choice([1, 1, 2, 2, 3, 6]), rng.choice([1, 2, 7, 200])), (0, rng.randint(1, 40))]
    ends = [[(kind, rng.randint(1, 20)) for kind in (5, 4) if rng.random() < 0.15] for _ in "lr"]
    return [*ends[0], *inner, *ends[1][::-1]]


def aligned_bases(rng, text, at, cigar):
    bases, rate = "", rng.choice([0, 0.02, 0.5])
    for kind, size in cigar:
        if kind == 0:
            own = text[at : at + size].upper().ljust(size, "A")
            bases += "".join(rng.choice("ACGTACGTNNRW") if rng.random() < rate else base for base in own)
        bases += random_bases(rng, size * (kind in (1, 4)))
        at += size * (kind in (0, 2, 3))
    return bases


def odd_record(rng, header, genome, name, flag, place):
    """A record at a contig and position. It may reach past the contig's end, and may lack qualities."""
    record, tags = pysam.AlignedSegment(header), odd_tags(rng)
    record.query_name, record.flag = name, flag
    if place:
        record.reference_name, record.reference_start = place
    bases = "".join(rng.choices("ACGTN", k=rng.choice([0, 1, 50, 151])))
    if not flag & 4:
        record.cigartuples, record.mapping_quality = odd_cigar(rng), rng.choice([0, 60, 60, 200])
        bases = aligned_bases(rng, genome[place[0]], place[1], record.cigartuples)
        tags += [("NM", rng.randrange(3), "C"), ("MD", str(rng.randrange(99)), "Z")]
    if bases and not (flag & 0x100 and rng.random() < 0.5):
        record.query_sequence = bases
        if rng.random() < 0.95:
            record.query_qualities = rng.choices(rng.choice([[37, 37, 37, 11], range(94)]), k=len(bases))
    for tag in tags:
        record.set_tag(*tag)
    return record


def odd_template(rng, header, genome, number):
    def somewhere():
        contig = rng.choice(["c100", "c100", "c299", f"c{rng.randrange(len(genome))}"])
        return contig, rng.randrange(len(genome[contig]))

    name, first = rng.choice([f"M:7:{number}", f"{number}", f"{number}~".ljust(254, "x")]), somewhere()
    if rng.random() < 0.1:
        flag = rng.choice([0, 16, 4])
        return [odd_record(rng, header, genome, name, flag, None if flag == 4 else first)]
    near = first[0], min(first[1] + rng.choice([0, 0, 5, 200]), len(genome[first[0]]) - 1)
    flags = rng.choice([(0, 16)] * 6 + [(16, 0), (0, 0), (16, 16), (0, 4), (4, 4)])
    places = {(4, 4): (None, None), (0, 4): (first, first)}.get(
        flags, (first, rng.choice([near] * 5 + [somewhere()]))
    )
    mates = [
        odd_record(rng, header, genome, name, 1 | flag, place)
        for flag, place in zip(flags, places, strict=True)
    ]
    if 4 not in flags and places[0][0] == places[1][0]:
        length = mates[1].reference_end - mates[0].reference_start + (rng.random() < 0.1)
        mates[0].template_length, mates[1].template_length = length, -length
    rng.shuffle(mates)
    records = []
    for own, mate, role in (*mates, 0x40), (*mates[::-1], 0x80):
        own.flag |= role | 8 * mate.is_unmapped | 32 * mate.is_reverse
        own.next_reference_id, own.next_reference_start = mate.reference_id, mate.reference_start
        records.append(own)
        if rng.random() < 0.1:
            flag = own.flag & ~4 | rng.choice([0x100, 0x800])
            records.append(other := odd_record(rng, header, genome, name, flag, somewhere()))
            other.next_reference_id, other.next_reference_start = mate.reference_id, mate.reference_start
    return records


def stored_records(path):
    """The bytes of a BAM file's records."""
    with pysam.AlignmentFile(path) as file:
        return gzip.decompress(path.read_bytes())[len(bam_header(file.header)) :]


def write_shard(path, text, records, **fields):
    def write(note):
        with pysam.AlignmentFile(path, "wb", header=pysam.AlignmentHeader.from_text(text + note)) as file:
            for record in records:
                file.write(record)

    write("")
    windows, size = [sum(not record.flag & 0x900 for record in records)], len(stored_records(path))
    note = {"format": 1, "number": 1, "shards": 1, "setup": "", "reads": "", "windows": windows, "size": size}
    write(f"@CO\tsphyra-shard {json.dumps(note | fields)}\n")


def odd_shard(folder, seed, templates):
    """Write the genome and the shard. Return their paths and their contents."""
    rng = random.Random(seed)
    genome = odd_genome(rng)
    lines = [f"@SQ\tSN:{name}\tLN:{len(bases)}\n" for name, bases in genome.items()]
    text = "".join(["@HD\tVN:1.6\n", *lines[::-1], *(f"@RG\tID:{name}\tSM:s\n" for name in GROUPS)])
    header = pysam.AlignmentHeader.from_text(text)
    records = [record for number in range(templates) for record in odd_template(rng, header, genome, number)]
    (folder / "odd.fa").write_bytes(fasta(genome))
    write_shard(folder / "odd.bam", text, records)
    return SimpleNamespace(
        fasta=folder / "odd.fa", path=folder / "odd.bam", genome=genome, text=text, records=records
    )


def merge_to(output, shard, device="cpu", batch_bytes=500_000, **options):
    resources = Resources(device, 2, limits={"batch_bytes": batch_bytes})
    merge_shards([shard], OutputOptions(output, **options), resources)
    return output
