"""The strings that records repeat: the read group's ID, and each contig's name and description."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from index.files import Contig
from kernelkit.devices.device import Device
from kernelkit.language import Array, i32, i64, inline, u8
from mapper.formats.sam.sink import STRING, Sink, close_string, open_tag, put_bytes

READ_GROUP = 0  # the label's number; each contig's name and description follow


class Labels(NamedTuple):
    """What the records of a lane share, on the device. Label n is text[starts[n]:starts[n + 1]]."""

    text: Array[u8]
    starts: Array[i64]
    header_numbers: Array[i32]  # each contig's among the @SQ lines, after a -1 for no contig
    umi_from_name: bool = False
    turns_tags: bool = False  # whether a comment's tags with a value for each base follow the record's strand


def place_labels(
    device: Device, read_group: str, contigs: Sequence[Contig], header_names: Sequence[str]
) -> Labels:
    """Upload the labels. `header_names` are the contigs in the order of the @SQ lines."""
    texts = [
        read_group,
        *(text for contig in contigs for text in (contig.name, contig.description.replace("\t", " "))),
    ]
    encoded = [text.encode(errors="surrogateescape") for text in texts]
    starts = np.cumsum([0, *map(len, encoded)])
    numbers = {name: number for number, name in enumerate(header_names)}
    order = np.array([-1, *(numbers.get(contig.name, -1) for contig in contigs)], np.int32)
    return Labels(
        device.upload(np.frombuffer(b"".join(encoded), np.uint8)), device.upload(starts), device.upload(order)
    )


@inline
def name_label(contig: int) -> int:
    return 2 * contig + 1


@inline
def description_label(contig: int) -> int:
    return 2 * contig + 2


@inline
def label_length(labels: Labels, label: int) -> int:
    return labels.starts[label + 1] - labels.starts[label]


@inline
def put_label(sink: Sink, labels: Labels, label: int) -> None:
    put_bytes(sink, labels.text + labels.starts[label], label_length(labels, label))


@inline
def put_label_tag(sink: Sink, labels: Labels, tag: int, label: int) -> None:
    """Write a label as a Z tag, unless it is empty."""
    if label_length(labels, label):
        open_tag(sink, tag, STRING)
        put_label(sink, labels, label)
        close_string(sink)
