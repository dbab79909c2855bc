"""The `semistream` family, as the harness sees it."""

import bisect
import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from random import Random
from typing import Any, ClassVar

import pyarrow as pa

from streamlab.data.arrivals import Arrivals, Recorded
from streamlab.data.keys import derive_seed
from streamlab.errors import UserError
from streamlab.folders import input_bytes
from streamlab.harness.cache import fingerprint
from streamlab.harness.contracts import Case, Family, Metric, Outcome, Seeds, Trial, starter_config
from streamlab.harness.fields import Model
from streamlab.harness.meters import Meter
from streamlab.semistream import latency, oracle
from streamlab.semistream.driver import as_table, drive
from streamlab.semistream.generated import generate, miniature
from streamlab.semistream.join import MOST_BUDGET_BYTES, Join, Joined, Problem
from streamlab.semistream.loaded import load, recorded_arrivals
from streamlab.semistream.metered import MeteredStream
from streamlab.semistream.paced import Latencies, PacedStream, numbered
from streamlab.semistream.settings import DEFAULT_SECONDS, SemistreamSettings
from streamlab.semistream.workload import Built
from streamlab.storage.calibration import ReadCosts, as_of_now, measure_reads
from streamlab.storage.devices import MODELS, DeviceName, actual_device
from streamlab.storage.relation import LongRows
from streamlab.storage.rows import Rows
from streamlab.units import format_bytes, size_bytes

_Trial = Trial[SemistreamSettings, Built]
QUICK_RELATION_BYTES = 24_000_000
SLOWEST_PROBE = 5
"""Times the stream's `seconds`: how long a probe on a real device may need to get enough tuples."""


