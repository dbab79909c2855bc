"""Generated relations and streams.

The relation's distinct keys have the ids 0, 1, 2, …, and its rows lie in that order. It depends on the experiment's
seed alone, and each repetition draws its own stream. A payload is pseudo-random bytes that end in the row's number, so
no two are alike and none compresses away.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from streamlab.data.keys import chances, derive_seed, random_word, scatter, zipf_ranks
from streamlab.harness.cache import cached
from streamlab.harness.contracts import Seeds
from streamlab.kernels.jit import kernel
from streamlab.kernels.machine import store_int64
from streamlab.kernels.spans import Spans
from streamlab.semistream.settings import RelationSettings, StreamSettings, Workload
from streamlab.semistream.workload import BATCH_BYTES, BATCH_ROWS, Built, Source
from streamlab.storage.relation import Relation, write_relation
from streamlab.storage.rows import KEY_BYTES, Rows, Shape, full_keys, hash_full_keys

GAP_BITS = 20
TEXT_BYTES = 16

Ids = Callable[[int, int], tuple[np.ndarray, np.ndarray]]
"""For a first row and a count: the ids of their keys, and which of them stand for absent keys."""


def generate(settings: Workload, seeds: Seeds) -> Built:
    relation, stream = settings.relation, settings.stream
    domain = max(relation.distinct_keys, 1)
    rank_seed, absent_seed = derive_seed(seeds.repetition, "ranks"), derive_seed(seeds.repetition, "absent")

    def relation_ids(first: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(first, first + count) // relation.rows_per_key, np.zeros(count, np.bool_)

    def stream_ids(first: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        ids = zipf_ranks(rank_seed, first, count, domain, stream.zipf)
        if stream.drift:
            ids = (ids - (np.arange(first, first + count) * stream.drift / 1e6).astype(np.int64)) % domain
        if stream.zipf and stream.hot_keys == "scattered":
            ids = scatter(derive_seed(seeds.repetition, "places"), ids, domain)
        return ids, chances(absent_seed, first, count) < stream.absent if stream.absent else np.zeros(count, np.bool_)

    relation_identity = [relation.model_dump(), seeds.experiment]
    stream_identity = [relation_identity, stream.model_dump(include=set(stream.GENERATING)), seeds.repetition]
    rows = _source(
        relation_identity, relation, relation_ids, relation.row_bytes, relation.rows, seeds.experiment, "relation"
    )
    tuples = _source(stream_identity, relation, stream_ids, stream.tuple_bytes, None, seeds.repetition, "stream")
    entry = cached(
        "relation",
        relation_identity,
        lambda folder: write_relation(
            folder, rows.batches(0), rows.shape, relation.keys == "text", relation.page_bytes
        ),
    )
    matches = (1 - stream.absent) * relation.rows / domain
    return Built(Relation.stored(entry.folder, entry.facts), rows, tuples, matches, stream_identity[:2])


def miniature(hashed: bool) -> Built:
    """A few hundred rows, to rehearse on."""
    relation = RelationSettings(rows=300, keys="text" if hashed else "sparse")
    return generate(Workload(relation=relation, stream=StreamSettings(absent=0.5)), Seeds(0, 0))


def _source(
    identity: object, relation: RelationSettings, ids: Ids, row_bytes: int, rows: int | None, seed: int, side: str
) -> Source:
    text = relation.keys == "text"
    width = row_bytes - KEY_BYTES + text * (1 + TEXT_BYTES)
    step = max(1, min(BATCH_ROWS, BATCH_BYTES // row_bytes))
    payload_seed = derive_seed(seed, side)

    def batches(start: int) -> Iterator[Rows]:
        for first in itertools.count(start, step) if rows is None else range(start, rows, step):
            count = step if rows is None else min(step, rows - first)
            chosen, absent = ids(first, count)
            keys = (
                chosen + absent * max(relation.distinct_keys, 1)
                if relation.keys == "dense"
                else _sparse(chosen, absent)
            )
            data = _fill(payload_seed, first, keys, width, text)
            payloads = Spans(data, np.arange(count) * width, np.full(count, width))
            yield Rows(hash_full_keys(payloads) if text else keys, payloads)

    def columns(rows: Rows) -> dict[str, pa.Array]:
        data, starts, lengths = rows.payloads
        skip = text * (1 + TEXT_BYTES)
        payload = {f"{side}_payload": Spans(data, starts + skip, np.maximum(lengths - skip, -1)).to_arrow()}
        if side == "relation":
            return payload
        return {
            "key": full_keys(rows.payloads).to_arrow().cast(pa.string()) if text else rows.to_arrow()["key"]
        } | payload

    return Source(identity, Shape.fixed(1 if rows is None else rows, width), batches, columns)


@kernel
def _sparse(ids: np.ndarray, absent: np.ndarray) -> np.ndarray:
    """Keys in the order of their ids. Present keys are even; absent ones are odd, and lie between them."""
    keys = np.empty(len(ids), np.int64)
    for i in range(len(ids)):
        jitter = np.int64(random_word(absent[i], ids[i]) >> np.uint64(65 - GAP_BITS))
        keys[i] = (ids[i] << GAP_BITS) + 2 * jitter + absent[i]
    return keys


@kernel
def _fill(seed: int, first: int, keys: np.ndarray, width: int, text: bool) -> np.ndarray:
    data = np.empty(len(keys) * width + 8, np.uint8)  # a row's last word may spill into the next row
    words = (width + 7) // 8
    for i in range(len(keys)):
        start = at = i * width
        if text:
            data[at] = TEXT_BYTES
            for digit in range(TEXT_BYTES):
                data[at + TEXT_BYTES - digit] = ord("a") + ((keys[i] >> (4 * digit)) & 15)
            at += 1 + TEXT_BYTES
        for word, position in enumerate(range(at, start + width, 8)):
            store_int64(data, position, np.int64(random_word(seed, (first + i) * words + word)))
        if start + width - at >= 8:
            store_int64(data, start + width - 8, first + i)
    return data
