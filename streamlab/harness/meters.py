"""The clock and the memory counters of one trial.

A family's driver uses a `Meter` in this order:

    with meter.paused():     its own buffers and inputs: neither timed nor counted (also allowed while timing)
    with meter.preparing():  the algorithm's loading, sorting and indexing -> prepare_seconds
    with meter.timing():     the run, with the digest of its output -> seconds
        meter.progress(n)    after each batch; costs a reading of the clock

An algorithm sees only the `Budget`.
"""

import mmap
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from streamlab import heap
from streamlab.units import format_bytes

SAMPLE_SECONDS = 0.01
MOST_SAMPLES = 256
HUGE_PAGE_BYTES = 2 << 20


class OverBudget(Exception):
    """An algorithm asked for more memory than it was given."""


class Budget:
    """Counts all that an algorithm keeps. The peak is the trial's `state_bytes`."""

    def __init__(self, limit_bytes: int | None = None) -> None:
        self.limit_bytes = limit_bytes
        self.used_bytes = 0
        self.peak_bytes = 0

    @property
    def free_bytes(self) -> int:
        return (2**62 if self.limit_bytes is None else self.limit_bytes) - self.used_bytes

    def reserve(self, count: int) -> None:
        """Count memory that was not got from `zeros`."""
        if count > self.free_bytes:
            wanted, limit = format_bytes(self.used_bytes + count, round_up=True), format_bytes(self.limit_bytes or 0)
            raise OverBudget(f"the algorithm asked for {wanted} in all, of a budget of {limit}")
        self.used_bytes += count
        self.peak_bytes = max(self.peak_bytes, self.used_bytes)

    def release(self, count: int) -> None:
        self.used_bytes -= count

    def zeros(self, count: int, dtype: Any) -> np.ndarray:
        """An array that is counted for as long as it, or any view of it, lives."""
        size = int(count) * np.dtype(dtype).itemsize
        if size >= HUGE_PAGE_BYTES:
            return self.buffer(size).view(dtype)
        return self.counted(np.zeros(count, dtype))

    def counted(self, array: np.ndarray) -> np.ndarray:
        """The array, which is counted from now on for as long as it lives."""
        self.reserve(array.nbytes)
        weakref.finalize(array, self.release, array.nbytes)
        return array

    def buffer(self, size: int) -> np.ndarray:
        """Counted bytes that start on a page boundary, as direct reads need.

        On Linux each whole 2 MiB is a huge page, which makes both direct reads and random access much cheaper.
        """
        self.reserve(size)
        huge = size - size % HUGE_PAGE_BYTES
        memory = mmap.mmap(-1, size + (HUGE_PAGE_BYTES if huge else 1), flags=mmap.MAP_PRIVATE)
        start = -np.frombuffer(memory, np.uint8).ctypes.data % HUGE_PAGE_BYTES if huge else 0
        with suppress(AttributeError, OSError):
            memory.madvise(mmap.MADV_NOHUGEPAGE)
            memory.madvise(mmap.MADV_HUGEPAGE, start, huge)
        weakref.finalize(memory, self.release, size)
        return np.frombuffer(memory, np.uint8, size, start)


class Clock:
    """Seconds since the start of the timed part, without the pauses, and with any modelled waits."""

    def __init__(self) -> None:
        self.source: Callable[[], float] = time.perf_counter
        self._origin = 0.0

    def now(self) -> float:
        return self.source() - self._origin

    def set(self, seconds: float) -> None:
        self._origin = self.source() - seconds


class Meter:
    def __init__(self) -> None:
        self.clock = Clock()
        self.budget = Budget()
        self.seconds = 0.0
        self.prepare_seconds = 0.0
        self.read_bytes = 0
        self.read_ops = 0
        self.rss_bytes = 0
        self.running = False
        """Whether time is being charged to the algorithm."""
        self.before_pause: list[Callable[[], None]] = []
        """Each finishes some background work, on the clock, so that a pause hides none."""
        self.timeline: list[tuple[float, int, int]] = []
        self._pausing = False
        self._interval = SAMPLE_SECONDS
        self._next_sample = 0.0
        self._process = psutil.Process()
        self._rebase(0)

    @contextmanager
    def preparing(self) -> Iterator[None]:
        with self._charging(0.0):
            yield
            self.prepare_seconds += self.clock.now()

    @contextmanager
    def timing(self) -> Iterator[None]:
        with self._charging(self.seconds):
            yield
            self.seconds = self.clock.now()

    @contextmanager
    def paused(self, *, count_kept: bool = False) -> Iterator[None]:
        """Stop the clock for the driver's own work. What that work keeps or frees is left out of `rss_bytes`.

        With `count_kept`, what it keeps does count, and only its temporary memory is left out.
        """
        if self._pausing:  # or the outer pause's work would be noted as a peak
            yield
            return
        for finish in self.before_pause:
            finish()
        now, running = self.clock.now(), self.running
        self._note_peak()
        growth = self._growth()
        self.running, self._pausing = False, True
        yield
        self.running, self._pausing = running, False
        self._rebase(self._growth() if count_kept else growth)
        self.clock.set(now)

    def progress(self, rows_in: int) -> float:
        """Note that `rows_in` rows have been taken in all, and give the time."""
        now = self.clock.now()
        if now >= self._next_sample:
            if len(self.timeline) == MOST_SAMPLES:
                self.timeline, self._interval = self.timeline[::2], self._interval * 2
            self.timeline.append((now, rows_in, self.budget.used_bytes))
            self.rss_bytes = max(self.rss_bytes, self._process.memory_info().rss - self._baseline)
            self._next_sample = now + self._interval
        return now

    @contextmanager
    def _charging(self, seconds: float) -> Iterator[None]:
        self.running = True
        self.clock.set(seconds)
        yield
        self.running = False
        self._note_peak()

    def _growth(self) -> int:
        heap.trim()
        return self._process.memory_info().rss - self._baseline

    def _rebase(self, growth: int) -> None:
        heap.trim()  # or an algorithm could grow into freed memory unseen
        self._baseline = self._process.memory_info().rss - growth
        try:
            Path("/proc/self/clear_refs").write_text("5")  # resets the kernel's record of the peak
            self._has_peak = True
        except OSError:
            self._has_peak = False

    def _note_peak(self) -> None:
        peak = self._process.memory_info().rss
        if self._has_peak:
            peak = max(peak, 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]))
        self.rss_bytes = max(self.rss_bytes, peak - self._baseline)
