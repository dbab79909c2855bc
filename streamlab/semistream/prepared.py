"""A user's relation, encoded and sorted by key in limited memory, and cached until its file changes."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamlab.data.feed import Feed
from streamlab.data.files import TableFile, open_table
from streamlab.data.joinkeys import key_kinds
from streamlab.errors import UserError
from streamlab.harness.cache import cached, file_stamp
from streamlab.semistream.sides import Side
from streamlab.storage import records
from streamlab.storage.relation import Relation, write_relation
from streamlab.storage.rows import NULL_KEY, Rows
from streamlab.storage.sorter import Sorter

BATCH_ROWS = 16384


class _NeedsHashing(Exception):
    """The relation has the one integer that stands for NULL."""


def relation_rows(batches: Iterable[pa.RecordBatch], side: Side, hashed: bool) -> Iterator[Rows]:
    """For use under `hashing_if_needed`."""
    for batch in batches:
        keys = side.keys(batch)
        rows = records.encode(keys, side.payload(batch), hashed)
        if not hashed and (rows.keys == NULL_KEY).sum() > keys[0].null_count:
            raise _NeedsHashing
        yield rows


def hashing_if_needed(side: Side, write: Callable[[bool], dict[str, Any]]) -> dict[str, Any]:
    """`write(hashed)`, with keys that are their own 64 bits wherever that is possible."""
    if [kind.type for kind in side.kinds] == [pa.int64()]:
        with suppress(_NeedsHashing):
            return write(False)
    return write(True)


class RelationFile:
    """A file that is read only if the cache does not know it as it is now."""

    def __init__(self, path: Path, key_names: Sequence[str]) -> None:
        self._stamp = file_stamp(path)

        def survey(folder: Path) -> dict[str, Any]:
            folder.chmod(0o700)  # it will hold some of the file's values
            table = open_table(path, key_names)
            with suppress(UserError):  # the stream may yet settle what the relation leaves open
                key_kinds([(table, key_names)])
            self._check_unchanged(path)
            return table.findings()

        self.table = open_table(path, key_names, cached("surveyed", [self._stamp, key_names], survey).facts)

    def prepared(self, side: Side, memory_bytes: int, tell: Callable[[str], None]) -> Relation:
        def build(folder: Path) -> dict[str, Any]:
            tell(f"sorting {self.table.path} by key; later joins reuse the result until the file changes")
            facts = _write_sorted(folder, self.table, side, memory_bytes)
            self._check_unchanged(self.table.path)
            return facts

        return _cached(self._stamp, side, build)

    def _check_unchanged(self, path: Path) -> None:
        if file_stamp(path) != self._stamp:
            raise UserError(f"{path} changed while it was being read; run again once it is complete")


def prepare_table(table: TableFile, side: Side, memory_bytes: int) -> Relation:
    """The same for rows that come from no file, which are known by a digest of them all."""
    digest = hashlib.sha256(table.schema.serialize())
    for rows in relation_rows(table.batches(), side, True):
        digest.update(rows.payloads.data.data)
    return _cached(digest.hexdigest(), side, lambda folder: _write_sorted(folder, table, side, memory_bytes))


def _cached(contents: object, side: Side, build: Callable[[Path], dict[str, Any]]) -> Relation:
    recipe = [contents, side.key_names, side.carried.names, side.separator, list(map(dataclasses.asdict, side.kinds))]
    folder, facts, _ = cached("prepared", recipe, build)
    return Relation.stored(folder, facts)


def _write_sorted(folder: Path, table: TableFile, side: Side, memory_bytes: int) -> dict[str, Any]:
    folder.chmod(0o700)  # the file itself may be private

    def write(hashed: bool) -> dict[str, Any]:
        with Sorter(folder, memory_bytes) as sorter:
            with Feed(relation_rows(table.pieces(rows=BATCH_ROWS), side, hashed), 4) as encoded:
                for rows in encoded:
                    sorter.add(rows)
            with Feed(sorter.batches(), 4) as ordered:
                return write_relation(folder, ordered, sorter.shape, hashed)

    return hashing_if_needed(side, write)
