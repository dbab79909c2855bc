"""Window queries as DuckDB's SQL, for the oracle, `memory-db` and the peer.

A table's columns are c0 (the time, as an integer), c1 and so on, and `place` is a row's position for count windows.
No name or value of the user's is ever part of a statement.

A time or count window has three formulations:

- `direct` repeats each row for each window that holds it, and groups.
- `panes` first groups the rows into panes, whose length divides all sizes and slides, and repeats those.
- `running` fills in each key's empty panes, and runs a window function over them.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from streamlab.columns.types import FLOAT, INTEGER
from streamlab.data import arrays
from streamlab.errors import UserError
from streamlab.windowing.grid import Grid
from streamlab.windows.algorithm import Arrival
from streamlab.windows.commits import CHANGE, COMMIT
from streamlab.windows.queries import Aggregate, Layout, Query, Result

Formulation = Literal["direct", "panes", "running"]
PLACED = "(SELECT *, rank() OVER (ORDER BY c0) - 1 AS place FROM events)"


class Panes(NamedTuple):
    """A relation of keys, a pane's number from `origin`, and partial aggregates."""

    source: str
    origin: int
    length: int


class Sql(NamedTuple):
    layout: Layout
    careful: bool
    """Floats are summed with compensation in the order of their values, and partial sums may exceed 64 bits."""

    def divisible(self, query: Query) -> bool:
        """Whether its aggregates can be made from those of panes."""
        return query.kind in ("time", "count") and not any(
            part.function == "distinct" or self._sorts(part) for part in parts(query.aggregates)
        )

    def select(self, query: Query, source: str, least: int, windows: range | None = None) -> str:
        """The results over a table whose times or places are `least` or more; on a grid, perhaps just some windows."""
        if query.kind in ("time", "count"):
            return self._direct(query, source, least, windows)
        keys, (size, slide, _) = _listed(query.keys), query.grid
        partition = partition_of(query)
        if query.kind == "session":
            begins = f"coalesce(c0 >= lag(c0) OVER ({partition} ORDER BY c0) + {size}, true)::INTEGER AS begins"
            marked = f"SELECT *, {begins} FROM {source}"
            numbered = f"SELECT *, sum(begins) OVER ({partition} ORDER BY c0) AS session FROM ({marked})"
            shown = [*keys, "min(c0) AS began", f"max(c0) + {size} AS due", *self._finals(query, self._of_rows)]
            return f"SELECT {', '.join(shown)} FROM ({numbered}) GROUP BY {', '.join([*keys, 'session'])}"
        order = f"{partition} ORDER BY {', '.join(_listed((0, *query.tie_order)))}"
        frame = f"{order} ROWS {size}" if query.kind == "rows" else f"{partition} ORDER BY c0 RANGE {query.reach}"
        shown = [
            *keys,
            "c0 AS due",
            *_listed(query.carried),
            *self._finals(query, lambda part: self._of_rows(part, " OVER w")),
        ]
        if query.kind == "trailing":
            kept = f"row_number() OVER (PARTITION BY {', '.join([*keys, 'c0'])}) = 1"
        elif query.kind == "rows" and slide:  # numbered beforehand, since equal rows could be in two different orders
            source = f"(SELECT *, row_number() OVER ({order}) AS nth FROM {source})"
            frame, kept = f"{partition} ORDER BY nth ROWS {size}", f"nth % {slide} = 0"
        elif slide:
            period = ", ".join([*keys, f"c0 - (c0 % {slide} + {slide}) % {slide}"])
            last = ", ".join(f"{name} DESC NULLS FIRST" for name in _listed((0, *query.tie_order)))
            kept = f"row_number() OVER (PARTITION BY {period} ORDER BY {last}) = 1"
        else:
            kept = "true"
        inner = f"SELECT {', '.join(shown)}, {kept} AS kept FROM {source} WINDOW w AS ({frame} PRECEDING)"
        return f"SELECT * EXCLUDE kept FROM ({inner}) WHERE kept"

    def statements(
        self, queries: Sequence[Query], extent: tuple[int, int, int], formulation: Formulation
    ) -> Iterator[tuple[int | None, str]]:
        """Each query's number and statement over `events`, given its least and greatest time and its rows.

        A statement with no number makes a table of panes for several of the queries after it.
        """
        sharing = defaultdict(list)
        for number, query in enumerate(queries):
            shared = formulation != "direct" and self.divisible(query)
            sharing[query.kind, query.keys, shared].append(number)
        for (kind, _, shared), numbers in sharing.items():
            source, least, greatest = (PLACED, 0, extent[2]) if kind == "count" else ("events", *extent[:2])
            if not shared:
                yield from ((number, self.select(queries[number], source, least)) for number in numbers)
                continue
            panes = self._panes([queries[number] for number in numbers], source, least)
            if len(numbers) > 1:
                yield None, f"CREATE OR REPLACE TEMP TABLE shared AS {panes.source}"
                panes = panes._replace(source="(FROM shared)")
            for number in numbers:
                yield number, self._from_panes(queries[number], panes, least, greatest, formulation == "running")

    def _panes(self, queries: Sequence[Query], source: str, least: int) -> Panes:
        """For queries of one kind with the same keys."""
        origin = min(origin_of(query.grid, least) for query in queries)
        length = math.gcd(*(span for q in queries for span in (q.grid.size, q.grid.slide, q.grid.offset - origin)))
        shown = [*_listed(queries[0].keys), f"{_pane(queries[0], origin, length)} AS pane"]
        for part in parts(aggregate for query in queries for aggregate in query.aggregates):
            narrow = not self.careful and part.function == "sum" and self._type(part) == INTEGER
            shown.append(f"{self._of_rows(part)}{'::BIGINT' * narrow} AS {part_name(part)}")
        return Panes(f"(SELECT {', '.join(shown)} FROM {source} GROUP BY ALL)", origin, length)

    def _from_panes(self, query: Query, panes: Panes, least: int, greatest: int, running: bool) -> str:
        grid, keys = query.grid, _listed(query.keys)
        origin, length, source = origin_of(grid, least), math.gcd(grid.size, grid.slide), panes.source
        if (origin, length) != panes[1:]:
            pane = f"(pane - {(origin - panes.origin) // panes.length}) // {length // panes.length} AS pane"
            merged = [f"{_of_panes(part)} AS {part_name(part)}" for part in parts(query.aggregates)]
            source = f"(SELECT {', '.join([*keys, pane, *merged])} FROM {source} GROUP BY ALL)"
        size, slide = grid.size // length, grid.slide // length
        if not running:
            return self._grouped(query, _repeated(source, "pane", size, slide), origin, _of_panes)
        every = f"range({(greatest - origin) // length + size}) AS every(n)"
        if keys:
            every += f", (SELECT DISTINCT {', '.join(keys)} FROM panes)"
        same = " AND ".join([*(f"filled.{key} IS NOT DISTINCT FROM panes.{key}" for key in keys), "n = pane"])
        start, keys = f"{origin} + (n - {size - 1}) * {length}", [f"filled.{key}" for key in keys]
        shown = [*keys, start, f"{start} + {grid.size}", *self._finals(query, lambda part: f"{_of_panes(part)} OVER w")]
        return (
            f"WITH panes AS MATERIALIZED {source} SELECT {', '.join(shown)} "
            f"FROM (FROM {every}) AS filled LEFT JOIN panes ON {same} "
            f"WINDOW w AS ({'PARTITION BY ' * bool(keys)}{', '.join(keys)} ORDER BY n ROWS {size - 1} PRECEDING) "
            f"QUALIFY {_of_panes(Aggregate('count'))} OVER w > 0 AND n >= {size - 1} AND (n - {size - 1}) % {slide} = 0"
        )

    def _direct(self, query: Query, source: str, least: int, windows: range | None) -> str:
        grid, axis = query.grid, axis_of(query)
        origin = grid.start(windows[0]) if windows else origin_of(grid, least)
        if windows:
            source = f"(FROM {source} WHERE {axis} >= {origin} AND {axis} < {grid.end(windows[-1])})"
        if windows and len(windows) == 1:
            source = f"(SELECT *, 0::BIGINT AS nth FROM {source})"
        elif grid.size == grid.slide:
            source = f"(SELECT *, {_pane(query, origin, grid.size)} AS nth FROM {source})"
        else:
            source = _repeated(source, f"({axis} - ({origin}))", grid.size, grid.slide, len(windows or ()))
        return self._grouped(query, source, origin, self._of_rows)

    def _grouped(self, query: Query, source: str, origin: int, of: Callable[[Aggregate], str]) -> str:
        keys, start = _listed(query.keys), f"{origin} + nth * {query.grid.slide}"
        shown = [*keys, start, f"{start} + {query.grid.size}", *self._finals(query, of)]
        return f"SELECT {', '.join(shown)} FROM {source} GROUP BY {', '.join([*keys, 'nth'])}"

    def _finals(self, query: Query, of: Callable[[Aggregate], str]) -> list[str]:
        def final(aggregate: Aggregate) -> str:
            if aggregate.function == "avg":
                total, count = (of(part) for part in parts([aggregate])[1:])
                return f"({total})::DOUBLE / ({count})"
            return f"({of(aggregate)}){'::BIGINT' * (aggregate.type(self.layout) == INTEGER)}"

        return [final(aggregate) for aggregate in query.aggregates]

    def _of_rows(self, part: Aggregate, over: str = "") -> str:
        column = "*" if part.column is None else f"c{part.column}"
        if self._sorts(part):  # compensation turns an infinity into NaN
            odd = f"sum({column}) FILTER (NOT isfinite({column})){over}"
            return f"coalesce({odd}, fsum({column} ORDER BY abs({column}) DESC, {column}){over})"
        return (f"count(DISTINCT {column})" if part.function == "distinct" else f"{part.function}({column})") + over

    def _type(self, part: Aggregate) -> object:
        return self.layout.types[part.column or 0]

    def _sorts(self, part: Aggregate) -> bool:
        return self.careful and part.function == "sum" and self._type(part) == FLOAT


