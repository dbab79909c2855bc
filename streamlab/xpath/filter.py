"""The lazy DFA for use from Python, without the harness."""

from collections.abc import Iterable, Mapping

from streamlab.errors import UserError
from streamlab.xpath.cache import Cache
from streamlab.xpath.engine import Answer, Engine
from streamlab.xpath.lazy_dfa import LazyDfa
from streamlab.xpath.reading import Chunk, Malformed, Reader

MANY_PREDICATES = 3000
MOST_NUMBER = 2**31 - 2


class Filter:
    """Matches many queries against documents, or against the records of one.

    >>> news = Filter(["//item[price > 10]", "/feed/title"])
    >>> news.match("<feed><item><price>12</price></item></feed>").queries.tolist()
    [1]
    >>> news.remove(1), news.add("//price")
    (None, 3)
    >>> news.feed("<feed><pri"), [answer.queries.tolist() for answer in news.feed("ce/></feed>") + news.close()]
    ([], [[3]])
    """

    def __init__(
        self,
        queries: Iterable[str] | Mapping[int, str] = (),
        *,
        namespaces: Mapping[str, str] | None = None,
        record: str | None = None,
        nodes: bool = False,
        memory_bytes: int = 256_000_000,
        compiled: bool | None = None,
    ) -> None:
        """Queries are numbered from 1, unless they are given by number. `memory_bytes` limits the cache of states.

        `compiled` kernels settle predicates several times as fast, and take half a second to load. Unless it is set,
        they are used if thousands of these first queries have predicates.
        """
        queries = [queries] if isinstance(queries, str) else queries
        numbered = queries if isinstance(queries, Mapping) else dict(enumerate(queries, 1))
        self._number = max(numbered, default=0)
        if self._number > MOST_NUMBER or min(numbered, default=0) < 0:
            raise UserError(f"queries are numbered from 0 to {MOST_NUMBER:,}")
        if compiled is None:
            compiled = sum("[" in query for query in numbered.values()) >= MANY_PREDICATES
        self._engine = Engine(LazyDfa, namespaces or {}, Cache(memory_bytes), nodes=nodes, compiled=compiled)
        self._reader, self._split = Reader(self._engine, record, namespaces or {}), record is not None
        self._engine.add(numbered)

    def add(self, query: str) -> int:
        """Gives its number. Like `remove`, it counts from the next document or record that starts."""
        self._engine.add({self._number + 1: query})
        self._number += 1
        return self._number

    def remove(self, number: int) -> None:
        self._engine.remove(number)

    def feed(self, chunk: Chunk) -> list[Answer]:
        """Take the next piece of a document, cut anywhere. Gives the answers of the records that end in it."""
        return self._read(chunk, False)

    def close(self) -> list[Answer]:
        """End the document. Gives its answer or, if it is split, those of any records still due."""
        return self._read(b"", True)

    def abandon(self) -> None:
        """Give up the document, as `Malformed` does. The next `feed` starts another."""
        self._reader.abandon()

    def match(self, document: Chunk) -> Answer:
        if self._split:
            raise UserError("a document of records has many answers; use feed() and close()")
        return self._read(document, True)[0]

    def _read(self, chunk: Chunk, last: bool) -> list[Answer]:
        try:
            return _in_order(self._reader.feed(chunk, last))
        except Malformed as error:
            _in_order(error.answers)
            raise


def _in_order(answers: list[Answer]) -> list[Answer]:
    for answer in answers:
        answer.queries.sort()
    return answers
