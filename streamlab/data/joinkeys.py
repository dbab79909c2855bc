"""How the key columns of users' files are compared.

`key_kinds` looks at every key of every side and decides once for each key column. `canonical_key` then turns any
side's values into int64 or text, such that equal values match and NULL matches nothing.

A kind stands alone: it is a frozen record of plain values, and applies to an array of any type from any source. So it
can be decided from a relation, stored with it, and applied to a stream that cannot be scanned first. Stream keys that
are not of the kind match nothing; `misfits` gives them, so that the caller can say so.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlab.data import values
from streamlab.data.arrays import constant, has_empty, is_binary, is_moment, is_number, is_text, keep, letters, texts
from streamlab.data.files import TableFile
from streamlab.data.survey import Survey, Trait
from streamlab.data.values import BadValue
from streamlab.errors import UserError

_CODE = values.CODE + r"|\d[eE]\d"  # programs write an exponent with its sign, as in R's 1e+05


@dataclass(frozen=True)
class KeyKind:
    name: Literal["integer", "number", "time", "boolean", "text"]
    strict: bool = False  # the numbers may stand among codes, so 007 and 12E3 are codes too
    decimal_mark: str = "."
    day_first: bool | None = None
    unit: str = "us"

    @property
    def type(self) -> pa.DataType:
        """Of what `canonical_key` gives."""
        return pa.string() if self.name in ("number", "text") else pa.int64()


def canonical_key(array: pa.Array | pa.ChunkedArray, kind: KeyKind) -> pa.Array:
    """The keys as `kind.type`: equal where they match, and NULL where they match nothing.

    >>> canonical_key(texts(["1", "1.0", " 1", "1.5", "NA", ""]), KeyKind("integer")).to_pylist()
    [1, 1, 1, None, None, None]
    """
    array = _flat(array)
    if array.null_count == len(array):
        return pa.nulls(len(array), kind.type)
    if kind.name in ("integer", "number"):
        return _number_key(array, kind)
    if kind.name == "time":
        return _time_key(array, kind)
    text = _text_key(array)
    if kind.name == "boolean":
        true = values.matches(text, "^(?i:true|1)$")
        return keep(true, pc.or_(true, values.matches(text, "^(?i:false|0)$"))).cast(pa.int64())
    return text


def misfits(array: pa.Array | pa.ChunkedArray, kind: KeyKind) -> pa.Array:
    """The keys that are neither missing nor of the kind, such as words where the relation has integers."""
    array = _flat(array)
    unmatched = array.filter(canonical_key(array, kind).is_null())
    return unmatched.filter(values.present(values.as_text(unmatched)).is_valid())


def _flat(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_nested(array.type):
        raise UserError(f"a key cannot be of type {array.type}; choose a column of numbers, dates or text")
    return array.cast(pa.string()) if is_text(array.type) else array


def _number_key(array: pa.Array, kind: KeyKind) -> pa.Array:
    written = is_text(array.type)
    if kind.name == "integer":
        if pa.types.is_signed_integer(array.type):
            return array.cast(pa.int64())
        if pa.types.is_floating(array.type):
            return _whole_floats(array)
        if written and (integers := values.plain_integers(array, zeros=not kind.strict)) is not None:
            return integers
    if written:
        text = values.trimmed(array)
        if kind.strict:
            text = keep(text, pc.invert(values.matches(text, _CODE)))
        plain = values.plain_numbers(text, kind.decimal_mark)
    else:
        text = values.as_text(array)
        if pa.types.is_floating(array.type):
            # The shortest spelling of a large double is another integer than the one it holds.
            text = pc.coalesce(values.as_text(_whole_floats(array)), text)
        plain = values.plain_numbers(text, ".")
    return values.whole_numbers(plain) if kind.name == "integer" else values.shortest_numbers(plain)


def _whole_floats(array: pa.Array) -> pa.Array:
    array = array.cast(pa.float64())
    low, high = constant(-(2**63), array.type), constant(2**63, array.type)
    in_range = pc.and_(pc.greater_equal(array, low), pc.less(array, high))
    return keep(array, pc.and_(in_range, pc.equal(array, pc.floor(array)))).cast(pa.int64(), safe=False)


def _time_key(array: pa.Array, kind: KeyKind) -> pa.Array:
    if pa.types.is_timestamp(array.type) or (pa.types.is_date(array.type) and kind.unit == "us"):
        try:
            return array.cast(pa.timestamp(kind.unit)).cast(pa.int64())
        except pa.ArrowInvalid:
            pass  # some are finer or further off than the unit holds, and match nothing
    try:
        return values.moments(values.present(values.as_text(array)), kind.day_first, kind.unit).cast(pa.int64())
    except BadValue as bad:
        raise UserError(f"the key {bad}") from None


def _text_key(array: pa.Array) -> pa.Array:
    if is_number(array.type):
        return _number_key(array, KeyKind("number"))
    if isinstance(array.type, pa.UuidType):
        return texts(value and str(value) for value in array.to_pylist())
    if is_binary(array.type):
        return texts(
            value and value.replace(b"\\", b"\\\\").decode(errors="backslashreplace") for value in array.to_pylist()
        )
    text = values.as_text(array)
    if np.frombuffer(letters(text), np.int8).min(initial=127) > ord(" ") and not has_empty(text):
        return text  # ASCII with no space
    text = values.trimmed(text)
    return pc.utf8_normalize(text, "NFC") if pc.string_is_ascii(text).false_count else text


class _Side:
    """One file's key column."""

    def __init__(self, table: TableFile, name: str) -> None:
        self.table, self.name = table, table.column(name)
        self.type = table.schema.field(self.name).type
        if pa.types.is_nested(self.type):
            raise UserError(f"{self} is of type {self.type}; a key must be a column of numbers, dates or text")
        self.written = is_text(self.type)
        self.survey = table.surveys([name])[self.name] if self.written else Survey()
        self.sort = self._sort()

    def __str__(self) -> str:
        return f"column {self.name!r} of {self.table.path}"

    def _sort(self) -> Trait | None:
        """What all its keys are; None if it has none."""
        if self.written:
            return Trait.OTHER if self.survey.is_text else next(iter(self.survey.sorts), None)
        if not any(batch[0].null_count < batch.num_rows for batch in self.table.batches([self.name])):
            return None
        if is_number(self.type):
            return Trait.NUMBER
        if is_moment(self.type):
            return Trait.MOMENT
        return Trait.BOOLEAN if pa.types.is_boolean(self.type) else Trait.OTHER

    def has_any(self, kind: KeyKind) -> bool:
        return any(canonical_key(b[0], kind).null_count < b.num_rows for b in self.table.batches([self.name]))

    def all_integers(self, mark: str) -> bool:
        if pa.types.is_signed_integer(self.type):
            return True
        if self.written and not {Trait.FLOAT, Trait.FRACTION, Trait.BEYOND_INT64}.intersection(self.survey.examples):
            return True
        kind = KeyKind("integer", decimal_mark=mark)
        return not any(len(misfits(batch[0], kind)) for batch in self.table.batches([self.name]))

    def has_no_codes(self, mark: str) -> bool:
        if Trait.FLOAT not in self.survey:
            return Trait.CODE not in self.survey
        kind = KeyKind("number", strict=True, decimal_mark=mark)
        return not any(len(misfits(batch[0], kind)) for batch in self.table.batches([self.name]))

    def describe(self) -> str:
        words = {Trait.NUMBER: "numbers", Trait.MOMENT: "dates", Trait.BOOLEAN: "true and false"}
        held = words.get(self.sort or Trait.OTHER, "text")
        example = self.survey.examples.get(self.sort) if self.sort else None
        return f"{self} holds {held} ({f'such as {example[1][:40]!r}' if example else self.type})"


