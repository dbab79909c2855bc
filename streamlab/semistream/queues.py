"""Stream tuples that wait in a queue per key range, and leave as soon as their range has been read.

    admit      a search of the fence keys and a copy, per tuple
    detach     sets a range's queue aside for a visit; later tuples wait for the next one
    meet       serves a detached queue with some consecutive pages; tuples that need later pages stay
    reclaim    after each meeting, gives its room to new tuples

The queues lie in a `pool`, and `serving` joins them with pages. One thread may admit while another meets: the chunks
that a meeting frees are kept apart until `reclaim`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamlab.kernels.keytree import words_for
from streamlab.semistream import pool, serving
from streamlab.semistream.join import OUTPUT_ROWS, Job, Joined, Problem, Run
from streamlab.semistream.pool import (
    FREE_COUNT,
    FRESH,
    HELD_BACK,
    NEXT,
    NONE,
    STAGE_END,
    STAGE_USED,
    STAGED,
    STATE_WORDS,
    Pool,
)
from streamlab.semistream.serving import Stage
from streamlab.storage.rows import KEY_BYTES, VARIABLE, Rows

SPARE_QUEUES = 8
"""Beyond one a range: those that are detached, and one for the tuples that a visit's next pages will serve."""
QUEUE_BYTES = 20
LINK_BYTES = 4
MOST_POOL_BYTES = 1 << 34
SEARCHED_AT_ONCE = 256


def header_bytes(problem: Problem) -> int:
    return KEY_BYTES + 4 * (problem.tuples.width == VARIABLE) + (problem.left and problem.relation.form.hashed)


def room_per_tuple(problem: Problem) -> float:
    """Averaged over a cycle, of which a tuple waits half."""
    return (header_bytes(problem) + problem.tuples.mean) / 2


