"""COUNT(DISTINCT x) with no window, as an accumulator like those of `streamlab.views.grouping`."""

import numpy as np

from streamlab.kernels.keymap import KeyMap, grown
from streamlab.kernels.texts import NULL


class DistinctCounts:
    def __init__(self) -> None:
        self._pairs, self._counts = KeyMap(2), np.zeros(0, np.int64)

    def reserve(self, groups: int) -> None:
        self._counts = grown(self._counts, groups)

    def add(self, groups: np.ndarray, words: np.ndarray, weights: np.ndarray) -> None:
        known = self._pairs.id_limit
        self._pairs.add(np.stack([groups, words]).compress(words != NULL, axis=1))
        np.add.at(self._counts, self._pairs.entries[known : self._pairs.id_limit, 0], 1)

    def words(self, groups: np.ndarray) -> np.ndarray:
        return self._counts[groups]
