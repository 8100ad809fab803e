"""Making a job of a command's arguments, and running it with its progress and its summary."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from typer import BadParameter

from kernelkit.host.errors import InputError
from mapper.engine.algorithm import Algorithm
from mapper.engine.progress import Summary
from mapper.engine.resources import Resources
from mapper.formats.sam.header import parse_additions, parse_read_group
from mapper.formats.sam.read_groups import warn_of_refusals
from mapper.input.lanes import Lane
from mapper.input.sheet import read_lanes
from mapper.input.trimming.options import TrimOptions
from mapper.job import Job
from mapper.output.options import OutputOptions
from mapper.output.sample_names import is_by_sample
from mapper.samples import Outcome, is_done, raise_failures, run_samples, total_of
from mapper.session import Session
from sphyra.cli.arguments import command_line
from sphyra.cli.console import log, progress, shares_of, summarise


def lanes_from(
    first: Path | None, second: Path | None, read_group: str, sheet: Path | None, interleaved: bool
) -> list[Lane]:
    """Return the lanes that the command line names, directly or through a sheet."""
    if sheet and (first or read_group):
        raise BadParameter("the sheet names the reads and their groups; give no others", param_hint="--lanes")
    if sheet:
        return read_lanes(sheet)
    if not first:
        raise BadParameter("name the reads, or a sample sheet with --lanes", param_hint="R1")
    if interleaved and second and str(second) != "-":  # a stray '-' is a habit of some pipelines
        raise InputError(f"-p takes one interleaved file, but {second} is a second; leave one of them out")
    group = parse_read_group(read_group) if read_group else None
    warn_of_refusals([group] if group else [], needs_platform=False)
    return [Lane([first, second] if second and not interleaved else [first], group)]


def job_from(
    algorithm: Algorithm,
    lanes: Sequence[Lane],
    outputs: OutputOptions,
    header: Sequence[str] | None,
    sheet: Path | None,
    trimming: TrimOptions | None = None,
) -> Job:
    """Return the job, with the lines that the values of -H give."""
    sources = [*map(Path, header or ()), *filter(None, [sheet])]
    lines = list(parse_additions(header or ()))
    warn_of_refusals([line for line in lines if line.kind == "@RG"], needs_platform=False)
    return Job(algorithm, lanes, outputs, lines, sources, trimming=trimming)


def show_outcome(mapped: str, outcome: Outcome) -> None:
    if not (summary := outcome.summary):
        log.error("%s failed: %s", outcome.sample, outcome.error)
    elif summary.reads_in_input() or outcome.job.shard:
        dropped = f" after trimming dropped {summary.dropped():,}" if summary.trimming else ""
        log.info(
            "%s: %s reads%s, %s", outcome.sample, f"{summary.reads:,}", dropped, shares_of(summary, mapped)
        )
    else:
        files = (str(path) for lane in outcome.job.lanes for path in lane.reads)
        log.warning(
            "%s has no reads in %s, so its output has only a header", outcome.sample, ", ".join(files)
        )


def run_job(prefix: Path, resources: Resources, job: Job, resume: bool = False) -> Summary | None:
    """Run the job in a session of its own. Return the summary of what was mapped, if anything was."""
    job, outcomes, summary = replace(job, command=command_line()), [], None
    with (
        Session(prefix, resources, job.algorithm.conversion.bisulfite) as session,
        progress(records_on_stdout=job.output.path is None) as show,
    ):
        if is_by_sample(job.output):
            outcomes = run_samples(session, job, resume, partial(show_outcome, job.algorithm.outcome), show)
            if summaries := [outcome.summary for outcome in outcomes if outcome.summary]:
                summary = total_of(summaries)
        elif resume and is_done(session, job):
            log.info("skipping %s, which is complete", job.output.name)
        else:
            summary = session.run(job, show)
    if summary:
        summarise(summary, job.algorithm.outcome, may_be_empty=bool(job.shard))
    raise_failures(outcomes, with_causes=False)
    return summary
