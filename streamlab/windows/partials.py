"""Partial aggregates as rows of words, which combine by addition and by minimum, in any order and exactly.

    | lead words | rows | for each column: count, limbs of its sum | for each column: least, ~greatest |
                 '------------------ added ------------------------'---------- the minimum ------------'

A sum is a fixed-point number in limbs of 32 bits: two for integers, and for floats as many as the magnitudes seen so
far need. It is rounded only in a result, so it depends on no order. Floats are compared in their sortable form, and
their extremes also tell whether an infinity or a NaN was among them.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from streamlab.columns.types import FLOAT
from streamlab.columns.words import float_words, sortable
from streamlab.errors import UserError
from streamlab.kernels.exact_sums import limb_floats
from streamlab.kernels.jit import kernel
from streamlab.kernels.keymap import KeyMap
from streamlab.kernels.texts import NULL
from streamlab.kernels.vectors import lower_words
from streamlab.windowing.reorder import Rows
from streamlab.windows.condensing import ROWS, Condensed, add_to_limbs, condense, merge
from streamlab.windows.queries import Aggregate, Layout

MOST_SUMMED_ROWS = 2**31
_LIMB, _GREATEST, _NOT_FINITE = 2**32 - 1, 2**63 - 1, 2047
_FLOAT_LIMBS = 4  # three that a value may touch, and one for carries


class Partials:
    def __init__(self, layout: Layout, aggregates: Iterable[Aggregate], lead: int = 0) -> None:
        self.layout, self.rows_at = layout, lead
        columns = [column for function, column in aggregates if column is not None and function != "distinct"]
        self._limbs = {column: range(0 if layout.types[column] == FLOAT else 2) for column in columns}
        self._arrange()

    def _arrange(self) -> None:
        self._count_at, at = {}, self.rows_at + 1
        for column, limbs in self._limbs.items():
            self._count_at[column], at = at, at + 1 + len(limbs)
        self.extremes_at = at
        self._least_at = {column: at + 2 * number for number, column in enumerate(self._limbs)}
        self.blank = np.array([0] * at + [_GREATEST] * 2 * len(self._limbs))

    def widen(self, rows: Rows) -> np.ndarray | None:
        """Make room for these rows' floats. If that changes the words, gives the new place of each old one."""
        before, count_at, extremes_at = dict(self._limbs), self._count_at, self.extremes_at
        for column, limbs in before.items():
            if self.layout.types[column] == FLOAT and (needed := _limbs_for(*_exponents(rows[column]))):
                limbs = limbs or needed
                self._limbs[column] = range(min(limbs.start, needed.start), max(limbs.stop, needed.stop))
        if self._limbs == before:
            return None
        places = np.arange(len(self.blank))
        self._arrange()
        places[extremes_at:] += self.extremes_at - extremes_at
        for column, limbs in before.items():
            old, new = count_at[column], self._count_at[column]
            places[old] = new
            places[old + 1 : old + 1 + len(limbs)] = np.array(limbs) + new + 1 - self._limbs[column].start
        return places

    def condense(self, labels: np.ndarray, rows: Rows, cuts: np.ndarray, expected_keys: int) -> Condensed:
        """Group the rows, and aggregate the first column on the way."""
        column = next(iter(self._limbs), None)
        if column is None:
            return condense(labels, labels[:0], cuts, expected_keys)
        exponents = _exponents(rows[column]) if self.layout.types[column] == FLOAT else None
        return condense(labels, rows[column], cuts, expected_keys, exponents)

    def fold(
        self, table: np.ndarray, places: np.ndarray, cells: np.ndarray, rows: Rows, condensed: Condensed | None
    ) -> None:
        """Add the values of row i to `table[places[cells[i]]]`. Counting the rows is left to the caller."""
        words, starts, cells = table.reshape(-1), places * table.shape[1], cells.astype(np.int32, copy=False)
        for number, (column, limbs) in enumerate(self._limbs.items()):
            at = self._count_at[column], self._least_at[column]
            which: slice | np.ndarray = slice(None)
            if condensed and not number:
                merge(words, starts, condensed.cells, condensed.rest, condensed.split, *at, limbs.start)
                which = condensed.left_over
            if self.layout.types[column] == FLOAT:
                _fold_floats(words, starts, cells[which], rows[column][which], *at, limbs.start)
            elif isinstance(which, slice):
                _fold_exact(words, starts, cells, rows[column], *at)

    def value(self, words: np.ndarray, aggregate: Aggregate) -> np.ndarray:
        """An aggregate other than count distinct, of partials that are the columns of `words`."""
        function, column = aggregate
        if column is None:
            return words[self.rows_at]
        at, kind = self._count_at[column], self.layout.types[column]
        counts = words[at]
        if function == "count":
            return counts
        least, greatest = words[self._least_at[column]], words[self._least_at[column] + 1]
        if function in ("min", "max"):
            found = least if function == "min" else ~greatest
            found = sortable(found) if kind == FLOAT else found
        elif counts.max(initial=0) >= MOST_SUMMED_ROWS:
            raise UserError(f"{aggregate.name(self.layout)} has over 2**31 rows of one key in a window; shorten that")
        elif kind == FLOAT:
            limbs = self._limbs[column]
            sums = limb_floats(words[at + 1 : at + 1 + len(limbs)].copy(), limbs.start) if limbs else counts * 0.0
            low, high = sortable(least).view(np.float64), sortable(~greatest).view(np.float64)
            with np.errstate(all="ignore"):
                sums = np.where(np.isfinite(low) & np.isfinite(high), sums, low + high)
                found = float_words(sums / counts if function == "avg" else sums)
        elif function == "avg":
            low, high = words[at + 1], words[at + 2]
            found = float_words(((high + (low >> 32)) * 2.0**32 + (low & _LIMB)) / counts.clip(1) / 10.0**kind.scale)
        elif not _exact_sums(words[at + 1], words[at + 2], found := np.empty(len(counts), np.int64)):
            raise UserError(f"{aggregate.name(self.layout)} does not fit in 64 bits; make that column floating-point")
        return found if counts.all() else np.where(counts == 0, NULL, found)


