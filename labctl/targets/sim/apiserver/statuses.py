"""Writes the statuses of workloads and PodDisruptionBudgets, which only the API server's clients read."""

from labctl.cluster import workload_status
from labctl.cluster.api.store import Store
from labctl.cluster.controllers.disruption import BudgetCounts
from labctl.common.errors import ApiError, InputError
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.kinds import Object, Ref, amended
from labctl.targets import fake_nodes
from labctl.targets.sim.apiserver.etcd import Etcd


class StatusWriter:
    """Copies the engine's counts into the `status` of the objects in etcd."""

    def __init__(self, store: Store, etcd: Etcd) -> None:
        self._store, self._etcd = store, etcd

    def write_workload(self, ref: Ref) -> None:
        if ref.kind in CONTROLLERS and (obj := self._etcd.find(ref)):
            self._write(obj, self._counts(ref) | {"conditions": self._conditions(ref, obj) or None})

    def write_budget(self, key: str, status: BudgetCounts) -> None:
        if budget := self._etcd.find(Ref("PodDisruptionBudget", key)):
            names = ("expectedPods", "currentHealthy", "desiredHealthy", "disruptionsAllowed")
            self._write(budget, dict(zip(names, status, strict=True)))

    def _write(self, obj: Object, fields: Object) -> None:
        self._etcd.put(amended(obj, status={"observedGeneration": obj["metadata"].get("generation", 1)} | fields))

    def _counts(self, ref: Ref) -> Object:
        owned, summary = workload_status.groups(self._store, ref), workload_status.status(self._store, ref, {})
        total, ready = summary.running + summary.stalled + summary.pending, sum(each.ready for each in owned)
        if ref.kind == "Job":
            return {"active": total or None, "ready": ready}
        if ref.kind == "DaemonSet":
            scheduled = {"desiredNumberScheduled": summary.wanted, "currentNumberScheduled": total}
            return scheduled | {"numberReady": ready, "numberAvailable": ready or None}
        return {"replicas": total, "readyReplicas": ready or None, "availableReplicas": ready or None}

    def _conditions(self, ref: Ref, obj: Object) -> list[Object]:
        """Return a workload's conditions. ReplicaFailure keeps its first message, as a new one would cause a sync."""
        others = [each for each in obj.get("status", {}).get("conditions", ()) if each["type"] != "ReplicaFailure"]
        failure: ApiError | InputError | None = next(
            (
                self._store.failures[each.ref]
                for each in workload_status.groups(self._store, ref)
                if each.ref in self._store.failures
            ),
            None,
        )
        if failure is None or ref.kind in ("StatefulSet", "DaemonSet", "Job"):
            return others
        new = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": str(failure)}
        return [*others, fake_nodes.condition(obj, "ReplicaFailure") or new]
