"""What the peers share: micro-batches of the stream, and the calibration of their size.

An engine is given a batch's keys alone, and answers with positions in the batch and the relation's payloads. The
tuples' own payloads never pass through it. Hashed keys are confirmed, and a left join is padded, here.
"""

import dataclasses
import math
import multiprocessing
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import ClassVar, NamedTuple, cast

import numpy as np

from streamlab.harness.cache import Entry
from streamlab.harness.contracts import Skip
from streamlab.harness.fields import Model, Positive
from streamlab.harness.meters import Meter
from streamlab.kernels.spans import Spans, copy_spans
from streamlab.semistream.driver import drive
from streamlab.semistream.generated import miniature
from streamlab.semistream.join import OUTPUT_ROWS, Job, Join, Joined, Problem
from streamlab.semistream.metered import MeteredStream
from streamlab.semistream.stream import Stream
from streamlab.storage.clustered import SORT_BYTES
from streamlab.storage.devices import MODELS, warm
from streamlab.storage.rows import NULL_KEY, VARIABLE, Rows, Shape, same_full_keys
from streamlab.storage.sorter import Sorter

Matcher = Callable[[np.ndarray], Iterator[tuple[np.ndarray, Spans]]]
"""From keys to pairs of their positions and the payloads that they match."""

LEAST_BATCH_ROWS = 1 << 12
MOST_BATCH_ROWS = 1 << 22
CALIBRATION_SECONDS = 0.05


class PeerOptions(Model):
    batch_rows: Positive | None = None
    """The tuples of a micro-batch. Left out, sizes up to 4 million are timed, and the fastest is taken."""


class HeldOptions(PeerOptions):
    held: bool = True
    """Keep the process's growth within the memory. If false, it takes all that it likes."""


class Stored(NamedTuple):
    file: Path
    seconds: float


