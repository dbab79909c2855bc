"""The one writer of rows.

    output = Output(path, inputs)          refuses a bad destination now, before any work; None is standard output
    with output.writing(schema) as write:  CSV with a header; `.tsv`, `.jsonl` and `.parquet` by extension
        write(batch)                       on standard output and pipes, flushed at once

A file appears whole when the block ends, or not at all. When the reader of a pipe leaves, as `head` does, `write`
raises SystemExit(0).
"""

import gzip
import os
import shutil
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from streamlab.data.arrays import split, texts
from streamlab.data.files import JSON_SUFFIXES, PARQUET_SUFFIXES, SPREADSHEET_SUFFIXES, format_suffix
from streamlab.data.layout import distinct_names
from streamlab.data.spelled import csv_lines, json_lines
from streamlab.errors import UserError
from streamlab.folders import is_log

TEXT_BYTES = 2 << 20  # spelled at a time, so that the work stays in the CPU's cache
ROW_GROUP_BYTES = 8 << 20

Write = Callable[[pa.RecordBatch], None]


class Output:
    def __init__(self, path: Path | None = None, inputs: Iterable[Path] = ()) -> None:
        self.path = None if path is None or str(path) == "-" else Path(path)
        self.suffix = format_suffix(self.path) if self.path else ".csv"
        self._compressed = bool(self.path and self.path.suffix.lower() == ".gz")
        if self.suffix in (*SPREADSHEET_SUFFIXES, ".zip", ".zst", ".bz2", ".xz", ".arrow", ".feather") or (
            self._compressed and self.is_parquet
        ):
            raise UserError(f"cannot write {self.path}: end its name in .csv, .tsv, .jsonl (or their .gz) or .parquet")
        if self.path and self.path.is_dir():
            raise UserError(f"cannot write {self.path}: it is a folder; name a file")
        if self.path and not self.path.resolve().parent.is_dir():
            raise UserError(f"cannot write {self.path}: there is no folder {self.path.parent}; make it first")
        if self.path and self.path.exists() and not os.access(self.path, os.W_OK):
            raise UserError(f"cannot write {self.path}: it is read-only; name another file")
        if self.path and is_log(self.path.resolve().parent):
            raise UserError(f"cannot write {self.path}: its folder is a log; write it elsewhere")
        if target := _regular_file(self.path or 1):
            for source in inputs:
                if _regular_file(0 if str(source) == "-" else source) == target:
                    raise UserError(f"{self.path or 'standard output'} is also an input; write to another file")

    @property
    def is_parquet(self) -> bool:
        return self.suffix in PARQUET_SUFFIXES

    @property
    def separator(self) -> str | None:
        """Between fields, if the format is CSV or TSV."""
        return None if self.is_parquet else _separator(self.suffix)

    @contextmanager
    def writing(self, schema: pa.Schema) -> Iterator[Write]:
        """Batches go by position, under the schema's names. Only Parquet needs them to keep the schema's types."""
        with ExitStack() as stack:
            file = stack.enter_context(self.opened())
            if self.is_parquet:
                yield stack.enter_context(_parquet(file, schema, str(self.path)))
            else:
                yield write_lines(file, schema, self.suffix)

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        """The destination itself, for a caller that puts several tables in it with `write_lines`."""
        with ExitStack() as stack:
            file: Any = stack.enter_context(_opened(self.path))
            if self._compressed:
                file = stack.enter_context(gzip.GzipFile("", "wb", 3, file))
            yield file


def _regular_file(place: Path | int) -> tuple[int, int] | None:
    try:
        status = os.stat(place)  # noqa: PTH116 (it may be a descriptor)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def _opened(path: Path | None) -> Iterator[IO[bytes]]:
    if path is None or (path.exists() and _regular_file(path) in (None, _regular_file(1))):
        sys.stdout.flush()
        try:
            with ExitStack() as stack:
                yield stack.enter_context(path.open("ab")) if path else sys.stdout.buffer
        except BrokenPipeError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush complains
            raise SystemExit(0) from None
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.part")
    try:
        file = draft.open("xb")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    try:
        with file, _unwinding_on_kill():
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _unwinding_on_kill() -> Iterator[None]:
    """By default these signals end the process on the spot, which would leave the draft behind."""
    numbers = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    with ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            signal.signal(number, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _separator(suffix: str) -> str | None:
    return None if suffix in JSON_SUFFIXES else "\t" if suffix in (".tsv", ".tab") else ","


def write_lines(file: IO[bytes], schema: pa.Schema, suffix: str) -> Write:
    separator, names = _separator(suffix), _unique(schema.names)
    if separator:
        file.write(csv_lines([texts([name]) for name in schema.names], separator))
        file.flush()

    def write(batch: pa.RecordBatch) -> None:
        rows = max(batch.num_rows * TEXT_BYTES // (batch.nbytes + 1), 1)
        for columns in (part.columns for part in split(batch, rows)):
            file.write(csv_lines(columns, separator) if separator else json_lines(columns, names))
        file.flush()

    return write


def _unique(names: list[str]) -> list[str]:
    return names if len(set(names)) == len(names) else list(distinct_names(names))


@contextmanager
def _parquet(file: IO[bytes], schema: pa.Schema, name: str) -> Iterator[Write]:
    import pyarrow.parquet as pq

    schema = pa.schema(zip(_unique(schema.names), schema.types, strict=True))
    held: list[pa.RecordBatch] = []
    held_bytes = 0
    writer: pq.ParquetWriter | None = None

    def write_group() -> None:
        nonlocal writer, held_bytes
        table = pa.Table.from_batches(held, schema)
        try:
            if writer is None:
                repetitive = [field.name for field in schema if _repeats(table[field.name])]
                writer = pq.ParquetWriter(file, schema, use_dictionary=repetitive, store_decimal_as_integer=True)
            writer.write_table(table)
        except pa.ArrowNotImplementedError as error:
            raise UserError(f"cannot write {name}: {error}; write JSON Lines instead") from None
        held.clear()
        held_bytes = 0

    def write(batch: pa.RecordBatch) -> None:
        nonlocal held_bytes
        columns = [_as_declared(column, field, name) for column, field in zip(batch.columns, schema, strict=True)]
        held.append(pa.RecordBatch.from_arrays(columns, schema=schema))
        held_bytes += batch.nbytes
        if held_bytes >= ROW_GROUP_BYTES:
            write_group()

    try:
        yield write
        if held or writer is None:
            write_group()
    finally:
        if writer is not None:
            writer.close()


def _repeats(column: pa.ChunkedArray) -> bool:
    """Whether a dictionary is likely to pay. Trying one on distinct values doubles the time to write them."""
    sample = column.slice(0, 8192)
    try:
        return 2 * len(pc.unique(sample)) <= len(sample)
    except pa.ArrowNotImplementedError:
        return False


def _as_declared(column: pa.Array, field: pa.Field, name: str) -> pa.Array:
    if column.type == field.type:
        return column
    try:
        cast = column.cast(field.type)
        if not pa.types.is_nested(column.type) or cast.cast(column.type).equals(column):
            return cast
    except pa.ArrowException:
        pass
    raise UserError(
        f"cannot write {name}: column {field.name!r} began as {field.type} and now holds {column.type}; "
        "write CSV or JSON Lines, or read from a file"
    )
