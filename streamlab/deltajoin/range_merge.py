"""Range-merge: join the keys of baseline and incremental data apart, and merge only the rows of the result.

Fan, Zhou and Zhou (2016).

1. A sample cuts the join attribute into a range for each node. A hot key spans several.
2. Each node sends its join keys to their ranges: the baseline's and the memtable's, of each table, as four runs.
3. A range's node sorts each run, and merge-joins each left one with each right one.
4. It answers each key with a bit: whether the row is in the result.
5. The owners merge those rows alone and send them, and the range's node puts out the pairs.

Memory: the keys that are sent, and the rows of the result.
Cost: 8 bytes and a bit are sent for a key, and a whole row only if it joins.
Departures: with `prefilter`, filters of each table's keys first drop most of the other's keys that have no partner.
A row's changes are on the node that has its baseline.
"""

from itertools import product

import numpy as np

from streamlab.deltajoin import ranges, sortmerge
from streamlab.deltajoin.algorithm import DeltaJoin
from streamlab.deltajoin.keyfilter import reduced, select
from streamlab.deltajoin.memory import zeros
from streamlab.deltajoin.node import Node, Steps
from streamlab.deltajoin.ranges import RangeOptions
from streamlab.kernels.jit import kernel

SIDES = (0, 0, 1, 1)
"""Of the four runs."""
PAIRS = tuple(product((0, 1), (2, 3)))


class RangeMerge(DeltaJoin):
    class Options(RangeOptions):
        prefilter: bool = True
        """Drop keys by a bitmap or Bloom filter before they are sent and sorted. The paper's algorithm has none."""

    def run(self, node: Node) -> Steps[None]:
        sides, everyone = [shard.runs() for shard in node.shards], range(node.count)
        if self.options.prefilter:
            sides = yield from reduced(node, sides, "auto", both=True)
        else:
            sides = [[select(node, run) for run in runs] for runs in sides]
        cuts = yield from ranges.choose(node, sides, self.options, matching=self.options.prefilter)

        runs = [*sides[0], *sides[1]]
        picks, keys = zip(*(ranges.deal(node, runs[r], SIDES[r], cuts) for r in range(4)), strict=True)
        inbox = yield [[keys[r][to] for r in range(4)] for to in everyone]

        arrived = list(zip(*inbox, strict=True))
        ordered = [sortmerge.sort(node, parts) for parts in arrived]
        found = {pair: sortmerge.groups(node, ordered[pair[0]], ordered[pair[1]]) for pair in PAIRS}
        marks = [zeros(node.budget, len(run.keys), dtype=np.bool_) for run in ordered]
        for (pair, groups), side in product(found.items(), (0, 1)):
            sortmerge.mark(groups, side, ordered[pair[side]].order, marks[pair[side]])
        answers = [np.split(marks[r], np.cumsum([len(part) for part in arrived[r]])[:-1]) for r in range(4)]
        inbox = yield [[np.packbits(answers[r][to]) for r in range(4)] for to in everyone]

        def wanted(r: int, to: int) -> np.ndarray:
            return picks[r][to][: _keep(picks[r][to], np.unpackbits(inbox[to][r]))]

        merged = [node.shards[SIDES[r]].merge(runs[r], [wanted(r, to) for to in everyone]) for r in range(4)]
        inbox = yield [list(message) for message in zip(*merged, strict=True)]

        rows = list(zip(*inbox, strict=True))
        ordered = [sortmerge.renumbered(node, run, marked) for run, marked in zip(ordered, marks, strict=True)]
        output = sortmerge.Output(node)
        for (left, right), groups in found.items():
            output.put(groups, [ordered[left], ordered[right]], [rows[left], rows[right]])


@kernel
def _keep(picks: np.ndarray, marks: np.ndarray) -> int:
    """Move the marked picks to the front, and count them."""
    count = 0
    for i in range(len(picks)):
        picks[np.uint64(count)] = picks[i]
        count += marks[i]
    return count
