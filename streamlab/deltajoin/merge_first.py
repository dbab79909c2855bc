"""Merge first: bring every row up to date, ship it to the node of its range, and join there.

The plain way, and the baseline of Fan, Zhou and Zhou (2016).

Filters and the choice of columns are applied before the merge, and each row is merged straight into the message that
carries it.

Memory: a second copy of both tables.
Cost: every row is merged and sorted, and all but one in n are sent.
"""

import numpy as np

from streamlab.deltajoin import ranges, sortmerge
from streamlab.deltajoin.algorithm import DeltaJoin
from streamlab.deltajoin.keyfilter import select
from streamlab.deltajoin.node import Message, Node, Steps
from streamlab.deltajoin.ranges import RangeOptions
from streamlab.deltajoin.shard import Run


class MergeFirst(DeltaJoin):
    Options = RangeOptions

    def run(self, node: Node) -> Steps[None]:
        sides = [[select(node, run) for run in shard.runs()] for shard in node.shards]
        yield from merge_and_join(node, sides, self.options, matching=False)


def merge_and_join(node: Node, sides: list[list[Run]], options: RangeOptions, matching: bool) -> Steps[None]:
    """Of the rows in these selected runs."""
    cuts = yield from ranges.choose(node, sides, options, matching)
    outbox: list[Message] = [[] for _ in range(node.count)]
    for side, (shard, runs) in enumerate(zip(node.shards, sides, strict=True)):
        for run in runs:
            picks, keys = ranges.deal(node, run, side, cuts)
            for message, *parts in zip(outbox, keys, shard.merge(run, picks), strict=True):
                message += parts
    inbox = yield outbox

    def arrived(*places: int) -> list[np.ndarray]:
        return [message[place] for message in inbox for place in places]

    left, right = sortmerge.sort(node, arrived(0, 2)), sortmerge.sort(node, arrived(4, 6))
    found = sortmerge.groups(node, left, right)
    sortmerge.Output(node).put(found, [left, right], [arrived(1, 3), arrived(5, 7)])
