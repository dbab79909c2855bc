"""A relation that fits in memory is simply held there, and looked up with numpy and Arrow: no kernel has to load.

Its rows are put in the order of their keys' hashes, and a directory gives the place of the first hash with each value
of the leading bits. A key is confirmed in full. The output keeps the stream's order, and then the relation's.
"""

from collections.abc import Iterable, Iterator
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlab.data.arrays import BATCH_BYTES, flags, numbers, slices, split, values_of
from streamlab.data.hashes import key_hashes
from streamlab.semistream.sides import Keyed, Side

MOST_BYTES = 1 << 30
"""Well within the 2 GiB of text that an Arrow array holds."""
ROW_BYTES = 80
"""Beside its values, while the index is built."""
PART_ROWS = 1 << 16
STEPS = 3
"""From a key's place in the directory. The few that lie further on are found by bisection."""


class SharedHash(Exception):
    """Two of the relation's keys have one hash."""


class HeldJoin:
    """A group is the rows of one key. The last group, `_none`, has the row of NULLs that pads a left join."""

    def __init__(self, batch: pa.RecordBatch, side: Side, left: bool) -> None:
        parts = map(side.keys, list(split(batch, PART_ROWS)) or [batch])  # reading a key takes several times its size
        keys = list(map(pa.concat_arrays, zip(*parts, strict=True)))
        order, hashes = _by_hash(keys)
        firsts = np.flatnonzero(np.diff(hashes, prepend=~hashes[:1]))
        self._left, self._none, self._unique = left, len(firsts), len(firsts) == len(order)
        self._firsts = np.append(firsts, [len(order), len(order) + left])
        self._hashes = np.append(hashes[firsts], ~np.uint64(0))
        bits = self._none.bit_length() + 1
        self._shift = np.uint64(64 - bits)
        self._directory = np.zeros((1 << bits) + 1, np.int32)
        np.add.at(self._directory[1:], self._slots(self._hashes[:-1]), np.int32(1))
        self._directory.cumsum(out=self._directory)

        rows = pa.concat_arrays([numbers(order), pa.nulls(1, pa.int64())])
        self._columns = [batch[name].take(rows if left else numbers(order)) for name in side.carried.names]
        self._row_bytes = _row_bytes(self._columns, len(order) + left)
        self._longest_bytes = int(self._row_bytes.max(initial=0))
        self._keys = []
        if [key.type for key in keys] != [pa.int64()]:  # no two integers have one hash
            self._keys = [key.take(rows.take(numbers(self._firsts[:-1]))) for key in keys]
            if not self._unique and (self._groups(keys)[order] == self._none).any():
                raise SharedHash

    def run(self, batches: Iterable[Keyed], live: bool) -> Iterator[list[pa.Array]]:
        for keys, batch in batches:
            for own, others in self._pairs(self._groups(keys), batch):
                kept = batch if self._unique and len(own) == len(batch) else batch.take(numbers(own))
                yield kept.columns + [column.take(numbers(others)) for column in self._columns]

    def _pairs(self, groups: np.ndarray, batch: pa.RecordBatch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The batch's rows and the relation's that match, in runs that add about BATCH_BYTES at most."""
        own_bytes = _row_bytes([] if self._unique else batch.columns, len(batch))
        longest = self._longest_bytes + int(own_bytes.max())
        for own, others in self._single_pairs(groups) if self._unique else self._many_pairs(groups):
            if len(own) * longest <= BATCH_BYTES:
                yield own, others
            else:
                for part in slices(own_bytes[own] + self._row_bytes[others], BATCH_BYTES):
                    yield own[part], others[part]

    def _single_pairs(self, groups: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        own = np.arange(len(groups)) if self._left else np.flatnonzero(groups != self._none)
        return [(own, groups[own])] if len(own) else []

    def _many_pairs(self, groups: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        stops = self._firsts[groups + 1]
        ends = np.cumsum(stops - self._firsts[groups])
        shifts = stops - ends
        for first in range(0, ends[-1], PART_ROWS):
            places = np.arange(first, min(first + PART_ROWS, ends[-1]))
            own = ends.searchsorted(places, "right")
            yield own, places + shifts[own]

    def _slots(self, hashes: np.ndarray) -> np.ndarray:
        return (hashes >> self._shift).view(np.int64)

    def _groups(self, keys: list[pa.Array]) -> np.ndarray:
        hashes, known = key_hashes(keys), self._hashes
        groups = self._directory[self._slots(hashes)].astype(np.int64)
        behind = np.flatnonzero(known[groups] < hashes)
        for _ in range(STEPS):
            groups[behind] += 1
            behind = behind[known[groups[behind]] < hashes[behind]]
        groups[behind] = known.searchsorted(hashes[behind])
        if self._keys:
            same = flags(reduce(pc.and_, map(pc.equal, keys, (key.take(numbers(groups)) for key in self._keys))))
        else:
            same = (known[groups] == hashes) & flags(keys[0].is_valid())
        return groups if same.all() else np.where(same, groups, self._none)


def _by_hash(keys: list[pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose keys have no NULL, and their hashes, in rising order of these."""
    rows = np.flatnonzero(flags(reduce(pc.and_, (key.is_valid() for key in keys))))
    hashes = key_hashes(keys)[rows]
    rising = np.sort(hashes)
    repeats = (rising[1:] == rising[:-1]).any()
    return rows[hashes.argsort(stable=bool(repeats))], rising  # a stable sort takes five times as long


def _row_bytes(columns: list[pa.Array], rows: int) -> np.ndarray:
    """Exact for text and bytes; for other types, the mean."""
    sizes = np.ones(rows, np.int64)
    for column in columns if rows else ():
        if column.type in (pa.string(), pa.binary()):
            sizes += np.diff(values_of(column, np.int32, extra=1))
        elif column.type in (pa.large_string(), pa.large_binary()):
            sizes += np.diff(values_of(column, np.int64, extra=1))
        else:
            sizes += column.nbytes // rows
    return sizes
