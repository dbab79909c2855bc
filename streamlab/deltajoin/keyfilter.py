"""Filters of join keys, which all nodes build together, and the selection of the rows that pass one.

Keys that lie close together get a bitmap, which is exact. Others get a Bloom filter that sets four bits of one word
for a key, and lets about 1 in 80 of the absent keys through; or, where it must be exact, a hash table.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from streamlab.deltajoin.memory import room, written, zeros
from streamlab.deltajoin.node import Message, Node, Steps
from streamlab.deltajoin.shard import Run, extent
from streamlab.kernels.hashing import mix
from streamlab.kernels.jit import inline, kernel
from streamlab.kernels.keymap import KeyMap
from streamlab.kernels.machine import prefetch
from streamlab.kernels.texts import NULL

Kind = Literal["auto", "exact", "bloom"]
BLOOM_BITS = 12
BITMAP_BITS = {"auto": 32, "exact": 64, "bloom": 0}
"""The most bits for each key at which a bitmap is taken."""
BLOCK_ROWS = 1024
AHEAD = 64
_ONE, _SIX, _HALF, _BIT = map(np.uint64, (1, 6, 32, 63))


class Summary(NamedTuple):
    rows: int
    low: int
    high: int


class Bits(NamedTuple):
    words: np.ndarray
    low: int
    span: int
    """Of a bitmap; 0 for a Bloom filter, and -1 for a filter that every key passes."""


EVERY_KEY = Bits(np.zeros(1, np.uint64), 0, -1)


def reduced(node: Node, sides: list[list[Run]], kind: Kind, both: bool) -> Steps[list[list[Run]]]:
    """The larger side, without most rows that have no partner; with `both`, the smaller too, by what is then left."""
    summaries = yield from _summaries(node, sides)
    small = int(summaries[1].rows <= summaries[0].rows)
    sides = list(sides)
    passing = yield from _build(node, sides[small], summaries[small], kind)
    sides[1 - small] = [select(node, run, passing) for run in sides[1 - small]]
    if both:
        (summary,) = yield from _summaries(node, [sides[1 - small]])
        passing = yield from _build(node, sides[1 - small], summary, kind)
    sides[small] = [select(node, run, passing if both else EVERY_KEY) for run in sides[small]]
    return sides


def select(node: Node, run: Run, passing: Bits | KeyMap = EVERY_KEY) -> Run:
    """The rows of one of a shard's runs that are not hidden, and whose keys pass and are not NULL."""
    budget, places, keys = node.budget, room(len(run.keys) + 1), room(len(run.keys) + 1)
    count = _select(run.keys, run.hidden, passing if isinstance(passing, Bits) else EVERY_KEY, places, keys)
    places, keys = written(budget, places, count), written(budget, keys, count)
    if isinstance(passing, KeyMap):
        found = np.flatnonzero(passing.find(keys[None]))
        places, keys = budget.counted(places[found]), budget.counted(keys[found])
    return Run(keys, zeros(budget, len(keys), dtype=np.bool_), *extent(keys), run.changed, places)


def _summaries(node: Node, sides: Sequence[Sequence[Run]]) -> Steps[list[Summary]]:
    def total(messages: list[Message]) -> Message:
        parts = np.concatenate([message[0] for message in messages], axis=1)
        return [np.stack([parts[..., 0].sum(axis=1), parts[..., 1].min(axis=1), parts[..., 2].max(axis=1)], axis=1)]

    own = [[(len(run.keys) - np.count_nonzero(run.hidden), run.low, run.high) for run in runs] for runs in sides]
    (agreed,) = yield from node.agree([np.array(own, np.int64)], total)
    return [Summary(*line) for line in agreed.tolist()]


