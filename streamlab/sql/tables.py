"""Tables, which an in-memory DuckDB holds, and the materialized views over them.

A change runs inside `changing`. Each statement gives the rows that it took out and put in to the views that read its
table, and they apply them at the commit. If anything fails, the whole transaction is undone, in the views too.

A new table with no constraints stays in Arrow until some statement needs DuckDB. One that is only loaded and joined
with a stream never does.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from sqlglot import exp

from streamlab.columns.types import MOST_DIGITS, TIMESTAMP, Type
from streamlab.errors import UserError
from streamlab.expressions.literals import declared_type
from streamlab.expressions.syntax import mistake, only, quoted
from streamlab.sql import calls
from streamlab.sql.names import tables_read

if TYPE_CHECKING:
    import duckdb

    from streamlab.sql.materialized import Materialized

_SQL_TYPES = {"null": "BIGINT", "integer": "BIGINT", "float": "DOUBLE"}
_GIVEN = "rows to insert"

Changes = tuple[pa.Table, np.ndarray]
"""Rows, and for each 1 if it comes or -1 if it goes."""


def sql_type(kind: Type, digits: int = MOST_DIGITS) -> exp.DataType:
    name = f"DECIMAL({digits}, {kind.scale})" if kind.kind == "decimal" else _SQL_TYPES.get(kind.kind, kind.kind)
    return exp.DataType.build(name, dialect="duckdb")


def column_type(column: exp.Expr) -> tuple[Type, int]:
    """A declared column's type, and its digits if that is a decimal. All integer types have 64 bits."""
    if not isinstance(column, exp.ColumnDef) or not column.kind:
        raise mistake(column, "a column needs a name and a type")
    if column.kind.is_type("timestamp", "timestampntz"):  # whatever its precision
        return TIMESTAMP, MOST_DIGITS
    try:
        kind, limit = declared_type(column.kind)
    except UserError:
        raise mistake(
            column, "the types are BOOLEAN, INT, BIGINT, DECIMAL, REAL, DOUBLE, DATE, TIMESTAMP, TEXT and VARCHAR"
        ) from None
    return kind, len(str(limit)) - 1 if limit and kind.kind == "decimal" else MOST_DIGITS


def column_field(column: exp.Expr) -> pa.Field:
    kind, digits = column_type(column)
    return pa.field(column.name, pa.decimal128(digits, kind.scale) if kind.kind == "decimal" else kind.arrow)


