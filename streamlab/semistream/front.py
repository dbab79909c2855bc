"""A cache of hot keys in front of any join: it answers the tuples that it can, and is the stream of the rest.

The join behind it needs no change. It gets more out of the cache if it calls `yield from job.front.answer()` before
each `peek`; otherwise the cache answers whenever the join yields, and tuples that are asked for in between pass it by.
The cache learns from the pages in `job.run`, which `job.scan` and `CyclicScan` set.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from streamlab.kernels.spans import Spans
from streamlab.semistream import hot
from streamlab.semistream.hot import ADDED, ENTRIES, MISSES, REFUSED, STATE_WORDS, USED, Hot
from streamlab.semistream.join import OUTPUT_ROWS, Front, Job, Joined, Problem, Run
from streamlab.semistream.stream import Stream
from streamlab.storage.rows import Rows

MOST_WARM_UP_CYCLES = 4
SETTLED = 0.3
"""The cache is warm after a cycle that added no more than this share of its keys."""
IDLE_SHARE = 1 / 8
"""A cache that is still empty after a cycle counts keys at only this share of the reads, at no fixed places."""
GOLDEN_RATIO = 1.618033988749895


def scratch_bytes(problem: Problem) -> int:
    """What a cache keeps beside its entries."""
    return 48 * _most_misses(problem) + 16 * _split_at_once(problem) + 2 * _counters(problem) + 8 * STATE_WORDS


def listed_at_once(problem: Problem) -> int:
    """The misses after which it stops answering, and the join takes them."""
    return _most_misses(problem) - _split_at_once(problem)


def _most_misses(problem: Problem) -> int:
    return min(max(problem.budget_bytes // 4000, 16), OUTPUT_ROWS)


def _split_at_once(problem: Problem) -> int:
    return min(_most_misses(problem) // 2, 256)


def _counters(problem: Problem) -> int:
    return min(max(problem.budget_bytes // 512, 64), 1 << 18)


class FrontCache(Front, Stream):
    """`tuple_bytes` is the room that a tuple takes in the join, averaged over a cycle. After `quota` tuples with no
    retirement by the join, it gets a turn, so that a stream of hits cannot starve the tuples that wait."""

    def __init__(self, job: Job, tuple_bytes: float, quota: int) -> None:
        super().__init__()
        problem, zeros = job.problem, job.budget.zeros
        self._stream, self._output, self._form, self._left = job.stream, job.output, problem.relation.form, problem.left
        self._tuple_bytes, self._quota = tuple_bytes, quota
        self._entry_bytes, self._rows_per_key = hot.entry_bytes(problem), hot.rows_per_key(problem)
        self._counts, self._state = zeros(_counters(problem), np.uint16), zeros(STATE_WORDS, np.int64)
        # Two lists of misses take turns, since the join may still be using those that it took last.
        self._lists = zeros(6 * _most_misses(problem), np.int64).reshape(2, 3, -1)
        self._scratch = zeros(2 * _split_at_once(problem), np.int64).reshape(2, -1)
        self._misses = Rows.concatenate([])
        self._next_miss = self._missed = self._since_turn = self._taken_at_sweep = self._retired_at_cycle = 0
        self._dry = self._asked = self._peeked = False
        self._run: Run | None = None
        self._price, self._settled, self._cycles = 1.0, False, 0
        self.size = self.sweeps = 0
        self.learning, self._counting, self._phase = True, True, 0.0
        self.move_to(np.empty(0, np.uint8))

    @property
    def ended(self) -> bool:
        return self._stream.ended and self._next_miss == self._missed

    def peek(self, count: int) -> Rows:
        self._peeked = True
        if self._next_miss < self._missed or self._dry:
            self._dry = False
            return self._misses.take(slice(self._next_miss, min(self._next_miss + count, self._missed)))
        return self._stream.peek(count)

    def _move_on(self, count: int) -> None:
        if self._next_miss < self._missed:
            self._next_miss += count
        else:
            self._stream.advance(count)
            self._since_turn += count
        self._peeked = False

    def retire(self, count: int) -> None:
        super().retire(count)
        self._stream.retire(count)
        self._since_turn = 0

    def gave(self, batch: Joined) -> bool:
        return batch.relation.data is self._hot.entries

    def answer(self) -> Iterator[Joined]:
        self._asked = True
        return self._answer()

    def answer_unasked(self) -> Iterable[Joined]:
        """For a join that never calls `answer`, unless it is between a `peek` and its `advance`."""
        return () if self._asked or self._peeked else self._answer()

    def _answer(self) -> Iterator[Joined]:
        stream, state, self._dry = self._stream, self._state, False
        if self.cycles is None and self.retired - self._retired_at_cycle >= max(self.most_waiting, 1):
            self._end_cycle()
        while self.cycles is not None and self._cycles < self.cycles:
            self._end_cycle()
        stream.warming, stream.cycles = self.warming or not self._settled, self._cycles
        while self._next_miss == self._missed:
            if self._since_turn >= self._quota:
                self._dry, self._since_turn = True, 0
                return
            if not state[ENTRIES]:
                return
            rows = stream.peek(min(4 * OUTPUT_ROWS, self._quota - self._since_turn))
            self._dry = not rows.size
            if self._dry:
                return
            if self._missed:
                self._lists = self._lists[::-1]
            keys, starts, lengths = self._lists[0]
            self._misses = Rows(keys, Spans(rows.payloads.data, starts, lengths))
            state[MISSES] = done = 0
            more = True
            while more:
                count, done, more = hot.answer(
                    self._hot, rows, done, self._form, self._left, self._misses, self._scratch, self._output
                )
                if count:
                    yield self._output.joined(count, rows.payloads.data, self._hot.entries)
            self._next_miss, self._missed = 0, int(state[MISSES])
            self._since_turn += done
            stream.advance(done)
            stream.retire(done - self._missed)

    def learn(self, keys: np.ndarray, run: Run, pairs: bool = False) -> None:
        if run is not self._run:
            self._run, self._phase = run, (self._phase + GOLDEN_RATIO) % 1
            idle = self._cycles and not self._state[ENTRIES] and not self._state[REFUSED]
            self._counting = self.learning and (not idle or self._phase < IDLE_SHARE)
            if self._counting:
                self._counts[:] = 0
        if not self._counting:
            return
        tuple_bytes = self._tuple_bytes / self._price
        step = int(hot.tuples_to_earn(self._entry_bytes, tuple_bytes) * (self._rows_per_key if pairs else 1))
        hot.learn(self._hot, self._counts, keys, run, self._form, min(step, 1 << 15), tuple_bytes, pairs)

    def move_to(self, memory: np.ndarray) -> None:
        """Use this memory from now on. It must start where the last did, and be no less than `wanted_bytes` gave."""
        if len(memory) > self.size:
            self._state[REFUSED] = 0
        self._hot, self.size = Hot.within(memory, self._entry_bytes, self._state), len(memory)
        hot.sweep(self._hot, 0.0)

    def wanted_bytes(self, least: int, most: int, may_shrink: bool) -> int:
        """A size with room to grow: the present one, unless that is nearly full or largely empty."""
        state = self._state
        if state[REFUSED] or self._hot.share_used > 0.95:
            return max(self.size, min(max(int(1.25 * self.size), least, int(2 * state[REFUSED])), most))
        if may_shrink and (share := self._hot.share_used) < 0.7:
            return min(max(int(self.size * share / 0.85), least), self.size) if share else 0
        return self.size

    def _end_cycle(self) -> None:
        state, seen = self._state, self._stream.taken - self._taken_at_sweep
        self._cycles, self._retired_at_cycle = self._cycles + 1, self.retired
        self._settled |= bool(state[ADDED] <= SETTLED * state[ENTRIES]) or self._cycles >= MOST_WARM_UP_CYCLES
        if seen * self._tuple_bytes < state[USED] / 2:  # a slow stream's cycles are too short to judge a key by
            return
        self._price = min(1.25 * self._price, 1e3) if state[REFUSED] and self.size else max(self._price / 1.1, 1.0)
        hot.sweep(self._hot, self._tuple_bytes / self._price)
        state[ADDED] = state[REFUSED] = 0
        self._taken_at_sweep = self._stream.taken
        self.sweeps += 1
