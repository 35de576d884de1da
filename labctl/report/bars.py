"""Counts as bars, several series side by side."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.text import Text

from labctl.report.console import table

ROWS = 20
COLOURS = ("cyan", "magenta", "green", "yellow")
SHORTEST_BAR, LONGEST_BAR = 4, 30
CELL_MARGIN = 3


def bars(
    series: Mapping[str, Mapping[str, int]],
    *,
    of: str = "node",
    notes: Mapping[str, Mapping[str, str]] | None = None,
) -> RenderableType:
    """`series` is {label: {node: count}}. `notes` has the same shape, with text to follow each count."""
    return _Bars(series, of, notes or {})


class _Bars(NamedTuple):
    series: Mapping[str, Mapping[str, int]]
    of: str
    notes: Mapping[str, Mapping[str, str]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        names = list(dict.fromkeys(name for counts in self.series.values() for name in counts))
        shown = self._fullest(names)
        block = "#" if options.ascii_only else "█"
        figures = [self._figures(label, shown) for label in self.series]
        if not shown:
            return
        figure_width = max(len(column[0]) for column in figures) + 1
        name_width = max(map(cell_len, [self.of, *shown])) + 2
        column_width = (options.max_width - name_width) // len(figures) - CELL_MARGIN
        longest_word = max(cell_len(word) for label in self.series for word in label.split(" "))
        if column_width >= max(figure_width + SHORTEST_BAR, longest_word):
            cells = self._cells(shown, figures, column_width - figure_width, block)
            yield table([self.of, *self.series], zip(map(Text, shown), *cells, strict=True))
        else:
            yield from self._stacked(shown, figures, options.max_width - figure_width, block)
        if hidden := len(names) - len(shown):
            yield Text(f" and {hidden:,} more {self.of}s, none fuller than these", style="dim")

    def _fullest(self, names: list[str]) -> list[str]:
        if len(names) <= ROWS:
            return names
        return sorted(names, key=lambda name: -max(counts.get(name, 0) for counts in self.series.values()))[:ROWS]

    def _figures(self, label: str, names: list[str]) -> list[str]:
        """Each count with its note, padded so that the bars start in one column."""
        counts = [f"{self.series[label].get(name, 0):,}" for name in names]
        notes = [self.notes.get(label, {}).get(name, "") for name in names]
        digits = max(map(len, counts), default=0)
        texts = [f"{count:>{digits}} {note}".rstrip() for count, note in zip(counts, notes, strict=True)]
        return [text.ljust(max(map(len, texts))) for text in texts]

    def _cells(self, names: list[str], figures: list[list[str]], room: int, block: str) -> list[list[Text]]:
        """A column for each series, all to one scale."""
        most = max(max(counts.values(), default=0) for counts in self.series.values())
        scale = min(1, max(1, min(room, LONGEST_BAR)) / max(most, 1))
        columns = []
        for index, counts in enumerate(self.series.values()):
            lengths = [max(round(count * scale), count > 0) for count in (counts.get(name, 0) for name in names)]
            colour = COLOURS[index % len(COLOURS)]
            rows = zip(figures[index], lengths, strict=True)
            columns.append([Text.assemble(figure, " ", (block * length, colour)) for figure, length in rows])
        return columns

    def _stacked(self, names: list[str], figures: list[list[str]], room: int, block: str) -> Iterator[Text]:
        """For a narrow terminal: the series one below the other, under each name."""
        label_width = max(map(cell_len, self.series))
        cells = self._cells(names, figures, room - label_width - 4, block)
        for row, name in enumerate(names):
            yield Text(f" {name}", style="bold")
            for label, column in zip(self.series, cells, strict=True):
                yield Text.assemble(f"   {label:<{label_width}} ", column[row])
