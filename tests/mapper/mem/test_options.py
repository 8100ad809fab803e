"""Options whose meaning is Sphyra's own, or that a comparison with bwa does not show."""

import gzip
import re
from dataclasses import fields

import pysam
import pytest
from support.running import (
    ROOT,
    bwa_records,
    map_to,
    mapped,
    refusal,
    rows,
    sphyra,
    sphyra_records,
    without_mq,
)
from support.samples import fastq

from kernelkit.host.errors import InputError
from mapper.mem.option_rules import PAIRED_FIELDS
from mapper.mem.option_table import PANELS
from mapper.mem.options import Options

BWA_LETTERS = "u51qpaMCSPVYjkcvsrtRABOEUwLdTQDmINofWxGhyKXHz"


def test_the_help_groups_every_letter_of_bwa_with_a_long_name():
    text = sphyra("map", "--help", env={"COLUMNS": "200"}).stdout
    named = re.findall(r"--[a-z-]{3,} +-(\w)(?:,-(\w))?", text)
    assert sorted("".join(letter for letters in named for letter in letters)) == sorted(BWA_LETTERS)
    assert all(panel in text for panel in PANELS)


def test_the_manual_lists_every_rule():
    manual = (ROOT / "docs" / "coming-from-bwa.md").read_text()
    for rule in (rule for rules in PANELS.values() for rule in rules):
        letter = f" `-{rule.letter}`" * len(rule.letter)
        assert f"|{letter} | `--{rule.name.replace('_', '-')}` |" in manual


def test_every_field_can_be_set():
    reachable = {
        field
        for rules in PANELS.values()
        for rule in rules
        for field in PAIRED_FIELDS.get(rule.name, [rule.name])
    }
    assert all(
        field.name in reachable or field.name.startswith(("insert_", "window_")) for field in fields(Options)
    )


def test_long_names_clusters_and_attached_values_agree(sample):
    files = sample.prefix, *sample.reads
    expected = sphyra_records("-S", "-P", "-5", "-k", "15", "-O", "4,8", *files)
    assert expected != sphyra_records(*files)
    assert sphyra_records(*files, "-SP5k15", "-O4:8") == expected
    assert (
        sphyra_records(
            *files,
            "--skip-rescue",
            "--skip-pairing",
            "--five-prime-primary",
            "--min-seed-length=15",
            "--gap-open",
            "4,8",
        )
        == expected
    )


def test_the_xa_ratio_sets_the_score_that_a_listed_hit_needs(sample):
    def listing(*options):
        records = sphyra_records("-h", 10_000, *options, sample.prefix, sample.reads[0])
        scores = [[int(tag[5:]) for tag in record[11:] if tag[:2] in ("AS", "XS")] for record in records]
        return [
            (rival / best, record[-1][:2] == "XA")
            for record, (best, rival) in zip(records, scores, strict=True)
            if rival
        ]

    assert listing() == listing("-z", 0.8)
    for ratio in (0.5, 0.75, 1):
        assert all(listed == (share >= ratio) for share, listed in listing("-z", ratio))
    assert len({listed for _, listed in listing("-z", 0.75)}) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-x pacbio", "long-read mapper"),
        ("-x ont2d", "minimap2"),
        ("-x other", "not a preset"),
        ("-k 0", "from 1 to"),
        ("-k 19x", "not a whole number"),
        ("-E 0", "from 1 to"),
        ("-O 1,2,3", "INT,INT"),
        ("-K lots", "100M"),
        ("-I 300,30,100,200", "min ≤ max"),
        ("-A 40", "scales -B to 160"),
        ("-p", "interleaved"),
        ("-Z", "No such option"),
    ],
)
def test_a_bad_value_is_refused(sample, options, message):
    assert message in refusal("map", *options.split(), sample.prefix, *sample.reads)


def test_verbosity(sample):
    quiet, detailed = (sphyra("map", "-v", level, sample.prefix, *sample.reads).stderr for level in (1, 4))
    assert quiet == ""
    assert re.search(r"insert sizes of 1500 pairs: FR \d", detailed)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"block_bytes": 100},
        {"limits": {"batch_bytes": 1}},
        {"limits": {"seeds": 500}},
        {"block_bytes": 900, "limits": {"batch_bytes": 1, "held_bytes": 0}},
    ],
    ids=str,
)
def test_interleaved_mates_stay_together_across_every_boundary(tmp_path, sample, device_name, settings):
    reads = [
        (name, one)
        for number, (name, *mates) in enumerate(sample.pairs[:150])
        for one in mates[: 2 - (number % 7 == 0)]
    ]
    (tmp_path / "mixed.fq").write_bytes(fastq(reads))
    options = Options(interleaved=True, window_bases=2500)
    records = mapped(sample.prefix, [tmp_path / "mixed.fq"], device_name, options=options, **settings)
    roles = [(record[0], int(record[1]) & 0xC1) for record in records if not int(record[1]) & 0x900]
    assert roles == [(f"pair{n}", role) for n in range(150) for role in ((0x41, 0x81) if n % 7 else (0,))]
    assert records == mapped(sample.prefix, [tmp_path / "mixed.fq"], options=options)


@pytest.mark.bwa
def test_interleaved_windows_number_their_single_reads_first(tmp_path, sample):
    """Groups of two single reads and nine pairs, all of one length, so that bwa parts no mates either."""
    pairs = [pair for pair in sample.pairs if len(pair[1]) == len(pair[2]) == 100][:1100]
    reads = [
        (name, one)
        for number, (name, *mates) in enumerate(pairs)
        for one in mates[: 2 - (number % 11 in (3, 7))]
    ]
    (tmp_path / "mixed.fq").write_bytes(fastq(reads))
    arguments = "-p", "-K", 20_000, sample.prefix, tmp_path / "mixed.fq"
    assert without_mq(sphyra_records(*arguments)) == bwa_records(*arguments)


