"""What the outside engines share: their tables, the choice of a formulation, and the digest of their output.

An engine holds each baseline in memory in the order of its primary key, and the same memtable as the built-in
algorithms. Primary and join keys are narrowed to 32 bits where they fit.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from streamlab.columns.types import INTEGER
from streamlab.data.arrays import numbers
from streamlab.deltajoin.algorithm import DeltaJoin
from streamlab.deltajoin.query import ID, Query
from streamlab.deltajoin.shard import extent
from streamlab.deltajoin.workload import Built
from streamlab.harness.digest import Digest
from streamlab.harness.fields import Model
from streamlab.harness.formulations import fastest

FLAGS_FOR_A_ROW = 32


class Tables(NamedTuple):
    baselines: list[pa.Table]
    """With the columns c0 (the primary key), c1 and so on."""
    memtables: list[pa.Table]
    """With those, `alive`, `whole`, and s1 and so on, which say whether the entry sets c1."""
    dense: tuple[int, int] | None
    """The least and greatest join key, if they are integers close enough for a flag each."""
    rows_in: int


class Engine(DeltaJoin):
    peer = True
    formulations: ClassVar[tuple[str, ...]]
    copies: ClassVar[bool]
    """Whether it makes its own copy of the tables. If not, those that it is given count as its memory."""

    def opened(self, query: Query, threads: int) -> AbstractContextManager[None]:
        raise NotImplementedError

    def load(self, tables: Tables) -> None:
        raise NotImplementedError

    def output(self, formulation: str) -> Iterator[list[Any]]:
        """Batches of Arrow columns."""
        raise NotImplementedError

    def choices(self, dense: bool) -> list[str]:
        given = self.options.formulation
        return [given] if given else [name for name in self.formulations if dense or name != "flags"]

    def fastest(self, built: Built, threads: int) -> Model:
        with self.opened(built.query, threads):
            self.load(tables := arrow_tables(built))
            choices = self.choices(tables.dense is not None)
            best = fastest(choices, lambda name: nullcontext(lambda: consume(self.output(name), threads)))
        return self.options.model_copy(update={"formulation": best})


def arrow_tables(built: Built) -> Tables:
    query, pieces = built.query, built.whole()
    memtables = [piece.log.memtable() for piece in pieces]

    def bounds(columns: Iterable[int]) -> tuple[int, int]:
        found = [
            extent(words)
            for piece, table, column in zip(pieces, memtables, columns, strict=True)
            for words in (piece.baseline[column], table.values[table.sets[:, column], column])
        ]
        return min(low for low, _ in found), max(high for _, high in found)

    def narrow(low: int, high: int) -> bool:
        return -(2**30) <= low <= high < 2**30

    def booleans(values: np.ndarray) -> pa.Array:
        return numbers(values.view(np.int8)).cast(pa.bool_())

    low, high = bounds(side.join for side in query.sides)
    integers, small_ids = query.sides[0].types[query.sides[0].join] == INTEGER, narrow(*bounds([ID, ID]))
    rows_in = sum(piece.baseline.shape[1] + len(piece.log.ops) for piece in pieces)
    dense = integers and narrow(low, high) and high - low < FLAGS_FOR_A_ROW * rows_in
    tables = Tables([], [], (low, high) if dense else None, rows_in)
    for side, piece, table in zip(query.sides, pieces, memtables, strict=True):
        baseline, entries = query.named(side, piece.baseline), query.named(side, table.values.T)
        for column in [ID] * small_ids + [side.join] * (integers and narrow(low, high)):
            for arrays in (baseline, entries):
                arrays[f"c{column}"] = arrays[f"c{column}"].cast(pa.int32(), safe=False)
        entries |= {f"s{column}": booleans(table.sets[:, column]) for column in range(1, len(side.types))}
        tables.baselines.append(pa.table(baseline))
        tables.memtables.append(pa.table(entries | {"alive": booleans(table.alive), "whole": booleans(table.whole)}))
    return tables


def consume(batches: Iterable[list[Any]], threads: int) -> Digest:
    """The digest, made on as many threads as the built-in algorithms have for theirs."""

    def digested(columns: list[Any]) -> Digest:
        digest = Digest()
        digest.add(columns)
        return digest

    if threads == 1:
        return sum(map(digested, batches), Digest())
    total = Digest()
    waiting: deque[Future[Digest]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for columns in batches:
            waiting.append(pool.submit(digested, columns))
            if len(waiting) > 2 * threads:
                total += waiting.popleft().result()
        return sum((future.result() for future in waiting), total)
