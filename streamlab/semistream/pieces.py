"""Visits to key ranges, turned into reads of at most a disk buffer.

Lookups use only the start of a buffer. If the index's bottom level fits in the other half, the blocks that they have
read of it stay there until a long read overwrites them, so that a lookup then costs one read.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamlab.semistream.join import Job, Run
from streamlab.semistream.queues import Queues
from streamlab.storage.clustered import Clustered
from streamlab.storage.devices import BLOCK_BYTES, Wait
from streamlab.storage.rows import KEY_BYTES


class Visit(NamedTuple):
    queue: int
    stretches: list[list[int]]
    """Each is a first page and one past the last. They rise, and hold all the rows that the queue's tuples need."""
    ahead: bool = True
    """Whether to read them ahead, if there is a spare buffer. A lookup takes less time than handing it to a thread."""


class Piece(NamedTuple):
    queue: int
    run: Run
    wait: Wait


class Pieces:
    """With no `buffers`, it reads the whole relation at once, and keeps it."""

    def __init__(self, job: Job, clustered: Clustered, run_pages: int, buffers: int) -> None:
        relation = clustered.relation
        self._file, self._index = job.device.open(relation.file), job.device.open(clustered.index_file)
        self._page_bytes, self._run_pages, self._buffers, self._turn = relation.page_bytes, run_pages, buffers, 0
        self._memory = job.budget.buffer((buffers * run_pages or relation.pages) * relation.page_bytes)
        self._run_bytes, index_bytes = run_pages * relation.page_bytes, _blocks(relation.pages) * BLOCK_BYTES
        self._index_at = self._run_bytes - index_bytes if 2 * index_bytes <= self._run_bytes else 0
        self._kept = [0] * buffers  # by buffer: a bit for each block of the index that lies in it
        if not buffers:
            self._file.read(0, self._memory)

    def of(self, visits: Iterator[Visit | None], queues: Queues) -> Iterator[Piece | None]:
        """Ask for the next only while a buffer is free. Its read has started by the time it is given."""
        for visit in visits:
            if visit is None:
                yield None
                continue
            queue, stretches, ahead = visit
            for first, stop in stretches:
                for page in range(first, stop, self._run_pages):
                    if not queues.is_empty(queue):
                        end = min(page + self._run_pages, stop)
                        pages, wait = self._start(page, end, ahead)
                        yield Piece(queue, Run(pages, page == stretches[0][0], end == stretches[-1][1]), wait)

    def last_keys(self, first: int, stop: int) -> np.ndarray | None:
        """Of these pages, from the index by way of the free buffer; or None if they would not fit it."""
        low, high = first * KEY_BYTES // BLOCK_BYTES, _blocks(stop)
        if not self._buffers or (size := (high - low) * BLOCK_BYTES) > self._run_bytes:
            return None
        buffer = self._free_buffer(self._index_at and self._index_at + low * BLOCK_BYTES, size)
        if not self._index_at or (wanted := (1 << high) - (1 << low)) & ~self._kept[self._turn]:
            self._index.read(low * BLOCK_BYTES, buffer)
            self._kept[self._turn] |= self._index_at and wanted
        return buffer[first * KEY_BYTES % BLOCK_BYTES :].view(np.int64)[: stop - first]

    def _free_buffer(self, offset: int, size: int) -> np.ndarray:
        start = self._turn * self._run_bytes + offset
        return self._memory[start : start + size]

    def _start(self, first: int, stop: int, ahead: bool) -> tuple[np.ndarray, Wait]:
        offset, size = first * self._page_bytes, (stop - first) * self._page_bytes
        if not self._buffers:
            return self._memory[offset : offset + size], _arrived
        if size > self._index_at:
            self._kept[self._turn] = 0
        pages, self._turn = self._free_buffer(0, size), (self._turn + 1) % self._buffers
        if ahead and self._buffers > 1:
            return pages, self._file.start(offset, pages)
        self._file.read(offset, pages)
        return pages, _arrived


def _blocks(pages: int) -> int:
    """Of the index, which hold the last keys of the first `pages`."""
    return -(-pages * KEY_BYTES // BLOCK_BYTES)


def _arrived() -> None:
    """The wait for pages that are in memory already."""
