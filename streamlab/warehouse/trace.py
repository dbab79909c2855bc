"""A small run in words, as the series that a plot of kind `sequence` draws."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from streamlab.views.tables import Delta, netted
from streamlab.warehouse.messages import Answer, Message, Notice, Query, Term, Trim
from streamlab.warehouse.plan import Counts, Plan

MOST_COMMITS = 10
"""Longer runs are not traced."""
SHOWN_ROWS = 4
WAREHOUSE = "warehouse"


class Trace:
    def __init__(self, plan: Plan, names: Sequence[str]) -> None:
        self.plan, self.names = plan, names
        self._events: list[tuple[str, str, float, float, str, bool]] = []

    def commit(self, seconds: float, source: int, changes: dict[str, Counts]) -> None:
        parts = []
        for table, counts in changes.items():
            mention = self.plan.tables.index(table)
            rows = self.plan.rows(mention, list(counts.items()))
            parts.append(f"{table} {self._terms([Term(mention, self.plan.alone[mention], rows)])}")
        self._note(seconds, source, "; ".join(parts))

    def message(self, sent: float, received: float, message: Message) -> None:
        body = message.body
        if isinstance(body, Notice):
            text = f"commit {body.number}"
        elif isinstance(body, Query):
            text = f"join {self._terms(body.terms)}" + (f" as of {body.before}" if body.before is not None else "")
        elif isinstance(body, Answer):
            text = self._terms(body.terms)
        else:
            text = f"trim {body.number}" if isinstance(body, Trim) else "fetch"
        text = "; ".join([*(f"commit {notice.number}" for notice in message.held), text])
        ends = (self.names[message.source], WAREHOUSE)
        sender, receiver = ends if message.to_warehouse else ends[::-1]
        self._events.append((sender, receiver, sent, received, text, False))

    def compensation(self, seconds: float, site: int | None, error: Term) -> None:
        self._note(seconds, site, f"undo {self._terms([error])}")

    def series(self, states: Iterable[tuple[float, Delta, bool]]) -> dict[str, Any]:
        """`states` are the view's: the time, the change, and whether the checker found it right."""
        view = self.plan.nothing
        for seconds, change, right in states:
            view = netted([view, change])
            if np.abs(view.weights).sum() > SHOWN_ROWS:
                text = f"{view.weights.sum():,} rows"
            else:
                copies = np.repeat(np.arange(len(view.weights)), np.abs(view.weights))
                rows = _texts(self.plan.output(view.tuples[:, copies]))
                signed = sorted(
                    "−" * bool(sign < 0) + row for sign, row in zip(view.weights[copies], rows, strict=True)
                )
                text = " ".join(signed) or "empty"
            self._note(seconds, None, f"view: {text}" if right else f"wrong view: {text}", alert=not right)
        names = ("sender", "receiver", "sent_seconds", "received_seconds", "text", "alert")
        return dict(zip(names, map(list, zip(*self._events, strict=True)), strict=True))

    def _note(self, seconds: float, site: int | None, text: str, *, alert: bool = False) -> None:
        name = WAREHOUSE if site is None else self.names[site]
        self._events.append((name, name, seconds, seconds, text, alert))

    def _terms(self, terms: Sequence[Term]) -> str:
        if (size := sum(term.size for term in terms)) > SHOWN_ROWS // 2:
            return f"{size:,} rows"
        parts = []
        for _, known, (tuples, weights) in terms:
            tables = [(self.plan.database.tables[self.plan.tables[at]], tuples[at]) for at in sorted(known)]
            columns = [[column.to_arrow() for column in table.read(ids)] for table, ids in tables]
            for weight, *rows in zip(weights.tolist(), *(_texts(each) for each in columns if each), strict=False):
                parts.append(f"{'−' if weight < 0 else '+'}{abs(weight) if abs(weight) > 1 else ''}{''.join(rows)}")
        return " ".join(parts) or "no rows"


def _texts(columns: Sequence[Any]) -> list[str]:
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return [f"({', '.join('NULL' if value is None else str(value) for value in row)})" for row in rows]
