"""Runs one algorithm over a workload. The clock covers all from Arrow batches in to the digest of the results."""

from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np
import pyarrow as pa

from streamlab.columns.types import INTEGER, TIMESTAMP
from streamlab.columns.words import encode
from streamlab.harness.contracts import Outcome, Skip
from streamlab.harness.meters import Meter
from streamlab.kernels.texts import Texts
from streamlab.windows import oracle, sql
from streamlab.windows.algorithm import Arrival, Job, Peer, WindowAlgorithm
from streamlab.windows.answers import Answer
from streamlab.windows.operator import Windows
from streamlab.windows.queries import Result
from streamlab.windows.workload import Built

FEWEST_STEADY_ROWS = 100_000


def drive(algorithm: WindowAlgorithm, workload: Built, batch_rows: int | str, meter: Meter, with_rows: bool) -> Outcome:
    with meter.paused():
        workload.page_in()
        outcome = Outcome(workload.events, 0, Answer(workload, with_rows, meter.paused), None)
    with closing(algorithm):
        if isinstance(algorithm, Peer):
            _answer_at_once(algorithm, workload, meter, outcome)
        else:
            _stream(algorithm, workload, batch_rows, meter, outcome)
    outcome.rows_out, outcome.digest = outcome.answer.digest.rows, outcome.answer.digest
    # The whole run counts, with the windows that close at its end, so that engines that take all at once compare.
    outcome.steady_rate = outcome.rows_in / meter.seconds if outcome.rows_in >= FEWEST_STEADY_ROWS else None
    if outcome.metrics["late_rows"] and not workload.keep_late:
        outcome.notes.append("late rows are left out of the windows (see late_rows); `keep_late` keeps them")
    return outcome


def start_peer(peer: Peer, workload: Built, meter: Meter) -> pa.Table:
    """Gives what the peer is to load."""
    if workload.keep_late:
        raise Skip("a peer does not put out the late rows")
    arrival = workload.arrival if peer.sorts_out else Arrival()
    peer.start(Job(workload.layout, workload.queries, Texts(), meter.budget, arrival))
    return sql.numbered(workload.records, arrival) if peer.sorts_out else oracle.on_time(workload)


def _answer_at_once(peer: Peer, workload: Built, meter: Meter, outcome: Outcome) -> None:
    with meter.paused():
        events, outcome.metrics["late_rows"] = start_peer(peer, workload, meter), 0
        if workload.arrival.has_late_rows:
            with oracle.sorted_out(workload) as connection:
                outcome.metrics["late_rows"] = oracle.late_rows(connection)
    with meter.preparing():
        peer.load(events)
    with meter.timing():
        outcome.answer.add(peer.answer(), peer.job.texts)
    outcome.notes.append(peer.note)
    if not peer.sorts_out and (workload.log or workload.arrival.disorder):
        outcome.notes.append("its rows were committed and sorted off the clock")


def _stream(algorithm: WindowAlgorithm, workload: Built, batch_rows: int | str, meter: Meter, outcome: Outcome) -> None:
    with meter.paused():
        batches = workload.batches(batch_rows)
    with meter.preparing():
        windows = Windows(
            workload.layout,
            workload.queries,
            lateness=workload.lateness,
            keep_late=workload.keep_late,
            transactions=workload.log,
            algorithm=algorithm,
            budget=meter.budget,
        )
    delays, taken = _Delays(workload, windows), 0
    with meter.timing():
        for batch in batches:
            outcome.answer.add(delays.noting(windows.push(batch)), windows.texts)
            taken += len(batch)
            meter.progress(taken * outcome.rows_in // len(workload.records))
        outcome.answer.add(windows.finish(), windows.texts)
    outcome.metrics |= {"late_rows": windows.late_rows, "delay": delays.mean()}
    if commits := windows.commits:
        outcome.metrics |= {"aborted_rows": commits.aborted_rows, "unfinished_rows": commits.open_rows}
        if commits.open_rows:
            outcome.notes.append("the log ends with open transactions, which are left out (see unfinished_rows)")


class _Delays:
    """How far the stream's time has moved past a result's time, or its window's end, when the result is given."""

    def __init__(self, workload: Built, windows: Windows) -> None:
        self._workload, self._windows = workload, windows
        self._due_at = {
            number: len(query.keys) + (query.kind in ("time", "session"))
            for number, query in enumerate(workload.queries)
            if query.kind != "count"
        }
        self._total, self._results = 0.0, 0

    def noting(self, results: Iterable[Result]) -> Iterator[Result]:
        for result in results:
            if (place := self._due_at.get(result.query)) is not None:
                due = result.columns[place]
                due = due if isinstance(due, np.ndarray) else encode(due, INTEGER, self._windows.texts)
                self._total += (self._windows.watermark + self._workload.lateness - due).sum(dtype=np.float64)
                self._results += len(due)
            yield result

    def mean(self) -> float | None:
        unit = 1e6 if self._workload.layout.types[0] == TIMESTAMP else 1
        return self._total / self._results / unit if self._results else None
