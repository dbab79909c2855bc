"""Each plan against DuckDB running the user's own SQL anew after every commit, with none of the family's code."""

from collections import Counter
from random import Random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from streamlab.errors import UserError
from streamlab.harness import registry
from streamlab.harness.contracts import Seeds, Skip, Trial
from streamlab.harness.meters import Meter
from streamlab.semistream import hot
from streamlab.semistream.family import SemistreamFamily
from streamlab.streamview import stored
from streamlab.streamview.cases import PAIR, SCHEMA, case_of, random_inputs
from streamlab.streamview.family import StreamviewFamily
from streamlab.streamview.settings import StreamviewSettings
from streamlab.views.cases import table_of

FAMILY, SEEDS, CALIBRATIONS = StreamviewFamily(), Seeds(1, 1), {}
JOINS = [name for name in SemistreamFamily.algorithms if not registry.algorithm("semistream", name).peer]
PLANS = [
    ("chain", {}),
    (str(FAMILY.template), {}),
    *(
        ("materialized", {"maintenance": name})
        for name in ("term-delta", "counting", "larson-zhou", "griffin-kumar", "recompute")
    ),
]
CONNECTION = duckdb.connect(config={"threads": 1})


def calibrated(name, measure):
    """Tuning is not under test, so one measurement of each kind serves all inputs."""
    if (kind := name.partition(",")[0]) not in CALIBRATIONS:
        CALIBRATIONS[kind] = measure()
    return CALIBRATIONS[kind]


def trial_of(config, plan, folder=None, keep=None, **options):
    checked = StreamviewSettings.model_validate({"device": "ssd"} | config, context={"folder": folder})
    kind = registry.algorithm("streamview", plan)
    return Trial(checked, SEEDS, FAMILY.build(checked, SEEDS), kind, kind.Options(**options), Meter(), calibrated, keep)


def saved(case, folder):
    for name, table in case.tables.items():
        pq.write_table(table, folder / name)
    return case.settings


def replayed(sql, first, transactions, keys):
    state, right = {name: list(rows) for name, rows in first.items()}, Counter()
    for commits, changes in enumerate([[], *transactions]):
        for name, weight, row in changes:
            (state[name].append if weight > 0 else state[name].remove)(row)
        for name, rows in state.items():
            CONNECTION.register(name, table_of(rows, SCHEMA))
        view = CONNECTION.sql(sql).fetchall()
        for number, key in enumerate(keys):
            if number * (len(transactions) + 1) // len(keys) == commits and key is not None:
                right.update((key, number, *row) for row in view if row[0] == key)
    return right


