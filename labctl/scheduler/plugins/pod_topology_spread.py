"""PodTopologySpread keeps matching pods evenly spread across zones, nodes or other topology domains."""

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from labctl.kube.objects.fields import convert
from labctl.kube.objects.selectors import Selector, anchors, equal_to, flatten, matches, written
from labctl.kube.objects.types import HOSTNAME, ZONE, PodSpec, SpreadConstraint
from labctl.scheduler.cache.running_totals import Tally
from labctl.scheduler.cache.table import Label, NodeTable
from labctl.scheduler.framework.causes import Cause, Causes, grouped_rows, having, listed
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
from labctl.scheduler.plugins.node_affinity import wanted_nodes
from labctl.scheduler.plugins.taint_toleration import untolerated

SYSTEM_DEFAULTS = (SpreadConstraint(3, HOSTNAME, "ScheduleAnyway"), SpreadConstraint(5, ZONE, "ScheduleAnyway"))
_HALF, _HUNDRED = np.array(0.5), np.array(MAX_SCORE)

Constraints = list[tuple[SpreadConstraint, Selector | None]]


class Domains:
    """The topology domains of a constraint: the values of its label on the `included` nodes."""

    def __init__(self, table: NodeTable, key: str, by_node: bool, included: Mask) -> None:
        self.label = _missing_as_empty(table.label(key))
        self.everywhere = np.count_nonzero(self.label.present) == table.size
        self.by_node = by_node
        self.among = self.label.present if by_node else included
        self.codes = np.bincount(self.label.codes[self.among]).nonzero()[0]


class Rule:
    """One topology spread constraint of one pod, with the number of matching pods in each domain."""

    def __init__(
        self, constraint: SpreadConstraint, selector: Selector | None, domains: Domains, pod: Template, handle: Handle
    ) -> None:
        self.constraint, self.selector = constraint, selector
        self._pod, self._table, self._where = pod, handle.nodes, domains
        self.label, self.everywhere, self.by_node = domains.label, domains.everywhere, domains.by_node
        self._domains = domains.codes
        counts_nothing = selector == () and handle.release.empty_spread_selector_counts_nothing
        self.pods = self._tally(None if counts_nothing else selector, terminating_too=False)

    @cached_property
    def _leeway(self) -> int:
        """How many more pods than the emptiest domain a domain may have, and still accept this pod."""
        return self.constraint.max_skew - matches(self.selector, self._pod.labels)

    def _tally(self, selector: Selector | None, *, terminating_too: bool) -> Tally:
        table, namespace, where = self._table, self._pod.namespace, self._where

        def weigh(other: Template) -> bool:
            matching = other.namespace == namespace and matches(selector, other.labels)
            return matching and (terminating_too or not other.terminating)

        by = None if where.by_node else where.label
        return table.cached(
            (namespace, selector, terminating_too, where),
            lambda: Tally(table, table.log_for(selector, namespace), weigh, by, where.among),
        )

    def too_uneven(self, nodes: View) -> Mask:
        """Return the mask of the nodes on which the pod would exceed maxSkew."""
        totals, codes = self.pods.totals(), self.label.codes[nodes.index]
        counts = totals[self._domains]
        enough_domains = len(counts) >= (self.constraint.min_domains or 1)
        if not nodes.hypothetical:
            fewest = counts[counts.argmin()] if enough_domains else 0
            return (totals > fewest + self._leeway).take(codes)
        # For hypothetically added or removed pods, kube-scheduler checks only the selector, so terminating pods count.
        own = totals[codes] + nodes.change(self._tally(self.selector, terminating_too=True))
        if not enough_domains:
            return own > self._leeway
        # For each node, find the lowest count among the domains other than its own.
        lowest, next_lowest = np.sort(np.append(counts, 2**31))[:2]
        others = np.where(codes == self._domains[counts.argmin()], next_lowest, lowest)
        skew: Ints = own - np.where(np.isin(codes, self._domains), np.minimum(own, others), others)
        return skew > self._leeway

    def crowding(self, nodes: View) -> NDArray[np.float64]:
        """Return each node's raw score: the matching pods in its domain times log(number of domains + 2).

        kube-scheduler also adds maxSkew - 1 on each node that has the label. If all nodes have it, the caller adds
        that.
        """
        if self.by_node:
            part: NDArray[Any] = nodes.count(self.pods) * _weight(nodes.size)
        else:
            codes = self.label.codes[nodes.index]
            part = self.pods.totals()[codes] * _weight(np.count_nonzero(np.bincount(codes)))
        return part if self.everywhere else (part + (self.constraint.max_skew - 1)) * nodes.of(self.label.present)

    def causes(self, nodes: View) -> Causes:
        given, totals = self.constraint, self.pods.totals()
        key, values, present = given.topology_key, list(self.label.numbers), nodes.of(self.label.present)
        rule = f"spreading of pods with {written(self.selector)} by {key}, with maxSkew {given.max_skew}"
        facts = {"topologyKey": key, "selector": written(self.selector), "maxSkew": given.max_skew}
        yield nodes.rows[~present].tolist(), Cause("topologyLabel", rule, having(nodes, key, None), facts=facts)
        counts = {values[code]: totals.item(code) for code in self._domains.tolist() if code < len(values)}
        emptiest = sorted(counts, key=lambda domain: (counts[domain], domain))
        if len(counts) < (given.min_domains or 1):
            fewest, beside = 0, f"0 (minDomains is {given.min_domains or 1}, and the domain count is {len(counts)})"
        else:
            fewest = counts[emptiest[0]]
            beside = f"{fewest} in {listed([domain for domain in emptiest if counts[domain] == fewest])}"
        uneven, codes = self.too_uneven(nodes) & present, nodes.of(self.label.codes)
        for (code, count), rows in grouped_rows(nodes, uneven, codes, nodes.count(self.pods)):
            skew = count + given.max_skew - self._leeway - fewest
            domain = values[code] or "the empty value"
            found = f"{domain} has {count}, and the minimum is {beside}, so the skew would be {skew}"
            known = facts | {"domain": values[code], "pods": count, "fewest": fewest, "skew": skew}
            yield rows, Cause("skew", rule, found, facts=known)


