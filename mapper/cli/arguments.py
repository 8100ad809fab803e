"""Arguments that several commands take."""

import re
from enum import StrEnum
from typing import Annotated

import typer

SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}


class DeviceChoice(StrEnum):
    AUTO = "auto"
    GPU = "gpu"
    CPU = "cpu"


def amount(text: str | int) -> int:
    """A positive number such as 5000, 100M or 1.5G."""
    parts = re.fullmatch(r"(\d+\.?\d*)([kmg]?)", str(text).lower())
    if not parts or (value := round(float(parts[1]) * SUFFIXES[parts[2]])) < 1:
        raise typer.BadParameter(f"{text!r} is not a positive number such as 5000 or 100M")
    return value


DeviceOption = Annotated[
    DeviceChoice,
    typer.Option("--device", help="Where to map. 'auto' takes the GPU if there is a usable one."),
]
