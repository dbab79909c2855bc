"""From a SELECT statement to a `View`: a join tree, an optional grouping, and the expressions of its columns.

>>> import pyarrow as pa
>>> schema = pa.schema({"i": pa.int64(), "x": pa.string()})
>>> view = define("SELECT i, count(s.x) AS n FROM r LEFT JOIN s USING (i) GROUP BY i", {"r": schema, "s": schema})
>>> view.names, {table: list(columns) for table, columns in view.columns.items()}
(('i', 'n'), {'r': ['i'], 's': ['i', 'x']})
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
from sqlglot import exp

from streamlab.columns.types import BOOLEAN, UNKNOWN, Type, type_of
from streamlab.errors import UserError, suggest
from streamlab.expressions.binding import Binder, compare, unify
from streamlab.expressions.scope import Field, aliased, find, resolver, star, usable
from streamlab.expressions.syntax import DIALECT, mistake, nesting_limit, only, parse, unsupported
from streamlab.expressions.tree import Expression, column, conjuncts, is_null, literal, references, replace, walk
from streamlab.views.tree import Conditions, Filter, Join, Node, Scan, nodes, simplify

MOST_SOURCES = 32
GROUP_KEY, AGGREGATE = "key", "aggregate"
"""The sources of the columns that expressions above a grouping refer to. Their names are positions."""


class Source(NamedTuple):
    alias: str
    table: str


class Grouping(NamedTuple):
    keys: tuple[Expression, ...]
    aggregates: tuple[Expression, ...]
    having: Conditions


@dataclass(frozen=True)
class View:
    sql: str
    """The SELECT statement."""
    sources: tuple[Source, ...]
    tree: Node
    grouping: Grouping | None
    names: tuple[str, ...]
    outputs: tuple[Expression, ...]
    columns: Mapping[str, Mapping[str, Type]]
    """For each table that it reads, the columns that it reads."""
    keys: Mapping[str, Sequence[str]]
    """The declared keys of those tables that have one."""

    @property
    def hidden_key(self) -> str | None:
        """Why its rows do not show a key of each source, if they do not."""
        shown = {output.value for output in self.outputs if output.op == "column"}
        for source, (alias, table) in enumerate(self.sources):
            if not self.keys.get(table):
                return f"{table} has no declared key"
            if hidden := [name for name in self.keys[table] if (source, name) not in shown]:
                return f"the view does not show {alias}.{hidden[0]}, of the key of {table}"
        return None


def define(
    sql: str | exp.Expr,
    schemas: Mapping[str, pa.Schema],
    keys: Mapping[str, Sequence[str]] | None = None,
    binder_type: type[Binder] = Binder,
) -> View:
    """The view of a SELECT or CREATE VIEW statement over tables with these schemas. Names ignore letter case."""
    statement = select_of(parse(sql) if isinstance(sql, str) else sql)
    with nesting_limit():
        reader = _Reader(schemas, binder_type)
        tree, fields, binder = reader.select(statement, "group", "having", "distinct")
        outputs, grouping = _group(statement, fields, binder)
        tree = simplify(tree)
    used = [condition for node in nodes(tree) for condition in node.conditions]
    used += [*grouping.keys, *grouping.aggregates] if grouping else outputs
    read = {(reader.sources[source].table, name) for source, name in references(*used)}
    columns = {
        table: {field.name: type_of(field.type) for field in schemas[table] if (table, field.name) in read}
        for _, table in reader.sources
    }
    text = sql if isinstance(sql, str) and statement.parent is None else statement.sql(DIALECT)
    names = tuple(field.name for field in fields)
    return View(text, tuple(reader.sources), tree, grouping, names, outputs, columns, keys or {})


def select_of(statement: exp.Expr) -> exp.Select:
    if isinstance(statement, exp.Create) and statement.kind == "VIEW" and statement.expression:
        if isinstance(statement.this, exp.Schema):
            raise unsupported(statement.this, "a list of column names after the view's (use AS in the SELECT)")
        statement = statement.expression
    while isinstance(statement, exp.Subquery):
        only(statement, "this")
        statement = statement.this
    if not isinstance(statement, exp.Select):
        raise unsupported(statement)
    return statement


def _condition(binder: Binder, node: exp.Expr) -> Conditions:
    bound = binder.condition(node)
    if _has_aggregate(bound):
        raise mistake(node, "an aggregate can stand only in SELECT or HAVING")
    return tuple(conjuncts(bound))


def _has_aggregate(value: Expression) -> bool:
    return any(part.op == "aggregate" for part in walk(value))


class _Reader:
    """Reads FROM clauses and select lists. A derived table's columns are replaced by their expressions."""

    def __init__(self, schemas: Mapping[str, pa.Schema], binder_type: type[Binder]) -> None:
        self.schemas, self.binder_type = schemas, binder_type
        self.sources: list[Source] = []

    def select(self, node: exp.Select, *clauses: str) -> tuple[Node, list[Field], Binder]:
        only(node, "expressions", "from_", "joins", "where", *clauses)
        if not node.args.get("from_") or not node.expressions:
            raise mistake(node, "a view needs a list of columns and a FROM clause")
        tree, fields = self._joins(self._item(node.args["from_"].this), node.args.get("joins") or [])
        selected: list[Field] = []
        binder = self.binder_type(resolver(fields, selected))
        for item in node.expressions:
            if item.is_star and not isinstance(item, exp.Subquery):
                selected += star(item, fields)
            else:
                name = item.alias or (item.name if isinstance(item, exp.Column) else item.sql(DIALECT))
                selected.append(Field("", name, binder.bind(item.unalias())))
        if where := node.args.get("where"):
            tree = Filter(tree, _condition(binder, where.this))
        return tree, selected, binder

    def _item(self, node: exp.Expr) -> tuple[Node, list[Field]]:
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            found = self._table(node)
        elif isinstance(node, exp.Subquery) and isinstance(node.this, exp.Table | exp.Subquery):
            found = self._item(node.this)
        elif isinstance(node, exp.Subquery) and isinstance(node.this, exp.Select):
            tree, fields, _ = self.select(node.this)
            if any(_has_aggregate(field.value) for field in fields):
                raise unsupported(node, "an aggregate in a derived table")
            found = tree, fields
        else:
            raise unsupported(node.this if isinstance(node, exp.Table | exp.Subquery) else node)
        only(node, "this", "alias", "joins")
        if node.alias:
            found = found[0], aliased(found[1], node)
        return self._joins(found, node.args.get("joins") or [])

    def _table(self, node: exp.Table) -> tuple[Node, list[Field]]:
        table = next((name for name in self.schemas if name.lower() == node.name.lower()), None)
        if table is None:
            raise mistake(node.this, f"there is no such table ({suggest(node.name, self.schemas)})")
        if (source := len(self.sources)) == MOST_SOURCES:
            raise mistake(node.this, f"a view may join {MOST_SOURCES} tables at most")
        self.sources.append(Source(node.alias or table, table))
        fields = []
        for field in self.schemas[table]:
            try:
                value = column(source, field.name, type_of(field.type))
            except UserError as error:  # a mistake only if the view uses the column
                value = Expression("unsupported", UNKNOWN, value=str(error))
            fields.append(Field(table, field.name, value))
        return Scan(source), fields

    def _joins(self, first: tuple[Node, list[Field]], joins: list[exp.Join]) -> tuple[Node, list[Field]]:
        items = [first]  # a comma binds less tightly than JOIN
        for join in joins:
            only(join, "this", "on", "using", "side", "kind", "method")
            if join.kind not in ("", "INNER", "OUTER", "CROSS") or join.method not in ("", "NATURAL"):
                raise unsupported(join, f"{join.method or join.kind} JOIN")
            if join.kind and bool(join.side) != (join.kind == "OUTER"):
                raise mistake(join, "the kind of join is unclear; write INNER, LEFT, RIGHT, FULL or CROSS JOIN")
            right = self._item(join.this)
            if any(join.args.get(name) for name in ("on", "using", "side", "kind", "method")):
                right = _join(items.pop(), right, join, self.binder_type)
            items.append(right)
        return reduce(lambda left, right: (Join(left[0], right[0], ()), left[1] + right[1]), items)


