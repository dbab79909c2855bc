"""A script's text as statements.

sqlglot reads DuckDB's dialect. What streamlab adds to that is put into DuckDB's words token by token, so that every
node keeps its line and column in the script.
"""

import logging
import re
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import ClassVar, Literal, NamedTuple

from sqlglot import TokenType, exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokens import Token

from streamlab.aggregates.catalog import Catalog
from streamlab.aggregates.syntax import definition_end
from streamlab.errors import UserError
from streamlab.expressions.arithmetic import MICROSECONDS
from streamlab.expressions.literals import unit
from streamlab.expressions.syntax import check_joins, mistake, parse_tokens, unsupported
from streamlab.sql.calls import VOLATILE, written

WINDOWINGS = ("TUMBLE", "HOP", "SESSION")
STATEMENTS = "SELECT, EXPLAIN, CREATE, DROP, INSERT, UPDATE, DELETE, BEGIN, COMMIT, ROLLBACK and AGGREGATE"
TABLE_FUNCTIONS = ("range", "generate_series", "unnest", "repeat", "json_each", "json_tree")
"""Of DuckDB's. Its others read files, run SQL from text, or change its settings."""
_MARK = "\0"  # before a function's name, so that sqlglot does not take it for one of its own
_SIGNS = {
    **{TokenType.L_PAREN: "(", TokenType.R_PAREN: ")", TokenType.COMMA: ",", TokenType.DASH: "-"},
    **{TokenType.NUMBER: "1", TokenType.STRING: "s"},
    **dict.fromkeys((TokenType.NULL, TokenType.TRUE, TokenType.FALSE), "w"),
    **dict.fromkeys((TokenType.DATE, TokenType.TIMESTAMP, TokenType.TIMESTAMPNTZ), "t"),
}
_CONSTANT_ROWS = re.compile(r"(?:\((?:(?:-?1|t?s|w)(?:,(?!\))|(?=\))))++\)(?:,(?!$)|$))++")  # over `_SIGNS`


class _Tokenizer(DuckDB.Tokenizer):
    COMMANDS: ClassVar = set()


class Statement(NamedTuple):
    tokens: list[Token]
    text: str
    """The whole script."""
    aggregate: bool = False

    @property
    def place(self) -> str:
        return _place(self.text, self.tokens[0].start)

    def locate(self, message: str) -> str:
        """The place of the first name that a message quotes, or else of the statement."""
        quoted = (
            token for token in self.tokens if f'"{token.text}"' in message or f"name {token.text} does " in message
        )
        first = min(quoted, key=lambda token: message.find(token.text), default=self.tokens[0])
        return _place(self.text, first.start)


class Parsed(NamedTuple):
    tree: exp.Expr
    kind: Literal["plain", "stream", "explain"] = "plain"
    watermark: tuple[exp.Expr, exp.Expr] | None = None
    """WATERMARK FOR the first AS the second."""


def _place(text: str, offset: int) -> str:
    return f"line {text.count(chr(10), 0, offset) + 1}, column {offset - text.rfind(chr(10), 0, offset)}"


def statements(text: str) -> Iterator[Statement]:
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    if _MARK in text:
        raise UserError(f"the script holds a NUL character; save it as UTF-8 ({_place(text, text.index(_MARK))})")
    tokenizer = _Tokenizer(dialect="duckdb")
    try:
        tokens = tokenizer.tokenize(text)
    except TokenError:
        after = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        place = _place(text, len(text) - len(text[after:].lstrip()))
        raise UserError(f"a quote or a comment is never closed ({place})") from None
    first = 0
    while first < len(tokens):
        end, stop = definition_end(text, tokens[first].start), first
        while stop < len(tokens) and (
            tokens[stop].token_type != TokenType.SEMICOLON if end is None else tokens[stop].start < end
        ):
            stop += 1
        if stop > first:
            yield Statement(tokens[first:stop], text, end is not None)
        first = max(stop, first + 1)


def check_repeatable(text: str) -> None:
    """Refuse a script whose tables could differ when it is run again."""
    for statement in statements(text):
        words = [*_words(statement.tokens), ""]
        for token, word, after in zip(statement.tokens, words, words[1:], strict=False):
            called = after == "(" or word.startswith(("CURRENT_", "LOCALTIME"))
            if (called and VOLATILE.fullmatch(word)) or word == "TABLESAMPLE" or (word, after) == ("USING", "SAMPLE"):
                cause = f"{word} gives another value on each run, and a restart runs the script again"
                raise UserError(f"{cause}; put its values in a file ({_place(text, token.start)})")


