"""Describes the nodes that reject a pod, grouped by the scheduling rules that they fail."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from labctl.report.wording import counted, shared_domain, some

if TYPE_CHECKING:
    from labctl.analysis.explain.answers import FailedRule
    from labctl.scheduler.framework.causes import Cause
    from labctl.scheduler.results import Rejection

FINDINGS = 4  # the most per-node details to list under one rule
FEW_NODES = 10  # with up to this many rejecting nodes, those whose details differ get separate rows


def by_rules(rejected: Mapping[str, "Rejection"], domain: str) -> list[tuple[list[str], str]]:
    """Group nodes that fail the same rules.

    Return each group's names, without the `domain` suffix, and its description. The largest group is first.
    """
    same: dict[object, dict[str, Rejection]] = defaultdict(dict)
    for node, each in rejected.items():
        rules = [(cause.rule, cause.found if len(rejected) <= FEW_NODES else "") for cause in each.causes]
        same[each.plugin, each.code, *each.reasons, *rules][node.removesuffix(domain)] = each
    return [(list(group), "\n".join(_lines(group))) for group in sorted(same.values(), key=len, reverse=True)]


def of_limit(limit: "FailedRule") -> str:
    """Describe a failed rule: how many nodes fail it, and the details for one of them."""
    return f"{counted(limit.nodes, 'node')}: {limit.rule}" + f" ({limit.node}: {limit.found})" * bool(limit.found)


def on_nodes(limit: "FailedRule", rejected: Mapping[str, "Rejection"]) -> str:
    """Describe a failed rule, with a line of details for each of the nodes that come closest to passing it."""
    domain = shared_domain(rejected)
    failing = {
        node.removesuffix(domain): cause
        for node, each in rejected.items()
        for cause in each.causes
        if cause.rule == limit.rule
    }
    where = some(list(failing), 1) if limit.nodes <= 2 else counted(limit.nodes, "node")
    findings = _findings(failing)
    if len(findings) == 1:
        return f"{where}: {sentence(next(iter(failing.values())))}"
    return "\n".join([f"{where}: {limit.rule}", *_details(findings, FINDINGS if limit.nodes <= FEW_NODES else 1)])


def _findings(causes: Mapping[str, "Cause"]) -> dict[str, list[str]]:
    """Group the nodes that fail one rule by what was found on them, the nearest miss first."""
    findings: dict[str, list[str]] = defaultdict(list)
    for node in sorted(causes, key=lambda node: -causes[node].free_amount):
        findings[causes[node].found].append(node)
    return findings


def _details(findings: Mapping[str, list[str]], most: int) -> Iterator[str]:
    yield from (f"{some(nodes, 1)}: {found}" for found, nodes in list(findings.items())[:most])
    if hidden := sum(map(len, list(findings.values())[most:])):
        yield f"and {counted(hidden, 'more node')}"


def sentence(cause: "Cause") -> str:
    return cause.rule + f"; {cause.found}" * bool(cause.found)


def _lines(group: Mapping[str, "Rejection"]) -> Iterator[str]:
    first = next(iter(group.values()))
    yield f"{first.plugin} ({first.code})"
    yield ", ".join(first.reasons)
    places = {cause.rule: place for place, cause in reversed(list(enumerate(first.causes)))}
    plugin = first.plugin
    for place in sorted(places.values(), key=lambda place: (first.causes[place].plugin != first.plugin, place)):
        cause = first.causes[place]
        if cause.plugin != plugin:
            plugin = cause.plugin
            yield f"and then {plugin}"
        if cause.kind == "other" and plugin == first.plugin:  # this cause would only repeat the reasons above
            continue
        findings = _findings({node: each.causes[place] for node, each in group.items()})
        yield f"- {sentence(cause) if len(findings) == 1 else cause.rule}"
        if len(findings) > 1:
            yield from (f"  {line}" for line in _details(findings, FINDINGS))
