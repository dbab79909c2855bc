"""Builds a workload: the view, the tables cut down to the columns that it needs, and the transactions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sqlglot import exp

from streamlab.changes.tables import checked
from streamlab.data.arrays import mapped_table, save_table
from streamlab.errors import UserError
from streamlab.expressions.syntax import parse
from streamlab.harness.cache import cached
from streamlab.harness.contracts import Seeds
from streamlab.views.algorithm import Changes
from streamlab.views.change_file import read_changes
from streamlab.views.datasets import Dataset, dataset
from streamlab.views.definition import View, define
from streamlab.views.settings import Workload
from streamlab.views.streams import Stream, draw_counts, draw_stream


@dataclass
class Built:
    view: View
    tables: Mapping[str, pa.Table]
    """As in their source. The stream has the state that the transactions start from."""
    recipe: Any
    """All that the view's rows after some number of transactions depend on."""
    make_stream: Callable[[], Stream]

    @cached_property
    def stream(self) -> Stream:
        return self.make_stream()


def view_of(workload: Workload, source: Dataset) -> tuple[View, dict[str, pa.Schema]]:
    """The view, and the schemas of all the tables."""

    def describe(folder: Path) -> Any:
        schemas, keys = source.describe()
        for number, schema in enumerate(schemas.values()):
            save_table(folder / f"{number}.arrow", schema.empty_table())
        return {"names": list(schemas), "keys": keys}

    entry = cached("views-schemas", source.recipe, describe)
    schemas = {
        name: mapped_table(entry.folder / f"{number}.arrow").schema for number, name in enumerate(entry.facts["names"])
    }
    try:
        return define(workload.view or source.usual_view, schemas, entry.facts["keys"]), schemas
    except UserError as error:
        raise UserError(f"workload.view: {error}") from None


def build(workload: Workload, seeds: Seeds) -> Built:
    source = dataset(workload, seeds.experiment)
    view, schemas = view_of(workload, source)
    derived = _derived_columns(view, schemas)
    tables = {name: _table(source, name, schemas[name], view, derived) for name in view.columns}
    settings, recipe = workload.changes, [source.recipe, view.sql, workload.changes]
    if not (file := settings.file):
        # An update to a column that the view does not read would be counted and cost nothing.
        fixed = {
            name: [*view.keys.get(name, ()), *(each for each in table.column_names if each not in view.columns[name])]
            for name, table in tables.items()
        }
        counts = draw_counts(tables, fixed, settings, seeds.repetition)
        return Built(
            view, tables, [*recipe, seeds.repetition], lambda: draw_stream(tables, fixed, counts, seeds.repetition)
        )

    def resolve(folder: Path) -> Any:
        stream = read_changes(file, settings.rows, tables, schemas, view.keys)
        for number, ((rows, weights), _) in enumerate(stream.changes.values()):
            save_table(folder / f"{number}.arrow", pa.table(rows))
            np.save(folder / f"{number}.npy", weights)
        return {"bounds": [[name, bounds] for name, (_, bounds) in stream.changes.items()], "sizes": stream.sizes}

    entry, changes = cached("views-changes", recipe, resolve), {}
    for number, (name, bounds) in enumerate(entry.facts["bounds"]):
        (rows,) = mapped_table(entry.folder / f"{number}.arrow").to_batches()
        changes[name] = Changes(rows, np.load(entry.folder / f"{number}.npy")), bounds
    return Built(view, tables, recipe, lambda: Stream(tables, changes, entry.facts["sizes"]))


def _derived_columns(view: View, schemas: Mapping[str, pa.Schema]) -> set[str]:
    """Those that derived tables name. The view may never read one, but an engine that is given its SQL looks for it."""
    statement = parse(view.sql)
    if any(alias.columns for alias in statement.find_all(exp.TableAlias)):  # as in t(a, b), which goes by position
        return {name.casefold() for table in view.columns for name in schemas[table].names}
    selects = (select for select in statement.find_all(exp.Select) if select is not statement)
    return {column.name.casefold() for select in selects for column in select.find_all(exp.Column)}


def _table(source: Dataset, name: str, schema: pa.Schema, view: View, derived: set[str]) -> pa.Table:
    key = view.keys.get(name, ())
    needed = {*view.columns[name], *key}
    fields = [field for field in schema if field.name in needed or field.name.casefold() in derived] or [
        schema.field(0)
    ]

    def read(folder: Path) -> None:
        save_table(folder / "table.arrow", checked(name, source.read(name, pa.schema(fields)), key))

    return mapped_table(
        cached("views-table", [source.recipe, name, [field.name for field in fields]], read).folder / "table.arrow"
    )
