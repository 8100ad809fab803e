"""Values on the command line, and arguments that several commands take."""

import re
import sys
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from kernelkit.devices.device import DEVICE_NAME
from kernelkit.host.resources import usable_cores
from mapper.engine.option_values import OptionError, gpu_bytes

RUN = "Running"  # a panel of --help


def for_typer(parser: Callable[[str], Any]) -> Callable[[str], Any]:
    """Return the parser with its errors as Typer's, which name the option and exit with status 2."""

    @wraps(parser)
    def parse(text: str) -> Any:
        try:
            return parser(text)
        except OptionError as error:
            raise typer.BadParameter(str(error)) from None

    return parse


def command_line() -> list[str]:
    return ["sphyra", *sys.argv[1:]]


def device_name(text: str) -> str:
    if not DEVICE_NAME.fullmatch(text):
        raise typer.BadParameter(f"{text!r} is not auto, cpu, gpu, or a card's number such as gpu:1")
    return text


def thread_count(text: str | int) -> int:
    """Parse -t. Pipelines compute values such as 2.0 or 7.5, of which bwa takes the whole part."""
    if not (parts := re.fullmatch(r"\s*([-+]?[0-9]+)(\.[0-9]*)?\s*", str(text))):
        raise OptionError(f"{text!r} is not a number of threads")
    return int(parts[1]) if int(parts[1]) > 0 else 1 if float(text) > 0 else usable_cores()


def running_option(names: str, text: str, metavar: str, parser: Callable[[str], Any]) -> Any:
    return typer.Option(
        *names.split(),
        help=text,
        metavar=metavar,
        parser=for_typer(parser),
        rich_help_panel=RUN,
        show_default=False,
    )


DeviceOption = Annotated[
    str,
    running_option(
        "--device",
        r"'auto' takes the GPU if there is a usable one. \[auto]",
        "auto|cpu|gpu|gpu:N",
        device_name,
    ),
]
GpuMemoryOption = Annotated[
    int,
    running_option(
        "--gpu-memory", r"Use at most this much GPU memory, such as 12G. \[what is free]", "BYTES", gpu_bytes
    ),
]
ThreadsOption = Annotated[
    int,
    running_option("-t --threads", r"The number of CPU threads. \[the usable cores]", "INT", thread_count),
]
