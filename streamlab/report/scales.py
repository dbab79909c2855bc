"""Axes: linear or logarithmic, their limits, and ticks that carry units and do not collide."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib import rcParams
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedLocator, MaxNLocator, NullFormatter

from streamlab.report.wording import TIMES, quantity

LOG_SPAN = 40
"""Values further apart than this get a logarithmic axis, unless the plot says otherwise."""


class Scale(NamedTuple):
    low: float
    high: float
    log: bool
    ticks: dict[float, str]
    linear_below: float | None = None
    """Set on a logarithmic axis that must also show zero."""
    minor_ticks: tuple[float, ...] = ()

    def fraction(self, value: float) -> float:
        """How far along the axis a value lies."""

        def place(number: float) -> float:
            if self.linear_below:
                return math.asinh(number / self.linear_below)
            return math.log(number) if self.log else number

        return (place(value) - place(self.low)) / (place(self.high) - place(self.low))

    def value(self, fraction: float) -> float:
        """The inverse of `fraction`."""
        if width := self.linear_below:
            low, high = math.asinh(self.low / width), math.asinh(self.high / width)
            return width * math.sinh(low + fraction * (high - low))
        if self.log:
            return self.low * (self.high / self.low) ** fraction
        return self.low + fraction * (self.high - self.low)

    def apply(self, axis: Axis, inches: float | None = None) -> None:
        """Given a horizontal axis's length, labels that would collide are left out. A lone one goes a line lower."""
        kind = {"value": "asinh", "linear_width": self.linear_below} if self.linear_below else {"value": "log"}
        if self.log:
            getattr(axis.axes, f"set_{axis.axis_name}scale")(**kind)  # type: ignore[attr-defined]
        labels, edge = [], -math.inf
        for value, text in sorted(self.ticks.items()):
            middle, half = self.fraction(value) * (inches or 0), text_inches(f"{text} ") / 2
            fits = inches is None or middle - half >= edge
            labels.append(text if fits else "")
            edge = middle + half if fits else edge
        if labels.count("") == 1:
            labels = [label or f"\n{self.ticks[at]}" for label, at in zip(labels, sorted(self.ticks), strict=True)]
        axis.set_ticks(sorted(self.ticks), labels)
        axis.set_minor_locator(FixedLocator(self.minor_ticks))
        axis.set_minor_formatter(NullFormatter())
        getattr(axis.axes, f"set_{axis.axis_name}lim")(self.low, self.high)  # type: ignore[attr-defined]


def text_inches(text: str, points: float | None = None) -> float:
    """The width of text in the current style; by default, of a tick's label."""
    font = FontProperties(size=points or rcParams["xtick.labelsize"])
    return max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n")) / 72


def measured_scale(
    values: Iterable[float | None], unit: str, log: bool | None, *, bars: bool = False, room: float = 0.05
) -> Scale:
    """A linear axis starts at zero, but for lines of ratios, which are about their distance from 1."""
    finite = [value for value in values if value is not None and math.isfinite(value)] + [1.0] * (unit == TIMES)
    low, high = min(finite, default=0), max(finite, default=1)
    least = min((abs(value) for value in finite if value), default=0)
    if log is None:
        log = low > 0 and high / low > LOG_SPAN
    if log and low > 0:
        margin = max(high / low, 1.2)
        low, high = low / (3 if bars else margin**0.05), high * (margin * (3 if bars else 1)) ** room
        minor = _multiples(low, high, range(1, 10) if high / low < 1e5 else [1])
        return _labelled(Scale(low, high, True, {}, None, tuple(minor)), _log_ticks(low, high), unit)
    if log and least and low == 0:
        linear = 10 ** math.floor(math.log10(least))
        high *= (10 * high / linear) ** room
        return _labelled(Scale(0, high, True, {}, linear / 2), [0, *_log_ticks(linear, high, decades=True)], unit)
    if unit == TIMES and not bars:
        margin = max(high - low, 0.05) * 0.08
        low, high = max(low - margin, 0), high + margin
    else:
        low, high = min(low, 0) * (1 + room), max(high, 0) * (1 + room) or float(low >= 0)
    whole = unit in ("", "B") and all(value == int(value) for value in finite)
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=2 if whole else 3).tick_values(low, high)
    return _labelled(Scale(low, high, False, {}), ticks, unit)


def swept_scale(ticks: dict[float, str], log: bool | None) -> Scale:
    """An axis with a tick at each swept value, logarithmic where that spaces them more evenly."""
    places = sorted(ticks)
    low, high = places[0], places[-1]
    if low == high:
        return Scale(low - 1, high + 1, False, ticks)
    linear = Scale(low - (high - low) * 0.05, high + (high - low) * 0.05, False, ticks)
    if low < 0 or log is False:
        return linear
    if low == 0:
        width = places[1] / 2
        reach = math.asinh(high / width)
        bent = Scale(width * math.sinh(-0.05 * reach), width * math.sinh(1.05 * reach), True, ticks, width)
    else:
        bent = Scale(low / (high / low) ** 0.05, high * (high / low) ** 0.05, True, ticks)

    def closest(scale: Scale) -> float:
        return min(scale.fraction(right) - scale.fraction(left) for left, right in pairwise(places))

    return bent if log or closest(bent) > (1.4 if low else 4) * closest(linear) else linear


def _multiples(low: float, high: float, steps: Sequence[int]) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    return [tick for power in powers for step in steps if low <= (tick := step * 10.0**power) <= high]


def _log_ticks(low: float, high: float, *, decades: bool = False) -> list[float]:
    for steps in [(1,)] if decades else [(1,), (1, 3), (1, 2, 5)]:
        ticks = _multiples(low, high, steps)
        if len(ticks) >= 3 + (len(steps) == 2) or decades:
            return ticks[:: math.ceil(len(ticks) / 7) or 1]
    return list(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high))


def _labelled(scale: Scale, ticks: Iterable[float] | np.ndarray, unit: str) -> Scale:
    within = [float(tick) for tick in ticks if scale.low <= tick <= scale.high]
    return scale._replace(ticks={tick: quantity(tick, unit, digits=6, trim=True) if tick else "0" for tick in within})
