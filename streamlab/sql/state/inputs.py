"""The inputs of a run with a state folder: rows that were taken before are checked and passed over.

A file is read again from its start, and so is a pipe, unless its rows are said to be new. The log that the run began
with is entered at its offset.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamlab.data.files import BATCH_ROWS
from streamlab.data.log.reader import Log
from streamlab.errors import UserError
from streamlab.folders import is_log
from streamlab.sql.engine import Engine
from streamlab.sql.running import Inputs
from streamlab.sql.state.folder import ANEW, StateFolder, Step, digest
from streamlab.sql.state.linked import LinkedLog


class Cursor:
    """Batches, from which an exact number of rows can be taken."""

    def __init__(self, batches: Iterable[pa.RecordBatch], position: int = 0) -> None:
        self._batches, self.position = iter(batches), position
        self._held: pa.RecordBatch | None = None

    def take(self, rows: int) -> list[pa.RecordBatch]:
        """Fewer only at the end."""
        parts = []
        while rows and (batch := self._held or next(self._batches, None)) is not None:
            parts.append(part := batch[:rows])
            self._held, rows, self.position = batch[rows:], rows - len(part), self.position + len(part)
        return parts

    def batch(self, rows: int) -> pa.RecordBatch | None:
        parts = self.take(rows)
        return pa.concat_batches(parts) if len(parts) > 1 else parts[0] if parts else None

    def in_batches(self, rows: int) -> Iterator[pa.RecordBatch]:
        while batch := self.batch(rows):
            yield batch

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        yield from filter(None, [self._held])
        yield from self._batches


class Stored:
    """A log of the state folder, read mostly in order."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._cursor = folder, Cursor((), -1)

    def take(self, start: int, rows: int) -> list[pa.RecordBatch]:
        if self._cursor.position != start:
            self._cursor = Cursor(Log(self._folder).read(start), start)
        return self._cursor.take(rows)


def identities(inputs: Inputs) -> dict[str, dict[str, Any]]:
    logs = {name: Log(path) for name, path in inputs.given.items() if isinstance(path, Path) and is_log(path)}
    return {name: {"log": logs[name].id, "first": logs[name].first} if name in logs else {} for name in inputs.given}


