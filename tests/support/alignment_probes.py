"""Kernels that run one of the mapper's alignment functions on a list of cases, and their callers."""

import numpy as np

from align.kernels.banded import align_globally, score_rows, scratch_rows, trace_back
from align.kernels.batch import line_rows
from align.kernels.cells import mappers_cells
from align.kernels.extend import Extension, extend
from align.kernels.gapless import assure, extend_without_gaps
from align.kernels.local import align_locally, confine, runner_up, set_task, turn_back
from align.kernels.pieces import Finding, search_by_pieces
from align.kernels.rules import Task
from align.kernels.sequence import PLAIN, Scoring, Sequence
from kernelkit.language import (
    WORD_BYTES,
    Array,
    Record,
    Scratch,
    dtype_of,
    i32,
    i64,
    inline,
    kernel,
    lane_count,
    narrowed,
    stack,
    u8,
)
from mapper.mem.cigars import align_narrowly

WHOLE_MATRIX, PRUNED, GAPLESS = range(3)  # the ways to extend


class Case(Record):
    query: i32
    query_length: i32
    target: i32
    target_length: i32
    start_score: i32
    band: i32
    clip_penalty: i32
    padding: i32
    is_confined: bool
    low: i32
    high: i32


RESULT_WORDS = 6


@inline
def sequences(text: Array[u8], case: Case) -> tuple[Sequence, Sequence]:
    return Sequence(text, case.query, 1, case.query_length, PLAIN), Sequence(
        text, case.target, 1, case.target_length, PLAIN
    )


@kernel
def run_extensions(
    group: int,
    text: Array[u8],
    cases: Array[Case],
    scoring: Scoring,
    z_drop: int,
    way: int,
    results: Array[i64],
    cells: Scratch,
) -> None:
    tasks = stack(Extension, lane_count())
    for lane in range(lane_count()):
        task, case = tasks[lane], cases[group * lane_count() + lane]
        task.query, task.target = sequences(text, case)
        task.start_score, task.band, task.clip_penalty = case.start_score, case.band, case.clip_penalty
        task.assured = 0
        if way == PRUNED:
            assure(task, scoring, z_drop)
    if way != GAPLESS:
        extend(tasks, scoring, z_drop, mappers_cells(cells))
    for lane in range(lane_count()):
        task, result = tasks[lane], results + (group * lane_count() + lane) * RESULT_WORDS
        result[5] = extend_without_gaps(task, scoring, z_drop) if way == GAPLESS else task.assured > 0
        result[0], result[1], result[2] = task.score, task.path_score, task.query_used
        result[3], result[4] = task.target_used, task.drift


@kernel
def run_local(
    group: int,
    text: Array[u8],
    cases: Array[Case],
    scoring: Scoring,
    least: int,
    results: Array[i64],
    scratch: Scratch,
) -> None:
    tasks = stack(Task, lane_count())
    for lane in range(lane_count()):
        case = cases[group * lane_count() + lane]
        query, target = sequences(text, case)
        set_task(tasks[lane], query, target, case.padding)
        if case.is_confined:
            confine(tasks[lane], case.low, case.high)
    for backward in range(2):
        align_locally(tasks, scoring, scratch)
        for lane in range(lane_count()):
            task, result = tasks[lane], results + (group * lane_count() + lane) * RESULT_WORDS
            result[1 + 2 * backward], result[2 + 2 * backward] = task.query_end, task.target_end
            if not backward:
                result[0], result[5] = task.score, runner_up(task, scoring, least, scratch, lane)
                turn_back(task, scoring)


narrow_run_local = narrowed(run_local)


@kernel
def run_global(
    item: int,
    text: Array[u8],
    cases: Array[Case],
    scoring: Scoring,
    narrowly: bool,
    results: Array[i64],
    operations: Array[i32],
    scratch: Scratch,
) -> None:
    """A case's operations take the place that its two sequences have in the text."""
    case, result = cases[item], results + item * RESULT_WORDS
    query, target = sequences(text, case)
    if narrowly:
        result[0], result[2] = align_narrowly(query, target, case.band, case.start_score, scoring, scratch)
    else:
        result[0], result[2] = align_globally(query, target, case.band, scoring, scratch, True), case.band
    result[1] = case.query + trace_back(
        query.length, target.length, result[2], scratch + score_rows(result[2]), 0, operations + case.query
    )


@kernel
def run_pieces(item: int, text: Array[u8], cases: Array[Case], scoring: Scoring, results: Array[i64]) -> None:
    task, finding, result = stack(Task, 1)[0], stack(Finding, 1)[0], results + item * RESULT_WORDS
    task.query, task.target = sequences(text, cases[item])
    if search_by_pieces(task, scoring, finding):
        result[0], result[1], result[2] = task.score, task.query_end, task.target_end
        result[3], result[4], result[5] = finding.span, finding.low, finding.high


def codes(bases):
    return ["ACGTN".index(base) for base in bases]


def upload_cases(device, pairs, **fields):
    cases, lengths = np.zeros(len(pairs), dtype_of(Case)), np.array([[*map(len, pair)] for pair in pairs])
    cases["query_length"], cases["target_length"] = lengths.T
    cases["query"], cases["target"] = (lengths.cumsum().reshape(-1, 2) - lengths).T
    for name, values in fields.items():
        cases[name] = values
    text = b"".join(bytes(bases) for pair in pairs for bases in pair) + bytes(WORD_BYTES)
    results = device.zeros(i64, len(pairs) * RESULT_WORDS)
    return device.upload(np.frombuffer(text, np.uint8)), device.upload(cases), results


def table(device, results):
    return device.download(results).reshape(-1, RESULT_WORDS).tolist()


def extensions(device, pairs, scoring, z_drop, way, **settings):
    """For each pair: the results of `plain.extension`, and whether the shortcut was taken."""
    text, cases, results = upload_cases(device, pairs, **settings)
    cells = Scratch(max(len(query) for query, _ in pairs) + 1, on_chip=True)
    groups = device.lane_groups(run_extensions, len(pairs))
    device.launch(run_extensions, groups, text, cases, scoring, z_drop, way, results, cells)
    return table(device, results)


def local_alignments(device, pairs, scoring, least=1, probe=narrow_run_local, **bounds):
    """For each pair: the score, the ends and the lengths on the query and the target, and the second best."""
    text, cases, results = upload_cases(
        device, pairs, padding=[-len(query) % 16 for query, _ in pairs], **bounds
    )
    scratch = Scratch(line_rows(max(len(target) for _, target in pairs)))
    device.launch(probe, device.lane_groups(probe, len(pairs)), text, cases, scoring, least, results, scratch)
    return table(device, results)


def findings(device, pairs, scoring):
    text, cases, results = upload_cases(device, pairs)
    device.launch(run_pieces, len(pairs), text, cases, scoring, results)
    return table(device, results)


def global_alignments(device, pairs, bands, scoring, expected=None):
    """For each pair: the score, the CIGAR and the band used, which is narrowed if scores are expected."""
    text, cases, results = upload_cases(device, pairs, band=bands, start_score=expected or 0)
    operations = device.zeros(i32, len(text))
    scratch = Scratch(scratch_rows(max(bands), max(len(target) for _, target in pairs)))
    device.launch(run_global, len(pairs), text, cases, scoring, bool(expected), results, operations, scratch)
    ends, stored = np.cumsum([len(query + target) for query, target in pairs]), device.download(operations)
    return [
        (score, [(word >> 4, "MID"[word & 15]) for word in stored[start:end].tolist()], band)
        for (score, start, band, *_), end in zip(table(device, results), ends, strict=True)
    ]
