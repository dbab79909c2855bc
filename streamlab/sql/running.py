"""Runs a script on files, pipes and tables in memory: what `streamlab sql` does.

>>> import pyarrow as pa
>>> script = "CREATE STREAM s (k TEXT, x INT); SELECT k, sum(x) AS total FROM s GROUP BY k"
>>> query(script, {"s": pa.table({"k": ["a", "b", "a"], "x": [1, 2, 3]})})[0].to_pydict()
{'k': ['a', 'b'], 'total': [4, 2]}
"""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from streamlab.columns.types import DATE, TIMESTAMP
from streamlab.data.feed import Feed
from streamlab.data.files import BATCH_ROWS, ArrowTable, TableFile
from streamlab.data.layout import fold
from streamlab.data.log.reader import Log
from streamlab.data.log.table import LogTable, LogTail
from streamlab.data.pipes import is_pipe, open_input
from streamlab.errors import UserError, suggest
from streamlab.folders import is_log
from streamlab.sql.engine import Engine
from streamlab.sql.operators import Source
from streamlab.sql.results import Collector, Mode, Sink

POLL_SECONDS = 0.005
REPORT_SECONDS = 10.0

Tell = Callable[[str], None]


class Driver(Protocol):
    """Stands before the engine, to keep what it is given."""

    def push(self, name: str, rows: pa.RecordBatch) -> None: ...

    def finish(self, name: str) -> None: ...

    def idle(self) -> None:
        """No input has a row at hand."""


