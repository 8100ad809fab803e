"""--lanes: the sample sheet as spreadsheets save it, and each lane as if it were alone."""

import pytest
from support.running import refusal, sphyra, sphyra_records

from kernelkit.host.errors import InputError
from mapper.input.sheet import read_lanes

CLEAN = "id,sample,library,r1,r2\n007,Zoë,lib 1,a_1.fq,a_2.fq\nb,Zoë,,sub/b.fq,\n"


def lanes_in(folder, text, encoding="utf-8"):
    (folder / "sheet").write_bytes(text.encode(encoding))
    return [
        ([path.relative_to(folder).as_posix() for path in reads], group.text)
        for reads, group in read_lanes(folder / "sheet")
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n") + ",,,,\r\n\r\n",
        CLEAN.replace("\n", "\r"),
        "sep=,\nRun of May,,,,\n\n" + CLEAN.replace("lib 1", '"lib 1"').rstrip(",\n"),
        'ID,SM,LB,Fastq_1,Fastq 2,notes,\n007,Zoë,lib 1,a_1.fq,a_2.fq,"a, b\n""c""",\nb,Zoë,,sub/b.fq,,,\n',
    ],
)
def test_a_sheet_reads_the_same_however_it_is_saved(tmp_path, text):
    assert lanes_in(tmp_path, text) == [
        (["a_1.fq", "a_2.fq"], "@RG\tID:007\tSM:Zoë\tLB:lib 1"),
        (["sub/b.fq"], "@RG\tID:b\tSM:Zoë"),
    ]


def test_a_lane_names_a_read_group_that_has_no_id(tmp_path, caplog):
    assert lanes_in(tmp_path, "patient,sample,lane,fastq_1\np,s,L1,a.fq") == [
        (["a.fq"], "@RG\tID:s.L1\tSM:s")
    ]
    assert "not used: 'patient'" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is no sample sheet"),
        ("id,r1\n", "lists no lanes"),
        ("id,r1,fq1\na,b,c", "two columns for r1"),
        ("id,r1\na,x.fq\na,y.fq", "line 3: the id 'a' stands on line 2"),
        ("id,r1,r2\na,x.fq,./x.fq", "x.fq stands on line 2"),
        ("id,r1\n,x.fq", "line 2: it has no id"),
        ("id,r1\n#a,x.fq", "has no comments"),
        ("sample,lane,r1\nZoë,1,x.fq", "give such an id"),
        ("id,r1\na,", "line 2: it has no r1"),
        ("id,r1\na,x.fq,y.fq", "more cells"),
        ('id,sample,r1\na,"s\tLB:x",x.fq', "holds a tab"),
    ],
)
def test_a_sheet_that_is_wrong_says_where(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        lanes_in(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused_by_name(tmp_path, encoding):
    with pytest.raises(InputError, match="not UTF-8"):
        lanes_in(tmp_path, CLEAN, encoding)


def test_the_printed_sheet_gives_the_same_lanes(tmp_path):
    (tmp_path / "run").mkdir()
    saved = '\ufeffSample;Lane;PL;Fastq 1;notes\r\nAsa, B;1;;"a ""b"".fq";x\r\n'
    (tmp_path / "run" / "saved.csv").write_text(f"{saved}c;2;ILLUMINA;/reads/c.fq;\r\n")
    done = sphyra("sheet", tmp_path / "run" / "saved.csv")
    assert done.stdout.splitlines()[0] == "ID,SM,PL,r1,r2"
    (tmp_path / "printed.csv").write_text(done.stdout)
    assert read_lanes(tmp_path / "printed.csv") == read_lanes(tmp_path / "run" / "saved.csv")
    assert "missing.csv" in refusal("sheet", tmp_path / "missing.csv")


def test_lanes_give_the_records_of_their_own_runs(tmp_path, sample):
    one, two = sample.reads
    for name, path in ("one.fq", one), ("two.fq", two), ("single.fq", one):
        (tmp_path / name).write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:1200]))
    (tmp_path / "sheet.csv").write_text(f"id,r1,r2\na,one.fq,two.fq\nb,single.fq\nc,{one},{two}\n")
    chunks = {
        "a": [tmp_path / "one.fq", tmp_path / "two.fq"],
        "b": [tmp_path / "single.fq"],
        "c": sample.reads,
    }
    expected = [
        row
        for name, reads in chunks.items()
        for row in sphyra_records("-R", f"@RG\tID:{name}", sample.prefix, *reads)
    ]
    assert sphyra_records(sample.prefix, "--lanes", tmp_path / "sheet.csv") == expected
    assert "give no others" in refusal("map", sample.prefix, one, "--lanes", tmp_path / "sheet.csv")
