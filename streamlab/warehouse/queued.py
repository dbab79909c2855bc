"""The loop that `sweep` and `source-compensation` share: commits wait in a queue, and are installed in its order.

To go from one cut to the next, the change to each mention is joined with the mentions before it as of the new cut and
those after it as of the old. These terms add up to the difference of the two views, whether the cuts are one commit
apart or a batch. An algorithm supplies `ask`: how to get a term joined with a state that its source has since left.

A batch makes one sweep to the left and one to the right, which each of its terms joins where it starts. On a chain of
n sources that is at most 2(n - 1) queries, however many commits share them.

Reports are batched too. In a batch with more commits than there are sources, each query tells its source to *hold* its
reports, and send them with its next answer. A source that the next batch does not ask is released by a `Trim`.
With a `pause` nothing is held, since the pause is there to gather reports.
"""

from collections import deque
from collections.abc import Sequence

from pydantic import Field

from streamlab.harness.fields import Model, Number
from streamlab.warehouse.algorithm import Level, WarehouseAlgorithm
from streamlab.warehouse.messages import Notice, Query, Term, Trim
from streamlab.warehouse.sites import Pause, Task, Warehouse


class Queued(WarehouseAlgorithm):
    class Options(Model):
        batch: bool = False
        """Take all the commits that are waiting as one change. The level is then strong."""
        pause: Number = Field(default=0, ge=0, le=1e6)
        """With `batch`: seconds to wait before a batch that has several commits already, so that more share it."""

    @property
    def promise(self) -> Level:
        return Level.STRONG if self.options.batch else Level.COMPLETE

    def start(self, warehouse: Warehouse) -> None:
        super().start(warehouse)
        self.queue: deque[Notice] = deque()
        self.target, self.busy = self.cut, False
        self.hold = False
        self.holding: dict[int, bool] = {}
        """The sources that hold their reports, and whether the present batch has asked each."""

    def enqueue(self, notice: Notice) -> None:
        """Each source's commits must come in their order, once."""
        self.queue.append(notice)
        if not self.busy:
            self.busy = True
            self.warehouse.spawn(self._maintain())

    def ask(self, source: int, query: Query) -> Task[Sequence[Term]]:
        """The query's terms, each joined further with the state that `query.number_for` names."""
        raise NotImplementedError

    def advanced(self, source: int, notices: Sequence[Notice]) -> None:
        """Called when the view has come to reflect these commits of a source."""

    def _maintain(self) -> Task[None]:
        while self.queue:
            if self.options.batch and self.options.pause and len(self.queue) > 1:
                yield Pause(self.options.pause)
            taken = [self.queue.popleft() for _ in range(len(self.queue) if self.options.batch else 1)]
            self.hold = len(taken) > self.plan.sources and not self.options.pause
            self.target = list(self.cut)
            for notice in taken:
                self.target[notice.source] = notice.number
            changes = self.plan.merged(term for notice in taken for term in notice.terms)
            terms = yield from self.warehouse.complete(changes, self._query, in_turn=len(taken) > 1)
            self.cut = self.target
            self.warehouse.install(self.plan.total(terms), self.cut)
            for source in dict.fromkeys(notice.source for notice in taken):
                self.advanced(source, [notice for notice in taken if notice.source == source])
            self._release()
        self.busy = False

    def _release(self) -> None:
        """End the holds of the sources that this batch has not asked, or all of them if no batch follows."""
        asked, self.holding = self.holding, {}
        for source in asked:
            if asked[source] and self.queue:
                self.holding[source] = False
            else:
                self.warehouse.tell(source, Trim(self.cut[source]))

    def _query(self, source: int, terms: Sequence[Term]) -> Task[Sequence[Term]]:
        if self.hold:
            self.holding[source] = True
        else:
            self.holding.pop(source, None)
        return self.ask(source, Query(terms, before=self.cut[source], after=self.target[source], hold=self.hold))
