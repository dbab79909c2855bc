"""The family's keys of a config."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from streamlab.harness.fields import Count, InputFile, Misplaced, Model, Names, Number, Positive, Share
from streamlab.harness.tolerance import TOLERANCE
from streamlab.windowing.grid import Grid
from streamlab.windowing.settings import Length, TimeUnit, Window, amount, plain_kind, ticks
from streamlab.windows.queries import Function, Kind

MOST_QUERIES = 10_000
_AGGREGATE = re.compile(r"\s*(count|sum|avg|min|max)\s*(?:\(\s*(distinct\s+)?(.*?)\s*\))?\s*", re.IGNORECASE)
_EXTENT = {"session": "gap", "range": "preceding", "rows": "preceding"}


class WindowSettings(Window):
    kind: Annotated[Kind, BeforeValidator(plain_kind)] = "time"  # type: ignore[assignment]
    """time (or tumbling, sliding) and count lie on a grid; session; trailing, range and rows end at each row."""
    size: Length | None = None  # type: ignore[assignment]
    """Of a time, count or trailing window: a number of rows or of the time's units, or a duration such as 1h."""
    gap: Length | None = None
    """A session ends when its key has had no row for this long."""
    preceding: Length | None = None
    """As in SQL's `RANGE 4 PRECEDING` and `ROWS 5 PRECEDING`, which is six rows."""

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        extent = _EXTENT.get(self.kind, "size")
        allowed = {"time": ("slide", "offset"), "count": ("slide", "offset"), "range": ("slide",), "rows": ("slide",)}
        for name in ("size", "gap", "preceding", "slide", "offset"):
            given = getattr(self, name) != type(self).model_fields[name].default
            if given and name != extent and name not in allowed.get(self.kind, ()):
                raise Misplaced(name, f"a {self.kind} window has no `{name}`; its length is `{extent}`")
        if (span := getattr(self, extent)) is None:
            raise Misplaced("kind", f"a {self.kind} window needs a `{extent}`")
        if self.kind == "rows" and isinstance(span, str):
            raise Misplaced(extent, f"this is a number of rows, not {span}; for a span of time, use `kind: range`")
        if self.kind == "session" and not amount(span):
            raise Misplaced(extent, "the gap must be above zero")
        return self

    @property
    def counts_rows(self) -> bool:
        return self.kind in ("count", "rows")

    def grid(self, dated: bool) -> Grid:
        if self.kind in ("time", "count"):
            (grid := super().grid(dated)).check_overlap()
            return grid
        extent, dated = _EXTENT.get(self.kind, "size"), dated and not self.counts_rows
        return Grid(ticks(getattr(self, extent), dated, extent), ticks(self.slide or 0, dated, "slide"))


def split_aggregate(text: str) -> tuple[Function, str | None]:
    """
    >>> split_aggregate("COUNT(DISTINCT tail num)"), split_aggregate("count(*)")
    (('distinct', 'tail num'), ('count', None))
    """
    match = _AGGREGATE.fullmatch(text)
    function: Any = match and match[1].lower()
    column = match[3] if match and match[3] != "*" else None
    if not match or (function != "count" and (match[2] or not column)) or (match[2] and not column):
        raise ValueError(
            f"{text!r} is not count(*), count(distinct COLUMN), or count, sum, avg, min or max of a column"
        )
    return "distinct" if match[2] else function, column.strip('"') if column else None


def _aggregates(texts: list[str]) -> list[str]:
    for text in texts:
        split_aggregate(text)
    return texts


