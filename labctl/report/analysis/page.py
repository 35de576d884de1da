"""One HTML page with a cluster in several states. It has no script and loads nothing, and text is only ever text."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

from labctl.analysis.usage import NO_ZONE, Share, Usage
from labctl.report.analysis.usage import amounts, fraction, resources, titled
from labctl.report.markup import html_bytes
from labctl.report.wording import counted, some

POLICY = "default-src 'none'; style-src 'unsafe-inline'"
FEW_NODES = 40  # up to this many get large tiles, and open tables
OPEN_ROWS = 15
NAMES = 200  # of the pods that share one reason


class Troubles(NamedTuple):
    heading: str
    rows: Sequence[tuple[Sequence[str], str]]  # names, and why


def page(title: str, lines: Sequence[str], troubles: Sequence[Troubles], states: Mapping[str, Usage]) -> bytes:
    """The first of the `states` is the one that the others are held against."""
    names = resources(states.values())
    html = Element("html", lang="en")
    head, body = SubElement(html, "head"), SubElement(html, "body")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": POLICY})
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", title)
    choices = (f"body:has(#r{at}:checked) .tiles a {{ --v: var(--r{at}); }}\n" for at in range(len(names)))
    _add(head, "style", files(__package__).joinpath("page.css").read_text() + "".join(choices))
    _add(body, "h1", title)
    for line in lines:
        _add(body, "p", line)
    for each in troubles:
        _troubles(body, each)
    _add(body, "h2", "Requested, of what is allocatable")
    _totals(body, states, names)
    _nodes(SubElement(body, "div"), states, names)
    return html_bytes(html)


def _add(parent: Element, tag: str, text: str = "", kind: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, attributes | {"class": kind} if kind else attributes)
    element.text = text
    return element


def _troubles(body: Element, troubles: Troubles) -> None:
    if not troubles.rows:
        return
    _add(body, "h2", troubles.heading, "bad")
    table = _add(body, "table", kind="troubles")
    for at, (names, why) in enumerate(troubles.rows):
        if at == OPEN_ROWS:
            rest = SubElement(body, "details")
            _add(rest, "summary", f"{len(troubles.rows) - at:,} more")
            table = _add(rest, "table", kind="troubles")
        row = SubElement(table, "tr")
        cell = _add(row, "td", some(names, 1))
        if len(names) > 2:
            details = SubElement(cell, "details")
            _add(details, "summary", "names")
            _add(details, "small", some(names, NAMES))
        _add(row, "td", why)


def _totals(body: Element, states: Mapping[str, Usage], names: list[str]) -> None:
    rows = _table(body, states, names)
    _row(rows, "all nodes", [each.total for each in states.values()], names)
    for word, groups in (
        ("zone", [each.zones for each in states.values()]),
        ("pool", [each.pools for each in states.values()]),
    ):
        if len(known := sorted({name for each in groups for name in each})) > 1:
            for name in known:
                _row(rows, titled(word, name), [each.get(name) for each in groups], names)


def _nodes(main: Element, states: Mapping[str, Usage], names: list[str]) -> None:
    places = {name: (share.zone, share.pool) for each in states.values() for name, share in each.nodes.items()}
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, place in places.items():
        groups[place].append(name)
    numbers, few = {name: f"n{at}" for at, name in enumerate(places)}, len(places) <= FEW_NODES
    _add(main, "h2", "Nodes, by zone and pool")
    legend = (
        "Each tile is a node, filled as far as it is requested. Orange marks a change, dashes a cordon, and red a loss."
    )
    _add(main, "p", legend, "faint")
    choice = SubElement(main, "nav")
    for at, name in enumerate(names):
        checked = {} if at else {"checked": ""}
        SubElement(SubElement(choice, "label"), "input", checked, type="radio", name="r", id=f"r{at}").tail = name
    for (zone, pool), nodes in sorted(groups.items()):
        section = _add(main, "section", kind="few" * few)
        _add(_add(section, "h3", f"{zone} · " * (zone != NO_ZONE) + f"{pool} "), "small", counted(len(nodes), "node"))
        sides, first = _add(section, "div", kind="states"), next(iter(states.values()))
        for label, state in states.items():
            side = SubElement(sides, "div")
            _add(side, "small", label)
            tiles = _add(side, "div", kind="tiles")
            for node in nodes:
                _tile(tiles, node, state, first, names).set("href", f"#{numbers[node]}")
        details = SubElement(section, "details", {"open": ""} if few else {})
        _add(details, "summary", "Each node")
        rows = _table(details, states, names)
        for node in nodes:
            _row(rows, node, [each.nodes.get(node) for each in states.values()], names).set("id", numbers[node])


def _tile(tiles: Element, node: str, state: Usage, first: Usage, names: list[str]) -> Element:
    share, earlier = state.nodes.get(node), first.nodes.get(node)
    if share is None:
        return _add(tiles, "a", kind="lost" * bool(earlier), title=f"{node}: {'lost' if earlier else 'not there'}")
    marks = ["cordoned"] * share.cordoned + ["changed"] * (earlier is None or earlier.requested != share.requested)
    style = ";".join(f"--r{at}:{_percent(share, name)}" for at, name in enumerate(names))
    return _add(tiles, "a", kind=" ".join(marks), style=style, title=node)


def _table(parent: Element, states: Mapping[str, Usage], names: list[str]) -> Element:
    table = _add(_add(parent, "div", kind="wide"), "table", kind="amounts")
    head = SubElement(table, "thead")
    above, below = SubElement(head, "tr"), SubElement(head, "tr")
    _add(above, "th", rowspan="2")
    for name in names:
        _add(above, "th", name, colspan=str(len(states)))
        for label in states:
            _add(below, "th", label)
    return SubElement(table, "tbody")


def _row(rows: Element, label: str, shares: Sequence[Share | None], names: list[str]) -> Element:
    row, first = SubElement(rows, "tr"), shares[0]
    _add(row, "th", label)
    for name in names:
        for share in shares:
            if share is None:
                _add(row, "td", "lost" * bool(first), "lost")
            elif text := amounts(share, name):
                changed = first is None or first.requested.get(name, 0) != share.requested.get(name, 0)
                marks = ["over"] * (fraction(share, name) > 1) + ["changed"] * changed
                _add(row, "td", text, " ".join(marks), style=f"--v:{_percent(share, name)}")
            else:
                SubElement(row, "td")
    return row


def _percent(share: Share, resource: str) -> int:
    return min(round(100 * fraction(share, resource)), 100)
