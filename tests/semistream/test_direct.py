import os
import queue
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from streamlab.cli.main import main
from streamlab.data.feed import Feed
from streamlab.data.files import open_table
from streamlab.data.pipes import open_pipe
from streamlab.data.survey import Survey
from streamlab.errors import UserError
from streamlab.semistream import held
from streamlab.semistream.direct import StreamJoin

ROOT = Path(__file__).parents[2]


@pytest.fixture(params=["held", "rangemesh"])
def engine(request, monkeypatch):
    if request.param == "rangemesh":
        monkeypatch.setattr(held, "MOST_BYTES", -1)
    return request.param


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(stream, relation, *options):
        Path("s.csv").write_text(stream.replace(" ", "\n") + "\n")
        Path("r.csv").write_text(relation.replace(" ", "\n") + "\n")
        return CliRunner().invoke(
            main, ["join", "s.csv", "r.csv", *(options or ["--key", "k"])], catch_exceptions=False
        )

    return run


def lines(text):
    header, *rows = text.split()
    return header, sorted(rows)


def bag(table):
    return Counter(map(repr, zip(*table.to_pydict().values(), strict=True)))


def joined(stream, relation, keys, **options):
    join = StreamJoin(stream.schema, relation, keys, **options)
    return pa.Table.from_batches(join.run(stream.to_batches(700)), join.schema)


@pytest.mark.parametrize(
    "stream, relation, options, right",
    [
        ("k 1 1 1", "k,v 1,a 1,b", "", "k,v 1,a 1,a 1,a 1,b 1,b 1,b"),
        ("k 2 1 3", "k,v 1,a 3,c", "", "k,v 1,a 3,c"),
        ("k,s ,x 1,y", "k,v ,a 1,b", "", "k,s,v 1,y,b"),
        ("k,s ,x a,y", "k,v ,a a,b", "--key k --how left", "k,s,v ,x, a,y,b"),
        ("a,b 1,2 2,1", "b,a,v 2,1,x", "--key a --key b", "a,b,v 1,2,x"),
        ("k 007 7 x", "k,v 7,a 007,b y,c", "", "k,v 007,b 7,a"),
        ("k 9007199254740992", "k,v 9007199254740993,a 9007199254740992,b", "", "k,v 9007199254740992,b"),
        ("k 1.0 2.5", "k,v 1,a 2,b", "", "k,v 1.0,a"),
        ("k 1 2", "k,v 1.0,a 2.5,b", "", "k,v 1,a"),
        ("k 00501 10001", "k,v 501,a", "", "k,v 00501,a"),
        ("k 31.01.2024", "k,v 2024-01-31,a", "", "k,v 31.01.2024,a"),
        ("k -9223372036854775808 1", "k,v -9223372036854775808,a", "", "k,v -9223372036854775808,a"),
        ("k", "k,v 1,a", "", "k,v"),
        ("k 1", "k,v", "--key k --how left", "k,v 1,"),
        ("k,s ,x 0,y 5,z", "k,v 0,a ,b", "--key k --how left", "k,s,v ,x, 0,y,a 5,z,"),
        ("k 1 2", "k 1 1", "", "k 1 1"),
        ("id,V 1,1.50", 'K,v,id 1,"a,""b",0', "--key ID=k", 'id,V,v_right,id_right 1,1.50,"a,""b",0'),
    ],
)
def test_cases(engine, command, stream, relation, options, right):
    result = command(stream, relation, *options.split())
    assert (result.exit_code, lines(result.stdout)) == (0, lines(right))


@pytest.mark.parametrize("how", ["inner", "left"])
@pytest.mark.parametrize("keys", [["a"], ["b"], ["a", "b"]])
def test_against_duckdb(engine, how, keys):
    random = np.random.default_rng(len(keys))

    def table(rows, name):
        a, b = random.integers(0, 3000, (2, rows))
        b = a + b % 2
        columns = {
            "a": pa.array(a, mask=a % 17 == 0),
            "b": pa.array([f"k{value}" for value in b], mask=b % 19 == 0),
            name: [name * (9000 if row == 2000 else row % 40) for row in range(rows)],
        }
        return pa.table(columns)

    s, r = table(2500, "x"), table(4000, "y")
    others = ", ".join(f"r.{name}" for name in r.column_names if name not in keys)
    on = " AND ".join(f"s.{key} = r.{key}" for key in keys)
    right = duckdb.sql(f"SELECT s.*, {others} FROM s {how} JOIN r ON {on}").fetchall()
    memory = 10**7 if engine == "held" else 60_000
    assert bag(joined(s, r, [(key, key) for key in keys], how=how, memory_bytes=memory)) == Counter(map(repr, right))


@pytest.mark.parametrize("name", ["o.csv", "o.tsv"])
@pytest.mark.parametrize("stream", ['k,a,b 1,"x,""y", 2,,"two\nlines" 3,\t, ,z,', 'k 1 2 3 ""'])
def test_both_ways_write_the_same_text(command, monkeypatch, stream, name):
    written = []
    for most_bytes in (held.MOST_BYTES, -1):
        monkeypatch.setattr(held, "MOST_BYTES", most_bytes)
        command(stream, 'v;k;w a,b;1;5" ;2; "\t";1;', "--key", "k", "--how", "left", "-o", name)
        written.append(Path(name).read_text())
    assert sorted(written[0].splitlines()) == sorted(written[1].splitlines())
    assert ('"a,b","5"""' if name == "o.csv" else 'a,b\t"5"""') in written[1]


