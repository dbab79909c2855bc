"""The `windows` family, as the harness sees it."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from random import Random
from typing import Any, ClassVar

import pyarrow as pa

from streamlab.data.arrays import mapped_table, save_table
from streamlab.errors import UserError
from streamlab.folders import input_bytes
from streamlab.harness import tolerance
from streamlab.harness.cache import Entry, cached, fingerprint
from streamlab.harness.contracts import Case, Family, Metric, Outcome, Seeds, Skip, Trial, starter_config
from streamlab.harness.digest import Digest
from streamlab.harness.fields import Model
from streamlab.harness.formulations import fastest
from streamlab.kernels.texts import Texts
from streamlab.windows import cases, generated, oracle, workload
from streamlab.windows.algorithm import Limited, Peer, WindowAlgorithm
from streamlab.windows.answers import Answer, needs_tolerance, shared_rows
from streamlab.windows.driver import FEWEST_STEADY_ROWS, drive, start_peer
from streamlab.windows.settings import WindowsSettings
from streamlab.windows.workload import Built

_Trial = Trial[WindowsSettings, Built]
QUICK_EVENTS = 200_000
REHEARSED_ROWS = 200
REHEARSED_OVERLAP = 4
_ROWS = "rows.arrow"


class WindowsFamily(Family[WindowsSettings, Built]):
    summary = "Window aggregates over a stream of events or transactions, whatever the order of ties."
    Settings = WindowsSettings
    Algorithm = WindowAlgorithm
    algorithms: ClassVar[Mapping[str, str]] = {
        "tuple-driven": "streamlab.windows.tuple_driven:TupleDriven",
        "recompute": "streamlab.windows.recompute:Recompute",
        "memory-db": "streamlab.windows.memory_db:MemoryDb",
        "shared-slices": "streamlab.windows.shared_slices:SharedSlices",
        "duckdb": "streamlab.windows.peers.duckdb_batch:DuckdbBatch",
        "polars": "streamlab.windows.peers.polars_batch:PolarsBatch",
        "bytewax": "streamlab.windows.peers.bytewax_flow:BytewaxFlow",
    }
    metrics: ClassVar[Mapping[str, Metric]] = {
        "anomalies": Metric("Anomalies", "", "lower", "Results that the right answer does not have."),
        "anomaly_share": Metric("Share of anomalies", "%", "lower", "Of the results given."),
        "missing_rows": Metric("Missing results", "", "lower", "Of the right answer, those never given."),
        "delay": Metric(
            "Delay in stream time", "", "lower", "The mean, from when a result is due; in seconds if times are dated."
        ),
        "late_rows": Metric("Late rows", "", "lower", "Beyond the lateness, and so in no window."),
        "aborted_rows": Metric("Aborted changes"),
        "unfinished_rows": Metric("Unfinished changes", help="Of transactions that are open when the log ends."),
    }
    starter = starter_config("windows")
    template = Path(__file__).with_name("template.py")

    def quick(self, settings: WindowsSettings) -> dict[str, Any]:
        stream = settings.workload.stream
        return {} if stream.file else {"workload.stream.events": min(stream.events, QUICK_EVENTS)}

    def disk_bytes(self, settings: WindowsSettings, seeds: Seeds) -> dict[str, int]:
        stream = settings.workload.stream
        name = fingerprint([stream, seeds.repetition * (stream.shuffle_ties or generated.has_ties(stream))])
        if stream.file:
            return {name: input_bytes(stream.file)}
        return {name: stream.events * ((80 if stream.transactions else 24) + 12 * (stream.key_type == "text"))}

    def build(self, settings: WindowsSettings, seeds: Seeds) -> Built:
        return workload.build(settings.workload, seeds)

    def tune(self, trial: _Trial) -> Model:
        _check_length(trial)
        if not issubclass(trial.algorithm, Peer) or trial.workload.events < FEWEST_STEADY_ROWS:
            return trial.options
        with closing(trial.algorithm(trial.options)) as peer:
            events = start_peer(peer, trial.workload, trial.meter)
            peer.load(events)
            choices, job = peer.formulations(), peer.job

        @contextmanager
        def prepared(options: Model) -> Iterator[Callable[[], None]]:
            with closing(trial.algorithm(options)) as peer:
                peer.start(job)
                peer.load(events)
                yield lambda: Answer(trial.workload, with_rows=False).add(peer.answer(), job.texts)

        return fastest(choices, prepared)

    def rehearse(self, trial: _Trial) -> None:
        _check_length(trial)
        whole = trial.workload
        shapes = {(query.kind, query.keys, query.aggregates): query for query in whole.queries}.values()
        short = [
            query._replace(grid=query.grid._replace(size=min(query.grid.size, REHEARSED_OVERLAP * query.grid.slide)))
            if query.kind in ("time", "count")
            else query
            for query in shapes
        ]
        small = dataclasses.replace(whole, records=whole.records[:REHEARSED_ROWS], queries=short)
        with suppress(UserError):  # a part of a sum may overflow where the whole does not
            drive(trial.algorithm(trial.options), small, REHEARSED_ROWS // 2, trial.meter, _compares_rows(trial))

    def run(self, trial: _Trial) -> Outcome:
        batch_rows, with_rows = trial.settings.workload.batch_rows, _compares_rows(trial) or bool(trial.keep)
        outcome = drive(trial.algorithm(trial.options), trial.workload, batch_rows, trial.meter, with_rows)
        if trial.keep:
            trial.keep(outcome.answer.table())
        return outcome

    def verify(self, trial: _Trial, outcome: Outcome) -> str | None:
        right = _right(trial.workload, _compares_rows(trial))
        if outcome.metrics["late_rows"] != right.facts["late_rows"]:
            return f"{outcome.metrics['late_rows']:,} late rows where there are {right.facts['late_rows']:,}"
        rows, right_rows = outcome.rows_out, right.facts["digest"][0]
        shared = rows if trial.algorithm.exact else shared_rows(outcome.answer.table(), _read(right))
        if not trial.algorithm.exact:
            problem = None
        elif needs_tolerance(trial.workload):
            problem = tolerance.difference(outcome.answer.table(), _read(right), trial.settings.tolerance)
        else:
            problem = outcome.answer.digest.difference(Digest(*right.facts["digest"]))
        if not problem:
            outcome.metrics |= {
                "anomalies": rows - shared,
                "anomaly_share": (rows - shared) / max(rows, 1),
                "missing_rows": right_rows - shared,
            }
        return problem

    def right_rows(self, trial: _Trial) -> pa.Table:
        return _read(_right(trial.workload, with_rows=True))

    def cases(self, random: Random) -> Iterable[Case]:
        return cases.cases(random)


def _check_length(trial: _Trial) -> None:
    most = trial.options.most_events if isinstance(trial.options, Limited) else None
    if most and trial.workload.events > most:
        raise Skip(f"it is run on at most {most:,} events")


def _compares_rows(trial: _Trial) -> bool:
    return not trial.algorithm.exact or needs_tolerance(trial.workload)


def _right(workload: Built, with_rows: bool) -> Entry:
    def solve(folder: Path) -> dict[str, Any]:
        answer = Answer(workload, with_rows)
        with oracle.sorted_out(workload) as connection:
            answer.add(oracle.right_results(workload, connection), Texts())
            late_rows = oracle.late_rows(connection)
        save_table(folder / _ROWS, answer.table())
        return {"digest": [answer.digest.rows, answer.digest.total], "late_rows": late_rows}

    recipe = [workload.name, workload.layout, workload.queries, workload.lateness, workload.keep_late, with_rows]
    return cached("windows-answer", recipe, solve)


def _read(right: Entry) -> pa.Table:
    return mapped_table(right.folder / _ROWS)
