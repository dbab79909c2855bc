"""The parser of queries: the forward subset of XPath 1.0. Anything else raises a UserError that names the construct.

Large sets of queries repeat their steps and predicates, so a query is first cut into these by regular expressions,
and each piece is parsed once. What cannot be cut that way goes through the grammar whole.
"""

import re
from collections.abc import Mapping
from typing import NoReturn

from streamlab.errors import UserError
from streamlab.xpath.tree import IS_LAST, LAST, POSITION, TEXT, Call, Expression, Nodes, Path, Step, Test, mentions, nth
from streamlab.xpath.values import number, string

MOST_CHARACTERS = 20_000
MOST_NESTING = 32
XML_NAMESPACE = "http://www.w3.org/XML/1998/namespace"

_START = (
    "A-Za-z_\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u200c\u200d\u2070-\u218f\u2c00-\u2fef\u3001-\ud7ff"
)
_NAME = f"[{_START}][{_START}0-9.\xb7\u0300-\u036f-]*+"
_TOKEN = (  # slow to compile, and plain paths never need it
    rf"""(?P<name>{_NAME}(?::(?:{_NAME}|\*))?|\*)|(?P<number>[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)"""
    r"""|(?P<literal>"[^"]*+"|'[^']*+')|(?P<sign>//|::|\.\.|[!<>]=|[^ \t\r\n])"""
)
_INSIDE = r"""[^\[\]"']++|"[^"]*+"|'[^']*+'"""
_PREDICATE = rf"\[(?:{_INSIDE}|\[(?:{_INSIDE}|\[(?:{_INSIDE})*+\])*+\])*+\]"
_HEAD = re.compile(r"//?(?:text\(\)|@?(?:\*|[A-Za-z_][A-Za-z0-9_.-]*+))")
_PIECES = re.compile(rf"{_HEAD.pattern}(?:{_PREDICATE})*+|(?s:.+)")
_PREDICATES = re.compile(_PREDICATE)
_LEVELS = (("or",), ("and",), ("=", "!="), ("<", "<=", ">", ">="))
_MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_ARITY = {"not": 1, "contains": 2, "starts-with": 2, "position": 0, "last": 0}
_DOCUMENT_ELEMENT = (Step(False, "*"),)


class Parser:
    """
    >>> [[step.label for step in path] for path in Parser({"a": "urn:x"}).parse("//a:b/@c | d/text()")]
    [['urn:x}b', '@c'], ['d', '#text']]
    """

    def __init__(self, namespaces: Mapping[str, str]) -> None:
        for prefix, uri in namespaces.items():
            if not re.fullmatch(_NAME, prefix) or not uri or "}" in uri or uri[0] == "@":
                raise UserError(f"cannot bind {prefix!r} to {uri!r}: a namespace needs a prefix, such as a, and a URI")
        self._namespaces = {**namespaces, "xml": XML_NAMESPACE}
        self._steps: dict[str, Step] = {}
        self._predicates: dict[str, Expression] = {}

    def parse(self, query: str) -> tuple[Path, ...]:
        """The paths of a union, each from the root. The root itself is given as the document's element."""
        if len(query) > MOST_CHARACTERS:
            raise UserError(f"the query is longer than {MOST_CHARACTERS:,} characters, the limit")
        if path := self._cut(query):
            return (path,)
        return tuple(path or _DOCUMENT_ELEMENT for path in _Grammar(query, self._namespaces).query())

    def _cut(self, text: str) -> Path | None:
        known = self._steps
        try:
            return tuple([known.get(piece) or self._step(piece) for piece in _PIECES.findall(text)])
        except (UserError, _Uncut):  # the grammar has the whole query, and so the right column
            return None

    def _step(self, piece: str) -> Step:
        head = piece.partition("[")[0]
        if not _HEAD.fullmatch(head):
            raise _Uncut
        texts = _PREDICATES.findall(piece, len(head))
        predicates = tuple([self._predicates.get(text) or self._predicate(text) for text in texts])
        label = head.lstrip("/")
        step = Step(head[1] == "/", TEXT if label == "text()" else label, predicates)
        if "last" in piece and _counts_after_last(predicates):
            raise _Uncut
        self._steps[piece] = step
        return step

    def _predicate(self, text: str) -> Expression:
        inner = text[1:-1]
        path = None if inner[:1] == "/" else self._cut(inner[1:] if inner[:2] == "./" else "/" + inner)
        self._predicates[text] = found = Nodes((path,)) if path else _Grammar(text, self._namespaces).predicate()
        return found


