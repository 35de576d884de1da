"""A row for each cluster or learner, and a narrow column for each exercise."""

from collections.abc import Mapping, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

Cell = tuple[str, str]  # its text and style
EMPTY = ("-", "dim")
_VERDICTS = {"pass": ("pass", "green"), "fail": ("FAIL", "bold red"), "skip": ("skip", "yellow")}


def verdict(status: str | None) -> Cell:
    return _VERDICTS.get(status or "", EMPTY)


def show_grid(out: Console, corner: str, columns: Sequence[str], rows: Mapping[str, Sequence[Cell]]) -> None:
    """Columns that do not fit go on in another block below. A name too long for its column gets a line to itself."""
    first = min(max(map(cell_len, [corner, *rows])), out.width // 3)
    widths = [max([cell_len(name), *(len(row[i][0]) for row in rows.values())]) for i, name in enumerate(columns)]
    for number, block in enumerate(_blocks(widths, out.width - first)):
        lines = Text("\n" * bool(number))
        for name, cells in [(corner, [(column, "bold") for column in columns]), *rows.items()]:
            lines.append(name + (" " * gap if (gap := first - cell_len(name)) >= 0 else "\n" + " " * first))
            for i in block:
                lines.append(" " * (widths[i] + 1 - cell_len(cells[i][0])))
                lines.append(cells[i][0], cells[i][1] if out.is_terminal else None)
            lines.append("\n")
        out.print(lines, end="", soft_wrap=True)


def _blocks(widths: Sequence[int], room: int) -> list[list[int]]:
    blocks: list[list[int]] = [[]]
    for i, width in enumerate(widths):
        if blocks[-1] and sum(widths[each] + 1 for each in blocks[-1]) + width + 1 > room:
            blocks.append([])
        blocks[-1].append(i)
    return blocks
