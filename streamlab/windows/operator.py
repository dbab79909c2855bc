"""Window queries over a stream, as an operator to push batches into.

    windows = Windows(layout, queries, lateness=5)
    windows.push(batch)        the results that the batch makes final
    windows.advance(time)      the same, when time has moved on without a row
    windows.peek()             what `finish` would give now; it copies the state, and changes nothing
    windows.finish()           the results of all windows that are still open

Each gives an iterator, which does the work in bounded pieces: use it up before the next call. `table` turns a result
into Arrow, and must be called before the next push. Between calls the operator can be pickled. Its kernels are the
same for every query.

The bag of results depends neither on the order of ties nor on where batches end. Their order within a window may.
"""

import copy
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa

from streamlab.columns.types import INTEGER, TEXT
from streamlab.columns.words import Column, encode
from streamlab.errors import UserError
from streamlab.harness.meters import Budget
from streamlab.kernels.jit import kernel
from streamlab.kernels.spans import arrow_values, valid_mask
from streamlab.kernels.texts import NULL, Texts
from streamlab.windowing.grid import END, MOST_TIME
from streamlab.windowing.reorder import Reorder, Rows
from streamlab.windows.algorithm import Job, WindowAlgorithm
from streamlab.windows.commits import Commits
from streamlab.windows.queries import LATE, Layout, Query, Result
from streamlab.windows.shared_slices import SharedSlices
from streamlab.windows.vocabulary import Vocabulary


