"""The geometry of the console's charts.

Every position is a percentage of the plot, so one drawing fits any width while its labels keep
their size. `templates/charts.html` turns these records into SVG.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Literal

Tone = Literal["accent", "trial", "neutral", "faint"]
MarkKind = Literal["release", "model", "withdrawal"]

_DAY = 86_400
_TIME_STEPS = (1, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, _DAY)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[tuple[float, str]] = ()

    def at(self, value: float) -> float:
        """How far along the axis a value lies, in percent; values beyond an end sit on it."""
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 2)


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    label: str = ""
    margin: float = 0.0
    era: int = 0
    """A line joins only points of one era."""
    tag: str = ""
    """Written beside it."""


@dataclass(frozen=True)
class Series:
    name: str
    tone: Tone
    shape: Literal["line", "steps", "dots"]
    points: Sequence[Point]


@dataclass(frozen=True)
class Mark:
    """Something that happened at one place on the horizontal axis."""

    x: float
    label: str
    kind: MarkKind


@dataclass(frozen=True)
class Chart:
    description: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    marks: Sequence[Mark] = ()

    def line(self, points: Sequence[Point], *, steps: bool = False) -> str:
        corners = [(point.x, point.y) for point in points]
        return self._polyline(list(_steps(corners)) if steps else corners)

    def band(self, points: Sequence[Point]) -> str:
        """The outline of the points' margins: along the top, then back along the bottom."""
        top = [(point.x, point.y + point.margin) for point in points]
        bottom = [(point.x, point.y - point.margin) for point in reversed(points)]
        return self._polyline(top + bottom)

    def _polyline(self, corners: Sequence[tuple[float, float]]) -> str:
        return " ".join(f"{self.x.at(x):g},{100 - self.y.at(y):g}" for x, y in corners)


def _steps(corners: Sequence[tuple[float, float]]) -> Iterator[tuple[float, float]]:
    yield from corners[:1]
    for (_, level), (x, y) in pairwise(corners):
        yield from ((x, level), (x, y))


def number_axis(low: float, high: float, label: Callable[[float], str], least: float) -> Axis:
    """An axis that covers the range, with ticks at 1, 2 or 5 times a power of ten.

    `least` is the smallest step that `label` can tell apart.
    """
    rough = max((high - low) / 5, least)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    ticks = [(index * step, label(index * step)) for index in range(first, last + 1)]
    return Axis(first * step, last * step, ticks)


def outcome_axis(values: Sequence[float]) -> Axis:
    """Spans at least a fifth of [0, 1], so that noise in a flat series does not look like news."""
    low, high = max(min(values) - 0.1, 0), min(max(values) + 0.1, 1)
    return number_axis(min(low, 0.8), max(high, 0.2), "{:.1f}".format, least=0.1)


def time_step(span: float, parts: int) -> int:
    """The shortest round number of seconds that cuts the span into at most so many parts."""
    rough = span / parts
    return next((step for step in _TIME_STEPS if step >= rough), math.ceil(rough / _DAY) * _DAY)


def time_axis(start: float, end: float) -> Axis:
    end = max(end, start + 1)
    step = time_step(end - start, parts=6)
    times = range(math.ceil(start / step) * step, math.floor(end) + 1, step)
    return Axis(start, end, [(time, _time_label(time, step)) for time in times])


def _time_label(time: int, step: int) -> str:
    moment = datetime.fromtimestamp(time, UTC)
    if time % _DAY == 0:
        return f"{moment:%b} {moment.day}"
    return f"{moment:%H:%M:%S}" if step < 60 else f"{moment:%H:%M}"
