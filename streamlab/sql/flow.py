"""The operators of all continuous queries, as one graph in which equal operators are one."""

import copy
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from streamlab.errors import UserError
from streamlab.sql.chunks import Chunk, concatenate
from streamlab.sql.joins import Join
from streamlab.sql.operators import Operator, Source
from streamlab.sql.results import Outlet, Output
from streamlab.windowing.grid import END


class Flow:
    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        """By name in lower case."""
        self.outputs: list[Output] = []
        """Those of the queries that have not ended."""
        self.outlet = Outlet()
        self._operators: dict[Operator, None] = {}  # inputs first
        self._unused: dict[Any, Operator] = {}  # by signature: those that have seen no row, and so can be shared

    def attach(self, operator: Operator, place: str = "") -> Operator:
        """Add a planned operator with its inputs. Gives the one that stands for it."""
        if operator in self._operators:
            return operator
        operator.place, operator.inputs = place, [self.attach(each, place) for each in operator.inputs]
        if (twin := self._unused.setdefault(operator.signature, operator)) is not operator:
            return twin
        operator.start()
        for port, each in enumerate(operator.inputs):
            each.readers.append((operator, port))
        self._operators[operator] = None
        if isinstance(operator, Output):
            self.outputs.append(operator)
            read = set().union(*(each.references for each in operator.upstream()))
            for source in (each for each in operator.upstream() if isinstance(each, Source)):
                source.used |= {place for place, name in enumerate(source.schema.names) if (place, name) in read}
        return operator

    def push(self, source: Source, batch: pa.RecordBatch | pa.Table) -> None:
        source.push(batch)
        self.settle(source)

    def finish(self, source: Source) -> None:
        source.watermark = END
        self.settle(source)

    def settle(self, source: Source | None = None) -> None:
        """Let the watermarks take effect. A push to the source, or its end, triggers the queries that read it."""
        self.advance()
        due = [
            each
            for each in self.outputs
            if each.watermark == END or (each.mode != "append" and source in each.upstream())
        ]
        pushed = source is not None and source.watermark != END
        changes = {group: group.changes() for group in dict.fromkeys(each.group for each in due) if group}
        provisional = self._peek([each for each in due if each.provisional and not each.group and each.watermark < END])
        for output in due:
            if output.group:
                output.give_changes(*changes[output.group])
            elif output.provisional or output.mode == "complete":
                output.trigger(provisional.get(output) or Chunk.empty(output.types), pushed)
            if output.watermark == END:
                self.outputs.remove(output)
                self.outlet.sink.close(output.result)
                self._retire(output)

    def advance(self) -> None:
        self._unused.clear()
        for operator in self._operators:
            if operator.watermark != END:
                try:
                    operator.progress(min((each.watermark for each in operator.inputs), default=END))
                except UserError as error:
                    raise operator.placed(error) from None

    def _retire(self, operator: Operator) -> None:
        """Stop what worked only for a query that has ended early, as one with a LIMIT does."""
        for each in operator.inputs:
            if not isinstance(each, Source) and all(reader.watermark == END for reader, _ in each.readers):
                each.watermark = END
                self._retire(each)

    def _peek(self, outputs: list[Output]) -> dict[Output, Chunk]:
        """The provisional rows of these queries: a copy of their operators is run to the end."""
        if not outputs:
            return {}
        needed = {each for output in outputs for each in output.upstream()}
        ended = Operator([], ())
        ended.watermark = END
        memo: dict[int, Any] = {id(each): ended for each in self._operators if each not in needed}
        memo |= {id(output.final): [Chunk.empty(output.types)] for output in outputs}
        twin = Flow()
        twin._operators, copies = copy.deepcopy(
            ({each: None for each in self._operators if each in needed}, outputs), memo
        )
        for each in twin._operators:
            if isinstance(each, Source):
                each.watermark = END
        twin.advance()
        return {output: concatenate(each.final) for output, each in zip(outputs, copies, strict=True)}

    def open_sources(self) -> list[Source]:
        """The streams that have not ended and that some query still reads."""
        read = {each for output in self.outputs for each in output.upstream()}
        return [source for source in self.sources.values() if source in read and source.watermark != END]

    def wanted(self) -> list[Source]:
        """Those that may be pushed now, the one furthest behind first. One that is far ahead in a join must wait."""
        sources, held = self.open_sources(), set()
        for join in (each for each in self._operators if isinstance(each, Join) and each.watermark != END):
            for ahead in join.too_far_ahead():
                behind = join.inputs[join.inputs[0] is ahead]
                held |= set(ahead.upstream()).difference(behind.upstream())
        ready = [source for source in sources if source not in held] or sources
        return sorted(ready, key=lambda source: (source.watermark, source.rows))

    def loses_late_rows(self, source: Source) -> bool:
        def timed(operator: Operator) -> bool:
            sides = getattr(operator, "sides", [operator])
            return any(getattr(side, "clock", None) for side in sides)

        return any(timed(each) and source in each.upstream() for each in self._operators)

    def explain(self, output: Output) -> Iterator[tuple[str, str, str]]:
        """For each operator of a planned query: its place in the tree, its state, and whether it blocks."""
        flow, output = copy.deepcopy((self, output))
        others = {other.result.number + 1: set(other.upstream()) for other in flow.outputs}
        stack, seen = [(flow.attach(output), 0)], set()
        while stack:
            operator, depth = stack.pop()
            sharing = ", ".join(str(number) for number, used in others.items() if operator in used)
            note = f" [shared with result {sharing}]" if sharing and not isinstance(operator, Source) else ""
            if operator in seen and operator.inputs:
                yield "  " * depth + operator.label + " [as above]", "shared", "yes" if operator.blocks else "no"
                continue
            seen.add(operator)
            yield (
                "  " * depth + operator.label + note,
                operator.state,
                f"yes: {operator.blocks}" if operator.blocks else "no",
            )
            stack += [(each, depth + 1) for each in reversed(operator.inputs)]