class Sizes(NamedTuple):
    """How the queues spend memory."""

    header: int
    record: float
    longest: int
    chunk: int
    batch: int
    ranges: int
    run_pages: int

    @classmethod
    def of(cls, problem: Problem, ranges: int, run_pages: int) -> "Sizes":
        shape, budget, header = problem.tuples, problem.budget_bytes, header_bytes(problem)
        record = header + shape.mean
        chunk = 1 << min(max((budget // (64 * ranges)).bit_length() - 1, 6), 12)
        batch = int(min(max(budget / 50 / (record + 24), 16), OUTPUT_ROWS))
        return cls(header, record, header + shape.longest, chunk, batch, ranges, run_pages)

    @property
    def stage_bytes(self) -> int:
        return max(int(self.batch * self.record), self.longest) + self.chunk

    @property
    def searched(self) -> int:
        """The words that an admission works in."""
        return min(self.batch, SEARCHED_AT_ONCE)

    @property
    def fixed_bytes(self) -> int:
        words = 3 * self.batch + self.searched + words_for(self.run_pages) + words_for(self.ranges) + 2 * STATE_WORDS
        return self.stage_bytes + 8 * words + QUEUE_BYTES * (self.ranges + SPARE_QUEUES)

    @property
    def least_pool_bytes(self) -> int:
        return (self.longest // self.chunk + 3) * (self.chunk + LINK_BYTES)

    def capacity(self, pool_bytes: float) -> float:
        """How many tuples wait in a full pool."""
        usable = pool_bytes * self.chunk / (self.chunk + LINK_BYTES)
        return max(usable - self.ranges * self.chunk / 2, usable * min(self.record / self.chunk, 1)) / self.record


class Queues:
    """Takes all that is left of the budget."""

    def __init__(self, job: Job, sizes: Sizes, fences: np.ndarray) -> None:
        zeros, count = job.budget.zeros, len(fences) + SPARE_QUEUES
        words = (zeros(size, np.int64) for size in (sizes.batch, sizes.batch, sizes.batch, words_for(sizes.run_pages)))
        self.stage = Stage(zeros(sizes.stage_bytes, np.uint8), *words)
        by_queue = zeros(count, np.int32), zeros(count, np.int64), zeros(count, np.int64)
        tree, state = zeros(words_for(len(fences)), np.int64), zeros(STATE_WORDS, np.int64)
        self._places, meeting_state = zeros(sizes.searched, np.int64), zeros(STATE_WORDS, np.int64)
        pool.plant(tree, fences)
        chunks = min(job.budget.free_bytes, MOST_POOL_BYTES) // (sizes.chunk + LINK_BYTES)
        memory = job.budget.buffer(chunks * sizes.chunk), zeros(chunks, np.int32)
        shape = sizes.chunk.bit_length() - 1, sizes.header, job.problem.tuples.width
        self.pool = Pool(*memory, *by_queue, tree, state, len(fences), *shape)
        self._meeting = self.pool._replace(state=meeting_state)
        self.pool.heads[:] = NONE
        self.sizes, self._job, self._detached = sizes, job, 0
        self.lent_bytes = 0
        pool.clear_below(self.pool, 0)

    def admit(self, rows: Rows) -> int:
        """As many as there is room for. Gives their number."""
        return pool.admit(self.pool, rows, self._places)

    @property
    def room(self) -> int:
        """For how many typical tuples, not counting the queues' last chunks."""
        return int((self.pool.state[FREE_COUNT] - self.pool.state[HELD_BACK]) * self.sizes.chunk / self.sizes.record)

    def next_waiting(self, first: int) -> int:
        """The first range from `first` on, cyclically, for which a tuple waits; or NONE."""
        return pool.next_waiting(self.pool.heads, self.pool.ranges, first)

    def oldest_waiting(self) -> int:
        """The range of the tuple that has waited longest, or NONE."""
        since = self.pool.since[: self.pool.ranges]
        oldest = int(since.argmin())  # serial numbers count up towards 0, which marks an empty queue
        return oldest if since[oldest] else NONE

    def detach(self, number: int) -> int:
        """Gives the queue that now holds the range's tuples."""
        self._detached = (self._detached + 1) % (SPARE_QUEUES - 1)
        queue = self.pool.ranges + 1 + self._detached
        pool.move(self.pool.heads, self.pool.tails, self.pool.since, number, queue)
        return queue

    def is_empty(self, queue: int) -> bool:
        return bool(self.pool.heads[queue] == NONE)

    def few_keys(self, queue: int, most: int) -> np.ndarray | None:
        """The keys of a queue, unless it has more than `most`. They are valid until the next call of any method."""
        keys = self.stage.keys[:most]
        count = pool.list_keys(self.pool, queue, keys)
        return None if count == NONE else keys[:count]

    def meet(self, queue: int, run: Run) -> Iterator[Joined]:
        """Serve and retire the tuples whose rows end in these pages, or all if they close the visit."""
        job, state = self._job, self._meeting.state
        form, left, more = job.problem.relation.form, job.problem.left, True
        state[STAGE_USED] = state[STAGE_END] = state[STAGED] = state[NEXT] = 0
        while more:
            count, served, more = serving.meet(
                self._meeting, self.stage, queue, run.pages, form, left, run.closes, job.output
            )
            if state[FRESH]:
                job.front.learn(self.stage.keys[: state[STAGED]], run)
            if count:
                yield job.output.joined(count, self.stage.data, run.pages)
            job.stream.retire(served)

    def reclaim(self) -> None:
        pool.hand_over(self.pool.links, self._meeting.state, self.pool.state)

    @property
    def lendable_bytes(self) -> int:
        size = len(self.pool.data)
        return max(min(size // 2, size - self.sizes.least_pool_bytes), 0) & -self.sizes.chunk

    def lend(self, size: int) -> np.ndarray | None:
        """The pool's first `size` bytes, in place of those lent before. None if that is no change, or must wait."""
        state, shift = self.pool.state, self.pool.shift
        chunks = -(-size >> shift)
        wanted = chunks - (self.lent_bytes >> shift)
        state[HELD_BACK] = max(wanted, 0)
        if not wanted or state[FREE_COUNT] < wanted:
            return None
        pool.clear_below(self.pool, chunks)
        self.lent_bytes, state[HELD_BACK] = chunks << shift, 0
        return self.pool.data[: self.lent_bytes]
