"""A figure at its final size: the title and legend above the panels, the notes below, and nothing over the data."""

import io
import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from streamlab.report.charts import Chart, axis_values, categories
from streamlab.report.drawing import KINDS, Legend
from streamlab.report.scales import text_inches
from streamlab.report.style import Style
from streamlab.report.traces import moments
from streamlab.report.wording import wrapped

_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}  # so that an unchanged figure is an unchanged file
_LEADING = 1.2


class StyledFigure(Figure):
    """A matplotlib figure that keeps its style when it is saved later, and shows itself in a notebook."""

    style: Style

    def savefig(self, *args: Any, **options: Any) -> None:
        with self.style.applied():
            super().savefig(*args, **options)

    def encoded(self, extension: str) -> bytes:
        data = io.BytesIO()
        if extension == "png":  # a palette makes it a third of the size
            self.savefig(data, format="rgba")
            size = tuple(int(inches * self.style.dpi) for inches in self.get_size_inches())
            image = Image.frombytes("RGBA", size, data.getvalue()).convert("RGB")  # type: ignore[arg-type]
            data = io.BytesIO()
            image.quantize().save(data, "png", dpi=(self.style.dpi,) * 2)
        else:
            self.savefig(data, format=extension, metadata=_UNDATED[extension])
        return data.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.encoded("png"), {"width": round(self.get_figwidth() * self.style.dpi * 0.6)}


def draw(chart: Chart, style: Style) -> StyledFigure:
    with style.applied():
        plot, unit = chart.plot, style.scale
        rows, columns = _grid(chart)
        wide = plot.size == "page" or (plot.size is None and columns > 1)
        width = plot.size[0] if isinstance(plot.size, tuple) else style.page_inches if wide else style.column_inches
        figure = StyledFigure(figsize=(width, 3), dpi=style.dpi)
        figure.style = style
        figure.set_label(chart.name)
        FigureCanvasAgg(figure)
        grid = [figure.add_subplot(rows, columns, number + 1) for number in range(len(chart.panels))]
        panel_inches = max((width - 0.5 * unit) / columns - 0.12 * unit, 0.3)
        legend = KINDS[plot.kind](chart, grid, panel_inches)

        title, title_inches = _paragraph(plot.title or "", width, 1.1 * style.points)
        notes, notes_inches = _paragraph(
            " ".join(chart.notes * chart.study.config.footnotes), width, 0.8 * style.points
        )
        key = _legend(figure, legend, width, 0.9 * style.points) if legend else None
        top = title_inches + (key.get_window_extent().height / figure.dpi + 0.06 * unit if key else 0)
        body = _body_inches(chart, rows, panel_inches / unit) * unit
        if isinstance(plot.size, tuple):  # it grows only if the panels would have no room
            body = max(plot.size[1] - top - notes_inches, (0.35 + 0.4 * rows) * unit)
        height = top + body + notes_inches
        figure.set_size_inches(width, height)
        _label(chart, grid, columns, (panel_inches, body / rows - 0.15 * unit), style.points)

        figure.text(0.5, 1 - 0.02 / height, title, ha="center", va="top", size=1.1 * style.points, linespacing=_LEADING)
        figure.text(0.02 / width, 0.02 / height, notes, va="bottom", size=0.8 * style.points, color="#444444").set(
            linespacing=_LEADING
        )
        if key:
            key.set_bbox_to_anchor((0.5, 1 - title_inches / height))
        pads = {"w_pad": 0.025 * unit, "h_pad": 0.025 * unit, "wspace": 0.03, "hspace": 0.04}
        figure.set_layout_engine("constrained", rect=(0, notes_inches / height, 1, body / height), **pads)
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)  # once serves every format
        return figure


def _grid(chart: Chart) -> tuple[int, int]:
    count, size = len(chart.panels), chart.plot.size
    narrow = size == "column" or (isinstance(size, tuple) and size[0] < 4.5)
    most = (2 if narrow else 4) - (chart.plot.kind == "heatmap")
    if chart.plot.kind == "sequence":
        most = 1 if narrow else 2
    columns = chart.columns if chart.columns and chart.columns <= most else math.ceil(count / math.ceil(count / most))
    return math.ceil(count / columns), columns


def _body_inches(chart: Chart, rows: int, panel_inches: float) -> float:
    """The height of the panels with their labels, at 8 pt."""
    plot = chart.plot
    if plot.kind == "bar" and not plot.x:
        panel = 0.21 * len(chart.labels) + 0.05
    elif plot.kind == "heatmap":
        panel = max(0.22 * len(axis_values(chart, plot.rows or "")), 1.2 / rows)
    elif plot.kind == "sequence":
        panel = 0.135 * len(moments(chart.events)) + 0.2
    else:
        panel = min(max(0.55 * panel_inches, 1.05), 1.6)
    return 0.33 + rows * (panel + 0.17 * bool(chart.panels[0].title))


def _paragraph(text: str, inches: float, points: float) -> tuple[str, float]:
    """Wrapped text, and its height."""
    lines = wrapped(text, inches - 0.06, lambda line: text_inches(line, points))
    return lines, (lines.count("\n") + 1.4) * _LEADING * points / 72 if text else 0


def _legend(figure: Figure, legend: Legend, inches: float, points: float) -> Any:
    """In as few rows as fit, read across."""
    around = 4.2 * points / 72  # a handle and the gaps
    names = [wrapped(name, inches - around, lambda line: text_inches(line, points)) for _, name in legend]
    widths = [text_inches(name, points) + around for name in names]
    counts = (math.ceil(len(legend) / rows) for rows in range(1, len(legend) + 1))
    columns = next((n for n in counts if sum(max(widths[i::n]) for i in range(n)) <= inches + points / 72), 1)
    order = [index for column in range(columns) for index in range(column, len(legend), columns)]
    return figure.legend([legend[i][0] for i in order], [names[i] for i in order], loc="upper center", ncols=columns)


def _label(chart: Chart, grid: list[Axes], columns: int, inches: tuple[float, float], points: float) -> None:
    """The panels share their scales, so only the outer ones carry labels. Bars' categories are each panel's own."""
    plot, across, up = chart.plot, chart.x_axis[0], chart.y_axis[0]
    if plot.kind == "heatmap":
        up = chart.study.path_name(plot.rows or "")
    elif plot.kind == "bar" and not plot.x:
        across, up = up, ""

    own_ticks = plot.kind == "sequence" or (plot.kind == "bar" and len({*map(tuple, categories(chart))}) > 1)

    def fitted(text: str, room: float) -> str:
        return wrapped(text, room, lambda line: text_inches(line, points))

    for number, (axes, panel) in enumerate(zip(grid, chart.panels, strict=True)):
        leftmost, lowest = number % columns == 0, number + columns >= len(grid)
        title = panel.title if text_inches(panel.title, points) <= inches[0] else panel.title.replace(", ", ",\n")
        axes.set_title("\n".join(fitted(line, inches[0]) for line in title.split("\n")))
        axes.set_xlabel(fitted(across, inches[0]) if lowest else "")
        axes.set_ylabel(fitted(up, inches[1] - 0.15) if leftmost else "")
        axes.tick_params(labelleft=leftmost, labelbottom=lowest or own_ticks)