def summarize(
    layout: Layout,
    aggregates: Sequence[Aggregate],
    cells: np.ndarray,
    count: int,
    rows: Rows,
    condensed: Condensed | None = None,
) -> list[np.ndarray]:
    """The aggregates of `count` sets of rows, from scratch. Row i is in the set `cells[i]`.

    If the rows have been `condensed`, `cells` has the set of each of its cells instead.
    """
    partials = Partials(layout, aggregates)
    partials.widen(rows)
    table = np.tile(partials.blank, (count, 1))
    sets, cells = (cells, condensed.of_rows) if condensed else (np.arange(count), cells)
    counts = condensed.cells[:, ROWS] if condensed else np.bincount(cells, None, count)
    np.add.at(table[:, partials.rows_at], sets, counts)
    partials.fold(table, sets, cells, rows, condensed)
    words = table.T.copy()

    def distinct(values: np.ndarray) -> np.ndarray:
        pairs = KeyMap(2)
        pairs.add(np.stack([sets[cells], values]).compress(values != NULL, axis=1))
        return np.bincount(pairs.entries[1 : pairs.id_limit, 0], minlength=count)

    return [
        distinct(rows[each.column or 0]) if each.function == "distinct" else partials.value(words, each)
        for each in aggregates
    ]


@kernel
def _fold_exact(
    table: np.ndarray, starts: np.ndarray, cells: np.ndarray, values: np.ndarray, count_at: int, least_at: int
) -> None:
    one, two = np.uint64(1), np.uint64(2)  # an unsigned index needs no test for being negative
    for i in range(len(values)):
        value, start = values[i], starts[np.uint64(cells[i])]
        if value != NULL:
            count, least = np.uint64(start + count_at), np.uint64(start + least_at)
            table[count] += 1
            table[count + one] += value & _LIMB
            table[count + two] += value >> 32
            table[least] = min(table[least], value)
            table[least + one] = min(table[least + one], ~value)


@kernel
def _exact_sums(low: np.ndarray, high: np.ndarray, sums: np.ndarray) -> bool:
    """Fill in the sums, and say whether all fit."""
    fit = True
    for i in range(len(sums)):
        top = high[i] + (low[i] >> 32)
        sums[i] = top << 32 | low[i] & _LIMB
        fit &= (sums[i] >> 32 == top) & (sums[i] != NULL)
    return fit


def _limbs_for(least: int, greatest: int) -> range:
    return range((least - 1075) >> 5, ((greatest - 1075) >> 5) + _FLOAT_LIMBS) if greatest else range(0)


@kernel
def _exponents(values: np.ndarray) -> tuple[int, int]:
    """The least and greatest exponent field of the floats that are finite and not 0. With none, the greatest is 0."""
    least, greatest = _NOT_FINITE, 0
    for i in range(len(values)):
        exponent = max((values[i] >> 52) & _NOT_FINITE, 1)
        counts = (values[i] & _GREATEST != 0) & (exponent != _NOT_FINITE)
        least, greatest = min(least, exponent if counts else _NOT_FINITE), max(greatest, exponent if counts else 0)
    return least, greatest


@kernel
def _fold_floats(
    table: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
    count_at: int,
    least_at: int,
    lowest: int,
) -> None:
    for i in range(len(values)):
        value, start = values[i], starts[np.uint64(cells[i])]
        if value == NULL:
            continue
        ordered, exponent = value ^ ((value >> 63) & _GREATEST), (value >> 52) & _NOT_FINITE
        table[np.uint64(start + count_at)] += 1
        lower_words(table, 8 * (start + least_at), (ordered, ~ordered))
        if value != 0 and exponent != _NOT_FINITE:
            digits, place = value & (2**52 - 1) | min(exponent, 1) << 52, max(exponent, 1) - 1075
            add_to_limbs(table, start + count_at + 1 - lowest, digits, value >> 63 | 1, place)
