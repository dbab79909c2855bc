"""Evaluates an expression over a batch of rows, one numpy or Arrow call per operator.

Values are words (see `streamlab.columns.words`), so a condition holds where its words equal 1. CASE and COALESCE
evaluate a branch only for the rows that reach it, so they can guard against an error.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamlab.columns.types import BOOLEAN, DATE, FLOAT, TEXT
from streamlab.columns.words import Column, encode, sortable
from streamlab.errors import UserError
from streamlab.expressions import arithmetic
from streamlab.expressions.tree import Expression, Reference, references
from streamlab.kernels.spans import Spans
from streamlab.kernels.texts import NULL, Texts


class Batch(NamedTuple):
    columns: Mapping[Reference, np.ndarray]
    size: int
    texts: Texts

    def take(self, positions: np.ndarray, expression: Expression) -> "Batch":
        """Some rows, with the columns that the expression needs."""
        if len(positions) == self.size:
            return self
        return Batch(
            {name: self.columns[name][positions] for name in references(expression)}, len(positions), self.texts
        )


def evaluate(expression: Expression, batch: Batch) -> np.ndarray:
    """A word for each row. The array may be one of the batch's, so do not write to it."""
    op = expression.op
    if op == "column":
        return batch.columns[expression.value]
    if op == "literal":
        return np.full(batch.size, word_of(expression.value, batch.texts))
    if op in _LAZY:
        return _LAZY[op](expression, batch)
    arguments = [evaluate(argument, batch) for argument in expression.args]
    if op in _ON_NULLS:
        return _ON_NULLS[op](expression, batch.texts, *arguments).astype(np.int64, copy=False)
    null = arguments[0] == NULL
    for other in arguments[1:]:
        null |= other == NULL
    if not null.any():
        return _operate(expression, batch.texts, arguments)
    known, result = (~null).nonzero()[0], np.full(batch.size, NULL)
    result[known] = _operate(expression, batch.texts, [argument[known] for argument in arguments])
    return result


def word_of(value: int | str | None, texts: Texts) -> int:
    """The word for a literal's value."""
    if isinstance(value, str):
        return int(texts.encode(Spans.of([value.encode()]))[0])
    return NULL if value is None else value


def _operate(expression: Expression, texts: Texts, arguments: list[np.ndarray]) -> np.ndarray:
    op = expression.op
    if op in _COMPARISONS:
        return _compare(op, expression.args[0], texts, *arguments).astype(np.int64)
    if op == "not":
        return 1 - arguments[0]
    if op == "in":
        return np.isin(arguments[0], [word_of(value, texts) for value in expression.value]).astype(np.int64)
    if op in arithmetic.OPERATORS:
        with np.errstate(all="ignore"):
            return arithmetic.OPERATORS[op](expression, *arguments)
    if op == "to_text" and expression.args[0].type == DATE and (arguments[0] < _YEAR_ONE).any():
        raise UserError("a date before the year 1 cannot be cast to text")
    arrays = (
        Column(words, each.type, texts).to_arrow() for words, each in zip(arguments, expression.args, strict=True)
    )
    return encode(_on_text(expression, *arrays), expression.type, texts)


_YEAR_ONE = np.datetime64("0001-01-01").astype(np.int64)
_COMPARISONS = {"=": np.equal, "<>": np.not_equal, "<": np.less, "<=": np.less_equal}


def _compare(op: str, operand: Expression, texts: Texts, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    if op in ("<", "<=") and operand.type == TEXT:
        import pyarrow.compute as pc

        arrays = [texts.decode(words).to_arrow() for words in (left, right)]
        return encode(pc.call_function(_COMPARISONS[op].__name__, arrays), BOOLEAN, texts) == 1
    if op in ("<", "<=") and operand.type == FLOAT:
        left, right = sortable(left), sortable(right)
    return _COMPARISONS[op](left, right)


def _on_text(expression: Expression, first: pa.Array, *others: pa.Array) -> Any:
    import pyarrow.compute as pc

    op, value = expression.op, expression.value
    if op == "like":
        pieces = ({"%": ".*", "_": "."}.get(letter) or re.escape(letter) for letter in value)
        return pc.match_substring_regex(first, f"(?s)^{''.join(pieces)}$")
    if op == "||":
        return pc.binary_join_element_wise(first, *others, Spans.of([b""]).to_arrow().view(TEXT.arrow)[0])
    if op == "substring":
        return pc.utf8_slice_codeunits(first, *value)
    if op == "trim":
        return pc.replace_substring_regex(first, r"^\p{Zs}+|\p{Zs}+$", "")
    if op == "to_text":
        return first
    return pc.call_function(f"utf8_{op}", [first])


def _case(expression: Expression, batch: Batch) -> np.ndarray:
    """The arguments are test, result, test, result and so on, then the result for the rows that pass no test."""
    result, waiting = np.empty(batch.size, np.int64), np.arange(batch.size)
    for test, branch in zip(expression.args[::2], expression.args[1::2], strict=False):
        passed = evaluate(test, batch.take(waiting, test)) == 1
        taken, waiting = waiting[passed], waiting[~passed]
        result[taken] = evaluate(branch, batch.take(taken, branch))
    result[waiting] = evaluate(expression.args[-1], batch.take(waiting, expression.args[-1]))
    return result


def _coalesce(expression: Expression, batch: Batch) -> np.ndarray:
    result = evaluate(expression.args[0], batch).copy()
    for argument in expression.args[1:]:
        waiting = (result == NULL).nonzero()[0]
        result[waiting] = evaluate(argument, batch.take(waiting, argument))
    return result


def _connective(expression: Expression, batch: Batch) -> np.ndarray:
    """AND or OR, from left to right over the rows that are still undecided."""
    decisive = int(expression.op == "or")
    result = evaluate(expression.args[0], batch).copy()
    for argument in expression.args[1:]:
        waiting = (result != decisive).nonzero()[0]
        words = evaluate(argument, batch.take(waiting, argument))
        result[waiting] = np.where(words == 1 - decisive, result[waiting], words)
    return result


def _extreme(expression: Expression, texts: Texts, best: np.ndarray, *others: np.ndarray) -> np.ndarray:
    for other in others:
        best, other = np.where(best == NULL, other, best), np.where(other == NULL, best, other)
        left, right = (other, best) if expression.op == "least" else (best, other)
        best = np.where(_compare("<", expression, texts, left, right), other, best)
    return best


def _call(expression: Expression, batch: Batch) -> np.ndarray:
    """The expression's value is a function from Arrow arrays and their length to an Arrow array."""
    arrays = [Column(evaluate(each, batch), each.type, batch.texts).to_arrow() for each in expression.args]
    return encode(expression.value(arrays, batch.size), expression.type, batch.texts)


_LAZY = {"call": _call, "case": _case, "coalesce": _coalesce, "and": _connective, "or": _connective}
_ON_NULLS: dict[str, Callable[..., np.ndarray]] = {
    "is_null": lambda _, __, words: words == NULL,
    "same": lambda _, __, left, right: left == right,
    "least": _extreme,
    "greatest": _extreme,
}