def parts(aggregates: Iterable[Aggregate]) -> list[Aggregate]:
    """The partial aggregates that these need, after count(*)."""
    found = [Aggregate("count")]
    for each in aggregates:
        found += [Aggregate("sum", each.column), Aggregate("count", each.column)] if each.function == "avg" else [each]
    return list(dict.fromkeys(found))


def part_name(part: Aggregate) -> str:
    return f"{part.function}_{part.column}"


def _of_panes(part: Aggregate) -> str:
    return f"{part.function if part.function in ('min', 'max') else 'sum'}({part_name(part)})"


def _listed(columns: Iterable[int]) -> list[str]:
    return [f"c{column}" for column in columns]


def partition_of(query: Query) -> str:
    return f"PARTITION BY {', '.join(_listed(query.keys))}" if query.keys else ""


def axis_of(query: Query) -> str:
    return "place" if query.kind == "count" else "c0"


def origin_of(grid: Grid, least: int) -> int:
    """The start of a window that no row precedes, so that SQL's division, which truncates, rounds down."""
    return grid.start(min(grid.first_id(least), grid.last_id(least)))


def _pane(query: Query, origin: int, length: int) -> str:
    return f"({axis_of(query)} - ({origin})) // {length}" if origin else f"{axis_of(query)} // {length}"


