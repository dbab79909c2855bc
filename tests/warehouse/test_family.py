"""Whole trials, as the harness runs them."""

from pathlib import Path

import pytest

from streamlab.errors import UserError
from streamlab.harness.contracts import Seeds
from streamlab.harness.document import Document
from streamlab.harness.trial import Task, perform
from streamlab.warehouse.family import WarehouseFamily
from streamlab.warehouse.settings import WarehouseSettings

BUSY = {"generated": {"rows": 10, "updates": 60}, "rate": 300}
FILES = {
    "orders.csv": "id,customer,total,day\n1,Ada,2.50,2024-01-01\n2,Bo,,2024-02-01\n",
    "customers.csv": "name,city\nAda,Oslo\nCy,\n",
    "notes.csv": "n\n1\n",
    "changes.csv": (
        "transaction,table,op,id,customer,total,day,name,city,n\n"
        "1,customers,insert,,,,,Bo,Rome,\n2,notes,insert,,,,,,,2\n3,orders,update,2,Bo,7.25,2024-02-02,,,\n"
        "4,orders,insert,3,Cy,1.00,2024-03-01,,,\n4,orders,delete,1,,,,,,\n5,customers,update,,,,,Cy,Bern,\n"
    ),
}
OWN = {
    "tables": {
        "orders": {"file": "orders.csv", "key": "id"},
        "customers": {"file": "customers.csv", "key": "name"},
        "notes": {"file": "notes.csv"},
    },
    "view": "CREATE VIEW v AS SELECT o.*, name, upper(city), total * 2 FROM orders o, customers WHERE customer = name",
    "changes": "changes.csv",
    "rate": 1000,
}


def trial(algorithm, workload, folder=Path(), seed=1, options=None, **keys):
    given = {"workload": workload, **keys}
    settings = Document.of(given).validate(WarehouseSettings, given, (), folder)
    return perform(Task("warehouse", settings, Seeds(1, seed), algorithm, options or {}, steps=("tune", "run")), bool)


@pytest.fixture
def folder(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_a_run_repeats_exactly_from_its_seed():
    network = {"reorder": 0.3, "repeat": 0.3, "clock_skew": 5}
    runs = [trial("source-compensation", BUSY, seed=seed, network=network).values for seed in (1, 1, 2)]
    one, again, other = (
        {name: run[name] for name in WarehouseFamily.metrics if name != "checked_seconds"} for run in runs
    )
    assert one == again != other and one["level"] == "complete"


def test_the_digest_is_that_of_the_last_view():
    one, other, wrong = (trial(name, BUSY).values["digest"] for name in ("sweep", "recompute", "naive"))
    assert one == other != wrong


def test_staleness_is_the_notice_and_a_round_trip():
    calm = {"generated": {"rows": 5, "updates": 12}, "sources": 2, "rate": 1, "arrivals": "steady"}
    values = trial("recompute", calm, network={"jitter": 0, "bandwidth": "1000GB"}).values
    assert (values["staleness_seconds"], values["messages"]) == (pytest.approx(0.03), 5)


@pytest.mark.parametrize(
    ("name", "workload", "network", "reason"),
    [
        ("eca", BUSY, {}, "needs one source"),
        ("sweep", BUSY, {"reorder": 0.5}, "reorders"),
        ("sweep", BUSY, {"repeat": 0.5}, "repeats"),
        ("strobe", BUSY | {"generated": BUSY["generated"] | {"duplicates": 0.9}}, {}, "needs keys"),
    ],
)
def test_broken_assumptions_are_skipped_or_seen_to_fail(name, workload, network, reason):
    skipped = trial(name, workload, network=network)
    assert skipped.status == "skipped" and reason in skipped.error
    forced = trial(name, workload, network=network, broken_assumptions="run")
    assert forced.status == "wrong" and forced.values["level"] == "wrong" and forced.values["wrong_rows"] > 0


def test_naive_is_counted_and_not_failed():
    report = trial("naive", BUSY)
    assert (report.status, report.values["level"]) == ("ok", "wrong") and report.values["wrong_rows"] > 0


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("promise = Level.COMPLETE", "it promises the complete level, but is only strong"),
        (
            "def start(self, w):\n        super().start(w)\n        real = w.install\n"
            "        w.install = lambda change, cut: real(change, [60] * len(cut))",
            "that it names",
        ),
    ],
)
def test_a_broken_promise_is_wrong(tmp_path, body, error):
    (tmp_path / "boast.py").write_text(
        "from streamlab.warehouse.algorithm import Level\nfrom streamlab.warehouse.recompute import Recompute\n"
        f"class Boast(Recompute):\n    {body}\n"
    )
    report = trial(str(tmp_path / "boast.py"), BUSY | {"generated": {"rows": 10, "updates": 30}})
    assert report.status == "wrong" and error in report.error, report.traceback


