"""Kills `streamlab sql --state` and a log's writer at random moments, and checks what they leave.

The victims are forks of this process, so that none pays for imports. They commit, checkpoint and begin segments far
more often than by default, so that many kills land in those.
"""

import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, suppress
from functools import partial
from io import StringIO
from itertools import cycle
from pathlib import Path
from random import Random

import click
import numpy as np
import pyarrow as pa

from streamlab.cli.main import main as streamlab
from streamlab.data.log import appender, merged
from streamlab.data.log.reader import Log
from streamlab.data.log.writer import LogWriter
from streamlab.data.output import Output
from streamlab.sql.state import durable

ROWS = 20_000
STREAMS = """
CREATE TABLE t (k TEXT, y INT);
CREATE STREAM s (ts INT, k TEXT, x INT, WATERMARK FOR ts AS ts - 5);
CREATE STREAM r (ts INT, k TEXT, x INT, WATERMARK FOR ts AS ts - 5);
SELECT count(*) FROM t;
"""
WINDOWS = "SELECT window_end, k, count(*), sum(x) FROM HOP(s, ts, 100, 300) GROUP BY ALL;"
JOIN = "SELECT a.ts, b.ts FROM TUMBLE(s, ts, 50) a JOIN TUMBLE(r, ts, 50) b USING (window_start, k);"
TOTALS = (
    "SELECT y, count(*), sum(x) FROM (SELECT k, x FROM s UNION ALL SELECT k, x FROM r) JOIN t USING (k) GROUP BY y;"
)
SCENARIOS = {
    "a file and a log": (WINDOWS + JOIN, "append", "s.csv"),
    "update mode": (TOTALS + WINDOWS, "update", "s.csv"),
    "complete mode": (TOTALS, "complete", "s.csv"),
    "a pipe": (WINDOWS + JOIN, "append", "-"),
}


def forked(work: Callable[[], object], seconds: float | None = None) -> bool:
    """Runs it in a process that is killed after so long. Tells whether the kill came before its end."""
    sys.stdout.flush()
    if not (child := os.fork()):
        try:
            work()
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    if seconds is not None:
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    require(status in (0, -signal.SIGKILL), f"a process ended with status {status}")
    return bool(status)


def require(condition: bool, fault: str) -> None:
    if not condition:
        raise click.ClickException(fault)


def make_inputs(random: Random) -> None:
    draw = np.random.default_rng(random.getrandbits(32)).integers
    keys = pa.array([f"key {number}" for number in range(40)])
    s, r = (
        pa.record_batch(
            {"ts": np.arange(ROWS) + draw(0, 5, ROWS), "k": keys.take(draw(0, 40, ROWS)), "x": draw(0, 99, ROWS)}
        )
        for _ in range(2)
    )
    for name, rows in (("s.csv", s), ("t.csv", pa.record_batch({"k": keys, "y": draw(0, 9, 40)}))):
        with Output(Path(name)).writing(rows.schema) as write:
            write(rows)
    with LogWriter("r", retain="1TB") as writer:  # so that its segments are linked
        for start in range(0, ROWS, 700):
            writer.append(r[start : start + 700])


def run_sql(mode: str, stream: str, work_seconds: float) -> None:
    def send() -> None:
        with open(writing, "wb") as pipe, Path("s.csv").open("rb") as file:  # noqa: PTH123
            while part := file.read(10_000):
                pipe.write(part)
                pipe.flush()
                time.sleep(0.002)

    if stream == "-":
        reading, writing = os.pipe()
        os.dup2(reading, 0)
        threading.Thread(target=send, daemon=True).start()
    durable.COMMIT_SECONDS, durable.CHECKPOINT_SECONDS, durable.CHECKPOINT_FACTOR = 0.002, work_seconds, 0
    inputs = [f"--input={each}" for each in (f"s={stream}", "r=r", "t=t.csv")]
    words = ["sql", "q.sql", *inputs, "--mode", mode, "--trigger=500", "--state=state", "-o", "out.csv"]
    with redirect_stderr(messages := StringIO()), suppress(SystemExit):
        streamlab(words, standalone_mode=False)
        return
    raise click.ClickException(messages.getvalue())


def results(ordered: bool) -> list[object]:
    """A pipe's triggers fall where it pauses, which decides the order of the rows."""
    logs = [Log(folder) for folder in sorted(Path("state").glob("output*"))]
    tables = [pa.Table.from_batches(log.read(), log.schema) for log in logs]
    if ordered:
        return [*tables, Path("out.csv").read_bytes()]
    return [table.sort_by([(name, "ascending") for name in table.column_names]) for table in tables]


def soak_sql(title: str, kills: int, random: Random) -> None:
    queries, mode, stream = SCENARIOS[title]
    Path("q.sql").write_text(STREAMS + queries)
    shutil.rmtree("state", ignore_errors=True)
    run_sql(mode, "s.csv", 60)  # here, so that the forks find the kernels loaded
    right = results(ordered=stream != "-")
    shutil.rmtree("state")
    began = time.monotonic()
    forked(partial(run_sql, mode, stream, 0.01))
    seconds, killed, runs = min(time.monotonic() - began, 1), 0, 0
    while killed < kills:
        shutil.rmtree("state")
        run = partial(run_sql, mode, stream, random.choice([0.002, 0.01, 60]))
        for _ in range(min(random.randint(1, 5), kills - killed)):
            killed += forked(run, random.uniform(0, seconds))
        forked(run)
        require(results(ordered=stream != "-") == right, f"sql, {title}: the results differ from an unbroken run's")
        runs += 1
    click.echo(f"sql, {title}: {killed} kills in {runs} runs, which all ended as an unbroken one")


def soak_log(kills: int, random: Random) -> None:
    def append(seed: int) -> None:
        sizes = Random(seed).choices([1, 10, 1000, 30_000], [10, 10, 10, 1], k=100)
        with LogWriter("log", key=["n"], retain="1MB") as writer, Path("reported").open("r+b", 0) as reported:
            for size in cycle(sizes):
                end = writer.append(pa.record_batch({"n": np.arange(writer.end, writer.end + size)}))
                os.pwrite(reported.fileno(), end.to_bytes(8), 0)

    Path("reported").touch()
    LogWriter("log").close()
    seen = 0
    for _ in range(kills):
        forked(partial(append, random.getrandbits(32)), random.uniform(0, 0.04))
        log = Log("log")
        require(log.end >= max(int.from_bytes(Path("reported").read_bytes()), seen), "log: rows were lost")
        values, seen = [np.arange(0), *(batch["n"].to_numpy() for batch in log.read())], log.end
        require(np.array_equal(np.concatenate(values), np.arange(log.first, log.end)), "log: the rows are wrong")
        require(sum(log.partition_rows()) == log.end, "log: the partitions' counts are wrong")
    click.echo(f"log: {kills} kills in {seen:,} rows, with none lost or repeated")


@click.command()
@click.option("--kills", default=200, show_default=True, type=click.IntRange(1), help="For the log, and again for sql.")
@click.option("--seed", default=1, show_default=True)
@click.option("--only", type=click.Choice(list(SCENARIOS)), help="Of the scenarios for sql.")
def main(kills: int, seed: int, only: str | None) -> None:
    """Exits with status 1 if a row is lost or repeated."""
    random = Random(seed)
    appender.SEGMENT_BYTES, merged.SPAN_BYTES, merged.LEAST_FRAMES = 20_000, 2000, 2
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        make_inputs(random)
        soak_log(kills, random)
        for title in [only] if only else SCENARIOS:
            soak_sql(title, -(-kills // len(SCENARIOS)), random)


if __name__ == "__main__":
    main()
