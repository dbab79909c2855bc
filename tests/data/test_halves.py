import pyarrow as pa
import pytest

from streamlab.data.files import open_table
from streamlab.data.halves import left_halves
from streamlab.errors import UserError


@pytest.mark.parametrize(
    "text, right",
    [
        ("k,v\n1,é\n, x\n2,\n3,\t", ["1,é,", ", x,", "2,,", "3,\t,"]),
        ("k,v\n1,a\n\n,\n2,b\n", ["1,a,", "2,b,"]),
        ("k,v\r\n1,a\r\n", ["1,a,"]),
        ('k,v\n"1","a,b"\n2,""\n', ['1,"a,b",', "2,,"]),
        ("k, v\n1, a\n", ["1,a,"]),
        ("k,v,\n1,a,\n", ["1,a,"]),
        ("k;v\n1;2,5\n", ['1,"2,5",']),
        ("k\n1\n \n2\n", ["1,", "2,"]),
    ],
)
def test_rows_are_spelled_as_their_values_would_be(tmp_path, text, right):
    (tmp_path / "t.csv").write_bytes(text.encode())
    found = pa.Table.from_batches(left_halves(open_table(tmp_path / "t.csv"), ["k"], ","))
    assert found.to_pydict() == {"k": [row.partition(",")[0] or None for row in right], "": right}


@pytest.mark.parametrize("row, cause", [(b"2,\xe9", "this is not UTF-8"), (b"2,a,b", "3 fields")])
def test_the_other_columns_are_checked(tmp_path, row, cause):
    (tmp_path / "t.csv").write_bytes(b"k,v\n" + b"1,a\n" * 20_000 + row + b"\n")
    with pytest.raises(UserError, match=f"line 20002: {cause}"):
        list(left_halves(open_table(tmp_path / "t.csv"), ["k"], ","))
