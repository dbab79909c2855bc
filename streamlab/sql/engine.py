"""The SQL engine, apart from all input and output.

    engine = Engine(sink, mode)
    engine.execute(script)       statements, in order; a SELECT over tables is answered, one over a stream is registered
    engine.start()               the rows that the script inserted into streams reach its queries
    engine.push(name, batch)     best to `engine.wanted()[0]`; each push is a trigger
    engine.finish(name)

The same calls give the same rows in the same order. Between calls the engine can be pickled, without its `sink` and
`load`; pushes change only `flow`. A statement that fails undoes its transaction. After a push that fails, stop.

>>> import pyarrow as pa
>>> engine = Engine(rows := Collector())
>>> engine.execute('''CREATE STREAM s (ts INT, x INT, WATERMARK FOR ts AS ts);
...     SELECT window_end, sum(x) AS total FROM TUMBLE(s, ts, 10) GROUP BY window_end''')
>>> engine.push("s", pa.record_batch({"ts": [1, 4, 12], "x": [2, 3, 7]}))
>>> rows.tables[0].to_pylist()
[{'window_end': 10, 'total': 5}]
"""

from collections.abc import Collection
from typing import Any

import pyarrow as pa
from sqlglot import exp

from streamlab.data.arrays import texts
from streamlab.data.files import ArrowTable
from streamlab.errors import UserError, suggest
from streamlab.expressions.syntax import nesting_limit, only, unsupported
from streamlab.sql import script
from streamlab.sql.answers import Answerer
from streamlab.sql.defined import Calls
from streamlab.sql.definitions import Definitions, Load
from streamlab.sql.flow import Flow
from streamlab.sql.operators import Source, has_place
from streamlab.sql.results import CHANGE, Collector, Mode, Output, Result, Sink
from streamlab.windowing.grid import END


