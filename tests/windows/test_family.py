"""Whole trials, checked against DuckDB."""

import json
from importlib.util import find_spec

import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from streamlab.harness.contracts import Seeds
from streamlab.harness.trial import Task, perform
from streamlab.windows import oracle
from streamlab.windows.settings import WindowsSettings


def trial(workload, algorithm="shared-slices", options=None, repetition=1, rows_file=None):
    parsed = WindowsSettings.model_validate({"workload": workload})
    task = Task("windows", parsed, Seeds(1, repetition), algorithm, options or {}, steps=("tune", "run"))
    task.rows_file = rows_file
    return perform(task, lambda _: None)


def checked(*args, **named):
    report = trial(*args, **named)
    assert report.status == "ok", report.traceback or report.error
    return report.values


def from_file(tmp_path, text, query, stream=None, name="in.csv", **workload):
    (tmp_path / name).write_text(text, "utf-8")
    return {"stream": {"file": str(tmp_path / name)} | (stream or {}), "query": query} | workload


def rows_of(tmp_path, workload, **named):
    values = checked(workload, rows_file=tmp_path / "rows.parquet", **named)
    table = pq.ParquetFile(tmp_path / "rows.parquet").read()
    return sorted(zip(*(column.to_pylist() for column in table.columns), strict=True), key=str), values


spans = st.integers(1, 40)
windows = st.one_of(
    st.fixed_dictionaries(
        {"kind": st.sampled_from(["time", "count"]), "size": spans, "slide": spans, "offset": st.integers(-9, 9)}
    ),
    st.fixed_dictionaries({"kind": st.just("session"), "gap": spans}),
    st.fixed_dictionaries({"kind": st.just("trailing"), "size": spans}),
    st.fixed_dictionaries(
        {"kind": st.sampled_from(["rows", "range"]), "preceding": st.integers(0, 9)}, optional={"slide": spans}
    ),
)
aggregates = ["count(*)", "count(distinct value)", "sum(value)", "avg(old_value)", "min(value)", "max(old_value)"]
queries = st.fixed_dictionaries(
    {
        "window": windows,
        "by": st.sampled_from([[], ["key"], ["op", "key"]]),
        "aggregates": st.lists(st.sampled_from(aggregates), min_size=1, max_size=3),
    }
)
logs = st.fixed_dictionaries(
    {
        "events": st.just(300),
        "keys": st.sampled_from([2, 20]),
        "values": st.just(6),
        "key_type": st.sampled_from(["sparse", "text"]),
        "value_type": st.sampled_from(["integer", "float"]),
        "ties": st.just(0.5),
        "disorder": st.sampled_from([0, 12]),
        "transactions": st.fixed_dictionaries({"size": st.integers(1, 5), "aborts": st.just(0.2)}),
    }
)


