"""sphyra simulate"""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from isal import igzip
from typer import Argument, BadParameter, Option

from index.fasta import read_genome
from kernelkit.host.outputs import refuse_overwriting, replacing_all
from mapper.engine.option_values import amount
from mapper.evaluate.methylome import Methylome, Treatment
from mapper.evaluate.simulate import SimulatedLibrary, write_pairs
from sphyra.cli.arguments import for_typer
from sphyra.cli.console import log


def simulate_command(
    reference: Annotated[Path, Argument(metavar="REF", help="FASTA, plain or gzipped.")],
    prefix: Annotated[
        Path, Option("-o", "--output", metavar="PREFIX", help="Write PREFIX_1.fq.gz and PREFIX_2.fq.gz.")
    ] = Path("sim"),
    pairs: Annotated[
        int, Option("-n", "--pairs", parser=for_typer(amount), metavar="INT", help="The number of pairs.")
    ] = SimulatedLibrary.pairs,
    length: Annotated[
        int, Option("-l", "--length", min=1, help="Bases in a read.")
    ] = SimulatedLibrary.read_length,
    insert_mean: Annotated[
        float, Option(min=1, help="Mean length of a fragment.")
    ] = SimulatedLibrary.insert_mean,
    insert_sd: Annotated[
        float, Option(min=0, help="Standard deviation of that length.")
    ] = SimulatedLibrary.insert_deviation,
    substitution_rate: Annotated[
        float, Option(min=0, max=0.5, help="The chance of a substitution at each base.")
    ] = SimulatedLibrary.substitution_rate,
    indel_rate: Annotated[
        float, Option(min=0, max=0.5, help="The chance of an indel at each base.")
    ] = SimulatedLibrary.indel_rate,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same reads.")] = SimulatedLibrary.seed,
    bisulfite: Annotated[
        bool, Option("--bisulfite", help="Convert the reads, and write the truth to PREFIX_levels.bedGraph.")
    ] = False,
    conversion_rate: Annotated[
        float | None,
        Option(
            min=0,
            max=1,
            help="The share of the unmethylated C that is converted.",
            show_default=str(Treatment.conversion_rate),
        ),
    ] = None,
    pbat: Annotated[bool, Option("--pbat", help="Make a PBAT library.")] = False,
) -> None:
    """Simulate read pairs with their origin in their names, for 'sphyra compare --truth'."""
    if (pbat or conversion_rate is not None) and not bisulfite:
        raise BadParameter("it needs --bisulfite", param_hint="--pbat" if pbat else "--conversion-rate")
    rate = Treatment.conversion_rate if conversion_rate is None else conversion_rate
    treatment = Treatment(rate, pbat) if bisulfite else None
    library = SimulatedLibrary(
        pairs, length, insert_mean, insert_sd, substitution_rate, indel_rate, seed, treatment
    )
    genome, paths = read_genome(reference), simulated_paths(prefix)
    paths += [Path(f"{prefix}_levels.bedGraph")] * bisulfite
    for path in paths:
        refuse_overwriting([path], [reference])
    with ExitStack() as stack:
        files = stack.enter_context(replacing_all(paths))
        first, second = (
            stack.enter_context(igzip.IGzipFile("", "wb", fileobj=file, mtime=0)) for file in files[:2]
        )
        write_pairs(genome, library, first.write, second.write)
        if treatment:
            files[2].writelines(Methylome(genome, treatment, seed).lines())
    log.info("wrote %s pairs to %s and %s", f"{pairs:,}", *paths[:2])


def simulated_paths(prefix: Path) -> list[Path]:
    return [Path(f"{prefix}_{mate}.fq.gz") for mate in (1, 2)]