class SemistreamFamily(Family[SemistreamSettings, Built]):
    summary = "A fast stream joined with a relation on disk, in limited memory."
    Settings = SemistreamSettings
    Algorithm = Join
    algorithms: ClassVar[Mapping[str, str]] = {
        "index-lookup": "streamlab.semistream.index_lookup:IndexLookup",
        "meshjoin": "streamlab.semistream.meshjoin:MeshJoin",
        "partitioned-meshjoin": "streamlab.semistream.partitioned_meshjoin:PartitionedMeshJoin",
        "cached-meshjoin": "streamlab.semistream.cached_meshjoin:CachedMeshJoin",
        "hybridjoin": "streamlab.semistream.hybridjoin:HybridJoin",
        "cachejoin": "streamlab.semistream.cachejoin:CacheJoin",
        "rangemesh": "streamlab.semistream.rangemesh:RangeMesh",
        "duckdb": "streamlab.semistream.peers.duckdb_batches:DuckdbBatches",
        "polars": "streamlab.semistream.peers.polars_batches:PolarsBatches",
        "sqlite": "streamlab.semistream.peers.sqlite_lookups:SqliteLookups",
        "lmdb": "streamlab.semistream.peers.lmdb_lookups:LmdbLookups",
    }
    metrics: ClassVar[Mapping[str, Metric]] = {
        "read_bytes_per_tuple": Metric("Read per tuple", "B", "lower", "In the steady state, if there is one."),
        "read_bytes_per_iteration": Metric("Read per iteration", "B", "lower", "Of the algorithm's main loop."),
        "read_seconds_per_iteration": Metric("I/O per iteration", "s", "lower", "The time the device was busy."),
        "waiting_tuples": Metric("Waiting tuples", help="The most that were taken and not yet served."),
        "share_of_limit": Metric("Share of the limit", "", "higher", "Of waiting_tuples ÷ scan_seconds."),
        "predicted_rate": Metric("Predicted rate", "rows/s", "higher", "By the algorithm's own cost model."),
        "scan_seconds": Metric("Bare scan", "s", help="Of the relation: in reads of 1 MiB, or one if modelled."),
        "budget_bytes": Metric("Budget", "B", help="`memory` in bytes."),
        "relation_bytes": Metric("Relation", "B", help="Of its keys and payloads."),
        **latency.METRICS,
    }
    usual_plots = ("service_rate", "read_bytes_per_tuple", "state_bytes")
    starter = starter_config("semistream")
    template = Path(__file__).with_name("template.py")

    def quick(self, settings: SemistreamSettings) -> dict[str, Any]:
        relation, stream = settings.workload.relation, settings.workload.stream
        shrunk: dict[str, Any] = {"workload.stream.seconds": min(stream.seconds or 0.1, 0.1)}
        if not relation.file:
            shrunk["workload.relation.rows"] = min(relation.rows, QUICK_RELATION_BYTES // relation.row_bytes)
        return shrunk

    def disk_bytes(self, settings: SemistreamSettings, seeds: Seeds) -> dict[str, int]:
        relation, stream = settings.workload.relation, settings.workload.stream
        if relation.file and stream.file:  # the relation is kept as read, paged and sorted
            files = relation.file, stream.file
            sizes = [input_bytes(file) * (1.3 if file.suffix == ".csv" or file.is_dir() else 4) for file in files]
            return {f"{relation.file} {stream.file}": int(3 * sizes[0] + sizes[1])}
        row_bytes = relation.row_bytes if relation.keys != "text" else 2 * (relation.row_bytes + 17)
        return {fingerprint(relation): int(1.01 * relation.rows * row_bytes)}

    def provenance(self, points: list[SemistreamSettings]) -> dict[str, Any]:
        return device_provenance(point.device for point in points)

    def build(self, settings: SemistreamSettings, seeds: Seeds) -> Built:
        if not settings.workload.relation.file:
            return generate(settings.workload, seeds)
        workload = load(settings.workload)
        if settings.workload.stream.arrivals == "recorded":
            recorded_arrivals(settings.workload.stream)
        if settings.workload.stream.paced:
            return workload._replace(stream_source=numbered(workload.stream_source))
        return workload

    def tune(self, trial: _Trial) -> Model:
        algorithm, problem = trial.algorithm(trial.options), _problem(trial)
        if problem.budget_bytes <= 0 or not algorithm.fits(problem):
            raise UserError(_too_small(trial, algorithm, problem))
        algorithm.prepare(problem)
        return algorithm.tune(problem)

    def rehearse(self, trial: _Trial) -> None:
        problem = _problem(trial)
        workload = miniature(problem.relation.form.hashed)
        small = dataclasses.replace(problem, workload=workload)
        device = actual_device(trial.settings.device)
        drive(
            trial.algorithm(trial.options),
            small,
            device,
            trial.meter,
            lambda meter: MeteredStream(workload.stream_source, meter, 64),
        )
        if trial.settings.workload.stream.paced:
            _run_paced(trial, small, Meter(), _drawn_arrivals(trial, 1e5), 64, None)

    def run(self, trial: _Trial) -> Outcome:
        with trial.meter.paused():
            problem, device = _problem(trial), actual_device(trial.settings.device)
            present = dataclasses.replace(problem, reads=as_of_now(problem.reads, device, problem.relation))
            predicted = trial.algorithm(trial.options).predict(present)
        algorithm = trial.algorithm(trial.options)
        source, stream = trial.workload.stream_source, trial.settings.workload.stream
        rows, seconds = _stream_rows(trial), stream.steady_seconds
        if stream.paced and not stream.latency_bound_seconds:
            with trial.meter.paused():
                arrivals = _arrivals(trial, stream.rate)
            outcome, _ = _run_paced(trial, problem, trial.meter, arrivals, rows, seconds, trial.keep)
        else:
            outcome = drive(
                algorithm,
                problem,
                device,
                trial.meter,
                lambda meter: MeteredStream(source, meter, rows, seconds),
                trial.keep,
            )
        probes = _search(trial, problem, outcome) if stream.latency_bound_seconds else []
        outcome.digest = outcome.answer
        outcome.answer = [(run.rows_in, run.answer) for run in (outcome, *(probe.outcome for probe in probes))]
        if stream.paced and stream.file:
            outcome.notes.append("each tuple carries an 8-byte number, by which it is timed")
        outcome.metrics |= {
            "predicted_rate": predicted,
            "scan_seconds": problem.reads.scan_seconds,
            "budget_bytes": trial.meter.budget.limit_bytes,
            "relation_bytes": problem.relation.total_bytes,
        }
        outcome.notes += device_notes(trial.settings.device, device)
        return outcome

    def verify(self, trial: _Trial, outcome: Outcome) -> str | None:
        left = trial.settings.workload.how == "left"
        for probe, (rows, digest) in enumerate(outcome.answer):
            if wrong := digest.difference(oracle.expected(trial.workload, left, rows, _stream_rows(trial))):
                return f"in probe {probe} of the search: {wrong}" if probe else wrong
        return None

    def right_rows(self, trial: _Trial) -> pa.Table:
        batches = oracle.right_batches(trial.workload, trial.settings.workload.how == "left", _stream_rows(trial) or 0)
        return pa.concat_tables(
            as_table(trial.workload, batch) for batch in [Joined.padded(Rows.concatenate([])), *batches]
        )

    def cases(self, random: Random) -> Iterable[Case]:
        from streamlab.semistream.cases import cases

        return cases(random)


def _arrivals(trial: _Trial, rate: float | None) -> Arrivals | Recorded:
    wanted = trial.settings.workload.stream
    return _drawn_arrivals(trial, rate) if rate and wanted.arrivals != "recorded" else recorded_arrivals(wanted, rate)


def _drawn_arrivals(trial: _Trial, rate: float) -> Arrivals:
    wanted, seed = trial.settings.workload.stream, derive_seed(trial.seeds.repetition, "arrivals")
    pattern = "steady" if wanted.arrivals == "recorded" else wanted.arrivals
    return Arrivals(rate, pattern, seed, wanted.burst_period_seconds, wanted.burst_share)


def _run_paced(
    trial: _Trial,
    problem: Problem,
    meter: Meter,
    arrivals: Arrivals | Recorded,
    rows: int | None,
    seconds: float | None,
    keep: Callable[[pa.Table], None] | None = None,
) -> tuple[Outcome, Latencies]:
    device = actual_device(trial.settings.device)
    stream = PacedStream(problem.workload.stream_source, meter, rows, seconds, arrivals, device in MODELS)
    outcome = drive(trial.algorithm(trial.options), problem, device, meter, lambda _: stream, keep)
    latency.record(outcome, latencies := stream.latencies())
    return outcome, latencies


def _search(trial: _Trial, problem: Problem, flat_out: Outcome) -> list[latency.Probe]:
    """Each probe is a run of its own, from an empty memory."""
    stream = trial.settings.workload.stream
    seconds, bound = stream.seconds or DEFAULT_SECONDS, stream.latency_bound_seconds or math.inf
    enough = 200 / (100 - stream.latency_percentile)  # tuples, for two to lie above the percentile

    def probe(rate: float) -> latency.Probe:
        arrivals, span = _arrivals(trial, rate), max(seconds, enough / rate)
        outcome, latencies = _run_paced(trial, problem, Meter(), arrivals, _stream_rows(trial), span)
        reached = latency.percentile(latencies.seconds, stream.latency_percentile)
        kept_up = outcome.steady_rate is not None and not latencies.overloaded
        return latency.Probe(rate, outcome, kept_up and reached is not None and reached <= bound)

    least = 0 if trial.settings.device in MODELS else enough / (SLOWEST_PROBE * seconds)
    probes = latency.search(probe, flat_out.steady_rate or flat_out.rows_in / trial.meter.seconds, least)
    latency.record_search(flat_out, probes)
    return probes


def _stream_rows(trial: _Trial) -> int | None:
    stream, in_file = trial.settings.workload.stream, trial.workload.stream_source.shape.rows
    if not stream.file:
        return stream.rows
    return in_file if stream.rows is None else min(stream.rows, in_file)


def _problem(trial: _Trial) -> Problem:
    relation, device = trial.workload.relation, actual_device(trial.settings.device)
    reads = trial.calibrated(f"reads, {device}, {relation.file.parent.name}", lambda: measure_reads(device, relation))
    budget = size_bytes(trial.settings.memory, relation.total_bytes) - LongRows.buffer_bytes(relation)
    return Problem(trial.workload, trial.settings.workload.how == "left", budget, ReadCosts(*reads), trial.calibrated)


def _too_small(trial: _Trial, algorithm: Join, problem: Problem) -> str:
    def fits(budget_bytes: int) -> bool:
        return algorithm.fits(dataclasses.replace(problem, budget_bytes=budget_bytes))

    if not fits(MOST_BUDGET_BYTES):
        return (
            "no memory is enough for these options: the buffers, a spare one for read-ahead included, must leave room"
        )
    long_bytes = LongRows.buffer_bytes(problem.relation)
    least = (
        bisect.bisect_left(range(MOST_BUDGET_BYTES), True, lo=max(problem.budget_bytes, 0) + 1, key=fits) + long_bytes
    )
    while not fits(size_bytes(text := format_bytes(least, round_up=True)) - long_bytes):  # buffers grow by whole pages
        least = size_bytes(text) + 1
    given = format_bytes(problem.budget_bytes + long_bytes)
    return f"memory: {given} is too little; the least that works is {text}"


def device_provenance(wanted: Iterable[DeviceName]) -> dict[str, Any]:
    return {"devices": {name: actual_device(name) for name in sorted(set(wanted))}}


def device_notes(wanted: DeviceName, actual: DeviceName) -> list[str]:
    if disk := MODELS.get(actual):
        return [
            f"the {actual} is modelled: {disk.seek_seconds * 1000:g} ms a read, {format_bytes(disk.bytes_per_second)}/s"
        ]
    if actual == "cached":
        return ["device: cached" + (", since this file system has no direct reads" if wanted != actual else "")]
    return []
