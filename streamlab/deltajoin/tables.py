"""A table as every engine is given it: a baseline in the order of its primary key, and a log of changes.

All values are words (see `streamlab.columns.words`), and column `ID` is the primary key.
"""

from typing import NamedTuple

import numpy as np

from streamlab.deltajoin.query import ID
from streamlab.kernels.jit import kernel

INSERT, UPDATE, DELETE = range(3)


class Memtable(NamedTuple):
    """What a store keeps of a log: an entry for each changed primary key, in that key's order."""

    alive: np.ndarray
    whole: np.ndarray
    """Whether the row was inserted, so that it owes nothing to the baseline."""
    values: np.ndarray
    """A line for each entry."""
    sets: np.ndarray
    """Which of the values replace the baseline's."""


class Log(NamedTuple):
    """Changes in order. An insert sets every column, and each change sets `ID`."""

    ops: np.ndarray
    values: np.ndarray
    """A line for each column."""
    sets: np.ndarray

    def take(self, which: np.ndarray) -> "Log":
        return Log(self.ops[which], self.values[:, which], self.sets[:, which])

    def memtable(self) -> Memtable:
        ids, entries = np.unique(self.values[ID], return_inverse=True)
        flags, shape = np.zeros((2, len(ids)), np.bool_), (len(ids), len(self.values))
        table = Memtable(flags[0], flags[1], np.zeros(shape, np.int64), np.zeros(shape, np.bool_))
        _replay(self.ops, np.ascontiguousarray(self.values), np.ascontiguousarray(self.sets), entries, table)
        return table


@kernel
def _replay(ops: np.ndarray, values: np.ndarray, sets: np.ndarray, entries: np.ndarray, table: Memtable) -> None:
    for change, entry in enumerate(entries):
        table.alive[entry] = ops[change] != DELETE
        table.whole[entry] |= ops[change] == INSERT
        for column in range(len(values)):
            if sets[column, change]:
                table.values[entry, column], table.sets[entry, column] = values[column, change], True


class Piece(NamedTuple):
    """A range of a table's primary keys."""

    baseline: np.ndarray
    """A line for each column."""
    log: Log
