"""Tables from the user's files, with a file of changes. They are read and checked once, and cached as words."""

import pickle
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamlab.changes.change_file import ChangeFile, TableChanges, check_columns, fault
from streamlab.changes.settings import TableFile
from streamlab.changes.tables import checked, describe, read
from streamlab.columns.types import INTEGER, TEXT, Type, common_type, type_of
from streamlab.columns.words import Column, encode_rows, sortable
from streamlab.data.layout import fold
from streamlab.deltajoin.query import ID, Query, Side, bind, find
from streamlab.deltajoin.settings import Table, Workload
from streamlab.deltajoin.tables import DELETE, INSERT, UPDATE, Log, Piece
from streamlab.deltajoin.workload import Built, Loader
from streamlab.errors import UserError
from streamlab.harness.cache import cached
from streamlab.kernels.texts import NULL, Texts

_OPS = {"insert": INSERT, "update": UPDATE, "delete": DELETE}


def build(workload: Workload) -> Built:
    def store(folder: Path) -> None:
        query, pieces = _read(workload)
        (folder / "query.pickle").write_bytes(pickle.dumps((query, [piece.log for piece in pieces])))
        for side, piece in enumerate(pieces):
            np.save(folder / f"{side}.npy", piece.baseline)

    folder = cached("deltajoin-tables", workload, store).folder
    query, logs = pickle.loads((folder / "query.pickle").read_bytes())

    def loader(side: int, part: int, parts: int) -> Loader:
        baseline, log = np.load(folder / f"{side}.npy", mmap_mode="r"), logs[side]
        edges = baseline.shape[1] * np.arange(parts + 1) // parts
        owners = baseline[ID, edges[1:-1]].searchsorted(log.values[ID], "right") if baseline.size else log.ops * 0
        own = np.asarray(baseline[:, edges[part] : edges[part + 1]])
        return partial(_piece, own, log.take(np.flatnonzero(owners == part)))

    return Built(query, lambda part, parts: [loader(side, part, parts) for side in (0, 1)], workload)


def _piece(baseline: np.ndarray, log: Log) -> Piece:
    return Piece(np.array(baseline, order="C"), log)


def _read(workload: Workload) -> tuple[Query, list[Piece]]:
    tables = {"left": workload.left, "right": workload.right}
    files = {each.title: TableFile(file=each.file, key=each.key, types=each.types) for each in tables.values()}
    changes = workload.changes
    schemas, keys = describe(files, changes.file if changes else None)
    given = ChangeFile(changes.file, {name: schema.names for name, schema in schemas.items()}) if changes else None
    readers = [
        _Reader(place, table, files[table.title], schemas[table.title], list(keys[table.title]), given)
        for place, table in tables.items()
    ]
    kind, texts = _join_type(*readers), Texts()
    sides = [reader.side(kind, workload.left.title == workload.right.title) for reader in readers]
    blanks = changes.blanks if changes else None
    return Query(sides, texts), [reader.piece(texts, blanks) for reader in readers]


def _join_type(left: "_Reader", right: "_Reader") -> Type:
    types = [reader.type(reader.join) for reader in (left, right)]
    if kind := common_type(*types):
        return kind
    for reader, other in ((left, types[1]), (right, types[0])):
        if all(array.null_count == len(array) for array in reader.arrays([reader.join])[reader.join].chunks):
            return other
    one, other_one = (f"{each.join!r} of {each.name} is {each.type(each.join)}" for each in (left, right))
    number = right if types[0] == TEXT else left
    raise UserError(
        f"the join columns would never match: {one}, and {other_one}; "
        f"declare one type for both, as in `types: {{{number.join}: TEXT}}`"
    )


