"""The right answer: DuckDB joins each tuple with the rows that were there after the last commit before it.

It joins keys and gives ids, and the records are then taken from the heap. No paged file and no view is involved.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from streamlab.data.arrays import numbers
from streamlab.data.engine import connect
from streamlab.folders import cache_folder
from streamlab.harness.cache import cached
from streamlab.harness.digest import Digest
from streamlab.kernels.spans import Spans
from streamlab.semistream.workload import slice_of
from streamlab.storage.rows import Rows
from streamlab.streamview import runs
from streamlab.streamview.query import STREAM
from streamlab.streamview.workload import Built

SEGMENT_ROWS = 1 << 20


def expected(workload: Built) -> Digest:
    def solve(_: Path) -> list[int]:
        digest = Digest()
        for records in right_batches(workload):
            digest.add(records)
        return [digest.rows, digest.total]

    return Digest(
        *cached("answer", [workload.history.folder.name, workload.stream.identity, workload.rows], solve).facts
    )


def right_batches(workload: Built) -> Iterator[list[Spans]]:
    history, ids, joins = workload.history, [], []
    with connect(cache_folder()) as connection:
        for at, (link, versions) in enumerate(zip(workload.links, history.versions, strict=True)):
            names = ["born", "died", "id", "key", *(f"ref{slot}" for slot in range(len(link.refs)))]
            connection.register(f"r{at}", pa.Table.from_arrays(list(map(numbers, versions)), names))
            ref = "stream.key" if link.parent == STREAM else f"r{link.parent}.ref{link.slot}"
            joins.append(f"JOIN r{at} ON r{at}.key = {ref} AND r{at}.born <= commits AND commits < r{at}.died")
            ids.append(f"r{at}.id")
        for first in range(0, workload.rows, SEGMENT_ROWS):
            tuples = Rows.concatenate(list(slice_of(workload.stream, first, min(first + SEGMENT_ROWS, workload.rows))))
            places = np.arange(tuples.size)
            commits = (first + places) * (history.transactions + 1) // workload.rows
            columns = list(map(numbers, (places, tuples.keys, commits)))
            connection.register("stream", pa.Table.from_arrays(columns, ["place", "key", "commits"]))
            for batch in connection.sql(
                f"SELECT place, {', '.join(ids)} FROM stream {' '.join(joins)}"
            ).to_arrow_reader():
                place, *found = map(np.from_dlpack, batch.columns)
                yield [tuples.payloads.take(place), *(runs.at_addresses(history.heap, each) for each in found)]
