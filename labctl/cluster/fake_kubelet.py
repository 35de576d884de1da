"""A fake kubelet for every node of the simulated cluster."""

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
        store.on_pod.append(self._pod_changed)
        store.cluster.on_node.append(self._node_changed)

    def start(self) -> None:
        """Begin to shut down the pods that were terminating before the run began."""
        for pod in self._store.cluster.pods.values():
            if pod.template.terminating:
                self._pod_changed(None, pod)

    def start_pod(self, key: str) -> None:
        """Keep a newly bound pod among its controller's unready pods until it has started.

        Only the controller waits for this. The pod itself is Ready from its binding, which saves a write for each pod.
        """
        if (pod := self._store.cluster.pods.get(key)) and pod.template.owner:
            self._store.owners.of_pod(pod.template).unready[key] = pod
            self._clock.after(self._start_time, self._started, key)

    def _started(self, key: str) -> None:
        if (pod := self._store.cluster.pods.get(key)) and pod.template.owner:
            owned = self._store.owners.of_pod(pod.template)
            if pod.node and pod.ready and key in owned.unready:
                del owned.unready[key]
                if owned.changed is not None:
                    owned.changed[key] = pod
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
