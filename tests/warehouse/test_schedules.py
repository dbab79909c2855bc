"""The algorithms under every schedule of small workloads, and under random ones."""

from collections import Counter
from contextlib import closing
from functools import partial

import pytest

from streamlab.harness import registry
from streamlab.harness.contracts import Seeds
from streamlab.warehouse import workload
from streamlab.warehouse.algorithm import Level, WarehouseAlgorithm
from streamlab.warehouse.cases import TOGETHER, TWO_DELETES, TWO_INSERTS
from streamlab.warehouse.checker import check
from streamlab.warehouse.interleavings import histories
from streamlab.warehouse.messages import Query
from streamlab.warehouse.network import Simulation
from streamlab.warehouse.oracle import Oracle
from streamlab.warehouse.settings import Network, Workload
from streamlab.warehouse.sites import Ask
from streamlab.warehouse.soak import proved, random_levels
from streamlab.warehouse.source_compensation import CompensatingSource
from streamlab.warehouse.system import Script, System

KEYED = TWO_DELETES._replace(
    sql="SELECT r1.id, r2.id FROM r1 JOIN r2 USING (X)",
    columns={"r1": ["id", "X"], "r2": ["X", "id"]},
    commits=[[("r1", 1, (4, 2))], [("r2", -1, (2, 3)), ("r2", 1, (2, 5))]],
)


def maker(name, **options):
    kind = registry.algorithm("warehouse", name)
    return partial(kind, kind.Options(**options))


def every_level(small, make, **network):
    built = small.built()
    oracle = Oracle(built)
    return Counter(proved(history, oracle) for history in histories(Script(built), make, **network))


def simulate(built, make, times, seed=0, **network):
    with closing(System(Script(built), make())) as system:
        simulation = Simulation(system, Network(**network), seed)
        simulation.run(times)
    return simulation


def last_view(system):
    history, rows = system.history(), Counter()
    for weight, *row in zip(history.weights, *(column.to_pylist() for column in history.columns), strict=True):
        rows[tuple(row)] += weight
    return sorted(rows.elements())


@pytest.mark.parametrize(
    ("small", "naive", "right"), [(TWO_INSERTS, [(1,), (4,), (4,)], [(1,), (4,)]), (TWO_DELETES, [(1, 3)], [])]
)
def test_the_classic_anomalies(small, naive, right):
    apart, together = small.built(), small._replace(placement=TOGETHER).built()
    assert last_view(simulate(apart, maker("naive"), [0, 0.001]).system) == naive
    assert last_view(simulate(apart, maker("naive"), [0, 1]).system) == right
    for built, name in [(apart, "recompute"), (together, "eca"), (apart, "sweep"), (apart, "source-compensation")]:
        assert last_view(simulate(built, maker(name), [0, 0.001]).system) == right


def test_every_interleaving_is_tried():
    # Two independent chains of commit, notice, query and answer have 8! / (4! 4!) = 70 interleavings.
    assert every_level(TWO_INSERTS, maker("naive"), ordered=False).total() == 70
    ordered = every_level(TWO_INSERTS, maker("naive"), ordered=True)
    assert ordered.total() < 70 and ordered[Level.WRONG]


@pytest.mark.parametrize("small", [TWO_INSERTS, TWO_DELETES, KEYED, TWO_INSERTS._replace(placement=TOGETHER)])
def test_source_compensation_is_complete_on_every_interleaving(small):
    levels = every_level(small, maker("source-compensation", trim_every=1), ordered=False)
    assert set(levels) == {Level.COMPLETE}


def test_and_with_a_repeated_message():
    assert set(every_level(TWO_INSERTS, maker("source-compensation"), ordered=False, repeats=1)) == {Level.COMPLETE}


@pytest.mark.parametrize(
    ("name", "small"), [("sweep", TWO_INSERTS), ("strobe", KEYED), ("eca", TWO_INSERTS._replace(placement=TOGETHER))]
)
def test_the_others_keep_their_promise_only_on_ordered_channels(name, small):
    assert min(every_level(small, maker(name), ordered=True)) >= maker(name)().promise
    assert min(every_level(small, maker(name), ordered=False)) < maker(name)().promise


@pytest.mark.parametrize(
    ("name", "options", "schedules", "given"),
    [
        ("source-compensation", {"trim_every": 2}, 300, {}),
        ("source-compensation", {"batch": True}, 100, {}),
        ("source-compensation", {"batch": True, "pause": 0.02}, 40, {}),
        ("recompute", {}, 40, {}),
        ("sweep", {}, 80, {"unruly": False}),
        ("sweep", {"batch": True}, 80, {"unruly": False}),
        ("strobe", {}, 150, {"unruly": False, "keyed": True}),
        ("eca", {}, 150, {"unruly": False, "sources": 1}),
    ],
)
def test_random_schedules(name, options, schedules, given):
    make = maker(name, **options)
    assert min(random_levels(make, schedules, seed=2, **given)) == make().promise


def test_the_random_schedules_break_sweep():
    assert list(random_levels(maker("sweep"), 40)).count(Level.WRONG) > 10


