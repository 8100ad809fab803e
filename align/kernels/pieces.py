"""Finding a query's best local alignment without a matrix, where that alignment is close to perfect.

The query is cut into pieces. Each piece that an alignment does not match whole costs it some score, so a good
alignment has intact pieces, and one pass over the target finds their diagonals. The best alignment along one
of those bounds the loss of the best of all. That bound says which diagonals could still hold it.
"""

from align.kernels.diagonal import Reach, mismatch_loss, mismatches_at, outscores_gaps, reach_of
from align.kernels.rules import Task, consider
from align.kernels.sequence import Scoring, Sequence
from align.kernels.words import HOLDS_N, WORD_BASES, bases_at, first_base, mask_of
from kernelkit.language import (
    Array,
    Lanes,
    Record,
    any_lane,
    i32,
    inline,
    lane_count,
    popcount,
    splat,
    stack,
)

PIECES = 8
SHORTEST_PIECE, LONGEST_PIECE = 6, 15
END_MARGIN = 4  # bases at each end of the query that are in no piece, so that clipping into one is costly
MOST_CANDIDATES = 24


class Candidate(Record):
    """A diagonal, named by the target offset of the query's first base, and a bit for each piece on it."""

    diagonal: i32
    pieces: i32


class Finding(Record):
    """What the pieces say of a task's best alignment. It keeps to the diagonals from `low` to `high`.

    If `span` is not 0, the task has its score and ends, and the alignment takes so many bases, with no gap.
    """

    low: i32
    high: i32
    span: i32


@inline
def piece_stride(length: int) -> int:
    return max(length - 2 * END_MARGIN, 0) // PIECES


@inline
def broken_piece_loss(scoring: Scoring, stride: int) -> int:
    """Return the least that an alignment loses for each piece that it breaks.

    One insertion or one clip may break several, but then it takes all the bases between them.
    """
    deletion, base = scoring.deletion_open + scoring.deletion_extend, scoring.insertion_extend + scoring.match
    clip = scoring.match * min(END_MARGIN + 1, stride)
    return min(mismatch_loss(scoring), deletion, scoring.insertion_open // 2 + base, clip)


@inline
def add_candidate(candidates: Array[Candidate], count: int, diagonal: int, piece: int) -> int:
    """Note a piece on a diagonal, and return the number of candidates. Any beyond the limit are lost."""
    at = min(count, MOST_CANDIDATES) - 1
    while at >= 0 and candidates[at].diagonal != diagonal:
        at -= 1
    if at >= 0:
        candidates[at].pieces |= 1 << piece
    elif count < MOST_CANDIDATES:
        candidates[count].diagonal, candidates[count].pieces = diagonal, 1 << piece
    return count + (at < 0)


@inline
def find_candidates(query: Sequence, target: Sequence, candidates: Array[Candidate]) -> int:
    """List the diagonals on which a piece matches, and return their number, or 0 if the list is of no use."""
    stride, count = piece_stride(query.length), 0
    size, words, lanes = min(stride, LONGEST_PIECE), stack(i32, PIECES), stack(Lanes, PIECES)
    if size < SHORTEST_PIECE:
        return 0
    for piece in range(PIECES):
        word = bases_at(query, END_MARGIN + piece * stride, size)
        words[piece] = lanes[piece // lane_count(), piece % lane_count()] = word
    stop, shifts = target.length - size + 1, WORD_BASES - size + 1
    for first in range(0, stop, shifts):
        word = bases_at(target, first, min(WORD_BASES, target.length - first))
        for offset in range(first, min(first + shifts, stop)):
            here, found, word = word & mask_of(size), splat(0), word >> 2
            for group in range(PIECES // lane_count()):
                found = found | (lanes[group] == here)
            if any_lane(found):
                for piece in range(PIECES):
                    if words[piece] == here:
                        count = add_candidate(candidates, count, offset - END_MARGIN - piece * stride, piece)
        if count > MOST_CANDIDATES:
            return 0
    return count


@inline
def offer(task: Task, finding: Finding, score: int, start: int, end: int, diagonal: int) -> None:
    """Make query[start:end] on this diagonal the task's alignment, if it is the best so far by its rules."""
    if consider(task, score, end, diagonal + end):
        finding.span = end - start


@inline
def offer_diagonal(task: Task, finding: Finding, diagonal: int, scoring: Scoring) -> None:
    """Offer the shortest of the best alignments that end at each mismatch of a diagonal, and at its end."""
    start = run = max(-diagonal, 0)
    score, stop = 0, min(task.query.length, task.target.length - diagonal)
    for offset in range(start, stop, WORD_BASES):
        mismatches = mismatches_at(task.query, task.target, diagonal, offset, stop)
        while mismatches:
            at, mismatches = offset + first_base(mismatches), mismatches & mismatches - 1
            score += (at - run) * scoring.match
            offer(task, finding, score, start, at, diagonal)
            score, run = score - scoring.mismatch, at + 1
            if score <= 0:
                score, start = 0, run
    offer(task, finding, score + (stop - run) * scoring.match, start, stop, diagonal)


@inline
def holds_n(query: Sequence) -> bool:
    found = False
    for offset in range(0, query.length, WORD_BASES):
        found |= bases_at(query, offset, min(WORD_BASES, query.length - offset)) == HOLDS_N
    return found


@inline
def pieces_near(candidates: Array[Candidate], count: int, diagonal: int, distance: int) -> int:
    pieces = 0
    for other in range(count):
        pieces |= candidates[other].pieces if abs(candidates[other].diagonal - diagonal) <= distance else 0
    return popcount(pieces)


@inline
def search_by_pieces(task: Task, scoring: Scoring, finding: Finding) -> bool:
    """Solve a local alignment, or else narrow down where it lies. Return False if neither can be done."""
    query, target, candidates = task.query, task.target, stack(Candidate, MOST_CANDIDATES)
    count = 0 if holds_n(query) else find_candidates(query, target, candidates)
    task.score = task.query_end = task.target_end = 0
    for number in range(count):
        offer_diagonal(task, finding, candidates[number].diagonal, scoring)
    loss = query.length * scoring.match - task.score
    intact = PIECES - loss // broken_piece_loss(scoring, piece_stride(query.length)) if count else 0
    if intact <= 0:
        return False
    behind, ahead = reach_of(scoring, loss)
    low, high, distance, is_solved = target.length, -query.length, max(behind, ahead), True
    for number in range(count):
        diagonal = candidates[number].diagonal
        if pieces_near(candidates, count, diagonal, distance) >= intact:
            low, high = min(low, diagonal - distance), max(high, diagonal + distance)
            is_solved = (
                is_solved
                and 0 <= diagonal <= target.length - query.length
                and outscores_gaps(query, target, diagonal, scoring, Reach(distance, distance))
            )
    finding.low, finding.high, finding.span = low, high, finding.span if is_solved else 0
    return True
