"""What an operator of a continuous query is, and those that need neither windows nor groups.

Rows go from an operator to its readers by `receive`. After each push, `progress` is called on every operator, inputs
first. An operator's `watermark` then bounds the times of its rows to come, and is `END` once none will.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from streamlab.columns.types import Type
from streamlab.data.arrays import first_true
from streamlab.errors import UserError
from streamlab.expressions.tree import Expression, Reference
from streamlab.kernels.texts import NULL, Texts
from streamlab.sql.chunks import Chunk, from_arrow
from streamlab.windowing.grid import END, MOST_SPAN, MOST_TIME

CHUNK_ROWS = 1 << 16


class Clock(NamedTuple):
    """Of a column that follows the watermark: in rows to come, it is at least the watermark less `lag`."""

    lag: int = 0
    disorder: int = MOST_SPAN
    """How far a row that is on time may lie behind an earlier one."""
    offset: int | None = None
    """In a windowed row, it is at least `window_start` plus this."""
    bound: bool = False
    """Whether it is exactly that."""


def has_place(error: UserError) -> bool:
    return bool(re.search(r"line \d+, column \d+", str(error)))


def complete_below(clock: Clock | None, watermark: int) -> int:
    """The column's values below this will not come again. With no clock, that is known only at the end."""
    if abs(watermark) == END:
        return watermark
    return -END if clock is None else watermark - clock.lag


def _references(part: Any) -> Iterator[Reference]:
    if isinstance(part, Reference):
        yield part
    elif isinstance(part, tuple):
        for each in part:
            yield from _references(each)


@dataclass(eq=False)
class Operator:
    inputs: list["Operator"]
    types: tuple[Type, ...]
    label: str = field(default="", kw_only=True)
    """For EXPLAIN."""
    blocks: str | None = field(default=None, kw_only=True)
    """Why it gives nothing until its input ends, if so."""
    waits: bool = field(default=False, kw_only=True)
    """Whether it keeps back the results of open windows, which the update and complete modes show."""

    state: ClassVar[Any] = "none"

    def __post_init__(self) -> None:
        self.readers: list[tuple[Operator, int]] = []
        self.watermark = -END
        self.place = ""
        """That of the first query that needed it."""

    @property
    def signature(self) -> Any:
        """Operators with the same one give the same rows, so queries share them."""
        own = (getattr(self, each.name) for each in fields(self) if not each.kw_only and each.name != "inputs")
        return type(self), *self.inputs, *own

    @property
    def references(self) -> set[Reference]:
        """The columns in its expressions. A stream's keep their place and name until an operator has read them."""
        return set(_references(self.signature))

    def start(self) -> None:
        """Make the state. It is called once the inputs are final."""

    def receive(self, chunk: Chunk, port: int) -> None:
        self.emit(self.transform(chunk))

    def transform(self, chunk: Chunk) -> Chunk:
        return chunk

    def progress(self, watermark: int) -> None:
        """Take the least of the inputs' watermarks."""
        self.watermark = watermark

    def emit(self, chunk: Chunk) -> None:
        for reader, port in self.readers if chunk.size else ():
            if reader.watermark != END:
                try:
                    reader.receive(chunk, port)
                except UserError as error:
                    raise reader.placed(error) from None

    def placed(self, error: UserError) -> UserError:
        return error if has_place(error) or not self.place else UserError(f"{error} (in the query at {self.place})")

    @property
    def has_provisional_rows(self) -> bool:
        return any(each.blocks or each.waits for each in self.upstream())

    def upstream(self) -> list["Operator"]:
        """Itself and all that it reads, each once."""
        found = {self: None}
        for each in (queue := [self]):
            queue += [source for source in each.inputs if source not in found]
            found |= dict.fromkeys(each.inputs)
        return list(found)


