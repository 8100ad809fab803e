"""Values on the command line, and arguments that several commands take."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from kernelkit.devices.device import DEVICE_NAME
from kernelkit.host.resources import usable_cores
from mapper.mem.options import SUFFIXES

RUN = "Running"  # a panel of --help
LEAST_GPU_BYTES = 2 * 10**9
NUMBER = r"\d+(?:\.\d*)?"
SEPARATOR = r"[^\w\s]"  # bwa takes any punctuation


@dataclass(frozen=True)
class Numbers:
    values: list[float]


@dataclass(frozen=True)
class Two:
    first: int
    second: int


def amount(text: str | int) -> int:
    """A number such as 5000, 100M or 1.5G."""
    parts = re.fullmatch(f"({NUMBER})([kmg]?)", str(text).lower())
    if not parts:
        raise typer.BadParameter(f"{text!r} is not a number such as 5000 or 100M")
    return round(float(parts[1]) * SUFFIXES[parts[2]])


def bounded(kind: Callable[[str], float], least: int, most: int) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with suppress(ValueError):
            if least <= kind(text) <= most:
                return kind(text)
        raise typer.BadParameter(
            f"{text!r} is not a {'whole ' * (kind is int)}number from {least:,} to {most:,}"
        )

    return parse


def one_or_two(least: int, most: int) -> Callable[[str], Two]:
    """A parser for INT[,INT], where one number stands for both."""

    def parse(text: str) -> Two:
        parts = re.fullmatch(rf"(\d+)(?:{SEPARATOR}(\d+))?", text)
        if not parts or not all(least <= int(part) <= most for part in parts.groups(parts[1])):
            raise typer.BadParameter(f"{text!r} is not INT or INT,INT with numbers from {least} to {most}")
        return Two(int(parts[1]), int(parts[2] or parts[1]))

    return parse


def up_to_four(text: str) -> Numbers:
    if not re.fullmatch(f"{NUMBER}(?:{SEPARATOR}{NUMBER}){{0,3}}", text):
        raise typer.BadParameter(f"{text!r} is not one to four numbers with commas between them")
    return Numbers([float(number) for number in re.findall(NUMBER, text)])


def device_name(text: str) -> str:
    if not DEVICE_NAME.fullmatch(text):
        raise typer.BadParameter(f"{text!r} is not auto, cpu, gpu, or a card's number such as gpu:1")
    return text


def byte_count(text: str | int) -> int:
    return amount(re.sub(r"(?i)(?<=[kmg])b$", "", str(text)))


def gpu_bytes(text: str | int) -> int:
    """0 is no bound."""
    size = byte_count(text)
    if 0 < size < LEAST_GPU_BYTES:
        raise typer.BadParameter(f"{text!r} is less than 2G, the least that a GPU can work in")
    return size


def thread_count(text: str | int) -> int:
    return int(text) if int(text) > 0 else usable_cores()


def running_option(names: str, text: str, metavar: str, parser: Callable[[str], Any]) -> Any:
    return typer.Option(
        *names.split(), help=text, metavar=metavar, parser=parser, rich_help_panel=RUN, show_default=False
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
        "--gpu-memory", r"Take at most this much, such as 12G. \[what is free]", "BYTES", gpu_bytes
    ),
]
ThreadsOption = Annotated[
    int, running_option("-t --threads", r"Host threads. \[the usable cores]", "INT", thread_count)
]
