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
        (["sub/b.fq"], "@RG\tID:b\tSM:Zoë\tLB:Zoë"),
    ]


def test_a_lane_names_a_read_group_that_has_no_id(tmp_path, caplog):
    assert lanes_in(tmp_path, "sex,sample,lane,fastq_1\nXX,s,L1,a.fq") == [
        (["a.fq"], "@RG\tID:s.L1\tSM:s\tLB:s")
    ]
    assert "not used: 'sex'" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is no sample sheet"),
        ("id,r1\n", "lists no lanes"),
        ("id,r1,fq1\na,b,c", "two columns for r1"),
        ("id,r1\na,x.fq\na,y.fq", "line 3: the id 'a' stands on line 2"),
        ("id,r1,r2\na,x.fq,./x.fq", "x.fq is given twice, as both mates"),
        ("id,r1\na,x.fq\nb,./x.fq", "x.fq stands on line 2"),
        ("id,r1\n#a,x.fq", "has no comments"),
        ("id,r1\nZoë,x.fq", "give such an id"),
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
    assert done.stdout.splitlines()[0] == "ID,SM,LB,PL,r1,r2"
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


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        (
            "RGID,RGSM,RGLB,Lane,Read1File,Read2File,RGPL\nAC.GT.1,s,lib,1,a.fq,,ILLUMINA\n",
            ["ID:AC.GT.1 SM:s LB:lib PL:ILLUMINA"],
        ),
        (
            "sample,fastq_1,fastq_2\ns,a.fq,\nt,b.fq,NA\ns,c.fq,\n",
            ["ID:s.1 SM:s LB:s", "ID:t.1 SM:t LB:t", "ID:s.2 SM:s LB:s"],
        ),
        (
            "patient,sample,lane,fastq_1,bam\np,s,L1,a.fq,\np,s,L1,,b.bam\n",
            ["ID:s.L1 SM:s LB:s", "ID:s.L1.2 SM:s LB:s"],
        ),
        (
            "sample_name\tunit_name\tfq1\tfq2\nA\t1\ta.fq\t\nB\t1\tb.fq\t\n",
            ["ID:A.1 SM:A LB:A PU:1", "ID:B.1 SM:B LB:B PU:1"],
        ),
        ("id,sample,r1\nL1,s,a.fq\n\ufeffid,sample,r1\nL1,t,b.fq\n", ["ID:L1 SM:s LB:s", "ID:L1 SM:t LB:t"]),
        ("r1\na.fq\nb.fq\n", ["ID:1", "ID:2"]),
        ("sample,lane,unit,r1\nZoë,1.0,2E+00,a.fq\n", ["ID:Zo%C3%AB.1 SM:Zoë LB:Zoë PU:2"]),
        (
            "patient,sample,lane,r1\nZo\u00eb,s,\uff11,a.fq\nZoe\u0308,s,\uff11\uff12,b.fq\n",
            ["ID:s.1 SM:s LB:s", "ID:s.12 SM:s LB:s"],
        ),
    ],
    ids=["Illumina", "nf-core", "sarek", "units", "joined", "only files", "spreadsheet", "Unicode"],
)
def test_the_sheets_of_other_tools_are_taken(tmp_path, text, groups):
    lanes = lanes_in(tmp_path, text)
    assert [" ".join(group.split("\t")[1:]) for _, group in lanes] == groups
    assert all(len(reads) == 1 for reads, _ in lanes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('id,r1,notes\na,x.fq,"redo\nb,y.fq,fine\n', "line 2: a quote is not closed"),
        ('id,r1,notes\na,x.fq,"redo\nb,y.fq,\nc,z.fq,12"\n', "line 2: a quote is not closed"),
        ('id,r1,"notes\na,x.fq,\n', "line 1: a quote is not closed"),
        ('"Run 5\nid,r1\na,x.fq\n', "is a quote not closed"),
        ("a,x.fq.gz\nid,r1\nz,y.fq.gz\n", "line 1: this lane stands above"),
        ("a,sheet\nid,r1\nz,y\n", "line 1: this lane stands above"),
        ("patient,sample,r1\np,normal,x.fq\nq,normal,y.fq\n", "'normal' belongs to two patients"),
        ("sample,r1,bam\ns,x.fq,y.bam\n", "names both r1 and bam"),
        ("sample,platform,lane,r1,r2\ns,ILLUMINA,x.fq,y.fq\n", "x.fq stands in the column for lane"),
        ("sample,r1,r2\ns,NA,y.fq\n", "it has no r1"),
    ],
)
def test_a_row_is_never_lost_or_mixed_up(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        lanes_in(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("sample,platform,r1\ns,illumina,x.fq\n", None),
        ("Run of May\nsample,platform,r1\ns,ILLUMINA,x.fq\n", "line 1: a row above"),
        ("sample,platform,r1,\ns,ILLUMINA,x.fq,\n,,,SRR1\n", "line 3: the row is not used"),
        ("sample,platform,r1,\ns,ILLUMINA,x.fq,y.fq\n", "y.fq is not mapped"),
        ("sample,platform,r1,r2,\ns,ILLUMINA,x.fq,,y.fq\n", "y.fq is not mapped"),
        ("sample,platform,r1\nx.fq,ILLUMINA,run/x.fq\n", None),
        ("id,platform,r1\na,ILLUMINA,x.fq\n", "with no sample (SM): 'a'"),
        ("sample,r1\ns,x.fq\n", "with no platform (PL)"),
        ("sample,platform,r1\ns,NovaSeq,x.fq\n", "the platform (PL) 'NovaSeq'"),
        ("sample,platform,DT,r1\ns,ILLUMINA,3/4/24,x.fq\n", "a date (DT)"),
    ],
)
def test_what_is_passed_over_or_would_fail_later_gets_a_warning(tmp_path, warned, text, warning):
    assert len(lanes_in(tmp_path, text)) == 1
    assert [warning in message for message in warned] == [True] * bool(warning)


def test_one_name_in_two_spellings_gets_a_warning(tmp_path, warned):
    lanes_in(tmp_path, "sample,library,platform,r1\nA,x,ILLUMINA,1\na.,x,ILLUMINA,2\nA,X,ILLUMINA,3\n")
    assert "samples that differ only in their spelling: 'A', 'a.'" in warned[0]
    assert "libraries of 'A' that differ only in their spelling: 'x', 'X'" in warned[1]


def test_a_workflows_paths_start_from_where_it_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config").mkdir()
    for name in "a.fq", "config/b.fq", "c.fq", "config/c.fq":
        (tmp_path / name).touch()
    (tmp_path / "config" / "units.tsv").write_text("sample\tfq1\ns\ta.fq\ns\tb.fq\ns\tc.fq\n")
    lanes = read_lanes(tmp_path / "config" / "units.tsv")
    assert [lane.reads[0].absolute() for lane in lanes] == [
        tmp_path / name for name in ("a.fq", "config/b.fq", "config/c.fq")
    ]
