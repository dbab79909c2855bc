"""Files, pipes and memory."""

import json
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

from streamlab.cli.main import main
from streamlab.sql.engine import Engine
from streamlab.sql.running import query

STREAM = "CREATE STREAM s (ts INT, k TEXT, WATERMARK FOR ts AS ts);"
COUNTS = "SELECT window_end AS e, count(*) AS n FROM TUMBLE(s, ts, 10) GROUP BY window_end;"


@pytest.fixture
def sql(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.csv").write_text("Readings\n\nK;other;TS\n007;x;1\n7;y;12\n")

    def run(script, *options):
        Path("q.sql").write_text(script, "utf-8-sig")
        return CliRunner().invoke(main, ["sql", "q.sql", *options], catch_exceptions=False)

    return run


def test_inputs_go_by_column_name_and_results_come_in_the_order_of_the_script(sql):
    script = f"{STREAM} CREATE TABLE t (ts INT, k TEXT); {COUNTS} SELECT max(ts) AS m FROM t; SELECT k FROM s"
    done = sql(script, "--input", "S=s.csv", "--input", "t=s.csv", "--trigger", "1")
    assert done.stdout == "e,n\n10,1\n20,1\n\nm\n12\n\nk\n007\n7\n"


def test_a_stream_needs_only_the_columns_that_its_queries_read(sql):
    stream = "CREATE STREAM s (other INT, k TEXT, absent DATE, ts INT);"
    done = sql(f"{stream} SELECT k FROM (FROM s ORDER BY ts DESC); SELECT count(*) AS n FROM s", "--input", "s=s.csv")
    assert done.stdout == "k\n7\n007\n\nn\n2\n"
    assert "no column 'absent'" in sql(f"{stream} SELECT k FROM s WHERE absent IS NULL", "--input", "s=s.csv").stderr
    assert "no column 'a'" in sql("CREATE STREAM s (a INT); SELECT count(*) FROM s", "--input", "s=s.csv").stderr


@pytest.mark.parametrize(
    ("select", "spared"),
    [("SELECT k FROM s WHERE ts > 1 AND k <> 'a'", {"numba", "duckdb"}), ("FROM s JOIN t USING (k)", {"duckdb"})],
)
def test_a_script_loads_only_the_libraries_that_it_needs(sql, select, spared):
    Path("q.sql").write_text(f"{STREAM} CREATE TABLE t (k TEXT); {select}")
    command = [sys.executable, "-v", "-m", "streamlab", "sql", "q.sql", "--input=s=s.csv", "--input=t=s.csv"]
    settings = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    told = subprocess.run(command, env=settings, capture_output=True, text=True, check=True).stderr
    loaded = set(re.findall(r"^import '(\w+)'", told, re.MULTILINE))
    assert loaded & {"sqlglot", "pandas", "pydantic", *spared} == {"sqlglot"}


def test_each_result_can_have_its_own_file(sql):
    sql(
        f"{STREAM} {COUNTS} FROM s",
        "--input",
        "s=s.csv",
        "-o",
        "a.jsonl",
        "-o",
        "b.tsv",
        "--mode=complete",
        "--trigger=1",
    )
    assert list(map(json.loads, Path("a.jsonl").read_text().splitlines())) == [{"e": 10, "n": 1}, {"e": 20, "n": 1}]
    assert Path("b.tsv").read_text() == "ts\tk\n1\t007\n12\t7\n"


@pytest.mark.parametrize(
    ("script", "options", "message"),
    [
        (STREAM + COUNTS, [], "add --input s=FILE"),
        (STREAM + COUNTS, ["--input", "ss=s.csv"], "did you mean 's'"),
        (STREAM + COUNTS, ["--input", "s.csv"], "like bids=bids.csv"),
        (STREAM + COUNTS, ["--input", "s=absent.csv"], "no such file"),
        (STREAM + COUNTS, ["--input", "s=s.csv", "-o", "s.csv"], "is also an input"),
        (STREAM + COUNTS * 2, ["--input", "s=s.csv", "-o", "out.parquet"], "one -o for each SELECT"),
        ("CREATE STREAM s (price INT); FROM s", ["--input", "s=s.csv", "-o", "out.csv"], "no column 'price'"),
        ("CREATE STREAM s (other INT, ts INT); FROM s", ["--input", "s=s.csv"], "s.csv, line 4, column 'other'"),
        (STREAM + "INSERT INTO s VALUES (NULL, 'a');" + COUNTS, [], "row 1 of the stream s: ts is empty"),
        (STREAM + "SELECT ts // (ts - 12) FROM s", ["--input", "s=s.csv"], "(in the query at line 1, column 58)"),
        (f"CREATE TABLE t AS SELECT random(); {STREAM} FROM s", ["--input=s=s.csv", "--state=d"], "another value"),
        ("CREATE TABLE t (i INT); BEGIN; INSERT INTO t VALUES (1)", [], "ends inside a transaction"),
    ],
)
def test_bad_usage_is_explained_and_leaves_no_file(sql, script, options, message):
    done = sql(script, *options)
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr
    assert {path.name for path in Path().iterdir()} == {"q.sql", "s.csv"}


def test_late_rows_are_reported_and_a_file_with_no_watermark_may_be_in_any_order():
    rows = {"s": pa.table({"ts": [1, 25, 3, 26], "k": list("abcd")})}
    with pytest.warns(UserWarning, match=r"1 of 4 rows of s came late.*ts - 22 would"):
        filtered, everything = query(STREAM + COUNTS.replace("GROUP", "WHERE k <> 'b' GROUP") + "FROM s", rows)
    assert (filtered.to_pydict(), everything.num_rows) == ({"e": [10, 30], "n": [1, 1]}, 4)
    assert query("CREATE STREAM s (ts INT);" + COUNTS, rows)[0].to_pydict() == {"e": [10, 30], "n": [2, 2]}


def start(tmp_path, script):
    (tmp_path / "q.sql").write_text(script)
    command = [sys.executable, "-m", "streamlab", "sql", tmp_path / "q.sql", "--input", "s=-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, **pipes, bufsize=0, cwd=Path(__file__).parents[2])


def test_queries_on_a_pipe_print_as_they_go_and_stop_when_their_reader_does(tmp_path):
    with start(tmp_path, STREAM + COUNTS + "SELECT k FROM s WHERE k = 'x'") as process:
        process.stdin.write(b"ts,k\n1,a\n2,a\n11,a\n")
        assert [process.stdout.readline() for _ in range(2)] == [b"e,n\n", b"10,2\n"]
        process.stdin.write(b"12,x\n")
        assert [process.stdout.readline() for _ in range(3)] == [b"\n", b"k\n", b"x\n"]
        process.stdout.close()
        process.stdin.write(b"13,x\n")
        assert (process.wait(100), process.stderr.read()) == (0, b"")


def test_a_limit_ends_a_query_on_an_open_pipe(tmp_path):
    with start(tmp_path, STREAM + "SELECT k FROM s LIMIT 1") as process:
        process.stdin.write(b"ts,k\n1,a\n2,b\n")
        assert (process.wait(100), process.stdout.read()) == (0, b"k\na\n")


@pytest.mark.parametrize(
    "select",
    [
        "SELECT upper(k) FROM s LEFT JOIN t USING (k)",
        "SELECT window_end, k, count(*) FROM HOP(s, ts, 50, 100) GROUP BY ALL",
        "SELECT DISTINCT window_end, k FROM TUMBLE(s, ts, 100)",
        "SELECT window_end, max(k) FROM TUMBLE(s, ts, 100) GROUP BY ALL",
        "SELECT k, sum(ts) OVER (PARTITION BY ts % 3 ROWS UNBOUNDED PRECEDING), lag(k) OVER () FROM s",
        "SELECT count(*) OVER (PARTITION BY k RANGE 9 PRECEDING) FROM s",
        "SELECT a.k FROM TUMBLE(s, ts, 100) a JOIN TUMBLE(s, ts, 100) b USING (window_start, k)",
        "AGGREGATE one(): INT { INITIALIZE: { INSERT INTO RETURN VALUES (1) } }"
        "SELECT one() FROM TUMBLE(s, ts, 100) GROUP BY window_end, k",
        "SELECT k FROM s ORDER BY k DESC LIMIT 3",
    ],
)
def test_state_stays_flat_though_every_key_is_new(select):
    engine, sizes = Engine(), []
    engine.execute(f"{STREAM} CREATE TABLE t AS SELECT 'a' AS k; {select}")
    for first in range(0, 120_000, 3000):
        times = pa.array(np.arange(first, first + 3000))
        engine.push("s", pa.record_batch({"ts": times, "k": times.cast(pa.large_string())}))
        sizes.append(len(pickle.dumps(engine.flow)))
    assert max(sizes[20:]) < 1.3 * max(sizes[:20])
