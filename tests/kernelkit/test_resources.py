"""A container's CPU quota and memory limit bound what Sphyra takes."""

import os

import pytest
from support.running import mapped

from index.files import read_index
from index.loading import load_index
from kernelkit.compiler.processes import compiler_count
from kernelkit.devices.cpu import Cpu
from kernelkit.host import resources
from mapper.output.options import OutputOptions
from sphyra.cli.arguments import thread_count

GB = 10**9
HOST_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Put the process on a host of 64 cores, in control groups with the given files."""
    monkeypatch.setattr(resources, "PROC", tmp_path / "proc")
    monkeypatch.setattr(resources, "CONTROL_GROUPS", tmp_path / "groups")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)

    def enter(membership, files, allocated_kb=0):
        files = {f"groups/{name}": text for name, text in files.items()}
        files |= {"proc/self/cgroup": membership, "proc/self/status": f"RssAnon:\t {allocated_kb} kB"}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return enter


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "400000 100000", "memory.max": GB}, 4, GB),
        ("0::/", {"cpu.max": "250000 100000"}, 3, HOST_BYTES),
        ("0::/", {"cpu.max": "10000 100000"}, 1, HOST_BYTES),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, HOST_BYTES),
        (
            "0::/job/step",
            {"job/cpu.max": "200000 100000", "job/step/cpu.max": "800000 100000", "job/memory.max": GB},
            2,
            GB,
        ),
        (
            "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a",
            {
                "cpu/cpu.cfs_quota_us": 300000,
                "cpu/cpu.cfs_period_us": 50000,
                "memory/memory.limit_in_bytes": GB,
            },
            6,
            GB,
        ),
        (
            "4:memory:/\n1:cpu:/",
            {
                "cpu/cpu.cfs_quota_us": -1,
                "cpu/cpu.cfs_period_us": 1000,
                "memory/memory.limit_in_bytes": 2**63,
            },
            64,
            HOST_BYTES,
        ),
    ],
)
def test_the_tightest_limit_of_any_enclosing_group_holds(container, membership, files, cores, memory):
    container(membership, files)
    assert (thread_count(0), Cpu(1).capacity_bytes(), OutputOptions().sort_memory()) == (
        cores,
        memory,
        memory // 4,
    )


@pytest.mark.parametrize(
    ("cores", "memory", "compilers"), [(3, 3 * GB, 3), (64, 2 * GB, 2), (64, GB // 2, 1)]
)
def test_the_limits_bound_the_compilers(container, cores, memory, compilers):
    container("0::/", {"cpu.max": f"{cores}00000 100000", "memory.max": memory})
    assert compiler_count() == compilers


def test_the_cpus_tables_fit_in_what_the_limit_leaves_and_change_no_record(container, sample):
    def table_bytes():
        with Cpu(1) as cpu:
            fm = load_index(cpu, sample.prefix, read_index(sample.prefix)).fm
        return fm.kmers.nbytes + fm.samples.nbytes

    expected, unlimited = mapped(sample.prefix, sample.reads), table_bytes()
    container("0::/", {"memory.max": GB}, allocated_kb=(GB - 400_000) >> 10)
    assert table_bytes() < 200_000 < unlimited
    assert mapped(sample.prefix, sample.reads) == expected
