"""What the shared kernels cost on this CPU, for the algorithms' cost models."""

import math
import statistics
import time
from collections.abc import Callable
from timeit import timeit
from typing import NamedTuple

import numpy as np

from streamlab.harness.digest import Digest
from streamlab.harness.meters import Meter
from streamlab.semistream.join import OUTPUT_ROWS, Joined, Output, Problem
from streamlab.semistream.metered import MeteredStream
from streamlab.semistream.waiting import Waiting, capacity_within

MOST_TABLE_BYTES = 64 << 20
ROUNDS = 3
STEPS = 25
WAIT_SECONDS = 1e-4


class CpuCosts(NamedTuple):
    """In seconds."""

    step: float
    """The interpreter's share of one iteration."""
    admit: float
    """Of a tuple."""
    probe: float
    """With a relation row."""
    output: float
    """Of consuming a joined row."""
    page: float = 0.0
    """Of preparing a page that has just been read, however few tuples wait for it."""


def table_bytes(problem: Problem, share: float = 1) -> int:
    """About this share of the budget, so that similar budgets share one measurement.

    All sizes of a front cache share one too, or the difference between two would choose among them.
    """
    size = share * (problem.budget_bytes + problem.front_bytes)
    return int(min(2 ** round(math.log2(max(size, 1))), MOST_TABLE_BYTES))


def cpu_costs(problem: Problem, share: float = 1) -> CpuCosts:
    """Measured on the workload's own rows, with a hash table of about this share of the budget."""
    size = table_bytes(problem, share)
    name = f"cpu, {size} bytes, {problem.relation.file.parent.name}"
    return CpuCosts(*problem.calibrated(name, lambda: _measure(problem, size)))


def _measure(problem: Problem, size: int) -> CpuCosts:
    relation, meter, output, digest = problem.relation, Meter(), Output.allocate(), Digest()
    waiting = Waiting(problem, meter.budget, output, max(capacity_within(problem, size), 1))
    pages = np.fromfile(relation.file, np.uint8, max(16 << 20, relation.page_bytes))
    rows = max(1.0, relation.rows * len(pages) / (relation.pages * relation.page_bytes))

    def consume(batch: Joined) -> None:
        digest.add([batch.stream.keys, batch.stream.payloads, batch.relation])

    def admit() -> float:
        waiting.tuples.queue.drop(waiting.tuples.queue.state[-1])
        stream = MeteredStream(problem.workload.stream_source, meter)
        with meter.timing():
            start = meter.clock.now()
            admitted = waiting.admit(stream, waiting.capacity)
            return (meter.clock.now() - start) / max(admitted, 1)

    def step() -> None:
        waiting.admit(idle, 1)
        list(waiting.meet(no_rows))
        consume(output.joined(1, waiting.tuples.data, pages))
        list(waiting.expire(0))

    admit_seconds = min(admit() for _ in range(2))
    probe_seconds = _fastest(lambda: sum(1 for _ in waiting.meet(pages))) / rows
    random = np.random.default_rng(0)
    row_bytes = min(int(relation.total_bytes / max(relation.rows, 1)), relation.page_bytes)
    output.stream_lengths[:], output.relation_lengths[:] = int(problem.tuples.mean), row_bytes
    output.stream_starts[:] = random.integers(0, len(waiting.tuples.data) - int(problem.tuples.mean) + 1, OUTPUT_ROWS)
    output.relation_starts[:] = random.integers(0, len(pages) - row_bytes + 1, OUTPUT_ROWS)
    output_seconds = _fastest(lambda: consume(output.joined(OUTPUT_ROWS, waiting.tuples.data, pages))) / OUTPUT_ROWS
    idle, no_rows = MeteredStream(problem.workload.stream_source, meter), np.zeros(relation.page_bytes, np.uint8)
    return CpuCosts(after_waiting(step), admit_seconds, probe_seconds, output_seconds)


def after_waiting(step: Callable[[], object]) -> float:
    """The seconds of a step that follows a wait, as for a read. It is slower than in a tight loop."""
    times = []
    for _ in range(STEPS):
        time.sleep(WAIT_SECONDS)
        times.append(timeit(step, number=1))
    return statistics.median(times)


def _fastest(work: Callable[[], object]) -> float:
    return min(timeit(work, number=1) for _ in range(ROUNDS))
