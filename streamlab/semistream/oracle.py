"""The right answer, from DuckDB.

It joins the sources' rows, not the paged file, and hashed rows by their full keys. For each block of the stream it
keeps a digest, so a run that was cut off at any block can be checked; at the stream's head, each tuple is a block.
Blocks are computed a segment at a time, as needed. For them a payload goes through DuckDB as its 64-bit hash, which
is all that a digest takes from it.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamlab.data.arrays import numbers
from streamlab.data.engine import connect, stream_of
from streamlab.folders import cache_folder
from streamlab.harness.cache import cached
from streamlab.harness.digest import Digest, as_words, row_hashes
from streamlab.kernels.spans import Spans
from streamlab.semistream.join import Joined
from streamlab.semistream.metered import BLOCK_ROWS, HEAD_ROWS
from streamlab.semistream.workload import Built, slice_of
from streamlab.storage.rows import NULL_KEY, Rows, full_keys

FIRST_SEGMENT_ROWS = 1 << 20
LONGEST_SEGMENT_ROWS = 1 << 22
MEMORY_LIMIT = "3GB"


def expected(workload: Built, left: bool, rows: int, stream_rows: int | None) -> Digest:
    """The digest of the output for the first `rows` tuples: some of the head, whole blocks, or all `stream_rows`."""
    digest, block = Digest(), 1 if rows <= HEAD_ROWS else BLOCK_ROWS
    with _Oracle(workload, left, _hashed_payloads) as oracle:
        first = 0
        while first < rows:
            stop = HEAD_ROWS if block == 1 else first + min(max(first, FIRST_SEGMENT_ROWS), LONGEST_SEGMENT_ROWS)
            stop = stop if stream_rows is None else min(stop, stream_rows)
            counts, totals = oracle.block_digests(first, stop, block)[:, : -(-(rows - first) // block)]
            digest = Digest(digest.rows + int(counts.sum()), (digest.total + int(totals.sum())) % 2**64)
            first = stop
    return digest


def right_batches(workload: Built, left: bool, rows: int) -> Iterator[Joined]:
    with _Oracle(workload, left, Rows.to_arrow) as oracle:
        for batch in oracle.join(0, rows):
            yield Joined(Rows.from_arrow(batch["key"], batch["payload"]), Spans.from_arrow(batch["matched"]))


def _hashed_payloads(rows: Rows) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([numbers(rows.keys), numbers(as_words(rows.payloads))], ["key", "payload"])


class _Oracle(ExitStack):
    def __init__(self, workload: Built, left: bool, to_arrow: Callable[[Rows], pa.RecordBatch]) -> None:
        super().__init__()
        self._workload, self._left, self._to_arrow = workload, left, to_arrow
        self._connection: Any = None

    def block_digests(self, first: int, stop: int, block: int) -> np.ndarray:
        def build(folder: Path) -> None:
            counts, totals = digests = np.zeros((2, -(-(stop - first) // block)), np.uint64)
            for batch in self.join(first, stop):
                blocks = np.from_dlpack(batch["number"]).astype(np.intp) // block
                np.add.at(totals, blocks, row_hashes(batch.columns[1:]))
                np.add.at(counts, blocks, np.uint64(1))
            np.save(folder / "digests.npy", digests)

        sources = self._workload.relation_source.identity, self._workload.stream_source.identity
        recipe = [self._workload.relation.file.parent.name, sources, self._left, first, stop, block]
        return np.load(cached("answer", recipe, build).folder / "digests.npy")

    def join(self, first: int, stop: int) -> Iterator[pa.RecordBatch]:
        if self._connection is None:
            self._connection = self.enter_context(connect(cache_folder(), MEMORY_LIMIT))
            self._load("relation", self._workload.relation_source.batches(0))
        self._load("stream", slice_of(self._workload.stream_source, first, stop))
        mean_bytes = self._workload.relation_source.shape.mean + self._workload.stream_source.shape.mean
        yield from self._connection.sql(
            "SELECT stream.number, stream.key, stream.payload, relation.payload AS matched "
            f"FROM stream {'LEFT' if self._left else 'INNER'} JOIN relation USING (compared)"
        ).to_arrow_reader(max(1, int(16e6 / (mean_bytes + 100))))

    def _load(self, table: str, batches: Iterable[Rows]) -> None:
        hashed = self._workload.relation.form.hashed
        count = 0

        def numbered(rows: Rows) -> pa.RecordBatch:
            nonlocal count
            batch = self._to_arrow(rows).append_column("number", numbers(np.arange(count, count := count + rows.size)))
            return batch.append_column("full_key", full_keys(rows.payloads).to_arrow()) if hashed else batch

        self._connection.register("arriving", stream_of(numbered(Rows.concatenate([])).schema, map(numbered, batches)))
        compared = "full_key" if hashed else f"nullif(key, {NULL_KEY})"
        self._connection.execute(
            f"CREATE OR REPLACE TABLE {table} AS SELECT number, key, payload, {compared} AS compared FROM arriving"
        )
