"""The reads that Sphyra's parser finds, as plain values."""

from kernelkit.devices.cpu import Cpu

HOST = Cpu(1)


def records_of(runs):
    records = []
    for run in runs:
        for number, read in enumerate(run.reads):
            bases = "".join("ACGTN"[code] for code in run.text[read["bases"] :][: read["length"]])
            qualities = (
                run.text[read["qualities"] :][: read["length"]].tobytes() if read["has_qualities"] else None
            )
            records.append((run.name(number), bases, qualities))
    return records
