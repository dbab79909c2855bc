"""SQL text as sqlglot's trees, in DuckDB's dialect, and errors that point into it."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokens import Token

from streamlab.errors import UserError

DIALECT = "duckdb"
TOO_DEEP = "the SQL is nested too deeply; about 40 levels of parentheses can be read, and fewer of DATE()"
_NAMES = {
    "with_": "WITH",
    "group": "GROUP BY",
    "order": "ORDER BY",
    "windows": "WINDOW",
    "laterals": "LATERAL",
    "pivots": "PIVOT",
    "sample": "SAMPLE",
    "query": "a subquery",
    "db": "a schema name",
    "except_": "EXCLUDE",
    "grouping_sets": "GROUPING SETS",
}


def parse(sql: str) -> exp.Expr:
    """The one statement or expression in the text."""
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        tokens = sqlglot.tokenize(sql, read=DIALECT)
        trees = [tree for tree in parse_tokens(tokens, sql) if tree and not isinstance(tree, exp.Semicolon)]
    except ParseError as error:
        first = error.errors[0] if error.errors else None
        place = f" at line {first['line']}, column {first['col']}, near {first['highlight']!r}" if first else ""
        raise UserError(f"the SQL has a syntax error{place}") from None
    except SqlglotError:
        raise UserError("the SQL has a syntax error, such as a quote or comment that is never closed") from None
    if len(trees) != 1:
        raise UserError(f"one SQL statement is needed here, not {len(trees)}")
    check_joins(tokens, trees[0])
    return trees[0]


def parse_tokens(tokens: list[Token], text: str) -> list[exp.Expr | None]:
    """Raises `ParseError` for a mistake of syntax."""
    # Without a limit, sqlglot backtracks for hours on the likes of date(date(date(...))).
    parser = sqlglot.Dialect.get_or_raise(DIALECT).parser(max_nodes=1000 + 20 * len(tokens))
    try:
        with nesting_limit():
            return parser.parse(tokens, text)
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError) or "Maximum number of AST nodes" in str(error):
            raise UserError(TOO_DEEP) from None
        raise
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        raise ParseError("sqlglot's builders of functions fail in many ways on the wrong arguments") from error


def quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql(DIALECT)


def check_joins(tokens: Iterable[Token], tree: exp.Expr) -> None:
    """sqlglot reads a JOIN whose ON was forgotten as a CROSS JOIN."""
    crosses = [join for join in tree.find_all(exp.Join) if join.kind == "CROSS"]
    if crosses and len(crosses) > sum(token.token_type == TokenType.CROSS for token in tokens):
        raise mistake(crosses[-1].this, "a JOIN has no ON or USING; add one, or write CROSS JOIN for all pairs")


@contextmanager
def nesting_limit() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise UserError(TOO_DEEP) from None


def mistake(node: exp.Expr, cause: str) -> UserError:
    """An error that quotes the node and says where it starts."""
    # A * at the very start is none of the user's: sqlglot has made it up, as for a query that starts with FROM.
    places = [part.meta for part in node.walk() if "line" in part.meta and (part.meta["start"] or not part.is_star)]
    place = ""
    if places:
        first = min(places, key=lambda meta: meta["start"])
        place = f" (line {first['line']}, column {max(first['col'] - first['end'] + first['start'], 1)})"
    text = node.sql(DIALECT)
    return UserError(f"{cause}, in `{text if len(text) <= 80 else text[:77] + '...'}`{place}")


def unsupported(node: exp.Expr, name: str | None = None) -> UserError:
    if name is None and isinstance(node, exp.Window):
        name = "a window function (OVER)"
    elif name is None and isinstance(node, exp.Select | exp.Subquery | exp.Exists | exp.Any | exp.All):
        name = "a subquery in an expression"
    elif name is None and isinstance(node, exp.Func):
        name = f"the function {(node.name if isinstance(node, exp.Anonymous) else node.sql_name()).upper()}"
    return mistake(node, f"{name or node.key.upper()} is not supported")


def only(node: exp.Expr, *understood: str) -> None:
    """Refuse any clause or modifier of the node but these, which would otherwise be ignored in silence."""
    for name, value in node.args.items():
        if name not in understood and value not in (None, False, []):
            clause = _NAMES.get(name) or name.strip("_").replace("_", " ").upper()
            raise unsupported(node, f"{node.sql_name()} with {clause}" if isinstance(node, exp.Func) else clause)
