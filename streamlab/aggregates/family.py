"""The `aggregates` family. The clock runs from the first row in to the digest of the last result."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from streamlab.aggregates import cases, oracle, workload
from streamlab.aggregates.algorithm import Aggregator
from streamlab.aggregates.interpreted import Interpreted
from streamlab.aggregates.operator import describe
from streamlab.aggregates.peers.sqlite_classes import SqliteClasses
from streamlab.aggregates.settings import AggregatesSettings
from streamlab.aggregates.workload import Built
from streamlab.columns.types import FLOAT
from streamlab.errors import UserError
from streamlab.harness import tolerance
from streamlab.harness.cache import cached
from streamlab.harness.contracts import Case, Family, Metric, Outcome, Seeds, Trial, starter_config
from streamlab.harness.digest import Digest
from streamlab.harness.meters import Meter

_Trial = Trial[AggregatesSettings, Built]
QUICK_ROWS = 10_000
REHEARSAL_ROWS = 500


class AggregatesFamily(Family[AggregatesSettings, Built]):
    summary = "Runs an aggregate that is written in SQL, for each key of a stream."
    Settings = AggregatesSettings
    Algorithm = Aggregator
    algorithms: ClassVar = {
        "interpreted": "streamlab.aggregates.interpreted:Interpreted",
        "compiled": "streamlab.aggregates.compiled:Compiled",
        "sqlite": "streamlab.aggregates.peers.sqlite_classes:SqliteClasses",
    }
    metrics: ClassVar = {
        "first_result_seconds": Metric("Time to first result", "s", "lower", "Until a batch with a result is out."),
        "first_result_rows": Metric("Rows to first result", "", "lower", "How many rows had come with its cause."),
    }
    starter = starter_config("aggregates")
    template = Path(__file__).with_name("template.py")

    def quick(self, settings: AggregatesSettings) -> dict[str, Any]:
        return {} if settings.workload.file else {"workload.rows": min(settings.workload.rows, QUICK_ROWS)}

    def explain(self, settings: AggregatesSettings, seeds: Seeds, dot: bool) -> str | None:
        aggregate, frame = (job := workload.job_of(settings.workload)).aggregate, job.frame
        blocks = "blocks" if aggregate.blocking else "does not block"
        return None if dot else f"{aggregate.name} {blocks}; it {describe(aggregate, frame)}"

    def build(self, settings: AggregatesSettings, seeds: Seeds) -> Built:
        return workload.build(settings.workload, seeds.repetition)

    def rehearse(self, trial: _Trial) -> None:
        with suppress(UserError):
            self.run(replace(trial, workload=trial.workload.head(REHEARSAL_ROWS), keep=None, meter=Meter()))
        Digest().add(trial.workload.columns(_no_results(trial.workload)))

    def run(self, trial: _Trial) -> Outcome:
        built, meter, algorithm = trial.workload, trial.meter, trial.algorithm(trial.options)
        notes = [f"{built.null_rows:,} rows with a NULL argument were left out"] * bool(built.null_rows)
        if not built.answer:
            notes.append("with no `answer`, the results were checked only against those of `interpreted`")
        with meter.preparing():
            if isinstance(algorithm, SqliteClasses):
                algorithm.load(built)
                batches = algorithm.output(built)
                notes.append("SQLite has the whole input at the start, and gives its results key by key")
            else:
                algorithm.open(built.job, meter.budget)
                batches = _drive(algorithm, built, trial.settings.workload.batch_rows, meter)
        digest, kept, metrics = Digest(), [], dict.fromkeys(self.metrics)
        with meter.timing():
            for words in batches:
                if len(words[0]):
                    if not digest.rows:
                        metrics["first_result_seconds"] = meter.clock.now()
                        metrics["first_result_rows"] = min(int(words[0].min()) + 1, len(built.keys))
                    digest.add(built.columns(words))
                if trial.keep or _rounds(built):
                    with meter.paused():
                        kept.append(built.as_table(words))
        if trial.keep:
            trial.keep(_joined(built, kept))
        answer = _joined(built, kept) if _rounds(built) else digest
        return Outcome(len(built.keys), digest.rows, answer, len(built.keys) / meter.seconds, metrics, notes=notes)

    def verify(self, trial: _Trial, outcome: Outcome) -> str | None:
        def solve(_: Path) -> list[int]:
            right = Digest()
            right.add(self.right_rows(trial).columns)
            return [right.rows, right.total]

        if _rounds(trial.workload):
            return tolerance.difference(outcome.answer, self.right_rows(trial))
        return outcome.answer.difference(Digest(*cached("aggregates-answer", trial.workload.recipe, solve).facts))

    def right_rows(self, trial: _Trial) -> pa.Table:
        built, meter, interpreted = trial.workload, Meter(), Interpreted(None)
        if built.answer:
            return built.as_table(oracle.right_words(built, built.answer))
        interpreted.open(built.job, meter.budget)
        batches = _drive(interpreted, built, trial.settings.workload.batch_rows, meter)
        return _joined(built, list(map(built.as_table, batches)))

    def cases(self, random: Random) -> Iterable[Case]:
        return cases.cases(random)


def _drive(algorithm: Aggregator, built: Built, batch_rows: int, meter: Meter) -> Iterator[list[np.ndarray]]:
    """Results as row, key and values. The row of those that come at the end is the number of rows."""
    count = len(built.keys)
    for start in range(0, count, batch_rows):
        batch = slice(start, start + batch_rows)
        rows, keys, columns = algorithm.push(built.keys[None, batch], built.arguments[:, batch])
        yield [rows + start, keys[0], *columns]
        meter.progress(min(batch.stop, count))
    _, keys, columns = algorithm.finish()
    yield [np.full(keys.shape[1], count), keys[0], *columns]


def _rounds(built: Built) -> bool:
    """Whether DuckDB's floats may differ in the last digits. The family's own means are one division of exact sums."""
    return not built.job.name and bool(built.answer) and FLOAT in [each.type for each in built.job.aggregate.results]


def _joined(built: Built, tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables([built.as_table(_no_results(built)), *tables])


def _no_results(built: Built) -> list[np.ndarray]:
    return list(np.zeros((2 + len(built.job.aggregate.results), 0), np.int64))
