"""DuckDB as a library of functions, with one thread so that its answers repeat, and with no access to files."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from sqlglot import exp

from streamlab.columns.types import INTEGER, Type, type_of
from streamlab.columns.words import convert
from streamlab.data.arrays import numbers
from streamlab.data.engine import sealed
from streamlab.errors import UserError
from streamlab.expressions.syntax import DIALECT

if TYPE_CHECKING:
    import duckdb

ROWS = "given"
"""The table of `over_rows`. Its columns are c0, c1 and so on, and n, the row's position."""
VOLATILE = re.compile(
    r"\b(random|uuid\w*|gen_random_uuid|now|today|ago|\w*current_(date|time\w*|local\w+)|localtime\w*|nextval"
    r"|transaction_timestamp|txid_current|age(?=\([^,()]*\)))\b",
    re.I,
)


def connect() -> "duckdb.DuckDBPyConnection":
    return sealed(1, preserve_insertion_order=True, arrow_large_buffer_size=True)


_shared = cache(connect)


@contextmanager
def reporting() -> Iterator[None]:
    """DuckDB's errors as the user's, without its quotation of SQL that the user did not write."""
    import duckdb

    try:
        yield
    except (duckdb.Error, pa.ArrowException) as error:
        lines = re.sub(r"^(\w+ ){1,3}Error: ", "", str(error)).split("\n\nLINE ")[0].strip().splitlines()
        message = " ".join(line.strip() for line in lines[:2]).removesuffix(" Candidate functions:")
        raise UserError(message.partition(", or SET ")[0]) from None


def fetch(connection: "duckdb.DuckDBPyConnection", sql: str) -> pa.Table:
    """A query's rows. DuckDB sums integers in 128 bits, where streamlab has 64."""
    if (relation := connection.sql(sql)) is None:
        return pa.Table.from_arrays([], [])
    wide, rows = [str(kind) == "HUGEINT" for kind in relation.types], relation.to_arrow_table()
    for place in np.flatnonzero(wide).tolist():
        try:
            rows = rows.set_column(place, rows.column_names[place], rows[place].cast(INTEGER.arrow))
        except pa.ArrowInvalid:
            raise UserError("an integer is out of range: integers have 64 bits; cast to DOUBLE for more") from None
    return rows


def narrowed(rows: pa.Table) -> pa.Table:
    """With 18 digits for each decimal, as in a table."""
    columns = [convert(each, type_of(each.type)) if pa.types.is_decimal(each.type) else each for each in rows.columns]
    return pa.Table.from_arrays(columns, rows.column_names)


def over_rows(sql: str, arrays: Sequence[pa.Array], size: int) -> pa.Table:
    names = [*(f"c{place}" for place in range(len(arrays))), "n"]
    with reporting(), _shared().cursor() as cursor:
        cursor.register(ROWS, narrowed(pa.Table.from_arrays([*arrays, numbers(np.arange(size))], names)))
        return fetch(cursor, sql)


@cache
def _aggregate_names() -> frozenset[str]:
    found = fetch(_shared(), "SELECT DISTINCT function_name FROM duckdb_functions() WHERE function_type = 'aggregate'")
    return frozenset(found[0].to_pylist())


def is_aggregate(node: exp.Expr) -> bool:
    if isinstance(node, exp.Filter | exp.WithinGroup | exp.IgnoreNulls):
        return is_aggregate(node.this)
    if isinstance(node, exp.Anonymous):
        return bool(node.meta.get("defined")) or node.name.lower() in _aggregate_names()
    return isinstance(node, exp.AggFunc)


def varies(node: exp.Expr) -> bool:
    """Whether it may give other values or rows each time that it is run."""
    return bool(node.find(exp.TableSample)) or any(
        VOLATILE.match(written(each)) for each in node.find_all(exp.Func) if not isinstance(each, exp.Binary)
    )


def written(node: exp.Expr) -> str:
    return node.sql(DIALECT, comments=False, normalize_functions="lower")


@dataclass(frozen=True)
class Call:
    """SQL for DuckDB with `hole`s for its arguments: the value of a `call` expression, or of an `aggregate` one."""

    template: str

    def sql(self, places: Sequence[int]) -> str:
        """With these columns of `ROWS` as the arguments."""
        return re.sub(r"\0(\d+)\0", lambda found: f"c{places[int(found[1])]}", self.template)

    def type(self, types: Sequence[Type]) -> Type:
        sql = f"SELECT {self.sql(range(len(types)))} FROM {ROWS} LIMIT 0"
        return type_of(over_rows(sql, [pa.nulls(0, kind.arrow) for kind in types], 0).schema.types[0])

    def __call__(self, arrays: Sequence[pa.Array], size: int) -> pa.ChunkedArray:
        return over_rows(f"SELECT {self.sql(range(len(arrays)))} FROM {ROWS}", arrays, size)[0]


def hole(number: int) -> str:
    """No script can spell it."""
    return f"\0{number}\0"
