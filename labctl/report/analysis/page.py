"""Renders page.html: one HTML page that shows a cluster in several states. It has no script and loads nothing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from labctl.analysis.cures.remedy import Remedy
from labctl.analysis.usage import NO_ZONE, NodeShare, Share, Usage
from labctl.report.analysis.remedies import ACTIONS
from labctl.report.analysis.usage import amounts, fraction, resources, titled
from labctl.report.markup import without_controls
from labctl.report.wording import counted, some, spoken

FEW_NODES = 40  # a cluster of up to this many nodes gets large tiles, and its tables start open


class Top(NamedTuple):
    """What the page opens with."""

    command: str  # labctl recognises its own pages by this, in their title
    question: str
    answer: str
    verdict: str  # pass, fail or unknown; empty if the question has no verdict
    lines: Sequence[str]


class ProblemRow(NamedTuple):
    """Some objects, and the problem that they share."""

    label: str
    names: Sequence[str]
    lines: Sequence[str]  # the cause, and what lies behind it
    cures: Sequence[Remedy] = ()
    is_outage: bool = False


class _Box(NamedTuple):
    """A table cell, or a node's tile."""

    text: str = ""
    classes: str = ""
    style: str = ""


class _Row(NamedTuple):
    """The usage of one node, or of a group of nodes, in each state. A share is None where the node does not exist."""

    label: str
    shares: Sequence[Share | None]
    anchor: str = ""

    def cells(self, names: list[str]) -> Iterator[_Box]:
        first = self.shares[0]
        for name in names:
            for share in self.shares:
                if share is None:
                    yield _Box("lost" * bool(first), "lost")
                elif text := amounts(share, name):
                    changed = first is None or first.requested.get(name, 0) != share.requested.get(name, 0)
                    classes = ["over"] * (fraction(share, name) > 1) + ["changed"] * changed
                    yield _Box(text, " ".join(classes), f"--v:{_percent(share, name)}")
                else:
                    yield _Box()

    def tile(self, state: int, names: list[str]) -> _Box:
        share, first = self.shares[state], self.shares[0]
        if not isinstance(share, NodeShare):
            return _Box(f"{self.label}: {'lost' if first else 'not there'}", "lost" * bool(first))
        classes = ["cordoned"] * share.cordoned + ["changed"] * (first is None or first.requested != share.requested)
        style = ";".join(f"--r{at}:{_percent(share, name)}" for at, name in enumerate(names))
        return _Box(self.label, " ".join(classes), style)


def page(top: Top, problems: Sequence[ProblemRow], states: Mapping[str, Usage]) -> bytes:
    """Return the page. Changes are marked by comparing each of the `states` with the first."""
    usages = list(states.values())
    places = {name: (share.zone, share.pool) for each in usages for name, share in each.nodes.items()}
    groups: dict[tuple[str, str], list[_Row]] = defaultdict(list)
    for number, (name, place) in enumerate(places.items()):
        groups[place].append(_Row(name, [each.nodes.get(name) for each in usages], f"n{number}"))
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template("page.html").render(
        top=top,
        problems=problems,
        states=list(states),
        resources=resources(usages),
        totals=_totals(usages),
        groups=[(f"{zone} · " * (zone != NO_ZONE) + pool, groups[zone, pool]) for zone, pool in sorted(groups)],
        few_nodes=len(places) <= FEW_NODES,
        counted=counted,
        some=some,
        spoken=spoken,
        actions=ACTIONS,
    )
    return without_controls(html.strip()).encode() + b"\n"


def _totals(usages: list[Usage]) -> Iterator[_Row]:
    yield _Row("all nodes", [each.total for each in usages])
    for word, groups in (("zone", [each.zones for each in usages]), ("pool", [each.pools for each in usages])):
        if len(names := sorted({name for each in groups for name in each})) > 1:
            yield from (_Row(titled(word, name), [each.get(name) for each in groups]) for name in names)


def _percent(share: Share, resource: str) -> int:
    return min(round(100 * fraction(share, resource)), 100)
