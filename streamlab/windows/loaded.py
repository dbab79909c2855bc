"""A user's file as a stream, or as a log of transactions.

A log may have begin, commit and abort rows. If it has none, a transaction ends at its last row: it commits at the
greatest time among its rows, or aborts if none has a time.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlab.columns.types import TEXT, type_of
from streamlab.columns.words import Column, convert, encode
from streamlab.data.arrays import first_true, keep, numbers, texts
from streamlab.data.files import TableFile
from streamlab.data.joinkeys import KeyKind, canonical_key
from streamlab.errors import UserError
from streamlab.kernels.texts import NULL, Texts
from streamlab.windowing.times import TimeColumn
from streamlab.windows.commits import ABORT, CHANGE, COMMIT
from streamlab.windows.settings import StreamSettings

BEGIN = 3
_MARKS = dict.fromkeys(["insert", "update", "delete"], CHANGE) | {"begin": BEGIN, "commit": COMMIT, "abort": ABORT}
_OPS = {op: op for op in _MARKS} | {"i": "insert", "u": "update", "d": "delete", "rollback": "abort"}
"""What each spelling means."""


def load(table: TableFile, settings: StreamSettings, names: list[str]) -> list[pa.Array]:
    """The named columns, of which the first is the time, and for a log the transaction ids and marks."""
    time = TimeColumn(table, settings.time, settings.time_unit)
    times, arrays = time.read(optional=bool(settings.transaction)), [_typed(table, name) for name in names[1:]]
    if settings.transaction:
        ids, (ops, marks) = _texts(table, settings.transaction), _ops(table, settings.op)
        arrays = [ops if name == table.column(settings.op) else a for name, a in zip(names[1:], arrays, strict=True)]
        _refuse(table, settings.transaction, ids.is_null(), "the transaction's id is missing")
        ids = encode(ids, TEXT, Texts())
        _refuse(table, time.name, _mask((marks == COMMIT) & (times == NULL)), "a commit needs a time")
        again = (marks == BEGIN) & follows(ids, marks == CHANGE)
        _refuse(table, settings.op, _mask(again), "this transaction is still open; commit or abort it before this row")
        rows = np.flatnonzero(marks != BEGIN)
        if (marks != CHANGE).any():
            times, marks = times[rows], marks[rows]
        else:
            rows, times, marks = _with_ends(rows, times, ids)
        arrays = [*(keep(array.take(numbers(rows)), _mask(marks == CHANGE)) for array in arrays)]
        arrays += [numbers(ids[rows]), numbers(marks)]
    return [Column(times, time.type, Texts()).to_arrow(), *arrays]


def shuffle_ties(stream: pa.RecordBatch, log: bool, seed: int) -> pa.RecordBatch:
    """Another order of each run of rows with one time, or in a log of each run of commits and of their changes."""
    times, chance = words_of(stream[0]), np.random.default_rng(seed).random(len(stream))
    if not log:
        return stream.take(numbers(np.lexsort([chance, np.cumsum(times != np.roll(times, 1))])))
    ids, marks = words_of(stream[-2]), words_of(stream[-1])
    commits = np.flatnonzero(marks == COMMIT)
    last_of_runs = np.delete(commits, np.flatnonzero(times[commits[1:]] == times[commits[:-1]]))
    runs = last_of_runs.searchsorted(np.arange(len(stream)))
    # A run's changes go before its commits, so an id that is used again must become a new one.
    order, own_ids = np.argsort(ids, kind="stable"), np.empty_like(ids)
    own_ids[order] = np.cumsum(~follows(ids, marks == CHANGE)[order])
    stream = stream.set_column(stream.num_columns - 2, stream.schema.field(-2), numbers(own_ids))
    return stream.take(numbers(np.lexsort([chance, marks != CHANGE, runs])))


def words_of(array: pa.Array) -> np.ndarray:
    return encode(array, type_of(array.type), Texts())


def follows(ids: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """For each record, whether the one before it with its id is among the chosen."""
    order, found = np.argsort(ids, kind="stable"), np.zeros(len(ids), np.bool_)
    found[order[1:]] = (ids[order[1:]] == ids[order[:-1]]) & chosen[order[:-1]]
    return found


def _with_ends(rows: np.ndarray, times: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    last, commit_times = np.full(len(ids) + 1, -1), np.full(len(ids) + 1, NULL)
    np.maximum.at(last, ids[rows], rows)
    np.maximum.at(commit_times, ids[rows], times[rows])
    records = np.append(rows, last[last >= 0])
    order = np.argsort(records, kind="stable")
    times = commit_times[ids[records[order]]]
    return records[order], times, np.where(order < len(rows), CHANGE, np.where(times == NULL, ABORT, COMMIT))


def _typed(table: TableFile, name: str) -> pa.Array:
    try:
        kind = type_of(table.types([name])[name])
        parts = [batch[0] for batch in table.typed_batches(columns=[name])]
        parts = [convert(canonical_key(part, KeyKind("text")) if kind == TEXT else part, kind) for part in parts]
    except UserError as error:
        placed = str(table.path) in str(error)
        raise UserError(str(error) if placed else f"{table.path}, column {name!r}: {error}") from None
    return pa.concat_arrays([pa.nulls(0, kind.arrow), *parts])


def _texts(table: TableFile, name: str) -> pa.Array:
    parts = [convert(batch[0], TEXT) for batch in table.batches([name])]
    return pc.utf8_trim_whitespace(pa.concat_arrays([pa.nulls(0, TEXT.arrow), *parts]))


def _ops(table: TableFile, name: str) -> tuple[pa.Array, np.ndarray]:
    """Each row's operation in one spelling, and its mark."""
    found = pc.index_in(pc.utf8_lower(_texts(table, name)), texts(_OPS).cast(TEXT.arrow))
    _refuse(table, name, found.is_null(), "this must be insert, update, delete, begin, commit, abort or rollback")
    marks = np.array([_MARKS[op] for op in _OPS.values()])
    return texts(_OPS.values()).cast(TEXT.arrow).take(found), marks[Column.from_arrow(found, Texts()).words]


def _mask(mask: np.ndarray) -> pa.Array:
    return numbers(mask.view(np.uint8)).cast(pa.bool_())


def _refuse(table: TableFile, column: str, mask: pa.Array, cause: str) -> None:
    if (row := first_true(mask)) is not None:
        raise UserError(f"{table.place(row)}, column {column!r}: {cause}")