class _Uncut(Exception):
    pass


class _Grammar:
    def __init__(self, text: str, namespaces: Mapping[str, str]) -> None:
        self._namespaces = namespaces
        self._tokens = [(found.lastgroup, found[0], found.start()) for found in re.finditer(_TOKEN, text)]
        self._tokens += [(None, "", len(text))] * 2
        self._at = self._nesting = self._predicates = 0

    def query(self) -> tuple[Path, ...]:
        found = self._expression()
        if self._peek():
            self._unexpected()
        if type(found) is not Nodes:
            self._refuse("a query must select nodes; put a comparison or a function in a predicate, as in /a[b=1]", 0)
        return found.paths

    def predicate(self) -> Expression:
        start = self._at
        self._expect("[")
        self._predicates += 1
        found = self._expression()
        self._predicates -= 1
        self._expect("]")
        if found in (LAST, Call("=", (LAST, POSITION))):
            return IS_LAST
        if found != IS_LAST and mentions(found, LAST):
            self._refuse("last() is supported only as [last()] or [position()=last()]", start)
        return nth(found) if isinstance(found, float) else found

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[self._at + ahead][1]

    def _take(self, *texts: str) -> str | None:
        if (text := self._peek()) not in texts:
            return None
        self._at += 1
        return text

    def _expect(self, text: str) -> None:
        if not self._take(text):
            self._unexpected(f", where {text!r} is needed")

    def _refuse(self, cause: str, at: int | None = None) -> NoReturn:
        raise UserError(f"{cause} (column {self._tokens[self._at if at is None else at][2] + 1})")

    def _unexpected(self, more: str = "") -> NoReturn:
        text = self._peek()
        if text in ("+", "-", "*", "div", "mod"):
            self._refuse(f"arithmetic ({text}) is not supported")
        known = {"$": "variables ($) are not supported", "..": "the parent step (..) is not supported"}
        known |= dict.fromkeys("\"'", "a string has no closing quote") | {"": f"the query ends too early{more}"}
        self._refuse(known.get(text, f"unexpected {text[:40]!r}{more}"))

    def _deeper(self) -> None:
        self._nesting += 1
        if self._nesting > MOST_NESTING:
            self._refuse(f"the query is nested more than {MOST_NESTING} deep, the limit")

    def _expression(self, level: int = 0) -> Expression:
        if level == len(_LEVELS):
            return self._union()
        nesting = self._nesting
        if not level:
            self._deeper()
        parts = [self._expression(level + 1)]
        while op := self._take(*_LEVELS[level]):
            parts.append(self._expression(level + 1))
            if op in _MIRRORED:
                self._deeper()
                parts = [_comparison(op, *parts)]
        self._nesting = nesting
        return Call(_LEVELS[level][0], tuple(parts)) if len(parts) > 1 else parts[0]

    def _union(self) -> Expression:
        parts = [self._operand()]
        while self._take("|"):
            parts.append(self._operand())
        if len(parts) == 1:
            return parts[0]
        if any(type(part) is not Nodes for part in parts):
            self._refuse("a union (|) joins paths only", self._at - 1)
        return Nodes(tuple(path for part in parts if type(part) is Nodes for path in part.paths))

    def _operand(self) -> Expression:
        kind, text, _ = self._tokens[self._at]
        found: Expression
        if kind in ("number", "literal"):
            self._at += 1
            return float(text) if kind == "number" else text[1:-1]
        if text == "-" and self._tokens[self._at + 1][0] == "number":
            self._at += 2
            return -float(self._peek(-1))
        if self._take("("):
            found = self._expression()
            self._expect(")")
        elif kind == "name" and self._peek(1) == "(" and text != "text":
            found = self._function(text)
        else:
            return Nodes((self._path(),))
        if self._peek() in ("[", "/", "//"):
            self._refuse("a step or predicate after parentheses, as in (//a)[1], is not supported")
        return found

    def _function(self, name: str) -> Expression:
        if name not in _ARITY:
            self._refuse(f"{name[:40]}() is not supported; the functions are {', '.join(_ARITY)}")
        start, arguments = self._at, list[Expression]()
        self._at += 2
        while not self._take(")"):
            if arguments:
                self._expect("," if self._peek() == "," else ")")
            arguments.append(self._expression())
        if len(arguments) != _ARITY[name]:
            self._refuse(f"{name}() takes {_ARITY[name]} argument{'s' * (_ARITY[name] != 1)}", start)
        return _search(name, *arguments) if len(arguments) == 2 else Call(name, tuple(arguments))

    def _path(self) -> Path:
        if self._predicates and self._peek() in ("/", "//"):
            self._refuse("a path from the root inside a predicate is not supported; for descendants write .//")
        slash = self._take("/", "//")
        if slash == "/" and self._peek() in ("", "|", ")"):
            return ()
        steps, deep = [], slash == "//"
        while True:
            if not self._take("."):
                steps.append(self._step(deep))
                deep = False
            if not (slash := self._take("/", "//")):
                break
            deep |= slash == "//"
        if deep:
            self._refuse("//. selects nodes of every kind, and is not supported; write //* or //text()", self._at - 1)
        return tuple(steps)

    def _step(self, deep: bool) -> Step:
        start, axis = self._at, "attribute" if self._take("@") else "child"
        if axis == "child" and self._peek(1) == "::":
            if (axis := self._peek()) not in ("child", "descendant", "attribute"):
                self._refuse(f"the axis {axis[:40]}:: is not supported; the axes are child, descendant and attribute")
            self._at += 2
        kind, label, _ = self._tokens[self._at]
        if kind != "name":
            self._unexpected(", where a step is needed")
        if self._peek(1) == "(":
            if label != "text" or axis == "attribute":
                self._refuse(f"{label[:40]}() is not supported as this step")
            self._at += 2
            self._expect(")")
            label = TEXT
        else:
            prefix, colon, local = label.partition(":")
            if colon and prefix not in self._namespaces:
                self._refuse(f"the prefix {prefix[:40]!r} is not bound to a namespace")
            label = "@" * (axis == "attribute") + (f"{self._namespaces[prefix]}}}{local}" if colon else label)
            self._at += 1
        predicates = []
        while self._peek() == "[":
            predicates.append(self.predicate())
        if axis == "descendant" and any(mentions(each, POSITION) for each in predicates):
            self._refuse("a position on descendant:: is not supported; on // it counts among siblings", start)
        if _counts_after_last(tuple(predicates)):
            self._refuse("a position after [last()] is not supported", start)
        return Step(deep or axis == "descendant", label, tuple(predicates))


