"""A workload: the view, where its tables live, and each source's commits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sqlglot import exp

from streamlab.errors import UserError, suggest
from streamlab.expressions.syntax import parse
from streamlab.harness.contracts import Seeds
from streamlab.views import settings as view_settings
from streamlab.views import workload as view_workload
from streamlab.views.definition import View, define
from streamlab.views.streams import Stream
from streamlab.views.tree import Join, nodes
from streamlab.warehouse import generated
from streamlab.warehouse.settings import Generated, Workload

MOST_ROWS = 10_000_000

Placement = Mapping[str, Sequence[str]]
"""Each source's tables, by its name."""


@dataclass
class Built:
    """Sources are numbered from 0. Each numbers its own commits from 1, so a *cut* is a number for each source."""

    view: View
    placement: Placement
    stream: Stream
    """The first rows, and the transactions of all the sources."""

    @cached_property
    def homes(self) -> dict[str, int]:
        return {table: source for source, tables in enumerate(self.placement.values()) for table in tables}

    @cached_property
    def committers(self) -> np.ndarray:
        """The source of each transaction."""
        found = np.full(len(self.stream.sizes), -1)
        for table, (_, bounds) in self.stream.changes.items():
            touched = np.diff(bounds) > 0
            if (shared := touched & (found >= 0) & (found != self.homes[table])).any():
                names = list(self.placement)
                raise UserError(
                    f"workload.changes: transaction {shared.argmax() + 1} of the file changes tables of "
                    f"{names[found[shared.argmax()]]} and of {names[self.homes[table]]}, but each source commits on "
                    "its own; split the transaction, or put the tables together with `placement`"
                )
            found[touched] = self.homes[table]
        return found

    @cached_property
    def last_cut(self) -> np.ndarray:
        return np.bincount(self.committers, minlength=len(self.placement))


def build(workload: Workload, seeds: Seeds) -> Built:
    if workload.tables is None:
        settings = workload.generated or Generated()
        listed = sum(map(len, workload.placement.values())) if workload.placement else None
        names = [f"t{n + 1}" for n in range(settings.tables or listed or max(workload.sources or 3, 2))]
        keys = {} if settings.duplicates else {name: ["id"] for name in names}
        try:
            view = define(workload.view or generated.chain_view(names), dict.fromkeys(names, generated.SCHEMA), keys)
        except UserError as error:
            raise UserError(f"workload.view: {error}") from None
        placement = _place(workload, _checked(view), names)
        return Built(view, placement, generated.draw(settings, list(placement.values()), seeds.repetition))
    changes = view_settings.ChangeStream(file=workload.changes, rows=1)
    read = view_workload.build(
        view_settings.Workload(view=workload.view, tables=workload.tables, changes=changes), seeds
    )
    built = Built(read.view, _place(workload, _checked(read.view), list(workload.tables)), read.stream)
    _ = built.committers  # refuses a transaction that spans sources
    return built


def limit_rows(count: int) -> None:
    if count > MOST_ROWS:
        raise UserError(
            f"workload: a join of the view has too many rows, as the limit is {MOST_ROWS:,}; "
            "use smaller tables or less skew, or add a condition"
        )


def _checked(view: View) -> View:
    statement = parse(view.sql)
    if view.grouping:
        found = "GROUP BY, aggregates or DISTINCT"
    elif any(isinstance(node, Join) and (node.keeps_left or node.keeps_right) for node in nodes(view.tree)):
        found = "an outer join"
    elif len(list(statement.find_all(exp.Select))) > 1 or any(each.alias for each in statement.find_all(exp.Subquery)):
        found = "a derived table"
    elif any(alias.columns for alias in statement.find_all(exp.TableAlias)):
        found = "an alias that renames columns"
    else:
        return view
    raise UserError(f"workload.view: it has {found}, but a warehouse keeps one SELECT of inner joins and filters")


def _place(workload: Workload, view: View, tables: Sequence[str]) -> Placement:
    """Only the tables that the view reads are placed."""
    read = list(view.columns)
    if workload.placement is None:
        count = workload.sources or len(read)
        if count > len(read):
            raise UserError(f"workload.sources: {count} sources are too many for the view's {len(read)} tables")
        return {f"source {n + 1}": part.tolist() for n, part in enumerate(np.array_split(read, count))}
    spelled = {name.lower(): name for name in tables}
    listed = [name.lower() for names in workload.placement.values() for name in names]
    for name in listed:
        if name not in spelled:
            raise UserError(f"workload.placement: there is no table {name!r}; {suggest(name, tables)}")
    for name in read:
        if (count := listed.count(name.lower())) != 1:
            raise UserError(f"workload.placement: {name} must be at one source, but is listed {count} times")
    placed = {
        source: [spelled[name.lower()] for name in names if spelled[name.lower()] in read]
        for source, names in workload.placement.items()
    }
    return {source: names for source, names in placed.items() if names}
