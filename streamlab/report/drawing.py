"""Each kind of figure, drawn into the axes of its panels. Every function gives the entries of its legend."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.transforms import offset_copy

from streamlab.harness.presentation import SPEEDUP
from streamlab.harness.statistics import Estimate
from streamlab.report.charts import Chart, Mark, axis_values, categories, positions
from streamlab.report.looks import Look
from streamlab.report.scales import Scale, measured_scale, swept_scale, text_inches
from streamlab.report.sequences import sequence
from streamlab.report.style import GREY, INK
from streamlab.report.traces import Trace
from streamlab.report.wording import quantity, wrapped

Legend = list[tuple[Artist, str]]
_BESIDE_DASHES = (1, 1.4)
_HIDDEN_WITHIN = 0.018
"""Of a panel's height: about half a marker."""


def lines(chart: Chart, grid: list[Axes], inches: float) -> Legend:
    study, path = chart.study, chart.plot.x or ""
    values = axis_values(chart, path)
    numbers = positions(values)
    place = dict(zip(values, numbers or range(len(values)), strict=True))
    ticks = {place[value]: study.value_text(value) for value in values}
    across, up = swept_scale(ticks, chart.plot.log_x if numbers else False), _value_scale(chart)
    for axes, panel in zip(grid, chart.panels, strict=True):
        _frame(chart, axes, across, up, inches)
        gaps = defaultdict(list)
        spots = _side_by_side({m: place[study.value(m.cell.point, path)] for m in panel.marks}, across, up, inches)
        for label in chart.labels:
            marks = [mark for mark in panel.marks if mark.cell.label == label]
            marks.sort(key=lambda mark: place[study.value(mark.cell.point, path)])
            xs = np.array([place[study.value(mark.cell.point, path)] for mark in marks], float)
            ys, its = np.array([_height(mark.estimate) for mark in marks]), _look(chart, label)
            axes.plot(xs, ys, **_line(its), markevery=[], clip_on=False, zorder=3)
            marked, hollow = np.array([spots[mark] for mark in marks]), np.array([mark.unsteady for mark in marks])
            for some, face in ((~hollow, its.color), (hollow, "white")):
                if some.any():
                    marker: dict[str, Any] = {"marker": its.marker, "color": its.color, "mfc": face}
                    axes.plot(marked[some], ys[some], ls="", **marker, clip_on=False, zorder=3.5)
            if chart.plot.beside:
                axes.plot(xs, [_height(mark.beside) for mark in marks], **_beside_line(its.color))
            _error_bars(axes, list(marked), marks, up, its.color)
            for x in xs[np.isnan(ys)]:
                gaps[x].append(its.color)
        for x, colors in gaps.items():
            _crosses(axes, x, colors)
    legend: Legend = [(Line2D([], [], **_line(_look(chart, a))), study.name(a)) for a in chart.labels]
    return legend + _beside_entry(chart, Line2D([], [], **_beside_line(GREY)))


def _side_by_side(places: dict[Mark, float], across: Scale, up: Scale, inches: float) -> dict[Mark, float]:
    """Where markers go along the axis: those that would hide one another stand side by side. Lines stay true."""
    heights = {mark: up.fraction(max(_height(mark.estimate), up.low)) for mark in places if mark.is_drawn}
    piles: list[list[Mark]] = []
    for mark in sorted(heights, key=lambda mark: (places[mark], heights[mark])):
        top = piles[-1][-1] if piles else None
        if top and places[top] == places[mark] and heights[mark] - heights[top] < _HIDDEN_WITHIN:
            piles[-1].append(mark)
        else:
            piles.append([mark])
    ticks = sorted({across.fraction(x) for x in places.values()})
    widest = min([0.08, *(0.4 * (right - left) for left, right in pairwise(ticks))])
    spots = dict(places)
    for pile in (pile for pile in piles if len(pile) > 1):
        step = min(0.9 * rcParams["lines.markersize"] / 72 / inches, widest / (len(pile) - 1))
        for number, mark in enumerate(sorted(pile, key=lambda mark: mark.cell.label)):
            spots[mark] = across.value(across.fraction(places[mark]) + (number - (len(pile) - 1) / 2) * step)
    return spots


