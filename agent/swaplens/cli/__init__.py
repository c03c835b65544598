"""The `swaplens` command. Each subcommand is the `command` of the module with its name."""

import errno
import importlib
import os
import sys
from typing import Any

import click

from swaplens import __version__
from swaplens.errors import SwaplensError, UsageError
from swaplens.text import printable

COMMANDS = ("serve", "metrics", "demo", "why", "top", "oom", "doctor", "capture", "advise")
_OUTPUT_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE, errno.EIO, errno.EBADF)


class Commands(click.Group):
    """Imports only the command that runs, so that the agent never loads the terminal views."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        if not any(parameter.name == "version" for parameter in command.params):
            version_option(command)
        return command

    def main(self, *args: Any, **settings: Any) -> Any:
        """click itself ends quietly on a closed pipe."""
        if sys.stdout is None:  # Started with `>&-`. Writes must fail, and reach no other file.
            sys.stdout = open(os.open(os.devnull, os.O_RDONLY), "w")  # noqa: SIM115
        try:
            try:
                return super().main(*args, **settings)
            finally:
                sys.stdout.flush()
        except OSError as error:
            if error.filename or error.errno not in _OUTPUT_ERRORS:
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For the last flush.
            if error.errno != errno.EPIPE:
                click.echo(f"Error: cannot write the output: {error.strerror}", err=True)
            sys.exit(1)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(printable(str(error))) from error
        except SwaplensError as error:
            raise click.ClickException(printable(str(error))) from error
        except click.UsageError as error:
            # Without its context, click prints the one line and no usage text.
            raise click.UsageError(printable(error.format_message())) from error


version_option = click.version_option(__version__, message="swaplens %(version)s")


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@version_option
def main() -> None:
    """Who swaps, who was OOM-killed and why, who holds the VRAM, and what to request.

    Every flag can also be set as SWAPLENS_<FLAG> in the environment.

    \b
    Examples:
      swaplens demo    serve a recording of a real node
      swaplens why     learn what hurt a pod, who caused it, and the fix
      swaplens top     see the worst containers of this node
      swaplens oom     list and explain its OOM kills
    """
