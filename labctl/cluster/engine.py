"""The event loop of the simulated cluster: every actor runs on one clock, and the scheduler steps after each event."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from labctl.cluster.api.owners import controller_of
from labctl.cluster.api.store import Store
from labctl.cluster.controllers.adoption import Adoption
from labctl.cluster.controllers.daemon_set import DaemonSetController
from labctl.cluster.controllers.deployment import DeploymentController
from labctl.cluster.controllers.device_taints import DeviceTaintController
from labctl.cluster.controllers.disruption import DisruptionController
from labctl.cluster.controllers.ephemeral import EphemeralController
from labctl.cluster.controllers.job import JobController
from labctl.cluster.controllers.node_lifecycle import NodeLifecycleController
from labctl.cluster.controllers.nodes import NodeController
from labctl.cluster.controllers.replica_set import ReplicaSetController
from labctl.cluster.controllers.resource_claims import ResourceClaimController
from labctl.cluster.controllers.stateful_set import StatefulSetController
from labctl.cluster.controllers.volumes import VolumeController
from labctl.cluster.drain import Drain
from labctl.cluster.fake_kubelet import FakeKubelet
from labctl.cluster.fake_provisioner import FakeProvisioner
from labctl.cluster.latency import PREEMPTION, SCHEDULING_CYCLE
from labctl.common.errors import NotModelled
from labctl.kube.objects.fields import merge
from labctl.kube.objects.kinds import Ref, ref_of
from labctl.scheduler.effects import Attempt, CreateObject, Effect, Evict, Nominate

if TYPE_CHECKING:  # the sim target does not load NumPy until there is a pod to schedule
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


@dataclass
class _Attached:
    """A scheduler that the engine runs."""

    scheduler: "Scheduler"
    listener: Callable[[Effect], None]
    due: float = -math.inf  # when it next has something to do, unless a pod, a node or another object changes first
    busy: bool = False  # whether the time that its last attempts take has yet to pass
    unfinished: Iterator[Effect] | None = None  # the rest of a step that is waiting for a preemption's requests

    def release(self, _: str) -> None:
        self.busy = False


class Engine:
    """Runs the controllers, the fake kubelet and provisioner, and any schedulers over one store.

    Controllers react to changes from now on. After `start`, they also sync the objects that are there already.
    With `fake_nodes`, as on the sim and local targets, every pod starts and stays Ready, whatever its node.
    """

    def __init__(self, store: Store, *, fake_nodes: bool = False) -> None:
        self.store, self.cluster, self.clock = store, store.cluster, store.clock
        self._schedulers: dict[Scheduler, _Attached] = {}
        self._cycle_time, self._preemption_time = map(self.clock.latencies.draw, (SCHEDULING_CYCLE, PREEMPTION))
        self.kubelet = FakeKubelet(store, meets_obstacles=not fake_nodes)
        self.node_lifecycle = NodeLifecycleController(store)
        if not fake_nodes:
            self.cluster.on_node.append(self.node_lifecycle.mark_pods_unready)
        self.budgets = DisruptionController(store)
        self.drain = Drain(store, self.budgets)
        self._volumes = VolumeController(store, FakeProvisioner(store).provision)
        self._others = (
            Adoption(store),
            NodeController(store),
            EphemeralController(store),
            ResourceClaimController(store),
            DeviceTaintController(store),
        )
        for kind, controller in WORKLOAD_CONTROLLERS.items():
            controller(store, kind)
        self._most_disruptions = 0
        for handlers in (self.cluster.on_pod, self.cluster.on_node, self.cluster.on_object):
            handlers.append(self._wake_schedulers)

    def start(self) -> None:
        """Have the controllers sync the existing objects. Pods that are terminating are left to `kubelet.start`."""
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
        """Attach a scheduler. The listener is called with each of its effects before the effect is applied."""
        scheduler.watch()
        self._schedulers[scheduler] = _Attached(scheduler, listener)

    def remove(self, scheduler: "Scheduler") -> None:
        scheduler.stop()
        del self._schedulers[scheduler]

    def run(self, until: float | None = None) -> None:
        """Run up to the time `until` or, without one, until nothing more can change."""
        clock, end = self.clock, math.inf if until is None else until
        self._most_disruptions = len(self.store.disruptions) + MOST_DISRUPTIONS_PER_POD * (len(self.cluster.pods) + 100)
        self._wake_schedulers()
        while True:
            retry = math.inf
            for each in list(self._schedulers.values()):
                if not each.busy and each.due <= clock.now:
                    self._step(each)
                # Retries that would only repeat a failure are skipped, unless the caller is watching time pass.
                if not each.busy and each.due < clock.next_due():
                    retry = retry if until is None and each.scheduler.is_settled() else min(retry, each.due)
            due = min(retry, clock.next_due())
            if due == math.inf or due > max(end, clock.now):
                clock.now = clock.now if until is None else max(until, clock.now)
                return
            if due == retry:
                clock.now = max(due, clock.now)
            else:
                clock.run_next()

    def _step(self, attached: _Attached) -> None:
        """Let a scheduler do what it can now. It is then busy for as long as a real one would have taken."""
        effects = attached.unfinished or attached.scheduler.step(self.clock.now)
        attached.unfinished, seconds = None, 0.0
        for effect in effects:
            attached.listener(effect)
            attached.busy = True
            self._apply(effect)
            if isinstance(effect, Attempt):
                seconds += self._cycle_time * (1 + effect.evaluated / 100)
                if effect.victims:
                    attached.unfinished, seconds = effects, seconds + self._preemption_time
                    break
        if attached.busy:
            self.clock.after(seconds, attached.release, "")
        else:
            attached.due = attached.scheduler.next_due()

    def _wake_schedulers(self, *_: object) -> None:
        for each in self._schedulers.values():
            each.due = -math.inf

    def _apply(self, effect: Effect) -> None:
        store, pods = self.store, self.cluster.pods
        if isinstance(effect, Attempt):
            if effect.node:
                store.bind(pods[effect.pod], effect.node)
                return
            store.nominate(pods[effect.pod], effect.nominated or "")
            if effect.victims:
                self._check_for_endless_preemption(effect)
        elif isinstance(effect, Evict):
            store.disrupt(pods[effect.pod], "preemption", effect.preemptor)
        elif isinstance(effect, Nominate):
            store.nominate(pods[effect.pod], effect.node)
        elif isinstance(effect, CreateObject):
            with store.creating(controller_of(effect.obj) or ref_of(effect.obj)):
                store.create(effect.obj)
        elif (current := self.cluster.objects[effect.kind].get(effect.key)) and effect.applies_to(current):
            store.put(merge(current, effect.for_object(current)))

    def _check_for_endless_preemption(self, attempt: Attempt) -> None:
        """Stop a run in which pods keep preempting each other's replacements."""
        if 0 < self._most_disruptions < len(self.store.disruptions):
            raise NotModelled(f"the cluster never settles: pods such as {attempt.pod} keep evicting others")
