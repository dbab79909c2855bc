"""The parts of a config that say what to draw and what to conclude. No trial depends on them."""

import json
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from streamlab.errors import suggest
from streamlab.harness.contracts import Metric
from streamlab.harness.document import Place
from streamlab.harness.fields import Misplaced, Model, Names, Number
from streamlab.units import split_size

SPEEDUP = "speedup"
TIMELINE_METRICS = ("service_rate", "rows_in", "state_bytes")

StyleName = Literal["acm", "ieee", "slides"]
Format = Literal["pdf", "svg", "png"]
Inches = Annotated[Number, Field(ge=1, le=20)]
Where = dict[str, Any]
Problem = tuple[Place, str]
"""The keys that lead to a mistake in the config, and its cause and remedy."""


def value_key(value: Any) -> Hashable:
    """What is equal for two spellings of one swept value.

    >>> value_key("42MB") == value_key(42e6), value_key("1%") == value_key(0.01), value_key(True) == value_key(1)
    (True, True, False)
    """
    if isinstance(value, str) and value.startswith(("[", "{")):  # as trials.csv holds a list or a mapping
        with suppress(ValueError):
            value = json.loads(value)
    if value is None or isinstance(value, bool | list | dict):
        return json.dumps(value, sort_keys=True)
    try:
        number = value if isinstance(value, int | float) else split_size(value)[0]
    except ValueError:
        return " ".join(str(value).split())  # trials.csv holds text on one line
    return float(f"{number:.14g}")


def choices(wanted: Any) -> list[Any]:
    """The values that one entry of a `where` allows."""
    return wanted if isinstance(wanted, list) else [wanted]


class Plot(Model):
    """A figure. Swept paths that it neither shows nor fixes become panels, then separate figures."""

    kind: Literal["line", "bar", "cdf", "series", "heatmap", "sequence"] | None = None
    """Left out: lines if `x` is numeric, and otherwise bars."""
    name: str | None = None
    """The start of the files' names."""
    x: str | None = None
    """A swept path, the first unless set. For `series`, a column of the series."""
    y: str = "service_rate"
    """A metric, or `speedup` over the baseline. For `heatmap` it is the colour."""
    of: str | None = None
    """With `y: speedup`, the metric that is compared; the family's main one unless set."""
    beside: str | None = None
    """A second metric in the same unit, such as a prediction, drawn with `y`."""
    rows: str | None = None
    """For `heatmap`, the swept path up the side."""
    series: str | None = None
    """For `series`, `cdf` and `sequence`, the trials' table: `timeline`, `latency` and `messages` unless set."""
    panels: Names | None = Field(default=None, max_length=2)
    """One or two swept paths that get a panel per value. An empty list gives a figure per value."""
    where: Where = Field(default={})
    """Keeps the points at which each swept path has this value, or one of these."""
    algorithms: Names | None = Field(default=None, min_length=1)
    """The labels to draw, in this order."""
    log_x: bool | None = None
    """Left out: chosen from the values."""
    log_y: bool | None = None
    """Left out: chosen from the values."""
    title: str | None = None
    x_label: str | None = None
    y_label: str | None = None
    size: Literal["column", "page"] | tuple[Inches, Inches] | None = None
    """`column`, `page`, or [width, height] in inches."""

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        kinds = {
            "rows": ("heatmap",),
            "series": ("series", "cdf", "sequence"),
            "beside": (None, "line", "bar"),
            "x": (None, "line", "bar", "series", "heatmap"),
        }
        for key, allowed in kinds.items():
            if getattr(self, key) is not None and self.kind not in allowed:
                raise ValueError(f"'{key}' is only for plots of kind {', '.join(filter(None, allowed))}")
        if self.kind == "cdf" and self.y != "service_rate":
            raise ValueError("a cdf draws the trials' latency, and takes no 'y'")
        if self.kind == "sequence" and self.y != "service_rate":
            raise ValueError("a sequence draws the trials' messages, and takes no 'y'")
        if self.of and self.y != SPEEDUP:
            raise ValueError("'of' goes with 'y: speedup'")
        if self.beside and self.y == SPEEDUP:
            raise ValueError("'beside' goes with a metric, not with 'y: speedup'")
        return self


class Claim(Model):
    """A statement that gets a verdict at each point: `algorithm` ÷ `versus`, or the metric itself, is within bounds."""

    metric: str = "service_rate"
    algorithm: str
    """The label of the algorithm that the claim is about."""
    versus: Names = Field(default=[])
    """The label to divide by. Of several, the best at each point counts."""
    versus_where: Where = Field(default={})
    """Takes the divisor from another point, with these swept values. `versus` is then `algorithm` unless set."""
    at_least: Number | None = None
    at_most: Number | None = None
    where: Where = Field(default={})
    """Keeps the points at which each swept path has this value, or one of these."""
    name: str | None = None
    """Its key among the LaTeX macros; its number unless set."""
    text: str | None = None
    """The claim in words."""
    source: str | None = None
    """Where it was published."""

    @property
    def rivals(self) -> list[str]:
        return self.versus or ([self.algorithm] if self.versus_where else [])

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if self.at_least is None and self.at_most is None:
            raise ValueError("a claim needs 'at_least' or 'at_most'")
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise ValueError("'at_least' is above 'at_most', so the claim could never hold")
        if self.algorithm in self.versus and not self.versus_where:
            raise ValueError("an algorithm is compared with itself; name another, or another point in 'versus_where'")
        return self


