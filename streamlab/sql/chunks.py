"""Rows on their way between operators.

A column is an array of words (`streamlab.columns.words`), or an Arrow array if it is text. So no dictionary of texts
outlives the operator that needs one. A column is worked out when it is first read, and most never are.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlab.columns.types import FLOAT, TEXT, Type
from streamlab.columns.words import Column, convert, encode, sortable
from streamlab.data.arrays import flags, keep, numbers, texts
from streamlab.expressions.evaluation import Batch, evaluate
from streamlab.expressions.tree import Expression, column, references, replace, walk
from streamlab.kernels.spans import arrow_values, valid_mask
from streamlab.kernels.texts import NULL, Texts

_NO_TEXTS = Texts()


class SortKey(NamedTuple):
    value: Expression
    descending: bool = False
    nulls_first: bool = False


class Chunk:
    def __init__(self, columns: Sequence[Any], size: int, late: np.ndarray | None = None) -> None:
        """A column may be a function that gives it. `late` marks the rows that came behind their watermark."""
        self._columns, self.size, self.late = list(columns), size, late

    @classmethod
    def from_arrow(cls, rows: pa.RecordBatch | pa.Table, types: Sequence[Type]) -> "Chunk":
        return cls([partial(from_arrow, *pair) for pair in zip(rows.columns, types, strict=True)], rows.num_rows)

    @classmethod
    def empty(cls, types: Sequence[Type]) -> "Chunk":
        return cls([pa.nulls(0, TEXT.arrow) if kind == TEXT else np.empty(0, np.int64) for kind in types], 0)

    @classmethod
    def from_words(cls, words: Any, types: Sequence[Type], texts: Texts, size: int) -> "Chunk":
        pairs = zip(words, types, strict=True)
        return cls([Column(each, kind, texts).to_arrow() if kind == TEXT else each for each, kind in pairs], size)

    def __getitem__(self, place: int) -> Any:
        if callable(self._columns[place]):
            self._columns[place] = self._columns[place]()
        return self._columns[place]

    @property
    def columns(self) -> list[Any]:
        return [self[place] for place in range(len(self._columns))]

    def settled(self) -> "Chunk":
        """The same rows, fit to be kept: they no longer refer to the chunks that they came from."""
        return Chunk(self.columns, self.size)

    def take(self, positions: np.ndarray, padding: bool = False) -> "Chunk":
        """With `padding`, the position -1 is a row of NULLs."""
        columns = [partial(self._taken, place, positions, padding) for place in range(len(self._columns))]
        return Chunk(columns, len(positions), None if self.late is None else self.late[positions])

    def _taken(self, place: int, positions: np.ndarray, padding: bool) -> Any:
        values = self[place]
        if isinstance(values, np.ndarray):
            if not padding:
                return values.take(positions)
            return np.where(positions < 0, NULL, values.take(positions) if len(values) else NULL)
        which = numbers(positions)
        return values.take(keep(which, numbers(positions + 1).cast(pa.bool_())) if padding else which)

    def where(self, mask: np.ndarray) -> "Chunk":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def on_time(self) -> "Chunk":
        return self if self.late is None else Chunk(self._columns, self.size).where(~self.late)

    def beside(self, other: "Chunk") -> "Chunk":
        lazy: list[Callable] = [partial(side.__getitem__, at) for side in (self, other) for at in range(side.width)]
        return Chunk(lazy, self.size, self.late)

    @property
    def width(self) -> int:
        return len(self._columns)

    def select(self, expressions: Sequence[Expression]) -> "Chunk":
        wider = Chunk([partial(self.__getitem__, place) for place in range(self.width)], self.size)
        expressions = [replace(each, wider._text_test) for each in expressions]
        batch = wider._batch([each for each in expressions if each.op != "column"])
        columns: list[Any] = []
        for each in expressions:
            if each.op == "column":
                columns.append(partial(wider.__getitem__, each.value.source))
            else:
                words = evaluate(each, batch)
                columns.append(Column(words, TEXT, batch.texts).to_arrow() if each.type == TEXT else words)
        return Chunk(columns, self.size, self.late)

    def _text_test(self, part: Expression) -> Expression | None:
        """Whether a text is among some constants, as a new column. Arrow tells that with no dictionary or kernel."""
        if part.op not in ("=", "<>", "in") or part.args[0].type != TEXT or part.args[0].op != "column":
            return None
        constants = part.value if part.op == "in" else [part.args[1].value if part.args[1].op == "literal" else None]
        if not all(constants):  # not a constant, or the empty one, which `texts` takes for NULL
            return None
        values = self[part.args[0].value.source]
        words = (flags(pc.is_in(values, texts(constants).cast(values.type))) != (part.op == "<>")).astype(np.int64)
        self._columns.append(np.where(valid_mask(values), words, NULL) if values.null_count else words)
        return slot(self.width - 1, part.type)

    def value(self, expression: Expression) -> Any:
        return self[expression.value.source] if expression.op == "column" else self.select([expression])[0]

    def _batch(self, expressions: Sequence[Expression]) -> Batch:
        texts = Texts() if any(part.type == TEXT for each in expressions for part in walk(each)) else _NO_TEXTS
        return Batch({name: as_words(self[name.source], texts) for name in references(*expressions)}, self.size, texts)

    def words(self, texts: Texts) -> np.ndarray:
        """All columns as one array, with a row for each."""
        if self.width == 1:
            return np.ascontiguousarray(as_words(self[0], texts))[None]
        words = np.empty((self.width, self.size), np.int64)
        for place, values in enumerate(self.columns):
            words[place] = as_words(values, texts)
        return words

    def ids(self) -> np.ndarray:
        """A number for each row, which equal rows share."""
        from streamlab.kernels.keymap import KeyMap

        return KeyMap(self.width).add(self.words(Texts()))

    def to_arrow(self, types: Sequence[Type]) -> list[pa.Array]:
        return [to_arrow(*pair) for pair in zip(self.columns, types, strict=True)]

    def sorted(self, keys: Sequence[SortKey]) -> "Chunk":
        """Ties keep their order."""
        ranks = [_ranks(self.value(key.value), key) for key in keys] if self.size > 1 else []
        ranks = [each for each in ranks if each[0] != each[-1] or each.min() != each.max()]
        if not ranks or (len(ranks) == 1 and (ranks[0][1:] >= ranks[0][:-1]).all()):
            return self
        return self.take(_order(ranks))


def slot(place: int, kind: Type, name: str = "") -> Expression:
    """The expression that is a chunk's column."""
    return column(place, name, kind)


