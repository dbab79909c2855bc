"""Runs a plan: the stream through its joins, and the transactions between its tuples.

Each join pulls its tuples from the one before, and the first from the stream. A transaction commits just before the
first tuple that must see it is handed over, while earlier tuples still wait. If its changes do not fit in memory, the
stream is held back, the joins drain, the full buffers are merged into their files, and the joins start again.
"""

from collections.abc import Iterator

import numpy as np

from streamlab.harness.meters import Budget
from streamlab.kernels.spans import Spans
from streamlab.semistream.join import Job, Joined, Output
from streamlab.semistream.metered import MeteredStream
from streamlab.semistream.stream import Stream
from streamlab.semistream.workload import BATCH_ROWS
from streamlab.storage.devices import warm
from streamlab.storage.rows import Rows
from streamlab.streamview import runs
from streamlab.streamview.disk import Disk, Heap
from streamlab.streamview.history import ID, KEY
from streamlab.streamview.maintenance import Skeleton
from streamlab.streamview.stages import Stage
from streamlab.streamview.stored import Change, Changing, unflagged
from streamlab.streamview.workload import Built


class Batches(Stream):
    """A stream of whatever some batches bring."""

    def __init__(self, batches: Iterator[Rows]) -> None:
        super().__init__()
        self._ended = False
        self._batches, self._rows = batches, Rows.concatenate([])

    @property
    def ended(self) -> bool:
        return self._ended

    def peek(self, count: int) -> Rows:
        while not self._rows.size and not self._ended:
            rows = next(self._batches, None)
            self._ended, self._rows = rows is None, rows or self._rows
        return self._rows.take(slice(count))

    def _move_on(self, count: int) -> None:
        self._rows = self._rows.take(slice(count, None))


class Portion(Budget):
    """A join's part of the whole budget, until `close` gives back all that it has."""

    def __init__(self, whole: Budget, limit_bytes: int) -> None:
        super().__init__(limit_bytes)
        self._whole = whole

    def reserve(self, count: int) -> None:
        super().reserve(count)
        self._whole.reserve(count)

    def release(self, count: int) -> None:
        super().release(count)
        self._whole.release(count)

    def close(self) -> None:
        self._whole.release(self.used_bytes)
        self._whole = Budget()


class Pipeline:
    """Made with the meter paused. `results` is the timed part."""

    def __init__(
        self, workload: Built, stages: list[Stage], skeletons: dict[int, Skeleton], heap: Heap, disk: Disk
    ) -> None:
        self._workload, self._stages, self._skeletons, self._heap, self._disk = workload, stages, skeletons, heap, disk
        self._meter, self._log = disk.device.meter, workload.history.log()
        self._stream = MeteredStream(workload.stream, self._meter, workload.rows)
        self._prepared = [stage.join.prepare(stage.problem) for stage in stages]
        self._outputs = [Output.allocate() for _ in stages]
        self._changing: dict[int, Changing] = {}
        self._backlog: dict[int, Change] = {}
        self.prepare_seconds = sum(stage.build_seconds for stage in stages)
        self.prepare_seconds += sum(prepared.seconds for prepared in self._prepared if prepared)
        self.commits = self.merges = self.most_waiting = 0
        self.commit_seconds = self.merge_seconds = 0.0
        if disk.device.name == "cached":
            for file in (workload.history.heap_file, *(stage.problem.relation.file for stage in stages)):
                warm(file)

    def results(self) -> Iterator[list[Spans]]:
        """Batches with a column for the tuple's record, and one for each link's."""
        budget, last = self._meter.budget, self._stages[-1].group.links
        budget.reserve(sum(column.nbytes for output in self._outputs for column in output))
        handovers = [budget.buffer(stage.handover_bytes) for stage in self._stages]
        for at, stage in enumerate(self._stages):
            if stage.changes:
                records, sizes = len(stage.group.links), (stage.change_bytes, stage.problem.budget_bytes)
                self._changing[at] = Changing(stage.problem.relation, records, stage.shape, *sizes, budget)
        with self._heap.appending():
            while not self._stream.ended:
                joined = self._join(0, Batches(self._arrivals()))
                for at in range(1, len(self._stages)):
                    joined = self._join(at, Batches(self._handed_over(joined, at, handovers[at])))
                for tuples, rows in joined:
                    if tuples.size:
                        yield runs.split(tuples.payloads, 1 + last[0]) + runs.split(rows, len(last))
                self._merge_backlog()

    def _arrivals(self) -> Iterator[Rows]:
        stream = self._stream
        while not stream.ended and not self._backlog:
            if count := min(self._workload.first_to_see(self.commits + 1) - stream.taken, BATCH_ROWS):
                yield (rows := stream.take(count))
                stream.retire(rows.size)
            else:
                self._commit()

    def _join(self, at: int, feed: Batches) -> Iterator[Joined]:
        stage, portion = self._stages[at], Portion(self._meter.budget, self._stages[at].problem.budget_bytes)
        for batch in stage.join.join(
            Job(stage.problem, feed, self._disk.device, portion, self._outputs[at], self._prepared[at])
        ):
            if stage.changes:
                yield from self._changing[at].corrected(batch)
            else:
                yield Joined(batch.stream, unflagged(batch.relation))
        self._disk.device.finish()
        portion.close()
        self.most_waiting = max(self.most_waiting, feed.most_waiting)

    def _handed_over(self, joined: Iterator[Joined], at: int, buffer: np.ndarray) -> Iterator[Rows]:
        link = self._workload.links[self._stages[at].group.links[0]]
        for tuples, rows in joined:
            done = 0
            while done < tuples.size:
                yield (extended := runs.extend(tuples.payloads, rows, done, buffer, 1 + link.parent, link.slot))
                done += extended.size

    def _commit(self) -> None:
        start, transaction = self._meter.clock.now(), self._log[self.commits]
        self.commits += 1
        self._heap.append(transaction)
        for at in self._changing:
            if at in self._skeletons:
                change = self._skeletons[at].commit(transaction)
            else:
                link = self._stages[at].group.links[0]
                deleted, inserted = transaction.deleted[link], transaction.inserted[link]
                change = Change(deleted[[KEY, ID]], inserted[[KEY, ID]]) if deleted.size or inserted.size else None
            if change and (rest := self._changing[at].absorb(change, self._stream.taken, self._heap)):
                self._backlog[at] = rest
        self.commit_seconds += self._meter.clock.now() - start

    def _merge_backlog(self) -> None:
        start = self._meter.clock.now()
        while self._backlog:
            at, change = self._backlog.popitem()
            stage, changing = self._stages[at], self._changing[at]
            changing.merge(self._disk)
            self.merges += 1
            if rest := changing.absorb(change, self._stream.taken, self._heap):
                self._backlog[at] = rest
                continue
            stage.problem.workload = stage.problem.workload._replace(relation=changing.relation)
            with self._meter.paused():  # a layout may come from the cache, so it is charged what building it took
                self._prepared[at] = prepared = stage.join.prepare(stage.problem)
            self._disk.charge(prepared.seconds if prepared else 0.0)
        self.merge_seconds += self._meter.clock.now() - start
