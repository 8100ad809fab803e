"""The hardware that a session may use."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mapper.input.options import BLOCK_BYTES


@dataclass(frozen=True)
class Resources:
    """None of these changes a record."""

    device: str = "auto"
    threads: int = 1
    gpu_bytes: int = 0  # the most to take; 0 is no bound
    limits: Mapping[str, int] = field(default_factory=dict)  # in place of the device's own `Limits`
    block_bytes: int = BLOCK_BYTES  # how much of a file's text is parsed at a time
