"""Seeded damage for the parsers' property tests.

`pytest --draws N` sets how much of it they get. With SPHYRA_FUZZ_SECONDS, each goes on for at least so long.
"""

import os
import random
import time
from itertools import count


def seeded_cases(config, per_draw):
    deadline = time.monotonic() + float(os.environ.get("SPHYRA_FUZZ_SECONDS", 0))
    for seed in count():
        if seed >= per_draw * config.getoption("draws") and time.monotonic() >= deadline:
            return
        yield random.Random(seed)


def edited(rng, data, pieces):
    """With one stretch cut off, dropped, flipped, or replaced by another, a random byte or a piece."""
    start, other = rng.randint(0, len(data)), rng.randint(0, len(data))
    end = start + rng.choice([0, 0, 1, 1, 1, 2, 8, 40])
    if rng.random() < 0.1:
        return data[:start]
    flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in data[start:end])
    new = [b"", flipped, data[start:end] * 2, data[other : other + 40], rng.randbytes(1)]
    return data[:start] + rng.choice(new if rng.random() < 0.5 else pieces) + data[end:]


def damaged(rng, data, pieces):
    for _ in range(rng.choice([0, 1, 1, 1, 2, 5])):
        data = edited(rng, data, pieces)
    return data
