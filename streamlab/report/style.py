"""Sizes and type of the figures. The fonts come with matplotlib, so a figure is the same on every machine."""

from contextlib import AbstractContextManager
from typing import NamedTuple

import matplotlib.style

INK = "#222222"
GREY = "#777777"


class Style(NamedTuple):
    column_inches: float
    page_inches: float
    font: str
    points: float

    @property
    def scale(self) -> float:
        return self.points / 8

    @property
    def dpi(self) -> float:
        return 260 / self.scale

    def applied(self) -> AbstractContextManager[None]:
        """matplotlib's settings for this style, whatever the user's are, and only for a while."""
        small, thin = 0.9 * self.points, 0.5 * self.scale
        ticks = {"labelsize": small, "major.width": thin, "major.size": 5 * thin, "major.pad": 4 * thin, "color": INK}
        ticks |= {"minor.width": 0.7 * thin, "minor.size": 3 * thin}
        settings = {
            "font.family": [self.font, "DejaVu Sans"],
            "font.size": self.points,
            "text.color": INK,
            "text.parse_math": False,
            "text.hinting": "no_hinting",
            "axes.titlesize": self.points,
            "axes.titlepad": 3 * self.scale,
            "axes.labelpad": 3 * self.scale,
            "axes.labelcolor": INK,
            "axes.edgecolor": INK,
            "axes.linewidth": thin,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.axisbelow": True,
            "grid.color": "#e3e3e3",
            "grid.linewidth": 0.8 * thin,
            "lines.linewidth": 1.1 * self.scale,
            "lines.markersize": 3.6 * self.scale,
            "lines.markeredgewidth": 0.7 * self.scale,
            "hatch.linewidth": 0.8 * thin,
            "legend.fontsize": small,
            "legend.frameon": False,
            "legend.borderpad": 0,
            "legend.borderaxespad": 0.25,
            "legend.columnspacing": 1.1,
            "legend.handlelength": 2.6,
            "legend.handletextpad": 0.5,
            "legend.labelspacing": 0.25,
            "savefig.dpi": self.dpi,
            "pdf.fonttype": 42,
            "ps.fonttype": 42,
            "svg.hashsalt": "streamlab",
        } | {f"{axis}tick.{key}": value for axis in "xy" for key, value in ticks.items()}
        return matplotlib.style.context(["default", settings])


STYLES = {
    "acm": Style(3.33, 7.0, "STIXGeneral", 8.5),
    "ieee": Style(3.49, 7.14, "STIXGeneral", 8),
    "slides": Style(7.5, 12.5, "DejaVu Sans", 15),
}
