import gzip
import json
import random
from collections import Counter

import pysam
import pytest
from support.running import map_to, refusal, rows, sphyra
from support.samples import fasta, reverse_complement

from index.fasta import read_genome
from kernelkit.host.errors import InputError
from mapper.evaluate.compare import compare_files
from mapper.evaluate.provenance import window_of
from mapper.formats.gzip import bgzf
from mapper.formats.sam import reader


@pytest.fixture(scope="module")
def original(tmp_path_factory, sample):
    path = tmp_path_factory.mktemp("compare") / "a.sam"
    map_to(sample.prefix, sample.reads, path, device="cpu")
    return path


def header_lines(path):
    return [line for line in path.read_text().splitlines() if line.startswith("@")]


def saved(path, header, records):
    path.write_text("\n".join([*header, *map("\t".join, records), ""]))
    return path


def as_format(path, suffix, reference=None):
    out = path.with_suffix(suffix)
    pysam.view("-o", str(out), *(["-T", str(reference)] if reference else []), str(path), catch_stdout=False)
    return out


def kinds(comparison):
    return {kind.name: sum(kind.by_band) for kind in comparison.kinds}


def with_column(column, change):
    return lambda record: [*record[:column], str(change(record[column])), *record[column + 1 :]]


CHANGES = {
    "mapped in one only": with_column(1, lambda flag: int(flag) | 4),
    "position": with_column(3, lambda position: int(position) + 1),
    "strand": with_column(1, lambda flag: int(flag) ^ 16),
    "CIGAR": with_column(5, lambda _: "1S99M"),
    "MAPQ": with_column(4, lambda _: 7),
    "flags": with_column(1, lambda flag: int(flag) ^ 2),
    "mate fields": with_column(8, lambda length: int(length) + 1),
    "bases or qualities": with_column(10, lambda _: "*"),
    "tag NM": with_column(11, lambda _: "NM:i:300"),
    "tag MD": lambda record: record[:12] + record[13:],
    "tag zz": lambda record: [*record, "zz:B:s,1,2"],
    "missing from B": lambda _: None,
}


@pytest.mark.parametrize("order", ["input", "shuffled"])
def test_each_difference_is_counted_under_its_kind(tmp_path, original, monkeypatch, order):
    monkeypatch.setattr(reader, "BLOCK_BYTES", 999)
    records = rows(original.read_text())
    plain = iter(
        n
        for n, r in enumerate(records)
        if r[4:6] == ["60", "100M"] and "SA:Z" not in "".join(r) and int(r[1]) < 256
    )
    expected = {
        kind: times
        for times, kind in enumerate(CHANGES, 1)
        if order == "shuffled" or kind != "missing from B"
    }
    for kind, times in expected.items():
        for _ in range(times):
            number = next(plain)
            records[number] = CHANGES[kind](records[number])
    split = next(number for number, record in enumerate(records) if record and int(record[1]) & 0x800)
    records[split], expected["non-primary records"] = CHANGES["position"](records[split]), 1
    records = [record for record in records if record]
    if order == "shuffled":
        records.append(["extra", *records[0][1:]])
        expected["missing from A"] = 1
        random.Random(1).shuffle(records)
    comparison = compare_files(original, saved(tmp_path / "b.sam", header_lines(original), records))
    assert kinds(comparison) == expected
    assert comparison.reads == 3000 + (order == "shuffled")
    for kind in comparison.kinds:
        assert len(kind.examples) == min(expected[kind.name], 3)
        assert all([r.to_string() for r in a] != [r.to_string() for r in b] for a, b in kind.examples)
        assert kind.name not in CHANGES or kind.by_band == [0, 0, 0, 0, expected[kind.name]]


