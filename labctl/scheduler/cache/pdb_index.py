"""An index from pod templates to the PodDisruptionBudgets that select them, for preemption to look up in bulk."""

import numpy as np

from labctl.kube.cluster import Cluster
from labctl.kube.objects.types import Budget
from labctl.scheduler.cache.table import Ints, NodeTable

BUDGET = "PodDisruptionBudget"


class PdbIndex:
    """The PodDisruptionBudgets that select each template. Budgets are numbered from 1.

    The index must be rebuilt when a budget object changes, but not when only its allowed disruptions change.
    """

    def __init__(self, table: NodeTable, cluster: Cluster) -> None:
        self._table, self._cluster = table, cluster
        budgets = cluster.typed(BUDGET, Budget)
        self._keys = ["", *budgets]
        self._numbers = {key: number for number, key in enumerate(self._keys)}
        # For each budget, the names in status.disruptedPods, which the budget has already counted.
        self.already_counted = [{}, *(each.status.disrupted_pods for each in budgets.values())]
        self.counts_some_already = np.array([bool(each) for each in self.already_counted])
        self._over = np.zeros((1, 1), np.int64)  # the budget numbers for each template number, padded with 0

    def of(self, numbers: Ints) -> Ints:
        """Return the numbers of the budgets that select each of these templates, along an extra array axis."""
        if new := self._table.templates[len(self._over) - 1 :]:
            lines = [[self._numbers[key] for key in self._cluster.budgets_over(each)] for each in new]
            width = max(self._over.shape[1], *map(len, lines))
            known = np.pad(self._over, ((0, 0), (0, width - self._over.shape[1])))
            self._over = np.vstack([known, [line + [0] * (width - len(line)) for line in lines]])
        return self._over[numbers]

    def allowed(self, budgets: Ints) -> Ints:
        """Return the number of disruptions that each of these budgets allows now."""
        asked = np.bincount(budgets).nonzero()[0]
        allowed = np.zeros(len(self._keys), np.int64)
        allowed[asked] = [self._cluster.disruptions_allowed[self._keys[number]] for number in asked.tolist()]
        return allowed[budgets]
