"""Small Arrow helpers for the readers of users' files.

Handing Arrow any Python value (`pa.array([...])`, `pc.equal(a, 1)`, `fill_null(0)`) or calling `to_numpy` imports
pandas, which takes longer than reading most files. Constants are built from buffers here instead.
"""

import base64
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BATCH_BYTES = 16 << 20


def texts(values: Iterable[str | None]) -> pa.Array:
    """A text array in which None and the empty string are NULL.

    >>> texts(["é", "", None]).to_pylist()
    ['é', None, None]
    """
    encoded = [value.encode() if value else b"" for value in values]
    offsets = np.fromiter(accumulate(map(len, encoded), initial=0), np.int32, len(encoded) + 1)
    valid = np.packbits(np.diff(offsets) > 0, bitorder="little")
    buffers = [pa.py_buffer(part) for part in (valid, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def numbers(values: np.ndarray) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def values_of(array: pa.Array, dtype: type, extra: int = 0) -> np.ndarray:
    """An array's values of a fixed width, not copied; or, with one `extra`, the offsets of its texts."""
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array) + extra)[array.offset :]


def letters(text: pa.Array) -> memoryview:
    """All the bytes of a string array, end to end, not copied."""
    if not len(text):
        return memoryview(b"")
    offsets = values_of(text, np.int32, extra=1)
    return memoryview(text.buffers()[2] or b"")[offsets[0] : offsets[-1]]


def has_empty(text: pa.Array) -> bool:
    """Whether a string array holds the empty string."""
    if not len(text):
        return False
    offsets = values_of(text, np.int32, extra=1)
    empty = offsets[1:] == offsets[:-1]
    return bool((empty & flags(text.is_valid()) if text.null_count else empty).any())


def flags(mask: pa.Array) -> np.ndarray:
    """Where a mask is true, and so not NULL."""
    mask = pc.and_kleene(mask, mask.is_valid()) if mask.null_count else mask
    bits = np.unpackbits(np.frombuffer(mask.buffers()[1] or b"", np.uint8), bitorder="little")
    return bits[mask.offset : mask.offset + len(mask)].view(np.bool_)


def constant(value: object, type: pa.DataType) -> pa.Scalar:
    return texts([str(value)]).cast(type)[0]


def keep(array: pa.Array, mask: pa.Array) -> pa.Array:
    """The array, with NULL wherever the mask is not true."""
    if not mask.null_count and mask.true_count == len(mask):
        return array
    return pc.if_else(mask, array, pa.nulls(1, array.type)[0])


def first_true(mask: pa.Array) -> int | None:
    return pc.indices_nonzero(mask)[0].as_py() if mask.true_count else None


def is_text(type: pa.DataType) -> bool:
    return pa.types.is_string(type) or pa.types.is_large_string(type) or pa.types.is_string_view(type)


def is_binary(type: pa.DataType) -> bool:
    return type in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(type)


def is_number(type: pa.DataType) -> bool:
    return pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type)


def is_moment(type: pa.DataType) -> bool:
    return pa.types.is_date(type) or pa.types.is_timestamp(type)


def schema_to_text(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


def schema_from_text(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def save_table(file: Path, table: pa.Table) -> None:
    with pa.ipc.new_file(str(file), table.schema) as writer:
        writer.write_table(table)


def mapped_table(file: Path) -> pa.Table:
    """What `save_table` wrote, in the same chunks, and read from the file only as it is used."""
    return pa.ipc.open_file(pa.memory_map(str(file))).read_all()


def cuts(sizes: np.ndarray, size: int) -> np.ndarray:
    """Where to cut a row of items into stretches that hold at most `size` beside their last item, with both ends.

    >>> cuts(np.array([2, 2, 9, 1, 1]), 4).tolist(), cuts(np.array([], int), 4).tolist()
    ([0, 2, 3, 5], [0])
    """
    starts = np.cumsum(sizes) - sizes
    marks = np.arange(0, starts[-1] + 1 if len(sizes) else 0, size)
    return np.append(np.unique(starts.searchsorted(marks)), len(sizes))


def slices(sizes: np.ndarray, size: int) -> Iterator[slice]:
    """The stretches of `cuts`."""
    return (slice(*ends) for ends in pairwise(cuts(sizes, size).tolist()))


def split(batch: pa.RecordBatch, rows: int) -> Iterator[pa.RecordBatch]:
    return (batch.slice(start, rows) for start in range(0, batch.num_rows, rows))


def rebatch(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """Batches of `rows` rows. One is shorter at the end, or where it has reached BATCH_BYTES."""
    if rows < 1:
        raise ValueError(f"a batch needs at least one row, not {rows}")
    held: list[pa.RecordBatch] = []
    held_rows = held_bytes = 0
    for batch in batches:
        while batch.num_rows:
            part, batch = batch.slice(0, rows - held_rows), batch.slice(min(rows - held_rows, batch.num_rows))
            held.append(part)
            held_rows += part.num_rows
            held_bytes += part.nbytes
            if held_rows == rows or held_bytes >= BATCH_BYTES:
                whole = pa.concat_batches(held) if len(held) > 1 else part
                held, held_rows, held_bytes = [], 0, 0
                yield whole
    if held:
        yield pa.concat_batches(held)
