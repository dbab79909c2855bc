"""What an algorithm sees of the node that it runs on, and the counters that the harness keeps there."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamlab.deltajoin.query import Query
from streamlab.deltajoin.shard import Shard
from streamlab.deltajoin.workload import Loader
from streamlab.harness.digest import Digest
from streamlab.harness.meters import Budget

T = TypeVar("T")
Message = list[np.ndarray]
"""An empty one is not sent."""
Steps = Generator[list[Message], list[Message], T]
"""Yields a message for each node, and is given the message of each node. All nodes must yield equally often."""


class Tally(NamedTuple):
    digest: Digest
    rows_in: int
    rows_merged: int
    touched_bytes: int
    load: int
    state_bytes: int
    kept: list[list[Any]]


class Node:
    """A Dask worker or, where there is only one node, a thread of it."""

    def __init__(self, query: Query, loaders: Sequence[Loader], index: int, count: int, seed: int, keep: bool) -> None:
        self.query, self.index, self.count = query, index, count
        self.random = np.random.default_rng([seed, index])
        self.budget = Budget()
        self.shards = [Shard(query, side, load(), self.budget) for side, load in zip(query.sides, loaders, strict=True)]
        self.rows_joined = 0
        """An algorithm adds the rows, or keys, that enter its join on this node."""
        self._digest = Digest()
        self._kept: list[list[Any]] | None = [] if keep else None

    def emit(self, keys: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
        """Put out joined rows: their key, and each side's payload with a line for each column. These may be reused."""
        self._digest.add(self.query.columns(keys, [left, right]))
        if self._kept is not None:
            self._kept.append(self.query.columns(keys.copy(), [left.copy(), right.copy()]))

    def agree(self, message: Message, decide: Callable[[list[Message]], Message]) -> Steps[Message]:
        """What `decide` makes of all nodes' messages. Over two nodes, the first decides and tells the others."""
        if self.count <= 2:
            return decide((yield [message] * self.count))
        inbox = yield [message, *([] for _ in range(1, self.count))]
        return (yield [decide(inbox) if self.index == 0 else []] * self.count)[0]

    def tally(self) -> Tally:
        shards = self.shards
        return Tally(
            self._digest,
            sum(shard.rows_in for shard in shards),
            sum(shard.rows_merged for shard in shards),
            sum(shard.touched_bytes for shard in shards),
            self.rows_joined + self._digest.rows,
            self.budget.peak_bytes,
            self._kept or [],
        )


def advance(steps: Steps[None], inbox: list[Message] | None, count: int) -> list[Message] | None:
    """Run a node up to its next exchange. Gives its messages, or None once it has finished."""
    try:
        outbox = next(steps) if inbox is None else steps.send(inbox)
    except StopIteration:
        return None
    if len(outbox) != count or not all(isinstance(part, np.ndarray) for message in outbox for part in message):
        raise TypeError(f"an algorithm must yield a list of numpy arrays for each of the {count} nodes")
    return outbox


def all_finished(outboxes: Sequence[Any]) -> bool:
    finished = {outbox is None for outbox in outboxes}
    if len(finished) > 1:
        raise RuntimeError("some nodes finished while others still had an exchange; all must yield equally often")
    return finished.pop()
