"""From a config's plots to what each figure holds: panels, numbers and notes. Nothing is drawn here.

A swept path is on an axis, or has a panel per value, or a figure per value. None is ever averaged over.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamlab.harness.presentation import SPEEDUP, Plot
from streamlab.harness.statistics import Estimate
from streamlab.report.study import UNSTEADY, Cell, Point, Row, Study, is_number, method
from streamlab.report.traces import EVENT_COLUMNS, Event, Trace, column_axis, events_of, trace_of
from streamlab.report.wording import TIMES, distinct, sentence, slug
from streamlab.units import split_size

MOST_PANELS = 12
TRACED = ("cdf", "series", "sequence")
PANEL_PER_ALGORITHM = ("heatmap", "sequence")


class Mark(NamedTuple):
    cell: Cell
    estimate: Estimate | None
    unsteady: bool
    beside: Estimate | None

    @property
    def is_drawn(self) -> bool:
        return self.estimate is not None and math.isfinite(self.estimate.value)


@dataclass
class Panel:
    title: str
    marks: list[Mark] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)


@dataclass
class Chart:
    study: Study
    plot: Plot
    """With its kind and its axes chosen."""
    name: str
    labels: list[str]
    points: list[Point]
    panels: list[Panel]
    columns: int | None
    """Set when the panels make a grid of two paths."""

    @property
    def metric(self) -> str:
        return (self.plot.of or self.study.headline) if self.plot.y == SPEEDUP else self.plot.y

    @property
    def marks(self) -> list[Mark]:
        return [mark for panel in self.panels for mark in panel.marks]

    @property
    def traces(self) -> list[Trace]:
        return [trace for panel in self.panels for trace in panel.traces]

    @property
    def events(self) -> list[Event]:
        return [event for panel in self.panels for event in panel.events]

    @property
    def is_empty(self) -> bool:
        return not self.traces and not self.events and not any(mark.is_drawn for mark in self.marks)

    @property
    def x_axis(self) -> tuple[str, str]:
        """The label, and the unit of a trace's axis."""
        plot = self.plot
        if plot.kind == "sequence":
            label, unit = "", ""
        elif plot.kind in TRACED:
            label, unit = ("Latency", "s") if plot.kind == "cdf" else column_axis(self.study, plot.x or "seconds")
        else:
            label, unit = self.study.path_name(plot.x) if plot.x else "", ""
        return label if plot.x_label is None else plot.x_label, unit

    @property
    def y_axis(self) -> tuple[str, str]:
        if self.plot.kind == "cdf":
            label, unit = "Cumulative share", "%"
        elif self.plot.kind == "sequence":
            label, unit = "Time (not to scale)", "s"
        elif self.plot.y == SPEEDUP:
            label, unit = self.study.speedup_name(self.metric), TIMES
        else:
            label, unit = column_axis(self.study, self.plot.y)
        return label if self.plot.y_label is None else self.plot.y_label, unit

    @property
    def notes(self) -> list[str]:
        study, plot = self.study, self.plot
        compared = [*self.labels, study.config.baseline] if plot.y == SPEEDUP else self.labels
        cells = [study.cells[point, label] for label in dict.fromkeys(compared) if label for point in self.points]
        fixed = [path for path in study.varying if len(study.values(path, self.points)) == 1]
        shown = {*fixed, plot.x, plot.rows, *(plot.panels or ())}
        given = [path for path in fixed if study.value(self.points[0], path) is not None]
        notes = [f"{study.point_text(self.points[0], given)}."] if given else []
        if tied := [study.path_name(path) for path in study.varying if path not in shown]:
            notes.append(f"Also changing along the axis: {', '.join(tied)}.")
        notes += self._method()
        if any(mark.unsteady for mark in self.marks):
            meaning = UNSTEADY if plot.y == SPEEDUP else UNSTEADY.partition(" (")[0]
            notes.append(f"{'Hollow' if plot.kind == 'line' else '†'}: {meaning}.")
        drawn = {each.cell for each in self.traces} | {mark.cell for mark in self.marks if mark.is_drawn}
        drawn |= {event.cell for event in self.events}
        blank = [study.name(c.label) for c in cells if c.counted and c not in drawn and c.label in self.labels]
        gaps = study.absences(cells) + [f"{name} has no finite value to draw" for name in dict.fromkeys(blank)]
        if gaps:
            crossed = plot.kind in ("line", "bar") and plot.x
            notes.append(sentence(f"Missing{' (×)' if crossed else ''}: {'; '.join(gaps)}"))
        return notes + study.caveats(cells)

    def _method(self) -> list[str]:
        if self.plot.kind == "cdf":
            return ["All repetitions pooled."]
        if self.plot.kind == "sequence":
            return ["The first repetition."]
        if self.plot.kind == "series":
            return [
                f"The repetition with the median {self.study.metric_name(self.study.headline, unit=False).lower()}."
            ]
        intervals = "error bars are 95% intervals"
        if self.plot.kind == "heatmap":
            intervals = "in ( ), the 95% interval includes 1" if self.plot.y == SPEEDUP else "intervals are in the data"
        return method((mark.estimate for mark in self.marks), intervals)

    def data(self) -> list[Row]:
        """Every number that is drawn."""

        def place(cell: Cell) -> Row:
            return {**dict(zip(self.study.paths, cell.point, strict=True)), "algorithm": cell.label}

        if self.plot.kind == "sequence":
            return [place(each.cell) | {name: getattr(each, name) for name in EVENT_COLUMNS} for each in self.events]
        if self.plot.kind in TRACED:
            x, y = ("seconds", "share") if self.plot.kind == "cdf" else (self.plot.x or "seconds", self.plot.y)
            return [
                place(each.cell) | {x: a, y: b} for each in self.traces for a, b in zip(each.xs, each.ys, strict=True)
            ]
        return [
            place(mark.cell)
            | {"status": mark.cell.status, "repetitions": mark.estimate.n if mark.estimate else 0}
            | estimate_columns(self.plot.y, mark.estimate)
            | (estimate_columns(self.plot.beside, mark.beside) if self.plot.beside else {})
            | ({"steady": not mark.unsteady if mark.estimate else None} if self.metric == "service_rate" else {})
            | {"notes": mark.cell.notes}
            for mark in self.marks
        ]


