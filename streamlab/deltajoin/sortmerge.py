"""The join of one range, on its node: sort the keys, merge them into groups, and put out each group's pairs.

Only keys are sorted. Merged rows stay in the arrays in which they arrived, until they are put out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamlab.deltajoin.memory import room, written, zeros
from streamlab.deltajoin.node import Node
from streamlab.deltajoin.shard import extent
from streamlab.kernels.jit import inline, kernel
from streamlab.kernels.machine import load_int64, prefetch

BATCH_ROWS = 4096, 32_768
"""The least and the most. Threads take turns at the interpreter for each column of a batch, so few batches are best."""
BATCH_WORDS = 1 << 20
TILE_ROWS = 8
AHEAD = 32


class Sorted(NamedTuple):
    keys: np.ndarray
    order: np.ndarray
    """For each key, the number of its row, counted through the arrays that arrived."""
    ranks: np.ndarray = np.empty(0, np.uint32)
    """Unless it is empty, the place of each such number among the rows that have come."""


def sort(node: Node, arrived: Sequence[np.ndarray]) -> Sorted:
    """Sorts words of a key's leading bits and its row's number, which is several times faster than an argsort."""
    given, order = zeros(node.budget, 2, sum(map(len, arrived)))
    node.rows_joined += len(given)
    low, high = extent(np.concatenate(arrived, out=given))
    row_bits = len(given).bit_length()
    lost_bits = max(max(high - low, 0).bit_length() + row_bits - 63, 0)
    _pack(given, low, lost_bits, row_bits, order)
    order.sort()
    keys = zeros(node.budget, len(given)) if lost_bits else given
    if not _unpack(given, low, lost_bits, row_bits, order, keys):
        mended = keys.argsort(kind="stable")
        keys[:], order[:] = keys[mended], order[mended]
    return Sorted(keys, order)


def groups(node: Node, left: Sorted, right: Sorted) -> np.ndarray:
    """For each key of both: where it starts and ends in `left`, and in `right`."""
    found = room(min(len(left.keys), len(right.keys)), 4)
    return written(node.budget, found, _merge(left.keys, right.keys, found))


def renumbered(node: Node, run: Sorted, marks: np.ndarray) -> Sorted:
    """For when only the marked keys' rows have come."""
    _rank(marks, ranks := zeros(node.budget, len(marks), dtype=np.uint32))
    return run._replace(ranks=ranks)


