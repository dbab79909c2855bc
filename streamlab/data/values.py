"""Text as numbers, dates and booleans: the conversion of a column to a real type, batch by batch.

`convert` is told the column's `Spelling` and needs no pass over it beforehand, so it serves a pipe too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from streamlab.data.arrays import constant, first_true, is_number, is_text, keep, texts
from streamlab.data.moments import UNORDERED, read_moments

_MISSING = ("NA", "N/A", "#N/A", "<NA>", "NULL", "None", "NaN", "NaT", "\\N")
_MARKERS = texts({spell(word) for word in _MISSING for spell in (str, str.lower, str.upper, str.title)})
_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
_GROUPING = "'\u2019\u00a0\u202f"
_INFINITY = "(?i:inf|infinity)"
NUMBER_PATTERN = {
    mark: rf"^[-+−]?(((\d+|[1-9]\d{{0,2}}([{group}{_GROUPING}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    rf"([eE][-+]?\d{{1,3}})?|{_INFINITY})$"
    for mark, group in (".,", ",.")
}
CODE = r"^(-?0\d|\+\d{7})"  # postal codes and telephone numbers, which a number type would damage


@dataclass(frozen=True)
class Spelling:
    decimal_mark: str = "."
    day_first: bool | None = None  # None: unknown, so 01/02/2024 is refused


class BadValue(Exception):
    """A value that cannot be read. Whoever knows the row's place turns it into a UserError."""

    def __init__(self, row: int, value: object, problem: str) -> None:
        super().__init__(f"{str(value)[:60]!r} {problem}")
        self.row = row


UNCLEAR_DATE = "may have the day or the month first; write dates as year-month-day, like 2024-01-31"


def matches(array: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(array, pattern)


def all_digits(array: pa.Array) -> bool:
    return not pc.ascii_is_decimal(array).false_count


def plain_integers(array: pa.Array, zeros: bool = False) -> pa.Array | None:
    """Text as int64, if all values are bare digits, which have one meaning. Leading zeros count only with `zeros`."""
    if not all_digits(array):
        return None
    if not zeros and matches(array.filter(pc.starts_with(array, "0")), CODE).true_count:
        return None
    try:
        return array.cast(pa.int64())
    except pa.ArrowInvalid:  # beyond 64 bits
        return None


def trimmed(array: pa.Array) -> pa.Array:
    """Text without surrounding space, and NULL where nothing is left."""
    array = pc.utf8_trim_whitespace(array)
    return keep(array, pc.binary_length(array).cast(pa.bool_()))


def present(array: pa.Array) -> pa.Array:
    """Trimmed text, and NULL for NA, NULL and the like."""
    array = trimmed(array)
    return keep(array, pc.invert(pc.is_in(array, value_set=_MARKERS)))


def plain_numbers(array: pa.Array, mark: str) -> pa.Array:
    """Trimmed text respelled as a program would write the number, and NULL where it is none."""
    if mark == "." and not matches(array, r"^-?\d+(\.\d+)?$").false_count:
        return array
    array = keep(array, matches(array, NUMBER_PATTERN[mark]))
    array = pc.replace_substring_regex(array, rf"^\+|[{',' if mark == '.' else '.'}{_GROUPING}]", "")
    return pc.replace_substring(pc.replace_substring(array, "−", "-"), ",", ".")


def each_distinct(array: pa.Array, change: Callable[[str], str | None]) -> pa.Array:
    coded = array.dictionary_encode()
    return texts(map(change, coded.dictionary.to_pylist())).take(coded.indices)


def shortest_numbers(plain: pa.Array) -> pa.Array:
    """One spelling for each value of `plain_numbers`, with no exponent and no needless zero or point.

    >>> shortest_numbers(texts(["1.0", "1e3", "-0.0", "007", ".50", "100"])).to_pylist()
    ['1', '1000', '0', '7', '0.5', '100']
    """
    usual = matches(plain, r"^-?(0|[1-9]\d*)(\.\d+)?$")
    if usual.false_count:
        unusual = each_distinct(keep(plain, pc.invert(usual)), lambda text: format(Decimal(text), "f"))
        plain = pc.coalesce(unusual, plain)
    pointed = pc.match_substring(plain, ".")
    if pointed.true_count:
        plain = pc.if_else(pointed, pc.ascii_rtrim(pc.ascii_rtrim(plain, "0"), "."), plain)
    return pc.if_else(pc.equal(plain, constant("-0", pa.string())), constant("0", pa.string()), plain)


def whole_numbers(plain: pa.Array) -> pa.Array:
    """`plain_numbers` as int64, exactly: NULL for a fraction or a number out of range."""
    if matches(plain, r"^-?\d{1,18}$").false_count:
        plain = shortest_numbers(plain)
        wide = keep(plain, matches(plain, r"^-?\d{1,19}$")).cast(pa.decimal128(38, 0))
        low, high = (constant(end, wide.type) for end in (-(2**63), 2**63 - 1))
        plain = keep(wide, pc.and_(pc.greater_equal(wide, low), pc.less_equal(wide, high)))
    return plain.cast(pa.int64())


def moments(array: pa.Array, day_first: bool | None, unit: str) -> pa.Array:
    """`read_moments`, but where the order is unknown each date must show it by itself."""
    if day_first is not None or not matches(array, UNORDERED).true_count:
        return read_moments(array, bool(day_first), unit)
    one, other = read_moments(array, True, unit), read_moments(array, False, unit)
    if (row := first_true(pc.not_equal(one, other))) is not None:
        raise BadValue(row, array[row], UNCLEAR_DATE)
    return pc.coalesce(one, other)


def as_text(array: pa.Array) -> pa.Array:
    """Any flat array as text that `convert` reads back to the same values."""
    if pa.types.is_timestamp(array.type):
        array = array.cast(pa.timestamp(array.type.unit))
    return array.cast(pa.string())


def convert(array: pa.Array, type: pa.DataType, spelling: Spelling) -> pa.Array:
    """The array in another type. A value that the type cannot hold is a BadValue, never NULL or rounded.

    >>> convert(texts(["1.234,5", "NA", " 7 "]), pa.float64(), Spelling(decimal_mark=",")).to_pylist()
    [1234.5, None, 7.0]
    """
    if array.type == type:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), type)
    if not is_text(array.type):
        spelling = Spelling()
    try:
        if _casts_exactly(array, type):
            return array.cast(type)
    except pa.ArrowInvalid:
        pass  # the slower way finds the row
    try:
        text = as_text(array)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise BadValue(0, array[0], f"is of type {array.type}, which cannot be read as {type}") from None
    if is_text(type):
        return text.cast(type)
    text = present(text)
    result, wanted = _read(text, type, spelling)
    if (row := first_true(pc.and_(text.is_valid(), result.is_null()))) is not None:
        raise BadValue(row, text[row], f"is not {wanted}; correct it, or leave it empty")
    return result


