"""Tries the drain of one node after another on a single copy of the cluster, and undoes each that does harm."""

from collections import Counter

from labctl.analysis.capacity.losses import UNDO_ROUNDS
from labctl.analysis.run import Run
from labctl.cluster.drain import is_workload
from labctl.cluster.files.read import ClusterFiles
from labctl.cluster.undo_log import UndoLog
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.kinds import Ref
from labctl.scheduler.effects import Attempt, Effect
from labctl.scheduler.scheduler import Scheduler


class DrainTrial:
    """A quick test of each drain, which looks only at the pods that it changes. It does not replace a simulation."""

    def __init__(self, settled: Cluster, config: Config, seed: int) -> None:
        self._engine = Run(ClusterFiles(settled), config, seed).answer().engine
        self._cluster, self._store = self._engine.cluster, self._engine.store
        self._scheduler = Scheduler(self._cluster, config, settled.release, seed=seed)
        self._scheduler.keep_lost_nodes()  # this also keeps the node table across cordons
        self._engine.add(self._scheduler, self._record)
        self._pending_before = set(self._scheduler.pending())
        for key in self._pending_before:
            self._scheduler.queue.remove(key)
        self._attempts: dict[str, Attempt] = {}
        self._changes = UndoLog(self._cluster)

    def drain(self, node: str) -> str | None:
        """Drain a node, on top of the earlier ones. If that does harm, undo it and return the harm."""
        self._changes.forget()
        self._attempts.clear()
        self._engine.drain.add(node)
        self._engine.run()
        if harm := self._harm(node):
            self._engine.drain.uncordon(node)
            for _ in range(UNDO_ROUNDS):  # a controller may react to the undoing
                if self._changes.undo():
                    self._engine.run()
        return harm

    def _harm(self, node: str) -> str | None:
        for key, why in self._engine.drain.refused().items():
            return f"its pod {key} cannot be evicted: {why}"
        for left in filter(is_workload, self._store.pods_on(node)):
            return f"its pod {left.key} {'never ends' if left.template.terminating else 'comes back after the drain'}"
        for attempt in self._attempts.values():
            if attempt.victims:
                return f"a pod of {self._workload(attempt.pod)} would preempt other pods"
        for key in self._changes.pods:
            if (pod := self._cluster.pods.get(key)) is None or key in self._pending_before:
                continue
            if not pod.node:
                last = self._attempts.get(key)
                why = (last.message or f"not modelled: {last.not_modelled}") if last else ""
                return f"a pod of {self._workload(key)} would stay Pending" + (f": {why}" if why else "")
            if obstacle := self._store.obstacles.of(pod):
                return f"a pod of {self._workload(key)} could not run on {pod.node}: {obstacle}"
        return self._missing_pods()

    def _missing_pods(self) -> str | None:
        """Name a workload that did not replace an evicted pod, as when a quota refuses it or a Job has failed."""
        lost: Counter[Ref] = Counter()
        for key, old in self._changes.pods.items():
            for pod, sign in ((old, 1), (self._cluster.pods.get(key), -1)):
                if pod and pod.template.owner and not pod.template.terminating:
                    lost[self._store.owners.of_pod(pod.template).ref] += sign
        for ref in +lost:
            why = self._store.failures.get(ref)
            return f"{'/'.join(self._store.owners.top(ref))} would not replace its pod" + (f": {why}" if why else "")
        return None

    def _workload(self, key: str) -> str:
        pod, owners = self._cluster.pods.get(key), self._store.owners
        return "/".join(owners.top(owners.of_pod(pod.template).ref)) if pod and pod.template.owner else key

    def _record(self, effect: Effect) -> None:
        if isinstance(effect, Attempt):
            earlier = self._attempts.get(effect.pod)
            self._attempts[effect.pod] = earlier if earlier and earlier.victims else effect
