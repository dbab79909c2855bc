"""Delayed partial compensation at the source: a query names a state of the source, which answers as of that state.

This is a reconstruction from a published abstract, which gives only the idea. docs/families/warehouse.md has the
argument for why it is right.

A source numbers its commits, and logs those that the view may not reflect yet. A query names the last of them that it
does reflect. Only then (delayed) does the source take out of its answer the later commits, and only those that join
with the query (partial). An answer so depends on nothing but its query: not on when it is made, how often, or what
overtakes it. The warehouse puts each source's notices back in order by their numbers.

Memory: at each source, the commits after the last number that it was told; at the warehouse, the queue.
Cost: a query and an answer for each other source, one after another, and a message now and then to trim the log of a
source that is not being asked.
"""

from collections.abc import Sequence

from streamlab.harness.fields import Positive
from streamlab.warehouse.messages import Fetch, Notice, Query, Request, Term, Trim
from streamlab.warehouse.plan import Step
from streamlab.warehouse.queued import Queued
from streamlab.warehouse.sites import Ask, Source, Task, Warehouse, World
from streamlab.warehouse.storage import Log


class CompensatingSource(Source):
    def __init__(self, world: World, index: int) -> None:
        super().__init__(world, index)
        self.log, self.trimmed = Log(self.connection, self.plan, index, self.tally), 0

    def committing(self, notice: Notice) -> None:
        self.log.append(notice)

    def answer(self, request: Request) -> Sequence[Term] | None:
        assert not isinstance(request, Fetch), "the algorithm never fetches"
        reflected = request.number if isinstance(request, Trim) else request.before or 0
        if reflected < self.trimmed:  # the view has moved on, so this is a late copy of what was answered
            return None
        self.trimmed = reflected
        self.log.trim(reflected)
        return super().answer(request)

    def join(self, step: Step, term: Term, query: Query) -> Term:
        error = self.log.error(step, term, query.number_for(term, step.mention))
        return self.without(self.tables.join(step, term), error)


class SourceCompensation(Queued):
    class Options(Queued.Options):
        trim_every: Positive = 16
        """A source that no query has told is sent a message once the view reflects this many more of its commits."""

    source = CompensatingSource
    needs_order = False

    def start(self, warehouse: Warehouse) -> None:
        super().start(warehouse)
        self.queued, self.told = list(self.cut), list(self.cut)
        self.early: dict[tuple[int, int], Notice] = {}

    def notice(self, notice: Notice) -> None:
        source = notice.source
        if notice.number > self.queued[source] and (source, notice.number) not in self.early:
            self.early[source, notice.number] = notice
            self.warehouse.tally.hold(notice.rows)
        while following := self.early.pop((source, self.queued[source] + 1), None):
            self.queued[source] += 1
            self.enqueue(following)

    def ask(self, source: int, query: Query) -> Task[Sequence[Term]]:
        self.told[source] = self.cut[source]
        return (yield Ask(source, query)).terms

    def advanced(self, source: int, notices: Sequence[Notice]) -> None:
        self.warehouse.tally.hold(-sum(notice.rows for notice in notices))
        if source in self.holding:  # its next query or its release will tell it
            self.told[source] = self.cut[source]
        elif self.cut[source] - self.told[source] >= self.options.trim_every:
            self.told[source] = self.cut[source]
            self.warehouse.tell(source, Trim(self.cut[source]))
