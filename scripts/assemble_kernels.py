#!/usr/bin/env python3
"""Compile and assemble every GPU kernel for the oldest supported card and for Hopper. Needs no GPU."""

import importlib
import logging
import pkgutil

from kernelkit.compiler.cache import machine_code
from kernelkit.language import device_kernels

ARCHITECTURES = ("sm_75", "sm_90")
PACKAGES = ("align", "index", "mapper")
ELF_MAGIC = b"\x7fELF"


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    for package in PACKAGES:
        for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)
    for architecture in ARCHITECTURES:
        cubins = machine_code(device_kernels(), architecture)
        if broken := [kernel.name for kernel, cubin in cubins.items() if not cubin.startswith(ELF_MAGIC)]:
            raise SystemExit(f"no cubin for {', '.join(broken)} on {architecture}")
        print(f"{architecture}: {len(cubins)} kernels, {sum(map(len, cubins.values())):,} bytes")


if __name__ == "__main__":
    main()