def bars(chart: Chart, grid: list[Axes], inches: float) -> Legend:
    if not chart.plot.x:
        return _named_bars(chart, grid, inches)
    study, path = chart.study, chart.plot.x
    groups, width = categories(chart), 0.8 / len(chart.labels)
    most, up = max(map(len, groups)), _value_scale(chart, bars=True, room=0.1)
    for axes, panel, values in zip(grid, chart.panels, groups, strict=True):
        ticks = {float(i): wrapped(study.value_text(v), inches / most, text_inches) for i, v in enumerate(values)}
        margin = 0.55 + (most - len(values)) / 2  # so that bars are as wide in every panel
        _frame(chart, axes, Scale(-margin, len(values) - 1 + margin, False, ticks), up, None)
        axes.tick_params(axis="x", length=0)
        _slant_crowded(axes, list(ticks.values()), inches * len(values) / most)
        for number, label in enumerate(chart.labels):
            marks, its = [mark for mark in panel.marks if mark.cell.label == label], _look(chart, label)
            xs = np.array([values.index(study.value(m.cell.point, path)) for m in marks]) - 0.4 + (number + 0.5) * width
            ys, base = np.array([_height(mark.estimate) for mark in marks]), max(up.low, 0)
            axes.bar(xs[~np.isnan(ys)], ys[~np.isnan(ys)] - base, width * 0.92, base, **_fill(its))
            if chart.plot.beside:
                axes.plot(xs, [_height(mark.beside) for mark in marks], **_beside_marker())
            _error_bars(axes, list(xs), marks, up, INK)
            for x, y, mark in zip(xs, ys, marks, strict=True):
                if not mark.is_drawn:
                    _crosses(axes, x, [its.color])
                elif mark.unsteady or y == 0:
                    text = "0" * bool(y == 0) + "†" * mark.unsteady
                    axes.annotate(text, (x, _reach(mark, up)), (0, 2), textcoords="offset points", ha="center")
    legend: Legend = [(Patch(**_fill(_look(chart, label))), study.name(label)) for label in chart.labels]
    return legend + _beside_entry(chart, Line2D([], [], **_beside_marker()))


def _named_bars(chart: Chart, grid: list[Axes], inches: float) -> Legend:
    """With nothing swept, the bars lie on their sides, each with its name and its value."""
    names = {float(-i): wrapped(chart.study.name(a), inches / 2, text_inches) for i, a in enumerate(chart.labels)}
    along = _value_scale(chart, bars=True, room=0.6 if chart.plot.beside else 0.28)
    for axes, panel in zip(grid, chart.panels, strict=True):
        along.apply(axes.xaxis, inches * 0.7)
        Scale(0.4 - len(names), 0.6, False, names).apply(axes.yaxis)
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x")
        if chart.plot.y == SPEEDUP:
            axes.axvline(1, color=GREY, linewidth=rcParams["axes.linewidth"] * 1.5)
        base = max(along.low, 0)
        for y, mark in zip(names, panel.marks, strict=True):
            end, text = base, _status(mark)
            if mark.estimate and mark.is_drawn:
                axes.barh(y, mark.estimate.value - base, 0.68, base, **_fill(_look(chart, mark.cell.label)))
                end, text = _reach(mark, along), quantity(mark.estimate.value, chart.y_axis[1]) + "†" * mark.unsteady
                if mark.beside:
                    axes.plot(_height(mark.beside), y, **_beside_marker())
                    text += f" (◊ {quantity(mark.beside.value, chart.y_axis[1])})"
            size = rcParams["xtick.labelsize"]
            axes.annotate(text, (end, y), (size / 2, 0), textcoords="offset points", va="center", size=size)
        _error_bars(axes, list(names), panel.marks, along, INK, sideways=True)
    return _beside_entry(chart, Line2D([], [], **_beside_marker()))


def traces(chart: Chart, grid: list[Axes], inches: float) -> Legend:
    plot, is_cdf = chart.plot, chart.plot.kind == "cdf"
    xs, ys = [x for each in chart.traces for x in each.xs], [y for each in chart.traces for y in each.ys]
    across = measured_scale(xs, chart.x_axis[1], is_cdf if plot.log_x is None else plot.log_x, room=0.02)
    up = measured_scale(ys, chart.y_axis[1], bool(plot.log_y), room=0.03)
    for axes, panel in zip(grid, chart.panels, strict=True):
        _frame(chart, axes, across, up, inches)
        for number, trace in enumerate(panel.traces):
            xs, ys = _climb(trace, across) if is_cdf else (trace.xs, trace.ys)
            shares = (np.arange(4) + (number + 0.5) / len(panel.traces)) / 4  # staggered, so that none hides another
            marked = np.searchsorted(ys, shares) if is_cdf else (shares * len(xs)).astype(int)
            axes.plot(xs, ys, **_line(_look(chart, trace.cell.label)), markevery=marked.tolist())
    drawn = {trace.cell.label for trace in chart.traces}
    return [(Line2D([], [], **_line(_look(chart, a))), chart.study.name(a)) for a in chart.labels if a in drawn]


