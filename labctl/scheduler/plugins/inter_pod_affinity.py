"""InterPodAffinity applies pod affinity and anti-affinity: the incoming pod's own terms, and those of placed pods."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from labctl.common.errors import NotModelled
from labctl.kube.admission import NAMESPACE_LABEL
from labctl.kube.objects.pods import Role, Term
from labctl.kube.objects.selectors import anchors, matches, without_exclusions, written
from labctl.scheduler.cache.running_totals import Sum, Tally
from labctl.scheduler.framework.causes import (
    Cause,
    Causes,
    grouped_rows,
    having,
    label_of,
    listed,
    named,
    occupants,
    references,
)
from labctl.scheduler.framework.interface import (
    MAX_SCORE,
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
    unresolvable,
    unschedulable,
)


def _selects(term: Term, other: Template, handle: Handle) -> bool:
    """Whether a term of the incoming pod selects the `other` pod.

    Some releases also match the term's namespaceSelector against an empty set of labels.
    """
    if not term.namespace_selector:
        return term.selects(other, {})
    lingering = handle.release.namespace_selector_lingers and term.selects(other, {})
    return lingering or term.selects(other, handle.cluster.namespace_labels(other.namespace))


def _selected(terms: tuple[Term, ...], topology_key: str, handle: Handle) -> Tally:
    """Return the tally, by domain, of the placed pods that match all of these terms of the incoming pod."""
    table, first = handle.nodes, terms[0]

    def weigh(other: Template) -> int:
        return all(_selects(term, other, handle) for term in terms)

    def make() -> Tally:
        only = min(first.namespaces) if len(first.namespaces) == 1 and first.namespace_selector is None else None
        return Tally(table, table.log_for(first.selector, only), weigh, table.label(topology_key))

    version = any(term.namespace_selector for term in terms) and handle.cluster.version("Namespace")
    return table.cached(("selected", topology_key, version, *(term[2:] for term in terms)), make)


def _counted(term: Term, handle: Handle) -> Tally:
    """Return the tally, by domain, of the placed pods that one term selects.

    Terms that differ only in the label values that they exclude share one underlying tally.
    """
    key, selectors = term.topology_key, without_exclusions(term.selector)
    if len(selectors) == 1:
        return _selected((term,), key, handle)
    parts = [(_selected((term._replace(selector=selector),), key, handle), sign) for selector, sign in selectors]
    return Sum(handle.nodes, parts, handle.nodes.label(key))


def _check_modelled(pod: Template, near: list[Term], handle: Handle) -> None:
    """Raise NotModelled if a required term selects namespaces by label, since the input has no Namespace objects."""
    lack = "a namespaceSelector, and the files hold no Namespace. Add the output of `kubectl get -o json ns`"
    if any(term.role is not Role.PREFERRED and _by_namespace_labels(term) for term in pod.terms):
        raise NotModelled(f"it has {lack}")
    if not any(map(_by_namespace_labels, near)):  # an excluding term is represented in `near` by one of its parts
        return
    for term in filter(_by_namespace_labels, _as_written(pod, handle)):
        in_doubt = pod.namespace not in term.namespaces and matches(term.selector, pod.labels)
        if term.role is Role.FORBIDDEN and in_doubt and _pods_with_term(term, handle).totals().any():
            raise NotModelled(f"a running pod's anti-affinity to {written(term.selector)} has {lack}")


def _by_namespace_labels(term: Term) -> bool:
    return any(each.key != NAMESPACE_LABEL for each in term.namespace_selector or ())


def _as_written(pod: Template, handle: Handle) -> Iterator[Term]:
    """Yield the unsplit terms of all pods that may select this pod. The caller must check each for a match."""
    for index in (handle.nodes.terms, handle.nodes.excluding):
        yield from index.near(pod.namespace, pod.labels)


def _pods_with_term(term: Term, handle: Handle, *, in_parts: bool = False) -> Tally:
    """Return the tally, by domain, of the placed pods that have this term, each counted by the term's weight."""
    table = handle.nodes

    def weigh(other: Template) -> int:
        return (table.terms_in_parts(other) if in_parts else other.terms).get(term, 0)

    return table.cached(
        (term, in_parts), lambda: Tally(table, table.topics[term], weigh, table.label(term.topology_key))
    )


def _summed(terms: dict[Term, int], handle: Handle) -> list[Tally]:
    """Return a tally for each topology key, of the placed pods that have these terms, each multiplied by its factor."""
    table, by_key = handle.nodes, defaultdict(list)
    for term, factor in terms.items():
        by_key[term.topology_key].append((_pods_with_term(term, handle, in_parts=True), factor))
    return [
        parts[0][0] if len(parts) == 1 and parts[0][1] == 1 else Sum(table, parts, table.label(key))
        for key, parts in by_key.items()
    ]