@lru_cache(maxsize=1024)
def _weight(domains: int) -> NDArray[np.float64]:
    return np.array(math.log(domains + 2))


def _missing_as_empty(label: Label) -> Label:
    """Treat a missing label as an empty value, as kube-scheduler does.

    This matters only where the label is optional.
    """
    if "" not in label.numbers:
        return label
    return replace(label, codes=np.where(label.present, label.codes, label.numbers[""]))


def _labelled(table: NodeTable, keys: tuple[str, ...]) -> Mask:
    """Return the mask of the nodes that have all of these label keys."""
    result = table.remaining()
    for key in keys:
        result &= table.label(key).present
    return result


def _domains(constraint: SpreadConstraint, keys: tuple[str, ...], spec: PodSpec, table: NodeTable) -> Domains:
    """Return a constraint's domains, on the nodes that have all `keys` and pass its affinity and taint policies."""
    key = constraint.topology_key
    # A ScheduleAnyway constraint on the hostname counts each node's own pods, whatever the label's value.
    by_node = key == HOSTNAME and constraint.when_unsatisfiable == "ScheduleAnyway"
    affinity = constraint.node_affinity_policy == "Honor" and not by_node
    tolerations = spec.tolerations if constraint.node_taints_policy == "Honor" and not by_node else None

    def make() -> Domains:
        included = _labelled(table, keys)
        if affinity and (wanted := wanted_nodes(table, spec)) is not None:
            included &= wanted
        if tolerations is not None:
            included &= ~untolerated(table, tolerations).barred
        return Domains(table, key, by_node, included)

    wants = (*spec.node_selector.items(), spec.affinity.node_affinity.required) if affinity else None
    taints = None if tolerations is None else (tolerations, table.taints_version)
    return table.cached((Domains, key, by_node, keys, wants, taints, frozenset(table.lost)), make)


def _own_constraints(pod: Template) -> Constraints:
    result: Constraints = []
    for constraint in pod.spec.topology_spread_constraints:
        selector = flatten(constraint.label_selector)
        if selector is not None:
            selector += equal_to({key: pod.labels[key] for key in constraint.match_label_keys if key in pod.labels})
        result.append((constraint, selector))
    return result


