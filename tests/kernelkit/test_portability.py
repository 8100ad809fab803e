"""Builds of Python differ in what `os` and `fcntl` offer. conda-forge's has no `os.memfd_create`."""

import os
import re
import sys

import pytest
from support.running import ROOT, mapped, rows, sphyra

ALWAYS_THERE = {  # in every build for Linux
    *("os.F_OK", "os.O_NONBLOCK", "os.O_RDONLY", "os.PathLike", "os.W_OK", "os._exit", "os.access"),
    *("os.close", "os.cpu_count", "os.devnull", "os.dup", "os.dup2", "os.environ", "os.fdopen", "os.fstat"),
    *("os.fsync", "os.getpid", "os.isatty", "os.open", "os.path", "os.pathsep", "os.pipe", "os.pread"),
    *("os.register_at_fork", "os.strerror", "os.sysconf", "os.urandom", "os.utime", "os.write"),
    *("os.fsencode", "fcntl.LOCK_EX", "fcntl.LOCK_NB", "fcntl.fcntl", "fcntl.flock"),
}
GUARDED = {"os.POSIX_FADV_WILLNEED", "os.posix_fadvise", "os.preadv", "os.sched_getaffinity"}
ABSENT = {*GUARDED, "os.memfd_create", "fcntl.F_SETPIPE_SZ"}


@pytest.fixture
def sparse_python(tmp_path):
    """The environment of a process, and of its children, whose Python lacks every optional name."""
    removals = ["vars({}).pop({!r}, None)".format(*name.split(".")) for name in ABSENT]
    (tmp_path / "sitecustomize.py").write_text("\n".join(["import fcntl, os", *removals]))
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}


def test_the_source_uses_no_optional_name_without_a_guard():
    sources = [path for package in ROOT.glob("*/py.typed") for path in package.parent.rglob("*.py")]
    used = {name for path in sources for name in re.findall(r"\b(?:os|fcntl)\.\w+", path.read_text())}
    assert used - ALWAYS_THERE == GUARDED


def test_kernels_compile_without_the_optional_names(tmp_path, sample, sparse_python):
    environment = sparse_python | {"SPHYRA_CACHE": str(tmp_path / "cache")}
    done = sphyra("simulate", sample.prefix, "-n", 1, "-o", tmp_path / "reads", env=environment)
    assert (done.returncode, "compiling 1 kernel" in done.stderr) == (0, True)


def test_files_and_pipes_are_mapped_without_the_optional_names(sample, sparse_python):
    first, second = sample.reads
    done = sphyra(
        "map", sample.prefix, first, "-", "--writer", "pysam", input=second.read_text(), env=sparse_python
    )
    assert rows(done.stdout) == mapped(sample.prefix, sample.reads)
