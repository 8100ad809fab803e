"""`align.search` against a plain reference."""

import multiprocessing
import random

import numpy as np
import pytest
from oracles import plain_library as plain
from support.samples import mutate, random_bases

import align
from align.api import hits


def listed(found):
    return list(zip(*(values.tolist() for values in vars(found).values()), strict=True))


def expected(patterns, texts, max_edits, all_ends, both_strands=False):
    rows = [
        (number, text_number, *hit, reverse)
        for number, pattern in enumerate(patterns)
        for reverse in [False, True][: 1 + both_strands]
        for text_number, text in enumerate(texts)
        for hit in plain.hits(
            pattern.translate(plain.COMPLEMENTS)[::-1] if reverse else pattern, text, max_edits, all_ends
        )
    ]
    return sorted(rows, key=lambda row: (row[0], row[1], row[3], row[5]))


def planted(rng, patterns, pieces):
    choices = [*patterns, *(pattern.translate(plain.COMPLEMENTS)[::-1] for pattern in patterns)]
    return "".join(
        mutate(rng, rng.choice(choices), rng.choice([0, 0.03, 0.1]))
        + random_bases(rng, rng.choice([0, 1, 60]))
        for _ in range(pieces)
    )


@pytest.fixture(params=["usual", "tiny"])
def sizes(request, monkeypatch):
    """Choose the usual sizes, or tiny ones that bring about every boundary of chunks, jobs and buffers."""
    if request.param == "tiny":
        for name, size in {
            "LONGEST_CHUNK": 5,
            "CHUNK_PER_OVERLAP": 0,
            "USUAL_RUNS": 1,
            "BLOCKS_AT_ONCE": 3,
        }.items():
            monkeypatch.setattr(hits, name, size)
        for kind in ("CPU", "GPU"):
            monkeypatch.setattr(hits, f"{kind}_JOB_LETTERS", 500)
            monkeypatch.setattr(hits, f"{kind}_JOB_HITS", 50)


@pytest.mark.slow
@pytest.mark.parametrize("all_ends", [False, True])
@pytest.mark.parametrize(
    ("lengths", "max_edits"),
    [((1, 2, 8), 0), ((3, 12, 20), 3), ((31, 32, 33), 4), ((64, 65, 100), 10), ((40, 97), 35), ((5,), 2**40)],
)
def test_hits_equal_the_plain_recurrence(device_name, sizes, lengths, max_edits, all_ends):
    rng = random.Random(max_edits)
    patterns = [random_bases(rng, length) for length in lengths] + ["AC" * lengths[0]]
    texts = [planted(rng, patterns, 7), "", "AC" * 30, "A", patterns[-2][:-1], planted(rng, patterns, 2)]
    found = align.search(patterns, texts, max_edits, both_strands=True, all_ends=all_ends, device=device_name)
    assert listed(found) == expected(patterns, texts, max_edits, all_ends, both_strands=True)
    assert len(found) > 5


def test_every_byte_is_a_letter(device_name):
    rng = np.random.default_rng(1)
    pattern = bytes([0, 255, 128, 10, 0, 200, 65, 97])
    text = bytes(range(256)) + pattern + rng.bytes(500) + pattern[:3] + pattern[4:] + pattern.swapcase()
    found = align.search(pattern, text, 2, device=device_name)
    assert listed(found) == expected([pattern], [text], 2, False)
    assert found.distance.tolist() == [0, 1, 1]


def test_case_is_ignored_on_request(device_name):
    text = align.Text("ggGATTacaCC tgtaatc", device=device_name)
    assert not len(align.search("GATTACA", text, 0, both_strands=True))
    found = align.search("GAttACA", text, 0, both_strands=True, ignore_case=True)
    assert listed(found) == [(0, 0, 2, 9, 0, False), (0, 0, 12, 19, 0, True)]


@pytest.mark.parametrize(("patterns", "text"), [([], "ACGT"), ("A", ""), ("A", []), ([], [])])
def test_nothing_to_search_gives_no_hits(device_name, patterns, text):
    assert listed(align.search(patterns, text, 1, both_strands=True, device=device_name)) == []


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((["AC", ""], "ACGT", 1), {}, "pattern 1: it must have from 1 to"),
        (("AC", "ACGT", -1), {}, "max_edits must be from 0"),
        ((["AC", "PEPTIDE"], "ACGT", 1), {"both_strands": True}, "pattern 1: 'P' is not a letter of DNA"),
        (("GAUU", "ACGU", 1), {"both_strands": True}, "pattern 0: 'U' is not a letter of DNA"),
        (("AC", "naïve", 1), {}, r"text 0: '\\xef' is not ASCII"),
    ],
)
def test_what_cannot_be_searched_is_refused(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        align.search(*arguments, device="cpu", **options)


def test_a_text_keeps_its_device():
    with pytest.raises(ValueError, match="made for"):
        align.search("A", align.Text("ACGT", device="cpu"), 0, device="cpu")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_search_its_parents_text():
    context, text = multiprocessing.get_context("fork"), align.Text("CCGATTACA", device="cpu")
    ends = context.Queue()
    context.Process(target=lambda: ends.put(align.search("GATT", text, 0).end.tolist()), daemon=True).start()
    assert ends.get(timeout=60) == [6]
