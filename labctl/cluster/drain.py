"""`kubectl drain --ignore-daemonsets --force`: cordon the nodes, and evict their pods as budgets allow."""

from collections import defaultdict
from collections.abc import Collection

from msgspec.structs import replace

from labctl.cluster.api.store import Store
from labctl.cluster.controllers.disruption import DisruptionController
from labctl.errors import ApiError
from labctl.kube.objects.pods import Pod

TIED_TO_A_NODE = ("DaemonSet", "Node")  # a Node owns the mirrors of its static pods


def is_workload(pod: Pod) -> bool:
    return not (pod.template.owner and pod.template.owner.kind in TIED_TO_A_NODE)


class Drain:
    """kubectl lists the pods once, and tries each again for as long as it is refused."""

    def __init__(self, store: Store, budgets: DisruptionController) -> None:
        self._store, self._cluster, self._budgets = store, store.cluster, budgets
        self.refused: dict[str, str] = {}  # why, by the pod's key
        self._waiting: dict[str, list[str]] = defaultdict(list)  # by the budget's key
        budgets.on_status.append(lambda budget: self._evict(self._waiting.pop(budget, [])))
        store.on_pod.append(self._pod_changed)

    def start(self, nodes: Collection[str]) -> None:
        for node in [self._cluster.nodes[name] for name in nodes]:
            self._store.set_node(node, replace(node, unschedulable=True))
        keys = [pod.key for pod in self._cluster.pods.values() if pod.node in nodes and is_workload(pod)]
        self._store.random.shuffle(keys)  # each has a goroutine of its own
        self.refused |= dict.fromkeys(keys, "")
        self._evict(keys)

    def _evict(self, keys: list[str]) -> None:
        for pod in [self._cluster.pods[key] for key in keys if key in self.refused]:
            try:
                self._budgets.check_eviction(pod)
            except ApiError as error:
                budgets = self._budgets.budgets_over(pod.template)
                self.refused[pod.key] = f"{error} ({', '.join(budgets)})"
                self._waiting[budgets[0]].append(pod.key)
            else:
                del self.refused[pod.key]
                self._store.disrupt(pod, "drain")

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and (new is None or new.template.terminating):
            self.refused.pop(old.key, None)
