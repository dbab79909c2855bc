"""The built-in joins on small relations and tight budgets, against SQLite."""

import dataclasses
import sqlite3
import threading
import time
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamlab.harness.meters import HUGE_PAGE_BYTES, Meter
from streamlab.kernels.spans import Spans
from streamlab.semistream import cached, driver, ranged
from streamlab.semistream.cached import Cached, CacheOptions, behind_cache
from streamlab.semistream.cached_meshjoin import CachedMeshJoin
from streamlab.semistream.cachejoin import CacheJoin
from streamlab.semistream.driver import drive
from streamlab.semistream.generated import miniature
from streamlab.semistream.hybridjoin import HybridJoin
from streamlab.semistream.index_lookup import IndexLookup
from streamlab.semistream.join import Problem
from streamlab.semistream.meshjoin import MeshJoin
from streamlab.semistream.metered import MeteredStream
from streamlab.semistream.partitioned_meshjoin import PartitionedMeshJoin
from streamlab.semistream.peers.duckdb_batches import DuckdbBatches
from streamlab.semistream.peers.sqlite_lookups import SqliteLookups
from streamlab.semistream.queues import Queues
from streamlab.semistream.rangemesh import RangeMesh
from streamlab.semistream.template import MyAlgorithm
from streamlab.semistream.waiting import AHEAD, SLOTS_PER_GROUPED
from streamlab.semistream.workload import Built, Source
from streamlab.storage import calibration
from streamlab.storage.calibration import measure_reads
from streamlab.storage.relation import Relation, write_relation
from streamlab.storage.rows import NULL_KEY, Rows, Shape

PAGE = 4096


def calibrated(name, measure):
    return [1e-5, 1e-8, 1e-8, 1e-8] if name.startswith("cpu") else measure()


def source(keys, payloads, name):
    rows = Rows(np.array(keys, np.int64), Spans.of(payloads))
    shape = Shape()
    shape.add(rows.payloads.lengths)

    def batches(first):
        return (rows.take(slice(start, start + 97)) for start in range(first, rows.size, 97))

    return Source(name, shape, batches, lambda rows: {name: rows.payloads.to_arrow()})


@pytest.fixture(scope="module")
def join(tmp_path_factory):
    def run(algorithm, stream, relation, *, budget=60_000, left=False, hashed=False, device="cached"):
        """Each side is a list of (key, width). With `hashed`, every two keys share a 64-bit hash."""
        sides = []
        for side in (stream, relation):
            prefixes = [b"" if not hashed else b"\0" if key is None else b"\x09%09d" % key for key, _ in side]
            payloads = [
                prefix + (b"%d." % i * width)[:width]
                for i, (prefix, (_, width)) in enumerate(zip(prefixes, side, strict=True))
            ]
            sides.append(([NULL_KEY if key is None else key >> hashed for key, _ in side], payloads))
        tuples, rows = source(*sides[0], "tuple"), source(*sides[1], "row")
        folder = tmp_path_factory.mktemp(f"r{np.random.default_rng().integers(2**62)}")
        stored = Relation.stored(folder, write_relation(folder, rows.batches(0), rows.shape, hashed, PAGE))
        workload = Built(stored, rows, tuples, 1.0)
        problem = Problem(workload, left, budget, measure_reads("ssd", stored), calibrated)
        assert algorithm.fits(problem)
        tables, meter = [], Meter()
        meter.paused = lambda **_: memoryview(b"")  # pausing costs more than these joins
        tuned = type(algorithm)(algorithm.tune(problem))
        outcome = drive(
            tuned, problem, device, meter, lambda meter: MeteredStream(tuples, meter, len(stream)), tables.append
        )
        database = sqlite3.connect(":memory:")
        for name, side, (_, payloads) in (("s", stream, sides[0]), ("r", relation, sides[1])):
            database.execute(f"CREATE TABLE {name} (key, payload)")
            database.executemany(
                f"INSERT INTO {name} VALUES (?, ?)", zip([key for key, _ in side], payloads, strict=True)
            )
        right = database.execute(f"SELECT s.payload, r.payload FROM s {'LEFT' * left} JOIN r USING (key)").fetchall()
        database.close()
        assert Counter((row["tuple"], row["row"]) for table in tables for row in table.to_pylist()) == Counter(right)
        return outcome, meter, stored

    return run