class _Others(NamedTuple):
    """What the terms of placed pods mean for an incoming pod. The parts of a split term count only as a sum."""

    near: list[Term]  # the terms that may select the pod
    avoiding: list[Tally]  # the pods whose required anti-affinity selects it
    weighing: list[Tally]  # the weights of the other terms that select it


def _others(pod: Template, handle: Handle) -> _Others:
    """Match all pods' terms against a pod. Pods that no term can tell apart share the result."""
    table, hard_weight = handle.nodes, handle.args["hardPodAffinityWeight"]

    def make() -> _Others:
        near = list(table.terms.near(pod.namespace, pod.labels))
        avoiding, weighing = {}, {}
        for term in near:
            if not _is_selected(pod, term, handle):
                continue
            if term.role is Role.FORBIDDEN:
                avoiding[term] = 1
            elif factor := hard_weight if term.role is Role.REQUIRED else 1:
                weighing[term] = factor
        return _Others(near, _summed(avoiding, handle), _summed(weighing, handle))

    labels = [label for label in pod.labels.items() if label[0] in table.term_keys]
    versions = table.term_count, handle.cluster.version("Namespace")
    return table.cached((_Others, versions, hard_weight, pod.namespace, *labels), make)


def _occupied(tallies: Iterable[Tally], nodes: View) -> Mask:
    """Return the mask of the nodes in whose domain any of the tallies counts a pod."""
    result = None
    for tally in tallies:
        if tally.log or nodes.hypothetical:
            result = nodes.any(tally) if result is None else result | nodes.any(tally)
    return nodes.nothing() if result is None else result


def _described(term: Term) -> str:
    spaces = [f"the namespace {listed(sorted(term.namespaces))}"] * bool(term.namespaces)
    if term.namespace_selector is not None:
        spaces.append(f"namespaces with {written(term.namespace_selector)}")
    return f"pods with {written(term.selector)} in {' or '.join(spaces)}, by {term.topology_key}"


def _facts(term: Term, /, **more: object) -> dict[str, object]:
    return {"selector": written(term.selector), "topologyKey": term.topology_key, **more}


def _anti_affinity_causes(tally: Tally, term: Term, nodes: View, kind: str, rule: str, /, **facts: object) -> Causes:
    """Yield a cause for each domain with a pod that the tally counts as a conflict under this anti-affinity term."""
    for rows, pods in occupants(tally, nodes):
        domain = nodes.table.nodes[rows[0]].labels.get(term.topology_key)
        own_node = tally.codes is None
        where = "the node" if own_node else label_of(term.topology_key, domain)
        terminating = [pod.key for pod in pods if pod.template.terminating]
        known = _facts(term, domain=domain, pods=len(pods), terminating=terminating, **facts)
        yield rows, Cause(kind, rule, f"{where} has {named(pods, with_node=not own_node)}", references(pods), known)


def _affinity_causes(terms: list[Term], key: str, pod: Template, handle: Handle, nodes: View) -> Causes:
    """Yield causes for the domains of one topology key that have no pod matching all the required affinity terms."""
    tally = _selected(tuple(terms), key, handle)
    matching = [other for pods in tally.pods().values() for other in pods]
    rule = "pod affinity needs " + ", which must also be ".join(map(_described, terms))
    if matching:
        found = f"the matching pods are elsewhere: {named(matching, with_node=True)}"
    else:  # the usual mistake is a wrong namespace, so look for pods with those labels in any namespace
        pods = (other for held in handle.nodes.pods for other in held.values())
        matching = [other for other in pods if all(matches(term.selector, other.template.labels) for term in terms)]
        found = "no placed pod matches" + f", though {named(matching)} has those labels" * bool(matching)
    facts = _facts(next(term for term in terms if term.topology_key == key))
    labelled = nodes.of(handle.nodes.label(key).present)
    yield nodes.rows[~labelled].tolist(), Cause("podAffinity", rule, having(nodes, key, None), facts=facts)
    if tally.totals().any() or not all(_selects(term, pod, handle) for term in terms):
        for _, rows in grouped_rows(nodes, labelled & ~nodes.any(tally)):
            yield rows, Cause("podAffinity", rule, found, references(matching), facts)


def _is_selected(pod: Template, term: Term, handle: Handle) -> bool:
    """Whether another pod's term selects this pod."""
    return term.selects(pod, handle.cluster.namespace_labels(pod.namespace) if term.namespace_selector else {})


