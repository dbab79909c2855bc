"""Answers the queries, and the parts of queries, that read no stream.

DuckDB does that where it can. A SELECT with a windowing, a slide or an aggregate written in SQL is planned onto
operators, which are run to their end at once.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import pyarrow as pa
from sqlglot import exp

from streamlab.aggregates.catalog import Catalog
from streamlab.aggregates.program import Table
from streamlab.errors import UserError
from streamlab.expressions.syntax import mistake
from streamlab.sql.binding import slide_of
from streamlab.sql.defined import Calls
from streamlab.sql.flow import Flow
from streamlab.sql.names import bare, tables_read, windowing_of
from streamlab.sql.operators import Constant, Source
from streamlab.sql.planner import Planner
from streamlab.sql.relations import Relation
from streamlab.sql.results import Collector, Output, Result
from streamlab.sql.tables import Tables


class Answerer:
    def __init__(self, streams: Mapping[str, Source], tables: Tables, aggregates: Catalog, dry: bool = False) -> None:
        """If `dry`, as for EXPLAIN, aggregates change no table."""
        self.streams, self.tables, self.aggregates, self._dry = streams, tables, aggregates, dry
        self.printed: list[pa.Table] = []
        """What aggregates have inserted into stdout."""

    def dry(self) -> "Answerer":
        return Answerer(self.streams, self.tables, self.aggregates, dry=True)

    def plan(self, node: exp.Expr) -> Relation:
        return Planner(self).query(node)

    def streams_in(self, node: exp.Expr) -> list[exp.Table]:
        return [table for table in tables_read(node) if table.name.lower() in self.streams] if self.streams else []

    def needs_operators(self, node: exp.Expr) -> bool:
        return bool(self.streams_in(node) or _own_constructs(node))

    def subquery(self, node: exp.Expr) -> pa.Table:
        """The rows of a query that reads no stream."""
        for stream in self.streams_in(node):
            raise mistake(stream, "a stream cannot be read here; put it in FROM, and join it by window")
        node = bare(node)
        if any(part.parent_select is node for part in _own_constructs(node)):
            return self.table(self.plan(node))[0]
        given = self.for_duckdb(node := node.copy())
        return self.tables.query(node, given)

    def item(self, node: exp.Expr) -> pa.Table:
        """The rows of an item of FROM that needs no operators."""
        named = isinstance(node, exp.Table) and node.name.lower() in self.tables and not node.alias_column_names
        if named and not any(value for part, value in node.args.items() if part not in ("this", "alias")):
            return self.tables.rows(node.name.lower())
        return self.tables.query(exp.Select(expressions=[exp.Star()], from_=exp.From(this=node.copy())))

    def for_duckdb(self, statement: exp.Expr) -> dict[str, pa.Table]:
        """Answer the statement's subqueries that DuckDB cannot, and put the names of their rows in their place."""
        given: dict[str, pa.Table] = {}
        while parts := _own_constructs(statement):
            if not (select := parts[0].parent_select):
                raise mistake(parts[0], "this can stand only in a SELECT")
            try:
                given[name := f"subquery {len(given) + 1}"] = self.subquery(select)
            except UserError as error:
                if str(error).startswith(("there is no such column", "Referenced")):
                    self._check_uncorrelated(select)
                raise
            select.replace(exp.select("*").from_(exp.Table(this=exp.to_identifier(name, quoted=True))))
        return given

    def _check_uncorrelated(self, select: exp.Expr) -> None:
        inner = {id(each): each for each in select.walk()}
        outer = self._names(each for each in select.root().walk() if id(each) not in inner)
        outer -= self._names(inner.values())
        for column in select.find_all(exp.Column):
            if (column.table or column.name).lower() in outer:
                raise mistake(
                    column,
                    "a subquery with an aggregate written in SQL, a windowing or a SLIDE cannot name the outer query's "
                    "columns; make it a join with a subquery that has GROUP BY",
                ) from None

    def _names(self, nodes: Iterable[exp.Expr]) -> set[str]:
        """Of the tables, columns and aliases that these parts of a statement bring in."""
        found = []
        for node in nodes:
            if isinstance(node, exp.Table | exp.Subquery | exp.Alias):
                found += [node.alias_or_name, *node.alias_column_names]
            if isinstance(node, exp.Table) and node.name.lower() in self.tables:
                found += self.tables.schema(node.name.lower()).names
        return {name.lower() for name in found}

    def table(self, relation: Relation) -> tuple[pa.Table, Any]:
        relation, flow, sink = relation.expanded(), Flow(), Collector()
        flow.outlet.sink, below = sink, relation.operator
        origin = (below.label, self.tables.version, relation.values) if isinstance(below, Constant) else object()
        result = Result(0, relation.schema, False, "")
        sink.open(result)
        relation = relation.projected()
        output = flow.attach(Output([relation.operator], relation.operator.types, result, flow.outlet))
        flow.settle()
        if not self._dry:
            self._store([pair for each in output.upstream() if isinstance(each, Calls) for pair in each.written()])
        return sink.tables[0], origin

    def _store(self, written: Sequence[tuple[Table, pa.Table]]) -> None:
        """Each call has changed a copy of its own, so a second one would undo the first."""
        self.printed += [rows for table, rows in written if table.printed and rows.num_rows]
        changed: dict[str, pa.Table] = {}
        for table, rows in written:
            if table.name in changed:
                raise UserError(f"two calls in this query change the table {table.name}; give each its own statement")
            if not table.printed:
                changed[table.name] = rows
        with self.tables.changing() if changed else nullcontext():
            for name, rows in changed.items():
                self.tables.change(name, exp.Delete(this=exp.Table(this=exp.to_identifier(name, quoted=True))))
                self.tables.insert(name, rows)


def _own_constructs(node: exp.Expr) -> list[exp.Expr]:
    """Its windowings, slides and calls to aggregates that are written in SQL."""
    parts: Iterator[exp.Expr] = node.find_all(exp.Table, exp.WindowSpec, exp.Anonymous)
    return [part for part in parts if windowing_of(part) or slide_of(part) or part.meta.get("defined")]
