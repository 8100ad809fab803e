"""Assembling PTX into a cubin with nvJitLink."""

import re

from cuda import core
from cuda.bindings.nvjitlink import nvJitLinkError

VERSION_LINE = re.compile(r"^\.version \S+", re.MULTILINE)
TOO_NEW = re.compile(r"Unsupported \.version \S+; current version is '([\d.]+)'")


def link(ptx: str, architecture: str, registers: int | None) -> bytes:
    options = core.LinkerOptions(arch=architecture, max_register_count=registers)
    return bytes(core.Linker(core.ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin").code)


def assemble(ptx: str, architecture: str, registers: int | None) -> bytes:
    """Return the cubin, in which a thread has at most so many registers.

    NVVM labels PTX with its own version, whatever instructions it uses, and an older nvJitLink refuses that
    label. PyTorch pins an older one. The label is then lowered; the assembler still checks each instruction.
    """
    try:
        return link(ptx, architecture, registers)
    except nvJitLinkError as error:
        if not (refused := TOO_NEW.search(str(error))):
            raise
    return link(VERSION_LINE.sub(f".version {refused[1]}", ptx, 1), architecture, registers)
