"""The aggregates of a script: each definition is checked, and its conveniences are spelled out as statements.

First rows become inserts at the start of INITIALIZE. A window's new row becomes an insert at the start of INITIALIZE
and ITERATE. Parameters that TERMINATE reads are kept in a table of one row.

>>> catalog = Catalog()
>>> twice = catalog.define("AGGREGATE twice(x INT): INT { INITIALIZE: ITERATE: { INSERT INTO RETURN VALUES (2*x) } }")
>>> twice.blocking, catalog.find("TWICE") is twice
(False, True)
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from sqlglot import exp

from streamlab.aggregates import syntax
from streamlab.aggregates.program import Aggregate, Field, Query, Select, Source, Statement, Table, callees, subqueries
from streamlab.aggregates.queries import Scope, Surroundings, position
from streamlab.aggregates.selects import row_of
from streamlab.aggregates.syntax import Definition, Text
from streamlab.columns.types import BOOLEAN, INTEGER, UNKNOWN, Type, common_type
from streamlab.errors import UserError
from streamlab.expressions.binding import cast
from streamlab.expressions.syntax import mistake, nesting_limit, only, unsupported
from streamlab.expressions.tree import Expression, literal

STAMP = Field("", INTEGER)


class Catalog:
    def __init__(self) -> None:
        self._defined: dict[tuple[str, bool], Aggregate] = {}
        self._tables: dict[tuple[str, tuple[Field, ...]], Table] = {}
        self._sources = 1

    def define(
        self, script: str, offset: int = 0, tables: Mapping[str, Sequence[tuple[str, Type]]] | None = None
    ) -> Aggregate:
        """Add the definition that starts at `offset`. It may use `tables`, which are the script's."""
        shapes = [(name, tuple(Field(*each) for each in columns)) for name, columns in (tables or {}).items()]
        visible = {shape[0].lower(): self._tables.setdefault(shape, Table(*shape, None)) for shape in shapes}
        names = {*visible, *(column.name.lower() for table in visible.values() for column in table.columns)}
        known = {name: found for name in self.names() if (found := self.find(name))}
        definition = syntax.parse(script, offset, names, known)
        if (key := (definition.name.lower(), definition.windowed)) in self._defined:
            raise UserError(f"the aggregate {definition.name} is already defined {definition.place}")
        numbers = count(self._sources)
        aggregate = _Checker(definition, visible, known, numbers).aggregate
        _check_effects(aggregate)
        self._defined[key], self._sources = aggregate, next(numbers)
        return aggregate

    def find(self, name: str, over: bool = False) -> Aggregate | None:
        """`over` prefers a name's WINDOW version to its ordinary one, which for `max`, say, may be the built-in."""
        found = self._defined.get((name.lower(), over))
        if found or (not over and name.lower() in syntax.BUILT_IN):
            return found
        return self._defined.get((name.lower(), not over))

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self._defined))

    def drop(self, name: str) -> None:
        self._defined = {key: value for key, value in self._defined.items() if key[0] != name.lower()}


def define_all(script: str) -> Aggregate:
    """The last aggregate of a text that has only definitions."""
    catalog, offset = Catalog(), 0
    while True:
        aggregate = catalog.define(script, offset)
        if aggregate.writes:
            raise UserError(f"{aggregate.name} inserts into stdout, which needs `streamlab sql`; use RETURN here")
        offset = syntax.skip_separators(script, syntax.definition_end(script, offset) or 0)
        if offset == len(script):
            return aggregate


def frames_of(parameters: tuple[Field, ...]) -> Aggregate:
    """A WINDOW aggregate that answers a row with all the rows of its window, if its extra, last argument is TRUE."""
    aggregate = Aggregate("frames", (*parameters, Field("due", BOOLEAN)), parameters)
    aggregate.window = window = Table("inwindow", (*parameters, STAMP), aggregate)
    aggregate.tables.append(window)
    source, (*values, due, stamp) = Source(1, window), _parameters(aggregate)
    answer = Statement("return", Query((Select(row_of(source)[:-1], (source,), guards=(due,)),), parameters))
    aggregate.initialize = aggregate.iterate = (_insert(window, [*values, stamp], ""), answer)
    return aggregate


def _parameters(aggregate: Aggregate) -> list[Expression]:
    fields = (*aggregate.parameters, *[STAMP] * aggregate.windowed)
    return [Expression("parameter", each.type, value=number) for number, each in enumerate(fields)]


def _insert(table: Table, values: Sequence[Expression], place: str) -> Statement:
    return Statement("insert", Query((Select(tuple(values)),), table.columns), table, place)


