"""Tracks nominated pods: pending pods for which preemption has chosen a node."""

import numpy as np

from labctl.kube.objects.pods import Pod, Template
from labctl.scheduler.cache.table import Ints, NodeTable


class Nominator:
    def __init__(self) -> None:
        self.nodes: dict[str, str] = {}  # the nominated node of each pod, by pod key
        self.pods: dict[str, dict[str, Template]] = {}  # the nominated pods' templates, by node and then by pod key
        self._table: NodeTable | None = None
        self._stale: set[str] = set()
        # For each node row, the template numbers and priorities of its nominated pods, padded with 0.
        self._numbers = self._priorities = np.zeros((0, 0), np.int64)

    def nominate(self, key: str, template: Template, node: str) -> None:
        """Nominate the pod to a node, or clear its nomination if `node` is empty."""
        if earlier := self.nodes.pop(key, ""):
            del self.pods[earlier][key]
            self._stale.add(earlier)
        if node:
            self.nodes[key] = node
            self.pods.setdefault(node, {})[key] = template
            self._stale.add(node)

    def ahead_of(self, pod: Pod, table: NodeTable) -> Ints | None:
        """Return the other nominated pods whose priority is at least this pod's, or None if there are none.

        The result has their template numbers for each node row, padded with 0. The filters count them as running.
        """
        self._refresh(table)
        numbers: Ints = self._numbers * (self._priorities >= pod.template.priority)
        if (node := self.nodes.get(pod.key)) in table.rows:
            numbers[table.rows[node], list(self.pods[node]).index(pod.key)] = 0
        return numbers if numbers.any() else None

    def _refresh(self, table: NodeTable) -> None:
        widest = max((len(self.pods[node]) for node in self._stale), default=0)
        if table is not self._table or widest > self._numbers.shape[1]:
            shape = table.size, max(map(len, self.pods.values()), default=0)
            self._table, self._stale = table, set(self.pods)
            self._numbers, self._priorities = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        for node in self._stale & table.rows.keys():
            row, templates = table.rows[node], self.pods[node].values()
            self._numbers[row] = 0
            self._numbers[row, : len(templates)] = [table.numbers[template] for template in templates]
            self._priorities[row, : len(templates)] = [template.priority for template in templates]
        self._stale = set()
