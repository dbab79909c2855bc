"""What happens inside the fresh process of one task: the tuning of an algorithm, or a trial."""

import cProfile
import dataclasses
import functools
import gc
import inspect
import math
import pstats
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numba.core import event

from streamlab import heap, sources
from streamlab.data.arrays import numbers
from streamlab.errors import UserError
from streamlab.harness import cache, registry
from streamlab.harness.contracts import Family, Outcome, Seeds, Skip, Trial
from streamlab.harness.digest import Digest
from streamlab.harness.fields import Model
from streamlab.harness.meters import Meter, OverBudget
from streamlab.units import format_bytes

SLACK_BYTES = 4_000_000
SLACK_SHARE = 0.05
"""The process may grow this much beyond the budget: the interpreter's own heap, threads' stacks, a batch in flight."""
UNCOUNTED_BYTES = 16_000_000
"""Within a generous budget, or with none, a process that grows this much beyond twice its count gets a note."""


@dataclass
class Task:
    family: str
    settings: Model
    seeds: Seeds
    algorithm: str
    options: dict[str, Any]
    calibrations: dict[str, Any] = field(default_factory=dict)
    timeout_seconds: float = 600
    steps: tuple[Literal["tune", "run"], ...] = ("run",)
    rows_file: Path | None = None
    """Where to keep the output."""
    right_rows_file: Path | None = None
    """Where to put the oracle's rows if the answer is wrong."""
    profile: bool = False
    cluster: str | None = None
    roots: list[str] = field(default_factory=list)
    """On a worker: the folders that stand for those from which the plug-in imports."""
    code: dict[str, str] | None = None
    """On a worker: the client's `trial_code`, which must be found here too."""


@dataclass
class Report:
    status: Literal["ok", "wrong", "failed", "timeout", "skipped", "refused", "foreign"] = "ok"
    """`refused` is for a mistake of the user's, and `foreign` for a worker with other code."""
    error: str | None = None
    traceback: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    calibrations: dict[str, Any] = field(default_factory=dict)
    """Those that this task made."""
    values: dict[str, Any] = field(default_factory=dict)
    series: dict[str, bytes] = field(default_factory=dict)
    """As Parquet."""
    profile: list[tuple[str, int, float]] = field(default_factory=list)
    """Each function, with its calls and its own seconds."""
    host: str | None = None
    """Set on a cluster."""
    losses: list[str] = field(default_factory=list)
    """What became of earlier tries whose workers died."""


class _Limit(event.Listener):
    """Tells the server when the time limit applies, and notices a kernel being compiled or loaded on the clock."""

    def __init__(self, signal: Callable[[bool], None]) -> None:
        self.signal = signal
        self.meter: Meter | None = None
        self.disturbed = False
        self.holds = 1

    @contextmanager
    def watching(self, meter: Meter) -> Iterator[None]:
        self.meter, self.disturbed = meter, False
        self._hold(-1)
        with event.install_listener("numba:compiler_lock", self):
            yield
        self._hold(1)

    @contextmanager
    def excusing(self, function: Callable[..., Any]) -> Iterator[None]:
        """For a builder or a calibration. One that is not streamlab's own could hang, and so counts."""
        own = Path(inspect.getfile(function)).is_relative_to(sources.PACKAGE)
        self._hold(own)
        try:
            yield
        finally:
            self._hold(-own)

    def on_start(self, _: Any) -> None:
        self.disturbed |= self.meter is not None and self.meter.running
        self._hold(1)

    def on_end(self, _: Any) -> None:
        self._hold(-1)

    def _hold(self, change: int) -> None:
        before, self.holds = self.holds, self.holds + change
        if bool(before) != bool(self.holds):
            self.signal(not self.holds)


def perform(task: Task, signal: Callable[[bool], None]) -> Report:
    """Do a task. `signal(True)` starts the count towards its time limit, and `signal(False)` holds it."""
    heap.settle()
    report, limit = Report(), _Limit(signal)
    cache.around_build = limit.excusing
    sys.path += task.roots
    try:
        family = registry.family(task.family)
        algorithm = registry.algorithm(task.family, task.algorithm)
        if missing := [module for module in algorithm.requires if not find_spec(module)]:
            raise Skip(f"needs {' and '.join(missing)}: pip install {' '.join(missing)}")
        if task.code and task.code != (code := registry.trial_code(type(family), algorithm)):
            other = " and ".join(name for name in code | task.code if code.get(name) != task.code.get(name))
            return Report("foreign", f"it has another version of {other}; install the same there as here")

        def calibrated(name: str, measure: Callable[[], Any]) -> Any:
            key = f"{name}@{sources.loaded_digest(Path(inspect.getfile(measure)))}"
            if key not in task.calibrations:
                with limit.excusing(measure):
                    task.calibrations[key] = report.calibrations[key] = measure()
            return task.calibrations[key]

        workload = family.build(task.settings, task.seeds)
        options = algorithm.Options.model_validate(task.options)
        trial = Trial(
            task.settings, task.seeds, workload, algorithm, options, Meter(), calibrated, cluster=task.cluster
        )
        if "tune" in task.steps:
            with limit.watching(trial.meter):
                trial.options = family.tune(trial)
        report.options = _stored(trial.options)
        if "run" in task.steps:
            _run(task, family, trial, limit, report)
    except Skip as reason:
        report.status, report.error = "skipped", str(reason)
    except UserError as error:
        report.status, report.error = "refused", str(error)
    except (Exception, SystemExit) as error:
        report.status, report.error = "failed", f"{type(error).__name__}: {str(error).strip()[:500]}"
        report.traceback = _own_traceback(error, task.algorithm)
    return report


