"""`rangemesh` on Arrow batches as they arrive, outside any experiment.

Three threads work in a line: one reads and encodes the stream, one joins, and the caller's decodes. The algorithm is
sized from the stream's first batch. If a later one has other types or a far longer row, the waiting tuples are served
and the algorithm starts afresh.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlab.data.arrays import slices
from streamlab.data.feed import Feed
from streamlab.errors import UserError
from streamlab.harness.meters import Meter
from streamlab.kernels.spans import Spans
from streamlab.semistream.driver import joined_batches
from streamlab.semistream.join import Job, Join, Output, Problem
from streamlab.semistream.rangemesh import RangeMesh
from streamlab.semistream.sides import Keyed
from streamlab.semistream.stream import Stream
from streamlab.semistream.workload import Built, Source
from streamlab.storage import records
from streamlab.storage.calibration import measure_reads
from streamlab.storage.devices import open_device
from streamlab.storage.relation import LongRows, Relation
from streamlab.storage.rows import Rows, Shape
from streamlab.units import format_bytes

READ_BYTES = 1 << 20
BATCH_BYTES = 1 << 20
GATHER_SECONDS = 0.05
"""How long output may wait for more, to make a batch of a useful size."""
FEWEST_WAITING = 1 << 18


class _Tuples(NamedTuple):
    rows: Rows
    types: list[pa.DataType]
    longest: int


class _Matches(NamedTuple):
    stream: Spans
    relation: Spans
    stream_types: list[pa.DataType]


class _Arrivals(Stream):
    """A feed's tuples. It ends before the first batch that is unlike `first`."""

    def __init__(self, feed: Feed[_Tuples], first: _Tuples, longest: int, most_waiting: int, live: bool) -> None:
        super().__init__()
        self._ended = False
        self.unlike: _Tuples | None = None
        self._feed, self._types, self._longest, self._limit, self._live = feed, first.types, longest, most_waiting, live
        self._rows, self._position = first.rows, 0

    @property
    def ended(self) -> bool:
        return self._ended

    def peek(self, count: int) -> Rows:
        if self._position == self._rows.size and not self.ended:
            batch = self._feed.take(0 if self._live and self.waiting else None)
            if batch and batch.types == self._types and batch.longest <= self._longest:
                self._rows, self._position = batch.rows, 0
            else:
                self.unlike, self._ended = batch, bool(batch) or self._feed.ended
        return self._rows.take(slice(self._position, self._position + min(count, self._limit - self.waiting)))

    def _move_on(self, count: int) -> None:
        self._position += count


class LiveJoin:
    def __init__(self, relation: Relation, types: Sequence[pa.DataType], left: bool, memory_bytes: int) -> None:
        self._relation, self._types, self._left, self._memory_bytes = relation, types, left, memory_bytes

    def run(self, batches: Iterable[Keyed], live: bool) -> Iterator[list[pa.Array]]:
        """The stream's columns and the relation's, batch by batch. Unless `live`, a late batch is waited for."""
        hashed = self._relation.form.hashed
        with Feed(self._encoded(batches), 2) as tuples, Feed(self._matches(tuples, live), 8) as matches:
            for group in _gathered(matches):
                stream = _concatenated([part.stream for part in group])
                relation = _concatenated([part.relation for part in group])
                types = group[0].stream_types
                yield records.decode(stream, types, hashed) + records.decode(relation, self._types, hashed)

    def _encoded(self, batches: Iterable[Keyed]) -> Iterator[_Tuples]:
        for keys, batch in batches:
            rows = records.encode(keys, batch.columns, self._relation.form.hashed)
            yield _Tuples(rows, batch.schema.types, int(rows.payloads.lengths.max()))

    def _matches(self, tuples: Feed[_Tuples], live: bool) -> Iterator[_Matches]:
        # More waiting tuples than this would save little reading, and on a pipe would take long to come out.
        most_waiting = max(FEWEST_WAITING, self._relation.rows // (16 if live else 2))
        first = tuples.take()
        while first:
            algorithm, problem = self._plan(first)
            stream, meter = _Arrivals(tuples, first, problem.tuples.longest, most_waiting, live), Meter()
            meter.budget.limit_bytes = self._memory_bytes
            with open_device("cached", meter) as device:
                prepared = algorithm.prepare(problem)
                job = Job(problem, stream, device, meter.budget, Output.allocate(), prepared)
                for (_, own), other in joined_batches(algorithm, job):
                    for part in slices(own.lengths + other.lengths + 2, BATCH_BYTES):
                        yield _Matches(own.take(part).packed(), other.take(part).packed(), first.types)
            del job  # its memory goes before the next one's comes
            first = stream.unlike

    def _plan(self, first: _Tuples) -> tuple[Join, Problem]:
        """Every option is set here, so that nothing has to be measured."""
        relation, shape = self._relation, Shape()
        shape.add(first.rows.payloads.lengths)
        shape.shortest, shape.longest = 0, max(shape.longest + 1, min(4 * shape.longest, self._memory_bytes // 32))
        source = Source(None, shape, lambda _: iter([first.rows]), lambda _: {})
        workload, reads = Built(relation, source, source, 1.0), measure_reads("ssd", relation)
        memory_bytes = self._memory_bytes
        while True:
            algorithm = RangeMesh(
                RangeMesh.Options(disk_buffer=str(min(READ_BYTES, memory_bytes // 16)), read_ahead=False)
            )
            budget = memory_bytes - LongRows.buffer_bytes(relation)
            problem = Problem(workload, self._left, budget, reads, lambda _, measure: measure())
            if budget > 0 and algorithm.fits(problem):
                break
            memory_bytes = 2 * memory_bytes + 4096
        if memory_bytes > self._memory_bytes:
            raise UserError(
                f"{format_bytes(self._memory_bytes)} of memory is too little for these rows; "
                f"{format_bytes(memory_bytes, round_up=True)} is enough"
            )
        return algorithm, problem


def _gathered(matches: Feed[_Matches]) -> Iterator[list[_Matches]]:
    following = matches.take()
    while following:
        group, size, deadline = [], 0, time.monotonic() + GATHER_SECONDS
        types = following.stream_types
        while following and following.stream_types == types:
            group.append(following)
            size += len(following.stream.data) + len(following.relation.data) + 32 * len(following.stream.starts)
            seconds = deadline - time.monotonic()
            following = matches.take(seconds) if size < BATCH_BYTES and seconds > 0 else None
        yield group
        following = following or matches.take()


def _concatenated(parts: list[Spans]) -> Spans:
    if len(parts) == 1:
        return parts[0]
    data, _, lengths = map(np.concatenate, zip(*parts, strict=True))
    sizes = np.maximum(lengths, 0)
    return Spans(data, np.cumsum(sizes) - sizes, lengths)
