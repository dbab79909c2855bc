"""What a script has defined, and the statements that define and change it: CREATE, DROP, INSERT, UPDATE and DELETE."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import pyarrow as pa
from sqlglot import exp

from streamlab.aggregates.catalog import Catalog
from streamlab.columns.types import type_of
from streamlab.errors import UserError, suggest
from streamlab.expressions.syntax import mistake, only, unsupported
from streamlab.sql import names
from streamlab.sql.answers import Answerer
from streamlab.sql.binding import span
from streamlab.sql.flow import Flow
from streamlab.sql.operators import Source
from streamlab.sql.relations import short
from streamlab.sql.script import Statement
from streamlab.sql.tables import Tables, column_field, column_type, sql_type

Load = Callable[[str, pa.Schema], Iterable[pa.RecordBatch] | None]
"""Given a new table's name and schema, its first rows if it has any, in some of its columns."""


class _View(NamedTuple):
    """A view that is not materialized, or a derived stream."""

    query: exp.Expr
    kind: str


class Definitions:
    """Names are in lower case. The streams themselves belong to the `Flow`."""

    def __init__(self) -> None:
        self.tables, self.aggregates = Tables(), Catalog()
        self._views: dict[str, _View] = {}
        self._loaded: set[str] = set()  # the tables that have had their input

    def _kind(self, name: str, streams: Mapping[str, Source]) -> str | None:
        if name in self._views:
            return self._views[name].kind
        kinds = (("stream", streams), ("table", self.tables.definitions), ("view", self.tables.views))
        return next((kind for kind, known in kinds if name in known), None)

    def _missing(self, table: exp.Expr, streams: Mapping[str, Source]) -> UserError:
        known = [*self.tables.definitions, *self.tables.views, *self._views, *streams]
        return mistake(table.this, f"there is no such table, view or stream ({suggest(table.name, known)})")

    def define_aggregate(self, statement: Statement) -> None:
        schemas = {name: self.tables.schema(name) for name in (*self.tables.definitions, *self.tables.views)}
        columns = {name: [(each.name, type_of(each.type)) for each in schema] for name, schema in schemas.items()}
        aggregate = self.aggregates.define(statement.text, statement.tokens[0].start, columns)
        if views := set(aggregate.writes).intersection(self.tables.views):
            self.aggregates.drop(aggregate.name)
            raise UserError(f"the aggregate changes {min(views)}, which is a view")

    def expand(self, tree: exp.Expr, streams: Mapping[str, Source]) -> set[str]:
        """Write out the statement's views, and check its names. Gives those that it reads itself."""
        names.expand_with(tree)
        for cte in tree.find_all(exp.CTE):
            if kind := self._kind(cte.alias.lower(), streams):
                raise mistake(cte.args["alias"], f"there is a {kind} of this name; give the recursive query another")
        created = names.target(tree) if isinstance(tree, exp.Create) else None
        read = [table for table in names.tables_read(tree) if table is not created]
        for table in read:
            if table.db:
                raise unsupported(table, "a schema name")
            if not self._kind(table.name.lower(), streams) and not (
                created and created.name == table.name and not tree.expression
            ):
                raise self._missing(table, streams)
        views = {name: view.query for name, view in self._views.items()}
        names.expand_views([table for table in read if table is not names.target(tree)], views)
        return {table.name.lower() for table in read}

    def _outside_transaction(self, what: str) -> None:
        if self.tables.in_transaction:
            raise UserError(f"a {what} cannot be created or dropped inside a transaction; COMMIT first")

    def create(
        self,
        tree: exp.Create,
        stream: bool,
        watermark: tuple[exp.Expr, exp.Expr] | None,
        reads: set[str],
        answerer: Answerer,
        flow: Flow,
        load: Load | None,
    ) -> None:
        only(tree, "this", "kind", "expression", "exists", "replace", "properties")
        kind, table = "stream" if stream else (tree.kind or "").lower(), names.target(tree)
        if kind not in ("table", "view", "stream") or not table:
            raise unsupported(tree, f"CREATE {tree.kind}")
        only(table, "this")
        for each in tree.args["properties"].expressions if tree.args.get("properties") else ():
            if not (
                isinstance(each, exp.TemporaryProperty)
                or (isinstance(each, exp.MaterializedProperty) and kind == "view")
            ):
                raise unsupported(tree, short(each))
        name, query = table.name.lower(), tree.expression
        if existing := self._kind(name, flow.sources):
            if tree.args.get("exists"):
                return
            if not tree.args.get("replace") or existing != kind:
                raise mistake(table, f"there is a {existing} of this name already")
            self._check_unread(table, flow)
            if name in reads and kind != "table":
                raise mistake(table, f"a {kind} cannot read itself")
        if kind == "table":
            return self._create_table(tree, name, answerer, load)
        if kind == "stream" and not query:
            self._outside_transaction(kind)
            source = _source(tree.this, watermark)
            self._views.pop(name, None)
            flow.sources[name] = source
            return
        columns = tree.this.expressions if isinstance(tree.this, exp.Schema) else []
        if not query or watermark or not all(isinstance(each, exp.Identifier) for each in columns):
            raise mistake(table, f"write CREATE {kind.upper()} name AS SELECT ..., with no types and no WATERMARK")
        query = names.named_query(query.pop(), [each.name for each in columns])
        if tree.find(exp.MaterializedProperty) and not answerer.streams_in(query):
            if answerer.needs_operators(query):
                raise unsupported(query, "in a materialized view, a window or an aggregate written in SQL")
            if name in self._views:
                self._outside_transaction(kind)
            with self.tables.changing():
                view = self.tables.materialized(query)
                self.tables.drop(name)
                self.tables.views[name] = view
            self._views.pop(name, None)
        else:
            self._outside_transaction(kind)
            self._check_view(query, kind, answerer)
            self.tables.drop(name)
            flow.sources.pop(name, None)
            self._views[name] = _View(query, kind)
        self.tables.reads[name] = reads

    def _check_view(self, query: exp.Expr, kind: str, answerer: Answerer) -> None:
        if kind == "stream" and not answerer.streams_in(query):
            raise mistake(query, "a derived stream must read a stream; use CREATE VIEW for tables")
        if answerer.needs_operators(query):
            columns = [each.name for each in answerer.dry().plan(query.copy()).fields]
        else:
            columns = self.tables.query(exp.select("*").from_(exp.Subquery(this=query.copy())).limit(0)).column_names
        if len({name.lower() for name in columns}) < len(columns):
            raise mistake(query, f"two of the {kind}'s columns have one name; rename one with AS")

    def _create_table(self, tree: exp.Create, name: str, answerer: Answerer, load: Load | None) -> None:
        schema, rows = tree.this, answerer.subquery(_query(tree.expression)) if tree.expression else None
        declared = schema.expressions if isinstance(schema, exp.Schema) else []
        if rows is not None and all(isinstance(each, exp.Identifier) for each in declared):
            titles = [*(each.name for each in declared), *rows.column_names[len(declared) :]]
            schema = _schema(names.target(tree), pa.schema(zip(titles, rows.schema.types, strict=False)))
        elif not declared:
            raise mistake(schema, "a table needs columns, as in CREATE TABLE t (id INT, name TEXT)")
        with self.tables.changing():
            self.tables.drop(name)
            self.tables.create(schema)
            own = self.tables.schema(name)
            if rows is not None:
                if rows.num_columns != len(own):
                    raise mistake(tree.this, f"the table has {len(own)} columns, and its rows have {rows.num_columns}")
                self.tables.insert(name, rows.rename_columns(own.names))
            if rows is not None and name in self._loaded:  # a query that makes the table again says what it holds
                return
            if batches := list((load and load(schema.this.name, own)) or ()):
                self._loaded.add(name)
                self.tables.fill(name, pa.Table.from_batches(batches))

    def _check_unread(self, table: exp.Expr, flow: Flow) -> None:
        name = table.name.lower()
        if reader := next(
            (
                view
                for view, reads in self.tables.reads.items()
                if name in reads and self._kind(view, {}) in ("view", "stream")
            ),
            None,
        ):
            raise mistake(table, f"{reader} reads it; drop that first")
        if name in flow.sources and flow.sources[name].readers:
            raise mistake(table, "a continuous query reads it")

    def drop(self, tree: exp.Drop, stream: bool, flow: Flow) -> None:
        only(tree, "this", "tables", "kind", "exists", "materialized", "restrict")
        kind = "stream" if stream else (tree.kind or "").lower()
        for table in tree.args.get("tables") or [tree.this]:
            only(table, "this")
            name, found = table.name.lower(), self._kind(table.name.lower(), flow.sources)
            if not found and tree.args.get("exists"):
                continue
            if found != kind:
                raise (
                    mistake(table, f"that is a {found}; write DROP {found.upper()}")
                    if found
                    else self._missing(table, flow.sources)
                )
            self._check_unread(table, flow)
            if name in self.tables:
                with self.tables.changing():
                    self.tables.drop(name)
            else:
                self._outside_transaction(kind)
                self._views.pop(name, None)
                flow.sources.pop(name, None)

    def change(self, tree: exp.Expr, answerer: Answerer, streams: Mapping[str, Source]) -> list[tuple[str, pa.Table]]:
        """Gives the rows, if they are inserted into a stream."""
        table = names.target(tree)
        if not isinstance(table, exp.Table):
            raise unsupported(tree, f"this form of {tree.key.upper()}")
        name, kind = table.name.lower(), self._kind(table.name.lower(), streams)
        into_stream = name in streams and isinstance(tree, exp.Insert)
        if kind != "table" and not into_stream:
            raise mistake(
                table,
                "a stream only gets new rows" if name in streams else f"this {kind} changes only with what it reads",
            )
        if stream := next((each for each in answerer.streams_in(tree) if each is not table), None):
            remedy = "use CREATE STREAM name AS SELECT, or SELECT with -o"
            raise mistake(stream, f"{tree.key.upper()} cannot read a stream; {remedy}")
        with self.tables.changing():
            given = answerer.for_duckdb(tree)
            if not into_stream:
                self.tables.change(name, tree, given)
                return []
            source = streams[name]  # the rows pass through a table, so that they are read as any INSERT's are
            self.tables.create(_schema(table.copy(), source.schema))
            self.tables.change(name, tree, given)
            rows = self.tables.rows(name)
            self.tables.drop(name)
        return [(name, rows)]

    def explain(self, query: exp.Expr, materialized: bool) -> list[tuple[str, str, str]]:
        """For a query that reads no stream."""
        kept = "the columns that it reads, both inputs of each join, and its rows"
        if materialized:
            self.tables.materialized(query, most_rows=0)
            lines = [("Maintain the view at each commit, by counting", kept, "no")]
        else:
            self.tables.query(exp.select("*").from_(exp.Subquery(this=query.copy())).limit(0))
            lines = [("Answer at once, by DuckDB", "none", "no")]
        for name in dict.fromkeys(table.name.lower() for table in names.tables_read(query)):
            view = name in self.tables.views
            lines.append(
                (f"  View {name}, maintained at each commit", kept, "no")
                if view
                else (f"  Table {name}", "its rows", "no")
            )
        return lines


