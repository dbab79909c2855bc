"""The operator against the definitions, written out in plain Python."""

import math
import pickle
import random
from collections import Counter, defaultdict
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

from streamlab.columns.types import FLOAT, INTEGER, TEXT
from streamlab.data.engine import connect
from streamlab.errors import UserError
from streamlab.folders import cache_folder
from streamlab.harness.meters import Budget
from streamlab.windowing.grid import Grid
from streamlab.windows import queues, sql, vocabulary
from streamlab.windows.algorithm import Arrival
from streamlab.windows.commits import ABORT, CHANGE, COMMIT
from streamlab.windows.operator import Windows
from streamlab.windows.queries import LATE, Aggregate, Layout, Query
from streamlab.windows.recompute import Recompute
from streamlab.windows.shared_slices import SharedSlices
from streamlab.windows.tuple_driven import TupleDriven

LAYOUT = Layout(["time", "city", "shop", "count", "price"], [INTEGER, TEXT, INTEGER, INTEGER, FLOAT])
AGGREGATES = [
    Aggregate("count"),
    Aggregate("distinct", 1),
    *(
        Aggregate(function, column)
        for function in ("count", "sum", "avg", "min", "max", "distinct")
        for column in (3, 4)
    ),
]
KINDS = ["time", "count", "session", "trailing", "range", "rows"]


def batch(rows, types):
    return pa.record_batch(
        [pa.array([row[i] for row in rows], kind.arrow) for i, kind in enumerate(types)],
        [str(i) for i in range(len(types))],
    )


def listed(windows, results):
    found = []
    for result in results:
        for part in result.by_query():
            columns = [column.to_pylist() for column in windows.table(part).columns]
            found += [(part.query, *row) for row in zip(*columns, strict=True)]
    return found


def run(rows, queries, layout=LAYOUT, kind=SharedSlices, step=10**9, pickled=False, **options):
    windows, found = Windows(layout, queries, algorithm=kind(None), **options), []
    types = [*layout.types, *[INTEGER] * 2 * options.get("transactions", 0)]
    for start in range(0, len(rows), step):
        found += listed(windows, windows.push(batch(rows[start : start + step], types)))
        if pickled and start % 5 == 0:
            listed(windows, windows.peek())
            windows = pickle.loads(pickle.dumps(windows))
    return found + listed(windows, windows.finish())


def aggregate(function, values):
    if function in ("count", "distinct"):
        return len(values if function == "count" else set(values))
    if function in ("min", "max") or not values:
        return {"min": min, "max": max}.get(function, min)(values, default=None)
    total = type(values[0])(sum(map(Fraction, values)))
    return total if function == "sum" else total / len(values)


def windows_of(query, rows, times):
    """The bounds and the rows of each window of one key."""
    size, slide, offset = query.grid
    if query.kind in ("time", "count"):
        found = defaultdict(list)
        for row in rows:
            place = row[0] if query.kind == "time" else sum(time < row[0] for time in times)
            for start in range(place - size + 1, place + 1):
                if (start - offset) % slide == 0:
                    found[start, start + size].append(row)
        return found.items()
    if query.kind == "session":
        runs = []
        for row in rows:
            runs += [] if runs and row[0] - runs[-1][-1][0] < size else [[]]
            runs[-1].append(row)
        return [((run[0][0], run[-1][0] + size), run) for run in runs]
    if query.kind == "trailing":
        return [((time,), [row for row in rows if time - size < row[0] <= time]) for time in {row[0] for row in rows}]
    found = []
    for i, row in enumerate(rows):
        if query.kind == "rows":
            frame, shown = rows[max(i - size, 0) : i + 1], not slide or (i + 1) % slide == 0
        else:
            frame = [other for other in rows if row[0] - size <= other[0] <= row[0]]
            shown = not slide or i + 1 == len(rows) or rows[i + 1][0] // slide > row[0] // slide
        found += [((row[0], *(row[column] for column in query.carried)), frame)] * shown
    return found


