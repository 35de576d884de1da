"""NodeAffinity applies the pod's nodeSelector and node affinity, and the profile's addedAffinity."""

import numpy as np

from labctl.common.errors import NotModelled
from labctl.kube.objects import types
from labctl.kube.objects.fields import convert
from labctl.kube.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement, equal_to, is_integer, written
from labctl.scheduler.cache.table import NodeTable
from labctl.scheduler.framework.causes import Cause, Causes, grouped_rows, having
from labctl.scheduler.framework.interface import (
    SKIP,
    Event,
    Filter,
    Handle,
    Ints,
    Mask,
    Plugin,
    PreFilter,
    PreScore,
    Score,
    Status,
    Template,
    View,
    normalized,
    unresolvable,
)

_NOTHING_ADDED = types.NodeAffinitySpec()


def selected_by_term(table: NodeTable, term: NodeSelectorTerm) -> Mask:
    if not term.match_expressions and not term.match_fields:
        return np.zeros(table.size, np.bool_)
    result = table.matching(term.match_expressions)
    for field in term.match_fields:
        named = np.zeros(table.size, np.bool_)
        named[[table.rows[name] for name in field.values if name in table.rows]] = True
        result &= named if field.operator == "In" else ~named
    return result


def selected(table: NodeTable, selector: NodeSelector) -> Mask:
    result = np.zeros(table.size, np.bool_)
    for term in selector.node_selector_terms:
        result |= selected_by_term(table, term)
    return result


def wanted_nodes(table: NodeTable, spec: types.PodSpec) -> Mask | None:
    """Return the mask of the nodes that match the pod's nodeSelector and required affinity.

    Return None if the pod has neither.
    """
    required = spec.affinity.node_affinity.required
    if required is None and not spec.node_selector:
        return None
    result = table.matching(equal_to(spec.node_selector))
    return result if required is None else result & selected(table, required)


def _failing(nodes: View, each: Requirement, kind: str, rule: str, among: Mask, **facts: object) -> Causes:
    """Yield causes for the nodes in `among` that fail one requirement on a label or on the node's name."""
    on_name = each.key == "metadata.name"
    term = NodeSelectorTerm(match_fields=(each,)) if on_name else NodeSelectorTerm((each,))
    failing = among & ~nodes.of(selected_by_term(nodes.table, term))
    for values, rows in grouped_rows(nodes, failing, *([] if on_name else [nodes.label(each.key)])):
        found = "the node has another name" if on_name else having(nodes, each.key, values[0])
        yield rows, Cause(kind, rule, found, facts={"label": each.key, "needs": written((each,)), **facts})


def _failing_all(nodes: View, required: NodeSelector, kind: str, whose: str) -> Causes:
    """Yield causes for the nodes that match none of the terms of a required node affinity."""
    refused, terms = ~nodes.of(selected(nodes.table, required)), required.node_selector_terms
    for number, term in enumerate(terms):
        source = whose + f", term {number + 1} of {len(terms)}," * (len(terms) > 1)
        for each in term.match_expressions + term.match_fields:
            yield from _failing(nodes, each, kind, f"{source} needs {written((each,))}", refused, term=number)
        if not term.match_expressions and not term.match_fields:
            rule = f"{source} is empty, and so selects no node"
            yield nodes.rows[refused].tolist(), Cause(kind, rule, facts={"term": number})


class NodeAffinity(Plugin, PreFilter, Filter, PreScore, Score):
    reason = "node(s) didn't match Pod's node affinity/selector"
    enforced_reason = "node(s) didn't match scheduler-enforced node affinity"
    conflict_reason = "pod affinity terms conflict"
    events = Event.NODE_ADDED | Event.NODE_LABEL
    local = static = True
    relative = True

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._table = table = handle.nodes
        self._release = handle.release
        given = handle.args.get("addedAffinity")
        added = convert(given, types.NodeAffinitySpec, "addedAffinity") if given else _NOTHING_ADDED
        self._added = added.required
        self._refusals: list[tuple[Mask, Status]] = []
        wanted = wanted_nodes(table, pod.spec)
        if added.required is not None:
            barred = ~selected(table, added.required)
            self._refusals.append((barred, unresolvable(self.enforced_reason)))
            wanted = None if wanted is None else wanted | barred
        if wanted is not None:
            self._refusals.append((~wanted, unresolvable(self.reason)))
        self._preferred = added.preferred + pod.spec.affinity.node_affinity.preferred
        self._weights: Ints | None = None

    def pre_filter(self, pod: Template, nodes: View) -> Status | set[str] | None:
        """Limit the search to the named nodes, if every required term selects nodes by name."""
        required = pod.spec.affinity.node_affinity.required
        if required is None:
            return None if self._refusals else SKIP
        names: set[str] = set()
        for term in required.node_selector_terms:
            lists = [set(field.values) for field in term.match_fields if field.operator == "In"]
            if not lists:
                return None
            named = set.intersection(*lists)
            if not named and not self._release.only_all_terms_conflict:
                return unresolvable(self.conflict_reason)
            names |= named
        return names or unresolvable(self.conflict_reason)

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        return [(nodes.of(mask), status) for mask, status in self._refusals]

    def causes(self, pod: Template, nodes: View) -> Causes:
        for each in equal_to(pod.spec.node_selector):
            yield from _failing(nodes, each, "nodeSelector", f"nodeSelector needs {written((each,))}", ~nodes.nothing())
        if (required := pod.spec.affinity.node_affinity.required) is not None:
            yield from _failing_all(nodes, required, "nodeAffinity", "node affinity")
        if self._added is not None:
            yield from _failing_all(nodes, self._added, "addedAffinity", "the profile's addedAffinity")

    def pre_score(self, pod: Template, nodes: View) -> Status | None:
        for each in (requirement for term in self._preferred for requirement in term.preference.match_expressions):
            if each.operator in ("Gt", "Lt") and not is_integer(each.values[0]):
                raise NotModelled(
                    f'preferred node affinity has {each.operator} "{each.values[0]}", so scoring would fail'
                )
        return None if self._preferred else SKIP

    def score(self, pod: Template, nodes: View) -> Ints:
        if self._weights is None:
            self._weights = np.zeros(self._table.size, np.int64)
            for term in self._preferred:
                self._weights += selected_by_term(self._table, term.preference) * term.weight
        return normalized(nodes.of(self._weights))
