"""Values on the command line, and arguments that several commands take."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

import typer

from mapper.options import SUFFIXES

RUN = "Running"  # a panel of --help
NUMBER = r"\d+(?:\.\d*)?"
SEPARATOR = r"[^\w\s]"  # bwa takes any punctuation


class DeviceChoice(StrEnum):
    AUTO = "auto"
    GPU = "gpu"
    CPU = "cpu"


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


DeviceOption = Annotated[
    DeviceChoice,
    typer.Option("--device", help="'auto' takes the GPU if there is a usable one.", rich_help_panel=RUN),
]
