"""A session runs many jobs on one device and one load of its index."""

import pytest
from support.running import map_to, viewed

from kernelkit.host.errors import InputError
from mapper import session as session_module
from mapper.aln.options import AlnOptions
from mapper.aln.pipeline import Aln
from mapper.engine.resources import Resources
from mapper.input.lanes import Lane
from mapper.job import Job
from mapper.mem.options import Options
from mapper.mem.pipeline import Mem
from mapper.output.options import OutputOptions
from mapper.session import Session


def counted(monkeypatch, name):
    calls, real = [], getattr(session_module, name)

    def call(*arguments, **settings):
        calls.append(arguments)
        return real(*arguments, **settings)

    monkeypatch.setattr(session_module, name, call)
    return calls


def test_each_job_equals_a_run_of_its_own_also_after_a_failure(tmp_path, monkeypatch, sample, device_name):
    single, damaged = tmp_path / "single.fq", tmp_path / "damaged.fq"
    single.write_bytes(b"".join(sample.reads[0].read_bytes().splitlines(keepends=True)[:400]))
    damaged.write_bytes(sample.reads[0].read_bytes() + b"@cut\nACGT\n+\nI\n")
    jobs = [
        (Options(), sample.reads, {"sort": True, "mark_duplicates": True}),
        (AlnOptions(), [single], {}),
        (Options(min_seed_length=15), [single], {"sort": True}),
    ]
    for number, (options, reads, outputs) in enumerate(jobs):
        alone = tmp_path / f"alone{number}.bam"
        map_to(sample.prefix, reads, alone, options, output_options=OutputOptions(**outputs), device="cpu")

    opened, loaded = counted(monkeypatch, "open_device"), counted(monkeypatch, "load_index")
    with Session(sample.prefix, Resources(device_name, 2, block_bytes=20_000)) as session:
        for number, (options, reads, outputs) in enumerate(jobs):
            algorithm = Mem(options) if isinstance(options, Options) else Aln(options)
            session.run(Job(algorithm, [Lane(reads, None)], OutputOptions(tmp_path / "out.bam", **outputs)))
            assert viewed(tmp_path / "out.bam") == viewed(tmp_path / f"alone{number}.bam")
            failing = Job(Mem(Options()), [Lane([damaged], None)], OutputOptions(tmp_path / "bad.bam"))
            with pytest.raises(InputError, match=r"damaged\.fq"):
                session.run(failing)
    assert len(opened) == len(loaded) == 1
    assert not list(tmp_path.glob("*bad.bam*"))


def test_a_job_with_a_missing_file_opens_no_device(tmp_path, monkeypatch, sample):
    opened = counted(monkeypatch, "open_device")
    with pytest.raises(InputError, match=r"missing\.fq"):
        map_to(sample.prefix, [tmp_path / "missing.fq"], tmp_path / "out.bam")
    assert not opened
