"""What the planner knows of a query's rows: the operator that gives them, and its columns as expressions over that."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa
from sqlglot import exp

from streamlab.columns.types import TIMESTAMP
from streamlab.expressions import tree
from streamlab.expressions.arithmetic import MICROSECONDS
from streamlab.expressions.scope import Field
from streamlab.expressions.tree import Expression, predicate, sources
from streamlab.sql.chunks import SortKey, arrow_type, slots
from streamlab.sql.holding import Sessions, Sort
from streamlab.sql.operators import Clock, Filter, Operator, Project, Source
from streamlab.sql.script import shown
from streamlab.sql.windows import COUNT, Aggregation, Expand, Slices
from streamlab.windowing.grid import MOST_SPAN, Grid
from streamlab.windows.queries import Kind

START, END = "window_start", "window_end"
"""The names of a window's bounds, and the sources of their columns while no operator gives them."""


class Windowing(NamedTuple):
    """TUMBLE, HOP or SESSION. A GROUP BY or a join can often do without a copy of each row for each window."""

    kind: Kind
    grid: Grid
    time: Expression
    partition: tuple[Expression, ...] | None
    label: str

    @property
    def bounds(self) -> tuple[Expression, Expression]:
        return tree.column(START, START, self.time.type), tree.column(END, END, self.time.type)

    def clocks(self, start: Expression, end: Expression, clock: Clock | None) -> dict[Expression, Clock]:
        """Those of its bounds, once the windows that end by the watermark are gone."""
        if clock is None:
            return {}
        if self.kind == "session":
            return {end: Clock(clock.lag - 1)}
        size = self.grid.size
        return {
            start: Clock(clock.lag + size - 1, MOST_SPAN, 0, True),
            end: Clock(clock.lag - 1, MOST_SPAN, size, True),
        }


