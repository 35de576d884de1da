"""A fake kubelet for every node of the simulated cluster."""

from labctl.cluster.api.store import Store
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod

# Real pods never go at the same instant, and the scheduler may fill the room that the first one leaves. A few fixed
# lags, in seconds, give it those turns without one for each pod of a large drain.
LAGS = (0, 0.001, 0.002, 0.003)
UNREACHABLE = "node.kubernetes.io/unreachable"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"  # has the pod garbage collector remove them


class FakeKubelet:
    """A pod is Ready as soon as it is bound. A deleted one goes when its grace period is over, if its node answers."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.stranded: dict[str, list[str]] = {}  # by unreachable node, the pods that would have gone by now
        store.on_pod.append(self._pod_changed)
        store.cluster.on_node.append(self._node_changed)

    def start(self) -> None:
        for pod in self._store.cluster.pods.values():
            if pod.template.terminating:
                self._pod_changed(None, pod)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.template.terminating and not (old and old.template.terminating):
            clock = self._store.clock
            due = round(clock.now + new.template.spec.termination_grace_period_seconds, 1)
            clock.after(due - clock.now + self._store.random.choice(LAGS), self._end, new.key)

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
            self._store.clock.soon(self._end, key)
