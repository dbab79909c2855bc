"""A dictionary that gives each distinct byte string a code, so that text joins and groups as fast as integers."""

import numpy as np

from streamlab.kernels.hashing import hash_bytes
from streamlab.kernels.jit import inline, kernel
from streamlab.kernels.keymap import ID_BITS, Zeros, following, grown, home, move_slots
from streamlab.kernels.machine import copy_bytes, load_word, prefetch
from streamlab.kernels.spans import NULL_LENGTH, Spans

NULL = -(2**63)
"""The word that stands for NULL in a column of any type."""
_BLOCK = 128
_SPARSE_SLOTS = 8192
"""Up to this size the table is kept nearly empty: it lies in the CPU's cache, where a collision is the main cost."""


class Texts:
    """Codes start at 1 and are never taken back: the dictionary keeps every string that it has seen.

    >>> texts = Texts()
    >>> codes = texts.encode(Spans.of([b"ab", b"", b"ab", None]))
    >>> codes[:3].tolist(), texts.decode(codes).values()
    ([1, 2, 1], [b'ab', b'', b'ab', None])
    """

    def __init__(self, zeros: Zeros = np.zeros) -> None:
        self._zeros = zeros
        self.data = zeros(256, np.uint8)
        self.ends = zeros(16, np.int64)
        """String c is `data[ends[c - 1]:ends[c]]`."""
        self._slots = zeros(32, np.int64)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def encode(self, spans: Spans) -> np.ndarray:
        """The code of each value, new or not, or `NULL`."""
        codes, done = np.empty(len(spans.starts), np.int64), 0
        while True:
            done, self._count = _encode(self._slots, self.data, self.ends, self._count, spans, codes, done, True)
            if done == len(codes):
                return codes
            self.data = grown(self.data, self.ends[self._count] + spans.lengths[done], self._zeros)
            if self._count + 1 == len(self.ends):
                self.ends = grown(self.ends, 2 * len(self.ends), self._zeros)
                size = max(2 * len(self.ends), min(8 * len(self.ends), _SPARSE_SLOTS))
                old, self._slots = self._slots, self._zeros(size, np.int64)
                move_slots(old, self._slots)

    def find(self, spans: Spans) -> np.ndarray:
        """The code of each value, or `NULL` for one that has none."""
        codes = np.empty(len(spans.starts), np.int64)
        _encode(self._slots, self.data, self.ends, self._count, spans, codes, 0, False)
        return codes

    def decode(self, codes: np.ndarray) -> Spans:
        """The values of these codes, sharing the dictionary's bytes."""
        starts, lengths = np.empty(len(codes), np.int64), np.empty(len(codes), np.int64)
        _decode(self.ends, np.ascontiguousarray(codes), starts, lengths)
        return Spans(self.data, starts, lengths)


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
        for offset in range(length):  # noqa: SIM110
            if data[np.uint64(start + offset)] != other[np.uint64(other_start + offset)]:
                return False
        return True
    for offset in range(0, length - 8, 8):
        if load_word(data, start + offset) != load_word(other, other_start + offset):
            return False
    return load_word(data, start + length - 8) == load_word(other, other_start + length - 8)


@kernel
def _encode(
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
def _decode(ends: np.ndarray, codes: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> None:
    for i in range(len(codes)):
        if codes[i] == NULL:
            starts[i], lengths[i] = 0, NULL_LENGTH
        else:
            starts[i] = ends[codes[i] - 1]
            lengths[i] = ends[codes[i]] - starts[i]
