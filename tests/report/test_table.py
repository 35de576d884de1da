from rich.console import Console
from rich.text import Text

from labctl.report.console import badge, table


def lines_of(rows, width):
    out = Console(width=width)
    return out.render_lines(table(["id", "state"], rows), pad=False)


def test_a_cell_keeps_its_style():
    _, _, row = lines_of([("001", badge("fail"))], 40)
    assert [(each.text, str(each.style)) for each in row if each.style] == [("FAIL", "bold red")]


def test_a_narrow_cell_folds_within_its_margins_and_loses_nothing():
    lines = lines_of([("001", Text("NodeResourcesFit said no"))], 18)
    assert ["".join(each.text for each in line) for line in lines[2:]] == [
        " 001   NodeResour ",
        "       cesFit     ",
        "       said no    ",
    ]
