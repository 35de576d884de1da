"""Refuses nodes that lack room for the pod's requests, and scores the rest by how full they would be."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import numpy as np

from labctl.kube.kinds import Object
from labctl.kube.resources import Totals
from labctl.scheduler.framework import (
    MAX_SCORE,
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
from labctl.scheduler.table import Table
from labctl.scheduler.tally import Tally, requested

NATIVE = ("cpu", "memory", "ephemeral-storage")


def scored_resources(given: list[Object], asked: Totals) -> list[tuple[str, int]]:
    """Names and weights. Any but a native resource counts only for a pod that asks for it."""
    return [(each["name"], each["weight"]) for each in given if each["name"] in NATIVE or asked.get(each["name"])]


def divisor(table: Table, resource: str) -> Ints:
    """The allocatable amount, but 1 where there is none."""
    return table.cached(("divisor", resource), lambda: np.maximum(table.allocatable(resource), 1))


def _held(table: Table, resource: str) -> Tally:
    def weigh(pod: Template) -> int:
        return pod.demand.for_fit_once_bound.get(resource, 0)

    return table.cached(("held", resource), lambda: Tally(table, table.changes, weigh))


def _ignored(resource: str, args: Object) -> bool:
    extended = "/" in resource and "kubernetes.io/" not in resource
    group = resource.partition("/")[0]
    return extended and (resource in args.get("ignoredResources", ()) or group in args.get("ignoredResourceGroups", ()))


@cache
def _curve(shape: tuple[tuple[int, int], ...]) -> Ints:
    """RequestedToCapacityRatio's score at each utilisation from 0 to 100. Go's division rounds towards zero."""
    points = [(utilization, score * 10) for utilization, score in shape]

    def at(percent: int) -> int:
        for (left, low), (right, high) in pairwise(points):
            if left < percent <= right:
                return low + int((high - low) * (percent - left) / (right - left))
        return points[0][1] if percent <= points[0][0] else points[-1][1]

    return np.array([at(percent) for percent in range(101)])


class NodeResourcesFit:
    reason = "Insufficient {resource}"
    pods_reason = "Too many pods"
    events = Event.NODE_ADDED | Event.NODE_ALLOCATABLE | Event.POD_DELETED
    local = True

    def __init__(self, pod: Template, handle: Handle) -> None:
        table, asked = handle.nodes, pod.demand.requests
        checked = {name: asked[name] for name in (*NATIVE, *asked) if asked.get(name)}
        if not handle.release.fit_ignores_unrequested and (checked or asked.keys() - NATIVE):
            checked = dict.fromkeys(NATIVE, 0) | asked
        checked = {name: amount for name, amount in checked.items() if not _ignored(name, handle.args)}
        # For each resource: what is taken, the most that may be taken if the pod is to fit, and the refusal.
        self._limits = [(requested(table, "pods"), table.allocatable("pods") - 1, unschedulable(self.pods_reason))]
        self._limits += [
            (requested(table, name), table.allocatable(name) - amount, unschedulable(self.reason.format(resource=name)))
            for name, amount in checked.items()
        ]
        self._too_small = np.zeros(table.size, np.bool_)
        for _, most, _ in self._limits[1:] if handle.release.oversize_is_unresolvable else ():
            self._too_small |= most < 0

        strategy = handle.args["scoringStrategy"]
        scored = scored_resources(strategy["resources"], pod.demand.for_fit)
        self._scored = [
            (_held(table, name), pod.demand.for_fit.get(name, 0), table.allocatable(name), divisor(table, name), weight)
            for name, weight in scored
        ]
        self._weights = table.cached(("weights", *scored), lambda: _total_weights(table, scored))
        self._most_allocated = strategy["type"] == "MostAllocated"
        self._curve = None
        if strategy["type"] == "RequestedToCapacityRatio":
            self._curve = _curve(
                tuple((p["utilization"], p["score"]) for p in strategy["requestedToCapacityRatio"]["shape"])
            )

    def pre_filter(self, pod: Template, nodes: View) -> None:
        """Upstream adds up the requests here, which the template has done."""

    def filter(self, pod: Template, nodes: View) -> Iterator[tuple[Mask, Status]]:
        for taken, most, status in self._limits:
            yield nodes.count(taken) > most[nodes.index], status
        yield self._too_small[nodes.index], _NO_EVICTION_HELPS

    def pre_score(self, pod: Template, nodes: View) -> None:
        """Likewise."""

    def score(self, pod: Template, nodes: View) -> Ints:
        if self._curve is not None:
            return self._along_curve(self._curve, nodes)
        total = np.zeros(nodes.size, np.int64)
        for held, asked, allocatable, divide_by, weight in self._scored:
            room = allocatable[nodes.index]
            used = np.minimum(nodes.count(held) + asked, room)
            percent = (used if self._most_allocated else room - used) * MAX_SCORE // divide_by[nodes.index]
            total += percent if weight == 1 else percent * weight
        return total // self._weights[nodes.index]

    def _along_curve(self, curve: Ints, nodes: View) -> Ints:
        """Unlike the other strategies, this one leaves out resources that score 0, and rounds to the nearest."""
        total, weights = np.zeros(nodes.size, np.int64), np.zeros(nodes.size, np.int64)
        for held, asked, allocatable, divide_by, weight in self._scored:
            room = allocatable[nodes.index]
            score = curve[np.minimum(nodes.count(held) + asked, room) * 100 // divide_by[nodes.index]] * (room > 0)
            total += score * weight
            weights += (score > 0) * weight
        return (total / np.maximum(weights, 1) + 0.5).astype(np.int64)


_NO_EVICTION_HELPS = unresolvable()


def _total_weights(table: Table, scored: list[tuple[str, int]]) -> Ints:
    """Of the resources that each node has."""
    total = np.zeros(table.size, np.int64)
    for name, weight in scored:
        total += (table.allocatable(name) > 0) * weight
    return np.maximum(total, 1)
