"""Aggregates that are written in SQL, as a script calls them."""

import pyarrow as pa
import pytest

from streamlab.aggregates import operator
from streamlab.aggregates.catalog import define_all
from streamlab.errors import UserError

SETUP = """CREATE TABLE t (x INT); INSERT INTO t VALUES (2), (1), (2); CREATE TABLE log (x INT);
CREATE STREAM s (ts INT, k TEXT, x INT, WATERMARK FOR ts AS ts - 2);
AGGREGATE total(x INT) : INT {
  TABLE state(sum INT) AS VALUES (0);
  INITIALIZE: ITERATE: { UPDATE state SET sum = sum + x }
  TERMINATE: { INSERT INTO RETURN SELECT sum FROM state }
}
AGGREGATE note(y INT) : INT { INITIALIZE: ITERATE: { INSERT INTO log VALUES (y); INSERT INTO RETURN VALUES (y) } }
"""
SAY = """AGGREGATE say(x INT) : INT {
  INITIALIZE: ITERATE: { INSERT INTO stdout VALUES ('saw', x, NULL), ('half', x * 0.5, NULL) WHERE x = 1 }
  TERMINATE: { INSERT INTO stdout SELECT x AS last; INSERT INTO RETURN VALUES (0) }
}"""


def results(rig, script, rows=None, **options):
    return [rig.bag(each) for each in rig.run(SETUP + script, {"s": rows} if rows else {}, **options)]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("SELECT total(DISTINCT x) FROM t", "no DISTINCT"),
        ("SELECT note(x ORDER BY x) FROM t", "or ORDER BY"),
        ("SELECT note(x), note(-x) FROM t", "two calls"),
        ("DROP TABLE log; CREATE TABLE log (x DOUBLE); SELECT note(x) FROM t", "other columns"),
        (f"WINDOW {SAY} SELECT say(x) OVER (ROWS 1 PRECEDING) FROM t", "cannot have TERMINATE"),
        ("SELECT (SELECT total(x) FROM log WHERE log.x = t.x) FROM t", "outer query's columns.*`t.x`"),
        ("DELETE FROM t AS own(y) WHERE 1 < (SELECT total(x + y) FROM log)", "outer query's columns.*`y`"),
        ("SELECT (SELECT total(z) FROM log) FROM t", "no such column"),
        (SAY + "SELECT say(x) FROM s", "on a stream.*stdout"),
    ],
)
def test_what_would_give_wrong_rows_is_refused(rig, script, cause):
    with pytest.raises(UserError, match=cause):
        results(rig, script)


def test_an_aggregate_prints_before_its_query_does(rig):
    printed = [[("half", 0.5, None), ("saw", 1.0, None)], [(2,)]]
    assert results(rig, SAY + "SELECT say(x) FROM t; INSERT INTO log SELECT say(x) FROM t") == [
        *printed,
        [(0,)],
        *printed,
    ]
    with pytest.raises(UserError, match="needs `streamlab sql`"):
        define_all(SAY)


def test_a_window_version_leaves_the_built_in_aggregate_alone(rig):
    script = """WINDOW AGGREGATE max(x INT) : INT { INITIALIZE: ITERATE: { INSERT INTO RETURN VALUES (-x) } }
        SELECT max(x) FROM t; SELECT max(x) OVER (ROWS 1 PRECEDING) FROM t"""
    assert results(rig, script) == [[(2,)], [(-2,), (-2,), (-1,)]]


def test_an_ordinary_aggregate_runs_only_on_the_frames_that_a_slide_keeps(rig):
    script = """SELECT note(x) OVER (ROWS 1 PRECEDING SLIDE 3) FROM t; FROM log;
        SELECT total(x) OVER (ROWS UNLIMITED PRECEDING) FROM t"""
    assert results(rig, script) == [[(2,)], [(1,), (2,)], [(2,), (3,), (5,)]]


def test_so_it_does_with_a_range(rig):
    script = "SELECT note(x) OVER (ORDER BY x RANGE 1 PRECEDING SLIDE 5) FROM (FROM range(10) AS r(x)); FROM log"
    assert results(rig, script) == [[(4,), (9,)], [(3,), (4,), (8,), (9,)]]


def test_sqlcode_starts_at_zero_after_no_first_rows(rig):
    script = """AGGREGATE code() : INT { TABLE none(a INT) AS SELECT x FROM log;
        INITIALIZE: { INSERT INTO RETURN VALUES (SQLCODE) } } SELECT code() FROM t"""
    assert results(rig, script) == [[(0,)]]


@pytest.mark.parametrize("size", [1, 10])
def test_the_results_of_a_group_are_of_the_same_rows(rig, size):
    rows = pa.table({"ts": [10, 9, 1, 2], "k": ["a", "a", "a", "b"], "x": [1, 2, 100, 100]})
    assert results(rig, "SELECT k, total(x), sum(x) FROM s GROUP BY k", rows, sizes=[size]) == [[("a", 3, 3)]]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT window_start, k, {}(x) FROM HOP(s, ts, 5, 10) GROUP BY window_start, k",
        "SELECT ts, {}(x) OVER (PARTITION BY k ORDER BY ts RANGE 7 PRECEDING) FROM s",
        "SELECT ts, {}(x) OVER (PARTITION BY k ROWS 3 PRECEDING SLIDE 5) FROM s",
        "SELECT ts, {}(x) OVER (PARTITION BY k RANGE 20 PRECEDING SLIDE 8) FROM s",
    ],
)
def test_the_kernel_takes_over_in_mid_stream(rig, monkeypatch, query):
    monkeypatch.setattr(operator, "PATIENCE_ROWS", 40)
    times = [at ^ 1 for at in range(90)]
    rows = pa.table({"ts": times, "k": ["abc"[at % 3] for at in times], "x": [at * at for at in times]})
    own, built_in = results(rig, f"{query.format('total')}; {query.format('sum')}", rows, sizes=[7], pickled=True)
    assert own == built_in != []
