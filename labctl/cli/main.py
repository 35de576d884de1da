"""The one place where failures become exit codes."""

import io
import signal
import sys
from typing import Annotated

import typer

from labctl import __version__
from labctl.cli import commands
from labctl.errors import told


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
    """Learn and predict the Kubernetes scheduler. Start with: labctl run 001"""


def application() -> typer.Typer:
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
    """Gives the exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that lacks some character
    # SIGTERM and a closed terminal unwind as Ctrl-C does, so that a change under way is rolled back.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, signal.default_int_handler)
    try:
        application()(prog_name="labctl")
    except SystemExit as ended:
        return int(ended.code or 0)
    except Exception as error:
        failure = told(error)
        typer.echo(f"error: {failure}", err=True)
        return failure.exit_code
    return 0
