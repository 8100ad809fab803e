"""Base quality recalibration by GATK's rules, a base and a known site at a time."""

import math
from collections import Counter
from functools import cache

COMPLEMENT = str.maketrans("ACGT", "TGCA")


def adapter_start(record):
    """The position of the adapter's base next to the template, if the mate tells."""
    start, mate, size = record.reference_start, record.next_reference_start, record.template_length
    if (
        not size
        or not record.is_paired
        or record.mate_is_unmapped
        or record.is_reverse == record.mate_is_reverse
    ):
        return None
    if record.is_reverse:
        return mate - 1 if record.reference_end - 1 > mate else None
    return start + abs(size) if start <= mate + size else None


def clipped_path(record):
    """Pairs of a base and a position, either of which may be None, without soft clips and adapter."""
    bases = range(record.query_alignment_start, record.query_alignment_end)
    path = [(at, position) for at, position in record.get_aligned_pairs() if at is None or at in bases]
    positions = [position for _, position in path]
    if (cut := adapter_start(record)) is not None and cut in positions:
        path = path[positions.index(cut) + 1 :] if record.is_reverse else path[: positions.index(cut)]
    while path and path[0][0] is None:
        path.pop(0)
    while path and path[-1][0] is None:
        path.pop()
    return path


def bases_at_sites(path, start, sites):
    """The bases from each site's first position to its last. In a deletion, it takes the bases beside it."""
    positions, masked = [position for _, position in path], set()
    end = max([start - 1, *(own for own in positions if own is not None)]) + 1
    for first, stop in sites:
        if first < end and stop > start:
            low = positions.index(first) if first in positions else 0
            high = positions.index(stop - 1) if stop - 1 in positions else len(path) - 1
            while path[low][0] is None:
                low -= 1
            while path[high][0] is None:
                high += 1
            masked.update(at for at, _ in path[low : high + 1])
    return masked


def covariates(record, first, stop):
    """The context and the cycle of each base from `first` to `stop`."""
    order = list(range(first, stop))[:: -1 if record.is_reverse else 1]
    letters = record.query_sequence.translate(COMPLEMENT) if record.is_reverse else record.query_sequence
    qualities, sign, found, before = record.query_qualities, -1 if record.flag & 0x81 == 0x81 else 1, {}, "N"
    in_tail = True
    for cycle, at in enumerate(order, 1):
        in_tail = in_tail and qualities[at] <= 2
        own = "N" if in_tail else letters[at]
        found[at] = before + own if set(before + own) <= set("ACGT") else None, str(sign * cycle)
        before = own
    return found


def count(records, genome, units, sites, targets=None):
    """Bases and errors, each by (unit, quality) and by (unit, quality, context or cycle)."""
    bases, errors = Counter(), Counter()
    for record in records:
        if record.flag & 0x704 or record.mapping_quality in (0, 255) or not record.query_qualities:
            continue
        name, span = record.reference_name, (record.reference_start, record.reference_end)
        if targets and not any(name == own and a < span[1] and span[0] < b > a for own, a, b in targets):
            continue
        path, unit = clipped_path(record), units[record.get_tag("RG")]
        start = next(position for _, position in path if position is not None)
        masked = bases_at_sites(path, start, [site[1:] for site in sites if site[0] == name])
        found = covariates(record, path[0][0], path[-1][0] + 1)
        letters, qualities = record.query_sequence, record.query_qualities
        for at, position in path:
            if at is not None and at not in masked and letters[at] in "ACGT" and qualities[at] >= 6:
                row = unit, qualities[at]
                keys = [row, *((*row, value) for value in found[at] if value)]
                bases.update(keys)
                errors.update(keys * (position is not None and letters[at] != genome[name][position].upper()))
    return bases, errors


@cache
def empirical(bases, errors, prior):
    trials, errors = bases + 2, errors + 1
    if trials > (most := 2**31 - 2):
        trials, errors = most, math.floor(errors * (most / trials) + 0.5)

    def posterior(quality):
        rate, distance = 10 ** (-quality / 10), min(abs(int(quality - prior)), 40)
        return errors * math.log(rate) + (trials - errors) * math.log(1 - rate) - distance**2 / (2 * 0.5**2)

    return max(range(1, 61), key=posterior)


def unit_qualities(bases, errors):
    found = {}
    for unit in {key[0] for key in bases}:
        rows = [key for key in bases if len(key) == 2 and key[0] == unit]
        total, expected = (
            sum(bases[key] for key in rows),
            sum(bases[key] / 10 ** (key[1] / 10) for key in rows),
        )
        found[unit] = empirical(
            total, sum(errors[key] for key in rows), round(-10 * math.log10(expected / total), 4)
        )
    return found


def new_qualities(record, unit, bases, errors, of_units):
    def estimate(key, prior):
        return empirical(bases[key], errors[key], prior) if bases[key] else prior

    if not record.query_qualities or unit not in of_units:
        return record.query_qualities and list(record.query_qualities)
    found, qualities = covariates(record, 0, record.query_length), []
    for at, quality in enumerate(record.query_qualities):
        base = estimate((unit, quality), of_units[unit])
        shifts = sum(estimate((unit, quality, value), base) - base for value in found[at] if value)
        qualities.append(quality if quality < 6 else min(max(base + shifts, 1), 93))
    return qualities