@pytest.mark.parametrize("join", JOINS)
@settings(max_examples=24 // len(JOINS), deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 2**32))
def test_a_tuple_sees_the_state_committed_when_it_arrived(tmp_path_factory, join, seed):
    random, folder = Random(f"{join} {seed}"), tmp_path_factory.mktemp("case")
    inputs = random_inputs(random)
    config, right = saved(case_of("", *inputs), folder) | {"join": join}, replayed(*inputs)
    for plan, options in [PLANS[0], random.choice(PLANS[1:])]:
        kept = []
        trial = trial_of(config, plan, folder, kept.append, change_buffer=random.choice([1e-9, 1e-9, 0.5]), **options)
        outcome = FAMILY.run(trial)
        assert Counter(tuple(row.values()) for row in pa.concat_tables(kept).to_pylist()) == right
        assert FAMILY.verify(trial, outcome) is None


def generated(transactions=20, **config):
    workload = {"generated": {"rows": 2000}, "filler_bytes": 200, "stream": {"rows": 20_000}}
    return {"workload": workload | {"changes": {"rows": 100, "transactions": transactions}}, "memory": "3MB"} | config


@pytest.mark.parametrize("plan", FAMILY.algorithms)
@pytest.mark.parametrize("join", ["meshjoin", "index-lookup"])
def test_merges_are_written_charged_and_right(plan, join):
    trial = trial_of(generated(join=join), plan, change_buffer=0.03)
    outcome = FAMILY.run(trial)
    assert FAMILY.verify(trial, outcome) is None
    assert outcome.metrics["merges"] >= 3
    assert outcome.metrics["written_bytes"] > outcome.metrics["merges"] * 2000 * 200
    assert outcome.metrics["merge_seconds"] > outcome.metrics["written_bytes"] / 500e6
    assert (outcome.metrics["maintenance_bytes"] > 6000 * 24) == (plan == "materialized")
    assert outcome.metrics["maintenance_bytes"] + outcome.metrics["join_bytes"] < 3e6


@pytest.mark.parametrize("plan", FAMILY.algorithms)
def test_a_tuple_that_sees_a_commit_too_early_is_wrong(plan, monkeypatch):
    absorb = stored.Changing.absorb
    monkeypatch.setattr(
        stored.Changing, "absorb", lambda self, change, first, heap: absorb(self, change, first - 200, heap)
    )
    trial = trial_of(generated(), plan)
    assert FAMILY.verify(trial, FAMILY.run(trial))


def test_a_view_that_never_changes_needs_no_maintenance():
    trial = trial_of(generated(transactions=0, memory="400kB"), "materialized")
    outcome = FAMILY.run(trial)
    assert FAMILY.verify(trial, outcome) is None
    assert (outcome.metrics["maintenance_bytes"], outcome.metrics["written_bytes"]) == (0, 0)


@pytest.mark.parametrize(("plan", "refusal"), [("chain", UserError), ("materialized", Skip)])
def test_a_budget_that_is_too_small_names_one_that_works(plan, refusal):
    with pytest.raises(refusal, match="the least that works is") as raised:
        FAMILY.tune(trial_of(generated(memory="100kB"), plan))
    FAMILY.tune(trial_of(generated(memory=str(raised.value).rpartition(" is ")[2]), plan))


@pytest.mark.parametrize(
    ("sql", "rule"),
    [
        (PAIR.replace("JOIN", "LEFT JOIN"), "inner joins"),
        (f"{PAIR} WHERE s.b > 1", "equate two integer columns"),
        (f"{PAIR} AND s.b = r.b", "exactly one condition"),
        ("SELECT r.k FROM r, s", "exactly one condition"),
        ("SELECT r.k + 1 FROM r", "plain columns"),
        ("SELECT DISTINCT r.k FROM r", "plain columns"),
        ("SELECT r.x FROM r", "not an integer"),
    ],
)
def test_a_view_that_is_no_tree_of_joins_is_refused(sql, rule, tmp_path):
    config = saved(case_of("", sql, {"r": [], "s": []}, [[("r", 1, (1, 1, 1, ""))]], [1]), tmp_path)
    with pytest.raises(UserError, match=rule):
        trial_of(config, "chain", tmp_path)


@pytest.mark.parametrize("config", [{"join": "mesh"}, {"join_options": {"buffer": 1}}, {"workload": {"tables": {}}}])
def test_bad_settings_are_refused(config):
    with pytest.raises(ValidationError):
        StreamviewSettings.model_validate(config)


@pytest.mark.parametrize(("plan", "memory"), [("chain", "2MB"), ("materialized", "3.5MB")])
@pytest.mark.parametrize("join", ["cached-meshjoin", "cachejoin", "rangemesh"])
def test_a_key_in_a_front_cache_is_seen_as_it_changes(plan, memory, join, monkeypatch):
    """The random cases are too small for any key to earn a place."""
    answer, hits = hot.answer, []

    def counted(*arguments):
        hits.append((result := answer(*arguments))[0])
        return result

    monkeypatch.setattr(hot, "answer", counted)
    config = generated(join=join, join_options={} if join == "rangemesh" else {"cache": "20%"}, memory=memory)
    config["workload"] |= {"filler_bytes": 700, "stream": {"rows": 150_000, "zipf": 1}}
    trial = trial_of(config, plan, change_buffer=0.5)
    outcome = FAMILY.run(trial)
    assert FAMILY.verify(trial, outcome) is None
    assert sum(hits) > 1000 and outcome.metrics["merges"]


@pytest.mark.parametrize(("transactions", "fewer"), [(20, 2), (1, 1), (0, 0)])
def test_a_quick_run_keeps_the_tuples_between_two_transactions(transactions, fewer):
    workload = {"stream": {"rows": 300_000}, "changes": {"transactions": transactions}}
    quick = StreamviewFamily().quick(StreamviewFamily.Settings(workload=workload))
    assert quick == {"workload.stream.rows": 30_000, "workload.changes.transactions": fewer}
