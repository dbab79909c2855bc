import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamlab.data import delimited
from streamlab.data.arrays import texts
from streamlab.data.files import open_table
from streamlab.data.moments import nanoseconds
from streamlab.data.values import Spelling, convert
from streamlab.errors import UserError

JAN_31, FEB_1 = date(2024, 1, 31), date(2024, 2, 1)
STAMP = pa.timestamp("us")


@pytest.fixture
def table_of(tmp_path):
    def table_of(text, name="t.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return open_table(tmp_path / name)

    return table_of


@pytest.fixture
def column_of(table_of):
    def column_of(values, type=None, separator=";"):
        table = table_of(f"k{separator}v\n" + "".join(f'k{separator}"{value}"\n' for value in values))
        return pa.Table.from_batches(table.typed_batches(type and {"V": type}))["v"]

    return column_of


def decimals(*values):
    return [Decimal(value) for value in values]


@pytest.mark.parametrize(
    ("written", "type", "values"),
    [
        (["1", " -2 ", "+3", "NA", "", "null"], pa.int64(), [1, -2, 3, None, None, None]),
        (["9223372036854775807", "-9223372036854775808"], pa.int64(), [2**63 - 1, -(2**63)]),
        (["18446744073709551615"], pa.decimal128(38, 0), [2**64 - 1]),
        (["1.5", "−0.25", "1,234,567", ".5"], pa.decimal128(18, 2), decimals("1.5", "-0.25", "1234567", "0.5")),
        (["1,5", "1.234", "1\u00a0234,5"], pa.decimal128(18, 1), decimals("1.5", "1234", "1234.5")),
        (["1.234", "0.125"], pa.decimal128(18, 3), decimals("1.234", "0.125")),
        (["1,234", "1,234,567"], pa.int64(), [1234, 1234567]),
        (["1e3", "-inf", "NaN", "2.5"], pa.float64(), [1000.0, float("-inf"), None, 2.5]),
        (["0.1234567"], pa.float64(), [0.1234567]),
        (["TRUE", "false", "NA"], pa.bool_(), [True, False, None]),
        (["2024-01-31", "N/A"], pa.date32(), [JAN_31, None]),
        (["31/01/2024", "01/02/2024"], pa.date32(), [JAN_31, FEB_1]),
        (["2/1/2024", "1/31/2024"], pa.date32(), [FEB_1, JAN_31]),
        (["01.02.2024", "2024/2/1", "1 Feb 2024", "01-FEB-2024", "February 1, 2024"], pa.date32(), [FEB_1] * 5),
        (["2024-01-31T13:30:00Z", "2024-01-31 14:30+01:00"], STAMP, [datetime(2024, 1, 31, 13, 30)] * 2),
        (
            ["31/01/2024 9:05", "", "1.2.2024 00:00:00"],
            STAMP,
            [datetime(2024, 1, 31, 9, 5), None, datetime(2024, 2, 1)],
        ),
        (["1/31/2024 12:05 AM", "2024-02-01"], STAMP, [datetime(2024, 1, 31, 0, 5), datetime(2024, 2, 1)]),
    ],
)
def test_inferred_types(column_of, written, type, values):
    column = column_of(written)
    assert (column.type, column.to_pylist()) == (type, values)


@pytest.mark.parametrize(
    "written",
    [["007", "12"], ["+4930123456"], ["NA", "DE"], ["1", "x"], ["0x10"], ["1.5", "1,5"], ["2024-02-30"], ["1" * 39]],
)
def test_text_stays_as_typed(column_of, written):
    assert column_of(written).to_pylist() == written


def test_the_last_row_counts_as_much_as_the_first(table_of):
    table = table_of("a,b,c\n" + "1,1,01/02/2024\n" * 70_000 + "1.5,x,13/02/2024\n")
    assert table.types() == {"a": pa.decimal128(18, 1), "b": pa.string(), "c": pa.date32()}
    assert next(table.typed_batches())["c"][0].as_py() == FEB_1
    with pytest.raises(UserError, match="line 70002, column 'b': 'x' is not a whole number"):
        list(table.typed_batches({"b": pa.int64()}))


@pytest.mark.parametrize(
    ("written", "type", "message"),
    [
        (["01/01/2024", "01/02/2024"], None, "t.csv, line 3, column 'v': '01/02/2024' may .* year-month-day"),
        (["31/01/2024", "01/31/2024"], None, "line 3.* another order"),
        (["5", "1.234"], None, "line 3, column 'v': '1.234' may .* thousands"),
        (["1,234"], pa.float64(), "line 2.* thousands"),
        (["1", "1.5"], pa.int64(), "line 3.* whole number"),
        (["0x10"], pa.int64(), "line 2"),
        (["1", "2", "300"], pa.int8(), "line 4.* int8"),
        (["0.125"], pa.decimal128(9, 2), "2 decimal places"),
        (["2024-01-31 10:00"], pa.date32(), "not a date"),
        *((["1.5", odd], None, "line 3.* among numbers") for odd in ("(1.5)", "1.5-", "#DIV/0!", "$2", "\uff11")),
        (["31/01/2024 9:05", "31/01/2024 25:05"], STAMP, "line 3.* not a time"),
        (["maybe"], pa.bool_(), "true or false"),
    ],
)
def test_unclear_or_unfit_values_are_refused(column_of, written, type, message):
    with pytest.raises(UserError, match=message):
        column_of(written, type)


def test_rows_of_units_and_totals_are_refused(table_of):
    with pytest.raises(UserError, match=r"line 2: 'kg' begins a row of units"):
        table_of("item,mass,time\n,kg,s\nx,1,2\ny,3,4\n").types()
    with pytest.raises(UserError, match="line 4: 'Total' begins a row of totals"):
        table_of("item;price\nx;1,5\ny;2\nTotal;3,5\n;\n").typed_batches({"price": pa.float64()}, ["price"])
    assert table_of("firm,price\nx,1\ny,2\nTotal,7\n").types()["price"] == pa.int64()
    assert table_of("name,code\nx,A\ny,2\nz,3\n").types()["code"] == pa.string()


def test_what_settles_an_unclear_value(table_of, column_of):
    assert column_of(["1.234"], separator=",").to_pylist() == decimals("1.234")
    (batch,) = table_of("a;b;c;d\n1.234;2,5;01/02/2024;31/01/2024\n").typed_batches(columns=["a", "c"])
    assert batch.to_pylist() == [{"a": 1234, "c": FEB_1}]


def test_given_types(column_of):
    assert column_of(["007", "1.0", "1e2"], pa.int32()).to_pylist() == [7, 1, 100]
    assert column_of(["1.500", "2.5"], pa.decimal128(4, 1)).to_pylist() == decimals("1.5", "2.5")
    assert column_of(["01/02/2024", "NA"], pa.string()).to_pylist() == ["01/02/2024", "NA"]
    assert column_of(["yes", "0"], pa.bool_()).to_pylist() == [True, False]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.decimals(-(10**12), 10**12, places=3), max_size=5))
