"""Arrow columns as the text of CSV fields and JSON values, a whole column at a time. No value is rounded."""

import json
import operator
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from streamlab.data.arrays import has_empty, is_binary, is_number, is_text, letters

_AS_EMPTY = pc.JoinOptions("replace", "")
_ENDLESS = f"<value out of range: (-?)(?:{2**31 - 1}|{2**63 - 1})>"  # Arrow's text for DuckDB's infinite times
_TIMED = (pa.types.is_timestamp, pa.types.is_time)


def csv_lines(columns: Sequence[pa.Array], separator: str = ",") -> memoryview:
    r"""Quotes only where needed. NULL is an empty field and the empty string `""`, as is NULL alone on its line.

    >>> bytes(csv_lines([pa.array(["007", 'a,"b', "", None]), pa.array([1.0, 0.1, None, 1e30])]))
    b'007,1.0\n"a,""b",0.1\n"",\n,1e+30\n'
    """
    plain = list(map(spelled, columns))
    fields = [_quoted(text, column.type, separator) for text, column in zip(plain, columns, strict=True)]
    if len(fields) == 1:
        fields = [pc.coalesce(fields[0], _text('""'))]
    elif all(map(operator.is_, fields, plain)):  # Arrow's writer is twice as fast, but quotes all texts or none
        lines = pa.BufferOutputStream()
        options = arrow_csv.WriteOptions(
            include_header=False, batch_size=len(fields[0]) + 1, delimiter=separator, quoting_style="none"
        )
        arrow_csv.write_csv(pa.RecordBatch.from_arrays(fields, [""] * len(fields)), lines, options)
        return memoryview(lines.getvalue())
    return letters(_separated(fields, separator, "\n"))


def csv_fields(columns: Sequence[pa.Array], separator: str, end: str) -> pa.Array:
    """For each row, a part of a line of several fields as `csv_lines` spells it, and then `end`."""
    return _separated([_quoted(spelled(column), column.type, separator) for column in columns], separator, end)


def _separated(fields: list[pa.Array], separator: str, end: str) -> pa.Array:
    return pc.binary_join_element_wise(*fields[:-1], concat(fields[-1], end), _text(separator), options=_AS_EMPTY)


def json_lines(columns: Sequence[pa.Array], names: Sequence[str]) -> memoryview:
    r"""
    >>> bytes(json_lines([pa.array(['"', None]), pa.array([[1, None], []])], ["a", "b"]))
    b'{"a":"\\"","b":[1,null]}\n{"a":null,"b":[]}\n'
    """
    return letters(_json_object(columns, names, "}\n"))


def spelled(array: pa.Array) -> pa.Array:
    r"""Each value as text: bytes as \x and hexadecimal digits, and nested values as JSON."""
    if array.type == pa.string():
        return array
    array = _unwrapped(array)
    type = array.type
    if pa.types.is_nested(type):
        return pc.if_else(array.is_valid(), _json(array), pa.nulls(1, pa.string())[0])
    if isinstance(type, pa.UuidType):
        return _each(array, str)
    if is_binary(type):
        return _each(array, lambda value: "\\x" + value.hex())
    if pa.types.is_interval(type):
        return _each(array, lambda value: f"P{value.months}M{value.days}DT{Decimal(value.nanoseconds).scaleb(-9):f}S")
    text = array.cast(pa.string())
    if (pa.types.is_date(type) or pa.types.is_timestamp(type)) and _holds(text, b"<"):
        text = pc.replace_substring_regex(text, _ENDLESS, r"\1infinity")
    if pa.types.is_floating(type):
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return pc.if_else(whole, concat(text, ".0"), text) if whole.true_count else text
    if pa.types.is_decimal(type) and _holds(text, b"E"):
        return _each(array, "{:f}".format)
    if pa.types.is_duration(type):
        return pc.binary_join_element_wise(text, _text(type.unit), _text(" "))
    if any(test(type) for test in _TIMED) and type.unit != "s":
        if getattr(type, "tz", None):
            return pc.replace_substring_regex(text, r"(?:(\.\d*[1-9])|\.)0*([Z+-])", r"\1\2")
        return pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")
    return text


