"""The sets of nodes that plugins are given: either as they are, or as they would be with pods added or removed."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Template
from labctl.scheduler.cache.running_totals import Tally, requested
from labctl.scheduler.cache.table import Ints, Mask, NodeTable

Cell = TypeVar("Cell", bound=np.generic)

_ALL = slice(None)


def squeezed(column: NDArray[Cell]) -> NDArray[Cell]:
    """Reduce a per-node array to a scalar if all its values are equal, which makes arithmetic with it faster."""
    return column[:1].reshape(()) if len(column) and (column == column[0]).all() else column


class View:
    """Some or all nodes of a node table.

    Methods return one value for each node in the view, always in the same order.
    """

    __slots__ = ("index", "size", "table")
    hypothetical = False  # whether pods have been added or removed for a trial, as in WhatIf
    needs_reasons = True  # whether the caller will read the reasons that a filter gives

    def __init__(self, table: NodeTable, rows: Ints | None = None) -> None:
        self.table = table
        self.index: Ints | slice = _ALL if rows is None else rows  # selects this view's nodes from an array
        self.size = table.size if rows is None else len(rows)

    def __len__(self) -> int:
        return self.size

    @property
    def rows(self) -> Ints:
        return np.arange(self.size) if isinstance(self.index, slice) else self.index

    @property
    def names(self) -> list[str]:
        return [self.table.names[row] for row in self.rows.tolist()]

    def of(self, column: NDArray[Cell]) -> NDArray[Cell]:
        """Select this view's nodes from an array over all nodes. A scalar from `squeezed` is returned unchanged."""
        return column[self.index] if column.ndim else column

    def each(self, function: Callable[[Node], Any]) -> NDArray[Any]:
        """Return the result of calling the function on each node."""
        return np.array([function(self.table.nodes[row]) for row in self.rows.tolist()])

    def label(self, key: str) -> NDArray[np.object_]:
        """Return each node's value for the label, or None for a node that lacks it."""
        label = self.table.label(key)
        return np.array([*label.numbers, None], np.object_)[label.codes[self.index]]

    def allocatable(self, resource: str) -> Ints:
        """Return each node's allocatable amount. CPU is in millicores, and other resources in whole units."""
        return self.table.allocatable(resource)[self.index]

    def requested(self, resource: str) -> Ints:
        """Return the amount that each node's pods request. For the resource `pods`, count `pods()` instead."""
        return self.count(requested(self.table, resource))

    def pods(self) -> list[list[Template]]:
        return [[pod.template for pod in self.table.pods[row].values()] for row in self.rows.tolist()]

    def count(self, tally: Tally) -> Ints:
        """Return the tally's total for each node, or for the node's domain if the tally is by domain."""
        return tally.totals()[self.index if tally.codes is None else tally.codes[self.index]]

    def any(self, tally: Tally) -> Mask:
        """Return the mask of the nodes for which `count` is above 0."""
        above = tally.totals() > 0
        return above[self.index] if tally.codes is None else above.take(tally.codes[self.index])

    def change(self, tally: Tally) -> Ints:
        """Return the part of `count` that comes from hypothetically added or removed pods."""
        return np.zeros(self.size, np.int64)

    def nothing(self) -> Mask:
        """Return a new mask that is False for every node."""
        return np.zeros(self.size, np.bool_)

    def with_pods(self, added: Ints) -> "WhatIf":
        """Return these nodes with extra pods. `added` has template numbers for each table row, padded with 0."""
        numbers = added[self.index]
        return WhatIf(self.table, self.rows, numbers, np.sign(numbers))


class PassFailView(View):
    """A view whose caller needs only to know which nodes pass, so a filter may skip building per-node reasons."""

    __slots__ = ()
    needs_reasons = False


class WhatIf(View):
    """Nodes with pods hypothetically added or removed. Each node is evaluated as if no other node had changed.

    `numbers` has a row of template numbers for each node. `signs` has the same shape, with 1 for an added pod, -1 for a
    removed pod, or 0. Preemption changes `signs` in place to try all candidate nodes at once.
    """

    __slots__ = ("_weights", "numbers", "signs")
    hypothetical = True

    def __init__(self, table: NodeTable, rows: Ints, numbers: Ints, signs: Ints) -> None:
        super().__init__(table, rows)
        self.numbers, self.signs = numbers, signs
        self._weights: dict[Tally, Ints] = {}

    def pods(self) -> list[list[Template]]:
        result = super().pods()
        for pods, numbers, signs in zip(result, self.numbers.tolist(), self.signs.tolist(), strict=True):
            for number, sign in zip(numbers, signs, strict=True):
                if sign:
                    (pods.append if sign > 0 else pods.remove)(self.table.templates[number - 1])
        return result

    def count(self, tally: Tally) -> Ints:
        return super().count(tally) + self.change(tally)

    def any(self, tally: Tally) -> Mask:
        return self.count(tally) > 0

    def change(self, tally: Tally) -> Ints:
        if (weights := self._weights.get(tally)) is None:
            weights = tally.weights(self.numbers)
            if tally.among is not None:
                weights = weights * tally.among[self.index, None]
            self._weights[tally] = weights
        change: Ints = np.vecdot(weights, self.signs)
        return change

    def with_pods(self, added: Ints) -> "WhatIf":
        more = super().with_pods(added)
        return WhatIf(
            self.table, self.rows, np.hstack([self.numbers, more.numbers]), np.hstack([self.signs, more.signs])
        )
