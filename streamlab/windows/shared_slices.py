"""Shared slices: each row is aggregated once, into a slice that all queries read.

On slicing, see Traub, Grulich and others, "Efficient Window Aggregation with General Stream Slicing". The stream is cut
at the edges of all windows, and slices are combined along links that each answer shortens (`streamlab.windows.queues`).

Time windows with the same keys share their slices, and so do count windows. A session or a frame has slices of its own:
the sessions, timestamps or rows of each key.

Memory: a partial aggregate for each key and slice with a row, back to the start of the oldest open window.
Cost: constant for a row, whatever the queries; constant amortized for a result of one query, and at worst logarithmic
with many. Count distinct keeps each open window's values, and is logarithmic.
Departure: each key has its own queue of slices, so that a rare key costs nothing in the slices that lack it.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from streamlab.windowing.reorder import Rows
from streamlab.windows.algorithm import Job, WindowAlgorithm
from streamlab.windows.frames import Frames
from streamlab.windows.queries import Result
from streamlab.windows.sessions import Sessions
from streamlab.windows.slices import Slices


class SharedSlices(WindowAlgorithm):
    by_arrival = False
    """Whether a row is final as it arrives, as if its timestamp were complete."""

    def start(self, job: Job) -> None:
        self._stages: list[Slices | Sessions | Frames] = []
        sharing = defaultdict(list)
        for number, query in enumerate(job.queries):
            if query.kind in ("time", "count"):
                sharing[query.kind, query.keys].append(number)
            elif query.kind == "session":
                self._stages.append(Sessions(job, number))
            else:
                self._stages.append(Frames(job, number, self.by_arrival))
        self._stages += [Slices(job, numbers, self.by_arrival) for numbers in sharing.values()]
        # Time windows and sessions close by the watermark alone, so their rows need not be held as well.
        self.waits = not self.by_arrival and any(query.kind not in ("time", "session") for query in job.queries)

    def push(self, rows: Rows, watermark: int) -> Iterator[Result]:
        for stage in self._stages:
            times, low = rows[0], 0
            while low + 2 * (step := stage.queues.piece_rows) <= len(times):
                high = int(times.searchsorted(times[low + step], "right"))
                if high == len(times):
                    break
                yield from stage.push([column[low:high] for column in rows], int(times[high]))
                low = high
            yield from stage.push([column[low:] for column in rows], watermark)

    def words(self, column: int) -> list[np.ndarray]:
        return [words for stage in self._stages for words in stage.words(column)]
