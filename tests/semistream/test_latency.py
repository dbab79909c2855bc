"""Servers of known speed on a clock that only they move, against queueing theory; then real algorithms."""

import io

import numpy as np
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from streamlab.data.arrivals import Arrivals
from streamlab.harness.contracts import Outcome, Seeds
from streamlab.harness.meters import Meter
from streamlab.harness.trial import Task, perform
from streamlab.kernels.spans import Spans
from streamlab.semistream import latency, paced
from streamlab.semistream.family import SemistreamFamily
from streamlab.semistream.paced import PacedStream, numbered
from streamlab.semistream.settings import SemistreamSettings, StreamSettings
from streamlab.semistream.workload import Source
from streamlab.storage.rows import Rows, Shape

SERVICE = 1e-3


class Bench:
    def __init__(self, rate, pattern="steady", seconds=2.0, rows=None, batch=1000):
        def batches(start):
            while True:
                self.spend(5.0)  # making tuples is slow, and must delay none
                yield Rows(np.arange(start, start := start + batch), Spans.of([b"ab"] * batch))

        self.meter = Meter()
        self.meter.clock.source = lambda: 0.0
        source = numbered(Source("counted", Shape.fixed(1, 2), batches, dict))
        self.stream = PacedStream(source, self.meter, rows, seconds, Arrivals(rate, pattern, seed=1), modelled=True)
        self.meter.clock.set(0.0)

    def spend(self, seconds):
        self.meter.clock.set(self.meter.clock.now() + seconds)

    def serve(self, outputs=lambda key: 1, seconds=lambda key: SERVICE):
        """One tuple at a time, with a service time before each of its rows."""
        while not self.stream.ended:
            if (rows := self.stream.take(1)).size:
                for _ in range(outputs(rows.keys[0])):
                    self.spend(seconds(rows.keys[0]))
                    self.stream.consumed(rows)
                self.stream.retire(1)
        return self.stream.latencies()


def test_latency_runs_to_the_last_row_and_leaves_out_tuples_with_none():
    found = Bench(100).serve(outputs=lambda key: 3 * (key % 2))
    assert found.seconds == pytest.approx(3 * SERVICE)
    assert abs(found.without_output - len(found.seconds)) <= 1 < len(found.seconds)


def test_the_mean_wait_is_that_of_an_m_d_1_queue():
    found = Bench(600, "poisson", seconds=25).serve()
    assert found.seconds.mean() == pytest.approx(SERVICE * (1 + 0.6 / (2 * 0.4)), rel=0.05)
    assert not found.overloaded


def test_a_stall_delays_every_tuple_that_was_due_meanwhile():
    found = Bench(100).serve(seconds=lambda key: 0.5 if key == 100 else 0.0)
    assert np.sort(found.seconds)[::-1][:51] == pytest.approx(np.linspace(0.5, 0, 51), abs=1e-9)
    assert not found.overloaded


def test_restocking_and_sampling_change_no_latency(monkeypatch):
    monkeypatch.setattr(PacedStream, "_stock_rows", lambda self: 1)
    monkeypatch.setattr(paced, "TIMED_TUPLES", 100)
    found = Bench(500, batch=77).serve()
    assert found.seconds == pytest.approx(SERVICE)
    assert 100 <= len(found.seconds) <= 200


@pytest.mark.parametrize("limits", [{}, {"seconds": None, "rows": 2000}])
@pytest.mark.parametrize(
    ("rate", "pattern", "overloaded"),
    [
        (990, "steady", False),
        (1010, "steady", True),
        (1e9, "steady", True),
        (700, "bursty", False),
        (1300, "bursty", True),
    ],
)
def test_overload_is_told_from_a_heavy_load(rate, pattern, overloaded, limits):
    assert Bench(rate, pattern, **limits).serve().overloaded == overloaded


def test_an_overload_that_hides_in_the_algorithms_memory_is_found():
    bench = Bench(1100)
    while bench.stream.waiting or not bench.stream.ended:
        bench.stream.take(10**6)
        bench.spend(SERVICE)
        bench.stream.retire(min(1, bench.stream.waiting))
    assert bench.stream.latencies().overloaded


