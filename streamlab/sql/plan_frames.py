"""Chooses the operators for OVER.

A frame that ends at its row is maintained as rows come, and so are ROW_NUMBER and LAG. Anything else is left to DuckDB,
which gets a partition once it is complete: as its window closes if it has one, and otherwise at the end.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from streamlab.aggregates import program
from streamlab.columns.types import BOOLEAN, INTEGER
from streamlab.expressions import tree
from streamlab.expressions.syntax import mistake, unsupported
from streamlab.expressions.tree import Expression, literal, predicate
from streamlab.sql import calls
from streamlab.sql.binding import Defined, Over, slide_of, span
from streamlab.sql.chunks import SortKey, slots
from streamlab.sql.defined import Use
from streamlab.sql.holding import Recompute, Sample
from streamlab.sql.operators import Operator
from streamlab.sql.plan_groups import Rewrite, Stored, calling, sliceable
from streamlab.sql.relations import Relation, short
from streamlab.sql.windows import COUNT, Frame, Frames, Lag
from streamlab.windowing.grid import MOST_SPAN

Order = tuple[SortKey, ...]


def over(relation: Relation, values: Sequence[Expression], tables: Stored) -> tuple[Relation, Rewrite]:
    """Adds a column for each window function in the values."""
    found = list(dict.fromkeys(part for value in values for part in tree.walk(value) if part.op == "over"))
    if not found:
        return relation, lambda value: value
    plan = _Plan(relation)
    maintained: dict[Order, dict[Expression, Frame]] = defaultdict(dict)
    recomputed = []
    for each in found:
        if frame := plan.frame(each):
            maintained[plan.order(each)][each] = frame
        elif isinstance(each.value.function, Defined) or slide_of(each.value.frame):
            raise unsupported(each.value.node, "SLIDE or an aggregate written in SQL, with this function or frame,")
        else:
            recomputed.append(each)
    if recomputed:
        plan.recompute(recomputed)
    defined = [each for each in found if isinstance(each.value.function, Defined)]
    sliding = [each for each in found if slide_of(each.value.frame)]
    if len({plan.order(each) for each in defined + sliding}) > 1:
        raise mistake(
            (defined + sliding)[-1].value.node,
            "windows with SLIDE or an aggregate written in SQL must have one ORDER BY",
        )
    last = plan.order((defined + sliding)[0]) if defined + sliding else None
    for order in sorted(maintained, key=lambda order: order == last):
        plan.maintain(order, maintained[order])
    if defined or sliding:
        frames = maintained[last or ()]
        if sliding:
            plan.slide({each: frames[each] for each in sliding}, bool(defined))
        plan.call({each: frames[each] for each in defined}, tables)
        plan.sample()
    return replace(plan.relation, keys=()), lambda value: tree.replace(value, plan.columns.get)


class _Plan:
    def __init__(self, relation: Relation) -> None:
        self.relation, self._given = relation, relation
        self.columns: dict[Expression, Expression] = {}
        self._due: Expression | None = None
        self._slide = ""

    def order(self, value: Expression) -> Order:
        """With no ORDER BY, it is that of time if there is one, and otherwise that of arrival."""
        keys = value.value.split(value.args)[2]
        if not keys and self._given.time:
            return (SortKey(self._given.time),)
        return tuple(SortKey(key, *direction) for key, direction in zip(keys, value.value.order, strict=True))

    def frame(self, value: Expression) -> Frame | None:
        """Its frame, if that can be maintained."""
        window: Over = value.value
        arguments, keys, _ = window.split(value.args)
        frame, order, function = window.frame, self.order(value), window.function
        own = isinstance(function, Defined) or slide_of(frame) is not None
        if self._given.first_clocked(keys)[0] and not own:
            return None
        if function in ("row_number", "lag"):
            return Frame(keys, arguments[1].value if function == "lag" else MOST_SPAN)
        if not (isinstance(function, Defined) or sliceable(Expression("aggregate", value.type, value=function))):
            return None
        if frame is None and isinstance(function, Defined):
            if function.aggregate.blocking and not window.order:
                raise mistake(window.node, "an aggregate with TERMINATE needs a frame here, such as ROWS 5 PRECEDING")
            return Frame(keys, MOST_SPAN)
        if frame is None and not window.order:
            return None
        start, kind = (frame.args["start"], frame.text("kind").upper()) if frame else ("UNBOUNDED", "RANGE")
        if frame and (
            kind == "GROUPS"
            or frame.args.get("exclude")
            or frame.text("start_side").upper() == "FOLLOWING"
            or not (frame.args.get("end") in (None, "CURRENT ROW") or slide_of(frame))
        ):
            return None
        time = order[0].value if kind == "RANGE" and len(order) == 1 and not order[0].descending else None
        if kind == "RANGE" and not order:
            raise mistake(window.node, "RANGE needs ORDER BY, or a stream with a WATERMARK")
        if kind == "RANGE" and not (time and (own or self._given.clock(time))):
            return None
        size = (
            {"UNBOUNDED": MOST_SPAN, "CURRENT ROW": 0}[start]
            if isinstance(start, str)
            else span(start, time.type if time else INTEGER, 0)
        )
        return Frame(keys, size, time)

    def _add(self, operator: Operator) -> list[Expression]:
        """Gives its new columns."""
        known, self.relation = len(self.relation.operator.types), replace(self.relation, operator=operator)
        return slots(operator.types)[known:]

    def _frames(self, frame: Frame, functions: Sequence[Expression], label: str) -> list[Expression]:
        below = self.relation.operator
        types = (*below.types, *(each.type for each in functions))
        return self._add(Frames([below], types, frame, tuple(functions), label=label))

    def maintain(self, order: Order, frames: dict[Expression, Frame]) -> None:
        if order:
            whole = len(order) > 1 or any(frame.time for frame in frames.values())
            self.relation = self.relation.ordered(order, "Put in the order of the frames", whole)
        sharing: dict[Frame, dict[Expression, Expression]] = defaultdict(dict)
        for value, frame in frames.items():
            window, below = value.value, self.relation.operator
            arguments = window.split(value.args)[0]
            if window.function == "lag":
                types = (*below.types, value.type, BOOLEAN)
                earlier, exists = self._add(Lag([below], types, frame, arguments[0], label=short(window.node)))
                self.columns[value] = Expression("case", value.type, (exists, earlier, arguments[2]))
            elif not isinstance(window.function, Defined):
                function = Expression("aggregate", value.type, arguments, window.function)
                sharing[frame][value] = COUNT if window.function == "row_number" else function
        # RANGE first: it needs the rows of one time together, and a ROWS frame may cut a chunk between them.
        for frame, functions in sorted(sharing.items(), key=lambda pair: pair[0].time is None):
            label = ", ".join(short(value.value.node) for value in functions)
            self.columns |= zip(functions, self._frames(frame, list(functions.values()), label), strict=True)

    def call(self, frames: dict[Expression, Frame], tables: Stored) -> None:
        uses = {}
        for value, frame in frames.items():
            aggregate = value.value.function.aggregate
            if aggregate.windowed and aggregate.blocking:
                cause = (
                    "under OVER, a WINDOW AGGREGATE answers from INITIALIZE and ITERATE, so it cannot have TERMINATE"
                )
                raise mistake(value.value.node, f"{cause}; move that block's statements, or leave out WINDOW")
            endless = frame.size == MOST_SPAN and not aggregate.blocking
            own = None if endless else program.Frame(frame.size, by_time=frame.time is not None)
            uses[value] = Use(
                aggregate, value.value.split(value.args)[0], frame.keys, own, own and frame.time, self._due
            )
        if distinct := list(dict.fromkeys(uses.values())):
            added = self._add(calling(self.relation, distinct, False, "OVER", tables))
            for value, use in uses.items():
                first = sum(len(each.aggregate.results) for each in distinct[: distinct.index(use)])
                self.columns[value] = added[first + value.value.function.column]

    def slide(self, frames: dict[Expression, Frame], called: bool) -> None:
        """Drop the other rows, or else set `_due` to mark those that stay.

        An aggregate that is written in SQL must still see all rows, and is spared its work on those that go.
        """
        value = next(iter(frames))
        slides = {
            (
                each.keys,
                each.time,
                span(slide_of(own.value.frame) or exp.Null(), each.time.type if each.time else INTEGER),
            )
            for own, each in frames.items()
        }
        if len(slides) > 1:
            raise mistake(value.value.node, "the windows of one SELECT must have the same SLIDE and PARTITION BY")
        ((keys, time, slide),) = slides
        self._slide = label = f"SLIDE {short(slide_of(value.value.frame))}"
        if time is None:
            (number,) = self._frames(Frame(keys, MOST_SPAN), [COUNT], "Count each key's rows")
            place = Expression("%", INTEGER, (number, literal(slide, INTEGER)))
            self._due = predicate("=", place, literal(0, INTEGER))
        else:
            below, clock = self.relation.operator, self.relation.clock(time)
            types = (*below.types, *[BOOLEAN] * called)
            added = self._add(Sample([below], types, time, clock, keys, slide, called, label=label))
            clocks = {time: clock._replace(lag=clock.lag + slide)} if clock else {}
            self.relation, self._due = replace(self.relation, clocks=clocks), added[0] if called else None

    def sample(self) -> None:
        """Keep the rows that are due."""
        self.relation = self.relation.filtered([self._due] if self._due else [], self._slide)

    def recompute(self, values: Sequence[Expression]) -> None:
        relation = self.relation
        partitions = [each.value.split(each.args)[1] for each in values]
        time, clock = relation.first_clocked(key for key in partitions[0] if all(key in each for each in partitions))
        implied = [key.value for each in values for key in self.order(each)]
        columns = list(dict.fromkeys([*(argument for each in values for argument in each.args), *implied]))
        items = ", ".join(self._sql(each, columns) for each in values)
        operator = Recompute(
            [relation.operator],
            (*relation.operator.types, *(each.type for each in values)),
            time,
            clock,
            tuple(columns),
            f"SELECT {items} FROM {calls.ROWS} ORDER BY n",
            True,
            label=f"{', '.join(short(each.value.node) for each in values)}, by DuckDB",
            blocks=None
            if clock
            else f"{short(values[0].value.node)} is computed on whole partitions, which no window bounds",
            waits=True,
        )
        self.columns |= zip(values, self._add(operator), strict=True)
        kept = {value: own for value, own in relation.clocks.items() if clock and clock.bound and own.bound}
        self.relation = replace(
            self.relation, clocks=kept | ({time: clock._replace(disorder=MOST_SPAN)} if time and clock else {})
        )

    def _sql(self, value: Expression, columns: list[Expression]) -> str:
        """Where the order of ties matters, it is that of arrival."""
        window: Over = value.value
        arguments, keys, _ = window.split(value.args)
        by_rows = window.frame.text("kind").upper() == "ROWS" if window.frame else False
        by_rows |= isinstance(window.node.this, exp.RowNumber | exp.Lag | exp.Lead | exp.Ntile)
        order = [
            f"c{columns.index(key.value)}{' DESC' * key.descending}{' NULLS FIRST' * key.nulls_first}"
            for key in (self.order(value) if window.order or window.frame or by_rows else ())
        ] + ["n"] * by_rows
        clauses = [
            f"PARTITION BY {', '.join(f'c{columns.index(key)}' for key in keys)}" if keys else "",
            f"ORDER BY {', '.join(order)}" if order else "",
            calls.written(window.frame) if window.frame else "",
        ]
        assert window.call
        return f"{window.call.sql([columns.index(each) for each in arguments])} OVER ({' '.join(clauses)})"
