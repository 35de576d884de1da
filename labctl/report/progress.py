"""Progress, on the terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer
from typing import TYPE_CHECKING

from labctl.common.progress import Progress

if TYPE_CHECKING:
    from rich.console import Console

NOTICEABLE = 0.5  # seconds; quicker work is not worth a line
PIPED_PACE = 10  # seconds between the lines of a count, where they cannot overwrite each other


class TerminalProgress(Progress):
    """Live on a terminal. Piped, it prints a line when a wait turns out slow, and another when it ends.

    With `piped` off it prints only notes there, for work whose messages should not vary with the machine's speed.
    """

    def __init__(self, out: "Console | None" = None, *, piped: bool = True) -> None:
        self._out, self._piped = out, piped

    @property
    def out(self) -> "Console":
        """rich is loaded only once there is something to show."""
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
            self._aside(f"waited {took:.1f} s for {what}")

    @contextmanager
    def counting(self, what: str, total: int) -> Iterator[Callable[[int], None]]:
        done, told = 0, time.monotonic()

        def text() -> str:
            """The work may turn out to be more than was known, as when a rollout makes pods."""
            return f"{what}: {done:,}" + f" of {total:,}" * (done <= total)

        def advance(finished: int) -> None:
            nonlocal done, told
            done += finished
            if self._piped and time.monotonic() - told > PIPED_PACE and not self.out.is_terminal:
                told = time.monotonic()
                self._aside(f"{text()} ...")

        with self._showing(text):
            yield advance

    def _aside(self, text: str) -> None:
        if self._piped or self.out.is_terminal:
            self._print(text, "dim")

    @contextmanager
    def _showing(self, text: Callable[[], str]) -> Iterator[None]:
        started = time.monotonic()
        stops: list[Callable[[], None]] = []

        def show() -> None:
            if not self.out.is_terminal:
                self._aside(f"{text()} ...")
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
