"""The options and the cost model that MESHJOIN and its partitioned variant share.

A disk buffer of b pages is cut into l partitions of p = b // l (l = 1 for MESHJOIN). A scan of the N pages is
C = ceil(N / p) reads, and a tuple stays for C - l + 1 of them. What the buffers and their index leave of the budget
holds w * (C - l + 1) waiting tuples. An iteration takes read(p) + cpu(p, w), or with read-ahead the larger of the two
plus the handover, and the service rate is w over that. Tuning tries buffers from one page up, in steps of about 10%.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from streamlab.harness.fields import Model, Number, Size
from streamlab.harness.meters import HUGE_PAGE_BYTES, Budget
from streamlab.semistream.costs import CpuCosts, cpu_costs
from streamlab.semistream.join import Join, Problem
from streamlab.semistream.waiting import capacity_within
from streamlab.units import size_bytes


class MeshOptions(Model):
    disk_buffer: Size | None = None
    """The b pages of the relation in memory: a size, or a share of the memory. Left out, the cost model chooses."""
    tuples_per_iteration: Number | None = Field(None, gt=0)
    """w, which may be a fraction. Left out, the waiting tuples get all the memory that is left."""
    read_ahead: bool | Literal["auto"] = False
    """Read the next pages in the background, into a spare buffer that is paid for from the budget. With `auto`,
    the cost model chooses."""


class Mesh(NamedTuple):
    """How the budget is spent."""

    run_pages: int  # p
    partitions: int  # l
    stay: int  # in iterations
    capacity: int  # of waiting tuples


class Schedule:
    """How many tuples enter and leave in each iteration."""

    BYTES_PER_ITERATION = 4

    def __init__(self, mesh: Mesh, budget: Budget) -> None:
        self._mesh, self._turn = mesh, 0
        self._admitted = budget.zeros(mesh.stay, np.uint32)

    def quota(self) -> int:
        """w on average, and exactly the capacity over any one stay."""
        _, _, stay, capacity = self._mesh
        return (self._turn + 1) * capacity // stay - self._turn * capacity // stay

    def advance(self, admitted: int) -> int:
        """End an iteration. Gives the number of tuples whose stay ends with it."""
        self._admitted[self._turn] = admitted
        self._turn = (self._turn + 1) % self._mesh.stay
        return int(self._admitted[self._turn])


class CyclicJoin(Join):
    options: MeshOptions

    @property
    @abstractmethod
    def partitions(self) -> int: ...

    @property
    def read_ahead(self) -> bool:
        return self.options.read_ahead is True

    def index_bytes(self, problem: Problem, ring_pages: int) -> int:
        return 0

    def index_seconds(self, cpu: CpuCosts, rows: float, tuples: float) -> float:
        return 0.0

    def mesh(self, problem: Problem, run_pages: int | None = None) -> Mesh:
        """For partitions of `run_pages`, or else for the `disk_buffer`. It holds no tuple if it does not fit."""
        relation = problem.relation
        if run_pages is None:
            assert self.options.disk_buffer
            pages = size_bytes(self.options.disk_buffer, problem.budget_bytes) // relation.page_bytes
            run_pages = max(1, min(pages, relation.pages) // self.partitions)
        runs = -(-relation.pages // run_pages)
        partitions = min(self.partitions, runs)
        ring_pages = (partitions + self.read_ahead) * run_pages
        buffers = ring_pages * relation.page_bytes + (self.index_bytes(problem, ring_pages) if partitions > 1 else 0)
        stay = runs - partitions + 1
        capacity = capacity_within(problem, problem.budget_bytes - buffers - stay * Schedule.BYTES_PER_ITERATION)
        if self.options.tuples_per_iteration:
            capacity = min(capacity, max(1, round(self.options.tuples_per_iteration * stay)))
        return Mesh(run_pages, partitions, stay, capacity)

    def fits(self, problem: Problem) -> bool:
        return any(True for _ in self._candidates(problem))

    def tune(self, problem: Problem) -> MeshOptions:
        if self.options.read_ahead == "auto":
            both = (type(self)(self.options.model_copy(update={"read_ahead": ahead})) for ahead in (False, True))
            tuned = [type(self)(join.tune(problem)) for join in both if join.fits(problem)]
            return max(tuned, key=lambda join: join.predict(problem)).options
        cpu = cpu_costs(problem)
        best = max(self._candidates(problem), key=lambda mesh: self._rate(problem, mesh, cpu))
        size = best.run_pages * self.partitions * problem.relation.page_bytes
        return self.options.model_copy(
            update={"disk_buffer": str(size), "tuples_per_iteration": best.capacity / best.stay}
        )

    def predict(self, problem: Problem) -> float:
        return self._rate(problem, self.mesh(problem), cpu_costs(problem))

    def _candidates(self, problem: Problem) -> Iterator[Mesh]:
        relation, wanted = problem.relation, self.options.tuples_per_iteration
        if self.options.disk_buffer:
            enough = size_bytes(self.options.disk_buffer, problem.budget_bytes) // relation.page_bytes
            meshes = [self.mesh(problem)] if enough >= min(self.partitions, relation.pages) else []
        else:
            most = max(1, min(problem.budget_bytes // relation.page_bytes, relation.pages) // self.partitions)
            sizes = {min(round(1.1**step), most) for step in range(8 * most.bit_length() + 1)}
            huge_run = HUGE_PAGE_BYTES / relation.page_bytes / (self.partitions + self.read_ahead)
            sizes |= {min(math.ceil(count * huge_run), most) for count in range(1, 9)}  # rings of whole huge pages
            meshes = [self.mesh(problem, size) for size in sorted(sizes)]
        return (mesh for mesh in meshes if mesh.capacity >= max(1, round((wanted or 0) * mesh.stay)))

    def _rate(self, problem: Problem, mesh: Mesh, cpu: CpuCosts) -> float:
        relation = problem.relation
        runs = mesh.stay + mesh.partitions - 1
        rows, tuples = relation.rows / runs, mesh.capacity / mesh.stay
        ring_bytes = (mesh.partitions + self.read_ahead) * mesh.run_pages * relation.page_bytes
        run_bytes = relation.pages * relation.page_bytes / runs
        read = problem.reads.sequential(run_bytes, ring_bytes)
        work = cpu.step + rows * cpu.probe + tuples * (cpu.admit + problem.workload.matches_per_tuple * cpu.output)
        work += tuples * problem.front_seconds
        if mesh.partitions > 1:
            work += self.index_seconds(cpu, rows, tuples)
        if not self.read_ahead:
            return tuples / (read + work)
        if ring_bytes > HUGE_PAGE_BYTES:  # the ring's end lies in small pages, whose slower reads the join waits for
            work += max(read - problem.reads.sequential(run_bytes), 0)
        return tuples / (max(read, work) + cpu.step / 2)