def test_what_does_not_count(tmp_path, original):
    """MQ, and the order of tags, of @SQ lines and of a read's records."""
    records = [
        [*record[:11], *(tag for tag in record[:10:-1] if tag[:2] != "MQ")]
        for record in rows(original.read_text())
    ]
    for number, record in enumerate(records):
        if int(record[1]) & 0x800:
            records[number - 1 : number + 1] = record, records[number - 1]
    comparison = compare_files(original, saved(tmp_path / "b.sam", header_lines(original)[:0:-1], records))
    assert comparison.agreement == 100
    primaries = (record for record in records if int(record[1]) < 256)
    bands = Counter(sum(int(record[4]) >= least for least in (1, 10, 30, 60)) for record in primaries)
    assert comparison.identical == [bands[band] for band in range(5)]


def test_formats_and_sort_orders_mix(tmp_path, original, sample):
    by_position = tmp_path / "sorted.bam"
    pysam.sort("-o", str(by_position), str(original))
    (tmp_path / "filled.fa").write_bytes(filled_reference(sample))
    cram = as_format(by_position, ".cram", tmp_path / "filled.fa")
    for a, b in [
        (original, as_format(original, ".bam")),
        (by_position, original),
        (by_position, by_position),
        (cram, original),
    ]:
        comparison = compare_files(a, b, tmp_path / "filled.fa")
        assert (comparison.reads, kinds(comparison)) == (3000, {})


def filled_reference(sample):
    """CRAM derives MD and NM from its reference, so that must have the index's bases in place of N."""
    genome = read_genome(sample.prefix)
    text = "".join("ACGT"[code] for code in genome.codes)
    return fasta({contig.name: text[contig.start :][: contig.length] for contig in genome.contigs})


def test_an_integer_tag_counts_in_any_width(tmp_path, original):
    with (
        pysam.AlignmentFile(original) as source,
        pysam.AlignmentFile(tmp_path / "b.bam", "wb", template=source) as wide,
    ):
        for record in source:
            record.set_tag("AS", record.get_tag("AS"), "i")
            wide.write(record)
    assert compare_files(original, tmp_path / "b.bam").agreement == 100


@pytest.mark.slow
def test_damaged_records_give_a_result_or_a_message(tmp_path, original, monkeypatch):
    monkeypatch.setenv("SPHYRA_CHECK_BOUNDS", "1")
    small = as_format(
        saved(tmp_path / "a.sam", header_lines(original), rows(original.read_text())[:2]), ".bam"
    )
    data, rng, outcomes = gzip.decompress(small.read_bytes()), random.Random(1), set()
    for _ in range(40):
        at = len(data) - rng.randint(1, 120 if rng.random() < 0.5 else 500)
        changed = data[:at] + bytes([data[at] ^ rng.randint(1, 255)]) + data[at + 1 :]
        (tmp_path / "b.bam").write_bytes(bgzf.compress(memoryview(changed)) + bgzf.END_OF_FILE)
        try:
            outcomes.add(compare_files(small, tmp_path / "b.bam").reads)
        except InputError as error:
            outcomes.add("b.bam" in str(error) and "named")
    assert {2, "named"} <= outcomes <= {2, 3, "named"}


def test_the_command_reports_and_sets_its_status(tmp_path, original):
    records = rows(original.read_text())
    records[0] = CHANGES["tag zz"](records[0])
    other = saved(
        tmp_path / "b.sam",
        [*header_lines(original)[:-1], "@PG\tID:bwa\tPN:bwa\tCL:bwa mem -t 8 ref r.fq"],
        records,
    )
    done = sphyra("compare", original, other, "--min-agreement", 99.9)
    assert done.returncode == 0
    assert done.stdout.startswith("2,999 of 3,000 reads (99.9667%) have identical records.")
    assert "zz:B:s,1,2" in done.stdout
    assert "different -K windows, of 100,000,000 and 80,000,000" in done.stderr
    done = sphyra("compare", original, "-", "--json", "--min-agreement", 99.99, input=other.read_text())
    report = json.loads(done.stdout)
    assert done.returncode == 1
    assert (report["reads"], report["identical"], list(report["differences"])) == (3000, 2999, ["tag zz"])
    assert report["differences"]["tag zz"]["examples"][0]["b"] == ["\t".join(records[0])]


