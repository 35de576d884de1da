"""What a node's change does to its pods: those of a lost node go at once, and a NoExecute taint drives some off."""

import math
from collections import defaultdict
from functools import cached_property

from labctl.cluster.api.store import Store
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import Taint, tolerates


class NodeController:
    """Pods that break a taint which their node had from the start are taken as given."""

    def __init__(self, store: Store) -> None:
        self._store, self._cluster = store, store.cluster
        self._changed: set[str] = set()
        self._deadlines: dict[str, float] = {}
        self._cluster.on_node.append(self._node_changed)

    def start(self) -> None:
        """Files with no node at all say nothing about any."""
        if self._cluster.nodes:
            self._changed |= {pod.node for pod in self._cluster.pods.values()} - self._cluster.nodes.keys() - {""}
            self._sync_next()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and (new is None or _evicting(old) != _evicting(new)):
            self._changed.add(old.name)
            self._sync_next()

    def _sync_next(self) -> None:
        """A timer fires once the queue is empty. So other controllers answer first, and miss the freed quota."""
        self._store.clock.after(0, self._sync, "")

    def _sync(self, _: str) -> None:
        changed, self._changed, clock = self._changed, set(), self._store.clock
        keys = sorted(key for name in changed for key in self._pods_by_node[name])
        for pod in [self._cluster.pods[key] for key in keys]:
            if (node := self._cluster.nodes.get(pod.node)) is None:
                self._store.disrupt(pod, "lost node")
            elif (seconds := _patience(pod, node)[0]) == math.inf:
                self._deadlines.pop(pod.key, None)
            elif clock.now + seconds < self._deadlines.get(pod.key, math.inf):
                self._deadlines[pod.key] = clock.now + seconds
                clock.after(seconds, self._evict, pod.key)

    @cached_property
    def _pods_by_node(self) -> dict[str, set[str]]:
        """Kept only from the first change to a node, since most runs have none."""
        found: dict[str, set[str]] = defaultdict(set)

        def moved(old: Pod | None, new: Pod | None) -> None:
            if old:
                found[old.node].discard(old.key)
            if new:
                found[new.node].add(new.key)

        for pod in self._cluster.pods.values():
            moved(None, pod)
        self._cluster.on_pod.append(moved)
        return found

    def _evict(self, key: str) -> None:
        pod = self._cluster.pods.get(key)
        if self._deadlines.get(key, math.inf) <= self._store.clock.now:
            del self._deadlines[key]
            if pod and (node := self._cluster.nodes.get(pod.node)) and (taint := _patience(pod, node)[1]):
                self._store.disrupt(pod, "taint", taint)


def _evicting(node: Node) -> list[Taint]:
    return [taint for taint in node.taints if taint.effect == "NoExecute"]


def _patience(pod: Pod, node: Node) -> tuple[float, str]:
    """The seconds for which the pod may stay, and the key of the taint that allows the fewest."""
    found: list[tuple[float, str]] = [(math.inf, "")]
    for taint in _evicting(node):
        first = next((each for each in pod.template.spec.tolerations if tolerates([each], taint)), None)
        seconds = 0 if first is None else first.toleration_seconds
        if seconds is not None:
            found.append((max(seconds, 0), taint.key))
    return min(found)
