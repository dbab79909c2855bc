"""From sqlglot's tree of a SELECT to a `Query`: names are resolved, and types checked."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace as changed
from itertools import islice
from typing import Any, NamedTuple

from sqlglot import exp

from streamlab.aggregates.program import Aggregate, Field, Order, Query, Select, Source, Table
from streamlab.aggregates.selects import placed, row_of, summarised
from streamlab.aggregates.syntax import CALLED, MOST_COLUMNS, TYPES
from streamlab.columns.types import BOOLEAN, FLOAT, INTEGER, Type, common_type
from streamlab.errors import UserError, suggest
from streamlab.expressions.binding import Binder, cast
from streamlab.expressions.syntax import mistake, only, unsupported
from streamlab.expressions.tree import Expression, conjuncts, predicate, walk

MOST_OPERATORS = 1000
MOST_LEVELS = 100
MOST_SOURCES = 16
_QUANTIFIED = {exp.EQ: ("=", "<>"), exp.NEQ: ("<>", "="), exp.LT: ("<", ">="), exp.LTE: ("<=", ">")}
_QUANTIFIED |= {exp.GT: (">", "<="), exp.GTE: (">=", "<")}


class Surroundings(NamedTuple):
    """What a block can name."""

    aggregate: Aggregate
    tables: Mapping[str, Table]
    aggregates: Mapping[str, Aggregate]
    parameter: Callable[[int], Expression]
    numbers: Iterator[int]


def position(name: exp.Expr, columns: Sequence[Field], owner: str) -> int:
    known = [each.name.lower() for each in columns]
    if not name.name or name.name.lower() not in known:
        raise mistake(name, f"{owner} has no column {name.name}; {suggest(name.name, filter(None, known))}")
    return known.index(name.name.lower())


class Scope(Binder):
    """The sources of one query, inside those of the queries around it."""

    def __init__(self, around: Surroundings, outer: "Scope | None" = None) -> None:
        super().__init__(self._column)
        self.around, self.outer = around, outer
        self.sources: dict[str, Source] = {}
        self.level: int = outer.level + 1 if outer else 0

    def bind(self, node: exp.Expr) -> Expression:
        if node is None:
            raise UserError("a function lacks its argument")
        if self.level >= MOST_LEVELS:
            raise mistake(next(node.find_all(exp.Identifier, exp.Literal), node), "the SQL is nested too deeply")
        self.level += 1
        found = self._special(node) or super().bind(node)
        self.level -= 1
        if len(found.args) > MOST_COLUMNS or next(islice(walk(found), MOST_OPERATORS, None), None):
            raise mistake(node, f"an expression may have {MOST_OPERATORS:,} parts, and {MOST_COLUMNS} in one list")
        return found

    def _special(self, node: Any) -> Expression | None:
        if isinstance(node, exp.Subquery | exp.Select):
            query = self._one_column(node)
            return Expression("scalar", query.columns[0].type, value=query)
        if isinstance(node, exp.Exists):
            query = self.query(node.this)
            if query.plain:
                query = Query((query.parts[0]._replace(outputs=()),), ())
            return Expression("exists", BOOLEAN, value=query)
        if isinstance(node, exp.In) and node.args.get("query"):
            only(node, "this", "query")
            return self._any("=", node.this, node.args["query"])
        if type(node) in _QUANTIFIED and isinstance(node.expression, exp.Any | exp.All):
            every = isinstance(node.expression, exp.All)
            found = self._any(_QUANTIFIED[type(node)][every], node.this, node.expression.this)
            return predicate("not", found) if every else found
        if isinstance(node, exp.EQ | exp.NEQ) and node.this.name.upper() == "SQLCODE" and node.expression.name == "100":
            raise mistake(node, "SQLCODE is 0 or 1 here; write SQLCODE <> 0")
        if type(node) is exp.Cast and (kind := TYPES.get(node.to.this.name)) in (INTEGER, FLOAT):
            only(node, "this", "to")
            return cast(self.bind(node.this), kind, node)
        if isinstance(node, exp.Dot) and isinstance(node.this, exp.Anonymous):
            columns, values = self._call(node.this)
            return values[position(node.expression, columns, node.this.name.removesuffix(CALLED))]
        if isinstance(node, exp.Anonymous):
            columns, values = self._call(node)
            if len(values) != 1:
                names = ", ".join(each.name for each in columns)
                raise mistake(node, f"one value is needed here; pick a column ({names}), as in f().column")
            return values[0]
        return None

    def _call(self, node: exp.Anonymous) -> tuple[Sequence[Field], list[Expression]]:
        """The columns of a declared aggregate, or of `oldest()`."""
        window, name = self.around.aggregate.window, node.name.removesuffix(CALLED).lower()
        if node.name.lower() == "oldest":
            if not window or [each.name.lower() for each in node.expressions] not in ([], ["inwindow"]):
                raise mistake(node, "oldest() is the first row of inwindow, which only a WINDOW AGGREGATE has")
            columns = window.columns[:-1]
            return columns, [Expression("oldest", each.type, value=(window, at)) for at, each in enumerate(columns)]
        if not (callee := self.around.aggregates.get(name)):
            raise mistake(node, f"{name} is neither a supported function nor an aggregate defined above")
        given = [each for each in node.expressions if not isinstance(each, exp.Star) or len(node.expressions) > 1]
        arguments = callee.arguments([self.scalar(each) for each in given], node)
        results = enumerate(callee.results)
        return callee.results, [Expression("aggregate", each.type, arguments, (callee, at)) for at, each in results]

    def _one_column(self, node: exp.Expr) -> Query:
        query = self.query(node)
        if len(query.columns) != 1:
            raise mistake(node, f"a subquery here must have one column, not {len(query.columns)}")
        return query

    def _any(self, comparison: str, left: exp.Expr, right: exp.Expr) -> Expression:
        value, query = self.bind(left), self._one_column(right)
        if (kind := common_type(value.type, query.columns[0].type)) is None:
            raise mistake(left, f"{value.type} and {query.columns[0].type} do not mix; CAST one to the other")
        return Expression("any", BOOLEAN, (cast(value, kind, left),), (comparison, self.typed(query, [kind], right)))

    def _column(self, node: exp.Column) -> Expression:
        name, qualifier, aggregate = node.name.lower(), node.table.lower(), self.around.aggregate
        if not isinstance(node.this, exp.Identifier) or not name:
            raise unsupported(node)
        if name == "sqlcode" and not qualifier:
            return Expression("sqlcode", INTEGER)
        known = [each.name.lower() for each in aggregate.parameters]
        parameter = known.index(name) if name in known and qualifier in ("", aggregate.name.lower()) else None
        scope: Scope | None = self
        while scope:
            found = []
            for alias, source in scope.sources.items():
                names = [each.name.lower() for each in source.table.columns]
                known += names
                if name in names and qualifier in ("", alias):
                    found += [(alias, value) for each, value in zip(names, row_of(source), strict=True) if each == name]
            if len(found) + (parameter is not None) > 1 and found:
                owners = [alias for alias, _ in found] + [aggregate.name] * (parameter is not None)
                raise mistake(node, f"{name} is ambiguous; write {' or '.join(f'{each}.{name}' for each in owners)}")
            if found:
                return found[0][1]
            scope = scope.outer
        if parameter is None:
            hint = f"there is none in {qualifier}" if name in known else suggest(name, filter(None, known))
            raise mistake(node, f"{node.name} is neither a parameter nor a column of a table in FROM; {hint}")
        return self.around.parameter(parameter)

    def table(self, node: exp.Expr) -> Table:
        if not (table := self.around.tables.get(node.name.lower())):
            raise mistake(node, f"there is no table {node.name} to use here; {suggest(node.name, self.around.tables)}")
        return table

    def add(self, node: exp.Expr) -> Source:
        """Take in an item of FROM."""
        if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Query):
            only(node, "this", "alias")
            beside = Scope(self.around, self.outer)
            beside.level = self.level
            query = beside.query(node.this)
            table = Table("", query.columns, query)
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            only(node, "this", "alias")
            table = self.table(node)
        else:
            raise unsupported(node, "anything in FROM but a table or a subquery")
        if node.args.get("alias"):
            only(node.args["alias"], "this")
        name = (node.alias or table.name).lower()
        if name in self.sources or len(self.sources) == MOST_SOURCES:
            raise mistake(node, f"FROM may have {MOST_SOURCES} tables, each with a name or alias of its own")
        self.sources[name] = Source(next(self.around.numbers), table)
        return self.sources[name]

    def filtered(self, *conditions: exp.Expr | None) -> Select:
        """The loops over the sources, with no outputs yet."""
        sources = list(self.sources.values())
        tests: list[Expression] = []
        for condition in filter(None, conditions):
            for node in condition.flatten() if isinstance(condition, exp.And) else [condition.unnest()]:
                windows = [at for at, each in enumerate(sources) if each.table is self.around.aggregate.window]
                if isinstance(node, exp.Anonymous) and node.name.lower() == "oldest" and len(windows) == 1:
                    self._call(node)
                    sources[windows[0]] = sources[windows[0]]._replace(first_only=True)
                else:
                    tests += conjuncts(self.condition(node))
        if any(part.op == "aggregate" for test in tests for part in walk(test)):
            raise mistake(next(filter(None, conditions)), "an aggregate cannot stand in WHERE; put it in a subquery")
        if len(tests) > MOST_COLUMNS:
            raise mistake(next(filter(None, conditions)), f"a query may have {MOST_COLUMNS} conditions")
        return placed(sources, tests)

    def query(self, node: exp.Expr) -> Query:
        """A query inside this one."""
        if isinstance(node, exp.Subquery | exp.Paren):
            only(node, "this")
            return self.query(node.this)
        if isinstance(node, exp.Select):
            return Scope(self.around, self)._select(node)
        if not isinstance(node, exp.Union):
            raise unsupported(node)
        only(node, "this", "expression", "distinct")
        inner = Scope(self.around, self)
        if inner.level > MOST_LEVELS:
            raise mistake(node.expression, f"a query may have {MOST_LEVELS} parts")
        sides = [inner.query(side) for side in (node.this, node.expression)]
        types = [common_type(*(each.type for each in pair)) for pair in zip(*(s.columns for s in sides), strict=False)]
        if len(sides[0].columns) != len(sides[1].columns) or None in types:
            raise mistake(node, "the sides of a UNION need the same number of columns, of types that mix")
        sides = [self._wrapped(s) if s.distinct or s.order or s.limit or s.offset else s for s in sides]
        left, right = (self.typed(side, list(filter(None, types)), node) for side in sides)
        return Query(left.parts + right.parts, left.columns, bool(node.args.get("distinct")))

    def typed(self, query: Query, types: Sequence[Type], node: exp.Expr) -> Query:
        if [each.type for each in query.columns] == list(types):
            return query
        query = self._wrapped(query) if query.distinct else query
        parts = [
            part._replace(outputs=(*map(cast, part.outputs, types, [node] * len(types)), *part.outputs[len(types) :]))
            for part in query.parts
        ]
        return changed(query, parts=tuple(parts), columns=tuple(map(Field, (c.name for c in query.columns), types)))

    def _wrapped(self, query: Query) -> Query:
        source = Source(next(self.around.numbers), Table("", query.columns, query))
        return Query((Select(row_of(source), (source,)),), query.columns)

    def _select(self, node: exp.Select) -> Query:
        only(node, "expressions", "from_", "joins", "where", "group", "having", "distinct", "order", "limit", "offset")
        if self.level > MOST_LEVELS:
            raise mistake(node, "the SQL is nested too deeply")
        clauses = {name: value for name, value in node.args.items() if value}
        bounds = [self._bound(clauses.get(name)) for name in ("limit", "offset")]
        if "from_" in clauses:
            self.add(clauses["from_"].this)
        for join in clauses.get("joins", []):
            if join.side or join.kind not in ("", "INNER", "CROSS"):
                raise unsupported(join, "an outer join inside an aggregate (a subquery can do its work)")
            only(join, "this", "on", "kind")
            self.add(join.this)
        conditions = [join.args.get("on") for join in clauses.get("joins", [])]
        select = self.filtered(*conditions, clauses["where"].this if "where" in clauses else None)
        items = [item for each in node.expressions for item in self._items(each)]
        if not 0 < len(items) <= MOST_COLUMNS:
            raise mistake(node, f"a SELECT has 1 to {MOST_COLUMNS} columns")
        for name in ("distinct", "group", "order"):
            if name in clauses:
                only(clauses[name], "expressions")
        ordered = clauses["order"].expressions if "order" in clauses else []
        for each in ordered:
            only(each, "this", "desc", "nulls_first")
        values, keys = [value for _, value in items], [self._key(each.this, items) for each in ordered]
        if "distinct" in clauses and any(key not in values for key in keys):
            raise mistake(node, "with DISTINCT, ORDER BY can only name what is selected")
        group = [self._key(each, items, True) for each in clauses["group"].expressions] if "group" in clauses else []
        having = [self.condition(clauses["having"].this)] if "having" in clauses else []
        select = select._replace(outputs=(*values, *keys), group=tuple(group), having=tuple(having))
        if group or having or any(part.op == "aggregate" for each in select.outputs for part in walk(each)):
            select = summarised(select, next(self.around.numbers), node)
        order = tuple(Order(bool(each.args.get("desc")), bool(each.args.get("nulls_first"))) for each in ordered)
        columns = tuple(Field(name, value.type) for name, value in items)
        return Query((select,), columns, "distinct" in clauses, order, *bounds)

    def _bound(self, node: exp.Expr | None) -> Expression | None:
        if node is None:
            return None
        only(node, "expression")
        if (value := self.scalar(node.expression)).type != INTEGER:
            raise mistake(node, "LIMIT and OFFSET take integers")
        return value

    def _items(self, node: exp.Expr) -> list[tuple[str, Expression]]:
        if isinstance(node, exp.Star) or (isinstance(node, exp.Column) and isinstance(node.this, exp.Star)):
            only(node if isinstance(node, exp.Star) else node.this)
            sources = [each for name, each in self.sources.items() if node.text("table").lower() in ("", name)]
            if not sources:
                raise mistake(node, "there is no such table in FROM")
            return [
                (column.name, value)
                for source in sources
                for column, value in zip(source.table.columns, row_of(source), strict=True)
                if column.name or source.table is not self.around.aggregate.window
            ]
        if isinstance(node, exp.Anonymous):
            columns, values = self._call(node)
            return [(column.name, value) for column, value in zip(columns, values, strict=True)]
        return [(node.output_name, self.bind(node.unalias()))]

    def _key(self, node: exp.Expr, items: list[tuple[str, Expression]], grouping: bool = False) -> Expression:
        """An item of ORDER BY or GROUP BY, which may be the number or the alias of a selected column."""
        named = [value for name, value in items if name.lower() == node.name.lower()]
        columns = [each.name.lower() for source in self.sources.values() for each in source.table.columns]
        if isinstance(node, exp.Literal) and not node.is_string:
            if node.name not in map(str, range(1, len(items) + 1)):
                raise mistake(node, f"the query has {len(items)} columns")
            found = items[int(node.name) - 1][1]
        elif (
            isinstance(node, exp.Column)
            and not node.table
            and named
            and not (grouping and node.name.lower() in columns)
        ):
            found = named[0]
        else:
            found = self.bind(node)
        if grouping and any(part.op == "aggregate" for part in walk(found)):
            raise mistake(node, "an aggregate cannot stand in GROUP BY")
        return found
