"""What `rangemesh` and `hybridjoin` share: visits to the ranges of a clustered relation, and their cost model.

A range is as long as a disk buffer, or as several if a queue for each buffer's worth would take too much memory. A
visit detaches a range's queue and reads its pages in pieces of at most a buffer. An algorithm chooses the range.

Between two reads, tuples are admitted for as long as they have come and there is room. With read-ahead, a long
admission runs on another thread while the next pages are served; but not on a modelled disk, whose clock adds up the
CPU time of all threads.
"""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Literal, NamedTuple

from streamlab.harness.fields import Model, Size
from streamlab.harness.meters import HUGE_PAGE_BYTES
from streamlab.semistream.costs import CpuCosts
from streamlab.semistream.join import Job, Join, Joined, Problem
from streamlab.semistream.pieces import Piece, Pieces, Visit
from streamlab.semistream.queue_costs import queue_costs
from streamlab.semistream.queues import QUEUE_BYTES, Queues, Sizes
from streamlab.semistream.workload import BATCH_ROWS
from streamlab.storage.clustered import Clustered, cluster
from streamlab.storage.devices import MODELS
from streamlab.storage.ranges import RANGE_BYTES, Ranges, cut, last_keys, most_ranges
from streamlab.storage.relation import Relation
from streamlab.units import size_bytes

BUDGET_BYTES_PER_RANGE = 2048
RESIDENT_SHARE = 0.75
"""A relation that fits in this share of the memory is read only once."""
CACHE_SIZED_BYTES = 1 << 20
"""Serving tuples from a larger buffer is a little slower, since it falls out of the CPU's cache."""
LONG_ADMISSION = 8192
"""Fewer tuples are admitted in less time than it takes to wake a thread."""
HIDDEN_SHARE = 0.5
"""Of the time of admissions on another thread. The rest goes on waking it, and on fetching the tuples from its core."""


class RangedOptions(Model):
    disk_buffer: Size | None = None
    """The most that is read at once: a size, or a share of the memory. Left out, the cost model chooses."""
    read_ahead: bool | Literal["auto"] = "auto"
    """Read the next pages in the background, into a second buffer that is paid for from the budget."""


class Layout(NamedTuple):
    """How the budget is spent."""

    run_pages: int
    span: int  # the pages of a range
    buffers: int  # 0 if the whole relation stays in memory
    sizes: Sizes
    pool_bytes: int


class Prepared(NamedTuple):
    clustered: Clustered
    layout: Layout
    ranges: Ranges

    @property
    def relation(self) -> Relation:
        return self.clustered.relation

    @property
    def seconds(self) -> float:
        return self.clustered.seconds


