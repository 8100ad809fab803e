"""Slow, obvious versions of what `align.pairwise` and `align.search` compute."""

import re
from typing import NamedTuple

NONE = -(10**15)
ENDS = ("query_head", "query_tail", "target_head", "target_tail")
COMPLEMENTS = str.maketrans("ACGTN", "TGCAN")


class Scores(NamedTuple):
    match: int = 1
    mismatch: int = 4
    gap_open: int = 6
    gap_extend: int = 1
    n_score: int = -1
    matrix: object = None

    def gain(self, query_letter, target_letter):
        if self.matrix:
            letters = self.matrix.letters
            return int(self.matrix.scores[letters.index(query_letter), letters.index(target_letter)])
        if "N" in (query_letter, target_letter):
            return self.n_score
        return self.match if query_letter == target_letter else -self.mismatch

    def gap(self, length):
        return self.gap_open + length * self.gap_extend


def whole_matrix(query, target, scores, local, free, band):
    """Return H, keyed by the row in the target and the column in the query."""
    columns, rows = len(query), len(target)
    band = columns + rows if band is None else band
    low, high = min(columns - rows, 0) - band, max(columns - rows, 0) + band
    h, e, f = {}, {}, {}
    for i in range(rows + 1):
        for j in range(max(i + low, 0), min(i + high, columns) + 1):
            e[i, j] = max(
                e.get((i - 1, j), NONE) - scores.gap_extend, h.get((i - 1, j), NONE) - scores.gap(1)
            )
            f[i, j] = max(
                f.get((i, j - 1), NONE) - scores.gap_extend, h.get((i, j - 1), NONE) - scores.gap(1)
            )
            matched = h[i - 1, j - 1] + scores.gain(query[j - 1], target[i - 1]) if i and j else NONE
            may_start = (
                local or (not i and (not j or "query_head" in free)) or (not j and "target_head" in free)
            )
            h[i, j] = max(matched, e[i, j], f[i, j], 0 if may_start else NONE)
    return h


def alignment(query, target, scores, local=False, free=(), band=None):
    """Return the score, the ends in query and target, and the best score that ends in each row."""
    h, columns, rows = whole_matrix(query, target, scores, local, free, band), len(query), len(target)
    ends = [
        (i, j)
        for i, j in h
        if local
        or (
            (i or not rows or not columns)
            and (j or not rows or not columns)
            and (
                (i == rows and (j == columns or "query_tail" in free))
                or (j == columns and "target_tail" in free)
            )
        )
    ]
    row, column = min(ends, key=lambda cell: (-h[cell], cell))
    heights = {}
    for i, j in ends:
        if i and j and (h[i, j] > 0 if local else j == columns):
            heights[i] = max(heights.get(i, NONE), h[i, j])
    return h[row, column], column, row, heights


def second_best(heights, best_row, radius, otherwise):
    summits = []
    for row, height in sorted(heights.items()):
        if not summits or summits[-1][1] != row - 1:
            summits.append((height, row))
        elif height > summits[-1][0]:
            summits[-1] = height, row
    return max((height for height, row in summits if abs(row - best_row) > radius), default=otherwise)


def cigar_score(cigar, query, target, scores):
    """Return a CIGAR's score, and the lowest and highest diagonal (column less row) that it visits."""
    operations = [(int(length), kind) for length, kind in re.findall(r"(\d+)([MID])", cigar)]
    assert "".join(f"{length}{kind}" for length, kind in operations if length) == cigar
    assert not re.search(r"([MID])\d+\1", cigar)
    score = i = j = low = high = 0
    for length, kind in operations:
        if kind == "M":
            score += sum(map(scores.gain, query[j : j + length], target[i : i + length]))
        else:
            score -= scores.gap(length)
        i, j = i + length * (kind != "I"), j + length * (kind != "D")
        low, high = min(low, j - i), max(high, j - i)
    assert (j, i) == (len(query), len(target))
    return score, low, high


def last_row(pattern, text, anchored):
    """Return the pattern's least edit distance to a stretch that ends after each number of letters."""
    column, found = list(range(len(pattern) + 1)), [len(pattern)]
    for letter in text:
        before, column = column, [column[0] + anchored]
        for row, own in enumerate(pattern):
            column.append(min(before[row] + (own != letter), before[row + 1] + 1, column[row] + 1))
        found.append(column[-1])
    return found


def hits(pattern, text, max_edits, all_ends):
    """Return the start, end and distance of each hit."""
    distances, runs = last_row(pattern, text, False), []
    for end in range(1, len(text) + 1):
        if distances[end] <= max_edits:
            if all_ends or not runs or runs[-1][-1] != end - 1:
                runs.append([])
            runs[-1].append(end)
    found = []
    for end in (min(run, key=distances.__getitem__) for run in runs):
        back = last_row(pattern[::-1], text[:end][::-1][: 2 * len(pattern)], True)
        longest = max(length for length, distance in enumerate(back) if distance == distances[end])
        found.append((end - longest, end, distances[end]))
    return found
