"""Consumes results in full: into a digest and, where rows must be compared or kept, into one table for all queries."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import pyarrow as pa

from streamlab.columns.types import FLOAT, TEXT, Type
from streamlab.columns.words import Column
from streamlab.data.arrays import numbers
from streamlab.data.layout import distinct_names
from streamlab.harness.digest import Digest, row_hashes
from streamlab.kernels.texts import Texts
from streamlab.windows.queries import LATE, Result
from streamlab.windows.workload import Built

PAUSE_ROWS = 1 << 16


class Answer:
    """The table has the column `query`, and then those of all queries, which share those of one name and type."""

    def __init__(
        self, workload: Built, with_rows: bool, paused: Callable[[], AbstractContextManager] = nullcontext
    ) -> None:
        outputs = {number: query.output(workload.layout) for number, query in enumerate(workload.queries)}
        outputs |= {LATE: workload.layout} if workload.keep_late else {}
        self._types = {number: output.types for number, output in outputs.items()}
        self._slots = {
            number: [
                (name, kind, names[:i].count(name)) for i, (name, kind) in enumerate(zip(names, types, strict=True))
            ]
            for number, (names, types) in outputs.items()
        }
        self._all_slots = list(dict.fromkeys(slot for slots in self._slots.values() for slot in slots))
        fields = zip(
            distinct_names(["query", *(slot[0] for slot in self._all_slots)]),
            [pa.int64(), *(_arrow(slot[1]) for slot in self._all_slots)],
            strict=True,
        )
        self._schema = pa.schema(fields)
        self.digest, self._with_rows, self._paused = Digest(), with_rows, paused
        self._pending: list[tuple[Result, Texts]] = []
        self._batches: list[pa.RecordBatch] = []
        self._converted_rows = 0

    def add(self, results: Iterable[Result], texts: Texts) -> None:
        for result in results:
            if not (rows := len(result.columns[0])):
                continue
            types = self._types[result.query]
            columns = [
                Column(column, kind, texts) if isinstance(column, np.ndarray) else column
                for column, kind in zip(result.columns, types, strict=True)
            ]
            self.digest.add(
                [np.broadcast_to(result.queries, rows).copy(), *columns] if len(self._types) > 1 else columns
            )
            if self._with_rows:  # texts may be forgotten at the next push
                shown = [
                    _shown(*pair, texts) if pair[1] == TEXT else pair[0]
                    for pair in zip(result.columns, types, strict=True)
                ]
                self._pending.append((Result(result.queries, shown), texts))
                if self.digest.rows > self._converted_rows + PAUSE_ROWS:
                    with self._paused():
                        self._convert()

    def table(self) -> pa.Table:
        self._convert()
        return pa.Table.from_batches(self._batches, self._schema)

    def _convert(self) -> None:
        for result, texts in self._pending:
            rows, own = len(result.columns[0]), dict(zip(self._slots[result.query], result.columns, strict=True))
            arrays = [
                _shown(own[slot], slot[1], texts) if slot in own else pa.nulls(rows, _arrow(slot[1]))
                for slot in self._all_slots
            ]
            queries = numbers(np.broadcast_to(result.queries, rows))
            self._batches.append(pa.RecordBatch.from_arrays([queries, *arrays], schema=self._schema))
        self._pending, self._converted_rows = [], self.digest.rows


def needs_tolerance(workload: Built) -> bool:
    aggregates = {aggregate for query in workload.queries for aggregate in query.aggregates}
    return any(each.function in ("sum", "avg") and each.type(workload.layout) == FLOAT for each in aggregates)


def shared_rows(one: pa.Table, other: pa.Table) -> int:
    """How many rows the two bags have in common, with floats compared in single precision."""

    def counted(table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        columns = [
            column.cast(pa.float32(), safe=False) if column.type == pa.float64() else column for column in table.columns
        ]
        return np.unique(row_hashes(columns), return_counts=True)

    (hashes, counts), (other_hashes, other_counts) = counted(one), counted(other)
    _, places, other_places = np.intersect1d(hashes, other_hashes, assume_unique=True, return_indices=True)
    return int(np.minimum(counts[places], other_counts[other_places]).sum())


def _arrow(kind: Type) -> pa.DataType:
    return pa.decimal128(38, kind.scale) if kind.kind == "decimal" else kind.arrow


def _shown(column: Any, kind: Type, texts: Texts) -> pa.Array:
    return Column(column, kind, texts).to_arrow() if isinstance(column, np.ndarray) else column.cast(_arrow(kind))