def _repeated(source: str, at: str, size: int, slide: int, most: int = 0) -> str:
    """Each row with the number of each window that holds it, of the first `most` if that is given."""
    end = f"least({at} // {slide} + 1, {most})" if most else f"{at} // {slide} + 1"
    return f"(SELECT *, unnest(range(greatest(({at} + ({slide - size})) // {slide}, 0), {end})) AS nth FROM {source})"


def committed(width: int, arrival: Arrival, ordered_scan: bool = False) -> str:
    """The changes in `records` that commit, at their commit times, with whether each is `behind` the watermark.

    `ordered_scan` saves a sort. It needs `preserve_insertion_order`, and records that are not a log.
    """
    source, behind = "records", "false"
    if arrival.log:
        name, mark = f"c{width}", f"c{width + 1}"
        shown = ["ending.c0", *(f"change.{column}" for column in _listed(range(1, width)))]
        join, after = ("ASOF JOIN", "AND change.arrival < ending.arrival") if arrival.reuses_ids else ("JOIN", "")
        source = f"""(
            SELECT {", ".join(shown + ["ending.arrival"] * arrival.needs_numbers)}
            FROM (FROM records WHERE {mark} = {CHANGE}) AS change
            {join} (FROM records WHERE {mark} != {CHANGE}) AS ending ON change.{name} = ending.{name} {after}
            WHERE ending.{mark} = {COMMIT})"""
    if arrival.has_late_rows:
        earlier = "ROWS UNBOUNDED PRECEDING" if ordered_scan else "ORDER BY arrival"
        behind = f"c0 < max(c0) OVER ({earlier}) - {arrival.lateness}"
    return f"(SELECT {', '.join(_listed(range(width)))}, {behind} AS behind FROM {source})"


def numbered(rows: pa.RecordBatch, arrival: Arrival) -> pa.Table:
    """A stream's rows, in the columns that the statements use."""
    columns = [rows[0].view(pa.int64()), *rows.columns[1:]]
    table = pa.Table.from_arrays(columns, _listed(range(len(columns))))
    return table.append_column("arrival", arrays.numbers(np.arange(len(rows)))) if arrival.needs_numbers else table


def extent(connection: Any) -> tuple[int, int, int]:
    return connection.sql("SELECT coalesce(min(c0), 0), coalesce(max(c0), 0), count(*) FROM events").fetchall()[0]


def results(connection: Any, statements: Iterable[tuple[int | None, str]]) -> Iterator[Result]:
    import duckdb

    try:
        for number, statement in statements:
            if number is None:
                connection.execute(statement)
            else:
                yield from (
                    Result(number, part.columns) for part in connection.sql(statement).to_arrow_table().to_batches()
                )
    except duckdb.ConversionException:
        raise UserError("a sum does not fit in 64 bits; make that column floating-point") from None