def right(rows, queries):
    found = []
    for number, query in enumerate(queries):
        groups = defaultdict(list)
        for row in sorted(rows, key=lambda row: [(row[c] is None, row[c]) for c in (0, *query.tie_order)]):
            groups[tuple(row[key] for key in query.keys)].append(row)
        for key, own in groups.items():
            for bounds, inside in windows_of(query, own, [row[0] for row in rows]):
                values = [
                    aggregate(function, [row[column or 0] for row in inside if row[column or 0] is not None])
                    for function, column in query.aggregates
                ]
                found.append((number, *key, *bounds, *values))
    return found


def rounded(rows):
    return Counter(tuple(f"{value:.11g}" if isinstance(value, float) else value for value in row) for row in rows)


def random_query(draw, kind):
    framed = kind in ("range", "rows")
    slide = draw.choice([0, 0, 1, 3]) if framed else draw.randint(1, 9)
    return Query(
        kind,
        Grid(draw.randint(not framed, 14), slide, draw.randint(-9, 9)),
        draw.choice([(), (1,), (1,), (2,), (2, 1)]),
        tuple(draw.sample(AGGREGATES, draw.randint(1, 5))),
        draw.choice([(), (1,), (4, 3)]) if framed else (),
    )


def random_rows(draw):
    time, rows = draw.randint(-60, 5), []
    for i in range(draw.choice([1, 15, 120])):
        time += draw.choice([0, 0, 0, 1, 1, 2, 30 * (draw.random() < 0.2)])
        city, price = f"c{i // 12 + draw.randrange(3)}", draw.uniform(-1, 1) * 10.0 ** draw.choice([0, 0, 16, -30])
        values = (city, draw.randrange(3) << 40, draw.randint(-3, 3) * draw.choice([1, 2**45]), price)
        rows.append((time, *(None if draw.random() < 0.1 else value for value in values)))
    return rows


@pytest.mark.parametrize("kind", [SharedSlices, Recompute])
@pytest.mark.parametrize("window", [*KINDS, "mixed"])
def test_results_are_right_and_depend_on_neither_ties_nor_batches(kind, window, monkeypatch):
    monkeypatch.setattr(vocabulary, "FEWEST_TO_FORGET", -5)
    monkeypatch.setattr(queues, "FEWEST_PAIRS_TO_SWEEP", 0)
    for seed in range(12):
        draw = random.Random(f"{window}{seed}")
        rows = random_rows(draw)
        queries = [random_query(draw, draw.choice(KINDS) if window == "mixed" else window) for _ in range(4)]
        monkeypatch.setattr(queues, "PIECE_CELLS", draw.choice([9, 9999]))
        whole = run(rows, queries, kind=kind)
        assert rounded(whole) == rounded(right(rows, queries)), seed
        lateness = draw.choice([0, 0, 4])
        shuffled = sorted(rows, key=lambda row: (row[0] + draw.randint(0, lateness), draw.random()))
        again = run(shuffled, queries, kind=kind, step=draw.choice([1, 3, 17]), lateness=lateness, pickled=True)
        assert Counter(again) == Counter(whole), seed  # to the last bit


@pytest.mark.parametrize("window", KINDS)
def test_the_sql_of_the_oracle_and_the_peer_follows_the_definitions(window):
    """The family's own check of `duckdb` and `memory-db` is this same SQL."""
    writers = [(True, "panes"), *((False, each) for each in ("direct", "panes", "running"))]
    with connect(cache_folder()) as connection:
        for seed in range(4):
            draw = random.Random(f"{window}{seed}")
            rows = [(*row[:4], row[4] and round(math.sin(row[4]) * 64) / 8) for _ in "ab" for row in random_rows(draw)]
            queries = [random_query(draw, window) for _ in range(3)]
            connection.register("events", sql.numbered(batch(rows, LAYOUT.types), Arrival()))
            expected = rounded(right(rows, queries))
            for careful, formulation in writers[: 4 if window in ("time", "count") else 1]:
                statements = sql.Sql(LAYOUT, careful).statements(queries, sql.extent(connection), formulation)
                found = [
                    (result.query, *row)
                    for result in sql.results(connection, statements)
                    for row in zip(*(column.to_pylist() for column in result.columns), strict=True)
                ]
                assert rounded(found) == expected, (seed, careful, formulation)


