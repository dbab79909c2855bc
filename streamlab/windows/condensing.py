"""The hot loop of time and count windows: one pass that groups each slice's rows by key and aggregates one column.

It has a small hash table of its own, which stays in the CPU's cache, so that the larger structures are touched once for
each key and slice and not for each row. A full table is emptied, and a key may then get a second cell in its slice.

A cell's sum is exact, in two words. An integer is split at bit 32, and a float by a `Split` that suits the greatest of
the batch. A float that is far smaller, or not finite, is left over for a pass of its own.
"""

from typing import NamedTuple

import numpy as np

from streamlab.kernels.hashing import GOLDEN
from streamlab.kernels.jit import inline, kernel
from streamlab.kernels.machine import prefetch
from streamlab.kernels.texts import NULL
from streamlab.kernels.vectors import add_words, lower_words

KEY, ROWS, LOW, HIGH, LEAST, GREATEST = range(6)  # of a cell; the greatest is complemented
SLICE, FIRST_ROW, NULLS = range(3)  # seldom touched, and so kept apart
FEWEST_BITS, MOST_BITS = 12, 17
_CELL_BYTES = 8 * (GREATEST + 1)
_AHEAD_BYTES = 2048
_LIMB, _MAGNITUDE = 2**32 - 1, 2**63 - 1
_SMALLEST_SPLIT = 64  # of exponent fields; below it, the scale would overflow


class Split(NamedTuple):
    """A float with an exponent field from `least` to `greatest` is `(high << bits) + low` of the least's last bit."""

    least: int
    greatest: int
    bits: int
    scale: float
    """The float times this is `high + low / 2**bits`."""


class Condensed(NamedTuple):
    cells: np.ndarray
    """In the order of their first rows."""
    rest: np.ndarray
    of_rows: np.ndarray
    """The cell of each row."""
    left_over: np.ndarray
    """The rows whose floats were taken for NULL."""
    split: Split | None
    """None for integers. Their kernels are compiled apart, since a test in the loop would cost a tenth of it."""


def condense(
    keys: np.ndarray, values: np.ndarray, cuts: np.ndarray, expected_keys: int, exponents: tuple[int, int] | None = None
) -> Condensed:
    """`values` may be empty. If they are floats, `exponents` has the least and greatest field of the finite ones.

    >>> found = condense(np.array([7, 8, 7, 7]), np.array([1, 2, 4, 8]), np.array([0, 3, 4]), 2)
    >>> found.cells[:, [KEY, LOW]].tolist(), found.of_rows.tolist()
    ([[7, 5], [8, 2], [7, 8]], [0, 1, 0, 2])
    """
    bits = min(max((4 * expected_keys).bit_length(), FEWEST_BITS), MOST_BITS, len(keys).bit_length() + 2)
    cells, rest = np.empty((len(keys), GREATEST + 1), np.int64), np.empty((len(keys), NULLS + 1), np.int64)
    of_rows, left_over = np.empty(len(keys), np.int32), np.empty(len(keys) if exponents else 0, np.int32)
    split, slots = _split(*exponents, len(keys)) if exponents else None, np.full(1 << bits, -1, np.int32)
    count, left = _condense(keys, values, cuts, split, slots, 64 - bits, cells, rest, of_rows, left_over)
    return Condensed(cells[:count], rest[:count], of_rows, left_over[:left], split)


def _split(least: int, greatest: int, rows: int) -> Split:
    """As wide as is needed, or as lets each half of so many rows add up within a word."""
    greatest, most_bits = max(greatest, _SMALLEST_SPLIT), 63 - rows.bit_length()
    least = max(min(least, greatest), greatest + 53 - 2 * most_bits, _SMALLEST_SPLIT)
    bits = (greatest - least + 54) // 2
    return Split(least, greatest, bits, 2.0 ** (1075 - least - bits))


@kernel
def _condense(
    keys: np.ndarray,
    values: np.ndarray,
    cuts: np.ndarray,
    split: Split | None,
    slots: np.ndarray,
    shift: int,
    cells: np.ndarray,
    rest: np.ndarray,
    of_rows: np.ndarray,
    left_over: np.ndarray,
) -> tuple[int, int]:
    count, left, mask = 0, 0, np.uint64(len(slots) - 1)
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
            low, high = value & _LIMB, value >> 32
            if split is not None:
                scaled = np.int64(value).view(np.float64) * split.scale
                if (split.least <= (value & _MAGNITUDE) >> 52 <= split.greatest) | (value == 0):
                    high = int(scaled)
                    low, value = int((scaled - high) * (1 << split.bits)), value ^ (value >> 63) & _MAGNITUDE
                else:
                    left_over[left] = i
                    left, value = left + (value != NULL), NULL
            if value == NULL:
                cells[cell, ROWS] += 1
                rest[cell, NULLS] += 1
            else:
                add_words(cells, np.int64(cell) * _CELL_BYTES, (0, 1, low, high))
                lower_words(cells, np.int64(cell) * _CELL_BYTES + 8 * LEAST, (value, ~value))
    return count, left


@inline
def add_to_limbs(table: np.ndarray, first: int, digits: int, sign: int, place: int) -> None:
    """Add `sign * digits << place` to the number whose limb 0 is at `first`."""
    at, shift = first + (place >> 5), place & 31
    table[np.uint64(at)] += sign * ((digits << shift) & _LIMB)
    table[np.uint64(at + 1)] += sign * ((digits >> (32 - shift)) & _LIMB)
    table[np.uint64(at + 2)] += sign * (digits >> 32 >> (32 - shift))


@kernel
def merge(
    table: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
    rest: np.ndarray,
    split: Split | None,
    count_at: int,
    least_at: int,
    lowest: int,
) -> None:
    """Add each cell's column to a partial aggregate, whose first limb is number `lowest`."""
    for cell, start in enumerate(starts):
        count, low, high = start + count_at, cells[cell, LOW], cells[cell, HIGH]
        table[np.uint64(count)] += cells[cell, ROWS] - rest[cell, NULLS]
        lower_words(table, 8 * (start + least_at), (cells[cell, LEAST], cells[cell, GREATEST]))
        if split is None:
            add_words(table, 8 * (count + 1), (low, high))
        elif low | high:  # or there may be no limbs
            add_to_limbs(table, count + 1 - lowest, abs(low), low >> 63 | 1, split.least - 1075)
            add_to_limbs(table, count + 1 - lowest, abs(high), high >> 63 | 1, split.least - 1075 + split.bits)
