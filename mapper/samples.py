"""Running a job for each sample of a sheet, all in one session.

A small sample cannot keep a device busy, so several run at once, each on a thread of its own. Each has a
share of the threads and of --sort-memory that follows the size of its files. A large one runs alone.
"""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kernelkit.host.errors import InputError
from kernelkit.host.outputs import check_writable, is_plain_file
from mapper.engine.progress import OnProgress, Summary
from mapper.input.lanes import Lane
from mapper.job import Job
from mapper.output.files import check_outputs
from mapper.output.overview import earlier_releases, overview_path, row_for, stored_release, write_overview
from mapper.output.recalibration.step import require_platforms
from mapper.output.resuming import is_complete
from mapper.output.sample_names import SAMPLE_MARK, check_length, folders_made, for_sample
from mapper.output.side_inputs import with_side_inputs
from mapper.session import Session

log = logging.getLogger("sphyra")

SPARE_JOBS = 3  # beyond the device's workers, for the samples that are being read or written
MOST_JOBS = 12  # each holds files open
SORT_BYTES_PER_STORED_BYTE = 4  # for compressed reads


class Outcome(NamedTuple):
    """What became of a sample. It has neither a summary nor an error if its outputs were complete already."""

    sample: str
    job: Job
    summary: Summary | None = None
    error: InputError | None = None


class StoppedError(Exception):
    """Ends a sample's job, since the whole run is ending."""


def jobs_by_sample(session: Session, job: Job) -> dict[str, Job]:
    """Return a job for each sample, in the order of the sheet. Refuse outputs that could not be written."""
    lanes: dict[str, list[Lane]] = {}
    for lane in job.lanes:
        if not lane.sample:
            raise InputError(
                f"{SAMPLE_MARK} needs each lane's sample, from a sheet or from the SM of -R, "
                f"but {lane.reads[0]} has none"
            )
        lanes.setdefault(lane.sample, []).append(lane)
    pattern, overview = job.output, overview_path(job.output, lanes)
    outputs = [overview] if overview else []
    if overview and SAMPLE_MARK not in str(pattern.report):
        pattern = replace(pattern, report=None, has_row=True)
    jobs = {name: replace(job, lanes=own, output=for_sample(pattern, name)) for name, own in lanes.items()}
    for sample, own in jobs.items():
        for path in session.outputs_of(own):
            check_length(path, sample)
            outputs.append(path)
    check_outputs(outputs, session.inputs_of(job))
    if overview and overview.parent.exists() and is_plain_file(overview):
        check_writable(overview)
    return jobs


def is_done(session: Session, job: Job) -> bool:
    """Return whether --resume may skip the job."""
    outputs, options = session.outputs_of(job), session.output_options(job)
    if not is_complete(outputs, options, session.digest_of(job)):
        return False
    for path in *(path for lane in job.lanes for path in lane.reads), *options.side_inputs():
        with suppress(OSError):
            if (
                options.plain_file
                and path.is_file()
                and path.stat().st_mtime > options.plain_file.stat().st_mtime
            ):
                log.warning("%s is kept although %s is newer; remove it to map again", options.path, path)
                break
    return True