def sums(rows, window, size, slide=0, value=INTEGER, function="sum", **options):
    query = Query(window, Grid(size, slide), (), (Aggregate(function, 1),))
    return [row[1:] for row in run(rows, [query], Layout(["time", "value"], [INTEGER, value]), **options)]


TIES = [(3, 10), (5, 20), (5, 30), (5, 40), (5, 50), (7, 60)]


def test_ties_give_one_result():
    assert sums(TIES, "trailing", 4, step=1) == [(3, 10), (5, 150), (7, 200)]
    assert [total for _, total in sums(TIES, "trailing", 4, kind=TupleDriven)] == [10, 30, 60, 100, 150, 200]
    assert [total for _, total in sums(TIES, "range", 4)] == [10, 150, 150, 150, 150, 210]


def test_a_count_window_does_not_cut_a_timestamp():
    assert sums(TIES, "count", 2, 2) == [(0, 2, 150), (4, 6, 60)]
    assert sums(TIES, "count", 2, 2, kind=TupleDriven) == [(0, 2, 30), (2, 4, 70), (4, 6, 110)]


def test_negative_times():
    found = sums([(-3, 1), (0, 2), (4, 4), (5, 8)], "time", 5, 2)
    assert [(start, total) for start, _, total in found] == [(-6, 1), (-4, 3), (-2, 2), (0, 6), (2, 12), (4, 12)]


def test_an_expired_value_leaves_no_residue():
    assert sums([(0, 1e16), (1, 1.0), (2, 1.0)], "rows", 1, value=FLOAT)[2] == (2, 2.0)


@pytest.mark.parametrize("kind", [SharedSlices, Recompute])
@pytest.mark.parametrize("greatest", [-1060, -1010, -990, 0, 31, 1010])
@pytest.mark.parametrize("spread", [0, 40, 64, 300])
def test_floats_of_any_magnitudes_add_up_exactly(kind, greatest, spread):
    draw = random.Random(greatest + spread)
    values = [math.ldexp(draw.uniform(-1, 1), greatest - draw.randint(0, spread)) for _ in range(100)]
    values += [math.ldexp(1 - 2**-53, greatest)] * 150
    kept = values.pop(0)
    values += [-value for value in values] + [kept, 0.0, None]
    for step in (255, 10**9):
        found = sums([(0, value) for value in values], "time", 5, 5, FLOAT, kind=kind, step=step)
        assert [row[-1] for row in found] == [kept]


def test_infinities_and_nan_stay_in_their_windows():
    values = [1.0, math.inf, -math.inf, 5e-324, 5e-324, math.nan, 0.0, 1.7e308, 1.7e308]
    found = [str(total) for _, total in sums(list(enumerate(values)), "rows", 1, value=FLOAT, step=2)]
    assert found == ["1.0", "inf", "nan", "-inf", "1e-323", "nan", "nan", "1.7e+308", "inf"]


def test_extreme_times_and_sizes_do_not_overflow():
    rows = [(1 - 2**62, 1), (2**62 - 1, 2)]
    assert sums(rows, "time", 2, 1)[1:3] == [(1 - 2**62, 3 - 2**62, 1), (2**62 - 2, 2**62, 2)]
    assert sums(rows, "time", 2**60, 2**60) == [(-(2**62), -3 * 2**60, 1), (3 * 2**60, 2**62, 2)]


def test_a_sum_is_refused_only_if_it_does_not_fit():
    rows = [(0, 2**63 - 1), (0, 2**63 - 1), (1, 1 - 2**63)]
    assert sums(rows, "time", 2, 2) == [(0, 2, 2**63 - 1)]
    assert sums(rows[:2], "time", 2, 2, function="avg") == [(0, 2, 2.0**63)]
    with pytest.raises(UserError, match=r"sum\(value\) does not fit"):
        sums(rows, "time", 1, 1)


@pytest.mark.parametrize("rows", [[(None, 1)], [(1, 1), (None, 1)], [(2**62, 1)], [(-(2**62), 1), (4 - 2**62, 1)]])
def test_a_row_needs_a_time(rows):
    with pytest.raises(UserError, match="missing or beyond"):
        sums(rows, "time", 2, 2, lateness=9)


