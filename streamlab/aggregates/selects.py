"""Arranges a SELECT whose names are resolved: each condition gets its loop or index, and each aggregate its call."""

from sqlglot import exp

from streamlab.aggregates.program import Call, Cell, Select, Source, can_fail, cells
from streamlab.columns.types import FLOAT, INTEGER, Type
from streamlab.expressions.binding import cast
from streamlab.expressions.syntax import mistake
from streamlab.expressions.tree import Expression, replace


def cell(source: int, column: int, kind: Type) -> Expression:
    return Expression("cell", kind, value=Cell(source, column))


def row_of(source: Source) -> tuple[Expression, ...]:
    return tuple(cell(source.number, place, each.type) for place, each in enumerate(source.table.columns))


def placed(sources: list[Source], tests: list[Expression]) -> Select:
    def level(expression: Expression) -> int:
        needed = {each.source for each in cells(expression)}
        return max((at for at, source in enumerate(sources) if source.number in needed), default=-1)

    def probes(at: int, index: tuple[int, ...]) -> dict[int, tuple[Expression, Expression]]:
        """A value that can fail is taken out of the loop only if no earlier condition that can fail might guard it."""
        leading, found = True, dict[int, tuple[Expression, Expression]]()
        for test in tests:
            wanted = [Cell(sources[at].number, each) for each in index if each not in found]
            for column, value in (test.args, test.args[::-1]) if test.op == "=" else ():
                if (
                    column.op == "cell"
                    and column.value in wanted
                    and level(value) < at
                    and (leading or not can_fail(value))
                ):
                    found[column.value.column] = test, value
                    break
            else:
                leading &= not can_fail(test)
        return found

    for at, source in enumerate(sources):
        index = source.table.index
        if source.table.owner is None:  # a script's table gets an index on whichever column is looked up
            index = tuple(probes(at, tuple(range(len(source.table.columns)))))[:1]
        if index and len(found := probes(at, index)) == len(index):
            sources[at] = source._replace(probe=tuple(found[column][1] for column in index), indexed=index)
            tests = [test for test in tests if all(test is not used for used, _ in found.values())]
    safe = [(level(test), test) for test in tests if not can_fail(test)]
    return Select(
        (),
        tuple(each._replace(tests=tuple(test for on, test in safe if on == at)) for at, each in enumerate(sources)),
        guards=tuple(test for on, test in safe if on < 0),
        checks=tuple(filter(can_fail, tests)),
    )


def summarised(select: Select, number: int, node: exp.Select) -> Select:
    """With its aggregates as calls, and its outputs over their results, which are the source of that number."""
    calls: list[Call] = []

    def result(call: Call, column: int = 0) -> Expression:
        if call not in calls:
            calls.append(call)
        before = len(select.group) + sum(len(each.types) for each in calls[: calls.index(call)])
        return cell(number, before + column, call.types[column])

    def summary(part: Expression) -> Expression | None:
        if part in select.group:
            return cell(number, select.group.index(part), part.type)
        if part.op != "aggregate":
            return None
        if part.value == "avg":
            total = result(Call("sum", (cast(part.args[0], FLOAT, node),), (FLOAT,)))
            count = result(Call("count", (cast(part.args[0], FLOAT, node),), (INTEGER,)))
            return Expression("/", FLOAT, (total, cast(count, FLOAT, node)))
        if isinstance(part.value, str):
            return result(Call(part.value, part.args, (part.type,)))
        callee, column = part.value
        return result(Call(callee, part.args, tuple(each.type for each in callee.results)), column)

    outputs, having = (tuple(replace(each, summary) for each in some) for some in (select.outputs, select.having))
    own = {source.number: source for source in select.sources}
    if all(isinstance(call.function, str) for call in calls):
        for source, column in cells(*outputs, *having):
            if source in own and Cell(source, column) not in [each.value for each in select.group]:
                name = own[source].table.columns[column].name
                raise mistake(node, f"{name} must be in GROUP BY or inside an aggregate")
    return select._replace(outputs=outputs, having=having, calls=tuple(calls), summary=number)
