"""Reads a line from the user, with line editing on a terminal, while keeping labctl's lock on the cluster alive."""

import importlib
import os
import re
import select
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from io import BufferedReader
from typing import cast

from rich.console import Console

from labctl.common.errors import LabError
from labctl.report import stdout

UPKEEP_EVERY = 1.0  # seconds
LOOK_EVERY = 0.1  # seconds between looks at the files that a learner is editing


def read_line(
    out: Console, prompt: str, upkeep: Callable[[], None], or_until: Callable[[], bool] | None = None
) -> str | None:
    """Return a line of input, or None at its end. Another thread calls `upkeep` every second while this waits.

    If `or_until` returns True first, that counts as an empty line. Only the terminal's own editing keys work then.
    """
    with _meanwhile(upkeep):
        if sys.stdin.isatty() and out.file.isatty() and not or_until:
            return _edited(out, prompt)
        out.print(prompt, style="dim", end="")
        while or_until and not _has_input():
            if or_until():
                out.print(end="\n" * sys.stdin.isatty())  # as a terminal echoes Enter
                return ""
        return sys.stdin.buffer.readline().decode(errors="replace") or None


def _has_input() -> bool:
    """Wait briefly for input or its end. Piped lines may already be in Python's buffer, which `select` cannot see."""
    if not sys.stdin.isatty():
        os.set_blocking(0, False)
        try:
            if cast(BufferedReader, sys.stdin.buffer).peek(1):
                return True
        finally:
            os.set_blocking(0, True)
    return bool(select.select([sys.stdin], [], [], LOOK_EVERY)[0])


def _edited(out: Console, prompt: str) -> str | None:
    """Read a line with editing keys. `input` needs readline loaded, and `sys.stdout` on descriptor 1, for that."""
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
        return input(re.sub(r"\x1b\[[\d;]*m", "\1\\g<0>\2", styled.get()))  # \1 and \2 mark zero-width text
    return None


@contextmanager
def _meanwhile(upkeep: Callable[[], None]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        with suppress(LabError):  # The exercise's next step will hit the same error, and report it.
            while not done.wait(UPKEEP_EVERY):
                upkeep()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
