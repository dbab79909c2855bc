"""The `streamview` family, as the harness sees it."""

import dataclasses
import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import Any, ClassVar

import pyarrow as pa

from streamlab.errors import UserError
from streamlab.folders import cache_folder
from streamlab.harness.contracts import Case, Family, Metric, Outcome, Seeds, Skip, Trial, starter_config
from streamlab.harness.digest import Digest
from streamlab.harness.fields import Model
from streamlab.harness.meters import Meter
from streamlab.kernels.spans import Spans
from streamlab.semistream.family import device_notes, device_provenance
from streamlab.semistream.join import MOST_BUDGET_BYTES
from streamlab.storage.devices import actual_device, open_device
from streamlab.streamview import oracle
from streamlab.streamview.disk import Disk, Heap
from streamlab.streamview.maintenance import Skeleton
from streamlab.streamview.pipeline import Pipeline
from streamlab.streamview.plan import Plan, checked
from streamlab.streamview.settings import StreamviewSettings, Workload
from streamlab.streamview.stages import divide, stage_of
from streamlab.streamview.workload import Built, build
from streamlab.units import format_bytes, size_bytes
from streamlab.views.family import ViewsFamily
from streamlab.views.settings import ViewsSettings

_Trial = Trial[StreamviewSettings, Built]
QUICK_ROWS = 30_000
LEAST_HEADROOM_BYTES = 100_000
STEADY_TURNOVERS = 5
"""The rate is always that of the whole run. It counts as steady if the stream is this many times what ever waited."""


class StreamviewFamily(Family[StreamviewSettings, Built]):
    summary = "A stream joined with a view over changing disk relations: a chain of joins against materializing."
    Settings = StreamviewSettings
    Algorithm = Plan
    algorithms: ClassVar[Mapping[str, str]] = {
        "chain": "streamlab.streamview.chain:Chain",
        "materialized": "streamlab.streamview.materialized:Materialized",
    }
    metrics: ClassVar[Mapping[str, Metric]] = {
        "maintenance_bytes": Metric("Memory of maintenance", "B", "lower", "Its skeleton and buffer, before growth."),
        "join_bytes": Metric("Memory of the joins", "B", help="What the budget leaves for waiting tuples and pages."),
        "written_bytes": Metric("Bytes written", "B", "lower", "By merges and to the heap, during the timed run."),
        "merges": Metric("Merges", "", "lower", "How often a file was written again."),
        "commit_seconds": Metric("Time in commits", "s", "lower", "Maintenance, with the reads for a view's new rows."),
        "merge_seconds": Metric("Time in merges", "s", "lower", "Without the draining of the joins before each."),
        "stored_bytes": Metric("On disk", "B", "lower", "The joins' first files, and any heap that maintenance needs."),
        "waiting_tuples": Metric("Waiting tuples", help="The most in any one join."),
        "budget_bytes": Metric("Budget", "B", help="`memory` in bytes."),
    }
    usual_plots = ("service_rate", "written_bytes", "state_bytes")
    starter = starter_config("streamview")
    template = Path(__file__).with_name("template.py")

    def quick(self, settings: StreamviewSettings) -> dict[str, Any]:
        """A shorter stream, with as many tuples between two transactions."""
        stream, changes = settings.workload.stream, settings.workload.changes
        if stream.file or stream.rows <= QUICK_ROWS:
            return {}
        fewer = {"workload.changes.transactions": math.ceil(changes.transactions * QUICK_ROWS / stream.rows)}
        return {"workload.stream.rows": QUICK_ROWS} | ({} if changes.file else fewer)

    def disk_bytes(self, settings: StreamviewSettings, seeds: Seeds) -> dict[str, int]:
        given = settings.workload.of_views()
        tables = ViewsFamily().disk_bytes(ViewsSettings(workload=given), seeds)
        rows = sum(tables.values()) // 32
        # The heap, the relations' files and the view's, for each history.
        copies = 4 * (sum(tables.values()) + rows * settings.workload.filler_bytes)
        return tables | {f"{given}, {settings.workload.filler_bytes}": copies}

    def provenance(self, points: list[StreamviewSettings]) -> dict[str, Any]:
        return device_provenance(point.device for point in points)

    def build(self, settings: StreamviewSettings, seeds: Seeds) -> Built:
        return build(settings.workload, seeds)

    def tune(self, trial: _Trial) -> Model:
        with _set_up(dataclasses.replace(trial, meter=Meter())):
            return trial.options

    def rehearse(self, trial: _Trial) -> None:
        """With changes that are too many for their buffers, so that merges are rehearsed too."""
        small = Workload.model_validate(
            {"generated": {"rows": 300}, "stream": {"rows": 400}, "changes": {"rows": 200, "transactions": 2}}
        )
        switches = {name: value for name, value in trial.settings.join_options.items() if isinstance(value, bool)}
        settings = trial.settings.model_copy(update={"workload": small, "memory": "4MB", "join_options": switches})
        options = trial.options.model_copy(update={"change_buffer": 0})
        self.run(dataclasses.replace(trial, settings=settings, workload=build(small, Seeds(0, 0)), options=options))

    def run(self, trial: _Trial) -> Outcome:
        meter, digest, workload = trial.meter, Digest(), trial.workload
        with _set_up(trial) as (pipeline, disk, metrics):
            if trial.keep:
                with meter.paused():
                    trial.keep(_no_rows(workload))
            with meter.timing():
                for records in pipeline.results():
                    digest.add(records)
                    if trial.keep:
                        with meter.paused():
                            trial.keep(workload.as_table(records))
        steady = workload.rows >= STEADY_TURNOVERS * max(pipeline.most_waiting, 1)
        outcome = Outcome(workload.rows, digest.rows, digest, workload.rows / meter.seconds if steady else None)
        outcome.metrics = metrics | {
            "written_bytes": disk.written_bytes,
            "merges": pipeline.merges,
            "commit_seconds": pipeline.commit_seconds,
            "merge_seconds": pipeline.merge_seconds,
            "waiting_tuples": pipeline.most_waiting,
        }
        outcome.notes = device_notes(trial.settings.device, disk.device.name)
        if pipeline.commits and not pipeline.merges:
            outcome.notes.append("where no merge was due, the cost of writing the changes is not in the rate")
        return outcome

    def verify(self, trial: _Trial, outcome: Outcome) -> str | None:
        return outcome.answer.difference(oracle.expected(trial.workload))

    def right_rows(self, trial: _Trial) -> pa.Table:
        workload = trial.workload
        return pa.concat_tables([_no_rows(workload), *map(workload.as_table, oracle.right_batches(workload))])

    def cases(self, random: Random) -> Iterable[Case]:
        from streamlab.streamview.cases import cases

        return cases(random)


