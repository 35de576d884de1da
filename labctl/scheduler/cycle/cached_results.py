"""Caches the filter results and scores for one pod spec, and picks the window of nodes that a cycle samples."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from labctl.kube.objects.pods import Template
from labctl.scheduler.cache.table import NodeTable
from labctl.scheduler.cache.view import PassFailView
from labctl.scheduler.cycle.enabled_plugins import Names, Stages, Weights
from labctl.scheduler.framework.interface import Ints, Mask, View

FEW_CHANGES = 16  # with more unread pod changes than this, cached results are updated without delay
CALL_IN_ROWS = 2000  # the fixed cost of calling the plugins equals the cost of evaluating this many nodes
EVEN = np.array(0)  # the total score when every plugin gives all nodes the same score
_NO_MASK, _NO_ROWS = np.empty(0, np.bool_), np.empty(0, np.int64)


class CachedResults:
    """The filter result and summed score of every node for one pod spec, from the plugins marked `local`.

    A node whose pods have changed is evaluated again only when a cycle is about to use it. In a large cluster the
    sampling window has just moved past such nodes, so many of them are updated in one batch.
    """

    def __init__(self, pod: Template, table: NodeTable, plugins: Mapping[str, Any], stages: Stages) -> None:
        self.plugins = {name: plugins[name] for name in stages.local}
        self._pod, self._table, self._stages = pod, table, stages
        self._read = -FEW_CHANGES - 1  # the number of pod changes read. This start value forces a full update
        self._last_asked: int | None = None
        self.waiting = 1  # the number of queued pods with this spec, including the current pod
        self.passes, self.points, self.feasible = _NO_MASK, _NO_ROWS, _NO_ROWS

    def _begin(self) -> None:
        """Run the static plugins, whose results never change, and allocate the arrays."""
        nodes, stages = PassFailView(self._table), self._stages
        self._static_refusals = refusing(self.plugins, stages.static_filters, self._pod, nodes)
        self._static_scores = summed(self.plugins, stages.static_scores, self._pod, nodes)
        self.passes, self.points = nodes.nothing(), np.empty(nodes.size, np.int64)

    def is_worth_using(self, window: int) -> bool:
        """Whether using the cache is faster than evaluating the nodes from scratch. Call this once per cycle.

        It is slower for a spec that is rarely scheduled, since many nodes change between its pods.
        """
        last, self._last_asked = self._last_asked, len(self._table.changes)
        if last is None:
            return self.waiting > 1 and self._table.size <= window + CALL_IN_ROWS
        return self._last_asked - last <= window // 2

    def follow(self) -> None:
        """Update the cached results now if many changes have accumulated."""
        if len(self._table.changes) - self._read > FEW_CHANGES:
            self.catch_up()

    def changed_within(self, start: int, length: int) -> bool:
        """Whether a node with stale results lies in the `length` rows from `start`, wrapping around."""
        size = self._table.size
        for row in self._table.changed_rows[self._read :]:  # noqa: SIM110 (twice as fast as any())
            if (row - start) % size <= length:
                return True
        return False

    def catch_up(self) -> None:
        """Evaluate again all the nodes whose pods have changed."""
        table, first = self._table, self._read < 0
        if first:
            self._begin()
        if first or len(table.changes) - self._read > table.size // 2:
            nodes = PassFailView(table)
        else:
            nodes = PassFailView(table, np.frombuffer(table.changed_rows[self._read :], np.int64))
        passes, self.points[nodes.index] = self._evaluate(nodes)
        self._read = len(table.changes)  # set only now, since a user's plugin may have raised an error
        if passes.tobytes() != self.passes[nodes.index].tobytes():
            self.passes[nodes.index] = passes
            self.feasible = self.passes.nonzero()[0]

    def _evaluate(self, nodes: View) -> tuple[Mask, Ints]:
        """Return which nodes pass the local filters, and their scores. A score is valid only if the node passes."""
        plugins, stages, pod = self.plugins, self._stages, self._pod
        passes = ~refusing(plugins, stages.local_filters, pod, nodes, nodes.of(self._static_refusals))
        scores = stages.local_scores if np.count_nonzero(passes) else ()
        return passes, summed(plugins, scores, pod, nodes, nodes.of(self._static_scores))


def refusing(plugins: Mapping[str, Any], names: Names, pod: Template, nodes: View, also: Mask | None = None) -> Mask:
    """Return the mask of the nodes that any of these filters rejects, combined with `also`.

    The result may be a plugin's own array, so do not modify it.
    """
    for name in names:
        for mask, _ in plugins[name].filter(pod, nodes):
            also = mask if also is None else also | mask
    return nodes.nothing() if also is None else also


def summed(plugins: Mapping[str, Any], weights: Weights, pod: Template, nodes: View, total: Ints = EVEN) -> Ints:
    """Return `total` plus these plugins' weighted scores.

    A plugin that returns one scalar for all nodes is left out, since it cannot change the ranking. The result may be a
    plugin's own array, so do not modify it.
    """
    for name, weight in weights:
        if (scores := plugins[name].score(pod, nodes)).ndim:
            if weight is not None:
                scores = scores * weight
            total = scores if total is EVEN else total + scores
    return total


def window(feasible: Ints, start: int, wanted: int, nodes: int) -> tuple[Ints, int]:
    """Return the first `wanted` feasible rows from `start`, wrapping around, and the number of nodes evaluated.

    As in kube-scheduler, the search stops only when it finds one more feasible node than it wants.
    """
    if len(feasible) <= wanted:
        return feasible, nodes
    first = start if len(feasible) == nodes else int(feasible.searchsorted(start))
    end = first + wanted
    if end < len(feasible):
        return feasible[first:end], (feasible.item(end) - start) % nodes
    end -= len(feasible)
    return np.concatenate((feasible[first:], feasible[:end])), (feasible.item(end) - start) % nodes