def test_the_stream_blocks_only_while_nothing_waits():
    bench = Bench(10)
    assert (bench.stream.take(5).size, bench.meter.clock.now()) == (1, pytest.approx(0.1))
    assert (bench.stream.take(5).size, bench.meter.clock.now()) == (0, pytest.approx(0.1))
    bench.spend(0.25)
    assert bench.stream.take(5).keys.tolist() == [1, 2]


def test_a_percentile_needs_a_tuple_above_it():
    assert latency.percentile(np.arange(1.0, 101), 99) == 99
    assert latency.percentile(np.arange(1.0, 100), 99) is None
    assert latency.percentile(np.empty(0), 50) is None


@pytest.mark.parametrize("highest", [0, 1500, 70_000, 2e6])
def test_the_search_ends_just_below_the_highest_rate(highest):
    probes = latency.search(lambda rate: latency.Probe(rate, Outcome(0, 0, None, 1), rate <= highest), 1e6, 0)
    best = max((probe.rate for probe in probes if probe.sustained), default=0)
    assert min(highest, 1e6) / latency.RESOLUTION <= best <= highest
    assert len(probes) <= 12


def run(algorithm, settings, folder=None):
    checked = SemistreamSettings.model_validate(settings, context={"folder": folder})
    return perform(Task("semistream", checked, Seeds(1, 1), algorithm, {}, steps=("tune", "run")), lambda _: None)


def on_hdd(algorithm, **stream):
    workload = {"relation": {"rows": 5000}, "stream": {"seconds": 0.2} | stream, "how": "left"}
    return run(algorithm, {"workload": workload, "memory": "100kB", "device": "hdd"})


def test_an_overloaded_trial_says_so_and_has_no_latency():
    report = on_hdd("index-lookup", rate=1000)
    assert (report.status, report.values["overloaded"]) == ("ok", 1)
    assert "fell behind" in report.values["notes"]
    assert "latency_p50_seconds" not in report.values and "latency" not in report.series


def test_a_lookup_on_an_idle_disk_takes_one_read():
    report = on_hdd("index-lookup", rate=20, seconds=6)
    assert report.values["latency_p50_seconds"] == pytest.approx(0.008, rel=0.1)
    assert report.values["service_rate"] == pytest.approx(20, rel=0.02)
    assert sum(pq.read_table(io.BytesIO(report.series["latency"]))["count"].to_pylist()) == pytest.approx(120, abs=2)


def test_no_rate_meets_a_bound_below_one_scan():
    assert on_hdd("meshjoin", latency_bound_seconds=0.01).values["sustainable_rate"] == 0
    values = on_hdd("meshjoin", latency_bound_seconds=1).values
    assert 0.8 * values["service_rate"] < values["sustainable_rate"] < values["service_rate"]


def test_an_algorithm_that_is_wrong_only_in_a_probe_is_wrong(tmp_path):
    (plugin := tmp_path / "idle.py").write_text(
        "from streamlab.semistream import meshjoin, paced\n"
        "class Doubling(meshjoin.MeshJoin):\n"
        "    def join(self, job):\n"
        "        for batch in super().join(job):\n"
        "            yield from [batch] * (1 + isinstance(job.stream, paced.PacedStream))\n"
    )
    report = on_hdd(str(plugin), latency_bound_seconds=1)
    assert report.status == "wrong" and "probe 1" in report.error


def test_a_file_of_equal_rows_is_timed_tuple_by_tuple(tmp_path):
    (tmp_path / "s.csv").write_text("k\n" + "a\n" * 500)
    (tmp_path / "r.csv").write_text("k,v\na,1\na,2\n")
    workload = {"stream": {"file": "s.csv", "rate": 100}, "relation": {"file": "r.csv", "key": "k"}}
    report = run(str(SemistreamFamily.template), {"workload": workload, "memory": "100kB", "device": "hdd"}, tmp_path)
    assert (report.status, report.values["rows_out"]) == ("ok", 1000)
    assert sum(pq.read_table(io.BytesIO(report.series["latency"]))["count"].to_pylist()) == pytest.approx(400, abs=5)


@pytest.mark.parametrize("stream", [{"arrivals": "poisson"}, {"rate": 5, "latency_bound_seconds": 1}, {"rate": 0}])
def test_settings_that_would_be_ignored_are_refused(stream):
    with pytest.raises(ValidationError):
        StreamSettings(**stream)