def _counts_after_last(predicates: tuple[Expression, ...]) -> bool:
    return IS_LAST in predicates and any(mentions(p, POSITION) for p in predicates[predicates.index(IS_LAST) + 1 :])


def _comparison(op: str, left: Expression, right: Expression) -> Expression:
    """A path against a constant holds if any node passes, so the test moves to its last step, where it is indexed."""
    if isinstance(left, float | str) and not isinstance(right, float | str):
        op, left, right = _MIRRORED[op], right, left
    if type(left) is not Nodes or not isinstance(right, float | str):
        return Call(op, (left, right))
    test = Test(op, right if op in ("=", "!=") else number(right))
    parts = [_exists(path, test) for path in left.paths]
    return parts[0] if len(parts) == 1 else Call("or", tuple(parts))


def _search(name: str, text: Expression, part: Expression) -> Expression:
    """`contains` or `starts-with`, which look at a path's first node. Where a step can name that, it is indexed."""
    if type(text) is Nodes and len(text.paths) == 1 and isinstance(part, float | str) and part != "":
        path, test = text.paths[0], Test(name, string(part))
        if not path or (len(path) == 1 and not path[0].deep and path[0].atom and path[0].label != TEXT):
            return _exists(path, test)
        if len(path) == 1 and not path[0].deep and IS_LAST not in path[0].predicates:
            return _exists((path[0].where(nth(1.0)),), test)
    return Call(name, (text, part))


def _exists(path: Path, test: Test) -> Expression:
    """An `and` of one part makes the node-set a boolean, for whatever compares it next."""
    return Call("and", (Nodes(((*path[:-1], path[-1].where(test)),)),)) if path else test
