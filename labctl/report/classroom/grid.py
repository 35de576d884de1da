"""Prints a grid with a row for each cluster or learner, and a narrow column for each exercise."""

from collections.abc import Mapping, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

Cell = tuple[str, str]  # the text and its style
EMPTY = ("-", "dim")
_VERDICTS = {"pass": ("pass", "green"), "fail": ("FAIL", "bold red"), "skip": ("skip", "yellow")}


def verdict(status: str | None) -> Cell:
    return _VERDICTS.get(status or "", EMPTY)


def show_grid(out: Console, corner: str, columns: Sequence[str], rows: Mapping[str, Sequence[Cell]]) -> None:
    """Print the grid. Columns that do not fit continue in a block below, and a long row name gets its own line."""
    first = min(max(map(cell_len, [corner, *rows])), out.width // 3)
    texts = [[text for text, _ in row] for row in rows.values()]
    widths = [max([cell_len(name), *(len(row[i]) for row in texts)]) for i, name in enumerate(columns)]
    for number, block in enumerate(_blocks(widths, out.width - first)):
        lines = Text("\n" * bool(number))
        for name, cells in [(corner, [(column, "bold") for column in columns]), *rows.items()]:
            lines.append(name + (" " * gap if (gap := first - cell_len(name)) >= 0 else "\n" + " " * first))
            for i in block:
                text, style = cells[i]
                lines.append(" " * (widths[i] + 1 - cell_len(text)))
                lines.append(text, style if out.is_terminal else None)
            lines.append("\n")
        out.print(lines, end="", soft_wrap=True)


def _blocks(widths: Sequence[int], available: int) -> list[list[int]]:
    """Group the column indexes into blocks that each fit in `available` characters."""
    blocks: list[list[int]] = [[]]
    for i, width in enumerate(widths):
        if blocks[-1] and sum(widths[each] + 1 for each in blocks[-1]) + width + 1 > available:
            blocks.append([])
        blocks[-1].append(i)
    return blocks