def _printed(queries: Sequence[Query], place: str) -> Table:
    columns = []
    for number, stacked in enumerate(zip(*(query.columns for query in queries), strict=False)):
        kind = common_type(*(each.type for each in stacked)) or stacked[0].type
        columns.append(Field(stacked[0].name or f"col{number}", INTEGER if kind == UNKNOWN else kind))
    return Table(f"stdout {place}", tuple(columns), None, printed=True)


def _check_effects(aggregate: Aggregate) -> None:
    """A subquery runs in the middle of a scan, so what it calls may change only tables that are made for that call."""
    for statement in (statement for each in aggregate.reached() for statement in each.statements):
        inner = [sub for query in statement.query.within() for sub in subqueries(*query.expressions())]
        for callee in callees([query for each in inner for query in each.within()]):
            for each in callee.reached():
                for table in filter(None, (step.table for step in each.statements)):
                    if table.owner is not each and table.owner is not callee:
                        cause = f"{callee.name} changes the table {table.name}, so a subquery cannot call it"
                        raise UserError(f"{cause}; call it in a statement of its own {statement.place}")


class _Checker:
    def __init__(
        self, given: Definition, tables: Mapping[str, Table], known: Mapping[str, Aggregate], numbers: Iterator[int]
    ) -> None:
        self.given, self.numbers = given, numbers
        self.aggregate = aggregate = Aggregate(given.name, given.parameters, given.results)
        self.tables, self.known = {**tables, **self._declare()}, {**known, given.name.lower(): aggregate}
        self.parameters = _parameters(aggregate)
        self.last: Table | None = None
        for nested in given.nested:
            self.known[nested.name.lower()] = _Checker(nested, self.tables, self.known, numbers).aggregate
        if "INITIALIZE" not in given.blocks:
            remedy = "write `INITIALIZE: ITERATE: {` to treat it like the others, or `INITIALIZE: { }` to skip it"
            raise UserError(f"{given.name} has no INITIALIZE block for a group's first row; {remedy} {given.place}")
        blocks = {label: self._block(label, given.blocks.get(label, [])) for label in syntax.BLOCKS}
        if given.blocks["INITIALIZE"] is given.blocks.get("ITERATE"):
            blocks["ITERATE"] = blocks["INITIALIZE"]
        once, always = self._preludes([*blocks["INITIALIZE"], *blocks["ITERATE"]])
        aggregate.initialize, aggregate.iterate = (*once, *always, *blocks["INITIALIZE"]), (*always, *blocks["ITERATE"])
        aggregate.expire, aggregate.terminate = blocks["EXPIRE"], blocks["TERMINATE"]

    def _declare(self) -> dict[str, Table]:
        aggregate, own = self.aggregate, dict[str, Table]()
        for each in self.given.tables:
            name = each.name.lower()
            if name in (*own, "return", "stdout"):
                raise UserError(f"the name {each.name} is taken {each.place}")
            own[name] = Table(each.name, each.columns, aggregate, each.indexed, each.unique)
            if name == "inwindow" and self.given.windowed and (each.indexed or each.first_rows):
                raise UserError(f"inwindow cannot have a key or first rows {each.place}")
        if self.given.windowed:
            aggregate.window = own.setdefault("inwindow", Table("inwindow", aggregate.parameters, aggregate))
            aggregate.window.columns += (STAMP,)
        aggregate.tables = list(own.values())
        return own

    def _preludes(self, statements: list[Statement]) -> tuple[list[Statement], list[Statement]]:
        """What runs before a group's first row, and what before every row."""
        window, place = self.aggregate.window, self.given.place
        once = list(self._block("INITIALIZE", [each.first_rows for each in self.given.tables if each.first_rows]))
        if any(part.sources or part.summary or part.guards or part.checks for s in once for part in s.query.parts):
            row = Query((Select((literal(0, INTEGER),)),), (STAMP,))  # SQLCODE starts at 0, even after no first rows
            once.append(Statement("select", row, place=place))
        always = []
        if window and not any(each.action == "insert" and each.table is window for each in statements):
            if len(window.columns) != len(self.parameters):
                raise UserError(f"inwindow needs a column for each parameter of {self.given.name} {place}")
            try:
                values = [cast(p, c.type, exp.null()) for p, c in zip(self.parameters, window.columns, strict=True)]
            except UserError:
                raise UserError(f"the columns of inwindow need the types of the parameters {place}") from None
            always.append(_insert(window, values, place))
        if self.last:
            once.append(_insert(self.last, [literal(None, each.type) for each in self.last.columns], place))
            update = Select(tuple(self.parameters[: len(self.last.columns)]), (Source(next(self.numbers), self.last),))
            always.append(Statement("update", Query((update,), self.last.columns), self.last, place))
        return once, always

    def _last_value(self, number: int) -> Expression:
        if not self.last:
            self.last = Table("last arguments", self.aggregate.parameters, self.aggregate)
            self.aggregate.tables.append(self.last)
        source, column = Source(next(self.numbers), self.last), self.last.columns[number]
        return Expression(
            "scalar", column.type, value=Query((Select((row_of(source)[number],), (source,)),), (column,))
        )

    def _block(self, label: str, texts: list[Text]) -> tuple[Statement, ...]:
        parameter = self._last_value if label == "TERMINATE" else self.parameters.__getitem__
        around, found = Surroundings(self.aggregate, self.tables, self.known, parameter, self.numbers), []
        for text in texts:
            try:
                with nesting_limit():
                    statement = self._statement(text, Scope(around))
                table = statement.table
                if table and isinstance(table.owner, Aggregate) and table is table.owner.window:
                    allowed = ("INITIALIZE", "ITERATE") if table.owner is self.aggregate else ()
                    if label not in allowed:
                        raise UserError("only INITIALIZE and ITERATE can change inwindow; expired rows leave unasked")
            except UserError as error:
                message = str(error).replace(syntax.CALLED.encode("unicode_escape").decode(), "")
                placed = re.search(r"\(line \d+, column \d+\)$", message)
                raise UserError(message.replace(syntax.CALLED, "") + ("" if placed else f" {text.place}")) from None
            found.append(replace(statement, place=text.place))
        return tuple(found)

    def _statement(self, text: Text, scope: Scope) -> Statement:
        node = text.body
        if text.target:
            return self._insertion(text, text.target, scope)
        if not isinstance(node, exp.Update | exp.Delete):
            assert not isinstance(node, list)
            return Statement("select", scope.query(node))
        only(node, "this", "where", "expressions")
        if not isinstance(node.this, exp.Table):
            raise unsupported(node)
        source = scope.add(node.this)
        table, where = source.table, node.args.get("where")
        select = scope.filtered(where and where.this)
        if isinstance(node, exp.Delete):
            return Statement("delete", Query((select,), ()), table)
        values: dict[int, Expression] = {}
        for each in node.expressions or [node]:
            if not isinstance(each, exp.EQ) or not isinstance(each.this, exp.Column):
                raise mistake(each, "SET takes a list of `column = value`")
            column = position(each.this, table.columns, table.name)
            if column in values or each.this.table.lower() not in ("", *scope.sources):
                raise mistake(each, f"SET can name each column of {table.name} once")
            values[column] = cast(scope.scalar(each.expression), table.columns[column].type, each)
        outputs = tuple(values.get(column, old) for column, old in enumerate(row_of(source)))
        return Statement("update", Query((select._replace(outputs=outputs),), table.columns), table)

    def _insertion(self, text: Text, target: exp.Identifier, scope: Scope) -> Statement:
        if isinstance(text.body, list):
            where = scope.filtered(text.where)
            rows = [tuple(map(scope.scalar, row)) for row in text.body]
            queries = [Query((where._replace(outputs=row),), tuple(Field("", v.type) for v in row)) for row in rows]
        else:
            queries = [scope.query(text.body)]
        table: Table | None = None
        if target.name.lower() == "stdout":
            table = _printed(queries, text.place)
        elif target.name.upper() != "RETURN":
            table = scope.table(target)
        columns = table.columns if table else self.aggregate.results
        places = [position(each, columns, target.name) for each in text.columns]
        places = places or [place for place, each in enumerate(columns) if each is not STAMP]
        if len(set(places)) != len(places):
            raise mistake(target, "a column is named twice")
        for query in queries:
            if len(query.columns) != len(places):
                raise mistake(target, f"{len(places)} values are needed for each row, not {len(query.columns)}")
        queries = [scope.typed(query, [columns[place].type for place in places], target) for query in queries]
        absent = [self.parameters[-1] if each is STAMP else literal(None, each.type) for each in columns]

        def completed(part: Select) -> Select:
            given = dict(zip(places, part.outputs, strict=False))
            outputs = (given.get(place, otherwise) for place, otherwise in enumerate(absent))
            return part._replace(outputs=(*outputs, *part.outputs[len(places) :]))

        query = replace(queries[0], parts=tuple(completed(p) for each in queries for p in each.parts), columns=columns)
        return Statement("insert" if table else "return", query, table)
