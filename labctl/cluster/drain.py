"""`kubectl drain --ignore-daemonsets --force`: cordon the nodes, and evict their pods as budgets allow."""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable

from msgspec.structs import replace

from labctl.cluster.api.store import Store
from labctl.cluster.controllers.disruption import DisruptionController
from labctl.cluster.latency import EVICTIONS, KUBECTL
from labctl.common.errors import ApiError
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import CORDON

TIED_TO_A_NODE = ("DaemonSet", "Node")  # a Node owns the mirrors of its static pods
RETRY_AFTER = 5  # the seconds that kubectl waits after a budget has refused an eviction


def is_workload(pod: Pod) -> bool:
    """Whether the pod can move to another node, unlike a DaemonSet's pod or a static pod."""
    return not (pod.template.owner and pod.template.owner.kind in TIED_TO_A_NODE)


class Drain:
    """A drain of some nodes. Like kubectl, it lists their pods once, and retries each eviction that is refused.

    kubectl asks for all evictions at once. Those under one budget each update its status, so they succeed one by one.
    """

    def __init__(self, store: Store, budgets: DisruptionController) -> None:
        self._store, self._cluster, self._budgets = store, store.cluster, budgets
        self.nodes: dict[str, None] = {}  # the nodes that this drain has cordoned
        self.left: dict[str, None] = {}  # the keys of the pods that have yet to be evicted
        # The pods under each budget, grouped so that the pods of a group are all allowed or all refused.
        self._waiting: dict[str, dict[Hashable, deque[str]]] = defaultdict(lambda: defaultdict(deque))
        self._due: set[str] = set()  # the budgets that have an attempt on the clock
        self._interval = store.clock.latencies.draw(KUBECTL)
        budgets.on_status.append(lambda budget: self._try_after(RETRY_AFTER, budget))
        store.on_pod.append(self._pod_changed)

    def start(self, nodes: Collection[str]) -> None:
        """Cordon all these nodes, and begin to evict their pods."""
        self._begin(nodes, (pod for pod in self._cluster.pods.values() if pod.node in nodes))

    def add(self, name: str, only: Iterable[Pod] | None = None) -> None:
        """Drain one more node, or `only` some of its pods. Unlike `start`, this does not go through all pods."""
        self._begin([name], self._store.pods_on(name) if only is None else only)

    def uncordon(self, name: str) -> None:
        """End the drain of a node, give up its remaining evictions, and let it take pods again."""
        del self.nodes[name]
        self.left = {key: None for key in self.left if self._cluster.pods[key].node != name}
        self._set_cordon(name, cordoned=False)

    def _set_cordon(self, name: str, *, cordoned: bool) -> None:
        """Set a node's `unschedulable`, and the taint that the node-lifecycle controller keeps in step with it."""
        node = self._cluster.nodes[name]
        taints = (*(each for each in node.taints if each.key != CORDON.key), *[CORDON] * cordoned)
        self._store.set_node(node, replace(node, unschedulable=cordoned, taints=taints))

    def _begin(self, nodes: Collection[str], pods: Iterable[Pod]) -> None:
        self.nodes |= dict.fromkeys(nodes)
        for name in nodes:
            self._set_cordon(name, cordoned=True)
        self._budgets.remove_finished(lambda pod: pod.node in nodes)  # no budget protects them
        keys = [pod.key for pod in pods if is_workload(pod)]
        self._store.random.shuffle(keys)  # kubectl evicts each pod in a goroutine of its own
        self.left |= dict.fromkeys(keys)
        span = self._store.clock.latencies.draw(EVICTIONS)
        for number, pod in enumerate([self._cluster.pods[key] for key in keys]):
            if budgets := self._budgets.protecting(pod):
                self._waiting[budgets[0]][pod.ready, *budgets].append(pod.key)
                self._try_after(0, budgets[0])
            else:
                self._store.clock.after(span * number / len(keys), self._evict_unprotected, pod.key)

    def _evict_unprotected(self, key: str) -> None:
        if key in self.left:
            del self.left[key]
            self._store.disrupt(self._cluster.pods[key], "drain")

    def refused(self) -> dict[str, str]:
        """Return why each remaining pod cannot be evicted. Call this once the cluster has settled."""
        return {key: self._refusal(self._cluster.pods[key]) for key in self.left}

    def returned(self) -> list[Pod]:
        """Return the pods that came to a drained node after its cordon, which they tolerate."""
        pods = (pod for node in self.nodes for pod in self._store.pods_on(node))
        return [pod for pod in pods if is_workload(pod) and not pod.template.terminating and pod.key not in self.left]

    def _refusal(self, pod: Pod) -> str:
        try:
            self._budgets.check_eviction(pod)
        except ApiError as error:
            budgets = self._budgets.protecting(pod)
            failure = self._budgets.failure(budgets[0]) if len(budgets) == 1 else None
            return f"{error} ({', '.join(budgets)}{f', which is SyncFailed: {failure}' if failure else ''})"
        return ""

    def _try_after(self, seconds: float, budget: str) -> None:
        if budget not in self._due and any(self._waiting.get(budget, {}).values()):
            self._due.add(budget)
            self._store.clock.after(seconds, self._evict_one, budget)

    def _evict_one(self, budget: str) -> None:
        self._due.remove(budget)
        for keys in self._waiting[budget].values():
            while keys and keys[0] not in self.left:
                keys.popleft()
            if keys and not self._refusal(pod := self._cluster.pods[keys[0]]):
                del self.left[keys.popleft()]
                self._store.disrupt(pod, "drain")
                self._try_after(self._interval, budget)
                return

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and (new is None or new.template.terminating):
            self.left.pop(old.key, None)
