"""Recompute: each query keeps its own copy of its window's rows, and aggregates every window from scratch.

It waits for whole timestamps, and groups and aggregates with the kernels of `shared-slices`.

Memory: the rows of the open windows, once for each query, and expired ones until they are half of their batch.
Cost: a row is aggregated once for each window of each query that holds it.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from streamlab.windowing.grid import END, positions
from streamlab.windowing.reorder import Rows
from streamlab.windows.algorithm import Job, Limited, WindowAlgorithm
from streamlab.windows.condensing import KEY
from streamlab.windows.frames import Sampler, sort_ties
from streamlab.windows.groups import Groups
from streamlab.windows.partials import Partials, summarize
from streamlab.windows.queries import Query, Result

STEP_ROWS = 1 << 16


class Recompute(WindowAlgorithm):
    Options = Limited

    def start(self, job: Job) -> None:
        kinds = {"time": _GridCopy, "count": _GridCopy, "session": _SessionCopy}
        self._copies = [kinds.get(query.kind, _FrameCopy)(job, query) for query in job.queries]

    def push(self, rows: Rows, watermark: int) -> Iterator[Result]:
        for number, copy in enumerate(self._copies):
            yield from (Result(number, columns) for columns in copy.push(rows, watermark) if columns)

    def words(self, column: int) -> list[np.ndarray]:
        return [words for copy in self._copies for words in copy.words(column)]


class _Copy:
    """The rows of a query's open windows, in pieces. Each has one more column, for the use of the kind of window."""

    def __init__(self, job: Job, query: Query) -> None:
        self.job, self.query = job, query
        self.pieces: list[np.ndarray] = []

    def push(self, rows: Rows, watermark: int) -> Iterator[list[np.ndarray]]:
        raise NotImplementedError

    def words(self, column: int) -> list[np.ndarray]:
        return [piece[column] for piece in self.pieces]

    def hold(self, piece: np.ndarray) -> None:
        if piece.shape[1]:
            self.pieces.append(self.job.budget.counted(piece))

    def take_by_key(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The held rows and then these, which have 0 in the last column, sorted by key; and the id of each key."""
        table, self.pieces = np.hstack([*self.pieces, np.stack([*rows, rows[0] * 0])]), []
        ids = Groups(self.query.keys).ids(list(table))
        order = np.argsort(ids, kind="stable")
        return table.take(order, axis=1), ids[order]

    def summarize(self, table: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> list[np.ndarray]:
        """The aggregates of each stretch of rows."""
        lengths = ends - starts
        steps = np.flatnonzero(np.diff(np.cumsum(lengths) // STEP_ROWS)) + 1
        found = []
        for low, high in pairwise([0, *steps, len(starts)]):
            cells = np.repeat(np.arange(high - low), lengths[low:high])
            places = np.arange(len(cells)) + (ends[low:high] - np.cumsum(lengths[low:high]))[cells]
            rows = [words[places] if i in self.query.aggregated else words for i, words in enumerate(table)]
            found.append(summarize(self.job.layout, self.query.aggregates, cells, high - low, rows))
        return [np.concatenate(parts) for parts in zip(*found, strict=True)]


class _GridCopy(_Copy):
    """The last column is the time or position."""

    rows_seen, next_id = 0, -END

    def push(self, rows: Rows, watermark: int) -> Iterator[list[np.ndarray]]:
        grid, places = self.query.grid, rows[0]
        if self.query.kind == "count":
            places = positions(rows[0], self.rows_seen)
            self.rows_seen += len(places)
            watermark = END if watermark == END else self.rows_seen
        self.hold(np.stack([*rows, places]))
        while self.pieces:
            self.next_id = max(self.next_id, grid.first_id(int(self.pieces[0][-1, 0])))
            start, end = grid.start(self.next_id), grid.end(self.next_id)
            if self.pieces[0][-1, 0] < start:
                piece = self.pieces[0]
                stale = piece[-1].searchsorted(start)
                self.pieces[:1] = [piece[:, stale:]] if stale < piece.shape[1] else []
            elif end > watermark:
                piece = self.pieces[0]
                # A view keeps its expired rows.
                if isinstance(piece.base, np.ndarray) and 2 * piece.nbytes < piece.base.nbytes:
                    self.pieces[0] = self.job.budget.counted(piece.copy())
                return
            else:
                yield self._window(start, end)
                self.next_id += 1

    def _window(self, start: int, end: int) -> list[np.ndarray]:
        window = list(np.hstack([piece[:-1, : piece[-1].searchsorted(end)] for piece in self.pieces]))
        layout, aggregates, groups = self.job.layout, self.query.aggregates, Groups(self.query.keys)
        labels = groups.labels(window)
        condensed = Partials(layout, aggregates).condense(labels, window, np.array([0, len(labels)]), len(labels) // 16)
        sets, count = groups.ids_of(condensed.cells[:, KEY]) - 1, len(groups.map)
        values = summarize(layout, aggregates, sets, count, window, condensed)
        return [*groups.keys(groups.map.ids()), np.full(count, start), np.full(count, end), *values]


class _SessionCopy(_Copy):
    def push(self, rows: Rows, watermark: int) -> Iterator[list[np.ndarray]]:
        table, ids = self.take_by_key(rows)
        if len(ids):
            gap = self.query.grid.size
            starts = np.flatnonzero(np.append(True, (np.diff(ids) != 0) | (table[0, :-1] + gap <= table[0, 1:])))
            ends = np.append(starts[1:], len(ids))
            closed = table[0, ends - 1] + gap <= watermark
            self.hold(table.compress(np.repeat(~closed, ends - starts), axis=1))
            starts, ends = starts[closed], ends[closed]
            keys = [table[key, starts] for key in self.query.keys]
            yield [*keys, table[0, starts], table[0, ends - 1] + gap, *self.summarize(table, starts, ends)]


class _FrameCopy(_Copy):
    """The last column is a row's number among those of its key, from 1."""

    def __init__(self, job: Job, query: Query) -> None:
        super().__init__(job, query)
        self._sampler = Sampler(job, query)

    def push(self, rows: Rows, watermark: int) -> Iterator[list[np.ndarray]]:
        yield self._sampler.push(self._frames(rows, watermark) if len(rows[0]) else [], watermark)

    def words(self, column: int) -> list[np.ndarray]:
        return super().words(column) + self._sampler.words(column)

    def _frames(self, rows: Rows, watermark: int) -> list[np.ndarray]:
        query = self.query
        table, ids = self.take_by_key(sort_ties(self.job, query, rows))
        places, first, shown = np.arange(len(ids)), ids.searchsorted(ids), table[-1] == 0
        table[-1] = np.maximum(table[-1, first], 1) + places - first
        if query.kind == "rows":
            starts, ends = np.maximum(places - query.grid.size, first), places + 1
            shown &= table[-1] % (query.grid.slide or 1) == 0
            self.hold(table.compress(ids.searchsorted(ids, "right") - places <= max(query.grid.size, 1), axis=1))
        else:
            times = np.unique(table[0])
            ranks = ids * len(times) + times.searchsorted(table[0])
            starts = ranks.searchsorted(ids * len(times) + times.searchsorted(table[0] - query.reach))
            ends = ranks.searchsorted(ranks, "right")
            shown &= (ends == places + 1) | (query.kind == "range")
            self.hold(table.compress(table[0] >= watermark - query.reach, axis=1))
        front = [table[column, shown] for column in (*query.keys, 0, *query.carried)]
        return front + self.summarize(table, starts[shown], ends[shown])
