"""The semi-stream join put to work on users' tables: what `streamlab join` runs.

>>> planes = pa.table({"id": [1, 2], "seats": [50, 180]})
>>> flights = pa.record_batch({"plane": ["2", "1.0", "3"]})
>>> join = StreamJoin(flights.schema, planes, [("plane", "id")], how="left")
>>> pa.Table.from_batches(join.run([flights]), join.schema).to_pydict()
{'plane': ['2', '1.0', '3'], 'seats': [180, 50, None]}
"""

import dataclasses
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from streamlab.data.arrays import first_true, split
from streamlab.data.feed import Feed
from streamlab.data.files import BATCH_ROWS, ArrowTable, TableFile, open_table
from streamlab.data.joinkeys import KeyKind, canonical_key, key_kinds, misfits
from streamlab.data.output import Output, write_lines
from streamlab.data.pipes import Pipe
from streamlab.data.spelled import csv_fields, csv_halves
from streamlab.data.survey import Trait
from streamlab.data.values import plain_integers
from streamlab.errors import UserError
from streamlab.semistream import held
from streamlab.semistream.sides import Keyed, Side, joined_names

MEMORY_BYTES = 256_000_000
LEAST_MEMORY_BYTES = 10_000
_KIND_WORDS = {"integer": "numbers", "number": "numbers", "time": "dates", "boolean": "true and false"}


class _Engine(Protocol):
    def run(self, batches: Iterable[Keyed], live: bool) -> Iterator[list[pa.Array]]: ...


