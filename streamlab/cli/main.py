"""The `streamlab` command. A command's module imports what is slow only once the command runs."""

import errno
import io
import os
import sys
from importlib import import_module

import click

from streamlab.cli import interrupts
from streamlab.errors import UserError

COMMANDS = ("list", "new", "check", "run", "plot", "compare", "experiments", "explain", "join", "sql", "xpath", "log")


class _Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(COMMANDS)

    def invoke(self, context: click.Context) -> object:
        if isinstance(sys.stdout, io.TextIOWrapper):  # rows go out as bytes, so this touches only what people read
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(context)
        except UserError as error:
            message = str(error)
        except KeyboardInterrupt:
            sys.exit(interrupts.STATUS)
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise  # click ends quietly
            place = f"{error.filename}: " if error.filename else ""
            message = f"{place}{os.strerror(error.errno) if error.errno else error}"
        if not interrupts.pressed:  # or it may be what a library made of Ctrl-C
            click.echo(f"error: {message}", err=True)
        sys.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamlab")
def main() -> None:
    """Checked, repeatable experiments on data-stream algorithms.

    Start with: streamlab new semistream && streamlab run semistream.yaml
    """


for _name in COMMANDS:
    for _own_name, _member in vars(import_module(f"streamlab.cli.{_name}")).items():
        if isinstance(_member, click.Command) and not _own_name.startswith("_"):  # those belong to a group
            main.add_command(_member, _name)
