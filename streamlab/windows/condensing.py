"""The hot loop of time and count windows: one pass that groups each slice's rows by key and aggregates one column.

It has a small hash table of its own, which stays in the CPU's cache, so that the larger structures are touched once for
each key and slice and not for each row. A full table is emptied, and a key may then get a second cell in its slice.
"""

import numpy as np

from streamlab.kernels.hashing import GOLDEN
from streamlab.kernels.jit import kernel
from streamlab.kernels.machine import prefetch
from streamlab.kernels.texts import NULL
from streamlab.kernels.vectors import add_words, lower_words

KEY, ROWS, LOW, HIGH, LEAST, GREATEST = range(6)  # of a cell; the greatest is complemented
SLICE, FIRST_ROW, NULLS = range(3)  # seldom touched, and so kept apart
FEWEST_BITS, MOST_BITS = 12, 17
_CELL_BYTES = 8 * (GREATEST + 1)
_AHEAD_BYTES = 2048


def condense(
    keys: np.ndarray, values: np.ndarray, cuts: np.ndarray, expected_keys: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two parts of the cells, in the order of their first rows, and the cell of each row. `values` may be empty.

    >>> cells, _, of_rows = condense(np.array([7, 8, 7, 7]), np.array([1, 2, 4, 8]), np.array([0, 3, 4]), 2)
    >>> cells[:, [KEY, LOW]].tolist(), of_rows.tolist()
    ([[7, 5], [8, 2], [7, 8]], [0, 1, 0, 2])
    """
    bits = min(max((4 * expected_keys).bit_length(), FEWEST_BITS), MOST_BITS, len(keys).bit_length() + 2)
    cells, rest = np.empty((len(keys), GREATEST + 1), np.int64), np.empty((len(keys), NULLS + 1), np.int64)
    of_rows = np.empty(len(keys), np.int32)
    count = _condense(keys, values, cuts, np.full(1 << bits, -1, np.int32), 64 - bits, cells, rest, of_rows)
    return cells[:count], rest[:count], of_rows


@kernel
def _condense(
    keys: np.ndarray,
    values: np.ndarray,
    cuts: np.ndarray,
    slots: np.ndarray,
    shift: int,
    cells: np.ndarray,
    rest: np.ndarray,
    of_rows: np.ndarray,
) -> int:
    count, mask = 0, np.uint64(len(slots) - 1)
    for run in range(len(cuts) - 1):
        first = count  # a slot with an earlier cell is empty
        for i in range(np.uint64(cuts[run]), np.uint64(cuts[run + 1])):
            prefetch(keys, 8 * np.int64(i) + _AHEAD_BYTES)
            prefetch(values, 8 * np.int64(i) + _AHEAD_BYTES)
            key, value = keys[i], values[i] if len(values) else NULL
            slot = (np.uint64(key) * GOLDEN) >> np.uint64(shift)
            while slots[slot] >= first and cells[np.uint64(slots[slot]), KEY] != key:
                slot = (slot + np.uint64(1)) & mask
            if slots[slot] < first:
                slots[slot] = count
                cells[count, KEY], cells[count, ROWS], cells[count, LOW], cells[count, HIGH] = key, 0, 0, 0
                cells[count, LEAST] = cells[count, GREATEST] = ~NULL
                rest[count, SLICE], rest[count, FIRST_ROW], rest[count, NULLS] = run, i, 0
                count += 1
                if 2 * (count - first) > len(slots):
                    first = count
            cell = np.uint64(slots[slot])
            of_rows[i] = cell
            if value == NULL:
                cells[cell, ROWS] += 1
                rest[cell, NULLS] += 1
            else:
                add_words(cells, np.int64(cell) * _CELL_BYTES, (0, 1, value & (2**32 - 1), value >> 32))
                lower_words(cells, np.int64(cell) * _CELL_BYTES + 8 * LEAST, (value, ~value))
    return count


@kernel
def merge(
    table: np.ndarray, places: np.ndarray, cells: np.ndarray, rest: np.ndarray, count_at: int, least_at: int
) -> None:
    """Add each cell's column to a partial aggregate."""
    for cell, place in enumerate(places):
        table[place, count_at] += cells[cell, ROWS] - rest[cell, NULLS]
        table[place, count_at + 1] += cells[cell, LOW]
        table[place, count_at + 2] += cells[cell, HIGH]
        table[place, least_at] = min(table[place, least_at], cells[cell, LEAST])
        table[place, least_at + 1] = min(table[place, least_at + 1], cells[cell, GREATEST])
