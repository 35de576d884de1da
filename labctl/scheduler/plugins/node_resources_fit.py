"""NodeResourcesFit rejects nodes with too little free capacity for the pod, and scores nodes by their utilisation."""

from functools import cache
from heapq import nlargest
from itertools import pairwise

import numpy as np

from labctl.common.errors import NotModelled
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.quantity import written
from labctl.kube.objects.resources import Totals, in_milli, in_units
from labctl.scheduler.cache.running_totals import Tally
from labctl.scheduler.cache.table import NodeTable
from labctl.scheduler.cache.view import squeezed
from labctl.scheduler.framework.causes import Cause, Causes, grouped_rows, named, references
from labctl.scheduler.framework.interface import (
    MAX_SCORE,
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
from labctl.scheduler.plugins.dynamic_resources import backed_resources

NATIVE = ("cpu", "memory", "ephemeral-storage")
_NO_NATIVE = dict.fromkeys(NATIVE, 0)
HOLDERS = 2  # how many of a node's largest pods a cause names

# Constants are kept as arrays, since NumPy takes as long to convert a Python number as to compute with it.
_ZERO, _HUNDRED = np.array(0), np.array(MAX_SCORE)


class Resource:
    """The allocatable and free amounts of one resource on all nodes."""

    def __init__(self, table: NodeTable, name: str) -> None:
        def asked(pod: Template) -> int:
            return -1 if name == "pods" else -pod.demand.requests.get(name, 0)

        def scored(pod: Template) -> int:
            return -pod.demand.for_fit_once_bound.get(name, 0)

        self.allocatable, log = table.allocatable(name), table.log_of_requests(name)
        self.divisor = np.maximum(self.allocatable, 1)
        self.free = Tally(table, log, asked, initial=self.allocatable)
        self.free_for_scoring = Tally(table, log, scored, initial=self.allocatable)
        # A request above this exceeds some node's whole allocatable amount. The pod count never counts as oversized.
        self.smallest = 1 if name == "pods" else int(self.allocatable.min(initial=2**62))


def resource_of(table: NodeTable, name: str) -> Resource:
    return table.cached((Resource, name), lambda: Resource(table, name))


def scored_resources(given: list[Object], asked: Totals, pod: Template, handle: Handle) -> list[tuple[str, int]]:
    """Return the names and weights of the resources to score. One that is not in NATIVE counts only if requested."""
    scored = [(each["name"], each["weight"]) for each in given if each["name"] in NATIVE or asked.get(each["name"])]
    for name, _ in scored:
        if name not in NATIVE and name in backed_resources(pod, handle):
            raise NotModelled(f"scoring by the extended resource {name}, which a DeviceClass backs")
    return scored


def _scoring(table: NodeTable, scored: list[tuple[str, int]]) -> tuple[list[tuple[str, Resource, int]], Ints]:
    """Return the scored resources, and for each node the total weight of the resources that it has."""
    total = np.zeros(table.size, np.int64)
    for name, weight in scored:
        total += (table.allocatable(name) > 0) * weight
    return [(name, resource_of(table, name), weight) for name, weight in scored], squeezed(np.maximum(total, 1))


def _must_fit(asked: Totals, handle: Handle) -> Totals:
    """Return the requests that the filter checks, leaving out the resources that the plugin's args ignore."""
    checked = {name: amount for name, amount in (_NO_NATIVE | asked).items() if amount}
    if not handle.release.fit_ignores_unrequested and (checked or asked.keys() - NATIVE):
        checked = _NO_NATIVE | asked
    for name in asked.keys() - NATIVE:
        if _ignored(name, handle.args):
            checked.pop(name, None)
    return checked


def _ignored(resource: str, args: Object) -> bool:
    if "/" not in resource or "kubernetes.io/" in resource:
        return False
    group = resource.partition("/")[0]
    return resource in args.get("ignoredResources", ()) or group in args.get("ignoredResourceGroups", ())


def _describe_free(table: NodeTable, resource: str, left: int, whole: int) -> str:
    if not whole:
        return "the node has none" if table.allocatable(resource).any() else "no node has any"
    if resource == "pods":
        return f"the node has {whole - left} pods, and its limit is {whole}"
    if left < 0:
        return f"{written(resource, whole - left)} of {written(resource, whole)} already requested"
    return f"{written(resource, left)} of {written(resource, whole)} not yet requested"


def _largest(table: NodeTable, resource: str, row: int) -> tuple[str, tuple[str, ...]]:
    """Return a description of the pods that request the most of a resource on a node, and references to them."""
    known: dict[int, tuple[str, tuple[str, ...]]] = table.cached(("largest", resource, len(table.changes)), dict)
    if row not in known:
        asked = {pod.key: pod.template.demand.requests.get(resource, 0) for pod in table.pods[row].values()}
        pods = [table.pods[row][key] for key in nlargest(HOLDERS, asked, asked.__getitem__) if asked[key]]
        words = ", ".join(f"{named([pod])} has {written(resource, asked[pod.key])}" for pod in pods)
        known[row] = f"; {words}" * bool(pods), references(pods)
    return known[row]


def _origin(pod: Template, resource: str) -> str:
    """Return a note on what contributes to a request besides the ordinary containers, or an empty string."""
    overhead = in_units(in_milli(pod.spec.overhead)).get(resource, 0)
    parts = [f"with {written(resource, overhead)} of overhead"] * bool(overhead)
    for each in pod.spec.init_containers:
        if amount := in_units(in_milli(each.resources.requests)).get(resource):
            if each.is_sidecar:
                parts.append(f"with {written(resource, amount)} for the sidecar {each.name}")
            elif amount + overhead == pod.demand.requests[resource]:
                parts.append(f"by the init container {each.name}")
    return f" ({', '.join(parts)})" if parts else ""


@cache
def _curve(shape: tuple[tuple[int, int], ...]) -> Ints:
    """Return RequestedToCapacityRatio's score for each utilisation from 0 to 100, rounding towards zero as Go does."""
    points = [(utilization, score * 10) for utilization, score in shape]

    def at(percent: int) -> int:
        for (left, low), (right, high) in pairwise(points):
            if left < percent <= right:
                return low + int((high - low) * (percent - left) / (right - left))
        return points[0][1] if percent <= points[0][0] else points[-1][1]

    return np.array([at(percent) for percent in range(101)])


class NodeResourcesFit(Plugin, PreFilter, Filter, PreScore, Score):
    reason = "Insufficient {resource}"
    pods_reason = "Too many pods"
    events = Event.NODE_ADDED | Event.NODE_ALLOCATABLE | Event.POD_DELETED
    local = True

    def __init__(self, pod: Template, handle: Handle) -> None:
        table, strategy = handle.nodes, handle.args["scoringStrategy"]
        self._asked = {"pods": 1} | _must_fit(pod.demand.requests, handle)
        names = tuple(self._asked)
        checked = table.cached((type(self), names), lambda: self._checked(table, names))
        self._needs, self._too_small = [], []
        # On a node that has none of such a resource, DynamicResources looks for devices instead.
        self._backed, self._needs_if_offered = backed_resources(pod, handle), []
        for (resource, lack), (name, amount) in zip(checked, self._asked.items(), strict=True):
            if name in self._backed:
                self._needs_if_offered.append((resource, amount, lack))
                continue
            self._needs.append((resource.free, np.array(amount), lack))
            if amount > resource.smallest and handle.release.oversize_is_unresolvable:
                self._too_small.append(resource.allocatable < amount)
        asked = pod.demand.for_fit
        scored = scored_resources(strategy["resources"], asked, pod, handle)
        resources, self._weights = table.cached((_scoring, *scored), lambda: _scoring(table, scored))
        self._scored = [(resource, np.array(asked.get(name, 0)), weight) for name, resource, weight in resources]
        self._by_use = strategy["type"] != "LeastAllocated"
        self._curve = None
        if strategy["type"] == "RequestedToCapacityRatio":
            shape = strategy["requestedToCapacityRatio"]["shape"]
            self._curve = _curve(tuple((point["utilization"], point["score"]) for point in shape))

    @property
    def required(self) -> Totals:
        """The amounts that must be free on any node that passes the filter."""
        return {name: amount for name, amount in self._asked.items() if name not in self._backed}

    def _checked(self, table: NodeTable, names: tuple[str, ...]) -> list[tuple[Resource, Status]]:
        lacks = {name: self.reason.format(resource=name) for name in names} | {"pods": self.pods_reason}
        return [(resource_of(table, name), unschedulable(reason)) for name, reason in lacks.items()]

    def pre_filter(self, pod: Template, nodes: View) -> None:
        """Do nothing. kube-scheduler adds up the pod's requests here, but the template already has the totals."""

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        refusals = [(nodes.count(free) < amount, status) for free, amount, status in self._needs]
        for too_small in self._too_small:
            refusals.append((nodes.of(too_small), unresolvable()))
        for resource, wanted, status in self._needs_if_offered:
            whole = nodes.of(resource.allocatable)
            refusals.append(((whole > 0) & (nodes.count(resource.free) < wanted), status))
            refusals.append(((whole > 0) & (whole < wanted), unresolvable()))
        return refusals

    def causes(self, pod: Template, nodes: View) -> Causes:
        """Yield each resource that a node is short of.

        If the empty node would be large enough, name its largest pods.
        """
        table = nodes.table
        for resource, wanted in self._asked.items():
            free, allocatable = nodes.count(resource_of(table, resource).free), nodes.allocatable(resource)
            rule = f"{resource}: {written(resource, wanted)} wanted{_origin(pod, resource)}"
            own_row = np.where((allocatable >= wanted) & (resource != "pods"), nodes.rows, -1)
            short = (free < wanted) & ((allocatable > 0) | (resource not in self._backed))
            for (left, whole, row), rows in grouped_rows(nodes, short, free, allocatable, own_row):
                holders, objects = _largest(table, resource, row) if row >= 0 else ("", ())
                facts = {"resource": resource, "wanted": wanted, "free": left, "allocatable": whole}
                yield (
                    rows,
                    Cause("resource", rule, _describe_free(table, resource, left, whole) + holders, objects, facts),
                )

    def pre_score(self, pod: Template, nodes: View) -> None:
        """Do nothing. kube-scheduler computes the requests to score here, but `__init__` has already done so."""

    def score(self, pod: Template, nodes: View) -> Ints:
        if self._curve is not None:
            return self._along_curve(self._curve, nodes)
        total: Ints = _ZERO
        for resource, asked, weight in self._scored:
            percent = self._percent(resource, asked, nodes)
            if weight != 1:
                percent *= weight
            total = percent if total is _ZERO else total + percent
        return total // nodes.of(self._weights)

    def _percent(self, resource: Resource, asked: Ints, nodes: View) -> Ints:
        """Return the percentage of the resource that would be free (LeastAllocated) or in use (other strategies)."""
        amount: Ints = np.maximum(nodes.count(resource.free_for_scoring) - asked, _ZERO)
        if self._by_use:
            amount = resource.allocatable[nodes.index] - amount
        percent: Ints = amount * _HUNDRED // resource.divisor[nodes.index]
        return percent

    def _along_curve(self, curve: Ints, nodes: View) -> Ints:
        """Score by RequestedToCapacityRatio, which ignores resources that score 0 and rounds to the nearest integer."""
        total, weights = np.zeros(nodes.size, np.int64), np.zeros(nodes.size, np.int64)
        for resource, asked, weight in self._scored:
            score = curve[self._percent(resource, asked, nodes)] * (nodes.of(resource.allocatable) > 0)
            total += score * weight
            weights += (score > 0) * weight
        return (total / np.maximum(weights, 1) + 0.5).astype(np.int64)
