"""A built workload: the query, and a way to load any part of its tables. `generated` and `loaded` make them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from operator import call
from typing import Any, NamedTuple

from streamlab.deltajoin.query import Query
from streamlab.deltajoin.tables import Piece

Loader = Callable[[], Piece]
"""It can be sent to a worker, and needs no file there."""


class Built(NamedTuple):
    query: Query
    loaders: Callable[[int, int], list[Loader]]
    """For part i of n, the loader of each table. The parts have equal shares of each baseline."""
    recipe: Any

    def whole(self) -> list[Piece]:
        with ThreadPoolExecutor() as pool:
            return list(pool.map(call, self.loaders(0, 1)))
