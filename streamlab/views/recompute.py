"""Full maintenance: after each transaction, evaluate the view from scratch.

The joins are hash joins, built on the smaller side, and the tables carry no join index that a transaction would have
to update. The new rows are counted against the stored view, which yields the changes to emit.

Memory: the tables and the view.
Cost: that of the whole query for each transaction, however small.
"""

from collections.abc import Mapping

import numpy as np

from streamlab.views.joins import Joiner
from streamlab.views.maintainer import Maintainer
from streamlab.views.tables import Delta
from streamlab.views.tree import Scan


class Recompute(Maintainer):
    may_anchor = False  # it meets every row each time, and comparing them in slots is about a tenth slower

    def start(self, tuples: Mapping[Scan, np.ndarray]) -> np.ndarray:
        self.joiner = Joiner(self.database, self.scans)
        return self.joiner.load(tuples, self.view.tree)

    def refresh(self, deltas: Mapping[Scan, Delta]) -> Delta:
        for scan, delta in deltas.items():
            source = self.joiner.inputs[scan]
            source.apply(source.admit(delta))
        stored, parts = self.stored.hashed, self.rows_of(self.joiner.evaluate(self.view.tree), only_grows=True)
        ids = np.concatenate([np.empty(0, np.int64), *(stored.add(rows) for rows, _ in parts)])
        counts = np.bincount(ids, minlength=stored.id_limit)
        changed = (counts != stored.counts).nonzero()[0]
        emitted = Delta(stored.keys(changed), counts[changed] - stored.counts[changed])
        stored.counts[changed] = counts[changed]
        stored.remove(changed[counts[changed] == 0])
        return emitted

    def counters(self) -> dict[str, int]:
        return {"rows_read": self.database.rows_read}
