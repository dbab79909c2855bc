"""Times queries through the SQL engine beside their operators under `streamlab run`, and a short script as a process.

    python benchmarks/sql.py FOLDER [--only NAME]... [--repetitions 3] [--scale 1.0]

Both sides get the same rows, already in memory, and digest every row that they give. The engine gets the batches that
`streamlab sql` would, and each family its own default. The engine's turns lie before and after the family's, and the
figures are medians. The target is half the operator's rate. Exits with 1 if the sides give different numbers of rows.

`script` times examples/sql/orders.sql and windows.sql as whole processes, with and without compiled kernels.
"""

import os
import statistics
import sys
import tempfile
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from processes import STREAMLAB, timed

import streamlab
from streamlab import heap
from streamlab.data.files import BATCH_ROWS
from streamlab.harness.digest import Digest
from streamlab.sql.engine import Engine
from streamlab.sql.results import Collector, Result

ROOT = Path(__file__).parents[1]
STREAM = "CREATE STREAM {} (time BIGINT, key BIGINT, value BIGINT, WATERMARK FOR time AS time);"
FOUR = ["count(*)", "sum(value)", "min(value)", "max(value)"]
VIEW = "SELECT p.key, p.value, c.time, c.value AS amount FROM p LEFT JOIN c ON c.key = p.key"
BLOCK_MEAN = """AGGREGATE block_mean(x INT) : REAL {
  TABLE state(total INT, n INT);
  INITIALIZE: { INSERT INTO state VALUES (x, 1); }
  ITERATE: {
    UPDATE state SET total = total + x, n = n + 1;
    INSERT INTO RETURN SELECT total / n FROM state WHERE n = 100;
    UPDATE state SET total = 0, n = 0 WHERE n = 100;
  }
}"""


class Case(NamedTuple):
    config: dict[str, Any]
    script: str
    files: dict[str, Path]
    timed: str = ""
    """Statements to time in place of pushes, and `changes` is how many rows they change."""
    changes: int = 0


class Digests(Collector):
    def __init__(self) -> None:
        super().__init__()
        self.digest = Digest()

    def rows(self, result: Result, batch: pa.RecordBatch) -> None:
        self.digest.add(batch.columns)


def events(folder: Path, rows: int, keys: int, seed: int = 0) -> Path:
    """With no `keys`, each row has its own."""
    path, draw = folder / f"events-{rows}-{keys}-{seed}.parquet", np.random.default_rng(seed)
    if not path.exists():
        key = draw.integers(0, keys, rows) if keys else draw.permutation(rows)
        pq.write_table(pa.table({"time": np.arange(rows), "key": key, "value": draw.integers(0, 1000, rows)}), path)
    return path


def windows(file: Path, window: dict[str, Any], select: str) -> Case:
    workload = {"stream": {"file": str(file)}, "query": {"window": window, "by": "key", "aggregates": FOUR}}
    config = {"family": "windows", "workload": workload, "algorithms": ["shared-slices"]}
    return Case(config, STREAM.format("s") + select, {"s": file})


def grouped(file: Path, window: dict[str, Any], source: str) -> Case:
    return windows(file, window, f"SELECT key, window_start, window_end, {', '.join(FOUR)} FROM {source} GROUP BY ALL")


def framed(file: Path, kind: str, size: int) -> Case:
    calls = ", ".join(f"{each} OVER w" for each in FOUR)
    select = f"SELECT key, time, value, {calls} FROM s WINDOW w AS (PARTITION BY key {kind} {size} PRECEDING)"
    return windows(file, {"kind": kind, "preceding": size}, select)


def window_join(files: list[Path]) -> Case:
    streams = [{"file": str(file), "key": "key", "time": "time"} for file in files]
    workload = {"streams": streams, "window": {"size": 1000, "slide": 100}}
    sides = "HOP(a, time, 100, 1000) a JOIN HOP(b, time, 100, 1000) b USING (window_start, key)"
    script = (
        "".join(map(STREAM.format, "ab")) + f"SELECT window_start, a.time, a.value, b.time, b.value, key FROM {sides}"
    )
    config = {"family": "windowjoin", "workload": workload, "algorithms": ["subwindow"]}
    return Case(config, script, dict(zip("ab", files, strict=True)))


def table_join(stream: Path, table: Path) -> Case:
    workload = {"stream": {"file": str(stream), "key": "key"}, "relation": {"file": str(table), "key": "key"}}
    config = {"family": "semistream", "workload": workload, "memory": "256MB", "device": "cached"}
    script = f"{STREAM.format('s')} CREATE TABLE t (time INT, key INT, value INT); FROM s JOIN t USING (key)"
    return Case(config | {"algorithms": ["rangemesh"]}, script, {"s": stream, "t": table})


def aggregate(file: Path) -> Case:
    workload = {"aggregate": "block-mean", "file": str(file), "key": "key", "arguments": ["value"]}
    script = f"{STREAM.format('s')} {BLOCK_MEAN} SELECT time, key, block_mean(value) FROM s GROUP BY key"
    return Case({"family": "aggregates", "workload": workload, "algorithms": ["compiled"]}, script, {"s": file})


