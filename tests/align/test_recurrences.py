"""The mapper's alignment kernels against plain versions of their recurrences."""

import random

import numpy as np
import pytest
from oracles import plain_alignment as plain
from support import probes
from support.samples import mutate, random_bases

from align.kernels.banded import scratch_rows
from align.kernels.batch import line_rows
from align.kernels.local import fits_narrow_lanes
from align.kernels.sequence import Scoring
from kernelkit.language import Scratch, dtype_of, i32, i64

SCORINGS = [Scoring(1, 4, 6, 1, 6, 1), Scoring(2, 3, 5, 2, 3, 1), Scoring(1, 9, 1, 1, 2, 2)]


def codes(bases):
    return ["ACGTN".index(base) for base in bases]


def related_pairs(seed, count=96, flank=0):
    rng = random.Random(seed)
    for _ in range(count):
        unit = random_bases(rng, rng.choice([1, 3, 11, 200, 200, 200]))
        target = (unit * 120)[: rng.randint(1, 120)]
        query = mutate(rng, target, rng.choice([0, 0.01, 0.05, 0.3])) or "A"
        query = "".join("N" if rng.random() < 0.005 else base for base in query)
        before = random_bases(rng, rng.randint(0, flank)) + (mutate(rng, target, 0.1) if flank else "")
        yield codes(query), codes(before + target + random_bases(rng, rng.randint(0, 30)))


def upload_cases(device, pairs, **fields):
    cases, text = np.zeros(len(pairs), dtype_of(probes.Case)), []
    for case, (query, target) in zip(cases, pairs, strict=True):
        case["query"], case["query_length"] = len(text), len(query)
        case["target"], case["target_length"] = len(text) + len(query), len(target)
        text += query + target
    for name, values in fields.items():
        cases[name] = values
    return (
        device.upload(np.array(text, np.uint8)),
        device.upload(cases),
        device.zeros(i64, len(pairs) * probes.RESULT_WORDS),
    )


def table(device, results):
    return device.download(results).reshape(-1, probes.RESULT_WORDS).tolist()


@pytest.mark.parametrize("shortcut", [False, True])
@pytest.mark.parametrize("z_drop", [0, 4, 100])
@pytest.mark.parametrize("scoring", SCORINGS)
def test_extension_and_its_shortcut_equal_the_plain_recurrence(device, scoring, z_drop, shortcut):
    pairs, rng = list(related_pairs(z_drop)), random.Random(1)
    settings = {
        name: [rng.choice(values) for _ in pairs]
        for name, values in {
            "start_score": [3, 19, 60, 200],
            "band": [0, 2, 10, 100],
            "clip_penalty": [0, 5, 30],
        }.items()
    }
    text, cases, results = upload_cases(device, pairs, **settings)
    cells = Scratch(max(len(query) for query, _ in pairs) + 1, on_chip=True)
    groups = device.lane_groups(probes.run_extensions, len(pairs))
    device.launch(probes.run_extensions, groups, text, cases, scoring, z_drop, shortcut, results, cells)
    solved = 0
    for pair, result, *own in zip(pairs, table(device, results), *settings.values(), strict=True):
        if result[5]:
            solved += 1
            assert result[:5] == plain.extension(*pair, scoring, *own, z_drop)
    assert solved > 10 if shortcut else solved == len(pairs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "scoring"),
    [
        *((probes.run_local, scoring) for scoring in [*SCORINGS, Scoring(7, 248, 1000, 23, 0, 9)]),
        *((probes.narrow_run_local, scoring) for scoring in [*SCORINGS, Scoring(7, 56, 1000, 23, 0, 9)]),
    ],
)
def test_local_alignment_equals_the_plain_recurrence(device, scoring, kernel):
    pairs, least = list(related_pairs(5, count=48, flank=60)), 12
    assert fits_narrow_lanes(scoring, max(len(query) for query, _ in pairs)) == (scoring.mismatch < 57)
    paddings = [-len(query) % 16 for query, _ in pairs]
    text, cases, results = upload_cases(device, pairs, padding=paddings)
    scratch = Scratch(line_rows(max(len(target) for _, target in pairs)))
    device.launch(
        kernel, device.lane_groups(kernel, len(pairs)), text, cases, scoring, least, results, scratch
    )
    for (query, target), padding, result in zip(pairs, paddings, table(device, results), strict=True):
        score, query_end, target_end, maxima = plain.local(query, target, scoring, padding)
        lengths = plain.local(query[:query_end][::-1], target[:target_end][::-1], scoring)[1:3]
        assert result == [
            score,
            query_end,
            target_end,
            *lengths,
            plain.second_best(maxima, score, target_end, least, scoring),
        ]


def global_alignments(device, pairs, bands, scoring):
    text, cases, results = upload_cases(device, pairs, band=bands)
    operations = device.zeros(i32, len(text))
    scratch = Scratch(scratch_rows(max(bands), max(len(target) for _, target in pairs)))
    device.launch(probes.run_global, len(pairs), text, cases, scoring, results, operations, scratch)
    ends, stored = np.cumsum([len(query + target) for query, target in pairs]), device.download(operations)
    for (score, start, *_), end in zip(table(device, results), ends, strict=True):
        yield score, [(word >> 4, "MID"[word & 15]) for word in stored[start:end].tolist()]


@pytest.mark.parametrize("scoring", SCORINGS)
def test_global_alignment_is_optimal_and_its_cigar_has_its_score(device, scoring):
    pairs = list(related_pairs(6, count=48))
    bands = [abs(len(query) - len(target)) + number % 9 for number, (query, target) in enumerate(pairs)]
    for pair, band, (score, cigar) in zip(
        pairs, bands, global_alignments(device, pairs, bands, scoring), strict=True
    ):
        assert score == plain.global_score(*pair, scoring, band) == plain.cigar_score(cigar, *pair, scoring)


def test_gaps_sit_leftmost(device):
    short, long = codes("GTCAGCAAAATGCGTC"), codes("GTCAGCAAAAAATGCGTC")
    cigars = [
        cigar for _, cigar in global_alignments(device, [(short, long), (long, short)], [5, 5], SCORINGS[0])
    ]
    assert cigars == [[(6, "M"), (2, "D"), (10, "M")], [(6, "M"), (2, "I"), (10, "M")]]