def heatmap(chart: Chart, grid: list[Axes], inches: float) -> Legend:
    study, paths, (label, unit) = chart.study, (chart.plot.x or "", chart.plot.rows or ""), chart.y_axis
    columns, rows = (axis_values(chart, path) for path in paths)
    heights = [_height(mark.estimate) for mark in chart.marks if mark.is_drawn]
    if chart.plot.y == SPEEDUP:  # white is no change, and twice as fast is as dark as twice as slow
        reach = max(1.1, *(max(height, 1 / height) for height in heights if height > 0))
        scale, colors = measured_scale([1 / reach, reach], unit, True), colormaps["RdBu"]
    else:
        scale, colors = measured_scale(heights, unit, chart.plot.log_y), colormaps["viridis"]
    log = scale.log and not scale.linear_below
    norm = LogNorm(scale.low, scale.high, clip=True) if log else Normalize(scale.low, scale.high)
    inches *= 0.85
    for axes, panel in zip(grid, chart.panels, strict=True):
        for axis, values in ((axes.xaxis, columns), (axes.yaxis, rows)):
            ticks = {float(i): study.value_text(value) for i, value in enumerate(values)}
            Scale(-0.5, len(values) - 0.5, False, ticks).apply(axis)
        _slant_crowded(axes, [study.value_text(value) for value in columns], inches)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        texts = [_cell_text(chart, mark) for mark in panel.marks]
        size = rcParams["xtick.labelsize"] * min(1, 0.9 * inches / len(columns) / max(map(text_inches, texts)))
        for mark, text in zip(panel.marks, texts, strict=True):
            x, y = (
                columns.index(study.value(mark.cell.point, paths[0])),
                rows.index(study.value(mark.cell.point, paths[1])),
            )
            color = colors(norm(max(_height(mark.estimate), scale.low))) if mark.is_drawn else (0.9, 0.9, 0.9, 1)
            hatch = {} if mark.is_drawn else {"hatch": "////"}
            axes.add_artist(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=color, edgecolor="white", **hatch))  # type: ignore[arg-type]
            if size >= 0.65 * rcParams["xtick.labelsize"] or mark.unsteady:
                ink = INK if np.dot(color[:3], (0.3, 0.59, 0.11)) > 0.5 else "white"
                axes.text(x, y, text, ha="center", va="center", size=size, color=ink, in_layout=False)
    bar = grid[0].figure.colorbar(ScalarMappable(norm, colors), ax=grid, aspect=22, pad=0.02, label=label)
    bar.set_ticks(list(scale.ticks), labels=list(scale.ticks.values()))
    bar.minorticks_off()
    bar.ax.spines[:].set_visible(False)
    return []


KINDS: dict[str | None, Callable[[Chart, list[Axes], float], Legend]] = {
    "line": lines,
    "bar": bars,
    "cdf": traces,
    "series": traces,
    "heatmap": heatmap,
    "sequence": sequence,
}


def _climb(trace: Trace, scale: Scale) -> tuple[list[float], list[float]]:
    """A distribution's curve: smooth through neighbouring bins, and level across a stretch that has no values."""
    corners = [(trace.xs[0], 0.0)]
    for x, y in zip(trace.xs, trace.ys, strict=True):
        if scale.fraction(x) - scale.fraction(corners[-1][0]) > 0.02:
            corners.append((x, corners[-1][1]))
        corners.append((x, y))
    return [x for x, _ in corners], [y for _, y in corners]


def _cell_text(chart: Chart, mark: Mark) -> str:
    if (found := mark.estimate) is None:
        return _status(mark)
    text = quantity(found.value, chart.y_axis[1]) + "†" * mark.unsteady
    unsure = chart.plot.y == SPEEDUP and found.low is not None and found.low <= 1 <= (found.high or 0)
    return f"({text})" if unsure else text


