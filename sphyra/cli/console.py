"""What a user sees on standard error: log lines, progress and the summary."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from kernelkit.host.cleanup import cleaned_by

if TYPE_CHECKING:
    from mapper.engine.progress import Summary

log = logging.getLogger("sphyra")

Show = Callable[[str, str, float | None], None]  # the phase, any details, and its share done if known
SECONDS_BETWEEN_LINES = 30
LEVELS = logging.ERROR, logging.WARNING, logging.INFO, logging.DEBUG


class LineHandler(logging.Handler):
    """Prints to `sys.stderr` as it is at that moment, since a progress bar replaces it for a while."""

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        if sys.stderr:  # with none, print would write among the records
            print(f"sphyra: {level}{record.getMessage()}", file=sys.stderr, flush=True)


def start_logging() -> None:
    log.handlers, log.propagate = [LineHandler()], False
    log.setLevel(logging.INFO)


def set_verbosity(level: int) -> None:
    """Set the verbosity on bwa's scale. An error is always shown."""
    log.setLevel(LEVELS[min(max(level, 1), len(LEVELS)) - 1])


@contextmanager
def progress_bar() -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    columns = BarColumn(), TaskProgressColumn(), "{task.description}", TimeRemainingColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    with cleaned_by(bar.stop):  # or the cursor would stay hidden
        bar.start()
        task, shown = bar.add_task("starting", total=None), ""

        def show(phase: str, details: str, share: float | None) -> None:
            nonlocal shown
            if phase != shown:  # the time left is that of the phase
                bar.reset(task)
                shown = phase
            text = f"{phase}: {details}" if details else phase
            bar.update(task, description=text, total=None if share is None else 1, completed=share)

        yield show


@contextmanager
def progress_lines() -> Iterator[Show]:
    shown_at = time.monotonic()
    starts: dict[str, tuple[float, float]] = {}  # when each phase was first heard of, and its share done then

    def show(phase: str, details: str, share: float | None) -> None:
        nonlocal shown_at
        started, first_share = starts.setdefault(phase, (now := time.monotonic(), share or 0))
        if now - shown_at >= SECONDS_BETWEEN_LINES:
            shown_at, parts = now, [details, "" if share is None else f"{share:.0%} done"]
            if share and share > first_share:
                left = (now - started) * max(1 - share, 0) / (share - first_share)
                parts.append(f"{timedelta(seconds=round(left))} left")
            log.info("%s: %s", phase, ", ".join(filter(None, parts)))

    yield show


def progress(records_on_stdout: bool = False) -> AbstractContextManager[Show]:
    """Show progress as a bar on a terminal, unless records are printed there too, and otherwise as lines."""
    bar = os.isatty(2) and log.isEnabledFor(logging.INFO) and not (records_on_stdout and os.isatty(1))
    return progress_bar() if bar else progress_lines()


def shares_of(summary: "Summary", outcome: str) -> str:
    reads = max(summary.reads, 1)
    shares = f"{summary.mapped / reads:.2%} {outcome}"
    if summary.is_paired and not (summary.trimming and summary.trimming.merges_mates):
        shares += f", {summary.properly_paired / reads:.2%} properly paired"
    if summary.duplicates is not None:
        shares += f", {summary.duplicate_rate():.2%} duplicates"
    return shares


def summarise_trimming(numbers: Mapping[str, int]) -> None:
    text = (
        "of {reads:,} reads, trimming kept {passed:,}, and dropped {low_quality:,} of low quality, "
        "{too_many_n:,} with too many N and {too_short:,} too short; it cut adapters from {with_adapter:,}"
    )
    text += ", poly-G from {with_poly_g:,}" * bool(numbers["with_poly_g"])
    text += "; it merged {merged_pairs:,} pairs" * bool(numbers["merged_pairs"])
    level = logging.WARNING if 2 * numbers["passed"] < numbers["reads"] else logging.INFO
    log.log(level, "%s", text.format(**numbers))


def summarise(summary: "Summary", outcome: str = "mapped", may_be_empty: bool = False) -> None:
    if summary.trimming:
        summarise_trimming(summary.trimming.numbers())
    if not summary.reads_in_input() and not may_be_empty:
        log.warning("the input has no reads, so the output has only a header")
    log.info(
        "%s reads in %.1f s on %s: %s, %s",
        f"{summary.reads:,}",
        summary.seconds,
        summary.device,
        summary.rate(),
        shares_of(summary, outcome),
    )
