"""The calls that well-known pipelines make, through the `bwa` launcher, and what each relies on."""

import gzip
import os
import random
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pysam
import pytest
from support.running import ROOT, refusal, rows, sphyra, without_mq
from support.samples import fasta, fastq, make_genome, make_pairs, mutate, reverse_complement

from index.files import SUFFIXES
from mapper import __version__

GROUP = r"-R '@RG\tID:a.1\tSM:sample one\tPL:ILLUMINA'"
ANCIENT = "-n 0.01 -l 1024 -k 2 -o 2"
CALLS = {
    "sarek": f"mem -K 100000000 -Y {GROUP} -t 2 ref r1.fq.gz r2.fq.gz",
    "sarek tumour": f"mem -K 100000000 -Y -B 3 {GROUP} -t 2 ref r1.fq.gz r2.fq.gz",
    "sarek umi": f"mem -K 100000000 -Y {GROUP} -p -C -t 2 ref both.fq",
    "warp": "mem -K 100000000 -p -v 3 -t 16 -Y alt /dev/stdin - < <(cat both.fq)",
    "snippy": f"mem -Y -M {GROUP} -t 2 ref r1.fq.gz r2.fq.gz",
    "snippy interleaved": f"mem -Y -M {GROUP} -p -t 2 ref both.fq",
    "fgbio": "mem -t 2 -p -K 150000000 -Y ref - < <(gzip < both.fq)",
    "bwa-meth": f"mem -T 40 -B 2 -L 10 -CM -U 100 -p {GROUP} -t 2 ref /dev/stdin < both.fq",
    "pairtools": "mem -SP ref r1.fq.gz r2.fq.gz",
    "juicer": "mem -SP5M -t2 ref r1.fq.gz r2.fq.gz",
    "hi-c with a header": r"mem -5SPCp -H'@RG\tID:run\tSM:s' ref - < both.fq",
    "ivar": "mem ref r1.fq.gz r2.fq.gz",
    "ivar primers": "mem -k 5 -T 16 ref primers.fa",
    "eager": f"mem -t 2 ref r1.fq.gz r2.fq.gz {GROUP}",
    "eager single": f"aln -t 2 ref s1.fq {ANCIENT} -f a.sai && bwa samse -r {GROUP[3:]} ref a.sai s1.fq",
    "eager paired": (
        f"aln -t 2 ref s1.fq {ANCIENT} -f a.sai && bwa aln -t 2 ref s2.fq {ANCIENT} -f b.sai && "
        f"bwa sampe -r {GROUP[3:]} ref a.sai b.sai s1.fq s2.fq"
    ),
    "paleomix": "aln -l 65535 -t 2 alt s1.fq | bwa samse alt - s1.fq",
    "piped mates": "sampe -P ref <(bwa aln -q 20 ref s1.fq) <(bwa aln -n 2 ref s2.fq) s1.fq s2.fq",
    "from bam": "sampe ref <(bwa aln -b -1 ref s.bam) <(bwa aln -b2 ref s.bam) s.bam s.bam",
    "from an aligned bam": "samse ref <(bwa aln -b ref aligned.bam) aligned.bam",
    "its second mates": "samse ref <(bwa aln -b -0 -2 ref aligned.bam) aligned.bam",
}


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a command in a folder of inputs that has no FASTA, with the launcher or else the real bwa."""
    folder, genome = tmp_path_factory.mktemp("pipe lines"), make_genome(11, 30_000)
    assert sphyra("install-launcher", folder / "bin").returncode == 0
    (folder / "index.py").write_text("raise SystemExit('the working folder shadows the package')")

    def run(command, launcher=True, check=True):
        path = f"{folder / 'bin'}{os.pathsep}" * launcher + os.environ["PATH"]
        environment = os.environ | {
            "PATH": path,
            "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")]).rstrip(os.pathsep),
        }
        return subprocess.run(
            ["bash", "-c", command], cwd=folder, env=environment, capture_output=True, text=True, check=check
        )

    haplotype = mutate(random.Random(1), genome["contig0"][2000:6000], 0.01)
    for name, contigs in {"ref": genome, "alt": genome | {"contig0_1_alt": haplotype}}.items():
        (folder / "genome.fa").write_bytes(fasta(contigs))
        run(f"bwa index -p {name} genome.fa && rm genome.fa")
    (folder / "alt.alt").write_text("@SQ\tSN:contig0\tLN:1\ncontig0_1_alt\t0\tcontig0\t2001\n")
    pairs = make_pairs(genome | {"alt": haplotype}, 1, 300)
    for mate in (1, 2):
        (folder / f"r{mate}.fq.gz").write_bytes(
            gzip.compress(fastq((f"{pair[0]}/{mate}", pair[mate]) for pair in pairs))
        )
    (folder / "both.fq").write_bytes(
        fastq((f"{name} RX:Z:AC-GT\tYC:Z:CT", one) for name, *mates in pairs for one in mates)
    )
    short = make_pairs(genome, 2, 150, length=50)
    for mate in (1, 2):
        (folder / f"s{mate}.fq").write_bytes(fastq((pair[0], pair[mate]) for pair in short))
    mates = "-1", str(folder / "s1.fq"), "-2", str(folder / "s2.fq")
    pysam.fqimport(*mates, "-r", "ID:old", "-r", "SM:one", "-o", str(folder / "s.bam"))
    run("bwa mem --sort -o aligned.bam -Y -T 15 ref s.bam")
    primers = [genome["contig1"][at : at + 22].upper() for at in range(0, 6000, 400)]
    (folder / "primers.fa").write_bytes(
        fasta({f"p{n}": reverse_complement(p) if n % 2 else p for n, p in enumerate(primers)})
    )
    run.folder = folder
    return run


@pytest.mark.slow
@pytest.mark.bwa
@pytest.mark.parametrize("name", CALLS)
def test_a_call_gives_the_records_and_header_lines_of_bwa(shell, name):
    ours, theirs = (shell(f"bwa {CALLS[name]}", launcher).stdout for launcher in (True, False))
    assert "\tPN:sphyra\t" in ours
    assert without_mq(rows(ours)) == without_mq(rows(theirs))
    assert re.findall("^@(?:SQ|RG).*", ours, re.MULTILINE) == re.findall(
        "^@(?:SQ|RG).*", theirs, re.MULTILINE
    )


def test_sarek_finds_the_prefix_and_the_version(shell):
    done = shell(r"""bwa mem $(find -L ./ -name "ref*.amb" | sed 's/\.amb$//') r1.fq.gz""")
    assert len({record[0] for record in rows(done.stdout)}) == 300
    version = shell("echo $(bwa 2>&1) | sed 's/^.*Version: //; s/Contact:.*$//'").stdout
    assert version.strip() == f"0.7.17-sphyra-{__version__}"


def test_snippy_sees_a_recent_version_and_only_from_the_launcher(shell):
    done = shell("bwa", check=False)
    assert done.returncode == 1
    assert tuple(map(int, re.search(r"Version:\s+(\d+)\.(\d+)\.(\d+)", done.stderr).groups())) >= (0, 7, 12)
    assert f"\nVersion: {__version__}\n" in sphyra().stderr
    assert f"\tVN:{__version__}\t" in shell(f"bwa {CALLS['ivar primers']}").stdout


def test_two_steps_copy_no_read_group_of_a_bam_file_and_warn_of_none(shell):
    done = shell(f"bwa {CALLS['from an aligned bam']}")
    assert rows(done.stdout) and "RG" not in done.stdout and "warning" not in done.stderr


def test_warp_sees_its_alt_contigs(shell):
    done = shell(f"bwa {CALLS['warp']}")
    assert re.search("read .* ALT contigs", done.stderr)[0] == "read 1 ALT contigs"
    assert re.search(r"^@SQ\tSN:contig0_1_alt\tLN:\d+\tAH:\*$", done.stdout, re.MULTILINE)
    assert "\tpa:f:" in done.stdout


def test_alt_like_names_without_an_alt_file_get_a_warning(shell):
    shell("for file in alt.*; do [ $file = alt.alt ] || cp $file bare.${file#alt.}; done")
    assert "warning: contigs such as contig0_1_alt look like ALT" in shell("bwa mem bare primers.fa").stderr
    assert (
        "warning" not in shell("bwa mem -j bare primers.fa").stderr + shell("bwa mem ref primers.fa").stderr
    )


def test_fgbio_gets_input_order_and_bwa_meth_three_fields(shell):
    names = [
        record[0] for record in rows(shell(f"bwa {CALLS['fgbio']}").stdout) if not int(record[1]) & 0x900
    ]
    assert names == [f"pair{number // 2}" for number in range(600)]
    contigs = re.findall("^@SQ.*", shell(f"bwa {CALLS['bwa-meth']}").stdout, re.MULTILINE)
    assert [len(line.split("\t")) for line in contigs] == [3, 3, 3]


@pytest.mark.parametrize(
    ("options", "prefix"),
    [("-a bwtsw", "g.fa"), ("-b 10M -p P", "P"), ("-p Q -a is -b10000000", "Q"), ("-6", "g.fa.64")],
)
def test_index_calls_write_the_five_names(shell, tmp_path, options, prefix):
    (tmp_path / "g.fa").write_bytes(fasta({"a": "ACGGTCA" * 20}))
    shell(
        f"cd {shlex.quote(str(tmp_path))} && bwa index {options} g.fa "
        f"&& bwa mem {prefix.removesuffix('.64')} g.fa"
    )
    assert {path.name for path in tmp_path.iterdir()} == {
        "g.fa",
        *(f"{prefix}.{suffix}" for suffix in SUFFIXES),
    }


def test_the_launcher_refuses_other_commands_and_never_replaces_a_real_bwa(shell, tmp_path):
    done = shell("bwa bwasw ref r1.fq.gz", check=False)
    assert done.returncode == 1
    assert "no 'bwasw'" in done.stderr
    assert sphyra("install-launcher", shell.folder / "bin").returncode == 0
    shutil.copyfile("/bin/sh", tmp_path / "bwa")
    assert "is not Sphyra's launcher" in refusal("install-launcher", tmp_path)
    assert (tmp_path / "bwa").read_bytes() == Path("/bin/sh").read_bytes()