def test_unusable_files_are_named(tmp_path, original, sample):
    (tmp_path / "cut.bam").write_bytes(as_format(original, ".bam").read_bytes()[:-100])
    (tmp_path / "cut.sam").write_bytes(original.read_bytes()[:-150])
    (tmp_path / "words.txt").write_text("not alignments\n")
    for name in ("absent.sam", "cut.bam", "cut.sam", "words.txt"):
        assert name in refusal("compare", original, tmp_path / name)
    assert "two files" in refusal("compare", original)
    assert "gives no origin" in refusal("compare", "--truth", original)


@pytest.mark.parametrize(
    ("program", "command", "window"),
    [
        ("bwa", "bwa mem ref r", 10**7),
        ("bwa", "/opt/bwa mem -Mt16 ref r-K5", 16 * 10**7),
        ("bwa", "bwa mem -t 4 -YK 5000 ref r", 5000),
        ("bwa", "bwa mem -K 100M ref r", 100),
        ("bwa", "bwa samse ref r.sai r", None),
        ("sphyra", "sphyra map -t 4 ref r", 10**8),
        ("sphyra", "sphyra map ref r --window=1.5M", 1_500_000),
        ("bowtie2", "bowtie2 -K 5", None),
    ],
)
def test_the_window_is_read_from_the_program_line(program, command, window):
    assert (
        window_of(
            f"@PG\tID:x\tPN:{program}\tCL:{command}\n@PG\tID:samtools\tPN:samtools\tCL:samtools sort -t 5\n"
        )
        == window
    )


def simulated(prefix, reference, *options):
    assert sphyra("simulate", reference, "-o", prefix, *options).returncode == 0
    return [
        gzip.decompress(prefix.with_name(f"{prefix.name}_{mate}.fq.gz").read_bytes()).decode().split("\n")
        for mate in (1, 2)
    ]


def test_simulated_reads_come_from_where_their_names_say(tmp_path, sample):
    options = "-n", 500, "-l", 75, "--substitution-rate", 0, "--indel-rate", 0
    one, two = simulated(tmp_path / "a", sample.prefix, *options)
    assert len(one) == 2001
    assert one[::4] == two[::4]
    for name, first, second in zip(one[:-1:4], one[1::4], two[1::4], strict=True):
        contig, start, end = map(int, name.split(":")[2:])
        fragment = sample.genome[f"contig{contig}"][start - 1 : end]
        assert set(fragment) <= set("ACGT")
        assert sorted([first, second]) == sorted([fragment[:75], reverse_complement(fragment)[:75]])
    assert simulated(tmp_path / "b", sample.prefix, *options) == [one, two]
    assert simulated(tmp_path / "c", sample.prefix, *options, "--seed", 2) != [one, two]


def test_truth_counts_wrong_placements_by_mapq(tmp_path):
    def record(flag, contig, position, mapq, cigar):
        return [
            "sim:0:1:1001:1400",
            str(flag),
            contig,
            str(position),
            str(mapq),
            cigar,
            "*",
            "0",
            "0",
            "*",
            "*",
        ]

    right = [
        record(0, "b", 1001, 60, "100M"),
        record(0, "b", 1041, 5, "40S60M"),
        record(16, "b", 1301, 0, "60M40S"),
    ]
    wrong = [
        record(0, "a", 1001, 60, "100M"),
        record(16, "b", 1001, 0, "100M"),
        record(0, "b", 1101, 0, "100M"),
    ]
    ignored = [record(4, "*", 0, 0, "*"), record(2048, "a", 1, 60, "100M")]
    path = saved(tmp_path / "a.sam", ["@SQ\tSN:a\tLN:5000", "@SQ\tSN:b\tLN:5000"], right + wrong + ignored)
    report = json.loads(sphyra("compare", "--truth", path, "--json").stdout)
    assert (report["reads"], report["right"], report["unmapped"]) == (7, 3, 1)
    assert report["wrong_by_mapq"] == {"0": 2, "1-9": 0, "10-29": 0, "30-59": 0, "60+": 1}
