"""Rows from standard input or a named pipe, as they come: CSV or JSON Lines, told apart by the first character.

    table = open_input(path, expect=["id"])   a file, a pipe or `-`; on a pipe it waits for the first lines
    with Feed(table.batches()) as feed:       a pipe can be read once; a batch is whatever had arrived
        feed.take(0)                          None if nothing is there now; `feed.ended` tells why

A pipe is a TableFile whose layout, columns, types and spellings are judged from its first lines alone. A
malformed row raises its error only after every row before it has been given.
"""

import logging
import os
import select
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from streamlab.data import delimited, jsonlines
from streamlab.data.arrays import is_text
from streamlab.data.delimited import Block
from streamlab.data.files import BATCH_ROWS, HEAD_BYTES, CsvFile, JsonLinesFile, TableFile, open_table
from streamlab.data.layout import MAX_RECORD_BYTES, MAX_TITLE_ROWS, Layout, find_layout, fold
from streamlab.data.survey import Survey
from streamlab.errors import UserError

STANDARD_INPUT = Path("-")
HEAD_SECONDS = 0.2  # after the first line, for more lines to judge by
TITLE_SECONDS = 2.0  # for a header that names the expected columns, when the first lines do not

T = TypeVar("T")


def is_pipe(path: Path) -> bool:
    return path == STANDARD_INPUT or path.is_fifo() or path.is_char_device() or path.is_socket()


def open_input(path: Path, expect: Sequence[str] = ()) -> TableFile:
    """`open_table` that also takes `-` for standard input, and named pipes such as the shell's `<(...)`."""
    path = Path(path)
    if path == STANDARD_INPUT:
        return open_pipe(os.dup(0), "standard input", expect)
    if is_pipe(path):
        return open_pipe(os.open(path, os.O_RDONLY), str(path), expect)
    return open_table(path, expect)


def open_pipe(descriptor: int, name: str, expect: Sequence[str] = ()) -> "Pipe":
    """The table that arrives on a file descriptor, which is closed once the table is dropped."""
    source = _Bytes(descriptor, name)
    while not source.ended and not source.head.removeprefix(b"\xef\xbb\xbf").strip():
        source.extend_head(None)
    source.extend_head_for(HEAD_SECONDS)
    if source.seen.startswith((b"PAR1", b"\x1f\x8b")):
        raise UserError(f"{name} is Parquet or compressed; name its file, or send plain CSV or JSON Lines")
    if source.head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
        return JsonLinesPipe(source)
    layout = find_layout(source.head, name, expect)
    wanted = set(map(fold, expect))
    while not wanted <= set(map(fold, layout.names)) and delimited.count_lines(source.head) <= MAX_TITLE_ROWS:
        if not source.extend_head(TITLE_SECONDS):
            break
        layout = find_layout(source.head, name, expect)
    return CsvPipe(source, layout)


class _Bytes:
    def __init__(self, descriptor: int, name: str) -> None:
        self.name = name
        self.seen = b""
        self.ended = False
        self._descriptor = descriptor
        with suppress(ImportError, AttributeError, OSError):
            import fcntl

            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, delimited.CHUNK_BYTES)  # Linux: fewer, larger batches

    def __del__(self) -> None:
        os.close(self._descriptor)

    @property
    def head(self) -> bytes:
        """The whole lines of what has been seen."""
        return self.seen if self.ended else self.seen[: delimited.after_last_line(self.seen)]

    def read(self, seconds: float | None) -> bytes:
        """All that has arrived, up to a chunk, waiting at most `seconds` for its first byte."""
        parts: list[bytes] = []
        room = delimited.CHUNK_BYTES
        while room and not self.ended and select.select([self._descriptor], [], [], 0 if parts else seconds)[0]:
            parts.append(os.read(self._descriptor, room))
            room -= len(parts[-1])
            self.ended = not parts[-1]
        return b"".join(parts)

    def extend_head(self, seconds: float | None) -> bool:
        more = self.read(seconds)
        self.seen += more
        if len(self.seen) > MAX_RECORD_BYTES:
            raise UserError(f"{self.name}, line 1: longer than {MAX_RECORD_BYTES >> 20} MiB, the limit for a row")
        return bool(more)

    def extend_head_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while len(self.head) < HEAD_BYTES and (left := deadline - time.monotonic()) > 0 and not self.ended:
            self.extend_head(left)

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        yield self.seen[start:]
        while chunk := self.read(None):
            yield chunk


class Pipe(TableFile):
    live = True

    def __init__(self, source: _Bytes, first: Sequence[pa.RecordBatch], schema: pa.Schema) -> None:
        super().__init__(Path(source.name), schema)
        self._source: _Bytes | None = source
        self.first = first  # the rows by which the pipe was judged; `batches` gives them too

    def _chunks(self, start: int = 0) -> Iterator[bytes]:
        source, self._source = self._source, None
        if source is None:
            raise UserError(f"{self.path} can be read only once; save it to a file first")
        return source.chunks(start)

    def surveys(self, columns: Iterable[str]) -> dict[str, Survey]:
        names = [name for name in self._resolve(columns) if is_text(self.schema.field(name).type)]
        for name in set(names).difference(self._surveys):
            self._surveys[name] = Survey()
            for batch in self.first:
                self._surveys[name].add(batch[name])
        return {name: self._surveys[name] for name in names}