class Windows:
    """
    >>> from streamlab.windowing.grid import Grid
    >>> from streamlab.windows.queries import Aggregate
    >>> layout = Layout(["at", "city", "price"], [INTEGER, TEXT, INTEGER])
    >>> windows = Windows(layout, [Query("time", Grid(10, 10), keys=(1,), aggregates=(Aggregate("sum", 2),))])
    >>> batch = pa.record_batch({"at": [1, 4, 12], "city": ["Oslo", "Oslo", "Rome"], "price": [2, 3, 7]})
    >>> [windows.table(result).to_pylist() for result in windows.push(batch)]
    [[{'city': 'Oslo', 'window_start': 0, 'window_end': 10, 'sum(price)': 5}]]
    >>> [windows.table(result).to_pylist() for result in windows.peek()]
    [[{'city': 'Rome', 'window_start': 10, 'window_end': 20, 'sum(price)': 7}]]
    """

    def __init__(
        self,
        layout: Layout,
        queries: Sequence[Query],
        *,
        lateness: int = 0,
        keep_late: bool = False,
        transactions: bool = False,
        texts: Texts | None = None,
        algorithm: WindowAlgorithm | None = None,
        budget: Budget | None = None,
    ) -> None:
        """Late rows are counted in `late_rows`; with `keep_late` they are also results, of the query `LATE`.

        With `transactions`, a batch has two more columns, which `streamlab.windows.commits` describes. `texts` is the
        dictionary of a caller that pushes words. Without it the operator has its own, and forgets unneeded texts.
        """
        self.layout, self.keep_late = layout, keep_late
        self.outputs = {number: query.output(layout) for number, query in enumerate(queries)} | {LATE: layout}
        self._budget = budget or Budget()
        self.texts = Vocabulary(self._budget.zeros) if texts is None else texts
        self._algorithm = algorithm or SharedSlices(None)
        self._algorithm.start(Job(layout, queries, self.texts, self._budget))
        self.commits = Commits() if transactions else None
        self._reorder = Reorder(lateness, whole=self._algorithm.waits)
        self._held_bytes = 0

    @property
    def watermark(self) -> int:
        """All times below it are complete."""
        return self._reorder.watermark

    @property
    def late_rows(self) -> int:
        return self._reorder.late_rows

    def push(self, batch: pa.RecordBatch | Rows) -> Iterator[Result]:
        """Take rows in the columns of the layout, as an Arrow batch, or each as words or an Arrow array."""
        if isinstance(self.texts, Vocabulary) and self.texts.crowded:
            self._forget_texts(self.texts)
        if self.watermark == END:
            raise ValueError("the stream has been finished")
        rows, unchecked = self._words(batch)
        if self.commits:
            rows = self.commits.push(rows)
        parts, late = self._reorder.push(rows)
        if len(rows[0]):  # the least of the others is checked when it is released
            self._check_times(np.append(rows[0][late], [rows[0][0], self.watermark + self._reorder.lateness]))
        results = self._feed(parts)
        first = list(islice(results, 1))
        for array in unchecked:  # only now, when it is in the CPU's cache, but before any result is out
            if _integers(array).min(initial=0) == NULL:
                encode(array, INTEGER, self.texts)
        if self.keep_late and len(late):
            yield Result(LATE, [column[late] for column in rows])
        yield from first
        yield from results

    def advance(self, watermark: int) -> Iterator[Result]:
        yield from self._feed(self._reorder.advance(min(watermark, END)))

    def finish(self) -> Iterator[Result]:
        return self.advance(END)

    def peek(self) -> Iterator[Result]:
        return copy.deepcopy(self, {id(self.texts): self.texts}).finish()

    def table(self, result: Result) -> pa.RecordBatch:
        """A result as Arrow. With several queries, take `result.by_query()` first."""
        names, types = self.outputs[result.query]
        arrays = [Column(words, kind, self.texts).to_arrow() for words, kind in zip(result.columns, types, strict=True)]
        return pa.RecordBatch.from_arrays(arrays, list(names))

    def _words(self, batch: pa.RecordBatch | Rows) -> tuple[Rows, list[pa.Array]]:
        """The batch as words, and its arrays that might yet hold the one integer that is out of range."""
        types, unchecked = [*self.layout.types, *(Commits.TYPES if self.commits else ())], []
        if isinstance(batch, pa.RecordBatch):
            arrays, batch = batch.columns, []
            for column, (array, kind) in enumerate(zip(arrays, types, strict=True)):
                if kind == INTEGER and array.type == kind.arrow:
                    words = _integers(array)
                    batch.append(_with_nulls(words, valid_mask(array)) if array.null_count else words)
                    unchecked += [array] if column else []
                else:
                    batch.append(encode(array, kind, self.texts))
        elif len(batch) == len(types):
            pairs = zip(batch, types, strict=True)
            batch = [each if isinstance(each, np.ndarray) else encode(each, kind, self.texts) for each, kind in pairs]
        if len(batch) != len(types) or len({len(column) for column in batch}) != 1:
            raise ValueError(f"a batch must have {len(types)} columns of one length")
        return [np.ascontiguousarray(column, np.int64) for column in batch], unchecked

    def _check_times(self, times: np.ndarray) -> None:
        if not -MOST_TIME < times.min() <= times.max() < MOST_TIME:
            raise UserError(f"a row's {self.layout.names[0]!r} is missing or beyond 2**62; every row needs a time")

    def _feed(self, parts: list[Rows]) -> Iterator[Result]:
        held = self._reorder.held_bytes + (self.commits.held_bytes if self.commits else 0)
        self._budget.reserve(held - self._held_bytes)
        self._held_bytes = held
        if parts:
            self._check_times(parts[0][0][:1])
        parts = parts or [[np.empty(0, np.int64)] * len(self.layout.types)]
        watermarks = [int(part[0][0]) for part in parts[1:]] + [self.watermark]
        for part, watermark in zip(parts, watermarks, strict=True):
            yield from (result for result in self._algorithm.push(part, watermark) if len(result.columns[0]))

    def _forget_texts(self, vocabulary: Vocabulary) -> None:
        held, needed = self._reorder.held() + (self.commits.held() if self.commits else []), []
        for column in (column for column, kind in enumerate(self.layout.types) if kind == TEXT):
            if (words := self._algorithm.words(column)) is None:
                return
            needed += [*words, *(rows[column] for rows in held)]
        vocabulary.retain(np.concatenate([np.empty(0, np.int64), *needed]))


def _integers(array: pa.Array) -> np.ndarray:
    """With any word in the place of a NULL."""
    return arrow_values(array.buffers()[1], np.int64)[array.offset :][: len(array)]


@kernel
def _with_nulls(words: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Several times as fast as `np.where`, which branches."""
    found = np.empty(len(words), np.int64)
    for i in range(len(words)):
        found[i] = (words[i] ^ NULL) * valid[i] ^ NULL
    return found
