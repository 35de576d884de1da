"""Which disruption budgets cover the pods of each template, as arrays in which preemption looks up many at once."""

import numpy as np

from labctl.kube.cluster import Cluster
from labctl.kube.objects.types import Budget
from labctl.scheduler.cache.table import Ints, NodeTable

BUDGET = "PodDisruptionBudget"


class Coverage:
    """Budgets are numbered from 1. It is good until one of them changes, which its allowance may do freely."""

    def __init__(self, table: NodeTable, cluster: Cluster) -> None:
        self._table, self._cluster = table, cluster
        budgets = cluster.typed(BUDGET, Budget)
        self._keys = ["", *budgets]
        self._numbers = {key: number for number, key in enumerate(self._keys)}
        self.already_counted = [{}, *(each.status.disrupted_pods for each in budgets.values())]  # pods, by name
        self.counts_some_already = np.array([bool(each) for each in self.already_counted])
        self._over = np.zeros((1, 1), np.int64)  # a line for each template number, filled up with 0

    def of(self, numbers: Ints) -> Ints:
        """The budgets over the templates with these numbers, along one more axis."""
        if new := self._table.templates[len(self._over) - 1 :]:
            lines = [[self._numbers[key] for key in self._cluster.budgets_over(each)] for each in new]
            width = max(self._over.shape[1], *map(len, lines))
            known = np.pad(self._over, ((0, 0), (0, width - self._over.shape[1])))
            self._over = np.vstack([known, [line + [0] * (width - len(line)) for line in lines]])
        return self._over[numbers]

    def allowed(self, budgets: Ints) -> Ints:
        """The disruptions that each of these allows now."""
        asked = np.bincount(budgets).nonzero()[0]
        allowed = np.zeros(len(self._keys), np.int64)
        allowed[asked] = [self._cluster.disruptions_allowed[self._keys[number]] for number in asked.tolist()]
        return allowed[budgets]
