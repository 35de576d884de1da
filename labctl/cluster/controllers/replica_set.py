"""Keeps a ReplicaSet's or ReplicationController's pods at their number."""

import heapq
from collections import Counter
from itertools import islice

from labctl.cluster.api.owners import Owned, controller_of
from labctl.cluster.api.store import Store
from labctl.cluster.controllers.base import WorkloadController, pod_of
from labctl.kube.objects.controllers import Controller
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.pods import Pod


class ReplicaSetController(WorkloadController):
    def __init__(self, store: Store, kind: str) -> None:
        super().__init__(store, kind)
        self._began = store.clock.now

    def sync(self, obj: Object, typed: Controller, owned: Owned) -> None:
        surplus = len(owned.active) - typed.spec.replicas
        if surplus < 0:
            self.store.create_pods(pod_of(obj), islice(self.store.generated_names(owned.ref[1]), -surplus))
        for pod in self._least_needed(obj, owned, surplus) if surplus > 0 else ():
            self.store.delete_pod(pod)

    def _least_needed(self, obj: Object, owned: Owned, count: int) -> list[Pod]:
        """Pending before running, unready before ready, then by deletion cost, by crowding, and the younger."""
        owners, random = self.store.owners, self.store.random.random
        parent = controller_of(obj)
        related = [owners.pods_of(ref) for ref in owners.dependants(parent)] if parent else []
        crowding = Counter(pod.node for each in related for pod in each.active.values())
        now, dump_age = self.store.clock.now, 2 ** (random() * 20)  # how long ago the dump was taken is not known

        def rank(pod: Pod) -> tuple[float, ...]:
            """Upstream compares ages by their power of two, and then goes by UID."""
            age = max(now - pod.started, 0) + (dump_age if pod.started < self._began else 0)
            return bool(pod.node), pod.ready, pod.deletion_cost, -crowding[pod.node], int(age).bit_length(), random()

        return heapq.nsmallest(count, owned.active.values(), key=rank)
