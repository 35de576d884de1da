"""Describes the nodes that reject a pod, grouped by the scheduling rules that they fail."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from labctl.report.wording import counted, some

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
        findings: dict[str, list[str]] = defaultdict(list)
        for node, each in sorted(group.items(), key=lambda item: -item[1].causes[place].free_amount):
            findings[each.causes[place].found].append(node)
        yield f"- {sentence(cause) if len(findings) == 1 else cause.rule}"
        if len(findings) > 1:
            yield from (f"  {some(nodes, 1)}: {found}" for found, nodes in list(findings.items())[:FINDINGS])
        if hidden := sum(map(len, list(findings.values())[FINDINGS:])):
            yield f"  and {counted(hidden, 'more node')}"
