"""Waiting for a line from the user, with line editing on a terminal, and without letting the cluster's lock lapse."""

import importlib
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress

from rich.console import Console

from labctl.common.errors import LabError
from labctl.report import stdout

UPKEEP_EVERY = 1.0  # seconds


def read_line(out: Console, prompt: str, upkeep: Callable[[], None]) -> str | None:
    """None at the end of input. `upkeep` is called now and then, on another thread, until the line has come."""
    with _meanwhile(upkeep):
        if sys.stdin.isatty() and out.file.isatty():
            return _edited(out, prompt)
        out.print(prompt, style="dim", end="")
        return sys.stdin.buffer.readline().decode(errors="replace") or None


def _edited(out: Console, prompt: str) -> str | None:
    """`input` edits only once readline is loaded, and only where `sys.stdout` is a terminal on descriptor 1."""
    with suppress(ImportError):  # not every build of Python has it
        importlib.import_module("readline")
    with out.capture() as styled:
        out.print(prompt, style="dim", end="", soft_wrap=True)
    with (
        stdout.reserved() if out.stderr else nullcontext(),
        open(1, "w", errors="replace", closefd=False) as terminal,
        redirect_stdout(terminal),
        suppress(EOFError),
    ):
        return input(re.sub(r"\x1b\[[\d;]*m", "\1\\g<0>\2", styled.get()))  # between these, text takes no room
    return None


@contextmanager
def _meanwhile(upkeep: Callable[[], None]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        with suppress(LabError):  # the next step meets it again, and reports it
            while not done.wait(UPKEEP_EVERY):
                upkeep()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
