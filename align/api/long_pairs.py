"""Plans the passes over long pairs, each of which takes a wavefront.

A first pass finds the ends. If a pair's whole trace is too large, that pass also keeps the edges between some
of its teams, as checkpoints. Each later pass starts from a checkpoint, and traces a window that ends where
the traceback has arrived.
"""

from concurrent.futures import CancelledError
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from align.api.fronts import (
    PassBuffers,
    TeamBest,
    Ticket,
    Wavefront,
    choose_ends,
    score_general_fronts,
    score_plain_fronts,
    trace_fronts,
    walk_windows,
)
from align.api.layout import Numbers, items_of, parts_within, starts_of
from align.api.pairs import Pairs
from align.kernels.cigar import TRACE_BITS
from align.kernels.rules import LOCAL, UNBANDED, Rules, is_general
from align.kernels.walk import Traceback
from align.kernels.wavefront import MOST_LAG, STEP_WORDS, TEAM_COLUMNS
from kernelkit.devices.device import Device
from kernelkit.language import dtype_of, i32, i64

EDGE_BYTES, MAXIMUM_BYTES, STEP_BYTES = 8, 4, 4 * STEP_WORDS


class Shapes(NamedTuple):
    """The sizes of each pair's matrix and of its trace window. Each array has an item for each pair."""

    numbers: Numbers
    columns: Numbers
    rows: Numbers
    teams: Numbers
    band_rows: Numbers  # the most that one team sweeps
    window_teams: Numbers
    window_rows: Numbers
    spacing: Numbers

    def of(self, chosen: Any) -> "Shapes":
        return Shapes(*(values[chosen] for values in self))

    @property
    def checkpoint_words(self) -> Numbers:
        return (self.teams - 1) // self.spacing * self.band_rows

    @property
    def trace_steps(self) -> Numbers:
        return self.window_teams * (self.window_rows + MOST_LAG)


