"""Maintenance by the normal form, with the secondary delta taken from the view.

Larson and Zhou, "Efficient maintenance of materialized outer-join views", ICDE 2007.

The primary delta is the change in the terms that contain the changed table. It is the view's own expression with the
change in the table's place, and with each outer join on the way up reduced to keep only the change's side. The
secondary delta is the change in the other terms' padded rows (orphans): a row that the primary delta extends stops
being an orphan when the view gets its first such extension, and becomes one when the view loses its last. The terms
are taken from the largest down, since a term's orphans extend those of the terms below it.

Restrictions: no self-join, conditions that reject NULL, and a view that shows a key of each table.
Memory: the tables with their join indexes, the view, and an index on the view for each term that has a parent.
Cost: the primary delta, and for each of its rows an update of those indexes. The secondary delta reads no table.
Departure: an index on the view holds row ids for the keys that they stand for, and a count in place of a list of rows.
Inserts and deletes travel together. Foreign keys are not exploited, since a workload declares none.
"""

from collections.abc import Mapping

import numpy as np

from streamlab.harness.contracts import Skip
from streamlab.kernels.keymap import Bag, Tally
from streamlab.views.definition import View
from streamlab.views.joins import Joiner, restrict
from streamlab.views.maintainer import Maintainer
from streamlab.views.normal_form import Term, normal_form
from streamlab.views.tables import Database, Delta, combine, inserted, with_headroom
from streamlab.views.tree import Scan

MOST_TERMS = 512


class LarsonZhou(Maintainer):
    @classmethod
    def check(cls, view: View) -> None:
        tables = [source.table for source in view.sources]
        if twice := [table for table in tables if tables.count(table) > 1]:
            raise Skip(f"the view joins {twice[0]} with itself")
        form = normal_form(view.tree, MOST_TERMS)
        if form.afterwards or not all(isinstance(node, Scan) for node in form.inputs):
            raise Skip(
                f"a condition accepts the NULLs that an outer join pads with, or there are over {MOST_TERMS} terms"
            )
        if view.grouping:
            raise Skip("the view is grouped, so it does not hold the rows from which the secondary delta is taken")
        if view.hidden_key:
            raise Skip(view.hidden_key)

    def start(self, tuples: Mapping[Scan, np.ndarray]) -> np.ndarray:
        form = normal_form(self.view.tree, MOST_TERMS)
        self.joiner = Joiner(self.database, self.scans)
        self.primary = {scan: self.joiner.delta_join(scan, form.top) for scan in self.scans}
        self.indexes = [_ViewIndex(term, self.database) for term in form.terms if form.parents(term)]
        everything = inserted(self.joiner.load(tuples, form.top))
        patterns = _patterns(everything.tuples)
        for index in self.indexes:
            index.update(everything, patterns)
            index.extensions.reserve(with_headroom(len(index.extensions)))
        return everything.tuples

    def propagate(self, scan: Scan, delta: Delta) -> Delta:
        source = self.joiner.inputs[scan]
        source.apply(change := source.admit(delta))
        delta = self.primary[scan](change.delta)
        patterns = _patterns(delta.tuples)
        for index in self.indexes:
            first, _, before, after = index.update(delta, patterns)
            if scan.source not in index.sources and len(turned := ((before == 0) != (after == 0)).nonzero()[0]):
                orphans = restrict(delta.tuples, first[turned], index.sources)
                delta = combine([delta, Delta(orphans, np.sign(before[turned] - after[turned]))])
                patterns = np.append(patterns, np.full(len(turned), index.pattern))
        return delta


def _patterns(tuples: np.ndarray) -> np.ndarray:
    """For each tuple, a bit for each source that it has, which tells its term."""
    patterns = np.zeros(tuples.shape[1], np.int64)
    for source, ids in enumerate(tuples):
        patterns |= np.minimum(ids, 1) << source
    return patterns


class _ViewIndex:
    """For each tuple of a term, how many rows of the view extend it."""

    def __init__(self, term: Term, database: Database) -> None:
        self.sources, self.database = sorted(term.sources), database
        self.pattern = sum(1 << source for source in self.sources)
        self.extensions = Bag(len(self.sources), zeros=self.database.zeros)

    def update(self, delta: Delta, patterns: np.ndarray) -> Tally:
        """Take in changes to the view. Positions in the result are those of the delta."""
        extending = (((patterns & self.pattern) == self.pattern) & (patterns != self.pattern)).nonzero()[0]
        keys, weights = delta.tuples[self.sources], delta.weights
        if len(extending) < len(weights):
            keys, weights = keys.take(extending, axis=1), weights[extending]
        self.extensions.sweep(counted := self.extensions.count(keys, weights))
        self.database.rows_read += len(counted.ids)
        return counted._replace(first=extending[counted.first])
