"""What a transaction does to the join of some links, by an algorithm of the `views` family.

Those algorithms keep their tables and their view in memory. So they are given a skeleton: of each row only its id, its
key and its refs. They answer with the ids of the joined rows that come and go, and the records stay on disk.
"""

import numpy as np
import pyarrow as pa

from streamlab.columns.types import INTEGER
from streamlab.columns.words import Column
from streamlab.harness import registry
from streamlab.harness.meters import Budget
from streamlab.kernels.texts import Texts
from streamlab.streamview.history import ID, KEY, REFS, Transaction
from streamlab.streamview.plan import Group
from streamlab.streamview.stored import Change
from streamlab.streamview.workload import Built
from streamlab.views.algorithm import Changes, Rows, ViewAlgorithm
from streamlab.views.definition import define


class Skeleton:
    def __init__(self, workload: Built, group: Group) -> None:
        self._links, self._texts = group.links, Texts()
        self._columns = {at: {"id": ID, "k": KEY} for at in group.links}
        joins = ""
        for at in group.links[1:]:
            link = workload.links[at]
            self._columns[link.parent][f"ref{link.slot}"] = REFS + link.slot
            joins += f" JOIN r{at} ON r{at}.k = r{link.parent}.ref{link.slot}"
        first, ids = f"r{group.links[0]}", ", ".join(f"r{at}.id AS id{at}" for at in group.links)
        self._tables = {f"r{at}": pa.table(self._batch(at, workload.history.first_state(at))) for at in group.links}
        schemas = {name: table.schema for name, table in self._tables.items()}
        self._view = define(f"SELECT {first}.k, {ids} FROM {first}{joins}", schemas, {name: ["id"] for name in schemas})
        kind = registry.algorithm("views", group.maintenance)
        assert issubclass(kind, ViewAlgorithm)
        kind.check(self._view)
        self._algorithm = kind(kind.Options())

    def load(self, budget: Budget) -> None:
        self._algorithm.load(self._view, self._tables, budget)

    def contents(self) -> np.ndarray:
        """As in a `Change`."""
        return np.hstack([_words(rows) for rows in self._algorithm.contents()])

    def commit(self, transaction: Transaction) -> Change | None:
        changes = {}
        for at in self._links:
            deleted, inserted = transaction.deleted[at], transaction.inserted[at]
            if deleted.size or inserted.size:
                weights = np.repeat([-1, 1], [deleted.shape[1], inserted.shape[1]])
                changes[f"r{at}"] = Changes(self._batch(at, np.hstack([deleted, inserted])), weights)
        if not changes or not (rows := self._algorithm.commit(changes)):
            return None
        words = _words(rows)
        return Change(words[:, rows.weights < 0], words[:, rows.weights > 0])

    def _batch(self, at: int, versions: np.ndarray) -> pa.RecordBatch:
        arrays = [Column(versions[row], INTEGER, self._texts).to_arrow() for row in self._columns[at].values()]
        return pa.RecordBatch.from_arrays(arrays, list(self._columns[at]))


def _words(rows: Rows) -> np.ndarray:
    return np.array([column.words for column in rows.columns])
