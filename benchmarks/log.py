"""Times the log beside SQLite in WAL mode, at equal durability and batch size, and beside a bare synced write.

    python benchmarks/log.py FOLDER [--batches 1,100,1000,10000,100000] [--repetitions 3]

Each batch is synced before the next: SQLite has synchronous=FULL and a transaction a batch, in a table with no index.
It is driven in several ways, and the fastest counts: by `sqlite3` from tuples that were made beforehand, a row or 500
rows a statement, and by ADBC from Arrow, if adbc-driver-sqlite is installed; with pages of 4 and 64 KiB. Its last
checkpoint is not timed, nor is the log's closing, which merges the last small groups.
The bare write appends each batch's Arrow bytes, made beforehand, to a file and syncs it.
Replay gives all rows in order from the page cache: as Arrow batches, or tuples from `sqlite3`. It is checked.
Figures are medians, from runs that are interleaved. Exits with 1 if a replay differs.
"""

import os
import shutil
import sqlite3
import statistics
import sys
import time
from collections import defaultdict
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import click
import numpy as np
import pyarrow as pa

from streamlab.data.log.format import sync_data
from streamlab.data.log.reader import Log
from streamlab.data.log.writer import LogWriter

CREATE = "CREATE TABLE t (moment INTEGER, account INTEGER, amount REAL, name TEXT)"
ROWS_A_STATEMENT = 500


def make_batches(size: int) -> list[pa.RecordBatch]:
    count, random = min(max(400_000 // size, 4), 2000), np.random.default_rng(1)
    return [
        pa.record_batch(
            {
                "moment": np.arange(size) + 1_700_000_000_000 + number * size,
                "account": random.integers(0, 10**6, size),
                "amount": random.random(size),
                "name": [f"customer-{n}" for n in random.integers(0, 10**6, size).tolist()],
            }
        )
        for number in range(count)
    ]


def as_tuples(batch: pa.RecordBatch) -> list[tuple]:
    return list(zip(*batch.to_pydict().values(), strict=True))


def run_log(folder: Path, batches: list, tuples: list, key: list[str]) -> tuple[float, float, bool]:
    with LogWriter(folder, key=key) as writer:
        writer.append(batches[0][:0])  # as SQLite's table is created beforehand
        start = time.perf_counter()
        for batch in batches:
            writer.append(batch)
        appended = time.perf_counter() - start
    start = time.perf_counter()
    for _ in Log(folder).read():
        pass
    replayed = time.perf_counter() - start
    return appended, replayed, pa.Table.from_batches(Log(folder).read()).equals(pa.Table.from_batches(batches))


def run_bare(folder: Path, batches: list, tuples: list) -> tuple[float, None, bool]:
    parts = [batch.serialize() for batch in batches]
    with (folder / "bare").open("wb", 0) as file:
        start = time.perf_counter()
        for part in parts:
            file.write(part)
            sync_data(file.fileno())
        return time.perf_counter() - start, None, True


def set_up(cursor: sqlite3.Cursor, page_bytes: int) -> None:
    for pragma in (f"page_size={page_bytes}", "journal_mode=WAL", "synchronous=FULL", "mmap_size=1000000000"):
        cursor.execute(f"PRAGMA {pragma}").fetchall()
    cursor.execute(CREATE)


def run_sqlite(folder: Path, batches: list, tuples: list, page_bytes: int, many: bool) -> tuple[float, float, bool]:
    width = min(len(tuples[0]), ROWS_A_STATEMENT) if many else 1
    groups = tuples
    if many:
        groups = [[tuple(chain(*rows[at : at + width])) for at in range(0, len(rows), width)] for rows in tuples]
    inserts = {len(row): "INSERT INTO t VALUES " + ",".join(["(?,?,?,?)"] * (len(row) // 4)) for row in groups[0]}
    with closing(sqlite3.connect(folder / "db")) as connection:
        set_up(cursor := connection.cursor(), page_bytes)
        start = time.perf_counter()
        for group in groups:
            if many:
                for values in group:
                    cursor.execute(inserts[len(values)], values)
            else:
                cursor.executemany(inserts[4], group)
            connection.commit()
        appended = time.perf_counter()
        cursor.execute("SELECT * FROM t")
        while cursor.fetchmany(1000):
            pass
        replayed = time.perf_counter()
        right = cursor.execute("SELECT * FROM t").fetchall() == list(chain(*tuples))
    return appended - start, replayed - appended, right


def run_adbc(folder: Path, batches: list, tuples: list, page_bytes: int) -> tuple[float, float, bool]:
    from adbc_driver_sqlite import dbapi

    with dbapi.connect(str(folder / "db"), autocommit=True) as connection, connection.cursor() as cursor:
        set_up(cursor, page_bytes)
        start = time.perf_counter()
        for batch in batches:
            cursor.adbc_ingest("t", batch, mode="append")  # one transaction
        appended = time.perf_counter()
        for _ in cursor.execute("SELECT * FROM t").fetch_record_batch():
            pass
        replayed = time.perf_counter()
        right = cursor.execute("SELECT * FROM t").fetch_arrow_table().equals(pa.Table.from_batches(batches))
    return appended - start, replayed - appended, right


def contenders() -> dict:
    runs = {"bare": run_bare, "log": partial(run_log, key=[])}
    runs |= {"log, integer key": partial(run_log, key=["account"]), "log, text key": partial(run_log, key=["name"])}
    for page in (4096, 65536):
        runs[f"SQLite, a row a statement, {page}"] = partial(run_sqlite, page_bytes=page, many=False)
        runs[f"SQLite, many rows a statement, {page}"] = partial(run_sqlite, page_bytes=page, many=True)
        if find_spec("adbc_driver_sqlite"):
            runs[f"SQLite, ADBC, {page}"] = partial(run_adbc, page_bytes=page)
    return runs


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--batches", "sizes", default="1,100,1000,10000,100000")
@click.option("--repetitions", default=3)
def main(folder: Path, sizes: str, repetitions: int) -> None:
    scratch, wrong = folder / f"scratch-{os.getpid()}", set()
    for size in map(int, sizes.split(",")):
        batches = make_batches(size)
        tuples, rows = list(map(as_tuples, batches)), size * len(batches)
        appends, replays = defaultdict(list), defaultdict(list)
        for _ in range(repetitions):
            for name, run in contenders().items():
                scratch.mkdir(parents=True)
                appended, replayed, right = run(scratch, batches, tuples)
                shutil.rmtree(scratch)
                os.sync()
                appends[name].append(rows / appended)
                replays[name].append(rows / replayed if replayed else 0)
                wrong |= set() if right else {name}
        append, replay = ({name: statistics.median(each) for name, each in got.items()} for got in (appends, replays))
        best = [max(rate for name, rate in rates.items() if "SQLite" in name) for rates in (append, replay)]
        print(f"\n{f'{len(batches)} batches of {size} rows':40}  append/s  × SQLite    × bare    replay/s  × SQLite")
        for name in append:
            ratios = f"{append[name] / best[0]:10.2f}{append[name] / append['bare']:10.2f}"
            print(f"{name:38}{append[name]:12,.0f}{ratios}{replay[name]:12,.0f}{replay[name] / best[1]:10.2f}")
    if wrong:
        sys.exit(f"replayed wrongly: {', '.join(sorted(wrong))}")


if __name__ == "__main__":
    main()
