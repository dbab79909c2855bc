"""Drives an engine from characters, through expat, or from ready tokens. It also cuts a document into records.

    reader.feed(chunk) ... reader.close()    a document; both add to `reader.answers`

A fault raises `Malformed` and gives the document up. Nothing outside the document is ever read.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from pyexpat import ErrorString, ExpatError, ParserCreate, errors
from typing import Any, NoReturn

from streamlab.errors import UserError
from streamlab.xpath.cache import Cache
from streamlab.xpath.engine import Answer, Engine
from streamlab.xpath.entities import Entities
from streamlab.xpath.events import MOST_DEPTH, Handlers, Refused, too_deep
from streamlab.xpath.lazy_dfa import LazyDfa
from streamlab.xpath.nfa import Nfa
from streamlab.xpath.syntax import Parser

SLICE_BYTES = 1 << 15
SLICE_TOKENS = 2048
MOST_TAG_BYTES = 16_000_000
START, END, TEXT, GAP = range(4)
Token = tuple[int, str, Any]
"""(START, name, attributes), (END, name, None), (TEXT, characters, None) or (GAP, "", None) for a comment."""
Chunk = bytes | str | list[Token]
_DECLARATION_BYTES = 200
_UTF8 = re.compile(rb"""(?:\xef\xbb\xbf)?<\?xml\s[^>]*encoding\s*=\s*["'](?i:utf_?8)["']""")
"""ElementTree writes this spelling if asked to, and expat would take it for ASCII."""
_AMPLIFIED = errors.codes[errors.XML_ERROR_AMPLIFICATION_LIMIT_BREACH]


class Malformed(UserError):
    """`answers` are those of the records that ended before the fault, and have not been given yet."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.answers: list[Answer] = []


class Expat:
    """One document's parser."""

    def __init__(self, handlers: Handlers) -> None:
        self._parser = parser = ParserCreate(None, "}", None)
        parser.StartElementHandler, parser.EndElementHandler = handlers.start, handlers.end
        if handlers.text:
            parser.buffer_text, parser.CharacterDataHandler = True, handlers.text
            parser.CommentHandler = parser.ProcessingInstructionHandler = handlers.gap
        if hasattr(parser, "SetReparseDeferralEnabled"):  # from expat 2.6 on, a record's end could wait for more input
            parser.SetReparseDeferralEnabled(False)
        self._entities = Entities(parser)
        self._drain = handlers.drain
        self._fed = self._drained = 0
        self._head = b""

    def feed(self, chunk: bytes | str, last: bool = False) -> None:
        parser = self._parser
        if not self._fed:
            chunk = self._head + (chunk.encode() if isinstance(chunk, str) else chunk) if self._head else chunk
            if isinstance(chunk, bytes):
                if not last and len(chunk) < _DECLARATION_BYTES and b">" not in chunk:
                    self._head = chunk
                    return
                if _UTF8.match(chunk, 0, _DECLARATION_BYTES):
                    parser.Parse("", False)  # a str sets the encoding
        try:
            for at in range(0, len(chunk) or last, SLICE_BYTES):
                if self._fed - self._drained >= SLICE_BYTES:
                    self._drained = self._fed
                    self._drain()
                    if self._fed - parser.CurrentByteIndex > MOST_TAG_BYTES:  # expat would scan it again and again
                        raise Refused(f"a tag or comment is longer than {MOST_TAG_BYTES // 10**6} MB, the limit")
                part = chunk[at : at + SLICE_BYTES]
                self._fed += len(data := part.encode() if isinstance(part, str) else part)
                self._entities.look_ahead(parser, data)
                parser.Parse(part, last and at + SLICE_BYTES >= len(chunk))  # expat counts no lines in the final part
        except ExpatError as error:
            amplified = "entities expand to over 100 times the document's size, the limit"
            self._fail(amplified if error.code == _AMPLIFIED else ErrorString(error.code))
        except Refused as error:
            self._fail(str(error))
        except UnicodeEncodeError:
            self._fail("the text after this has a lone surrogate, which is no character")
        except (ValueError, LookupError) as error:
            if self._fed and parser.ErrorCode != errors.codes[errors.XML_ERROR_UNKNOWN_ENCODING]:
                raise
            self._fail(f"{error}; save the document as UTF-8")

    def _fail(self, cause: str) -> NoReturn:
        line, column = self._parser.CurrentLineNumber, self._parser.CurrentColumnNumber + 1
        raise Malformed(f"line {line}, column {column}: {cause}") from None


class Tokens:
    """One document's ready tokens. Names are taken on trust; the nesting is checked."""

    def __init__(self, handlers: Handlers) -> None:
        self._handlers, self._depth, self._roots = handlers, 0, 0

    def feed(self, chunk: list[Token], last: bool = False) -> None:
        (start, end, text, gap, drain), depth = self._handlers, self._depth
        try:
            for at in range(0, len(chunk), SLICE_TOKENS):
                if at or depth:
                    drain()
                for kind, name, attributes in chunk[at : at + SLICE_TOKENS]:
                    if kind == START:
                        if not depth:
                            self._roots += 1
                        depth += 1
                        start(name, attributes)
                    elif kind == END:
                        if not depth:
                            raise Refused("an element ends that has not started")
                        depth -= 1
                        end(name)
                    elif text and depth:
                        text(name) if kind == TEXT else gap()
            if last and (depth or self._roots != 1):
                raise Refused("the tokens are not those of one whole element")
        except Refused as error:
            raise Malformed(str(error)) from None
        self._depth = depth


def tokens(chunks: Iterable[bytes | str]) -> Iterator[list[Token]]:
    """A document's tokens, a list for each chunk and one for its end.

    >>> list(tokens(["<a b='1'>x</", "a>"]))[0]
    [(0, 'a', {'b': '1'}), (2, 'x', None)]
    """
    found: list[Token] = []
    parser = Expat(
        Handlers(
            lambda name, attributes: found.append((START, name, attributes)),
            lambda name: found.append((END, name, None)),
            lambda text: found.append((TEXT, text, None)),
            lambda *_: found.append((GAP, "", None)),
        )
    )
    for chunk in chunks:
        parser.feed(chunk)
        yield found.copy()
        found.clear()
    parser.feed(b"", True)
    yield found


class Reader:
    def __init__(self, engine: Engine, record: str | None, namespaces: Mapping[str, str]) -> None:
        self._engine = engine
        self._records = None if record is None else record_automaton(record, namespaces)
        self._source: Any = None
        self._answers: list[Answer] = []

    def feed(self, chunk: Chunk, last: bool = False) -> list[Answer]:
        """The answers of the records that end in this chunk, or with the `last` chunk that of the document."""
        if self._source is None:
            handlers = self._split(self._records) if self._records else self._engine.begin()
            self._source = (Tokens if isinstance(chunk, list) else Expat)(handlers)
        elif chunk and isinstance(chunk, list) != isinstance(self._source, Tokens):
            raise UserError("a document comes either as characters or as tokens, not as both")
        try:
            self._source.feed(chunk, last)
        except BaseException as error:
            if isinstance(error, Malformed):
                error.answers = self._answers
            self.abandon()
            raise
        if last:
            self._source = None
            if not self._records:
                return [self._engine.finish()]
        answers, self._answers = self._answers, []
        return answers

    def abandon(self) -> None:
        self._engine.abandon()
        self._source, self._answers = None, []

    def _split(self, records: LazyDfa) -> Handlers:
        engine, outside = self._engine, [records.initial]
        inner, depth = engine.begin(), 0

        def start(name: str, attributes: dict[str, str]) -> None:
            nonlocal inner, depth
            if not depth:
                if not (state := outside[-1][name]).accepts:
                    if len(outside) > MOST_DEPTH:
                        raise too_deep()
                    outside.append(state)
                    return
                inner = engine.begin()
            depth += 1
            inner.start(name, attributes)

        def end(name: str) -> None:
            nonlocal depth
            if not depth:
                outside.pop()
                return
            inner.end(name)
            depth -= 1
            if not depth:
                self._answers.append(engine.finish())

        def text(piece: str) -> None:
            if depth and inner.text:
                inner.text(piece)

        return Handlers(start, end, text, lambda *_: inner.gap(), lambda: inner.drain())


def record_automaton(record: str, namespaces: Mapping[str, str]) -> LazyDfa:
    parser, nfa = Parser(namespaces), Nfa()
    try:
        paths = parser.parse(record)
    except UserError as error:
        raise UserError(f"the record path: {error}") from None
    root = nfa.root()
    for path in paths:
        if not all(step.plain for step in path):
            raise UserError("the record path names elements, and has no predicates, as in /feed/item or //item")
        nfa.accept(nfa.extend(root, path), 1)
    return LazyDfa(nfa, Cache(1 << 20), None)
