"""A node's part of one table: the baseline, a column after another, and the memtable of its changed rows.

    runs()    once: the join keys of the unchanged rows and of the changed ones. No row is merged for this.
    merge()   whole rows, for those that an algorithm picks from a run. It counts them, and the pages that they lie in.

The baseline has no index. Beside its order, only the least and the greatest join key are known.
"""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from streamlab.columns.types import TEXT
from streamlab.deltajoin.memory import zeros
from streamlab.deltajoin.query import ID, Query, Side
from streamlab.deltajoin.tables import Memtable, Piece
from streamlab.errors import UserError
from streamlab.expressions.evaluation import Batch, evaluate
from streamlab.expressions.tree import references, walk
from streamlab.harness.meters import Budget
from streamlab.kernels.jit import kernel
from streamlab.kernels.machine import prefetch
from streamlab.kernels.texts import NULL, Texts

PAGE_BYTES = 4096
PAGE_ROWS = PAGE_BYTES // 8
FILTER_ROWS = 1 << 16
TURN_ROWS = 2048
AHEAD = 12


class Run(NamedTuple):
    """Join keys of one kind of rows, in the order of the primary key."""

    keys: np.ndarray
    hidden: np.ndarray
    """Where a row is superseded, deleted or filtered out. A NULL key is not marked, but joins nothing either."""
    low: int
    high: int
    """No key that joins lies outside these two."""
    changed: bool
    """Whether the rows are the memtable's."""
    places: np.ndarray | None = None
    """For a selection, where each row is in the baseline or the memtable."""


@kernel
def extent(keys: np.ndarray) -> tuple[int, int]:
    """The least and the greatest key but NULL. They cross if there is none."""
    low, high = ~NULL, NULL
    for i in range(len(keys)):
        low, high = min(low, ~NULL if keys[i] == NULL else keys[i]), max(high, keys[i])
    return low, high


