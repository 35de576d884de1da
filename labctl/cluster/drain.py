"""`kubectl drain --ignore-daemonsets --force`: cordon the nodes, and evict their pods as budgets allow."""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable

from msgspec.structs import replace

from labctl.cluster.api.store import Store
from labctl.cluster.controllers.disruption import DisruptionController
from labctl.common.errors import ApiError
from labctl.kube.objects.pods import Pod

TIED_TO_A_NODE = ("DaemonSet", "Node")  # a Node owns the mirrors of its static pods


def is_workload(pod: Pod) -> bool:
    return not (pod.template.owner and pod.template.owner.kind in TIED_TO_A_NODE)


class Drain:
    """kubectl lists the pods once, and tries each again for as long as it is refused."""

    def __init__(self, store: Store, budgets: DisruptionController) -> None:
        self._store, self._cluster, self._budgets = store, store.cluster, budgets
        self.nodes: Collection[str] = ()
        self.refused: dict[str, str] = {}  # why, by the pod's key
        # By the budget's key, and then by all else that decides whether an eviction is allowed.
        self._waiting: dict[str, dict[Hashable, deque[str]]] = defaultdict(lambda: defaultdict(deque))
        self._drawn_on: dict[str, int] = {}  # by budget, the clock's turn in which it last let a pod go
        budgets.on_status.append(self._retry)
        store.on_pod.append(self._pod_changed)

    def cordon(self, nodes: Collection[str]) -> None:
        self.nodes = nodes
        for node in [self._cluster.nodes[name] for name in nodes]:
            self._store.set_node(node, replace(node, unschedulable=True))

    def evict(self) -> None:
        keys = [pod.key for pod in self._cluster.pods.values() if pod.node in self.nodes and is_workload(pod)]
        self._store.random.shuffle(keys)  # each has a goroutine of its own
        self.refused |= dict.fromkeys(keys, "")
        for pod in [self._cluster.pods[key] for key in keys]:
            if not self._evict(pod.key):
                budgets = self._budgets.budgets_over(pod.template)
                self._waiting[budgets[0]][pod.ready, *budgets].append(pod.key)

    def _retry(self, budget: str) -> None:
        for keys in self._waiting.get(budget, {}).values():
            while keys and self._evict(keys[0]):
                keys.popleft()
            if keys and not self.refused.get(keys[-1], "gone") and (why := self.refused[keys[0]]):
                self.refused |= {key: why for key in keys if key in self.refused}

    def _evict(self, key: str) -> bool:
        """Says whether the pod is dealt with."""
        if key in self.refused:
            pod = self._cluster.pods[key]
            try:
                self._budgets.check_eviction(pod)
            except ApiError as error:
                self.refused[key] = f"{error} ({', '.join(self._budgets.budgets_over(pod.template))})"
                return False
            if not self._has_its_turn(pod):
                return False
            del self.refused[key]
            self._store.disrupt(pod, "drain")
        return True

    def _has_its_turn(self, pod: Pod) -> bool:
        """Evictions under one budget conflict and are retried, so each replacement is tried before the next goes."""
        clock = self._store.clock
        for budget in self._budgets.budgets_over(pod.template):
            if self._drawn_on.get(budget) == clock.turn:
                return False
            self._drawn_on[budget] = clock.turn
            clock.defer(self._retry, budget)
        return True

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and (new is None or new.template.terminating):
            self.refused.pop(old.key, None)
