import io

import pytest
from rich.console import Console

from labctl.report.bars import bars, histogram
from labctl.report.wording import shared_domain


def shown(renderable, width=80, encoding="utf-8"):
    out = Console(file=io.TextIOWrapper(io.BytesIO(), encoding), width=width)
    with out.capture() as captured:
        out.print(renderable)
    return captured.get()


@pytest.mark.parametrize("width", [24, 40, 80])
def test_bars_share_a_scale_and_fit(width):
    text = shown(bars({"at 1": {"[/cp]": 1000, "w1": 1}, "predicted": {"[/cp]": 500, "w2": 0}}), width)
    assert max(map(len, text.splitlines())) <= width
    longest, half, least = sorted((len(word) for word in text.split() if word[0] == "█"), reverse=True)
    assert (half, least) == (round(longest / 2), 1)
    assert {"[/cp]", "w1", "w2", "1,000", "500"} <= set(text.split())


def test_a_terminal_without_unicode_gets_ascii():
    text = shown(bars({"a": {"n": 3}}), encoding="ascii")
    assert text.isascii()
    assert "3 ###" in text


def test_of_many_nodes_each_series_shows_its_fullest():
    text = shown(bars({"a": {f"n{i}": 900 + i for i in range(100)}, "b": {f"n{i}": 100 - i for i in range(100)}}))
    assert {"n99", "n0"} <= set(text.split())
    assert "90 more nodes" in text


def test_a_histogram_keeps_empty_nodes_apart():
    rows = shown(histogram({"a": dict(enumerate([0, 0, 1, 3, 4, 25]))})).splitlines()[3:]
    assert [row.split()[:2] for row in (*rows[:3], rows[-1])] == [
        ["0", "2"],
        ["1-3", "2"],
        ["4-6", "1"],
        ["25-27", "1"],
    ]


@pytest.mark.parametrize(
    ("names", "domain"),
    [(["a.ec2.internal", "b.ec2.internal"], ".ec2.internal"), (["a.x", "b.y"], ""), (["10.0.0.1"], ""), (["a"], "")],
)
def test_only_a_shared_domain_is_left_off(names, domain):
    assert shared_domain(names) == domain
