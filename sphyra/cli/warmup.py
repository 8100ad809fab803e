"""sphyra warmup"""

import re
from collections import Counter
from typing import Annotated

from typer import BadParameter, Option

from kernelkit.compiler.cache import cache_folder, cached, machine_code
from kernelkit.compiler.instruction_sets import LEVELS
from kernelkit.compiler.processes import GPU_TARGET
from kernelkit.devices.choice import open_device, require_cuda
from kernelkit.devices.cpu import Cpu
from kernelkit.host.errors import InputError
from sphyra.cli.arguments import DeviceOption
from sphyra.cli.console import log
from sphyra.kernels import builds_for


def architecture(text: str) -> str:
    if text not in LEVELS and not re.fullmatch(rf"{GPU_TARGET}\d{{2,3}}", text):
        raise BadParameter(
            f"{text!r} is neither a GPU architecture such as sm_90 nor one of {', '.join(LEVELS)}"
        )
    return text


def warmup_command(
    device: DeviceOption = "auto",
    architectures: Annotated[
        list[str] | None,
        Option(
            "--arch",
            parser=architecture,
            metavar="NAME",
            help="Also compile for this target, such as sm_90 or x86-64-v3. May be repeated.",
        ),
    ] = None,
) -> None:
    """Compile every kernel now, for an image or a cluster: for this CPU, and for the GPU if there is one."""
    if any(name.startswith(GPU_TARGET) for name in architectures or []):
        require_cuda()
    with open_device(device, 1) as opened, Cpu(1) as host:
        targets = dict.fromkeys([host.target, opened.target, *(architectures or [])])
    builds = builds_for(targets)
    if machine_code(builds) != cached(builds):
        raise InputError(f"the kernels could not be stored in {cache_folder()}")
    for target, count in Counter(build.target for build in builds).items():
        log.info("%d kernels for %s are in %s", count, target, cache_folder())