class _Reader:
    """One table. Call `side`, which decides what is stored, and then `piece`."""

    def __init__(
        self, place: str, table: Table, file: TableFile, schema: pa.Schema, key: list[str], given: ChangeFile | None
    ) -> None:
        self.place, self.table, self.name = place, table, table.title
        self.file, self.schema, self.key, self.given = file, schema, key, given
        self.changes = TableChanges(given, self.name) if given else None
        self.ops = [given.ops[row] for row in self.changes.rows] if given and self.changes else []
        self.in_changes = {fold(name) for name in given.file.columns} if given else set()
        self.join = self._find(table.join, "join") if table.join else key[0]
        self.stored: dict[str, Type] = {}

    def _find(self, name: str, key: str) -> str:
        return find(name, self.schema.names, f"workload.{self.place}.{key}")

    def type(self, name: str) -> Type:
        try:
            return type_of(self.schema.field(name).type)
        except UserError as error:
            raise UserError(f"the column {name!r} of {self.name}: {error}") from None

    def side(self, join_type: Type, self_join: bool) -> Side:
        self.stored[self.join] = join_type

        def store(name: str) -> tuple[int, Type]:
            kind = self.stored.setdefault(name, self.type(name))
            return 1 + list(self.stored).index(name), kind

        output = list(dict.fromkeys(self._find(name, "columns") for name in self.table.columns or self.schema.names))
        numbers, where = [store(name)[0] for name in output], f"workload.{self.place}.where"
        condition = bind(self.table.where, self.name, lambda name: store(self._find(name, "where")), where)
        names = [f"{self.place if self_join else self.name}_{name}" for name in output]
        return Side(names, [INTEGER, *self.stored.values()], numbers, 1, condition)

    def arrays(self, names: list[str]) -> dict[str, pa.ChunkedArray]:
        """Each column's values in the baseline, and then in the changes."""
        fields = pa.schema(self.schema.field(name) for name in dict.fromkeys([*self.key, *names]))
        baseline = checked(self.name, read(self.file, fields), self.key)

        def later(field: pa.Field) -> list[pa.Array]:
            given = self.changes and self.ops and fold(field.name) in self.in_changes
            return self.changes.values(field) if self.changes and given else [pa.nulls(len(self.ops), field.type)]

        return {
            field.name: pa.chunked_array([*baseline[field.name].chunks, *later(field)], field.type)
            for field in baseline.schema
        }

    def piece(self, texts: Texts, blanks: str | None) -> Piece:
        names = list(self.stored)
        if self.given and self.ops:
            check_columns(self.given, self.ops, self.name, [*self.key, *names], self.key)
        arrays = self.arrays(names)
        size = len(arrays[self.join])
        rows = size - len(self.ops)
        ids, blank = _numbered([arrays[name] for name in self.key])
        self._check(ids[:rows], ids[rows:], blank[rows:])
        try:
            words = encode_rows([arrays[name] for name in names], list(self.stored.values()), texts, size)
        except UserError as error:
            raise UserError(f"{self.file.file}: {error}") from None
        words = np.vstack([ids, words])
        ops, values = np.array([_OPS[op] for op in self.ops], np.int64), words[:, rows:].copy()
        in_file = np.array([True, *(fold(name) in self.in_changes for name in names)])
        sets = in_file[:, None] & (ops == UPDATE)
        unclear = sets & (values == NULL)
        if self.changes and blanks is None and unclear.any():
            at, number = np.argwhere(unclear.T)[0]
            raise UserError(
                f"{self.changes.place(self.changes.rows[at])}: this update leaves {names[number - 1]!r} blank; beside "
                "the file of changes, say `blanks: keep` if that keeps its value, or `blanks: clear` if it is now NULL"
            )
        sets = (sets & ~unclear if blanks == "keep" else sets) | (ops == INSERT)
        sets[ID] = True
        return Piece(words.take(np.argsort(ids[:rows]), axis=1), Log(ops, values, sets))

    def _check(self, baseline_ids: np.ndarray, ids: np.ndarray, blank: np.ndarray) -> None:
        if not self.changes:
            return
        rows, existing = self.changes.rows.tolist(), set(ids[np.isin(ids, baseline_ids)].tolist())
        for row, op, own, unnamed in zip(rows, self.ops, ids.tolist(), blank.tolist(), strict=True):
            if cause := fault(op, True, own in existing, unnamed):
                raise UserError(f"{self.changes.place(row)}: cannot {op} this row of {self.name}: {cause}")
            (existing.discard if op == "delete" else existing.add)(own)


def _numbered(key: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Each key's place in the order of all keys, and whether a part of it is NULL."""
    import pyarrow.compute as pc

    ids, blank = np.zeros(len(key[0]), np.int64), np.zeros(len(key[0]), np.bool_)
    for array in key:
        words, kind, _ = Column.from_arrow(array, Texts())
        blank |= words == NULL
        if kind == TEXT:
            words = Column.from_arrow(pc.rank(array, tiebreaker="dense"), Texts()).words
        values, ranks = np.unique(sortable(words) if kind.kind == "float" else words, return_inverse=True)
        ids = np.unique(ids * len(values) + ranks, return_inverse=True)[1]
    return ids, blank
