"""Strobe: deletes are done by key at the warehouse, and the view changes only when no query is outstanding.

Zhuge, Garcia-Molina and Wiener, PDIS 1996; for transactions of several rows, their T-Strobe.

The view holds a key of every table, so a delete needs no query, and a tuple that two answers bring is known to be one.
An insert is joined at the other sources as they are. Deletes that are reported meanwhile are taken out of its answer.
All goes on an action list, which is applied at the next quiet moment; under steady load there may be none.

Memory: the action list, and an index of the view by each table's rows.
Cost: a query and an answer for each other source for an insert, with any number under way at once; none for a delete.
Departure: tuples are found by the deleted row's id, which with a key comes to the same as finding them by that key.
"""

from collections import Counter, defaultdict

import numpy as np

from streamlab.views.tables import Delta
from streamlab.warehouse.algorithm import WarehouseAlgorithm
from streamlab.warehouse.messages import Notice, Term
from streamlab.warehouse.settings import Network
from streamlab.warehouse.sites import Task, Warehouse
from streamlab.warehouse.workload import Built

Tuple = tuple[int, ...]
Key = tuple[int, int]
"""A mention, and a row of it."""


class Strobe(WarehouseAlgorithm):
    @classmethod
    def objection(cls, built: Built, network: Network) -> str | None:
        if built.view.hidden_key:
            return f"needs keys, and {built.view.hidden_key}"
        return super().objection(built, network)

    def start(self, warehouse: Warehouse) -> None:
        super().start(warehouse)
        self.view: dict[Key, set[Tuple]] = defaultdict(set)
        for each in warehouse.first.tuples.T.tolist():
            self._insert(tuple(each))
        self.unanswered = 0
        self.actions: list[tuple[int, Tuple]] = []
        """1 with a tuple to insert, or -1 with a key to delete."""
        self.deleted: dict[Key, int] = {}
        """Each key's last place on the action list. A query's pending deletes are those from its own start on."""

    def notice(self, notice: Notice) -> None:
        self.cut[notice.source] += 1
        inserts = []
        for term in notice.terms:
            tuples, weights = term.delta
            for row in tuples[term.origin, weights < 0].tolist():
                self.deleted[term.origin, row] = len(self.actions)
                self._plan_to(-1, (term.origin, row))
            inserts.append(term._replace(delta=term.delta.take(np.flatnonzero(weights > 0))))
        self.unanswered += 1
        self.warehouse.spawn(self._ask(inserts, len(self.actions)))

    def _ask(self, inserts: list[Term], since: int) -> Task[None]:
        for term in (yield from self.warehouse.complete(inserts)):
            gone = []
            for place, each in enumerate(term.delta.tuples.T.tolist()):
                if any(self.deleted.get(key, -1) >= since for key in enumerate(each)):
                    gone.append(place)
                else:
                    self._plan_to(1, tuple(each))
            if gone:
                self.warehouse.count_compensated(term._replace(delta=term.delta.take(np.array(gone))))
        self.unanswered -= 1
        if not self.unanswered:
            self._apply()

    def _plan_to(self, sign: int, what: Tuple) -> None:
        self.actions.append((sign, what))
        self.warehouse.tally.hold(1)

    def _apply(self) -> None:
        change: Counter[Tuple] = Counter()
        for sign, what in self.actions:
            if sign < 0:
                for each in list(self.view[what[0], what[1]]):
                    change[each] -= 1
                    for key in enumerate(each):
                        self.view[key].remove(each)
            elif what in self.view[0, what[0]]:
                self.warehouse.count_compensated(Term(0, frozenset(range(len(what))), self._delta({what: 1})))
            else:
                change[what] += 1
                self._insert(what)
        self.warehouse.install(self._delta({each: weight for each, weight in change.items() if weight}), self.cut)
        self.warehouse.tally.hold(-len(self.actions))
        self.actions, self.deleted = [], {}

    def _insert(self, each: Tuple) -> None:
        for key in enumerate(each):
            self.view[key].add(each)

    def _delta(self, weights: dict[Tuple, int]) -> Delta:
        tuples = np.array(list(weights), np.int64).reshape(-1, len(self.plan.tables)).T.copy()
        return Delta(tuples, np.array(list(weights.values()), np.int64))
