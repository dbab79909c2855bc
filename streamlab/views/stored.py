"""The stored view: a bag of rows of words.

Most views have about a row for each row of their largest table, as a join along foreign keys does. That source is then
the *anchor*, and an array has a slot for each of its row ids. A row lies in the slot of the row that it came from, so
it is found without hashing, and its next version takes its place. A hash table counts the other rows: those that pad
the anchor, those whose slot is taken, and all the rows of a view that has no such source.

    slot    the row's words, then 1 if it is in the view or 0 if the slot is free

Call `lay_out` if the view is not grouped, then `add` for the first rows, then `change`. Each row takes constant time.
Rows come with the tuples that they were made from, which only a view with an anchor reads.
"""

from collections.abc import Iterator

import numpy as np

from streamlab.kernels.jit import kernel
from streamlab.kernels.keymap import AHEAD, Bag, grown, prefetch_row
from streamlab.views.tables import ROWS_AT_ONCE, Database, Delta, inserted, netted, with_headroom


class StoredView:
    def __init__(self, database: Database) -> None:
        self.database, width = database, len(database.view.outputs)
        self.anchor: int | None = None
        self.slots = np.zeros((0, width + 1), np.int64)
        self.hashed = Bag(width, zeros=database.zeros)
        self._factors = np.random.default_rng(0).integers(2**63, size=width) | 1

    def lay_out(self, tuples: np.ndarray, may_anchor: bool) -> None:
        """Take as the anchor a source that gives half of these tuples a slot, and fills half of its slots."""
        served = [int(np.count_nonzero(np.bincount(ids)[1:])) if may_anchor else 0 for ids in tuples]
        best, rest = int(np.argmax(served)), tuples.shape[1]
        if 2 * served[best] >= max(rest, len(self._table(best)), 1):
            self.anchor, rest = best, rest - served[best]
        self.hashed.reserve(with_headroom(rest))

    def add(self, rows: np.ndarray, tuples: np.ndarray) -> None:
        self.hashed.count(*self._moved(inserted(rows), tuples, 1))

    def change(self, rows: Delta, tuples: np.ndarray) -> Delta:
        """Add signed rows, and give their net change."""
        # Those that go make room for those that come, some of which may go again.
        rest = self._moved(rows, tuples, -1, 1, -1)
        if len(rest.weights):
            first, _, before, after = counted = self.hashed.count(*rest)
            self.hashed.sweep(counted)
            if rest is rows and len(first) < len(rows.weights):
                changed = (before != after).nonzero()[0]
                return Delta(rows.tuples.take(first[changed], axis=1), (after - before)[changed])
        return rows if rest is rows or self._all_differ(rows.tuples) else netted([rows])

    def contents(self) -> Iterator[Delta]:
        """In one part or more. Equal rows may be listed apart."""
        filled, ids = self.slots[:, -1].nonzero()[0], self.hashed.ids()
        for start in range(0, len(filled), ROWS_AT_ONCE):
            yield inserted(self.slots[filled[start : start + ROWS_AT_ONCE], :-1].T.copy())
        for start in range(0, max(len(ids), 1), ROWS_AT_ONCE):
            part = ids[start : start + ROWS_AT_ONCE]
            yield Delta(self.hashed.keys(part), self.hashed.counts[part])

    def _table(self, source: int) -> Bag:
        return self.database.tables[self.database.view.sources[source].table].rows

    def _moved(self, rows: Delta, tuples: np.ndarray, *signs: int) -> Delta:
        """For each sign in turn, move rows into their slots (1) or out (-1). Gives what is left for the hash table."""
        if self.anchor is None:
            return rows
        self.slots = grown(self.slots, len(self._table(self.anchor).entries), self.database.zeros)
        ids, left = np.ascontiguousarray(tuples[self.anchor]), rows.weights.copy()
        for sign in signs:
            _move(self.slots, ids, rows.tuples, left, sign)
        return Delta(rows.tuples, left).take(left.nonzero()[0])

    def _all_differ(self, rows: np.ndarray) -> bool:
        """True only if they do, as they mostly will. Sorting hashes takes a quarter of the time of counting rows."""
        hashes = np.sort(np.einsum("c,cr->r", self._factors, rows))
        return bool((hashes[1:] != hashes[:-1]).all())


@kernel
def _move(slots: np.ndarray, ids: np.ndarray, rows: np.ndarray, weights: np.ndarray, sign: int) -> None:
    width, chosen, count = np.uint64(len(rows)), np.empty(len(ids), np.uint64), 0
    for at in range(len(ids)):
        chosen[count] = at
        count += (weights[at] * sign > 0) & (ids[at] != 0)
    for at in range(count):
        prefetch_row(slots, ids[chosen[min(at + AHEAD, count - 1)]])
        i = chosen[at]
        slot = np.uint64(ids[i])
        hindrance = slots[slot, width] ^ (sign < 0)
        if sign < 0:
            for column in range(width):
                hindrance |= slots[slot, column] ^ rows[column, i]
        elif not hindrance:
            for column in range(width):
                slots[slot, column] = rows[column, i]
        if not hindrance:
            slots[slot, width] += sign
            weights[i] -= sign