class Presentation(Model):
    """The top-level keys that change only how results are shown."""

    baseline: str | None = None
    """The label of the algorithm that speed-ups are measured against."""
    title: str | None = None
    """The heading of the table and the report."""
    style: StyleName = "acm"
    """The figures' sizes and type."""
    display: dict[str, str] = Field(default={})
    """Text to show in place of an algorithm's label, a metric, a swept path or a swept word."""
    order: Names = Field(default=[])
    """Labels in the order of tables and legends. The others follow."""
    looks: dict[str, Annotated[int, Field(ge=1, le=10)]] = Field(default={})
    """By label, which of the ten colours, markers and dashes it has. Its algorithm's name decides unless set."""
    table: Names = Field(default=[])
    """The metrics of the table; the family's usual ones unless set."""
    footnotes: bool = True
    """False leaves the notes off the figures, for a paper that puts their macro in its captions."""
    plots: list[Plot] = Field(default=[])
    """The figures; the family's usual ones unless set."""
    claims: list[Claim] = Field(default=[])
    """Statements to judge."""

    def check(self, labels: Collection[str], metrics: Mapping[str, Metric], swept: Mapping[str, Sequence[Any]]) -> None:
        """Raise `Misplaced` at the first of the `problems`."""
        for place, message in self.problems(labels, metrics, swept):
            raise Misplaced(place, message)

    def problems(
        self, labels: Collection[str], metrics: Mapping[str, Metric], swept: Mapping[str, Sequence[Any]]
    ) -> Iterator[Problem]:
        """Whatever refers to an algorithm, metric, path or value that the experiment does not have."""
        words = [value for values in swept.values() for value in values if isinstance(value, str)]
        names = dict.fromkeys([*labels, *metrics, SPEEDUP, *swept, *words])
        for key in self.display:
            yield from _known(("display", key), key, names, "name")
        yield from _known(("baseline",), self.baseline, labels, "algorithm")
        for key in self.looks:
            yield from _known(("looks", key), key, labels, "algorithm")
        yield from _known(("order",), self.order, labels, "algorithm")
        yield from _known(("table",), self.table, metrics, "metric")
        for index, plot in enumerate(self.plots):
            place = ("plots", index)
            yield from _known((*place, "algorithms"), plot.algorithms, labels, "algorithm")
            yield from _plot_metric_problems(place, plot, metrics, self.baseline)
            yield from _plot_path_problems(place, plot, swept)
        for index, claim in enumerate(self.claims):
            place = ("claims", index)
            yield from _known((*place, "metric"), claim.metric, metrics, "metric")
            yield from _known((*place, "algorithm"), claim.algorithm, labels, "algorithm")
            yield from _known((*place, "versus"), claim.versus, labels, "algorithm")
            yield from _where_problems((*place, "where"), claim.where, swept)
            yield from _where_problems((*place, "versus_where"), claim.versus_where, swept)
            for path, value in claim.versus_where.items():
                if len(choices(value)) != 1:
                    yield (*place, "versus_where", path), "give one value here: the point to compare with"


def _known(place: Place, names: str | list[str] | None, valid: Collection[str], noun: str) -> Iterator[Problem]:
    for name in choices(names):
        if name is not None and name not in valid:
            yield place, f"there is no {noun} {name!r} here; {suggest(name, valid)}"


def _where_problems(place: Place, where: Where, swept: Mapping[str, Sequence[Any]]) -> Iterator[Problem]:
    for path, wanted in where.items():
        yield from _known((*place, path), path, swept, "swept path")
        if path in swept and not {*map(value_key, swept[path])} >= {*map(value_key, choices(wanted) or [[]])}:
            taken = ", ".join(str(value) for value in swept[path])
            yield (*place, path), f"the sweep does not give {path} the value {wanted}; it has {taken}"


def _plot_metric_problems(
    place: Place, plot: Plot, metrics: Mapping[str, Metric], baseline: str | None
) -> Iterator[Problem]:
    if plot.kind != "series":
        yield from _known((*place, "y"), plot.y, [*metrics, SPEEDUP], "metric")
    elif plot.series in (None, "timeline"):
        yield from _known((*place, "y"), plot.y, TIMELINE_METRICS, "column of the timeline")
        yield from _known((*place, "x"), plot.x, ("seconds", "rows_in"), "column of the timeline")
    yield from _known((*place, "of"), plot.of, metrics, "metric")
    yield from _known((*place, "beside"), plot.beside, metrics, "metric")
    if plot.y == SPEEDUP and baseline is None:
        yield (*place, "y"), "a speed-up needs a 'baseline' in the config"
    if plot.of and plot.of in metrics and metrics[plot.of].better is None:
        yield (*place, "of"), f"neither more nor less of {plot.of} is better, so it has no speed-up"
    if plot.beside and len({metrics[name].unit for name in (plot.y, plot.beside) if name in metrics}) > 1:
        yield (*place, "beside"), f"{plot.beside} and {plot.y} have different units; give each a plot of its own"


def _plot_path_problems(place: Place, plot: Plot, swept: Mapping[str, Sequence[Any]]) -> Iterator[Problem]:
    x = None if plot.kind == "series" else plot.x
    for key, paths in (("x", x), ("rows", plot.rows), ("panels", plot.panels)):
        yield from _known((*place, key), paths, swept, "swept path")
    yield from _where_problems((*place, "where"), plot.where, swept)
    used = [path for path in (x, plot.rows, *(plot.panels or ())) if path]
    if len(set(used)) < len(used):
        yield place, "a swept path can be only one of 'x', 'rows' and 'panels'"
    if plot.kind == "line" and not swept:
        yield (*place, "kind"), "lines need a 'sweep' to run along; use 'kind: bar'"
    if plot.kind == "heatmap" and len(set(swept) - set(plot.panels or ())) < 2:
        yield (*place, "kind"), "a heatmap needs two swept paths, for 'x' and 'rows'"
