#!/usr/bin/env python3
"""Compile and assemble every GPU kernel for the oldest supported card and for Hopper. Needs no GPU."""

import logging

from kernelkit.compiler.cache import machine_code
from sphyra.kernels import builds_for

ARCHITECTURES = ("sm_75", "sm_90")
ELF_MAGIC = b"\x7fELF"


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    built = machine_code(builds_for(ARCHITECTURES))
    for architecture in ARCHITECTURES:
        cubins = {build.kernel: cubin for build, cubin in built.items() if build.target == architecture}
        if broken := [kernel.name for kernel, cubin in cubins.items() if not cubin.startswith(ELF_MAGIC)]:
            raise SystemExit(f"no cubin for {', '.join(broken)} on {architecture}")
        print(f"{architecture}: {len(cubins)} kernels, {sum(map(len, cubins.values())):,} bytes")


if __name__ == "__main__":
    main()
