"""Message-sequence figures: a line down the page for each party, an arrow for each message, and notes on the lines.

The vertical axis keeps the order of events, not their distances, so that each has room. Its ticks give the times.
"""

from collections import Counter
from typing import Any

from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from streamlab.report.charts import Chart
from streamlab.report.scales import Scale, text_inches
from streamlab.report.style import GREY, INK
from streamlab.report.traces import Event, moments
from streamlab.report.wording import quantity, wrapped

ALERT = "#B00020"
LONGEST_TEXT = 60


def sequence(chart: Chart, grid: list[Axes], inches: float) -> list[tuple[Artist, str]]:
    rows, parties = moments(chart.events), _parties(chart.events)
    times = {seconds: float(row) for (seconds, _), row in reversed(rows.items())}
    ticks = {row: quantity(seconds, "s", digits=4, trim=True) for seconds, row in times.items()}
    size, lane_inches = 0.85 * rcParams["font.size"], inches / len(parties)

    def fitted(text: str) -> str:
        short = text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…"
        return wrapped(short, 1.25 * lane_inches, lambda line: text_inches(line, size))

    for axes, panel in zip(grid, chart.panels, strict=True):
        names = {float(lane): party for lane, party in enumerate(parties)}
        Scale(-0.5, len(parties) - 0.5, False, names).apply(axes.xaxis)
        Scale(len(rows) - 0.3, -0.7, False, ticks).apply(axes.yaxis)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        axes.grid(axis="x", color=GREY)
        style: dict[str, Any] = {"size": size, "ha": "center", "va": "center", "in_layout": False}
        for event in panel.events:
            color = ALERT if event.alert else chart.study.looks[event.cell.label].color
            start = parties.index(event.sender), rows[event.start]
            end = parties.index(event.receiver), rows[event.end]
            if event.is_note:
                frame = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": ALERT if event.alert else GREY, "lw": 0.5}
                ink: dict[str, Any] = {"color": ALERT, "weight": "bold"} if event.alert else {"color": INK}
                axes.text(start[0], start[1], fitted(event.text), bbox=frame, zorder=5, **ink, **style)
                continue
            arrow = {"arrowstyle": "-|>", "color": color, "lw": 0.7 * rcParams["lines.linewidth"], "shrinkA": 0}
            axes.annotate("", end, start, arrowprops=arrow | {"shrinkB": 0}, size=size, zorder=3, in_layout=False)
            middle = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
            backing = {"boxstyle": "square,pad=0.05", "fc": "white", "ec": "none"}
            axes.text(*middle, fitted(event.text), bbox=backing, zorder=4, **style)
    return []


def _parties(events: list[Event]) -> list[str]:
    """By name, but for the one with the most messages, which goes in the middle to keep the arrows short."""
    counts = Counter(party for event in events for party in (event.sender, event.receiver))
    sent = Counter(party for event in events if not event.is_note for party in (event.sender, event.receiver))
    hub = max(counts, key=sent.__getitem__)
    others = sorted(counts.keys() - {hub})
    middle = (len(others) + 1) // 2
    return [*others[:middle], hub, *others[middle:]]