class KeptInputs(Inputs):
    def __init__(self, inputs: Inputs, folder: StateFolder, new_rows: bool) -> None:
        super().__init__(inputs.given, inputs.batch_rows, inputs.follow)
        self._folder = folder
        self.schemas: dict[str, pa.Schema] = {}
        """Of the streams, once the script has made them."""
        self.taken: dict[str, int] = {}
        self.loads: list[tuple[Step, list[pa.RecordBatch]]] = []
        self._cursors: dict[str, Cursor] = {}
        self._copies = {name: Stored(folder.copy(name)) for name in self.given}
        logs = {name: Log(self.given[name]) for name, now in identities(inputs).items() if now}
        self._logs = {name: log for name, log in logs.items() if log.id == folder.inputs[name].get("log")}
        self._real_pipes = self.pipes.difference(logs)
        self._new = self._real_pipes if new_rows else set()
        retaining = (
            name for name, log in logs.items() if log.description.retain_bytes or log.description.retain_seconds
        )
        self._fleeting = self._real_pipes.union(retaining)
        self.links = {name: LinkedLog(log, folder.linked(name)) for name, log in self._logs.items()}
        self._linked_cursors: dict[str, Cursor] = {}

    def load(self, name: str, schema: pa.Schema) -> Iterator[pa.RecordBatch] | None:
        if (given := super().load(name, schema)) is None:
            return None
        batches = list(Cursor(given).in_batches(BATCH_ROWS))
        step = Step("load", name.lower(), 0, sum(map(len, batches)), "".join(map(digest, batches)))
        self.loads.append((step, batches or [pa.RecordBatch.from_pylist([], schema)]))
        return iter(batches)

    def needs_copy(self, name: str, start: int, rows: int) -> bool:
        """Whether these rows might not be had again. A log's are linked instead, where they can be."""
        if name not in self._fleeting or name not in self.links:
            return name in self._fleeting
        return not self.links[name].keep(self._offset(name, start), self._offset(name, start + rows))

    def is_read_again(self, name: str) -> bool:
        return name in self.given and name not in self._logs and name not in self._new

    def recall(self, step: Step) -> pa.RecordBatch:
        """The rows of an earlier push."""
        name = step.input
        if not self._is_gone(step):
            return self._reread(step)
        if step.copy < 0 and (rows := self._linked(step)):
            return rows
        if step.copy < 0:
            raise UserError(
                f"the state in {self._folder.path} has to be rebuilt from rows that {self._shown(name)} no longer "
                f"has; give --input {name} all its rows again, {ANEW}"
            )
        rows = pa.concat_batches(self._copies[name].take(step.copy, step.rows))
        return rows.rename_columns(self.schemas[name].names)

    def _linked(self, step: Step) -> pa.RecordBatch | None:
        name, cursors = step.input, self._linked_cursors
        if name not in self.links or not self.links[name].has(
            start := self._offset(name, step.start), start + step.rows
        ):
            return None
        if name not in cursors or cursors[name].position != start:
            linked = Inputs({name: self.links[name].folder}, sys.maxsize)
            linked.spare = self.spare
            cursors[name] = Cursor(linked.read(name, self.schemas[name], start), start)
        rows = cursors[name].batch(step.rows)
        return rows if rows and digest(rows) == step.digest else None

    def check(self, engine: Engine) -> None:
        super().check(engine)
        self.schemas = {name: source.schema for name, source in engine.flow.sources.items()}
        self.spare = {name: {*each.schema.names} - {*each.needed.names} for name, each in engine.flow.sources.items()}

    def verify(self, step: Step) -> None:
        """That the input still has the rows of an earlier push, or still ends where it finished."""
        name = step.input
        if step.kind == "push" and not self._is_gone(step):
            self._reread(step)
        elif step.kind == "finish" and name in self and self._cursor(name, step.start).take(1):
            raise UserError(
                f"{self._shown(name)} has more rows, but the stream {name} ended after {step.start:,}, which closed "
                "its windows; use a new --state folder, with --keep-open or --follow if more are to come"
            )

    def _is_gone(self, step: Step) -> bool:
        log = self._logs.get(step.input)
        return step.input in self._new or bool(log and self._offset(step.input, step.start) < log.first)

    def _reread(self, step: Step) -> pa.RecordBatch:
        name = step.input
        rows = self._cursor(name, step.start).batch(step.rows)
        if rows and len(rows) == step.rows and digest(rows) == step.digest:
            return rows
        span = f"rows {step.start + 1:,} to {step.start + step.rows:,}"
        fault = f"its {span} differ from those" if rows and len(rows) == step.rows else f"it ends within the {span}"
        remedy = (
            "send them again, add --new-rows if it goes on from there" if name in self._real_pipes else "restore it"
        )
        raise UserError(f"{self._shown(name)} has changed: {fault} that {self._folder.path} took; {remedy}, {ANEW}")

    def _offset(self, name: str, position: int) -> int:
        return self._folder.inputs[name]["first"] + position

    def _cursor(self, name: str, position: int) -> Cursor:
        cursor = self._cursors.get(name)
        if cursor is None or (name in self._logs and cursor.position != position):
            if name in self._logs:  # uncut, so that few pushes have to be pieced together
                batches = self.read(name, self.schemas[name], self._offset(name, position), rows=sys.maxsize)
            else:
                batches = self.read(name, self.schemas[name])
            cursor = self._cursors[name] = Cursor(batches, position)
        return cursor

    def batches(self, name: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Those that have yet to be pushed. A log's are cut the same wherever it is entered.

        They have all declared columns, so that their digests do not depend on which ones a release finds it needs.
        """
        name, taken = name.lower(), self.taken.get(name.lower(), 0)
        if name in self.pipes and name not in self._real_pipes:
            first = self._offset(name, 0) if name in self._logs else Log(self.given[name]).first
            return self.read(name, self.schemas[name], first + taken, follow=True)
        cursor = self._cursor(name, taken)
        return cursor.in_batches(self.batch_rows) if name in self._logs else iter(cursor)

    def _shown(self, name: str) -> str:
        given = self.given[name]
        return f"the input {name}" if not isinstance(given, Path) or str(given) == "-" else str(given)
