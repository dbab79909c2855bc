"""Appending to a log.

>>> from streamlab.data.log.reader import Log
>>> folder = getfixture("tmp_path") / "readings"
>>> with LogWriter(folder, key=["sensor"]) as writer:
...     writer.append(pa.table({"sensor": ["a", "b"], "value": [1, 2]}))
...     writer.append(pa.table({"value": [2.5], "sensor": ["a"]}))
2
3
>>> pa.Table.from_batches(Log(folder).read(1)).to_pydict()
{'sensor': ['b', 'a'], 'value': [2.0, 2.5]}
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from streamlab.data.arrays import is_moment, is_number, is_text
from streamlab.data.feed import Feed
from streamlab.data.files import ArrowTable, CsvFile, JsonLinesFile, TableFile, plain_type
from streamlab.data.layout import fold
from streamlab.data.log import columns
from streamlab.data.log.appender import Appender
from streamlab.data.log.format import MOST_PARTITIONS, Description
from streamlab.data.log.partitions import can_be_key
from streamlab.data.log.table import SOURCES, LogTable
from streamlab.data.pipes import Pipe
from streamlab.data.values import BadValue, convert
from streamlab.errors import UserError
from streamlab.units import size_bytes

PARTITIONS = 8
GROUP_BATCHES = 16
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400}

Arrived = tuple[pa.RecordBatch, int]


class Misfit(UserError):
    """Values that a column of the log cannot hold."""


class LogWriter:
    """The one writer of a log, which is made if need be. An append that raises has added nothing of its last group.

    `key` and `partitions` are fixed by the first append. `retain` is a size, an age or "all", and holds until changed.
    `tell` is given what the user should know, such as that a column's type has widened, and `synced` each new end.
    """

    def __init__(
        self,
        folder: str | PathLike[str],
        *,
        key: Sequence[str] = (),
        partitions: int | None = None,
        retain: str | None = None,
        wait: bool = False,
        tell: Callable[[str], None] = lambda _: None,
        synced: Callable[[int], None] = lambda _: None,
    ) -> None:
        self.folder, self._tell, self._synced = Path(folder), tell, synced
        self._key, self._partitions = [key] if isinstance(key, str) else list(key), partitions
        self._retention = {} if retain is None else retention(retain)
        if partitions is not None and not 1 <= partitions <= MOST_PARTITIONS:
            raise UserError(f"a log has from 1 to {MOST_PARTITIONS} partitions, not {partitions}")
        waiting = (lambda: tell(f"waiting for the process that is appending to {folder}")) if wait else None
        self._appender = Appender(self.folder, waiting)
        self._checked: Description | None = None

    @property
    def end(self) -> int:
        """The offset after the last row that is safe on disk."""
        return self._appender.committed.end

    @property
    def schema(self) -> pa.Schema:
        """It has no columns until the first append."""
        return self._appender.description.schema

    def append(self, rows: pa.RecordBatch | pa.Table) -> int:
        """Adds the rows as one group, and gives the log's new end once they are synced."""
        now, description = time.time_ns(), self._appender.description
        batches = [rows] if isinstance(rows, pa.RecordBatch) else rows.to_batches()
        if description is self._checked and rows.schema == description.schema:
            return self._commit((batch, now) for batch in batches)
        source = ArrowTable(pa.Table.from_batches(batches, rows.schema), "the batch")
        return self._commit(self._fitted(source, ((batch, now) for batch in batches), 0))

    def record(self, source: TableFile) -> int:
        """Adds a file or another log as one group, or a pipe in groups as its rows come. Gives the new end."""
        if isinstance(source, LogTable):
            if source.path.samefile(self.folder):
                raise UserError(f"{self.folder} cannot be appended to itself")
            frames = source.log.frames(source.log.first, source.log.end)
            return self._commit(self._fitted(source, ((frame.batch, frame.time) for frame in frames), 0))
        if not isinstance(source, Pipe):
            if isinstance(source, CsvFile):
                source.check_ends()  # a row of units or totals could never be taken out again
            now = time.time_ns()
            return self._commit(self._fitted(source, ((batch, now) for batch in source.pieces()), 0))
        start = self._commit(self._fitted(source, [], 0))
        with Feed(((batch, time.time_ns()) for batch in source.batches()), GROUP_BATCHES) as feed:
            for first in feed:
                group = [first]
                with suppress(UserError):  # the feed raises it again once the rows before it are in
                    while len(group) < GROUP_BATCHES and (more := feed.take(0)):
                        group.append(more)
                try:
                    self._commit(self._fitted(source, group, self.end - start))
                except Misfit:
                    for one in group:  # those before the one at fault are kept
                        self._commit(self._fitted(source, [one], self.end - start))
        return self.end

    def _commit(self, batches: Iterable[Arrived]) -> int:
        appender, before = self._appender, self.end
        if appender.closed:
            raise UserError(f"this writer of {self.folder} is closed; open another")
        try:
            for batch, arrived in batches:
                appender.add(batch, arrived)
            appender.commit()
        except BaseException as error:
            appender.abort()
            if isinstance(error, OSError):
                cause = f"{error.strerror or error}; it still ends at offset {self.end}"
                raise UserError(f"cannot append to {self.folder}: {cause}") from None
            raise
        if (end := appender.committed.end) > before:
            self._synced(end)
        return end

    def _fitted(self, source: TableFile, batches: Iterable[Arrived], row: int) -> Iterator[Arrived]:
        """The batches in the log's columns. The log's description is kept up to date with them."""
        appender = self._appender
        if len(set(source.columns)) < len(source.columns) or not source.columns:
            raise UserError(f"{source.path} needs at least one column, and a different name for each")
        description = appender.description if appender.description.schema.names else self._first_description(source)
        self._check_settings(description)
        point_is_usual = description.point_is_usual and source.point_is_usual
        appender.describe(replace(description, point_is_usual=point_is_usual, **self._retention))
        is_json = source.inferred == JsonLinesFile.inferred
        names = columns.matched(source.columns, description.schema.names, str(source.path), str(self.folder), is_json)
        for batch, arrived in batches:
            arrays = [
                self._column(source, name, batch, row, place, is_json) if name else pa.nulls(batch.num_rows, type)
                for place, (name, type) in enumerate(zip(names, appender.description.schema.types, strict=True))
            ]
            yield pa.RecordBatch.from_arrays(arrays, schema=appender.description.schema), arrived
            row += batch.num_rows
        self._checked = appender.description

    def _first_description(self, source: TableFile) -> Description:
        key = tuple(map(source.column, self._key))
        if not key and (self._partitions or 1) > 1:
            raise UserError("several partitions need a key; name its column with --key")
        kind = next(name for name, inferred in SOURCES.items() if inferred == source.inferred)
        # JSON's reader gives text for a field that is always null; here only a value settles that.
        types = [pa.null() if kind == "json" and is_text(type) else plain_type(type) for type in source.schema.types]
        schema = pa.schema(zip(source.columns, types, strict=True))
        for field in schema:
            _check_type(field, field.name in key)
        return Description(schema, key, self._partitions or (PARTITIONS if key else 1), kind)

    def _check_settings(self, description: Description) -> None:
        if self._key and list(map(fold, self._key)) != list(map(fold, description.key)):
            key = f"the key {', '.join(description.key)}" if description.key else "no key"
            raise UserError(f"{self.folder} has {key}, which cannot change; leave out --key, or append to another log")
        if self._partitions not in (None, description.partitions):
            raise UserError(f"the number of partitions of {self.folder} is {description.partitions}, and cannot change")

    def _column(
        self, source: TableFile, name: str, batch: pa.RecordBatch, row: int, place: int, mixing: bool
    ) -> pa.Array:
        """With `mixing`, a column of several sorts becomes text, as it would in one JSON Lines file."""
        description, array = self._appender.description, batch[name]
        field = description.schema.field(place)
        if array.type == field.type:
            return array
        array = array.cast(plain_type(array.type))
        if is_text(array.type) and not is_text(field.type):
            try:
                with source.placing(name, row):
                    array = _parsed(source, name, array, field.type)
            except UserError as error:
                raise Misfit(f"{error}; in {self.folder} the column is {field.type}") from None
        type = columns.common_type(field.type, array, self._stored(place))
        if type != field.type:
            is_key = field.name in description.key
            keeps_partition = pa.types.is_integer(type) or all(map(pa.types.is_floating, (field.type, type)))
            if field.type != pa.null() and ((is_text(type) and not mixing) or (is_key and not keeps_partition)):
                raise Misfit(
                    f"{source.path}: column {name!r} holds {array.type}, such as {str(array.drop_null()[0])[:40]!r}, "
                    f"but in {self.folder} it is {field.type}"
                    + (", and a key keeps its type" if is_key else ", and no type holds both exactly")
                    + "; correct it, or append to another log"
                )
            _check_type(field.with_type(type), is_key)
            self._appender.describe(replace(description, schema=description.schema.set(place, field.with_type(type))))
            if field.type != pa.null():
                self._tell(f"column {field.name!r} of {self.folder} widens from {field.type} to {type}")
        return columns.in_type(array, type)

    def _stored(self, place: int) -> Iterator[pa.Array]:
        log = self._appender.so_far()
        yield from (frame.batch[place] for frame in log.frames(log.first, log.end))

    def close(self) -> None:
        self._appender.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _parsed(source: TableFile, name: str, array: pa.Array, type: pa.DataType) -> pa.Array:
    """Text in the type of the log's column, or in a wider one, where the source can write such values only as text."""
    if source.typed and not (source.inferred and is_moment(type)):
        return array
    if type != pa.null():
        try:
            return convert(array, type, source.spelling(name, type))
        except BadValue:
            if not is_number(type):
                raise
    own = source.types([name])[name]
    if type != pa.null() and (isinstance(source, Pipe) or not is_number(own)):
        own = pa.float64()
    return convert(array, own, source.spelling(name, own))


