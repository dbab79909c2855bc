"""Fresh memory, whose first touch is much of a join's time.

In small pages it costs twelve times as much as in huge ones, which numpy takes only for the middle of a large array.

A virtual machine may hand its free pages back to its host, and touching them then costs fifty times as much. That
would fall on whichever trial needs more memory than the one before it, and so mostly on the algorithms that copy most.
"""

import math
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import psutil

from streamlab.harness.meters import HUGE_PAGE_BYTES, Budget, Meter
from streamlab.harness.provenance import environment

SPARE = 1.5
"""Times the tables' size: about what merging every row takes."""
SMALL_BYTES = HUGE_PAGE_BYTES // 8
MARGIN, MOST_MARGIN_BYTES = 10, 1e9
"""The pages that are handed out next are not exactly those freed last, so a margin is touched as well."""


def zeros(budget: Budget, *shape: int, dtype: Any = np.int64) -> np.ndarray:
    """A counted array. Unless it is small, it takes whole huge pages, and they all count."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < SMALL_BYTES:
        return budget.counted(np.zeros(shape, dtype))
    return budget.buffer(size + -size % HUGE_PAGE_BYTES)[:size].view(dtype).reshape(shape)


def room(*shape: int) -> np.ndarray:
    """An array for a result of unknown length. It takes memory only as it is `written`, and is not counted before."""
    return zeros(Budget(), *shape)


def written(budget: Budget, array: np.ndarray, count: int) -> np.ndarray:
    """The first rows of a `room`, counted with all of the last huge page that they reach."""
    part = array[:count]
    size = part.nbytes + (-part.nbytes % HUGE_PAGE_BYTES if array.nbytes >= SMALL_BYTES else 0)
    budget.reserve(size)
    weakref.finalize(part, budget.release, size)
    return part


def warm_memory(meter: Meter, table_bytes: int, nodes: int = 1) -> None:
    """Touch memory and free it, just before any algorithm's or engine's clock starts. So may the other `nodes`."""
    with meter.paused():
        wanted = SPARE * table_bytes + min(MARGIN * table_bytes, MOST_MARGIN_BYTES)
        size, threads = min(wanted, psutil.virtual_memory().available / (2 * nodes)), environment()["cores"]
        with ThreadPoolExecutor(threads) as pool:  # this can take longer than all the rest of a trial
            list(pool.map(lambda part: part[::4096].fill(0), np.array_split(np.empty(int(size), np.uint8), threads)))
