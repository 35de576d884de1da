"""Horizontal bar charts for the terminal, with several series side by side."""

from collections import Counter
from collections.abc import Iterator, Mapping

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.text import Text

from labctl.report.console import MARGIN, table
from labctl.report.wording import counted, shared_domain

Series = Mapping[str, Mapping[str, int]]
Notes = Mapping[str, Mapping[str, str]]

ROWS = 30  # a chart with more rows than this shows only those with the highest counts
FULLEST = BUCKETS = 10
COLOURS = ("cyan", "magenta", "green", "yellow")
SHORTEST_BAR, LONGEST_BAR = 4, 30


def bars(series: Series, *, of: str = "node", notes: Notes | None = None) -> RenderableType:
    """Return a bar chart of `series`, which is {label: {node: count}}.

    `notes` has the same shape, and holds text to print after each count.
    """
    return _Bars(series, of, notes or {})


def histogram(series: Series) -> RenderableType:
    """Return a chart of how many nodes have each number of pods, for clusters too large for a bar per node."""
    step = max(max(counts.values()) for counts in series.values()) // BUCKETS + 1
    sizes = {label: Counter(-(-count // step) for count in counts.values()) for label, counts in series.items()}
    buckets = range(min(map(min, sizes.values())), max(map(max, sizes.values())) + 1)
    names = [f"{(n - 1) * step + 1:,}-{n * step:,}" if n and step > 1 else str(n) for n in buckets]
    rows = {label: {name: each[n] for n, name in zip(buckets, names, strict=True)} for label, each in sizes.items()}
    return Group(Text(" Nodes, by their number of pods:", "dim"), bars(rows, of="pods"))


class _Bars:
    def __init__(self, series: Series, of: str, notes: Notes) -> None:
        names = list(dict.fromkeys(name for counts in series.values() for name in counts))
        shown = names if len(names) <= ROWS else _top_rows(names, series)
        domain = shared_domain(names)
        self.of, self.hidden = of, len(names) - len(shown)
        self.names = [name.removesuffix(domain) for name in shown]
        self.counts = {label: [counts.get(name, 0) for name in shown] for label, counts in series.items()}
        self.most = max((count for counts in self.counts.values() for count in counts), default=0)
        self.figures = {
            label: _figures(counts, [notes.get(label, {}).get(name, "") for name in shown], self.most)
            for label, counts in self.counts.items()
        }

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        if not self.names:
            return
        block = "#" if options.ascii_only else "█"
        length = next((n for n in range(LONGEST_BAR, SHORTEST_BAR - 1, -1) if self._width(n) <= options.max_width), 0)
        if length:
            yield table([self.of, *self.counts], zip(map(Text, self.names), *self._cells(length, block), strict=True))
        else:
            yield from self._stacked(options.max_width, block)
        if self.hidden:
            yield Text(f" and {counted(self.hidden, f'more {self.of}')}; these are the fullest", style="dim")

    def _width(self, length: int) -> int:
        """Return the width of the table if its bars have this length. A heading may wrap between words."""
        columns = [[self.of, *self.names]]
        columns += [[*label.split(" "), f"{each[0]} {'#' * length}"] for label, each in self.figures.items()]
        return sum(max(map(cell_len, column)) + MARGIN for column in columns) - 1

    def _cells(self, length: int, block: str) -> Iterator[list[Text]]:
        """Yield a column of bars for each series, all drawn to the same scale."""
        scale = min(1, length / max(self.most, 1))
        for index, (label, counts) in enumerate(self.counts.items()):
            colour = COLOURS[index % len(COLOURS)]
            yield [
                Text.assemble(figure, " ", (block * max(round(count * scale), count > 0), colour))
                for figure, count in zip(self.figures[label], counts, strict=True)
            ]

    def _stacked(self, width: int, block: str) -> Iterator[Text]:
        """Yield the layout for a narrow terminal: each name, with one line for each series below it."""
        label_width = max(map(cell_len, self.counts)) + 4
        available = width - label_width - max(len(each[0]) for each in self.figures.values()) - 1
        columns = list(self._cells(max(1, min(available, LONGEST_BAR)), block))
        for row, name in enumerate(self.names):
            yield Text(f" {name}", style="bold")
            for label, column in zip(self.counts, columns, strict=True):
                yield Text.assemble(f"   {label}".ljust(label_width), column[row])


def _top_rows(names: list[str], series: Series) -> list[str]:
    """Choose the rows to show, taking the highest counts from each series in turn."""
    ranked = [sorted(counts, key=counts.__getitem__, reverse=True)[:FULLEST] for counts in series.values()]
    turns = [each[rank] for rank in range(FULLEST) for each in ranked if rank < len(each)]
    chosen = set(list(dict.fromkeys(turns))[:FULLEST])
    return [name for name in names if name in chosen]


def _figures(counts: list[int], notes: list[str], most: int) -> list[str]:
    """Format each count with its note, padded so that all bars start in the same column."""
    texts = [f"{count:>{len(f'{most:,}')},} {note}".rstrip() for count, note in zip(counts, notes, strict=True)]
    return [text.ljust(max(map(len, texts))) for text in texts]
