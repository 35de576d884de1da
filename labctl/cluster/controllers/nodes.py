"""Removes pods from nodes: the pod garbage collector for deleted nodes, and eviction by NoExecute taints."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from labctl.cluster.api.store import Store
from labctl.cluster.latency import POD_COLLECTION
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import Taint, Toleration, tolerates


class NodeController:
    """Reacts to changes of nodes. A pod is not evicted for a taint that its node already had in the input."""

    def __init__(self, store: Store) -> None:
        self._store, self._cluster = store, store.cluster
        self._collection_time = store.clock.latencies.draw(POD_COLLECTION)
        self._deadlines: dict[str, float] = {}
        self._cluster.on_node.append(self._node_changed)

    def start(self) -> None:
        """Collect the pods whose node does not exist, unless the input has no nodes at all."""
        if self._cluster.nodes:
            for name in sorted({pod.node for pod in self._cluster.pods.values()} - self._cluster.nodes.keys() - {""}):
                self._store.clock.after(self._collection_time, self._collect_pods, name)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and new is None:
            self._store.clock.after(self._collection_time, self._collect_pods, old.name)
        elif old and new and evicting_taints(old) != evicting_taints(new):
            self._store.clock.soon(self._sync_taints, old.name)

    def _collect_pods(self, name: str) -> None:
        for pod in () if name in self._cluster.nodes else self._store.pods_on(name):
            self._store.disrupt(pod, "lost node")

    def _sync_taints(self, name: str) -> None:
        if (node := self._cluster.nodes.get(name)) is None:
            return
        clock = self._store.clock
        for pod in self._store.pods_on(name):
            key, seconds = pod.key, time_limit(pod, node).seconds
            if seconds == math.inf:
                self._deadlines.pop(key, None)
            elif clock.now + seconds < self._deadlines.get(key, math.inf):
                self._deadlines[key] = clock.now + seconds
                clock.after(seconds, self._evict, key)

    def _evict(self, key: str) -> None:
        pod = self._cluster.pods.get(key)
        if self._deadlines.get(key, math.inf) <= self._store.clock.now:
            del self._deadlines[key]
            if pod and (node := self._cluster.nodes.get(pod.node)) and (taint := time_limit(pod, node).taint):
                self._store.disrupt(pod, "taint", taint)


def evicting_taints(node: Node) -> list[Taint]:
    return [taint for taint in node.taints if taint.effect == "NoExecute"]


class TimeLimit(NamedTuple):
    """How long a pod tolerates NoExecute taints, and the key of the taint that ends its stay."""

    seconds: float
    taint: str


def time_limit(pod: Pod, node: Node) -> TimeLimit:
    """Return how long the pod may stay on the node."""
    return tolerated_for(pod.template.spec.tolerations, evicting_taints(node))


def tolerated_for(tolerations: Sequence[Toleration], taints: Sequence[Taint]) -> TimeLimit:
    found = [TimeLimit(math.inf, "")]
    for taint in taints:
        first = next((each for each in tolerations if tolerates([each], taint)), None)
        seconds = 0 if first is None else first.toleration_seconds
        if seconds is not None:
            found.append(TimeLimit(max(seconds, 0), taint.key))
    return min(found)
