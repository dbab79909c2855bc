"""A queue of partial aggregates for each key, and the aggregates of any stretch of a queue.

    cells = queues.append(...)     or `append_slices`: fold rows into entries, one for each key and position
    queues.aggregate(stretches)    any number of times; for one key, the ends of its stretches may not go back

A key's entries are numbered for ever, and lie in a ring within one arena. Each holds the aggregate from itself up to
the entry that it links to. A stretch is answered by following the links, and every entry on the way is then extended
to the stretch's end, so later stretches take few steps: under three on average for one sliding window.

Count distinct does not combine. Each value counts in the last entry that has it, so a stretch's answer is a sum of
entries, which a Fenwick tree over the ring gives in logarithmic time.

Memory: when the arena is full it is built again, without entries before `horizon` and without keys that have none.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamlab.kernels.jit import inline, kernel
from streamlab.kernels.keymap import AHEAD, KeyMap, grown, prefetch_row
from streamlab.kernels.machine import copy_bytes, load_int64, prefetch
from streamlab.kernels.texts import NULL
from streamlab.kernels.vectors import add_words, lower_words
from streamlab.windowing.grid import END
from streamlab.windowing.reorder import Rows
from streamlab.windows.algorithm import Job
from streamlab.windows.condensing import FIRST_ROW, KEY, ROWS, SLICE, Condensed
from streamlab.windows.groups import Groups
from streamlab.windows.partials import Partials
from streamlab.windows.queries import Aggregate

BASE, SIZE, HEAD, TAIL, WANTED = range(5)  # of a ring
POSITION, LINK, TREES = range(3)  # of an entry, before its partial aggregate
FEWEST_PAIRS_TO_SWEEP = 4096
PIECE_CELLS = 1 << 14
_LINE_WORDS = 8


class Cells(NamedTuple):
    """The entries that a batch has added to, in the order of their first rows."""

    groups: np.ndarray
    positions: np.ndarray
    first_rows: np.ndarray
    numbers: np.ndarray
    """In their queues."""
    of_rows: np.ndarray
    """The cell of each row."""


class Stretches(NamedTuple):
    groups: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    rows: np.ndarray
    """How many rows of the batch precede its end. These may not go back either; `END` is all."""


class Queues:
    def __init__(self, job: Job, keys: Sequence[int], aggregates: Iterable[Aggregate], most_entries: int = END) -> None:
        aggregates = list(aggregates)
        self._zeros = job.budget.zeros
        self.groups = Groups(keys, self._zeros)
        distinct = dict.fromkeys(column or 0 for function, column in aggregates if function == "distinct")
        self._trees = {column: _Tree(TREES + i, KeyMap(2, 1, self._zeros)) for i, column in enumerate(distinct)}
        self._partials = Partials(job.layout, aggregates, lead=TREES + len(distinct))
        self.horizon, self._most_entries = -END, most_entries
        """Entries before this position are not needed any more, nor are those of a key before its last so many."""
        self.piece_rows = PIECE_CELLS
        """About how many rows make `PIECE_CELLS` entries. More at once would push the queues out of the CPU's cache."""
        self.rings = np.zeros((0, WANTED + 1), np.int64)
        self.entries, self._used = self._arena(0), 0
        self._marks, self._stamp = np.zeros(0, np.int64), 1

    def append(self, rows: Rows, groups: np.ndarray, positions: np.ndarray, apart: bool = False) -> Cells:
        """Take rows with a position each. If `apart`, each has an entry of its own."""
        self._marks = grown(self._marks, self.groups.map.id_limit, self._zeros)
        found, of_rows = np.empty((5, len(groups)), np.int64), np.empty(len(groups), np.int32)
        count = _find_cells(groups, positions, apart, self._marks, self._stamp, found, of_rows)
        self._stamp += count
        return self._add(rows, Cells._make([*found[:4, :count], of_rows]), found[4, :count], apart, None)

    def append_slices(self, rows: Rows, cuts: np.ndarray, positions: np.ndarray) -> Cells:
        """Take rows of which those from `cuts[i]` to `cuts[i + 1]` are at `positions[i]`."""
        condensed = self._partials.condense(self.groups.labels(rows), rows, cuts, len(self.groups.map))
        found, rest = condensed.cells, condensed.rest
        groups, numbers = self.groups.ids_of(found[:, KEY]), np.empty(len(found), np.int64)
        cells = Cells(groups, positions[rest[:, SLICE]], rest[:, FIRST_ROW].copy(), numbers, condensed.of_rows)
        return self._add(rows, cells, found[:, ROWS].copy(), False, condensed)

    def _add(self, rows: Rows, cells: Cells, counts: np.ndarray, apart: bool, condensed: Condensed | None) -> Cells:
        self._settle()
        partials, self.piece_rows = self._partials, PIECE_CELLS * len(cells.of_rows) // len(counts)
        if (places := partials.widen(rows)) is not None:
            narrow, self.entries = self.entries, self._arena(len(self.entries))
            self.entries[: self._used, places] = narrow[: self._used]
        self.rings = grown(self.rings, self.groups.map.id_limit, self._zeros)
        if len(short := self._trim(cells.groups, 1)):
            self._grow(short)
        places = _add_entries(self.rings, self.entries, cells, counts, apart, partials.blank, partials.rows_at)
        partials.fold(self.entries, places, cells.of_rows, rows, condensed)
        for column, tree in self._trees.items():
            self._sweep(tree)
            pairs = tree.pairs.add(np.stack([cells.groups[cells.of_rows], rows[column]]))
            tree.waiting, tree.done = np.stack([pairs * (rows[column] != NULL), cells.numbers[cells.of_rows]]), 0
        return cells

    def aggregate(self, stretches: Stretches) -> np.ndarray:
        """The partial aggregate of each stretch, as a column of words."""
        words = np.empty((self.entries.shape[1], len(stretches.groups)), np.int64)
        _combine(self.rings, self.entries, stretches, self._partials.rows_at, self._partials.extremes_at, words)
        for tree in self._trees.values():
            self._distinct(tree, stretches, words[tree.at])
        return words

    def values(self, words: np.ndarray, aggregates: Iterable[Aggregate]) -> list[np.ndarray]:
        words = np.ascontiguousarray(words)
        return [
            words[self._trees[each.column or 0].at]
            if each.function == "distinct"
            else self._partials.value(words, each)
            for each in aggregates
        ]

    def collapse(self, groups: np.ndarray) -> None:
        """Make one entry of each of these queues, which have just been aggregated from head to tail."""
        base, size, head, tail = self.rings[groups, :WANTED].T
        self.entries[base + (tail - 1) % size, TREES:] = self.entries[base + head % size, TREES:]
        self.rings[groups, HEAD] = tail - 1

    def _settle(self) -> None:
        """Count the distinct values of the batch's rows that no stretch has reached."""
        for tree in self._trees.values():
            nothing = np.zeros(1, np.int64)
            self._distinct(tree, Stretches(nothing, nothing, nothing, nothing + END), nothing.copy())
            tree.waiting, tree.done = np.zeros((2, 0), np.int64), 0

    def words(self, column: int) -> list[np.ndarray]:
        trees = [self._trees[column]] if column in self._trees else []
        return self.groups.words(column) + [tree.pairs.entries[tree.pairs.ids(), 1] for tree in trees]

    def _distinct(self, tree: "_Tree", stretches: Stretches, counts: np.ndarray) -> None:
        tree.done = _count_distinct(
            self.rings, self.entries, tree.at, tree.pairs.entries, tree.waiting, tree.done, stretches, counts
        )

    def _sweep(self, tree: "_Tree") -> None:
        if len(tree.pairs) > tree.limit:
            ids = tree.pairs.ids()
            groups, _, after = tree.pairs.entries[ids].T.copy()
            tree.pairs.remove(ids[after <= self.rings[groups, HEAD]])
            tree.limit = FEWEST_PAIRS_TO_SWEEP + max(2 * len(tree.pairs), tree.pairs.id_limit // 2)

    def _trim(self, groups: np.ndarray, wanted: int) -> np.ndarray:
        short = np.empty(len(groups), np.int64)
        return short[: _trim(self.rings, self.entries, groups, wanted, self.horizon, self._most_entries, short)]

    def _grow(self, groups: np.ndarray) -> None:
        old, sizes = self.entries, _sizes(self.rings, groups)
        if self._used + _padded(sizes).sum() > len(old):
            groups = self.groups.map.ids()
            self._trim(groups, 0)
            sizes = _sizes(self.rings, groups)
            self.groups.map.remove(groups[sizes == 0])
            self.entries, self._used = self._arena(int(_padded(sizes).sum()) * 3 // 2 + len(self.rings) // 8), 0
        ends = self._used + np.cumsum(_padded(sizes))
        _move(self.rings, old, self.entries, groups, ends - _padded(sizes), sizes)
        self._used = int(ends[-1])

    def _arena(self, entries: int) -> np.ndarray:
        width = len(self._partials.blank)
        words = self._zeros(entries * width + _LINE_WORDS, np.int64)
        skip = -words.ctypes.data // 8 % _LINE_WORDS  # so that an entry of eight words is one cache line
        return words[skip : skip + entries * width].reshape(entries, width)


class _Tree:
    """The distinct values of one column."""

    def __init__(self, at: int, pairs: KeyMap) -> None:
        self.at = at
        self.pairs = pairs  # from a group and a value to the number after that of their last entry
        self.limit = FEWEST_PAIRS_TO_SWEEP
        self.waiting, self.done = np.zeros((2, 0), np.int64), 0  # the pair and the entry of each row of the batch


def _padded(sizes: np.ndarray) -> np.ndarray:
    """Rings that began a power of two apart would compete for the same few sets of the CPU's cache."""
    return sizes + (sizes >= 8)


@inline
def _place(rings: np.ndarray, group: int, number: int) -> np.uint64:
    return np.uint64(rings[np.uint64(group), BASE] + (number & (rings[np.uint64(group), SIZE] - 1)))


@inline
def expect(rings: np.ndarray, entries: np.ndarray, group: int, number: int) -> None:
    """Start to fetch an entry and the one before it."""
    prefetch_row(entries, int(np.int64(_place(rings, group, number - 1))))
    prefetch_row(entries, int(np.int64(_place(rings, group, number))))


@inline
def seek(rings: np.ndarray, entries: np.ndarray, group: int, position: int, guess: int, end: int) -> int:
    """The first entry at or after a position, given that the one before `end` is. It gallops from the guess."""
    low, high, step = rings[group, HEAD] - 1, end - 1, 1
    probe = max(min(guess, high - 1), low + 1)
    while high - low > 1:
        if entries[_place(rings, group, probe), POSITION] >= position:
            high, probe = probe, probe - step
        else:
            low, probe = probe, probe + step
        step *= 2
        if not low < probe < high:
            probe = (low + high) >> 1
    return high


@kernel
def _find_cells(
    groups: np.ndarray,
    positions: np.ndarray,
    apart: bool,
    marks: np.ndarray,
    stamp: int,
    found: np.ndarray,
    of_rows: np.ndarray,
) -> int:
    """A group's mark is `stamp` plus its latest cell, so those of earlier batches need no clearing."""
    count = 0
    for i, group in enumerate(groups):
        cell = marks[group] - stamp
        if cell < 0 or apart or found[1, cell] != positions[i]:
            cell, marks[group] = count, stamp + count
            found[0, cell], found[1, cell], found[2, cell], found[4, cell] = group, positions[i], i, 0
            count += 1
        found[4, cell] += 1
        of_rows[i] = cell
    return count


@kernel
def _trim(
    rings: np.ndarray, entries: np.ndarray, groups: np.ndarray, wanted: int, horizon: int, most: int, short: np.ndarray
) -> int:
    """Drop these groups' old entries and book new ones. Lists the groups whose rings are too small for that."""
    count = 0
    for i, group in enumerate(groups):
        prefetch_row(rings, groups[min(i + 2 * AHEAD, len(groups) - 1)])
        if not wanted:
            soon = groups[min(i + AHEAD, len(groups) - 1)]
            prefetch(entries, 8 * entries.shape[1] * np.int64(_place(rings, soon, rings[soon, HEAD])))
        head, tail = max(rings[group, HEAD], rings[group, TAIL] - most), rings[group, TAIL]
        if not wanted or tail - head + rings[group, WANTED] >= rings[group, SIZE]:  # else save the cache miss
            while head < tail and entries[_place(rings, group, head), POSITION] < horizon:
                head += 1
        rings[group, HEAD] = head
        rings[group, WANTED] += wanted
        if tail - head + rings[group, WANTED] == rings[group, SIZE] + 1:
            short[count] = group
            count += 1
    return count


@kernel
def _sizes(rings: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The powers of two that hold what these rings have and are to get."""
    sizes = np.empty(len(groups), np.int64)
    for i, group in enumerate(groups):
        needed = rings[group, TAIL] - rings[group, HEAD] + rings[group, WANTED]
        size = 2
        while size < needed:
            size *= 2
        sizes[i] = size if needed > 2 else needed
    return sizes


@kernel
def _move(
    rings: np.ndarray, old: np.ndarray, new: np.ndarray, groups: np.ndarray, bases: np.ndarray, sizes: np.ndarray
) -> None:
    size = 8 * old.shape[1]
    for i, group in enumerate(groups):
        soon = groups[min(i + AHEAD, len(groups) - 1)]
        prefetch_row(old, int(np.int64(_place(rings, soon, rings[soon, HEAD]))))
        for number in range(rings[group, HEAD], rings[group, TAIL]):
            source, target = _place(rings, group, number), bases[i] + (number & (sizes[i] - 1))
            copy_bytes(new, target * size, old, np.int64(source) * size, size)
        rings[group, BASE], rings[group, SIZE] = bases[i], sizes[i]


@kernel
def _add_entries(
    rings: np.ndarray,
    entries: np.ndarray,
    cells: Cells,
    counts: np.ndarray,
    apart: bool,
    blank: np.ndarray,
    rows_at: int,
) -> np.ndarray:
    places = np.empty(len(counts), np.int64)
    for cell, group in enumerate(cells.groups):
        soon = cells.groups[min(cell + AHEAD, len(counts) - 1)]
        expect(rings, entries, soon, rings[soon, TAIL])
        number = rings[group, TAIL] - 1
        place = _place(rings, group, number)
        if apart or number < rings[group, HEAD] or entries[place, POSITION] != cells.positions[cell]:
            number += 1
            place = _place(rings, group, number)
            copy_bytes(entries, np.int64(place) * blank.nbytes, blank, 0, blank.nbytes)
            entries[place, POSITION], entries[place, LINK] = cells.positions[cell], number + 1
        entries[place, rows_at] += counts[cell]
        rings[group, TAIL], rings[group, WANTED] = number + 1, 0
        cells.numbers[cell], places[cell] = number, place
    return places


@inline
def _absorb(entries: np.ndarray, place: np.uint64, other: np.uint64, rows_at: int, extremes_at: int) -> None:
    """Combine one entry into another. Plain loops would be compiled for long rows, and take longer to start."""
    width = entries.shape[1]
    target, source = 8 * width * np.int64(place), 8 * width * np.int64(other)
    for at in range(8 * rows_at, 8 * extremes_at, 8):
        add_words(entries, target + at, (load_int64(entries, source + at),))
    for at in range(8 * extremes_at, 8 * width, 16):
        lower_words(entries, target + at, (load_int64(entries, source + at), load_int64(entries, source + at + 8)))


@kernel
def _combine(
    rings: np.ndarray, entries: np.ndarray, stretches: Stretches, rows_at: int, extremes_at: int, words: np.ndarray
) -> None:
    for i, group in enumerate(stretches.groups):
        soon = min(i + AHEAD, len(stretches.groups) - 1)
        expect(rings, entries, stretches.groups[soon], stretches.starts[soon])
        expect(rings, entries, stretches.groups[soon], stretches.ends[soon] - 1)
        end, back = stretches.ends[i], np.int64(-1)
        place = _place(rings, group, stretches.starts[i])
        while entries[place, LINK] < end:  # the links are turned round, as the way back
            following = _place(rings, group, entries[place, LINK])
            entries[place, LINK], back, place = back, np.int64(place), following
        while back >= 0:
            later, place = place, np.uint64(back)
            back, entries[place, LINK] = entries[place, LINK], end
            _absorb(entries, place, later, rows_at, extremes_at)
        for word in range(np.uint64(rows_at), np.uint64(entries.shape[1])):
            words[word, i] = entries[place, word]


@inline
def _tally(rings: np.ndarray, entries: np.ndarray, at: int, group: int, node: int, change: int) -> None:
    """Node n of a tree is entry n − 1, and sums the n & −n entries from there on. A new entry needs no setting up."""
    while node > rings[group, HEAD]:
        entries[_place(rings, group, node - 1), at] += change
        node -= node & -node


@kernel
def _count_distinct(
    rings: np.ndarray,
    entries: np.ndarray,
    at: int,
    pairs: np.ndarray,
    waiting: np.ndarray,
    done: int,
    stretches: Stretches,
    counts: np.ndarray,
) -> int:
    for i, group in enumerate(stretches.groups):
        while done < min(stretches.rows[i], waiting.shape[1]):
            pair, node = waiting[0, done], waiting[1, done] + 1
            if pair and pairs[pair, 2] != node:
                _tally(rings, entries, at, pairs[pair, 0], pairs[pair, 2], -1)
                _tally(rings, entries, at, pairs[pair, 0], node, 1)
                pairs[pair, 2] = node
            done += 1
        counts[i], node = 0, stretches.starts[i] + 1
        while node <= stretches.ends[i]:
            counts[i] += entries[_place(rings, group, node - 1), at]
            node += node & -node
    return done