class Inputs:
    """For each name a path, `-` for standard input, or anything that `pyarrow.table` takes.

    With `follow`, a log that feeds a stream does not end, and counts among the `pipes`.
    """

    def __init__(self, given: Mapping[str, Any], batch_rows: int = BATCH_ROWS, follow: bool = False) -> None:
        self.given = {
            name.lower(): Path(each).expanduser() if isinstance(each, str | PathLike) else each
            for name, each in given.items()
        }
        self.batch_rows, self._loaded = batch_rows, set[str]()
        self.paths = [each for each in self.given.values() if isinstance(each, Path)]
        paths = {name: each for name, each in self.given.items() if isinstance(each, Path)}
        self.follow = follow
        self.spare: dict[str, set[str]] = {}
        """By input, the columns that are NULL if the file lacks them."""
        self.pipes = {name for name, each in paths.items() if is_pipe(each) or (follow and is_log(each))}
        if sum(str(path) == "-" for path in self.paths) > 1:
            raise UserError("only one input can be -, standard input")
        for path in self.paths:
            if str(path) != "-" and not path.exists():
                raise UserError(f"cannot read {path}: there is no such file")
        if follow and not any(map(is_log, self.paths)):
            raise UserError("--follow waits for the new rows of a log, and no input is one")

    def __contains__(self, name: str) -> bool:
        return name.lower() in self.given

    def load(self, name: str, schema: pa.Schema) -> Iterator[pa.RecordBatch] | None:
        """The rows for a new table."""
        if name not in self:
            return None
        self._loaded.add(name.lower())
        return self.read(name, schema)

    def batches(self, name: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """The rows for a stream."""
        return self.read(name, schema, follow=self.follow)

    def read(
        self, name: str, schema: pa.Schema, offset: int | None = None, follow: bool = False, rows: int | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The file is opened when the first is asked for. Its other columns are passed over."""
        given = self.given[name.lower()]
        if follow and isinstance(given, Path) and is_log(given):
            Log(given).wait_for_columns()
        table: TableFile
        needed = [each for each in schema.names if each not in self.spare.get(name.lower(), ())]
        table = open_input(given, needed) if isinstance(given, Path) else ArrowTable(pa.table(given), name)
        if isinstance(table, LogTable) and (follow or offset is not None):
            table = LogTail(table, table.log.first if offset is None else offset, follow)
        present = set(map(fold, table.columns))
        types = {each.name: each.type for each in schema if each.name in needed or fold(each.name) in present}
        for batch in table.typed_batches(types, list(types), rows or self.batch_rows):
            found = dict(zip(types, batch.columns, strict=True))
            arrays = [found[each.name] if each.name in found else pa.nulls(len(batch), each.type) for each in schema]
            yield pa.RecordBatch.from_arrays(arrays, schema.names)

    def check(self, engine: Engine) -> None:
        """After the script: each input must have had a use, and each stream that is read must have rows to come."""
        known = [*engine.flow.sources, *engine.definitions.tables.definitions]
        for name in self.given:
            if name not in self._loaded and name not in known:
                raise UserError(f"--input {name}: the script creates no such table or stream ({suggest(name, known)})")
        for name in engine.streams:
            if name not in self and not engine.has_inserts(name):
                raise UserError(
                    f"the stream {name} has no rows to read; add --input {name}=FILE, or {name}=- for a pipe"
                )


def prepare(script: str, inputs: Inputs, sink: Sink, mode: Mode, name: str = "") -> Engine:
    """An engine that has run the script, and has yet to start."""
    engine = Engine(sink, mode, inputs.pipes, inputs.load)
    engine.execute(script, name)
    if engine.definitions.tables.in_transaction:
        raise UserError(f"{name or 'the script'} ends inside a transaction; add COMMIT or ROLLBACK")
    inputs.check(engine)
    return engine


def feed(engine: Engine, inputs: Inputs, tell: Tell, driver: Driver | None = None, keep_open: bool = False) -> None:
    """Push all inputs to their end. With files alone, the order of the pushes depends only on their rows.

    With `keep_open` the streams do not end with their inputs.
    """
    engine.start()
    reported, next_report = dict[str, int](), 0.0
    idle = driver.idle if driver else lambda: None

    def report() -> None:
        for name, count in engine.late_rows.items():
            if count > reported.get(name, 0):
                reported[name] = count
                tell(_lateness(engine.flow.sources[name.lower()]))

    with ExitStack() as stack:
        stack.callback(report)
        feeds = {
            name: stack.enter_context(Feed(inputs.batches(name, schema) if name in inputs else ()))
            for name, schema in engine.streams.items()
        }
        paused: set[str] = set()
        while wanted := [name for name in engine.wanted() if name not in paused]:
            for name in wanted:
                batch = feeds[name].take(0 if name.lower() in inputs.pipes else None)
                if batch is None and len(wanted) == 1 and not feeds[name].ended:
                    idle()
                    batch = feeds[name].take()
                if batch is not None:
                    (driver or engine).push(name, batch)
                elif feeds[name].ended and keep_open and name in inputs:
                    paused.add(name)
                elif feeds[name].ended:
                    (driver or engine).finish(name)
                else:
                    continue
                break
            else:
                idle()
                time.sleep(POLL_SECONDS)
            if inputs.pipes and time.monotonic() > next_report and engine.late_rows != reported:
                report()
                next_report = time.monotonic() + REPORT_SECONDS


def _lateness(source: Source) -> str:
    time, kind, behind = source.schema.names[source.time or 0], source.types[source.time or 0], source.most_disorder
    enough = {TIMESTAMP: f"INTERVAL '{-(-behind // 10**6)}' SECOND", DATE: f"INTERVAL '{behind}' DAY"}.get(kind, behind)
    return (
        f"{source.late_rows:,} of {source.rows:,} rows of {source.name} came late, and are in no window; "
        f"WATERMARK FOR {time} AS {time} - {enough} would have waited for them"
    )


def query(script: str, inputs: Mapping[str, Any] | None = None, mode: Mode = "append") -> list[pa.Table]:
    """The results of a script's text, in order. Late rows are a warning, and a mistake raises `UserError`."""
    given, rows = Inputs(inputs or {}), Collector()
    feed(prepare(script, given, rows, mode), given, warnings.warn)
    return rows.tables
