import os

import pyarrow as pa
import pytest

from streamlab.data.feed import Feed
from streamlab.data.files import open_table
from streamlab.data.pipes import open_pipe
from streamlab.errors import UserError


def piped(data, expect=()):
    reading, writing = os.pipe()
    sender = os.fdopen(writing, "wb", buffering=0)
    sender.write(data)
    return open_pipe(reading, "pipe", expect), sender


def rows(batches):
    return [row for batch in batches for row in batch.to_pylist()]


def test_rows_come_as_they_arrive_and_half_a_row_waits():
    table, sender = piped(b'id;note\n007;"a\n')
    with Feed(table.batches()) as feed:
        assert feed.take(0.05) is None and not feed.ended
        sender.write(b'b"\n8;')
        assert feed.take(5).to_pylist() == [{"id": "007", "note": "a\nb"}]
        sender.close()
        assert rows(feed) == [{"id": "8", "note": None}] and feed.ended


@pytest.mark.parametrize(
    "name, data",
    [
        ("a.csv", b"\xef\xbb\xbfPrices\r\n\r\nid;price\r\n1;2,5\r\n\r\n2;3"),
        ("a.csv", b"id,price\n"),
        ("a.jsonl", b'{"id": 1}\n\n{"id": 2, "tags": ["x"]}'),
    ],
)
def test_a_pipe_reads_like_a_file(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    pipe, file = open_pipe(reading, "pipe", ["id"]), open_table(tmp_path / name, ["id"])
    assert pipe.schema == file.schema
    assert rows(pipe.typed_batches()) == rows(file.typed_batches())
    with pytest.raises(UserError, match="only once"):
        rows(pipe.batches())


def test_json_types_may_widen_but_a_late_field_is_not_lost():
    table, sender = piped(b'{"x": 1, "y": 0.5}\n')
    with Feed(table.batches()) as feed, sender:
        assert feed.take(5).schema.types == [pa.int64(), pa.float64()]
        sender.write(b'{"x": 1.5, "y": 9007199254740993}\n')
        assert feed.take(5).to_pylist() == [{"x": 1.5, "y": 9007199254740993}]
        sender.write(b'{"x": 1, "z": 2}\n')
        with pytest.raises(UserError, match="line 3: the field 'z' is new"):
            feed.take(5)


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("good", [1, 2, 7, 40])
@pytest.mark.parametrize(
    "header, row, bad",
    [
        ([b"id,note"], b'%d,"two\nlines"', b"1,2,3"),
        ([b"id,note"], b"%d,x", b'1,"a"b'),
        ([], b'{"id": "%d"}', b'{"id": '),
    ],
)
def test_the_rows_before_a_malformed_one_are_given(header, row, bad, good, end):
    before = end.join([*header, *(row % number for number in range(good)), b""])
    table, sender = piped(before + bad + end + (row % 99 + end) * 3, ["id"])
    sender.close()
    found, line = [], before.count(b"\n") + 1
    with pytest.raises(UserError, match=f"line {line}:"):
        for batch in table.batches():
            found += batch["id"].to_pylist()
    assert found == list(map(str, range(good)))


@pytest.mark.parametrize(
    "name, data, cause",
    [
        ("a.csv", b"id,a,b\n1,x,y\n2,x", "line 3: the input ends after 2 of a row's 3 fields"),
        ("a.csv", b"id,a,\n1,x,\n2,x", "line 3: the input ends after 2 of a row's 3 fields"),
        ("a.csv", b'id,a\n1,x\n2,"x\ny', "line 3: .* has no closing quote"),
        ("a.csv", b'id,a\n1,x\n2,"x""', "line 3: .* has no closing quote"),
        ("a.csv", b"id,a\n" + b"1,%b\n" % (b"x" * 2**14) * 70 + "2,é".encode()[:-1], "line 72: .* cut short"),
        ("a.jsonl", b'{"id": "1"}\n{"id": "2"', "line 2: cannot read"),
    ],
    ids=range(6),
)
def test_input_that_is_cut_short_is_refused(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UserError, match=cause):
        rows(open_table(tmp_path / name).batches())
    found = set()
    with pytest.raises(UserError, match=cause):
        for batch in open_pipe(os.open(tmp_path / name, os.O_RDONLY), "pipe").batches():
            found.update(batch["id"].to_pylist())
    assert found == {"1"}


@pytest.mark.parametrize("end, warnings", [(b"", 1), (b"\n", 0), (b"\r", 0), (b"\n ", 0)])
def test_a_pipe_whose_last_value_may_be_cut_short_says_so(caplog, end, warnings):
    table, sender = piped(b"id,a\n1,x\n2,y" + end)
    sender.close()
    assert rows(table.batches()) == [{"id": "1", "a": "x"}, {"id": "2", "a": "y"}]
    assert ["in line 3" in message for message in caplog.messages] == [True] * warnings
