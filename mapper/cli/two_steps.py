"""bwa aln, samse and sampe, which only the launcher has."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context

from kernelkit.errors import InputError
from mapper.aln.options import AlnOptions
from mapper.cli.aln_options import BWA_ALN, BWA_SAMPE, BWA_SAMSE, aln_options_from
from mapper.cli.arguments import DeviceOption, GpuMemoryOption, ThreadsOption
from mapper.cli.mapping import (
    FirstArgument,
    PrefixArgument,
    option,
    output_option,
    read_group_option,
    run_job,
)
from mapper.cli.rule_options import FILES
from mapper.cli.rule_table import with_rule_options

ROLE_OPTIONS = "singles", "first_mates", "second_mates"  # in the order of the roles

Output = Annotated[Path | None, output_option("-f --output")]
ReadGroup = Annotated[str, read_group_option("-r --read-group")]


@with_rule_options(BWA_ALN, AlnOptions)
def bwa_aln_command(
    context: Context,
    prefix: PrefixArgument,
    reads: FirstArgument,
    output: Annotated[Path | None, option(FILES, "-f --output", "Write to a file.", "FILE")] = None,
    device: DeviceOption = "auto",
    gpu_memory: GpuMemoryOption = 0,
    threads: ThreadsOption = 0,
    **rules: Any,
) -> None:
    """Search for reads, and write their hits to standard output in bwa's .sai format."""
    from mapper.aln.sai import Header
    from mapper.aln.two_steps import FirstStep

    roles = sum(1 << role for role, name in enumerate(ROLE_OPTIONS) if rules[name])
    method = FirstStep(Header(aln_options_from(rules, list(context.params)), bool(rules["bam"]), roles))
    run_job(method, prefix, [reads], output, device=device, gpu_bytes=gpu_memory, threads=threads)


def run_second_step(
    prefix: Path,
    stored: list[Path],
    reads: list[Path],
    output: Path | None,
    rules: Mapping[str, Any],
    **settings: Any,
) -> None:
    from mapper.aln.sai import SaiFile
    from mapper.aln.two_steps import SecondStep

    if [*map(str, stored), *map(str, reads)].count("-") > 1:
        raise InputError("standard input can be only one of the files")
    with ExitStack() as closing:
        sai_files = [SaiFile(path, closing) for path in stored]
        if sai_files[0].header.from_bam and reads[0] == reads[-1]:
            reads = reads[:1]
        run_job(SecondStep(aln_options_from(rules, []), sai_files), prefix, reads, output, **settings)


@with_rule_options(BWA_SAMSE, AlnOptions)
def samse_command(
    prefix: PrefixArgument,
    stored: Annotated[Path, Argument(metavar="SAI", help="From aln; - is stdin.")],
    reads: FirstArgument,
    output: Output = None,
    read_group: ReadGroup = "",
    device: DeviceOption = "auto",
    gpu_memory: GpuMemoryOption = 0,
    threads: ThreadsOption = 0,
    **rules: Any,
) -> None:
    """Make the records of single reads from their hits."""
    running = {"device": device, "gpu_bytes": gpu_memory, "threads": threads}
    run_second_step(prefix, [stored], [reads], output, rules, read_group=read_group, **running)


@with_rule_options(BWA_SAMPE, AlnOptions)
def sampe_command(
    prefix: PrefixArgument,
    first_stored: Annotated[Path, Argument(metavar="SAI1", help="From aln on R1.")],
    second_stored: Annotated[Path, Argument(metavar="SAI2", help="From aln on R2.")],
    first: FirstArgument,
    second: Annotated[Path, Argument(metavar="R2", help="The mates, or the same BAM file again.")],
    output: Output = None,
    read_group: ReadGroup = "",
    device: DeviceOption = "auto",
    gpu_memory: GpuMemoryOption = 0,
    threads: ThreadsOption = 0,
    **rules: Any,
) -> None:
    """Make the records of pairs from their hits."""
    running = {"device": device, "gpu_bytes": gpu_memory, "threads": threads}
    stored = [first_stored, second_stored]
    run_second_step(prefix, stored, [first, second], output, rules, read_group=read_group, **running)