def _build(node: Node, runs: Sequence[Run], summary: Summary, kind: Kind) -> Steps[Bits | KeyMap]:
    span = max(summary.high - summary.low + 1, 1)
    if span > BITMAP_BITS[kind] * summary.rows:
        span = 0
    if kind == "exact" and not span:
        own = np.concatenate([select(node, run).keys for run in runs])
        (keys,) = yield from node.agree([own], lambda messages: [np.concatenate([each for (each,) in messages])])
        table = KeyMap(1, zeros=node.budget.zeros, capacity=len(keys))
        table.add(keys[None])
        return table
    bits = Bits(zeros(node.budget, (span or BLOOM_BITS * summary.rows) // 64 + 1, dtype=np.uint64), summary.low, span)
    for run in runs:
        _insert(run.keys, run.hidden, bits)

    def united(messages: list[Message]) -> Message:
        union = zeros(node.budget, len(bits.words), dtype=np.uint64)
        for (words,) in messages:
            union |= words
        return [union]

    (words,) = yield from node.agree([bits.words], united)
    return bits._replace(words=np.require(words, requirements=["A", "W"]))


@inline
def _address(keys: np.ndarray, start: int, bits: Bits, slots: np.ndarray, patterns: np.ndarray) -> int:
    """The word and the bits of each key in a block, in loops that vectorise. Gives the block's length."""
    words, low, span = bits
    length = min(BLOCK_ROWS, len(keys) - start)
    if span > 0:
        for i in range(length):
            offset = min(np.uint64(keys[np.uint64(start + i)] - low), np.uint64(span))
            slots[i], patterns[i] = offset >> _SIX, _ONE << (offset & _BIT)
    else:
        for i in range(length):
            hashed, pattern = mix(keys[np.uint64(start + i)]), np.uint64(0)
            for turn in range(4):
                pattern |= _ONE << ((hashed >> np.uint64(6 * turn)) & _BIT)
            slots[i], patterns[i] = ((hashed >> _HALF) * np.uint64(len(words))) >> _HALF, pattern
    for i in range(min(AHEAD, length)):
        prefetch(words, 8 * np.int64(slots[i]))
    return length


@kernel
def _insert(keys: np.ndarray, hidden: np.ndarray, bits: Bits) -> None:
    words, slots, patterns = bits.words, np.zeros(BLOCK_ROWS + AHEAD, np.uint64), np.empty(BLOCK_ROWS, np.uint64)
    for start in range(0, len(keys), BLOCK_ROWS):
        for i in range(_address(keys, start, bits, slots, patterns)):
            prefetch(words, 8 * np.int64(slots[i + AHEAD]))
            prefetch(keys, 8 * (start + BLOCK_ROWS + i))
            if not hidden[np.uint64(start + i)]:
                words[slots[i]] |= patterns[i]
    if bits.span:  # keys out of range have the bit after the last
        words[bits.span >> 6] &= ~(_ONE << (np.uint64(bits.span) & _BIT))


@kernel
def _select(keys: np.ndarray, hidden: np.ndarray, bits: Bits, places: np.ndarray, passed: np.ndarray) -> int:
    """Without a branch on the outcome, which could not be predicted."""
    words, slots, patterns = bits.words, np.zeros(BLOCK_ROWS + AHEAD, np.uint64), np.zeros(BLOCK_ROWS, np.uint64)
    hits, count = np.empty(BLOCK_ROWS, np.uint64), np.uint64(0)
    for start in range(0, len(keys), BLOCK_ROWS):
        length = min(BLOCK_ROWS, len(keys) - start) if bits.span < 0 else _address(keys, start, bits, slots, patterns)
        found = np.uint64(0)
        for i in range(length):
            prefetch(words, 8 * np.int64(slots[i + AHEAD]))
            prefetch(keys, 8 * (start + BLOCK_ROWS + i))
            hits[found] = start + i
            found += np.uint64(patterns[i] & ~words[slots[i]] == 0)
        for hit in range(np.int64(found)):
            at = hits[hit]
            places[count], passed[count] = at, keys[at]
            count += np.uint64((keys[at] != NULL) & ~hidden[at])
    return np.int64(count)  # type: ignore[return-value]
