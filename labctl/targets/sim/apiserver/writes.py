"""Sends the engine's writes through the simulated API server, so that its clients see them."""

from collections.abc import Iterable

import msgspec

from labctl.cluster.api.owners import controller_of
from labctl.kube.cluster import Cluster
from labctl.kube.objects.kinds import KINDS, Object, Ref, amended, ref_of
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import Owner
from labctl.targets import fake_nodes
from labctl.targets.sim.apiserver.server import ApiServer

_PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}


class ServerWrites:
    """The `Writes` of the `sim` target. It keeps `cluster` in step with etcd, as an informer does, until `close`."""

    def __init__(self, server: ApiServer) -> None:
        self._server, self._etcd = server, server.etcd
        self.cluster = Cluster(server.release)
        for obj in self._etcd:
            self._inform(None, obj)
        self._etcd.watchers.append(self._inform)

    def close(self) -> None:
        self._etcd.watchers.remove(self._inform)

    def create(self, obj: Object) -> None:
        if (ref := controller_of(obj)) and ref.kind == "Pod" and (pod := self._etcd.find(ref)):
            [owner] = obj["metadata"]["ownerReferences"]  # the engine does not know every pod's uid
            obj = amended(obj, metadata={"ownerReferences": [owner | {"uid": pod["metadata"]["uid"]}]})
        self._server.create(self.cluster.inferred.annotated(obj))

    def put(self, obj: Object) -> None:
        if (before := self._etcd.find(ref_of(obj))) is None:
            obj = amended(obj, metadata=self._server.new_identity())
        elif before.get("spec") != obj.get("spec"):
            obj = amended(obj, metadata={"generation": before["metadata"].get("generation", 0) + 1})
        self._etcd.put(self.cluster.inferred.annotated(obj))

    def delete(self, ref: Ref) -> None:
        if obj := self._etcd.find(ref):
            self._server.delete(obj)

    def set_node(self, old: Node, new: Node | None) -> None:
        """Cordon, uncordon or delete a node. The engine makes no other change to nodes."""
        if new is None:
            self.delete(Ref("Node", old.name))
        else:
            self._server.patch("Node", old.name, None, {"spec": {"unschedulable": new.unschedulable}}, status=False)

    def create_pods(self, pod: Object, names: Iterable[str]) -> None:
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

    def delete_pod(self, pod: Pod, *, graceful: bool, preempted: bool) -> None:
        obj = self._pod(pod)
        if preempted:
            obj = self._etcd.put(amended(obj, status={"conditions": fake_nodes.with_conditions(obj, _PREEMPTED)}))
        self._server.delete(obj, force=not graceful)

    def _pod(self, pod: Pod) -> Object:
        obj = self._etcd.find(Ref("Pod", pod.key))
        assert obj
        return obj

    def _inform(self, before: Object | None, after: Object | None) -> None:
        obj = after or before or {}
        kind = obj["kind"]
        if not KINDS[kind].affects_scheduling:
            return
        if after is None:
            self.cluster.remove(*ref_of(obj))
        elif kind in ("Pod", "Node"):
            self.cluster.update(after)
        else:
            self.cluster.put(self.cluster.inferred.load(after))
