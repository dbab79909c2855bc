"""SWEEP: one update at a time goes from table to table, and the warehouse corrects each answer as it arrives.

Agrawal, El Abbadi, Singh and Yurek, SIGMOD 1997.

On an ordered channel, the commits that an answer reflects are just those that were reported before it arrived. Those
of them that are still in the queue should not be in it, so the warehouse joins them with the query's rows and subtracts
the result. That takes no further message.

Memory: the queue, with an index on its join columns.
Cost: a query and an answer for each other table, one after another.
Departures: a source may hold several tables, and is asked about one at a time, since the warehouse could not correct
a join of two. An update that has met no row goes no further. `batch` is that of `queued`, not the paper's Nested SWEEP.
"""

from collections.abc import Sequence

from streamlab.warehouse.messages import Notice, Query, Term
from streamlab.warehouse.queued import Queued
from streamlab.warehouse.sites import Ask, Task, Warehouse
from streamlab.warehouse.storage import Log


class Sweep(Queued):
    def start(self, warehouse: Warehouse) -> None:
        super().start(warehouse)
        self.logs = [Log(warehouse.connection, self.plan, each, warehouse.tally) for each in range(self.plan.sources)]

    def notice(self, notice: Notice) -> None:
        self.logs[notice.source].append(notice)
        self.enqueue(notice)

    def ask(self, source: int, query: Query) -> Task[Sequence[Term]]:
        answer = yield Ask(source, Query(query.terms, one_table=True, hold=query.hold))
        corrected = []
        for sent, got in zip(query.terms, answer.terms, strict=True):
            step = self.plan.next_step(sent.known)
            assert step, "only unfinished terms are sent"
            error = self.logs[source].error(step, sent, query.number_for(sent, step.mention))
            corrected.append(self.warehouse.without(got, error))
        return corrected

    def advanced(self, source: int, notices: Sequence[Notice]) -> None:
        self.logs[source].trim(self.cut[source])