def _status(mark: Mark) -> str:
    return "∞" if mark.estimate else {"ok": "no value", "missing": "not run"}.get(mark.cell.status, mark.cell.status)


def _look(chart: Chart, label: str) -> Look:
    return chart.study.looks[label]


def _line(its: Look) -> dict[str, Any]:
    return {"color": its.color, "marker": its.marker, "linestyle": (0, its.dashes) if its.dashes else "-"}


def _fill(its: Look) -> dict[str, Any]:
    return {"facecolor": its.color, "hatch": its.hatch, "edgecolor": "white", "linewidth": 0}


def _beside_line(color: str) -> dict[str, Any]:
    width = 0.75 * rcParams["lines.linewidth"]
    return {"color": color, "linestyle": (0, _BESIDE_DASHES), "linewidth": width, "marker": "_"}


def _beside_marker() -> dict[str, Any]:
    return {"color": INK, "linestyle": "none", "marker": "d", "markerfacecolor": "white", "zorder": 4}


def _beside_entry(chart: Chart, handle: Artist) -> Legend:
    return [(handle, chart.study.metric_name(chart.plot.beside, unit=False))] if chart.plot.beside else []


def _height(estimate: Estimate | None) -> float:
    return estimate.value if estimate and math.isfinite(estimate.value) else math.nan


def _reach(mark: Mark, scale: Scale) -> float:
    """The far end of all that is drawn for a mark."""
    ends = [_height(mark.estimate), mark.estimate and mark.estimate.high, mark.beside and mark.beside.value]
    return min(max(end for end in ends if isinstance(end, int | float)), scale.high)


def _value_scale(chart: Chart, **options: Any) -> Scale:
    def drawn() -> Iterator[float | None]:
        for mark in chart.marks:
            yield from mark.estimate[:3] if mark.estimate else ()
            yield _height(mark.beside)

    sideways = chart.plot.kind == "bar" and not chart.plot.x and chart.plot.log_y is None
    return measured_scale(drawn(), chart.y_axis[1], chart.plot.log_x if sideways else chart.plot.log_y, **options)


def _frame(chart: Chart, axes: Axes, across: Scale, up: Scale, inches: float | None) -> None:
    across.apply(axes.xaxis, inches)
    up.apply(axes.yaxis)
    axes.grid(axis="both" if chart.plot.kind == "cdf" else "y")
    if chart.plot.y == SPEEDUP:
        axes.axhline(1, color=GREY, linewidth=rcParams["axes.linewidth"] * 1.5)


def _slant_crowded(axes: Axes, texts: list[str], inches: float) -> None:
    if max(map(text_inches, texts)) > 1.05 * inches / len(texts):
        axes.tick_params(axis="x", labelrotation=40, labelrotation_mode="xtick")


def _error_bars(
    axes: Axes, places: list[float], marks: list[Mark], scale: Scale, color: str, *, sideways: bool = False
) -> None:
    along: list[float] = []
    ends: list[float] = []
    for place, mark in zip(places, marks, strict=True):
        if mark.is_drawn and (found := mark.estimate) and found.low is not None and found.high is not None:
            along += [place, place, math.nan]
            ends += [found.low, min(found.high, scale.high), math.nan]
    width = 1.2 * rcParams["axes.linewidth"]
    xs, ys, cap = (ends, along, "|") if sideways else (along, ends, "_")
    if color == INK:  # on a bar, which may be dark
        axes.plot(xs, ys, marker=cap, color="white", linewidth=2.2 * width, markeredgewidth=2.2 * width, zorder=2.4)
    axes.plot(xs, ys, marker=cap, color=color, linewidth=width, markeredgewidth=width, zorder=2.5)


def _crosses(axes: Axes, x: float, colors: list[str]) -> None:
    """Marks a missing point on the axis itself, where it cannot be taken for a value."""
    size = 1.2 * rcParams["lines.markersize"]
    for number, color in enumerate(colors):
        shift = (number - (len(colors) - 1) / 2) * size
        beside = offset_copy(axes.get_xaxis_transform(), axes.get_figure(root=True), shift, 0, "points")
        axes.plot(x, 0, "x", color=color, markersize=size, mew=size / 4, transform=beside, clip_on=False, zorder=4)
