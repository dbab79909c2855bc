"""What the built-in algorithms have in common: the tables, the stored view, and the way from one to the other.

An algorithm supplies the middle: how a change to one source changes the tuples of the join. A transaction's net
changes are taken one source after another, each against the state that the last one left, which makes self-joins and
changes to several tables right with no further rule. The view is touched once, with the sum. After a `UserError` from
`commit`, such as an overflow, the view is not to be used.

>>> import pyarrow as pa
>>> from streamlab.views.algorithm import Changes
>>> from streamlab.views.definition import define
>>> from streamlab.views.term_delta import TermDelta
>>> r, s = pa.table({"i": [1, 2]}), pa.table({"i": [1]})
>>> view = define("SELECT r.i, s.i AS j FROM r LEFT JOIN s ON r.i = s.i", {"r": r.schema, "s": s.schema})
>>> maintainer = TermDelta()
>>> maintainer.load(view, {"r": r, "s": s})
>>> changes = maintainer.commit({"s": Changes(pa.record_batch({"i": [2]}), np.array([1]))})
>>> changes.to_arrow(view.names).to_pylist(), changes.weights.tolist()
([{'i': 2, 'j': 2}, {'i': 2, 'j': None}], [1, -1])
"""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from streamlab.columns.words import Column
from streamlab.harness.meters import Budget
from streamlab.views.algorithm import Rows, Transaction, ViewAlgorithm
from streamlab.views.definition import View
from streamlab.views.grouping import Groups
from streamlab.views.stored import StoredView
from streamlab.views.tables import ROWS_AT_ONCE, Database, Delta, Projection, combine, inserted, netted
from streamlab.views.tree import Scan, nodes


class Maintainer(ViewAlgorithm):
    may_anchor: ClassVar[bool] = True
    """False to keep every row of the view in `stored.hashed`."""

    def __init__(self, options: Any = None) -> None:
        super().__init__(options)
        self.primary_rows = self.secondary_rows = 0

    def start(self, tuples: Mapping[Scan, np.ndarray]) -> np.ndarray:
        """Plan, take in each source's rows, and give all the tuples of the view's tree."""
        raise NotImplementedError

    def propagate(self, scan: Scan, delta: Delta) -> Delta:
        """Take in a change to one source, and give the change in the tuples of the view's tree."""
        raise NotImplementedError

    def load(self, view: View, tables: Mapping[str, pa.Table], budget: Budget | None = None) -> None:
        self.view = view
        self.database = database = Database(view, budget.zeros if budget else np.zeros)
        self.scans = [node for node in nodes(view.tree) if isinstance(node, Scan)]
        self.stored = StoredView(database)
        self.project = Projection(database, () if view.grouping else view.outputs)
        ids = {name: table.load(tables[name]) for name, table in database.tables.items()}
        tuples = self.start({scan: database.tuples_of(scan.source, ids[self._table(scan)]) for scan in self.scans})
        if not view.grouping:
            self.stored.lay_out(tuples, self.may_anchor)
        for rows, part in self.rows_of(tuples):
            self.stored.add(rows, part)
        database.rows_read = 0

    def rows_of(self, tuples: np.ndarray, only_grows: bool = False) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The view's rows, in parts, each with its tuples, from all the tuples of its tree."""
        parts = (tuples[:, start : start + ROWS_AT_ONCE] for start in range(0, tuples.shape[1], ROWS_AT_ONCE))
        if self.view.grouping:
            self.groups = Groups(self.database, self.view.grouping, only_grows)
            yield self.groups.load(parts), tuples
        else:
            yield from ((self.project(part), part) for part in parts)

    def commit(self, transaction: Transaction) -> Rows:
        tables = self.database.tables
        changed = {
            name: tables[name].change(tables[name].encode(rows), np.ascontiguousarray(weights, np.int64))
            for name, (rows, weights) in transaction.items()
            if name in tables
        }
        deltas = {}
        for scan in self.scans:
            if (change := changed.get(self._table(scan))) and len(change[0]):
                deltas[scan] = Delta(self.database.tuples_of(scan.source, change[0]), change[1])
        emitted = self.refresh(deltas)
        for name in changed:
            tables[name].sweep()
        return self._decoded(emitted)

    def propagate_all(self, deltas: Mapping[Scan, Delta]) -> Delta:
        parts = [inserted(self.database.tuples(0))]
        for scan, delta in deltas.items():
            parts.append(part := self.propagate(scan, delta))
            primary = int(np.count_nonzero(part.tuples[scan.source]))
            self.primary_rows += primary
            self.secondary_rows += len(part.weights) - primary
        return combine(parts)

    def refresh(self, deltas: Mapping[Scan, Delta]) -> Delta:
        """Bring the stored view up to date, and give the net change in its rows."""
        delta = self.propagate_all(deltas)
        if len(deltas) > 1 and self._computes:
            # A tuple of one source's new row and a later one's old row never is in the view, and must raise no error.
            delta = netted([delta])
        rows = self.groups.change(delta) if self.view.grouping else Delta(self.project(delta.tuples), delta.weights)
        return self.stored.change(rows, delta.tuples)

    def contents(self) -> Iterator[Rows]:
        return map(self._decoded, self.stored.contents())

    def counters(self) -> dict[str, int]:
        return {
            "rows_read": self.database.rows_read,
            "primary_rows": self.primary_rows,
            "secondary_rows": self.secondary_rows,
        }

    @property
    def _computes(self) -> bool:
        return any(each.args for _, each in (self.groups.project if self.view.grouping else self.project).computed)

    def _table(self, scan: Scan) -> str:
        return self.view.sources[scan.source].table

    def _decoded(self, rows: Delta) -> Rows:
        pairs = zip(rows.tuples, self.view.outputs, strict=True)
        return Rows([Column(words, output.type, self.database.texts) for words, output in pairs], rows.weights)