@pytest.mark.parametrize(
    "separator, late, right",
    [
        (",", ["1.0", "1.5"], ["one"]),
        (",", ["01", "x"], []),
        (",", ["1.000"], ["one"]),
        (";", ["1.000", "1,0"], ["thousand", "one"]),
    ],
)
def test_keys_that_follow_many_plain_ones_are_read_as_the_whole_column_shows(tmp_path, separator, late, right):
    (tmp_path / "s.csv").write_text("".join(f"{key}{separator}x\n" for key in ["k", *["7"] * 70_000, *late]))
    relation = pa.table({"k": [1, 7, 1000], "v": ["one", "seven", "thousand"]})
    join = StreamJoin(open_table(tmp_path / "s.csv"), relation, [("k", "k")], tell=lambda _: None)
    assert pa.Table.from_batches(join.run())["v"].to_pylist() == ["seven"] * 70_000 + right


def test_plain_keys_are_read_in_one_pass(command, monkeypatch):
    surveyed = []
    add = Survey.add
    monkeypatch.setattr(Survey, "add", lambda survey, keys: surveyed.extend(keys.to_pylist()) or add(survey, keys))
    assert command("k 1 2", "k,v 1,a").stdout == "k,v\n1,a\n"
    assert surveyed == ["1"]


@pytest.mark.parametrize("known", [["a", "a\0"], ["a", "b"]])
def test_keys_with_one_hash_are_told_apart(known):
    stream = pa.table({"k": ["a\0\0", "a\0", "a"]})
    found = joined(stream, pa.table({"k": known, "v": known}), [("k", "k")])
    assert bag(found) == bag(pa.table(dict.fromkeys("kv", sorted({*known} - {"b"}))))


@pytest.mark.parametrize("copies", [1, 2])
def test_a_long_value_shortens_only_the_batches_that_hold_it(monkeypatch, copies):
    monkeypatch.setattr(held, "BATCH_BYTES", 100_000)
    relation = pa.table({"k": [1, 2] * copies, "v": ["a", "x" * 30_000] * copies})
    stream = pa.record_batch({"k": [1] * 1000 + [2] * 10})
    batches = list(StreamJoin(stream.schema, relation, [("k", "k")]).run([stream]))
    assert [len(value) for batch in batches for value in batch["v"].to_pylist()] == (
        [1] * 1000 * copies + [30_000] * 10 * copies
    )
    assert len(batches) < 10 and max(batch.nbytes for batch in batches) < 140_000


def test_parquet_types_are_kept(engine, tmp_path):
    columns = {
        "tags": pa.array([[("a", [1, None])], None], pa.map_(pa.string(), pa.list_(pa.int16()))),
        "at": pa.array([{"t": 1}, {"t": None}], pa.struct([("t", pa.timestamp("ns", "UTC"))])),
        "price": pa.array([1, 2]).cast(pa.decimal128(25, 2)),
        "uuid": pa.array([bytes(16), None], pa.uuid()),
    }
    files = [str(tmp_path / name) for name in ("s.parquet", "r.parquet", "o.parquet")]
    pq.write_table(pa.table({"k": pa.array([1, 2], pa.uint8())} | columns), files[0])
    pq.write_table(pa.table({"k": [1.0, 2.0]} | columns), files[1])
    assert CliRunner().invoke(main, ["join", *files[:2], "--key", "k", "-o", files[2]]).exit_code == 0
    stream, output = pq.read_table(files[0]), pq.read_table(files[2]).sort_by("k")
    assert output.columns == stream.columns + stream.columns[1:]


def test_the_prepared_relation_is_reused_until_its_file_changes(command, monkeypatch, tmp_path):
    monkeypatch.setattr(held, "MOST_BYTES", -1)
    one, other = os.urandom(8).hex(), os.urandom(8).hex()
    results = [command(s, f"k,v 1,{v}") for s, v in (("k 1", one), ("k 1 1.5 x", one), ("k 1", other))]
    assert ["sorting" in result.stderr for result in results] == [True, False, True]
    assert [result.stdout.split()[1] for result in results] == [f"1,{one}", f"1,{one}", f"1,{other}"]


def test_keys_of_another_type_are_never_silent(engine):
    relation, told = pa.table({"k": [1, 7]}), []
    assert joined(pa.table({"k": ["1", "1.5", "NA"]}), relation, [("k", "k")], tell=told.append).num_rows == 1
    assert not told
    assert joined(pa.table({"k": ["1", "007"]}), relation, [("k", "k")], tell=told.append).num_rows == 1
    assert len(told) == 1 and "'007'" in told[0]
    with pytest.raises(UserError, match=r"no keys can match.*'N14'.*numbers"):
        joined(pa.table({"k": ["N14"]}), relation, [("k", "k")], tell=told.append)


