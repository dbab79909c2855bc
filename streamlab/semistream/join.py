"""What a semi-stream join is given, and what it gives back. Built-in algorithms and plug-ins extend `Join` alike."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streamlab.harness.contracts import Algorithm
from streamlab.harness.fields import Model
from streamlab.harness.meters import Budget
from streamlab.kernels.jit import inline
from streamlab.kernels.machine import store_int64
from streamlab.kernels.spans import NULL_LENGTH, Spans
from streamlab.semistream.stream import Stream
from streamlab.semistream.workload import Built
from streamlab.storage import pages
from streamlab.storage.calibration import ReadCosts
from streamlab.storage.devices import Device
from streamlab.storage.relation import Relation
from streamlab.storage.rows import Rows, Shape, same_full_keys

OUTPUT_ROWS = 4096
MOST_BUDGET_BYTES = 1 << 44
"""Where a search for the least budget that fits gives up."""


class Joined(NamedTuple):
    """A batch of output: each stream tuple beside a relation row's payload, which is NULL for a padded row.

    Its bytes may stay in the algorithm's own buffers. They are read in full before the algorithm goes on.
    """

    stream: Rows
    relation: Spans

    @classmethod
    def padded(cls, stream: Rows) -> "Joined":
        return cls(
            stream, Spans(np.empty(0, np.uint8), np.zeros(stream.size, np.int64), np.full(stream.size, NULL_LENGTH))
        )


class Output(NamedTuple):
    """The harness's buffer in which a kernel lists a batch of output, with `emit`."""

    keys: np.ndarray
    stream_starts: np.ndarray
    stream_lengths: np.ndarray
    relation_starts: np.ndarray
    relation_lengths: np.ndarray

    @classmethod
    def allocate(cls) -> "Output":
        return cls(*(np.ones(OUTPUT_ROWS + 8 * column, np.int64)[:OUTPUT_ROWS] for column in range(5)))

    def joined(self, count: int, stream_data: np.ndarray, relation_data: np.ndarray) -> Joined:
        """The first `count` rows, whose payloads lie in these two buffers."""
        stream = Spans(stream_data, self.stream_starts[:count], self.stream_lengths[:count])
        relation = Spans(relation_data, self.relation_starts[:count], self.relation_lengths[:count])
        return Joined(Rows(self.keys[:count], stream), relation)


@inline
def emit(output: Output, at: int, key: int, stream: tuple[int, int], relation: tuple[int, int]) -> int:
    """List a row from each payload's start and length. Gives the new count."""
    store_int64(output.keys, 8 * at, key)
    store_int64(output.stream_starts, 8 * at, stream[0])
    store_int64(output.stream_lengths, 8 * at, stream[1])
    store_int64(output.relation_starts, 8 * at, relation[0])
    store_int64(output.relation_lengths, 8 * at, relation[1])
    return at + 1


class Run(NamedTuple):
    """Consecutive pages of the relation, in memory."""

    pages: np.ndarray
    opens: bool
    """Whether no earlier page has a row for the tuples that now meet them."""
    closes: bool
    """Whether no later one has."""


class Front:
    """What stands between the stream and a join: here nothing. `front.FrontCache` is a cache of hot keys."""

    def answer(self) -> Iterable[Joined]:
        """Output for the next tuples, as far as it needs no read. Yield it before each `peek`."""
        return ()

    def learn(self, keys: np.ndarray, run: Run) -> None:
        """Tuples with these keys have waited for these pages."""


@dataclass
class Problem:
    """What is known before the stream starts."""

    workload: Built
    left: bool
    """Whether a tuple with no match comes out, padded."""
    budget_bytes: int
    reads: ReadCosts
    calibrated: Callable[[str, Callable[[], Any]], Any]
    """`calibrated(name, measure)` measures once per experiment."""
    front_seconds: float = 0.0
    """For cost models: the CPU time that a front cache spends for each tuple that it lets through."""
    front_bytes: int = 0
    """The memory that a front cache has, besides `budget_bytes`."""

    @property
    def relation(self) -> Relation:
        return self.workload.relation

    @property
    def tuples(self) -> Shape:
        """The lengths of the stream's payloads."""
        return self.workload.stream_source.shape


@dataclass
class Job:
    """One run."""

    problem: Problem
    stream: Stream
    device: Device
    budget: Budget
    output: Output
    prepared: Any
    """What `Join.prepare` gave."""
    iterations: int = 0
    """Of the algorithm's main loop, if it counts them."""
    notes: list[str] = field(default_factory=list)
    front: Front = field(default_factory=Front)
    run: Run | None = None
    """The pages that a scan gave last, for a front cache to learn from."""

    def scan(self, buffer: np.ndarray) -> Iterator[Rows]:
        """One pass over the relation, a buffer of whole pages at a time. Each batch is valid until the next."""
        relation = self.problem.relation
        file, size = self.device.open(relation.file), relation.pages * relation.page_bytes
        for offset in range(0, size, len(buffer)):
            file.read(offset, buffer[: size - offset])
            self.run = Run(buffer[: size - offset], offset == 0, offset + len(buffer) >= size)
            yield pages.unpack(buffer[: size - offset], relation.form)

    def same_keys(self, one: Rows, other: Rows) -> np.ndarray:
        """Row by row, whether the keys are equal. For text keys, equal 64-bit hashes are not enough."""
        same = one.keys == other.keys
        return same & same_full_keys(one.payloads, other.payloads) if self.problem.relation.form.hashed else same


class Join(Algorithm):
    """Only `join` is required."""

    def fits(self, problem: Problem) -> bool:
        """Whether it can work in the problem's budget. If not, the user is told the least budget that fits."""
        return True

    def tune(self, problem: Problem) -> Model:
        """Its options with every open choice made."""
        return self.options

    def predict(self, problem: Problem) -> float | None:
        """Its service rate by its own cost model, with tuned options."""
        return None

    def prepare(self, problem: Problem) -> Any:
        """A layout of its own, made through `streamlab.harness.cache.cached`, with the `seconds` that took."""
        return None

    def join(self, job: Job) -> Iterator[Joined]:
        """Take the stream to its end, yield the output, and retire every tuple."""
        raise NotImplementedError
