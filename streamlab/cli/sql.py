"""streamlab sql"""

import sys
from pathlib import Path
from typing import Literal

import click

from streamlab.errors import UserError

_FILE = click.Path(path_type=Path, allow_dash=True, readable=False)


@click.command()
@click.argument("script", type=_FILE)
@click.option(
    "--input",
    "inputs",
    metavar="NAME=FILE",
    multiple=True,
    help="Feed a stream or load a table, by column name, from a file, a log, a pipe or -. Repeat it for each.",
)
@click.option(
    "--mode",
    type=click.Choice(["append", "update", "complete"], case_sensitive=False),
    default="append",
    show_default=True,
    help="What a continuous query prints: new final rows, the rows that changed, or its whole result at each trigger.",
)
@click.option(
    "--trigger",
    type=click.IntRange(min=1),
    metavar="ROWS",
    default=65536,
    show_default=True,
    help="The most rows of a stream between triggers. A pipe also triggers whenever it pauses.",
)
@click.option(
    "-o",
    "--output",
    "outputs",
    type=_FILE,
    metavar="FILE",
    multiple=True,
    help="Write .csv, .tsv, .jsonl or .parquet there. Repeat it to give each SELECT its own file.",
)
@click.option("--follow", is_flag=True, help="Wait for new rows in the logs that feed streams.")
@click.option(
    "--state",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="Keep the run there, with its results as logs. After a crash, the same command goes on.",
)
@click.option("--keep-open", is_flag=True, help="With --state: at the inputs' end, leave windows open for a later run.")
@click.option("--new-rows", is_flag=True, help="With --state: pipes go on from where they were, and repeat no rows.")
def sql(
    script: Path,
    inputs: tuple[str, ...],
    mode: Literal["append", "update", "complete"],
    trigger: int,
    outputs: tuple[Path, ...],
    follow: bool,
    state: Path | None,
    keep_open: bool,
    new_rows: bool,
) -> None:
    """Run SCRIPT, a file of SQL or - for standard input: tables, materialized views and continuous queries.

    Each SELECT prints CSV with a header, and an empty line parts the results.
    """
    files = _named(inputs)
    if str(script) == "-" and "-" in files.values():
        raise UserError("the script and an input cannot both be -, standard input")
    if (keep_open or new_rows) and not state:
        raise UserError(f"{'--keep-open' if keep_open else '--new-rows'} needs --state")
    if follow and any(path.is_file() or not (path.exists() or str(path) == "-") for path in outputs):
        raise UserError("a file of -o appears at the end, and --follow has none; use --state, or > in place of -o")
    text, name = _read(script), "" if str(script) == "-" else str(script)

    from streamlab import heap
    from streamlab.sql.printing import printing
    from streamlab.sql.running import Inputs, feed, prepare

    def warn(message: str) -> None:
        click.echo(f"warning: {message}", err=True)

    heap.settle()
    given, going_on = Inputs(files, trigger, follow), follow or keep_open or new_rows
    with printing(outputs, [script, *given.paths], live=bool(given.pipes) or going_on) as sink:
        if state:
            from streamlab.sql.state.durable import run

            return run(
                text,
                given,
                state,
                sink,
                mode,
                name=name,
                keep_open=keep_open,
                new_rows=new_rows,
                whole=not going_on or any(str(path) != "-" for path in outputs),
                begin=sink.begin,
                tell=warn,
                progress=lambda message: click.echo(message, err=True),
            )
        engine = prepare(text, given, sink, mode, name)
        sink.begin([output.result for output in engine.flow.outputs if mode != "complete"])
        feed(engine, given, warn)


def _named(inputs: tuple[str, ...]) -> dict[str, str]:
    files: dict[str, str] = {}
    for each in inputs:
        name, _, path = each.partition("=")
        if not name.strip() or not path:
            raise UserError(f"--input {each!r}: write the name of a stream or table, =, and a file, like bids=bids.csv")
        if name.strip().lower() in files:
            raise UserError(f"--input {name} is given twice; a stream or table has one input")
        files[name.strip().lower()] = path
    return files


def _read(script: Path) -> str:
    try:
        return (sys.stdin.buffer.read() if str(script) == "-" else script.read_bytes()).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{script} is not UTF-8 text; save it as that") from None
