"""The top-level command, and the one place where exceptions become messages and exit codes."""

import sys
from typing import Annotated

import typer

from labctl import __version__
from labctl.cli import commands
from labctl.cli.signals import unwind_on_signals
from labctl.cli.streams import complain
from labctl.common.errors import as_lab_error

INTERRUPTED = 130  # the exit code with which typer ends a command on KeyboardInterrupt


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"labctl {__version__}")
        raise typer.Exit


def labctl(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    debug: Annotated[bool, typer.Option("--debug", callback=commands.set_debug, hidden=True)] = False,
) -> None:
    """Learn and predict the Kubernetes scheduler. Start with: labctl learn"""


def application() -> typer.Typer:
    """Build the typer application with all of labctl's commands."""
    app = typer.Typer(
        cls=commands.OnDemand,
        callback=labctl,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    commands.register(app)
    return app


def run() -> int:
    """Run the command in `sys.argv`, report any failure on stderr, and return the exit code."""
    code = 0
    try:
        unwind_on_signals()
        application()(prog_name="labctl")
    except SystemExit as ended:
        code = int(ended.code or 0)
    except KeyboardInterrupt:
        code = INTERRUPTED
    except Exception as error:
        failure = as_lab_error(error)
        complain(failure)
        return failure.exit_code
    if code == INTERRUPTED:
        print("\nInterrupted before the command finished.", file=sys.stderr)
    return code
