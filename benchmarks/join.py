"""Times `streamlab join` beside DuckDB, each as a whole process with the same memory, and compares their outputs.

    python benchmarks/join.py FOLDER [--memory 50MB] [--format csv|parquet] [--keys integer|text] [--stream 1.0]

The relation has about 100 bytes a row and is `--times` the memory, uncompressed. Stream rows have about half that and
draw their keys uniformly from it. Inputs are made once, and stay in FOLDER. Both programs read through the page cache,
use every core, write Snappy Parquet or plain CSV, and give rows in any order.

DuckDB runs in several ways, since in little memory it may finish only on one thread; the fastest counts.
Only the fastest from files and the fastest `stored` one are repeated. Kernels are compiled beforehand, and one join
goes untimed, since whichever comes first fills the page cache for the rest.
The ratios are a run's time over streamlab's, once prepared and on a first run, which has no sorted copy.
`stored` runs read the relation from DuckDB's own database file, loaded beforehand: its counterpart of a prepared
relation. `text` runs leave CSV values unparsed but for an integer key, as streamlab does.
Exits with 1 if an output differs.
"""

import re
import shutil
import statistics
import sys
from itertools import product
from pathlib import Path

import click
from processes import STREAMLAB, digest, duckdb, made, quoted, timed

from streamlab.units import format_bytes, size_bytes

ROW_BYTES = 100
FIRST, PREPARED = "streamlab, first run", "streamlab, prepared"
KEYS = {"integer": "((hash(i) >> 44 << 28) + i)::bigint", "text": "'C-' || md5(i::varchar)[:14]"}
RELATION = """
    SELECT {key} AS id, 'Customer ' || hash(i, 1) % 1000000000 AS name, md5(i::varchar)[:20 + i % 12] AS address,
        ['retail', 'wholesale', 'government', 'online'][1 + (hash(i, 2) % 4)::int] AS segment,
        date '2000-01-01' + (hash(i, 3) % 9000)::int AS since, (hash(i, 4) % 1000000) / 100 AS balance,
        (hash(i, 5) % 100000)::bigint AS region
    FROM range({rows}) AS t(i)
"""
STREAM = """
    SELECT n AS event, {key} AS id, timestamp '2024-01-01' + to_seconds(n) AS moment,
        (hash(n, 7) % 100000) / 100 AS amount, ['web', 'shop', 'phone'][1 + (hash(n, 8) % 3)::int] AS channel
    FROM (SELECT n, (hash(n, 6) % {keys})::bigint AS i FROM range({rows}) AS t(n))
"""


