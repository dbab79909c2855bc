import errno
import json
import os
import pickle
import resource
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa
import pytest
from click.testing import CliRunner

from streamlab import sources
from streamlab.cli.main import main
from streamlab.data.files import open_table
from streamlab.data.log.reader import Log
from streamlab.data.log.writer import LogWriter
from streamlab.errors import UserError
from streamlab.sql.engine import Engine
from streamlab.sql.running import Inputs
from streamlab.sql.state import checkpoint as checkpoints
from streamlab.sql.state import durable
from streamlab.sql.state.folder import StateFolder

SCRIPT = """CREATE TABLE t (k TEXT, y INT);
CREATE STREAM s (ts INT, k TEXT, x INT, WATERMARK FOR ts AS ts);
SELECT window_end, k, sum(x) AS total FROM TUMBLE(s, ts, 10) GROUP BY ALL;
SELECT count(*) AS n FROM t;
SELECT ts, y, y FROM s JOIN t USING (k) WHERE x = 0;
"""
ROOT = Path(__file__).parents[3]


def lines(start, stop):
    return "ts,k,x\n" + "".join(f"{n},{'abc'[n % 3]},{n % 7}\n" for n in range(start, stop))


def sql(*options, stream="s.csv", status=0, state="state"):
    words = ["sql", "q.sql", "--input", f"s={stream}", "--input", "t=t.csv", "--trigger", "8", *options]
    result = CliRunner().invoke(main, words + ["--state", state] * bool(state), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


def logs(state="state"):
    return [pa.Table.from_batches(Log(path).read(), Log(path).schema) for path in sorted(Path(state).glob("output*"))]


def contents():
    return {file: file.read_bytes() for file in Path("state").rglob("*") if file.is_file()}


def append(start, stop, **options):
    rows = [{"ts": n, "k": "abc"[n % 3], "x": n % 7} for n in range(start, stop)]
    with LogWriter("log", **options) as writer:
        writer.append(pa.Table.from_pylist(rows))


@contextmanager
def piped(text):
    reading, writing = os.pipe()
    os.write(writing, text.encode())
    os.close(writing)
    yield f"/dev/fd/{reading}"
    os.close(reading)


@pytest.fixture(autouse=True)
def right(tmp_path, monkeypatch):
    """The logs of an unbroken run on 100 rows."""
    monkeypatch.chdir(tmp_path)
    Path("q.sql").write_text(SCRIPT)
    Path("t.csv").write_text("k,y\na,1\nb,2\n")
    Path("s.csv").write_text(lines(0, 100))
    sql(state="unbroken")
    return logs("unbroken")


@pytest.fixture
def pushes(monkeypatch):
    """The first time of each batch that reaches the engine."""
    seen, push = [], Engine.push
    monkeypatch.setattr(Engine, "push", lambda *call: (seen.append(call[2]["ts"][0].as_py()), push(*call)))
    return seen


def begin(rows=48):
    Path("part.csv").write_text(lines(0, rows))
    return sql("--keep-open", stream="part.csv")


@pytest.mark.parametrize("mode", ["append", "update", "complete"])
def test_a_crash_before_any_commit_of_any_log_changes_nothing(monkeypatch, mode):
    class Crash(BaseException):
        pass

    def crashing(writer, rows):
        if next(countdown, None) is None:
            raise Crash
        return append(writer, rows)

    Path("s.csv").write_text(lines(0, 15))
    monkeypatch.setattr(durable, "COMMIT_SECONDS", 0)
    monkeypatch.setattr(durable, "CHECKPOINT_FACTOR", 0)
    printed, append = sql("--mode", mode, state=None), LogWriter.append
    assert sql("--mode", mode, state="whole") == printed
    for commits in range(99):
        countdown = iter(range(commits))
        monkeypatch.setattr(durable, "CHECKPOINT_SECONDS", commits % 2 * 60)
        try:
            with monkeypatch.context() as patch:
                patch.setattr(LogWriter, "append", crashing)
                sql("--mode", mode)
            break
        except Crash:
            assert (sql("--mode", mode), logs()) == (printed, logs("whole"))
            shutil.rmtree("state")
    assert 6 < commits < 98


def test_the_results_are_logs(right):
    assert right[0].to_pylist()[0] == {"window_end": 10, "k": "a", "total": 0 + 3 + 6 + 2}
    assert right[1].to_pylist() == [{"n": 2}]
    assert right[2].column_names == ["ts", "y", "y_2"]
    sql("--mode", "complete")
    last = logs()[0].filter(pa.compute.field("_trigger") == 13).drop_columns("_trigger")
    assert last == right[0]


def test_a_finished_run_prints_again_and_computes_nothing(right, pushes):
    Path("s.csv").write_text(lines(0, 100) + "3,a,1\n")
    printed, before = sql(), contents()
    pushes.clear()
    again = CliRunner().invoke(main, "sql q.sql --input s=s.csv --input t=t.csv --trigger 8 --state state")
    assert (again.stdout, contents(), pushes) == (printed, before, [])
    assert "1 of 101 rows of s came late" in again.stderr
    Path("s.csv").write_text(lines(0, 100) + "3,a,1\n101,a,1\n")
    assert "ended after 101" in sql(status=2)


def test_a_grown_file_goes_on_from_the_checkpoint(right, pushes):
    first = begin()
    pushes.clear()
    second = sql("--keep-open")
    assert pushes[0] == 48
    assert ("40,a," in first, "50,a," in first, "40,a," in second, "50,a," in second) == (True, False, False, True)
    assert (sql(), logs()) == (sql(state=None), right)


@pytest.mark.parametrize("checkpoint", [True, False])
@pytest.mark.parametrize(
    ("file", "text", "options", "message"),
    [
        ("q.sql", SCRIPT.replace("ts, 10", "ts, 20"), [], "line 3 was"),
        ("s.csv", lines(0, 100).replace("\n9,a,2", "\n9,a,3"), [], "rows 9 to 16 differ"),
        ("s.csv", lines(0, 42), [], "ends within the rows 41 to 48"),
        ("t.csv", "k,y\na,1\n", [], "--input t=state/input-t"),
        ("u.csv", "", ["--input", "u=u.csv"], "--input for s, t"),
        ("u.csv", "", ["--mode", "update"], "--mode append"),
        ("u.csv", "", ["--trigger", "9"], "--trigger 8"),
        ("state/state.json", '{"format": 2}', [], "later release"),
        ("state/state.json", "{", [], "damaged"),
    ],
    ids=range(9),
)
def test_a_change_is_refused_and_leaves_the_state_whole(file, text, options, message, checkpoint):
    begin()
    if not checkpoint:
        Path("state/checkpoint").unlink()
    Path(file).write_text(text)
    before = contents()
    assert message in sql(*options, status=2)
    assert contents() == before


def test_inputs_count_by_their_rows_and_a_table_is_kept(right):
    begin()
    Path("q.sql").write_bytes(SCRIPT.replace("\n", "\r\n").encode() + b"\n")
    append(0, 100)
    words = "sql q.sql --input s=log --input t=state/input-t --trigger 8 --state state"
    assert CliRunner().invoke(main, words).exit_code == 0
    assert logs() == right


def test_a_run_that_never_began_binds_nothing_and_a_bad_row_can_be_corrected(right):
    Path("q.sql").write_text(SCRIPT.replace("x INT", "x INT, absent INT NOT NULL"))
    assert "no column 'absent'" in sql(status=2)
    Path("q.sql").write_text(SCRIPT)
    Path("s.csv").write_text(lines(0, 100).replace("\n50,c,1", "\n50,c,1.5"))
    assert "line 52" in sql(status=2)
    assert len(logs()[0]) == 12
    Path("s.csv").write_text(lines(0, 100))
    sql()
    assert logs() == right


class Planted:
    def __reduce__(self):
        return os.mkdir, ("planted",)


@pytest.mark.parametrize("fault", ["flipped", "planted", "other code", "other user", "lost output"])
def test_the_journal_rebuilds_what_cannot_be_trusted(right, pushes, monkeypatch, fault):
    begin()
    file = Path("state/checkpoint")
    if fault == "flipped":
        file.write_bytes(file.read_bytes().replace(b"watermark", b"watermarc"))
    elif fault == "planted":
        file.write_bytes(file.read_bytes()[:32] + pickle.dumps(Planted()))
    elif fault == "other code":
        monkeypatch.setitem(sources.LOADED, Path(durable.__file__), "other")
    elif fault == "other user":
        monkeypatch.setattr("streamlab.sql.state.checkpoint.cache_folder", lambda: Path("other cache"))
    else:
        shutil.rmtree("state/output")
    pushes.clear()
    sql()
    assert (pushes[0], logs(), Path("planted").exists()) == (0, right, False)


def test_code_that_gives_other_rows_is_refused_but_another_order_is_not(monkeypatch):
    def giving(change):
        Path("state/checkpoint").unlink(missing_ok=True)
        monkeypatch.setattr(durable.Gathering, "rows", lambda sink, result, batch: rows(sink, result, change(batch)))

    begin()
    rows = durable.Gathering.rows
    for change in (lambda batch: batch[:2], lambda batch: batch.take([0] * len(batch))):
        giving(change)
        assert "now gives other rows" in sql(status=2)
    giving(lambda batch: batch[::-1])
    sql()
    assert len(logs()[0]) == 30


@pytest.mark.parametrize("checkpoint", [True, False])
def test_a_pipe_repeats_its_rows_unless_they_are_said_to_be_new(right, checkpoint):
    with piped(lines(0, 24)) as pipe:
        sql("--keep-open", stream=pipe)
    with piped(lines(0, 48)) as pipe:
        sql("--keep-open", stream=pipe)
    if not checkpoint:
        Path("state/checkpoint").unlink()
    with piped(lines(48, 100)) as pipe:
        assert "--new-rows" in sql(stream=pipe, status=2)
    with piped(lines(48, 100)) as pipe:
        sql("--new-rows", stream=pipe)
    assert logs() == right


@pytest.mark.parametrize("linked_runs", [0, 4, 99])
def test_a_log_is_entered_at_its_offset_and_outlived(right, monkeypatch, linked_runs):
    def elsewhere(*_):
        raise OSError(errno.EXDEV, "another file system")

    monkeypatch.setattr(Path, "hardlink_to", Path.hardlink_to if linked_runs else elsewhere)
    append(0, 24, retain="1kB")
    sql("--keep-open", stream="log")
    for start in range(24, 96, 8):
        append(start, start + 8)
        if start == 24 + 8 * linked_runs:
            monkeypatch.setattr(Path, "hardlink_to", elsewhere)
        sql("--keep-open", stream="log")
    append(96, 100)
    assert Log("log").first > 48
    assert Path("state/input-s").exists() == (linked_runs < 99)
    Path("state/checkpoint").unlink()
    sql(stream="log")
    assert logs() == right


@pytest.mark.parametrize("copied", [None, "state", "log"])
def test_links_follow_a_segment_that_grows(right, copied):
    append(0, 24, retain="1MB")
    sql("--keep-open", stream="log")
    if copied:  # as from a backup, so that the two folders share no file
        shutil.copytree(Path(copied).rename("original"), copied)
    append(24, 48)
    sql("--keep-open", stream="log")
    append(48, 100, retain="1B")
    assert Log("log").first == 48
    Path("state/checkpoint").unlink()
    with LogWriter("log"):  # while it is at work, readers go by the head alone
        sql(stream="log")
    assert logs() == right


def test_a_checkpoint_waits_until_the_work_outweighs_its_size(monkeypatch):
    monkeypatch.setattr(durable, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(checkpoints.Checkpoint, "save", lambda *_: saves.append(1))
    for rate, saves in ((1, []), (1e15, [])):
        monkeypatch.setattr(checkpoints, "BYTES_PER_SECOND", rate)
        sql(state=f"state-{rate}")
        assert bool(saves) == (rate > 1)


def test_a_column_that_no_query_reads_may_be_missing(right):
    Path("q.sql").write_text(SCRIPT.replace("x INT,", "x INT, note TEXT,"))
    sql("--keep-open")
    sql()
    assert logs() == right


@pytest.mark.parametrize("follow", [False, True])
def test_a_sign_may_first_come_after_a_log_of_text_has_dropped_rows(follow):
    Path("x.csv").write_text("x\n1\n-2\n")
    with LogWriter("log", retain="1B") as writer:
        writer.record(open_table(Path("x.csv")))
        batches = Inputs({"s": "log"}, 1).read("s", pa.schema({"x": "int64"}), follow=follow)
        assert next(batches)["x"].to_pylist() == [1]
        writer.append(pa.table({"x": ["3"]}))
    assert Log("log").first == 2
    assert next(batches)["x"].to_pylist() == [-2]


def test_a_log_is_followed_until_a_limit(right):
    def later():
        while not (Path("state/output/head").exists() and Log("state/output").end):
            time.sleep(0.01)
        append(15, 100)

    Path("q.sql").write_text(SCRIPT.split("GROUP BY ALL")[0] + "GROUP BY ALL LIMIT 9")
    append(0, 15)
    (thread := threading.Thread(target=later, daemon=True)).start()
    printed = sql("--follow", stream="log")
    thread.join()
    assert logs() == [right[0][:9]]
    assert printed == sql("--follow", stream="log", state=None) == sql(state=None)


def test_other_folders_and_a_second_process_are_refused():
    assert "holds other files" in sql(state=".", status=2)
    assert "is a file" in sql(state="s.csv", status=2)
    with ExitStack() as stack:
        StateFolder(Path("state"), "", {"mode": "append", "trigger": 1, "inputs": {}}, stack)
        assert "another process" in sql(status=2)
    begin()
    shutil.rmtree("state/journal")
    assert "journal is missing" in sql(status=2)


@pytest.mark.parametrize("limit", [600, 3000, 6000])
def test_a_full_disk_stops_the_run_and_loses_nothing(right, monkeypatch, limit):
    monkeypatch.setattr(durable, "COMMIT_SECONDS", 0)
    monkeypatch.setattr(durable, "CHECKPOINT_SECONDS", 0)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        with pytest.raises(UserError, match="File too large"):
            durable.run(SCRIPT, Inputs({"s": "s.csv", "t": "t.csv"}, 8), "state", tell=lambda _: None)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    sql()
    assert logs() == right


def test_format_1_goes_on(right):
    shutil.copytree(ROOT / "tests/formats/state-1", "state")
    assert json.loads(Path("state/state.json").read_text())["format"] == 1
    with piped(lines(48, 100)) as pipe:
        sql("--new-rows", stream=pipe)
    assert logs() == right
    with piped(lines(0, 100)) as pipe:
        assert {"10,a,11", "100,c,5"} <= set(sql(stream=pipe).split())


def test_format_1_is_rebuilt_from_its_links(right):
    shutil.copytree(ROOT / "tests/formats/state-1-linked", ".", dirs_exist_ok=True)
    assert Log("log").first == 48
    sql(stream="log")
    assert logs() == right


def test_real_processes_are_killed():
    command = [sys.executable, "-m", "tests.sql.state.soak", "--kills", "8"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(" kills in ") == 5


@pytest.mark.parametrize("removed", [0, 1, 2])
def test_a_crash_while_a_failed_beginning_is_cleared_away(monkeypatch, right, removed):
    def crashing(*arguments, **options):
        if next(countdown, None) is None:
            raise SystemExit(9)
        unlink(*arguments, **options)

    countdown, unlink = iter(range(removed)), os.unlink
    shutil.copytree("unbroken", "state", ignore=shutil.ignore_patterns("journal", "output*"))
    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", crashing)
        sql(status=9)
    sql()
    assert logs() == right
