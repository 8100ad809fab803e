"""sphyra pairwise"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sphyra.cli.arguments import DeviceOption, ThreadsOption
from sphyra.cli.sequence_files import FORMATS, OutputOption, output_for

SCORING, EXTENDING = "Scoring", "For --mode extend"


class Mode(StrEnum):
    LOCAL = "local"
    GLOBAL = "global"
    SEMI_GLOBAL = "semi-global"
    EXTEND = "extend"


def number(panel: str | None, names: str, text: str) -> Any:
    return Option(*names.split(), help=text, metavar="INT", rich_help_panel=panel, show_default=False)


FREE_ENDS = Option(
    metavar="ENDS",
    help=r"For semi-global: any of query-head, query-tail, target-head and target-tail, with commas between "
    r"them. \[target-head,target-tail]",
    show_default=False,
)
MATRIX = Option(
    metavar="FILE",
    help="In NCBI's format, in place of -A, -B and -N.",
    rich_help_panel=SCORING,
    show_default=False,
)


def pairwise_command(
    queries: Annotated[Path, Argument(metavar="QUERIES", help=FORMATS)],
    targets: Annotated[Path, Argument(metavar="TARGETS", help="As many, in the same order.")],
    mode: Annotated[Mode, Option(help="Which alignments are allowed.")] = Mode.LOCAL,
    free_ends: Annotated[str | None, FREE_ENDS] = None,
    band: Annotated[
        int | None, number(None, "-w --band", r"Diagonals to stray by. \[any; 100 for extend]")
    ] = None,
    cigar: Annotated[bool, Option("--cigar", help="Fill in the column 'cigar'.")] = False,
    second_best: Annotated[bool, Option("--second-best", help="Add the column 'second_best'.")] = False,
    show: Annotated[bool, Option("--show", help="Draw the alignments in place of the table.")] = False,
    output: OutputOption = None,
    match: Annotated[int | None, number(SCORING, "-A --match", r"Score of a match. \[1]")] = None,
    mismatch: Annotated[int | None, number(SCORING, "-B --mismatch", r"Penalty for a mismatch. \[4]")] = None,
    gap_open: Annotated[
        int | None, number(SCORING, "-O --gap-open", r"A gap of k costs O + kE. \[6]")
    ] = None,
    gap_extend: Annotated[int | None, number(SCORING, "-E --gap-extend", r"\[1]")] = None,
    n_score: Annotated[int | None, number(SCORING, "-N --n-score", r"Of N against anything. \[-1]")] = None,
    matrix: Annotated[Path | None, MATRIX] = None,
    start_score: Annotated[
        int | None, number(EXTENDING, "--start-score", r"A path that loses all of it ends. \[none]")
    ] = None,
    z_drop: Annotated[
        int | None, number(EXTENDING, "-d --z-drop", r"Stop so far below the best; 0 never. \[100]")
    ] = None,
    end_bonus: Annotated[
        int | None, number(EXTENDING, "-L --end-bonus", r"Reach the query's end if that loses less. \[0]")
    ] = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = 0,
) -> None:
    """Align the nth query with the nth target. Positions count from 0, and ends are exclusive."""
    import align
    from sphyra.cli.pair_table import align_files

    given = {
        "mode": mode.value,
        "free_ends": None if free_ends is None else free_ends.replace("-", "_").replace(",", " ").split(),
        "band": band,
        "match": match,
        "mismatch": mismatch,
        "gap_open": gap_open,
        "gap_extend": gap_extend,
        "n_score": n_score,
        "matrix": matrix and align.Matrix.read(matrix),
        "start_score": start_score,
        "z_drop": z_drop,
        "end_bonus": end_bonus,
        "cigar": cigar or show,
        "second_best": second_best,
        "device": device,
        "threads": threads,
    }
    options = {name: value for name, value in given.items() if value is not None}
    with output_for(output, [queries, targets, *filter(None, [matrix])]) as file:
        for text in align_files(queries, targets, options, show):
            file.write(text)
