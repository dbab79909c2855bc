"""Latency as metrics, and the search for the highest rate that keeps it within a bound."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamlab.harness.contracts import Metric, Outcome
from streamlab.harness.histogram import latency_series
from streamlab.semistream.paced import Latencies

PERCENTILES = {"latency_p50_seconds": 50, "latency_p95_seconds": 95, "latency_p99_seconds": 99}
METRICS = {
    "latency_p50_seconds": Metric("Median latency", "s", "lower", "From when a tuple was due until its last row."),
    "latency_p95_seconds": Metric("95th-percentile latency", "s", "lower", "Needs 20 timed tuples."),
    "latency_p99_seconds": Metric("99th-percentile latency", "s", "lower", "Needs 100 timed tuples."),
    "overloaded": Metric("Overloaded", help="1 if it did not keep up with `rate`; it then has no latency."),
    "sustainable_rate": Metric("Sustainable rate", "rows/s", "higher", "The highest within `latency_bound_seconds`."),
}
RESOLUTION = 1.05
DESCENT = (0.9, 0.5, 0.1, 0.01, 0.001)
"""The shares of the flat-out rate that are tried until one is sustained."""


class Probe(NamedTuple):
    rate: float
    outcome: Outcome
    sustained: bool


def percentile(seconds: np.ndarray, rank: float) -> float | None:
    """A value that was measured, or None if there are too few for any to lie above it."""
    if not len(seconds) or round(len(seconds) * (100 - rank), 6) < (100 if rank > 50 else 0):
        return None
    return float(np.percentile(seconds, rank, method="inverted_cdf"))


def record(outcome: Outcome, latencies: Latencies) -> None:
    outcome.metrics["overloaded"] = int(latencies.overloaded)
    if latencies.overloaded:
        outcome.notes.append("fell behind the arrivals, so its latency would grow without end")
        return
    outcome.metrics |= {name: percentile(latencies.seconds, rank) for name, rank in PERCENTILES.items()}
    outcome.series["latency"] = latency_series(latencies.seconds)
    if latencies.without_output:
        outcome.notes.append("latency is of the tuples that have output; a left join would time all")
    if latencies.cold:
        outcome.notes.append("latency was measured while a cache was still filling")
    if outcome.steady_rate is None:
        outcome.notes.append("the stream was too short to show that this rate can be kept up")


def search(probe: Callable[[float], Probe], flat_out_rate: float, least_rate: float) -> list[Probe]:
    """Step down from the flat-out rate until a rate is sustained, then bisect. Gives every probe, in order."""
    probes: list[Probe] = []
    low, high = 0.0, flat_out_rate
    rates = iter(dict.fromkeys(max(share * high, min(least_rate, high / 2)) for share in DESCENT))
    while high > low * RESOLUTION and (rate := math.sqrt(low * high) or next(rates, 0.0)):
        probes.append(probe(rate))
        low, high = (rate, high) if probes[-1].sustained else (low, rate)
    return probes


def record_search(outcome: Outcome, probes: list[Probe]) -> None:
    """Add to a flat-out run the best rate that was sustained, with the latency at that rate."""
    best = max((probe for probe in probes if probe.sustained), key=lambda probe: probe.rate, default=None)
    outcome.metrics["sustainable_rate"] = best.rate if best else 0.0
    outcome.series["search"] = {
        "rate": [probe.rate for probe in probes],
        "sustained": [int(probe.sustained) for probe in probes],
        "overloaded": [probe.outcome.metrics["overloaded"] for probe in probes],
        "latency_p99_seconds": [probe.outcome.metrics.get("latency_p99_seconds") or math.nan for probe in probes],
    }
    if best:
        outcome.metrics |= {name: best.outcome.metrics[name] for name in PERCENTILES}
        outcome.series["latency"] = best.outcome.series["latency"]
        outcome.notes += best.outcome.notes
    else:
        outcome.notes.append("no rate that was tried met the latency bound")
    if any(probe.outcome.steady_rate is None for probe in probes):
        outcome.notes.append("the stream was too short to judge some rates, which count as not sustained")
