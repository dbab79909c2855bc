"""Turns a log of interleaved transactions into its committed changes, each at its commit time.

A record of the log has the stream's columns, then its transaction's id and a mark: `CHANGE`, `COMMIT` or `ABORT`. A
change belongs to the next commit or abort with its id, so an id may be used again. Only a commit's time is read.

Memory: the changes of open transactions. Cost: constant a record, however long its transaction stays open.
"""

import numpy as np

from streamlab.columns.types import INTEGER
from streamlab.kernels.jit import kernel
from streamlab.kernels.keymap import KeyMap
from streamlab.windowing.reorder import Rows, taken

CHANGE, COMMIT, ABORT = 0, 1, 2


class Commits:
    """
    >>> times, values, ids, marks = np.array([[0, 0, 0, 9, 0], [10, 20, 30, 0, 0], [1, 2, 1, 1, 2], [0, 0, 0, 1, 2]])
    >>> [column.tolist() for column in Commits().push([times, values, ids, marks])]
    [[9, 9], [10, 30]]
    """

    TYPES = (INTEGER, INTEGER)

    def __init__(self) -> None:
        self.aborted_rows = 0
        self.open_rows = 0
        self.held_bytes = 0
        self._open: dict[int, list[np.ndarray]] = {}

    def push(self, records: Rows) -> Rows:
        """The changes that these records commit, in the order of their commits."""
        if self._open:
            ending = taken(records[-2], np.flatnonzero(records[-1] != CHANGE))
            if len(self._open) < len(ending):  # the interpreter goes through the fewer
                ending = ending[np.isin(ending, list(self._open))]
            if pieces := [piece for name in ending.tolist() for piece in self._open.pop(name, ())]:
                earlier = np.concatenate(pieces, axis=1)
                self._count(earlier, -1)
                records = [np.concatenate(pair) for pair in zip(earlier, records, strict=True)]
        *columns, names, marks = records
        ids, id_limit = _ids(names)
        order, ends, undecided = _committed(ids, marks, id_limit)
        self.aborted_rows += int(np.count_nonzero(marks == CHANGE)) - len(order) - len(undecided)
        if len(undecided):
            undecided = undecided[np.argsort(ids[undecided], kind="stable")]
            held = np.stack([column[undecided] for column in records])
            self._count(held, 1)
            for piece in np.split(held, np.flatnonzero(np.diff(ids[undecided])) + 1, axis=1):
                self._open.setdefault(int(piece[-2, 0]), []).append(piece.copy())
        return [taken(columns[0], ends), *(taken(column, order) for column in columns[1:])]

    def held(self) -> list[Rows]:
        return [list(piece) for pieces in self._open.values() for piece in pieces]

    def _count(self, records: np.ndarray, sign: int) -> None:
        self.open_rows += sign * records.shape[1]
        self.held_bytes += sign * records.nbytes


def _ids(names: np.ndarray) -> tuple[np.ndarray, int]:
    """Small numbers for the names, and one above them all. Names from a counter need no hash table."""
    if len(names) and (span := int(names.max()) - int(least := names.min())) < 2 * len(names):
        return names - least, span + 1
    known = KeyMap(1, capacity=len(names) // 2)
    return known.add(names[None]), known.id_limit


@kernel
def _committed(ids: np.ndarray, marks: np.ndarray, id_limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The committed changes in order, the commit of each, and the changes whose transactions are still open.

    Marks follow no pattern, so the loops do not branch on them.
    """
    count = len(ids)
    next_end, ends = np.full(id_limit, count, np.uint32), np.empty(count, np.uint32)
    places = np.zeros(count + 1, np.uint32)
    for back in range(count):
        i = np.uint64(count - 1 - back)
        name, ending = np.uint64(ids[i]), marks[i] != CHANGE
        ends[i] = next_end[name] = min(next_end[name], count - (back + 1) * ending)
        places[ends[i]] += 1
    total = 0
    for at in range(count + 1):  # a counting sort by the record that ends the transaction
        places[at], total = total, total + places[at]
    decided, order, commits = np.int64(places[count]), np.empty(count, np.int64), np.empty(count, np.int64)
    for row, end in enumerate(ends):
        order[places[end]] = row
        places[end] += 1
    kept = np.uint64(0)
    for row in order[:decided]:
        end = ends[np.uint64(row)]
        order[kept], commits[kept] = row, end
        kept += np.uint64((row != end) & (marks[end] == COMMIT))
    return order[:kept], commits[:kept], order[decided:]