class InterPodAffinity(Plugin, PreFilter, Filter, PreScore, Score):
    affinity_reason = "node(s) didn't match pod affinity rules"
    anti_affinity_reason = "node(s) didn't match pod anti-affinity rules"
    existing_reason = "node(s) didn't satisfy existing pods anti-affinity rules"
    events = Event.NODE_ADDED | Event.NODE_LABEL | Event.POD_ADDED | Event.POD_LABEL | Event.POD_DELETED

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._handle = handle
        self._avoided: list[Tally] = []
        self._weighed: list[tuple[Tally, int]] = []
        required: list[Term] = []
        near, self._avoiding, weighing = _others(pod, handle)
        if (pod.terms or near) and "Namespace" in handle.cluster.gaps.kinds:
            _check_modelled(pod, near, handle)
        for term, weight in pod.terms.items():
            if term.role is Role.REQUIRED:
                required.append(term)
            elif term.role is Role.FORBIDDEN:
                self._avoided.append(_counted(term, handle))
            else:
                self._weighed.append((_counted(term, handle), weight))
        self._sought: list[Tally] = []
        self.awaited, self._seeks_itself = [], True
        if required:
            self._sought = [
                _selected(tuple(required), key, handle) if required[1:] else _counted(required[0], handle)
                for key in {term.topology_key for term in required}
            ]
            self.awaited = anchors(required[0].selector)
            self._seeks_itself = all(_selects(term, pod, handle) for term in required)
        if handle.release.queueing_hints and not (self._avoided or handle.release.retried_when_blocking_pod_is_deleted):
            self.events = _BUT_DELETIONS
        self._skips_if_unopposed = handle.release.affinity_skips_unopposed and not required and not self._avoided
        self._ignores_others = handle.args.get("ignorePreferredTermsOfExistingPods") and not self._weighed
        self._weighed += [(tally, 1) for tally in weighing]

    def pre_filter(self, pod: Template, nodes: View) -> Status | None:
        return None if self._sought or self._avoided or self._avoiding else SKIP

    def filter(self, pod: Template, nodes: View) -> Iterator[tuple[Mask, Status]]:
        """Check the pod's affinity, its anti-affinity and other pods' anti-affinity. Report a node's first failure."""
        if nodes.hypothetical and self._skips_if_unopposed and not any(t.totals().any() for t in self._avoiding):
            return
        refused = _occupied(self._avoided, nodes)
        if self._sought:
            unmet = self._fails_affinity(nodes)
            yield unmet, _AFFINITY_UNMET
            yield refused & ~unmet, _AVOIDED
            refused = refused | unmet
        else:
            yield refused, _AVOIDED
        if self._avoiding:
            yield _occupied(self._avoiding, nodes) & ~refused, _AVOIDING

    def causes(self, pod: Template, nodes: View) -> Causes:
        handle = self._handle
        required = [term for term in pod.terms if term.role is Role.REQUIRED]
        for key in dict.fromkeys(term.topology_key for term in required):
            yield from _affinity_causes(required, key, pod, handle, nodes)
        forbidden = [term for term in pod.terms if term.role is Role.FORBIDDEN]
        for number, (term, tally) in enumerate(zip(forbidden, self._avoided, strict=True)):
            rule = f"pod anti-affinity avoids {_described(term)}"
            yield from _anti_affinity_causes(tally, term, nodes, "podAntiAffinity", rule, term=number)
        for term in _as_written(pod, handle):
            if term.role is Role.FORBIDDEN and _is_selected(pod, term, handle):
                rule = f"another pod's anti-affinity avoids {_described(term)}"
                yield from _anti_affinity_causes(_pods_with_term(term, handle), term, nodes, "othersAntiAffinity", rule)

    def _fails_affinity(self, nodes: View) -> Mask:
        """Return the mask of the nodes that fail the pod's required affinity."""
        unlabelled, unaccompanied = nodes.nothing(), nodes.nothing()
        anywhere: Ints | int = 0
        for tally in self._sought:
            assert tally.among is not None
            unlabelled |= ~nodes.of(tally.among)
            unaccompanied |= ~nodes.any(tally)
            anywhere += int(tally.totals().sum()) + (nodes.change(tally) if nodes.hypothetical else 0)
        # A pod that matches its own terms may go to any domain while no pod matches, or the first replica could never
        # be placed.
        return unlabelled | (unaccompanied & (anywhere > 0) if self._seeks_itself else unaccompanied)

    def pre_score(self, pod: Template, nodes: View) -> Status | None:
        return SKIP if self._ignores_others or not self._weighed else None

    def score(self, pod: Template, nodes: View) -> Ints:
        total = None
        for tally, weight in self._weighed:
            if tally.log:
                total = nodes.count(tally) * weight if total is None else total + nodes.count(tally) * weight
        if total is None:
            return _ZERO
        least, most = total.item(total.argmin()), total.item(total.argmax())
        return _ZERO if least == most else (_HUNDRED * ((total - least) / float(most - least))).astype(np.int64)


_ZERO, _HUNDRED = np.array(0), np.array(float(MAX_SCORE))
_BUT_DELETIONS = InterPodAffinity.events & ~Event.POD_DELETED
_AFFINITY_UNMET = unresolvable(InterPodAffinity.affinity_reason)
_AVOIDED = unschedulable(InterPodAffinity.anti_affinity_reason)
_AVOIDING = unschedulable(InterPodAffinity.existing_reason)
