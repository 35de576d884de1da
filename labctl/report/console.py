"""Terminal output through rich.

Markup is off and control characters are replaced, so untrusted text is safe to print.
"""

from collections.abc import Iterable, Iterator, Sequence
from textwrap import wrap
from typing import TYPE_CHECKING

from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.text import Text

from labctl.report.wording import printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.table import Table

MARGIN = 3  # the number of spaces between a table's columns
NARROWEST = 24  # text is not indented if that would leave it fewer columns than this


class _Console(Console):
    def _render_buffer(self, buffer: Iterable[Segment]) -> str:
        """Replace control characters in everything that is printed, just before rich adds its own escape sequences."""
        return super()._render_buffer(
            each if each.control or each.text.isprintable() else each._replace(text=printable(each.text))
            for each in buffer
        )


def console(*, stderr: bool = False) -> Console:
    return _Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def table(columns: Sequence[str], rows: Iterable[Sequence[Text | str]]) -> "Table":
    """Return a table whose cells wrap in a narrow terminal, so that nothing is cut off."""
    from rich import box
    from rich.table import Column, Table

    result = Table(*(Column(Text(name), overflow="fold") for name in columns), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        result.add_row(*map(Text.assemble, row))
    return result


def badge(status: str) -> Text:
    """Return a status as a coloured PASS, FAIL or SKIP."""
    return Text(status.upper(), style={"pass": "green", "fail": "bold red", "skip": "yellow"}.get(status, "dim"))


def indented(text: str, margin: Text | str = "    ") -> "RenderableType":
    """Return a renderable that prints `margin` and then the text. Wrapped lines are indented to the same column."""
    return _Indented(text, Text.assemble(margin))


class Shifted:
    """A renderable that is indented by some columns. Unlike rich's Padding, it adds no spaces to the ends of lines."""

    def __init__(self, body: "RenderableType", columns: int) -> None:
        self._body, self._columns = body, columns

    def __rich_console__(self, out: Console, options: ConsoleOptions) -> Iterator[Segment]:
        narrower = options.update_width(options.max_width - self._columns)
        for line in Segment.split_lines(out.render(self._body, narrower)):
            yield from (Segment(" " * self._columns), *line, Segment.line())


class _Indented:
    def __init__(self, text: str, margin: Text) -> None:
        self.text, self.margin = text, margin

    def __rich_console__(self, out: Console, options: ConsoleOptions) -> Iterator[Text | Segment]:
        width = len(self.margin)
        if (available := options.max_width - width) < NARROWEST:
            yield self.margin + self.text
            return
        lines = [part for line in self.text.splitlines() for part in wrap(line, available, break_on_hyphens=False)]
        yield from self.margin.render(out)
        yield Segment(f"\n{' ' * width}".join(lines) + "\n")