def key_kinds(sides: Sequence[tuple[TableFile, Sequence[str]]]) -> list[KeyKind]:
    """A kind for each key column; each side gives its own names for them, in the same order.

    Columns that could never match, such as numbers and dates, are a UserError that names both.
    """
    if len({len(names) for _, names in sides}) > 1:
        counts = " and ".join(f"{len(names)} for {table.path}" for table, names in sides)
        raise UserError(f"every side needs the same number of key columns, but there are {counts}")
    for table, names in sides:
        table.surveys(names)  # one pass for all of a file's key columns
    columns = zip(*([_Side(table, name) for name in names] for table, names in sides), strict=True)
    return [_decide([side for side in column if side.sort]) for column in columns]


def _decide(sides: list[_Side]) -> KeyKind:
    pure = [side for side in sides if side.sort is not Trait.OTHER]
    mixed = [side for side in sides if side.sort is Trait.OTHER]
    # Words can be set aside as matching nothing only if no second side has words.
    if not pure or len(mixed) > 1:
        return KeyKind("text")
    sorts = {side.sort for side in pure}
    if sorts == {Trait.NUMBER}:
        kind = _number_kind(pure, bool(mixed))
    elif sorts == {Trait.MOMENT}:
        kind = _time_kind(sides)
    elif sorts <= {Trait.BOOLEAN, Trait.NUMBER}:
        kind = KeyKind("boolean")
    else:
        raise _never_match(pure[0], next(side for side in pure if side.sort is not pure[0].sort))
    model = next((side for side in pure if side.sort is not Trait.NUMBER), pure[0])
    for side in sides:
        if side.sort is not model.sort and not side.has_any(KeyKind("number") if sorts == {Trait.NUMBER} else kind):
            raise _never_match(model, side)
    return kind


