"""A plan's joins, each with its file and its part of the one budget. All of this is set-up, off the clock.

Every join and every change buffer first gets the least that it can work in. Change buffers share `change_buffer` of
the rest by the size of their files. The joins run in turn, and one that scans S bytes for tuples of w bytes, f of them
for each of the stream's, takes a time proportional to S w f / memory. The sum is least when each has memory in
proportion to the square root of S w f.
"""

import bisect
import dataclasses
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streamlab.harness.cache import cached
from streamlab.harness.meters import Budget
from streamlab.kernels.spans import Spans
from streamlab.semistream.join import MOST_BUDGET_BYTES, Join, Output, Problem
from streamlab.semistream.workload import BATCH_ROWS, Source
from streamlab.semistream.workload import Built as JoinBuilt
from streamlab.storage.calibration import ReadCosts, measure_reads
from streamlab.storage.devices import DeviceName
from streamlab.storage.relation import Relation
from streamlab.storage.rows import Rows, Shape
from streamlab.streamview import runs
from streamlab.streamview.history import ID, KEY, REFS
from streamlab.streamview.maintenance import Skeleton
from streamlab.streamview.plan import Group
from streamlab.streamview.stored import FLAG_BYTES, Changing, write_first
from streamlab.streamview.workload import Built

HANDOVER_BYTES = 1 << 17
"""Between two joins."""
WAITING_OVERHEAD = 16


@dataclass
class Stage:
    group: Group
    shape: Shape
    """Of a row of its file."""
    problem: Problem
    """A left join if its relations change: see `stored`."""
    join: Join
    build_seconds: float
    """What materializing took."""
    change_bytes: int = 0

    @property
    def changes(self) -> bool:
        return self.problem.left

    @property
    def handover_bytes(self) -> int:
        """The buffer in which it gets its tuples from the stage before."""
        return max(HANDOVER_BYTES, self.problem.tuples.longest) if self.group.links[0] else 0

    def least_change_bytes(self) -> int:
        return self.changes * Changing.least_bytes(self.problem.relation, len(self.group.links), self.shape)

    def least_join_bytes(self) -> int:
        def fits(size: int) -> bool:
            return self.join.fits(dataclasses.replace(self.problem, budget_bytes=size))

        merging = 4 * self.least_change_bytes()  # a merge borrows the joins' memory
        return max(bisect.bisect_left(range(MOST_BUDGET_BYTES), True, lo=1, key=fits), merging)


def stage_of(
    workload: Built, group: Group, join: Join, device: DeviceName, calibrated: Callable[[str, Any], Any]
) -> Stage:
    history, first = workload.history, group.links[0]
    shape = runs.shape_of([history.shapes[at] for at in group.links], FLAG_BYTES)

    def write(folder: Path) -> dict[str, Any]:
        rows = history.first_state(first)[[KEY, ID]]
        if len(group.links) > 1:
            (skeleton := Skeleton(workload, group)).load(Budget())
            rows = skeleton.contents()
        return write_first(folder, rows, history.heap, shape) | {"keys": len(np.unique(rows[0]))}

    folder, facts, seconds = cached("stage", [history.folder.name, list(group.links)], write)
    keys, relation = facts.pop("keys"), Relation.stored(folder, facts)
    alike = f"under {1 << relation.pages.bit_length()} pages of {relation.page_bytes}"  # such files read alike
    reads = ReadCosts(*calibrated(f"reads, {device}, {alike}", lambda: measure_reads(device, relation)))
    rows = Source(folder.name, shape, lambda _: relation.batches(), lambda _: {})
    tuples = _likely_tuples(workload, first) if first else workload.stream
    joined = JoinBuilt(relation, rows, tuples, relation.rows / max(keys, 1))
    problem = Problem(joined, any(map(history.changes, group.links)), 0, reads, calibrated)
    return Stage(group, shape, problem, join, seconds if len(group.links) > 1 else 0.0)


def divide(stages: list[Stage], free_bytes: int, change_share: float) -> int:
    """Give each stage its memory, and tune its join. Gives the bytes that are lacking, or 0."""
    output_bytes = sum(column.nbytes for column in Output.allocate())
    joins, changes = [stage.least_join_bytes() for stage in stages], [stage.least_change_bytes() for stage in stages]
    rest = free_bytes - sum(joins) - sum(changes) - sum(stage.handover_bytes + output_bytes for stage in stages)
    if rest < 0:
        return -rest
    sizes = [stage.problem.relation.pages * stage.problem.relation.page_bytes for stage in stages]
    changing = [size * stage.changes for size, stage in zip(sizes, stages, strict=True)]
    for_changes, flow, weights = int(rest * change_share) * any(changing), 1.0, []
    for size, stage in zip(sizes, stages, strict=True):
        weights.append(math.sqrt(size * (stage.problem.tuples.mean + WAITING_OVERHEAD) * flow))
        flow *= stage.problem.workload.matches_per_tuple
    for at, stage in enumerate(stages):
        stage.change_bytes = changes[at] + for_changes * changing[at] // max(sum(changing), 1)
        stage.problem.budget_bytes = joins[at] + int((rest - for_changes) * weights[at] / sum(weights))
        stage.join = type(stage.join)(stage.join.tune(stage.problem))
    return 0


def _likely_tuples(workload: Built, position: int) -> Source:
    """For a later join's cost model: tuples of the right size, with keys as its parent's rows have them."""
    link, shape = workload.links[position], runs.shape_of([workload.stream.shape, *workload.history.shapes[:position]])
    refs = np.append(workload.history.versions[link.parent][REFS + link.slot], 0)

    def batches(start: int) -> Iterator[Rows]:
        width, random = int(shape.mean), np.random.default_rng(start)
        payloads = Spans(np.zeros(width, np.uint8), np.zeros(BATCH_ROWS, np.int64), np.full(BATCH_ROWS, width))
        while True:
            yield Rows(random.choice(refs, BATCH_ROWS), payloads)

    return Source([workload.history.folder.name, position], shape, batches, lambda _: {})
