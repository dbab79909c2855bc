"""From a query to operators. A part that needs none of them, such as a subquery over tables, becomes its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import pyarrow as pa
from sqlglot import exp

from streamlab.columns.types import INTEGER, UNKNOWN, common_type, type_of
from streamlab.errors import UserError
from streamlab.expressions.binding import cast
from streamlab.expressions.scope import Field, aliased, find, resolver, star
from streamlab.expressions.syntax import mistake, only, unsupported
from streamlab.expressions.tree import Expression, conjuncts
from streamlab.sql import calls, plan_frames, plan_groups, plan_joins
from streamlab.sql.binding import QueryBinder, has, span
from streamlab.sql.chunks import SortKey, slot, slots
from streamlab.sql.names import windowing_of
from streamlab.sql.operators import Clock, Constant, Distinct, Limit, Source, Union
from streamlab.sql.relations import END, START, Relation, Windowing, reads_bounds, short
from streamlab.sql.tables import Tables
from streamlab.windowing.grid import MOST_OVERLAP, Grid

_FORMS = {
    "TUMBLE": "TUMBLE(stream, time, size)",
    "HOP": "HOP(stream, time, slide, size)",
    "SESSION": "SESSION(stream, time, gap)",
}


class _Clauses(NamedTuple):
    """A SELECT's expressions over its FROM clause."""

    fields: list[Field]
    keys: list[Expression] | None
    """None if it does not group."""
    having: list[Expression]
    qualify: list[Expression]
    order: list[SortKey]

    @property
    def values(self) -> list[Expression]:
        return [*(each.value for each in self.fields), *(key.value for key in self.order), *self.having, *self.qualify]

    def rewritten(self, rewrite: plan_groups.Rewrite) -> "_Clauses":
        fields = [each._replace(value=rewrite(each.value)) for each in self.fields]
        order = [each._replace(value=rewrite(each.value)) for each in self.order]
        return _Clauses(fields, None, list(map(rewrite, self.having)), list(map(rewrite, self.qualify)), order)


class Surroundings(plan_joins.Runner, Protocol):
    """What a query can name, and what answers its parts that read no stream: an `answers.Answerer`."""

    streams: Mapping[str, Source]
    tables: Tables

    def needs_operators(self, node: exp.Expr) -> bool: ...

    def item(self, node: exp.Expr) -> pa.Table: ...


