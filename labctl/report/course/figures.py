"""Draws a run record's tables, charts and notes in the terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from labctl.course.records.record import Bars, Curves, Figure, Note, TableFigure, Timeline
from labctl.report.bars import bars
from labctl.report.console import Shifted, table
from labctl.report.course.timeline import Lanes

CURVE_ROWS = 12


def drawn(figure: Figure) -> RenderableType:
    body = Shifted(_body(figure), 2 if isinstance(figure, Note) else 1)
    return Group("", Shifted(Text(figure.title, style="bold"), 2), body)


def _body(figure: Figure) -> RenderableType:
    match figure:
        case TableFigure():
            return table(figure.columns, figure.rows)
        case Bars():
            return bars(figure.series)
        case Curves():
            return bars(_sampled(figure), of=figure.x_label)
        case Timeline():
            return Lanes(figure)
        case Note():
            return figure.text


def _sampled(curves: Curves) -> dict[str, dict[str, int]]:
    """Pick a few points of each curve, to draw as bars in the terminal. The notebook draws the whole curves."""
    places = sorted({x for points in curves.series.values() for x, _ in points})
    shown = {*places[:: max(1, len(places) // CURVE_ROWS)], *places[-1:]}
    return {label: {f"{x:,}": y for x, y in points if x in shown} for label, points in curves.series.items()}