@pytest.mark.parametrize(("algorithm", "examples"), [("shared-slices", 20), ("memory-db", 8)])
def test_logs_with_shuffled_ties_and_any_batches(algorithm, examples):
    @settings(max_examples=examples, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
    @given(logs, st.lists(queries, min_size=2, max_size=3), st.integers(40, 200), st.integers(0, 9))
    def check(stream, queries, batch_rows, repetition):
        workload = {"stream": stream, "queries": queries, "batch_rows": batch_rows, "lateness": 6, "keep_late": True}
        report = trial(workload, algorithm, repetition=repetition)
        assert report.status == "ok" or "no slide on ROWS" in report.error, report.traceback or report.error

    check()


@pytest.mark.parametrize("formulation", ["direct", "panes", "running"])
@pytest.mark.parametrize(("peer", "options"), [("duckdb", {}), ("polars", {}), ("polars", {"by_pane": True})])
def test_every_formulation_of_a_peer_is_right(peer, options, formulation):
    if not find_spec(peer):
        pytest.skip(f"needs {peer}")
    shared = {"aggregates": ["count(*)", "sum(value)", "min(value)", "avg(value)"]}
    queries = [
        shared | {"window": {"size": 60, "slide": 40, "offset": 7}, "by": "key"},
        shared | {"window": {"size": 20, "slide": 50}, "by": "key"},
        shared | {"window": {"kind": "count", "size": 90, "slide": 30}},
    ]
    stream = {"events": 400, "keys": 30, "ties": 0.3, "transactions": {"size": 2}}
    checked({"stream": stream, "queries": queries}, peer, options | {"formulation": formulation})


LOG = """time,value,id,op
,1,a,insert
,2,b,insert
9,,b,commit
,4,c,insert
2,,a,commit
,,c,abort
,8,{again},insert
,16,open,insert
7,,{again},commit
"""


@pytest.mark.parametrize(("peer", "options"), [("duckdb", {}), ("polars", {}), ("polars", {"by_pane": True})])
@pytest.mark.parametrize("lateness", [None, 2])
@pytest.mark.parametrize("again", ["c", "d", None])
def test_a_peer_finds_commits_and_late_rows_for_itself(tmp_path, monkeypatch, peer, options, lateness, again):
    if not find_spec(peer):
        pytest.skip(f"needs {peer}")
    monkeypatch.delattr(oracle, "on_time")
    text, stream = (LOG.format(again=again), {"transaction": "id"}) if again else ("time,value\n9,2\n2,1\n7,8\n", {})
    query = {"window": {"size": 5}, "aggregates": "sum(value)"}
    rows, _ = rows_of(
        tmp_path, from_file(tmp_path, text, query, stream, lateness=lateness), algorithm=peer, options=options
    )
    assert rows == [(0, 0, 5, 1)] * (lateness is None) + [(0, 5, 10, 10)]


@pytest.mark.parametrize(("source", "ordered_scan"), [("table", True), ("arrow", True), ("table", False)])
def test_duckdb_finds_the_late_rows_of_several_row_groups(source, ordered_scan):
    query = {"window": {"size": 10_000}, "aggregates": "sum(value)"}
    workload = {"stream": {"events": 300_000, "disorder": 100}, "lateness": 50, "query": query}
    options = {"formulation": "direct", "source": source, "ordered_scan": ordered_scan}
    assert checked(workload, "duckdb", options)["late_rows"] > 0


def test_only_tuple_driven_has_anomalies_and_only_the_others_wait():
    stream = {"events": 200, "transactions": {"size": 4, "aborts": 0}}
    query = {"window": {"kind": "trailing", "size": 50}, "aggregates": ["count(*)", "sum(value)"]}
    workload = {"stream": stream, "query": query, "batch_rows": "commit"}
    eager, delayed = checked(workload, "tuple-driven"), checked(workload)
    assert (eager["anomalies"], eager["anomaly_share"], eager["missing_rows"], eager["delay"]) == (150, 0.75, 0, 0)
    assert (delayed["anomalies"], delayed["delay"]) == (0, 4)


def test_shuffled_ties_change_only_tuple_driven(tmp_path):
    text = "time,value\n" + "".join(f"{i // 5},{i * i}\n" for i in range(30))
    query = {"window": {"kind": "count", "size": 3}, "aggregates": "sum(value)"}
    workload = from_file(tmp_path, text, query, {"shuffle_ties": True})
    for algorithm, same in [("shared-slices", True), ("tuple-driven", False)]:
        one, other = (rows_of(tmp_path, workload, algorithm=algorithm, repetition=seed)[0] for seed in (1, 2))
        assert (one == other) == same


TENS = {"window": {"size": 10}, "aggregates": "sum(value)"}


def test_a_file_out_of_order_loses_nothing_unless_a_lateness_is_set(tmp_path):
    text = "Time;Value;note\n25;1;a\n3;2;b\n24;4;c\n"
    rows, values = rows_of(tmp_path, from_file(tmp_path, text, TENS))
    assert (rows, values["late_rows"]) == ([(0, 0, 10, 2), (0, 20, 30, 5)], 0)
    rows, values = rows_of(tmp_path, from_file(tmp_path, text, TENS, lateness=1))
    assert (rows, values["late_rows"], "late rows" in values["notes"]) == ([(0, 20, 30, 5)], 1, True)
    rows, _ = rows_of(tmp_path, from_file(tmp_path, text, TENS, lateness=1, keep_late=True))
    assert rows[0] == (-1, None, None, None, 3, 2, "b")


def test_a_key_is_the_same_with_space_around_it_or_in_another_unicode_form(tmp_path):
    text = "time,value,city\n1,1,Malm\u00f6\n2,2, Malmo\u0308 \n3,4,malm\u00f6\n"
    rows, _ = rows_of(tmp_path, from_file(tmp_path, text, TENS | {"by": "city"}))
    assert rows == [(0, "Malm\u00f6", 0, 10, 3), (0, "malm\u00f6", 0, 10, 4)]


def test_a_log_without_commit_rows_is_late_by_whole_transactions(tmp_path):
    log = [(1, "I", 12, 1), (2, "U", None, 2), (3, "insert", 25, 4), (1, "DELETE", 12, 8), (2, "d", None, 16)]
    text = "\n".join(json.dumps(dict(zip(("id", "op", "time", "value"), row, strict=True))) for row in log)
    rows, values = rows_of(tmp_path, from_file(tmp_path, text, TENS, {"transaction": "id"}, "in.jsonl", lateness=0))
    assert (rows, values["late_rows"], values["aborted_rows"]) == ([(0, 20, 30, 4)], 2, 2)


@pytest.mark.parametrize(
    ("text", "stream", "message"),
    [
        ("time,value\n1,x\n", {}, "holds text"),
        ("time,amount\n1,1\n", {}, "no column 'value'"),
        ("time,value\n2024-01-01,1\n", {}, "needs a unit"),
        ("time,value,id,op\n1,1,1,insert\n1,1,1,merge\n", {"transaction": "id"}, "line 3, column 'op'"),
        ("time,value,id,op\n1,1,1,insert\n,,1,commit\n", {"transaction": "id"}, "line 3, column 'time'"),
        ("time,value,id,op\n1,1,1,insert\n1,1,,insert\n", {"transaction": "id"}, "line 3, column 'id'"),
    ],
)
def test_bad_files_are_refused(tmp_path, text, stream, message):
    report = trial(from_file(tmp_path, text, TENS, stream))
    assert report.status == "refused" and message in report.error, report.error


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"window": {"kind": "session", "size": 5}}, "its length is `gap`"),
        ({"window": {"kind": "rows", "preceding": "1h"}}, "number of rows"),
        ({"window": {"slide": 5}}, "needs a `size`"),
        ({"window": {"size": 5}, "aggregates": "median(value)"}, "is not count"),
        ({"window": {"size": 5}, "aggregates": "sum(distinct value)"}, "is not count"),
    ],
)
def test_bad_queries_are_refused(query, message):
    with pytest.raises(ValidationError, match=message):
        WindowsSettings.model_validate({"workload": {"query": query}})


def test_a_wrong_answer_is_caught(tmp_path):
    (tmp_path / "early.py").write_text(
        "from streamlab.windows import tuple_driven\n\nclass Early(tuple_driven.TupleDriven):\n    exact = True\n"
    )
    for aggregate in ("sum(value)", "avg(value)"):
        query = {"window": {"kind": "rows", "preceding": 2}, "aggregates": aggregate}
        assert (
            trial({"stream": {"events": 99, "ties": 0.5}, "query": query}, str(tmp_path / "early.py")).status == "wrong"
        )
