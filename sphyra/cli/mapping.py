"""The options that the commands which write records have in common."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields
from enum import StrEnum
from functools import wraps
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import pysam
from typer import Argument, BadParameter, Option

from mapper.engine.option_table import BISULFITE, FILES
from mapper.engine.option_values import OptionError, byte_count, parse_qualities
from mapper.engine.resources import Resources
from mapper.output.methylation.option_table import CALLING, call_options_from
from mapper.output.methylation.options import CallOptions
from mapper.output.options import OutputOptions
from sphyra.cli.arguments import RUN, DeviceOption, GpuMemoryOption, ThreadsOption, for_typer
from sphyra.cli.console import log, set_verbosity
from sphyra.cli.option_table import Command, parameters_for, show_parameters

FINISHING = "Sorting, duplicates and reports"
RECALIBRATION = "Base quality recalibration"
LEAST_USUAL_SORT_BYTES = 10**6


class Writer(StrEnum):
    BULK = "bulk"
    PYSAM = "pysam"


def option(panel: str, names: str, text: str, metavar: str | None = None, **settings: Any) -> Any:
    return Option(
        *names.split(), help=text, metavar=metavar, rich_help_panel=panel, show_default=False, **settings
    )


def output_option(names: str) -> Any:
    return option(
        FILES,
        names,
        "Write to this file: BAM if it ends in .bam, CRAM if in .cram, else SAM. "
        "With {sample} in the name, each sample gets its own.",
        "FILE",
    )


def read_group_option(names: str) -> Any:
    return option(FILES, names, r"A read group, such as '@RG\tID:lane1\tSM:sample'.", "LINE")


def name_prefix(text: str) -> Path:
    if text.endswith("/"):
        raise BadParameter(f"it is the start of the files' names, such as {text}sample")
    return Path(text)


def file_option(panel: str, name: str, text: str, metavar: str = "FILE") -> tuple[Any, None]:
    return Annotated[Path | None, option(panel, name, text, metavar)], None


PrefixArgument = Annotated[Path, Argument(metavar="PREFIX", help="From 'sphyra index' or 'bwa index'.")]
FIRST = Argument(metavar="R1", help="FASTQ, FASTA, BAM or CRAM; - is stdin.")
SecondArgument = Annotated[Path | None, Argument(metavar="R2", help="The mates, in the same order.")]
LanesOption = Annotated[
    Path | None,
    option(FILES, "--lanes", "In place of R1 and R2, a sample sheet with a row for each lane.", "SHEET"),
]
HeaderOption = Annotated[
    list[str] | None,
    option(FILES, "-H --header", "Add a header line, or those of a file. May be repeated.", "LINE|FILE"),
]
WriterOption = Annotated[
    Writer,
    option(FILES, "--writer", "'pysam' writes each record through pysam: the same records, far slower."),
]
SORT_MEMORY = option(
    FINISHING,
    "--sort-memory",
    r"Memory for sorting. Records beyond it go to a temporary file. \[to suit the host]",
    "BYTES",
    parser=for_typer(byte_count),
)
UMI = option(
    FINISHING,
    "--umi",
    "Duplicates must share a UMI, from the end of the name (which also writes RX) or from a tag such as RX.",
    "name|TAG",
)
OPTICAL_DISTANCE = option(
    FINISHING,
    "--optical-distance",
    r"The pixels within which duplicates are optical. Patterned flow cells need 2500. \[100]",
    "INT",
)
MARK_TEMPLATES = option(
    FINISHING, "--mark-templates", "Also flag a duplicate's other records and its unmapped mate."
)
QC = option(
    FINISHING,
    "--qc",
    "Write the files of samtools, Picard, mosdepth and fastp for MultiQC.",
    "PREFIX",
    parser=name_prefix,
)
KNOWN_SITES = option(
    RECALIBRATION,
    "--known-sites",
    "Recalibrate as GATK does, with the variants of this VCF, BCF or BED. May be repeated. Needs --sort.",
    "VCF",
)
TABLE_ONLY = option(RECALIBRATION, "--table-only", "Write the table, but leave the qualities as they are.")
QUALITY_BINS = option(
    RECALIBRATION, "--quality-bins", "Round the new qualities to these, such as 10,20,30.", "INT,INT..."
)
KEEP_ORIGINAL = option(RECALIBRATION, "--keep-original-qualities", "Keep the old qualities in the OQ tag.")
ResumeOption = Annotated[bool, option(RUN, "--resume", "Skip the samples whose outputs are complete.")]
VERBOSITY = option(
    RUN, "-v --verbosity", r"1 errors, 2 warnings, 3 progress, 4 insert sizes too. \[3]", "INT"
)
RUNNING = {  # each option's type and default, by its field in Resources
    "device": (DeviceOption, "auto"),
    "gpu_bytes": (GpuMemoryOption, 0),
    "threads": (ThreadsOption, 0),
    "verbosity": (Annotated[int, VERBOSITY], 3),
}
OUTPUT_OPTIONS = {
    "reference": file_option(
        FILES,
        "--reference",
        r"The FASTA that was indexed, for CRAM, or for 'merge' with no --index. \[PREFIX, if it is that]",
    ),
    "unmapped": file_option(
        FILES, "--unmapped", "Also write the pairs and reads that did not map, as FASTQ.", "PREFIX"
    ),
    "sort": (
        Annotated[bool, option(FINISHING, "--sort", "Sort the records by coordinate, and index the file.")],
        False,
    ),
    "mark_duplicates": (
        Annotated[
            bool, option(FINISHING, "--mark-duplicates", "Flag duplicates as Picard does. Needs --sort.")
        ],
        False,
    ),
    "umi": (Annotated[str, UMI], ""),
    "optical_distance": (Annotated[int | None, OPTICAL_DISTANCE], None),
    "mark_templates": (Annotated[bool, MARK_TEMPLATES], False),
    "metrics": file_option(
        FINISHING,
        "--metrics",
        r"Write the duplicate metrics, in Picard's format, to this file. \[beside the output]",
    ),
    "sort_bytes": (Annotated[int, SORT_MEMORY], 0),
    "temp_dir": file_option(
        FINISHING, "--temp-dir", r"The folder for that temporary file. \[the output's folder]", "DIR"
    ),
    "stats": file_option(FINISHING, "--stats", "Write the run's statistics as JSON."),
    "report": file_option(
        FINISHING, "--report", "Write an HTML page with the chief numbers, warnings and plots."
    ),
    "qc": (Annotated[Path | None, QC], None),
    "targets": file_option(
        FINISHING,
        "--targets",
        "Regions with a depth of their own, as BED or an interval list. Only they count in recalibration.",
        "BED",
    ),
    "known_sites": (Annotated[list[Path] | None, KNOWN_SITES], None),
    "recal_table": file_option(
        RECALIBRATION,
        "--recal-table",
        r"Write the table, in GATK's format, to this file. \[beside the output]",
    ),
    "table_only": (Annotated[bool, TABLE_ONLY], False),
    "quality_bins": (Annotated[list[str] | None, QUALITY_BINS], None),
    "keep_original_qualities": (Annotated[bool, KEEP_ORIGINAL], False),
}
METHYLATION = option(
    BISULFITE,
    "--methylation",
    "Write PREFIX_CpG.bedGraph, as 'MethylDackel extract' does. Needs --sort.",
    "PREFIX",
    parser=name_prefix,
)
METHYLATION_OPTIONS = {
    "methylation": (Annotated[Path | None, METHYLATION], None),
    **{own.name: (own.annotation, None) for own in parameters_for(CALLING, CallOptions)},
}


def check_together(outputs: OutputOptions) -> None:
    outputs.check()
    if 0 < outputs.sort_bytes < LEAST_USUAL_SORT_BYTES:
        log.warning(
            "--sort-memory counts bytes, so %d will be slow; write sizes such as 8G", outputs.sort_bytes
        )


def take_fields(kind: type, values: Mapping[str, Any]) -> dict[str, Any]:
    return {field.name: values[field.name] for field in fields(kind) if field.name in values}


def output_options(output: Path | None, given: Mapping[str, Any]) -> OutputOptions:
    """GATK takes each bin with a flag of its own, so --quality-bins may be repeated too."""
    values = {name: value for name, value in take_fields(OutputOptions, given).items() if value is not None}
    if "quality_bins" in values:
        try:
            values["quality_bins"] = parse_qualities(",".join(values["quality_bins"]))
        except OptionError as error:
            raise OptionError(str(error), "--quality-bins") from None
    return OutputOptions(
        None if str(output) == "-" else output, call_options=call_options_from(given), **values
    )


def with_run_options(*tables: Mapping[str, tuple[Any, Any]]) -> Callable[[Command], Command]:
    """Show Typer the tables' options in place of the parameters `resources` and `outputs`, which get them.

    The command's own `output` becomes the path of `outputs`.
    """
    shared = {name: declared for table in tables for name, declared in table.items()}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_options(**arguments: Any) -> None:
            given, output = {name: arguments.pop(name) for name in shared}, arguments["output"]
            pysam.set_verbosity(0)  # Sphyra words htslib's failures itself
            set_verbosity(given["verbosity"])
            try:
                outputs = output_options(output, given)
                check_together(outputs)
                command(resources=Resources(**take_fields(Resources, given)), outputs=outputs, **arguments)
            except OptionError as error:
                raise BadParameter(str(error), param_hint=error.option) from None

        parameters = inspect.signature(command).parameters
        own = [parameter for name, parameter in parameters.items() if name not in ("resources", "outputs")]
        added = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)
            for name, (kind, default) in shared.items()
        ]
        return show_parameters(with_options, [*own, *added])

    return decorate
