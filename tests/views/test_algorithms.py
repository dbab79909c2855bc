"""Every algorithm against DuckDB, after every commit."""

from collections import Counter
from contextlib import closing
from datetime import date
from pkgutil import resolve_name
from random import Random

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamlab.errors import UserError
from streamlab.harness.contracts import Skip
from streamlab.harness.meters import Budget
from streamlab.harness.tolerance import difference
from streamlab.views.algorithm import Changes
from streamlab.views.cases import TRAPS, Scenario, random_scenario, table_of
from streamlab.views.definition import define
from streamlab.views.family import ViewsFamily
from streamlab.views.template import MyAlgorithm
from streamlab.views.term_delta import TermDelta

ALGORITHMS = {name: resolve_name(target) for name, target in ViewsFamily.algorithms.items() if ".peers." not in target}
ALGORITHMS["template"] = MyAlgorithm
CONNECTION = duckdb.connect(config={"threads": 1})
N = None


def bag(batches):
    counts = Counter()
    for rows in batches:
        table = rows.to_arrow(map(str, range(len(rows.columns))))
        for row, weight in zip(table.to_pylist(), rows.weights.tolist(), strict=True):
            assert weight != 0
            counts[tuple(row.values())] += weight
    return counts


def transaction_of(changes, schemas):
    transaction = {}
    for name in {name for name, _, _ in changes}:
        weights, rows = zip(*((weight, row) for table, weight, row in changes if table == name), strict=True)
        transaction[name] = Changes(table_of(rows, schemas[name]).to_batches()[0], np.array(weights))
    return transaction


def right_views(scenario):
    state = {name: list(rows) for name, rows in scenario.rows.items()}
    for changes in [[], *scenario.transactions]:
        for name, weight, row in changes:
            (state[name].append if weight > 0 else state[name].remove)(row)
        for name, rows in state.items():
            CONNECTION.register(name, table_of(rows, scenario.schemas[name]))
        yield CONNECTION.sql(scenario.sql).to_arrow_table()


def check(scenario, algorithms=ALGORITHMS):
    """Gives each algorithm's last view, unless it skips."""
    view, rights, last = define(scenario.sql, scenario.schemas, scenario.keys), list(right_views(scenario)), {}
    tables = {name: table_of(rows, scenario.schemas[name]) for name, rows in scenario.rows.items()}
    transactions = [transaction_of(changes, scenario.schemas) for changes in scenario.transactions]
    for name, kind in algorithms.items():
        try:
            kind.check(view)
        except Skip:
            continue
        with closing(kind(kind.Options())) as algorithm:
            algorithm.load(view, tables, Budget())
            emitted = bag(algorithm.contents())
            for step, right in enumerate(rights):
                if step and (changes := algorithm.commit(transactions[step - 1])):
                    emitted.update(bag([changes]))
                stored = bag(algorithm.contents())
                assert emitted == stored or not kind.emits_changes, (name, step, scenario.sql)
                if stored != Counter(zip(*(column.to_pylist() for column in right.columns), strict=True)):
                    problem = difference(table_of(list(stored.elements()), right.schema), right)
                    assert problem is None, (name, step, scenario.sql)
            last[name] = stored
    return last


RIGHT = [
    [(1, 1, N, N)],
    [(7, 7, 1, N)],
    [(3, N)],
    [(1, 1), (1, 2), (2, 1), (2, 2)],
    [],
    [(1, "b")],
    [(1, "a")],
    [(0, N, N)],
]


@pytest.mark.parametrize(("scenario", "right"), [*zip(TRAPS, RIGHT, strict=True)], ids=[trap.name for trap in TRAPS])
def test_known_traps(scenario, right):
    views = check(scenario, ALGORITHMS | {"duckdb": resolve_name(ViewsFamily.algorithms["duckdb"])})
    assert len(views) == len(ALGORITHMS) + bool(scenario.keys)
    assert all(view == Counter(right) for view in views.values())


@settings(max_examples=220, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32), st.booleans())
def test_random_views(seed, plain):
    views = check(random_scenario(Random(seed), plain))
    assert set(views) >= set(ALGORITHMS) - (set() if plain else {"larson-zhou"})


def over_random_tables(sql, seed):
    scenarios = (random_scenario(Random(seed * 1000 + attempt)) for attempt in range(1000))
    return next(
        each for each in scenarios if len(each.schemas) >= 3 and "t1" in each.rows and "t2" in each.rows
    )._replace(sql=sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM t0 FULL JOIN t1 USING (i) FULL JOIN t2 USING (i)",
        "SELECT *, t0.i, t1.j FROM t0 RIGHT JOIN t1 USING (j, i) LEFT JOIN t2 USING (j)",
        "SELECT * FROM (SELECT i, x FROM t0) NATURAL FULL JOIN (SELECT j, i FROM t1) b",
        "SELECT a.x, c.y FROM t0 a, t1 b, t2 c WHERE a.i = c.i AND b.j = c.j",
        "SELECT t0.x, t1.i, t2.j FROM t0, t1 RIGHT JOIN t2 ON t1.i = t2.i",
        "SELECT t0.x, t2.x FROM t0 LEFT JOIN t1 JOIN t2 ON t1.j = t2.j ON t0.i = t1.i",
        "SELECT * FROM t0 LEFT JOIN (SELECT 1, t1.i FROM t1 LEFT JOIN t2 ON t1.j = t2.j "
        "WHERE t2.i IS NULL) s(one, i) USING (i)",
        "SELECT DISTINCT T0.I, t1.x FROM T0 LEFT JOIN t1 ON t0.j = t1.j",
        "SELECT i + 1 AS n, sum(d) / count(*) AS mean FROM t0 GROUP BY n HAVING mean > 0 OR n = 1",
        "SELECT x, 5, max(y) FROM t0 GROUP BY ALL",
        "SELECT upper(x), min(f), sum(i > 0) FROM t0 GROUP BY 1;",
        "SELECT count(*) FROM t0, t1",
        "SELECT t0.i, b.j FROM t0 "
        + " ".join(f"FULL JOIN t1 {name} ON {name}.i = t0.i AND {name}.j = 1" for name in "abcdefgh"),
    ],
)
def test_other_ways_to_write_a_view(sql):
    for seed in range(2):
        assert len(check(over_random_tables(sql, seed))) >= 5


