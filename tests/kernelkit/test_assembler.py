"""Assembling GPU kernels, which needs CUDA's packages but no GPU."""

import struct
from importlib.util import find_spec

import pytest
from support.probes import number_items, pack_numbers

from kernelkit.compiler import processes
from kernelkit.compiler.processes import Build, compile_all
from kernelkit.host.errors import DeviceError

pytestmark = pytest.mark.skipif(not find_spec("numba_cuda"), reason="no [cu12] or [cu13] extra is installed")
EXECUTABLE = 4  # among a section's flags
PTX = ".version {}\n.target sm_75\n.address_size 64\n.visible .entry nothing() {{ {}; }}\n"


def test_ptx_from_a_compiler_newer_than_nvjitlink_is_assembled():
    from kernelkit.compiler.lowering.assembler import assemble

    assert assemble(PTX.format("9.99", "ret"), "sm_75", None).startswith(b"\x7fELF")
    with pytest.raises(Exception, match="instruction_of_the_future"):
        assemble(PTX.format("9.99", "instruction_of_the_future"), "sm_75", None)


def test_a_refusal_gives_the_linkers_own_cause_and_does_not_blame_the_driver(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "from kernelkit.compiler.lowering import assembler\n"
        "real = assembler.link\n"
        "assembler.link = lambda ptx, *rest: real(ptx.replace('ret;', 'no_such_instruction;'), *rest)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(DeviceError, match=r"number_items for sm_75: .*ptxas.*no_such_instruction") as refused:
        list(compile_all([Build(number_items, "sm_75")]))
    assert str(refused.value).isprintable()
    assert "driver" not in str(refused.value)


def instructions(cubin):
    """Return the executable sections of an ELF file. The others hold names that Numba numbers as it goes."""
    table, size, count = struct.unpack_from("<Q10xHH", cubin, 40)
    sections = [struct.unpack_from("<8xQ8xQQ", cubin, table + number * size) for number in range(count)]
    return [cubin[start : start + length] for flags, start, length in sections if flags & EXECUTABLE]


def test_one_process_gives_each_architecture_the_code_that_a_process_of_its_own_gives(monkeypatch):
    monkeypatch.setattr(processes, "compiler_count", lambda: 1)
    old, new = Build(pack_numbers, "sm_75"), Build(pack_numbers, "sm_90")
    together, alone = dict(compile_all([old, new])), dict(compile_all([new]))
    assert instructions(together[old]) != instructions(together[new]) == instructions(alone[new])