def slots_for(job: Job, slots: int) -> int:
    """Return how many of a session's equal slots the job takes. Pipes may bring any amount, and take all."""
    if not all(lane.is_stored or not any(path.exists() for path in lane.reads) for lane in job.lanes):
        return slots
    stored = sum(path.stat().st_size for lane in job.lanes for path in lane.reads if path.exists())
    return min(SORT_BYTES_PER_STORED_BYTE * stored * slots // job.output.sort_memory() + 1, slots)


class SampleRun:
    """The samples' jobs that are under way. `on_outcome` is called as each ends, by one thread at a time."""

    def __init__(
        self, session: Session, whole: Job, on_outcome: Callable[[Outcome], None], on_progress: OnProgress
    ) -> None:
        self.session, self.whole, self.on_outcome, self.on_progress = session, whole, on_outcome, on_progress
        self.slots = min(session.device.workers + SPARE_JOBS, MOST_JOBS)
        self.free_slots, self.lock = threading.Semaphore(self.slots), threading.Lock()
        self.is_stopping, self.ended, self.samples = False, 0, 0

    def show(self, phase: str, details: str, share: float | None) -> None:
        if self.is_stopping:
            raise StoppedError
        if self.samples == 1:
            self.on_progress(phase, details, share)
        else:
            with self.lock:
                self.on_progress(
                    "mapping", f"{self.ended:,} of {self.samples:,} samples", self.ended / self.samples
                )

    def outcome_of(self, sample: str, job: Job, slots: int) -> Outcome:
        try:
            with folders_made(self.whole.output, job.output):
                return Outcome(sample, job, self.session.run(job, self.show, slots / self.slots))
        except InputError as error:
            if job.output.sites:
                job.output.sites.check()  # a failure of those is every sample's
            return Outcome(sample, job, error=InputError(str(error)))  # its traceback would keep the records

    def run_one(self, sample: str, job: Job, slots: int) -> Outcome | None:
        try:
            outcome = self.outcome_of(sample, job, slots)
            with self.lock:
                self.ended += 1
                self.on_outcome(outcome)
            return outcome
        except StoppedError:
            return None
        except BaseException:
            self.is_stopping = True
            raise
        finally:
            self.free_slots.release(slots)

    def run(self, jobs: dict[str, Job]) -> list[Outcome]:
        """Start the jobs in order, as slots become free. Any failure but a sample's own stops them all."""
        self.samples, started = len(jobs), []
        with ThreadPoolExecutor(self.slots, "sample") as threads:
            try:
                for sample, job in jobs.items():
                    for _ in range(slots := slots_for(job, self.slots)):
                        self.free_slots.acquire()
                    if self.is_stopping:
                        break
                    started.append(threads.submit(self.run_one, sample, job, slots))
                return list(filter(None, [future.result() for future in started]))
            finally:
                self.is_stopping = True


def report_on(session: Session, outcomes: Sequence[Outcome], path: Path, job: Job) -> None:
    """Write the page of all samples, unless none has numbers for it."""
    earlier, rows = earlier_releases(path), []
    for sample, own, summary, error in outcomes:
        digest = session.digest_of(own)
        release = (
            None
            if error
            else summary.release
            if summary
            else stored_release(own.output) or earlier.get(digest)
        )
        rows.append(row_for(sample, own.output, digest, release, str(error or ""), path))
    if any(row.release for row in rows):
        write_overview(path, rows, job.command)
        log.info("%s has a row for each sample", path)
    else:
        log.warning("%s is not written, since no sample has numbers for it", path)


def run_samples(
    session: Session,
    job: Job,
    resume: bool = False,
    on_outcome: Callable[[Outcome], None] = lambda _: None,
    on_progress: OnProgress = lambda *_: None,
) -> list[Outcome]:
    """Run a job whose outputs have {sample} in their names, and return the outcomes in the sheet's order."""
    if job.output.known_sites:
        require_platforms(lane.read_group.fields for lane in job.lanes if lane.read_group)
    with with_side_inputs(
        job.output, session.header(job.algorithm, job.header_lines, job.command)
    ) as options:
        jobs = jobs_by_sample(session, job := replace(job, output=options))
        outcomes = {sample: Outcome(sample, own) for sample, own in jobs.items()}
        waiting = {sample: own for sample, own in jobs.items() if not (resume and is_done(session, own))}
        if skipped := len(jobs) - len(waiting):
            log.info("skipping %d of %d samples, whose outputs are complete", skipped, len(jobs))
        if waiting:
            session.prepare(next(iter(waiting.values())))
            ended = SampleRun(session, job, on_outcome, on_progress).run(waiting)
            outcomes |= {outcome.sample: outcome for outcome in ended}
    if overview := overview_path(job.output, jobs):
        report_on(session, list(outcomes.values()), overview, job)
    return list(outcomes.values())


def total_of(summaries: Sequence[Summary]) -> Summary:
    """Return the summary of several samples, whose time runs from the start of the first until now."""
    total = Summary(summaries[0].device, min(own.started for own in summaries))
    total.is_paired = any(own.is_paired for own in summaries)
    for name in "reads", "mapped", "properly_paired", "examined":
        setattr(total, name, sum(getattr(own, name) for own in summaries))
    if summaries[0].duplicates is not None:
        total.duplicates = sum(own.duplicates or 0 for own in summaries)
    for own in summaries:
        total.add_trimming(own.trimming)
    return total.ended()


def raise_failures(outcomes: Sequence[Outcome], with_causes: bool) -> None:
    """Raise InputError if a sample has failed."""
    if failed := [outcome for outcome in outcomes if outcome.error]:
        names = (f"{own.sample} ({own.error})" if with_causes else own.sample for own in failed)
        raise InputError(f"{len(failed):,} of {len(outcomes):,} samples failed: {', '.join(names)}")
