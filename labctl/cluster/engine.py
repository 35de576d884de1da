"""Runs a store's controllers, stand-ins and schedulers, moving the clock on to whatever is due next."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from labctl.cluster.api.store import Store
from labctl.cluster.controllers.adoption import Adoption
from labctl.cluster.controllers.daemon_set import DaemonSetController
from labctl.cluster.controllers.deployment import DeploymentController
from labctl.cluster.controllers.disruption import DisruptionController
from labctl.cluster.controllers.ephemeral import EphemeralController
from labctl.cluster.controllers.job import JobController
from labctl.cluster.controllers.nodes import NodeController
from labctl.cluster.controllers.replica_set import ReplicaSetController
from labctl.cluster.controllers.stateful_set import StatefulSetController
from labctl.cluster.controllers.volumes import VolumeController
from labctl.cluster.drain import Drain
from labctl.cluster.fake_kubelet import FakeKubelet
from labctl.cluster.fake_provisioner import FakeProvisioner
from labctl.common.errors import NotModelled
from labctl.kube.objects.fields import merge
from labctl.kube.objects.kinds import Ref
from labctl.kube.objects.pods import Pod
from labctl.scheduler.effects import Attempt, Effect, Evict, Nominate

if TYPE_CHECKING:  # sim runs without NumPy until a pod waits
    from labctl.scheduler.scheduler import Scheduler

WORKLOAD_CONTROLLERS = {
    "Deployment": DeploymentController,
    "ReplicaSet": ReplicaSetController,
    "ReplicationController": ReplicaSetController,
    "StatefulSet": StatefulSetController,
    "DaemonSet": DaemonSetController,
    "Job": JobController,
}
MOST_DISRUPTIONS_PER_POD = 50


class Engine:
    """Controllers answer what changes from now on. `start` has them look over what is there already, too."""

    def __init__(self, store: Store) -> None:
        self.store, self.cluster, self.clock = store, store.cluster, store.clock
        self.schedulers: dict[Scheduler, Callable[[Effect], None]] = {}
        self.kubelet = FakeKubelet(store)
        self.budgets = DisruptionController(store)
        self.drain = Drain(store, self.budgets)
        self._volumes = VolumeController(store, FakeProvisioner(store).provision)
        self._others = Adoption(store), NodeController(store), EphemeralController(store)
        for kind, controller in WORKLOAD_CONTROLLERS.items():
            controller(store, kind)
        self._most_disruptions = 0
        self._stepping = False
        self.cluster.on_pod.insert(0, self._pod_changed)  # ahead of the store's, which queues the pod's controller

    def start(self) -> None:
        """Pods that are terminating already are left to `kubelet.start`."""
        for controller in (*self._others, self._volumes, self.budgets):
            controller.start()
        # Workloads are first synced in the order of the files.
        in_the_files = (ref for ref in self.cluster.sources if ref.kind in WORKLOAD_CONTROLLERS)
        for ref in (
            *in_the_files,
            *(Ref(kind, key) for kind in WORKLOAD_CONTROLLERS for key in self.cluster.objects[kind]),
        ):
            self.store.enqueue(ref)

    def add(self, scheduler: "Scheduler", listener: Callable[[Effect], None]) -> None:
        """The listener hears of each effect before it is applied."""
        scheduler.watch()
        self.schedulers[scheduler] = listener

    def remove(self, scheduler: "Scheduler") -> None:
        scheduler.stop()
        del self.schedulers[scheduler]

    def settle(self) -> None:
        """Do all that is due at this moment."""
        busy = True
        while busy:
            self.clock.run_due()
            busy = self._step() | self.clock.end_turn()

    def run(self, until: float | None = None) -> None:
        """Up to that time or, with none, until nothing more can change."""
        self._most_disruptions = len(self.store.disruptions) + MOST_DISRUPTIONS_PER_POD * (len(self.cluster.pods) + 100)
        while True:
            self.settle()
            due = self.clock.next_due()
            if until is None and due == math.inf and all(scheduler.at_rest() for scheduler in self.schedulers):
                return
            due = min((due, *(scheduler.next_due() for scheduler in self.schedulers)))
            if until is not None and due > until:
                self.clock.now = max(until, self.clock.now)
                return
            self.clock.now = max(due, self.clock.now)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """A scheduler hears that a pod has gone, and retries those that wait, before a controller can replace it."""
        if new is None and old and old.node and any(each.queue.unschedulable for each in self.schedulers):
            self.clock.soon(self._retry_waiting, "")

    def _retry_waiting(self, _: str) -> None:
        """Not where new pods are queued too, or any waiting pod would change the order of those."""
        if not (self._stepping or any(each.queue.active for each in self.schedulers)):
            self._step()

    def _step(self) -> bool:
        """Says whether any scheduler had something to do."""
        busy, self._stepping = False, True
        try:
            for scheduler, listener in list(self.schedulers.items()):
                for effect in scheduler.step(self.clock.now):
                    listener(effect)
                    self._apply(effect)
                    busy = True
        finally:
            self._stepping = False
        return busy

    def _apply(self, effect: Effect) -> None:
        store, pods = self.store, self.cluster.pods
        if isinstance(effect, Attempt):
            if effect.node:
                store.bind(pods[effect.pod], effect.node)
                return
            store.nominate(pods[effect.pod], effect.nominated or "")
            if effect.victims:
                self._check_rest(effect)
                self.clock.run_due()  # the next preemption sees the budgets that this one has drawn on
        elif isinstance(effect, Evict):
            store.disrupt(pods[effect.pod], "preemption", effect.preemptor)
        elif isinstance(effect, Nominate):
            store.nominate(pods[effect.pod], effect.node)
        elif (current := self.cluster.objects[effect.kind].get(effect.key)) and effect.applies_to(current):
            store.put(merge(current, effect.patch))

    def _check_rest(self, attempt: Attempt) -> None:
        if 0 < self._most_disruptions < len(self.store.disruptions):
            raise NotModelled(f"the cluster never comes to rest: pods such as {attempt.pod} go on evicting others")
