"""Drawing charts as SVG. A page's charts take milliseconds, so that many samples do not wait for theirs."""

import math
from collections.abc import Callable, Iterable, Sequence
from html import escape
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 540, 250, 52, 18, 24, 38
TICKS, MOST_POINTS = 5, 1200
BAR_HEIGHT, LETTER_WIDTH, LONGEST_LABEL, VALUE_WIDTH = 20, 7, 28, 70
KINDS = "first", "second", "third"  # the page's style gives each its colour

Format = Callable[[float], str]


def plain(value: float) -> str:
    for size, letter in (1e9, " G"), (1e6, " M"), (1e3, " k"):
        if value >= size:
            return f"{value / size:.4g}{letter}"
    return f"{value:.4g}"


def percent(value: float) -> str:
    return f"{100 * value:.4g}%"


class Axis(NamedTuple):
    title: str = ""
    label: Format = plain
    reach: float = 0  # it goes at least so far
    marks: Sequence[tuple[float, str]] = ()  # in place of its ticks


class Series(NamedTuple):
    """A line through the points, with a break where y is NaN."""

    x: ArrayLike
    y: ArrayLike
    name: str = ""
    is_filled: bool = False
    has_dots: bool = False


def tick_step(most: float) -> float:
    power = 10.0 ** math.floor(math.log10(most / TICKS))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power * TICKS >= most * (1 - 1e-9))


def ticks_of(axis: Axis, most: float) -> Sequence[tuple[float, str]]:
    step = tick_step(most)
    return axis.marks or [
        (step * count, axis.label(step * count)) for count in range(int(most / step + 1e-9) + 1)
    ]


def text(x: float, y: float, words: str, anchor: str = "middle", kind: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" class="{kind}">{escape(words)}</text>'


def picture(height: int, parts: Iterable[str]) -> str:
    return f'<svg viewBox="0 0 {WIDTH} {height}" role="img">{"".join(parts)}</svg>'


def path_through(points: Iterable[tuple[float, float]], floor: float | None) -> str:
    """Return a path for each unbroken run of the points. It is closed along the floor, if there is one."""
    paths = []
    for is_gap, own in groupby(points, lambda point: math.isnan(point[1])):
        if not is_gap:
            run = list(own)
            run = [*run, run[-1]] if floor is None else [(run[0][0], floor), *run, (run[-1][0], floor)]
            paths.append("M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in run))
    return "".join(paths)


def line_chart(series: Sequence[Series], across: Axis, up: Axis) -> str:
    """Return a chart whose axes start at 0, or nothing if the series have no points."""
    lines = [(own, np.array(own.x, float), np.array(own.y, float)) for own in series]
    if not (lines := [(own, x, y) for own, x, y in lines if np.isfinite(y).any()]):
        return ""
    wide = max(across.reach, *(x[np.isfinite(y)].max() for _, x, y in lines)) or 1
    high = max(up.reach, *(np.nanmax(y) for _, _, y in lines)) or 1
    high, floor = math.ceil(high / tick_step(high) - 1e-9) * tick_step(high), HEIGHT - BOTTOM
    x_scale, y_scale = (WIDTH - LEFT - RIGHT) / wide, (floor - TOP) / high
    parts = [text(0, 12, up.title, "start"), text((LEFT + WIDTH - RIGHT) / 2, HEIGHT - 3, across.title)]
    for value, label in ticks_of(up, high):
        level = floor - value * y_scale
        parts += [
            f'<path class="grid" d="M{LEFT} {level:.1f}H{WIDTH - RIGHT}"/>',
            text(LEFT - 6, level + 4, label, "end"),
        ]
    for value, label in ticks_of(across, wide):
        place = LEFT + value * x_scale
        parts += [f'<path class="tick" d="M{place:.1f} {floor}v4"/>', text(place, floor + 17, label)]
    legend = WIDTH - RIGHT - sum(LETTER_WIDTH * len(own.name) + 12 for own, _, _ in lines)
    for (own, x, y), kind in zip(lines, KINDS, strict=False):
        step = len(x) // MOST_POINTS + 1
        points = np.column_stack([LEFT + x * x_scale, floor - y * y_scale])[::step].tolist()
        shape = path_through(points, floor if own.is_filled else None)
        legend += LETTER_WIDTH * len(own.name) + 12
        parts += [f'<path class="{kind} {"area" if own.is_filled else "line"}" d="{shape}"/>']
        parts += [
            f'<circle class="{kind} dot" cx="{x:.1f}" cy="{y:.1f}" r="3"/>' for x, y in points * own.has_dots
        ]
        parts += [text(legend, 12, own.name, "end", kind)] if own.name else []
    return picture(HEIGHT, parts)


def stairs(counts: ArrayLike) -> Series:
    """Return a histogram of whole numbers from 0 on. If they are too many, neighbours are averaged."""
    heights = np.array(counts, float)
    width = 2 * len(heights) // MOST_POINTS + 1
    heights = np.append(heights, np.zeros(-len(heights) % width)).reshape(-1, width).mean(1)
    edges = (width * np.arange(len(heights) + 1) - 0.5).clip(0)
    return Series(edges.repeat(2)[1:-1], heights.repeat(2), is_filled=True)


def shortened(name: str, longest: int = LONGEST_LABEL) -> str:
    return name if len(name) <= longest else f"{name[: longest - 1]}…"


def bar_chart(bars: Sequence[tuple[str, float]], label: Format, whole: float = 0) -> str:
    """Return named horizontal bars. One of the value `whole`, or else the longest, fills the width."""
    if not bars:
        return ""
    left = LETTER_WIDTH * max(len(shortened(name)) for name, _ in bars) + 14
    scale, parts = (WIDTH - left - VALUE_WIDTH) / (whole or max(value for _, value in bars) or 1), []
    for number, (name, value) in enumerate(bars):
        top = BAR_HEIGHT * number + 4
        parts += [
            text(left - 6, top + 12, shortened(name), "end"),
            f'<path class="first area" d="M{left} {top}h{value * scale:.1f}v{BAR_HEIGHT - 4}H{left}"/>',
            text(left + value * scale + 5, top + 12, label(value), "start"),
        ]
    return picture(BAR_HEIGHT * len(bars) + 6, parts)


def dot_strip(dots: Sequence[tuple[str, float, bool]], label: Format) -> str:
    """Return a dot for each named value along one axis. Those that stand out have another colour."""
    values = [value for _, value, _ in dots]
    low, high, parts = min(values), max(values), [f'<path class="tick" d="M{RIGHT} 50H{WIDTH - RIGHT}"/>']
    for number, (name, value, stands_out) in enumerate(dots):
        x = RIGHT + (WIDTH - 2 * RIGHT) * ((value - low) / (high - low) if high > low else 0.5)
        place = f'cx="{x:.1f}" cy="{8 + number * 13 % 35}" r="{4.5 if stands_out else 3}"'
        title = f"<title>{escape(name)}: {label(value)}</title>"
        parts.append(f'<circle class="{KINDS[stands_out]} dot" {place}>{title}</circle>')
    return picture(
        70, [*parts, text(RIGHT, 65, label(low), "start"), text(WIDTH - RIGHT, 65, label(high), "end")]
    )