def test_grouped_numbers_are_read_back(numbers):
    german = texts(f"{number:,f}".translate(str.maketrans(",.", ".,")) for number in numbers)
    assert convert(german, pa.decimal128(18, 3), Spelling(",")).to_pylist() == numbers


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)))
def test_spelled_times_agree_with_arrow(moment):
    expected = pa.scalar(moment, pa.timestamp("ns")).value
    for spelling in ("%d/%m/%Y %H:%M:%S.%f", "%b %d, %Y %I:%M:%S.%f %p"):
        assert nanoseconds(moment.strftime(spelling), day_first=True) == expected


@pytest.mark.parametrize("chunk_bytes", [7, 1 << 20])
@pytest.mark.parametrize(
    ("written", "type", "values"),
    [
        ([None, 2**53 + 1], pa.int64(), None),
        ([-1, 2**64 - 1], pa.decimal128(38, 0), None),
        ([1, 2.5, 1e300], pa.float64(), None),
        (["2024-01-31T10:00:00", "", "007"], pa.string(), None),
        ([[], [1], None], pa.list_(pa.int64()), None),
        ([None, None], pa.string(), None),
        ([1, float("nan")], pa.int64(), [1, None]),
        ([2**53 + 1, 0.5], pa.string(), ["9007199254740993", "0.5"]),
        ([[2**53 + 1], [0.5]], pa.string(), ["[9007199254740993]", "[0.5]"]),
        ([1, "é", True, {"a": [1]}, None], pa.string(), ["1", "é", "true", '{"a":[1]}', None]),
        ([{"a": 1}, {"a": "x"}], pa.string(), ['{"a":1}', '{"a":"x"}']),
        ([{"a": 1}, {"b": 2}], pa.struct({"a": "int64", "b": "int64"}), [{"a": 1, "b": None}, {"a": None, "b": 2}]),
    ],
)
def test_json_loses_nothing(table_of, monkeypatch, chunk_bytes, written, type, values):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", chunk_bytes)
    lines = ['\ufeff{"first": 1}', " ", *(json.dumps({"v": value}) for value in written)]
    table = table_of("\r\n".join(lines), "t.jsonl")
    column = pa.Table.from_batches(table.batches(["v"]))["v"]
    assert (table.columns, column.type, column.to_pylist()) == (["first", "v"], type, [None, *(values or written)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ('{"a": 1}\n\n{"a": 2', "line 3"),
        ('[{"a": 1}]', "line 1.*not an object"),
        ('{"a": 1}\n{"a": 1, "a": 2}', "line 2.* twice"),
        ('{"a": "\\ud800"}', "line 1"),
        pytest.param('{"a": ' + "[" * 1000 + "]" * 1000 + "}", "nest", id="deep"),
        pytest.param('{"a": ' + "[" * 50_000 + "]" * 50_000 + "}", "nest", id="deeper"),
    ],
)
def test_json_faults(table_of, text, message):
    with pytest.raises(UserError, match=message):
        table_of(text, "t.jsonl")


