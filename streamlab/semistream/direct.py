"""The semi-stream join put to work on users' tables: what `streamlab join` runs.

>>> planes = pa.table({"id": [1, 2], "seats": [50, 180]})
>>> flights = pa.record_batch({"plane": ["2", "1.0", "3"]})
>>> join = StreamJoin(flights.schema, planes, [("plane", "id")], how="left")
>>> pa.Table.from_batches(join.run([flights]), join.schema).to_pydict()
{'plane': ['2', '1.0', '3'], 'seats': [180, 50, None]}
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Literal, Protocol

import pyarrow as pa

from streamlab.data.arrays import split
from streamlab.data.feed import Feed
from streamlab.data.files import BATCH_ROWS, ArrowTable, TableFile, open_table
from streamlab.data.halves import left_halves, whole_lines
from streamlab.data.output import Output, write_lines
from streamlab.data.pipes import Pipe
from streamlab.errors import UserError
from streamlab.semistream import held
from streamlab.semistream.sides import Keyed, Side, joined_names
from streamlab.semistream.streamkeys import StreamKey

MEMORY_BYTES = 256_000_000
LEAST_MEMORY_BYTES = 10_000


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
        self._stream = stream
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

        pairs = zip(own_names, names, strict=True)
        self._keys = [StreamKey(stream, own, table, other, self._live, tell) for own, other in pairs]
        side = Side.of(table, names, [key.relation_kind for key in self._keys]).without_keys()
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
        batches = left_halves(self._stream, list({key.name for key in self._keys}), separator)
        lefts = (Keyed(keys, batch.select([-1])) for keys, batch in self._keyed(batches))
        with Feed(engine.run(lefts, self._live), 4) as halves, output.opened() as file:
            write_lines(file, self.schema, output.suffix)
            for left, right in halves:
                file.write(whole_lines(left, right, separator, right_fields))
                file.flush()

    def _sorted(self, side: Side) -> _Engine:
        from streamlab.semistream.live import LiveJoin
        from streamlab.semistream.prepared import prepare_table

        file, memory = self._file, self._memory_bytes
        stored = file.prepared(side, memory, self._progress) if file else prepare_table(self._table, side, memory)
        return LiveJoin(stored, side.payload_types, self._left, memory)

    def _keyed(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Keyed]:
        keys = list(map(copy, self._keys))  # each run has its own findings
        for whole in batches:
            for batch in split(whole, BATCH_ROWS):
                yield Keyed([key.canonical(batch) for key in keys], batch)
        for key in keys:
            key.check_any_fit()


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
