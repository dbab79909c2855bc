"""Any join with a front cache of a fixed size, and the cost model of a front cache.

    class MyCachedJoin(Cached):
        inner = MyJoin

        class Options(MyJoin.Options, CacheOptions):
            pass

The join behind the cache gets the rest of the memory and the relation in key order, so that all the rows of a key can
be copied from the pages that it has just read.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar, Literal, NamedTuple, cast

import numpy as np

from streamlab.harness.fields import Model, Size
from streamlab.semistream import hot
from streamlab.semistream.costs import cpu_costs
from streamlab.semistream.front import FrontCache, listed_at_once, scratch_bytes
from streamlab.semistream.join import OUTPUT_ROWS, Job, Join, Joined, Problem
from streamlab.semistream.skew import skew
from streamlab.semistream.waiting import capacity_within
from streamlab.storage.clustered import cluster
from streamlab.storage.relation import Relation
from streamlab.units import size_bytes

SHARES = (0, 0.02, 0.04, 0.07, 0.1, 0.14, 0.2, 0.27, 0.35, 0.5)
TIMED_SHARE = 1 / 8
"""A hit is priced in a table of this share of the memory, since a larger one misses the CPU's cache more often."""
FILL = 0.85
"""The share of a cache that holds the right keys, since keys near the margin come and go."""
QUOTA_PER_SECOND = 4e8
"""Tuples answered between two reads, per second that a read takes: far more than a CPU serves meanwhile."""


class CacheOptions(Model):
    cache: Size | Literal[0] | None = None
    """The front cache: a size, or a share of the memory. Left out, the cost model chooses from a stream sample."""


class Prepared(NamedTuple):
    relation: Relation
    inner: Any
    seconds: float
    problem: Problem  # of the join behind the cache


def behind_cache(problem: Problem, size: float, learns_absent: bool = True) -> tuple[Problem, float]:
    """For cost models: the problem with the CPU time of a cache of `size`, and the share of tuples that miss it."""
    if not size:
        return problem, 1.0
    (keys, shares), matches = skew(problem), problem.workload.matches_per_tuple
    cpu = cpu_costs(problem, TIMED_SHARE)
    known = 1.0 if learns_absent else min(max(matches, 1e-6), 1.0)
    missed = max(1 - known * float(np.interp(FILL * size / hot.entry_bytes(problem) / known, keys, shares)), 1e-6)
    rows = (1 - missed) * matches / missed  # that it outputs for each miss
    interpreter = max(listing_seconds(problem), rows * cpu.step / OUTPUT_ROWS)  # whichever list fills first
    return dataclasses.replace(problem, front_seconds=cpu.probe / missed + rows * cpu.output + interpreter), missed


def listing_seconds(problem: Problem) -> float:
    """The interpreter's time for each tuple that misses a cache: a list of them takes a step of its own."""
    return cpu_costs(problem, TIMED_SHARE).step / listed_at_once(problem)


class Cached(Join):
    inner: ClassVar[type[Join]]
    learns_absent: ClassVar[bool] = False
    """Whether the join tells the cache of all its waiting tuples. Otherwise the cache sees only those that match."""

    def tuple_bytes(self, problem: Problem) -> float:
        """The room that a tuple takes in the join, averaged over a cycle. Unless overridden, as in MESHJOIN."""
        return (1 << 30) / capacity_within(problem, 1 << 30)

    def fits(self, problem: Problem) -> bool:
        behind = self._behind(problem, self._size(problem))
        return behind.budget_bytes > 0 and self._inner().fits(behind)

    def tune(self, problem: Problem) -> Model:
        sizes = [int(share * problem.budget_bytes) for share in SHARES]
        tuned, inner = [], self._inner()
        for size in sizes if self.options.cache is None else [self._size(problem)]:
            behind = self._behind(behind_cache(problem, size, self.learns_absent)[0], size)
            if behind.budget_bytes > 0 and inner.fits(behind):
                choices = dict(inner.tune(behind)) | {"cache": str(size) if size else 0}
                tuned.append(type(self)(self.options.model_copy(update=choices)))
        return cast(Model, max(tuned, key=lambda join: join.predict(problem) or 0).options)

    def predict(self, problem: Problem) -> float | None:
        size = self._size(problem)
        costed, missed = behind_cache(problem, size, self.learns_absent)
        rate = self._inner().predict(self._behind(costed, size))
        return rate and rate / missed

    def prepare(self, problem: Problem) -> Prepared:
        behind = self._behind(problem, self._size(problem))
        return Prepared(behind.relation, self._inner().prepare(behind), cluster(problem.relation).seconds, behind)

    def join(self, job: Job) -> Iterator[Joined]:
        size, problem = self._size(job.problem), job.problem
        behind = dataclasses.replace(job, problem=job.prepared.problem, prepared=job.prepared.inner)
        if not size:
            yield from self._inner().join(behind)
        else:
            quota = max(int(QUOTA_PER_SECOND * problem.reads.sequential(problem.budget_bytes / 8)), 4 * OUTPUT_ROWS)
            front = FrontCache(job, self.tuple_bytes(problem), quota)
            front.move_to(job.budget.buffer(size))
            behind.stream = behind.front = front
            for batch in self._inner().join(behind):
                if behind.run and not front.gave(batch):
                    front.learn(batch.stream.keys, behind.run, pairs=True)
                yield batch
                yield from front.answer_unasked()
        job.iterations = behind.iterations

    def _inner(self) -> Join:
        names = self.inner.Options.model_fields
        return self.inner(self.inner.Options.model_construct(**{name: getattr(self.options, name) for name in names}))

    def _size(self, problem: Problem) -> int:
        return min(size_bytes(self.options.cache or "0", problem.budget_bytes), hot.MOST_BYTES - 1)

    @staticmethod
    def _behind(problem: Problem, size: int) -> Problem:
        taken = size and size + scratch_bytes(problem)
        workload = problem.workload._replace(relation=cluster(problem.relation).relation)
        return dataclasses.replace(
            problem, workload=workload, budget_bytes=problem.budget_bytes - taken, front_bytes=taken
        )
