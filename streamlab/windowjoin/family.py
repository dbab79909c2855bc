"""The `windowjoin` family. The clock runs from the first row in to the digest of the last row out."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from streamlab.data.engine import connect
from streamlab.errors import UserError
from streamlab.folders import cache_folder
from streamlab.harness.cache import cached
from streamlab.harness.contracts import Case, Family, Metric, Outcome, Seeds, Trial, starter_config
from streamlab.harness.digest import Digest
from streamlab.harness.fields import Model
from streamlab.harness.formulations import fastest
from streamlab.harness.meters import Meter
from streamlab.windowjoin import cases, workload
from streamlab.windowjoin.algorithm import SetJoin
from streamlab.windowjoin.driver import Driver
from streamlab.windowjoin.join import WindowJoin
from streamlab.windowjoin.oracle import right_batches
from streamlab.windowjoin.peers.duckdb_join import DuckdbJoin
from streamlab.windowjoin.settings import WindowjoinSettings
from streamlab.windowjoin.workload import Built

_Trial = Trial[WindowjoinSettings, Built]
QUICK_DURATION = 50_000
REHEARSAL_ROWS = 64
STEADY_WINDOWS = 10
"""Streams that are this many windows long spend little of their time filling and draining."""


class WindowjoinFamily(Family[WindowjoinSettings, Built]):
    summary = "Joins streams that each have a window of their own, by key and window id."
    Settings = WindowjoinSettings
    Algorithm = SetJoin
    algorithms: ClassVar = {
        "recompute": "streamlab.windowjoin.recompute:Recompute",
        "symmetric-hash": "streamlab.windowjoin.symmetric_hash:SymmetricHash",
        "subwindow": "streamlab.windowjoin.subwindow:Subwindow",
        "duckdb": "streamlab.windowjoin.peers.duckdb_join:DuckdbJoin",
    }
    metrics: ClassVar = {
        "output_rate": Metric("Output rate", "rows/s", "higher", "Joined rows a second."),
        "output_digest": Metric("Output digest", help="Six digits of the digest of all joined rows."),
        "ahead_rows": Metric("Rows ahead", "", "lower", "The most of one stream that waited for another stream."),
        "held_back_batches": Metric("Batches held back", help="How often the next batch to arrive had to wait."),
        "late_rows": Metric("Late rows", help="Those beyond their stream's `lateness`, which join nothing."),
    }
    starter = starter_config("windowjoin")
    template = Path(__file__).with_name("template.py")

    def quick(self, settings: WindowjoinSettings) -> dict[str, Any]:
        given = settings.workload
        return {} if given.streams[0].file else {"workload.duration": min(given.duration, QUICK_DURATION)}

    def build(self, settings: WindowjoinSettings, seeds: Seeds) -> Built:
        return workload.build(settings.workload, seeds.repetition)

    def tune(self, trial: _Trial) -> Model:
        if not issubclass(trial.algorithm, DuckdbJoin):
            return trial.options
        peer = trial.algorithm(trial.options)
        if len(choices := peer.choices(trial.workload)) == 1:
            return choices[0]
        with connect(cache_folder()) as connection:
            peer.load(connection, trial.workload)

            def run(options: Model) -> None:
                _digest(type(peer)(options).output(connection, trial.workload))

            return fastest(choices, lambda options: nullcontext(partial(run, options)))

    def rehearse(self, trial: _Trial) -> None:
        small = trial.workload.head(REHEARSAL_ROWS)
        with suppress(UserError):
            self.run(replace(trial, workload=small, keep=None, meter=Meter()))
        _digest([[np.zeros(1, np.int64)]])

    def run(self, trial: _Trial) -> Outcome:
        built, given, meter = trial.workload, trial.settings.workload, trial.meter
        algorithm = trial.algorithm(trial.options)
        metrics: dict[str, Any] = {}
        notes = []
        if isinstance(algorithm, DuckdbJoin):
            with connect(cache_folder()) as connection:
                with meter.preparing():
                    metrics["late_rows"] = algorithm.load(connection, built)
                digest = _consume(trial, algorithm.output(connection, built))
                notes.append(algorithm.note(connection))
        else:
            with meter.preparing():
                join = WindowJoin(built.query, given.ahead_rows, algorithm, meter.budget.zeros)
            driver = Driver(join, built, given.batch_rows, meter)
            digest = _consume(trial, ([*joined.windows, *joined.columns] for joined in driver.run()))
            metrics = {
                "ahead_rows": driver.most_ahead_rows,
                "held_back_batches": driver.held_back_batches,
                "late_rows": join.late_rows,
            }
        if metrics["late_rows"]:
            notes.append(f"{metrics['late_rows']:,} late rows were left out")
        if not digest.rows:
            notes.append("no rows joined")
        metrics |= {"output_rate": digest.rows / meter.seconds, "output_digest": digest.total % 900_000 + 100_000}
        rows_in = sum(len(source.times) for source in built.sources)
        steady_rate = rows_in / meter.seconds if _is_long(built) else None
        return Outcome(rows_in, digest.rows, digest, steady_rate, metrics, notes=notes)

    def verify(self, trial: _Trial, outcome: Outcome) -> str | None:
        def solve(_: Path) -> list[int]:
            with right_batches(trial.workload) as (late_rows, batches):
                right = _digest(batches)
            return [late_rows, right.rows, right.total]

        late_rows, *digest = cached("windowjoin-answer", trial.workload.recipe, solve).facts
        if outcome.metrics["late_rows"] != late_rows:  # a row with no partner leaves no trace in the digest
            return f"{outcome.metrics['late_rows']:,} late rows where there are {late_rows:,}"
        return outcome.answer.difference(Digest(*digest))

    def right_rows(self, trial: _Trial) -> pa.Table:
        with right_batches(trial.workload) as (_, batches):
            return trial.workload.as_table(batches)

    def cases(self, random: Random) -> Iterable[Case]:
        return cases.cases(random)


def _digest(batches: Iterable[list[np.ndarray]]) -> Digest:
    digest = Digest()
    for columns in batches:
        digest.add(columns)
    return digest


def _consume(trial: _Trial, batches: Iterator[list[np.ndarray]]) -> Digest:
    def keeping() -> Iterator[list[np.ndarray]]:
        for columns in batches:
            yield columns
            if trial.keep:
                with trial.meter.paused():
                    trial.keep(trial.workload.as_table([columns]))

    if trial.keep:
        with trial.meter.paused():
            trial.keep(trial.workload.as_table([]))
    with trial.meter.timing():
        return _digest(keeping())


def _is_long(built: Built) -> bool:
    def extent(times: np.ndarray, counts_rows: bool) -> int:
        return len(times) if counts_rows or not len(times) else int(times.max()) - int(times.min()) + 1

    return all(
        extent(source.times, given.counts_rows) >= STEADY_WINDOWS * given.grid.size
        for source, given in zip(built.sources, built.query.inputs, strict=True)
    )
