"""The command table, and the one place where failures become exit codes."""

import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from labctl import __version__
from labctl.cli import analysis, conform, course, doctor, lessons, local, scheduler
from labctl.errors import InputError, LabError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for commands in (lessons, course, doctor, analysis, conform):
    app.add_typer(commands.app)
app.add_typer(scheduler.app, name="scheduler")
app.add_typer(local.app, name="local")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"labctl {__version__}")
        raise typer.Exit


@app.callback()
def labctl(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Learn and predict the Kubernetes scheduler. Start with: labctl run 001"""


def main() -> None:
    # The model does no linear algebra, so NumPy need not start threads for it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Commands make many objects and few cycles, so the collector's default pace only costs time.
    gc.set_threshold(200_000, 50, 100)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that lacks some character
    # SIGTERM and a closed terminal unwind as Ctrl-C does, so that a change under way is rolled back.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, signal.default_int_handler)
    try:
        app(prog_name="labctl")
    except LabError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(error.exit_code)
    except OSError as error:  # One of the user's own files or folders. A target's failures are LabErrors.
        typer.echo(f"error: {error}", err=True)
        sys.exit(InputError.exit_code)
    finally:
        gc.freeze()  # spares the collection at exit