class CsvPipe(Pipe):
    typed = False
    inferred = CsvFile.inferred

    def __init__(self, source: _Bytes, layout: Layout) -> None:
        self.layout = layout
        self.point_is_usual = layout.separator != ";"
        first = []
        with suppress(UserError):  # the head may end inside quotes; a real fault is met again in its turn
            for block in delimited.split_records([source.head[layout.start_byte :]], layout, source.name):
                for batch in self._parsed(block, source.name, layout.names):
                    first.append(batch)
        super().__init__(source, first, pa.schema([(name, pa.string()) for name in layout.names]))

    def _read(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        name = str(self.path)
        for block in delimited.split_records(self._chunks(self.layout.start_byte), self.layout, name):
            for batch in self._parsed(block, name, columns):
                yield batch
                if block.unended and batch.num_rows:
                    logging.getLogger(__name__).warning(
                        f"warning: {name} ends without a line end, in line {block.line}; "
                        "if its sender was cut off, the last value may be incomplete"
                    )

    def _parsed(self, block: Block, name: str, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        def parse(part: Block) -> pa.RecordBatch:
            return delimited.parse_block(part, self.layout, name, columns)

        return _up_to_fault(block, parse, lambda data: delimited.Quoting(self.layout).records_end(data))


class JsonLinesPipe(Pipe):
    """A batch has a column in another type than `schema` says where that cannot hold its values, as 1.5 after 1.

    A field that the first lines lack is an error if every column is asked for, since it would be lost.
    """

    inferred = JsonLinesFile.inferred

    def __init__(self, source: _Bytes) -> None:
        head = _sound_head(source)
        schema = jsonlines.find_schema([head], source.name)
        if not schema.names:
            raise UserError(f"{source.name} starts with no field; its first line must name the columns")
        super().__init__(source, jsonlines.parse_lines(head, schema, source.name), schema)
        self._whole_rows = False
        self._empty = {name for name in self.columns if all(part[name].null_count == len(part) for part in self.first)}

    def pieces(self, columns: Sequence[str] | None = None, rows: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
        self._whole_rows = columns is None
        return super().pieces(columns, rows)

    def _read(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        for block in jsonlines.split_lines(self._chunks(), str(self.path)):
            for batches in _up_to_fault(block, lambda part: self._parse(part, columns), delimited.after_last_line):
                yield from batches

    def _parse(self, block: Block, columns: list[str]) -> list[pa.RecordBatch]:
        if not block.data.strip():
            return []
        found = jsonlines.find_schema([block], str(self.path))
        if self._whole_rows and (late := set(found.names).difference(self.columns)):
            raise self._late_field(block, late)
        open_types = self._empty.intersection(found.names)  # NULL alone does not make a column text
        usual = [(found if column in open_types else self.schema).field(column) for column in columns]
        fields = [found.field(f.name) if f.name in found.names and not is_text(f.type) else f for f in usual]
        batches = jsonlines.parse_lines(block, pa.schema(fields), str(self.path))
        return [pa.RecordBatch.from_arrays(list(map(_as_usual, batch.columns, usual)), columns) for batch in batches]

    def _late_field(self, block: Block, late: set[str]) -> UserError:
        records = jsonlines.numbered_records(block, str(self.path))
        line, field = next(chain.from_iterable(((n, f) for f in record if f in late) for n, record in records))
        return UserError(
            f"{self.path}, line {line}: the field {field!r} is new, and a pipe's columns are those of its first lines; "
            "write it in the first line too (as null), or read from a file"
        )


def _sound_head(source: _Bytes) -> Block:
    """The first JSON lines, as far as they can be read. A later fault is met again in its turn."""

    def checked(part: Block) -> bytes:
        if part.data.strip():
            jsonlines.find_schema([part], source.name)
        return part.data

    sound = b""
    try:
        for data in _up_to_fault(Block(source.head, 1), checked, delimited.after_last_line):
            sound += data
    except UserError:
        if b"{" not in sound:
            raise
    return Block(sound, 1)


def _up_to_fault(block: Block, parse: Callable[[Block], T], records_end: Callable[[bytes], int]) -> Iterator[T]:
    """The parsed block; or, if a record is at fault, the parsed parts before it and then its error."""
    try:
        whole = parse(block)
    except UserError:
        data = block.data
        # The last cut in the first half, or else the last of all.
        cut = records_end(data[: len(data) // 2]) or records_end(data.rstrip(b"\r\n"))
        if not cut:
            raise
        cut += data[cut - 1 : cut + 1] == b"\r\n"
        if cut == len(data):
            raise
    else:
        yield whole
        return
    yield from _up_to_fault(Block(data[:cut], block.line), parse, records_end)
    yield from _up_to_fault(Block(data[cut:], block.line + delimited.count_lines(data[:cut])), parse, records_end)


def _as_usual(array: pa.Array, usual: pa.Field) -> pa.Array:
    if array.null_count == len(array):
        return pa.nulls(len(array), usual.type)
    if array.type == pa.int64() or pa.types.is_nested(array.type):
        with suppress(pa.ArrowException):
            if jsonlines.merge_types(usual.type, array.type) == usual.type:
                return array.cast(usual.type)
    return array
