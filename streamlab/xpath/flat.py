"""The NFA's moves as kernels, over a copy of it in arrays. A set of nodes is the bytes of their sorted numbers."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from streamlab.kernels.jit import kernel
from streamlab.kernels.machine import prefetch
from streamlab.xpath.nfa import Nfa, State, tests_of
from streamlab.xpath.settler import CLOSE

STAR, LOOP, FLAGS, SIEVE, EDGES, QUERY, QUERIES, GATE_NAME = range(8)
"""Of a node: where `*` and `//` lead; its flags; a bit for each of its other labels, modulo 32, and where those edges
start; its only query, and where its queries start; its name if it is a gate of a `conjunctions.Table`, or else -1."""
LOOPS, WATCHED, ONE_QUERY, MANY_QUERIES = 1, 2, 4, 8
AHEAD = 24


def _numbers(values: Iterable[int]) -> np.ndarray:
    return np.fromiter(values, np.int32)


class Flat:
    def __init__(self, nfa: Nfa, gate_names: Mapping[int, int], watched: Iterable[int]) -> None:
        self._nodes = nodes = np.zeros((nfa.numbers + 1, 8), np.int32)
        stars, named = nfa.edges.get("*", {}), {label: edges for label, edges in nfa.edges.items() if label != "*"}
        self._labels = {label: number for number, label in enumerate(named)}
        nodes[_numbers(stars), STAR] = _numbers(stars.values())
        nodes[_numbers(nfa.loops), LOOP] = loops = _numbers(nfa.loops.values())
        nodes[loops, FLAGS] = LOOPS
        nodes[_numbers(watched), FLAGS] |= WATCHED
        nodes[:, GATE_NAME] = -1
        nodes[_numbers(gate_names), GATE_NAME] = _numbers(gate_names.values())

        sources = _numbers(chain.from_iterable(named.values()))
        targets = _numbers(chain.from_iterable(edges.values() for edges in named.values()))
        labels = np.arange(len(named), dtype=np.int32).repeat(_numbers(map(len, named.values())))
        self._edges = np.column_stack([labels, targets])[np.argsort(sources, kind="stable")]
        np.bitwise_or.at(nodes[:, SIEVE], sources, 1 << (labels & 31))
        owners = _numbers(nfa.accepts).repeat(_numbers(map(len, nfa.accepts.values())))
        self._queries = np.frombuffer(b"".join(nfa.accepts.values()), np.int32)[np.argsort(owners)]
        for column, members in ((EDGES, sources), (QUERIES, owners)):
            nodes[1:, column] = np.bincount(members, minlength=len(nodes)).cumsum()[:-1]
        counts = np.diff(nodes[:, QUERIES], append=len(owners))
        nodes[:, FLAGS] |= ONE_QUERY * (counts == 1) + MANY_QUERIES * (counts > 1)
        nodes[counts == 1, QUERY] = self._queries[nodes[counts == 1, QUERIES]]

        self._start = np.array(nfa.start(), np.int32).tobytes()
        self._marks = np.zeros(len(nodes), np.bool_)
        self._found, self._gates, self._watched = (np.empty(nfa.size + 3, np.int32) for _ in range(3))
        self._accepts = np.empty(len(self._queries) + 1, np.int32)

    def start(self) -> Any:
        return self._start

    def step(self, nodes: Any, label: str) -> Any:
        labels, element = self._labels, label[0] not in "@#"
        if element and "}" not in label:
            first, second, third = labels.get(label, -1), -1, -1
        else:
            first, second, third = ([labels.get(test, -1) for test in tests_of(label)] + [-1, -1])[:3]
        count = _step(nodes, self._nodes, self._edges, element, first, second, third, self._marks, self._found)
        (found := self._found[:count]).sort()
        return found.tobytes()

    def fill(self, state: State) -> Iterable[int]:
        outputs = self._accepts, self._gates, self._watched
        accepts, gates, watched = _gather(state.nodes, self._nodes, self._queries, *outputs)
        state.accepts, state.table = self._accepts[:accepts].tobytes(), self._gates[:gates].tobytes()
        return self._watched[:watched].tolist() if watched else ()


@kernel
def _step(
    active: bytes,
    nodes: np.ndarray,
    edges: np.ndarray,
    element: bool,
    first: int,
    second: int,
    third: int,
    marks: np.ndarray,
    found: np.ndarray,
) -> int:
    sources, count = np.frombuffer(active, np.int32), 0
    for place in range(len(sources) * element):
        prefetch(nodes, 32 * sources[min(place + AHEAD, len(sources) - 1)])
        found[np.uint64(count)] = node = np.uint32(sources[place])
        count += nodes[node, FLAGS] & LOOPS
        found[np.uint64(count)] = nodes[node, STAR]
        count += nodes[node, STAR] > 0
    likely = np.empty(len(sources) + 1, np.uint32)
    for label in (first, second, third):
        kept = 0
        for place in range(len(sources) * (label >= 0)):
            likely[np.uint64(kept)] = node = np.uint32(sources[place])
            kept += nodes[node, SIEVE] >> (label & 31) & 1
        for node in likely[:kept]:  # all are asked for before any is searched, or each would wait for memory in turn
            prefetch(edges, 8 * nodes[node, EDGES])
        for node in likely[:kept]:
            low, size = np.uint64(nodes[node, EDGES]), np.uint64(nodes[node + 1, EDGES] - nodes[node, EDGES])
            while size > 1:
                half = size >> np.uint64(1)
                low, size = low + half * np.uint64(edges[low + half, 0] <= label), size - half
            found[np.uint64(count)] = edges[low, 1]
            count += edges[low, 0] == label
    reached = count * element
    for at in range(reached):
        marks[np.uint32(found[at])] = True
        prefetch(nodes, 32 * found[at])
    for at in range(reached):
        found[count] = loop = nodes[np.uint32(found[at]), LOOP]
        count += (loop > 0) & (not marks[np.uint32(loop)])
    for at in range(reached):
        marks[np.uint32(found[at])] = False
    return count


@kernel
def _gather(
    active: bytes, nodes: np.ndarray, queries: np.ndarray, accepts: np.ndarray, gates: np.ndarray, watched: np.ndarray
) -> tuple[int, int, int]:
    """What a state accepts, its piece of the log of `settler`, and its watched nodes. Gives their lengths."""
    accepted, gated, seen, name = 0, 3, 0, 0
    for source in np.frombuffer(active, np.int32):
        node = np.uint32(source)
        accepts[accepted], flags = nodes[node, QUERY], nodes[node, FLAGS]
        accepted += (flags & ONE_QUERY) != 0
        if flags & MANY_QUERIES:
            for at in range(nodes[node, QUERIES], nodes[node + 1, QUERIES]):
                accepts[accepted] = queries[at]
                accepted += 1
        gates[gated], watched[seen], name = node, node, max(name, nodes[node, GATE_NAME])
        gated += nodes[node, GATE_NAME] >= 0
        seen += (flags & WATCHED) != 0
    gates[0], gates[1], gates[2] = CLOSE, name, gated - 3
    return accepted, gated, seen


class Distinct:
    """The distinct numbers among the 32-bit words of some bytes, in no set order."""

    def __init__(self, most: int) -> None:
        self._marks, self._stamp = np.zeros(most + 1, np.uint8), 0

    def __call__(self, words: bytes) -> np.ndarray:
        if self._stamp == 255:  # each call marks with a stamp of its own, so marks are cleared only this often
            self._marks, self._stamp = np.zeros(len(self._marks), np.uint8), 0
        self._stamp += 1
        return _distinct(words, self._marks, self._stamp)


@kernel
def _distinct(words: bytes, marks: np.ndarray, stamp: int) -> np.ndarray:
    numbers = np.frombuffer(words, np.uint32)
    found, count = np.empty(min(len(numbers), len(marks) + 1), np.int64), 0
    for at in range(len(numbers)):
        found[np.uint64(count)] = number = numbers[at]
        count += marks[number] != stamp
        marks[number] = stamp
    return found[:count]
