"""bwa-meth's rules around the real bwa, and MethylDackel's in a plain pileup."""

import re
import subprocess
from collections import Counter, defaultdict

from support.running import bwa_records
from support.samples import fasta, fastq, reverse_complement

SETTINGS = ["-T", "40", "-B", "2", "-L", "10", "-U", "100", "-M"]


def bwa_meth_index(genome, reference):
    """Convert the genome, whose keys are whole titles, and have bwa index it where bwa-meth would."""
    strands = {"r": "GA", "f": "CT"}
    both = {
        letter + title.strip(): bases.upper().replace(*change)
        for title, bases in genome.items()
        for letter, change in strands.items()
    }
    (path := reference.with_name(f"{reference.name}.bwameth.c2t")).write_bytes(fasta(both))
    subprocess.run(["bwa", "index", path], capture_output=True, check=True)
    return path


def restored(record, bases, qualities, change):
    clips = [int(size or 0) for size in re.fullmatch(r"(?:(\d+)H)?.*?(?:(\d+)H)?", record[5]).groups()]
    is_reverse, tags = int(record[1]) & 16, [f"YC:Z:{change}"]
    shown = reverse_complement(bases) if is_reverse else bases, qualities[:: -1 if is_reverse else 1]
    contig, mate_contig = (name if name in "*=" else name[1:] for name in (record[2], record[6]))
    tags += [f"YD:Z:{record[2][0]}"] * (not int(record[1]) & 4)
    own = [
        re.sub(r"(?<=[:;])[fr](?=[^,]*,[-+0-9])", "", tag) if tag[:2] in ("SA", "XA") else tag
        for tag in record[11:]
    ]
    return [
        *(
            *record[:2],
            contig,
            *record[3:6],
            "=" if mate_contig == contig != "*" else mate_contig,
            *record[7:9],
        ),
        *(text[clips[0] : len(text) - clips[1]] for text in shown),
        *own,
        *tags,
    ]


def bwa_meth_records(index, pairs, mates, folder, options=(), is_pbat=False, keeps_chimeras=False):
    """The records of the first `mates` reads of each pair."""
    changes = ["CT", "GA"][:: -1 if is_pbat else 1]
    paths = [folder / f"converted{mate}.fq" for mate in range(mates)]
    for mate, path in enumerate(paths):
        path.write_bytes(fastq((pair[0], pair[mate + 1].replace(*changes[mate])) for pair in pairs))
    by_name, templates = {pair[0]: pair[1:] for pair in pairs}, defaultdict(list)
    for record in bwa_records(*SETTINGS, *options, index, *paths):
        mate = int(record[1]) >> 7 & 1
        bases = by_name[record[0]][mate]
        record = restored(record, bases, fastq([("", bases)]).decode().split("\n")[3], changes[mate])
        longest = max(map(int, re.findall(r"(\d+)M", record[5])), default=len(bases))
        if longest < 0.44 * len(bases) and not keeps_chimeras:
            record[1], record[4] = str(int(record[1]) | 0x200), str(min(int(record[4]), 1))
        templates[record[0]].append(record)
    for records in templates.values():
        for record in records if any(int(own[1]) & 0x200 for own in records) else ():
            record[1] = str(int(record[1]) & ~2 | 0x200)
    return [record for records in templates.values() for record in records]


def is_of_top(record):
    return (record.get_tag("YC") == "CT") != record.is_reverse


def context_of(bases, position, is_top):
    window = (
        bases[position : position + 3]
        if is_top
        else reverse_complement(bases[max(position - 2, 0) : position + 1])
    )
    return (
        None if window[:1] != "C" else "CpG" if window[1:2] == "G" else "CHG" if window[2:] == "G" else "CHH"
    )


def bases_of(record, options):
    """The base, quality and cycle at each position, and whether the options ignore it."""
    mate, length, found = int(record.is_read2), record.query_length, {}
    letters, qualities = record.query_sequence, record.query_qualities or [255] * length
    for at, position in record.get_aligned_pairs(matches_only=True):
        cycle = length - 1 - at if record.is_reverse else at
        is_ignored = cycle < options.ignore_front[mate] or length - cycle <= options.ignore_tail[mate]
        found[position] = [letters[at], qualities[at], cycle, is_ignored]
    return found


def settle_overlap(first, second):
    for position in first.keys() & second.keys():
        one, other = first[position], second[position]
        if one[3] or other[3]:
            continue
        better, worse = (one, other) if one[1] > other[1] else (other, one)
        better[1] = int(better[1] + 0.2 * better[1]) if one[0] == other[0] else better[1] - worse[1]
        worse[1] = 0


def pile_up(records, genome, options):
    """Count calls by (context, contig, position, is methylated), and by (mate, context, cycle, the same)."""
    calls, bias, templates = Counter(), Counter(), defaultdict(list)
    genome = {name: bases.upper() for name, bases in genome.items()}

    def seen(record, found):
        states = "CT" if is_of_top(record) else "GA"
        for position, (base, quality, cycle, is_ignored) in found.items():
            context = context_of(genome[record.reference_name], position, is_of_top(record))
            if context and base in states and quality >= options.call_quality:
                yield context, position, cycle, is_ignored, base == states[0]

    for record in records:
        is_sound = not record.is_paired or (record.is_proper_pair and not record.mate_is_unmapped)
        if is_sound and not record.flag & 0xF04 and record.mapping_quality >= options.call_mapq:
            templates[record.query_name].append((record, found := bases_of(record, options)))
            if record.reference_name != options.control_contig:
                bias.update((record.is_read2, own[0], own[2], own[4]) for own in seen(record, found))
    for mates in templates.values():
        if len(mates) == 2 and is_of_top(mates[0][0]) == is_of_top(mates[1][0]):
            settle_overlap(mates[0][1], mates[1][1])
        for record, found in mates:
            calls.update(
                (own[0], record.reference_name, own[1], own[4]) for own in seen(record, found) if not own[3]
            )
    return calls, bias


def bedgraph_rows(calls, genome, contigs, context, merges):
    width, sites = {"CpG": 2, "CHG": 3}.get(context, 1) if merges else 1, defaultdict(Counter)
    for (own, name, position, is_methylated), count in calls.items():
        if own == context:
            start = position - (width - 1) * (genome[name][position] in "Gg")
            sites[contigs.index(name), start][is_methylated] += count
    return [
        [
            contigs[contig],
            *map(str, (start, start + width, int(100.0 * own[True] / own.total()), own[True], own[False])),
        ]
        for (contig, start), own in sorted(sites.items())
    ]
