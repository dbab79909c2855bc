"""The `warehouse` family: simulates an algorithm with its sources, and checks every state of its view.

The family's metrics are counts and virtual times, which repeat exactly from the seed. The harness's clock covers the
simulation, and so measures only how fast that runs.
"""

import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from random import Random
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from streamlab.data.arrivals import Arrivals
from streamlab.data.keys import derive_seed
from streamlab.data.layout import distinct_names
from streamlab.harness.contracts import Case, Family, Metric, Outcome, Seeds, Skip, Trial, starter_config
from streamlab.harness.digest import Digest
from streamlab.harness.fields import Model
from streamlab.views import explanation
from streamlab.views.tables import netted
from streamlab.warehouse import cases, trace, workload
from streamlab.warehouse.algorithm import Level, WarehouseAlgorithm
from streamlab.warehouse.checker import History, check, first_reflected
from streamlab.warehouse.network import Simulation
from streamlab.warehouse.oracle import Oracle
from streamlab.warehouse.settings import Generated, WarehouseSettings
from streamlab.warehouse.system import Script, System
from streamlab.warehouse.workload import Built

_Trial = Trial[WarehouseSettings, Built]


class WarehouseFamily(Family[WarehouseSettings, Built]):
    summary = "Keeps a join view right over autonomous sources, on a simulated network"
    Settings = WarehouseSettings
    Algorithm = WarehouseAlgorithm
    algorithms: ClassVar = {
        "naive": "streamlab.warehouse.naive:Naive",
        "recompute": "streamlab.warehouse.recompute:Recompute",
        "eca": "streamlab.warehouse.eca:Eca",
        "strobe": "streamlab.warehouse.strobe:Strobe",
        "sweep": "streamlab.warehouse.sweep:Sweep",
        "source-compensation": "streamlab.warehouse.source_compensation:SourceCompensation",
    }
    metrics: ClassVar = {
        "staleness_seconds": Metric(
            "Staleness", "s", "lower", "The mean virtual time from a commit until the view reflects it."
        ),
        "most_staleness_seconds": Metric("Worst staleness", "s", "lower", "The longest such time."),
        "messages": Metric("Messages per commit", "", "lower", "Both ways, with the commit's own report."),
        "message_bytes": Metric("Bytes per commit", "B", "lower", "32 for a message, and 8 for each value and count."),
        "wrong_rows": Metric("Wrong rows", "", "lower", "Missing from the last view, or too many in it."),
        "compensated_rows": Metric("Compensated rows", help="Joined rows that were taken out of answers or put back."),
        "log_rows": Metric("Log size (rows)", "", "lower", "The peak of the rows kept for compensation, at all sites."),
        "level": Metric("Level", help="wrong, convergent, strong or complete."),
        "level_rank": Metric("Level (0 to 3)", "", "higher", "The level as a number, for plots and claims."),
        "checked_seconds": Metric("Time with the check", "s", "lower", "Real time to load, simulate and check."),
    }
    usual_plots = ("staleness_seconds", "messages", "message_bytes", "wrong_rows")
    starter = starter_config("warehouse")
    template = Path(__file__).with_name("template.py")

    def quick(self, settings: WarehouseSettings) -> dict[str, Any]:
        if settings.workload.tables is not None:
            return {}
        given = settings.workload.generated or Generated()
        return {"workload.generated.rows": min(given.rows, 200), "workload.generated.updates": min(given.updates, 100)}

    def explain(self, settings: WarehouseSettings, seeds: Seeds, dot: bool) -> str:
        built = self.build(settings, seeds)
        if dot:
            return explanation.as_dot(built.view)
        plan, names = Script(built).plan, list(built.placement)
        places = [f"{alias} at {names[home]}" for (alias, _), home in zip(plan.view.sources, plan.homes, strict=True)]
        lines = []
        for mention, known in enumerate(plan.alone):
            way = []
            while step := plan.next_step(known):
                way.append(places[step.mention])
                known = step.known
            lines.append(f"A change to {places[mention]} is joined with {', then '.join(way) or 'nothing'}.")
        return "\n".join(lines)

    def build(self, settings: WarehouseSettings, seeds: Seeds) -> Built:
        return workload.build(settings.workload, seeds)

    def tune(self, trial: _Trial) -> Model:
        objection = trial.algorithm.objection(trial.workload, trial.settings.network)
        if objection and trial.settings.broken_assumptions == "skip":
            raise Skip(objection)
        return trial.options

    def rehearse(self, trial: _Trial) -> None:
        # Joins that are large enough for a hash table, so that every kernel is loaded.
        small = {"generated": {"rows": 50, "updates": 2, "transaction_rows": 2}, "sources": 1}
        settings = WarehouseSettings.model_validate({"workload": small})
        with closing(System(Script(self.build(settings, trial.seeds)), trial.algorithm(trial.options))) as system:
            Simulation(system, settings.network, 0).run([0.0, 0.0])
        _commit_times(trial)

    def run(self, trial: _Trial) -> Outcome:
        built, meter, network = trial.workload, trial.meter, trial.settings.network
        start, times = time.perf_counter(), _commit_times(trial)
        with meter.preparing():
            script = Script(built)
            traced = trace.Trace(script.plan, list(built.placement)) if len(times) <= trace.MOST_COMMITS else None
            system = System(script, trial.algorithm(trial.options), traced)
        with closing(system), meter.timing():
            simulation = Simulation(system, network, trial.seeds.repetition)
            simulation.run(times.tolist())
        history, updates = system.history(), max(len(times), 1)
        if trial.keep:
            trial.keep(_last_rows(system))
        outcome = Outcome(sum(built.stream.sizes), int(np.abs(history.weights[history.ends[0] :]).sum()), None, None)
        outcome.answer, outcome.digest = (system, history, start), Digest()
        outcome.digest.add(history.columns, history.weights)  # of the last view, as in `views`
        outcome.metrics = {
            "messages": simulation.messages / updates,
            "message_bytes": simulation.bytes / updates,
            "compensated_rows": system.tally.compensated_rows,
            "log_rows": system.tally.most_log_rows,
            "state_bytes": None,  # nothing counts it, and zero would flatter
            **_staleness(system, history, times),
        }
        if objection := trial.algorithm.objection(built, network):
            outcome.notes.append(f"run although it {objection}")
        if not trial.algorithm.exact:
            outcome.notes.append("inexact, so its view may be wrong")
        return outcome

    def verify(self, trial: _Trial, outcome: Outcome) -> str | None:
        system, history, start = outcome.answer
        level, wrong_rows, misnamed, possible = check(history, Oracle(trial.workload))
        outcome.metrics |= {"level": level.word, "level_rank": int(level), "wrong_rows": wrong_rows}
        outcome.metrics["checked_seconds"] = time.perf_counter() - start
        if system.trace:
            right = [*possible[:-1], level > Level.WRONG]
            states = zip(system.states, right, strict=True)
            outcome.series["messages"] = system.trace.series((one.seconds, one.change, ok) for one, ok in states)
        if not trial.algorithm.exact:
            return None
        promise = max(system.algorithm.promise, Level.CONVERGENT)
        if level == Level.WRONG:
            return f"it promises the {promise.word} level, but its last view has {wrong_rows:,} rows wrong"
        if level < promise:
            return f"it promises the {promise.word} level, but is only {level.word}"
        if misnamed is not None and promise >= Level.STRONG:  # its staleness would be false
            cut = history.cuts[misnamed].tolist()
            return f"state {misnamed} of the view is not at the cut {cut} that it names, or that cut is out of order"
        if misnamed is not None:
            outcome.notes.append("its staleness is by the cuts that it names, which are not all true")
        return None

    def right_rows(self, trial: _Trial) -> pa.Table:
        return Oracle(trial.workload).last_rows().rename_columns(distinct_names(trial.workload.view.names))

    def cases(self, random: Random) -> Iterable[Case]:
        return cases.cases(random)


def _commit_times(trial: _Trial) -> np.ndarray:
    given, seed = trial.settings.workload, derive_seed(trial.seeds.repetition, "commits")
    return Arrivals(given.rate, given.arrivals, seed, period_seconds=1).draw(len(trial.workload.committers))


def _staleness(system: System, history: History, times: np.ndarray) -> Mapping[str, float]:
    """Blank unless the view came to reflect every commit."""
    cuts = np.maximum.accumulate(np.minimum(history.cuts, history.committed))
    first = first_reflected(cuts, system.script.built.committers)
    if not len(times) or first.max() == len(cuts):
        return {}
    waits = np.array([state.seconds for state in system.states])[first] - times
    return {"staleness_seconds": float(waits.mean()), "most_staleness_seconds": float(waits.max())}


def _last_rows(system: System) -> pa.Table:
    tuples, weights = netted([state.change for state in system.states])
    workload.limit_rows(int(np.abs(weights).sum()))
    columns = system.plan.output(np.repeat(tuples, np.maximum(weights, 0), axis=1))
    return pa.Table.from_arrays(columns, distinct_names(system.plan.view.names))
