"""Where a query's rows go, and what the three modes make of them.

At any moment a query has its *final* rows, and the *provisional* ones that it would add if all streams ended now.
`append` gives the final rows as they come. After each push, `complete` gives both kinds, and `update` what has changed.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from streamlab.columns.types import INTEGER
from streamlab.kernels.texts import Texts
from streamlab.sql.chunks import Chunk, concatenate
from streamlab.sql.grouping import Group
from streamlab.sql.operators import Filter, Operator, Project

Mode = Literal["append", "update", "complete"]
CHANGE = "change"
"""The last column in update mode, if a row can leave the result: 1 for a row that comes, and -1 for one that goes."""


class Result(NamedTuple):
    """A SELECT or an EXPLAIN."""

    number: int
    """From 0, in the order of the script."""
    schema: pa.Schema
    continuous: bool
    place: str


class Sink(Protocol):
    def open(self, result: Result) -> None: ...

    def rows(self, result: Result, batch: pa.RecordBatch) -> None:
        """More rows."""

    def whole(self, result: Result, table: pa.Table) -> None:
        """In complete mode, all rows in place of those before."""

    def close(self, result: Result) -> None: ...


class Collector:
    """The sink that keeps everything."""

    def __init__(self) -> None:
        self._batches: dict[int, tuple[pa.Schema, list[pa.RecordBatch]]] = {}

    @property
    def tables(self) -> list[pa.Table]:
        return [pa.Table.from_batches(batches, schema) for schema, batches in self._batches.values()]

    def open(self, result: Result) -> None:
        self._batches[result.number] = result.schema, []

    def rows(self, result: Result, batch: pa.RecordBatch) -> None:
        self._batches.setdefault(result.number, (result.schema, []))[1].append(batch)

    def whole(self, result: Result, table: pa.Table) -> None:
        self._batches[result.number] = result.schema, table.to_batches()

    def close(self, result: Result) -> None:
        pass


class Outlet:
    """Holds the sink, which no copy or pickle of the operators includes."""

    def __init__(self) -> None:
        self.sink: Sink = Collector()

    def __reduce__(self) -> Any:
        return Outlet, ()


@dataclass(eq=False)
class Output(Operator):
    result: Result
    outlet: Outlet
    mode: Mode = "append"
    provisional: bool = False
    """Whether the mode needs provisional rows, and the query can have some."""
    signed: bool = False

    @property
    def signature(self) -> Any:
        return self

    @property
    def state(self) -> Any:
        if self.mode == "complete":
            return "the final rows; it grows with them"
        return "the provisional rows last given" if self.provisional else "none"

    def start(self) -> None:
        self.final = [Chunk.empty(self.types)]
        """The final rows that `trigger` has yet to give, or in complete mode all of them."""
        self._shown, self._triggered = Chunk.empty(self.types), False
        self._steps: list[Operator] = []
        below = self.inputs[0]
        while isinstance(below, Filter | Project):
            self._steps.insert(0, below)
            below = below.inputs[0]
        self.group: Group | None = None
        """An operator that can tell its own changes, which saves finishing a copy of the query."""
        if self.mode == "update" and isinstance(below, Group) and not below.inputs[0].has_provisional_rows:
            self.group, below.tracked = below, True

    def receive(self, chunk: Chunk, port: int) -> None:
        if self.mode != "complete" and not self.provisional:
            self.outlet.sink.rows(self.result, self._batch(chunk))
        elif not self.group:
            self.final.append(chunk.settled())

    def give_changes(self, old: Chunk, new: Chunk) -> None:
        for step in self._steps:
            old, new = step.transform(old), step.transform(new)
        self._give_difference(old, new)

    def trigger(self, provisional: Chunk, pushed: bool) -> None:
        """The end of a stream, unlike a push, does not repeat a whole result that is the same."""
        rows = concatenate([*self.final, provisional])
        if self.mode == "update":
            self._give_difference(self._shown, rows)
            self.final, self._shown = [Chunk.empty(self.types)], provisional.settled()
            return
        self.final = [concatenate(self.final)]
        batch = self._batch(rows)
        if pushed or not self._triggered or not batch.equals(self._batch(self._shown)):
            self.outlet.sink.whole(self.result, pa.Table.from_batches([batch]))
        self._shown, self._triggered = rows.settled(), True

    def _give_difference(self, old: Chunk, new: Chunk) -> None:
        from streamlab.kernels.keymap import net

        rows = concatenate([old, new])
        places, weights = net(rows.words(Texts()), np.repeat([-1, 1], [old.size, new.size]))
        copies = np.abs(weights) if self.signed else np.maximum(weights, 0)
        if copies.any():
            changed = rows.take(np.repeat(places, copies))
            signs = Chunk([np.repeat(np.sign(weights), copies)], changed.size)
            self.outlet.sink.rows(self.result, self._batch(changed.beside(signs) if self.signed else changed))

    def _batch(self, chunk: Chunk) -> pa.RecordBatch:
        arrays = chunk.to_arrow([*self.types, *[INTEGER] * self.signed])
        return pa.RecordBatch.from_arrays(arrays, schema=self.result.schema)
