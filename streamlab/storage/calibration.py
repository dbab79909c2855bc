"""What a read costs on a device, for the algorithms' cost models."""

import mmap
import random
import statistics
import time
from typing import NamedTuple

import numpy as np

from streamlab.harness.meters import HUGE_PAGE_BYTES, Meter
from streamlab.storage.devices import BLOCK_BYTES, MODELS, DeviceName, File, open_device
from streamlab.storage.relation import Relation

SIZES = [BLOCK_BYTES << shift for shift in (0, 2, 4, 5, 6, 7, 8, 9, 10, 12)]
SCAN_READ_BYTES = 1 << 20
MOST_SCANNED_BYTES = 1 << 29
SCANS = 3
ROUNDS = 7
SERIES_READS = 8
MOST_SERIES_BYTES = 8 << 20


class ReadCosts(NamedTuple):
    sizes: list[int]
    seconds: list[float]
    """Of one read of each size, in a sequential scan."""
    small_page_seconds: list[float]
    """The same into memory that is not in huge pages."""
    random_seconds: float
    """Of one page from anywhere."""
    scan_seconds: float
    """Of a bare scan of the relation: in reads of 1 MiB or, on a modelled disk, in one."""

    def sequential(self, size: float, buffer_bytes: int = HUGE_PAGE_BYTES) -> float:
        """The seconds of a read into some part of a `Budget.buffer` of this size."""
        huge, small = (float(np.interp(size, self.sizes, curve)) for curve in (self.seconds, self.small_page_seconds))
        share = buffer_bytes % HUGE_PAGE_BYTES / max(buffer_bytes, 1)
        return (share * small + (1 - share) * huge) * max(1.0, size / self.sizes[-1])


def measure_reads(name: DeviceName, relation: Relation) -> ReadCosts:
    total = relation.pages * relation.page_bytes
    if disk := MODELS.get(name):
        sizes = [0, max(total, SIZES[-1])]
        scan = disk.seconds(total)
        seconds = [disk.seconds(size) for size in sizes]
        return ReadCosts(sizes, seconds, seconds, disk.seconds(relation.page_bytes), scan)
    sizes = sorted({min(size, total) for size in SIZES})
    with open_device(name, meter := Meter()) as device:
        file, huge = device.open(relation.file), meter.budget.buffer(SIZES[-1])
        scanned = range(0, min(total, MOST_SCANNED_BYTES), SCAN_READ_BYTES)
        scans = [sum(_read(file, at, huge[: min(SCAN_READ_BYTES, total - at)]) for at in scanned) for _ in range(SCANS)]
        # A read into small pages takes longer the more scattered they lie, so each series gets new ones. The sizes
        # take turns, so that a passing state of the disk cannot spoil all the series of one.
        rounds = [
            [[_series(file, total, buffer) for buffer in (huge[:size], _small_pages(size))] for size in sizes]
            for _ in range(ROUNDS)
        ]
        anywhere = np.random.default_rng(0).integers(0, relation.pages, 256) * relation.page_bytes
        lookup = statistics.median(_read(file, at, huge[: relation.page_bytes]) for at in anywhere.tolist())
    seconds, small_page_seconds = np.median(rounds, axis=0).T.tolist()
    return ReadCosts(sizes, seconds, small_page_seconds, lookup, statistics.median(scans) * total / scanned.stop)


def as_of_now(costs: ReadCosts, name: DeviceName, relation: Relation) -> ReadCosts:
    """The sequential costs, scaled by a few milliseconds of reads: a shared disk changes its speed within seconds."""
    if name in MODELS:
        return costs
    sizes = [size for size in costs.sizes if size <= SCAN_READ_BYTES]
    with open_device(name, meter := Meter()) as device:
        file, huge = device.open(relation.file), meter.budget.buffer(HUGE_PAGE_BYTES)
        now = [_series(file, relation.pages * relation.page_bytes, huge[:size]) for size in sizes]
    scale = np.interp(costs.sizes, sizes, np.divide(now, costs.seconds[: len(now)]))
    return costs._replace(
        seconds=(scale * costs.seconds).tolist(), small_page_seconds=(scale * costs.small_page_seconds).tolist()
    )


def _small_pages(size: int) -> np.ndarray:
    return np.frombuffer(mmap.mmap(-1, size), np.uint8)


def _series(file: File, total: int, buffer: np.ndarray) -> float:
    """The mean seconds of consecutive reads that each fill the buffer. They start anywhere, to miss any cache."""
    buffer[::BLOCK_BYTES] = 0  # or the first would pay for mapping it
    size = len(buffer)
    count = max(min(total // size, SERIES_READS, MOST_SERIES_BYTES // size), 1)
    first = random.randrange(total // size - count + 1)
    return statistics.mean(_read(file, number * size, buffer) for number in range(first, first + count))


def _read(file: File, offset: int, buffer: np.ndarray) -> float:
    start = time.perf_counter()
    file.read(offset, buffer)
    return time.perf_counter() - start