@pytest.mark.parametrize("other", [1, None])
def test_the_least_integer_is_not_taken_for_null(other):
    with pytest.raises(UserError, match="out of range"):
        sums([(0, -(2**63)), (9, other)], "time", 2, 2)


@pytest.mark.parametrize("kind", [SharedSlices, Recompute])
def test_more_keys_in_a_slice_than_the_small_table_holds(kind):
    rows, layout = [(0, key % 5000) for key in range(15_000)], Layout(["time", "key"], [INTEGER, INTEGER])
    query = Query("time", Grid(1, 1), (1,), (Aggregate("count"), Aggregate("sum", 1), Aggregate("distinct", 1)))
    assert sorted(run(rows, [query], layout, kind)) == [(0, key, 0, 1, 3, 3 * key, 1) for key in range(5000)]


def test_results_come_as_soon_as_they_are_final_and_peeking_changes_nothing():
    layout = Layout(["time", "value"], [INTEGER, INTEGER])
    windows = Windows(layout, [Query("time", Grid(10, 10), (), (Aggregate("sum", 1),))], lateness=2, keep_late=True)
    assert listed(windows, windows.push(np.array([[1, 11, 9, 8], [1, 2, 4, 8]]))) == [(LATE, 8, 8)]
    assert listed(windows, windows.peek()) == [(0, 0, 10, 5), (0, 10, 20, 2)]
    assert listed(windows, windows.push(np.array([[9, 12], [16, 32]]))) == [(0, 0, 10, 21)]
    assert listed(windows, windows.advance(20)) == [(0, 10, 20, 34)]
    assert windows.late_rows == 1


@pytest.mark.parametrize("step", [1, 2, 3, 99])
@pytest.mark.parametrize("spread", [1, -(2**59)])
def test_only_whole_committed_transactions_show(step, spread):
    log = [
        *[(None, 1, 7, CHANGE), (None, 2, 8, CHANGE), (None, 4, 7, CHANGE), (None, 8, 9, CHANGE)],
        *[(None, None, 8, ABORT), (5, None, 7, COMMIT), (None, 16, 7, CHANGE), (None, 32, 8, CHANGE)],
        *[(6, None, 8, COMMIT), (6, None, 7, COMMIT), (None, 64, 8, CHANGE)],
    ]
    log = [(time, value, name * spread, mark) for time, value, name, mark in log]
    assert sums(log, "trailing", 10, transactions=True, step=step) == [(5, 5), (6, 53)]


@pytest.mark.parametrize("window", ["time", "count", "session", "range"])
@pytest.mark.parametrize("key", [INTEGER, TEXT])
def test_memory_follows_the_open_windows(window, key):
    layout, budget, peaks = Layout(["time", "key"], [INTEGER, key]), Budget(), []
    query = Query(window, Grid(1000, 500), (1,), (Aggregate("count"), Aggregate("distinct", 1)))
    windows = Windows(layout, [query], budget=budget)
    for start in range(0, 400_000, 2000):
        times = pa.array(np.arange(start, start + 2000))
        assert sum(1 for _ in windows.push(pa.record_batch([times, times.cast(key.arrow)], ["time", "key"])))
        peaks.append(budget.peak_bytes)
    assert peaks[-1] <= 1.3 * peaks[len(peaks) // 5] < 8_000_000


@pytest.mark.parametrize(("slide", "kept_rows"), [(3000, 11_000), (9000, 2000)])
def test_recompute_counts_expired_rows_until_it_frees_them(slide, kept_rows):
    query, budget = Query("time", Grid(9000, slide), (), (Aggregate("count"),)), Budget()
    windows = Windows(Layout(["time"], [INTEGER]), [query], algorithm=Recompute(None), budget=budget)
    list(windows.push([np.arange(11_000)]))
    assert budget.used_bytes == pytest.approx(16 * kept_rows, abs=1000)


def test_a_window_of_too_many_slides_is_refused():
    with pytest.raises(UserError, match="1,000,001 slides long"):
        Windows(LAYOUT, [Query("time", Grid(2_000_001, 2), (), (Aggregate("count"),))])
