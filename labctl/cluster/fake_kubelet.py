"""A fake kubelet for every node of the simulated cluster."""

from collections import defaultdict
from functools import partial

from labctl.cluster.api.owners import Owned
from labctl.cluster.api.store import Store
from labctl.cluster.latency import POD_REMOVAL, POD_START, SHUTDOWN
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod

UNREACHABLE = "node.kubernetes.io/unreachable"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"  # makes the pod garbage collector remove the node's pods


class FakeKubelet:
    """Starts the pods that are bound, and removes deleted pods once they have ended, if their node is reachable."""

    def __init__(self, store: Store) -> None:
        self._store, self._clock, draw = store, store.clock, store.clock.latencies.draw
        self._start_time, self._shutdown_time, self._removal_time = draw(POD_START), draw(SHUTDOWN), draw(POD_REMOVAL)
        self.stranded: dict[str, list[str]] = {}  # by unreachable node, the pods that would have gone by now
        self._starting: dict[float, dict[Owned, list[Pod]]] = {}  # by the time at which they are Ready
        store.on_bound.append(self._start_pod)
        store.on_pod.append(self._pod_changed)
        store.cluster.on_node.append(self._node_changed)

    def start(self) -> None:
        """Begin to shut down the pods that were terminating before the run began."""
        for pod in self._store.cluster.pods.values():
            if pod.template.terminating:
                self._pod_changed(None, pod)

    def _start_pod(self, owned: Owned, pod: Pod) -> None:
        """Keep a newly bound pod among its controller's unready pods until it has started.

        Only the controller waits for this. The pod itself is Ready from its binding, which saves a write for each pod.
        """
        if pod.template.terminating:
            return
        if (due := self._clock.now + self._start_time) not in self._starting:
            self._starting[due] = defaultdict(list)
            self._clock.after(self._start_time, partial(self._started, due), "")
        self._starting[due][owned].append(pod)
        owned.unready[pod.key] = pod

    def _started(self, due: float, _: str) -> None:
        for owned, pods in self._starting.pop(due).items():
            for pod in pods:
                if pod.ready and owned.unready.get(pod.key) is pod:
                    del owned.unready[pod.key]
                    if owned.changed is not None:
                        owned.changed[pod.key] = pod
            self._store.enqueue(owned.ref)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.template.terminating and not (old and old.template.terminating):
            exits_in = min(new.template.spec.termination_grace_period_seconds, self._shutdown_time)
            self._clock.after(exits_in + self._removal_time * self._store.random.random(), self._end, new.key)

    def _end(self, key: str) -> None:
        if (pod := self._store.cluster.pods.get(key)) and pod.template.terminating:
            node = self._store.cluster.nodes.get(pod.node)
            taints = {each.key for each in node.taints} if node else set()
            if UNREACHABLE in taints and OUT_OF_SERVICE not in taints:
                self.stranded.setdefault(pod.node, []).append(key)
            else:
                self._store.remove_pod(pod)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        for key in self.stranded.pop(old.name, ()) if old else ():
            self._clock.soon(self._end, key)
