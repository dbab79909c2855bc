"""Windows and OVER frames, on `streamlab.windows.operator`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamlab.columns.types import BOOLEAN, INTEGER
from streamlab.expressions.tree import Expression, literal
from streamlab.sql.chunks import Chunk, SortKey, concatenate, slots
from streamlab.sql.holding import checked_times
from streamlab.sql.operators import CHUNK_ROWS, Clock, Operator, complete_below
from streamlab.windowing.grid import END, MOST_SPAN, Grid
from streamlab.windows.queries import Aggregate, Kind, Layout, Query, Result

if TYPE_CHECKING:
    from streamlab.windows.operator import Windows

COUNT = Expression("aggregate", INTEGER, (literal(1, BOOLEAN),), "count")


class _Columns:
    """The expressions that the window operator is fed, each once. The first is the time."""

    def __init__(self, *first: Expression) -> None:
        self.values = list(first)

    def place(self, value: Expression) -> int:
        if value not in self.values:
            self.values.append(value)
        return self.values.index(value)

    def query(self, kind: Kind, grid: Grid, keys: Sequence[Expression], aggregates: Sequence[Expression]) -> Query:
        functions = tuple(
            Aggregate(each.value, None if counts_rows(each) else self.place(each.args[0])) for each in aggregates
        )
        return Query(kind, grid, tuple(map(self.place, keys)), functions)

    @property
    def layout(self) -> Layout:
        names = [(each.op == "column" and each.value.name) or "an expression" for each in self.values]
        return Layout(names, [each.type for each in self.values])


def counts_rows(aggregate: Expression) -> bool:
    argument = aggregate.args[0]
    return aggregate.value == "count" and argument.op == "literal" and argument.value is not None


@dataclass(eq=False)
class Slices(Operator):
    """One window operator for all the `Aggregation`s that read it."""

    time: Expression
    clock: Clock | None

    @property
    def state(self) -> Any:
        if self.clock is None:
            return "every row; it grows"
        return "partial aggregates for each key and slice of an open window, and rows that may be overtaken"

    def start(self) -> None:
        self._columns = _Columns(self.time)
        self._windows: Windows | None = None  # made at the first row, when all its queries are known
        self._queries: list[Query] = []

    def add(self, reader: "Aggregation") -> None:
        self._queries.append(self._columns.query(reader.kind, reader.grid, reader.keys, reader.aggregates))

    def receive(self, chunk: Chunk, port: int) -> None:
        if self._windows is None:
            from streamlab.windows.operator import Windows

            lateness = self.clock.disorder if self.clock else END - MOST_SPAN
            self._windows = Windows(self._columns.layout, self._queries, lateness=lateness)
        chunk = chunk.on_time() if self.clock else chunk
        self._give(self._windows.push(chunk.select(self._columns.values).columns))

    def progress(self, watermark: int) -> None:
        self.watermark, below = watermark, complete_below(self.clock, watermark)
        if self._windows and below > self._windows.watermark:
            self._give(self._windows.advance(below))

    def _give(self, results: Iterable[Result]) -> None:
        for result in results:
            assert self._windows
            for queries, columns in [result] if len(self._queries) == 1 else result.by_query():
                reader = self.readers[Result(queries, columns).query][0]
                if reader.watermark != END:
                    reader.receive(Chunk.from_words(columns, reader.types, self._windows.texts, len(columns[0])), 0)


@dataclass(eq=False)
class Aggregation(Operator):
    """Its columns are the keys, the window's start and end, and the aggregates. Rows come by end, then by key."""

    kind: Kind
    grid: Grid
    keys: tuple[Expression, ...]
    aggregates: tuple[Expression, ...]

    def start(self) -> None:
        assert isinstance(self.inputs[0], Slices)
        self.inputs[0].add(self)
        columns = slots(self.types)
        self._order = [SortKey(each) for each in (columns[len(self.keys) + 1], *columns[: len(self.keys)])]

    def transform(self, chunk: Chunk) -> Chunk:
        return chunk.sorted(self._order)


