"""The controller for ReplicaSets and ReplicationControllers: it creates and deletes pods to match `replicas`."""

import heapq
from collections import defaultdict
from itertools import islice

from labctl.cluster.api.owners import Owned, controller_of
from labctl.cluster.api.store import Store
from labctl.cluster.controllers.base import WorkloadController, pod_of
from labctl.kube.objects.controllers import Controller
from labctl.kube.objects.kinds import Object, Ref
from labctl.kube.objects.pods import Pod

Rank = tuple[float, ...]


class _Family:
    """The ReplicaSets of one Deployment, each with a heap of its pods in the order in which it would delete them.

    The heaps are updated pod by pod, because a rollout takes many syncs. A pod is pushed again whenever its rank may
    have fallen, and an entry whose rank has risen is corrected when it reaches the top.
    """

    def __init__(self, store: Store, sets: list[Owned], began: float, *, crowding_counts: bool) -> None:
        self.sets, self._clock, self._began, self._crowding_counts = sets, store.clock, began, crowding_counts
        self._dump_age = 2 ** (store.random.random() * 20)  # how long ago the dump was taken is not known
        self._uids: dict[str, float] = defaultdict(store.random.random)
        self._heaps: dict[Owned, list[tuple[Rank, str]]] = {}
        self._nodes: dict[str, str] = {}  # the node of each active pod that is bound
        self._on: dict[str, dict[str, Owned]] = defaultdict(dict)  # the same pods by node
        for each in sets:
            each.changed = dict(each.active)

    def least_needed(self, owned: Owned, count: int) -> list[Pod]:
        """Return the `count` pods that a ReplicaSet deletes first when it scales down."""
        self._catch_up()
        if owned not in self._heaps:
            self._heaps[owned] = sorted((self._rank(owned, pod), key) for key, pod in owned.active.items())
        heap, found = self._heaps[owned], dict[str, Pod]()
        while len(found) < count:
            rank, key = heapq.heappop(heap)
            if pod := owned.active.get(key):
                if rank == (current := self._rank(owned, pod)):
                    found[key] = pod
                elif rank < current:
                    heapq.heappush(heap, (current, key))
        owned.changed = dict(found)  # so that a pod that is not deleted returns to the heap
        return list(found.values())

    def _catch_up(self) -> None:
        changed = {key: each for each in self.sets for key in each.changed or () if key in each.active}
        for each in self.sets:
            for key in each.changed or ():
                self._on[self._nodes.pop(key, "")].pop(key, None)
            each.changed = {}
        for key, each in changed.items():
            if node := each.active[key].node:
                self._nodes[key], self._on[node][key] = node, each
        for node in dict.fromkeys(self._nodes.get(key, "") for key in changed):
            changed |= self._on[node]
        for key, each in changed.items():
            if each in self._heaps:
                heapq.heappush(self._heaps[each], (self._rank(each, each.active[key]), key))

    def _rank(self, owned: Owned, pod: Pod) -> Rank:
        """Return a pod's sort key for scaling down, where the lowest is deleted first.

        The order is Pending pods, unready pods, lower deletion cost, more related pods on the same node, and younger
        pods. Like upstream, it compares ages by their power of two, and breaks ties by UID.
        """
        age = max(self._clock.now - pod.started, 0) + (self._dump_age if pod.started < self._began else 0)
        crowding = len(self._on[pod.node]) * self._crowding_counts
        ready = pod.key not in owned.unready
        return bool(pod.node), ready, pod.deletion_cost, -crowding, int(age).bit_length(), self._uids[pod.key]


class ReplicaSetController(WorkloadController):
    def __init__(self, store: Store, kind: str) -> None:
        super().__init__(store, kind)
        self._began = store.clock.now
        self._families: dict[Ref, _Family] = {}  # by ReplicaSet

    def sync(self, obj: Object, typed: Controller, owned: Owned) -> None:
        surplus = len(owned.active) - typed.spec.replicas
        if surplus < 0 or self.resumed:
            names = islice(self.store.generated_names(owned.ref.key), self.next_batch(owned.ref, -surplus))
            self.store.create_pods(pod_of(obj), names)
        elif surplus > 0:
            for pod in self._family(obj, owned).least_needed(owned, surplus):
                self.store.delete_pod(pod)

    def _family(self, obj: Object, owned: Owned) -> _Family:
        owners, parent = self.store.owners, controller_of(obj)
        sets = (
            [owners.pods_of(ref) for ref in owners.dependants(parent) if ref.kind == self.kind] if parent else [owned]
        )
        family = self._families.get(owned.ref)
        if family is None or family.sets != sets or any(self._families[each.ref] is not family for each in sets):
            family = _Family(self.store, sets, self._began, crowding_counts=bool(parent))
            self._families |= {each.ref: family for each in sets}
        return family