class BatchedPeer(Join):
    peer = True
    Options: ClassVar[type[PeerOptions]] = PeerOptions
    options: PeerOptions
    engine: ClassVar[str]

    @property
    def held(self) -> bool:
        return isinstance(self.options, HeldOptions) and self.options.held

    @abstractmethod
    def store(self, problem: Problem) -> Entry:
        """The relation in the engine's own layout, as a file named `relation`."""

    @abstractmethod
    def open(self, file: Path, problem: Problem) -> AbstractContextManager[Matcher]: ...

    def prepare(self, problem: Problem) -> Stored:
        folder, _, seconds = self.store(problem)
        warm(folder / "relation")
        return Stored(folder / "relation", seconds)

    def tune(self, problem: Problem) -> PeerOptions:
        """Batches grow until the memory is exceeded, or the rate has clearly passed its peak."""
        if self.options.batch_rows:
            return self.options
        most = min(MOST_BATCH_ROWS, 4 * problem.relation.rows)
        size = max(LEAST_BATCH_ROWS, problem.budget_bytes // 1024)
        best, best_rate = self.options.model_copy(update={"batch_rows": size}), 0.0
        while size <= most:
            options = self.options.model_copy(update={"batch_rows": size})
            rate, rss_bytes = (_apart if self.held else _try)(type(self)(options), problem)
            if (self.held and rss_bytes > problem.budget_bytes) or rate <= 0.7 * best_rate:
                break
            if rate > best_rate:
                best, best_rate = options, rate
            size = math.ceil(1.25 * size) if self.held else min(2 * size, max(most, size + 1))
        return best

    def join(self, job: Job) -> Iterator[Joined]:
        if job.device.name in MODELS:
            raise Skip(f"{self.engine} does its own reads, so it cannot use a modelled device")
        problem, stream = job.problem, job.stream
        job.notes.append("reads from a warm page cache, uncounted")
        batch = _Batch(self.options.batch_rows or LEAST_BATCH_ROWS, problem.tuples)
        with self.open(job.prepared.file, problem) as match:
            while not stream.ended:
                keys = batch.fill(stream)
                matched = np.zeros(len(keys) * problem.left, np.bool_)
                for positions, payloads in _in_cache_sized_parts(match(keys)) if len(keys) else ():
                    tuples = batch.take(positions)
                    if problem.relation.form.hashed:
                        same = same_full_keys(tuples.payloads, payloads)
                        positions, tuples, payloads = positions[same], tuples.take(same), payloads.take(same)
                    if problem.left:
                        matched[positions] = True
                    yield Joined(tuples, payloads)
                if problem.left:
                    yield Joined.padded(batch.take(np.flatnonzero(~matched)))
                stream.retire(len(keys))


def _try(peer: BatchedPeer, problem: Problem, rows: int | None = None) -> tuple[float, int]:
    """The rate of a short run, and the process's growth."""
    source, meter = problem.workload.stream_source, Meter()
    run = drive(peer, problem, "cached", meter, lambda _: MeteredStream(source, meter, rows, CALIBRATION_SECONDS))
    return run.steady_rate or run.rows_in / meter.seconds, meter.rss_bytes


def _apart(peer: BatchedPeer, problem: Problem) -> tuple[float, int]:
    """The same in a copy of this process, since memory that an engine keeps from one run would hide the next one's."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def measure() -> None:
        small = dataclasses.replace(problem, workload=miniature(problem.relation.form.hashed))
        with suppress(Exception):  # usually the engine's own memory limit; any other fault shows again in the trial
            _try(peer, small, 64)  # as before a trial, so that the engine's code does not count as growth
            sender.send(_try(peer, problem))

    child = context.Process(target=measure)
    child.start()
    sender.close()
    with receiver:
        try:
            return cast(tuple[float, int], receiver.recv())
        except EOFError:  # the engine gave up on this batch
            return 0.0, 0
        finally:
            child.join()


def rows_in_key_order(problem: Problem, folder: Path) -> Iterator[Rows]:
    """The relation's rows that can match, in full."""
    batches = (rows.take(rows.keys != NULL_KEY) for rows in problem.workload.relation_source.batches(0))
    if problem.relation.ordered:
        yield from batches
        return
    with Sorter(folder, SORT_BYTES) as sorter:
        for rows in batches:
            sorter.add(rows)
        yield from sorter.batches()


def _in_cache_sized_parts(pairs: Iterator[tuple[np.ndarray, Spans]]) -> Iterator[tuple[np.ndarray, Spans]]:
    for positions, payloads in pairs:
        for first in range(0, len(positions), 4 * OUTPUT_ROWS):
            part = slice(first, first + 4 * OUTPUT_ROWS)
            yield positions[part].astype(np.int64), payloads.take(part)


class _Batch:
    """Tuples of one width take no more than their own bytes."""

    def __init__(self, capacity: int, shape: Shape) -> None:
        self._width = shape.width
        self._keys = np.empty(capacity, np.int64)
        self._offsets = np.zeros(capacity + 1 if shape.width == VARIABLE else 0, np.int64)
        self._data = np.empty(math.ceil(capacity * shape.mean) + shape.longest, np.uint8)

    def fill(self, stream: Stream) -> np.ndarray:
        """Take as many tuples as have come and fit, and give their keys."""
        count = used = 0
        while (rows := stream.peek(min(len(self._keys) - count, 4 * OUTPUT_ROWS))).size:
            ends = used + np.cumsum(rows.payloads.lengths)
            if not (size := int(ends.searchsorted(len(self._data), "right"))):
                break
            rows, ends = rows.take(slice(size)), ends[:size]
            copy_spans(rows.payloads, self._data, ends - rows.payloads.lengths)
            self._keys[count : count + size] = rows.keys
            if self._width == VARIABLE:
                self._offsets[count + 1 : count + size + 1] = ends
            stream.advance(size)
            count, used = count + size, int(ends[-1])
        return self._keys[:count]

    def take(self, positions: np.ndarray) -> Rows:
        if self._width == VARIABLE:
            starts = self._offsets[positions]
            return Rows(self._keys[positions], Spans(self._data, starts, self._offsets[positions + 1] - starts))
        lengths = np.full(len(positions), self._width)
        return Rows(self._keys.take(positions), Spans(self._data, positions * self._width, lengths))
