"""Format 1 of a state folder. Users keep these, so every later release must go on from what is described here.

    state.json    {"format": 1, "mode", "trigger", "inputs"}; an input that is a log has its id and first offset there
    script.sql    the script
    journal       a log with a row for each `Step`, in which `gave` is JSON
    input-NAME    logs of the rows that might not be had again: a table's, a pipe's, and a log's that cannot be linked
    linked-NAME   a log with the id and offsets of an input log with retention: its own head, and hard links to the
                  input's other files, or copies of them. It holds the rows of that input's pushes that have no `copy`
    output        a log of the first result; output-2, output-3 and so on hold the others
    checkpoint    no part of the format: it only saves replaying the journal

The journal starts with a `load` for each table that has an input, and `start`. Then come `push` and `finish` steps, and
at last `end`. The state of every table, view, window and aggregate is what the script and these steps make it.

Steps are committed in groups: first their kept input, then the journal, then each output log. So an output log ends
where some step ends, and is never ahead of the journal. Until the journal has a row, the folder is bound to no script.
"""

import fcntl
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64

from streamlab.data.arrays import is_text, numbers, texts
from streamlab.data.log.format import draft_of, make_folder, replace_file
from streamlab.data.log.reader import Log
from streamlab.data.log.writer import LogWriter
from streamlab.errors import UserError
from streamlab.folders import LOG_MARKER, is_log

FORMAT = 1
ANEW = "or use a new --state folder"


class Step(NamedTuple):
    kind: str
    input: str = ""
    """In lower case. At the `end`, the run's warnings, a line each."""
    start: int = 0
    """How many rows of the input came before."""
    rows: int = 0
    digest: str = ""
    copy: int = -1
    """Where its rows are in the input's copy, if they are."""
    gave: Sequence[Sequence[Any]] = ()
    """What it gave, in order: "rows", "whole" or "close"; the result's number from 0; and how many rows."""


def digest(rows: pa.RecordBatch) -> str:
    """XXH3-64 of the values, however Arrow holds them.

    For each column: if it has a NULL, a byte a row that is 1 for a value; then the values. Text is its lengths in 4
    bytes each, then its bytes. A boolean is a byte, and any other value is its bytes in Arrow.

    >>> digest(pa.record_batch({"a": ["x", None, "yz"], "b": [0, 1, 2]})[1:])
    '43ed19485c6682db'
    """
    total = xxh3_64()
    for column in rows.columns:
        if column.null_count:
            total.update(_values(column.is_valid().cast(pa.uint8())))
            column = column.drop_null()
        if len(column) and is_text(column.type):
            column = column.cast(pa.string())
            total.update(_values(pc.binary_length(column)))
            ends = np.frombuffer(column.buffers()[1], np.int32, column.offset + len(column) + 1)
            total.update(memoryview(column.buffers()[2] or b"")[ends[column.offset] : ends[-1]])
        elif len(column):
            total.update(_values(column.cast(pa.uint8()) if column.type == pa.bool_() else column))
    return total.hexdigest()


def _values(column: pa.Array) -> memoryview:
    width = column.type.byte_width
    return memoryview(column.buffers()[1])[column.offset * width : (column.offset + len(column)) * width]


class StateFolder:
    """Locked until `stack` closes. Opening refuses another script, mode, trigger or set of inputs."""

    def __init__(self, path: Path, script: str, settings: dict[str, Any], stack: ExitStack) -> None:
        self.path, self._stack = path, stack
        self._writers: dict[Path, LogWriter] = {}
        self._lock()
        stored = self._stored_settings()
        self.journal = Log(path / "journal") if is_log(path / "journal") else None
        self.fresh = not (self.journal and self.journal.end)
        if self.fresh:
            self._bind(script, settings)
        else:
            self._compare(script, settings, stored)
        self.inputs: dict[str, dict[str, Any]] = (settings if self.fresh else stored)["inputs"]

    def _lock(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"--state {self.path} is a file; name a folder")
        make_folder(self.path)
        descriptor = os.open(self.path, os.O_RDONLY)
        self._stack.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another process is using {self.path}; stop it first, {ANEW}") from None

    def _stored_settings(self) -> dict[str, Any]:
        file = self.path / "state.json"
        if not file.exists():
            if {each.name for each in self.path.iterdir()} - {draft_of(file).name, "lost+found"}:
                raise UserError(f"{self.path} holds other files and no state.json; name a new or empty folder")
            return {}
        try:
            stored = json.loads(file.read_bytes())
            if stored["format"] > FORMAT:
                raise UserError(f"{self.path} has format {stored['format']}, which needs a later release of streamlab")
            return {name: stored[name] for name in ("mode", "trigger")} | {"inputs": dict(stored["inputs"])}
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{file} is damaged, or is not streamlab's; restore it from a copy, {ANEW}") from None

    def _bind(self, script: str, settings: dict[str, Any]) -> None:
        if self.output(0).exists():
            raise UserError(f"{self.path / 'journal'} is missing or empty; restore it from a copy, {ANEW}")
        for copy in filter(is_log, [*self.path.glob("input-*"), *self.path.glob("linked-*")]):
            for file in sorted(copy.iterdir(), key=lambda each: each.name == LOG_MARKER):
                file.unlink()  # the marker last, so that a kill leaves a log or an empty folder
        replace_file(self.path / "state.json", json.dumps({"format": FORMAT} | settings).encode())
        replace_file(self.path / "script.sql", script.encode())

    def _compare(self, script: str, settings: dict[str, Any], stored: dict[str, Any]) -> None:
        kept = self.path / "script.sql"
        old, new = (text.rstrip().replace("\r\n", "\n").split("\n") for text in (kept.read_bytes().decode(), script))
        for line, (was, now) in enumerate(zip_longest(old, new, fillvalue=""), 1):
            if was != now:
                raise UserError(
                    f"{self.path} holds the state of another script: line {line} was {was[:200]!r}, and is now "
                    f"{now[:200]!r}; run {kept}, {ANEW}"
                )
        for name in ("mode", "trigger"):
            if stored[name] != settings[name]:
                raise UserError(f"{self.path} was begun with --{name} {stored[name]}; keep to that, {ANEW}")
        if stored["inputs"].keys() != settings["inputs"].keys():
            names = ", ".join(stored["inputs"]) or "nothing"
            raise UserError(f"{self.path} was begun with --input for {names}; keep to that, {ANEW}")

    def output(self, number: int) -> Path:
        return self.path / (f"output-{number + 1}" if number else "output")

    def copy(self, name: str) -> Path:
        return self.path / f"input-{quote(name, safe='')}"

    def linked(self, name: str) -> Path:
        return self.path / f"linked-{quote(name, safe='')}"

    def writer(self, log: Path) -> LogWriter:
        if log not in self._writers:
            self._writers[log] = self._stack.enter_context(LogWriter(log))
        return self._writers[log]

    def steps(self, start: int = 0) -> Iterator[Step]:
        """Those that the journal had when it was opened."""
        for batch in self.journal.read(start) if self.journal else ():
            for kind, input, before, rows, digest, copy, gave in zip(*batch.to_pydict().values(), strict=True):
                yield Step(kind, input or "", before, rows, digest or "", copy, json.loads(gave))

    def record(self, steps: Sequence[Step]) -> None:
        *fields, gave = zip(*steps, strict=True)
        columns = [texts(each) if isinstance(each[0], str) else numbers(np.array(each, np.int64)) for each in fields]
        rows = pa.RecordBatch.from_arrays([*columns, texts(map(json.dumps, gave))], list(Step._fields))
        self.writer(self.path / "journal").append(rows)
