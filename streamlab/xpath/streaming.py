"""The algorithms that match during the parse. They share the parser and the rules for predicates, and differ in how
they run the automaton."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from streamlab.harness.fields import Model
from streamlab.xpath.algorithm import Job, Matcher
from streamlab.xpath.cache import Cache
from streamlab.xpath.engine import Engine
from streamlab.xpath.lazy_dfa import LazyDfa
from streamlab.xpath.nfa import Automaton
from streamlab.xpath.reading import Reader
from streamlab.xpath.sax import PerQuery
from streamlab.xpath.yfilter import SharedNfa


class Streaming(Matcher):
    class Options(Model):
        compiled: bool = True
        """Whether kernels settle the predicates that they can, and gather the matches. If not, Python does."""

    automaton: ClassVar[type[Automaton]]

    def register(self, job: Job) -> None:
        cache = Cache(job.memory_bytes, job.budget)
        self._engine = Engine(self.automaton, job.namespaces, cache, nodes=False, compiled=self.options.compiled)
        self._engine.add(job.queries)
        self._engine.begin()
        self._reader = Reader(self._engine, job.record, job.namespaces)

    def match(self, chunks: Iterable[Any]) -> Iterator[np.ndarray]:
        rest = iter(chunks)
        chunk = next(rest, b"")
        while chunk is not None:
            following = next(rest, None)
            for answer in self._reader.feed(chunk, following is None):
                yield answer.queries
            chunk = following

    def metrics(self) -> dict[str, Any]:
        return {"states": self._engine.states, "cache_flushes": self._engine.cache.flushes}


class Sax(Streaming):
    """An automaton for each query, over the parser's events."""

    automaton, learns = PerQuery, False


class YFilter(Streaming):
    """One nondeterministic automaton, shared by all queries' prefixes (Diao et al., 2003)."""

    automaton, learns = SharedNfa, False


class LazyDfaFilter(Streaming):
    """The shared automaton, made deterministic as paths are met (Green et al., 2003)."""

    automaton = LazyDfa
