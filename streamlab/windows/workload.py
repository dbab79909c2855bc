"""Builds a workload: the stream as an Arrow file in the cache, and the queries bound to its columns."""

import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from streamlab.columns.types import INTEGER, TIMESTAMP, type_of
from streamlab.data.files import open_table
from streamlab.errors import UserError, suggest
from streamlab.harness.cache import Entry, cached
from streamlab.harness.contracts import Seeds
from streamlab.kernels.spans import arrow_values
from streamlab.windowing.grid import MOST_SPAN, Grid
from streamlab.windowing.reorder import disorder
from streamlab.windowing.settings import ticks
from streamlab.windows import generated, loaded
from streamlab.windows.algorithm import Arrival
from streamlab.windows.commits import CHANGE, COMMIT
from streamlab.windows.loaded import follows, words_of
from streamlab.windows.queries import Aggregate, Layout, Query
from streamlab.windows.settings import QuerySettings, Workload, split_aggregate

_FILE = "stream.arrow"


@dataclass
class Built:
    name: str
    """Of the stream in the cache."""
    records: pa.RecordBatch
    """In the columns of the layout and, for a log, the transaction's id and the mark."""
    arrival: Arrival
    layout: Layout
    queries: list[Query]
    keep_late: bool

    @property
    def log(self) -> bool:
        return self.arrival.log

    @property
    def lateness(self) -> int:
        return self.arrival.lateness

    @cached_property
    def events(self) -> int:
        """Rows, or changes, whether they commit or not."""
        return int(np.count_nonzero(words_of(self.records[-1]) == CHANGE)) if self.log else len(self.records)

    def batches(self, rows: int | str) -> Iterator[pa.RecordBatch]:
        if rows == "commit" and self.log:
            cuts = np.flatnonzero(words_of(self.records[-1]) == COMMIT) + 1
        else:
            cuts = np.arange(0, len(self.records), rows if isinstance(rows, int) else 1)
        return (self.records[low:high] for low, high in pairwise([0, *cuts, len(self.records)]) if low < high)

    def page_in(self) -> None:
        for array in self.records.columns:
            for buffer in array.buffers():
                arrow_values(buffer, np.uint8)[:: mmap.PAGESIZE].sum()


def build(settings: Workload, seeds: Seeds) -> Built:
    stream, asked = settings.stream, settings.all_queries
    named = [name for query in asked for name in _names(query)]
    log = bool(stream.transaction or stream.transactions)
    entry = _from_file(settings, named, seeds) if stream.file else _generated(settings, named, seeds)
    records, spelled = _read(entry), entry.facts["spelled"]
    columns = records.schema.names[: -2 if log else None]
    names = columns if settings.keep_late else list(dict.fromkeys([columns[0], *(spelled[name] for name in named)]))
    records = records.select([*map(columns.index, names), *range(len(columns), records.num_columns)])
    types = [type_of(field.type) for field in records.schema][: len(names)]
    if not len(records):  # with no value to show it, the times are what the windows take them for
        spans = [span for query in asked for span in (query.window.size, query.window.gap, query.window.preceding)]
        types = [TIMESTAMP if any(isinstance(span, str) for span in spans) else INTEGER] + [INTEGER] * (len(names) - 1)
        empty = [pa.nulls(0, kind.arrow) for kind in [*types, *[INTEGER] * 2 * log]]
        records = pa.RecordBatch.from_arrays(empty, records.schema.names)
    layout, dated = Layout(names, types), types[0] == TIMESTAMP
    queries = [bound for query in asked for bound in _bind(query, dated, lambda name: names.index(spelled[name]))]
    for query in queries:
        query.output(layout)
    found = entry.facts["disorder"]
    if settings.lateness is None and found > MOST_SPAN:
        raise UserError(f"{stream.file}: times go back by more than 2**60; sort the file, or set `lateness`")
    lateness = found if settings.lateness is None else ticks(settings.lateness, dated, "lateness")
    arrival = Arrival(log, entry.facts["reuses_ids"], found, lateness)
    return Built(entry.folder.name, records, arrival, layout, queries, settings.keep_late)


def _generated(settings: Workload, named: list[str], seeds: Seeds) -> Entry:
    stream, columns = settings.stream, generated.columns(settings.stream)
    for name in set(named) - set(columns):
        raise UserError(f"the generated stream has no column {name!r}; {suggest(name, columns)}")
    arrival = seeds.repetition if generated.has_ties(stream) else 0

    def make(folder: Path) -> dict:
        arrays = generated.generate(stream, seeds.experiment, arrival)
        return _write(folder, arrays, columns) | {"spelled": {name: name for name in columns}}

    return cached("windows-stream", [stream, seeds.experiment, arrival], make)


def _from_file(settings: Workload, named: list[str], seeds: Seeds) -> Entry:
    stream = settings.stream

    def read(folder: Path) -> dict:
        assert stream.file
        table = open_table(stream.file, expect=[stream.time, *named])
        spelled = {name: table.column(name) for name in [stream.time, *named]}
        columns = list(dict.fromkeys([*spelled.values(), *(table.columns if settings.keep_late else ())]))
        return _write(folder, loaded.load(table, stream, columns), columns) | {"spelled": spelled}

    def shuffle(folder: Path) -> dict:
        records = loaded.shuffle_ties(_read(entry), bool(stream.transaction), seeds.repetition)
        return entry.facts | _write(folder, records.columns, records.schema.names[: -2 if stream.transaction else None])

    entry = cached("windows-file", [stream, list(dict.fromkeys(named)), settings.keep_late], read)
    return cached("windows-shuffled", [entry.folder.name, seeds.repetition], shuffle) if stream.shuffle_ties else entry


def _write(folder: Path, arrays: list[pa.Array], columns: list[str]) -> dict:
    records = pa.RecordBatch.from_arrays(arrays, [*columns, "transaction", "mark"][: len(arrays)])
    with pa.ipc.new_file(str(folder / _FILE), records.schema) as writer:
        writer.write_batch(records)
    times = words_of(arrays[0])
    if len(arrays) == len(columns):
        return {"disorder": disorder(times), "reuses_ids": False}
    ids, marks = map(words_of, arrays[-2:])
    return {"disorder": disorder(times[marks == COMMIT]), "reuses_ids": bool(follows(ids, marks != CHANGE).any())}


def _read(entry: Entry) -> pa.RecordBatch:
    return pa.ipc.open_file(pa.memory_map(str(entry.folder / _FILE))).get_batch(0)


def _names(query: QuerySettings) -> list[str]:
    return [*query.by, *query.columns, *filter(None, (split_aggregate(text)[1] for text in query.aggregates))]


def _bind(query: QuerySettings, dated: bool, place: Callable[[str], int]) -> Iterator[Query]:
    aggregates = [
        Aggregate(function, place(name) if name else None) for function, name in map(split_aggregate, query.aggregates)
    ]
    keys, (size, slide, offset) = tuple(dict.fromkeys(map(place, query.by))), query.window.grid(dated)
    shown = [*map(place, query.columns), *(column for _, column in aggregates if column is not None)]
    framed = query.window.kind in ("rows", "range")
    carried = tuple(column for column in dict.fromkeys(shown) if framed and column not in (0, *keys))
    for variant in range(query.variants):
        longer, slower = (tenths * max(slide // 10, 1) for tenths in divmod(variant, 10))
        yield Query(query.window.kind, Grid(size + longer, slide + slower, offset), keys, tuple(aggregates), carried)