def _join(
    left: tuple[Node, list[Field]], right: tuple[Node, list[Field]], join: exp.Join, binder_type: type[Binder]
) -> tuple[Node, list[Field]]:
    keeps_left, keeps_right = join.side in ("LEFT", "FULL"), join.side in ("RIGHT", "FULL")
    shared = [name.name for name in join.args.get("using") or []]
    if join.method:
        on_right = {field.name.lower() for field in right[1] if field.listed}
        shared = [field.name for field in left[1] if field.listed and field.name.lower() in on_right]
    if not (shared or join.args.get("on") or join.kind == "CROSS"):
        raise mistake(join, "the join needs ON, or columns of one name on both sides")
    conditions = _condition(binder_type(resolver(left[1] + right[1])), join.args["on"]) if join.args.get("on") else ()
    ours, theirs = (_padded(*left) if keeps_right else left[1]), (_padded(*right) if keeps_left else right[1])
    merged: dict[int, Field] = {}
    for name in shared:
        one, other = find(left[1], "", name, join), find(right[1], "", name, join)
        if one is None or other is None:
            raise mistake(join, f"the column {name!r} is not on both sides")
        conditions += (compare("=", usable(one, join), usable(other, join), join),)
        place, other_place = left[1].index(one), right[1].index(other)
        value = theirs[other_place].value if keeps_right else ours[place].value
        if keeps_left and keeps_right:
            both = unify([ours[place].value, value], join)
            value = Expression("coalesce", both[0].type, both)
        merged[place] = Field("", one.name, value)
        theirs = [field._replace(listed=False) if at == other_place else field for at, field in enumerate(theirs)]
    fields = []
    for place, field in enumerate(ours):
        fields += [merged[place], field._replace(listed=False)] if place in merged else [field]
    return Join(left[0], right[0], conditions, keeps_left, keeps_right), fields + theirs