@dataclass(eq=False)
class Source(Operator):
    """A stream. Whether a row is late is settled here, so that it depends on no query's WHERE."""

    name: str
    schema: pa.Schema
    required: list[int]
    """Those that are NOT NULL."""
    time: int | None = None
    lateness: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rows = self.late_rows = self.most_disorder = 0
        self.used = {*self.required} if self.time is None else {*self.required, self.time}
        """The places of the columns that it needs. The others may be absent, and pass as NULL."""

    @property
    def needed(self) -> pa.Schema:
        """Never no column, since a wrong file would then go unnoticed."""
        return pa.schema([self.schema.field(place) for place in sorted(self.used) or [0]])

    @property
    def signature(self) -> Any:
        return self

    def push(self, batch: pa.RecordBatch | pa.Table) -> None:
        names, size = self.schema.names, batch.num_rows
        for name in map(names.__getitem__, self.required):
            if batch[name].null_count:
                row = self.rows + (first_true(pa.chunked_array(batch[name].is_null()).combine_chunks()) or 0) + 1
                raise UserError(f"row {row:,} of the stream {self.name}: {name} is NOT NULL, but empty")
        arrays = [batch[name] if place in self.used else pa.nulls(size) for place, name in enumerate(names)]
        chunk = Chunk([partial(from_arrow, *pair) for pair in zip(arrays, self.types, strict=True)], size)
        if self.time is not None and chunk.size:
            chunk.late = self._late(chunk[self.time])
        self.rows += chunk.size
        self.emit(chunk)

    def _late(self, times: np.ndarray) -> np.ndarray | None:
        in_order = times[0] >= self.watermark and not (times[1:] < times[:-1]).any()
        least, greatest = (times[0], times[-1]) if in_order else (times.min(), times.max())
        if least <= -MOST_TIME or greatest >= MOST_TIME:
            row = int(((times <= -MOST_TIME) | (times >= MOST_TIME)).argmax())
            cause = "is empty" if times[row] == NULL else "is beyond 2**62"
            raise UserError(
                f"row {self.rows + row + 1:,} of the stream {self.name}: {self.schema.names[self.time or 0]} {cause}, "
                "and the column of a WATERMARK needs a time in every row"
            )
        before, self.watermark = self.watermark, max(self.watermark, int(greatest) - self.lateness)
        if in_order:
            return None
        marks = np.maximum(np.maximum.accumulate(times) - self.lateness, before)
        late = times < marks
        if not late.any():
            return None
        self.late_rows += int(late.sum())
        self.most_disorder = max(self.most_disorder, int((marks - times).max()) + self.lateness)
        return late

    def progress(self, watermark: int) -> None:
        pass


@dataclass(eq=False)
class Constant(Operator):
    """A table's rows as they were when the query was written, as a stream that ends at once."""

    rows: pa.Table = field(kw_only=True)

    state = "the rows, until the query starts"

    @property
    def signature(self) -> Any:
        return self

    def progress(self, watermark: int) -> None:
        for batch in self.rows.to_batches(CHUNK_ROWS):
            self.emit(Chunk.from_arrow(batch, self.types))
        self.rows, self.watermark = None, END


@dataclass(eq=False)
class Filter(Operator):
    condition: Expression

    def transform(self, chunk: Chunk) -> Chunk:
        return chunk.where(chunk.value(self.condition) == 1)


@dataclass(eq=False)
class Project(Operator):
    values: tuple[Expression, ...]

    def transform(self, chunk: Chunk) -> Chunk:
        return chunk.select(self.values)


@dataclass(eq=False)
class Union(Operator):
    pass


@dataclass(eq=False)
class Distinct(Operator):
    """Gives each row when it is first seen."""

    state = "every distinct row; it grows"

    def start(self) -> None:
        from streamlab.kernels.keymap import KeyMap

        self._seen, self._texts = KeyMap(len(self.types)), Texts()

    def transform(self, chunk: Chunk) -> Chunk:
        known = self._seen.id_limit - 1
        ids = self._seen.add(chunk.words(self._texts))
        return chunk.where(ids > np.maximum.accumulate(np.append(known, ids[:-1])))


@dataclass(eq=False)
class Limit(Operator):
    offset: int
    count: int | None

    state = "a count"

    def start(self) -> None:
        self._seen = 0

    def transform(self, chunk: Chunk) -> Chunk:
        stop = chunk.size if self.count is None else min(self.offset + self.count - self._seen, chunk.size)
        kept = np.arange(min(max(self.offset - self._seen, 0), chunk.size), max(stop, 0))
        self._seen += chunk.size
        return chunk.take(kept)

    def progress(self, watermark: int) -> None:
        self.watermark = END if self.count is not None and self._seen >= self.offset + self.count else watermark
