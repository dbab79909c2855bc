import csv
import io
import itertools
import warnings

import matplotlib
import numpy as np
import pytest

from streamlab.errors import UserError
from streamlab.harness import registry
from streamlab.report.charts import charts
from streamlab.report.looks import BUILT_IN, assign_looks

GRID = {"memory": ["4MB", "1MB", "2MB"], "zipf": [0, 1], "device": ["direct", "hdd"]}
ONE = {"zipf": 1, "device": "hdd"}
SERIES = {
    "timeline": {"seconds": [1.0, 2.0, 4.0], "rows_in": [10, 30, 130], "state_bytes": [5, 6, 7]},
    "latency": {"seconds": [0.001, 0.01, 0.1], "count": [1, 0, 3]},
}


def rate(label, at, repetition):
    return int(at["memory"][0]) * 100.0 + at.get("zipf", 0) * 10 + (label == "b") * 1000 + repetition


def curve(axes, number):
    return [line for line in axes.lines if line.get_markevery() is not None][number].get_xydata()


def test_lines_run_in_order_of_size_through_the_medians(results):
    (figure,) = results(rate, sweep=GRID).plot(where=ONE)
    (axes,) = figure.axes
    assert curve(axes, 0).tolist() == [[1e6, 113.5], [2e6, 213.5], [4e6, 413.5]]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1 MB", "2 MB", "4 MB"]
    assert (axes.get_ylabel(), axes.get_ylim()[0]) == ("Service rate (rows/s)", 0)


def test_a_lone_label_with_no_room_goes_a_line_lower(results):
    sizes = ["1MB", "10MB", "100MB", "800MB", "1GB"]
    (figure,) = results(rate, sweep={"memory": sizes}).plot()
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()][-2:] == ["800 MB", "\n1 GB"]


def test_a_failed_point_is_not_bridged(results):
    def measure(label, at, repetition):
        return {"status": "failed"} if (label, at["memory"]) == ("a", "2MB") else rate(label, at, repetition)

    (figure,) = results(measure, sweep=GRID).plot(where=ONE)
    assert np.isnan(curve(figure.axes[0], 0)[:, 1]).tolist() == [False, True, False]
    assert "a failed at 1 point" in " ".join(figure.texts[-1].get_text().split())


@pytest.mark.parametrize(
    ("plot", "panels"),
    [
        ({}, [4]),
        ({"panels": "zipf"}, [2, 2]),
        ({"panels": []}, [1, 1, 1, 1]),
        ({"x": "device"}, [6]),
        ({"kind": "heatmap"}, [2, 2]),
    ],
)
def test_every_point_is_shown_once_and_none_averaged(results, plot, panels):
    found = results(rate, sweep=GRID, plots=[plot])
    made = charts(found.study, found.config.plots)
    assert [len(chart.panels) for chart in made] == panels and len({chart.name for chart in made}) == len(made)
    rows = [row for chart in made for row in chart.data()]
    assert len({(row["algorithm"], *(row[path] for path in GRID)) for row in rows}) == len(rows) == 24
    assert all(row["service_rate"] == rate(row["algorithm"], row, 3.5) for row in rows)


def test_a_list_of_grids_gets_a_usual_figure_for_each(results):
    sweep = [{"memory": ["1MB", "2MB"]}, {"zipf": [0, 1, 2]}, {"memory": ["9MB"], "zipf": [7]}]
    made = charts(results(rate, sweep=sweep, memory="2MB", zipf=1).study, [])
    assert [(chart.plot.x, len(chart.points)) for chart in made] == [("memory", 2), ("zipf", 3), (None, 1)]


def test_paths_that_change_together_make_one_line_and_say_so(results):
    sweep = [{"memory": ["1MB"], "zipf": [0]}, {"memory": ["2MB"], "zipf": [1]}]
    (chart,) = charts(results(rate, sweep=sweep).study, [])
    assert len(chart.panels) == 1 and "Also changing along the axis: Zipf." in chart.notes


def test_curves_from_series(results):
    plots = [{"kind": "cdf"}, {"kind": "series"}, {"kind": "series", "y": "state_bytes", "x": "rows_in"}]
    found = results(lambda *_: {"service_rate": 1, "series": SERIES}, algorithms=["a"], plots=plots)
    assert [(chart.traces[0].xs, chart.traces[0].ys) for chart in charts(found.study, found.config.plots)] == [
        ([0.001, 0.1], [0.25, 1]),
        ([1, 2, 4], [10, 20, 50]),
        ([10, 30, 130], [5, 6, 7]),
    ]
    with pytest.raises(UserError, match="did you mean 'count'"):
        found.plot(kind="series", series="latency", y="cont")


def test_an_algorithm_keeps_its_look(results):
    found = results(rate, sweep={"memory": GRID["memory"]}, order=["b"])
    both, alone = (figure.legends[0] for figure in (*found.plot(), *found.plot(algorithms="a")))
    assert [text.get_text() for text in both.texts] == ["b", "a"]
    looks = [(line.get_color(), line.get_marker()) for line in (*both.legend_handles, *alone.legend_handles)]
    assert looks[0] != looks[1] == looks[2]


def test_a_look_follows_the_name_from_study_to_study(results):
    half = {"meshjoin": {"label": "half"}}
    lists = ["meshjoin", "./mine.py", "duckdb"], ["duckdb", "rangemesh", half, "meshjoin", "../mine.py"], [half]
    first, second, third = (results(lambda *_: 1, algorithms=each).study.looks for each in lists)
    assert first.items() < second.items() and len(set(second.values())) == 5
    assert third["half"] == first["meshjoin"]