def mesh(pages=None, **options):
    kind = PartitionedMeshJoin if "partitions" in options else MeshJoin
    return kind(kind.Options(disk_buffer=pages and pages * PAGE, **options))


@st.composite
def sides(draw):
    random, domain = draw(st.randoms(use_true_random=True)), draw(st.sampled_from([12, 60, 2000]))
    made = []
    for most in (400, 300):
        widths = draw(st.lists(st.sampled_from([0, 1, 8, 13, 200, 900]), min_size=1, max_size=3))
        keys = [None if random.random() < 0.05 else random.randrange(domain) for _ in range(draw(st.integers(0, most)))]
        made.append([(key, 9000 if random.random() < 0.002 else random.choice(widths)) for key in keys])
    return made


ALGORITHMS = st.one_of(
    st.just(IndexLookup(None)),
    st.builds(mesh, st.none() | st.integers(1, 4), read_ahead=st.booleans()),
    st.builds(mesh, st.none() | st.integers(5, 6), partitions=st.integers(1, 5), read_ahead=st.just(False)),
    st.builds(
        mesh, st.just(4), partitions=st.integers(2, 4), read_ahead=st.just(True), tuples_per_iteration=st.just(0.2)
    ),
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(ALGORITHMS, sides(), st.booleans(), st.booleans(), st.sampled_from(["cached", "hdd", "direct"]))
def test_any_join_gives_sqlites_rows(join, algorithm, sides, left, hashed, device):
    join(algorithm, *sides, budget=70_000, left=left, hashed=hashed, device=device)


@pytest.mark.parametrize("algorithm", [mesh(3), mesh(3, read_ahead=True), mesh(3, partitions=3), mesh(6, partitions=3)])
@pytest.mark.parametrize("tuples", [0, 1, 28, 3000])
def test_seven_pages_and_a_buffer_of_three_give_each_match_once(join, algorithm, tuples):
    outcome, _, relation = join(algorithm, [(i % 28, 8) for i in range(tuples)], [(i, 1000) for i in range(28)])
    assert (relation.pages, outcome.rows_out) == (7, tuples)


@pytest.mark.parametrize("budget", [4400, 9000, 10**6])
def test_index_lookup_with_one_frame_or_many_and_an_index_of_two_levels(join, budget):
    relation = [(i // 3 * 2, 3000) for i in range(1100)]
    _, meter, _ = join(IndexLookup(None), [(i * 7 % 750, 8) for i in range(300)], relation, budget=budget, left=True)
    assert meter.budget.peak_bytes <= budget


def test_a_hot_key_overflows_the_output_buffer(join):
    for algorithm in (IndexLookup(None), mesh(2), mesh(4, partitions=4)):
        assert join(algorithm, [(1, 8)] * 700, [(1, 20)] * 150 + [(2, 999)] * 30)[0].rows_out == 105_000


@pytest.mark.parametrize("widths", [[8], [6, 9, 40]])
@pytest.mark.parametrize("algorithm", [mesh(2), mesh(4, partitions=2)])
def test_a_skewed_stream_is_admitted_in_groups_and_loses_no_tuple(join, algorithm, widths):
    keys = np.random.default_rng(0).zipf(1.3, 30_000) % 40
    stream = [(key, widths[i % len(widths)]) for i, key in enumerate(keys.tolist())]
    outcome, _, _ = join(algorithm, stream, [(key, 900) for key in range(2, 34)], budget=500_000, left=True)
    assert outcome.metrics["waiting_tuples"] > (AHEAD + 1) * SLOTS_PER_GROUPED


def test_one_partition_is_meshjoin(join):
    inputs = [(i % 90, 8) for i in range(5000)], [(i, 500) for i in range(90)]
    runs = [join(algorithm, *inputs)[1] for algorithm in (mesh(4), mesh(4, partitions=1))]
    assert len({(meter.read_ops, meter.read_bytes, meter.budget.peak_bytes) for meter in runs}) == 1


@pytest.mark.parametrize(("options", "pages_read"), [({}, 24), ({"partitions": 4}, 6 + 18)])
def test_a_lone_tuple_meets_each_page_once(join, options, pages_read):
    _, meter, relation = join(mesh(8, tuples_per_iteration=1, **options), [(0, 8)], [(i, 1000) for i in range(96)])
    assert (relation.pages, meter.read_bytes // PAGE) == (24, pages_read)


def test_a_tuple_stays_for_n_minus_b_plus_b_over_l_pages(join):
    algorithm = mesh(8, partitions=4, tuples_per_iteration=5)
    outcome, _, _ = join(algorithm, [(i % 96, 8) for i in range(500)], [(i, 1000) for i in range(96)])
    assert outcome.metrics["waiting_tuples"] == 5 * (24 - 8 + 2) // 2
    assert outcome.metrics["read_bytes_per_tuple"] == 2 * PAGE / 5


def made(kind, **options):
    return kind(kind.Options(**options))


def behind_a_cache(kind, **options):
    class Fronted(Cached):
        inner = kind

        class Options(*([kind.Options] if kind.Options.model_fields else []), CacheOptions):
            pass

    return made(Fronted, cache="30%", **options)


BUFFERS = {"disk_buffer": st.sampled_from([None, PAGE, 2 * PAGE, 3 * PAGE]), "read_ahead": st.booleans()}
RANGED_OR_CACHED = st.one_of(
    st.builds(made, st.sampled_from([RangeMesh, RangeMesh, HybridJoin]), **BUFFERS),
    st.builds(made, st.sampled_from([CacheJoin, CachedMeshJoin]), cache=st.sampled_from([300, 9000]), **BUFFERS),
)


@settings(max_examples=120, deadline=None, derandomize=True)
@given(RANGED_OR_CACHED, sides(), st.booleans(), st.booleans(), st.sampled_from(["cached", "hdd", "direct"]))
def test_range_queues_and_front_caches_give_sqlites_rows(join, algorithm, sides, left, hashed, device):
    stream, relation = sides
    join(algorithm, stream * 4, relation, budget=90_000, left=left, hashed=hashed, device=device)


def skewed(count, domain, shift=0, seed=0):
    keys = np.random.default_rng(seed).zipf(1.4, count) * 7919 + shift
    return [(key, 12) for key in (keys % domain).tolist()]


@pytest.mark.parametrize("hashed", [False, True])
@pytest.mark.parametrize(
    ("cached", "plain"),
    [
        (made(RangeMesh), made(HybridJoin)),
        (made(CacheJoin), made(HybridJoin)),
        (made(CachedMeshJoin), made(MeshJoin)),
        (behind_a_cache(PartitionedMeshJoin, partitions=2), made(PartitionedMeshJoin, partitions=2)),
    ],
)
def test_a_front_cache_saves_reads_on_a_hot_set_that_moves(join, cached, plain, hashed):
    stream = skewed(15_000, 1200) + skewed(15_000, 1200, shift=500)
    relation = [(i // 2, 90) for i in range(2400) if i // 2 % 10 != 9]  # two rows a key; the hottest is absent
    reads = [join(kind, stream, relation, left=True, hashed=hashed)[1].read_bytes for kind in (cached, plain)]
    assert reads[0] < (0.9 if hashed else 0.8) * reads[1]  # keys that share a hash are cached together


@pytest.mark.parametrize("kind", [IndexLookup, MyAlgorithm])
def test_a_front_cache_goes_before_a_join_that_knows_nothing_of_it(join, kind):
    join(behind_a_cache(kind), skewed(5000, 1200), [(i // 2, 90) for i in range(2000)], left=True)


def test_rangemeshs_cache_takes_memory_for_hot_keys_only_while_they_are_hot(join, monkeypatch):
    from streamlab.semistream.front import FrontCache

    sizes, move_to = [], FrontCache.move_to
    monkeypatch.setattr(FrontCache, "move_to", lambda self, memory: (sizes.append(len(memory)), move_to(self, memory)))
    relation = [(i, 200) for i in range(9000)]
    uniform = [(key, 12) for key in np.random.default_rng(1).integers(9000, size=20_000).tolist()]
    join(made(RangeMesh), uniform, relation)
    assert sizes == [0]
    join(made(RangeMesh), skewed(20_000, 9000) + uniform, relation)
    assert max(sizes) > 2000
    assert sizes[-1] == 0


def test_rangemesh_reads_only_the_index_and_the_pages_that_a_few_tuples_need(join):
    relation = [(i, 1000) for i in range(4000)]
    _, meter, _ = join(made(RangeMesh, disk_buffer=64 * PAGE), [(5, 8), (3001, 8)], relation, budget=10**6)
    assert (meter.read_ops, meter.read_bytes) == (4, 4 * PAGE)


@pytest.mark.parametrize("read_ahead", [False, True])
def test_lookups_keep_the_index_until_a_long_read_overwrites_it(join, monkeypatch, read_ahead):
    def one_by_one_but_for_a_burst(stream, count, peek=MeteredStream.peek):
        return peek(stream, count if 20 <= stream.taken < 194 else 0 if stream.waiting else 1)

    monkeypatch.setattr(MeteredStream, "peek", one_by_one_but_for_a_burst)
    relation, slow = [(i, 1000) for i in range(2000)], [(i * 100 + 1, 8) for i in range(20)]
    algorithm = made(RangeMesh, disk_buffer=64 * PAGE, read_ahead=read_ahead)
    assert join(algorithm, slow, relation, budget=10**6)[1].read_ops == len(slow) + 1 + read_ahead
    join(algorithm, slow + [(i * 5, 8) for i in range(174)] + slow, relation, budget=10**6)


@pytest.mark.parametrize("kind", [RangeMesh, HybridJoin])
@pytest.mark.parametrize(("widths", "rows_per_key"), [([12], 1), ([0, 9, 300], 40)])
def test_admissions_on_another_thread_lose_no_tuple(join, monkeypatch, kind, widths, rows_per_key):
    threads, admit = set(), Queues.admit
    monkeypatch.setattr(ranged, "LONG_ADMISSION", 2)
    monkeypatch.setattr(Queues, "admit", lambda *args: threads.add(threading.get_ident()) or admit(*args))
    keys = np.random.default_rng(3).integers(2400 // rows_per_key + 5, size=2000 if rows_per_key > 1 else 9000)
    stream = [(key, widths[i % len(widths)]) for i, key in enumerate(keys.tolist())]
    relation = [(i // rows_per_key, 300) for i in range(2400)]
    join(made(kind, disk_buffer=2 * PAGE, read_ahead=True), stream, relation, left=True)
    assert len(threads) == 2


@pytest.mark.parametrize(("device", "threads"), [("cached", 2), ("ssd", 1)])
def test_no_admission_runs_during_a_pause_or_on_a_modelled_disks_second_core(monkeypatch, device, threads):
    seen, running, admit = set(), [], Queues.admit

    def slow_admit(*args):
        seen.add(threading.get_ident())
        running.append(None)
        time.sleep(0 if threading.current_thread() is threading.main_thread() else 0.02)
        admitted = admit(*args)
        running.pop()
        return admitted

    def keep(_):
        time.sleep(0.002)
        assert not running

    monkeypatch.setattr(ranged, "LONG_ADMISSION", 2)
    monkeypatch.setattr(Queues, "admit", slow_admit)
    monkeypatch.setattr(driver._Keeper, "add", lambda _, batch: keep(batch))
    workload = miniature(False)
    problem = Problem(workload, True, 40_000, measure_reads("ssd", workload.relation), calibrated)
    algorithm = made(HybridJoin, disk_buffer=2 * PAGE, read_ahead=True)
    drive(algorithm, problem, device, Meter(), lambda meter: MeteredStream(workload.stream_source, meter, 2500), keep)
    assert len(seen) == threads


@pytest.mark.parametrize("kind", [RangeMesh, HybridJoin, CacheJoin])
def test_absent_keys_cost_no_more_reads_than_present_ones(join, kind):
    relation, keys = [(10 * i, 100) for i in range(3000)], np.random.default_rng(2).integers(30_000, size=15_000)
    absent, present = ([(key, 12) for key in drawn.tolist()] for drawn in (keys, keys // 10 * 10))
    assert join(made(kind), absent, relation)[1].read_ops <= 1.05 * join(made(kind), present, relation)[1].read_ops


@pytest.mark.parametrize("kind", [RangeMesh, CacheJoin])
def test_a_cached_key_overflows_the_output_buffer(join, kind):
    relation = [(1, 4)] * 37 + [(i, 999) for i in range(2, 200)]
    assert join(made(kind), [(1, 40)] * 4000, relation)[0].rows_out == 148_000


@pytest.mark.parametrize("kind", [DuckdbBatches, SqliteLookups])
def test_a_peer_confirms_hashed_keys_and_claims_no_reads(join, kind):
    stream, relation = [(i % 50, i % 9) for i in range(500)] + [(None, 3)], [(i // 3 * 2, 5000) for i in range(60)]
    outcome, _, _ = join(made(kind, batch_rows=64), stream, relation, left=True, hashed=True)
    assert outcome.metrics["read_bytes"] is outcome.metrics["read_ops"] is None


def test_a_held_peer_gets_the_largest_batch_that_stays_within_the_memory(monkeypatch):
    from streamlab.semistream.peers import batched

    monkeypatch.setattr(batched, "_try", lambda peer, *_: (peer.options.batch_rows, 100 * peer.options.batch_rows))
    workload = miniature(False)
    large = workload._replace(relation=dataclasses.replace(workload.relation, rows=10**6))
    assert 8000 < made(SqliteLookups).tune(Problem(large, False, 10**6, None, calibrated)).batch_rows <= 10_000


def test_a_cache_that_learns_from_matches_alone_is_not_credited_with_absent_keys():
    def measured(name, measure):
        return ([0, 10], [0.0, 1.0]) if name.startswith("skew") else calibrated(name, measure)

    problem = Problem(miniature(False), False, 10**6, None, measured)  # half of its keys are absent
    assert behind_cache(problem, 10**5, learns_absent=False)[1] == 0.5
    assert behind_cache(problem, 10**5, learns_absent=True)[1] < 0.01


@pytest.mark.parametrize("kind", [CacheJoin, CachedMeshJoin])
@pytest.mark.parametrize("skewed", [False, True])
def test_where_the_cpu_is_the_limit_only_a_skewed_stream_gets_a_cache(monkeypatch, kind, skewed):
    def measured(name, _):
        if name.startswith("skew"):
            return [0, 1000, 10_000, 100_000], [0.0, 0.52, 0.68, 0.8] if skewed else [0.0, 0.001, 0.01, 0.1]
        if name.startswith("cpu of queues"):
            return [2e-5, 6e-9, 17e-9, 12e-9, 5e-8]
        return [2e-5, 7e-9, 10e-9, 17e-9] if int(name.split()[1]) > 10e6 else [2e-5, 7e-9, 5e-9, 14e-9]

    small = miniature(False)
    relation = dataclasses.replace(small.relation, pages=30_000, rows=10**6)
    for module in (cached, ranged):
        monkeypatch.setattr(module, "cluster", lambda _: SimpleNamespace(relation=relation))
    reads = calibration.ReadCosts([0, 10**8], [3e-5, 0.01], [3e-5, 0.01], 3e-5, 0.012)
    problem = Problem(small._replace(relation=relation, matches_per_tuple=1.0), False, 12 * 10**6, reads, measured)
    assert bool(made(kind, read_ahead=True).tune(problem).cache) == skewed


@pytest.mark.parametrize("step_seconds", [2e-5, 6e-5, 1e-4])
def test_meshjoin_reads_ahead_into_huge_pages_even_if_the_cpu_is_the_limit(step_seconds):
    small = miniature(False)
    relation = dataclasses.replace(small.relation, pages=100_000, rows=3_500_000)
    reads = calibration.ReadCosts([0, 10**8], [3e-5, 0.01], [3e-5, 0.02], 3e-5, 0.05)
    workload = small._replace(relation=relation, matches_per_tuple=1.0)
    problem = Problem(workload, False, 42 * 10**6, reads, lambda *_: [step_seconds, 7e-9, 10e-9, 17e-9])
    ring_bytes = 2 * int(made(MeshJoin, read_ahead=True).tune(problem).disk_buffer)
    assert ring_bytes % HUGE_PAGE_BYTES == 0


def test_read_costs_follow_the_disk(monkeypatch):
    relation = miniature(False).relation
    monkeypatch.setattr(calibration, "_read", lambda file, offset, buffer: len(buffer) / 1e9)
    costs = measure_reads("cached", relation)
    monkeypatch.setattr(calibration, "_read", lambda file, offset, buffer: 2 * len(buffer) / 1e9)
    now = calibration.as_of_now(costs, "cached", relation)
    assert (costs.sequential(8000), now.sequential(8000, 8000)) == pytest.approx((8e-6, 16e-6))
    assert costs.scan_seconds == pytest.approx(relation.pages * relation.page_bytes / 1e9)