@pytest.mark.parametrize("name", ["strobe", "source-compensation"])
def test_users_files_of_every_type(folder, name):
    report = trial(name, OWN, folder)
    assert (report.status, report.error, report.values["rows_in"]) == ("ok", None, 5)
    assert "messages" in report.series


@pytest.mark.parametrize("generated", [{"rows": 0, "updates": 5}, {"updates": 0}, {"tables": 1, "updates": 20}])
@pytest.mark.parametrize("name", ["eca", "source-compensation"])
def test_nothing_to_join(name, generated):
    assert trial(name, {"generated": generated, "sources": 1}).error is None


@pytest.mark.parametrize(
    ("workload", "cause"),
    [
        ({"view": "SELECT t1.id FROM t1 LEFT JOIN t2 ON t2.ref = t1.id"}, "an outer join"),
        ({"view": "SELECT count(*) FROM t1"}, "aggregates"),
        ({"view": "SELECT id FROM (SELECT id FROM t1)"}, "a derived table"),
        ({"generated": {"tables": 2}, "sources": 3}, "3 sources are too many"),
        ({"placement": {"a": "t1", "b": "t22"}}, "did you mean 't2'"),
        ({"generated": {"tables": 3}, "placement": {"a": "t1", "b": "t2"}}, "t3 must be at one source"),
        ({"view": "SELECT * FROM t1, t2", "generated": {"rows": 4000}}, "the limit is"),
        ({"view": "SELECT * FROM t1 JOIN t2 USING (ref)", "generated": {"rows": 4000, "zipf": 9}}, "the limit is"),
    ],
)
def test_mistakes_are_named(workload, cause):
    report = trial("sweep", workload)
    assert report.status == "refused" and cause in report.error


def test_copies_of_one_row_count_towards_the_limit(monkeypatch):
    for module in ("workload", "oracle"):
        monkeypatch.setattr(f"streamlab.warehouse.{module}.MOST_ROWS", 5000)
    report = trial("sweep", {"view": "SELECT t1.id FROM t1, t2, t3", "generated": {"rows": 30, "updates": 2}})
    assert report.status == "refused" and "the limit is" in report.error


def test_a_transaction_cannot_span_sources(folder):
    (folder / "changes.csv").write_text(FILES["changes.csv"].replace("\n5,", "\n4,"))
    assert "each source commits on its own" in trial("sweep", OWN, folder).error
    assert trial("sweep", OWN | {"placement": {"shop": ["Orders", "customers"]}}, folder).status == "ok"


def test_bandwidth_is_not_a_share():
    with pytest.raises(UserError, match="bytes per second"):
        trial("sweep", {}, network={"bandwidth": "10%"})


def test_memory_that_the_family_never_counts_brings_no_note(monkeypatch):
    monkeypatch.setattr("streamlab.harness.trial.UNCOUNTED_BYTES", -1)
    report = trial("sweep", BUSY)
    assert report.status == "ok" and not report.values["notes"]
