"""How a job's reads are trimmed. The defaults are fastp's."""

from dataclasses import dataclass

AUTO, ON, OFF = "auto", "on", "off"
UMI_READS = {"1": 0b01, "2": 0b10, "both": 0b11}  # with a bit for each mate


@dataclass(frozen=True)
class TrimOptions:
    adapter: str = ""
    adapter2: str = ""
    min_length: int = 15
    trim_front: tuple[int, int] = (0, 0)  # of each mate
    trim_tail: tuple[int, int] = (0, 0)
    quality_window: tuple[int, int] = (0, 0)  # its size and its least mean quality
    poly_g: str = AUTO
    umi_length: int = 0
    umi_read: str = "1"
    umi_skip: int = 0
    merge_mates: bool = False


def merges_mates(trimming: TrimOptions | None) -> bool:
    return bool(trimming and trimming.merge_mates)