def slots(types: Sequence[Type], first: int = 0) -> list[Expression]:
    return [slot(place, kind) for place, kind in enumerate(types, first)]


def concatenate(chunks: Sequence[Chunk]) -> Chunk:
    if len(some := [chunk for chunk in chunks if chunk.size] or chunks[:1]) == 1:
        return some[0]
    columns = [
        np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pa.concat_arrays(parts)
        for parts in zip(*(chunk.columns for chunk in some), strict=True)
    ]
    return Chunk(columns, sum(chunk.size for chunk in some))


def as_words(values: Any, texts: Texts) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else encode(values, TEXT, texts)


def from_arrow(array: Any, kind: Type) -> Any:
    if kind != TEXT:
        return encode(array, kind, _NO_TEXTS)
    array = convert(array, TEXT)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def to_arrow(values: Any, kind: Type) -> pa.Array:
    if kind == TEXT:
        return values
    if kind.kind in ("integer", "float", "timestamp") and values.min(initial=0) != NULL:
        return numbers(values).view(kind.arrow)
    return Column(values, kind, _NO_TEXTS).to_arrow()


def arrow_type(kind: Type) -> pa.DataType:
    """The type that `to_arrow` gives."""
    return pa.decimal128(38, kind.scale) if kind.kind == "decimal" else kind.arrow


def _ranks(values: Any, key: SortKey) -> np.ndarray:
    if key.value.type == TEXT:
        ranks = arrow_values(pc.rank(values, tiebreaker="dense").buffers()[1], np.int64)[: len(values)]
        null = ~valid_mask(values) if values.null_count else np.zeros(1, np.bool_)
    else:
        ranks, null = sortable(values) if key.value.type == FLOAT else values, values == NULL
    ranks = -ranks if key.descending else ranks
    return np.where(null, NULL if key.nulls_first else 2**63 - 1, ranks - 1 + key.nulls_first) if null.any() else ranks


def _order(ranks: list[np.ndarray]) -> np.ndarray:
    """Where the ranks and a row's position fit in one word together, a plain sort is many times faster than lexsort."""
    bits, size = (len(ranks[0]) - 1).bit_length(), len(ranks[0])
    packed, shift = np.arange(size), bits
    for each in reversed(ranks):
        least = int(each.min())
        if shift + (span := (int(each.max()) - least).bit_length()) > 63:
            return np.lexsort(ranks[::-1])
        packed |= (each - least) << shift
        shift += span
    packed.sort()
    return packed & ((1 << bits) - 1)
