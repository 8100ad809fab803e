"""The mapper's shortcuts against the whole matrices, on near-perfect matches within tandem repeats."""

import random
from functools import cache

import numpy as np
import pytest
from support import alignment_probes as probes
from support.alignment_probes import GAPLESS, PRUNED, WHOLE_MATRIX, codes
from support.samples import random_bases

from align.kernels.sequence import COMPLEMENTED, PACKED, PLAIN, N, Scoring, Sequence
from align.kernels.words import HOLDS_N, WORD_BASES, bases_at
from kernelkit.language import WORD_BYTES, Array, i64, kernel

DEFAULT = Scoring(1, 4, 6, 1, 6, 1)
CASES = 2048  # a multiple of any number of lanes


def drawn_scoring(seed):
    """bwa's default, or else gaps that cost from less than a mismatch to far more."""
    rng = random.Random(seed)
    gaps = [rng.choice(values) for values in 2 * ([0, 1, 3, 5, 6, 7, 9, 16], [1, 1, 2, 3])]
    return Scoring(rng.choice([1, 1, 2]), rng.choice([1, 2, 3, 4, 6, 9]), *gaps) if seed else DEFAULT


def repeats(rng, length):
    """Runs of short units, on which a path can change its diagonal and still match."""
    bases = ""
    while len(bases) < length:
        bases += (random_bases(rng, rng.choice([1, 1, 2, 3, 5, 8, 40, 40, 40])) * 40)[: rng.randint(2, 40)]
    return bases[:length]


def edited(rng, bases):
    """A few edits, often close together or near an end."""
    at = rng.choice([0, len(bases) - 1, rng.randrange(len(bases))])
    for _ in range(rng.choice([0, 1, 2, 2, 3, 3, 4, 6, 9])):
        at = (at + rng.randint(-1, 1) * rng.choice([1, 3, 8, 14, 60]) + rng.randint(-2, 2)) % len(bases)
        removed, added = rng.choices([(1, 1), (rng.randint(1, 9), 0), (0, rng.randint(1, 9))], [12, 1, 1])[0]
        new = "N" if rng.random() < 0.01 else rng.choice([random_bases(rng, added), bases[at - 1] * added])
        bases = bases[:at] + new + bases[at + removed :] or "A"
    return bases


@cache
def extension_cases(seed=0):
    rng, pairs = random.Random(seed), []
    for _ in range(CASES):
        length = rng.randint(1, rng.choice([30, 130]))
        target = repeats(rng, max(length + rng.choice([-3, 0, 2, 40, 40, 40]), 1))
        pairs.append((codes(edited(rng, target[:length])), codes(target)))
    values = {
        "start_score": [3, 19, 30, 60, 200],
        "band": [0, 4, 20, 100, 100],
        "clip_penalty": [0, 5, 5, 30],
    }
    return pairs, {name: rng.choices(choices, k=CASES) for name, choices in values.items()}


@cache
def window_cases(seed=0):
    """A read, and a window with up to three copies of it, which an end of the window may cut."""
    rng, pairs = random.Random(seed), []
    for _ in range(CASES):
        read = rng.choice([repeats, random_bases])(rng, rng.choice([50, 57, 76, 101, 150]))
        copies = [
            edited(rng, read) + repeats(rng, rng.randint(0, 60)) for _ in range(rng.choice([1, 1, 2, 3]))
        ]
        window = (repeats(rng, 20) + "".join(copies)).replace("N", "A")[rng.choice([0, 0, 20, 22, 30]) :]
        pairs.append((codes(edited(rng, read) if rng.random() < 0.3 else read), codes(window + "A")))
    return pairs


@pytest.mark.parametrize("way", [PRUNED, GAPLESS], ids=["pruned", "gapless"])
@pytest.mark.parametrize("z_drop", [0, 12, 100])
def test_a_shortcut_gives_the_extension_of_the_whole_matrix(device, way, z_drop):
    pairs, settings = extension_cases()
    for scoring in map(drawn_scoring, range(40)):
        whole, short = (
            np.array(probes.extensions(device, pairs, scoring, z_drop, one, **settings))
            for one in (WHOLE_MATRIX, way)
        )
        is_taken = short[:, 5] == 1
        is_solved = is_taken | (way == PRUNED)
        assert short[is_solved, :4].tolist() == whole[is_solved, :4].tolist(), scoring
        wide = np.array([(band >> 1) + (band >> 2) for band in settings["band"]])
        assert ((short[:, 4] >= wide) == (whole[:, 4] >= wide))[is_solved].all(), scoring
        assert is_taken.mean() > 0.1


