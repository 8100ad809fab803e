"""sphyra demo"""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument

from kernelkit.host.outputs import replacing
from kernelkit.host.resources import usable_cores
from mapper.engine.resources import Resources
from mapper.evaluate.simulate import LETTERS
from mapper.evaluate.truth import check_placements
from mapper.input.lanes import Lane
from mapper.job import Job
from mapper.mem.options import Options
from mapper.mem.pipeline import Mem
from mapper.output.options import OutputOptions
from sphyra.cli.arguments import DeviceOption
from sphyra.cli.compare import print_placements
from sphyra.cli.index import index_command
from sphyra.cli.jobs import run_job
from sphyra.cli.simulate import simulate_command, simulated_paths

CONTIG_LENGTHS = {"chr1": 300_000, "chr2": 200_000}
REPEAT_LENGTH, REPEAT_SPACING, REPEAT_DRIFT = 300, 5_000, 0.02
LINE_LENGTH = 80


def demo_genome() -> bytes:
    """Return the FASTA of random contigs that hold diverged copies of one repeat."""
    random = np.random.default_rng(1)
    repeat, lines = random.integers(0, 4, REPEAT_LENGTH), []
    for name, length in CONTIG_LENGTHS.items():
        codes = random.integers(0, 4, length)
        copies = codes.reshape(-1, REPEAT_SPACING)[:, :REPEAT_LENGTH]
        np.copyto(copies, repeat, where=random.random(copies.shape) > REPEAT_DRIFT)
        bases = LETTERS[codes].tobytes().decode()
        lines += [f">{name}", *(bases[at : at + LINE_LENGTH] for at in range(0, length, LINE_LENGTH))]
    return "\n".join([*lines, ""]).encode()


def demo_command(
    folder: Annotated[Path, Argument(help="Where the files go.")] = Path("sphyra-demo"),
    device: DeviceOption = "auto",
) -> None:
    """Make a small genome and reads, index, map, and check where the reads landed."""
    folder.mkdir(parents=True, exist_ok=True)
    genome, output, reads = folder / "demo.fa", folder / "demo.bam", simulated_paths(folder / "demo")
    with replacing(genome) as file:
        file.write(demo_genome())
    simulate_command(genome, folder / "demo")
    index_command(genome, device=device, threads=usable_cores())
    job = Job(Mem(Options()), [Lane(reads, None)], OutputOptions(output))
    summary = run_job(genome, Resources(device, usable_cores()), job)
    assert summary
    print(f"Wrote {genome}: a genome of {sum(CONTIG_LENGTHS.values()):,} bases, with its index beside it")
    print(f"Wrote {reads[0]} and {reads[1]}: {summary.reads // 2:,} simulated pairs")
    print(f"Wrote {output}: their alignments\n")
    print_placements(check_placements(output))
