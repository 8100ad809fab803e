"""sphyra demo"""

import sys
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument

from kernelkit.cache import usable_cores
from kernelkit.files import replacing
from mapper.cli.arguments import DeviceChoice, DeviceOption
from mapper.cli.console import progress, summarise

CONTIG_LENGTHS = {"chr1": 300_000, "chr2": 200_000}
REPEAT_LENGTH, REPEAT_SPACING, REPEAT_DRIFT = 300, 5_000, 0.02
LINE_LENGTH = 80


def demo_genome() -> bytes:
    """Random contigs, strewn with drifted copies of one repeat."""
    random = np.random.default_rng(1)
    repeat, lines = random.integers(0, 4, REPEAT_LENGTH), []
    for name, length in CONTIG_LENGTHS.items():
        codes = random.integers(0, 4, length)
        copies = codes.reshape(-1, REPEAT_SPACING)[:, :REPEAT_LENGTH]
        np.copyto(copies, repeat, where=random.random(copies.shape) > REPEAT_DRIFT)
        bases = np.frombuffer(b"ACGT", np.uint8)[codes].tobytes().decode()
        lines += [f">{name}", *(bases[at : at + LINE_LENGTH] for at in range(0, length, LINE_LENGTH))]
    return "\n".join([*lines, ""]).encode()


def demo_command(
    folder: Annotated[Path, Argument(help="Where the files go.")] = Path("sphyra-demo"),
    device: DeviceOption = DeviceChoice.AUTO,
) -> None:
    """Make a small genome and reads, index, map, and check where the reads landed."""
    import pysam

    from index.build import build_index
    from index.fasta import read_genome
    from mapper.evaluate.simulate import Library, write_pairs
    from mapper.evaluate.truth import check_placements
    from mapper.run import Job, map_reads

    folder.mkdir(parents=True, exist_ok=True)
    genome, output, library = folder / "demo.fa", folder / "demo.bam", Library()
    reads = [folder / "demo_1.fq", folder / "demo_2.fq"]
    with replacing(genome) as file:
        file.write(demo_genome())
    with replacing(reads[0]) as first, replacing(reads[1]) as second:
        write_pairs(read_genome(genome), library, first, second)
    build_index(genome, genome)
    job = Job(genome, reads, output, command=["sphyra", *sys.argv[1:]], device=device, threads=usable_cores())
    with progress(records_on_stdout=False) as show:
        summary = map_reads(job, show)
    summarise(summary)
    with pysam.AlignmentFile(str(output)) as records:
        placements = check_placements(records)
    print(f"Wrote {genome}: a genome of {sum(CONTIG_LENGTHS.values()):,} bases, with its index beside it")
    print(f"Wrote {reads[0]} and {reads[1]}: {library.pairs:,} simulated pairs")
    print(f"Wrote {output}: their alignments")
    share = placements.right / placements.reads
    print(f"{placements.right:,} of {placements.reads:,} reads ({share:.2%}) landed where they came from.")
