"""Cuts the join attribute into a range for each node, from a sample, and deals rows to the ranges.

Each cut falls on a key, and at some fraction of that key's load. The side with more rows of that key is dealt to the
neighbouring nodes by those fractions, and the other side's are copied to them all. So a hot key spans several nodes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import Field

from streamlab.data.keys import random_word
from streamlab.deltajoin.memory import zeros
from streamlab.deltajoin.node import Message, Node, Steps
from streamlab.deltajoin.shard import Run
from streamlab.harness.fields import Model, Positive
from streamlab.kernels.jit import kernel

SURE_DRAWS = 4
"""A key that was drawn less often may as well have one row."""
UNSPLIT = -1
DRAWS = 1 << 32
BLOCK_ROWS = 1024


class RangeOptions(Model):
    sample_rows: Positive = Field(default=1024, le=10**6)
    """Keys that each node draws from each table, to choose the ranges."""
    split_hot_keys: bool = True
    """Whether one key's rows may be joined on several nodes."""


class Ranges(NamedTuple):
    keys: np.ndarray
    """Node i has the keys between cuts i - 1 and i."""
    fractions: np.ndarray
    """How much of its key lies before each cut."""
    dealt: np.ndarray
    """The side that is dealt at each cut's key, or UNSPLIT."""


def choose(node: Node, sides: Sequence[Sequence[Run]], options: RangeOptions, matching: bool) -> Steps[Ranges]:
    """From selected runs. `matching` says that nearly all of their rows have partners, so each adds to the output."""
    message = [np.array([sum(len(run.keys) for run in runs) for runs in sides])]
    for (first, second), rows in zip(sides, message[0], strict=True):
        few = rows <= options.sample_rows
        draws = np.arange(rows) if few else node.random.integers(0, rows, options.sample_rows)
        later = draws >= len(first.keys)
        message.append(np.append(first.keys[draws[~later]], second.keys[draws[later] - len(first.keys)]))
    agreed = yield from node.agree(message, lambda samples: list(_cut(samples, options.split_hot_keys, matching)))
    return Ranges(*map(np.array, agreed))


def _cut(samples: list[Message], split: bool, matching: bool) -> Ranges:
    keys = np.unique(np.concatenate([np.zeros(1, np.int64), *(drawn for sample in samples for drawn in sample[1:])]))
    rows, sure = np.zeros((2, 2, len(keys)))
    for side in (0, 1):
        places = keys.searchsorted(np.concatenate([sample[1 + side] for sample in samples]))
        sizes = np.array([len(sample[1 + side]) for sample in samples])
        weights = np.repeat(np.array([sample[0][side] for sample in samples]) / np.maximum(sizes, 1), sizes)
        rows[side] = np.bincount(places, weights, len(keys))
        sure[side] = np.where(np.bincount(places, minlength=len(keys)) >= SURE_DRAWS, rows[side], 0)
    output = sure[0] * sure[1]
    if matching:
        usual = rows[rows.sum(axis=1).argmax()]
        output = np.maximum(output, np.where(sure.any(axis=0), sure.max(axis=0), usual))
    loads = rows.sum(axis=0) + output + 1e-9
    ends = np.cumsum(loads)
    marks = ends[-1] * np.arange(1, len(samples)) / len(samples)
    at = ends.searchsorted(marks)
    fractions = 1 - (ends[at] - marks) / loads[at]
    if split:
        return Ranges(keys[at], fractions, rows[:, at].argmax(axis=0))
    return Ranges(keys[at], fractions.round(), np.full(len(at), UNSPLIT))


def deal(node: Node, run: Run, side: int, ranges: Ranges) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """For each node, the rising picks of a selected run that go to it; and likewise their keys."""
    copied, fractions = ranges.dealt == 1 - side, (ranges.fractions * DRAWS).astype(np.int64)
    bars = np.array([np.where(copied, DRAWS, fractions), np.where(copied, 0, fractions)])
    routes, sizes = zeros(node.budget, 2, len(run.keys), dtype=np.uint8), np.zeros(node.count, np.int64)
    _route(run.keys, ranges.keys, bars, node.index, routes, sizes)
    picks, keys = zeros(node.budget, 2, int(sizes.sum()))
    _deal(run.keys, routes, ends := np.cumsum(sizes) - sizes, picks, keys)
    return np.split(picks, ends[:-1]), np.split(keys, ends[:-1])


@kernel
def _route(
    keys: np.ndarray, cuts: np.ndarray, bars: np.ndarray, seed: int, routes: np.ndarray, sizes: np.ndarray
) -> None:
    """Each row's first and last node, and each node's number of rows, in loops that vectorise.

    A row is past a cut if its key is greater, or is equal and its draw reaches the cut's bar for that end.
    """
    draws = np.empty(BLOCK_ROWS, np.int64)
    sizes[0] = len(keys)
    for start in range(0, len(keys), BLOCK_ROWS):
        block = keys[start : start + BLOCK_ROWS]
        for i in range(len(block)):
            draws[i] = random_word(seed, start + i) % np.uint64(DRAWS)
        for cut in range(len(cuts)):
            for end in range(2):
                route, key, bar, count = routes[end, start:], cuts[cut], bars[end, cut], 0
                for i in range(len(block)):
                    past = (block[i] > key) | ((block[i] == key) & (draws[i] >= bar))
                    route[i] += past
                    count += past
                sizes[cut + end] += count if end else -count


@kernel
def _deal(keys: np.ndarray, routes: np.ndarray, ends: np.ndarray, picks: np.ndarray, dealt: np.ndarray) -> None:
    for i in range(len(keys)):
        node = np.uint64(routes[0, i])
        while node <= routes[1, i]:
            at = np.uint64(ends[node])
            picks[at], dealt[at], ends[node] = i, keys[i], at + np.uint64(1)
            node += np.uint64(1)
