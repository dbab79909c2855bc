"""The one reader of users' tables: CSV and TSV, JSON Lines (each also as .gz), Parquet, and logs.

    table = open_table(path, expect=["id"])   reads the start of a CSV or Parquet file, and all of a JSON Lines file
    table.batches()                           one pass; CSV values are text, exactly as typed
    table.pieces()                            the same rows in the batches that the format gives, which saves a copy
    table.types()                             one pass, remembered
    table.typed_batches()                     the pass of `types`, then one more

Every pass is in file order and bounded memory. Every fault in the file is a UserError with its place.
"""

import gzip
import zlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamlab.data import delimited, jsonlines, strays
from streamlab.data.arrays import (
    BATCH_BYTES,
    is_moment,
    is_number,
    is_text,
    rebatch,
    schema_from_text,
    schema_to_text,
    split,
)
from streamlab.data.delimited import Block
from streamlab.data.layout import MAX_RECORD_BYTES, distinct_names, find_layout, fold
from streamlab.data.survey import Survey, Trait
from streamlab.data.values import BadValue, Spelling, all_digits, convert
from streamlab.errors import UserError
from streamlab.folders import is_log

BATCH_ROWS = 65536
PARSER_THREADS = 2
HEAD_BYTES = 1 << 16
PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
SPREADSHEET_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")


