"""A results folder's trials, grouped into a cell per point and algorithm. Every number that is shown comes from here.

A cell with a wrong, failed or timed-out trial has no numbers at all. An algorithm that was wrong once cannot be
trusted on the same settings, and the repetitions that beat a time limit are the fast ones.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

from streamlab.harness import statistics
from streamlab.harness.presentation import SPEEDUP, choices, value_key
from streamlab.harness.provenance import kind_of
from streamlab.harness.statistics import FEWEST_REPETITIONS, Estimate
from streamlab.harness.store import Row, Stored
from streamlab.report.looks import assign_looks
from streamlab.report.wording import TIMES, is_shown_with_values, listed, plural, quantity, sentence

Point = tuple[Any, ...]
"""A value for each swept path, in their order."""

LONGEST_VALUE = 60
TROUBLES = {"wrong": "gave a wrong answer", "failed": "failed", "timeout": "timed out"}
ABSENCES = {**TROUBLES, "skipped": "was skipped", "missing": "has not run"}
_NOT_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": None}
UNSTEADY = "too short for a steady state, so the overall rate is shown (and is used on both sides of a ratio)"


@dataclass(eq=False)
class Cell:
    label: str
    point: Point
    trials: list[Row] = field(default_factory=list)

    @cached_property
    def status(self) -> str:
        found = {trial["status"] for trial in self.trials}
        return next((status for status in (*TROUBLES, "ok", "skipped") if status in found), "missing")

    @cached_property
    def counted(self) -> list[Row]:
        return [trial for trial in self.trials if trial["status"] == "ok"] if self.status == "ok" else []

    @property
    def notes(self) -> str | None:
        joined = (trial["notes"] for trial in self.counted if trial.get("notes"))
        return "; ".join(dict.fromkeys(note for notes in joined for note in notes.split("; "))) or None

    def unsteady(self, metric: str) -> bool:
        return metric == "service_rate" and any(trial.get("steady") is False for trial in self.counted)

    def values(self, metric: str) -> dict[int, float]:
        """By repetition. One cell never mixes steady and overall rates, and has each measurement once."""
        column = "overall_rate" if self.unsteady(metric) else metric
        found = {trial["repetition"]: trial[column] for trial in self.counted if is_number(trial.get(column))}
        if metric == "prepare_seconds":  # a layout that is cached reports the time of its one building to every trial
            first = {value: repetition for repetition, value in reversed(found.items())}
            return {repetition: value for repetition, value in found.items() if not value or first[value] == repetition}
        return found

    @cached_property
    def hosts(self) -> dict[int, str | None]:
        """By repetition."""
        return {trial["repetition"]: trial.get("host") for trial in self.counted}

    def estimate(self, metric: str) -> Estimate | None:
        return statistics.median(self.values(metric).values())

    def words(self, metric: str) -> str:
        """All the values of a metric that is text."""
        found = (trial.get(metric) for trial in self.counted)
        return ", ".join(sorted({str(value) for value in found if isinstance(value, str | bool)}))

    def over(self, other: "Cell", metric: str) -> Estimate | None:
        """The median ratio of the repetitions that both cells ran on one host, which share a seed."""
        if self.unsteady(metric) or other.unsteady(metric):
            metric = "overall_rate"
        tops, bottoms = self.values(metric), other.values(metric)
        paired = (each for each in tops if each in bottoms and self.hosts[each] == other.hosts[each])
        return statistics.median(statistics.ratio(tops[each], bottoms[each]) for each in paired)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and not math.isnan(value)


class Study:
    def __init__(self, stored: Stored) -> None:
        self.stored = stored
        self.config = config = stored.config
        self.metrics = stored.metrics
        self.paths = list(stored.swept)
        self.title: str = config.title or config.name or config.family
        self.declared = declared = list(
            dict.fromkeys([*config.labels, *(trial["algorithm"] for trial in stored.trials)])
        )
        names = {entry.label: entry.name for entry in config.algorithms}
        self.looks = assign_looks({label: names.get(label, label) for label in declared}, config.looks)
        self.labels: list[str] = list(dict.fromkeys([*config.order, *declared]))
        places = [tuple(trial.get(path) for path in self.paths) for trial in stored.trials]
        self.points: list[Point] = list(dict.fromkeys(places))
        self.points += self._points_not_reached()
        self.cells = {(point, label): Cell(label, point) for point, label in product(self.points, self.labels)}
        for point, trial in zip(places, stored.trials, strict=True):
            numbers = {name: _NOT_FINITE[trial[name]] for name in self.metrics if trial.get(name) in _NOT_FINITE}
            self.cells[point, trial["algorithm"]].trials.append(trial | numbers)
        texts = dict.fromkeys(" ".join(str(value).split()) for point in self.points for value in point)
        self._long = {text: n for n, text in enumerate((text for text in texts if len(text) > LONGEST_VALUE), 1)}
        self.varying = [path for path in self.paths if len(self.values(path, self.points)) > 1]
        self.headline: str = next((name for name in stored.usual_plots if self.metrics[name].better), "service_rate")
        """The metric that `speedup` compares."""
        self.table_metrics: list[str] = list(dict.fromkeys(config.table or stored.usual_plots))

    def _points_not_reached(self) -> list[Point]:
        """Those of the sweep at which an interrupted run has no trial."""
        found: list[Point] = []
        for grid in self.config.sweep or [{}]:
            if grid.keys() <= set(self.paths):
                known = {tuple(map(value_key, values)) for values in self.group(self.points + found, list(grid))}
                for values in product(*grid.values()):
                    if tuple(map(value_key, values)) not in known:
                        typed = dict(zip(grid, values, strict=True))
                        found.append(tuple(_hashable(typed.get(path)) for path in self.paths))
        return list(dict.fromkeys(found))

    @property
    def lacking(self) -> str:
        """What to say of an unfinished run."""
        count = sum(max(self.config.repetitions - len(cell.trials), 0) for cell in self.cells.values())
        return f"Unfinished: {count} of {count + len(self.stored.trials)} trials have not run." if count else ""

    def value(self, point: Point, path: str) -> Any:
        return point[self.paths.index(path)]

    def values(self, path: str, points: Iterable[Point]) -> list[Any]:
        return list(dict.fromkeys(self.value(point, path) for point in points))

    def select(self, where: Mapping[str, Any]) -> list[Point]:
        allowed = {path: {*map(value_key, choices(wanted))} for path, wanted in where.items()}
        return [at for at in self.points if all(value_key(self.value(at, path)) in allowed[path] for path in allowed)]

    def moved(self, point: Point, changes: Mapping[str, Any]) -> Point | None:
        """The point that has these values, and is otherwise like this one."""
        keys = tuple(
            value_key(choices(changes[path])[0] if path in changes else value)
            for path, value in zip(self.paths, point, strict=True)
        )
        return point if keys == tuple(map(value_key, point)) else self._by_keys.get(keys)

    @cached_property
    def _by_keys(self) -> dict[Point, Point]:
        return {tuple(map(value_key, point)): point for point in reversed(self.points)}

    def group(self, points: Iterable[Point], paths: Sequence[str]) -> dict[Point, list[Point]]:
        """The points, by their values of some paths."""
        groups = defaultdict(list)
        for point in points:
            groups[tuple(self.value(point, path) for path in paths)].append(point)
        return dict(groups)

    def speedup(self, cell: Cell, metric: str) -> Estimate | None:
        """How many times better than the baseline the cell is."""
        if self.config.baseline is None:
            return None
        baseline = self.cells[cell.point, self.config.baseline]
        return baseline.over(cell, metric) if self.metrics[metric].better == "lower" else cell.over(baseline, metric)

    def speedup_is_unsteady(self, cell: Cell, metric: str) -> bool:
        return cell.unsteady(metric) or self.cells[cell.point, self.config.baseline or cell.label].unsteady(metric)

    def name(self, key: str) -> str:
        """An algorithm's label, or a swept word, as it is shown."""
        return self.config.display.get(key, key)

    def path_name(self, path: str) -> str:
        if path in self.config.display:
            return self.config.display[path]
        short = _short(path)
        return short if [*map(_short, self.paths)].count(short) == 1 else path

    def metric_name(self, metric: str, *, unit: bool = True) -> str:
        label, its_unit = self.config.display.get(metric, self.metrics[metric].label), self.metrics[metric].unit
        return f"{label} ({its_unit})" if unit and its_unit and not is_shown_with_values(its_unit) else label

    def speedup_name(self, metric: str) -> str:
        unit, baseline = self.metrics[metric].unit, self.name(self.config.baseline or "")
        if metric != self.headline or not (unit == "s" or unit.endswith("/s")):
            return f"{self.metric_name(metric, unit=False)}: gain over {baseline}"
        return self.config.display.get(SPEEDUP, f"Speed-up over {baseline}")

    def value_text(self, value: Any) -> str:
        if value is None or isinstance(value, bool):
            return {None: "default", True: "true", False: "false"}[value]
        if isinstance(value, str):
            if value in self.config.display:
                return self.config.display[value]
            if len(text := " ".join(value.split())) > LONGEST_VALUE:  # such as SQL; the number keeps two apart
                return f"{text[: LONGEST_VALUE // 2]}… ({self._long.setdefault(text, len(self._long) + 1)})"
            return re.sub(r"(?i)^([\d.]+)([kmgt]?i?b)$", r"\1 \2", text)
        if isinstance(value, list | dict):
            return str(value_key(value))
        return quantity(value, digits=15, trim=True) if value % 1000 == 0 else f"{value:,.15g}"

    def point_text(self, point: Point, paths: Sequence[str] | None = None) -> str:
        shown = self.varying if paths is None else paths
        return ", ".join(f"{self.path_name(path)} = {self.value_text(self.value(point, path))}" for path in shown)

    def panel_title(self, point: Point, paths: Sequence[str]) -> str:
        """A swept word that the config has given a name stands alone."""
        words = (self.config.display.get(self.value(point, path)) for path in paths)
        return ", ".join(word or self.point_text(point, [path]) for word, path in zip(words, paths, strict=True))

    def bound_text(self, bound: float, metric: str | None) -> str:
        return quantity(bound, self.metrics[metric].unit if metric else TIMES, digits=9, trim=True)

    def caveats(self, cells: Iterable[Cell]) -> list[str]:
        """What must be repeated wherever these cells' numbers are shown."""
        counted = [cell for cell in cells if cell.counted]
        whose: dict[str, dict[str, None]] = defaultdict(dict)
        for cell in counted:
            for note in cell.notes.split("; ") if cell.notes else ():
                whose[note][self.name(cell.label)] = None
        everyone = {self.name(cell.label) for cell in counted}
        together = defaultdict(list)
        for note, who in whose.items():
            together[() if set(who) == everyone else tuple(who)].append(note)
        found = together.pop((), [])
        for names, notes in together.items():
            text = "; ".join(notes)
            found.append(text if text.startswith(f"{listed(names)} ") else f"For {listed(names)}: {text}")
        return [sentence(note) for note in found + self._host_notes(counted)]

    def _host_notes(self, cells: list[Cell]) -> list[str]:
        provenance = self.stored.provenance
        described = provenance.get("hosts") or {}
        if described and "tuned_on" not in provenance:  # each trial spanned the cluster
            return [f"The nodes were workers of a cluster on {plural(len(described), 'host')}"]
        hosts = {host for cell in cells for host in cell.hosts.values() if host}
        kinds = {kind_of(described.get(host, {})) for host in hosts}
        notes = []
        if len(hosts) > 1:
            unlike = f" of {len(kinds)} kinds, which the medians mix" if len(kinds) > 1 else " of one kind"
            notes.append(f"The trials ran on {len(hosts)} hosts{unlike}, and each ratio is taken within a host")
        tuned_on = provenance.get("tuned_on") or []
        if hosts and len(kinds | {kind_of(described.get(host, {})) for host in tuned_on}) > 1:
            notes.append(f"Options were tuned on {', '.join(tuned_on)}, and some hosts are of another kind")
        ran = defaultdict(set)
        for cell in cells:
            for repetition, host in cell.hosts.items():
                ran[cell.point, repetition].add(host)
        if split := sum(len(found) > 1 for found in ran.values()):
            notes.append(
                f"Ratios leave out the pairs that a lost host split, in {plural(split, 'repetition')} of a point"
            )
        return notes

    def absences(self, cells: Iterable[Cell], statuses: Iterable[str] = ABSENCES) -> list[str]:
        counts = Counter((cell.label, cell.status) for cell in cells)
        return [
            f"{self.name(label)} {ABSENCES[status]}" + (f" at {plural(count, 'point')}" if self.varying else "")
            for wanted in statuses
            for (label, status), count in counts.items()
            if status == wanted
        ]


def method(estimates: Iterable[Estimate | None], intervals: str) -> list[str]:
    """The note that says what some estimates are. `intervals` says how theirs are shown."""
    counts = {estimate.n for estimate in estimates if estimate}
    if not counts:
        return []
    least, most = min(counts), max(counts)
    if most == 1:
        return ["One repetition, so no intervals."]
    start = f"Medians of {least if least == most else f'{least} to {most}'} repetitions"
    if most < FEWEST_REPETITIONS:
        return [f"{start}, too few for intervals."]
    return [f"{start}; {intervals}{f' (none below {FEWEST_REPETITIONS})' if least < FEWEST_REPETITIONS else ''}."]


def _hashable(value: Any) -> Any:
    return value_key(value) if isinstance(value, list | dict) else value


def _short(path: str) -> str:
    words = path.rpartition(".")[2] if path.startswith("algorithms.") else path.removeprefix("workload.")
    return words.replace(".", " ").replace("_", " ").capitalize()
