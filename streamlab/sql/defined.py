"""Calls to aggregates that are written in SQL, on `streamlab.aggregates.operator`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamlab.aggregates.program import Frame, Table
from streamlab.columns.types import TEXT, type_of
from streamlab.expressions.tree import Expression
from streamlab.kernels.texts import Texts
from streamlab.sql.chunks import Chunk
from streamlab.sql.holding import checked_times
from streamlab.sql.operators import Clock, Operator, complete_below
from streamlab.windowing.grid import END


class Use(NamedTuple):
    aggregate: Any
    arguments: tuple[Expression, ...]
    keys: tuple[Expression, ...]
    frame: Frame | None = None
    time: Expression | None = None
    """Of a RANGE frame."""
    due: Expression | None = None
    """Which rows a SLIDE will keep."""


@dataclass(eq=False)
class Calls(Operator):
    """If `grouped`, it has one call, and its columns are the keys and the results.

    Otherwise it adds each call's results to the row that caused them: a row comes once for each combination.
    """

    uses: tuple[Use, ...]
    grouped: bool
    closing: int | None
    """Which key has the clock by which groups are closed."""
    clock: Clock | None
    version: int
    tables: dict[str, pa.Table] = field(kw_only=True)
    """Those of the script that the aggregates read."""

    @property
    def state(self) -> Any:
        from streamlab.aggregates.operator import describe

        return "; ".join(describe(use.aggregate, use.frame) for use in self.uses)

    def start(self) -> None:
        from streamlab.aggregates import operator
        from streamlab.windows.vocabulary import Vocabulary

        self._texts, self._key_texts = Texts(), Vocabulary()
        self._operators = [operator.Operator(use.aggregate, len(use.keys), self._texts, use.frame) for use in self.uses]
        for use, each in zip(self.uses, self._operators, strict=True):
            for name in use.aggregate.reads:
                rows = self.tables[name]
                each.load(
                    name, Chunk.from_arrow(rows, [type_of(kind) for kind in rows.schema.types]).words(self._texts)
                )
        self.tables = {name: rows.slice(0, 0) for name, rows in self.tables.items()}

    def written(self) -> Iterator[tuple[Table, pa.Table]]:
        """The tables of the script as each call has left them."""
        for use, each in zip(self.uses, self._operators, strict=True):
            for name in use.aggregate.writes:
                words, schema = each.table(name), self.tables[name].schema
                types = [type_of(kind) for kind in schema.types]
                rows = Chunk.from_words(words, types, self._texts, words.shape[1])
                yield use.aggregate.script_tables()[name], pa.Table.from_arrays(rows.to_arrow(types), schema.names)

    def receive(self, chunk: Chunk, port: int) -> None:
        chunk = chunk.on_time() if self.clock else chunk
        rows, added = None, []
        for use, each in zip(self.uses, self._operators, strict=True):
            keys = chunk.select(use.keys).words(self._key_texts)
            arguments = chunk.select(use.arguments).words(self._texts)
            times = checked_times(chunk.value(use.time)) if use.time else None
            results = each.push(keys, arguments, times, chunk.value(use.due) if use.due else None)
            if self.grouped:
                return self._give(results)
            if rows is None:
                rows, added = results.rows, list(results.columns)
                continue
            first = results.rows.searchsorted(rows)
            counts = results.rows.searchsorted(rows, "right") - first
            own = np.repeat(np.arange(len(rows)), counts)
            other = np.arange(len(own)) + (first + counts - np.cumsum(counts))[own]
            rows, added = rows[own], [*(words[own] for words in added), *results.columns.take(other, axis=1)]
        assert rows is not None
        self.emit(chunk.take(rows).beside(Chunk.from_words(added, self.types[chunk.width :], self._texts, len(rows))))

    def progress(self, watermark: int) -> None:
        moved, self.watermark = watermark > self.watermark, watermark
        for each in self._operators if moved and (watermark == END or self.clock) else ():
            if watermark == END:
                results = each.finish()
            else:
                keys = each.keys()
                results = each.close(keys.compress(keys[self.closing] < complete_below(self.clock, watermark), axis=1))
            if self.grouped:
                self._give(results)
        if self._key_texts.crowded:
            pairs = (
                zip(use.keys, each.keys(), strict=True) for use, each in zip(self.uses, self._operators, strict=True)
            )
            self._key_texts.retain(np.concatenate([words for own in pairs for key, words in own if key.type == TEXT]))

    def _give(self, results: Any) -> None:
        size, width = len(results.rows), len(results.keys)
        keys = Chunk.from_words(results.keys, self.types[:width], self._key_texts, size)
        self.emit(keys.beside(Chunk.from_words(results.columns, self.types[width:], self._texts, size)))
