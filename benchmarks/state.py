"""What `streamlab sql --state` costs a windowed query: its journal, output log and checkpoints together.

    python benchmarks/state.py FOLDER [--rows 100000000] [--repetitions 3]

Both runs are in this process, read the same input from the page cache, and print nothing, so that neither start-up nor
CSV hides the cost. Inputs are made once, and stay in FOLDER. Times are medians of interleaved runs; the last column is
the share of the run that went into checkpoints alone. A run may end before one is due, and its cost is then too low for
a long run. Exits with 1 if the output log differs from the plain run's rows.
"""

import shutil
import statistics
import sys
import time
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamlab import heap
from streamlab.data.log.reader import Log
from streamlab.data.log.writer import LogWriter
from streamlab.sql.results import Collector
from streamlab.sql.running import Inputs, feed, prepare
from streamlab.sql.state import durable
from streamlab.sql.state.checkpoint import Checkpoint

SCRIPT = """CREATE STREAM s (ts BIGINT, k BIGINT, x BIGINT, WATERMARK FOR ts AS ts);
SELECT window_end, k % {keys} AS k, count(*), sum(x), max(x) FROM {window} GROUP BY 1, 2"""
CASES = {
    "tumbling, 1,000 keys, Parquet": ("s.parquet", 1000, "TUMBLE(s, ts, 100000)"),
    "tumbling, 1,000 keys, log": ("log", 1000, "TUMBLE(s, ts, 100000)"),
    "hopping, 1,000 keys, log": ("log", 1000, "HOP(s, ts, 100000, 1000000)"),
    "a million keys, a tenth of the rows, log": ("tenth", 10**6, "TUMBLE(s, ts, 5000000)"),
    "tumbling, 1,000 keys, log with retention": ("retaining", 1000, "TUMBLE(s, ts, 100000)"),
}


def make_inputs(folder: Path, rows: int) -> None:
    random, schema = np.random.default_rng(1), pa.schema({"ts": "int64", "k": "int64", "x": "int64"})
    with (
        LogWriter(folder / "log") as log,
        LogWriter(folder / "retaining", retain="1TB") as retaining,
        pq.ParquetWriter(folder / "s.parquet", schema, use_dictionary=["x"]) as parquet,
    ):
        for start in range(0, rows, 1 << 20):
            times = np.arange(start, min(start + (1 << 20), rows))
            batch = pa.record_batch([times, *(random.integers(0, top, len(times)) for top in (10**6, 1000))], schema)
            for write in (log.append, retaining.append, parquet.write_batch):
                write(batch)
    with LogWriter(folder / "tenth") as tenth:
        tenth.append(pa.Table.from_batches(Log(folder / "log").read(0, rows // 10)))
    (folder / "made").touch()


def time_checkpoints() -> list[float]:
    seconds, save = [], Checkpoint.save

    def timed(*call: object) -> None:
        start = time.perf_counter()
        save(*call)
        seconds.append(time.perf_counter() - start)

    Checkpoint.save = timed
    return seconds


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--rows", default=100_000_000)
@click.option("--repetitions", default=3)
@click.option("--only", default="", help="The cases whose titles end so.")
def main(folder: Path, rows: int, repetitions: int, only: str) -> None:
    heap.settle()  # as the command does
    folder, saves = folder / str(rows), time_checkpoints()
    if not (folder / "made").exists():
        shutil.rmtree(folder, ignore_errors=True)
        make_inputs(folder, rows)
    print(f"{'':42}plain s   state s      cost   checkpoints a run, and their share")
    for title, (name, keys, window) in CASES.items():
        if not title.endswith(only):
            continue
        script, plain, kept = SCRIPT.format(keys=keys, window=window), [], []
        inputs = Inputs({"s": folder / name})
        feed(prepare(script, inputs, Collector(), "append"), inputs, print)  # loads the kernels and the page cache
        saves.clear()
        for _ in range(repetitions):
            shutil.rmtree(folder / "state", ignore_errors=True)
            start, inputs = time.perf_counter(), Inputs({"s": folder / name})
            feed(prepare(script, inputs, right := Collector(), "append"), inputs, print)
            middle = time.perf_counter()
            durable.run(script, Inputs({"s": folder / name}), folder / "state", Collector())
            plain.append(middle - start)
            kept.append(time.perf_counter() - middle)
            if not pa.Table.from_batches(Log(folder / "state" / "output").read()).equals(right.tables[0]):
                sys.exit(f"{title}: the output log differs")
        if repetitions:
            one, other = statistics.median(plain), statistics.median(kept)
            share = f"{len(saves) / repetitions:9.1f}{sum(saves) / sum(kept):9.1%}"
            print(f"{title:42}{one:7.2f}{other:10.2f}{other / one - 1:10.1%}{share}", flush=True)
    shutil.rmtree(folder / "state", ignore_errors=True)


if __name__ == "__main__":
    main()
