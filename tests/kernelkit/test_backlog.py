import random

import pytest

from kernelkit.compiler.processes import Backlog


def test_a_compiler_takes_its_own_neighbours_and_then_the_far_end_of_the_longest_share():
    backlog = Backlog("abcdefghi", 3)
    assert backlog.take(1) == "d"
    assert [backlog.take(0) for _ in range(4)] == ["a", "b", "c", "i"]
    assert backlog.take(2) == "g"
    backlog.clear()
    assert [backlog.take(share) for share in range(3)] == [None] * 3


@pytest.mark.parametrize("compilers", [1, 2, 5, 12])
@pytest.mark.parametrize("count", [0, 1, 4, 13, 100])
def test_every_kernel_is_taken_once_whichever_compiler_is_faster(count, compilers):
    kernels, draws = [f"kernel {number}" for number in range(count)], random.Random(count)
    backlog = Backlog(kernels, compilers)
    assert len(backlog.shares) == min(count, compilers)
    taken = [backlog.take(draws.randrange(len(backlog.shares))) for _ in kernels]
    assert sorted(taken) == sorted(kernels)
    assert not any(backlog.shares)
