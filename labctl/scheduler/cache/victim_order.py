"""The pods on each node in preemption order, as arrays that let preemption evaluate many nodes at once."""

import math

import numpy as np

from labctl.kube.objects.pods import Pod
from labctl.scheduler.cache.table import Ints, NodeTable

NO_POD = 2**31  # padding, which is higher than every real priority


def _importance(pods: list[Pod]) -> list[Pod]:
    """Sort pods from the least important to the most: lower priority first, and then later start time first.

    kube-scheduler treats a missing start time as now, and reads the clock again for each comparison. So of two pods
    that have not started, the later arrival counts as more important. With equal start times, the earlier arrival does.
    """
    keys = {
        pod.key: (pod.template.priority, -pod.started, place if pod.started == math.inf else -place)
        for place, pod in enumerate(pods)
    }
    return sorted(pods, key=lambda pod: keys[pod.key])


class VictimOrder:
    """Each node's pods, least important first. The 2-D arrays have a row per node, padded at the end."""

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._read = 0
        self._stale = np.zeros(table.size, np.bool_)
        self.pods: list[list[Pod]] = [[] for _ in range(table.size)]
        self.numbers = np.zeros((table.size, 0), np.int64)  # the pods' template numbers
        self.priorities = np.zeros((table.size, 0), np.int64)
        self.started = np.zeros((table.size, 0))
        self.lowest = np.full(table.size, NO_POD)  # the priority of each node's least important pod

    def update(self, rows: Ints) -> None:
        """Bring these node rows up to date with the pod changes since the last call."""
        self._stale[np.frombuffer(self._table.changed_rows[self._read :], np.int64)] = True
        self._read = len(self._table.changes)
        for row in rows[self._stale[rows]].tolist():
            pods = self.pods[row] = _importance(list(self._table.pods[row].values()))
            if (short := len(pods) - self.numbers.shape[1]) > 0:
                self._widen(short)
            padding = self.numbers.shape[1] - len(pods)
            self.numbers[row] = [self._table.numbers[pod.template] for pod in pods] + [0] * padding
            self.priorities[row] = [pod.template.priority for pod in pods] + [NO_POD] * padding
            self.lowest[row] = pods[0].template.priority if pods else NO_POD
            self.started[row] = [pod.started for pod in pods] + [0] * padding
        self._stale[rows] = False

    def _widen(self, by: int) -> None:
        more = ((0, 0), (0, by))
        self.numbers, self.started = np.pad(self.numbers, more), np.pad(self.started, more)
        self.priorities = np.pad(self.priorities, more, constant_values=NO_POD)
