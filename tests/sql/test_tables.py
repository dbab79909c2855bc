"""Tables and materialized views under random scripts, against DuckDB's plain views."""

import pickle

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamlab.data.spelled import csv_lines
from streamlab.errors import UserError
from streamlab.sql.engine import Engine
from streamlab.sql.results import Collector
from streamlab.sql.running import query

TABLES = "CREATE TABLE a (i BIGINT, s TEXT); CREATE TABLE b (i BIGINT, d DECIMAL(6, 2));"
VIEWS = [
    "SELECT a.i, s, d FROM a FULL JOIN b ON a.i = b.i",
    "SELECT s, count(*) AS n, sum(d) AS total, min(i) AS least FROM v0 GROUP BY s",
    "WITH c AS (SELECT i, max(s) AS s FROM a GROUP BY i) SELECT DISTINCT x.s FROM c x JOIN c y ON x.i = y.i + 1",
    "SELECT pow(i, 2) AS square, reverse(s) AS s FROM a UNION ALL SELECT d, 'b' FROM b WHERE sign(i) > 0",
]
number, text = st.sampled_from(["1", "2", "3", "NULL"]), st.sampled_from(["'x'", "'y'", "''", "NULL"])
changes = st.one_of(
    st.builds("INSERT INTO a VALUES ({0}, {1}), ({2}, {1})".format, number, text, number),
    st.builds("INSERT INTO b VALUES ({}, {} * 1.25)".format, number, number),
    st.builds("INSERT INTO b (i) SELECT DISTINCT i FROM a WHERE s = {}".format, text),
    st.builds("UPDATE a SET i = i + 1, s = {} WHERE i <= {}".format, text, number),
    st.just("UPDATE b AS own SET d = 0 WHERE own.i IN (SELECT i FROM a)"),
    st.just("UPDATE a SET s = 'z' FROM b WHERE a.i = b.i"),
    st.just("DELETE FROM a USING b WHERE a.i = b.i"),
    st.builds("DELETE FROM {} WHERE i IS NOT DISTINCT FROM {}".format, st.sampled_from("ab"), number),
)
transactions = changes | st.builds(
    lambda parts, end: f"BEGIN; {'; '.join(parts)}; {end}",
    st.lists(changes, max_size=3),
    st.sampled_from(["COMMIT", "ROLLBACK"]),
)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(transactions, min_size=5, max_size=8))
def test_views_follow_random_changes(rig, script):
    views = "".join(f"CREATE MATERIALIZED VIEW v{number} AS {sql};" for number, sql in enumerate(VIEWS))
    engine, oracle = Engine(), duckdb.connect(config={"threads": 1})
    engine.execute(TABLES + views)
    oracle.execute(TABLES + views.replace("MATERIALIZED", ""))
    for step, statements in enumerate(script):
        engine = pickle.loads(pickle.dumps(engine)) if step == 3 else engine
        engine.sink = sink = Collector()
        engine.execute(f"{statements}; FROM v0; FROM v1; FROM v2; FROM v3")
        oracle.execute(statements)
        assert list(map(rig.bag, sink.tables)) == [rig.bag(oracle.sql(f"FROM v{n}").fetchall()) for n in range(4)]


@pytest.mark.parametrize(
    "failing",
    [
        "INSERT INTO t VALUES (2, 5), (3, 9223372036854775807)",  # in the second view, after the first has changed
        "INSERT INTO t VALUES (2, 5), (1, 6)",
        "BEGIN; INSERT INTO t VALUES (2, 5); CREATE TABLE u (i INT); DROP VIEW copied; SELECT nothing FROM t",
    ],
)
def test_a_failure_leaves_no_half_of_a_change(rig, failing):
    engine = Engine(sink := Collector())
    engine.execute("""CREATE TABLE t (id INT PRIMARY KEY, x BIGINT); INSERT INTO t VALUES (1, 1);
        CREATE MATERIALIZED VIEW copied AS FROM t; CREATE MATERIALIZED VIEW total AS SELECT sum(x) AS x FROM t""")
    with pytest.raises(UserError, match="line 1, column"):
        engine.execute(failing)
    engine.execute("INSERT INTO t VALUES (4, 2); CREATE TABLE u (i INT); FROM t; FROM copied; FROM total")
    assert list(map(rig.bag, sink.tables)) == [[(1, 1), (4, 2)], [(1, 1), (4, 2)], [(3,)]]


