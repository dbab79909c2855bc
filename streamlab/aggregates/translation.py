"""SQLite's text for the parts of an aggregate. It holds no name and no constant of the script.

A table is `t3(g, c0, c1, ...)`, where `g` tells which group or call owns the row. All else is a bound variable: `:k0` a
constant, `:p0` an argument, `:g0` an owner, `:s5c0` a cell from outside, `:code` SQLCODE. The text leaves SQLite no
choice of join order or index, so that rows and errors come in the order that the language defines.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamlab.aggregates.program import SUBQUERIES, Cell, Query, Select, Table, can_fail, cells
from streamlab.aggregates.values import from_words, function_for, order_of
from streamlab.columns.types import FLOAT, TEXT, Type
from streamlab.expressions.evaluation import word_of
from streamlab.expressions.tree import Expression
from streamlab.kernels.texts import Texts

MOST_NESTING = 8
"""SQLite's parser has a short stack, so what lies deeper in an expression becomes a statement of its own."""


class Scan(NamedTuple):
    tables: str
    where: str
    inside: frozenset[int]


def variable(cell: Cell) -> str:
    return f"s{cell.source}c{cell.column}"


class Translator:
    """`declare(function)` makes a Python function known to SQLite. `callback` makes one for a subquery."""

    def __init__(
        self,
        texts: Texts,
        declare: Callable[[Callable[..., Any]], str],
        callback: Callable[[Expression, Sequence[Cell]], Callable[..., Any]],
    ) -> None:
        self.texts, self.declare, self.callback = texts, declare, callback
        self.constants: dict[str, Any] = {}
        self.tables: dict[Table, str] = {}
        self._indexes: set[tuple[Table, tuple[int, ...]]] = set()
        self._owners: dict[object, str] = {}
        self._constants: dict[tuple[int, bool], str] = {}
        self._functions: dict[object, str] = {}

    def table(self, table: Table) -> str:
        return self.tables.setdefault(table, f"t{len(self.tables)}")

    def owner(self, owner: object) -> str:
        return self._owners.setdefault(owner, f"g{len(self._owners)}")

    def _index(self, table: Table, columns: tuple[int, ...]) -> str:
        self._indexes.add((table, columns))
        return f"{self.table(table)}g{''.join(f'c{place}' for place in columns)}"

    def creation(self, table: Table) -> list[str]:
        name, keys = self.table(table), table.index if table.unique else ()
        columns = "".join(f", c{place}{' NOT NULL' * (place in keys)}" for place in range(len(table.columns)))
        statements = [f"CREATE TABLE {name}(g{columns})", f"CREATE INDEX {self._index(table, ())} ON {name}(g)"]
        for index in {table.index, *(index for each, index in self._indexes if each is table)} - {()}:
            indexed = ", ".join(f"c{place}" for place in index)
            statements.append(
                f"CREATE {'UNIQUE ' * table.unique}INDEX {self._index(table, index)} ON {name}(g, {indexed})"
            )
        return statements

    def oldest(self, table: Table, what: str) -> str:
        return f"SELECT {what} FROM {self.table(table)} WHERE g = :{self.owner(table.owner)} ORDER BY rowid LIMIT 1"

    def scan(self, select: Select) -> Scan:
        inside = frozenset(source.number for source in select.sources)
        tables, terms = [], []
        safe = [self.text(guard, inside) for guard in select.guards]
        for source in select.sources:
            name, alias = self.table(source.table), f"s{source.number}"
            if source.first_only:
                tables.append(f"{name} AS {alias} NOT INDEXED")
                terms.append(f"{alias}.rowid = ({self.oldest(source.table, 'rowid')})")
            else:
                tables.append(f"{name} AS {alias} INDEXED BY {self._index(source.table, source.indexed)}")
                terms.append(f"{alias}.g = :{self.owner(source.table.owner)}")
            needs = list(safe)
            for column, value in zip(source.indexed, source.probe, strict=True):
                probe = self.text(value, inside)
                guarded = f"CASE WHEN {_all(needs)} THEN {probe} END" if can_fail(value) else probe
                terms.append(f"{alias}.c{column} = {guarded}")
                needs.append(f"{probe} IS NOT NULL")
            safe += [self.text(test, inside) for test in source.tests]
        terms += [f"({test}) IS 1" for test in safe]
        if select.checks:  # the row ids tie them to the innermost loop
            reached = _all([*safe, *(f"s{number}.rowid > 0" for number in sorted(inside))])
            tests = [f"({reached})", *(self.text(check, inside) for check in select.checks)]
            terms.append(f"CASE {' '.join(f'WHEN {test} IS NOT 1 THEN 0' for test in tests)} ELSE 1 END")
        return Scan(" CROSS JOIN ".join(tables), _all(terms), inside)

    def select(self, select: Select, outputs: Iterable[Expression], first: str = "") -> str:
        scan = self.scan(select)
        columns = [*filter(None, [first]), *(self.text(each, scan.inside) for each in outputs)]
        return f"SELECT {', '.join(columns) or 1} {'FROM ' * bool(scan.tables)}{scan.tables} WHERE {scan.where}"

    def constant(self, value: int | str | None, kind: Type) -> str:
        word = word_of(value, self.texts)
        name = self._constants.setdefault((word, kind == FLOAT), f"k{len(self._constants)}")
        self.constants[name] = from_words(np.array([word]), kind)[0]
        return f":{name}"

    def text(self, expression: Expression, inside: Container[int] = (), depth: int = 0) -> str:
        """`inside` are the sources in the FROM of the statement that this is for."""
        op, value = expression.op, expression.value
        if op == "literal":
            return self.constant(value, expression.type)
        if op == "cell":
            return f"s{value.source}.c{value.column}" if value.source in inside else f":{variable(value)}"
        if op in ("parameter", "sqlcode"):
            return ":code" if op == "sqlcode" else f":p{value}"
        if op == "oldest":
            return f"({self.oldest(value[0], f'c{value[1]}')})"
        lazy = op in ("and", "or") and any(map(can_fail, expression.args[1:]))
        if op in SUBQUERIES or depth >= MOST_NESTING:
            passed = [cell for cell in cells(expression) if cell.source in inside]
            arguments = [f"s{cell.source}.c{cell.column}" for cell in passed]
            name = self._function((expression, *passed), lambda: self.callback(expression, passed))
            return f"{name}({', '.join(arguments)})"
        parts = [self.text(each, inside, depth + (3 if lazy else 1)) for each in expression.args]
        if lazy:  # SQLite's own AND and OR evaluate both sides
            decisive = int(op == "or")
            tests = " ".join(f"WHEN {part} IS {decisive} THEN {decisive}" for part in parts)
            return f"CASE {tests} ELSE {f' {op.upper()} '.join(parts)} END"
        return self._operator(expression, parts)

    def _operator(self, expression: Expression, parts: list[str]) -> str:
        op, operand = expression.op, expression.args[0].type
        if op in ("<", "<=") and operand == TEXT:
            parts = [f"{self._function(TEXT, lambda: order_of(TEXT, self.texts))}({part})" for part in parts]
        if op in ("=", "<>", "<", "<=", "same", "and", "or"):
            return f"({f' {op.upper()} '.replace('SAME', 'IS').join(parts)})"
        if op in ("not", "is_null"):
            return f"(NOT {parts[0]})" if op == "not" else f"({parts[0]} IS NULL)"
        if op == "in":
            options = ", ".join(self.constant(each, operand) for each in expression.value)
            return f"({parts[0]} IN ({options}))" if options else f"CASE WHEN {parts[0]} IS NOT NULL THEN 0 END"
        if op == "case":
            branches = (f"WHEN {test} THEN {result}" for test, result in zip(parts[::2], parts[1::2], strict=False))
            return f"CASE {' '.join(branches)} ELSE {parts[-1]} END"
        if op == "coalesce":
            return f"coalesce({', '.join(parts)}, NULL)"
        if op == "cast" and expression.type == FLOAT and not operand.scale:
            return f"CAST({parts[0]} AS REAL)"
        signature = (op, expression.type, expression.value, *(each.type for each in expression.args))
        return f"{self._function(signature, lambda: function_for(expression, self.texts))}({', '.join(parts)})"

    def _function(self, key: object, make: Callable[[], Callable[..., Any]]) -> str:
        if key not in self._functions:
            self._functions[key] = self.declare(make())
        return self._functions[key]


def derived(select: Select) -> list[tuple[Table, Query]]:
    return [(each.table, each.table.owner) for each in select.sources if isinstance(each.table.owner, Query)]


def _all(terms: Sequence[str]) -> str:
    return " AND ".join(terms) or "1"