def estimate_columns(name: str, estimate: Estimate | None) -> Row:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate or (None,) * 3, strict=False))


def positions(values: list[Any]) -> list[float] | None:
    """Where swept values lie on an axis, or None if they have no common scale.

    >>> positions(["1kB", 2000]), positions([0, "1%"]), positions(["1%", "42MB"]), positions([True, False])
    ([1000.0, 2000], [0, 0.01], None, None)
    """
    try:
        read = [(value, None) if is_number(value) else split_size(str(value)) for value in values]
    except ValueError:
        return None
    kinds = {share for _, share in read}
    mixed = True in kinds and (False in kinds or any(share is None and number > 1 for number, share in read))
    return None if mixed else [number for number, _ in read]


def charts(study: Study, plots: list[Plot]) -> list[Chart]:
    """The figures of these plots or, given none, of the family's usual metrics. Some may be empty."""
    found = [chart for plot in plots for chart in _split(study, plot)] if plots else list(_usual(study))
    for chart, name in zip(found, distinct(chart.name for chart in found), strict=True):
        chart.name = name
    return found


def _usual(study: Study) -> Iterator[Chart]:
    """Against the first swept path, then against others until every point of a list of grids has been shown."""
    for metric in study.stored.usual_plots:
        unseen = set(study.points)
        for x in [*study.varying, None]:
            for chart in _split(study, Plot(x=x, y=metric), unseen, singly=x is None):
                unseen -= set(chart.points)
                if not chart.is_empty:
                    yield chart


