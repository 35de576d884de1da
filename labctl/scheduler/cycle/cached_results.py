"""Cached filter results and scores for one pod spec, and the window of nodes that a cycle takes."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from labctl.kube.objects.pods import Template
from labctl.scheduler.cache.table import Table
from labctl.scheduler.cache.view import Sieve
from labctl.scheduler.framework.interface import Ints, Mask, Status, View

FilterCall = Callable[[Template, View], Iterable[tuple[Mask, Status]]]
ScoreCall = Callable[[Template, View], Ints]

FEW_CHANGES = 16
_NO_MASK, _NO_ROWS = np.empty(0, np.bool_), np.empty(0, np.int64)


class CachedResults:
    """The local plugins for one pod spec, with their verdict and summed score for every node.

    Rows whose pods have changed are worked out again only when a cycle is about to use one of them. In a large
    cluster the sampling window has just moved past those rows, so many changes are caught up with at once.
    """

    def __init__(
        self,
        pod: Template,
        table: Table,
        plugins: dict[str, Any],
        filters: list[tuple[str, FilterCall]],
        scores: dict[str, tuple[ScoreCall, int]],
    ) -> None:
        """`filters` and `scores` are the pipeline's, of which it takes those that it can remember."""
        self.plugins = plugins
        self.filters = {name: call for name, call in filters if name in plugins}
        self.scores = {name: each for name, each in scores.items() if name in plugins and not plugins[name].relative}
        self._pod, self._table = pod, table
        self._read = -FEW_CHANGES - 1  # far behind, and with every row to do
        self._last_asked: int | None = None
        self.passes, self.points, self.feasible = _NO_MASK, _NO_ROWS, _NO_ROWS

    def _begin(self) -> None:
        """The static plugins are asked now, and no more."""
        nodes, static = Sieve(self._table), {name for name, plugin in self.plugins.items() if plugin.static}
        self._filters = [call for name, call in self.filters.items() if name not in static]
        self._scores = [each for name, each in self.scores.items() if name not in static]
        self._open = passing([call for name, call in self.filters.items() if name in static], self._pod, nodes)
        scores = [each for name, each in self.scores.items() if name in static]
        self._least = summed(scores, self._pod, nodes, np.zeros(nodes.size, np.int64))
        self.passes, self.points = nodes.nothing(), np.empty(nodes.size, np.int64)

    def pay_off(self, window: int) -> bool:
        """Asked once in each cycle. For a spec that seldom comes up, it is quicker to score just the window afresh."""
        last, self._last_asked = self._last_asked, len(self._table.changes)
        return last is not None and self._last_asked - last <= window // 2

    def far_behind(self) -> bool:
        return len(self._table.changes) - self._read > FEW_CHANGES

    def changed_within(self, start: int, length: int) -> bool:
        size = self._table.size
        for row in self._table.changed_rows[self._read :]:  # noqa: SIM110 (twice as quick as any())
            if (row - start) % size <= length:
                return True
        return False

    def catch_up(self) -> None:
        table = self._table
        if self._read < 0:
            self._begin()
        if self._read < 0 or len(table.changes) - self._read > table.size // 2:
            nodes, least = Sieve(table), self._least.copy()
        else:
            nodes = Sieve(table, np.frombuffer(table.changed_rows[self._read :], np.int64))
            least = nodes.of(self._least)
        self.points[nodes.index] = summed(self._scores, self._pod, nodes, least)
        passes = passing(self._filters, self._pod, nodes) & nodes.of(self._open)
        self._read = len(table.changes)  # only now, since a user's plugin may have failed
        if passes.tobytes() != self.passes[nodes.index].tobytes():
            self.passes[nodes.index] = passes
            self.feasible = self.passes.nonzero()[0]


def passing(filters: Iterable[FilterCall], pod: Template, nodes: View) -> Mask:
    refused = nodes.nothing()
    for call in filters:
        for mask, _ in call(pod, nodes):
            refused |= mask
    return ~refused


def summed(scores: Iterable[tuple[ScoreCall, int]], pod: Template, nodes: View, total: Ints) -> Ints:
    """Adds to `total` in place."""
    for call, weight in scores:
        total += call(pod, nodes) if weight == 1 else call(pod, nodes) * weight
    return total


def window(feasible: Ints, start: int, wanted: int, nodes: int) -> tuple[Ints, int]:
    """The first `wanted` feasible rows from `start` on, going round, and how many nodes were passed to find them.

    As upstream does, the search goes on until it meets one feasible node too many.
    """
    if len(feasible) <= wanted:
        return feasible, nodes
    first = int(feasible.searchsorted(start))
    end = first + wanted
    if end < len(feasible):
        return feasible[first:end], (feasible.item(end) - start) % nodes
    end -= len(feasible)
    return np.concatenate((feasible[first:], feasible[:end])), (feasible.item(end) - start) % nodes