def formulations(stream: Path, relation: Path, keys: str) -> dict[str, str]:
    """DuckDB's statements, up to the query that gives the join."""
    readers = {"typed": "{}"}
    if stream.suffix == ".csv":
        key = "bigint" if keys == "integer" else "varchar"
        readers["text"] = (
            f"(SELECT * REPLACE (id::{key} AS id) FROM read_csv({{}}, all_varchar = true, buffer_size = 2097152))"
        )
        readers["typed"] = "read_csv({}, buffer_size = 2097152)"
    found = {}
    for name, reader in readers.items():
        own, other = (reader.format(quoted(path)) for path in (stream, relation))
        database = relation.with_name(f"{relation.name}.{name}.duckdb")
        made(database, f"ATTACH {{file}} AS db; CREATE TABLE db.r AS FROM {other}")
        for place, table, setup in (
            ("file", other, ""),
            ("stored", "db.r", f"ATTACH {quoted(database)} AS db (READ_ONLY);"),
        ):
            select = "COPY (SELECT s.*, r.* EXCLUDE (id) FROM"
            found[f"{name}, {place}"] = f"{setup} {select} {own} AS s JOIN {table} AS r ON s.id = r.id)"
    return found


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--memory", default="50MB")
@click.option("--times", default=10.0, help="The relation's size over the memory.")
@click.option("--stream", "share", default=1.0, help="The stream's rows over the relation's.")
@click.option("--format", "suffix", type=click.Choice(["csv", "parquet"]), default="csv")
@click.option("--keys", type=click.Choice(list(KEYS)), default="integer")
@click.option("--repetitions", default=2, help="With 0, only the inputs are made and the kernels compiled.")
@click.option("--ample", default="256MB", help="More memory, with which DuckDB also runs.")
@click.option("--only", default="", help="A regular expression for the DuckDB runs to make.")
def main(
    folder: Path,
    memory: str,
    times: float,
    share: float,
    suffix: str,
    keys: str,
    repetitions: int,
    ample: str,
    only: str,
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    memory_bytes, key = size_bytes(memory), KEYS[keys]
    rows = round(times * memory_bytes / ROW_BYTES)
    tuples = round(share * rows)
    relation = made(
        folder / f"relation-{keys}-{rows}.{suffix}", f"COPY ({RELATION.format(key=key, rows=rows)}) TO {{file}}"
    )
    query = STREAM.format(key=key, rows=tuples, keys=rows)
    stream = made(folder / f"stream-{keys}-{rows}-{tuples}.{suffix}", f"COPY ({query}) TO {{file}}")
    inputs, output = (stream, relation), folder / f"output.{suffix}"
    ours = [*STREAMLAB, "join", str(stream), str(relation), "--key", "id", "--memory", memory]
    commands = {name: [*ours, "-o", str(output)] for name in (FIRST, PREPARED)}
    settings = f"SET preserve_insertion_order = false; SET temp_directory = {quoted(folder / 'spill')};"
    small_groups = "(ROW_GROUP_SIZE 20000)" if suffix == "parquet" else ""
    limits = {
        "same memory": (f"SET memory_limit = '{memory_bytes}B';", small_groups),
        "same memory, 1 thread": (f"SET memory_limit = '{memory_bytes}B'; SET threads = 1;", small_groups),
        "ample memory": (f"SET memory_limit = '{size_bytes(ample)}B';", ""),
    }
    for (form, script), (limit, (setting, options)) in product(
        formulations(stream, relation, keys).items(), limits.items()
    ):
        if re.search(only, name := f"duckdb, {form}, {limit}"):
            commands[name] = duckdb(f"{settings} {setting} {script} TO {quoted(output)} {options}")
    few = [made(folder / f"few-{path.name}", f"COPY (FROM {quoted(path)} LIMIT 20000) TO {{file}}") for path in inputs]
    timed([*STREAMLAB, "join", *map(str, few), "--key", "id", "--memory", "1MB", "-o", str(output)], folder, output)
    if not repetitions:
        return

    sorted_copies = folder / "cache" / "workloads"
    shutil.rmtree(sorted_copies, ignore_errors=True)
    timed(commands[FIRST], folder, output)
    runs, digests, compared = {}, set(), 0
    for repetition in range(repetitions):
        shutil.rmtree(sorted_copies, ignore_errors=True)
        for name, command in commands.items():
            runs.setdefault(name, []).append(timed(command, folder, output))
            if not repetition and not runs[name][0].failure:
                digests.add(digest(output))
                compared += 1
        finished = sorted((name for name in commands if not runs[name][0].failure), key=lambda name: runs[name][0])
        fastest = {next((name for name in finished if way in name), "") for way in ("file", "stored")}
        commands = {name: command for name, command in commands.items() if name in {FIRST, PREPARED, *fastest}}
    output.unlink(missing_ok=True)

    sizes = [format_bytes(path.stat().st_size) for path in inputs]
    print(f"{tuples:,} rows ({sizes[0]}) with {rows:,} ({sizes[1]}); {suffix}, {keys} keys, {memory}")
    medians = {name: statistics.median(run.seconds for run in some) for name, some in runs.items()}
    for name, some in runs.items():
        each = " ".join(f"{run.seconds:.2f}" for run in some)
        peak = format_bytes(max(run.peak_bytes for run in some))
        failure = next((run.failure for run in some if run.failure), "")
        ratios = " and ".join(f"{medians[name] / medians[ours]:.2f}" for ours in (PREPARED, FIRST))
        print(f"  {name:46}{failure[:70] or f'{medians[name]:6.2f} s ({each}), peak {peak}, ratios {ratios}'}")
    if len(digests) != 1 or compared < 3 or any(run.failure for run in runs[FIRST] + runs[PREPARED]):
        sys.exit("the outputs differ, or one is missing:\n" + "".join(digests))


if __name__ == "__main__":
    main()