def _split(study: Study, plot: Plot, unseen: set[Point] | None = None, *, singly: bool = False) -> list[Chart]:
    points = study.select(plot.where)
    plot = plot.model_copy(update={"kind": "bar"}) if singly else _with_axes(study, plot, points)
    axes = [] if plot.kind in TRACED else [path for path in (plot.x, plot.rows) if path]
    others = [path for path in study.paths if path not in axes]
    slices = list(study.group(points, others).values())
    whole = [each for each in slices if all(len(study.values(path, each)) > 1 for path in axes)]
    if plot.kind == "bar" and plot.panels and len(study.group(points, [*axes, *plot.panels])) == len(points):
        pass  # every point has a place, if only as the one group of its panel
    elif whole:
        slices = whole  # in a list of grids, the others' points lie off these axes
    elif len(study.group(points, axes)) == len(points) > 1 and not plot.panels:
        slices, others = [points], []  # the other paths change in step with the axis
    slices = [each for each in slices if unseen is None or unseen.intersection(each)]
    points = [point for each in slices for point in each]
    others = [path for path in others if len(study.values(path, points)) > 1]
    panels = plot.panels
    if panels is None:
        fitting = (others[:count] for count in (2, 1) if len(study.group(points, others[:count])) <= MOST_PANELS)
        panels = [] if plot.kind in PANEL_PER_ALGORITHM else next(fitting, [])
    plot = plot.model_copy(update={"panels": panels})
    apart = [path for path in others if path not in panels]
    fixed = {"cdf": "latency-cdf", "sequence": "sequence"}
    subject = fixed.get(plot.kind or "") or "-".join(filter(None, [plot.y, plot.of]))
    axis_names = ["over-time"] if plot.kind == "series" else [path.rpartition(".")[2] for path in axes]
    stem = slug(plot.name or "-".join([subject, *axis_names]))
    return [
        _chart(study, plot, "-".join([stem, *(slug(str(value)) for value in values)])[:150], group)
        for values, group in study.group(points, apart).items()
    ]


def _with_axes(study: Study, plot: Plot, points: list[Point]) -> Plot:
    if plot.kind in TRACED:
        return plot
    taken = {plot.x, plot.rows, *(plot.panels or ())}
    free = (path for path in study.paths if path not in taken and len(study.values(path, points)) > 1)
    x = plot.x or next(free, None)
    rows = (plot.rows or next(free, None)) if plot.kind == "heatmap" else None
    values = study.values(x, points) if x else []
    kind = plot.kind or ("line" if len(values) > 1 and positions(values) else "bar")
    if x is None or (kind == "heatmap" and rows is None):
        kind, rows = "bar", None
    return plot.model_copy(update={"kind": kind, "x": x, "rows": rows})


def _chart(study: Study, plot: Plot, name: str, points: list[Point]) -> Chart:
    labels = plot.algorithms or [a for a in study.labels if plot.y != SPEEDUP or a != study.config.baseline]
    chart = Chart(study, plot, name, list(dict.fromkeys(labels)), points, [], None)
    paths = plot.panels or []
    groups = study.group(points, paths)
    ranks = [_ranked(study.values(path, points)) for path in paths]
    if len(paths) == 2 and len(groups) == len(ranks[0]) * len(ranks[1]):
        chart.columns = len(ranks[0])
    for values in sorted(groups, key=lambda values: [r.index(v) for r, v in zip(ranks, values, strict=True)][::-1]):
        title = study.panel_title(groups[values][0], paths)
        singly = plot.kind in PANEL_PER_ALGORITHM
        for some in [[label] for label in chart.labels] if singly else [chart.labels]:
            cells = [study.cells[point, label] for label in some for point in groups[values]]
            panel = Panel(", ".join(filter(None, [study.name(some[0]), title])) if singly else title)
            if plot.kind == "sequence":
                panel.events = [event for cell in cells for event in events_of(study, plot, cell)]
            elif plot.kind in TRACED:
                panel.traces = [trace for cell in cells if (trace := trace_of(study, plot, cell))]
            else:
                panel.marks = [_mark(chart, cell) for cell in cells]
            chart.panels.append(panel)
    return chart


def _ranked(values: list[Any]) -> list[Any]:
    """In order of size, or else as the sweep has them."""
    places = positions(values)
    return sorted(values, key=dict(zip(values, places, strict=True)).__getitem__) if places else values


def axis_values(chart: Chart, path: str) -> list[Any]:
    return _ranked(chart.study.values(path, chart.points))


def categories(chart: Chart) -> list[list[Any]]:
    """For each panel of bars, the values of `x` that the sweep has there."""
    path = chart.plot.x
    points = ([mark.cell.point for mark in panel.marks] for panel in chart.panels)
    order = axis_values(chart, path) if path else []
    return [sorted(chart.study.values(path, each), key=order.index) for each in points if path]


def _mark(chart: Chart, cell: Cell) -> Mark:
    study, plot = chart.study, chart.plot
    if plot.y == SPEEDUP:
        return Mark(cell, study.speedup(cell, chart.metric), study.speedup_is_unsteady(cell, chart.metric), None)
    return Mark(cell, cell.estimate(plot.y), cell.unsteady(plot.y), cell.estimate(plot.beside) if plot.beside else None)
