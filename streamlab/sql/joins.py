"""A stream joined with a table, and two streams joined by window."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamlab.columns.types import TEXT
from streamlab.expressions.tree import Expression
from streamlab.kernels.spans import Spans
from streamlab.kernels.texts import Texts
from streamlab.sql.chunks import Chunk, as_words
from streamlab.sql.operators import Clock, Operator, complete_below
from streamlab.windowing.grid import END, MOST_SPAN, Grid
from streamlab.windowjoin.query import How, Input, Query


class _Indexed:
    """A table with its index. Neither changes, so copies of a query share them."""

    def __init__(self, rows: Chunk, keys: tuple[Expression, ...]) -> None:
        from streamlab.semistream.resident import ResidentJoin

        self.rows, self._texts = rows.settled(), Texts()
        self.join = ResidentJoin(self.rows.select(keys).words(self._texts))

    def __deepcopy__(self, memo: dict) -> "_Indexed":
        return self

    def words(self, keys: Chunk) -> np.ndarray:
        """A stream's keys in the table's words. A text that the table lacks is not remembered."""
        columns = [
            each if isinstance(each, np.ndarray) else self._texts.find(Spans.from_arrow(each)) for each in keys.columns
        ]
        return Chunk(columns, keys.size).words(self._texts)


@dataclass(eq=False)
class Lookup(Operator):
    """Adds the columns of each matching row of a table, as it was when the query was written."""

    keys: tuple[Expression, ...]
    table_keys: tuple[Expression, ...]
    condition: Expression | None
    """What else a pair must satisfy, over the columns of both."""
    outer: bool
    origin: Any
    """Says which rows these are."""
    rows: pa.Table = field(kw_only=True)

    @property
    def state(self) -> Any:
        return f"the table's {self._table.rows.size:,} rows, with a hash index"

    def start(self) -> None:
        self._table = _Indexed(Chunk.from_arrow(self.rows, self.types[len(self.inputs[0].types) :]), self.table_keys)
        self.rows = None

    def receive(self, chunk: Chunk, port: int) -> None:
        table, done = self._table, 0
        for own, found in table.join.pairs(table.words(chunk.select(self.keys))):
            stop = int(own[-1]) + 1 if len(own) else done
            if self.condition:
                passed = chunk.take(own).beside(table.rows.take(found)).value(self.condition) == 1
                own, found = own[passed], found[passed]
            if self.outer:
                lone = np.flatnonzero(np.bincount(own - done, minlength=stop - done) == 0) + done
                places = own.searchsorted(lone)
                own, found, done = np.insert(own, places, lone), np.insert(found, places, -1), stop
            self.emit(chunk.take(own).beside(table.rows.take(found, self.outer)))
        if self.outer:
            rest = np.arange(done, chunk.size)
            self.emit(chunk.take(rest).beside(table.rows.take(np.full(len(rest), -1), True)))


class Side(NamedTuple):
    time: Expression
    clock: Clock | None
    grid: Grid
    keys: tuple[Expression, ...]
    columns: tuple[Expression, ...]


@dataclass(eq=False)
class Join(Operator):
    """Joins the k-th windows of two streams. Its columns are those of each side, then the first's start and end.

    Its watermark is the start of the first side's earliest open window.
    """

    sides: tuple[Side, Side]
    how: How

    @property
    def state(self) -> Any:
        bounded = all(side.clock for side in self.sides)
        return "the rows of open windows, with hash tables" if bounded else "every row; it grows"

    def start(self) -> None:
        from streamlab.windowjoin.join import WindowJoin
        from streamlab.windows.vocabulary import Vocabulary

        # Keys are carried as columns too if they are text, so that the dictionary knows which it must keep.
        self._carried = [(*side.columns, *(key for key in side.keys if key.type == TEXT)) for side in self.sides]
        inputs = tuple(
            Input(side.grid, len(carried), lateness=side.clock.disorder if side.clock else END - MOST_SPAN)
            for side, carried in zip(self.sides, self._carried, strict=True)
        )
        self._join = WindowJoin(Query(inputs, len(self.sides[0].keys), self.how), ahead_limit=2**62)
        self._texts = Vocabulary()

    def too_far_ahead(self) -> list[Operator]:
        """The inputs that should wait for the other."""
        from streamlab.windowjoin.join import AHEAD_ROWS

        ahead = [port for port in (0, 1) if port != self._join.wanted() and self._join.ahead_rows(port) > AHEAD_ROWS]
        return [self.inputs[port] for port in ahead]

    def receive(self, chunk: Chunk, port: int) -> None:
        if self._texts.crowded:
            self._forget_texts()
        side = self.sides[port]
        chunk = chunk.on_time() if side.clock else chunk
        values = chunk.select([side.time, *side.keys, *self._carried[port]]).columns
        time, *words = (as_words(each, self._texts) for each in values)
        self._join.push(port, time, words[: len(side.keys)], words[len(side.keys) :])

    def progress(self, watermark: int) -> None:
        first_open = []
        for port, side in enumerate(self.sides):
            below = complete_below(side.clock, self.inputs[port].watermark)
            self._join.advance(port, below)
            first_open.append(below if abs(below) == END else self.sides[0].grid.start(side.grid.first_id(below)))
        left, right = (len(side.columns) for side in self.sides)
        for windows, columns in self._join.results():
            starts, second = self.sides[0].grid.start(windows[0]), len(self._carried[0])
            words = [*columns[:left], *columns[second : second + right], starts, starts + self.sides[0].grid.size]
            self.emit(Chunk.from_words(words, self.types, self._texts, len(starts)))
        self.watermark = min(first_open)

    def _forget_texts(self) -> None:
        needed = [
            words
            for port, carried in enumerate(self._carried)
            for place, each in enumerate(carried)
            if each.type == TEXT
            for words in self._join.words(port, place)
        ]
        self._texts.retain(np.concatenate(needed))