def parse(statement: Statement, aggregates: Catalog) -> Parsed:
    tokens, text = list(statement.tokens), statement.text
    words = _words(tokens[:6])
    if words[0] == "EXPLAIN" and len(tokens) > 1:
        return Parsed(parse(statement._replace(tokens=tokens[1:]), aggregates).tree, "explain")
    if words[:2] == ["START", "TRANSACTION"]:
        tokens[0] = _like(tokens[0], TokenType.BEGIN, "BEGIN")
    elif words[0] == "TABLE" and words[2:3] == ["("]:
        tokens.insert(0, _like(tokens[0], TokenType.CREATE, "CREATE"))
    elif words[:3] == ["INSERT", "INTO", "STDOUT"] and len(tokens) > 3:
        tokens = tokens[3:]
    kind: Literal["plain", "stream"] = "plain"
    watermark, at = None, 3 if words[1:3] == ["OR", "REPLACE"] else 1
    if words[0] in ("CREATE", "DROP") and words[at : at + 1] == ["STREAM"]:
        kind, tokens[at] = "stream", _like(tokens[at], TokenType.TABLE, "TABLE")
        tokens, watermark = _take_watermark(tokens, text)
    if tokens[0].token_type == TokenType.CREATE:
        tokens = _without_storage(tokens)
    tokens, more_rows = _take_constant_rows(tokens)
    tree = _tree(_translated(tokens, aggregates), text)
    if more_rows:
        tree.expression.append("expressions", exp.Var(this=more_rows))
    _normalize(tree)
    _check(tree)
    return Parsed(tree, kind, watermark)


def _words(tokens: list[Token]) -> list[str]:
    """Keywords in upper case, and nothing for what is quoted."""
    return ["" if each.token_type in (TokenType.STRING, TokenType.IDENTIFIER) else each.text.upper() for each in tokens]


def _like(token: Token, kind: TokenType, text: str) -> Token:
    return Token(kind, text, token.line, token.col, token.start, token.end)


def _tree(tokens: list[Token], text: str) -> exp.Expr:
    for one, other in pairwise(tokens):  # sqlglot would leave the item out, and move the later ones up
        if other.token_type == TokenType.COMMA and one.token_type in (TokenType.COMMA, TokenType.L_PAREN):
            raise UserError(f"syntax error: nothing stands before the comma ({_place(text, other.start)})")
    try:
        (tree,) = parse_tokens(tokens, text)
    except ParseError as error:
        found = error.errors[0] if error.errors else {}
        near = (each for each in tokens if (each.line, each.col) == (found.get("line"), found.get("col")))
        token = next(near, tokens[0])
        raise UserError(
            f"syntax error at {text[token.start : token.end + 1]!r} ({_place(text, token.start)})"
        ) from None
    assert tree
    check_joins(tokens, tree)
    return tree


def _end_of_item(tokens: list[Token], start: int) -> int:
    """Where the comma or the closing parenthesis is that ends what starts here."""
    depth = 0
    for at in range(start, len(tokens)):
        kind = tokens[at].token_type
        if not depth and kind in (TokenType.COMMA, TokenType.R_PAREN):
            return at
        depth += (kind == TokenType.L_PAREN) - (kind == TokenType.R_PAREN)
    return len(tokens)


def _end_of_list(tokens: list[Token], at: int) -> int:
    """Where the parenthesis is that closes this one."""
    while at < len(tokens) and tokens[at].token_type != TokenType.R_PAREN:
        at = _end_of_item(tokens, at + 1)
    return at


def _take_watermark(tokens: list[Token], text: str) -> tuple[list[Token], tuple[exp.Expr, exp.Expr] | None]:
    words = _words(tokens)
    at = next((at for at in range(1, len(words)) if words[at : at + 2] == ["WATERMARK", "FOR"]), None)
    if at is None:
        return tokens, None
    stop = _end_of_item(tokens, at)
    if stop < at + 5 or words[at + 3] != "AS" or words[at - 1] != ",":
        place = _place(text, tokens[at].start)
        raise UserError(f"after the columns and a comma, write WATERMARK FOR ts AS ts - INTERVAL '5' SECOND ({place})")
    return tokens[: at - 1] + tokens[stop:], (_tree(tokens[at + 2 : at + 3], text), _tree(tokens[at + 4 : stop], text))


def _take_constant_rows(tokens: list[Token]) -> tuple[list[Token], str]:
    """An INSERT up to its first row of VALUES, and the others as SQL, if they are constants and so need no tree."""
    head = [each.token_type for each in takewhile(lambda each: each.token_type != TokenType.VALUES, tokens)]
    if head[:1] != [TokenType.INSERT] or {TokenType.SELECT, TokenType.FROM, TokenType.WITH}.intersection(head):
        return tokens, ""
    first_end = _end_of_item(tokens, len(head))
    if not _CONSTANT_ROWS.fullmatch("".join(_SIGNS.get(each.token_type, "?") for each in tokens[len(head) + 1 :])):
        return tokens, ""
    rest = tokens[first_end + 1 :]
    words = (
        each.text.replace("'", "''").join("''") if each.token_type == TokenType.STRING else each.text for each in rest
    )
    return tokens[:first_end], " ".join(words)


