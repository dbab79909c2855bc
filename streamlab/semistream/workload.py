"""A built workload: the relation on disk, and the sources of both sides' rows."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import pyarrow as pa

from streamlab.storage.relation import Relation
from streamlab.storage.rows import Rows, Shape

BATCH_ROWS = 65536
BATCH_BYTES = 8 << 20


class Source(NamedTuple):
    """Rows that can be read again and again, in bounded memory."""

    identity: object
    """Plain data that is equal only for equal rows."""
    shape: Shape
    """Of an endless source, the shape of one row."""
    batches: Callable[[int], Iterator[Rows]]
    """From a row number on. No batch is empty."""
    columns: Callable[[Rows], dict[str, pa.Array]]
    """Rows as the user knows them. A NULL payload gives NULLs."""


class Built(NamedTuple):
    relation: Relation
    relation_source: Source
    stream_source: Source
    matches_per_tuple: float
    """As far as is known without joining."""
    distribution: object = None
    """Plain data that is equal for streams that differ only in their seed; None for a file."""


def slice_of(source: Source, first: int, stop: int | None) -> Iterator[Rows]:
    """Rows `first` to `stop`, or to the source's end."""
    if stop is not None and first >= stop:
        return
    for rows in source.batches(first):
        if stop is not None and first + rows.size >= stop:
            yield rows.take(slice(stop - first))
            return
        first += rows.size
        yield rows
