"""Work that the threads of a team share. All of its threads must make each call.

A team is a GPU's whole warp, or one thread alone, as it always is on a CPU. One function thus serves both
the few items that have much work and the many that have little.
"""

from typing import NamedTuple

from kernelkit.language import (
    WARP,
    Array,
    atomic_add,
    bit_length,
    converge,
    first_member,
    from_thread,
    inline,
    load_word,
    popcount,
    team_threads,
    threads_where,
    trailing_zeros,
    u8,
)

LEVELS = WARP.bit_length() - 1


class Team(NamedTuple):
    """How many threads share an item, and which of them this one is. Member 0 does what is done only once."""

    size: int
    member: int


@inline
def whole_team() -> Team:
    return Team(team_threads(), first_member() if team_threads() > 1 else 0)


@inline
def alone() -> Team:
    one = bit_length(1)  # a literal would give the team a type of its own
    return Team(one, one - 1)


@inline
def is_alone(team: Team) -> bool:
    return team_threads() == 1 or team.size == 1


@inline
def meet(team: Team) -> None:
    """Wait for the other members, so that each sees what all have written, and none is still reading."""
    if not is_alone(team):
        converge()


@inline
def votes(team: Team, condition: bool) -> int:
    """Return a bit for each member in which the condition holds."""
    return int(condition) if is_alone(team) else threads_where(condition)


@inline
def value_of(team: Team, member: int, value: int) -> int:
    """Return one member's value."""
    return value if is_alone(team) else from_thread(value, member)


@inline
def append_place(team: Team, count: int, is_wanted: bool) -> tuple[int, int]:
    """Return where this member's item goes in a list of `count` items, and the list's new length.

    The wanted items keep the order of their members.
    """
    wanted = votes(team, is_wanted)
    return count + popcount(wanted & (1 << team.member) - 1), count + popcount(wanted)


@inline
def sum_before(team: Team, value: int) -> int:
    """Return the sum of the values of the members before this one."""
    total = value
    if not is_alone(team):
        for level in range(LEVELS):
            other = from_thread(total, team.member - (1 << level))
            total += other if team.member >= 1 << level else 0
    return total - value


@inline
def max_so_far(team: Team, value: int) -> int:
    """Return the largest value of this member and those before it."""
    if not is_alone(team):
        for level in range(LEVELS):
            value = max(value, from_thread(value, max(team.member - (1 << level), 0)))
    return value


@inline
def team_max(team: Team, value: int) -> int:
    return value_of(team, team.size - 1, max_so_far(team, value))


@inline
def team_sum(team: Team, value: int) -> int:
    if not is_alone(team):
        for level in range(LEVELS):
            value += from_thread(value, team.member ^ 1 << level)
    return value


@inline
def first_given(team: Team, value: int, is_given: bool, otherwise: int) -> int:
    """Return the value of the first member that gives one, or `otherwise` if none does."""
    givers = votes(team, is_given)
    return value_of(team, trailing_zeros(givers), value) if givers else otherwise


@inline
def take_as_team(team: Team, counters: Array[int], at: int, amount: int) -> int:
    """Make one `atomic_add` for the whole team, and return its result to every member."""
    return value_of(team, 0, atomic_add(counters, at, amount) if team.member == 0 else 0)


@inline
def add_in_team(team: Team, counters: Array[int], at: int, amount: int) -> None:
    """Add to a counter that only this team uses."""
    if is_alone(team):
        counters[at] += amount
    else:
        atomic_add(counters, at, amount)


@inline
def share_of(team: Team, member: int, count: int) -> tuple[int, int]:
    """Return the start and the end of a member's part, where the members take consecutive parts."""
    return count * member // team.size, count * (member + 1) // team.size


@inline
def copy_as_team(team: Team, source: Array[u8], size: int, target: Array[u8]) -> None:
    """Copy bytes to a place that they do not overlap."""
    for first in range(8 * team.member, size - 7, 8 * team.size):
        word = load_word(source, first)
        for at in range(8):
            target[first + at] = word >> 8 * at
    for at in range(size - size % 8 + team.member, size, team.size):
        target[at] = source[at]
    meet(team)
