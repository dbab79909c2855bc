"""A materialized view, maintained by `streamlab.views.counting`."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from sqlglot import exp

from streamlab.columns.types import common_type, type_of
from streamlab.data.arrays import numbers
from streamlab.expressions.syntax import mistake, only, unsupported
from streamlab.sql.calling import CallingBinder
from streamlab.sql.chunks import arrow_type
from streamlab.sql.names import bare, tables_read
from streamlab.sql.tables import Changes
from streamlab.views import algorithm
from streamlab.views.counting import Counting
from streamlab.views.definition import define, select_of


class Materialized:
    """A subquery that groups or unites is a hidden view of its own, and so is each side of a UNION."""

    def __init__(self, query: exp.Expr, rows_of: Callable[[str], pa.Table]) -> None:
        """`rows_of` gives a table or a view by its name in lower case."""
        self.query, query = query, query.copy()
        self.reads = {table.name.lower() for table in tables_read(query)}
        self._inner: list[tuple[str, Materialized]] = []  # those of one name are the sides of a UNION
        tables: dict[str, pa.Table] = {}
        if isinstance(query := bare(query), exp.Union):
            query = exp.select("*").from_(exp.Subquery(this=query))
        while inner := next(filter(_stands_apart, select_of(query).find_all(exp.Subquery)), None):
            only(inner, "this", "alias", "joins")
            name, own = f"subquery {len(tables) + 1}", inner.this
            parts = [Materialized(side, rows_of) for side in _sides(own)]
            self._inner += [(name, part) for part in parts]
            schema = _common_schema([part.rows.schema for part in parts], own)
            tables[name] = pa.concat_tables(_as(schema, part.rows) for part in parts)
            alias, joins = inner.args.get("alias"), inner.args.get("joins")
            inner.replace(exp.Table(this=exp.to_identifier(name, quoted=True), alias=alias, joins=joins))
        self._schemas = {name: rows.schema for name, rows in tables.items()}
        tables |= {name: rows_of(name) for table in tables_read(query) if (name := table.name.lower()) not in tables}
        self._view = define(query, {name: rows.schema for name, rows in tables.items()}, binder_type=CallingBinder)
        if len({name.lower() for name in self._view.names}) < len(self._view.names):
            raise mistake(query, "two of the view's columns have one name; rename one with AS")
        self._maintainer = Counting()
        self._maintainer.load(self._view, tables)
        self._rows: pa.Table | None = None
        self.pending: dict[str, list[Changes]] = {}
        """The changes to what it reads since the last commit."""

    @property
    def rows(self) -> pa.Table:
        if self._rows is None:
            self._rows = pa.concat_tables([self._copies(part)[0] for part in self._maintainer.contents()])
        return self._rows

    def commit(self, wanted: bool = True) -> list[Changes]:
        """Apply the pending changes, and give its own if they are wanted."""
        pending, self.pending = self.pending, {}
        for name, inner in self._inner:
            inner.pending = {table: changes for table, changes in pending.items() if table in inner.reads}
            own = [(_as(self._schemas[name], rows), signs) for rows, signs in inner.commit()]
            pending.setdefault(name, []).extend(own)
        if not (transaction := {name: _merged(changes) for name, changes in pending.items() if changes}):
            return []
        changed, self._rows = self._maintainer.commit(transaction), None
        return [self._copies(changed)] if wanted and len(changed.weights) else []

    def _copies(self, rows: algorithm.Rows) -> Changes:
        places = np.repeat(np.arange(len(rows.weights)), np.abs(rows.weights))
        return rows.to_arrow(self._view.names).take(numbers(places)), np.sign(rows.weights)[places]


def _stands_apart(subquery: exp.Subquery) -> bool:
    select = subquery.this
    if not isinstance(select, exp.Select | exp.Union) or not isinstance(subquery.parent, exp.From | exp.Join):
        return False
    clauses = (select.args.get(name) for name in ("group", "having", "distinct"))
    return isinstance(select, exp.Union) or any(clauses) or any(item.find(exp.AggFunc) for item in select.expressions)


def _sides(query: exp.Expr) -> list[exp.Expr]:
    if not isinstance(query, exp.Union):
        return [query]
    if query.args.get("distinct"):
        raise unsupported(query, "in a materialized view, UNION (unlike SELECT DISTINCT over UNION ALL)")
    only(query, "this", "expression")
    return [*_sides(query.this), *_sides(query.expression)]


def _common_schema(schemas: list[pa.Schema], query: exp.Expr) -> pa.Schema:
    types = [common_type(*map(type_of, column)) for column in zip(*(each.types for each in schemas), strict=False)]
    if len(set(map(len, schemas))) > 1 or not all(types):
        raise mistake(query, "the sides of a UNION must have as many columns, of types that mix")
    return pa.schema((name, arrow_type(kind)) for name, kind in zip(schemas[0].names, types, strict=True) if kind)


def _as(schema: pa.Schema, rows: pa.Table) -> pa.Table:
    return rows.rename_columns(schema.names).cast(schema, safe=False)


def _merged(changes: list[Changes]) -> algorithm.Changes:
    rows, signs = zip(*changes, strict=True)
    return algorithm.Changes(pa.concat_tables(rows), np.concatenate(signs))
