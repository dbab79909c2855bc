"""GROUP BY with no window, on the accumulators of `streamlab.views.grouping`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamlab.expressions.tree import Expression
from streamlab.kernels.texts import Texts
from streamlab.sql.chunks import Chunk, SortKey, as_words, concatenate, slots
from streamlab.sql.operators import Operator
from streamlab.windowing.grid import END


@dataclass(eq=False)
class Group(Operator):
    """Its columns are the keys and the aggregates. It gives its rows at the end, by key; `changes` tells sooner."""

    keys: tuple[Expression, ...]
    aggregates: tuple[Expression, ...]

    @property
    def state(self) -> Any:
        values = ", and its distinct values" if any(each.value == "distinct" for each in self.aggregates) else ""
        return f"the aggregates of each group{values}"

    def start(self) -> None:
        from streamlab.kernels.keymap import KeyMap
        from streamlab.sql.distinct import DistinctCounts
        from streamlab.views.grouping import Accumulator

        self._groups, self._texts = KeyMap(len(self.keys)), Texts()
        self._accumulators: list[Any] = [
            DistinctCounts() if each.value == "distinct" else Accumulator(each, self._texts, np.zeros, True)
            for each in self.aggregates
        ]
        self.tracked = False
        self._touched: list[np.ndarray] = []
        self._shown, self._shown_limit = np.zeros((0, len(self.aggregates)), np.int64), 0
        if not self.keys:  # the one group has a row even when it is empty
            self._touched.append(self._enter(np.empty((0, 1), np.int64)))

    def _enter(self, keys: np.ndarray) -> np.ndarray:
        groups = self._groups.add(keys)
        for accumulator in self._accumulators:
            accumulator.reserve(self._groups.id_limit)
        return groups

    def receive(self, chunk: Chunk, port: int) -> None:
        groups, weights = self._enter(chunk.select(self.keys).words(self._texts)), np.ones(chunk.size, np.int64)
        for accumulator, each in zip(self._accumulators, self.aggregates, strict=True):
            words = as_words(chunk.value(each.args[0]), self._texts)
            accumulator.add(groups, np.ascontiguousarray(words), weights)
        if self.tracked:
            self._touched.append(groups)

    def progress(self, watermark: int) -> None:
        self.watermark = watermark
        if watermark == END:
            groups = self._groups.ids()
            self.emit(self._rows(groups, self._values(groups)))

    def changes(self) -> tuple[Chunk, Chunk]:
        """The old and the new rows of the groups that have had a row since the last call. Set `tracked` first."""
        from streamlab.kernels.keymap import grown

        groups, self._touched = np.unique(np.concatenate([np.empty(0, np.int64), *self._touched])), []
        known = groups[groups < self._shown_limit]
        old, values = self._rows(known, self._shown[known].T.copy()), self._values(groups)
        self._shown, self._shown_limit = grown(self._shown, self._groups.id_limit), self._groups.id_limit
        self._shown[groups] = values.T
        return old, self._rows(groups, values)

    def _values(self, groups: np.ndarray) -> np.ndarray:
        values = [accumulator.words(groups) for accumulator in self._accumulators if len(groups)]
        return np.array(values, np.int64).reshape(len(self.aggregates), len(groups))

    def _rows(self, groups: np.ndarray, values: np.ndarray) -> Chunk:
        rows = Chunk.from_words([*self._groups.keys(groups), *values], self.types, self._texts, len(groups))
        return rows.sorted([SortKey(key) for key in slots(self.types[: len(self.keys)])])


@dataclass(eq=False)
class Align(Operator):
    """Puts side by side the rows of one group from operators that close their groups at the same watermark."""

    keys: int
    """Each input has the group's key as its first columns."""

    def start(self) -> None:
        self._received: list[list[Chunk]] = [[] for _ in self.inputs]

    def receive(self, chunk: Chunk, port: int) -> None:
        self._received[port].append(chunk)

    def progress(self, watermark: int) -> None:
        from streamlab.semistream.resident import ResidentJoin

        self.watermark, received, texts = watermark, self._received, Texts()
        self.start()
        if not all(received):
            return
        rows, *others = map(concatenate, received)
        keys = slots(self.types[: self.keys])
        for other in others:
            join, values = ResidentJoin(other.select(keys).words(texts), True), other.columns[self.keys :]
            pairs = join.pairs(rows.select(keys).words(texts))
            rows = concatenate([rows.take(own).beside(Chunk(values, other.size).take(found)) for own, found in pairs])
        self.emit(rows)
