"""Generated tables. A row depends only on the seed and on its number, so each node makes its own part.

Matching and other join keys are mixed evenly over one range, and over the rows, so no engine can skip a stretch.
"""

from functools import partial

import numpy as np

from streamlab.columns.types import INTEGER
from streamlab.data.keys import derive_seed, random_word, scatter, zipf_ranks
from streamlab.deltajoin.query import ID, Query, Side, bind, find
from streamlab.deltajoin.settings import Workload
from streamlab.deltajoin.tables import DELETE, INSERT, UPDATE, Log, Piece
from streamlab.deltajoin.workload import Built
from streamlab.kernels.hashing import GOLDEN
from streamlab.kernels.jit import kernel
from streamlab.kernels.machine import multiply_high

KEY, STATUS = 1, 2
STATUSES = 100
ID_STEP = 4
"""Row i has one of the first three ids from 4i on. The fourth is left for an insert."""
CHUNK_ROWS = 1 << 17
MIX = {INSERT: 0.25, UPDATE: 0.5, DELETE: 0.25}
SECOND_CHANGES = 0.2
NEW_KEYS = 0.25
"""The share of updates that set the join key, beside the one other column that each sets."""


def build(workload: Workload, seed: int) -> Built:
    names = ["id", "key", "status", *(f"v{number}" for number in range(1, _width(workload) - 2))]

    def side(title: str) -> Side:
        table, place = getattr(workload, title), f"workload.{title}"
        output = list(dict.fromkeys(find(name, names, f"{place}.columns") for name in table.columns or names))
        where = f"{place}.where"
        condition = bind(table.where, title, lambda name: (names.index(find(name, names, where)), INTEGER), where)
        numbers = [names.index(name) for name in output]
        return Side([f"{title}_{name}" for name in output], [INTEGER] * len(names), numbers, KEY, condition)

    return Built(
        Query([side("left"), side("right")], None),
        lambda part, parts: [partial(_piece, workload, seed, side, part, parts) for side in (0, 1)],
        [workload, seed],
    )


def _width(workload: Workload) -> int:
    return -(-workload.row_bytes // 8)


def _piece(workload: Workload, seed: int, side: int, part: int, parts: int) -> Piece:
    first, stop = (workload.rows * end // parts for end in (part, part + 1))
    baseline = np.empty((_width(workload), stop - first), np.int64)
    _fill(baseline, derive_seed(seed, f"baseline {side}"), first)
    for start in range(first, stop, CHUNK_ROWS):
        rows = np.arange(start, min(start + CHUNK_ROWS, stop))
        baseline[KEY, start - first : start - first + len(rows)] = _keys(workload, seed, side, rows, start)
    log = _log(workload, seed, side)
    log = log.take(np.flatnonzero((first <= log.values[ID]) & (log.values[ID] < stop)))
    rows = log.values[ID]
    own = np.isin(rows, rows[log.ops == INSERT]) & ~np.isin(rows, rows[log.ops == DELETE])
    log.values[ID] = np.where(own, rows * ID_STEP + ID_STEP - 1, baseline[ID, rows - first])
    return Piece(baseline, log)


def _keys(workload: Workload, seed: int, side: int, rows: np.ndarray, first_draw: int) -> np.ndarray:
    """Ranks below `matched` are both tables'; then come the left's own, and the right's."""
    count, own_seed = workload.rows, derive_seed(seed, f"keys {side}")
    matched = round(count * workload.selectivity)
    ranks = scatter(own_seed, rows, count)
    if side:
        ranks[ranks >= matched] += count - matched
    elif workload.zipf:
        shared, own = (
            zipf_ranks(own_seed, first_draw, len(rows), max(domain, 1), float(workload.zipf))
            for domain in (matched, count - matched)
        )
        ranks = np.where(ranks < matched, shared, matched + own)
    keys = scatter(derive_seed(seed, "ranks"), ranks, 2 * count - matched)
    return keys if workload.keys == "dense" else (keys * GOLDEN.view(np.int64)) & (2**63 - 1)


def _log(workload: Workload, seed: int, side: int) -> Log:
    """The whole table's, with the numbers of baseline rows in place of ids. A second change follows some first ones."""
    own_seed, width = derive_seed(seed, f"changes {side}"), _width(workload)
    random = np.random.default_rng(own_seed)
    rows = scatter(own_seed, np.arange(round(workload.rows * workload.changed)), workload.rows)
    ops = random.choice(list(MIX), len(rows), p=list(MIX.values()))
    again = np.flatnonzero(random.random(len(rows)) < SECOND_CHANGES)
    rows, ops = np.append(rows, rows[again]), np.append(ops, np.where(ops[again] == DELETE, INSERT, UPDATE))
    values = np.empty((width, len(ops)), np.int64)
    _fill(values, own_seed, 0)
    values[ID] = rows
    values[KEY] = _keys(workload, seed, side, random.integers(0, workload.rows, len(ops)), workload.rows)
    sets = np.arange(width)[:, None] == random.integers(STATUS, width, len(ops))
    sets[KEY] = random.random(len(ops)) < NEW_KEYS
    sets = (sets & (ops == UPDATE)) | (ops == INSERT)
    sets[ID] = True
    return Log(ops, values, sets)


@kernel
def _fill(table: np.ndarray, seed: int, first: int) -> None:
    """Every column but the join key."""
    for i in range(table.shape[1]):
        table[ID, i] = (first + i) * ID_STEP + np.int64(multiply_high(random_word(seed, first + i), np.uint64(3)))
        table[STATUS, i] = multiply_high(random_word(seed ^ STATUS, first + i), np.uint64(STATUSES))
    for column in range(STATUS + 1, len(table)):
        line = table[column]
        for i in range(len(line)):
            line[i] = random_word(seed ^ column, first + i) >> np.uint64(1)
