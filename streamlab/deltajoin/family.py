"""The `deltajoin` family. The clock runs from loaded tables to the digest of the last joined row."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, ClassVar

import pyarrow as pa

from streamlab.data.engine import connect
from streamlab.deltajoin import cases, generated, oracle, rehearsal, threads
from streamlab.deltajoin.algorithm import DeltaJoin
from streamlab.deltajoin.memory import warm_memory
from streamlab.deltajoin.node import Node, Tally
from streamlab.deltajoin.peers.engine import Engine, arrow_tables, consume
from streamlab.deltajoin.settings import MOST_NODES, DeltajoinSettings
from streamlab.deltajoin.workload import Built
from streamlab.folders import cache_folder
from streamlab.harness import cluster
from streamlab.harness.cache import cached
from streamlab.harness.contracts import Case, Family, Metric, Outcome, Seeds, Skip, Trial, starter_config
from streamlab.harness.digest import Digest
from streamlab.harness.fields import Model
from streamlab.harness.provenance import environment

_Trial = Trial[DeltajoinSettings, Built]
QUICK_ROWS = 50_000
TIMES = ("seconds", "prepare_seconds", "service_rate", "overall_rate")
NO_DEVICE: dict[str, Any] = {"read_bytes": None, "read_ops": None}


class DeltajoinFamily(Family[DeltajoinSettings, Built]):
    summary = "Joins two tables that are each a baseline plus recent changes, on one node or many."
    Settings = DeltajoinSettings
    Algorithm = DeltaJoin
    algorithms: ClassVar = {
        "merge-first": "streamlab.deltajoin.merge_first:MergeFirst",
        "semi-join": "streamlab.deltajoin.semi_join:SemiJoin",
        "range-merge": "streamlab.deltajoin.range_merge:RangeMerge",
        "duckdb": "streamlab.deltajoin.peers.duckdb_merge:DuckdbMerge",
        "polars": "streamlab.deltajoin.peers.polars_merge:PolarsMerge",
    }
    metrics: ClassVar = {
        "sent_bytes": Metric("Bytes sent", "B", "lower", "The arrays that nodes sent to other nodes."),
        "messages": Metric("Messages", "", "lower", "From a node to another."),
        "modelled_read_bytes": Metric(
            "Bytes read (modelled)", "B", "lower", "The baseline's pages that were touched. They are all in memory."
        ),
        "rows_merged": Metric("Rows merged", "", "lower", "Whole rows that were brought up to date."),
        "busiest_rows": Metric("Busiest node's rows", "", "lower", "The most rows into and out of one node's join."),
        "busiest_load": Metric("Busiest node ÷ mean", "×", "lower", "Those rows, against the mean of all nodes."),
    }
    usual_plots = ("service_rate", "rows_merged")
    spans_cluster = True
    starter = starter_config("deltajoin")
    template = Path(__file__).with_name("template.py")

    def quick(self, settings: DeltajoinSettings) -> dict[str, Any]:
        given = settings.workload
        return {} if given.left.file else {"workload.rows": min(given.rows, QUICK_ROWS)}

    def build(self, settings: DeltajoinSettings, seeds: Seeds) -> Built:
        if not settings.workload.left.file:
            return generated.build(settings.workload, seeds.experiment)
        from streamlab.deltajoin import loaded

        return loaded.build(settings.workload)

    def tune(self, trial: _Trial) -> Model:
        if not issubclass(trial.algorithm, Engine):
            if trial.settings.nodes > 1:
                cluster.require_dask()
            return trial.options
        if trial.settings.nodes > 1:
            raise Skip("it runs on one node")
        if trial.options.formulation:
            return trial.options
        self.rehearse(trial)
        return trial.algorithm(trial.options).fastest(trial.workload, _threads(trial))

    def rehearse(self, trial: _Trial) -> None:
        if not issubclass(trial.algorithm, Engine):
            rehearsal.rehearse(partial(trial.algorithm, trial.options))
            return
        engine, small = trial.algorithm(trial.options), rehearsal.small("dense")
        with engine.opened(small.query, _threads(trial)):
            engine.load(arrow_tables(small))
            for formulation in engine.choices(dense=True):
                consume(engine.output(formulation), 1)

    def run(self, trial: _Trial) -> Outcome:
        if issubclass(trial.algorithm, Engine):
            return _run_engine(trial)
        built, meter, nodes = trial.workload, trial.meter, trial.settings.nodes
        count, algorithm = nodes if nodes > 1 else _threads(trial), partial(trial.algorithm, trial.options)

        def maker(part: int) -> partial[Node]:
            loaders = built.loaders(part, count)
            return partial(Node, built.query, loaders, part, count, trial.seeds.repetition, trial.keep is not None)

        if nodes == 1:
            return _outcome(trial, threads.run(lambda part: maker(part)(), algorithm, count, meter), 0, 0, True)
        from streamlab.deltajoin import workers

        with ExitStack() as stack:
            with meter.paused():
                apart, preload = nodes <= environment()["cores"], [workers.__name__]
                found = stack.enter_context(cluster.nodes(trial.cluster, nodes, preload=preload, processes=apart))
            return _outcome(trial, *workers.run(found, maker, algorithm, meter))

    def verify(self, trial: _Trial, outcome: Outcome) -> str | None:
        def solve(_: Path) -> list[int]:
            with _right(trial.workload) as batches:
                right = consume(batches, 1)
            return [right.rows, right.total]

        return outcome.answer.difference(Digest(*cached("deltajoin-answer", trial.workload.recipe, solve).facts))

    def right_rows(self, trial: _Trial) -> pa.Table:
        with _right(trial.workload) as batches:
            return trial.workload.query.table(list(batches))

    def cases(self, random: Random) -> Iterable[Case]:
        return cases.cases(random)


def _threads(trial: _Trial) -> int:
    return int(trial.settings.threads or min(environment()["cores"], MOST_NODES))


@contextmanager
def _right(built: Built) -> Iterator[Iterator[list[Any]]]:
    with connect(cache_folder()) as connection:
        yield oracle.batches(connection, built)


def _outcome(trial: _Trial, tallies: list[Tally], sent_bytes: int, messages: int, timed: bool) -> Outcome:
    meter, digest = trial.meter, sum((tally.digest for tally in tallies), Digest())
    meter.budget.peak_bytes = sum(tally.state_bytes for tally in tallies)
    loads = [tally.load for tally in tallies]
    loads = loads if trial.settings.nodes > 1 else [sum(loads)]
    metrics: dict[str, Any] = {
        **NO_DEVICE,
        "modelled_read_bytes": sum(tally.touched_bytes for tally in tallies),
        "sent_bytes": sent_bytes,
        "messages": messages,
        "rows_merged": sum(tally.rows_merged for tally in tallies),
        "busiest_rows": max(loads),
        "busiest_load": max(loads) * len(loads) / sum(loads) if any(loads) else None,
    }
    notes = [] if digest.rows else ["no rows joined"]
    if not timed:
        metrics |= dict.fromkeys(TIMES)
        notes.append("times are left out where nodes outnumber cores")
    if trial.keep:
        trial.keep(trial.workload.query.table([batch for tally in tallies for batch in tally.kept]))
    rows_in = sum(tally.rows_in for tally in tallies)
    return Outcome(rows_in, digest.rows, digest, rows_in / meter.seconds, metrics, notes=notes)


def _run_engine(trial: _Trial) -> Outcome:
    built, meter, engine = trial.workload, trial.meter, trial.algorithm(trial.options)
    with engine.opened(built.query, _threads(trial)):
        with meter.paused(count_kept=not engine.copies):
            tables = arrow_tables(built)
        with meter.preparing():
            engine.load(tables)
        rows_in, formulation = tables.rows_in, engine.choices(tables.dense is not None)[0]
        table_bytes = sum(table.nbytes for table in tables.baselines)
        with meter.paused():
            del tables
        warm_memory(meter, table_bytes)
        with meter.timing():
            batches = list(engine.output(formulation)) if trial.keep else engine.output(formulation)
            digest = consume(batches, _threads(trial))
    if trial.keep:
        trial.keep(built.query.table(list(batches)))
    return Outcome(rows_in, digest.rows, digest, rows_in / meter.seconds, dict(NO_DEVICE))