def _unwrapped(array: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        return _unwrapped(array.dictionary_decode())
    if isinstance(array.type, pa.Bool8Type):
        return array.storage.cast(pa.bool_())
    if isinstance(array, pa.ExtensionArray) and not isinstance(array.type, pa.UuidType):
        return _unwrapped(array.storage)
    return array


def _quoted(text: pa.Array, type: pa.DataType, separator: str) -> pa.Array:
    if is_number(type) or pa.types.is_temporal(type):
        return text
    special = f'"\r\n{separator}'
    if _holds(text, special.encode()):
        quoted = pc.match_substring_regex(text, f"^$|[{special}]")
    elif has_empty(text):
        quoted = pc.equal(text, _text(""))
    else:
        return text
    if not quoted.true_count:
        return text
    return pc.if_else(quoted, concat('"', pc.replace_substring(text, '"', '""'), '"'), text)


def _json(array: pa.Array) -> pa.Array:
    array = _unwrapped(array)
    type = array.type
    if pa.types.is_struct(type):
        text = _json_object(array.flatten(), [field.name for field in type], "}") if type.num_fields else _text("{}")
    elif pa.types.is_map(type):
        names = _json(spelled(array.keys))
        pairs = pa.ListArray.from_arrays(array.offsets, concat(names, ":", _json(array.items)))
        text = concat("{", pc.binary_join(pairs, _text(",")), "}")
    elif pa.types.is_nested(type):
        ends = pc.cumulative_sum(pc.coalesce(pc.list_value_length(array).cast(pa.int32()), _zero()[0]))
        items = pa.ListArray.from_arrays(pa.concat_arrays([_zero(), ends]), _json(array.flatten()))
        text = concat("[", pc.binary_join(items, _text(",")), "]")
    elif pa.types.is_floating(type):
        text = spelled(array)
        if (finite := pc.is_finite(array.cast(pa.float64()))).false_count:  # JSON has no such numbers
            text = pc.if_else(finite, text, concat('"', text, '"'))
    elif is_number(type) or pa.types.is_boolean(type):
        text = spelled(array)
    else:
        text = spelled(array)
        if is_text(type) and (np.frombuffer(letters(text), np.uint8) < 32).any():
            text = _each(text, json.JSONEncoder(ensure_ascii=False).encode)
        else:
            for letter in '\\"':
                text = pc.replace_substring(text, letter, "\\" + letter) if _holds(text, letter.encode()) else text
            text = concat('"', text, '"')
    if array.null_count or isinstance(text, pa.Scalar):
        return pc.if_else(array.is_valid(), text, _text("null"))
    return text


def _json_object(columns: Sequence[pa.Array], names: Sequence[str], end: str) -> pa.Array:
    parts: list[str | pa.Array] = []
    for name, column in zip(names, columns, strict=True):
        parts += [("," if parts else "{") + json.dumps(name, ensure_ascii=False) + ":", _json(column)]
    return concat(*parts, end)


def concat(*parts: str | pa.Array, null: str = "") -> pa.Array:
    arrow = [_text(part) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*arrow, _text(""), options=pc.JoinOptions("replace", null))


def _each(array: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    return pa.array([None if value is None else spell(value) for value in array.to_pylist()], pa.string())


@lru_cache(maxsize=1024)
def _text(value: str) -> pa.Scalar:
    """Built from buffers, since `pa.scalar` imports pandas."""
    data = value.encode()
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), 1, buffers)[0]


def _zero() -> pa.Array:
    return pa.Array.from_buffers(pa.int32(), 1, [None, pa.py_buffer(bytes(4))])


def _holds(text: pa.Array, wanted: bytes) -> bool:
    data = bytes(letters(text))
    return any(letter in data for letter in wanted)
