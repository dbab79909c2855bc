"""The kernels of `spans` and `texts`, which import them at their first use.

Every column of words needs those two modules, and a query that does nothing to text should not wait for numba.
"""

import numpy as np

from streamlab.kernels.hashing import hash_bytes
from streamlab.kernels.jit import inline, kernel
from streamlab.kernels.keymap import ID_BITS, following, home
from streamlab.kernels.machine import copy_bytes, load_word, prefetch
from streamlab.kernels.spans import NULL_LENGTH, Spans
from streamlab.kernels.texts import NULL

_BLOCK = 128


@inline
def text_before(data: np.ndarray, ends: np.ndarray, left: int, right: int) -> bool:
    """Whether one code's string sorts before another's, byte by byte."""
    one, other = ends[left - 1], ends[right - 1]
    while one < ends[left] and other < ends[right]:
        if data[one] != data[other]:
            return data[one] < data[other]
        one, other = one + 1, other + 1
    return other < ends[right]


@inline
def _same(data: np.ndarray, start: int, other: np.ndarray, other_start: int, length: int) -> bool:
    """Each loop can end early, or it would be compiled for long strings, and take longer to start."""
    if length < 8:
        for offset in range(length):
            if data[np.uint64(start + offset)] != other[np.uint64(other_start + offset)]:
                return False
        return True
    for offset in range(0, length - 8, 8):
        if load_word(data, start + offset) != load_word(other, other_start + offset):
            return False
    return load_word(data, start + length - 8) == load_word(other, other_start + length - 8)


@kernel
def encode(
    slots: np.ndarray,
    data: np.ndarray,
    ends: np.ndarray,
    count: int,
    spans: Spans,
    codes: np.ndarray,
    first: int,
    insert: bool,
) -> tuple[int, int]:
    """Fill `codes` from `first` on, until an array is full. Gives how far that got, and the number of strings."""
    source, starts, lengths = spans
    for block in range(first, len(codes), _BLOCK):
        low, high = np.uint64(block), np.uint64(min(block + _BLOCK, len(codes)))
        for i in range(low, high):  # `codes` holds the tags of the values whose slots are on their way
            codes[i] = hash_bytes(source, starts[i], max(lengths[i], 0)) >> np.uint64(33)
            prefetch(slots, 8 * home(codes[i], slots))
        for i in range(low, high):
            tag, length = codes[i], lengths[i]
            if length < 0:
                codes[i] = NULL
                continue
            place = home(tag, slots)
            slot = slots[np.uint64(place)]
            while slot:
                if slot >> 32 == tag:
                    start, end = ends[np.uint64((slot & ID_BITS) - 1)], ends[np.uint64(slot & ID_BITS)]
                    if end - start == length and _same(data, start, source, starts[i], length):
                        break
                place = following(place, slots)
                slot = slots[np.uint64(place)]
            if not slot and insert:
                if count + 1 == len(ends) or ends[count] + length > len(data):
                    return np.int64(i), count  # type: ignore[return-value]
                copy_bytes(data, ends[count], source, starts[i], length)
                count += 1
                ends[count] = ends[count - 1] + length
                slots[place] = slot = tag << 32 | count
            codes[i] = slot & ID_BITS if slot else NULL
    return len(codes), count


@kernel
def decode(ends: np.ndarray, codes: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> None:
    for i in range(len(codes)):
        if codes[i] == NULL:
            starts[i], lengths[i] = 0, NULL_LENGTH
        else:
            starts[i] = ends[codes[i] - 1]
            lengths[i] = ends[codes[i]] - starts[i]


@kernel
def copy(spans: Spans, target: np.ndarray, positions: np.ndarray) -> None:
    for i in range(len(positions)):
        copy_bytes(target, positions[i], spans.data, spans.starts[i], max(spans.lengths[i], 0))