@dataclass(eq=False)
class Expand(Operator):
    """Gives a row once for each of its windows, with the window's start and end."""

    time: Expression
    clock: Clock | None
    grid: Grid

    def receive(self, chunk: Chunk, port: int) -> None:
        chunk = chunk.on_time() if self.clock else chunk
        grid, times = self.grid, checked_times(chunk.value(self.time))
        if grid.size == grid.slide:
            return self._give(chunk, grid.last_id(times))
        step = max(4 * CHUNK_ROWS * grid.slide // grid.size, 1)
        for start in range(0, chunk.size, step):
            first = grid.first_id(times[start : start + step])
            counts = np.maximum(grid.last_id(times[start : start + step]) - first + 1, 0)
            rows = np.repeat(np.arange(len(first)), counts)
            self._give(chunk.take(rows + start), np.arange(len(rows)) + (first + counts - np.cumsum(counts))[rows])

    def _give(self, chunk: Chunk, ids: np.ndarray) -> None:
        starts = self.grid.start(ids)
        self.emit(chunk.beside(Chunk([starts, starts + self.grid.size], chunk.size)))


class Frame(NamedTuple):
    """The rows of a key from `size` before a row up to it: by position, or by `time` if there is one."""

    keys: tuple[Expression, ...]
    size: int
    time: Expression | None = None

    @property
    def kept(self) -> str:
        return f"each key's last {self.size:,} rows" if self.time is None else "each key's rows in the range"


@dataclass(eq=False)
class Frames(Operator):
    """Adds aggregates over each row's frame. Rows come in order, and for RANGE, those of one time together."""

    frame: Frame
    aggregates: tuple[Expression, ...]

    @property
    def state(self) -> Any:
        if self.frame.size < MOST_SPAN:
            return f"partial aggregates for {self.frame.kept}"
        growing = any(each.value == "distinct" for each in self.aggregates)
        return "a count for every row; it grows" if growing else "a partial aggregate for each key"

    def start(self) -> None:
        from streamlab.windows.operator import Windows
        from streamlab.windows.tuple_driven import TupleDriven

        frame, position = self.frame, slots([INTEGER], len(self.inputs[0].types))[0]
        self._columns = _Columns(frame.time, position) if frame.time else _Columns(position)
        query = self._columns.query("range" if frame.time else "rows", Grid(frame.size, 0), frame.keys, self.aggregates)
        if frame.time:
            self._windows = Windows(self._columns.layout, [query._replace(carried=(1,))])
        else:
            self._windows = Windows(self._columns.layout, [query], algorithm=TupleDriven(None))
        self._rows = 0

    def receive(self, chunk: Chunk, port: int) -> None:
        for start in range(0, chunk.size, CHUNK_ROWS) if not self.frame.time and chunk.size > CHUNK_ROWS else [None]:
            part = chunk if start is None else chunk.take(np.arange(start, min(start + CHUNK_ROWS, chunk.size)))
            self.emit(self.transform(part))

    def transform(self, chunk: Chunk) -> Chunk:
        positions = Chunk([np.arange(self._rows, self._rows + chunk.size)], chunk.size)
        self._rows += chunk.size
        columns = chunk.beside(positions).select(self._columns.values).columns
        results = list(self._windows.push(columns))
        if self.frame.time:
            results += self._windows.advance(int(columns[0][-1]) + 1)
        parts = [Chunk(each.columns[-len(self.aggregates) :], len(each.columns[0])) for each in results]
        return chunk.beside(concatenate(parts))


@dataclass(eq=False)
class Lag(Operator):
    """Adds the value of the row that is so many before each in its partition, and whether there is one."""

    frame: Frame
    value: Expression

    @property
    def state(self) -> Any:
        return f"the values of {self.frame.kept}"

    def start(self) -> None:
        self._held = Chunk.empty([each.type for each in (*self.frame.keys, self.value)])

    def transform(self, chunk: Chunk) -> Chunk:
        rows = concatenate([self._held, chunk.select([*self.frame.keys, self.value])])
        ids = Chunk(rows.columns[:-1], rows.size).ids()
        order, back = np.argsort(ids, kind="stable"), self.frame.size
        pairs = np.flatnonzero(ids[order[back:]] == ids[order[: max(rows.size - back, 0)]])
        earlier, needed = np.full(rows.size, -1), np.ones(rows.size, np.bool_)
        earlier[order[pairs + back]], needed[order[pairs]] = order[pairs], False
        earlier, self._held = earlier[self._held.size :], rows.where(needed).settled()
        found = rows.take(earlier, padding=True)[rows.width - 1]
        return chunk.beside(Chunk([found, (earlier >= 0).astype(np.int64)], chunk.size))