def _check_type(field: pa.Field, is_key: bool) -> None:
    if is_key and not can_be_key(field.type):
        raise UserError(f"column {field.name!r} is of type {field.type}, which cannot be a key")
    schema = pa.schema([field])
    try:
        sample = pa.RecordBatch.from_arrays([pa.nulls(1, field.type)], schema=schema)
        pa.ipc.read_record_batch(sample.serialize(), schema)
    except (pa.ArrowException, OSError):
        raise UserError(f"column {field.name!r} is of type {field.type}, which a log cannot hold") from None


def retention(text: str) -> dict[str, Any]:
    """
    >>> retention("36 h"), retention("1GB")["retain_bytes"]
    ({'retain_bytes': None, 'retain_seconds': 129600.0}, 1000000000)
    """
    size, seconds, word = None, None, text.strip().lower()
    if age := re.fullmatch(r"(\d+\.?\d*) ?(s|min|h|d)", word):
        seconds = float(age[1]) * _SECONDS[age[2]]
    elif word.endswith("b"):  # 10m could be minutes or megabytes
        with suppress(ValueError):
            size = size_bytes(word)
    if not (size or seconds or word == "all"):
        raise UserError(f"cannot retain {text!r}; write a size like 10GB, an age like 30s, 15min, 12h or 7d, or all")
    return {"retain_bytes": size, "retain_seconds": seconds}
