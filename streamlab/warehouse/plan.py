"""The view's delta join, cut into steps of one table each, so that they can run at different sites.

The order of the steps, their conditions and the joins are those of `streamlab.views`. As there, a row is passed as an
id. Here an id is a name for a row's values, from a dictionary that is fixed before the run and says nothing of which
rows exist when: only a source's own database knows that.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain

import numpy as np
import pyarrow as pa

from streamlab.columns.words import Column
from streamlab.harness.digest import row_hashes
from streamlab.kernels.texts import NULL
from streamlab.views.joins import hash_join
from streamlab.views.tables import Database, Delta, Projection, Selection, inserted, netted
from streamlab.views.tree import Conditions, Node, Scan, equalities, next_to_join, nodes, within
from streamlab.warehouse.messages import Message, Term
from streamlab.warehouse.workload import MOST_ROWS, Built, limit_rows

HEADER_BYTES = 32
WORD_BYTES = 8
FEW_PAIRS = 2000
"""Up to this many pairs, testing them all is quicker than building a hash table."""

Counts = dict[int, int]
"""A weight for each row id of one table."""


class Step:
    """Joins terms that know some mentions with the rows of one more."""

    def __init__(self, plan: "Plan", known: frozenset[int], mention: int) -> None:
        self.plan, self.mention, self.known = plan, mention, known | {mention}
        self.table, self.source = plan.tables[mention], plan.homes[mention]
        self.inside = plan.alone[mention]
        usable = within(plan.conditions, self.known)[0]
        self.conditions = within(within(usable, known)[1], self.inside)[1]
        self.select = Selection(plan.database, self.conditions)
        keys = [key for key in equalities(self.conditions, self.inside) if key.inner.op == "column"][:1]
        self.column = plan.columns(self.table).index(keys[0].inner.value.name) if keys else None
        """The table's column that an index can be probed on."""
        self._keys_of = Projection(plan.database, [key.outer for key in keys])
        self._unmatched = {NULL for key in keys if key.condition.op == "="}

    def keys(self, term: Term) -> list[int]:
        """The values of `column` in the rows that can join with a term."""
        return list(set(self._keys_of(term.delta.tuples)[0].tolist()) - self._unmatched)

    def join(self, term: Term, rows: Delta) -> Term:
        (left, weights), (right, counts) = term.delta, self.plan.filters[self.mention](*rows)
        if not (pairs := len(weights) * len(counts)):
            return Term(term.origin, self.known, self.plan.nothing)
        if pairs <= FEW_PAIRS:  # a tuple has 0 for what it does not know, so a sum is a pair
            joined = (left[:, :, None] + right[:, None, :]).reshape(len(left), pairs)
            return Term(term.origin, self.known, Delta(*self.select(joined, (weights[:, None] * counts).ravel())))
        if pairs > MOST_ROWS:
            limit_rows(self._candidates(left, right))
        joined, origins, members, _ = hash_join(self.plan.database, left, right, self.conditions, self.inside)
        return Term(term.origin, self.known, Delta(joined, weights[origins] * counts[members]))

    def _candidates(self, left: np.ndarray, right: np.ndarray) -> int:
        """How many pairs agree on the equalities, without making them."""
        if not (keys := equalities(self.conditions, self.inside)):
            return left.shape[1] * right.shape[1]
        outer = row_hashes(Projection(self.plan.database, [key.outer for key in keys])(left))
        words = Projection(self.plan.database, [key.inner for key in keys])(right)
        matching = (words[[key.condition.op == "=" for key in keys]] != NULL).all(axis=0)
        inner = np.sort(row_hashes(words)[matching])
        return int((inner.searchsorted(outer, "right") - inner.searchsorted(outer)).sum())


