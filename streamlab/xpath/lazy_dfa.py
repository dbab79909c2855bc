"""The lazy DFA: the shared automaton, made deterministic only along the paths that documents have.

Green, Miklau, Onizuka and Suciu, 2003.

A state is a set of the NFA's nodes. The first time that a name is met in a state, the move is worked out as YFilter
would, and is kept. From then on it is one look-up, whatever the number of queries.

Memory: the NFA, and a state for each distinct set that was met, within the cache's limit.
Cost: for each element, one look-up, or an NFA's move at first sight.
Departure: a full cache is emptied. The states of open elements stay valid, so that can happen within a document.
"""

from sys import getsizeof
from typing import Any

from streamlab.xpath.cache import ENTRY_BYTES
from streamlab.xpath.nfa import Automaton, State


class LazyDfa(Automaton):
    shared = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._known: dict[Any, State] = {}
        self._sources: list[State] = []
        self._labels: dict[str, str] = {}
        """One copy of each, which stays in the CPU's cache."""
        self._most = 0
        self.cache.forgetters.append(self._forget)

    def most_states(self) -> int:
        return max(self._most, len(self._known)) + 1

    def move(self, state: State, label: str) -> State:
        nodes, size = self.moves.step(state.nodes, label), ENTRY_BYTES + getsizeof(label)
        if (target := self._known.get(nodes)) is None:
            target = self.state(nodes)
            size += ENTRY_BYTES + target.size_bytes()
        if self.cache.admits(size):
            if not state:
                self._sources.append(state)
            self._known[nodes] = state[self._labels.setdefault(label, label)] = target
        return target

    def _forget(self) -> None:
        self._most = max(self._most, len(self._known))
        for state in self._sources:
            state.clear()
        self._sources.clear()
        self._known.clear()
        self._labels.clear()
