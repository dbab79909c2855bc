"""What the range queues' kernels cost on this CPU, for the cost models."""

import dataclasses
import time

import numpy as np

from streamlab.harness.digest import Digest
from streamlab.harness.meters import Meter
from streamlab.semistream.costs import CpuCosts, after_waiting, table_bytes
from streamlab.semistream.join import OUTPUT_ROWS, Job, Output, Problem, Run
from streamlab.semistream.metered import MeteredStream
from streamlab.semistream.queues import SPARE_QUEUES, Queues, Sizes
from streamlab.storage.clustered import cluster
from streamlab.storage.devices import open_device
from streamlab.storage.ranges import cut, last_keys

RUN_BYTES = 1 << 20
MOST_RUNS = 48
LEAST_POOL_BYTES = 16 << 20


def queue_costs(problem: Problem) -> CpuCosts:
    """Measured on the workload's own rows. `probe` is the time to find and list the rows of one waiting tuple."""
    size = max(table_bytes(problem), LEAST_POOL_BYTES)

    def measure() -> CpuCosts:
        rounds = [_measure(dataclasses.replace(problem, budget_bytes=size)) for _ in range(2)]
        return CpuCosts(*map(min, *rounds))

    return CpuCosts(*problem.calibrated(f"cpu of queues, {size} bytes, {problem.relation.file.parent.name}", measure))


def _measure(problem: Problem) -> CpuCosts:
    clustered, meter, digest = cluster(problem.relation), Meter(), Digest()
    relation, size = clustered.relation, problem.relation.page_bytes
    ranges = cut(last_keys(clustered), max(RUN_BYTES // size, 2))
    extents = ranges.pages[:MOST_RUNS].tolist()
    sizes = Sizes.of(problem, len(ranges.fences), max(stop - first for first, stop in extents))
    meter.budget.limit_bytes = problem.budget_bytes + 2 * (sizes.fixed_bytes + sizes.least_pool_bytes)
    pages = np.fromfile(relation.file, np.uint8, extents[-1][1] * size)
    stream = MeteredStream(problem.workload.stream_source, meter, 2 * relation.rows + 1)
    with open_device("cached", meter) as device, meter.timing():
        job = Job(problem, stream, device, meter.budget, Output.allocate(), None)
        queues, admitting = Queues(job, sizes, ranges.fences), 0.0
        queues.pool.data[:] = 0
        while (rows := stream.peek(OUTPUT_ROWS)).size:
            start = time.perf_counter()
            stream.advance(admitted := queues.admit(rows))
            admitting += time.perf_counter() - start
            if admitted < rows.size:
                break
        start, nobody = time.perf_counter(), queues.pool.ranges + SPARE_QUEUES - 1
        for first, stop in extents:
            list(queues.meet(nobody, Run(pages[first * size : stop * size], True, True)))
        indexing = time.perf_counter() - start
        start, consuming = time.perf_counter(), 0.0
        for number, (first, stop) in enumerate(extents):
            for batch in queues.meet(queues.detach(number), Run(pages[first * size : stop * size], True, True)):
                consuming -= time.perf_counter()
                digest.add([batch.stream.keys, batch.stream.payloads, batch.relation])
                consuming += time.perf_counter()
            queues.reclaim()
        serving, served, output = time.perf_counter() - start - consuming, stream.retired, digest.rows

        def step() -> None:
            queues.admit(stream.peek(0))
            queues.next_waiting(0)
            list(queues.meet(queues.detach(0), Run(pages[:size], True, True)))
            queues.reclaim()
            batch = job.output.joined(0, pages, pages)
            digest.add([batch.stream.keys, batch.stream.payloads, batch.relation])

        step_seconds = after_waiting(step)
    admit, probe = admitting / max(stream.taken, 1), serving / max(served, 1)
    return CpuCosts(step_seconds, admit, probe, consuming / max(output, 1), indexing / extents[-1][1])