class StampedSource(CompensatingSource):
    """Takes a query's number for a time in microseconds, and answers as of that time by its own clock."""

    def committing(self, notice):
        self.log.append(notice._replace(number=round(notice.stamp * 1e6)))

    def join(self, step, term, query):
        return self.without(self.tables.join(step, term), self.log.error(step, term, query.after))


class Stamped(WarehouseAlgorithm):
    source = StampedSource

    def notice(self, notice):
        def maintain():
            answer = yield Ask(1 - notice.source, Query(notice.terms, after=round(notice.stamp * 1e6)))
            self.warehouse.install(self.plan.total(answer.terms), self.cut)

        self.warehouse.spawn(maintain())


def test_skewed_clocks_break_an_algorithm_that_trusts_them():
    built = TWO_INSERTS.built()
    for skew, right in [(0, {True}), (60, {True, False})]:
        runs = (simulate(built, partial(Stamped, None), [0, 1], seed, clock_skew=skew) for seed in range(8))
        assert {last_view(run.system) == [(1,), (4,)] for run in runs} == right


def test_time_and_bytes_on_the_network():
    # A notice and a query of one row of two columns, and an answer of one row of three that the view reads.
    run = simulate(TWO_DELETES.built(), maker("sweep"), [1, 2], jitter=0, delay=0.1, bandwidth="1kB")
    assert run.system.states[1].seconds == pytest.approx(1 + 3 * 0.1 + (56 + 56 + 72) / 1000)
    assert (run.messages, run.bytes) == (6, 56 + 56 + 72 + 56 + 56 + 32)


@pytest.mark.parametrize("generated", [{"source_zipf": 10}, {"duplicates": 0.5, "transaction_rows": 2}])
def test_logs_stay_short_even_at_a_source_that_is_never_asked(generated):
    built = workload.build(Workload(generated={"rows": 30, "updates": 400, **generated}), Seeds(1, 1))
    system = simulate(built, maker("source-compensation"), [n / 10 for n in range(400)]).system
    assert check(system.history(), Oracle(built), most_cuts=0).level == Level.COMPLETE
    stored = sum(len(source.log._kept) for source in system.sources)
    assert stored < 3 * 16 and system.tally.most_log_rows < 80


def test_the_log_size_counts_the_queue_at_the_warehouse():
    # Both commits are made at once, so each row is in its source's log and in the queue.
    runs = (simulate(TWO_INSERTS.built(), maker(name), [0, 0], jitter=0) for name in ("sweep", "source-compensation"))
    assert [run.system.tally.most_log_rows for run in runs] == [2, 4]


def test_naive_does_not_claim_a_commit_that_a_later_one_overtook():
    built = workload.build(Workload(generated={"rows": 30, "updates": 60}), Seeds(1, 1))
    states = simulate(built, maker("naive"), [n / 1000 for n in range(60)], reorder=0.5).system.states
    assert all(sum(state.cut) <= applied for applied, state in enumerate(states)) and sum(states[-1].cut) == 60


@pytest.mark.parametrize("name", ["sweep", "source-compensation"])
def test_a_batch_makes_one_sweep_each_way(name):
    built = workload.build(Workload(sources=5, generated={"rows": 200, "updates": 60}), Seeds(1, 1))
    make = maker(name, batch=True, **({"trim_every": 100} if name != "sweep" else {}))
    run = simulate(built, make, [0] + [10] * 59, jitter=0, bandwidth="1000GB")
    # Each of the two bursts starts with a commit that goes alone, and the batch ends by releasing each source.
    assert len(run.system.states) == 4 and run.messages <= 60 + 2 * (4 + 4 + 8) + 5
    assert check(run.system.history(), Oracle(built), most_cuts=0).level == Level.STRONG


@pytest.mark.parametrize(
    ("name", "network"), [("sweep", {}), ("source-compensation", {"reorder": 0.4, "repeat": 0.4, "jitter": 1})]
)
@pytest.mark.parametrize("source_zipf", [0, 3])
def test_under_load_reports_travel_with_answers_and_none_stays_behind(name, network, source_zipf):
    built = workload.build(Workload(generated={"rows": 30, "updates": 150, "source_zipf": source_zipf}), Seeds(1, 1))
    oracle = Oracle(built)
    for seed in range(3):
        run = simulate(built, maker(name, batch=True), [n / 200 for n in range(150)], seed, **network)
        assert proved(run.system.history(), oracle) == Level.STRONG
        assert run.system.states[-1].cut == tuple(built.last_cut) and run.messages < 150


def test_a_pause_lets_more_commits_share_a_batch():
    built = workload.build(Workload(generated={"rows": 30, "updates": 100}), Seeds(1, 1))
    times = [n / 80 for n in range(100)]
    eager, patient = (simulate(built, maker("sweep", batch=True, pause=pause), times) for pause in (0, 0.1))
    assert len(patient.system.states) < len(eager.system.states) / 2 and patient.messages < eager.messages


def test_only_changes_that_join_with_a_query_are_compensated():
    unrelated = TWO_INSERTS._replace(commits=[*TWO_INSERTS.commits, [("r1", 1, (5, 9))]])
    for name in ("sweep", "source-compensation"):
        assert simulate(unrelated.built(), maker(name), [0, 0.005, 0.006]).system.tally.compensated_rows == 1
