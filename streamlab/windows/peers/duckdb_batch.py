"""DuckDB, on the whole input at once, in the fastest of the formulations of `streamlab.windows.sql`."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Literal

import pyarrow as pa

from streamlab.data.engine import connect
from streamlab.folders import cache_folder
from streamlab.harness.fields import Model
from streamlab.windows import sql
from streamlab.windows.algorithm import Peer
from streamlab.windows.queries import Query, Result

MOST_ROWS_PER_EVENT = 4


def worth_trying(queries: Sequence[Query], events: int, span: int, keys: int) -> list[sql.Formulation]:
    """The formulations, less those that would handle many times the rows of another."""
    if all(query.kind not in ("time", "count") or query.grid.size == query.grid.slide for query in queries):
        return ["direct"] if len(queries) == 1 else ["direct", "panes"]
    rows: dict[sql.Formulation, float] = {"direct": 0, "panes": 0, "running": 0}
    for kind, (size, slide, _), *_ in (query for query in queries if query.kind in ("time", "count")):
        panes = keys * ((events if kind == "count" else span) + size) / math.gcd(size, slide)
        rows["direct"] += events * size / slide
        rows["panes"] += min(events, panes) * size / slide
        rows["running"] += panes
    limit = max(2 * min(rows.values()), MOST_ROWS_PER_EVENT * events)
    return [formulation for formulation, count in rows.items() if count <= limit]


class DuckdbBatch(Peer):
    sorts_out = True

    class Options(Model):
        formulation: sql.Formulation | None = None
        """For time and count windows. By default the fastest."""
        source: Literal["table", "arrow"] | None = None
        """Whether the rows are first copied into a table of its own. By default the faster."""
        ordered_scan: bool | None = None
        """Whether late rows are found by a scan on one core, or by a sort. A log is sorted. By default the faster."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._exits = ExitStack()

    def load(self, events: pa.Table) -> None:
        self._db = self._exits.enter_context(connect(cache_folder()))
        arrival, self._sorting_out = self.job.arrival, ""
        self._can_scan = arrival.has_late_rows and not arrival.log
        if ordered_scan := self._can_scan and self.options.ordered_scan is not False:
            self._db.execute("SET preserve_insertion_order = true")
        if arrival.log or arrival.has_late_rows:  # no statement needs its rows in order
            committed = sql.committed(len(self.job.layout.names), arrival, ordered_scan)
            self._sorting_out = f"events AS SELECT * EXCLUDE behind FROM {committed} WHERE NOT behind"
        name = "records" if self._sorting_out else "events"
        if self.options.source == "arrow":
            self._db.register(name, events)
        else:
            self._db.from_arrow(events).create(name)
        if self._sorting_out:
            self._db.execute(f"CREATE VIEW {self._sorting_out}")
        self._extent = sql.extent(self._db)

    def formulations(self) -> list[Model]:
        least, greatest, events = self._extent
        keys = max(
            self._db.sql(
                f"SELECT approx_count_distinct(hash(1{''.join(f', c{key}' for key in keys)})) FROM events"
            ).fetchall()[0][0]
            for keys in {query.keys for query in self.job.queries}
        )
        tried = worth_trying(self.job.queries, events, greatest - least, keys)
        scans = [True, False] if self._can_scan and self.options.ordered_scan is None else [self.options.ordered_scan]
        return [
            self.Options(formulation=formulation, source=source, ordered_scan=scan)
            for formulation in ([self.options.formulation] if self.options.formulation else tried)
            for source in ([self.options.source] if self.options.source else ["table", "arrow"])
            for scan in scans
        ]

    def answer(self) -> Iterator[Result]:
        writer = sql.Sql(self.job.layout, careful=False)
        statements = list(writer.statements(self.job.queries, self._extent, self.options.formulation or "panes"))
        if self._sorting_out and sum("FROM events" in statement for _, statement in statements) > 1:
            statements.insert(0, (None, f"DROP VIEW events; CREATE TABLE {self._sorting_out}"))
        return sql.results(self._db, statements)

    def close(self) -> None:
        self._exits.close()
