"""`sphyra sheet FOLDER`."""

import gzip

import pytest
from support.running import sphyra
from support.samples import fastq

from kernelkit.host.errors import InputError
from mapper.input.run_folder import lanes_in_folder
from mapper.input.sheet import read_lanes


def put(
    folder,
    name,
    lane=1,
    barcodes=("ACNT+GG", "ACGT+GG", "ACGT+GG"),
    title="A7:9:HXY-2:{lane}:1101:5:{at} 1:N:0:{barcode}",
):
    reads = [(title.format(lane=lane, at=at, barcode=barcode), "ACGT") for at, barcode in enumerate(barcodes)]
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(gzip.compress(fastq(reads)))


def groups_in(folder):
    return [
        ([path.name for path in reads], *map(group.fields.get, ("ID", "SM", "PU")))
        for reads, group in lanes_in_folder(folder)
    ]


def test_a_run_folder_gives_a_sheet_that_maps(tmp_path, sample):
    for read in "R1", "R2", "I1":
        for lane in 2, 1:
            put(tmp_path, f"run/Project/Zoë_S1_b_S1_L00{lane}_{read}_001.fastq.gz", lane)
            put(tmp_path, f"run/Undetermined_S0_L00{lane}_{read}_001.fastq.gz", lane)
        put(tmp_path, f"run/a, b_S2_L001_{read}_001.fastq.gz", barcodes=["2"])
    (tmp_path / "run" / "._a_S2_L001_R1_001.fastq.gz").touch()
    (tmp_path / "run" / "a, b_S2_L001_R1_001.fastq.gz.md5").touch()
    (tmp_path / "elsewhere").mkdir()
    done = sphyra("sheet", "run", "-o", "elsewhere/plate.csv", cwd=tmp_path)
    assert done.returncode == 0 and "warning" not in done.stderr
    lanes = read_lanes(tmp_path / "elsewhere" / "plate.csv")
    assert lanes == lanes_in_folder(tmp_path / "run")
    assert [lane.read_group.text.split("\t")[1:] for lane in lanes] == [
        [f"ID:HXY-2.{lane}.{label}", f"SM:{name}", f"LB:{name}", "PL:ILLUMINA", f"PU:HXY-2.{lane}.{barcode}"]
        for lane, name, label, barcode in [
            (1, "Zoë_S1_b", "Zo%C3%AB_S1_b", "ACGT+GG"),
            (2, "Zoë_S1_b", "Zo%C3%AB_S1_b", "ACGT+GG"),
            (1, "a, b", "a, b", "a, b"),
        ]
    ]
    assert all([path.name[-15:-13] for path in lane.reads] == ["R1", "R2"] for lane in lanes)
    done = sphyra("map", sample.prefix, "--lanes", "elsewhere/plate.csv", "-o", "{sample}.bam", cwd=tmp_path)
    assert done.returncode == 0
    assert {path.name for path in tmp_path.glob("*.bam")} == {"Zoë_S1_b.bam", "a, b.bam"}


def test_joined_lanes_parts_and_foreign_names_get_ids_of_their_own(tmp_path, warned):
    put(tmp_path, "a_S1_R1_001.fastq.gz")
    put(tmp_path, "b_ACGTAC_L003_R1_001.fastq.gz", 3)
    put(tmp_path, "b_ACGTAC_L003_R1_002.fastq.gz", 3)
    put(tmp_path, "c_S3_L002_R1_001.fastq.gz", title="SRR1.{at}")
    put(tmp_path, "d_S4_L001_R1_001.fastq.gz", barcodes=[])
    put(tmp_path, "e_1.fq.gz")
    assert [group[1:] for group in groups_in(tmp_path)] == [
        ("HXY-2.a", "a", "HXY-2.ACGT+GG"),
        ("HXY-2.3.b", "b", "HXY-2.3.ACGT+GG"),
        ("HXY-2.3.b.2", "b", "HXY-2.3.ACGT+GG"),
        ("c.2", "c", None),
        ("d.1", "d", None),
    ]
    assert [name for name in ("e_1.fq", "c_S3", "d_S4") if name in " ".join(warned)] == [
        "e_1.fq",
        "c_S3",
        "d_S4",
    ]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "has no FASTQ files"),
        (["a_S1_R2_001.fastq.gz"], "has no R1 file"),
        ([f"a_S1_R{read}_001.fastq.gz" for read in (1, 2, 3)], "R3_001.fastq.gz is a third read"),
        (["a_S1_R1_001.fastq.gz", "a_S1_R1_001.fq.gz"], "are the same reads"),
        (["a_S1_R1_001.fastq.gz", "a_S1_L001_R1_001.fastq.gz"], "joins the lanes of"),
    ],
)
def test_a_folder_that_is_ambiguous_is_refused(tmp_path, names, message):
    for name in names:
        put(tmp_path, name)
    with pytest.raises(InputError, match=message):
        lanes_in_folder(tmp_path)


def test_a_lost_mate_and_a_name_in_two_folders_get_warnings(tmp_path, warned):
    for name in "p/a_S1_R1", "p/a_S1_R2", "q/a_S9_R1":
        put(tmp_path, f"{name}_001.fastq.gz")
    assert len(groups_in(tmp_path)) == 2
    assert "has no R2 file" in warned[0] and "count as one sample" in warned[1]
