"""streamlab experiments"""

import errno
import sys
import time
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamlab.cli import interrupts
from streamlab.errors import UserError, suggest

if TYPE_CHECKING:
    from streamlab.harness.launcher import Launcher

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("names", metavar="[STUDY]...", nargs=-1)
@click.option("--from", "source", metavar="DIR", type=_FOLDER, default="experiments", help="The studies [experiments].")
@click.option("--out", metavar="DIR", type=_FOLDER, default="results", help="For the results and the index [results].")
@click.option("--quick", is_flag=True, help="At small size, into STUDY-quick and README-quick.md.")
@click.option("--fresh", is_flag=True, help="Run every trial again; the old results move to earlier/.")
@click.option("--index-only", is_flag=True, help="Run nothing; write the index from the results already there.")
@click.option("--cluster", metavar="ADDRESS", help="Run the trials on the Dask cluster whose scheduler this is.")
def experiments(
    names: tuple[str, ...], source: Path, out: Path, quick: bool, fresh: bool, index_only: bool, cluster: str | None
) -> None:
    """Run every study, or those named, and write README.md, an index of all their claims.

    A study is a folder with a config.yaml. One that fails does not stop the others, and the same command resumes.
    """
    from streamlab.harness.launcher import Launcher
    from streamlab.report.index import Index, Listed
    from streamlab.report.wording import duration

    suffix = "-quick" * quick
    configs = sorted(source.glob("*/config.yaml"))
    studies = {file.parent.name: Listed(file.parent, out / f"{file.parent.name}{suffix}") for file in configs}
    if not studies:
        raise UserError(f"{source} holds no study, which is a folder with a config.yaml; name another with --from")
    chosen = list(dict.fromkeys(Path(name).name for name in names)) or list(studies)
    for name in chosen:
        if name not in studies:
            raise UserError(f"{source} has no study {name!r}; {suggest(name, studies)}")
    index, troubled = Index(out / f"README{suffix}.md", list(studies.values()), quick), []
    if not index_only:
        if cluster is not None:  # or each study in turn would wait for it, and fail
            from streamlab.harness.cluster import connect, workers

            with connect(cluster) as client:
                workers(client)
        began = time.monotonic()
        with Launcher() as launcher:
            for number, name in enumerate(chosen, 1):
                click.echo(f"\nStudy {number} of {len(chosen)}: {name}", err=True)
                study = studies[name]
                start = time.monotonic()
                ok = _run(launcher, study.source, study.results, quick, fresh, cluster)
                click.echo(f"{name} took {duration(time.monotonic() - start)}", err=True)
                study.stopped = ok is None
                troubled += [] if ok else [name]
        click.echo(f"\nThe studies took {duration(time.monotonic() - began)} in all", err=True)
    index.write()
    click.echo(f"\nThe index is {index.file}")
    if troubled:
        click.echo(f"These studies stopped, or have trials that failed: {', '.join(troubled)}", err=True)
        sys.exit(1)


def _run(
    launcher: "Launcher", source: Path, folder: Path, quick: bool, fresh: bool, cluster: str | None
) -> bool | None:
    """Whether all trials went well, or None if the study stopped."""
    from streamlab.cli.console import table_console
    from streamlab.cli.progress import carry_out
    from streamlab.harness import store
    from streamlab.harness.plan import make_plan
    from streamlab.harness.runner import Experiment

    launcher.restart_if_edited()
    start = time.monotonic()
    try:
        experiment = Experiment(make_plan(source, quick=quick), folder, fresh=fresh, cluster=cluster)
        try:
            return carry_out(table_console(), experiment, launcher)
        finally:
            if experiment.begun and experiment.pending:
                store.add_seconds(folder, time.monotonic() - start)
    except Exception as error:
        if interrupts.pressed or getattr(error, "errno", None) in (errno.ENOSPC, errno.EPIPE):
            raise  # the next study would fare no better
        click.echo(f"error: {error}" if isinstance(error, UserError) else traceback.format_exc().rstrip(), err=True)
    return None