def test_deleting_the_extreme_again_and_again():
    random, schema = Random(1), pa.schema({"g": pa.int64(), "x": pa.large_string(), "y": pa.date32()})
    rows = [
        (random.randrange(3), str(random.randrange(300)), date.fromordinal(random.randrange(1, 300)))
        for _ in range(400)
    ]
    order = sorted(rows, key=lambda row: row[2])
    transactions = [
        [("t", -1, row) for row in order[start : start + 20]] + [("t", 1, row) for row in random.sample(rows, 3)]
        for start in range(0, 400, 20)
    ]
    sql = "SELECT g, min(x), max(x), min(y), max(y) FROM t GROUP BY g"
    assert check(Scenario("", sql, {"t": schema}, {"t": rows}, transactions, {}))


def maintain(sql, **tables):
    tables = {name: pa.table(columns) for name, columns in tables.items()}
    algorithm = TermDelta()
    algorithm.load(define(sql, {name: table.schema for name, table in tables.items()}), tables)
    return algorithm


def change(weights, **columns):
    return Changes(pa.record_batch(columns), np.array(weights))


def test_a_deleted_float_leaves_no_residue():
    algorithm = maintain("SELECT sum(f) FROM t", t={"f": [1e16, 1.0, -1e-300, np.inf, np.nan, 1.0, 1e308]})
    algorithm.commit({"t": change([-1], f=[np.nan])})
    assert bag(algorithm.contents()) == {(np.inf,): 1}
    algorithm.commit({"t": change([-1, -1, -1], f=[1e16, np.inf, 1e308])})
    assert bag(algorithm.contents()) == {(2.0,): 1}
    algorithm.commit({"t": change([-1, -1], f=[1.0, 1.0])})
    assert bag(algorithm.contents()) == {(-1e-300,): 1}


def test_a_sum_may_pass_the_limit_but_not_end_beyond_it():
    algorithm = maintain("SELECT sum(i) FROM t", t={"i": [2**62, 2**62, 2**62, -(2**62), -(2**62)]})
    assert bag(algorithm.contents()) == {(2**62,): 1}
    with pytest.raises(UserError, match="SUM is out of range"):
        algorithm.commit({"t": change([1], i=[2**62])})


def test_a_state_between_two_tables_changes_raises_no_error():
    algorithm = maintain("SELECT 6 // (a.i - b.i) FROM a, b", a={"i": [3]}, b={"i": [1]})
    algorithm.commit({"a": change([-1, 1], i=[3, 1]), "b": change([-1, 1], i=[1, 0])})
    assert bag(algorithm.contents()) == {(6,): 1}


def test_rows_in_slots_and_beside_them_are_netted_together():
    # Row 0 of c has two partners and so one slot too few. Equal rows come from different rows of c.
    algorithm = maintain("SELECT i FROM p JOIN c ON j = i", p={"i": [0, 0, 1, 2]}, c={"j": [0, 1, 1, 2, 2, 2]})
    assert algorithm.stored.anchor == 1 and len(algorithm.stored.hashed) == 1
    changes = algorithm.commit({"p": change([1, -1], i=[1, 0]), "c": change([-1, -1, -1], j=[1, 2, 2])})
    assert len(changes.weights) == 2 and bag([changes]) == {(0,): -1, (2,): -2}
    assert dict(bag(algorithm.contents())) == {(0,): 1, (1,): 2, (2,): 1}


def test_deleting_an_absent_row_is_refused():
    with pytest.raises(UserError, match=r"t has no row \(1\) to delete"):
        maintain("SELECT i FROM t", t={"i": [1]}).commit({"t": change([-1, -1], i=[1, 1])})


@pytest.mark.parametrize("name", ["griffin-kumar", "larson-zhou", "term-delta", "counting"])
def test_a_delta_reads_few_rows_even_of_a_hot_key(name):
    tables = {"p": pa.table({"i": np.arange(5000)}), "c": pa.table({"k": np.arange(5000), "j": np.zeros(5000, int)})}
    sql = "SELECT * FROM p FULL JOIN c ON c.j = p.i"
    algorithm = ALGORITHMS[name]()
    algorithm.load(define(sql, {name: table.schema for name, table in tables.items()}), tables)
    algorithm.commit({"c": change([1], k=[-1], j=[0])})
    algorithm.commit({"c": change([-1, 1], k=[0, -2], j=[0, 9])})
    counters = algorithm.counters()
    assert (counters["primary_rows"], counters["secondary_rows"]) == (3, 1)
    assert 0 < counters["rows_read"] < 30


@pytest.mark.filterwarnings("ignore")
def test_pathway():
    pytest.importorskip("pathway")
    peer = {"pathway": resolve_name(ViewsFamily.algorithms["pathway"])}
    scenarios = [*TRAPS, *(random_scenario(Random(seed), plain=True) for seed in range(40))]
    assert sum(len(check(scenario, peer)) for scenario in scenarios) > 20
