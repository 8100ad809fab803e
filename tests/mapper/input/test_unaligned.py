"""Reads from BAM and CRAM."""

import gzip
import os
import random
import socket
import threading
from array import array

import numpy as np
import pysam
import pytest
from support.running import map_to, mapped, refusal, rows
from support.samples import fasta, fastq, reverse_complement
from support.unaligned_files import FIRST, FORMATS, HEADER, REVERSE, SECOND, UNMAPPED, record, written

from kernelkit.host.errors import InputError
from mapper.formats.gzip import bgzf
from mapper.mem.options import Options


def piped(path):
    os.mkfifo(pipe := path.with_name("pipe"))
    threading.Thread(target=pipe.write_bytes, args=[path.read_bytes()], daemon=True).start()
    return pipe


@pytest.mark.parametrize(("source", "block_bytes"), [(piped, 1), (lambda path: path, 3000)])
@pytest.mark.parametrize("form", FORMATS)
def test_the_records_are_those_of_the_same_reads_in_fastq(tmp_path, sample, form, source, block_bytes):
    rng, records, text = random.Random(1), [], b""
    for name, *mates in sample.pairs[:150]:
        tags, template = [f"RX:Z:{name}", f"RG:Z:{rng.choice('ab')}"], []
        for bases, flag in zip(mates, rng.choice([[FIRST, SECOND]] * 4 + [[UNMAPPED]]), strict=False):
            text += (own := fastq([("\t".join([name, *tags]), bases)]))
            qualities = own.decode().split()[-1]
            if rng.random() < 0.3:
                flag, bases, qualities = flag | REVERSE, reverse_complement(bases), qualities[::-1]
            template.append(record(name, flag, bases, qualities, "AS:i:1", "XA:Z:old", *tags, "MQ:i:3"))
        template += [record(name, UNMAPPED | rng.choice([0x100, 0x800]))] * rng.randint(0, 1)
        records += rng.sample(template, len(template))
    (tmp_path / "reads.fq").write_bytes(text)
    expected = mapped(
        sample.prefix, [tmp_path / "reads.fq"], options=Options(interleaved=True, copy_comment=True)
    )
    path = source(written(tmp_path / f"reads.{form}", records))
    assert mapped(sample.prefix, [path], block_bytes=block_bytes) == expected


def test_every_type_of_tag_survives_exactly(tmp_path, sample, device_name):
    floats = np.frombuffer(random.Random(1).randbytes(8000), np.float32)
    one = pysam.AlignedSegment.fromstring(record("a"), pysam.AlignmentHeader.from_text(HEADER))
    for tag in ("ya", "!", "A"), ("yh", "1AE3", "H"), ("ye", "", "Z"), ("yf", 1 / 3, "f"), ("yg", -0.0, "f"):
        one.set_tag(*tag)
    for number, value in enumerate([0, -128, 255, -32768, 65535, -(2**31), 2**32 - 1]):
        one.set_tag(f"i{number}", value)
    for kind in "bBhHiI":
        one.set_tag(f"b{kind}", array(kind, [0, 127, -128 if kind.islower() else 255]))
    one.set_tag("bf", array("f", floats[np.isfinite(floats)]))
    one.set_tag("yz", " a:f:1 ")
    map_to(sample.prefix, [written(tmp_path / "in.bam", [one])], tmp_path / "o.bam", device=device_name)
    with pysam.AlignmentFile(tmp_path / "o.bam") as file:
        assert repr(next(file).get_tags(True)[2:]) == repr(one.get_tags(True))


def test_reads_may_lack_bases_or_qualities(tmp_path, sample):
    given = [("*", "*"), ("ACGT", "*"), ("ACGT", "*!I*"), ("A", "*")]
    path = written(tmp_path / "in.bam", [record("a", UNMAPPED, *read) for read in given])
    assert [(row[1], *row[9:11]) for row in mapped(sample.prefix, [path])] == [("4", *read) for read in given]
    assert mapped(sample.prefix, [written(path, [])]) == []


@pytest.mark.parametrize(
    ("read_group", "groups", "tag"),
    [
        ("", ["@RG\tID:a\tSM:one", "@RG\tID:b\tSM:one"], "RG:Z:b"),
        (r"@RG\tID:new", ["@RG\tID:new"], "RG:Z:new"),
    ],
)
def test_the_header_is_kept_and_a_given_read_group_replaces_the_files(
    tmp_path, sample, read_group, groups, tag
):
    header = HEADER.replace("ID:b", "ID:b\tDS:")
    path = written(tmp_path / "in.bam", [record("a", UNMAPPED, "A", "I", "RG:Z:b")], header)
    map_to(sample.prefix, [path], tmp_path / "o.sam", read_group=read_group, device="cpu")
    lines = (text := (tmp_path / "o.sam").read_text()).splitlines()
    assert [line for line in lines if line.startswith("@RG")] == groups
    assert {"@PG\tID:maker", "@CO\ta remark"} < set(lines)
    assert lines[-2].startswith("@PG\tID:sphyra\tPN:sphyra\tPP:maker\t")
    assert rows(text)[0][13:] == [tag]


