"""The reads that Sphyra's parser finds, as plain values."""

from kernelkit.devices.cpu import Cpu

HOST = Cpu(1)


def records_of(chunks):
    records = []
    for chunk in chunks:
        for number, read in enumerate(chunk.reads):
            bases = "".join("ACGTN"[code] for code in chunk.text[read["bases"] :][: read["length"]])
            qualities = (
                chunk.text[read["qualities"] :][: read["length"]].tobytes() if read["has_qualities"] else None
            )
            records.append((chunk.name(number), bases, qualities))
    return records
