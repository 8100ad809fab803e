"""Parsers for the values of options. The command line and the Python API accept the same."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
LEAST_GPU_BYTES = 2 * 10**9
HIGHEST_QUALITY = 93
NUMBER = r"\d+(?:\.\d*)?"
SEPARATOR = r"[^\w\s]"  # bwa takes any punctuation


class OptionError(ValueError):
    """An option's value cannot be used. `option` names it where the caller cannot know which it is."""

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option


@dataclass(frozen=True)
class Numbers:
    values: list[float]


@dataclass(frozen=True)
class Two:
    first: int
    second: int


def amount(text: str | int) -> int:
    """Parse a number such as 5000, 100M or 1.5G."""
    parts = re.fullmatch(f"({NUMBER})([kmg]?)", str(text).lower())
    if not parts:
        raise OptionError(f"{text!r} is not a number such as 5000 or 100M")
    return round(float(parts[1]) * SUFFIXES[parts[2]])


def bounded(kind: Callable[[str], float], least: int, most: int) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with suppress(ValueError):
            value = kind(
                re.sub(r"(?<=[0-9])\.0*$", "", text) if isinstance(text, str) else text
            )  # such as 19.0
            if least <= value <= most:
                return value
        raise OptionError(f"{text!r} is not a {'whole ' * (kind is int)}number from {least:,} to {most:,}")

    return parse


def one_or_two(least: int, most: int) -> Callable[[str], Two]:
    """Return a parser for INT[,INT], where one number stands for both."""

    def parse(text: str) -> Two:
        parts = re.fullmatch(rf"(\d+)(?:{SEPARATOR}(\d+))?", text)
        if not parts or not all(least <= int(part) <= most for part in parts.groups(parts[1])):
            raise OptionError(f"{text!r} is not INT or INT,INT with numbers from {least} to {most}")
        return Two(int(parts[1]), int(parts[2] or parts[1]))

    return parse


def up_to_four(text: str) -> Numbers:
    if not re.fullmatch(f"{NUMBER}(?:{SEPARATOR}{NUMBER}){{0,3}}", text):
        raise OptionError(f"{text!r} is not one to four numbers with commas between them")
    return Numbers([float(number) for number in re.findall(NUMBER, text)])


def parse_qualities(given: str | int | Iterable[int]) -> tuple[int, ...]:
    """Parse qualities such as 10,20,30."""
    parts = re.split(r"\s*,\s*|\s+", str(given).strip()) if isinstance(given, str | int) else map(str, given)
    return tuple(int(bounded(int, 1, HIGHEST_QUALITY)(part)) for part in parts)


def byte_count(text: str | int) -> int:
    return amount(re.sub(r"(?i)(?<=[kmg])b$", "", str(text)))


def gpu_bytes(text: str | int) -> int:
    """Parse a bound on a GPU's memory, where 0 is no bound."""
    size = byte_count(text)
    if 0 < size < LEAST_GPU_BYTES:
        raise OptionError(f"{text!r} is less than 2G, the least that a GPU can work in")
    return size
