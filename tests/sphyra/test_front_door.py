"""`import sphyra`: what it gives, what it leaves unloaded, and what happens when a user's file hides ours."""

import os
import subprocess
import sys

import pytest
from support.running import ROOT

import align
import index
import mapper
import sphyra


def python(code, folder=ROOT):
    """Run a program as a user does, so that modules in its own folder come first."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_it_gives_the_whole_public_interface():
    from sphyra.align import pairwise
    from sphyra.index import load

    assert dir(sphyra) == ["Mapper", "SphyraError", "__version__", "align", "index"]
    assert (sphyra.Mapper, sphyra.align, sphyra.index) == (mapper.Mapper, align, index)
    assert (pairwise, load) == (align.pairwise, index.load)
    assert sphyra.SphyraError is mapper.SphyraError is index.SphyraError
    assert sphyra.__version__ == mapper.__version__
    with pytest.raises(AttributeError):
        sphyra.Aligner  # noqa: B018


def test_importing_it_loads_no_library():
    done = python("import sys, sphyra; print(*{'numba', 'numpy', 'pysam'} & set(sys.modules))")
    assert (done.returncode, done.stdout) == (0, "\n")


def test_the_python_interface_does_not_load_the_command_line(sample):
    done = python(
        "import sys, sphyra\n"
        f"assert list(sphyra.Mapper({str(sample.prefix)!r}, 'cpu', gap_open=(6, 8)).map('ACGT'))\n"
        f"assert sphyra.index.load({str(sample.prefix)!r}).count('A')\n"
        "sphyra.align.pairwise(['ACGT'], ['ACGT'], device='cpu')\n"
        "print(*{'rich', 'sphyra.cli', 'typer'} & set(sys.modules))"
    )
    assert (done.returncode, done.stdout) == (0, "\n")


@pytest.mark.parametrize("path", ["align.py", "index.py", "mapper.py", "kernelkit.py", "index/__init__.py"])
def test_a_file_that_hides_a_package_is_named_and_not_run(tmp_path, path):
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).write_text("print('it ran')")
    done = python("import sphyra", tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"ImportError: {tmp_path / path.partition('/')[0]} hides" in done.stderr
    assert "rename it" in done.stderr


def test_a_folder_of_data_hides_nothing(tmp_path):
    (tmp_path / "index").mkdir()
    assert python("import sphyra; sphyra.index.load", tmp_path).returncode == 0


def test_the_command_runs_beside_a_file_that_would_hide_a_package(tmp_path):
    (tmp_path / "index.py").write_text("raise SystemExit('it ran')")
    command = [sys.executable, "-P", "-m", "sphyra", "--version"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    shown = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert shown == f"sphyra {sphyra.__version__}\n"
