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
    """With one stretch cut off, dropped, doubled, or replaced by a random byte or one of the pieces."""
    start = rng.randint(0, len(data))
    end = start + rng.choice([0, 0, 1, 1, 2, 8, 40])
    kind = rng.choice(["cut", "drop", "double", "byte", *["piece"] * 6])
    if kind == "cut":
        return data[:start]
    new = {"drop": b"", "double": data[start:end] * 2, "byte": rng.randbytes(1), "piece": rng.choice(pieces)}
    return data[:start] + new[kind] + data[end:]