class QuerySettings(Model):
    window: WindowSettings
    by: Names = Field([])
    """The columns to group by. NULL is a key like any other."""
    aggregates: Annotated[Names, AfterValidator(_aggregates)] = Field(["count(*)"], min_length=1)
    """Such as count(*), sum(value), avg(value), min(value), max(value), count(distinct value)."""
    columns: Names = Field([])
    """For rows and range: columns to show beside the aggregated ones. Ties go by these first."""
    variants: Positive = Field(1, le=MOST_QUERIES)
    """Run this many different queries. Number 10a + b adds a tenths of the slide to the size, and b to the slide."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.columns and self.window.kind not in ("rows", "range"):
            raise Misplaced("columns", "only rows and range give a result for each row; to group by these, use `by`")
        if self.variants > 1 and self.window.kind not in ("time", "count"):
            raise Misplaced("variants", "only time and count windows have variants; list the others in `queries`")
        return self


class TransactionSettings(Model):
    size: Positive = 4
    """Changes in each."""
    concurrent: Positive = 4
    """About how many are open at once."""
    aborts: Share = 0.05
    """The share that abort."""


class GeneratedSettings(Model):
    """The columns are time, key and value, and with transactions also op and old_value. Time moves by 1 an event."""

    events: Count = Field(1_000_000, le=10**9)
    """Rows, or changes."""
    keys: Positive = 1000
    """How many keys are in use at a time."""
    key_type: Literal["dense", "sparse", "text"] = "dense"
    """0, 1, 2, …; integers with wide, uneven gaps; or text."""
    zipf: Number = Field(0, ge=0, le=50)
    """The key of rank r has a chance proportional to 1 / r ** zipf; 0 is uniform."""
    turnover: Share = 0
    """For each event, this many keys fall out of use and new ones come."""
    values: Positive = 1000
    """Values are uniform in [0, values)."""
    value_type: Literal["integer", "float"] = "integer"
    ties: Share = 0
    """The chance that an event, or a transaction, has the time of the one before."""
    disorder: Count = 0
    """An event or a commit arrives up to this long after its time."""
    transactions: TransactionSettings | None = None
    """Makes the stream a log of interleaved transactions."""


class StreamSettings(GeneratedSettings):
    file: InputFile | None = None
    """A CSV, Parquet or JSON Lines file, in place of generated rows."""
    time: str = "time"
    """The file's column of event or commit times: whole numbers, dates or timestamps."""
    time_unit: TimeUnit | None = None
    """Makes a column of numbers a timestamp: what they count since 1970."""
    transaction: str | None = None
    """The file's column of transaction ids, if it is a log."""
    op: str = "op"
    """A log's column that says insert, update or delete, and perhaps begin, commit and abort."""
    shuffle_ties: bool = False
    """Give a file's ties another order in each repetition, as generated ties always have."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, field in type(self).model_fields.items():
            if getattr(self, name) != field.default and bool(self.file) == (name in GeneratedSettings.model_fields):
                remedy = "generated rows; remove it, or `file`" if self.file else "a `file`, and there is none"
                raise Misplaced(name, f"`{name}` is for {remedy}")
        return self


class Workload(Model):
    stream: StreamSettings = StreamSettings()
    query: QuerySettings | None = None
    """Without it or `queries`: count and sum by key, over ten slides of 10,000."""
    queries: list[QuerySettings] = Field([], max_length=MOST_QUERIES)
    """Further queries."""
    lateness: Length | None = None
    """A row is late if it is more than this behind an earlier one. By default, just enough that none is."""
    keep_late: bool = False
    """Late rows are part of the output, as query -1. They are counted either way."""
    batch_rows: Positive | Literal["commit"] = 262_144
    """Records in a batch. `commit` ends one at every commit, or at every row if there are no transactions."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.stream.file and not (self.query or self.queries):
            raise Misplaced("stream", "a file needs a `query`, such as {window: {size: 1h}, by: origin}")
        if sum(query.variants for query in self.all_queries) > MOST_QUERIES:
            raise Misplaced("queries", f"with their variants, there may be {MOST_QUERIES:,} queries")
        return self

    @property
    def all_queries(self) -> list[QuerySettings]:
        usual = QuerySettings(
            window=WindowSettings(size=100_000, slide=10_000), by=["key"], aggregates=["count(*)", "sum(value)"]
        )
        return [*([self.query] if self.query else []), *self.queries] or [usual]


class WindowsSettings(Model):
    workload: Workload = Workload()
    tolerance: Number = Field(TOLERANCE, ge=0, le=1)
    """How far an average, or a sum of floats, may be from the right one, as a share of that or of 1."""
