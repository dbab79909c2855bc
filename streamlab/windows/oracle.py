"""The right answer, by DuckDB from the raw records: it finds the commits and the late rows for itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from streamlab.data.engine import connect
from streamlab.folders import cache_folder
from streamlab.windows import sql
from streamlab.windows.queries import LATE, Result
from streamlab.windows.workload import Built


@contextmanager
def sorted_out(workload: Built) -> Iterator[Any]:
    """A connection with the relations `events` and `late`."""
    arrival = workload.arrival._replace(reuses_ids=workload.log)
    with connect(cache_folder()) as connection:
        connection.register("records", sql.numbered(workload.records, arrival))
        connection.execute(f"""
            CREATE {"TABLE" if arrival.needs_numbers else "VIEW"} judged AS
            FROM {sql.committed(len(workload.layout.names), arrival)};
            CREATE VIEW events AS SELECT * EXCLUDE behind FROM judged WHERE NOT behind;
            CREATE VIEW late AS SELECT * EXCLUDE behind FROM judged WHERE behind""")
        yield connection


def on_time(workload: Built) -> pa.Table:
    """The committed rows that are not late, in order."""
    if not workload.log and not workload.arrival.disorder:
        return sql.numbered(workload.records, workload.arrival)
    with sorted_out(workload) as connection:
        return connection.sql("FROM events ORDER BY c0").to_arrow_table().combine_chunks()


def late_rows(connection: Any) -> int:
    return int(connection.sql("SELECT count(*) FROM late").fetchall()[0][0])


def right_results(workload: Built, connection: Any) -> Iterator[Result]:
    statements = sql.Sql(workload.layout, careful=True).statements(workload.queries, sql.extent(connection), "panes")
    return sql.results(connection, [*statements, *[(LATE, "FROM late")] * workload.keep_late])
