"""Puts a stream in time order, and holds each timestamp back until it is complete.

A row is late if its time is more than `lateness` before that of any earlier row. That depends on the rows alone, not on
where batches end. The watermark is the greatest time so far less the lateness: all times below it are complete.

Memory: the rows at or above the watermark, in sorted runs. Cost: a comparison a row, and no copy, for a batch in
order; a sort otherwise.
"""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamlab.kernels.jit import kernel
from streamlab.kernels.machine import prefetch
from streamlab.windowing.grid import END

_AHEAD_BYTES = 16384

Rows = Sequence[np.ndarray]
"""Columns of one length, the first of which is the time."""


class Released(NamedTuple):
    parts: list[Rows]
    """Whole timestamps in order, ties as they arrived. No part is empty. They may share the memory of the batch."""
    late: np.ndarray
    """Where in the batch the late rows are."""


class Reorder:
    """
    >>> stream = Reorder(lateness=2)
    >>> parts, late = stream.push([np.array([4, 3, 7, 4, 5])])
    >>> [part[0].tolist() for part in parts], late.tolist(), stream.watermark
    ([[3, 4]], [3], 5)
    >>> [part[0].tolist() for part in stream.finish()]
    [[5, 7]]
    """

    def __init__(self, lateness: int = 0, whole: bool = True) -> None:
        """Unless `whole`, rows at the watermark are released too, so that a timestamp may come in pieces."""
        self.lateness = lateness
        self._beyond = 0 if whole else 1
        self.watermark = -END
        self.late_rows = 0
        self.held_bytes = 0
        self._runs: list[tuple[int, int, Rows]] = []  # a heap, by first time and then by arrival
        self._pushes = 0

    def push(self, rows: Rows) -> Released:
        times, late = rows[0], np.empty(0, np.int64)
        if len(times) and (times[0] < self.watermark or not _ascending(times)):
            late = _late(times, self.lateness, self.watermark)
            self.late_rows += len(late)
            rows = _sorted([np.delete(column, late) for column in rows] if len(late) else rows)
            times = rows[0]
        if not len(times):
            return Released([], late)
        self.watermark = max(self.watermark, int(times[-1]) - self.lateness)
        pieces, ready = self._due(), int(times.searchsorted(self.watermark + self._beyond))
        mixed = int(times[:ready].searchsorted(max(piece[0][-1] for piece in pieces), "right")) if pieces else 0
        parts = [_merged([*pieces, [column[:mixed] for column in rows]])] if pieces else []
        if mixed < ready:
            parts.append([column[mixed:ready] for column in rows])
        self._pushes += 1
        self._hold(self._pushes, [column[ready:].copy() for column in rows])
        return Released(parts, late)

    def advance(self, watermark: int) -> list[Rows]:
        """Declare the times below `watermark` complete, with no row to show it."""
        self.watermark = max(self.watermark, watermark)
        return [_merged(pieces)] if (pieces := self._due()) else []

    def finish(self) -> list[Rows]:
        return self.advance(END)

    def held(self) -> list[Rows]:
        return [run for _, _, run in self._runs]

    def _hold(self, arrival: int, run: Rows) -> None:
        if len(run[0]):
            heapq.heappush(self._runs, (int(run[0][0]), arrival, run))
            self.held_bytes += sum(column.nbytes for column in run)

    def _due(self) -> list[Rows]:
        """The held rows below the watermark, by the batch that they came in."""
        pieces: dict[int, Rows] = {}
        while self._runs and self._runs[0][0] < self.watermark + self._beyond:
            _, arrival, run = heapq.heappop(self._runs)
            self.held_bytes -= sum(column.nbytes for column in run)
            ready = run[0].searchsorted(self.watermark + self._beyond)
            pieces[arrival] = [column[:ready] for column in run]
            self._hold(arrival, [column[ready:] for column in run])
        return [pieces[arrival] for arrival in sorted(pieces)]


def disorder(times: np.ndarray) -> int:
    """The least lateness at which none of these rows is late.

    >>> disorder(np.array([4, 3, 7, 4, 5]))
    3
    """
    return int((np.maximum.accumulate(times) - times).max(initial=0))


def _merged(pieces: list[Rows]) -> Rows:
    rows = [np.concatenate(columns) for columns in zip(*pieces, strict=True)]
    return rows if _ascending(rows[0]) else _sorted(rows)


def _sorted(rows: Rows) -> Rows:
    order = _order(rows[0])
    return [taken(column, order) for column in rows]


def _order(times: np.ndarray) -> np.ndarray:
    """A stable argsort, by counting if the times are close together.

    Otherwise each time takes its place along if that fits, since numpy sorts bare words several times as fast.

    >>> [_order(np.array([5, -3, 5, 4]) << shift).tolist() for shift in (0, 30, 59)]
    [[1, 3, 0, 2], [1, 3, 0, 2], [1, 3, 0, 2]]
    """
    bits, least = len(times).bit_length(), int(times.min()) if len(times) else 0
    span = int(times.max(initial=least)) - least
    if span < 4 * len(times) < 2**31:
        return _counting_order(times, least, span)
    if span >> (63 - bits):
        return np.argsort(times, kind="stable")
    words = (times - least) << bits | np.arange(len(times))
    words.sort()
    return words & ((1 << bits) - 1)


@kernel
def _ascending(times: np.ndarray) -> bool:
    falls = 0
    for i in range(len(times) - 1):
        falls += times[i + 1] < times[i]
    return falls == 0


@kernel
def _late(times: np.ndarray, lateness: int, watermark: int) -> np.ndarray:
    late, count = np.empty(len(times), np.int64), 0
    for i, time in enumerate(times):
        watermark = max(watermark, time - lateness)
        if time < watermark:
            late[count] = i
            count += 1
    return late[:count]


@kernel
def _counting_order(times: np.ndarray, least: int, span: int) -> np.ndarray:
    places, order, total = np.zeros(span + 1, np.uint32), np.empty(len(times), np.int64), 0
    for time in times:
        places[np.uint64(time - least)] += 1
    for at in range(len(places)):
        places[at], total = total, total + places[at]
    for i, time in enumerate(times):
        order[places[np.uint64(time - least)]] = i
        places[np.uint64(time - least)] += 1
    return order


@kernel
def taken(column: np.ndarray, places: np.ndarray) -> np.ndarray:
    """As `column[places]`, for places that are nearly in order. They are not checked."""
    found = np.empty(len(places), np.int64)
    for i, place in enumerate(places):
        prefetch(column, 8 * place + _AHEAD_BYTES)
        found[i] = column[np.uint64(place)]
    return found
