"""Sums and votes over the threads of a team. All of its threads must make each call."""

from kernelkit.language import (
    Array,
    atomic_add,
    bit_length,
    first_member,
    from_thread,
    inline,
    team_threads,
    threads_where,
    trailing_zeros,
)


@inline
def sum_before(value: int) -> int:
    """Return the sum of the values of the threads before this one."""
    total, thread = value, first_member()
    for level in range(bit_length(team_threads()) - 1):
        other = from_thread(total, thread - (1 << level))
        total += other if thread >= 1 << level else 0
    return total - value


@inline
def team_sum(value: int) -> int:
    for level in range(bit_length(team_threads()) - 1):
        value += from_thread(value, first_member() ^ 1 << level)
    return value


@inline
def first_given(value: int, is_given: bool, otherwise: int) -> int:
    """Return the value of the first thread that gives one, or `otherwise` if none does."""
    givers = threads_where(is_given)
    return from_thread(value, trailing_zeros(givers)) if givers else otherwise


@inline
def take_as_team(counters: Array[int], at: int, amount: int) -> int:
    """Make one `atomic_add` for the whole team, and return its result to every thread."""
    return from_thread(atomic_add(counters, at, amount) if first_member() == 0 else 0, 0)
