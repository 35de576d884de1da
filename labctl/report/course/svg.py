"""A record's bars, curves and timelines as SVG charts."""

import math
from collections.abc import Collection, Iterable
from itertools import cycle
from xml.etree import ElementTree as ET

from labctl.course.records.record import PREDICTED, Bars, Curves, Timeline
from labctl.report.markup import xml_bytes

# Okabe and Ito's palette, whose colours stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
WIDTH, HEIGHT = 760, 380
LEFT, RIGHT, TOP, BOTTOM = 70, 560, 50, 320  # the plot; the legend is to its right
MOST_GROUPS = 10


def chart(figure: Bars | Curves | Timeline) -> bytes:
    if isinstance(figure, Timeline):
        return timeline_chart(figure)
    return bars_chart(figure) if isinstance(figure, Bars) else curves_chart(figure)


def timeline_chart(figure: Timeline) -> bytes:
    kinds = list(figure.letters)
    chart = _Chart(figure.title, "seconds", "", kinds, None)
    ticks = _ticks(math.ceil(max((each.at for each in figure.moments), default=0)))
    scale = (RIGHT - LEFT) / ticks[-1]
    for tick in ticks:
        chart.add("line", x1=LEFT + tick * scale, x2=LEFT + tick * scale, y1=TOP, y2=BOTTOM, stroke="#ddd")
        chart.text(LEFT + tick * scale, BOTTOM + 18, f"{tick:,}")
    subjects = list(dict.fromkeys(each.subject for each in figure.moments))
    lanes = {name: TOP + (BOTTOM - TOP) * (place + 0.5) / len(subjects) for place, name in enumerate(subjects)}
    for name, y in lanes.items():
        chart.add("line", x1=LEFT, x2=RIGHT, y1=y, y2=y, stroke="#333")
        chart.text(LEFT - 8, y + 4, name, fit=LEFT - 10, text_anchor="end")
    for each in figure.moments:
        kind = kinds.index(each.what)  # each kind is a little higher, so that close ones do not hide each other
        y = lanes[each.subject] + 9 * ((len(kinds) - 1) / 2 - kind)
        chart.add("circle", cx=LEFT + each.at * scale, cy=y, r=5, fill=chart.colours[kind])
    return xml_bytes(chart.root)


def bars_chart(figure: Bars) -> bytes:
    nodes = list(dict.fromkeys(node for counts in figure.series.values() for node in counts))
    shown = sorted(nodes, key=lambda node: -max(counts.get(node, 0) for counts in figure.series.values()))[:MOST_GROUPS]
    shown.sort(key=nodes.index)
    x_label = "node" if len(shown) == len(nodes) else f"the {len(shown)} fullest of {len(nodes)} nodes"
    counts = [count for series in figure.series.values() for count in series.values()]
    chart = _Chart(figure.title, x_label, "pods", figure.series, max(counts, default=0))
    group = (RIGHT - LEFT) / max(len(shown), 1)
    width = group * 0.8 / max(len(figure.series), 1)
    for place, node in enumerate(shown):
        chart.text(LEFT + group * (place + 0.5), BOTTOM + 18, node, fit=group - 4)
        for index, series in enumerate(figure.series.values()):
            x, y = LEFT + group * (place + 0.1) + width * index, chart.y(series.get(node, 0))
            chart.add("rect", x=x + 1, y=y, width=width - 2, height=BOTTOM - y, fill=chart.colours[index])
            chart.text(x + width / 2, y - 5, str(series.get(node, 0)))
    return xml_bytes(chart.root)


def curves_chart(figure: Curves) -> bytes:
    points = [point for series in figure.series.values() for point in series]
    chart = _Chart(figure.title, figure.x_label, figure.y_label, figure.series, max((y for _, y in points), default=0))
    ticks = _ticks(max((x for x, _ in points), default=0))
    scale = (RIGHT - LEFT) / ticks[-1]
    for tick in ticks:
        chart.text(LEFT + tick * scale, BOTTOM + 18, f"{tick:,}")
    for index, series in enumerate(figure.series.values()):
        path = " ".join(f"{LEFT + x * scale:.1f},{chart.y(y):.1f}" for x, y in series)
        chart.add("polyline", points=path, fill="none", stroke=chart.colours[index], stroke_width=2.5)
    return xml_bytes(chart.root)


def _colours(labels: Iterable[str]) -> list[str]:
    """Choose the colours of the series. A prediction gets a paler shade of the series that it predicts."""
    colours: list[str] = []
    fresh = cycle(COLOURS)
    for label in labels:
        colours.append(f"{colours[-1][:7]}66" if colours and label.endswith(PREDICTED) else next(fresh))
    return colours


def _ticks(most: int) -> range:
    """Return axis ticks from 0 to at least `most`, in a few round steps."""
    most = max(most, 1)
    power = 10 ** max(0, math.floor(math.log10(most / 6)))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 6 >= most)
    return range(0, most + step, step)


class _Chart:
    """An SVG chart's title, labels and legend, and its vertical axis up to `most` if that is given."""

    def __init__(self, title: str, x_label: str, y_label: str, legend: Collection[str], most: int | None) -> None:
        self.root = ET.Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {WIDTH} {HEIGHT}")
        self.root.attrib |= {"width": str(WIDTH), "font-family": "sans-serif", "font-size": "13", "role": "img"}
        self.add("title").text = title
        self.add("rect", width=WIDTH, height=HEIGHT, fill="white")
        self.text(WIDTH / 2, 24, title, fit=WIDTH - 60, font_weight="bold")
        self.text((LEFT + RIGHT) / 2, HEIGHT - 16, x_label)
        self.text(-(TOP + BOTTOM) / 2, 16, y_label, transform="rotate(-90)")
        self.colours = _colours(legend)
        self._ticks = range(0) if most is None else _ticks(most)
        for tick in self._ticks:
            self.add("line", x1=LEFT, x2=RIGHT, y1=self.y(tick), y2=self.y(tick), stroke="#ddd" if tick else "#333")
            self.text(LEFT - 8, self.y(tick) + 4, f"{tick:,}", text_anchor="end")
        for index, label in enumerate(legend):
            self.add("rect", x=RIGHT + 16, y=TOP + 22 * index, width=12, height=12, fill=self.colours[index])
            self.text(RIGHT + 34, TOP + 22 * index + 11, label, fit=WIDTH - RIGHT - 38, text_anchor="start")

    def y(self, value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * value / self._ticks[-1]

    def add(self, tag: str, **attributes: object) -> ET.Element:
        shown = {
            name.replace("_", "-"): f"{v:.1f}" if isinstance(v, float) else str(v) for name, v in attributes.items()
        }
        return ET.SubElement(self.root, tag, shown)

    def text(self, x: float, y: float, text: str, fit: float = WIDTH, **attributes: object) -> None:
        """Add text, in a smaller font if it would be wider than `fit`. A letter is about 0.6 as wide as high."""
        size = min(13.0, fit / (0.6 * max(len(text), 1)))
        self.add("text", x=x, y=y, font_size=size, **{"text_anchor": "middle", **attributes}).text = text
