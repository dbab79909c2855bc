"""A column of byte strings that lie anywhere in one buffer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

NULL_LENGTH = -1


class Spans(NamedTuple):
    """Value i is `data[starts[i]:starts[i] + lengths[i]]`, or NULL where the length is `NULL_LENGTH`."""

    data: np.ndarray  # uint8
    starts: np.ndarray  # int64
    lengths: np.ndarray  # int64

    @classmethod
    def of(cls, values: Sequence[bytes | None]) -> "Spans":
        lengths = np.array([NULL_LENGTH if value is None else len(value) for value in values], np.int64)
        sizes = np.maximum(lengths, 0)
        data = np.frombuffer(bytearray().join(value or b"" for value in values), np.uint8)
        return cls(data, np.cumsum(sizes) - sizes, lengths)

    @classmethod
    def from_arrow(cls, array: Any) -> "Spans":
        """The values of an Arrow array of text or binary, sharing its bytes where its layout allows."""
        import pyarrow as pa

        array = array.cast(pa.large_binary())
        if isinstance(array, pa.ChunkedArray):
            array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
        if not len(array):
            return cls.of([])
        _, offsets, data = array.buffers()
        ends = np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
        lengths = np.diff(ends)
        if array.null_count:
            lengths[~valid_mask(array)] = NULL_LENGTH
        return cls(arrow_values(data, np.uint8), ends[:-1].copy(), lengths)

    def to_arrow(self) -> Any:
        """A copy, as an Arrow array of large binary."""
        import pyarrow as pa

        packed = self.packed()
        valid = np.packbits(self.lengths >= 0, bitorder="little")
        buffers = [pa.py_buffer(part) for part in (valid, np.append(packed.starts, len(packed.data)), packed.data)]
        return pa.Array.from_buffers(pa.large_binary(), len(self.starts), buffers)

    def take(self, which: np.ndarray | slice) -> "Spans":
        """Some of the values, by positions, mask or slice. The bytes are shared."""
        return Spans(self.data, self.starts[which], self.lengths[which])

    def packed(self) -> "Spans":
        """A copy whose values lie end to end in a buffer of their own."""
        sizes = np.maximum(self.lengths, 0)
        copy = Spans(np.empty(sizes.sum(), np.uint8), np.cumsum(sizes) - sizes, self.lengths.copy())
        copy_spans(self, copy.data, copy.starts)
        return copy

    def values(self) -> list[bytes | None]:
        pairs = zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        return [None if length < 0 else self.data[start : start + length].tobytes() for start, length in pairs]


def arrow_values(buffer: Any, dtype: Any) -> np.ndarray:
    """An Arrow buffer as an array that is not marked read-only, for which numba would compile each kernel again."""
    if buffer is None or buffer.size < np.dtype(dtype).itemsize:
        return np.empty(0, dtype)
    return np.asarray(_Exposed(buffer, np.dtype(dtype)))


class _Exposed:
    def __init__(self, buffer: Any, dtype: np.dtype) -> None:
        self.buffer = buffer  # lives as long as the array does
        shape = (buffer.size // dtype.itemsize,)
        self.__array_interface__ = {"version": 3, "data": (buffer.address, False), "shape": shape, "typestr": dtype.str}


def valid_mask(array: Any) -> np.ndarray:
    """Which values of an Arrow array with NULLs are not NULL."""
    bits = np.frombuffer(array.buffers()[0], np.uint8)[array.offset // 8 :]
    skip = array.offset % 8
    return np.unpackbits(bits, count=skip + len(array), bitorder="little")[skip:].view(np.bool_)


def copy_spans(spans: Spans, target: np.ndarray, positions: np.ndarray) -> None:
    """Copy each value to its position in `target`."""
    from streamlab.kernels import text_loops

    text_loops.copy(spans, target, positions)
