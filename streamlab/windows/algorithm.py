"""What an algorithm of the `windows` family implements."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlab.harness.contracts import Algorithm
from streamlab.harness.fields import Model, Positive
from streamlab.harness.meters import Budget
from streamlab.kernels.texts import Texts
from streamlab.windowing.reorder import Rows
from streamlab.windows.queries import Layout, Query, Result


class Arrival(NamedTuple):
    """What a peer must sort out on the clock. It is told what it may leave out."""

    log: bool = False
    """The records are those of `streamlab.windows.commits`."""
    reuses_ids: bool = False
    """Some transaction has the id of an earlier one."""
    disorder: int = 0
    """No event is further behind an earlier one."""
    lateness: int = 0

    @property
    def has_late_rows(self) -> bool:
        return self.disorder > self.lateness

    @property
    def needs_numbers(self) -> bool:
        """Whether the order of the records matters. If so, a last column `arrival` numbers them."""
        return self.reuses_ids or self.has_late_rows


class Job(NamedTuple):
    layout: Layout
    queries: Sequence[Query]
    texts: Texts
    """The dictionary of the text columns."""
    budget: Budget
    arrival: Arrival = Arrival()
    """For a peer that `sorts_out`."""


class Limited(Model):
    most_events: Positive | None = None
    """Skip longer streams, so that one study can run a slow algorithm on its short inputs alone."""


class WindowAlgorithm(Algorithm):
    """It is given committed rows in time order. Transactions and late rows are dealt with before it."""

    waits = True
    """Whether a timestamp is held back until it is complete. `start` may change this."""

    def start(self, job: Job) -> None:
        """Get ready, or raise `Skip`."""
        self.job = job

    def push(self, rows: Rows, watermark: int) -> Iterable[Result]:
        """Take rows, perhaps none, and give the results that are now final: no row before `watermark` is to come.

        The last call has the watermark `streamlab.windowing.grid.END`.
        """
        raise NotImplementedError

    def words(self, column: int) -> Iterable[np.ndarray] | None:
        """All the words of a text column that it still needs, so that other texts can be forgotten; None keeps all."""
        return None

    def close(self) -> None:
        """Let go of any connection."""


class Peer(WindowAlgorithm):
    """An outside engine. It gets its whole input before the clock starts."""

    peer = True
    sorts_out = False
    """Whether it takes the records as they arrive. If not, it gets the committed rows that are on time, in order."""
    note = "peers get the whole input at once, and may use every core"

    def load(self, events: pa.Table) -> None:
        """The columns are c0, c1 and so on; c0 is the time, as integers."""
        raise NotImplementedError

    def formulations(self) -> list[Model]:
        """The options worth trying on what was loaded. The fastest is kept."""
        return [self.options]

    def answer(self) -> Iterable[Result]:
        raise NotImplementedError