class Tables:
    """Names are in lower case."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        self.views: dict[str, Materialized] = {}
        self.reads: dict[str, set[str]] = {}
        """The names that each view reads itself, materialized or not: here, so that a rollback restores them."""
        self.version = 0
        """It differs whenever any rows may."""
        self._unwritten: dict[str, pa.Table] = {}  # the tables that DuckDB does not have yet
        self._before: tuple[dict, dict, dict, dict] | None = None  # the four dictionaries as the transaction began
        self._begun = False  # whether DuckDB is in the transaction too

    @cached_property
    def _connection(self) -> "duckdb.DuckDBPyConnection":
        return calls.connect()

    def __contains__(self, name: str) -> bool:
        return name in self.definitions or name in self.views

    def __getstate__(self) -> dict[str, Any]:
        if self.in_transaction:
            raise ValueError("the tables cannot be pickled inside a transaction")
        rows = {name: self.rows(name) for name in self.definitions}
        return {name: value for name, value in vars(self).items() if name != "_connection"} | {"_unwritten": rows}

    @property
    def in_transaction(self) -> bool:
        return self._before is not None

    def begin(self) -> None:
        self._before = dict(self.definitions), dict(self.views), dict(self.reads), dict(self._unwritten)

    def commit(self) -> None:
        try:
            for name, view in self.views.items():
                if view.pending:
                    self._tell_views(name, view.commit(self._is_read(name)))
        except BaseException:  # some views have the change and some do not, so all are made again
            self.rollback()
            for name, view in self.views.items():
                self.views[name] = self.materialized(view.query)
            raise
        if self._begun:
            self._connection.commit()
        self._before, self._begun, self.version = None, False, self.version + 1

    def rollback(self) -> None:
        if self._before:
            if self._begun:
                self._connection.rollback()
            self.definitions, self.views, self.reads, self._unwritten = self._before
            self._before, self._begun, self.version = None, False, self.version + 1
            for view in self.views.values():
                view.pending = {}

    @contextmanager
    def changing(self) -> Iterator[None]:
        if own := not self.in_transaction:
            self.begin()
        self.version += 1
        try:
            yield
        except BaseException:
            self.rollback()
            raise
        if own:
            self.commit()

    def rows(self, name: str, needed: bool = True) -> pa.Table:
        """Unless they are `needed`, it may give none."""
        if name in self.views:
            return self.views[name].rows
        if name in self._unwritten:
            return self._unwritten[name]
        return self._run(f"FROM {quoted(name)}{'' if needed else ' LIMIT 0'}", {})

    def schema(self, name: str) -> pa.Schema:
        return self.rows(name, needed=False).schema

    def query(self, tree: exp.Expr, given: Mapping[str, pa.Table] | None = None) -> pa.Table:
        """Run a statement that may read tables, views and the `given` rows."""
        read = tables_read(tree)
        views = {name: self.views[name].rows for table in read if (name := table.name.lower()) in self.views}
        for table in read:
            if not table.name.isascii():  # DuckDB ignores the case of A to Z alone
                table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
                table.set("this", exp.to_identifier(table.name.lower(), quoted=True))
        return self._run(calls.written(tree), views | dict(given or {}))

    def _run(self, sql: str, given: Mapping[str, pa.Table]) -> pa.Table:
        if self.in_transaction and not self._begun:
            self._connection.begin()
            self._begun = True
        unwritten, self._unwritten = self._unwritten, {}
        for name, rows in unwritten.items():
            self._run(self.definitions[name], {})
            if rows.num_rows:
                self._run(f"INSERT INTO {quoted(name)} FROM {quoted(_GIVEN)}", {_GIVEN: rows})
        with calls.reporting():
            for name, rows in given.items():
                self._connection.register(name, calls.narrowed(rows))
            try:
                return calls.fetch(self._connection, sql)
            finally:
                for name in given:
                    with suppress(UserError), calls.reporting():  # it cannot be done in a failed transaction
                        self._connection.unregister(name)

    def create(self, schema: exp.Schema) -> None:
        for column in schema.expressions:
            if isinstance(column, exp.ColumnDef | exp.Identifier):
                column.set("kind", sql_type(*column_type(column)))
        if collation := schema.find(exp.CollateColumnConstraint):
            raise mistake(collation.parent or schema, "a column cannot have COLLATE; text is compared by its bytes")
        schema = schema.copy()
        for table in tables_read(schema):
            table.set("this", exp.to_identifier(table.name.lower(), quoted=True))
        name, definition = schema.this.name.lower(), f"CREATE TABLE {calls.written(schema)}"
        free = {
            each.name.lower() for each in schema.expressions if isinstance(each, exp.ColumnDef) and not each.constraints
        }
        if len(free) == len(schema.expressions):
            self._unwritten[name] = pa.Table.from_batches([], pa.schema(map(column_field, schema.expressions)))
        else:
            self._run(definition, {})
        self.definitions[name] = definition

    def fill(self, name: str, rows: pa.Table) -> None:
        """As `insert`, right after `create`."""
        if name in self._unwritten and rows.schema == self._unwritten[name].schema:
            self._unwritten[name] = pa.concat_tables([self._unwritten[name], rows])
        else:
            self.insert(name, rows)

    def materialized(self, query: exp.Expr, most_rows: int | None = None) -> "Materialized":
        from streamlab.sql.materialized import Materialized

        return Materialized(query, lambda name: self.rows(name).slice(0, most_rows))

    def drop(self, name: str) -> None:
        if name in self.definitions:
            self._run(f"DROP TABLE {quoted(name)}", {})
            del self.definitions[name]
        self.views.pop(name, None)

    def insert(self, name: str, rows: pa.Table) -> None:
        """Rows that have some of the table's columns, by name."""
        columns = ", ".join(map(quoted, rows.column_names))
        returning = " RETURNING *" if self._is_read(name) else ""
        found = self._run(f"INSERT INTO {quoted(name)} ({columns}) FROM {quoted(_GIVEN)}{returning}", {_GIVEN: rows})
        self._tell_views(name, [_signed(found, 1)] if returning else [])

    def change(self, name: str, tree: exp.Expr, given: Mapping[str, pa.Table] | None = None) -> None:
        """INSERT, UPDATE or DELETE."""
        only(tree, *(set(tree.args) - {"returning", "limit", "order"}))
        if not self._is_read(name):
            self.query(tree, given)
            return
        where = tree.args.get("where")
        unsure = isinstance(tree, exp.Update) and where and (tree.args.get("with_") or calls.varies(where))
        if unsure or any(map(tree.args.get, ("conflict", "alternative", "from_"))):
            before = self.rows(name)  # nothing tells which rows these replace, so the views are shown all
            self.query(tree, given)
            return self._tell_views(name, [_signed(before, -1), _signed(self.rows(name), 1)])
        if isinstance(tree, exp.Update):
            old = exp.Select(
                expressions=[exp.Star()], from_=exp.From(this=tree.this.copy()), where=where and where.copy()
            )
            self._tell_views(name, [_signed(self.query(old, given), -1)])
        tree.set("returning", exp.Returning(expressions=[exp.Star()]))
        self._tell_views(name, [_signed(self.query(tree, given), -1 if isinstance(tree, exp.Delete) else 1)])

    def _is_read(self, name: str) -> bool:
        return any(name in view.reads for view in self.views.values())

    def _tell_views(self, name: str, changes: list[Changes]) -> None:
        for view in self.views.values():
            if name in view.reads:
                view.pending.setdefault(name, []).extend(changes)


def _signed(rows: pa.Table, sign: int) -> Changes:
    return rows, np.full(rows.num_rows, sign)