def _default_constraints(pod: Template, handle: Handle) -> Constraints:
    """Return the profile's default constraints, which apply only if a Service or a controller selects the pod."""
    if not (selector := handle.cluster.peers_selector(pod)):
        return []
    if handle.args["defaultingType"] == "System":
        return [(constraint, selector) for constraint in SYSTEM_DEFAULTS]
    given = convert(handle.args.get("defaultConstraints", []), list[SpreadConstraint], "defaultConstraints")
    if not handle.release.spread_options:
        given = [SpreadConstraint(each.max_skew, each.topology_key, each.when_unsatisfiable) for each in given]
    return [(constraint, selector) for constraint in given]


def _rules(constraints: Constraints, action: str, pod: Template, handle: Handle) -> tuple[list[Rule], tuple[str, ...]]:
    """Return the rules whose whenUnsatisfiable is `action`, and the label keys that a node must have for them."""
    if not (chosen := [(each, selector) for each, selector in constraints if each.when_unsatisfiable == action]):
        return [], ()
    # The system default constraints require no labels, so that they also work on clusters without zones.
    strict = pod.spec.topology_spread_constraints or handle.args["defaultingType"] != "System"
    keys = tuple([each.topology_key for each, _ in chosen]) if strict else ()
    table, spec = handle.nodes, pod.spec
    return [Rule(each, selector, _domains(each, keys, spec, table), pod, handle) for each, selector in chosen], keys


class PodTopologySpread(Plugin, PreFilter, Filter, PreScore, Score):
    reason = "node(s) didn't match pod topology spread constraints"
    label_reason = f"{reason} (missing required label)"
    events = ~(Event.NODE_ALLOCATABLE | Event.NODE_ANNOTATION | Event.STORAGE)

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._skips = handle.release.spread_skips_unconstrained
        self._hard: list[Rule] = []
        self._soft: list[Rule] = []
        self._scorable: Mask | None = None  # the nodes that can be scored, or None for all
        if constraints := _own_constraints(pod) or _default_constraints(pod, handle):
            self._hard, _ = _rules(constraints, "DoNotSchedule", pod, handle)
            self._soft, keys = _rules(constraints, "ScheduleAnyway", pod, handle)
            if handle.nodes.lost or (keys and not all(rule.everywhere for rule in self._soft)):
                self._scorable = _labelled(handle.nodes, keys)
        self.awaited = [label for rule in self._hard for label in anchors(rule.selector)]
        self._base = sum([rule.constraint.max_skew - 1 for rule in self._soft if rule.everywhere])

    def pre_filter(self, pod: Template, nodes: View) -> Status | None:
        return None if self._hard else SKIP

    def filter(self, pod: Template, nodes: View) -> Iterator[tuple[Mask, Status]]:
        """Reject each node for the first DoNotSchedule constraint that it fails."""
        earlier: Mask | None = None
        for rule in self._hard:
            found = [] if rule.everywhere else [(~nodes.of(rule.label.present), _UNLABELLED)]
            for mask, status in (*found, (rule.too_uneven(nodes), _UNEVEN)):
                yield (mask if earlier is None else mask & ~earlier), status
                earlier = mask if earlier is None else earlier | mask

    def causes(self, pod: Template, nodes: View) -> Causes:
        for rule in self._hard:
            yield from rule.causes(nodes)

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
        crowding = None
        for rule in self._soft:
            if rule.pods.log or not rule.everywhere:
                crowding = rule.crowding(nodes) if crowding is None else crowding + rule.crowding(nodes)
        if crowding is None:
            return _HUNDRED
        rounded = (crowding + _HALF).astype(np.int64)
        least, most = rounded.item(rounded.argmin()), rounded.item(rounded.argmax())
        if least == most:
            return _HUNDRED
        most += self._base
        scores: Ints = (np.array(most + least) - rounded) * _HUNDRED // np.array(most)
        return scores


_UNEVEN = unschedulable(PodTopologySpread.reason)
_UNLABELLED = unresolvable(PodTopologySpread.label_reason)