def test_json_strings_may_be_dates_but_are_numbers_only_on_request(table_of):
    table = table_of('{"d": "2024-01-31", "n": "1"}\n\n{"n": "x"}\n{"n": "2"}', "t.jsonl")
    assert table.types() == {"d": pa.date32(), "n": pa.string()}
    with pytest.raises(UserError, match="line 3, column 'n'"):
        list(table.typed_batches({"n": pa.int64()}))


def test_parquet_keeps_its_types(tmp_path):
    stored = {
        "n": [2**53 + 1, None],
        "s": pa.array(["1", ""]).dictionary_encode(),
        "x": [1.0, 2.5],
        "a.b": [JAN_31] * 2,
    }
    pq.write_table(pa.table(stored), tmp_path / "t.parquet", row_group_size=1)
    table = open_table(tmp_path / "t.parquet")
    assert table.typed
    assert list(table.types().values()) == [pa.int64(), pa.string(), pa.float64(), pa.date32()]
    (batch,) = table.typed_batches({"x": pa.decimal128(4, 1), "a.b": STAMP}, ["a.b", "X", "s", "n"])
    assert list(batch.to_pydict().values()) == [[datetime(2024, 1, 31)] * 2, [1, 2.5], ["1", ""], [2**53 + 1, None]]
    with pytest.raises(UserError, match=r"row 2, column 'x': '2\.5'"):
        list(table.typed_batches({"x": pa.int64()}))


def test_integers_are_spelled_as_the_whole_file_shows_though_the_first_are_plain(table_of):
    batches = table_of("n;x\n7;1\n1.234;1\n-5;2,5\n").typed_batches({"n": pa.int64()}, ["n"], rows=1)
    assert [batch[0][0].as_py() for batch in batches] == [7, 1234, -5]
