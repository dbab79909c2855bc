"""Nodes that are Dask workers, on loopback."""

import pyarrow.parquet as pq
import pytest

from streamlab.deltajoin.cases import case
from streamlab.deltajoin.family import DeltajoinFamily
from streamlab.harness import cluster

pytest.importorskip("distributed")
MESSAGE_BYTES = 600
"""Dask also counts the list that holds a message, and the sizes and counts that the client fetches."""


@pytest.fixture(scope="module")
def client():
    with cluster.local(3, preload=["streamlab.deltajoin.workers"]) as client:
        yield client


@pytest.fixture
def on_workers(trial, client):
    return lambda *given, **options: trial(*given, cluster=client.scheduler.address, **options)


def sent(client):
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


@pytest.mark.parametrize("name", ["merge-first", "semi-join", "range-merge"])
def test_bytes_sent_are_what_dask_counts(client, on_workers, name):
    before = sent(client)
    _, metrics, _ = on_workers({"nodes": 3, "workload": {"rows": 50_000, "zipf": 1}}, name=name, keep=False)
    assert metrics["sent_bytes"] > 400_000
    assert 0 <= sent(client) - before - metrics["sent_bytes"] <= MESSAGE_BYTES * metrics["messages"]


def test_the_workers_memory_counts(on_workers):
    _, _, meter = on_workers({"nodes": 2, "workload": {"rows": 400_000, "selectivity": 0.001}})
    tables = 2 * 400_000 * 104
    assert tables < meter.budget.peak_bytes < 1.35 * tables and 0.95 * tables < meter.rss_bytes < 1.6 * tables


@pytest.mark.parametrize("name", ["range-merge", str(DeltajoinFamily.template)], ids=["built in", "plug-in"])
def test_a_key_of_a_file_moves_to_another_nodes_range(on_workers, tmp_path, name):
    right = [(id, k, "x", 0) for id, k in enumerate([5, 70, 900])]
    one = case(
        "", [(1, 5, "old", 10), (2, 70, "gone", 0)], right, [("l", "update", 1, 900, None, None)], "status = 'old'"
    )
    for file, table in one.tables.items():
        pq.write_table(table, tmp_path / file)
    rows, _, _ = on_workers(one.settings | {"threads": 1, "nodes": 3}, tmp_path, name)
    assert [tuple(row.values()) for row in rows.to_pylist()] == [(1, 900, "old", 10, 2, 900, "x", 0)]


def test_more_nodes_than_cores_give_counts_and_no_times(trial, on_workers, monkeypatch):
    given = {"nodes": 3, "workload": {"rows": 5000}}
    apart = on_workers(given)[1]
    monkeypatch.setattr("streamlab.deltajoin.family.environment", lambda: {"cores": 2})
    crowded = trial(given)[1]
    assert crowded["seconds"] is crowded["service_rate"] is None
    counts = ["sent_bytes", "messages", "rows_merged", "busiest_rows"]
    assert [crowded[name] for name in counts] == [apart[name] for name in counts]
