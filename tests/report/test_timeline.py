import io
from xml.etree import ElementTree as ET

from rich.console import Console

from labctl.course.api.schedulerlog import parse
from labctl.course.records.record import Moment, Timeline
from labctl.report.course import svg
from labctl.report.course.figures import drawn

MOMENTS = [
    Moment(0, "p", "attempt"),
    Moment(0.001, "p", "again"),
    Moment(5, "<q>", "attempt"),
    Moment(10, "p", "Bound"),
]


def test_each_moment_has_its_place_and_its_letter():
    shown = io.StringIO()
    Console(file=shown, width=52, markup=False).print(drawn(Timeline("Tries", MOMENTS)))
    lines = [line.strip() for line in shown.getvalue().splitlines()]
    assert lines[2:4] == [f"p    AG{'-' * 38}B", f"<q>  {'-' * 20}A{'-' * 20}"]
    assert lines[5] == "A: attempt, G: again, B: Bound"


def test_the_chart_has_a_dot_for_each_moment():
    chart = ET.fromstring(svg.chart(Timeline("Tries", MOMENTS)))
    places = [float(dot.get("cx")) for dot in chart.iterfind("{*}circle")]
    assert (len(places), places == sorted(places), places[2] * 2) == (4, True, places[0] + places[3])
    assert "<q>" in [text.text for text in chart.iterfind("{*}text")]


def test_a_log_line_from_before_the_new_year():
    new_year = 1798761600  # 2027-01-01
    [line] = parse('I1231 23:59:59.500000       1 schedule_one.go:99] "Said \\"so\\"" pod="a/b" score=7', new_year + 5)
    assert (line.at, line.file, line.values) == (new_year - 0.5, "schedule_one", {"pod": "a/b", "score": "7"})