@contextmanager
def _set_up(trial: _Trial) -> Iterator[tuple[Pipeline, Disk, dict[str, Any]]]:
    """Materialize, load the maintainers, and divide what they leave of the budget."""
    settings, workload, meter, budget = trial.settings, trial.workload, trial.meter, trial.meter.budget
    name, memory = actual_device(settings.device), size_bytes(settings.memory, workload.total_bytes)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder, open_device(name, meter) as device:
        with meter.paused():
            groups = checked(trial.algorithm(trial.options).groups(workload.links), workload.links)
            stages = [stage_of(workload, group, settings.join_algorithm(), name, trial.calibrated) for group in groups]
            maintained = [at for at, stage in enumerate(stages) if stage.changes and len(stage.group.links) > 1]
            skeletons = {at: Skeleton(workload, groups[at]) for at in maintained}
            disk = Disk(device, Path(folder))
        with meter.preparing():
            heap = Heap(workload.history, disk, budget, kept=bool(skeletons))
            for skeleton in skeletons.values():
                skeleton.load(budget)
        with meter.paused():
            kept = budget.used_bytes
            aside = kept + int(kept * trial.options.headroom) + LEAST_HEADROOM_BYTES * bool(kept)
            lacking = max(divide(stages, memory - aside, trial.options.change_buffer), budget.peak_bytes - memory)
            if lacking > 0:
                raise _too_small(memory, lacking, kept)
            budget.limit_bytes = memory
            pipeline = Pipeline(workload, stages, skeletons, heap, disk)
        meter.prepare_seconds += pipeline.prepare_seconds
        files = sum(stage.problem.relation.file.stat().st_size for stage in stages)
        metrics = {
            "maintenance_bytes": kept,
            "join_bytes": sum(stage.problem.budget_bytes for stage in stages),
            "stored_bytes": files + workload.history.addresses[0] * bool(skeletons),
            "budget_bytes": memory,
        }
        yield pipeline, disk, metrics


def _too_small(memory: int, lacking: int, kept: int) -> Exception:
    """That a view cannot be maintained in a budget is a result; that no join fits it is a mistake."""
    if lacking > MOST_BUDGET_BYTES // 2:
        return UserError("join_options: no memory is enough for these")
    problem = (
        f"{format_bytes(memory)} is too little; the least that works is {format_bytes(memory + lacking, round_up=True)}"
    )
    return Skip(f"maintenance keeps {format_bytes(kept)}, so {problem}") if kept else UserError(f"memory: {problem}")


def _no_rows(workload: Built) -> pa.Table:
    return workload.as_table([Spans.of([])] * (1 + len(workload.links)))
