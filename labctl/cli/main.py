"""The one place where failures become exit codes."""

import signal
import sys
from threading import Condition
from traceback import walk_stack
from types import FrameType
from typing import Annotated

import typer

from labctl import __version__
from labctl.cli import commands
from labctl.cli.streams import complain
from labctl.common.errors import told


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


def application(*, add_completion: bool = True) -> typer.Typer:
    app = typer.Typer(
        cls=commands.OnDemand,
        callback=labctl,
        add_completion=add_completion,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    commands.register(app)
    return app


def _interrupt(_: int, frame: FrameType | None) -> None:
    """A moment later if a Condition is taking or leaving its lock, which would stay held. urllib3's pool has one."""
    locking = (Condition.__enter__.__code__, Condition.__exit__.__code__)
    if not any(each.f_code in locking for each, _ in walk_stack(frame)):
        raise KeyboardInterrupt
    signal.signal(signal.SIGALRM, _interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.001)


def unwind_on_signals() -> None:
    """SIGTERM and a closed terminal unwind as Ctrl-C does, so that a change under way is rolled back.

    Only another Ctrl-C stops that rollback. A terminal that closes sends two hang-ups: the kernel's and the shell's.
    """
    stopping = False

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal stopping
        if number == signal.SIGINT or not stopping:
            stopping = True
            _interrupt(number, frame)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)


def run() -> int:
    """Gives the exit code."""
    unwind_on_signals()
    try:
        # The options that install completion take a millisecond to make, and are of no use after a command's name.
        application(add_completion=commands.COMMANDS.keys().isdisjoint(sys.argv[1:2]))(prog_name="labctl")
    except SystemExit as ended:
        return int(ended.code or 0)
    except Exception as error:
        failure = told(error)
        complain(failure)
        return failure.exit_code
    return 0
