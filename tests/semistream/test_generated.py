from collections import Counter

import numpy as np
import pytest

from streamlab.harness.contracts import Seeds
from streamlab.semistream.generated import generate
from streamlab.semistream.settings import Workload
from streamlab.semistream.workload import slice_of
from streamlab.storage.rows import Rows

TUPLES = 100_000


def sides(seeds=(1, 1), relation=None, **stream):
    settings = Workload.model_validate({"relation": {"rows": 3000} | (relation or {}), "stream": stream})
    workload = generate(settings, Seeds(*seeds))
    tuples = Rows.concatenate(list(slice_of(workload.stream_source, 0, TUPLES)))
    return tuples, Rows.concatenate(list(workload.relation.batches())), workload


def hottest(keys, count):
    return [key for key, _ in Counter(keys.tolist()).most_common(count)]


@pytest.mark.parametrize("keys", ["dense", "sparse", "text"])
def test_rows_per_key_and_the_absent_share(keys):
    tuples, rows, _ = sides(relation={"keys": keys, "rows_per_key": 3}, absent="30%", zipf=0.5)
    assert Counter(Counter(rows.keys.tolist()).values()) == {3: 1000}
    assert np.isin(tuples.keys, rows.keys).mean() == pytest.approx(0.7, abs=0.005)
    assert len(set(rows.payloads.values())) == 3000


def test_sizes_are_as_configured():
    tuples, rows, workload = sides()
    assert (set(tuples.payloads.lengths), set(rows.payloads.lengths)) == ({12}, {112})
    assert workload.relation.total_bytes == 3000 * 120


def test_absent_sparse_keys_lie_among_the_present_ones():
    tuples, rows, _ = sides(relation={"keys": "sparse"}, absent=1)
    assert np.diff(rows.keys).mean() > 1e5
    assert ((tuples.keys > rows.keys.min()) & (tuples.keys < rows.keys.max())).mean() > 0.99


def test_hot_keys_are_adjacent_or_scattered():
    assert hottest(sides(zipf=1.2, hot_keys="adjacent")[0].keys, 5) == [0, 1, 2, 3, 4]
    assert np.ptp(hottest(sides(zipf=1.2)[0].keys, 10)) > 1000


def test_the_hot_set_drifts_at_its_rate():
    keys = sides(zipf=1.5, hot_keys="adjacent", drift=100)[0].keys
    assert [hottest(part, 1)[0] for part in np.split(keys, 10)] == [0, *range(2999, 2990, -1)]


def test_a_seed_repeats_from_any_row_and_a_repetition_changes_only_the_stream():
    tuples, rows, workload = sides(zipf=1, absent=0.1)
    later = Rows.concatenate(list(slice_of(workload.stream_source, 70_001, TUPLES)))
    assert (later.keys.tolist(), later.payloads.values()) == (
        tuples.keys[70_001:].tolist(),
        tuples.payloads.values()[70_001:],
    )
    other_tuples, other_rows, _ = sides((1, 2), zipf=1, absent=0.1)
    assert other_rows.payloads.values() == rows.payloads.values()
    assert (other_tuples.keys == tuples.keys).mean() < 0.05
