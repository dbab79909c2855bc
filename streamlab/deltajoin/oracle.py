"""The right answer: DuckDB replays each log over its baseline, and joins. It shares no step with the algorithms."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from streamlab.data.arrays import numbers
from streamlab.deltajoin.query import Query, Side
from streamlab.deltajoin.tables import DELETE
from streamlab.deltajoin.workload import Built

BATCH_ROWS = 65_536


def batches(connection: Any, built: Built) -> Iterator[list[Any]]:
    query = built.query
    for number, (side, (baseline, log)) in enumerate(zip(query.sides, built.whole(), strict=True)):
        flags = {f"s{column}": numbers(sets.view("int8")) for column, sets in enumerate(log.sets)}
        order = {"op": numbers(log.ops), "turn": pa.arange(0, len(log.ops))}
        connection.register(f"baseline{number}", pa.table(query.named(side, baseline)))
        connection.register(f"log{number}", pa.table(query.named(side, log.values) | flags | order))
    left, right = (_current(number, side) for number, side in enumerate(query.sides))
    yield from results(connection, joined(query, left, right))


def joined(query: Query, left: str, right: str) -> str:
    """The query over two statements that give current, filtered rows."""
    columns = [f"{name}.c{column}" for name, side in zip("lr", query.sides, strict=True) for column in side.output]
    keys = [side.join for side in query.sides]
    return f"SELECT {', '.join(columns)} FROM ({left}) l JOIN ({right}) r ON l.c{keys[0]} = r.c{keys[1]}"


def filtered(side: Side, rows: str) -> str:
    return f"SELECT * FROM ({rows}) WHERE {side.filter.sql}" if side.filter else rows


def results(connection: Any, sql: str) -> Iterator[list[Any]]:
    for batch in connection.sql(sql).to_arrow_reader(BATCH_ROWS):
        yield batch.columns


def _current(number: int, side: Side) -> str:
    columns = range(1, len(side.types))
    latest = ", ".join(f"arg_max_null(c{column}, turn) FILTER (s{column} = 1) AS c{column}" for column in columns)
    history = f"""
        SELECT * FROM log{number} UNION ALL BY NAME
        SELECT *, -1 AS turn, -1 AS op, {", ".join(f"1 AS s{column}" for column in columns)}
        FROM baseline{number} SEMI JOIN log{number} USING (c0)"""
    return filtered(
        side,
        f"""SELECT * FROM baseline{number} ANTI JOIN log{number} USING (c0) UNION ALL
        SELECT c0, {latest} FROM ({history}) GROUP BY c0 HAVING arg_max(op, turn) <> {DELETE}""",
    )
