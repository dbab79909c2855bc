"""A 64-bit hash of Arrow keys in plain numpy, for commands that should not wait for kernels to load.

A log's partitions come from it, so it is part of the log's format, and stays the same in every release.

A key is a run of 64-bit words, column after column. An integer, boolean, date or time is one word, its value; a float
is the bits of its double, with one zero and one NaN. Text, bytes and a decimal's bytes are cut into little-endian
words, the last padded with zeros. NULL has no word. From h = 0, each word w makes h = (h XOR w) × K mod 2⁶⁴ and then
h = h XOR (h >> 32), where K = 0x9E3779B97F4A7C15. The hash is h × K mod 2⁶⁴; its high bits are the best.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamlab.data.arrays import flags, values_of

_K, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_MASKS = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_FETCHED_BYTES = 32  # numpy gathers this many as quickly as one word
FEW_TEXTS = 16  # up to this many are quicker in plain Python than numpy's calls are


def key_hashes(columns: Sequence[pa.Array]) -> np.ndarray:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        if column.null_count == len(column):
            continue
        if column.null_count:
            valid = flags(column.is_valid())
            hashes[valid] = _add(hashes[valid], column.drop_null())
        else:
            hashes = _add(hashes, column)
    hashes *= _K
    return hashes


def _add(hashes: np.ndarray, column: pa.Array) -> np.ndarray:
    type = column.type
    if pa.types.is_integer(type) or type == pa.bool_():
        return _mix(hashes, values_of(column if type.bit_width == 64 else column.cast(pa.int64()), np.uint64))
    if pa.types.is_temporal(type):
        return _add(hashes, column.view(pa.int64() if type.bit_width == 64 else pa.int32()))
    if pa.types.is_floating(type):
        values = values_of(column.cast(pa.float64()), np.float64)
        return _mix(hashes, np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64))
    if pa.types.is_decimal(type) or type == pa.uuid():
        column = column.view(pa.binary(type.byte_width))
    column = column.cast(pa.large_binary())
    if len(column) <= FEW_TEXTS:
        return np.array(list(map(_add_value, hashes.tolist(), column.to_pylist())), np.uint64)
    return _add_bytes(hashes, column)


def _add_value(state: int, value: bytes) -> int:
    for at in range(0, len(value), 8):
        state = (state ^ int.from_bytes(value[at : at + 8], "little")) * int(_K) % 2**64
        state ^= state >> 32
    return state


def _add_bytes(hashes: np.ndarray, column: pa.Array) -> np.ndarray:
    ends = values_of(column, np.int64, extra=1)
    letters = np.frombuffer(column.buffers()[2] or b"", np.uint8)[ends[0] : ends[-1]]
    data = np.concatenate([letters, np.zeros(_FETCHED_BYTES, np.uint8)])
    pieces = np.ndarray(len(letters) + 1, f"V{_FETCHED_BYTES}", data, strides=(1,))
    starts, left = ends[:-1] - ends[0], ends[1:] - ends[:-1]
    hashes = _add_pieces(hashes, pieces[starts], left)
    rows = np.flatnonzero(left > (done := _FETCHED_BYTES))
    while len(rows):
        hashes[rows] = _add_pieces(hashes[rows], pieces[starts[rows] + done], left[rows] - done)
        done += _FETCHED_BYTES
        rows = rows[left[rows] > done]
    return hashes


def _add_pieces(hashes: np.ndarray, pieces: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Adds the first `lengths` bytes of each piece."""
    shortest, longest = int(lengths.min()), int(lengths.max())
    by_place = pieces.view("<u8").reshape(len(pieces), -1).T
    for done, words in zip(range(0, longest, 8), by_place, strict=False):
        if shortest < done + 8:
            words = words & _MASKS.take(lengths - done, mode="clip")
        if shortest > done:
            hashes = _mix(hashes, words)
        else:
            hashes = np.where(lengths > done, _mix(hashes.copy(), words), hashes)
    return hashes


def _mix(hashes: np.ndarray, words: np.ndarray) -> np.ndarray:
    hashes ^= words
    hashes *= _K
    hashes ^= hashes >> _HALF
    return hashes