def shapes_of(
    numbers: Numbers, columns: Numbers, rows: Numbers, band: int, traced: bool, budget: int
) -> Shapes:
    """Choose each pair's window, square if possible. It and the checkpoints each take at most the budget."""
    teams = -(-columns // TEAM_COLUMNS)
    band_rows = (
        rows if band == UNBANDED else np.minimum(rows, TEAM_COLUMNS + abs(columns - rows) + 2 * band + 1)
    )
    if not traced:
        return Shapes(numbers, columns, rows, teams, band_rows, 0 * teams, 0 * rows, teams)
    side = isqrt(budget * 8 // TRACE_BITS)
    window_rows = np.minimum(band_rows, np.maximum(side, budget // (teams * STEP_BYTES) - MOST_LAG))
    window_teams = np.clip(budget // ((window_rows + MOST_LAG) * STEP_BYTES), 1, teams)
    spacing = np.where(
        window_teams < teams, np.maximum(window_teams, -(-teams * band_rows * EDGE_BYTES // budget)), teams
    )
    return Shapes(numbers, columns, rows, teams, band_rows, window_teams, window_rows, spacing)


def tickets_for(first_teams: Numbers, stop_teams: Numbers) -> NDArray[np.void]:
    """Return the tickets for these ranges of teams.

    Every pair's first team comes before any second team, so that few of the running teams only wait.
    """
    fronts, places = items_of(stop_teams - first_teams)
    order, tickets = places.argsort(kind="stable"), np.empty(len(fronts), dtype_of(Ticket))
    tickets["front"], tickets["team"] = fronts[order], (places + first_teams[fronts])[order]
    return tickets


def pass_fields(
    device: Device, fronts: NDArray[np.void], tickets: NDArray[np.void], edge_words: int
) -> dict[str, Any]:
    """Return the fields of `PassBuffers` that every pass needs afresh."""
    return {
        "fronts": device.upload(fronts),
        "tickets": device.upload(tickets),
        "ticket_count": len(tickets),
        "taken": device.zeros(i32, 1),
        "edges": device.zeros(i64, edge_words),
    }


def stop_if_cancelled(device: Device, pairs: Pairs) -> None:
    """Raise if the call was cancelled, since no traceback may follow a pass that was left unfinished."""
    if device.item(pairs.cancelled):
        raise CancelledError


def walk_back(
    device: Device, shapes: Shapes, fronts: NDArray[np.void], buffers: PassBuffers, pairs: Pairs, rules: Rules
) -> None:
    """Trace windows and walk back through them, until every pair's traceback has ended."""
    buffers = buffers._replace(trace=device.empty(i32, int(shapes.trace_steps.sum()) * STEP_WORDS))
    fronts["trace_at"], fronts["window_rows"] = starts_of(shapes.trace_steps) * STEP_WORDS, shapes.window_rows
    walks = device.download(buffers.walks)
    while len(walks):
        rows = walks["row"].astype(np.int64)
        last_teams = shapes.teams - 1 - (shapes.columns - walks["column"]) // TEAM_COLUMNS
        first_teams = np.maximum(last_teams, 0) // shapes.spacing * shapes.spacing
        fronts["rows"] = rows
        fronts["traced_team"] = np.maximum(first_teams, last_teams + 1 - shapes.window_teams)
        fronts["traced_row"] = np.where(shapes.window_rows < shapes.band_rows, rows - shapes.window_rows, 0)
        tickets = tickets_for(first_teams, np.where(rows > 0, last_teams + 1, first_teams))
        fields = pass_fields(device, fronts, tickets, len(buffers.edges))
        buffers = buffers._replace(**fields, walks=device.upload(walks))
        device.launch_teams(trace_fronts, len(tickets), buffers, pairs, rules)
        stop_if_cancelled(device, pairs)
        device.launch(walk_windows, len(fronts), buffers, pairs, rules)
        walks = device.download(buffers.walks)
        going_on = walks["row"] > 0
        shapes, fronts, walks = shapes.of(going_on), fronts[going_on], walks[going_on]


def align_together(device: Device, shapes: Shapes, pairs: Pairs, rules: Rules) -> None:
    """Align pairs whose buffers fit the device's memory together."""
    fronts, rows = np.zeros(len(shapes.numbers), dtype_of(Wavefront)), int(shapes.rows.sum())
    fronts["number"], fronts["rows"], fronts["spacing"] = shapes.numbers, shapes.rows, shapes.spacing
    fronts["edge_at"], fronts["ends_at"] = starts_of(shapes.rows), starts_of(shapes.teams)
    fronts["checkpoints_at"], fronts["band_rows"] = starts_of(shapes.checkpoint_words), shapes.band_rows
    tickets = tickets_for(0 * shapes.teams, shapes.teams)
    keeps_maxima = pairs.wants_second_best and rules.free == LOCAL
    buffers = PassBuffers(
        **pass_fields(device, fronts, tickets, rows),
        maxima=device.zeros(i32, rows * keeps_maxima),
        checkpoints=device.zeros(i64, int(shapes.checkpoint_words.sum())),
        ends=device.empty(TeamBest, len(tickets)),
        trace=device.empty(i32, 0),
        walks=device.empty(Traceback, len(fronts)),
    )
    first_pass = score_general_fronts if keeps_maxima or is_general(rules) else score_plain_fronts
    device.launch_teams(first_pass, len(tickets), buffers, pairs, rules)
    device.launch(choose_ends, len(fronts), buffers, pairs, rules)
    if pairs.traced:
        stop_if_cancelled(device, pairs)
        walk_back(device, shapes, fronts, buffers, pairs, rules)


def align_long_pairs(
    device: Device, numbers: Numbers, columns: Numbers, rows: Numbers, pairs: Pairs, rules: Rules, budget: int
) -> None:
    """Align the numbered pairs, as many at a time as the budget has room for."""
    shapes = shapes_of(numbers, columns, rows, rules.band, pairs.traced, budget)
    sizes = (
        shapes.trace_steps * STEP_BYTES + (shapes.checkpoint_words + rows) * EDGE_BYTES + rows * MAXIMUM_BYTES
    )
    for part in parts_within(sizes, budget):
        align_together(device, shapes.of(part), pairs, rules)