class Plan:
    """What every site knows before the run: the view, where its tables are, and the dictionary of rows."""

    def __init__(self, built: Built) -> None:
        self.view = view = built.view
        self.sources = len(built.placement)
        self.tables = [table for _, table in view.sources]
        """By mention, as is `homes`."""
        self.homes = [built.homes[table] for table in self.tables]
        self.database = database = Database(view)
        self.conditions: Conditions = tuple(each for node in nodes(view.tree) for each in node.conditions)
        self.alone = [frozenset({mention}) for mention in range(len(self.tables))]
        self.filters = [Selection(database, within(self.conditions, own)[0]) for own in self.alone]
        self.nothing = inserted(database.tuples(0))
        self.values: dict[str, dict[int, list[int]]] = {table: {} for table in view.columns}
        """Each row's words, by table and id."""
        self.step, self.next_step, self._tuple_bytes = cache(self._step), cache(self._next_step), cache(self._bytes)

    def columns(self, table: str) -> list[str]:
        return list(self.view.columns[table])

    def probed(self, mention: int) -> set[int]:
        """The columns of a mention that some step may look up."""
        keys = (key.inner for key in equalities(self.conditions, self.alone[mention]))
        return {self.columns(self.tables[mention]).index(key.value.name) for key in keys if key.op == "column"}

    def name_rows(self, table: str, rows: pa.Table | pa.RecordBatch) -> list[int]:
        """Enter rows in the dictionary, and give their ids."""
        own = self.database.tables[table]
        words = own.encode(rows)
        ids = own.rows.add(np.vstack([words, np.zeros(len(rows), np.int64)])).tolist()
        self.values[table].update(zip(ids, words.T.tolist(), strict=True))
        return ids

    def rows(self, mention: int, pairs: Sequence[tuple[int, int]]) -> Delta:
        """From pairs of a row id and its weight."""
        if not pairs:
            return self.nothing
        ids, weights = zip(*pairs, strict=True)
        return Delta(self.database.tuples_of(mention, np.array(ids)), np.array(weights))

    def term(self, mention: int, rows: Delta) -> Term:
        """The rows that pass the mention's own conditions, as the start of a delta join."""
        return Term(mention, self.alone[mention], Delta(*self.filters[mention](*rows)))

    def merged(self, terms: Iterable[Term]) -> list[Term]:
        """The terms that are not empty, with those that are at the same stage added up."""
        alike = defaultdict(list)
        for term in terms:
            alike[term.origin, term.known].append(term.delta)
        sums = (Term(*stage, netted(deltas) if deltas[1:] else deltas[0]) for stage, deltas in alike.items())
        return [term for term in sums if term.size]

    def total(self, terms: Iterable[Term]) -> Delta:
        return netted([self.nothing, *(term.delta for term in terms)])

    def evaluate(self, tables: Sequence[Term]) -> Delta:
        """The whole view, from the rows of each mention."""
        term = tables[0]
        while step := self.next_step(term.known):
            term = step.join(term, tables[step.mention].delta)
        return term.delta

    def output(self, tuples: np.ndarray) -> list[pa.Array]:
        """The view's columns for finished tuples."""
        pairs = zip(Projection(self.database, self.view.outputs)(tuples), self.view.outputs, strict=True)
        return [Column(words, output.type, self.database.texts).to_arrow() for words, output in pairs]

    def message_bytes(self, message: Message) -> int:
        terms = chain(message.body.terms, *(notice.terms for notice in message.held))
        headers = HEADER_BYTES * (1 + len(message.held))  # sharing a message saves no bytes
        return headers + sum(term.size * self._tuple_bytes(term.known) for term in terms)

    def _bytes(self, known: frozenset[int]) -> int:
        return WORD_BYTES * (1 + sum(len(self.columns(self.tables[mention])) for mention in known))

    def _step(self, known: frozenset[int], mention: int) -> Step:
        return Step(self, known, mention)

    def _next_step(self, known: frozenset[int]) -> Step | None:
        """None for a finished term. Along a chain, the steps go to its left end and then to its right."""
        waiting: list[Node] = [Scan(mention) for mention in range(len(self.tables)) if mention not in known]
        return self.step(known, min(next_to_join(known, waiting, self.conditions).sources)) if waiting else None
