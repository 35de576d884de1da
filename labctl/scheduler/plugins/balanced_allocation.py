"""NodeResourcesBalancedAllocation prefers nodes whose resources would be used in equal proportions.

The score is 100 * (1 - the standard deviation of the used fractions). From 1.36, the score measures how much the pod
improves that balance, and 75 means no change.
"""

import numpy as np
from numpy.typing import NDArray

from labctl.scheduler.cache.table import NodeTable
from labctl.scheduler.cache.view import squeezed
from labctl.scheduler.framework.interface import (
    MAX_SCORE,
    SKIP,
    Handle,
    Ints,
    Plugin,
    PreScore,
    Score,
    Status,
    Template,
    View,
)
from labctl.scheduler.plugins.node_resources_fit import resource_of, scored_resources

Floats = NDArray[np.float64]

_ONE, _HUNDRED = np.array(1.0), np.array(float(MAX_SCORE))
_NOTHING, _NO_GAP = np.array(0), np.array(0.0)
_HALF = MAX_SCORE // 2


class _Mix:
    """The scored resources on all nodes, and which of them each node has. The arrays have a row for each resource."""

    def __init__(self, table: NodeTable, names: list[str]) -> None:
        self.resources = [resource_of(table, name) for name in names]
        self.capacities = [each.divisor.astype(np.float64) for each in self.resources]
        present = np.array([table.allocatable(name) > 0 for name in names], np.bool_).reshape(len(names), table.size)
        self.present, self.number = present, present.sum(axis=0)
        # On a node that has exactly two of the resources, 0.5 for the first and -0.5 for the second. Otherwise 0.
        self.halves = list(
            map(squeezed, np.where(present.cumsum(axis=0) == 1, 0.5, -0.5) * (present & (self.number == 2)))
        )


class NodeResourcesBalancedAllocation(Plugin, PreScore, Score):
    local = True

    def __init__(self, pod: Template, handle: Handle) -> None:
        table, asked = handle.nodes, pod.demand.for_balance
        names = [name for name, _ in scored_resources(handle.args["resources"], asked, pod, handle)]
        self._skipped = handle.release.balance_skips_best_effort and not any(map(asked.get, names))
        self._asked = [np.array(asked.get(name, 0)) for name in names]
        self._scores_change = handle.release.balance_scores_the_change
        self._mix = table.cached((_Mix, *names), lambda: _Mix(table, names))

    def pre_score(self, pod: Template, nodes: View) -> Status | None:
        return SKIP if self._skipped else None

    def score(self, pod: Template, nodes: View) -> Ints:
        if self._skipped:
            return np.zeros(nodes.size, np.int64)
        with_pod = self._balance(nodes, self._asked)
        if not self._scores_change:
            return with_pod
        return _HALF + (_HALF + with_pod - self._balance(nodes, [_NOTHING] * len(self._asked))) // 2

    def _balance(self, nodes: View, added: list[Ints]) -> Ints:
        # Kube-scheduler has one formula for two resources and another for more, and they can round differently.
        mix, fractions, gap = self._mix, [], _NO_GAP
        for resource, capacity, halves, asked in zip(mix.resources, mix.capacities, mix.halves, added, strict=True):
            taken = resource.allocatable[nodes.index] - nodes.count(resource.free) + asked
            fractions.append(fraction := np.minimum(taken / capacity[nodes.index], _ONE))
            half = fraction * nodes.of(halves)
            gap = half if gap is _NO_GAP else gap + half
        deviation = np.abs(gap)
        if len(fractions) > 2:
            deviation = np.where(nodes.of(self._mix.number) > 2, self._deviation(fractions, nodes), deviation)
        scores: Ints = ((_ONE - deviation) * _HUNDRED).astype(np.int64)
        return scores

    def _deviation(self, fractions: list[Floats], nodes: View) -> Floats:
        present, count = self._mix.present[:, nodes.index], np.maximum(nodes.of(self._mix.number), 1)
        mean = sum(fraction * has for fraction, has in zip(fractions, present, strict=True)) / count
        squares = sum((fraction - mean) ** 2 * has for fraction, has in zip(fractions, present, strict=True))
        deviation: Floats = np.sqrt(squares / count)
        return deviation