def view(parents: Path, children: Path, rows: int) -> Case:
    """The family draws its own inserts and deletes, so here the two sides change as many rows but not the same."""
    tables = {"p": {"file": str(parents), "key": "key"}, "c": {"file": str(children), "key": "time"}}
    workload = {
        "tables": tables,
        "view": VIEW,
        "changes": {"rows": rows, "transactions": 20, "tables": "c", "updates": 0},
    }
    script = "".join(f"CREATE TABLE {name} (time INT, key INT, value INT);" for name in ("p", "c", "spare"))
    spans = [f"time BETWEEN {rows * turn} AND {rows * (turn + 1) - 1}" for turn in range(10)]
    changes = [f"DELETE FROM c WHERE {span}; INSERT INTO c FROM spare WHERE {span};" for span in spans]
    return Case(
        {"family": "views", "workload": workload, "algorithms": ["counting"]},
        f"{script} CREATE MATERIALIZED VIEW v AS {VIEW}; FROM c LIMIT 0",  # DuckDB loads the tables at their first use
        {"p": parents, "c": children, "spare": children},
        "".join(changes),
        20 * rows,
    )


def cases(folder: Path, scale: float) -> dict[str, Any]:
    def made(millions: float, keys: int = 1000, seed: int = 0) -> Path:
        return events(folder, int(millions * 1e6 * scale), int(keys * scale) if keys > 10_000 else keys, seed)

    return {
        "tumble": lambda: grouped(made(8), {"size": 100_000}, "TUMBLE(s, time, 100000)"),
        "hop": lambda: grouped(made(8), {"size": 100_000, "slide": 10_000}, "HOP(s, time, 10000, 100000)"),
        "session": lambda: grouped(made(2), {"kind": "session", "gap": 3000}, "SESSION(s, time, 3000)"),
        "rows": lambda: framed(made(2), "rows", 5),
        "range": lambda: framed(made(2), "range", 10_000),
        "window-join": lambda: window_join([made(2, 10_000), made(2, 10_000, seed=1)]),
        "table-join": lambda: table_join(made(2, 1_000_000), made(1, 0)),
        "aggregate": lambda: aggregate(made(8)),
        "view-1000": lambda: view(made(0.2, 0), made(1, 200_000), int(1000 * scale)),
        "view-50000": lambda: view(made(0.2, 0), made(1, 200_000), int(50_000 * scale)),
    }


def through_run(case: Case, folder: Path, repetitions: int) -> list[tuple[float, int]]:
    with tempfile.TemporaryDirectory(dir=folder) as out, Path(os.devnull).open("w") as silent:
        with redirect_stdout(silent), redirect_stderr(silent):
            trials = streamlab.run(case.config | {"repetitions": repetitions}, out=Path(out, "run")).trials
        for trial in trials[trials.status != "ok"].itertuples():
            raise click.ClickException(f"a trial is {trial.status}: {trial.error}")
        return list(zip(trials.service_rate, trials.rows_out, strict=True))


def through_sql(case: Case, inputs: dict[str, pa.Table]) -> tuple[float, int]:
    engine = Engine(sink := Digests(), load=lambda name, _: inputs[name].to_batches())
    engine.execute(case.script)
    batches = {name: iter(inputs[name].to_batches(BATCH_ROWS)) for name in engine.streams}
    start = time.perf_counter()
    engine.execute(case.timed)
    while wanted := engine.wanted():
        if (batch := next(batches[wanted[0]], None)) is None:
            engine.finish(wanted[0])
        else:
            engine.push(wanted[0], batch)
    rows = case.changes or sum(inputs[name].num_rows for name in batches)
    return rows / (time.perf_counter() - start), sink.digest.rows


def script_seconds(name: str, folder: Path, runs: int) -> list[float]:
    """The first run has no compiled kernels."""
    arguments = (ROOT / "examples/sql" / name).read_text().splitlines()[0].split("streamlab ")[1].split()
    with tempfile.TemporaryDirectory(dir=folder.absolute()) as fresh, chdir(ROOT):
        done = [timed([*STREAMLAB, *arguments], Path(fresh)) for _ in range(runs)]
    if failure := max(each.failure for each in done):
        raise click.ClickException(f"{name}: {failure}")
    return [each.seconds for each in done]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False))
@click.option("--only", multiple=True)
@click.option("--repetitions", default=3)
@click.option("--scale", default=1.0)
def main(folder: Path, only: tuple[str, ...], repetitions: int, scale: float) -> None:
    heap.settle()  # as a trial does
    folder.mkdir(parents=True, exist_ok=True)
    alike = True
    for name, make in cases(folder.absolute(), scale).items():
        if only and name not in only:
            continue
        case = make()
        inputs = {name: pq.read_table(file).combine_chunks() for name, file in case.files.items()}
        through_sql(case, inputs)  # loads the kernels, as a trial's rehearsal does
        before = [through_sql(case, inputs) for _ in range(repetitions // 2)]
        trials = through_run(case, folder, repetitions)
        turns = before + [through_sql(case, inputs) for _ in range(repetitions - len(before))]
        operator, operator_rows = map(statistics.median, zip(*trials, strict=True))
        own, own_rows = map(statistics.median, zip(*turns, strict=True))
        ratio = own / operator
        alike &= (same := bool(case.timed) or operator_rows == own_rows)
        verdict = ("holds" if ratio >= 0.5 else "FAILS") + ("" if same else f"; {own_rows} rows for {operator_rows}")
        print(
            f"{name:12} run {operator / 1e6:7.2f} M/s   sql {own / 1e6:7.2f} M/s   {ratio:.2f}×   {verdict}", flush=True
        )
    for name in ("orders.sql", "windows.sql") if not only or "script" in only else ():
        first, *later = script_seconds(name, folder, repetitions + 1)
        print(f"{name:12} {statistics.median(later):.2f} s; first run {first:.1f} s", flush=True)
    sys.exit(not alike)


if __name__ == "__main__":
    main()
