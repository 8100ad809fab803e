"""However a run ends, it says so, and leaves nothing half written."""

import gzip
import os
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support.running import SPHYRA, mapped, refusal, rows, sphyra
from support.samples import fasta, make_genome

from index.files import SUFFIXES
from kernelkit.devices.gpu_errors import REMEDIES, failure
from mapper.formats.gzip.bgzf import END_OF_FILE

WRITERS = pytest.mark.parametrize("writer", ["bulk", "pysam"])
PATIENCE = 120  # seconds; only a hang takes so long


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def shell(line, *arguments, **settings):
    """The line, with the command and its arguments in place of {}."""
    command = line.format(shlex.join([*SPHYRA, *map(str, arguments)]))
    return subprocess.run(
        ["bash", "-c", command], capture_output=True, timeout=PATIENCE, check=False, **settings
    )


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def bam_on_stdout(folder):
    (folder / "stream.bam").symlink_to("/dev/stdout")
    return folder / "stream.bam"


def files_of_at_most(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_failed_run_leaves_an_earlier_output_as_it_was(tmp_path, sample):
    (tmp_path / "cut.fq").write_bytes(sample.reads[1].read_bytes()[:-30])
    (tmp_path / "out.bam").write_text("earlier")
    message = refusal(
        "map", sample.prefix, sample.reads[0], tmp_path / "cut.fq", "-K", 20_000, "-o", tmp_path / "out.bam"
    )
    assert "cut.fq, record 1,500 ('@pair1499'): the file is truncated" in message
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cut.fq", "out.bam"]
    assert (tmp_path / "out.bam").read_text() == "earlier"


@WRITERS
def test_a_failed_bam_stream_has_records_but_no_end(tmp_path, sample, writer):
    (tmp_path / "cut.fq").write_bytes(sample.reads[0].read_bytes()[:-30])
    options = "-K", 20_000, "-o", bam_on_stdout(tmp_path), "--writer", writer
    failed, whole = (
        shell("{}", "map", sample.prefix, reads, *options) for reads in (tmp_path / "cut.fq", sample.reads[0])
    )
    assert (failed.returncode, whole.returncode) == (1, 0)
    assert b"pair100\0" in gzip.decompress(failed.stdout)
    assert END_OF_FILE not in failed.stdout
    assert whole.stdout.endswith(END_OF_FILE)


@pytest.mark.parametrize(
    "line",
    [
        "{} -o /dev/stdout | cat >> out",
        "{} -o /dev/stdout >> out",
        "{} -o /dev/fd/3 3>> out",
        "{} -o >(cat >> out); wait $!",
        "mkfifo pipe; cat pipe >> out & {} -o pipe; wait",
        "{} >> out 2>&-",
    ],
)
def test_pipes_and_descriptors_are_written_directly(tmp_path, sample, line):
    (tmp_path / "out").write_text("@CO\tearlier\n")
    assert shell(line, "map", sample.prefix, sample.reads[0], cwd=tmp_path).returncode == 0
    written = (tmp_path / "out").read_text()
    assert written.startswith("@CO\tearlier\n@HD")
    assert rows(written) == mapped(sample.prefix, sample.reads[:1])


def test_a_replaced_output_keeps_its_link_and_its_permissions(tmp_path, sample):
    target, link = tmp_path / f"{'n' * 250}.sam", tmp_path / "link.sam"
    target.touch(0o600)
    link.symlink_to(target)
    assert sphyra("map", sample.prefix, sample.reads[0], "-o", link).returncode == 0
    assert link.is_symlink()
    assert (target.stat().st_mode & 0o777, target.read_text()[:3]) == (0o600, "@HD")


@pytest.mark.parametrize(
    "line",
    [
        "{} reads -o reads",
        "ln reads twin; {} reads -o twin",
        "ln -s reads link; {} link -o reads",
        "{} - -o reads < reads",
        "{} reads >> reads",
        "{} /dev/null -H reads -o reads",
        "mkfifo pipe; {} pipe -o pipe",
    ],
)
def test_an_input_is_never_the_output(tmp_path, sample, line):
    (tmp_path / "reads").write_text("@CO\tread\nACGT\n+\nIIII\n")
    done = shell(line, "map", sample.prefix, cwd=tmp_path)
    assert done.returncode == 1
    assert b"one of the inputs" in done.stderr
    assert (tmp_path / "reads").read_text() == "@CO\tread\nACGT\n+\nIIII\n"


def test_a_closed_standard_output_is_a_message(sample):
    done = shell("{} >&-", "map", sample.prefix, *sample.reads)
    assert (done.returncode, b"standard output is closed" in done.stderr) == (1, True)


@pytest.mark.slow
@WRITERS
@pytest.mark.parametrize("name", ["out.sam", "out.bam"])
def test_a_disk_that_fills_up_leaves_the_earlier_output(tmp_path, sample, writer, name):
    (tmp_path / name).write_text("earlier")
    arguments = "map", sample.prefix, *sample.reads, "-K", 5000, "--writer", writer, "-o"
    assert "cannot write /dev/full: No space left" in refusal(*arguments, "/dev/full")
    message = refusal(*arguments, tmp_path / name, preexec_fn=files_of_at_most(100_000))
    assert f"cannot write {tmp_path / name}: File too large" in message
    assert (names(tmp_path), (tmp_path / name).read_text()) == ([name], "earlier")


def test_a_disk_that_fills_up_leaves_all_of_the_earlier_index(tmp_path, sample):
    prefix = tmp_path / "ref"
    for suffix in SUFFIXES:
        Path(f"{prefix}.{suffix}").write_text("earlier")
    just_too_little = Path(f"{sample.prefix}.bwt").stat().st_size - 1
    assert "File too large" in refusal(
        "index", sample.prefix, "-p", prefix, preexec_fn=files_of_at_most(just_too_little)
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"] * 5


@WRITERS
def test_a_closed_pipe_ends_the_run_quietly_while_reads_keep_coming(sample, writer):
    line = f"while cat {sample.reads[0]}; do :; done | {{}} | head -1; exit ${{{{PIPESTATUS[1]}}}}"
    done = shell(line, "map", sample.prefix, "-", "-K", 20_000, "-v", 1, "--writer", writer)
    assert (done.returncode, done.stderr) == (128 + signal.SIGPIPE, b"")


def test_a_report_into_a_closed_pipe_ends_quietly(tmp_path, sample):
    assert sphyra("map", sample.prefix, sample.reads[0], "-o", tmp_path / "out.bam").returncode == 0
    reader, writer = os.pipe()
    os.close(reader)
    command = [*SPHYRA, "compare", tmp_path / "out.bam", tmp_path / "out.bam"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, b"Error" in done.stderr) == (128 + signal.SIGPIPE, False)


def ended_by(number, run):
    run.send_signal(number)
    assert run.wait(PATIENCE) == 128 + number
    assert b"Traceback" not in run.stderr.read()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_earlier_output(tmp_path, sample, number):
    (tmp_path / "out.bam").write_text("earlier")
    command = [*SPHYRA, "map", sample.prefix, "-", "-K", "20000", "-o", tmp_path / "out.bam"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as run:
        run.stdin.write(sample.reads[0].read_bytes())
        run.stdin.flush()
        wait_for(lambda: len(names(tmp_path)) == 2)
        ended_by(number, run)
    assert (names(tmp_path), (tmp_path / "out.bam").read_text()) == (["out.bam"], "earlier")


def test_a_signal_ends_a_run_whose_reader_has_stalled(sample):
    with subprocess.Popen(
        [*SPHYRA, "map", sample.prefix, *sample.reads], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        run.stdout.read(1)
        ended_by(signal.SIGTERM, run)


def test_a_signal_during_indexing_leaves_no_file(tmp_path):
    (tmp_path / "ref.fa").write_bytes(fasta(make_genome(1, 1000) | {"gap": "N" * 20_000_000}))
    with subprocess.Popen(
        [*SPHYRA, "index", "--device", "cpu", tmp_path / "ref.fa"], stderr=subprocess.PIPE
    ) as run:
        assert any(b"indexing" in line for line in run.stderr)
        ended_by(signal.SIGTERM, run)
    assert names(tmp_path) == ["ref.fa"]


def test_a_signal_during_compiling_leaves_no_compiler(tmp_path):
    environment = os.environ | {"SPHYRA_CACHE": str(tmp_path)}
    with subprocess.Popen([*SPHYRA, "warmup"], stderr=subprocess.PIPE, env=environment) as run:
        assert any(b"compiling" in line for line in run.stderr)
        wait_for(lambda: children_of(run.pid))
        compilers = children_of(run.pid)
        ended_by(signal.SIGTERM, run)
    wait_for(lambda: not compilers & running_processes().keys())
    assert names(tmp_path) == []


def test_a_signal_during_the_sort_of_compare_leaves_no_samtools_and_no_folder(tmp_path):
    lines = [f"r{number}\t4\t*\t0\t0\t*\t*\t0\t0\tA\tI\n" for number in range(300_000)]
    (tmp_path / "a.sam").write_text("".join(lines))
    (tmp_path / "b.sam").write_text("".join(lines[::-1]))
    (temporary := tmp_path / "temporary").mkdir()
    command, environment = [*SPHYRA, "compare", "a.sam", "b.sam"], os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment, cwd=tmp_path) as run:
        assert any(b"sorting them by name" in line for line in run.stderr)
        wait_for(lambda: any(b"\0sort\0" in command_of(child) for child in children_of(run.pid)))
        sorters = children_of(run.pid)
        for sorter in sorters:
            os.kill(sorter, signal.SIGSTOP)  # so that it cannot end by itself
        ended_by(signal.SIGTERM, run)
    assert not sorters & running_processes().keys()
    assert names(temporary) == []


def running_processes():
    """Each one's parent."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                parents[int(path.parent.name)] = int(parent)
    return parents


def command_of(process):
    with suppress(OSError):
        return Path(f"/proc/{process}/cmdline").read_bytes()
    return b""


def children_of(process):
    return {child for child, parent in running_processes().items() if parent == process}


def test_a_hang_up_is_ignored_under_nohup(tmp_path, sample):
    command = ["nohup", *SPHYRA, "map", sample.prefix, "-", "-o", tmp_path / "out.sam"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as run:
        run.stdin.write(sample.reads[0].read_bytes())
        run.send_signal(signal.SIGHUP)
        run.communicate(timeout=PATIENCE)
    assert (run.returncode, names(tmp_path)) == (0, ["out.sam"])


@pytest.mark.parametrize(
    ("module", "function", "error", "message"),
    [
        ("mapper.formats.fastq.reader", "continued", "MemoryError()", "the host is out of memory"),
        (
            "mapper.engine.scheduler",
            "upload_reads",
            "ZeroDivisionError('by zero')",
            "unexpected ZeroDivisionError: by zero",
        ),
        (
            "mapper.mem.pipeline",
            "merge",
            "failure('CUDA_ERROR_ECC_UNCORRECTABLE')",
            "pick another with --device",
        ),
        ("mapper.mem.pipeline", "estimate", "KeyError(7)", "unexpected KeyError: 7"),
        (
            "mapper.mem.pipeline",
            "encode",
            "failure('CUDA_ERROR_LAUNCH_FAILED')",
            "LAUNCH_FAILED: check the card",
        ),
    ],
)
def test_a_failure_in_any_thread_ends_the_run_while_reads_keep_coming(
    tmp_path, sample, module, function, error, message
):
    (tmp_path / "failing.py").write_text(
        f"import {module} as victim\n"
        "from kernelkit.devices.gpu_errors import failure\n"
        "from sphyra.cli.main import main\n"
        f"def fail(*_): raise {error}\n"
        f"victim.{function} = fail\n"
        "main()\n"
    )
    command = shlex.join(
        [sys.executable, "failing.py", "map", str(sample.prefix), "-", "-K", "20000", "-o", "out.bam"]
    )
    done = shell(f"while cat {sample.reads[0]}; do :; done | {command}", cwd=tmp_path, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert message in done.stderr.splitlines()[-1]
    assert names(tmp_path) == ["failing.py"]


def test_the_remedies_are_for_statuses_that_the_driver_has():
    driver = pytest.importorskip("cuda.bindings.driver")
    for remedy, kinds in REMEDIES.items():
        assert all(
            remedy in str(failure(getattr(driver.CUresult, f"CUDA_ERROR_{kind}").name)) for kind in kinds
        )


def test_a_driver_that_cannot_be_used_is_never_passed_over_in_silence(tmp_path, sample):
    some_library = next(
        line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "/libm.so" in line
    )
    shutil.copyfile(some_library, tmp_path / "libcuda.so.1")
    environment = os.environ | {"LD_LIBRARY_PATH": f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"}
    arguments = "map", sample.prefix, sample.reads[0], "-v", 2
    assert "[cu12] or [cu13]" in refusal(*arguments, "--device", "gpu", env=environment)
    done = sphyra(*arguments, env=environment)
    assert done.returncode == 0
    assert "warning: device: CPU" in done.stderr
