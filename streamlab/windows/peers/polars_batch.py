"""Polars, on the whole input at once: time and count windows, in the formulations of `streamlab.windows.sql`.

Its own `group_by_dynamic` is not among them: with keys, it is many times slower than grouping into panes.
"""

import math
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from streamlab.columns.types import INTEGER
from streamlab.harness.contracts import Skip
from streamlab.harness.fields import Model
from streamlab.windows.algorithm import Job, Peer
from streamlab.windows.commits import CHANGE, COMMIT
from streamlab.windows.peers.duckdb_batch import worth_trying
from streamlab.windows.queries import Aggregate, Query, Result
from streamlab.windows.sql import Formulation, origin_of, part_name, parts


class PolarsBatch(Peer):
    requires = ("polars",)
    sorts_out = True

    class Options(Model):
        formulation: Formulation | None = None
        """By default the fastest."""
        by_pane: bool | None = None
        """Whether each pane's rows are grouped on their own, which suits long panes. By default the faster."""

    def start(self, job: Job) -> None:
        if any(query.kind not in ("time", "count") for query in job.queries):
            raise Skip("it is given time and count windows only")
        self.job = job

    def load(self, events: pa.Table) -> None:
        import polars as pl

        arrival, self._records = self.job.arrival, pl.DataFrame(events)
        self._sorted = not (arrival.log or arrival.disorder)
        if self._sorted:
            self._records = self._records.set_sorted("c0")
        time = pl.col("c0")
        extent = self._events().select(time.min().alias("least"), time.max(), pl.len()).collect(engine="streaming")
        self._least, self._greatest, self._rows = extent.row(0)
        self._nullable = self._events().select(pl.all().has_nulls()).collect(engine="streaming").row(0)

    def formulations(self) -> list[Model]:
        if not self._rows:
            return [self.options]
        events, queries, span = self._events().collect(), self.job.queries, self._greatest - self._least
        keys = max(events.n_unique([f"c{key}" for key in query.keys]) if query.keys else 1 for query in queries)
        tried = (
            [self.options.formulation] if self.options.formulation else worth_trying(queries, len(events), span, keys)
        )
        long_panes = all(span // math.gcd(*query.grid[:2]) < len(events) // 2000 for query in queries)
        ways = [False, True][: 1 + long_panes] if self.options.by_pane is None else [self.options.by_pane]
        tumbles = any(query.grid.size == query.grid.slide for query in queries)
        return [
            self.Options(formulation=each, by_pane=way)
            for each in tried
            for way in (ways if tumbles or each != "direct" else ways[:1])  # that has no panes
        ]

    def answer(self) -> Iterator[Result]:
        events, queries = self._events(), self.job.queries
        if not self._sorted and self.options.by_pane:
            events = events.sort("c0")
        if len(queries) > 1:
            events = events.collect().lazy()
        for number, query in enumerate(queries if self._rows else ()):
            table = self._plan(query, events).collect(engine="streaming").to_arrow()
            yield from (Result(number, batch.columns) for batch in table.combine_chunks().to_batches())

    def _events(self) -> Any:
        """The committed changes that are on time, as a lazy frame. They need not be in order."""
        import polars as pl

        arrival, width = self.job.arrival, len(self.job.layout.names)
        frame, time, name, mark = self._records.lazy(), pl.col("c0"), f"c{width}", pl.col(f"c{width + 1}")
        if arrival.log:
            changes, endings = frame.filter(mark == CHANGE).drop("c0"), frame.filter(mark != CHANGE)
            endings = endings.select("c0", name, *["arrival"] * arrival.needs_numbers, mark.alias("ending"))
            if arrival.reuses_ids:
                frame = changes.join_asof(
                    endings, on="arrival", by=name, strategy="forward", coalesce=False, check_sortedness=False
                )
            else:
                frame = changes.join(endings, on=name)
            frame = frame.filter(pl.col("ending") == COMMIT)
            frame = frame.sort("arrival_right") if arrival.has_late_rows else frame
        if arrival.has_late_rows:
            frame = frame.filter(time >= time.cum_max() - arrival.lateness)
        return frame.select(f"c{column}" for column in range(width))

    def _plan(self, query: Query, events: Any) -> Any:
        import polars as pl

        keys, needed = [f"c{key}" for key in query.keys], parts(query.aggregates)
        axis, least, greatest = pl.col("c0"), self._least, self._greatest
        if query.kind == "count":
            axis, least, greatest = axis.rank("min").cast(pl.Int64) - 1, 0, self._rows - 1
        origin, length = origin_of(query.grid, least), math.gcd(*query.grid[:2])
        size, slide, last = query.grid.size // length, query.grid.slide // length, (greatest - origin) // length
        formulation = self.options.formulation or "panes"
        if any(part.function == "distinct" for part in needed):
            formulation = "direct"
        elif formulation == "running" and any(self.job.layout.types[part.column or 0] != INTEGER for part in needed):
            formulation = "panes"  # a rolling sum of floats leaves a residue
        counted = [Aggregate("count", part.column) for part in needed if self._may_be_null(part)]
        needed = list(dict.fromkeys(needed + counted))
        of_rows = [_of_rows(part).alias(part_name(part)) for part in needed]
        frame = events.with_columns(pane=(axis - origin) // length)
        if formulation != "direct" or size == slide:
            if self.options.by_pane:
                rows, edges = events.collect(), pl.Series(range(origin, origin + (last + 2) * length, length))
                cuts = rows.select(axis).to_series().search_sorted(edges).to_list()
                frame = pl.concat(
                    _grouped(rows[cuts[pane] : cuts[pane + 1]].lazy(), keys, of_rows).with_columns(
                        pane=pl.lit(pane, pl.Int64)
                    )
                    for pane in range(last + 1)
                    if cuts[pane] < cuts[pane + 1]
                )
            else:
                frame = frame.group_by(*keys, "pane").agg(of_rows)
        if size == slide:
            frame = frame.with_columns(nth=pl.col("pane"))
        elif formulation == "running":
            frame = _running(frame.collect(engine="streaming"), keys, needed, size, slide, last).lazy()
        else:
            nth = pl.int_ranges((pl.col("pane") - size) // slide + 1, pl.col("pane") // slide + 1)
            merged = [getattr(pl.col(part_name(part)), _merging(part))() for part in needed]
            frame = frame.with_columns(nth=nth).explode("nth").drop_nulls("nth")
            frame = frame.group_by(*keys, "nth").agg(of_rows if formulation == "direct" else merged)
        start = pl.col("nth") * query.grid.slide + origin
        finals = [self._final(each).alias(f"a{i}") for i, each in enumerate(query.aggregates)]
        return frame.select(*keys, start.alias("start"), (start + query.grid.size).alias("end"), *finals)

    def _may_be_null(self, part: Aggregate) -> bool:
        return part.function == "sum" and self._nullable[part.column]

    def _final(self, aggregate: Aggregate) -> Any:
        import polars as pl

        count, value = pl.col(part_name(Aggregate("count", aggregate.column))), pl.col(part_name(aggregate))
        if aggregate.function == "avg":
            return pl.when(count > 0).then(
                pl.col(part_name(Aggregate("sum", aggregate.column))).cast(pl.Float64) / count
            )
        return pl.when(count > 0).then(value) if self._may_be_null(aggregate) else value


def _of_rows(part: Aggregate) -> Any:
    import polars as pl

    column = pl.col(f"c{part.column}")
    if part.function in ("count", "distinct"):
        count = pl.len() if part.column is None else column.count()
        return (column.drop_nulls().n_unique() if part.function == "distinct" else count).cast(pl.Int64)
    return getattr(column, part.function)()


def _grouped(frame: Any, keys: list[str], aggregates: list[Any]) -> Any:
    return frame.group_by(keys).agg(aggregates) if keys else frame.select(aggregates)


def _merging(part: Aggregate) -> str:
    return part.function if part.function in ("min", "max") else "sum"


def _running(panes: Any, keys: list[str], needed: list[Aggregate], size: int, slide: int, last: int) -> Any:
    """Each key's panes end with a window's worth of empty ones, so one pass over all keys mixes none of them.

    It is eager: as a lazy plan on the streaming engine, the same steps give wrong rows.
    """
    import polars as pl

    filled = pl.DataFrame({"pane": pl.int_range(last + size, eager=True)})
    if keys:
        filled = panes.select(keys).unique().join(filled, how="cross", maintain_order="left_right")
    filled = filled.join(panes, on=[*keys, "pane"], how="left", nulls_equal=True, maintain_order="left")
    rolled = [getattr(pl.col(part_name(part)), f"rolling_{_merging(part)}")(size, min_samples=1) for part in needed]
    first = pl.col("pane") - (size - 1)
    kept = (pl.col(part_name(needed[0])) > 0) & (first % slide == 0)
    return filled.with_columns(rolled).filter(kept).with_columns(nth=first // slide)