class RangedJoin(Join):
    options: RangedOptions
    steps = 1.0
    """For the cost model: the interpreter's time for a read, in units of `CpuCosts.step`."""

    @abstractmethod
    def visits(self, job: Job, queues: Queues, pieces: Pieces) -> Iterator[Visit | None]:
        """Without end: the next visit, or None if no tuple waits. It counts the stream's `cycles`."""

    def own_bytes(self, problem: Problem) -> int:
        """What the algorithm keeps beside buffers and queues."""
        return 0

    def join(self, job: Job) -> Iterator[Joined]:
        (clustered, layout, ranges), stream = job.prepared, job.stream
        job.budget.reserve(ranges.pages.nbytes)
        pieces = Pieces(job, clustered, layout.run_pages, layout.buffers)
        queues = Queues(job, layout.sizes, ranges.fences)
        planned = pieces.of(self.visits(job, queues, pieces), queues)
        reading: deque[Piece] = deque()
        admission: Future[int] | None = None
        long_admission = math.inf if job.device.name in MODELS else LONG_ADMISSION

        def start_reads() -> None:
            while len(reading) < max(layout.buffers, 1) and (piece := next(planned)):
                reading.append(piece)

        def finish_admission() -> None:
            if admission:
                admission.result()

        stream.cycles = 0
        with ThreadPoolExecutor(1) as aside, ExitStack() as stack:
            job.device.meter.before_pause.append(finish_admission)
            stack.callback(job.device.meter.before_pause.remove, finish_admission)
            while stream.waiting or not stream.ended:
                if layout.buffers > 1:
                    start_reads()
                admission = None
                while True:
                    yield from job.front.answer()
                    rows = stream.peek(BATCH_ROWS)
                    if len(reading) > 1 and rows.size >= long_admission and rows.size >= queues.room >= long_admission:
                        admission = aside.submit(queues.admit, rows)
                        break
                    stream.advance(admitted := rows.size and queues.admit(rows))
                    if not admitted or admitted < rows.size:
                        start_reads()
                        break
                if reading:
                    queue, run, wait = reading.popleft()
                    wait()
                    yield from queues.meet(queue, run)
                    if admission:
                        stream.advance(admission.result())
                    queues.reclaim()
                    job.iterations += 1

    def fits(self, problem: Problem) -> bool:
        return bool(self._layouts(problem))

    def tune(self, problem: Problem) -> Model:
        layout = self.layout(problem)
        size = layout.run_pages * problem.relation.page_bytes
        return self.options.model_copy(update={"disk_buffer": str(size), "read_ahead": layout.buffers > 1})

    def predict(self, problem: Problem) -> float:
        return self.rate(problem, self.layout(problem), queue_costs(problem))

    def prepare(self, problem: Problem) -> Prepared:
        clustered, layout = cluster(problem.relation), self.layout(problem)
        return Prepared(clustered, layout, cut(last_keys(clustered), layout.span))

    def layout(self, problem: Problem) -> Layout:
        layouts = self._layouts(problem)
        if len(layouts) == 1:
            return layouts[0]
        cpu = queue_costs(problem)
        return max(layouts, key=lambda layout: self.merit(problem, layout, cpu))

    def merit(self, problem: Problem, layout: Layout, cpu: CpuCosts) -> float:
        """What the choice of a layout maximizes."""
        return self.rate(problem, layout, cpu)

    def rate(self, problem: Problem, layout: Layout, cpu: CpuCosts, most_per_read: float = math.inf) -> float:
        """A tuple waits half a cycle on average, so a cycle serves twice as many tuples as can wait at once."""
        relation, (run_pages, span, buffers, sizes, pool_bytes) = problem.relation, layout
        size, reads = run_pages * relation.page_bytes, sizes.ranges * math.ceil(span / run_pages)
        tuples = min(sizes.capacity(pool_bytes) * 2 * sizes.ranges / (sizes.ranges + buffers) / reads, most_per_read)
        serving = cpu.probe * (1 + (span / run_pages - 1) / 2) + problem.workload.matches_per_tuple * cpu.output
        serving *= max(1, size / CACHE_SIZED_BYTES) ** 0.03
        aside = buffers > 1 and tuples >= LONG_ADMISSION and not problem.front_seconds
        work = self.steps * cpu.step + run_pages * cpu.page
        work += tuples * (cpu.admit * (1 - HIDDEN_SHARE * aside) + serving + problem.front_seconds)
        read = problem.reads.sequential(size, buffers * size) if buffers else 0.0
        return tuples / (max(read, work) + cpu.step / 2 if buffers > 1 else read + work)

    def _layouts(self, problem: Problem) -> list[Layout]:
        relation, budget = cluster(problem.relation).relation, problem.budget_bytes
        most = max(1, min(budget // relation.page_bytes, relation.pages))
        if self.options.disk_buffer:
            runs = {max(1, min(size_bytes(self.options.disk_buffer, budget) // relation.page_bytes, relation.pages))}
        else:
            runs = {min(round(1.15**step), most) for step in range(5 * most.bit_length() + 1)}
            runs |= {min(max(count * HUGE_PAGE_BYTES // 2 // relation.page_bytes, 1), most) for count in (1, 2, 4)}
        ahead = (False, True) if self.options.read_ahead == "auto" else (self.options.read_ahead,)
        layouts = (self._layout(problem, relation, run, 1 + spare) for run in sorted(runs) for spare in ahead)
        return [layout for layout in layouts if layout]

    def _layout(self, problem: Problem, relation: Relation, run_pages: int, buffers: int) -> Layout | None:
        budget, whole = problem.budget_bytes, relation.pages * relation.page_bytes
        span = run_pages * math.ceil(relation.pages / run_pages / max(budget // BUDGET_BYTES_PER_RANGE, 1))
        count = 1 if span >= relation.pages else math.ceil(relation.pages / max(span - 1, 1))
        sizes = Sizes.of(problem, count, run_pages)
        left = budget - sizes.fixed_bytes - RANGE_BYTES * count - self.own_bytes(problem)
        # Keys with many rows make more ranges; and the tree of fences may then gain a level.
        least = sizes.least_pool_bytes + (2 * RANGE_BYTES + QUEUE_BYTES) * most_ranges(relation.pages, span)
        if whole <= min(RESIDENT_SHARE * budget, left - least):
            return Layout(run_pages, span, 0, sizes, left - whole)
        left -= buffers * run_pages * relation.page_bytes
        return Layout(run_pages, span, buffers, sizes, left) if left >= least else None
