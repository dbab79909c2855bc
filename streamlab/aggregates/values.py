"""Values inside SQLite, and the functions on them that it calls back.

A value is its word, or None for NULL, except that a REAL is a float. SQLite would turn NaN into NULL, so NaN is a text,
which there equals itself and sorts after all numbers, as it should.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamlab.aggregates.faults import CAUSES, Cause
from streamlab.columns.types import FLOAT, TEXT, Type
from streamlab.columns.words import float_words
from streamlab.errors import UserError
from streamlab.expressions.evaluation import Batch, evaluate
from streamlab.expressions.tree import Expression, column
from streamlab.kernels.texts import NULL, Texts

NAN = "NaN"
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_EXACT = {**_ARITHMETIC, "%": operator.mod, "//": operator.floordiv}


def from_words(words: np.ndarray, kind: Type) -> list[Any]:
    values = words.view(np.float64) if kind == FLOAT else words
    found = values.tolist()
    for place in np.flatnonzero((words == NULL) | (values != values)).tolist():
        found[place] = None if words[place] == NULL else NAN
    return found


def to_words(values: Sequence[Any], kind: Type) -> np.ndarray:
    if kind != FLOAT:
        return np.array([NULL if value is None else value for value in values], np.int64)
    words = float_words(np.array([float(value or 0) for value in values], np.float64))
    return np.where([value is None for value in values], NULL, words).astype(np.int64)


def order_of(kind: Type, texts: Texts) -> Callable[[Any], Any]:
    """A key that sorts the values of a type, NULL aside."""
    if kind == TEXT:
        return lambda code: None if code is None else texts.data[texts.ends[code - 1] : texts.ends[code]].tobytes()
    return (lambda value: (1, 0) if value == NAN else (0, value)) if kind == FLOAT else lambda value: value


def function_for(expression: Expression, texts: Texts) -> Callable[..., Any]:
    """The expression's outermost operator. Python does the usual cases, and the evaluator of batches all the others."""
    op, kind = expression.op, expression.type
    inputs = tuple(column(place, None, each.type) for place, each in enumerate(expression.args))
    alone = expression._replace(args=inputs)

    def general(*values: Any) -> Any:
        words = {each.value: to_words([value], each.type) for each, value in zip(inputs, values, strict=True)}
        try:
            return from_words(evaluate(alone, Batch(words, 1, texts)), kind)[0]
        except UserError as error:
            if op not in (*_EXACT, "cast"):
                raise
            raise UserError(CAUSES[Cause.ZERO if "by zero" in str(error) else Cause.RANGE]) from None

    if kind == FLOAT and op in _ARITHMETIC:
        return _on_floats(_ARITHMETIC[op], general)
    if (kind.exact or kind.kind == "timestamp") and op in _EXACT:
        return _on_integers(_EXACT[op], op in ("%", "//"), general)
    if op in ("least", "greatest"):
        best, key = min if op == "least" else max, order_of(kind, texts)
        return lambda *values: best((value for value in values if value is not None), key=key, default=None)
    if op == "cast" and kind == FLOAT:
        unit = 10 ** expression.args[0].type.scale
        return lambda value: value / unit if value is not None and abs(value) <= 2**53 else general(value)
    return general


def _on_floats(function: Callable[..., float], general: Callable[..., Any]) -> Callable[..., Any]:
    def operate(left: Any, right: Any) -> Any:
        if type(left) is type(right) is float and (right or function is not operator.truediv):
            return NAN if math.isnan(result := function(left, right)) else result + 0.0
        return None if left is None or right is None else general(left, right)

    return operate


def _on_integers(function: Callable[..., int], divides: bool, general: Callable[..., Any]) -> Callable[..., Any]:
    def operate(left: Any, right: Any) -> Any:
        if left is None or right is None:
            return None
        if divides and (left < 0 or right <= 0):
            return general(left, right)
        return result if NULL < (result := function(left, right)) < -NULL else general(left, right)

    return operate
