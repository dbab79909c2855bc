"""The tables, built once as text with marks, for the terminal, Markdown, LaTeX and the page to set."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from streamlab.harness.presentation import value_key
from streamlab.harness.statistics import Estimate
from streamlab.report.claims import Finding, Judged, verdict_notes
from streamlab.report.study import TROUBLES, UNSTEADY, Cell, Point, Study, method
from streamlab.report.wording import TIMES, interval, quantity, spread

DAGGER = "†"
NOTHING = "–"


class Entry(NamedTuple):
    text: str
    detail: str = ""
    """Set small after the text: the interval."""
    order: float | None = None
    """What it sorts by, if it is a number."""
    tone: str = ""
    """`best`, `good`, `bad`, `unsure` or `quiet`."""


@dataclass
class Table:
    head: list[str]
    rows: list[list[Entry]]
    keys: int
    """How many of the first columns name a row. The rest hold numbers, unless they are in `prose`."""
    notes: list[str] = field(default_factory=list)
    grouped: int = 0
    """How many of the first columns are shared by a group of rows."""
    prose: tuple[int, ...] = ()
    widths: tuple[float, ...] = ()
    """Shares of the line for the columns of a table of sentences, which LaTeX must be told to wrap."""

    def is_numeric(self, column: int) -> bool:
        return column >= self.keys and column not in self.prose

    def starts_group(self, row: int) -> bool:
        return row == 0 or self.rows[row][: self.grouped] != self.rows[row - 1][: self.grouped]


TONES = {"holds": "good", "fails": "bad", "undecided": "unsure", **dict.fromkeys(TROUBLES, "bad")}


def summary_table(study: Study) -> Table:
    """A row per point and algorithm."""
    cells = list(study.cells.values())
    metrics = [m for m in study.table_metrics if any(cell.values(m) or cell.words(m) for cell in cells)]
    metrics = metrics or study.table_metrics[:1]
    compared = study.config.baseline is not None and len(study.labels) > 1
    rows = []
    for cell in cells:
        numbers = [_metric_entry(study, cell, metric) for metric in metrics] + [_speedup_entry(study, cell)] * compared
        if not cell.counted:
            numbers[1:] = [Entry("")] * (len(numbers) - 1)
        rows.append([*point_entries(study, cell.point), Entry(study.name(cell.label)), *numbers])
    head = [*map(study.path_name, study.varying), "Algorithm", *map(study.metric_name, metrics)]
    head += [study.speedup_name(study.headline)] if compared else []
    notes = _notes(study, [*metrics, *[study.headline] * compared], "± and [ ] cover the 95% interval")
    return Table(head, rows, len(study.varying) + 1, notes, grouped=len(study.varying))


def metric_table(study: Study, metric: str) -> Table:
    """A row per point and a column per algorithm, as papers have it."""
    rows = [
        [*point_entries(study, point), *(_metric_entry(study, study.cells[point, a], metric) for a in study.labels)]
        for point in study.points
    ]
    notes = [f"{study.metric_name(metric)}.", *_notes(study, [metric], "± covers the 95% interval")]
    if any(entry.tone == "best" for row in rows for entry in row):
        notes.append("Bold: better than every other, beyond the noise.")
    return Table(
        [*map(study.path_name, study.varying), *map(study.name, study.labels)], rows, len(study.varying), notes
    )


def verdict_table(study: Study, judged: list[Judged]) -> Table:
    """A row per claim."""
    rows = [
        [
            Entry(f"{each.claim.text} ({each.statement})" if each.claim.text else each.statement),
            Entry(each.tally, tone=TONES[each.verdict]),
            Entry(each.measured or NOTHING),
        ]
        for each in judged
    ]
    return Table(["Claim", "Verdict", "Measured"], rows, 3, verdict_notes(study, judged), widths=(0.48, 0.22, 0.18))


def finding_table(study: Study, judged: Judged, findings: list[Finding]) -> Table:
    """A row per point of one claim."""
    several, remarks = len(judged.claim.rivals) > 1, any(finding.remarks for finding in findings)
    paths = [path for path in study.varying if len(study.values(path, (each.point for each in judged.findings))) > 1]
    rows = [
        [
            *(value_entry(study, study.value(finding.point, path)) for path in paths),
            Entry(finding.verdict, tone=TONES[finding.verdict]),
            *[Entry(study.name(finding.versus or ""))] * several,
            estimate_entry(finding.estimate, judged.unit),
            *[Entry("; ".join(finding.remarks))] * remarks,
        ]
        for finding in findings
    ]
    head = [*map(study.path_name, paths), "Verdict", *["Best rival"] * several]
    measured = "Ratio" if judged.claim.rivals else study.metric_name(judged.claim.metric)
    return Table([*head, measured, *["Remarks"] * remarks], rows, len(head), prose=(len(head) + 1,))


def trouble_table(study: Study) -> Table:
    """A row per reason why trials gave no result."""
    trials = defaultdict(list)
    for cell in study.cells.values():
        for trial in cell.trials:
            if trial["status"] != "ok":
                trials[trial["status"], cell.label, str(trial.get("error") or "")].append(cell.point)
    rows = []
    for (status, label, error), points in sorted(trials.items(), key=lambda item: item[0][0] == "skipped"):
        first, *others = dict.fromkeys(points)
        where = study.point_text(first) + (f" and {len(others)} more" if others else "")
        named = [Entry(status, tone=TONES.get(status, "quiet")), Entry(study.name(label))]
        rows.append([*named, *[Entry(where)] * bool(study.varying), Entry(str(len(points))), Entry(error)])
    head = ["Status", "Algorithm", *["Where"] * bool(study.varying)]
    return Table([*head, "Trials", "Reason"], rows, len(head), prose=(len(head) + 1,))


def point_entries(study: Study, point: Point) -> list[Entry]:
    return [value_entry(study, study.value(point, path)) for path in study.varying]


def value_entry(study: Study, value: object) -> Entry:
    number = value_key(value)
    return Entry(study.value_text(value), order=number if isinstance(number, float) else None)


def estimate_entry(estimate: Estimate | None, unit: str, *, unsteady: bool = False, tone: str = "") -> Entry:
    if estimate is None:
        return Entry(NOTHING, tone="quiet")
    detail = interval(estimate, unit) if unit == TIMES else spread(estimate, unit)
    return Entry(quantity(estimate.value, unit) + DAGGER * unsteady, detail, estimate.value, tone)


def _metric_entry(study: Study, cell: Cell, metric: str) -> Entry:
    if not cell.counted:
        return Entry("not run" if cell.status == "missing" else cell.status, tone=TONES.get(cell.status, "quiet"))
    if words := cell.words(metric):
        return Entry(words)
    tone = "best" if _is_clearly_best(study, cell, metric) else ""
    return estimate_entry(cell.estimate(metric), study.metrics[metric].unit, unsteady=cell.unsteady(metric), tone=tone)


def _is_clearly_best(study: Study, cell: Cell, metric: str) -> bool:
    better = study.metrics[metric].better
    rivals = [study.cells[cell.point, label] for label in study.labels if label != cell.label]
    rivals = [rival for rival in rivals if rival.status != "skipped"]
    gains = (cell.over(rival, metric) if better == "higher" else rival.over(cell, metric) for rival in rivals)
    return bool(better and rivals) and all(gain and gain.low and gain.low > 1 for gain in gains)


def _speedup_entry(study: Study, cell: Cell) -> Entry:
    if cell.label == study.config.baseline:
        return Entry("baseline", order=1, tone="quiet")
    unsteady = study.speedup_is_unsteady(cell, study.headline)
    return estimate_entry(study.speedup(cell, study.headline), TIMES, unsteady=unsteady)


def _notes(study: Study, metrics: list[str], intervals: str) -> list[str]:
    cells = list(study.cells.values())
    pairs = [(cell, metric) for metric in metrics for cell in cells]
    notes = method((cell.estimate(metric) for cell, metric in pairs), intervals)
    if any(cell.unsteady(metric) for cell, metric in pairs):
        notes.append(f"{DAGGER} {UNSTEADY.capitalize()}.")
    if "prepare_seconds" in metrics and any(0 < len(c.values("prepare_seconds")) < len(c.counted) for c in cells):
        notes.append("A preparation that is cached was measured once, and so has no interval.")
    if any(cell.status in TROUBLES and len({trial["status"] for trial in cell.trials}) > 1 for cell in cells):
        notes.append("Where one repetition was wrong, failed or timed out, none is counted.")
    return notes + study.caveats(cells)
