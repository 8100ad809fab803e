"""Slow, obvious versions of the mapper's extension, local and global alignment, over whole matrices."""

from collections import defaultdict

NONE = -(10**9)


def gain(scoring, query_base, target_base):
    return -1 if query_base == 4 else scoring.match if query_base == target_base else -scoring.mismatch


def deletion(scoring, length):
    return scoring.deletion_open + length * scoring.deletion_extend


def insertion(scoring, length):
    return scoring.insertion_open + length * scoring.insertion_extend


def extension(query, target, scoring, start_score, band, clip_penalty, z_drop, is_strict=False):
    """Return the best score, the path's score, the query and target bases used, and the drift.

    No row is skipped. With `is_strict`, the band also bounds the gap at the start.
    """
    budget = len(query) * scoring.match + clip_penalty
    band = min(
        band,
        max(int((budget - scoring.deletion_open) / scoring.deletion_extend + 1), 1),
        max(int((budget - scoring.insertion_open) / scoring.insertion_extend + 1), 1),
    )
    above = {j: max(start_score - insertion(scoring, j + 1), 0) for j in range(len(query))} | {
        -1: start_score
    }
    above |= dict.fromkeys(range(band, len(query)) if is_strict else (), 0)
    gaps = defaultdict(int)
    best, whole, drift, columns = (start_score, -1, -1), (-1, -1), 0, range(len(query))
    for i, base in enumerate(target):
        columns = range(max(columns.start, i - band), min(columns.stop, i + band + 1))
        if not columns:
            break
        row = {columns.start - 1: 0 if columns.start else max(start_score - deletion(scoring, i + 1), 0)}
        sideways = 0
        for j in columns:
            matched = above[j - 1] and above[j - 1] + gain(scoring, query[j], base)
            row[j] = max(matched, gaps[j], sideways)
            gaps[j] = max(gaps[j] - scoring.deletion_extend, matched - deletion(scoring, 1), 0)
            sideways = max(sideways - scoring.insertion_extend, matched - insertion(scoring, 1), 0)
        above |= row
        gaps[columns.stop] = 0
        if columns.stop == len(query):
            whole = max(whole, (row[len(query) - 1], i))
        peak, column = max((row[j], j) for j in columns)
        slip = (i - best[1]) - (column - best[2])
        allowance = z_drop + max(slip * scoring.deletion_extend, -slip * scoring.insertion_extend)
        if peak > best[0]:
            best, drift = (peak, i, column), max(drift, abs(column - i))
        elif not peak or (z_drop and best[0] - peak > allowance):
            break
        alive = [j for j in range(columns.start, columns.stop + 1) if above[j - 1] or gaps[j]]
        columns = range(alive[0], min(alive[-1] + 2, len(query)))
    if whole[0] > max(best[0] - clip_penalty, 0):
        return [best[0], whole[0], len(query), whole[1] + 1, drift]
    return [best[0], best[0], best[2] + 1, best[1] + 1, drift]


def local(query, target, scoring, padding=0):
    """Return the score, the query's end, the target's end, and each row's maximum."""
    width = len(query) + padding
    above, gaps, maxima, best = [0] * (width + 1), [0] * (width + 1), [], (0, 0, 0)
    for i, base in enumerate(target, 1):
        row, sideways = [0], 0
        for j in range(1, width + 1):
            gaps[j] = max(gaps[j] - scoring.deletion_extend, above[j] - deletion(scoring, 1))
            sideways = max(sideways - scoring.insertion_extend, row[-1] - insertion(scoring, 1))
            matched = above[j - 1] + (gain(scoring, query[j - 1], base) if j <= len(query) else 0)
            row.append(max(0, matched, gaps[j], sideways))
            if row[j] > best[0]:
                best = row[j], j, i
        above = row
        maxima.append(max(row))
    return *best, maxima


def second_best(maxima, score, target_end, least, scoring):
    summits = []
    for row, height in enumerate(maxima):
        if height < least:
            continue
        if not summits or summits[-1][1] != row - 1:
            summits.append((height, row))
        elif height > summits[-1][0]:
            summits[-1] = height, row
    radius = -(-score // scoring.match)
    return max((height for height, row in summits if abs(row + 1 - target_end) > radius), default=-1)


def global_score(query, target, scoring, band):
    """Return the best score in the band. Gaps open only after a match or a mismatch, or at the start."""
    matched, deleted, inserted = (defaultdict(lambda: NONE) for _ in range(3))
    matched[0, 0] = 0
    for i in range(len(target) + 1):
        for j in range(max(i - band, 0), min(i + band, len(query)) + 1):
            if i and j:
                before = max(state[i - 1, j - 1] for state in (matched, deleted, inserted))
                matched[i, j] = before + gain(scoring, query[j - 1], target[i - 1])
            deleted[i, j] = max(
                matched[i - 1, j] - deletion(scoring, 1), deleted[i - 1, j] - scoring.deletion_extend
            )
            inserted[i, j] = max(
                matched[i, j - 1] - insertion(scoring, 1), inserted[i, j - 1] - scoring.insertion_extend
            )
    return max(state[len(target), len(query)] for state in (matched, deleted, inserted))


def cigar_score(cigar, query, target, scoring):
    score = i = j = 0
    for length, kind in cigar:
        if kind == "M":
            score += sum(gain(scoring, query[j + at], target[i + at]) for at in range(length))
        else:
            score -= (deletion if kind == "D" else insertion)(scoring, length)
        i, j = i + length * (kind != "I"), j + length * (kind != "D")
    assert (i, j) == (len(target), len(query))
    return score