def _never_match(one: _Side, other: _Side) -> UserError:
    return UserError(
        f"no keys can match: {one.describe()}, but {other.describe()}; choose other columns, or write both alike"
    )


def _number_kind(sides: list[_Side], beside_words: bool) -> KeyKind:
    coded = [side for side in sides if Trait.CODE in side.survey]
    # Zeros that fill a fixed width say nothing: a spreadsheet drops them. Other zeros mark a code.
    filled = all(len(side.survey.lengths) == 1 for side in coded)
    if coded and beside_words:
        return KeyKind("text")
    if not filled:
        plain = [side for side in sides if side not in coded]
        if len(coded) > 1 or not plain:
            return KeyKind("text")
        if not coded[0].has_any(KeyKind("number", strict=True)):
            raise UserError(
                f"no keys can match: {coded[0]} holds codes such as {coded[0].survey.examples[Trait.CODE][1]!r}, "
                f"but {plain[0].describe()}; write both alike"
            )
    marked = {Trait.DECIMAL_POINT, Trait.DECIMAL_COMMA, Trait.UNCLEAR_POINT, Trait.UNCLEAR_COMMA}
    marks = {
        side.table.spelling(side.name, pa.float64()).decimal_mark: side
        for side in sides
        if marked.intersection(side.survey.examples)
    }
    if len(marks) > 1:
        raise UserError(f"{marks['.']} has decimal points, but {marks[',']} has decimal commas; write both alike")
    mark = next(iter(marks), ".")
    strict = beside_words or not filled
    if strict and not all(side.has_no_codes(mark) for side in sides if side not in coded):
        return KeyKind("text")
    if len(sides) == 1 and sides[0].has_no_codes(mark):
        strict = True  # the other side is unseen, and may hold codes
    return KeyKind("integer" if all(side.all_integers(mark) for side in sides) else "number", strict, mark)


def _time_kind(sides: list[_Side]) -> KeyKind:
    fine = any(Trait.NANOSECONDS in side.survey or getattr(side.type, "unit", None) == "ns" for side in sides)
    unit = "ns" if fine else "us"
    seen = {trait for side in sides for trait in side.survey.examples}
    orders = {Trait.DAY_FIRST, Trait.MONTH_FIRST}
    all_written_dates = all(side.written and side.sort is Trait.MOMENT for side in sides)
    if len(sides) > 1 and all_written_dates and not seen & {Trait.FIXED_ORDER, *orders}:
        return KeyKind("time", day_first=True, unit=unit)  # all are spelled alike, and match alike in either order
    found: dict[bool | None, _Side] = {}
    for side in sides:
        if orders.intersection(side.survey.examples):
            found[side.table.spelling(side.name, pa.date32()).day_first] = side
    for side in sides:
        if not found and Trait.UNCLEAR_ORDER in side.survey:
            found[side.table.spelling(side.name, pa.date32()).day_first] = side
    if len(found) > 1:
        raise UserError(f"{found[True]} has the day first, but {found[False]} the month; write both as year-month-day")
    return KeyKind("time", day_first=next(iter(found), None), unit=unit)