def _padded(side: Node, fields: list[Field]) -> list[Field]:
    """The fields of a side that its join may pad, where even a constant must come out as NULL."""
    present = Expression("coalesce", BOOLEAN, tuple(column(source, None, BOOLEAN) for source in sorted(side.sources)))
    return [
        field
        if field.value.op == "unsupported" or is_null(field.value, side.sources)
        else field._replace(
            value=Expression("case", field.value.type, (present, field.value, literal(None, field.value.type)))
        )
        for field in fields
    ]


def _group(node: exp.Select, fields: list[Field], binder: Binder) -> tuple[tuple[Expression, ...], Grouping | None]:
    """The outputs, over the grouping's keys and aggregates if there is one."""
    outputs = tuple(field.value for field in fields)
    group, having, distinct = (node.args.get(name) for name in ("group", "having", "distinct"))
    if not (group or having or any(map(_has_aggregate, outputs))):
        if not distinct:
            return outputs, None
        only(distinct)
        keys = list(outputs)
    elif distinct:
        raise unsupported(distinct, "DISTINCT together with GROUP BY or aggregates")
    elif group and group.args.get("all"):
        only(group, "all")
        keys = [output for output in outputs if not _has_aggregate(output)]
        if keys and not references(*keys):  # whether DuckDB groups by a constant depends on where it was written
            raise unsupported(group, "GROUP BY ALL with only constants to group by")
    else:
        only(group or exp.Group(), "expressions")
        keys = [_key(item, outputs, binder) for item in (group.expressions if group else [])]
    keys, aggregates = list(dict.fromkeys(keys)), []

    def above(part: Expression) -> Expression | None:
        if part in keys:
            return column(GROUP_KEY, str(keys.index(part)), part.type)
        if part.op == "aggregate":
            if part not in aggregates:
                aggregates.append(part)
            return column(AGGREGATE, str(aggregates.index(part)), part.type)
        if part.op == "column":
            raise UserError(f"the column {part.value.name!r} must be in GROUP BY or inside an aggregate")
        return None

    outputs = tuple(replace(output, above) for output in outputs)
    tests = tuple(conjuncts(replace(binder.condition(having.this), above))) if having else ()
    return outputs, Grouping(tuple(keys), tuple(aggregates), tests)


def _key(item: exp.Expr, outputs: tuple[Expression, ...], binder: Binder) -> Expression:
    if not item.unnest().is_int:
        return binder.scalar(item)
    position = item.unnest().to_py()
    if not 1 <= position <= len(outputs) or _has_aggregate(outputs[position - 1]):
        raise mistake(item, "GROUP BY needs the position of a column that is not an aggregate")
    return outputs[position - 1]
