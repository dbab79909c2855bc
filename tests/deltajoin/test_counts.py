"""Generated tables, the counts, and the peers' formulations."""

import numpy as np
import pytest

import streamlab
from streamlab.deltajoin import family, generated, keyfilter, sortmerge, threads
from streamlab.deltajoin.node import Node
from streamlab.deltajoin.peers.polars_merge import PolarsMerge
from streamlab.deltajoin.range_merge import RangeMerge
from streamlab.deltajoin.settings import Workload
from streamlab.harness.meters import HUGE_PAGE_BYTES, Meter


def test_the_generator_gives_the_shares_that_were_asked_for(trial):
    workload = {"rows": 20_000, "selectivity": 0.1, "changed": 0.05}
    assert len(trial({"workload": workload | {"changed": 0}})[0]) == 2000
    built = generated.build(Workload(**workload), 1)
    for side, (baseline, log) in enumerate(built.whole()):
        assert baseline.shape == (13, 20_000) and (np.diff(baseline[0]) > 0).all()
        assert len(log.memtable().alive) == 1000 and set(log.ops) == {0, 1, 2}
        assert (np.hstack([built.loaders(part, 7)[side]().baseline for part in range(7)]) == baseline).all()


@pytest.mark.parametrize("keys", ["dense", "sparse"])
def test_range_merge_merges_just_the_rows_of_the_result(trial, keys):
    given = {"workload": {"rows": 20_000, "changed": 0.2, "keys": keys}, "threads": 1}
    for prefilter in (True, False):
        rows, metrics, _ = trial(given, prefilter=prefilter)
        assert metrics["rows_merged"] == len(rows["left_id"].unique()) + len(rows["right_id"].unique())
    assert trial(given, name="merge-first")[1]["rows_merged"] > 39_000
    assert 20_000 < trial(given, name="semi-join")[1]["rows_merged"] < 23_000


def test_only_the_pages_of_needed_columns_count_as_read(trial):
    workload = {"rows": 51_200, "changed": 0, "left": {"columns": "v1"}, "right": {"columns": "key"}}
    given = {"workload": workload, "threads": 1}
    metrics = trial(given, name="merge-first")[1]
    assert metrics["modelled_read_bytes"] == 3 * 8 * 51_200 and metrics["read_bytes"] is None
    assert trial(given | {"workload": workload | {"selectivity": 0}})[1]["modelled_read_bytes"] == 2 * 8 * 51_200


@pytest.mark.parametrize(("split", "lowest", "highest"), [(True, 1, 1.15), (False, 3, 16)])
def test_a_hot_key_is_split(split, lowest, highest):
    built = generated.build(Workload(rows=100_000, row_bytes=24, zipf=1.5), 1)
    options = RangeMerge.Options(split_hot_keys=split)
    tallies = threads.run(
        lambda i: Node(built.query, built.loaders(i, 16), i, 16, 1, False), lambda: RangeMerge(options), 16, Meter()
    )
    loads = np.array([tally.load for tally in tallies])
    assert lowest <= loads.max() / loads.mean() <= highest


@pytest.mark.parametrize("close", [[*range(500), *range(50)], [n // 2 * 2**40 + n for n in range(500)]])
def test_keys_that_differ_only_in_their_last_bits_are_sorted(close):
    keys = np.random.default_rng(1).permutation([-(2**63) + 1, 2**63 - 1, *close])
    built = generated.build(Workload(rows=1), 1)
    ordered, order, _ = sortmerge.sort(Node(built.query, built.loaders(0, 1), 0, 1, 1, False), [keys[:9], keys[9:]])
    assert ordered.tolist() == sorted(keys) == keys[order].tolist()


def test_a_few_selected_rows_count_the_huge_pages_that_they_take():
    built = generated.build(Workload(rows=40_000, row_bytes=24, left={"where": "status = 0"}), 1)
    node = Node(built.query, built.loaders(0, 1), 0, 1, 1, False)
    runs = node.shards[0].runs()
    before, selected = node.budget.used_bytes, keyfilter.select(node, runs[0])
    assert node.budget.used_bytes - before == 2 * HUGE_PAGE_BYTES + len(selected.keys)
    del selected
    assert node.budget.used_bytes == before


def test_more_cores_than_a_byte_can_number_give_the_most_threads(trial, monkeypatch):
    monkeypatch.setattr(family, "environment", lambda: {"cores": 384})
    monkeypatch.setattr(threads, "run", lambda _, __, count, ___: pytest.fail(f"{count} threads"))
    with pytest.raises(pytest.fail.Exception, match=r"^64 threads"):
        trial({"workload": {"rows": 100}})


def test_every_formulation_of_polars_is_right(tmp_path):
    pytest.importorskip("polars")
    workload = {"rows": 3000, "changed": 0.3, "zipf": 1, "right": {"where": "status < 70", "columns": ["v2", "id"]}}
    algorithms = [{"polars": {"label": name, "formulation": name}} for name in PolarsMerge.formulations]
    config = {"family": "deltajoin", "repetitions": 1, "workload": workload, "algorithms": algorithms}
    assert list(streamlab.run(config, out=tmp_path).trials.status) == ["ok"] * 5
