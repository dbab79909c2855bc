"""RangeMesh: tuples wait in a queue per key range, and a cyclic scan visits the ranges that somebody waits for.

Ours. The queue per range is as in Chakraborty and Singh's partition-based join.

The relation is clustered by key, and the ranges' fence keys are in memory. The scan skips a range for which no tuple
waits. For a range with so few tuples that lookups are cheaper, it reads the range's part of the index and then only the
pages that they need, so under a slow stream it becomes index lookups. A tuple leaves when its range has been read, at
most one cycle after it came. A front cache of hot keys borrows memory from the queues as keys earn a place, and gives
it back as they lose it: on uniform keys it has none.

Memory: one disk buffer (two with read-ahead), 36 bytes a range, and each waiting tuple's key and payload.
Cost: a cycle reads the relation at most once, and serves twice as many tuples as can wait, besides the cache's hits.
"""

import dataclasses
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import cast

import numpy as np

from streamlab.semistream import hot
from streamlab.semistream.cached import SHARES, behind_cache, listing_seconds
from streamlab.semistream.costs import CpuCosts
from streamlab.semistream.front import FrontCache, scratch_bytes
from streamlab.semistream.join import OUTPUT_ROWS, Job, Joined, Problem
from streamlab.semistream.pieces import Pieces, Visit
from streamlab.semistream.pool import NONE
from streamlab.semistream.queue_costs import queue_costs
from streamlab.semistream.queues import Queues, room_per_tuple
from streamlab.semistream.ranged import Layout, RangedJoin, RangedOptions

QUOTA_PER_SECOND = 1.5e8
"""Tuples taken between two reads, per second that a read takes. This many keep a CPU busy several times as long, so
more would only make the cycle, and with it the latency, longer."""
LEAST_CACHE_SHARE = 1 / 64
USUAL_CACHE_SHARE = 0.07


class RangeMesh(RangedJoin):
    Options = RangedOptions
    steps = 1.5  # each visit also sizes the cache, and weighs lookups

    def own_bytes(self, problem: Problem) -> int:
        return scratch_bytes(problem)

    def join(self, job: Job) -> Iterator[Joined]:
        problem, layout = job.problem, job.prepared.layout
        front = FrontCache(job, room_per_tuple(problem), _quota(problem, layout))
        front.learning = layout.buffers > 0
        behind = dataclasses.replace(job, stream=front, front=front)
        yield from super().join(behind)
        job.iterations = behind.iterations

    def visits(self, job: Job, queues: Queues, pieces: Pieces) -> Iterator[Visit | None]:
        front, problem = cast(FrontCache, job.front), job.problem
        lookups, gap = _most_lookups(problem, job.prepared.layout), _gap(problem)
        least, most = int(LEAST_CACHE_SHARE * problem.budget_bytes), min(queues.lendable_bytes, hot.MOST_BYTES // 2)
        position = cycles = sweeps = 0
        while True:
            if (memory := queues.lend(front.wanted_bytes(least, most, front.sweeps > sweeps))) is not None:
                front.move_to(memory)
            sweeps = front.sweeps
            if (number := queues.next_waiting(position)) == NONE:
                yield None
                continue
            cycles += number < position
            position, front.cycles = number + 1, cycles
            queue, (first, stop) = queues.detach(number), job.prepared.ranges.pages[number].tolist()
            keys = queues.few_keys(queue, lookups) if lookups else None
            if keys is not None and (lasts := pieces.last_keys(first, stop)) is not None:
                yield Visit(queue, _stretches(first, lasts, keys, gap), ahead=False)
            else:
                yield Visit(queue, [[first, stop]])

    def merit(self, problem: Problem, layout: Layout, cpu: CpuCosts) -> float:
        """With a small cache at work, since it takes no sample that would tell."""
        costed = dataclasses.replace(problem, front_seconds=listing_seconds(problem))
        lent = min(int(USUAL_CACHE_SHARE * problem.budget_bytes), layout.pool_bytes // 2)
        return self.rate(costed, layout._replace(pool_bytes=layout.pool_bytes - lent), cpu)

    def predict(self, problem: Problem) -> float:
        """With the best size of cache, which is the one that its rule for a place tends to."""
        layout, cpu, rates = self.layout(problem), queue_costs(problem), []
        for share in SHARES if layout.buffers else [0]:
            size = int(share * layout.pool_bytes)
            costed, missed = behind_cache(problem, size)
            rest = layout._replace(pool_bytes=layout.pool_bytes - size)
            rates.append(self.rate(costed, rest, cpu, missed * _quota(problem, layout)) / missed)
        return max(rates)


def _quota(problem: Problem, layout: Layout) -> int:
    seconds = problem.reads.sequential(layout.run_pages * problem.relation.page_bytes)
    return max(int(QUOTA_PER_SECOND * seconds), OUTPUT_ROWS)


def _most_lookups(problem: Problem, layout: Layout) -> int:
    """How many pages can be read one by one, after the index, in less time than a whole range."""
    whole = layout.span / layout.run_pages * problem.reads.sequential(layout.run_pages * problem.relation.page_bytes)
    return max(int(whole / problem.reads.random_seconds) - 1, 0) if layout.buffers else 0


def _gap(problem: Problem) -> int:
    """The pages that take as long to read past as to seek over."""
    size, reads = problem.relation.page_bytes, problem.reads
    page_seconds = (reads.sequential(64 * size) - reads.sequential(size)) / 63
    return int(reads.random_seconds / max(page_seconds, reads.random_seconds / 1000))


def _stretches(first: int, lasts: np.ndarray, keys: np.ndarray, gap: int) -> list[list[int]]:
    """The pages that may hold the keys, with gaps of up to `gap` pages closed. A page's last key may go on.

    >>> _stretches(100, np.arange(10, 100, 10), np.array([85, 20, 5, 999]), 2)
    [[100, 103], [108, 109]]
    """
    stretches: list[list[int]] = []
    for key in sorted(keys.tolist()):
        start, stop = (first + search(lasts.data, key, hi=len(lasts) - 1) for search in (bisect_left, bisect_right))
        if stretches and start <= stretches[-1][1] + gap:
            start = stretches.pop()[0]
        stretches.append([start, stop + 1])
    return stretches
