import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import pytest
from support.probes import number_items
from support.running import ROOT

from kernelkit.compiler import cache
from kernelkit.compiler.instruction_sets import LEVELS, host_instruction_set
from kernelkit.compiler.processes import Build
from kernelkit.devices.cpu import Cpu
from kernelkit.host.errors import DeviceError
from kernelkit.language import i64

JOB = "import logging, test_cache; logging.basicConfig(level='INFO'); print(test_cache.numbered(3, 3))"


def numbered(items, size):
    with Cpu(1) as cpu:
        numbers = cpu.zeros(i64, size)
        cpu.launch(number_items, items, numbers)
        return cpu.download(numbers).tolist()


def test_a_kernel_is_compiled_once_and_again_if_its_file_is_cut(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("SPHYRA_CACHE", str(tmp_path))
    caplog.set_level(logging.INFO, "sphyra")
    assert numbered(3, 3) == numbered(3, 3) == [0, 1, 2]
    assert caplog.text.count("compiling 1 kernel ") == 1
    (stored,) = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:-20])
    assert numbered(3, 3) == [0, 1, 2]
    assert caplog.text.count("compiling 1 kernel ") == 2


def test_a_cache_that_cannot_be_written_costs_only_a_warning(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SPHYRA_CACHE", str(tmp_path / "file" / "cache"))
    assert numbered(2, 2) == [0, 1]
    assert "set SPHYRA_CACHE" in caplog.text


@pytest.mark.parametrize(
    "line", ["from {}.inner.bottom import (\n    x,\n)", "from {}.inner import a, bottom"]
)
@pytest.mark.parametrize(("package", "keys"), [("index", 2), ("numba", 1)])
def test_the_key_follows_indirect_imports_but_not_into_libraries(tmp_path, monkeypatch, package, keys, line):
    monkeypatch.setattr(cache, "SOURCE_ROOT", tmp_path)
    for folder in "mapper", package:
        (tmp_path / folder / "inner").mkdir(parents=True)
    (tmp_path / "top.py").write_text("from mapper.middle import x\n")
    (tmp_path / "mapper/middle.py").write_text(line.format(package))
    digests = set()
    for text in ("x = 1\n", "x = 2\n"):
        (tmp_path / package / "inner/bottom.py").write_text(text)
        cache.source_digest.cache_clear()
        digests.add(cache.source_digest(tmp_path / "top.py"))
    assert len(digests) == keys


def test_checked_kernels_notice_a_stray_write(monkeypatch):
    monkeypatch.setenv("SPHYRA_CHECK_BOUNDS", "1")
    assert numbered(4, 4) == [0, 1, 2, 3]
    with pytest.raises(IndexError, match="number_items"):
        numbered(5, 4)


def job(**variables):
    environment = {name: value for name, value in (os.environ | variables).items() if value}
    return subprocess.Popen(
        [sys.executable, "-c", JOB],
        env=environment
        | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), str(ROOT / "tests"), *sys.path])},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.slow
def test_twenty_jobs_that_start_at_once_compile_once(tmp_path):
    outputs = [
        started.communicate() for started in [job(SPHYRA_CACHE=str(tmp_path / "new")) for _ in range(20)]
    ]
    assert [printed for printed, _ in outputs] == ["[0, 1, 2]\n"] * 20
    assert sum("compiling 1 kernel" in messages for _, messages in outputs) == 1
    assert len(list((tmp_path / "new").iterdir())) == 1


def test_a_read_only_home_costs_only_a_warning():
    printed, messages = job(HOME="/proc/self", SPHYRA_CACHE="", XDG_CACHE_HOME="").communicate()
    assert printed == "[0, 1, 2]\n"
    assert "/proc/self/.cache/sphyra is not writable" in messages


def test_a_user_without_a_home_can_still_run(monkeypatch, caplog):
    def homeless():
        raise RuntimeError

    for name in ("SPHYRA_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(Path, "home", homeless)
    assert numbered(2, 2) == [0, 1]
    assert "set SPHYRA_CACHE" in caplog.text


def test_a_full_cache_costs_only_a_warning_and_leaves_no_file(tmp_path, monkeypatch, caplog):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setenv("SPHYRA_CACHE", str(tmp_path))
    monkeypatch.setattr(os, "fsync", full)
    assert numbered(2, 2) == [0, 1]
    assert ("is full" in caplog.text, list(tmp_path.iterdir())) == (True, [])


def test_a_job_that_never_gives_up_its_turn_is_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.setenv("SPHYRA_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "LONGEST_WAIT", 1)
    with cache.turn_to_compile(tmp_path):
        assert numbered(2, 2) == [0, 1]


def test_nodes_of_different_kinds_never_load_each_others_code(tmp_path, monkeypatch):
    monkeypatch.setenv("SPHYRA_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "compiler_digest", lambda _: b"")
    monkeypatch.setattr(cache, "compile_all", lambda builds: [(builds[0], builds[0].target.encode())])
    targets = [Cpu(1).target, "sm_80", "sm_90"]
    features = llvm.get_host_cpu_features()
    features["popcnt"] = False
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: features)
    targets.append(Cpu(1).target)  # the same model, with a feature hidden as a virtual machine may hide it
    for target in targets * 2:
        build = Build(number_items, target)
        assert cache.machine_code([build]) == {build: target.encode()}
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize(
    ("model", "lacking", "level"),
    [
        ("sapphirerapids", "", "x86-64-v4"),
        ("znver4", "", "x86-64-v4"),
        ("znver3", "avx512f", "x86-64-v3"),
        ("haswell", "avx512vl", "x86-64-v3"),
        ("znver4", "movbe", "x86-64-v2"),
        ("nocona", "popcnt", "x86-64"),
        ("neoverse-v2", "sse2", "neoverse-v2-"),
    ],
)
def test_nodes_of_one_level_share_their_kernels_whatever_their_model(monkeypatch, model, lacking, level):
    features = llvm.FeatureMap({name: name != lacking for added in LEVELS.values() for name in added})
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: features)
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: model)
    assert re.fullmatch(level + "[0-9a-f]{6}" * level.endswith("-"), host_instruction_set())


def test_a_compiler_that_is_killed_is_a_message(tmp_path, monkeypatch):
    (tmp_path / "python").write_text("#!/bin/sh\nkill -9 $$\n")
    (tmp_path / "python").chmod(0o755)
    monkeypatch.setenv("SPHYRA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(DeviceError, match="signal 9, perhaps for lack of memory"):
        numbered(2, 2)
