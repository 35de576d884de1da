"""The terminal. Markup is off, so text from outside is shown as it is, but for control characters."""

from collections.abc import Iterable, Iterator, Sequence
from textwrap import wrap
from typing import TYPE_CHECKING

from rich.console import Console, ConsoleOptions
from rich.measure import Measurement
from rich.segment import Segment
from rich.text import Text

from labctl.report.wording import printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.table import Table

MARGIN = 3  # between a table's columns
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


def table(columns: Sequence[str], rows: Iterable[Sequence[Text | str]]) -> "Table":
    """Cells fold when the terminal is narrow, so that nothing is cut off."""
    from rich import box
    from rich.table import Column, Table

    result = Table(*(Column(_Cell(name)) for name in columns), box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for row in rows:
        result.add_row(*map(_Cell, row))
    return result


def badge(status: str) -> Text:
    return Text(status.upper(), style={"pass": "green", "fail": "bold red", "skip": "yellow"}.get(status, "dim"))


def indented(text: str, margin: Text | str = "    ") -> "RenderableType":
    """The text after a margin. Lines that wrap keep the indent."""
    return _Indented(text, Text.assemble(margin))


class Shifted:
    """To the right, by so many columns. Unlike rich's Padding, it need not measure what it holds."""

    def __init__(self, body: "RenderableType", columns: int) -> None:
        self._body, self._columns = body, columns

    def __rich_console__(self, out: Console, options: ConsoleOptions) -> Iterator[Segment]:
        narrower = options.update_width(options.max_width - self._columns)
        for line in Segment.split_lines(out.render(self._body, narrower)):
            yield from (Segment(" " * self._columns), *line, Segment.line())


class _Cell:
    """Text with a space on either side. A table's own padding would lay it out twice."""

    def __init__(self, text: Text | str) -> None:
        self._text = Text.assemble(text)  # which makes its style a span, as `render` needs

    def __rich_measure__(self, out: Console, options: ConsoleOptions) -> Measurement:
        least, most = self._text.__rich_measure__(out, options)
        return Measurement(least + 2, most + 2)

    def __rich_console__(self, out: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for line in self._text.wrap(out, max(options.max_width - 2, 1), overflow="fold", no_wrap=options.no_wrap):
            yield from (Segment(" "), *line.render(out), Segment.line())


class _Indented:
    def __init__(self, text: str, margin: Text) -> None:
        self.text, self.margin = text, margin

    def __rich_console__(self, out: Console, options: ConsoleOptions) -> Iterator[Text | Segment]:
        width = len(self.margin)
        if (room := options.max_width - width) < NARROWEST:
            yield self.margin + self.text
            return
        lines = [part for line in self.text.splitlines() for part in wrap(line, room, break_on_hyphens=False)]
        yield from self.margin.render(out)
        yield Segment(f"\n{' ' * width}".join(lines) + "\n")