class TableFile(ABC):
    typed = True  # False where every value is text as it was typed
    live = False  # whether rows may be slow to come, so that a batch must not wait for more
    lasting = True  # whether the rows that a pass has left behind will still be there for a survey
    point_is_usual = True  # whether 1.234 is a fraction, if nothing in the file says otherwise
    inferred: frozenset[Trait] = frozenset()  # what the format can only write as text

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path = path
        self.schema = schema
        self.columns: list[str] = schema.names
        self._surveys: dict[str, Survey] = {}

    @abstractmethod
    def _read(self, columns: list[str]) -> Iterator[pa.RecordBatch]: ...

    def place(self, row: int) -> str:
        """The file and line of a row counted from 0, for a message. It may take a pass over the file."""
        return f"{self.path}, row {row + 1}"

    def column(self, name: str) -> str:
        """The file's spelling of a name: the same, or else the only one that differs just in case or outer space."""
        if name in self.columns:
            return name
        alike = [column for column in self.columns if fold(column) == fold(name)]
        if len(alike) > 1:
            raise UserError(f"{self.path}: {name!r} could be {' or '.join(map(repr, alike))}; write it exactly")
        if not alike:
            listed = ", ".join(column[:60] for column in self.columns[:200])
            raise UserError(f"{self.path} has no column {name!r}; its columns are: {listed}")
        return alike[0]

    def _resolve(self, columns: Iterable[str] | None) -> list[str]:
        return self.columns if columns is None else [self.column(name) for name in columns]

    def batches(self, columns: Sequence[str] | None = None, rows: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
        """The columns in the order asked for, under the file's names. No batch is empty or longer than `rows`."""
        pieces = self.pieces(columns, rows)
        return pieces if self.live else rebatch(pieces, rows)

    def pieces(self, columns: Sequence[str] | None = None, rows: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
        """As `batches`, but short ones are not gathered."""
        if rows < 1:
            raise ValueError(f"a batch needs at least one row, not {rows}")
        names = self._resolve(columns)
        distinct = list(dict.fromkeys(names)) or self.columns[:1]
        return (part.select(names) for batch in self._read(distinct) for part in split(batch, rows))

    def surveys(self, columns: Iterable[str]) -> dict[str, Survey]:
        """The traits of those of the columns that the file holds as text. The pass ends once all prove to be words."""
        names = [name for name in self._resolve(columns) if is_text(self.schema.field(name).type)]
        if fresh := {name: Survey() for name in names if name not in self._surveys}:
            for batch in self.batches(list(fresh)):
                for name, survey in fresh.items():
                    survey.add(batch[name])
                if all(survey.is_text for survey in fresh.values()):
                    break
            self._surveys |= fresh
        return {name: self._surveys[name] for name in names}

    def findings(self) -> dict[str, Any]:
        """What the passes so far have shown, as plain data with which `open_table` need not repeat them."""
        surveys = {name: survey.saved() for name, survey in self._surveys.items()}
        return {"schema": schema_to_text(self.schema), "surveys": surveys}

    def spelling(self, column: str, type: pa.DataType) -> Spelling:
        """How a column writes values of a type. If its own values leave that open, the other columns are asked."""
        survey = self.surveys([column]).get(column)

        def judge(survey: Survey, elsewhere: set[Trait]) -> Spelling:
            if is_moment(type):
                return Spelling(day_first=survey.day_first(elsewhere))
            return Spelling(survey.decimal_mark(elsewhere, self.point_is_usual)) if is_number(type) else Spelling()

        if survey is None:
            return Spelling()
        elsewhere: set[Trait] = set()
        if {Trait.UNCLEAR_ORDER, Trait.UNCLEAR_COMMA, Trait.UNCLEAR_POINT}.intersection(survey.examples):
            others = self.surveys(self.columns).values()
            elsewhere = {trait for other in others if not other.is_text for trait in other.examples}
        with self.placing(column):
            return judge(survey, elsewhere)

    @contextmanager
    def placing(self, column: str | None, first_row: int = 0) -> Iterator[None]:
        """Turns a BadValue into a UserError that gives its line."""
        try:
            yield
        except BadValue as bad:
            where = "" if column is None else f", column {column!r}"
            raise UserError(f"{self.place(first_row + bad.row)}{where}: {bad}") from None

    def types(self, columns: Sequence[str] | None = None) -> dict[str, pa.DataType]:
        """Each column's type, inferred from all its values where the format does not say."""
        types = {name: self.schema.field(name).type for name in self._resolve(columns)}
        for name, survey in self.surveys(types if self.inferred else ()).items():
            if Trait.NUMBER in self.inferred:
                with self.placing(name):
                    strays.check_numbers(survey)
            if survey.is_text or Trait.CODE in survey or not survey.sorts <= self.inferred:
                continue
            if Trait.NUMBER in survey:
                types[name] = survey.number_type(self.spelling(name, pa.float64()).decimal_mark)
            elif Trait.MOMENT in survey:
                self.spelling(name, pa.date32())  # refuses 01/02/2024 now, not in the middle of a run
                types[name] = survey.moment_type()
            elif Trait.BOOLEAN in survey:
                types[name] = pa.bool_()
        return types

    def typed_batches(
        self,
        types: Mapping[str, pa.DataType] | None = None,
        columns: Sequence[str] | None = None,
        rows: int = BATCH_ROWS,
    ) -> Iterator[pa.RecordBatch]:
        """`batches` with real types: those given, and for the other columns those of `types()`.

        A column that is given as integers needs no survey while it has only digits, if the survey can wait.
        """
        names = self._resolve(columns)
        given = {self.column(name): type for name, type in (types or {}).items()}
        plain = {name for name, to in given.items() if is_text(to) or (self.lasting and pa.types.is_integer(to))}
        self.surveys(name for name in names if (name not in plain if name in given else self.inferred))
        chosen = self.types([name for name in names if name not in given]) | given
        spelled = [name for name in names if name not in plain and not is_text(chosen[name])]
        spellings = {name: self.spelling(name, chosen[name]) for name in spelled}

        def converted() -> Iterator[pa.RecordBatch]:
            first_row = 0
            for batch in self.batches(names, rows):
                arrays = []
                for name, array in zip(names, batch.columns, strict=True):
                    unknown = name not in spellings and is_text(array.type) and not is_text(chosen[name])
                    if unknown and not all_digits(array):
                        spellings[name] = self.spelling(name, chosen[name])
                    with self.placing(name, first_row):
                        arrays.append(convert(array, chosen[name], spellings.get(name, Spelling())))
                yield pa.RecordBatch.from_arrays(arrays, names) if names else batch
                first_row += batch.num_rows

        return converted()


class CsvFile(TableFile):
    typed = False
    inferred = frozenset({Trait.NUMBER, Trait.MOMENT, Trait.BOOLEAN})

    def __init__(self, path: Path, expect: Sequence[str]) -> None:
        self.layout = find_layout(_head(path), str(path), expect)
        self.point_is_usual = self.layout.separator != ";"
        self._ends_checked = False
        super().__init__(path, pa.schema([(name, pa.string()) for name in self.layout.names]))

    def types(self, columns: Sequence[str] | None = None) -> dict[str, pa.DataType]:
        if not self._ends_checked:
            self.check_ends()
            self._ends_checked = True
        return super().types(columns)

    def check_ends(self) -> None:
        """Looks for a row of units under the header, and a row of totals at the foot."""
        with self.placing(None):
            for first_rows in islice(self.batches(rows=64), 1):
                strays.check_units(first_rows)
            for block in reversed(deque(self._blocks(), maxlen=2)):
                batch = delimited.parse_block(block, self.layout, str(self.path), self.columns)
                if batch.num_rows:
                    (last_row,) = batch.slice(batch.num_rows - 1).to_pylist()
                    strays.check_totals(last_row, lambda name: (part[0] for part in self.batches([name])))
                    return

    def _blocks(self) -> Iterator[Block]:
        return delimited.split_records(_chunks(self.path, self.layout.start_byte), self.layout, str(self.path))

    def _read(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        source = str(self.path)
        return self.parsed(lambda block: [delimited.parse_block(block, self.layout, source, columns)])

    def parsed(self, parse: Callable[[Block], list[pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
        return _parse_ahead(self._blocks(), parse)

    def place(self, row: int) -> str:
        source = str(self.path)
        for block in self._blocks():
            count = delimited.parse_block(block, self.layout, source, self.columns[:1]).num_rows
            if row < count:
                line, _ = next(islice(delimited.numbered_rows(block, self.layout, source), row, None))
                return f"{source}, line {line}"
            row -= count
        return source


class JsonLinesFile(TableFile):
    inferred = frozenset({Trait.MOMENT})

    def __init__(self, path: Path, schema: pa.Schema | None = None) -> None:
        self.path = path
        schema = schema or jsonlines.find_schema(self._blocks(), str(path))
        if not schema.names:
            raise UserError(f"{path} is empty; it needs at least one line with a field")
        super().__init__(path, schema)

    def _blocks(self) -> Iterator[Block]:
        return jsonlines.split_lines(_chunks(self.path), str(self.path))

    def _read(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([self.schema.field(name) for name in columns])
        return _parse_ahead(self._blocks(), lambda block: jsonlines.parse_lines(block, schema, str(self.path)))

    def place(self, row: int) -> str:
        lines = (
            line
            for block in self._blocks()
            for line, text in enumerate(block.data.splitlines(), block.line)
            if text.strip()
        )
        line = next(islice(lines, row, None), None)
        return f"{self.path}, line {line}" if line else super().place(row)


class ParquetFile(TableFile):
    def __init__(self, path: Path) -> None:
        import pyarrow.parquet as pq

        with _reading(path), pq.ParquetFile(path) as file:
            stored = file.schema_arrow
        self._renamed = len(set(stored.names)) < len(stored.names)
        names = distinct_names(stored.names) if self._renamed else stored.names
        super().__init__(path, pa.schema(zip(names, map(plain_type, stored.types), strict=True)))

    def _read(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        import pyarrow.parquet as pq

        schema = pa.schema([self.schema.field(name) for name in columns])
        with _reading(self.path), pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
            rows = min(BATCH_ROWS, BATCH_BYTES // (row_bytes + 1) + 1)
            for batch in file.iter_batches(rows, columns=None if self._renamed else columns):
                named = batch.rename_columns(self.columns) if self._renamed else batch
                yield pa.RecordBatch.from_arrays([named[f.name].cast(f.type) for f in schema], schema=schema)


class ArrowTable(TableFile):
    """Rows that are in memory already, for code that takes a TableFile."""

    def __init__(self, table: pa.Table, name: str = "the table") -> None:
        super().__init__(Path(name), table.schema)
        self.table = table

    def _read(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        return iter(self.table.select(columns).to_batches())


def plain_type(type: pa.DataType) -> pa.DataType:
    """Dictionaries and the several layouts of text are ways of storing a value, not types of their own."""
    if pa.types.is_dictionary(type):
        return plain_type(type.value_type)
    return pa.string() if is_text(type) else pa.binary() if type == pa.binary_view() else type


def format_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_table(path: Path, expect: Sequence[str] = (), findings: dict[str, Any] | None = None) -> TableFile:
    """A user's table, in the format that its extension names; CSV if it names none.

    `expect` holds column names that the caller needs. They help to find a CSV header under title rows.
    `findings` are those of an earlier opening of the same contents.
    """
    path = Path(path)
    with _reading(path):
        path.stat()
        if not path.is_file() and not is_log(path):
            what = "folder that is not a log" if path.is_dir() else "pipe or device"
            raise UserError(f"{path} is a {what}; name a file")
    suffix = format_suffix(path)
    table: TableFile
    if path.is_dir():
        from streamlab.data.log.table import LogTable

        table = LogTable(path)
    elif suffix in SPREADSHEET_SUFFIXES:
        raise UserError(f"{path} is a spreadsheet; save the sheet as CSV in UTF-8")
    elif suffix in JSON_SUFFIXES:
        table = JsonLinesFile(path, findings and schema_from_text(findings["schema"]))
    else:
        table = ParquetFile(path) if suffix in PARQUET_SUFFIXES else CsvFile(path, expect)
    if findings:
        table._surveys = {name: Survey.restored(saved) for name, saved in findings["surveys"].items()}
    return table


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged, or not what its extension says ({error})"
        raise UserError(f"cannot read {path}: {cause}") from None


def _chunks(path: Path, start: int = 0, size: int | None = None) -> Iterator[bytes]:
    with _reading(path), gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(size or delimited.CHUNK_BYTES):
            yield chunk


def _head(path: Path) -> bytes:
    """Whole lines from the start: enough of them to judge the layout by, unless they are very long."""
    chunks: list[bytes] = []
    lines = 0
    for chunk in _chunks(path, size=HEAD_BYTES):
        chunks.append(chunk)
        lines += delimited.count_lines(chunk)
        size = len(chunks) * HEAD_BYTES
        if len(chunk) == HEAD_BYTES and (lines > 100 or (lines and size >= 4 << 20)):
            head = b"".join(chunks)
            return head[: delimited.after_last_line(head)]
        if size > MAX_RECORD_BYTES:
            raise UserError(f"{path}, line 1: longer than {MAX_RECORD_BYTES >> 20} MiB, the limit for a row")
    return b"".join(chunks)


def _parse_ahead(blocks: Iterator[Block], parse: Callable[[Block], list[pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
    """Parses a few blocks ahead of the consumer, on other threads."""
    with ThreadPoolExecutor(PARSER_THREADS) as pool:
        ahead: deque[Future[list[pa.RecordBatch]]] = deque()
        for block in blocks:
            ahead.append(pool.submit(parse, block))
            if len(ahead) > PARSER_THREADS:
                yield from ahead.popleft().result()
        while ahead:
            yield from ahead.popleft().result()