def _casts_exactly(array: pa.Array, type: pa.DataType) -> bool:
    """Whether Arrow's own cast either is right or fails."""
    if pa.types.is_integer(array.type) or (is_text(array.type) and all_digits(array)):
        return pa.types.is_integer(type) or pa.types.is_float64(type)
    if pa.types.is_floating(array.type):
        return pa.types.is_float64(type)
    return pa.types.is_timestamp(type) and pa.types.is_timestamp(array.type)


def _read(text: pa.Array, type: pa.DataType, spelling: Spelling) -> tuple[pa.Array, str]:
    """The values, NULL where they do not fit, and the type in words."""
    if pa.types.is_boolean(type):
        lower = pc.ascii_lower(text)
        known = pc.is_in(lower, value_set=texts(_TRUE + _FALSE))
        return keep(pc.is_in(lower, value_set=texts(_TRUE)), known), "true or false"
    if pa.types.is_timestamp(type):
        read = moments(text, spelling.day_first, type.unit)
        return read.cast(type), f"a time like 2024-01-31 13:30:00, in whole {type.unit}"
    if pa.types.is_date(type):
        read = moments(text, spelling.day_first, "us")
        days = read.cast(type, safe=False)
        return keep(days, pc.equal(days.cast(read.type), read)), "a date like 2024-01-31"
    if not is_number(type):
        return _cast_or_null(text, type), f"of type {type}"
    plain = plain_numbers(text, spelling.decimal_mark)
    if pa.types.is_floating(type):
        return plain.cast(type), "a number"
    if pa.types.is_decimal(type):
        wanted = f"a number of at most {type.precision - type.scale} digits and {type.scale} decimal places"
        fits = rf"^-?(0|\d{{0,{type.precision - type.scale}}})(\.\d{{0,{type.scale}}})?$"
        if matches(plain, fits).false_count:
            plain = shortest_numbers(plain)
        return keep(plain, matches(plain, fits)).cast(type), wanted
    if type == pa.int64():
        return whole_numbers(plain), "a whole number of 64 bits"
    return _cast_or_null(shortest_numbers(plain), type), f"a whole number that fits {type}"


def _cast_or_null(text: pa.Array, type: pa.DataType) -> pa.Array:
    """Arrow's cast, but NULL from the first value that fails it."""
    try:
        return text.cast(type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if len(text) <= 1:
            return pa.nulls(len(text), type)
    half = len(text) // 2
    front = _cast_or_null(text[:half], type)
    failed = front.null_count > text[:half].null_count
    return pa.concat_arrays([front, pa.nulls(len(text) - half, type) if failed else _cast_or_null(text[half:], type)])
