"""The right answer: DuckDB runs the view's own SQL on its own copy of the tables."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import numpy as np
import pyarrow as pa

from streamlab.data.engine import sealed
from streamlab.errors import UserError
from streamlab.expressions.syntax import quoted
from streamlab.views.algorithm import Transaction
from streamlab.views.definition import View

_CHANGES, _NET = '"streamlab changes"', '"streamlab net"'
_WEIGHT = "streamlab weight"


class Mirror:
    """Tables in an in-memory DuckDB database."""

    def __init__(
        self, tables: Mapping[str, pa.Table], keys: Mapping[str, Sequence[str]], threads: int | None = None
    ) -> None:
        self.keys = keys
        self.connection = sealed(threads)
        for name, table in tables.items():
            with self._registered(table):
                self.connection.execute(f"CREATE TABLE {quoted(name)} AS FROM {_CHANGES}")

    def apply(self, transaction: Transaction) -> None:
        for name, (rows, weights) in transaction.items():
            table, weight = quoted(name), quoted(_WEIGHT)
            columns = ", ".join(map(quoted, rows.column_names))
            with self._registered(pa.table(rows).append_column(_WEIGHT, pa.array(np.asarray(weights)))):
                self.connection.execute(
                    f"CREATE OR REPLACE TEMP TABLE {_NET} AS "
                    f"SELECT {columns}, sum({weight})::BIGINT AS {weight} FROM {_CHANGES} GROUP BY {columns}"
                )
            if key := self.keys.get(name):
                same = " AND ".join(f"old.{quoted(column)} = net.{quoted(column)}" for column in key)
                deletion = f"DELETE FROM {table} AS old USING {_NET} AS net WHERE net.{weight} < 0 AND {same}"
            else:
                same = " AND ".join(
                    f"old.{each} IS NOT DISTINCT FROM net.{each}" for each in map(quoted, rows.column_names)
                )
                deletion = (
                    f"DELETE FROM {table} WHERE rowid IN (SELECT old.rowid FROM {table} AS old JOIN {_NET} AS net "
                    f"ON {same} WHERE net.{weight} < 0 "
                    f"QUALIFY row_number() OVER (PARTITION BY net.rowid) <= -net.{weight})"
                )
            self.connection.execute(deletion)
            self.connection.execute(
                f"INSERT INTO {table} SELECT {columns} "
                f"FROM (SELECT {columns}, unnest(range({weight})) FROM {_NET} WHERE {weight} > 0)"
            )

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        """The rows of a query, in one batch or more."""
        reader = self.connection.sql(sql).to_arrow_reader(1 << 16)
        yield pa.RecordBatch.from_arrays([pa.array([], field.type) for field in reader.schema], schema=reader.schema)
        yield from reader

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def _registered(self, table: pa.Table) -> Iterator[None]:
        self.connection.register(_CHANGES.strip('"'), table)
        yield
        self.connection.unregister(_CHANGES.strip('"'))


def right_batches(view: View, tables: Mapping[str, pa.Table], transaction: Transaction) -> Iterator[pa.RecordBatch]:
    """The view's rows after a transaction."""
    with closing(Mirror(tables, view.keys)) as mirror, computing_the_view():
        mirror.apply(transaction)
        yield from mirror.batches(view.sql)


@contextmanager
def computing_the_view() -> Iterator[None]:
    """An error of DuckDB's in here is one in the user's view."""
    import duckdb

    try:
        yield
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"DuckDB, which gives the right answer, cannot compute the view: {cause}") from None