class Output:
    """A node's batch of joined rows."""

    def __init__(self, node: Node) -> None:
        self._node, widths = node, [len(side.payload) for side in node.query.sides]
        rows = int(np.clip(min(node.rows_joined, BATCH_WORDS // (3 + sum(widths))), *BATCH_ROWS))
        # An odd number of cache lines keeps a row's values out of one set of the CPU's cache.
        lines = zeros(node.budget, 3 + sum(widths), rows // 16 * 16 + 8)
        self._keys, self._numbers, *self._sides = np.split(lines, [1, 3, 3 + widths[0]])

    def put(self, found: np.ndarray, sides: Sequence[Sorted], rows: Sequence[Sequence[np.ndarray]]) -> None:
        """Emit every pair of the groups. `rows` has each side's arrays of merged rows."""
        keys, numbers, cursor = self._keys[0], self._numbers, np.zeros(3, np.int64)
        layouts = [_layout(arrays, keys) for arrays in rows]
        while count := _pairs(found, sides[0], sides[1], cursor, keys, numbers):
            for side, batch in enumerate(self._sides):
                _transpose(keys, layouts[side], sides[side].ranks, numbers[side, :count], batch)
            self._node.emit(keys[:count], *(batch[:, :count] for batch in self._sides))


def _layout(arrays: Sequence[np.ndarray], anchor: np.ndarray) -> np.ndarray:
    """Each array's first row, and where row 0 would be if the array reached back to it, in bytes from `anchor`."""
    assert all(array.flags.c_contiguous for array in arrays)
    firsts = np.cumsum([0, *map(len, arrays)])[:-1]
    starts = np.array([array.ctypes.data - anchor.ctypes.data for array in arrays])
    return np.stack([firsts, starts - firsts * 8 * arrays[0].shape[1]])


@kernel
def _pack(keys: np.ndarray, low: int, lost_bits: int, row_bits: int, words: np.ndarray) -> None:
    for i in range(len(keys)):
        words[i] = np.int64(np.uint64(keys[i] - low) >> np.uint64(lost_bits)) << row_bits | i


@kernel
def _unpack(given: np.ndarray, low: int, lost_bits: int, row_bits: int, order: np.ndarray, keys: np.ndarray) -> bool:
    """Keys that differ only in their lost bits are put in order by insertion. False if there were too many."""
    mask, moves = (1 << row_bits) - 1, 0
    if not lost_bits:
        for i in range(len(order)):
            keys[i], order[i] = (order[i] >> row_bits) + low, order[i] & mask
        return True
    for i in range(len(order)):
        prefetch(given, 8 * (order[min(i + AHEAD, len(order) - 1)] & mask))
        row, at = order[i] & mask, i
        while at and keys[at - 1] > given[row] and moves < len(order):
            keys[at], order[at], at, moves = keys[at - 1], order[at - 1], at - 1, moves + 1
        keys[at], order[at] = given[row], row
    return moves < len(order)


@inline
def _skip(keys: np.ndarray, at: int, wanted: int) -> int:
    """Past keys below `wanted`, in strides, since the changed rows are usually far fewer than the others."""
    while at + 8 < len(keys) and keys[at + 8] < wanted:
        at += 8
    return at + 1


@kernel
def _merge(left: np.ndarray, right: np.ndarray, found: np.ndarray) -> int:
    i = j = count = 0
    while i < len(left) and j < len(right):
        key = left[i]
        if key < right[j]:
            i = _skip(left, i, right[j])
        elif key > right[j]:
            j = _skip(right, j, key)
        else:
            found[count, 0], found[count, 2] = i, j
            while i < len(left) and left[i] == key:
                i += 1
            while j < len(right) and right[j] == key:
                j += 1
            found[count, 1], found[count, 3] = i, j
            count += 1
    return count


@kernel
def mark(found: np.ndarray, side: int, order: np.ndarray, marks: np.ndarray) -> None:
    """Mark one side's rows that are in the groups."""
    for group in range(len(found)):
        for i in range(found[group, 2 * side], found[group, 2 * side + 1]):
            marks[order[i]] = True


@kernel
def _rank(marks: np.ndarray, ranks: np.ndarray) -> None:
    count = 0
    for i in range(len(marks)):
        ranks[i] = count
        count += marks[i]


@kernel
def _pairs(
    found: np.ndarray, left: Sorted, right: Sorted, cursor: np.ndarray, keys: np.ndarray, numbers: np.ndarray
) -> int:
    """The next batch of pairs. `cursor` is a group, and how far into it each side is."""
    group, i, j, count = cursor[0], cursor[1], cursor[2], 0
    while group < len(found) and count < len(keys):
        one, other = found[group, 0] + i, found[group, 2] + j
        keys[count], numbers[0, count], numbers[1, count] = left.keys[one], left.order[one], right.order[other]
        count, j = count + 1, j + 1
        if other + 1 == found[group, 3]:
            i, j = i + 1, 0
            if one + 1 == found[group, 1]:
                group, i = group + 1, 0
    cursor[0], cursor[1], cursor[2] = group, i, j
    return count


@kernel
def _transpose(
    anchor: np.ndarray, layout: np.ndarray, ranks: np.ndarray, numbers: np.ndarray, batch: np.ndarray
) -> None:
    """Copy the rows into the batch's columns. `numbers` is overwritten with their positions."""
    row_bytes = 8 * len(batch)
    if len(ranks):
        for i in range(len(numbers)):
            numbers[i] = ranks[np.uint64(numbers[i])]
    shifts = np.zeros(len(numbers), np.int64)
    for array in range(layout.shape[1]):
        first, shift = layout[0, array], layout[1, array]
        for i in range(len(numbers)):
            shifts[i] = shift if first <= numbers[i] else shifts[i]
    for i in range(len(numbers)):
        numbers[i] = shifts[i] + numbers[i] * row_bytes
    for start in range(0, len(numbers), TILE_ROWS):
        for ahead in numbers[start + AHEAD : start + AHEAD + TILE_ROWS]:
            for line in range(0, row_bytes, 64):
                prefetch(anchor, ahead + line)
            prefetch(anchor, ahead + row_bytes - 1)
        tile = numbers[start : start + TILE_ROWS]
        for column in range(len(batch)):
            for i in range(len(tile)):
                batch[column, np.uint64(start + i)] = load_int64(anchor, tile[i] + 8 * column)
