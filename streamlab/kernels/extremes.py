"""The least or greatest value of each group, while values come and go.

Each group's distinct values form a pairing heap, so a change costs amortised logarithmic time even when it is always
the extreme that leaves. Values are words that sort as integers, or codes of a `Texts`.
"""

from typing import NamedTuple

import numpy as np

from streamlab.kernels.jit import inline, kernel
from streamlab.kernels.keymap import Bag, Zeros, grown
from streamlab.kernels.text_loops import text_before
from streamlab.kernels.texts import NULL, Texts

_GROUP, _VALUE, _CHILD, _NEXT, _PREVIOUS = 0, 1, 3, 4, 5  # a first child's previous node is its parent


class _Order(NamedTuple):
    greatest: bool
    data: np.ndarray
    ends: np.ndarray  # empty unless the values are text


class Extremes:
    """With `only_grows`, no value may leave, and just the extreme is kept.

    >>> least, group = Extremes(greatest=False), np.zeros(3, np.int64)
    >>> least.add(group, np.array([5, 3, 4]), np.array([1, 1, 1]))
    >>> least.add(group[:1], np.array([3]), np.array([-1]))
    >>> least.values(group[:1]).tolist()
    [4]
    """

    def __init__(
        self, greatest: bool, texts: Texts | None = None, zeros: Zeros = np.zeros, only_grows: bool = False
    ) -> None:
        self._greatest, self._texts, self._zeros = greatest, texts, zeros
        self._nodes = None if only_grows else Bag(2, 3, zeros)
        self._tops = np.zeros(0, np.int64)  # by group: its heap's root or 0, or else its extreme XOR NULL

    def reserve(self, groups: int) -> None:
        self._tops = grown(self._tops, groups, self._zeros)

    def add(self, groups: np.ndarray, values: np.ndarray, weights: np.ndarray) -> None:
        """Take in values, none NULL, and take out those with negative weights."""
        self.reserve(int(groups.max(initial=0)) + 1)
        text = (
            (np.empty(0, np.uint8), np.empty(0, np.int64))
            if self._texts is None
            else (self._texts.data, self._texts.ends)
        )
        order = _Order(self._greatest, *text)
        if self._nodes is None:
            _keep_best(self._tops, groups, values, order)
            return
        _, ids, before, after = counted = self._nodes.count(np.stack([groups, values]), weights)
        arriving, leaving = ids[(before == 0) & (after > 0)], ids[(before > 0) & (after == 0)]
        _update_heaps(self._nodes.entries, self._tops, arriving, leaving, order)
        self._nodes.sweep(counted)

    def values(self, groups: np.ndarray) -> np.ndarray:
        """NULL for a group with no value."""
        tops = self._tops[groups]
        return tops ^ NULL if self._nodes is None else np.where(tops, self._nodes.entries[tops, _VALUE], NULL)


@inline
def _beats(one: int, other: int, order: _Order) -> bool:
    if order.greatest:
        one, other = other, one
    return text_before(order.data, order.ends, one, other) if len(order.ends) else one < other


@kernel
def _keep_best(tops: np.ndarray, groups: np.ndarray, values: np.ndarray, order: _Order) -> None:
    for i in range(len(groups)):
        if tops[groups[i]] == 0 or _beats(values[i], tops[groups[i]] ^ NULL, order):
            tops[groups[i]] = values[i] ^ NULL


@inline
def _meld(nodes: np.ndarray, one: int, other: int, order: _Order) -> int:
    """The root of two heaps made one. Links to node 0, which stands for none, are written and never read."""
    if one == 0 or other == 0:
        return one + other
    if _beats(nodes[other, _VALUE], nodes[one, _VALUE], order):
        one, other = other, one
    nodes[other, _NEXT], nodes[other, _PREVIOUS] = nodes[one, _CHILD], one
    nodes[nodes[one, _CHILD], _PREVIOUS] = other
    nodes[one, _CHILD] = other
    return one


@kernel
def _update_heaps(
    nodes: np.ndarray, roots: np.ndarray, arriving: np.ndarray, leaving: np.ndarray, order: _Order
) -> None:
    for node in arriving:
        roots[nodes[node, _GROUP]] = _meld(nodes, roots[nodes[node, _GROUP]], node, order)
    for node in leaving:
        root = roots[nodes[node, _GROUP]]
        if node == root:
            root = 0
        else:
            before, after = nodes[node, _PREVIOUS], nodes[node, _NEXT]
            nodes[before, _CHILD if nodes[before, _CHILD] == node else _NEXT] = after
            nodes[after, _PREVIOUS] = before
        child, stack = nodes[node, _CHILD], 0
        while child:  # meld the children in pairs from the left, then the pairs from the right
            second = nodes[child, _NEXT]
            third = nodes[second, _NEXT] if second else 0
            pair = _meld(nodes, child, second, order)
            nodes[pair, _NEXT] = stack
            child, stack = third, pair
        merged = 0
        while stack:
            pair, stack = stack, nodes[stack, _NEXT]
            merged = _meld(nodes, merged, pair, order)
        roots[nodes[node, _GROUP]] = _meld(nodes, root, merged, order)