def test_no_two_labels_share_a_look():
    names = {name: name for name in ["meshjoin", "rangemesh", *"abcdefghijklmnopqrst"]}
    assert len(set(assign_looks(names, {"a": BUILT_IN["meshjoin"]}).values())) == len(names)


@pytest.mark.parametrize("family", registry.FAMILIES)
def test_each_algorithm_of_a_family_has_a_look_of_its_own(family):
    names = registry.family(family).algorithms
    assert len({BUILT_IN[name] for name in names}) == len(names)


def test_equal_values_hide_no_marker_and_bend_no_line(results):
    (figure,) = results(lambda *_: 5, sweep={"n": [1, 10, 100]}).plot()
    (axes,) = figure.axes
    assert curve(axes, 0).tolist() == curve(axes, 1).tolist() == [[1, 5], [10, 5], [100, 5]]
    left, right = (line.get_xdata() for line in axes.lines if line.get_linestyle() == "None")
    assert all(a < x < b < 1.2 * x for a, x, b in zip(left, (1, 10, 100), right, strict=True))


def test_a_panel_of_bars_has_only_its_own_categories(results):
    sweep = [{"size": [1], "keys": [1, 2]}, {"size": [2], "keys": [2, 3, 4]}]
    (figure,) = results(lambda *_: 5, sweep=sweep).plot(kind="bar", x="keys")
    assert ["".join(label.get_text() for label in axes.get_xticklabels()) for axes in figure.axes] == ["12", "234"]
    (figure,) = results(lambda *_: 5, sweep=[*sweep, {"size": [3], "keys": [9]}]).plot(
        x="keys", kind="bar", panels="size"
    )
    assert [len(axes.patches) for axes in figure.axes] == [4, 6, 2]


def test_zeros_stay_on_a_logarithmic_axis(results):
    (figure,) = results(lambda _, at, r: at["n"] ** 2, sweep={"n": [0, 10, 1000]}).plot(log_x=True, log_y=True)
    assert figure.axes[0].get_ylim()[0] <= 0 and figure.axes[0].get_xlim()[0] <= 0


@pytest.mark.parametrize(
    ("style", "plot", "inches"),
    [
        ("acm", {"where": ONE, "beside": "predicted_rate", "title": "A title"}, 3.33),
        ("ieee", {"y": "speedup", "where": {"zipf": 1}}, 7.14),
        ("slides", {"x": "device", "where": {"zipf": 1, "memory": "1MB"}}, 7.5),
        ("ieee", {"where": ONE | {"memory": "1MB"}}, 3.49),
        ("acm", {"kind": "heatmap", "where": {"device": "hdd"}, "algorithms": ["b", "a"]}, 7),
        ("acm", {"kind": "cdf", "where": ONE, "size": "column"}, 3.33),
        ("acm", {"kind": "series", "where": ONE | {"memory": "1MB"}, "size": [4, 2.5]}, 4),
    ],
)
def test_nothing_overlaps_or_leaves_the_figure(results, style, plot, inches):
    def measure(*trial):
        return {"service_rate": rate(*trial), "predicted_rate": 500, "series": SERIES if trial[2] == 3 else {}}

    labels = ["a", "b", r"_a long label with $\nonsense$ & <b> 100%"]
    found = results(measure, sweep=GRID, algorithms=labels, baseline="a")
    with warnings.catch_warnings(action="error"):
        (figure,) = found.plot(style=style, **plot)
        figure.encoded("png")
    assert figure.get_figwidth() == inches
    boxes = [part.get_window_extent() for part in (*figure.legends, *(t for t in figure.texts if t.get_text()))]
    boxes += [axes.get_tightbbox() for axes in figure.axes]
    assert all(figure.bbox.padded(1).contains(*corner) for box in boxes for corner in box.corners())
    assert not any(one.padded(-1).overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert all(labels[2] in [text.get_text() for text in legend.texts] for legend in figure.legends)


def test_the_users_settings_neither_matter_nor_change(results):
    found = results(rate, sweep={"memory": GRID["memory"]})
    with matplotlib.rc_context({"text.usetex": True, "pdf.fonttype": 3}):
        before = dict(dict.items(matplotlib.rcParams))
        figures, saved = found.plot(), io.BytesIO()
        figures[0].savefig(saved, format="pdf")
        assert before == dict(dict.items(matplotlib.rcParams))
    assert b"/FontFile2" in saved.getvalue() and b"/Type3" not in saved.getvalue()
    assert figures[0].canvas.manager is None
    assert figures[0]._repr_png_()[0].startswith(b"\x89PNG") and "<img" in figures._repr_html_()


def test_a_figure_comes_with_its_data(results):
    found = results(rate, sweep=GRID, baseline="a", plots=[{"name": "../gain", "y": "speedup", "where": ONE}])
    found.write(formats=[])
    rows = list(csv.DictReader((found.folder / "figures" / "gain.csv").open()))
    assert [(row["memory"], row["algorithm"]) for row in rows] == [("4MB", "b"), ("1MB", "b"), ("2MB", "b")]
    assert [float(rows[1][f"speedup_{end}"]) for end in ("low", "high")] == pytest.approx([1116 / 116, 1111 / 111])


@pytest.mark.parametrize(
    ("plot", "message"), [({"x": "memry"}, "'memory'"), ({"knd": "bar"}, "'kind'"), ({"style": "iee"}, "'ieee'")]
)
def test_a_mistake_in_an_ad_hoc_plot(results, plot, message):
    with pytest.raises(UserError, match=f"did you mean {message}"):
        results(rate, sweep=GRID).plot(**plot)
