"""`kubectl drain --ignore-daemonsets --force`: cordon the nodes, and evict their pods as budgets allow."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Hashable

from msgspec.structs import replace

from labctl.cluster.api.store import Store
from labctl.cluster.controllers.disruption import DisruptionController
from labctl.common.errors import ApiError
from labctl.kube.objects.pods import Pod

TIED_TO_A_NODE = ("DaemonSet", "Node")  # a Node owns the mirrors of its static pods
# A budget's first 16 evictions go one to a turn, the next 16 two, and so on, since a turn may retry all waiting pods.
ONE_BY_ONE = 16


def is_workload(pod: Pod) -> bool:
    return not (pod.template.owner and pod.template.owner.kind in TIED_TO_A_NODE)


class Drain:
    """kubectl lists the pods once, and tries each again for as long as it is refused."""

    def __init__(self, store: Store, budgets: DisruptionController) -> None:
        self._store, self._cluster, self._budgets = store, store.cluster, budgets
        self.nodes: Collection[str] = ()
        self.left: dict[str, None] = {}  # the keys of the pods that are yet to go
        # By the budget's key, and then by all else that decides whether an eviction is allowed.
        self._waiting: dict[str, dict[Hashable, deque[str]]] = defaultdict(lambda: defaultdict(deque))
        self._evicted: Counter[str] = Counter()  # by budget
        self._in_this_turn: Counter[str] = Counter()
        budgets.on_status.append(self._retry)
        store.on_pod.append(self._pod_changed)

    def start(self, nodes: Collection[str]) -> None:
        self.nodes = nodes
        for node in [self._cluster.nodes[name] for name in nodes]:
            self._store.set_node(node, replace(node, unschedulable=True))
        keys = [pod.key for pod in self._cluster.pods.values() if pod.node in nodes and is_workload(pod)]
        self._store.random.shuffle(keys)  # each has a goroutine of its own
        self.left |= dict.fromkeys(keys)
        for pod in [self._cluster.pods[key] for key in keys]:
            if not self._evict(pod.key):
                budgets = self._budgets.budgets_over(pod.template)
                self._waiting[budgets[0]][pod.ready, *budgets].append(pod.key)

    def refused(self) -> dict[str, str]:
        """At rest, why each pod that is left cannot be evicted."""
        return {key: self._refusal(self._cluster.pods[key]) for key in self.left}

    def _refusal(self, pod: Pod) -> str:
        try:
            self._budgets.check_eviction(pod)
        except ApiError as error:
            return f"{error} ({', '.join(self._budgets.budgets_over(pod.template))})"
        return ""

    def _retry(self, budget: str) -> None:
        for keys in self._waiting.get(budget, {}).values():
            while keys and self._evict(keys[0]):
                keys.popleft()

    def _evict(self, key: str) -> bool:
        """Says whether the pod is dealt with."""
        if key in self.left:
            pod = self._cluster.pods[key]
            if self._refusal(pod) or not self._has_its_turn(pod):
                return False
            del self.left[key]
            self._store.disrupt(pod, "drain")
        return True

    def _has_its_turn(self, pod: Pod) -> bool:
        """Evictions under one budget conflict and are retried, so replacements are tried between them."""
        for budget in self._budgets.budgets_over(pod.template):
            if self._in_this_turn[budget] > self._evicted[budget] // ONE_BY_ONE:
                return False
            if not self._in_this_turn[budget]:
                self._store.clock.defer(self._next_turn, budget)
            self._in_this_turn[budget] += 1
        return True

    def _next_turn(self, budget: str) -> None:
        self._evicted[budget] += self._in_this_turn.pop(budget)
        self._retry(budget)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and (new is None or new.template.terminating):
            self.left.pop(old.key, None)