def _schema(table: exp.Expr | None, schema: pa.Schema) -> exp.Schema:
    columns = [
        exp.ColumnDef(this=exp.to_identifier(each.name, quoted=True), kind=sql_type(type_of(each.type)))
        for each in schema
    ]
    return exp.Schema(this=table, expressions=columns)


def _query(node: exp.Expr) -> exp.Expr:
    return exp.select("*").from_(exp.Subquery(this=node.copy())) if isinstance(node, exp.Values) else node


def _source(schema: exp.Expr, watermark: tuple[exp.Expr, exp.Expr] | None) -> Source:
    if not isinstance(schema, exp.Schema) or not schema.expressions:
        raise mistake(schema, "a stream needs columns, as in CREATE STREAM s (ts TIMESTAMP, price INT)")
    declared, name = schema.expressions, schema.this.name
    types, titles = [column_type(each)[0] for each in declared], [each.name.lower() for each in declared]
    for place, column in enumerate(declared):
        if titles.index(column.name.lower()) < place:
            raise mistake(column, "the stream has a column of this name already")
        if any(not isinstance(each.kind, exp.NotNullColumnConstraint) for each in column.constraints):
            raise unsupported(column, "on a stream, any constraint but NOT NULL")
    time, lateness, label = None, 0, f"Stream {name}"
    if watermark:
        column, value = watermark
        if column.name.lower() not in titles:
            raise mistake(column, f"there is no such column ({suggest(column.name, titles)})")
        time, own = titles.index(column.name.lower()), value.this if isinstance(value, exp.Sub) else value
        if not isinstance(own, exp.Column) or own.name.lower() != titles[time]:
            raise mistake(value, f"a watermark is {column.name} itself, or {column.name} minus a constant")
        if not (types[time].temporal or types[time].kind == "integer"):
            raise mistake(column, f"a time must be a TIMESTAMP, a DATE or an integer, not of type {types[time]}")
        lateness = span(value.expression, types[time], 0) if own is not value else 0
        label += f", with the watermark {short(value)}"
    required = [
        place
        for place, column in enumerate(declared)
        if any(not each.kind.args.get("allow_null") for each in column.constraints)
    ]
    return Source([], tuple(types), name, pa.schema(map(column_field, declared)), required, time, lateness, label=label)