def _without_storage(tokens: list[Token]) -> list[Token]:
    """ATLaS's MEMORY, BTREE(...) and INDEX(...) after a table's columns say how to store it, and change no result."""
    words = _words(tokens)
    if words[1:2] != ["TABLE"] or words[3:4] != ["("]:
        return tokens
    stop = _end_of_list(tokens, 3)
    rest = stop + 1
    while words[rest : rest + 1] == ["MEMORY"] or words[rest : rest + 2] in (["BTREE", "("], ["INDEX", "("]):
        rest = rest + 1 if words[rest] == "MEMORY" else [*words, ")"].index(")", rest) + 1
    return tokens[: stop + 1] + tokens[rest:]


def _translated(tokens: list[Token], aggregates: Catalog) -> list[Token]:
    """`SLIDE m` becomes the frame's end, `AND SLIDE(m)`, and Flink's `TABLE s PARTITION BY k` becomes `s, k`."""
    words, out, at, closing, windowing = [*_words(tokens), "", ""], [], 0, -1, -1
    calls_end = set()
    while at < len(tokens):
        token, word, before = tokens[at], words[at], words[at - 1]
        if at == closing:
            out.append(_like(token, TokenType.R_PAREN, ")"))
        defined = words[at + 1] == "(" and bool(aggregates.find(token.text, over=True))
        if defined and not aggregates.find(token.text):
            defined = words[_end_of_list(tokens, at + 1) + 1] == "OVER"
        if defined or (words[at + 1] == "(" and word in WINDOWINGS):
            token = _like(token, TokenType.VAR, _MARK + token.text)
            calls_end.add(_end_of_list(tokens, at + 1))
            windowing = _end_of_item(tokens, at + 2) if word in WINDOWINGS else windowing
        elif word == "->" and at - 1 in calls_end:  # ATLaS's way to pick an aggregate's result
            token = _like(token, TokenType.DOT, ".")
        elif word == "UNLIMITED" and words[at + 1] == "PRECEDING":  # ESL's word
            token = _like(token, TokenType.VAR, "UNBOUNDED")
        elif word == "TABLE" and before == "(" and words[at - 2] in WINDOWINGS:
            at += 1
            continue
        elif token.token_type == TokenType.PARTITION_BY and at < windowing:
            token = _like(token, TokenType.COMMA, ",")
        elif word == "SLIDE" and (before == "PRECEDING" or words[at - 2 : at] == ["CURRENT", "ROW"]):
            out = out[:-3] if words[at - 3] == "AND" and before == "ROW" else out
            out += [_like(token, TokenType.AND, "AND"), _like(token, TokenType.VAR, "SLIDE")]
            token, closing = _like(token, TokenType.L_PAREN, "("), _end_of_item(tokens, at)
        elif before in ("RANGE", "SLIDE") and word.isdecimal() and unit(words[at + 1]) in MICROSECONDS:
            out.append(_like(token, TokenType.INTERVAL, "INTERVAL"))
        out.append(token)
        at += 1
    return out


def shown(node: exp.Expr) -> str:
    """SQL for people, with SLIDE as they write it."""
    return re.sub(r" AND slide\((.*?)\)", r" AND CURRENT ROW SLIDE \1", written(node))


def _check(tree: exp.Expr) -> None:
    """Refuse what would reach past the script's tables, or change them behind their views."""
    for node in tree.find_all(exp.Table, exp.Lateral, exp.Into, exp.CTE):
        if isinstance(node, exp.Into):
            raise unsupported(node, "SELECT INTO (unlike CREATE TABLE name AS SELECT)")
        if isinstance(node, exp.CTE):
            if not isinstance(node.this, exp.Query | exp.Values | exp.Pivot):
                raise unsupported(node, "a WITH that is not a query")
        elif node.args.get("rows_from") or not isinstance(node.this, exp.Identifier | exp.Query | exp.Values | None):
            name = written(node.this or node).partition("(")[0].lower()
            if name not in TABLE_FUNCTIONS and name.upper() not in (*WINDOWINGS, "TABLE"):
                known = ", ".join((*map(str.lower, WINDOWINGS), *TABLE_FUNCTIONS))
                raise mistake(node, f"the functions in FROM are {known}; a file is read with --input")


def _normalize(tree: exp.Expr) -> None:
    """What must be the same whichever engine answers: the types, and the names of a result's columns."""
    nodes = list(tree.find_all(exp.Anonymous, exp.Identifier, exp.DataType, exp.Select))
    for node in nodes:
        if isinstance(node, exp.Anonymous | exp.Identifier) and node.name.startswith(_MARK):
            node.set("this", node.name.removeprefix(_MARK))
            node.meta["defined"] = isinstance(node, exp.Anonymous) and not isinstance(node.parent, exp.Table)
        elif isinstance(node, exp.DataType) and node.this in (exp.DataType.Type.FLOAT, exp.DataType.Type.DOUBLE):
            node.replace(exp.DataType.build("DOUBLE"))
    for select in (node for node in nodes if isinstance(node, exp.Select)):
        for item in select.expressions:
            if not (item.alias or item.is_star or isinstance(item, exp.Column) or item.find(exp.Columns)):
                named = exp.Alias(alias=exp.to_identifier(shown(item), quoted=True))
                item.replace(named)
                named.set("this", item)
                named.meta["unnamed"] = True
