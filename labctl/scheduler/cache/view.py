"""What a plugin is shown: some of the nodes, as they are or as they would be with pods added or taken away."""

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
    """Just its one value, if it is the same on all nodes, since that is quicker to compute with."""
    return column[:1].reshape(()) if len(column) and (column == column[0]).all() else column


class View:
    """Every method gives one value for each node in the view, in the same order."""

    __slots__ = ("index", "size", "table")
    hypothetical = False
    worded = True  # whether a filter's reasons are read

    def __init__(self, table: NodeTable, rows: Ints | None = None) -> None:
        self.table = table
        self.index: Ints | slice = _ALL if rows is None else rows  # column[index] is a column's part in this view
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
        """This view's part of a column over all nodes. One that is `squeezed` into a number stays so."""
        return column[self.index] if column.ndim else column

    def each(self, function: Callable[[Node], Any]) -> NDArray[Any]:
        return np.array([function(self.table.nodes[row]) for row in self.rows.tolist()])

    def label(self, key: str) -> NDArray[np.object_]:
        """The label's value, or None where it is missing."""
        label = self.table.label(key)
        return np.array([*label.numbers, None], np.object_)[label.codes[self.index]]

    def allocatable(self, resource: str) -> Ints:
        """CPU is in millicores, and all else in whole units."""
        return self.table.allocatable(resource)[self.index]

    def requested(self, resource: str) -> Ints:
        """Not for the resource `pods`: count `pods()` instead."""
        return self.count(requested(self.table, resource))

    def pods(self) -> list[list[Template]]:
        return [[pod.template for pod in self.table.pods[row].values()] for row in self.rows.tolist()]

    def count(self, tally: Tally) -> Ints:
        """The total on each node, or in its domain."""
        return tally.totals()[self.index if tally.codes is None else tally.codes[self.index]]

    def any(self, tally: Tally) -> Mask:
        """Whether `count` is above 0."""
        above = tally.totals() > 0
        return above[self.index] if tally.codes is None else above.take(tally.codes[self.index])

    def change(self, tally: Tally) -> Ints:
        """How much of `count` is only supposed."""
        return np.zeros(self.size, np.int64)

    def nothing(self) -> Mask:
        return np.zeros(self.size, np.bool_)

    def with_pods(self, added: Ints) -> "WhatIf":
        """`added` has a line of template numbers for each row of the table, where 0 stands for no pod."""
        numbers = added[self.index]
        return WhatIf(self.table, self.rows, numbers, np.sign(numbers))


class Sieve(View):
    """For asking only whether nodes pass, so that a filter need not tell its refusals apart."""

    __slots__ = ()
    worded = False


class WhatIf(View):
    """Each node is a world of its own: its pods differ as `signs` says, while all other nodes stay as they are.

    `numbers` has a line of template numbers for each node. Beside each, `signs` has 1 for a pod added, -1 for one
    taken away, or 0. Preemption changes the signs in place, to try every candidate node at once.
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