@pytest.mark.parametrize("value", [b"a\n@b\nA\n+\nI", b"\xff"])
def test_a_tag_that_sam_forbids_is_refused(tmp_path, sample, value):
    path = written(tmp_path / "in.bam", [record("a", UNMAPPED, "A", "I", "XZ:Z:" + "~" * len(value))])
    data = gzip.decompress(path.read_bytes()).replace(b"~" * len(value), value)
    path.write_bytes(bgzf.compress(memoryview(data)) + bgzf.END_OF_FILE)
    with pytest.raises(InputError, match=r"in.bam, record 1: it is not valid SAM"):
        mapped(sample.prefix, [path])


def test_such_a_file_must_come_alone(tmp_path, sample):
    path = written(tmp_path / "in.bam", [record("a")])
    for reads in [path, path], [path, sample.reads[1]], [sample.reads[0], path]:
        with pytest.raises(InputError, match=r"in.bam is BAM or CRAM.*the only file"):
            mapped(sample.prefix, reads)


@pytest.mark.parametrize("source", [piped, lambda path: path])
@pytest.mark.parametrize("kept", [-300, -38, -28, -1])
@pytest.mark.parametrize("form", FORMATS)
def test_a_cut_file_is_refused(tmp_path, sample, form, kept, source):
    records = [record(name, UNMAPPED, bases) for name, bases, _ in sample.pairs[:50]]
    path = written(tmp_path / f"in.{form}", records)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="truncated"):
        mapped(sample.prefix, [source(path)])


@pytest.mark.parametrize("form", FORMATS)
def test_a_cut_header_is_refused_with_no_traceback(tmp_path, sample, form):
    path = written(tmp_path / f"in.{form}", [])
    path.write_bytes(path.read_bytes()[:80])
    assert "the header is truncated" in refusal("map", "--device", "cpu", sample.prefix, path)


def test_a_missing_reference_is_never_sought_on_the_network(tmp_path, sample):
    bases, reference = sample.pairs[0][1], tmp_path / "gone.fa"
    reference.write_bytes(fasta({"old": bases}))
    aligned = f"a\t0\told\t1\t60\t{len(bases)}M\t*\t0\t0\t{bases}\t*"
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        header = f"@SQ\tSN:old\tLN:{len(bases)}\n"
        path = written(tmp_path / "in.cram", [aligned], header, reference_filename=str(reference))
        assert len(mapped(sample.prefix, [path])) == 1
        reference.unlink()
        environment = os.environ | {"REF_PATH": f"{address}/%s", "no_proxy": "*"}
        message = refusal("map", "--device", "cpu", sample.prefix, path, env=environment, timeout=120)
        assert "the reference that this CRAM was made with is not found" in message
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_tab_in_a_tags_value_starts_no_other_tag(tmp_path, sample):
    one = pysam.AlignedSegment.fromstring(record("a"), pysam.AlignmentHeader.from_text(HEADER))
    one.set_tag("yz", "x\tRX:Z:ACGT")
    assert mapped(sample.prefix, [written(tmp_path / "in.bam", [one])])[0][13:] == ["yz:Z:x RX:Z:ACGT"]


@pytest.mark.parametrize("packing", ["fq.gz", "bam"])
def test_either_device_inflates_a_file_to_the_records_of_its_text(
    tmp_path, sample, device_name, monkeypatch, packing
):
    monkeypatch.setattr("mapper.formats.gzip.inflate.guesses.LEAST_GPU_CHUNK", 0)
    monkeypatch.setattr("mapper.formats.gzip.inflate.guesses.GPU_REGION_BYTES", 5000)
    reads, path = [(name, bases) for name, bases, _ in sample.pairs], tmp_path / f"in.{packing}"
    (tmp_path / "in.fq").write_bytes(text := fastq(reads))
    if packing == "bam":
        qualities = text.decode().split("\n")[3::4]
        written(
            path,
            [record(name, UNMAPPED, bases, own) for (name, bases), own in zip(reads, qualities, strict=True)],
        )
    else:
        path.write_bytes(gzip.compress(text))
    found = mapped(sample.prefix, [path], device_name, block_bytes=50_000)
    assert found == mapped(sample.prefix, [tmp_path / "in.fq"])
