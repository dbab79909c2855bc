"""The kernel that settles a table of conjunctions. It reads a log of 32-bit words:

    OPEN                        an element starts
    FACT                        a fact holds at the open element
    CLOSE NAME COUNT GATE...    the element ends, in a state with these gates

The facts of the open elements lie on a stack. Where an element ends, its facts and gates are marked with a new stamp.
The rules that are filed under them are listed, and then tried in one loop. A fact with many rules has them in buckets
by their element's name. The inner loops have no branch that depends on a mark or on the length of a short list: most
rules fail, and which ones cannot be predicted.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamlab.kernels.jit import inline, kernel
from streamlab.kernels.machine import prefetch
from streamlab.xpath.events import MOST_DEPTH
from streamlab.xpath.tree import MOST_TABLED_POSITION

OPEN, CLOSE = -1, -2
TRIGGER, NAME, GATE, NEED, MORE, OUT = range(6)
"""A rule as it is given. MORE is where its further needs start, in a list in which 0 ends each run."""
TRIGGERS, RISES, BUCKETED = range(3)  # the bits of a fact's flags
SLOT, MASK = range(2)  # of a bucketed fact: its first bucket, and the bits of a name that choose among them
AT, TOP, DEPTH, MATCHES, STAMP = range(5)  # the registers
BASE, TIDY = range(2)  # of an open element: where its facts start, and their number when repeats were last dropped
FEW_RULES = 8
"""So many are listed at a stroke. To try them is quicker than to choose: the gate fails those of other names."""


class Settler:
    def __init__(
        self,
        words: Sequence[int],
        more: Sequence[int],
        rising: Collection[int],
        positions: Mapping[tuple[int, int], int],
        names: int,
        numbers: int,
    ) -> None:
        """`positions` has the fact for the nth element of a name; name 0 is any."""
        rows = np.array(words, np.int32).reshape(-1, 6)
        triggers, named = rows[:, TRIGGER], rows[:, NAME] > 0
        filed, by_name = (np.bincount(some, minlength=numbers) for some in (triggers, triggers[named]))
        sizes = (filed > FEW_RULES) * (1 << np.frexp(by_name)[1].astype(np.int64) >> 1)
        buckets = np.column_stack([numbers + sizes.cumsum() - sizes, sizes - 1])
        slots = buckets[triggers, SLOT] + (rows[:, NAME] & buckets[triggers, MASK])
        slots = np.where(named & (sizes[triggers] > 0), slots, triggers)  # a fact's own slot has its other rules
        starts = np.bincount(slots + 1, minlength=numbers + sizes.sum() + 1).cumsum()
        rules = rows[np.argsort(slots), GATE:]
        self._flags = ((np.diff(starts[: numbers + 1]) > 0) << TRIGGERS | (sizes > 0) << BUCKETED).astype(np.uint8)
        self._flags[list(rising)] |= 1 << RISES
        counted = sorted({name for name, _ in positions} | {0})
        columns = np.zeros(names + 1, np.int32)
        columns[counted] = range(len(counted))
        nth = np.zeros((len(counted), MOST_TABLED_POSITION + 2), np.int32)
        for (name, position), fact in positions.items():
            nth[columns[name], position] = fact
        tables = starts, buckets, rules, more, columns, nth
        self._tables = [np.array(table, np.int32, order="C") for table in tables]
        self._counts = np.zeros((MOST_DEPTH + 2, len(counted)), np.int8)
        self._opened = np.zeros((MOST_DEPTH + 2, 2), np.int64)
        self._stack = np.zeros(4 * numbers + 4096, np.int32)
        self._marks = np.zeros(numbers, np.uint8)
        self._lists = np.zeros((3, max(2 * numbers, len(rows) + FEW_RULES) + 1), np.uint32)
        self._matches = np.zeros(len(rows) + 16_384, np.int32)
        self._registers = np.zeros(5, np.int64)

    def reset(self) -> None:
        self._registers[:STAMP] = 0

    def matches(self, log: bytes) -> Iterator[bytes]:
        """The queries that match in this next part of the log, as words. They may repeat."""
        registers, done = self._registers, False
        registers[AT] = 0
        while not done:
            state = self._marks, self._counts, self._opened, self._stack, self._lists, self._matches, registers
            done = _settle(log, *self._tables, self._flags, *state)  # type: ignore[call-arg]
            yield self._matches[: registers[MATCHES]].tobytes()
            if not done and registers[TOP] + 3 * len(self._marks) >= len(self._stack):
                self._stack = np.concatenate([self._stack, np.zeros_like(self._stack)])


@inline
def _next(stamp: int, marks: np.ndarray) -> int:
    if stamp < 255:
        return stamp + 1
    marks[:] = 0
    return 1


@inline
def _add(items: np.ndarray, end: int, item: Any, count: Any) -> int:
    """Append the item if `count` is 1, and not if it is 0. Gives the new end."""
    items[np.uint64(end)] = item
    return end + np.int64(count)  # type: ignore[return-value]


@inline
def _list_rules(slots: np.ndarray, count: int, starts: np.ndarray, rules: np.ndarray, listed: np.ndarray) -> int:
    end = 0
    for place in range(count):
        slot = np.uint64(slots[place])
        first, size = starts[slot], np.int64(starts[slot + np.uint64(1)] - starts[slot])
        prefetch(rules, 16 * first)
        for at in range(FEW_RULES):
            listed[np.uint64(end + at)] = first + at
        if size > FEW_RULES:
            for at in range(FEW_RULES, size):
                listed[np.uint64(end + at)] = first + at
        end += size  # type: ignore[assignment]
    return end


@kernel
def _settle(
    words: bytes,
    starts: np.ndarray,
    buckets: np.ndarray,
    rules: np.ndarray,
    more: np.ndarray,
    columns: np.ndarray,
    nth: np.ndarray,
    flags: np.ndarray,
    marks: np.ndarray,
    counts: np.ndarray,
    opened: np.ndarray,
    stack: np.ndarray,
    lists: np.ndarray,
    matches: np.ndarray,
    registers: np.ndarray,
) -> bool:
    """Go through the log. False if it stopped early, for want of room on the stack or for matches."""
    log, slots, bucketed, listed = np.frombuffer(words, np.int32), lists[0], lists[1], lists[2]
    at, top, depth, stamp, found = registers[AT], registers[TOP], registers[DEPTH], registers[STAMP], 0
    while at < len(log) and top + 3 * len(marks) < len(stack) and found + len(rules) < len(matches):
        word = log[at]
        at += 1
        if word == OPEN:
            if depth == 0:
                top, counts[0] = 0, 0
            depth += 1
            opened[depth, BASE], opened[depth, TIDY], counts[depth] = top, 0, 0
            continue
        if word != CLOSE:
            top = _add(stack, top, word, 1)
        else:
            name, gates, at = log[at], at + 2, at + 2 + log[at + 1]
            for named in range(1 + (columns[name] > 0)):  # its position among all elements, and among its namesakes
                column = columns[name] * named
                counts[depth - 1, column] = min(counts[depth - 1, column] + 1, MOST_TABLED_POSITION + 1)
                position = nth[column, counts[depth - 1, column]]
                top = _add(stack, top, position, position > 0)
            stamp, triggers, searched, passed = _next(stamp, marks), 0, 0, 0
            for place in range(gates, at):
                gate = np.uint32(log[np.uint64(place)])
                marks[gate] = stamp
                triggers = _add(slots, triggers, gate, flags[gate] != 0)
            for place in range(triggers):
                searched = _add(bucketed, searched, slots[place], flags[slots[place]] >> BUCKETED)
            last, top = top, opened[depth, BASE]
            for place in range(top, last):
                fact = np.uint32(stack[np.uint64(place)])
                bits, marks[fact] = flags[fact] * (marks[fact] != stamp), stamp
                triggers = _add(slots, triggers, fact, bits >> TRIGGERS & 1)
                searched = _add(bucketed, searched, fact, bits >> BUCKETED)
                top = _add(stack, top, fact, bits >> RISES & 1)
            for place in range(searched):
                fact = bucketed[place]
                triggers = _add(slots, triggers, buckets[fact, SLOT] + (name & buckets[fact, MASK]), 1)
            for place in range(_list_rules(slots, triggers, starts, rules, listed)):
                rule = listed[place]
                holds = (marks[np.uint32(rules[rule, 0])] == stamp) & (marks[np.uint32(rules[rule, 1])] == stamp)
                passed = _add(listed, passed, rule, holds)
            for place in range(passed):
                other, out = np.uint64(rules[listed[place], 2]), rules[listed[place], 3]
                other += np.uint64(marks[np.uint32(more[other])] == stamp)  # few have a fourth need
                while marks[np.uint32(more[other])] == stamp:
                    other += np.uint64(1)
                found = _add(matches, found, ~out, (more[other] == 0) & (out < 0))
                top = _add(stack, top, out, (more[other] == 0) & (out >= 0))
            depth -= 1
        base = opened[depth, BASE]
        if top - base > 2 * opened[depth, TIDY] + 4096:  # many children repeat the same facts
            last, top, stamp = top, base, _next(stamp, marks)
            for place in range(base, last):
                fact = np.uint32(stack[place])
                top, marks[fact] = _add(stack, top, fact, marks[fact] != stamp), stamp
            opened[depth, TIDY] = top - base
    registers[AT], registers[TOP], registers[DEPTH], registers[MATCHES], registers[STAMP] = at, top, depth, found, stamp
    return at == len(log)