def piped(tmp_path, stream, relation):
    """The relation's last column for each row that is joined, and the warnings."""
    (tmp_path / "r.csv").write_text(relation.replace(" ", "\n") + "\n")
    (reader, writer), told = os.pipe(), []
    os.write(writer, stream.replace(" ", "\n").encode() + b"\n")
    os.close(writer)
    join = StreamJoin(open_pipe(reader, "the pipe", ["k"]), tmp_path / "r.csv", [("k", "k")], tell=told.append)
    return sorted(value for batch in join.run() for value in batch["v"].to_pylist()), told


@pytest.mark.parametrize(
    "stream, relation, right",
    [
        ("k 01/31/2024 02/01/2024", "k,v 31/01/2024,jan31 01/02/2024,feb1 02/01/2024,jan2", ["feb1", "jan31"]),
        ("k 31/01/2024 01/02/2024", "k,v 2024-02-01,feb1 2024-01-02,jan2", ["feb1"]),
        ("k,s 1.5,x 1.500,y", "k;v 1,5;small 1500;large", ["small", "small"]),
        ("k;s 1,0;x 1.000;y", "k,v 1,one 1000,thousand", ["one", "thousand"]),
        ("k 1 2", "k,v 1,a 2,b unknown,c", ["a", "b"]),
    ],
)
def test_a_pipe_may_spell_its_keys_in_its_own_way(engine, tmp_path, stream, relation, right):
    assert piped(tmp_path, stream, relation) == (right, [])


def test_a_pipe_whose_keys_can_be_read_in_two_ways_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"1\.000"):
        piped(tmp_path, "k;s 1.000;x", "k,v 1,one 1000,thousand")


def test_a_word_among_the_relations_numbers_does_not_silently_lose_a_pipes_rows(tmp_path):
    _, (warning,) = piped(tmp_path, "k 1.0 2.0", "k,v 1,a 2,b unknown,c")
    assert "'1.0' does not match '1'" in warning


def test_rows_come_out_while_the_stream_is_quiet_and_types_may_change(engine):
    arrivals = queue.SimpleQueue()
    join = StreamJoin(pa.schema([("k", pa.int64()), ("x", pa.int64())]), pa.table({"k": [1], "v": ["a"]}), [("k", "k")])
    with Feed(join.run(iter(arrivals.get, None))) as output:
        for value in (1, 1.5, "x", "x" * 100_000):
            arrivals.put(pa.record_batch({"k": [1, 2], "x": [value, value]}))
            assert output.take(60).to_pylist() == [{"k": 1, "x": value, "v": "a"}]
        arrivals.put(None)
        assert not list(output)


@pytest.mark.parametrize(
    "stream, options, message",
    [
        ("k 1", "--key id", "s.csv has no column 'id'"),
        ("k 2024-01-31", "--key k", "no keys can match"),
        ("k,s 1,a 2,b 3,c,d", "--key k", "line 4"),
        ("k 1", "--key k --memory lots", "not a size"),
        ("k 1", "--key k --memory 256", "with its unit"),
        ("k 1", "--key k --memory 0", "too little"),
        ("k 1", "--key k=", "--key"),
        ("k 1", "--key k -o r.csv", "also an input"),
    ],
)
def test_bad_input_is_named_and_leaves_no_file(command, stream, options, message):
    result = command(stream, "k,v 1,a", "-o", "o.csv", *options.split())
    assert result.exit_code == 2 and message in result.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["r.csv", "s.csv"]


def test_too_little_memory_for_the_rows_names_enough(command, monkeypatch):
    monkeypatch.setattr(held, "MOST_BYTES", -1)
    stream, options = f"k,s 1,{'x' * 20_000}", ["--key", "k", "--memory"]
    enough = command(stream, "k,v 1,a", *options, "10kB").stderr.rpartition("; ")[2].removesuffix(" is enough\n")
    assert command(stream, "k,v 1,a", *options, enough).stdout.endswith("x,a\n")


def started(tmp_path, *options):
    (tmp_path / "r.csv").write_text("k,v\n1,a\n")
    command = [sys.executable, "-m", "streamlab", "join", "-", tmp_path / "r.csv", "--key", "k", *options]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    child = subprocess.Popen(command, cwd=ROOT, bufsize=0, **pipes)
    child.stdin.write(b"k\n1\n")
    return child


def test_an_endless_pipe_is_answered_and_head_ends_it_quietly(tmp_path):
    with started(tmp_path) as child:
        assert child.stdout.readline() + child.stdout.readline() == b"k,v\n1,a\n"
        child.stdout.close()
        child.stdin.write(b"1\n")
        assert (child.wait(30), child.stderr.read()) == (0, b"")


def test_a_killed_run_leaves_no_file(tmp_path):
    with started(tmp_path, "-o", tmp_path / "o.csv") as child:
        while child.poll() is None and not any(path.stat().st_size for path in tmp_path.glob(".o.csv*")):
            time.sleep(0.02)
        child.terminate()
        assert child.wait(30) == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["r.csv"]
