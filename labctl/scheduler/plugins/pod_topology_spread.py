"""Keeps the numbers of like pods close to each other across zones, nodes or other domains."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from labctl.kube.fields import convert
from labctl.kube.objects import HOSTNAME, ZONE, SpreadConstraint
from labctl.kube.selectors import Selector, equal_to, flatten, matches
from labctl.scheduler.framework import (
    MAX_SCORE,
    SKIP,
    Event,
    Handle,
    Ints,
    Mask,
    Status,
    Template,
    View,
    unresolvable,
    unschedulable,
)
from labctl.scheduler.plugins.node_affinity import wanted_nodes
from labctl.scheduler.plugins.taint_toleration import untolerated
from labctl.scheduler.tally import Tally

SYSTEM_DEFAULTS = (SpreadConstraint(3, HOSTNAME, "ScheduleAnyway"), SpreadConstraint(5, ZONE, "ScheduleAnyway"))

Constraints = list[tuple[SpreadConstraint, Selector | None]]


class Rule:
    """One constraint of one pod, with the count of matching pods in each domain."""

    def __init__(
        self, constraint: SpreadConstraint, selector: Selector | None, labelled: Mask, pod: Template, handle: Handle
    ) -> None:
        table = handle.nodes
        self.constraint, self.label = constraint, table.label(constraint.topology_key)
        self.everywhere = np.count_nonzero(self.label.present) == table.size
        self.by_node = constraint.topology_key == HOSTNAME and constraint.when_unsatisfiable == "ScheduleAnyway"
        self.leeway = constraint.max_skew - matches(selector, pod.labels)
        among = self.label.present
        if not self.by_node:
            among = among & labelled
            if constraint.node_affinity_policy == "Honor" and (wanted := wanted_nodes(table, pod.spec)) is not None:
                among &= wanted
            if constraint.node_taints_policy == "Honor":
                among &= ~untolerated(table, pod.spec.tolerations).barred
        place = (constraint.topology_key, among.tobytes())
        self.domains = table.cached(("domains", *place), lambda: np.bincount(self.label.codes[among]).nonzero()[0])

        def tally(weigh: partial[bool]) -> Tally:
            return Tally(table, table.log_for(selector), weigh, None if self.by_node else self.label, among)

        counted = None if selector == () and handle.release.empty_spread_selector_counts_nothing else selector
        key = (pod.namespace, selector, self.by_node, *place)
        self.pods = table.cached(("spread", *key), lambda: tally(partial(_living, pod.namespace, counted)))
        # When it only supposes that a pod comes or goes, upstream counts it even if it is terminating.
        self.supposed = lambda: table.cached(
            ("supposed", *key), lambda: tally(partial(_alike, pod.namespace, selector))
        )

    def too_uneven(self, nodes: View) -> Mask:
        totals, codes = self.pods.totals(), self.label.codes[nodes.index]
        counts = totals[self.domains]
        enough_domains = len(counts) >= (self.constraint.min_domains or 1)
        if not nodes.hypothetical:
            fewest = counts[counts.argmin()] if enough_domains else 0
            return (totals > fewest + self.leeway).take(codes)
        own = totals[codes] + nodes.change(self.supposed())
        if not enough_domains:
            return own > self.leeway
        # The emptiest of the other domains is the emptiest of all, unless that is the node's own.
        lowest, next_lowest = np.sort(np.append(counts, 2**31))[:2]
        others = np.where(codes == self.domains[counts.argmin()], next_lowest, lowest)
        return own - np.where(np.isin(codes, self.domains), np.minimum(own, others), others) > self.leeway


def _alike(namespace: str, selector: Selector | None, other: Template) -> bool:
    return other.namespace == namespace and matches(selector, other.labels)


def _living(namespace: str, selector: Selector | None, other: Template) -> bool:
    return not other.terminating and _alike(namespace, selector, other)


def _own_constraints(pod: Template) -> Constraints:
    result: Constraints = []
    for constraint in pod.spec.topology_spread_constraints:
        selector = flatten(constraint.label_selector)
        if selector is not None:
            selector += equal_to({key: pod.labels[key] for key in constraint.match_label_keys if key in pod.labels})
        result.append((constraint, selector))
    return result


def _default_constraints(pod: Template, handle: Handle) -> Constraints:
    """They apply only to a pod that a Service or a controller selects."""
    if not (selector := handle.cluster.peers_selector(pod)):
        return []
    if handle.args["defaultingType"] == "System":
        return [(constraint, selector) for constraint in SYSTEM_DEFAULTS]
    given = convert(handle.args.get("defaultConstraints", []), list[SpreadConstraint], "defaultConstraints")
    if not handle.release.spread_options:
        given = [SpreadConstraint(each.max_skew, each.topology_key, each.when_unsatisfiable) for each in given]
    return [(constraint, selector) for constraint in given]


class PodTopologySpread:
    reason = "node(s) didn't match pod topology spread constraints"
    label_reason = f"{reason} (missing required label)"
    events = ~(Event.NODE_ALLOCATABLE | Event.STORAGE)

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._skips = handle.release.spread_skips_unconstrained
        self._hard: list[Rule] = []
        self._soft: list[Rule] = []
        self._scorable: Mask | None = None  # None if all nodes are
        own = _own_constraints(pod)
        constraints = own or _default_constraints(pod, handle)
        # The system's defaults also serve clusters without zones. Otherwise a node needs all the labels to count.
        needs_all_labels = own or handle.args["defaultingType"] != "System"
        for action, rules in (("DoNotSchedule", self._hard), ("ScheduleAnyway", self._soft)) if constraints else ():
            chosen = [each for each in constraints if each[0].when_unsatisfiable == action]
            labelled = np.ones(handle.nodes.size, np.bool_)
            for constraint, _ in chosen if needs_all_labels else ():
                labelled &= handle.nodes.label(constraint.topology_key).present
            rules += [Rule(constraint, selector, labelled, pod, handle) for constraint, selector in chosen]
            if rules is self._soft and np.count_nonzero(labelled) < len(labelled):
                self._scorable = labelled

    def pre_filter(self, pod: Template, nodes: View) -> Status | None:
        return None if self._hard else SKIP

    def filter(self, pod: Template, nodes: View) -> Iterator[tuple[Mask, Status]]:
        """A node is refused for the first constraint that it fails."""
        earlier: Mask | None = None
        for rule in self._hard:
            found = [] if rule.everywhere else [(~nodes.of(rule.label.present), _UNLABELLED)]
            for mask, status in (*found, (rule.too_uneven(nodes), _UNEVEN)):
                yield (mask if earlier is None else mask & ~earlier), status
                earlier = mask if earlier is None else earlier | mask

    def pre_score(self, pod: Template, nodes: View) -> Status | None:
        return SKIP if self._skips and not self._soft else None

    def score(self, pod: Template, nodes: View) -> Ints:
        if self._scorable is None:
            return self._score(nodes)
        scores, scorable = np.zeros(nodes.size, np.int64), nodes.of(self._scorable)
        if np.count_nonzero(scorable):
            scores[scorable] = self._score(View(nodes.table, nodes.rows[scorable]))
        return scores

    def _score(self, nodes: View) -> Ints:
        crowding = np.zeros(nodes.size)
        for rule in self._soft:
            domains = nodes.size if rule.by_node else np.count_nonzero(np.bincount(nodes.of(rule.label.codes)))
            part = nodes.count(rule.pods) * math.log(domains + 2) + float(rule.constraint.max_skew - 1)
            crowding += part if rule.everywhere else part * nodes.of(rule.label.present)
        rounded = (crowding + 0.5).astype(np.int64)
        least, most = rounded.item(rounded.argmin()), rounded.item(rounded.argmax())
        return (most + least - rounded) * MAX_SCORE // most if most else rounded + MAX_SCORE


_UNEVEN = unschedulable(PodTopologySpread.reason)
_UNLABELLED = unresolvable(PodTopologySpread.label_reason)