@dataclass(frozen=True)
class Relation:
    operator: Operator
    fields: Sequence[Field]
    clocks: Mapping[Expression, Clock] = field(default_factory=dict)
    windowing: Windowing | None = None
    keys: tuple[frozenset[Expression], ...] = ()
    """Sets of columns that name a provisional row, if such a row is only ever replaced, and never just goes."""

    @property
    def continuous(self) -> bool:
        return any(isinstance(each, Source) for each in self.operator.upstream())

    @property
    def values(self) -> tuple[Expression, ...]:
        return tuple(each.value for each in self.fields)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(each.name, arrow_type(each.value.type)) for each in self.fields])

    @property
    def time(self) -> Expression | None:
        """The column by which its rows are ordered where a query does not say."""
        own = (value for value, clock in self.clocks.items() if not clock.bound)
        return next(own, next(iter(self.clocks), None))

    def clock(self, value: Expression) -> Clock | None:
        if value in self.clocks:
            return self.clocks[value]
        inner = self.clock(value.args[0]) if value.args and value.type == value.args[0].type else None
        if inner and value.op == "date_trunc" and value.type == TIMESTAMP and value.value in MICROSECONDS:
            return Clock(inner.lag + MICROSECONDS[value.value] - 1)
        if inner and value.op in ("+", "-") and value.args[1].op == "literal" and value.args[1].value is not None:
            shift = value.args[1].value * (1 if value.op == "+" else -1)
            return Clock(inner.lag - shift, inner.disorder) if abs(shift) < MOST_SPAN else None
        return None

    def first_clocked(self, values: Iterable[Expression]) -> tuple[Expression | None, Clock | None]:
        """The one of these that the watermark passes soonest."""
        clocked = [(value, clock) for value in values if (clock := self.clock(value))]
        return min(clocked, key=lambda pair: pair[1].lag - (pair[1].offset is not None) / 2, default=(None, None))

    def waiting_for(self, what: str) -> str:
        """Why an operator blocks."""
        if self.clocks:
            return f"{what} does not follow the watermark, so a later row could change any result"
        return f"{what} has no WATERMARK to tell when its rows are complete"

    def filtered(self, conditions: Sequence[Expression], label: str) -> "Relation":
        if not conditions:
            return self
        condition = conditions[0] if len(conditions) == 1 else predicate("and", *conditions)
        return replace(self, operator=Filter([self.operator], self.operator.types, condition, label=label))

    def ordered(self, keys: Sequence[SortKey], label: str, whole: bool, most: int | None = None) -> "Relation":
        first = keys[0].value
        clock = None if keys[0].descending else self.clock(first)
        blocks = None if clock else self.waiting_for("ORDER BY")
        sort = Sort(
            [self.operator], self.operator.types, first, clock, tuple(keys), most, whole, label=label, blocks=blocks
        )
        own = {value: each for value, each in self.clocks.items() if each.bound and clock and clock.bound}
        return replace(self, operator=sort, clocks=own | ({first: clock._replace(disorder=0)} if clock else {}))

    def in_time_order(self) -> "Relation":
        if self.time is None:
            return self
        return self.ordered([SortKey(self.time)], "Put in the order of time", whole=False)

    def projected(self, values: Sequence[Expression] | None = None) -> "Relation":
        """With an operator that gives just its fields, or these values for them."""
        values = tuple(self.values if values is None else values)
        types = tuple(each.type for each in values)
        columns = slots(types)
        return Relation(
            Project([self.operator], types, values, label=f"Compute {', '.join(each.name for each in self.fields)}"),
            [each._replace(value=column) for each, column in zip(self.fields, columns, strict=True)],
            {column: clock for value, column in zip(values, columns, strict=True) if (clock := self.clock(value))},
            keys=tuple(
                frozenset(columns[values.index(each)] for each in key) for key in self.keys if key <= set(values)
            ),
        )

    def aggregation(
        self, windowing: Windowing, keys: Sequence[Expression], aggregates: Sequence[Expression], label: str
    ) -> Operator:
        time, clock = windowing.time, self.clock(windowing.time)
        blocks = None if clock else self.waiting_for("the window's time column")
        slices = Slices([self.operator], (), time, clock, label="Shared slices", blocks=blocks, waits=True)
        types = (*(each.type for each in keys), time.type, time.type, *(each.type for each in aggregates))
        label = f"{label} over {windowing.label}" if windowing.label else label
        return Aggregation([slices], types, windowing.kind, windowing.grid, tuple(keys), tuple(aggregates), label=label)

    def expanded(self, keys: Sequence[Expression] = ()) -> "Relation":
        """With its window's bounds as columns. Sessions are those of these keys, unless SESSION names its own."""
        if not (windowing := self.windowing):
            return self
        time, clock, below = windowing.time, self.clock(windowing.time), self.operator
        types = (*below.types, time.type, time.type)
        start, end = slots(types)[-2:]
        clocks = windowing.clocks(start, end, clock)
        operator: Operator
        if windowing.kind == "session":
            partition = tuple(keys) if windowing.partition is None else windowing.partition
            ended = self.aggregation(windowing, partition, [COUNT], "Count each key's rows")
            operator = Sessions([below, ended], types, time, clock, partition, label=windowing.label)
        else:
            operator = Expand([below], types, time, clock, windowing.grid, label=windowing.label)
            clocks = {value: Clock(own.lag, own.disorder) for value, own in self.clocks.items()} | clocks
            clocks |= {time: Clock(clock.lag, clock.disorder, 0)} if clock else {}
        by = dict(zip(windowing.bounds, (start, end), strict=True))
        return Relation(operator, rewritten(self.fields, by.get), clocks)


def rewritten(fields: Sequence[Field], by: Callable[[Expression], Expression | None]) -> list[Field]:
    return [each._replace(value=tree.replace(each.value, by)) for each in fields]


def reads_bounds(*values: Expression) -> bool:
    return not sources(*values).isdisjoint((START, END))


def short(*nodes: exp.Expr | None) -> str:
    """SQL for a label."""
    text = " ".join(shown(node) for node in nodes if node)
    return text if len(text) <= 100 else text[:97] + "..."
