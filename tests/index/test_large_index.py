"""Rows, positions and one base's count past 2**32. Run with `pytest -m large`: 14 GB of memory, 8 GB of disk.

Sorting so many suffixes would take long. But a genome that starts with a run of A has an index in which
that run, and the run of T on the other strand, are runs of rows; so a small index can be stretched.
"""

from dataclasses import replace

import numpy as np
import pytest
from support.running import mapped
from support.samples import Sample, make_genome, make_pairs

from index.files import COUNT_WORDS, GROUP_WORDS, SAMPLE_INTERVAL, SYMBOLS_PER_GROUP, read_index, write_index
from index.gaps import GAP

PAD_CONTIGS, SHORT_PAD, ADDED = 4, 1024, 2**32 + 2**20


def stretched_transform(words):
    """Groups of A go in after the first group, and groups of T before the last few."""
    added, late = ADDED // SYMBOLS_PER_GROUP, len(words) // GROUP_WORDS - 2
    out = np.zeros(len(words) + 2 * added * GROUP_WORDS, np.uint32)
    groups = out[: len(out) // GROUP_WORDS * GROUP_WORDS].reshape(-1, GROUP_WORDS)
    counts, steps = groups.view(np.int64)[:, :4], np.arange(added) * SYMBOLS_PER_GROUP
    old = words[: (late + 1) * GROUP_WORDS].reshape(-1, GROUP_WORDS)
    groups[0], groups[1 : 1 + added], groups[1 + added : late + added] = old[0], old[1], old[1:late]
    groups[late + added : late + 2 * added] = old[late]
    out[(late + 2 * added) * GROUP_WORDS :] = words[late * GROUP_WORDS :]
    counts[1 : 1 + added, 0] += steps
    counts[1 + added :, 0] += ADDED
    counts[late + added : late + 2 * added, 3] += steps
    counts[late + 2 * added :, 3] += ADDED
    out[-COUNT_WORDS:].view(np.int64)[[0, 3]] += ADDED
    return out


def stretched_samples(samples, text_length):
    added, early, late = ADDED // SAMPLE_INTERVAL, 4, len(samples) - 4
    in_last_run = samples > text_length - PAD_CONTIGS * SHORT_PAD
    moved, steps = samples + ADDED * (1 + in_last_run), np.arange(added) * SAMPLE_INTERVAL
    moved[1:early], moved[late:] = samples[1:early], samples[late:] + ADDED
    return np.concatenate(
        [
            moved[:early],
            samples[early] + steps,
            moved[early:late],
            samples[late] + 2 * ADDED - steps,
            moved[late:],
        ]
    )


def stretched(index):
    grown = [ADDED // PAD_CONTIGS * (number < PAD_CONTIGS) for number in range(len(index.contigs))]
    return replace(
        index,
        contigs=[
            contig._replace(start=contig.start + sum(grown[:number]), length=contig.length + grown[number])
            for number, contig in enumerate(index.contigs)
        ],
        gaps=np.rec.fromarrays([index.gaps.start + ADDED, index.gaps.length, index.gaps.letter], GAP),
        packed=np.concatenate([np.zeros(ADDED // 4, np.uint8), index.packed]),
        cumulative=[count + ADDED * (1 + (base == 3)) for base, count in enumerate(index.cumulative)],
        transform=stretched_transform(index.transform),
        samples=stretched_samples(index.samples, 2 * index.length),
    )


@pytest.mark.large
def test_records_do_not_change_when_the_genome_lies_past_four_gigabases(tmp_path, device_name):
    genome = {
        name: bases.replace("AAAA", "AACA").replace("TTTT", "TGTT")
        for name, bases in make_genome(9, 50_000).items()
    }
    pads = {f"pad{number}": "A" * SHORT_PAD for number in range(PAD_CONTIGS)}
    sample = Sample.write(tmp_path, pads | {"wall": "CG" * 5} | genome, make_pairs(genome, 1, 2000))
    large = stretched(read_index(sample.prefix))
    write_index(tmp_path / "large", large)
    assert large.cumulative[0] > 2**32
    del large
    try:
        assert mapped(tmp_path / "large", sample.reads, device_name, threads=2) == mapped(
            sample.prefix, sample.reads
        )
    finally:
        for path in tmp_path.glob("large.*"):
            path.unlink()