class Planner:
    def __init__(self, around: Surroundings) -> None:
        self._around = around

    def query(self, node: exp.Expr) -> Relation:
        if not self._around.needs_operators(node):
            return self._constant(self._around.subquery(node), calls.written(node))
        if isinstance(node, exp.Select):
            return self._select(node)
        if isinstance(node, exp.Subquery):
            only(node, "this", "order", "limit", "offset")
            relation = self.query(node.this)
        elif isinstance(node, exp.Union):
            only(node, "this", "expression", "distinct", "order", "limit", "offset")
            relation = self._union(node)
        else:
            raise unsupported(node, f"{node.key.upper()} on a stream")
        if not any(map(node.args.get, ("order", "limit", "offset"))):
            return relation
        relation = relation.expanded()
        order = self._order(node, relation.fields, QueryBinder(resolver(relation.fields), self._around))
        return self._limited(relation, order, node)

    def _constant(self, rows: pa.Table, label: str) -> Relation:
        fields, kept = [], list[int]()
        for place, column in enumerate(rows.schema):
            try:
                fields.append(Field("", column.name, slot(len(kept), type_of(column.type), column.name)))
                kept.append(place)
            except UserError as error:  # a mistake only if the query uses the column
                fields.append(Field("", column.name, Expression("unsupported", UNKNOWN, value=str(error))))
        rows = rows.select(kept)
        return Relation(Constant([], tuple(map(type_of, rows.schema.types)), rows=rows, label=label), fields)

    def _item(self, node: exp.Expr, select: exp.Expr) -> Relation:
        """A table, stream, subquery or windowing in FROM."""
        if (
            not self._around.needs_operators(node)
            and not node.args.get("joins")
            and not isinstance(node.this, exp.Table)
        ):
            found = self._constant(self._around.item(node), calls.written(node))
            return replace(found, fields=[each._replace(qualifier=node.alias_or_name) for each in found.fields])
        if call := windowing_of(node):
            relation = self._windowed(call, select)
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            relation = (
                self._stream(node)
                if node.name.lower() in self._around.streams
                else self._item(exp.Table(this=node.this.copy()), select)
            )
        elif isinstance(node, exp.Subquery):
            relation = self._item(node.this, select) if isinstance(node.this, exp.Table) else self.query(node.this)
        else:
            raise unsupported(node, "this kind of FROM item on a stream")
        only(node, "this", "alias", "joins")
        if node.alias:
            relation = replace(relation, fields=aliased(relation.fields, node))
        return self._joined(relation, node.args.get("joins") or [], select)

    def _joined(self, relation: Relation, joins: Sequence[exp.Join], select: exp.Expr) -> Relation:
        after_comma = False
        for join in joins:
            if after_comma and join.side in ("RIGHT", "FULL"):
                raise unsupported(join, f"{join.side} JOIN after a comma")
            after_comma |= not any(map(join.args.get, ("on", "using", "side", "kind", "method")))
            relation = plan_joins.join(relation, self._item(join.this, select), join, select, self._around)
        return relation

    def _stream(self, node: exp.Table) -> Relation:
        source = self._around.streams[node.name.lower()]
        columns = enumerate(zip(source.schema.names, source.types, strict=True))
        fields = [Field(source.name, name, slot(place, kind, name)) for place, (name, kind) in columns]
        clocks = {} if source.time is None else {fields[source.time].value: Clock(disorder=source.lateness)}
        return Relation(source, fields, clocks)

    def _windowed(self, call: exp.Anonymous, select: exp.Expr) -> Relation:
        name, arguments = call.name.upper(), call.expressions
        lengths = 2 if name == "HOP" else 1
        if len(arguments) < 2 + lengths or (len(arguments) > 2 + lengths and name != "SESSION"):
            raise mistake(call, f"write {_FORMS[name]}")
        relation = self._item(arguments[0], select).expanded()
        binder, written = QueryBinder(resolver(relation.fields), self._around), arguments[-1 - lengths]
        if (
            isinstance(written, exp.Anonymous)
            and written.name.upper() == "DESCRIPTOR"
            and len(written.expressions) == 1
        ):
            written = written.expressions[0]
        time = binder.scalar(written)
        if not (time.type.temporal or time.type == INTEGER):
            raise mistake(
                written, f"a window's time must be a TIMESTAMP, a DATE or an integer, not of type {time.type}"
            )
        slide, size = span(arguments[-lengths], time.type), span(arguments[-1], time.type)
        if size > slide * MOST_OVERLAP:
            raise mistake(call, f"a window may be {MOST_OVERLAP:,} slides long at most; slide it further")
        keys = [
            each
            for key in arguments[1 : -1 - lengths]
            for each in (key.expressions if isinstance(key, exp.Tuple) else [key])
        ]
        windowing = Windowing(
            "session" if name == "SESSION" else "time",
            Grid(size, slide),
            time,
            tuple(map(binder.scalar, keys)) or None,
            f"{name}({', '.join(map(short, arguments[1:]))})",
        )
        qualifier = relation.fields[0].qualifier
        fields = [each for each in relation.fields if each.name.lower() not in (START, END)]
        fields += [Field(qualifier, bound.value.name, bound) for bound in windowing.bounds]
        return replace(relation, fields=fields, windowing=windowing)

    def _select(self, node: exp.Select) -> Relation:
        only(
            node,
            "expressions",
            "from_",
            "joins",
            "where",
            "group",
            "having",
            "qualify",
            "windows",
            "distinct",
            "order",
            "limit",
            "offset",
        )
        if not node.args.get("from_"):
            raise mistake(node, "this SELECT needs a FROM clause")
        relation = self._joined(self._item(node.args["from_"].this, node), node.args.get("joins") or [], node)
        clauses, where = self._clauses(node, relation)
        relation = relation.filtered([each for each in where if not reads_bounds(each)], short(node.args.get("where")))
        if windowing := relation.windowing:
            aggregates = plan_groups.aggregates_in(clauses.values)
            if clauses.keys is None:
                spared = windowing.kind != "session" and not (  # a reader's WHERE or GROUP BY must not move sessions
                    has("over", *clauses.values) or any(map(node.args.get, ("distinct", "order", "limit", "offset")))
                )
            else:
                spared = plan_groups.on_slices(windowing, clauses.keys, aggregates)
            if reads_bounds(*where) or not spared:
                later = [reads_bounds(each) for each in where]
                relation = relation.expanded([key for key in clauses.keys or () if not reads_bounds(key)])
                clauses, where = self._clauses(node, relation)
                where = [each for each, late in zip(where, later, strict=True) if late]
                relation = relation.filtered(where, short(node.args.get("where")))
        if where or clauses.qualify:
            relation = replace(relation, keys=())
        if clauses.keys is not None:
            lasting = all(map(_stays_true, clauses.having)) and not clauses.qualify
            aggregates = plan_groups.aggregates_in(clauses.values)
            relation, rewrite = plan_groups.group(relation, clauses.keys, aggregates, node, self._around.tables)
            clauses = clauses.rewritten(rewrite)
            relation = replace(
                relation.filtered(clauses.having, short(node.args.get("having"))), keys=relation.keys * lasting
            )
        relation, rewrite = plan_frames.over(relation, clauses.values, self._around.tables)
        clauses = clauses.rewritten(rewrite)
        relation = replace(relation.filtered(clauses.qualify, short(node.args.get("qualify"))), fields=clauses.fields)
        order = clauses.order
        if distinct := node.args.get("distinct"):
            only(distinct)
            if any(key.value not in relation.values for key in order):
                raise mistake(node.args["order"], "with DISTINCT, ORDER BY can name only what is selected")
            places, relation = [relation.values.index(key.value) for key in order], self._distinct(relation, node)
            order = [key._replace(value=relation.values[place]) for key, place in zip(order, places, strict=True)]
        return self._limited(relation, order, node)

    def _clauses(self, node: exp.Select, relation: Relation) -> tuple[_Clauses, list[Expression]]:
        """The SELECT's expressions, and the conditions of its WHERE."""
        fields: list[Field] = []
        windows = {each.name.lower(): each for each in node.args.get("windows") or []}
        binder = QueryBinder(resolver(relation.fields, fields), self._around, windows)
        for item in node.expressions:
            if item.is_star and not isinstance(item, exp.Subquery):
                fields += star(item, relation.fields)
            elif len(results := binder.results(item.unalias())) > 1 and item.meta.get("unnamed"):
                fields += [Field("", *result) for result in results]
            else:
                fields.append(Field("", item.alias_or_name, binder.bind(item.unalias())))
        where, having, qualify = (
            conjuncts(binder.condition(clause.this)) if (clause := node.args.get(name)) else []
            for name in ("where", "having", "qualify")
        )
        if has("aggregate", *where) or has("over", *where, *having):
            raise mistake(
                node.args["where" if where else "having"],
                "an aggregate or OVER cannot stand here; use HAVING, QUALIFY or a subquery",
            )
        clauses = _Clauses(fields, None, having, qualify, self._order(node, fields, binder))
        group = node.args.get("group")
        if group and group.args.get("all"):
            only(group, "all")
            keys = [each.value for each in fields if not has("aggregate", each.value) and not has("over", each.value)]
        elif group:
            only(group, "expressions")
            keys = [_by_position(item, fields) or binder.scalar(item) for item in group.expressions]
            if has("aggregate", *keys) or has("over", *keys):
                raise mistake(group, "GROUP BY needs the position of a column that is not an aggregate")
        elif node.args.get("having") or has("aggregate", *clauses.values):
            keys = []
        else:
            return clauses, where
        return clauses._replace(keys=list(dict.fromkeys(keys))), where

    def _order(self, node: exp.Expr, fields: Sequence[Field], binder: QueryBinder) -> list[SortKey]:
        keys = []
        for key in node.args["order"].expressions if node.args.get("order") else ():
            item = key.this
            if isinstance(item, exp.Var) and item.name.upper() == "ALL":
                values = [each.value for each in fields]
            else:
                named = find(fields, "", item.name, item) if isinstance(item, exp.Column) and not item.table else None
                values = [named.value if named else _by_position(item, fields) or binder.bind(item)]
            keys += [SortKey(value, bool(key.args.get("desc")), bool(key.args.get("nulls_first"))) for value in values]
        return keys

    def _limited(self, relation: Relation, order: Sequence[SortKey], node: exp.Expr) -> Relation:
        count, offset = (_count(node.args.get(name)) for name in ("limit", "offset"))
        if order:
            most = None if count is None else count + (offset or 0)
            relation = relation.ordered(order, short(node.args["order"]), True, most)
        if count is None and not offset:
            return relation
        below, label = relation.operator, short(node.args.get("limit"), node.args.get("offset")).strip()
        return replace(relation, operator=Limit([below], below.types, offset or 0, count, label=label), keys=())

    def _distinct(self, relation: Relation, node: exp.Expr) -> Relation:
        """Rows with a time are grouped, so that those of a closed window can be forgotten."""
        if relation.first_clocked(relation.values)[0]:
            grouped, rewrite = plan_groups.group(
                relation, list(dict.fromkeys(relation.values)), [], exp.Select(), self._around.tables
            )
            return replace(grouped, fields=[each._replace(value=rewrite(each.value)) for each in relation.fields])
        relation = relation.projected()
        return replace(relation, operator=Distinct([relation.operator], relation.operator.types, label="DISTINCT"))

    def _union(self, node: exp.Union) -> Relation:
        sides = [self.query(side).expanded() for side in (node.this, node.expression)]
        if len(sides[0].fields) != len(sides[1].fields):
            raise mistake(node.expression, "the sides of a UNION must have as many columns")
        types = []
        for field, other in zip(sides[0].fields, sides[1].values, strict=True):
            if (kind := common_type(field.value.type, other.type)) is None:
                raise mistake(
                    node.expression,
                    f"{field.name} is {field.value.type} on one side of the UNION and {other.type} on the other",
                )
            types.append(kind)
        sides = [side.projected([cast(*pair, node) for pair in zip(side.values, types, strict=True)]) for side in sides]
        clocks = {}
        for column in slots(types):
            if len(own := [side.clocks[column] for side in sides if column in side.clocks]) == len(sides):
                alike = len({(each.offset, each.bound) for each in own}) == 1
                like = own[0] if alike else Clock()
                clocks[column] = Clock(max(each.lag for each in own), offset=like.offset, bound=like.bound)
        union = Union([side.operator for side in sides], tuple(types), label="UNION ALL")
        relation = Relation(union, sides[0].fields, clocks)
        return self._distinct(relation, node) if node.args.get("distinct") else relation


def _by_position(item: exp.Expr, fields: Sequence[Field]) -> Expression | None:
    if not item.is_int:
        return None
    if not 1 <= int(item.to_py()) <= len(fields):
        raise mistake(item, f"a column's position must be from 1 to {len(fields)}")
    return fields[int(item.to_py()) - 1].value


def _count(clause: exp.Expr | None) -> int | None:
    if clause is None:
        return None
    if not isinstance(clause, exp.Limit | exp.Offset):
        raise unsupported(clause, "FETCH (use LIMIT)")
    only(clause, "expression")
    return span(clause.expression, INTEGER, 0)


def _stays_true(condition: Expression) -> bool:
    """Whether a group that passes this part of HAVING goes on passing as it gets more rows."""
    if not has("aggregate", condition):
        return True
    if condition.op not in ("<", "<="):
        return False
    lesser, greater = (each.args[0] if each.op == "cast" else each for each in condition.args)
    rises = greater.op == "aggregate" and greater.value in ("count", "distinct", "max") and not has("aggregate", lesser)
    return rises or (lesser.op == "aggregate" and lesser.value == "min" and not has("aggregate", greater))