def test_an_expression_is_the_same_over_a_table_a_view_and_a_stream(rig):
    values = (
        "i * i, i / 2, i // 2, r + 0.1, d * d, round(r), upper(s) || i, s = 'é', s <> '', s IN ('a', 'é'), s <> 'a'"
    )
    rows, columns = (
        "VALUES (2000000001, 0.1, 1.25, 'é'), (-3, 2.5, NULL, '')",
        "(i INT, r REAL, d DECIMAL(4, 2), s TEXT)",
    )
    engine = Engine(sink := Collector())
    engine.execute(f"""CREATE TABLE t {columns}; INSERT INTO t {rows}; CREATE STREAM s {columns}; INSERT INTO s {rows};
        CREATE MATERIALIZED VIEW v AS SELECT {values} FROM t; SELECT {values} FROM t; FROM v; SELECT {values} FROM s""")
    engine.finish()
    assert sink.tables[0].to_pylist() == sink.tables[1].to_pylist() == sink.tables[2].to_pylist()
    assert sink.tables[0].num_rows == 2


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE t SET x = 1 WHERE i IN (SELECT i FROM t USING SAMPLE 20)",
        "UPDATE t SET x = 1 WHERE random() < 0.5",
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT 2 FROM r) UPDATE t SET x = 1 WHERE i IN (FROM r)",
    ],
)
def test_a_view_gets_the_very_rows_that_an_update_chose(rig, change):
    table, view = query(f"""CREATE TABLE t AS SELECT range AS i, 0 AS x FROM range(50);
        CREATE MATERIALIZED VIEW v AS FROM t; {change}; FROM t; FROM v""")
    assert rig.bag(view) == rig.bag(table)
    assert 1 in view["x"].to_pylist()


def test_names_ignore_case_in_any_alphabet(rig):
    (rows,) = query("""CREATE TABLE Äpfel (i INT); INSERT INTO ÄPFEL (i) VALUES (1), (5);
        CREATE MATERIALIZED VIEW Übrig AS FROM äpfel; UPDATE Äpfel SET i = 2 WHERE Äpfel.i = 1;
        SELECT Übrig.i FROM Übrig; DROP VIEW übrig; DROP TABLE Äpfel""")
    assert rig.bag(rows) == [(2,), (5,)]


def test_rows_of_constants_are_read_as_duckdb_reads_them(rig):
    script = r"""CREATE TABLE t (i BIGINT, r DOUBLE, s TEXT, b BOOLEAN, d DATE); INSERT INTO t VALUES
        (1, 1, '', true, NULL), (-2, -1e-3, 'it''s \n'' -- ); é', FALSE, DATE '2024-02-29'), /* , */
        (1_000, 2.50, NULL, NULL, '2024-03-01'); FROM t"""
    assert rig.bag(query(script)[0]) == rig.bag(duckdb.connect().execute(script).fetchall())


def test_a_rollback_keeps_a_table_that_only_the_transaction_gave_to_duckdb(rig):
    script = "CREATE TABLE t (i INT); BEGIN; DELETE FROM t; DROP TABLE t; ROLLBACK; INSERT INTO t VALUES (2); FROM t"
    assert rig.bag(query(script, {"t": pa.table({"i": [1]})})[0]) == [(1,), (2,)]


def test_parentheses_keep_their_limit():
    assert query("((FROM range(5)) LIMIT 2)")[0].num_rows == 2


@pytest.mark.parametrize(
    ("view", "changes", "right"),
    [
        ("r LEFT JOIN (s CROSS JOIN (t FULL JOIN u ON c = d)) ON a = b", "INSERT INTO t VALUES (1)", [(7, 7, 1, None)]),
        ("t FULL JOIN u ON c = d", "INSERT INTO u VALUES (3); DELETE FROM u; INSERT INTO t VALUES (3)", [(3, None)]),
        ("r, r AS other(b)", "INSERT INTO r VALUES (2)", [(2, 2), (2, 7), (7, 2), (7, 7)]),
        ("r JOIN t ON a = c", "BEGIN; DELETE FROM r; INSERT INTO t VALUES (7); COMMIT", []),
        ("(SELECT a FROM r JOIN t ON a <= c)", "INSERT INTO t VALUES (7), (8); DELETE FROM t WHERE c = 8", [(7,)]),
    ],
)
def test_changes_that_other_systems_have_got_wrong(rig, view, changes, right):
    (rows,) = query(f"""TABLE r(a INT) AS VALUES (7); TABLE s(b INT) AS VALUES (7); TABLE t(c INT); TABLE u(d INT);
        CREATE MATERIALIZED VIEW v AS FROM {view}; {changes}; FROM v""")
    assert rig.bag(rows) == right


def test_a_table_that_a_query_makes_again_is_not_loaded_again(rig):
    script = "CREATE TABLE t (i INT); CREATE OR REPLACE TABLE t AS FROM t WHERE i > 1; FROM t"
    assert rig.bag(query(script, {"t": pa.table({"i": [1, 2]})})[0]) == [(2,)]


def test_infinite_times_are_printed_as_they_are_written():
    (rows,) = query("SELECT DATE 'infinity', DATE '-infinity', TIMESTAMP 'infinity', TIMESTAMP '-infinity'")
    assert bytes(csv_lines(rows.to_batches()[0].columns)) == b"infinity,-infinity,infinity,-infinity\n"


def test_a_subquery_heads_its_column_as_it_is_written():
    assert query("SELECT (SELECT max(1))")[0].column_names == ["(SELECT max(1))"]
