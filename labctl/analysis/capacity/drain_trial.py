"""Tries the drain of one node after another on a single copy of the cluster, and undoes each that does harm."""

from collections import Counter
from collections.abc import Collection, Iterator

from labctl.analysis.capacity.losses import UNDO_ROUNDS
from labctl.analysis.run import Run
from labctl.cluster.drain import is_workload
from labctl.cluster.files.read import ClusterFiles
from labctl.cluster.undo_log import UndoLog
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.kinds import Ref
from labctl.kube.objects.pods import Pod, Role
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
        self._harmed: set[str] = set()  # the workloads that earlier drains would have harmed
        self._changes = UndoLog(self._cluster)

    def drain(self, node: str) -> str | None:
        """Drain a node, on top of the earlier ones. If that does harm, undo it and return the harm.

        The pods that are the hardest to place go first, so that most failures show before the others have moved.
        """
        self._changes.forget()
        self._attempts.clear()
        for pods in (self._hardest_on(node), None):
            self._engine.drain.add(node, pods)
            self._engine.run()
            for _, harm in self._harm():
                self._undo(node)
                return harm
        return None

    def drain_together(self, nodes: Collection[str]) -> set[str]:
        """Drain nodes at once, and return those that had a pod of a harmed workload. Nothing is undone.

        Pods with required affinity to other pods go first, as they can fail however much capacity is free.
        """
        pods = [pod for node in nodes for pod in self._store.pods_on(node)]
        for first in (True, False):
            for node in nodes:
                self._engine.drain.add(node, filter(_has_required_terms, self._store.pods_on(node)) if first else None)
            self._engine.run()
            if harmed := {workload for workload, _ in self._harm()}:
                return {pod.node for pod in pods if self._workload(pod) in harmed} or set(nodes)
        return set()

    def _hardest_on(self, node: str) -> list[Pod]:
        pods = list(filter(is_workload, self._store.pods_on(node)))
        largest = max(pods, key=lambda pod: pod.template.demand.requests.get("cpu", 0), default=None)
        return [pod for pod in pods if pod is largest or self._workload(pod) in self._harmed]

    def _undo(self, node: str) -> None:
        self._engine.drain.uncordon(node)
        for _ in range(UNDO_ROUNDS):  # a controller may react to the undoing
            if self._changes.undo():
                self._engine.run()

    def _harm(self) -> Iterator[tuple[str, str]]:
        """Yield each workload that the latest drain has harmed, with a description."""
        pods = self._cluster.pods
        for key, why in self._engine.drain.refused().items():
            yield self._workload(pods[key]), f"its pod {key} cannot be evicted: {why}"
        for key in self._changes.pods:
            if (pod := pods.get(key)) and key not in self._pending_before and (trouble := self._trouble(pod)):
                self._harmed.add(workload := self._workload(pod))
                yield workload, f"a pod of {workload} {trouble}"
        lost: Counter[Ref] = Counter()
        for key, old in self._changes.pods.items():
            for each, sign in ((old, 1), (pods.get(key), -1)):
                if each and each.template.owner and not each.template.terminating:
                    lost[self._store.owners.of_pod(each.template).ref] += sign
        for ref in +lost:  # as when a quota refuses the new pod, or a Job has failed
            workload, error = "/".join(self._store.owners.top(ref)), self._store.failures.get(ref)
            yield workload, f"{workload} would not replace its pod" + (f": {error}" if error else "")

    def _trouble(self, pod: Pod) -> str | None:
        last = self._attempts.get(pod.key)
        if last and last.victims:
            return "would preempt other pods"
        if not pod.node:
            return "would stay Pending" + (f": {last.message or f'not modelled: {last.not_modelled}'}" if last else "")
        if pod.node in self._engine.drain.nodes and is_workload(pod):
            return "would never end" if pod.template.terminating else "would come back after the drain"
        return (obstacle := self._store.obstacles.of(pod)) and f"could not run on {pod.node}: {obstacle}"

    def _workload(self, pod: Pod) -> str:
        owners = self._store.owners
        return "/".join(owners.top(owners.of_pod(pod.template).ref)) if pod.template.owner else pod.key

    def _record(self, effect: Effect) -> None:
        if isinstance(effect, Attempt):
            earlier = self._attempts.get(effect.pod)
            self._attempts[effect.pod] = earlier if earlier and earlier.victims else effect


def _has_required_terms(pod: Pod) -> bool:
    return any(term.role is not Role.PREFERRED for term in pod.template.terms)