class Shard:
    def __init__(self, query: Query, side: Side, piece: Piece, budget: Budget) -> None:
        self.side, self.budget = side, budget
        self.baseline, self.memtable = piece.baseline, piece.log.memtable()
        self.rows_in = self.baseline.shape[1] + len(piece.log.ops)
        self.rows_merged = 0
        self._extent = extent(self.baseline[side.join])
        self._pages = np.zeros((len(self.baseline), -(-self.baseline.shape[1] // PAGE_ROWS)), np.bool_)
        self._positions = np.empty(0, np.int64)
        # A filter may add to its dictionary, which other threads read.
        on_text = side.filter and any(part.type == TEXT for part in walk(side.filter.condition))
        self._texts = deepcopy(query.texts) if on_text and query.texts is not None else Texts()
        self._fails(self.baseline[:, :0], np.empty(0, np.bool_))  # imports what the filter needs
        budget.reserve(self.baseline.nbytes + sum(array.nbytes for array in self.memtable))

    @property
    def touched_bytes(self) -> int:
        return PAGE_BYTES * int(self._pages.sum())

    def runs(self) -> list[Run]:
        """The baseline's, then the memtable's. The filter has been applied to each row's current values."""
        side, keys, table = self.side, self.baseline[self.side.join], self.memtable
        hidden = zeros(self.budget, len(keys), dtype=np.bool_)
        self._positions = zeros(self.budget, len(table.alive))
        _locate(self.baseline[ID], table, self._positions, hidden, self._pages[ID])
        needed = side.probed
        self._pages[needed] = True
        current = self._fetch(np.array(needed), True, np.arange(len(table.alive)), np.array([len(table.alive)]))
        gone = ~table.alive
        if side.filter:
            for start in range(0, len(keys), FILTER_ROWS):
                part = slice(start, start + FILTER_ROWS)
                hidden[part] |= self._fails(self.baseline[:, part], hidden[part])
            gone |= self._fails(dict(zip(needed, current.T, strict=True)), gone)
        new_keys = self.budget.counted(np.where(gone, NULL, current[:, 0]))
        return [Run(keys, hidden, *self._extent, False), Run(new_keys, gone, *extent(new_keys), True)]

    def merge(self, run: Run, picks: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each array of rising places in the run: those rows' current `side.payload`, a line for each row."""
        ends = np.cumsum([len(each) for each in picks])
        places = zeros(self.budget, int(ends[-1]))
        if run.places is None:
            np.concatenate(picks, out=places)
        else:
            for own, out in zip(picks, np.split(places, ends[:-1]), strict=True):
                run.places.take(own, out=out, mode="clip")  # the default would go through a copy
        self.rows_merged += len(places)
        return np.split(self._fetch(self.side.payload, run.changed, places, ends), ends[:-1])

    def _fetch(self, columns: np.ndarray, changed: bool, places: np.ndarray, ends: np.ndarray) -> np.ndarray:
        rows = zeros(self.budget, len(places), len(columns))
        _gather(self.baseline, columns, self._positions[places] if changed else places, ends, rows, self._pages)
        if changed:
            _overlay(self.memtable.values, self.memtable.sets, columns, places, rows)
        return rows

    def _fails(self, columns: Any, gone: np.ndarray) -> np.ndarray:
        if not self.side.filter:
            return gone
        condition = self.side.filter.condition
        batch = Batch({name: columns[name.source] for name in references(condition)}, len(gone), self._texts)
        with suppress(UserError):
            return evaluate(condition, batch) != 1
        # An error, such as an overflow, counts only if a current row has it.
        live, fails = np.flatnonzero(~gone), gone.copy()
        fails[live] = evaluate(condition, batch.take(live, condition)) != 1
        return fails


@kernel
def _locate(ids: np.ndarray, table: Memtable, positions: np.ndarray, hidden: np.ndarray, pages: np.ndarray) -> None:
    """Hide each entry's row, and note its place if it is still needed, or -1. It gallops from an interpolated guess."""
    positions[:] = -1
    if len(ids) == 0:
        return
    entries, last = table.values, len(ids) - 1
    scale = last / max(float(ids[last] - ids[0]), 1.0)
    for entry in range(len(entries)):
        prefetch(entries, 8 * (entry + 4 * AHEAD) * entries.shape[1])
        prefetch(ids, 8 * int((entries[min(entry + AHEAD, len(entries) - 1), ID] - ids[0]) * scale))
        wanted = entries[entry, ID]
        low = high = min(max(int((wanted - ids[0]) * scale), 0), last)
        step = 1
        while low > 0 and ids[low] > wanted:
            low, high, step = max(low - step, 0), low, 2 * step
        while high < last and ids[high] < wanted:
            low, high, step = high, min(high + step, last), 2 * step
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if ids[middle] < wanted else (low, middle)
        pages[low // PAGE_ROWS] = True
        there = ids[low] == wanted
        hidden[low] |= there
        positions[entry] = (low + 1) * (there & table.alive[entry] & ~table.whole[entry]) - 1


@kernel
def _gather(
    baseline: np.ndarray,
    columns: np.ndarray,
    positions: np.ndarray,
    ends: np.ndarray,
    rows: np.ndarray,
    pages: np.ndarray,
) -> None:
    """`ends` cuts the positions into rising lists. They take turns, so that the baseline is passed over only once."""
    cursors = np.zeros(len(ends), np.int64)
    for each in range(1, len(ends)):
        cursors[each] = ends[each - 1]
    for limit in range(TURN_ROWS, baseline.shape[1] + TURN_ROWS, TURN_ROWS):
        for each in range(len(ends)):
            i, page = cursors[each], -1
            while i < ends[each] and positions[i] < limit:
                position, ahead = positions[i], positions[min(i + AHEAD, len(positions) - 1)]
                if position >= 0:
                    if position // PAGE_ROWS != page:
                        page = position // PAGE_ROWS
                        for place in range(len(columns)):
                            pages[columns[place], page] = True
                    for place in range(len(columns)):
                        prefetch(baseline, 8 * (columns[place] * baseline.shape[1] + ahead))
                        rows[i, place] = baseline[np.uint64(columns[place]), np.uint64(position)]
                i += 1
            cursors[each] = i


@kernel
def _overlay(values: np.ndarray, sets: np.ndarray, columns: np.ndarray, entries: np.ndarray, rows: np.ndarray) -> None:
    for i in range(len(entries)):
        ahead = entries[min(i + AHEAD, len(entries) - 1)] * values.shape[1]
        prefetch(sets, ahead)
        prefetch(values, 8 * ahead)
        prefetch(values, 8 * (ahead + values.shape[1] - 1))
        for place in range(len(columns)):
            new, old = values[entries[i], columns[place]], rows[i, place]
            rows[i, place] = new if sets[entries[i], columns[place]] else old
