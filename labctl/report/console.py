"""The terminal. Markup is off, so text from outside is shown as it is, but for control characters."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from textwrap import wrap
from threading import Timer
from typing import TYPE_CHECKING, NamedTuple

from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.text import Text

from labctl.progress import Progress
from labctl.report import stdout
from labctl.report.wording import printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.table import Table

NOTICEABLE = 0.5  # seconds; quicker work is not worth a line
PIPED_PACE = 10  # seconds between the lines of a count, where they cannot overwrite each other
NARROWEST = 24  # columns; below this an indent costs more than it gives


class _Console(Console):
    def _render_buffer(self, buffer: Iterable[Segment]) -> str:
        """All that any view prints passes here, just before rich adds its own escape sequences."""
        return super()._render_buffer(
            each if each.control or each.text.isprintable() else each._replace(text=printable(each.text))
            for each in buffer
        )


def console(*, stderr: bool = False) -> Console:
    out = _Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not out.is_terminal:
        out.size = out.size  # Otherwise rich looks for a terminal's size again for each line.
    return out


def print_json(document: object) -> None:
    import msgspec

    out = stdout.for_document()
    out.write(msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n")
    out.flush()


def table(columns: Sequence[str], rows: Iterable[Sequence["RenderableType"]]) -> "Table":
    """Cells fold when the terminal is narrow, so that nothing is cut off."""
    from rich import box
    from rich.table import Column, Table

    result = Table(*(Column(name, overflow="fold") for name in columns), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        result.add_row(*row)
    return result


def badge(status: str) -> Text:
    return Text(status.upper(), style={"pass": "green", "fail": "bold red", "skip": "yellow"}.get(status, "dim"))


def indented(text: str, margin: Text | str = "    ") -> "RenderableType":
    """The text after a margin. Lines that wrap keep the indent."""
    return _Indented(text, Text.assemble(margin))


class _Indented(NamedTuple):
    text: str
    margin: Text

    def __rich_console__(self, out: Console, options: ConsoleOptions) -> Iterator[Text | Segment]:
        width = len(self.margin)
        if (room := options.max_width - width) < NARROWEST:
            yield self.margin + self.text
            return
        lines = [part for line in self.text.splitlines() for part in wrap(line, room, break_on_hyphens=False)]
        yield from self.margin.render(out)
        yield Segment(f"\n{' ' * width}".join(lines) + "\n")


class TerminalProgress(Progress):
    """Live on a terminal. Piped, it prints a line when a wait turns out slow, and another when it ends.

    With `piped` off it prints only notes there, for work whose messages should not vary with the machine's speed.
    """

    def __init__(self, out: Console | None = None, *, piped: bool = True) -> None:
        self.out, self._piped = out or console(stderr=True), piped

    def note(self, text: str) -> None:
        self.out.print(indented(text))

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
            if time.monotonic() - told > PIPED_PACE and not self.out.is_terminal:
                told = time.monotonic()
                self._aside(f"{text()} ...")

        with self._showing(text):
            yield advance

    def _aside(self, text: str) -> None:
        if self._piped or self.out.is_terminal:
            self.out.print(indented(text), style="dim")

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
