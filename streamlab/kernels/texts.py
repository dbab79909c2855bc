"""A dictionary that gives each distinct byte string a code, so that text joins and groups as fast as integers."""

from typing import TYPE_CHECKING

import numpy as np

from streamlab.kernels.spans import Spans

if TYPE_CHECKING:
    from streamlab.kernels.keymap import Zeros

NULL = -(2**63)
"""The word that stands for NULL in a column of any type."""
_SPARSE_SLOTS = 8192
"""Up to this size the table is kept nearly empty: it lies in the CPU's cache, where a collision is the main cost."""


class Texts:
    """Codes start at 1 and are never taken back: the dictionary keeps every string that it has seen.

    >>> texts = Texts()
    >>> codes = texts.encode(Spans.of([b"ab", b"", b"ab", None]))
    >>> codes[:3].tolist(), texts.decode(codes).values()
    ([1, 2, 1], [b'ab', b'', b'ab', None])
    """

    def __init__(self, zeros: "Zeros" = np.zeros) -> None:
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
        from streamlab.kernels.keymap import grown, move_slots
        from streamlab.kernels.text_loops import encode

        codes, done = np.empty(len(spans.starts), np.int64), 0
        while True:
            done, self._count = encode(self._slots, self.data, self.ends, self._count, spans, codes, done, True)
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
        from streamlab.kernels.text_loops import encode

        codes = np.empty(len(spans.starts), np.int64)
        encode(self._slots, self.data, self.ends, self._count, spans, codes, 0, False)
        return codes

    def decode(self, codes: np.ndarray) -> Spans:
        """The values of these codes, sharing the dictionary's bytes."""
        from streamlab.kernels.text_loops import decode

        starts, lengths = np.empty(len(codes), np.int64), np.empty(len(codes), np.int64)
        decode(self.ends, np.ascontiguousarray(codes), starts, lengths)
        return Spans(self.data, starts, lengths)
