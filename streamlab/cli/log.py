"""streamlab log append|read|info"""

import json
from pathlib import Path

import click

from streamlab.errors import UserError
from streamlab.units import format_bytes

_PATH = click.Path(path_type=Path, allow_dash=True, readable=False)
_FOLDER = click.argument("folder", metavar="DIR", type=click.Path(path_type=Path, readable=False))


@click.group()
def log() -> None:
    """Record a stream in a durable log, and replay it.

    A log's folder is accepted wherever a stream file is.
    """


@log.command("append")
@_FOLDER
@click.argument("file", type=_PATH, default="-")
@click.option("--key", metavar="NAME", multiple=True, help="Partition a new log by this column. Repeat it for several.")
@click.option("--partitions", type=int, metavar="N", help="Of a new log with a key.  [default: 8]")
@click.option("--retain", metavar="SIZE|AGE|all", help="From now on, drop rows beyond this, such as 10GB or 7d.")
@click.option("--wait", is_flag=True, help="Wait for another writer to finish, in place of being refused.")
@click.option("--acks", is_flag=True, help="After each sync, print the offset before which all rows are safe.")
def _append(
    folder: Path, file: Path, key: tuple[str, ...], partitions: int | None, retain: str | None, wait: bool, acks: bool
) -> None:
    """Add the rows of FILE, or of standard input, to the log in DIR, which is made if need be.

    A file is added whole or not at all. A pipe's rows are synced in groups, as they come.
    """
    from streamlab import heap
    from streamlab.data.log.writer import LogWriter
    from streamlab.data.pipes import open_input

    def tell(message: str) -> None:
        click.echo(message, err=True)

    heap.settle()
    # A bad file leaves no log behind, and a busy log takes nothing from a pipe.
    source = None if str(file) == "-" or file.is_fifo() else open_input(file, key)
    synced = click.echo if acks else lambda _: None
    with LogWriter(
        folder, key=key, partitions=partitions, retain=retain, wait=wait, tell=tell, synced=synced
    ) as writer:
        start, finished = writer.end, False
        try:
            writer.record(source or open_input(file, key or writer.schema.names))
            finished = True
        finally:
            if finished or writer.end > start:
                rows = writer.end - start
                tell(f"appended {rows:,} row{'s' * (rows != 1)} to {folder}; it ends at offset {writer.end}")


@log.command("read")
@_FOLDER
@click.option("--from", "start", metavar="OFFSET", type=click.IntRange(0), help="Start at this row; the first is 0.")
@click.option("--to", "stop", metavar="OFFSET", type=click.IntRange(0), help="Stop before this row.")
@click.option("--partition", metavar="N", type=int, help="Only this partition's rows.")
@click.option("--follow", is_flag=True, help="Go on as rows are appended.")
@click.option("--pace", is_flag=True, help="Keep the gaps at which the rows arrived.")
@click.option("--speed", metavar="X", type=click.FloatRange(0, min_open=True), help="As --pace, but X times as fast.")
@click.option("--positions", is_flag=True, help="Add the columns _offset, _partition and _arrived.")
@click.option("-o", "--output", type=_PATH, metavar="FILE", help="Write .csv, .tsv, .jsonl or .parquet there.")
def _read(
    folder: Path,
    start: int | None,
    stop: int | None,
    partition: int | None,
    follow: bool,
    pace: bool,
    speed: float | None,
    positions: bool,
    output: Path | None,
) -> None:
    """Print the rows of the log in DIR as CSV, in the order in which they were appended."""
    import pyarrow as pa

    from streamlab import heap
    from streamlab.data.log.reader import POSITIONS, Log
    from streamlab.data.output import Output

    heap.settle()
    destination, source = Output(output, [folder]), Log(folder)
    if follow and stop is None and destination.path and (destination.path.is_file() or not destination.path.exists()):
        raise UserError(f"{output} would appear only at the end, and --follow has none; add --to, or use > for -o")
    if follow:
        source.wait_for_columns()
    batches = source.read(
        start, stop, partition=partition, follow=follow, speed=speed or (1 if pace else None), positions=positions
    )
    if not source.schema.names:
        click.echo(f"nothing has been appended to {folder} yet", err=True)
        return
    with destination.writing(pa.schema([*POSITIONS, *source.schema]) if positions else source.schema) as write:
        for batch in batches:
            write(batch)


@log.command("info")
@_FOLDER
@click.option("--check", is_flag=True, help="Also read every row, to find damage.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
def _info(folder: Path, check: bool, as_json: bool) -> None:
    """Show the schema, offsets and size of the log in DIR."""
    from datetime import UTC, datetime

    from streamlab.data.log.reader import Log

    source = Log(folder)
    for _ in source.frames(source.first, source.end) if check else ():
        pass
    description, counts, size = source.description, source.partition_rows(), source.size_bytes()
    columns = {field.name: str(field.type) for field in source.schema}
    arrived = datetime.fromtimestamp(source.head.time / 1e9, UTC).isoformat(" ", "seconds") if source.end else None
    if as_json:
        facts = {"columns": columns, "rows": source.end - source.first, "first": source.first, "end": source.end}
        facts |= {"bytes": size, "key": description.key, "partition_rows": counts, "last_arrival": arrived}
        facts |= {"retain_bytes": description.retain_bytes, "retain_seconds": description.retain_seconds}
        click.echo(json.dumps(facts))
        return
    retention = format_bytes(description.retain_bytes) if description.retain_bytes else "all"
    lines = {
        "columns": ", ".join(f"{name} {type}" for name, type in columns.items()) or "none yet",
        "rows": f"{source.end - source.first:,}",
        "offsets": f"from {source.first}, next {source.end}",
        "size": format_bytes(size),
        "key": ", ".join(description.key) or "none",
        "partitions": f"{len(counts)}" + f", given {' / '.join(map(str, counts))} rows" * (len(counts) > 1),
        "retains": f"{description.retain_seconds:g} s" if description.retain_seconds else retention,
        "last arrival": arrived,
        "checked": check and "no damage",
    }
    for name, value in lines.items():
        if value:
            click.echo(f"{name:14}{value}")
