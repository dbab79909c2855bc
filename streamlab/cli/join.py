"""streamlab join"""

from pathlib import Path
from typing import Literal

import click

from streamlab.errors import UserError
from streamlab.units import size_bytes

_FILE = click.Path(path_type=Path, allow_dash=True, readable=False)


@click.command()
@click.argument("stream", type=_FILE)
@click.argument("relation", type=_FILE)
@click.option(
    "--key",
    "keys",
    metavar="NAME[=NAME]",
    multiple=True,
    required=True,
    help="A key column, or the stream's = the relation's. Repeat it for a key of several columns.",
)
@click.option(
    "--how",
    type=click.Choice(["inner", "left"], case_sensitive=False),
    default="inner",
    show_default=True,
    help="left keeps the stream's rows that match nothing.",
)
@click.option(
    "--memory",
    metavar="SIZE",
    default="256MB",
    show_default=True,
    help="For the relation, or its sorting and the waiting rows. The process takes up to about 500 MB more.",
)
@click.option("-o", "--output", type=_FILE, metavar="FILE", help="Write .csv, .tsv, .jsonl or .parquet there.")
def join(
    stream: Path, relation: Path, keys: tuple[str, ...], how: Literal["inner", "left"], memory: str, output: Path | None
) -> None:
    """Join each row of STREAM, a file or - for a pipe, with the rows of RELATION, a file of any size.

    Prints CSV: the stream's columns, then the relation's other columns. Rows come in no set order.
    """
    try:
        memory_bytes = size_bytes(memory)
    except ValueError as error:
        raise UserError(f"--memory: {error}") from None
    if str(relation) == "-":
        raise UserError("the relation is read more than once, so it must be a file; only the stream can be -")
    pairs = [_pair(key) for key in keys]

    from streamlab import heap
    from streamlab.data.output import Output
    from streamlab.data.pipes import open_input
    from streamlab.semistream.direct import StreamJoin

    heap.settle()
    destination = Output(output, [stream, relation])
    joined = StreamJoin(
        open_input(stream, [own for own, _ in pairs]),
        relation,
        pairs,
        how=how,
        memory_bytes=memory_bytes,
        tell=lambda message: click.echo(f"warning: {message}", err=True),
        progress=lambda message: click.echo(message, err=True),
    )
    joined.write(destination)


def _pair(key: str) -> tuple[str, str]:
    names = key.split("=")
    if len(names) > 2 or not all(name.strip() for name in names):
        raise UserError(f"--key {key!r}: write a column's name, or the stream's name = the relation's, like plane=id")
    return names[0], names[-1]