def _stored(options: Model) -> dict[str, Any]:
    """Options with no value are left out, unless that would give them their default."""

    def merged(valued: Any, changed: Any) -> Any:
        if isinstance(valued, dict) and isinstance(changed, dict):
            return valued | {key: merged(valued.get(key), value) for key, value in changed.items()}
        return list(map(merged, valued, changed)) if isinstance(valued, list) else changed

    dump = functools.partial(options.model_dump, mode="json", by_alias=True)
    return dict(merged(dump(exclude_none=True), dump(exclude_defaults=True)))


def _run(task: Task, family: Family[Any, Any], trial: Trial[Any, Any], limit: _Limit, report: Report) -> None:
    with limit.watching(trial.meter):
        family.rehearse(trial)
    for _ in range(3):
        gc.collect()
        meter = _ProfiledMeter() if task.profile else Meter()
        with _keeping(task.rows_file) as keep, limit.watching(meter):
            trial = dataclasses.replace(trial, meter=meter, keep=keep)
            outcome = family.run(trial)
        if not limit.disturbed:
            break
    else:
        outcome.notes.append("kernels were compiled on the clock")
    if task.rows_file:
        outcome.notes.append("rows were kept, which slows a trial")
    if problem := family.verify(trial, outcome):
        report.status, report.error = "wrong", problem
        if task.right_rows_file:
            pq.write_table(family.right_rows(trial), task.right_rows_file)
    elif not trial.algorithm.peer:
        _hold_to_budget(meter)
        counts = outcome.metrics.get("state_bytes", 0) is not None  # a family may leave it blank
        if counts and meter.rss_bytes > 2 * meter.budget.peak_bytes + UNCOUNTED_BYTES:
            outcome.notes.append("used over twice the memory that it counted (see rss_bytes)")
    elif _is_over_budget(meter):
        outcome.notes.append("used more memory than the budget, to which an outside engine is not held")
    report.values = _values(meter, outcome, trial.algorithm.peer)
    series = dict(outcome.series)
    if meter.timeline:
        series["timeline"] = dict(zip(("seconds", "rows_in", "state_bytes"), zip(*meter.timeline), strict=True))  # noqa: B905
    report.series = {name: _parquet(columns) for name, columns in series.items()}
    if isinstance(meter, _ProfiledMeter):
        report.profile = meter.functions()


def _is_over_budget(meter: Meter) -> bool:
    limit = meter.budget.limit_bytes
    return limit is not None and meter.rss_bytes > limit * (1 + SLACK_SHARE) + SLACK_BYTES


def _hold_to_budget(meter: Meter) -> None:
    if _is_over_budget(meter):
        limit = meter.budget.limit_bytes or 0
        raise OverBudget(
            f"the process grew by {format_bytes(meter.rss_bytes)} on a budget of {format_bytes(limit)}, "
            f"and the algorithm counted only {format_bytes(meter.budget.peak_bytes)}"
        )


def _values(meter: Meter, outcome: Outcome, peer: bool) -> dict[str, Any]:
    overall = outcome.rows_in / meter.seconds if meter.seconds else None
    digest = outcome.digest or outcome.answer
    values = {
        "rows_in": outcome.rows_in,
        "rows_out": outcome.rows_out,
        "seconds": meter.seconds,
        "prepare_seconds": meter.prepare_seconds,
        "service_rate": overall if outcome.steady_rate is None else outcome.steady_rate,
        "overall_rate": overall,
        "read_bytes": meter.read_bytes,
        "read_ops": meter.read_ops,
        # An outside engine counts nothing, and zero would flatter it.
        "state_bytes": None if peer else meter.budget.peak_bytes,
        "rss_bytes": meter.rss_bytes,
        "steady": outcome.steady_rate is not None,
        "digest": f"{digest.total:#018x}" if isinstance(digest, Digest) else None,
        "notes": "; ".join(dict.fromkeys(outcome.notes)),
    } | outcome.metrics
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}
    return {name: _rounded(value) if isinstance(value, float) else value for name, value in plain.items()}


def _rounded(value: float) -> float | None:
    return float(f"{value:.7g}") if math.isfinite(value) else None


def _parquet(columns: Any) -> bytes:
    def column(values: Any) -> pa.Array:
        plain = np.asarray(values)
        return numbers(plain) if plain.dtype.kind in "iuf" else pa.array(values)

    sink = pa.BufferOutputStream()
    table = pa.Table.from_arrays([column(values) for values in columns.values()], list(columns))
    pq.write_table(table, sink, compression="zstd", use_dictionary=False, write_statistics=False, store_schema=False)
    return bytes(sink.getvalue())


@contextmanager
def _keeping(file: Path | None) -> Iterator[Callable[[pa.Table], None] | None]:
    writers: list[pq.ParquetWriter] = []

    def keep(table: pa.Table) -> None:
        if not writers:
            writers.append(pq.ParquetWriter(file, table.schema))
        writers[0].write_table(table.cast(writers[0].schema))
        pa.default_memory_pool().release_unused()

    try:
        yield keep if file else None
    finally:
        for writer in writers:
            writer.close()


def _own_traceback(error: BaseException, algorithm: str) -> str:
    """The traceback from the plug-in's first frame on, or all of it if it has none."""
    start = frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != algorithm:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames or start))


class _ProfiledMeter(Meter):
    """Profiles exactly the time that is charged to the algorithm."""

    def __init__(self) -> None:
        self._profiler = cProfile.Profile()
        super().__init__()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "running":
            (self._profiler.enable if value else self._profiler.disable)()

    def functions(self) -> list[tuple[str, int, float]]:
        found = pstats.Stats(self._profiler).stats.items()  # type: ignore[attr-defined]
        return [
            (f"{name} ({Path(file).name}:{line})" if line else name, calls, seconds)
            for (file, line, name), (_, calls, seconds, *_) in found
        ]
