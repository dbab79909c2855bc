"""Bytewax: a dataflow of its own windowing operators, for time windows, on one worker.

Rows are folded into tumbling panes, and the panes into sliding windows, which is much faster than sliding over rows.
"""

import math
import operator
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa

from streamlab.columns.types import INTEGER, TEXT
from streamlab.harness.contracts import Skip
from streamlab.windows.algorithm import Job, Limited, Peer
from streamlab.windows.queries import Aggregate, Query, Result
from streamlab.windows.sql import origin_of, parts

BATCH_ROWS = 16384
MOST_TICKS = 2**56
_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_MERGES: dict[str, Callable[[Any, Any], Any]] = {"min": min, "max": max, "distinct": operator.ior}


class BytewaxFlow(Peer):
    requires = ("bytewax",)
    Options = Limited
    note = "bytewax gets its rows as Python objects, and has one worker"

    def start(self, job: Job) -> None:
        if any(query.kind != "time" for query in job.queries):
            raise Skip("it is given time windows only")
        if any(job.layout.types[key] not in (INTEGER, TEXT) for query in job.queries for key in query.keys):
            raise Skip("it is given integer and text keys only")
        self.job = job

    def load(self, events: pa.Table) -> None:
        self._schema = events.schema
        self._rows = list(zip(*(column.to_pylist() for column in events.columns), strict=True))

    def answer(self) -> Iterator[Result]:
        for number, query in enumerate(self.job.queries if self._rows else ()):
            if rows := self._run(query):
                types = [*(self._schema.types[key] for key in query.keys), pa.int64(), pa.int64()]
                types += [None] * len(query.aggregates)
                yield Result(number, [pa.array(*pair) for pair in zip(zip(*rows, strict=True), types, strict=True)])

    def _run(self, query: Query) -> list[tuple]:
        import bytewax.operators as op
        from bytewax.dataflow import Dataflow
        from bytewax.operators.windowing import EventClock, SlidingWindower, TumblingWindower, fold_window
        from bytewax.testing import TestingSink, TestingSource, run_main

        (size, slide, _), needed = query.grid, parts(query.aggregates)
        origin, pane = origin_of(query.grid, self._rows[0][0]), math.gcd(size, slide)
        if self._rows[-1][0] - origin + size + slide > MOST_TICKS:
            raise Skip("its times are datetimes, which cannot span this stream")
        merges = [_MERGES.get(part.function, operator.add) for part in needed]
        keys: dict[str, tuple] = {}

        def keyed(row: tuple) -> str:
            key = tuple([row[column] for column in query.keys])
            keys[name := repr(key)] = key
            return name

        def blank() -> list[Any]:
            return [
                0 if part.function == "count" else set() if part.function == "distinct" else None for part in needed
            ]

        def add(state: list[Any], row: tuple) -> list[Any]:
            for i, (function, column) in enumerate(needed):
                if (value := row[column or 0]) is not None:
                    value = 1 if function == "count" else {value} if function == "distinct" else value
                    state[i] = value if state[i] is None else merges[i](state[i], value)
            return state

        def merge(state: list[Any], other: list[Any]) -> list[Any]:
            for i, value in enumerate(other):
                if value is not None:
                    state[i] = value if state[i] is None else merges[i](state[i], value)
            return state

        def clock(time: Callable[[Any], int]) -> Any:  # the system's time stands still, so that no row seems late
            return EventClock(lambda item: _EPOCH + _TICK * time(item), timedelta(0), lambda: _EPOCH, lambda _: None)

        flow, found = Dataflow("windows"), list[Any]()
        stream: Any = op.key_on("key", op.input("rows", flow, TestingSource(self._rows, BATCH_ROWS)), keyed)
        panes = TumblingWindower(_TICK * pane, _EPOCH)
        stream = fold_window("panes", stream, clock(lambda row: row[0] - origin), panes, blank, add, merge, False).down
        if size != slide:
            windows, by_pane = (
                SlidingWindower(_TICK * size, _TICK * min(slide, size), _EPOCH),
                lambda item: item[0] * pane,
            )
            if slide > size:  # it refuses gaps, so they are closed up
                stream = op.filter("gaps", stream, lambda item: item[1][0] * pane % slide < size)
                by_pane = lambda item: item[0] * pane // slide * size  # noqa: E731
            stream = fold_window(
                "windows",
                stream,
                clock(by_pane),
                windows,
                blank,
                lambda state, item: merge(state, item[1]),
                merge,
                False,
            ).down
        op.output("results", stream, TestingSink(found))
        run_main(flow)
        return [
            (
                *keys[name],
                origin + nth * slide,
                origin + nth * slide + size,
                *(_final(each, needed, state) for each in query.aggregates),
            )
            for name, (nth, state) in found
        ]


def _final(aggregate: Aggregate, needed: list[Aggregate], state: list[Any]) -> Any:
    if aggregate.function == "avg":
        total, count = (state[needed.index(part)] for part in parts([aggregate])[1:])
        return float(total) / count if count else None
    value = state[needed.index(aggregate)]
    return len(value) if aggregate.function == "distinct" else value
