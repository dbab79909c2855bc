"""The sources and the warehouse of one run. A scheduler decides when each commit is made and each message arrives."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamlab.views.tables import Delta, combine
from streamlab.warehouse.algorithm import WarehouseAlgorithm
from streamlab.warehouse.checker import History
from streamlab.warehouse.messages import Answer, Message, Notice, Term
from streamlab.warehouse.plan import Counts, Plan
from streamlab.warehouse.sites import Warehouse
from streamlab.warehouse.storage import Counters
from streamlab.warehouse.trace import Trace
from streamlab.warehouse.workload import Built

Later = Callable[[float, Callable[[], None]], None]
"""Calls an action after some seconds."""


class Script:
    """A workload in row ids, for any number of runs."""

    def __init__(self, built: Built) -> None:
        self.built, self.plan = built, Plan(built)
        plan, stream = self.plan, built.stream
        self.first: dict[str, Counts] = {
            table: Counter(plan.name_rows(table, stream.tables[table])) for table in plan.view.columns
        }
        self.commits: list[list[dict[str, Counts]]] = [[] for _ in built.placement]
        """Each source's, as net changes by table."""
        every: list[dict[str, Counts]] = [{} for _ in stream.sizes]
        for table, ((rows, weights), bounds) in stream.changes.items():
            numbers = np.repeat(np.arange(len(every)), np.diff(bounds)).tolist()
            for number, row, weight in zip(numbers, plan.name_rows(table, rows), weights.tolist(), strict=True):
                counts = every[number].setdefault(table, {})
                if total := counts.pop(row, 0) + weight:
                    counts[row] = total
        for source, commit in zip(built.committers.tolist(), every, strict=True):
            self.commits[source].append(commit)
        tables = (plan.rows(mention, list(self.first[table].items())) for mention, table in enumerate(plan.tables))
        self.view = plan.evaluate([plan.term(mention, rows) for mention, rows in enumerate(tables)])


class State(NamedTuple):
    """Of the view."""

    seconds: float
    change: Delta
    cut: tuple[int, ...]
    """As the algorithm names it."""
    committed: tuple[int, ...]
    """How far the sources had really come."""


class System:
    """Call `start`, then `commit` and `deliver` in any order, then `close`."""

    def __init__(self, script: Script, algorithm: WarehouseAlgorithm, trace: Trace | None = None) -> None:
        self.script, self.plan, self.algorithm, self.trace = script, script.plan, algorithm, trace
        self.tally = Counters()
        self.offsets = [0.0] * self.plan.sources
        """How far each source's clock is ahead."""
        self.sources = [algorithm.source(self, index) for index in range(self.plan.sources)]
        for table, counts in script.first.items():
            self.sources[script.built.homes[table]].load(table, counts)
        self.warehouse = Warehouse(self, script.view)
        self.states = [State(0.0, script.view, *[(0,) * self.plan.sources] * 2)]
        algorithm.start(self.warehouse)

    def start(self, now: Callable[[], float], post: Callable[[Message], None], later: Later) -> None:
        """`post` takes each message that is sent."""
        self.now, self._post, self._later = now, post, later
        self.warehouse.work()

    def commit(self, index: int) -> None:
        """Make a source's next commit."""
        source = self.sources[index]
        changes = self.script.commits[index][source.number]
        if self.trace:
            self.trace.commit(self.now(), index, changes)
        source.commit(changes)

    def deliver(self, message: Message) -> None:
        for notice in message.held:
            self.algorithm.notice(notice)
        body = message.body
        if isinstance(body, Notice):
            self.algorithm.notice(body)
        elif isinstance(body, Answer):
            self.warehouse.resume(message.ticket, body)
        else:
            self.sources[message.source].receive(message.ticket, body)
        self.warehouse.work()

    def close(self) -> None:
        for site in (self.warehouse, *self.sources):
            site.close()

    def history(self) -> History:
        _, changes, cuts, committed = zip(*self.states, strict=True)
        tuples, weights = combine(changes)
        ends = np.cumsum([len(change.weights) for change in changes])
        return History(self.plan.output(tuples), weights, ends, np.array(cuts), np.array(committed))

    # What follows is the sites' `World`.

    def clock(self, site: int | None) -> float:
        return self.now() + (0.0 if site is None else self.offsets[site])

    def send(self, message: Message) -> None:
        self._post(message)

    def wake(self, seconds: float, action: Callable[[], None]) -> None:
        def woken() -> None:
            action()
            self.warehouse.work()

        self._later(seconds, woken)

    def installed(self, change: Delta, cut: Sequence[int]) -> None:
        if len(cut) != len(self.sources):
            raise ValueError(f"a cut has a number for each of the {len(self.sources)} sources, and {cut} does not")
        self.states.append(State(self.now(), change, tuple(cut), tuple(source.number for source in self.sources)))

    def compensated(self, site: int | None, error: Term) -> None:
        self.tally.compensated_rows += int(np.abs(error.delta.weights).sum())
        if self.trace:
            self.trace.compensation(self.now(), site, error)