class Engine:
    def __init__(
        self, sink: Sink | None = None, mode: Mode = "append", unbounded: Collection[str] = (), load: Load | None = None
    ) -> None:
        """`unbounded` names the streams that may never end, on which append mode refuses a query that blocks."""
        if mode not in ("append", "update", "complete"):
            raise UserError(f"the mode is append, update or complete, not {mode!r}")
        self.mode, self.load, self._unbounded = mode, load, {name.lower() for name in unbounded}
        self.results: list[Result] = []
        self.flow, self.definitions = Flow(), Definitions()
        self.sink = sink or Collector()
        self._inserted: list[tuple[str, pa.Table]] = []
        self._committed = 0  # of those
        self._started = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"load": None, "sink": Collector()}

    def execute(self, text: str, name: str = "") -> None:
        """`name` is the script's, for messages."""
        self.flow.outlet.sink, statement = self.sink, None
        try:
            for statement in script.statements(text):
                with nesting_limit():
                    self._execute(statement)
                if not self.definitions.tables.in_transaction:
                    self._committed = len(self._inserted)
                    if self._started:
                        self._deliver()
        except UserError as error:
            self._rollback()
            place = "" if has_place(error) or not statement else f" ({statement.locate(str(error))})"
            raise UserError(f"{name}{': ' * bool(name)}{error}{place}") from None

    def start(self) -> None:
        """`push` and `finish` call it if need be."""
        self.flow.outlet.sink = self.sink
        if not self._started:
            self._started = True
            self.flow.advance()
            self._deliver()

    @property
    def streams(self) -> dict[str, pa.Schema]:
        """Those that have not ended and that some query reads, with the columns that are needed of each."""
        return {source.name: source.needed for source in self.flow.open_sources()}

    def wanted(self) -> list[str]:
        """Those of `streams` that may be pushed now, the one that is furthest behind first."""
        return [source.name for source in self.flow.wanted()]

    @property
    def late_rows(self) -> dict[str, int]:
        """By stream, the rows that came behind the watermark and that some query has therefore left out."""
        sources = self.flow.sources.values()
        return {each.name: each.late_rows for each in sources if each.late_rows and self.flow.loses_late_rows(each)}

    def has_inserts(self, name: str) -> bool:
        """Whether rows that a script inserted into the stream wait for `start`."""
        return any(own == name.lower() for own, _ in self._inserted)

    def push(self, name: str, rows: pa.RecordBatch | pa.Table) -> None:
        """Rows with at least the columns that `streams` gives, by name."""
        self.start()
        source = self._source(name)
        if source.watermark == END:
            raise UserError(f"the stream {source.name} has ended")
        if not rows.schema.equals(source.schema) and not rows.schema.equals(needed := source.needed):
            given = ArrowTable(pa.table(rows), f"the batch for {source.name}")
            batches = given.typed_batches(dict(zip(needed.names, needed.types, strict=True)), needed.names)
            rows = pa.Table.from_batches([each.rename_columns(needed.names) for each in batches], needed)
        self.flow.push(source, rows)

    def finish(self, name: str | None = None) -> None:
        """End a stream, or all."""
        self.start()
        for source in list(self.flow.sources.values()) if name is None else [self._source(name)]:
            self.flow.finish(source)

    def _source(self, name: str) -> Source:
        if name.lower() not in self.flow.sources:
            raise UserError(f"there is no stream {name!r} ({suggest(name, self.flow.sources)})")
        return self.flow.sources[name.lower()]

    def _deliver(self) -> None:
        ready, self._inserted, self._committed = self._inserted[: self._committed], self._inserted[self._committed :], 0
        for name, rows in ready:
            self.push(name, rows)

    def _rollback(self) -> None:
        self.definitions.tables.rollback()
        del self._inserted[self._committed :]

    def _execute(self, statement: script.Statement) -> None:
        known, streams = self.definitions, self.flow.sources
        if statement.aggregate:
            return known.define_aggregate(statement)
        tree, kind, watermark = script.parse(statement, known.aggregates)
        if isinstance(tree, exp.Transaction | exp.Commit | exp.Rollback) and kind == "plain":
            return self._transaction(tree)
        if isinstance(tree, exp.Drop) and kind != "explain":
            return known.drop(tree, kind == "stream", self.flow)
        if not isinstance(tree, exp.Query | exp.Values | exp.Create | exp.Insert | exp.Update | exp.Delete):
            first = statement.tokens[0].text
            raise UserError(f"no statement starts with {first!r}, or has this form; there are {script.STATEMENTS}")
        reads = known.expand(tree, streams)
        answerer = Answerer(streams, known.tables, known.aggregates, dry=kind == "explain")
        answer = None
        if kind == "explain":
            self._explain(tree, answerer, statement.place)
        elif isinstance(tree, exp.Create):
            known.create(tree, kind == "stream", watermark, reads, answerer, self.flow, self.load)
        elif isinstance(tree, exp.Insert | exp.Update | exp.Delete):
            self._inserted += known.change(tree, answerer, streams)
        elif not answerer.streams_in(tree):
            answer = answerer.subquery(tree)
        else:
            output = self._plan(tree, answerer, statement.place)
            if reason := self._refusal(output):
                raise UserError(f"{reason}; bound it with a window, read a file, or use --mode update or complete")
            self.flow.attach(output, statement.place)
            self.results.append(output.result)
            self.sink.open(output.result)
        for rows in answerer.printed if answer is None else [*answerer.printed, answer]:
            self._give(rows, statement.place)

    def _transaction(self, tree: exp.Expr) -> None:
        only(tree)
        tables = self.definitions.tables
        if tables.in_transaction == isinstance(tree, exp.Transaction):
            raise UserError("a transaction is open already" if tables.in_transaction else "no transaction is open")
        {"transaction": tables.begin, "commit": tables.commit, "rollback": self._rollback}[tree.key]()

    def _plan(self, tree: exp.Expr, answerer: Answerer, place: str) -> Output:
        relation = answerer.plan(tree).expanded().projected()
        below, schema = relation.operator, relation.schema
        for each in below.upstream():
            if isinstance(each, Calls) and relation.continuous and any(use.aggregate.writes for use in each.uses):
                raise unsupported(
                    tree, "on a stream, an aggregate that changes the script's tables or inserts into stdout"
                )
        provisional = self.mode != "append" and below.has_provisional_rows
        if signed := provisional and self.mode == "update" and not relation.keys:
            schema = schema.append(pa.field(CHANGE, pa.int64()))
        result = Result(len(self.results), schema, True, place)
        label = f"Give rows in {self.mode} mode" + (f", with the column {CHANGE}" if signed else "")
        return Output([below], below.types, result, self.flow.outlet, self.mode, provisional, signed, label=label)

    def _refusal(self, output: Output) -> str | None:
        for each in output.upstream()[::-1] if self.mode == "append" else ():
            sources = (source for source in each.upstream() if isinstance(source, Source))
            endless = [source.name for source in sources if source.name.lower() in self._unbounded]
            if each.blocks and endless:
                return f"this query is blocking, and the input of {endless[0]} may never end: {each.blocks}"
        return None

    def _explain(self, tree: exp.Expr, answerer: Answerer, place: str) -> None:
        view = isinstance(tree, exp.Create) and tree.find(exp.MaterializedProperty)
        query = tree.expression if isinstance(tree, exp.Create) else tree
        if not isinstance(query, exp.Query):
            raise UserError("EXPLAIN takes a query")
        if answerer.needs_operators(query):
            lines = list(self.flow.explain(self._plan(query, answerer, place)))
        else:
            lines = self.definitions.explain(query, bool(view))
        columns = [texts(column) for column in zip(*lines, strict=True)]
        self._give(pa.Table.from_arrays(columns, ["operator", "state", "blocks"]), place)

    def _give(self, rows: pa.Table, place: str) -> None:
        self.results.append(result := Result(len(self.results), rows.schema, False, place))
        self.sink.open(result)
        for batch in rows.to_batches():
            self.sink.rows(result, batch)
        self.sink.close(result)
