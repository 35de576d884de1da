"""The engine's store on sim. Each write goes through the API server, and every status is written, for its clients."""

from collections.abc import Iterable

import msgspec

from labctl.cluster import workload_status
from labctl.cluster.api.owners import controller_of
from labctl.cluster.api.store import Store
from labctl.cluster.controllers.disruption import BudgetCounts
from labctl.common.errors import ApiError, InputError
from labctl.kube.cluster import Cluster
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.kinds import KINDS, Object, Ref, amended, ref_of
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import Owner
from labctl.targets import fake_nodes
from labctl.targets.sim.apiserver.server import ApiServer

_PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}


class SimStore(Store):
    def __init__(self, server: ApiServer, seed: int) -> None:
        self._server, self._etcd = server, server.etcd
        self.cluster = Cluster(server.release)
        for obj in self._etcd:
            self._inform(None, obj)
        super().__init__(self.cluster, server.clock.work, seed)
        self._etcd.watchers.append(self._inform)
        server.check_quota = self._check_quota

    def close(self) -> None:
        self._etcd.watchers.remove(self._inform)

    def whole(self, ref: Ref) -> Object | None:
        return self._etcd.get(ref.kind, ref.namespace, ref.name)

    def synced(self, ref: Ref) -> None:
        if ref.kind in CONTROLLERS and (obj := self.whole(ref)):
            self._write_status(obj, self._counts(ref) | {"conditions": self._conditions(ref, obj) or None})
        super().synced(ref)

    def report_budget(self, key: str, status: BudgetCounts) -> None:
        if budget := self.whole(Ref("PodDisruptionBudget", key)):
            names = ("expectedPods", "currentHealthy", "desiredHealthy", "disruptionsAllowed")
            self._write_status(budget, dict(zip(names, status, strict=True)))

    def create(self, obj: Object) -> None:
        self._server.create(self.cluster.inferred.annotated(obj))

    def put(self, obj: Object) -> None:
        if (before := self.whole(ref_of(obj))) is None:
            obj = amended(obj, metadata=self._server.birth())
        elif before.get("spec") != obj.get("spec"):
            obj = amended(obj, metadata={"generation": before["metadata"].get("generation", 0) + 1})
        self._etcd.put(self.cluster.inferred.annotated(obj))

    def delete(self, ref: Ref) -> None:
        if obj := self.whole(ref):
            self._server.delete(obj)

    def set_node(self, old: Node, new: Node | None) -> None:
        """The engine itself only cordons and removes nodes."""
        if new is None:
            self.delete(Ref("Node", old.name))
        else:
            self._server.patch("Node", old.name, None, {"spec": {"unschedulable": new.unschedulable}}, status=False)

    def create_pods(self, pod: Object, names: Iterable[str]) -> None:
        pod = self.cluster.inferred[controller_of(pod)].admit(pod)
        for name in names:
            self._server.create(amended(pod, metadata={"name": name}))

    def bind(self, pod: Pod, node: str) -> None:
        namespace, _, name = pod.key.partition("/")
        self._server.bind(name, namespace, {"kind": "Node", "name": node})

    def nominate(self, pod: Pod, node: str) -> None:
        self._etcd.put(amended(self._pod(pod), status={"nominatedNodeName": node or None}))

    def set_owner(self, pod: Pod, owner: Owner | None) -> None:
        references = [msgspec.to_builtins(owner)] if owner else None
        self._etcd.put(amended(self._pod(pod), metadata={"ownerReferences": references}))

    def delete_pod(self, pod: Pod, *, preempted: bool = False) -> None:
        whole = self._pod(pod)
        if preempted:
            whole = self._etcd.put(amended(whole, status={"conditions": fake_nodes.with_conditions(whole, _PREEMPTED)}))
        self._server.delete(whole)

    def remove_pod(self, pod: Pod) -> None:
        self._server.delete(self._pod(pod), force=True)

    def _pod(self, pod: Pod) -> Object:
        whole = self.whole(Ref("Pod", pod.key))
        assert whole
        return whole

    def _inform(self, before: Object | None, after: Object | None) -> None:
        obj = after or before or {}
        kind = obj["kind"]
        if not (KINDS[kind].bears_on_scheduling or kind == "ControllerRevision"):
            return
        if after is None:
            self.cluster.remove(*ref_of(obj))
        elif kind in ("Pod", "Node"):
            self.cluster.update(after)
        else:
            self.cluster.put(self.cluster.inferred.load(after))

    def _check_quota(self, obj: Object) -> None:
        if not self.cluster.objects["ResourceQuota"]:
            return
        if obj["kind"] != "Pod":
            self.quotas.admit_object(obj)
        elif pod := self.cluster.pod_from(obj):
            self.quotas.admit_pod(pod)

    def _write_status(self, obj: Object, fields: Object) -> None:
        self._etcd.put(amended(obj, status={"observedGeneration": obj["metadata"].get("generation", 1)} | fields))

    def _counts(self, ref: Ref) -> Object:
        owned, summary = workload_status.groups(self, ref), workload_status.status(self, ref, {})
        total, ready = summary.running + summary.pending, sum(each.ready for each in owned)
        if ref.kind == "Job":
            return {"active": total or None, "ready": ready}
        if ref.kind == "DaemonSet":
            scheduled = {"desiredNumberScheduled": summary.wanted, "currentNumberScheduled": total}
            return scheduled | {"numberReady": ready, "numberAvailable": ready or None}
        return {"replicas": total, "readyReplicas": ready or None, "availableReplicas": ready or None}

    def _conditions(self, ref: Ref, obj: Object) -> list[Object]:
        """The first failure's message stays, or each new one would wake the controller again."""
        others = [each for each in obj.get("status", {}).get("conditions", ()) if each["type"] != "ReplicaFailure"]
        failure: ApiError | InputError | None = next(
            (self.failures[each.ref] for each in workload_status.groups(self, ref) if each.ref in self.failures), None
        )
        if failure is None or ref.kind in ("StatefulSet", "DaemonSet", "Job"):
            return others
        new = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": str(failure)}
        return [*others, fake_nodes.condition(obj, "ReplicaFailure") or new]
