"""Cached filter results and scores for one pod spec, and the window of nodes that a cycle takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from labctl.kube.objects.pods import Template
from labctl.scheduler.cache.table import NodeTable
from labctl.scheduler.cache.view import Sieve
from labctl.scheduler.cycle.enabled_plugins import Names, Stages, Weights
from labctl.scheduler.framework.interface import Ints, Mask, View

FEW_CHANGES = 16
CALL_IN_ROWS = 2000  # asking the plugins about one row takes about as long as asking about this many more
EVEN = np.array(0)  # the total where no score tells the nodes apart
_NO_MASK, _NO_ROWS = np.empty(0, np.bool_), np.empty(0, np.int64)


class CachedResults:
    """The local plugins for one pod spec, with their verdict and summed score for every node.

    Rows whose pods have changed are worked out again only when a cycle is about to use one of them. In a large
    cluster the sampling window has just moved past those rows, so many changes are caught up with at once.
    """

    def __init__(self, pod: Template, table: NodeTable, plugins: Mapping[str, Any], stages: Stages) -> None:
        self.plugins = {name: plugins[name] for name in stages.local}
        self._pod, self._table, self._stages = pod, table, stages
        self._read = -FEW_CHANGES - 1  # far behind, and with every row to do
        self._last_asked: int | None = None
        self.waiting = 1  # the pods of the spec that seem to come in a row from here on, this one among them
        self.passes, self.points, self.feasible = _NO_MASK, _NO_ROWS, _NO_ROWS

    def _begin(self) -> None:
        """The static plugins are asked now, and no more."""
        nodes, stages = Sieve(self._table), self._stages
        self._closed = refusing(self.plugins, stages.static_filters, self._pod, nodes)
        self._least = summed(self.plugins, stages.static_scores, self._pod, nodes)
        self.passes, self.points = nodes.nothing(), np.empty(nodes.size, np.int64)

    def pay_off(self, window: int) -> bool:
        """Asked once in each cycle. For a spec that seldom comes up, it is quicker to score just the window afresh."""
        last, self._last_asked = self._last_asked, len(self._table.changes)
        if last is None:
            return self.waiting > 1 and self._table.size <= window + CALL_IN_ROWS
        return self._last_asked - last <= window // 2

    def follow(self) -> None:
        """Update the cached results now if many changes have accumulated."""
        if len(self._table.changes) - self._read > FEW_CHANGES:
            self.catch_up()

    def changed_within(self, start: int, length: int) -> bool:
        size = self._table.size
        for row in self._table.changed_rows[self._read :]:  # noqa: SIM110 (twice as quick as any())
            if (row - start) % size <= length:
                return True
        return False

    def catch_up(self) -> None:
        table, first = self._table, self._read < 0
        if first:
            self._begin()
        if first or len(table.changes) - self._read > table.size // 2:
            nodes = Sieve(table)
        else:
            nodes = Sieve(table, np.frombuffer(table.changed_rows[self._read :], np.int64))
        passes, self.points[nodes.index] = self._work_out(nodes)
        self._read = len(table.changes)  # only now, since a user's plugin may have failed
        if passes.tobytes() != self.passes[nodes.index].tobytes():
            self.passes[nodes.index] = passes
            self.feasible = self.passes.nonzero()[0]

    def _work_out(self, nodes: View) -> tuple[Mask, Ints]:
        """A score counts only where the node passes."""
        plugins, stages, pod = self.plugins, self._stages, self._pod
        passes = ~refusing(plugins, stages.local_filters, pod, nodes, nodes.of(self._closed))
        scores = stages.local_scores if np.count_nonzero(passes) else ()
        return passes, summed(plugins, scores, pod, nodes, nodes.of(self._least))


def refusing(plugins: Mapping[str, Any], names: Names, pod: Template, nodes: View, also: Mask | None = None) -> Mask:
    """The nodes that any of these filters refuses. It may be a plugin's own array, so do not change it."""
    for name in names:
        for mask, _ in plugins[name].filter(pod, nodes):
            also = mask if also is None else also | mask
    return nodes.nothing() if also is None else also


def summed(plugins: Mapping[str, Any], weights: Weights, pod: Template, nodes: View, total: Ints = EVEN) -> Ints:
    """`total` plus the weighted scores, but for those that are one number for all nodes and so decide nothing.

    It may be a plugin's own array, so do not change it.
    """
    for name, weight in weights:
        if (scores := plugins[name].score(pod, nodes)).ndim:
            if weight is not None:
                scores = scores * weight
            total = scores if total is EVEN else total + scores
    return total


def window(feasible: Ints, start: int, wanted: int, nodes: int) -> tuple[Ints, int]:
    """The first `wanted` feasible rows from `start` on, going round, and how many nodes were passed to find them.

    As upstream does, the search goes on until it meets one feasible node too many.
    """
    if len(feasible) <= wanted:
        return feasible, nodes
    first = start if len(feasible) == nodes else int(feasible.searchsorted(start))
    end = first + wanted
    if end < len(feasible):
        return feasible[first:end], (feasible.item(end) - start) % nodes
    end -= len(feasible)
    return np.concatenate((feasible[first:], feasible[:end])), (feasible.item(end) - start) % nodes
