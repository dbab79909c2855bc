"""Operators that keep whole rows until the watermark has passed them, or until the end if their column has no clock."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamlab.errors import UserError
from streamlab.expressions.tree import Expression
from streamlab.sql import calls
from streamlab.sql.chunks import Chunk, SortKey, concatenate, slots
from streamlab.sql.operators import Clock, Operator, complete_below
from streamlab.windowing.grid import END, MOST_TIME


@dataclass(eq=False)
class Holding(Operator):
    time: Expression | None
    clock: Clock | None

    def start(self) -> None:
        self._held: list[tuple[int, Chunk]] = []  # with the least time of each

    def receive(self, chunk: Chunk, port: int) -> None:
        self._hold(chunk.on_time() if self.clock else chunk)

    def _hold(self, chunk: Chunk) -> None:
        if chunk.size:
            self._held.append((self._least(chunk), chunk.settled()))

    def _least(self, chunk: Chunk) -> int:
        return int(chunk.value(self.time).min()) if self.time and self.clock else -END

    def _complete(self, watermark: int) -> int:
        return complete_below(self.clock, watermark)

    def progress(self, watermark: int) -> None:
        self.watermark, below, due, held = watermark, self._complete(watermark), [], []
        for least, chunk in self._held if below > -END else ():
            if least >= below:
                held.append((least, chunk))
                continue
            ready = np.ones(1, np.bool_) if watermark == END or not self.time else chunk.value(self.time) < below
            due.append(chunk.where(ready))
            if not ready.all():
                held.append((self._least(rest := chunk.where(~ready).settled()), rest))
        if due or watermark == END:
            self._held = held
            self.release(concatenate(due) if due else Chunk.empty(self.inputs[0].types))

    def release(self, chunk: Chunk) -> None:
        raise NotImplementedError


@dataclass(eq=False)
class Sort(Holding):
    """If there is a clock, it is that of the first key."""

    keys: tuple[SortKey, ...]
    most: int | None = None
    whole: bool = True
    """Whether the rows of one time must come out together."""

    @property
    def state(self) -> Any:
        if self.clock:
            return "the rows that the watermark has not passed"
        return "every row; it grows" if self.most is None else f"the best {self.most:,} rows"

    def receive(self, chunk: Chunk, port: int) -> None:
        super().receive(chunk, port)
        if self.most is not None and not self.clock and sum(held.size for _, held in self._held) > 2 * self.most:
            best, self._held = concatenate([held for _, held in self._held]).sorted(self.keys), []
            self._hold(best.take(np.arange(self.most)))

    def _complete(self, watermark: int) -> int:
        below = super()._complete(watermark)
        return below if self.whole or abs(below) == END else below + 1

    def release(self, chunk: Chunk) -> None:
        self.emit(chunk.sorted(self.keys))


@dataclass(eq=False)
class Sample(Holding):
    """The SLIDE of a RANGE frame: each key's last row in each period. Rows come in the order of time."""

    keys: tuple[Expression, ...]
    slide: int
    marks: bool
    """Whether it gives all rows, with a column that says which are the last."""

    @property
    def state(self) -> Any:
        return "the rows of the open period" if self.marks else "a row for each key"

    def receive(self, chunk: Chunk, port: int) -> None:
        if self.marks:
            return self._hold(chunk)
        rows, self._held = concatenate([*(held for _, held in self._held), chunk]), []
        self._hold(rows.take(self._last(rows)))

    def _last(self, rows: Chunk) -> np.ndarray:
        assert self.time
        ids = rows.select(self.keys).beside(Chunk([rows.value(self.time) // self.slide], rows.size)).ids()
        last = np.zeros(ids.max() + 1, np.int64)
        last[ids] = np.arange(rows.size)
        return np.sort(last[1:])

    def _complete(self, watermark: int) -> int:
        below = super()._complete(watermark)
        return below if abs(below) == END else below - below % self.slide

    def release(self, chunk: Chunk) -> None:
        if self.marks and chunk.size:
            chunk = chunk.beside(Chunk([np.bincount(self._last(chunk), minlength=chunk.size)], chunk.size))
        self.emit(chunk)


@dataclass(eq=False)
class Recompute(Holding):
    """Aggregates and window functions that no operator maintains: DuckDB is given the rows of complete groups."""

    columns: tuple[Expression, ...]
    sql: str
    """Over `calls.ROWS`, which has those columns."""
    appends: bool
    """Whether its result is more columns for the same rows."""

    @property
    def state(self) -> Any:
        return "the rows of open windows" if self.clock else "every row; it grows"

    def release(self, chunk: Chunk) -> None:
        arrays = chunk.select(self.columns).to_arrow([each.type for each in self.columns])
        types = self.types[chunk.width :] if self.appends else self.types
        found = Chunk.from_arrow(calls.over_rows(self.sql, arrays, chunk.size), types)
        self.emit(chunk.beside(found) if self.appends else found)


@dataclass(eq=False)
class Sessions(Operator):
    """Gives each row the bounds of its session, once that has ended.

    The second input says which have: a `windows.Aggregation` that counts the same rows by the same keys.
    """

    time: Expression
    clock: Clock | None
    keys: tuple[Expression, ...]

    state = "the rows of open sessions"

    def start(self) -> None:
        self._received: tuple[list[Chunk], list[Chunk]] = [], []

    def receive(self, chunk: Chunk, port: int) -> None:
        self._received[port].append((chunk.on_time() if self.clock else chunk).settled())

    def progress(self, watermark: int) -> None:
        self.watermark = watermark
        if not self._received[1]:
            return
        rows, ended = map(concatenate, self._received)
        *keys, starts, ends, counts = ended.columns
        ids, owners = np.split(concatenate([rows.select(self.keys), Chunk(keys, ended.size)]).ids(), [rows.size])
        times, last_end = rows.value(self.time), np.full(ids.max() + 1, -END)
        np.maximum.at(last_end, owners, ends)
        due = times < last_end[ids]
        self._received = [rows.where(~due).settled()], []
        rows = rows.where(due).take(np.lexsort([times[due], ids[due]]))
        order = np.lexsort([starts, owners])
        bounds = Chunk([starts, ends], ended.size).take(np.repeat(order, counts[order]))
        self.emit(rows.beside(bounds).sorted([SortKey(slots(self.types)[-1])]))


def checked_times(times: np.ndarray) -> np.ndarray:
    if len(times) and not -MOST_TIME < times.min() <= times.max() < MOST_TIME:
        raise UserError("a row's time is empty or beyond 2**62; a window needs a time in every row")
    return times