VALID_TAGS = [
    *(
        "XZ:Z:",
        "XZ:Z:two words",
        "XC:A:!",
        "XH:H:1AE301",
        "XB:B:c,-128,127",
        "XB:B:S,65535",
        "XB:B:I",
        "XB:B:f,1.5,-2e3",
    ),
    *(f"x1:i:{number}" for number in (0, 255, 256, 65536, 2**32 - 1, -1, -128, -129, -32769, -(2**31), "+7")),
    *(
        f"XF:f:{number}"
        for number in ("0.1", "-.5", "3", "1.17e-38", "6.02E+23", "0.123456789012345678901234")
    ),
]
NOT_TAGS = [
    "1:N:0:ACGT",
    "length=100",
    "XI:i:",
    "XI:i:1.5",
    "XI:i:4294967296",
    "XC:A:ab",
    "XH:H:1A3",
    "XF:f:1e",
    "XF:f:.",
    "XB:B:c,128",
    "XB:B:c,",
    "XB:B:x,1",
    "XQ:q:1",
    "1X:Z:a",
]


def test_comments_become_tags_as_htslib_encodes_them_or_else_a_remark(tmp_path, sample, device_name):
    expected = {tag: [tag] for tag in VALID_TAGS} | {text: [f"CO:Z:{text}"] for text in NOT_TAGS}
    expected |= {"": [], "a b\tRX:Z:AC\t\tc\x01d\tQX:Z:II": ["RX:Z:AC", "QX:Z:II", "CO:Z:a b c d"]}
    (tmp_path / "r.fq").write_bytes(fastq((f"r{n} {comment}", "ACGT") for n, comment in enumerate(expected)))
    options, outputs = Options(copy_comment=True), []
    assert [
        record[13:] for record in mapped(sample.prefix, [tmp_path / "r.fq"], device_name, options=options)
    ] == list(expected.values())
    for through_pysam in (False, True):
        map_to(
            sample.prefix,
            [tmp_path / "r.fq"],
            tmp_path / "o.bam",
            options,
            device=device_name,
            through_pysam=through_pysam,
        )
        outputs.append(gzip.decompress((tmp_path / "o.bam").read_bytes()))
    assert outputs[0] == outputs[1]


def header_of(tmp_path, sample, *lines, name="o.sam"):
    map_to(
        sample.prefix,
        sample.reads,
        tmp_path / name,
        read_group=r"@RG\tID:a",
        header_lines=lines,
        device="cpu",
    )
    with pysam.AlignmentFile(tmp_path / name) as file:
        return str(file.header).splitlines(), [record.to_string().split("\t") for record in file]


def test_header_lines_come_from_text_and_files(tmp_path, sample):
    (tmp_path / "lines.txt").write_bytes(b"@PG\tID:sphyra\tCL:echo a\\tb\r\nnot a header line\r\n@RG\\tID:b")
    lines, _ = header_of(
        tmp_path, sample, r"@CO\tfirst\n@HD\tVN:1.6", str(tmp_path / "lines.txt"), "@RG\tID:a"
    )
    assert lines[0] == "@HD\tVN:1.6"
    assert [line[:3] for line in lines[1:4]] == ["@SQ"] * 3
    assert lines[4:-1] == ["@CO\tfirst", "@PG\tID:sphyra\tCL:echo a\\tb", "@RG\tID:b", "@RG\tID:a"]
    assert lines[-1].startswith("@PG\tID:sphyra.1\t")


def test_given_contig_lines_replace_ours_in_any_order(tmp_path, sample):
    given = [f"@SQ\tSN:{name}\tLN:{len(bases)}\tM5:x" for name, bases in reversed(sample.genome.items())] + [
        "@SQ\tSN:more\tLN:5"
    ]
    lines, records = header_of(tmp_path, sample, *given, name="o.bam")
    assert lines[1:5] == given
    assert records == header_of(tmp_path, sample)[1] == rows((tmp_path / "o.sam").read_text())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (r"@SQ\tSN:contig0\tLN:1", "none with SN:contig0"),
        (r"@SQ\tSN:contig0", "no LN:"),
        (r"@RG\tID:a\tSM:other", "two different lines for @RG a"),
        (r"@XY\tID:a", "needs @HD"),
        (r"@CO\tone\nread\t0", "needs @HD"),
        ("absent.txt", "absent.txt: No such file"),
    ],
)
def test_a_bad_header_line_is_refused(tmp_path, sample, line, message):
    with pytest.raises(InputError, match=message):
        header_of(tmp_path, sample, line)


def test_xb_is_xa_with_each_hits_score_and_mapq(sample, device_name):
    """With -a, the hits of XA are records, and so show their scores. Debian's bwa has no -u."""
    plain, with_xb, every = (
        sphyra_records(*options, "--device", device_name, sample.prefix, sample.reads[0])
        for options in ([], ["-u"], ["-a"])
    )
    scores = {(row[0], row[2], row[3]): tag[5:] for row in every for tag in row[11:] if tag.startswith("AS:")}
    checked = 0
    for row, other in zip(plain, with_xb, strict=True):
        if other[-1].startswith("XB:Z:"):
            hits = [hit.split(",") for hit in other[-1][5:].split(";")[:-1]]
            assert row == [*other[:-1], "XA:Z:" + "".join(",".join(hit[:4]) + ";" for hit in hits)]
            for contig, place, _, _, score, mapq in hits:
                if (key := (row[0], contig, place[1:])) in scores:
                    checked += 1
                    assert (score, mapq) == (scores[key], "0")
        else:
            assert row == other and not row[-1].startswith("XA:")
    assert checked > 100