class StreamJoin:
    """`schema` is known at once, and `run` gives the output in no set order. A large relation is sorted at first use.

    `stream` is an open table, or the schema of batches that will be handed to `run`. `keys` pairs the stream's key
    columns with the relation's. `tell` is given what the user should know, such as that keys are of the wrong type.
    """

    def __init__(
        self,
        stream: TableFile | pa.Schema,
        relation: Path | pa.Table,
        keys: Sequence[tuple[str, str]],
        *,
        how: Literal["inner", "left"] = "inner",
        memory_bytes: int = MEMORY_BYTES,
        tell: Callable[[str], None] = warnings.warn,
        progress: Callable[[str], None] = lambda _: None,
    ) -> None:
        if how not in ("inner", "left") or not keys:
            raise UserError("a join is 'inner' or 'left', and needs at least one pair of key columns")
        if memory_bytes < LEAST_MEMORY_BYTES:  # most likely a forgotten unit: say so before sorting anything
            raise UserError(f"{memory_bytes:,} bytes of memory is too little; write a size with its unit, like 256MB")
        self._live = isinstance(stream, Pipe | pa.Schema)
        if isinstance(stream, pa.Schema):
            stream = ArrowTable(pa.Table.from_batches([], stream), "the stream")
        self._stream, self._tell = stream, tell
        own_names, names = [stream.column(own) for own, _ in keys], [other for _, other in keys]

        file, small, room = None, None, min(memory_bytes, held.MOST_BYTES)
        if isinstance(relation, pa.Table):
            table: TableFile = ArrowTable(relation, "the relation")
            small = _if_small(table, room)
        elif not Path(relation).is_file() or Path(relation).stat().st_size <= room // 4:
            table = open_table(relation, names)
            small = _if_small(table, room)
        if small is None and not isinstance(relation, pa.Table):
            from streamlab.semistream.prepared import RelationFile

            file = RelationFile(Path(relation), names)
            table = file.table

        self._relation_name = str(table.path)
        self._keys, kinds = zip(*map(partial(self._key, table), own_names, names), strict=True)
        side = Side.of(table, names, kinds).without_keys()
        types = [*stream.schema.types, *side.carried.types]
        self.schema = pa.schema(zip(joined_names(stream.columns, side.carried.names), types, strict=True))

        self._table, self._file, self._side = table, file, side
        self._left, self._memory_bytes, self._progress = how == "left", memory_bytes, progress
        self._engine: _Engine | None = None
        if small is not None:
            with suppress(held.SharedHash):
                self._engine = held.HeldJoin(small, side, self._left)

    def run(self, batches: Iterable[pa.RecordBatch] | None = None) -> Iterator[pa.RecordBatch]:
        """Joins the open table, or else the batches, which another thread may read. It may be called again."""
        self._engine = self._engine or self._sorted(self._side)
        joined = self._engine.run(self._keyed(self._stream.pieces() if batches is None else batches), self._live)
        return (pa.RecordBatch.from_arrays(columns, self.schema.names) for columns in joined)

    def write(self, output: Output) -> None:
        """Joins the open table into a file or pipe."""
        from_text = not self._stream.typed and not self._table.typed and self._side.carried.names
        if from_text and output.separator and not self._engine:
            self._write_halves(output, output.separator)
            return
        with Feed(self.run(), 4) as batches, output.writing(self.schema) as write:
            for batch in batches:
                write(batch)

    def _write_halves(self, output: Output, separator: str) -> None:
        """From CSV to CSV, each side's row goes through the join as one field: its half of the output's line."""
        engine, right_fields = self._sorted(self._side._replace(separator=separator)), len(self._side.carried)
        lefts = (
            Keyed(keys, pa.RecordBatch.from_arrays([csv_fields(batch.columns, separator)], ["left"]))
            for keys, batch in self._keyed(self._stream.pieces())
        )
        with Feed(engine.run(lefts, self._live), 4) as halves, output.opened() as file:
            write_lines(file, self.schema, output.suffix)
            for left, right in halves:
                file.write(csv_halves(left, right, separator, right_fields))
                file.flush()

    def _sorted(self, side: Side) -> _Engine:
        from streamlab.semistream.live import LiveJoin
        from streamlab.semistream.prepared import prepare_table

        file, memory = self._file, self._memory_bytes
        stored = file.prepared(side, memory, self._progress) if file else prepare_table(self._table, side, memory)
        return LiveJoin(stored, side.payload_types, self._left, memory)

    def _key(self, relation: TableFile, own: str, other: str) -> tuple["_StreamKey", KeyKind]:
        """How to read the stream's keys, and the relation's. The second changes with the stream only if it must."""
        if self._live:
            (kind,) = key_kinds([(relation, [other])])
            if not isinstance(self._stream, Pipe):
                return _StreamKey(own, kind), kind
            if kind.name == "text":
                self._check_text(self._stream, own, relation, other)
            return _StreamKey(own, _as_spelled(kind, self._stream, own)), kind

        def surveyed() -> KeyKind:
            return key_kinds([(self._stream, [own]), (relation, [other])])[0]

        def as_integers() -> KeyKind:
            return dataclasses.replace(surveyed(), name="integer")

        if integers := _integer_kind(relation, other):
            if _opens_with_digits(self._stream, own):
                return _StreamKey(own, integers, settle=as_integers), integers
            if surveyed().name in ("integer", "number"):
                return _StreamKey(own, as_integers()), integers
        kind = surveyed()
        return _StreamKey(own, kind), kind

    def _check_text(self, pipe: Pipe, own: str, relation: TableFile, other: str) -> None:
        """Warns where the pipe's first rows, were they a file, would be refused or would not be compared as text."""
        rows = pa.Table.from_batches(pipe.first, pipe.schema)
        try:
            (kind,) = key_kinds([(ArrowTable(rows, str(pipe.path)), [own]), (relation, [other])])
        except UserError as error:  # later rows may do better
            self._tell(f"to judge by the first rows, {error}")
            return
        if kind.name != "text" and (example := _missed_as_text(rows[own], kind, relation, other)):
            self._tell(
                f"the keys of {relation.path} include words or codes, so a pipe's are compared as text, and "
                f"{example[0]!r} does not match {example[1]!r}; write both alike, or read the stream from a file"
            )

    def _keyed(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Keyed]:
        checks = list(map(dataclasses.replace, self._keys))
        for whole in batches:
            for batch in split(whole, BATCH_ROWS):
                keys = [check.canonical(batch[check.name]) for check in checks]
                for check, key in zip(checks, keys, strict=True):
                    if check.add(batch[check.name], key):
                        self._tell(f"{self._mismatch(check)}; such keys match nothing")
                yield Keyed(keys, batch)
        for check in checks:
            if check.example is not None and not check.any_fit:
                raise UserError(
                    f"no keys can match: {self._mismatch(check)}; choose other columns, or write both alike"
                )

    def _mismatch(self, check: "_StreamKey") -> str:
        return (
            f"column {check.name!r} of {self._stream.path} holds {check.example!r}, "
            f"but the keys of {self._relation_name} are {_KIND_WORDS[check.kind.name]}"
        )


