"""Verdicts on a config's claims."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from streamlab.harness import statistics
from streamlab.harness.presentation import Claim, choices
from streamlab.harness.statistics import FEWEST_REPETITIONS, Estimate, Verdict
from streamlab.report.study import ABSENCES, Cell, Point, Study
from streamlab.report.wording import TIMES, distinct, listed, plural, quantity, slug


class Finding(NamedTuple):
    """A claim at one point."""

    point: Point
    verdict: Verdict
    estimate: Estimate | None
    versus: str | None
    """The rival that counted."""
    cells: list[Cell]
    remarks: list[str]


@dataclass
class Judged:
    key: str
    claim: Claim
    statement: str
    """What is tested, in words."""
    unit: str
    findings: list[Finding]

    @property
    def verdict(self) -> Verdict:
        """A claim is about all of its points: it holds if it holds at each, and fails if it fails at any."""
        found = {finding.verdict for finding in self.findings}
        return "fails" if "fails" in found else "holds" if found == {"holds"} else "undecided"

    @property
    def tally(self) -> str:
        counts = Counter(finding.verdict for finding in self.findings)
        if len(counts) == 1:
            points = {1: "1 point", 2: "both points"}.get(len(self.findings), f"all {len(self.findings)} points")
            return f"{self.verdict} at {points}"
        parts = [f"{verdict} at {counts[verdict]}" for verdict in ("holds", "fails", "undecided") if verdict in counts]
        return f"{', '.join(parts)} of {len(self.findings)} points" if parts else "there is no point to test it at"

    @property
    def values(self) -> list[float]:
        return sorted(finding.estimate.value for finding in self.findings if finding.estimate)

    @property
    def measured(self) -> str:
        """The range of the medians."""
        return " to ".join(dict.fromkeys(quantity(value, self.unit) for value in self.values[:1] + self.values[-1:]))

    def notes(self, study: Study) -> list[str]:
        return verdict_notes(study, [self])


def verdict_notes(study: Study, judged: list[Judged]) -> list[str]:
    """What must be said beside these verdicts."""
    notes = []
    for each in judged:
        remarks = Counter(remark for finding in each.findings for remark in finding.remarks)
        notes += [f"At {plural(count, 'point')}: {remark}." for remark, count in remarks.items()]
    cells = (cell for each in judged for finding in each.findings for cell in finding.cells)
    return [*dict.fromkeys(notes), *study.caveats(cells)]


def judge(study: Study) -> list[Judged]:
    claims: list[Claim] = study.config.claims
    keys = distinct(slug(claim.name or str(number)) for number, claim in enumerate(claims, 1))
    return [
        Judged(
            key,
            claim,
            _statement(study, claim),
            TIMES if claim.rivals else study.metrics[claim.metric].unit,
            [finding for point in study.select(claim.where) if (finding := _find(study, claim, point))],
        )
        for key, claim in zip(keys, claims, strict=True)
    ]


def _statement(study: Study, claim: Claim) -> str:
    def at(where: dict) -> str:
        values = {path: " or ".join(map(study.value_text, choices(wanted))) for path, wanted in where.items()}
        return " at " + ", ".join(f"{study.path_name(path)} = {values[path]}" for path in where) if where else ""

    bounds = " and ".join(
        f"{words} {study.bound_text(bound, None if claim.rivals else claim.metric)}"
        for words, bound in (("at least", claim.at_least), ("at most", claim.at_most))
        if bound is not None
    )
    metric = study.metric_name(claim.metric, unit=not claim.rivals)
    text = f"{metric} of {study.name(claim.algorithm)}{at(claim.where)} is {bounds}"
    if not claim.rivals:
        return text
    whose = "its own" if claim.rivals == [claim.algorithm] else "that of " + "the best of " * (len(claim.rivals) > 1)
    names = "" if claim.rivals == [claim.algorithm] else listed([*map(study.name, claim.rivals)])
    return f"{text} {whose}{names}{at(claim.versus_where)}"


def _find(study: Study, claim: Claim, point: Point) -> Finding | None:
    cell = study.cells[point, claim.algorithm]
    other = study.moved(point, claim.versus_where)
    if other is None:
        return Finding(point, "undecided", None, None, [cell], ["the sweep lacks the point to compare with"])
    rivals = [study.cells[other, label] for label in claim.rivals if (other, label) != (point, claim.algorithm)]
    if claim.rivals and not rivals:
        return None  # this is the point that the others are compared with
    cells = [cell, *rivals]
    lacking = [each for each in cells if not each.values(claim.metric)]
    remarks = [f"{study.name(each.label)} {ABSENCES.get(each.status, f'has no {claim.metric}')}" for each in lacking]
    versus, estimate = _against_best(study, claim, cell, rivals) if rivals else (None, cell.estimate(claim.metric))
    if any(each.status != "skipped" for each in lacking):
        versus, estimate = None, None  # a rival that applies here but has no number may be the best
    verdict = statistics.verdict(estimate, claim.at_least, claim.at_most)
    if any(cell.hosts.get(each, host) != host for rival in rivals for each, host in rival.hosts.items()):
        remarks.append("pairs of trials on different hosts are left out")
    if estimate and estimate.low is None:
        remarks.append(f"an interval takes {FEWEST_REPETITIONS} repetitions, not {estimate.n}")
    if estimate and any(each.unsteady(claim.metric) for each in cells):
        remarks.append("no steady state, so overall rates")
    return Finding(point, verdict, estimate, versus, cells, remarks)


def _against_best(study: Study, claim: Claim, cell: Cell, rivals: list[Cell]) -> tuple[str | None, Estimate | None]:
    """The ratio to the best rival. Which one is best is uncertain too, so each end of the interval has its own."""
    paired = [rival for rival in rivals if rival.values(claim.metric)]
    ratios = {rival.label: estimate for rival in paired if (estimate := cell.over(rival, claim.metric))}
    if not ratios or len(ratios) < len(paired):
        return None, None
    better = study.metrics[claim.metric].better or ("lower" if claim.at_least is None else "higher")
    pick = min if better == "higher" else max
    best = pick(ratios, key=lambda label: ratios[label].value)
    lows = [each.low for each in ratios.values() if each.low is not None]
    highs = [each.high for each in ratios.values() if each.high is not None]
    low, high = (pick(lows), pick(highs)) if len(lows) == len(ratios) else (None, None)
    return best, Estimate(ratios[best].value, low, high, min(each.n for each in ratios.values()))
