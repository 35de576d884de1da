"""Shows the progress of slow work in the terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer
from typing import TYPE_CHECKING

from labctl.common.progress import Progress

if TYPE_CHECKING:
    from rich.console import Console

NOTICEABLE = 0.5  # seconds; progress is not shown for work that is quicker than this
PIPED_PACE = 10  # seconds between progress lines when the output is not a terminal


class TerminalProgress(Progress):
    """Prints notes and progress, by default on stderr.

    On a terminal, progress is one line that updates in place. In a pipe, a slow wait prints a line when it turns out to
    be slow and another when it ends. With `piped=False` a pipe gets only notes, so that the output does not depend on
    the machine's speed.
    """

    def __init__(self, out: "Console | None" = None, *, piped: bool = True) -> None:
        self._out, self._piped = out, piped

    @property
    def out(self) -> "Console":
        """The console to print on. It is created on first use, because importing rich is slow."""
        from labctl.report.console import console

        self._out = self._out or console(stderr=True)
        return self._out

    def note(self, text: str) -> None:
        self._print(text)

    def warn(self, text: str) -> None:
        self.out.print(text, style="yellow", soft_wrap=True)

    def _print(self, text: str, style: str | None = None) -> None:
        from labctl.report.console import indented

        self.out.print(indented(text), style=style)

    @contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        started = time.monotonic()
        with self._showing(lambda: f"waiting for {what}"):
            yield
        if (took := time.monotonic() - started) > NOTICEABLE:
            self._print_progress(f"waited {took:.1f} s for {what}")

    @contextmanager
    def counting(self, what: str, total: int) -> Iterator[Callable[[int], None]]:
        done, last_printed = 0, time.monotonic()

        def text() -> str:
            """Return the progress line.

            The total is left out once it is exceeded, as when a rollout creates more pods.
            """
            return f"{what}: {done:,}" + f" of {total:,}" * (done <= total)

        def advance(finished: int) -> None:
            nonlocal done, last_printed
            done += finished
            if self._piped and time.monotonic() - last_printed > PIPED_PACE and not self.out.is_terminal:
                last_printed = time.monotonic()
                self._print_progress(f"{text()} ...")

        with self._showing(text):
            yield advance

    def _print_progress(self, text: str) -> None:
        if self._piped or self.out.is_terminal:
            self._print(text, "dim")

    @contextmanager
    def _showing(self, text: Callable[[], str]) -> Iterator[None]:
        """Show `text()` while the block runs, if it runs for long enough to be noticed."""
        started = time.monotonic()
        stops: list[Callable[[], None]] = []

        def show() -> None:
            if not self.out.is_terminal:
                self._print_progress(f"{text()} ...")
                return
            from rich.live import Live

            live = Live(
                console=self.out,
                transient=True,
                get_renderable=lambda: f"    {text()} ... {time.monotonic() - started:.0f} s",
            )
            live.start()
            stops.append(live.stop)

        timer = Timer(NOTICEABLE, show)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            for stop in stops:
                stop()