@dataclasses.dataclass
class _StreamKey:
    """Reads a key column, and watches for keys that are not of the relation's sort. 1.5 is of the sort of integers.

    Bare digits match a relation's integers by value, whatever else the column holds. So a file that opens with them is
    not surveyed beforehand: `settle` does that once another key turns up, and gives the kind for the rest.
    """

    name: str
    kind: KeyKind
    settle: Callable[[], KeyKind] | None = None
    example: str | None = None
    any_fit: bool = False

    def canonical(self, written: pa.Array) -> pa.Array:
        if self.settle:
            if (integers := plain_integers(written)) is not None:
                return integers
            self.kind, self.settle = self.settle(), None
        return canonical_key(written, self.kind)

    def add(self, written: pa.Array, canonical: pa.Array) -> bool:
        """Whether these keys hold the first misfit."""
        self.any_fit |= canonical.null_count < len(canonical)
        if self.example is not None or self.kind.name == "text" or canonical.null_count == written.null_count:
            return False
        sort = dataclasses.replace(self.kind, name="number") if self.kind.name == "integer" else self.kind
        if len(found := misfits(written.filter(canonical.is_null()), sort)):
            self.example = str(found[0].as_py())[:40]
        return self.example is not None


def _integer_kind(relation: TableFile, name: str) -> KeyKind | None:
    """The kind of a relation's keys if they are integers, with no codes among them."""
    with suppress(UserError):  # the stream may yet settle what the relation leaves open
        (kind,) = key_kinds([(relation, [name])])
        if kind.name == "integer" and kind.strict:
            return kind
    return None


def _opens_with_digits(stream: TableFile, name: str) -> bool:
    if stream.schema.field(name).type != pa.string():
        return False
    firsts = (batch[0].drop_null() for batch in islice(stream.pieces([name], 64), 1))
    return any(len(keys) and plain_integers(keys) is not None for keys in firsts)


def _as_spelled(kind: KeyKind, pipe: Pipe, name: str) -> KeyKind:
    """The relation's kind, with the pipe's own decimal mark or order of day and month if its first rows show one."""
    if kind.name in ("text", "boolean") or not (survey := pipe.surveys([name]).get(name)):
        return kind
    if kind.name == "time":
        shown = {Trait.DAY_FIRST, Trait.MONTH_FIRST}.intersection(survey.examples)
        return dataclasses.replace(kind, day_first=pipe.spelling(name, pa.date32()).day_first) if shown else kind
    marks = {Trait.DECIMAL_POINT, Trait.DECIMAL_COMMA, Trait.UNCLEAR_POINT, Trait.UNCLEAR_COMMA}
    if marks.intersection(survey.examples):
        return dataclasses.replace(kind, decimal_mark=pipe.spelling(name, pa.float64()).decimal_mark)
    return kind


def _missed_as_text(keys: pa.ChunkedArray, kind: KeyKind, relation: TableFile, name: str) -> tuple[str, str] | None:
    """One of the keys and one of the relation's that are equal by `kind`, but not as text."""
    values, texts = canonical_key(keys, kind), canonical_key(keys, KeyKind("text"))
    for batch in relation.batches([name]):
        places = pc.index_in(canonical_key(batch[0], kind), values, skip_nulls=True)
        own, others = texts.take(places), canonical_key(batch[0], KeyKind("text"))
        if (at := first_true(pc.not_equal(own, others))) is not None:
            return own[at].as_py(), others[at].as_py()
        if places.null_count < len(places):  # they are spelled alike, and the rest need not be read
            break
    return None


def _if_small(table: TableFile, memory_bytes: int) -> pa.RecordBatch | None:
    """All its rows, if they fit twice, as they must while they are put in order."""
    batches, size = [], 0
    for batch in table.pieces():
        batches.append(batch)
        size += 2 * batch.nbytes + held.ROW_BYTES * batch.num_rows
        if size > memory_bytes:
            return None
    empty = [pa.nulls(0, type) for type in table.schema.types]
    return pa.concat_batches(batches) if batches else pa.RecordBatch.from_arrays(empty, schema=table.schema)