def border_cases(seed, scoring):
    """Paths that start with a deletion, which nearly uses up the score and leaves them just worth taking."""
    rng, pairs, starts, clips = random.Random(seed), [], [], []
    for _ in range(CASES // 4):
        query, deleted = (repeats(rng, rng.randint(1, longest)) for longest in (25, 30))
        gap = scoring.deletion_open + len(deleted) * scoring.deletion_extend
        pairs.append((codes(query), codes(deleted + query)))
        starts.append(gap + rng.randint(1, rng.choice([scoring.mismatch, 40])))
        clips.append(max(gap - len(query) * scoring.match + rng.randint(0, 4), 0))
    return pairs, {"start_score": starts, "clip_penalty": clips, "band": 100}


@pytest.mark.parametrize("z_drop", [0, 10, 25, 40])
def test_a_path_down_the_border_is_cut_short_only_where_bwa_cuts_it(device, z_drop):
    """bwa ends on a row's peak, which leaves the border out. So cells that cannot win may keep it going."""
    for seed, scoring in enumerate(map(drawn_scoring, range(24))):
        pairs, settings = border_cases(seed, scoring)
        whole, pruned = (
            np.array(probes.extensions(device, pairs, scoring, z_drop, way, **settings))[:, :4].tolist()
            for way in (WHOLE_MATRIX, PRUNED)
        )
        assert pruned == whole, scoring


def test_the_diagonal_is_proven_past_mismatches_that_cost_more_than_a_gap(device):
    """The stretch between two mismatches lies on no other diagonal, unless it is part of a run."""
    target = "GATCCGTAAGCTTGACGGATTTTTTTTTTTTTTTTTTCAGCTAGGCATCGA"
    queries = [target[:at] + "A" + target[at + 1 : at + 12] + "A" + target[at + 13 :] for at in (3, 22)]
    pairs = [(codes(query), codes(target)) for query in queries] * 32
    found = probes.extensions(device, pairs, DEFAULT, 100, GAPLESS, start_score=30, band=100, clip_penalty=5)
    assert found[0] == [30 + 51 - 10, 30 + 51 - 10, 51, 51, 0, True]
    assert not found[1][5]


@pytest.mark.parametrize("seed", range(12))
def test_pieces_give_the_local_alignment_or_diagonals_that_hold_it(device, seed):
    pairs, scoring = window_cases(), drawn_scoring(seed)
    findings = np.array(probes.findings(device, pairs, scoring))
    score, _, _, span, low, high = findings.T
    order = np.lexsort((low, high, score == 0))  # lanes that run together cover each other's diagonals
    expected = np.array(probes.local_alignments(device, pairs, scoring))[:, :5]
    bounds = {"is_confined": score[order] > 0, "low": low[order], "high": high[order]}
    confined = np.array(probes.local_alignments(device, [pairs[at] for at in order], scoring, **bounds))
    confined[:, 2] += low[order].clip(0)
    assert confined[:, :5].tolist() == expected[order].tolist()
    assert findings[span > 0][:, [0, 1, 2, 3, 3]].tolist() == expected[span > 0].tolist()
    if scoring == DEFAULT:
        assert CASES / 10 < (span > 0).sum() < (score > 0).sum() - 100


@pytest.mark.parametrize("seed", range(6))
def test_the_backward_pass_finds_the_start_that_the_whole_reversed_matrix_has(device, seed):
    """Each case fills all lanes, so that no other widens its diagonals."""
    pairs, scoring = window_cases()[:256], drawn_scoring(seed)
    found = probes.local_alignments(device, [pair for pair in pairs for _ in range(16)], scoring)[::16]
    turned = [
        (query[: one[1]][::-1], target[: one[2]][::-1])
        for (query, target), one in zip(pairs, found, strict=True)
    ]
    assert [one[3:5] for one in found] == [
        one[1:3] for one in probes.local_alignments(device, turned, scoring)
    ]


@pytest.mark.parametrize("seed", range(8))
def test_a_band_narrowed_for_any_expected_score_gives_the_same_cigar(device, seed):
    rng, scoring = random.Random(seed), drawn_scoring(seed)
    pairs = [
        (query, target[: len(query) + rng.choice([0, 0, 1, 5])]) for query, target in extension_cases()[0]
    ]
    bands = [abs(len(query) - len(target)) + rng.choice([3, 10, 40]) for query, target in pairs]
    wide = probes.global_alignments(device, pairs, bands, scoring)
    expected = [score + rng.choice([-9, 0, 0, 1, 30]) for score, _, _ in wide]
    narrow = probes.global_alignments(device, pairs, bands, scoring, expected)
    assert [result[:2] for result in narrow] == [result[:2] for result in wide]
    assert sum(band for *_, band in narrow) < sum(bands) / 2


@kernel
def read_words(offset: int, sequence: Sequence, words: Array[i64]) -> None:
    for count in range(1, min(WORD_BASES, sequence.length - offset) + 1):
        words[offset * WORD_BASES + count - 1] = bases_at(sequence, offset, count)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("coding", [PLAIN, COMPLEMENTED, PACKED, PACKED | COMPLEMENTED])
def test_a_word_holds_the_bases_of_any_view(device, coding, step):
    bases = np.random.default_rng(coding).integers(0, 4, 100, np.uint8)
    bases[[30, 99]] = 0 if coding & PACKED else N
    stored = (bases.reshape(-1, 4) @ [64, 16, 4, 1] if coding & PACKED else bases).astype(np.uint8)
    data = device.upload(stored, np.full(WORD_BYTES, 255, np.uint8))
    words, shown = device.zeros(i64, 100 * WORD_BASES), bases[::step].tolist()
    device.launch(read_words, 100, Sequence(data, 0 if step > 0 else 99, step, 100, coding), words)
    for offset, row in enumerate(device.download(words).reshape(100, -1).tolist()):
        for count, word in enumerate(row[: 100 - offset], 1):
            part = shown[offset : offset + count]
            value = sum(
                (3 - base if coding & COMPLEMENTED else base) << 2 * at for at, base in enumerate(part)
            )
            assert word == (HOLDS_N if N in part else value)
