"""The simulated API server's writes: admission, conflicts, bindings and deletion."""

from collections.abc import Callable, Sequence
from hashlib import sha256

from labctl.common.errors import ApiError, NotModelled
from labctl.kube import admission
from labctl.kube.objects import controllers
from labctl.kube.objects.fields import convert, merge
from labctl.kube.objects.kinds import KINDS, Object, amended
from labctl.kube.validation import errors
from labctl.kube.validation.objects import check_request, check_update
from labctl.kube.versions.releases import Release
from labctl.targets.fake_nodes import timestamp, with_conditions
from labctl.targets.sim.apiserver.etcd import Etcd, address
from labctl.targets.sim.clock import VirtualClock

UNDELETABLE = ("default", "kube-public", "kube-system")
MOST_REPLICAS = 50_000
_GATED = {"reason": "SchedulingGated", "message": "Scheduling is blocked due to non-empty scheduling gates"}
_SERVER_OWNS = ("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "generation", "resourceVersion")


def scope(kind: str, namespace: str | None) -> str:
    """Return the namespace that a request for a kind refers to, which is empty for a cluster-scoped kind."""
    if kind not in KINDS:
        raise ApiError(404, f"the server could not find the requested resource ({kind})")
    return (namespace or "default") if KINDS[kind].namespaced else ""


class ApiServer:
    """Handles the writes to the simulated cluster, and refuses them with the real API server's messages."""

    def __init__(self, etcd: Etcd, release: Release, clock: VirtualClock) -> None:
        self.etcd, self.release, self.clock = etcd, release, clock
        self.topology_labels: Sequence[str] = ()
        self.check_quota: Callable[[Object], None] = lambda obj: None

    def create(self, obj: Object) -> Object:
        kind, given = obj["kind"], obj.get("metadata") or {}
        namespace = scope(kind, given.get("namespace"))
        name = given.get("name") or self._generated(given.get("generateName"))
        if given.get("resourceVersion"):
            raise ApiError(500, "resourceVersion should not be set on objects to be created")
        if namespace and "deletionTimestamp" in self._existing("Namespace", "", namespace)["metadata"]:
            raise errors.forbidden(kind, name, errors.namespace_is_terminating(namespace))
        obj = self._admitted(amended(obj, metadata={"name": name, "namespace": namespace or None}))
        if obj.setdefault("apiVersion", KINDS[kind].api_version) != KINDS[kind].api_version:
            raise ApiError(400, f"the API version in the data does not match the expected {KINDS[kind].api_version}")
        if kind == "Pod" and obj["spec"]["priority"] and not obj["spec"].get("priorityClassName"):
            reason = f"the integer value of priority ({obj['spec']['priority']}) must not be provided in pod spec"
            raise errors.forbidden(kind, name, reason)
        if self.etcd.get(kind, namespace, name):
            raise ApiError(409, f'{errors.resource(kind)} "{name}" already exists')
        _check_modelled(obj)
        self.check_quota(obj)
        identity = self.new_identity() | {"generation": 1, "deletionTimestamp": None}
        return self.etcd.put(self._initialised(amended(obj, metadata=identity)))

    def patch(self, kind: str, name: str, namespace: str | None, patch: Object, status: bool) -> Object:
        before = self._existing(kind, scope(kind, namespace), name)
        merged, was = merge(before, patch), before["metadata"]
        if (renamed := merged.get("metadata", {}).get("name")) != name:
            raise ApiError(400, f"the name of the object ({renamed}) does not match the name on the URL ({name})")
        if merged["metadata"].get("resourceVersion", was["resourceVersion"]) != was["resourceVersion"]:
            reason = "the object has been modified; please apply your changes to the latest version and try again"
            raise _conflict(errors.resource(kind), name, reason)
        kept = ("apiVersion", "kind", "spec" if status else "status")
        after = {
            key: item for key, item in (merged | {key: before.get(key) for key in kept}).items() if item is not None
        }
        after = amended(after, metadata={field: was.get(field) for field in (*_SERVER_OWNS, "namespace")})
        if kind == "Pod" and after.get("spec") != before["spec"]:
            after = self._admitted(after)  # which puts the default tolerations back
        with errors.refusals(before):
            check_update(before, after, self.release)
        _check_modelled(after)
        if after.get("spec") != before.get("spec"):
            after = amended(after, metadata={"generation": was.get("generation", 0) + 1})
        after = self.etcd.put(after)
        if "deletionTimestamp" in was:
            self.delete(after)
        return after

    def delete(self, obj: Object, owners: frozenset[str] = frozenset(), *, force: bool = False) -> None:
        """Delete an object, or mark it for deletion if it has a finalizer or a grace period.

        Its dependants are deleted first, so that Ctrl-C cannot leave one without its owner.
        """
        kind, namespace, name = address(obj)
        if kind == "Namespace" and name in UNDELETABLE:
            raise errors.forbidden(kind, name, "this namespace may not be deleted")
        for inside in self.etcd.within(name) if kind == "Namespace" else ():
            self.delete(inside, force=force)
        if (found := self.etcd.get(kind, namespace, name)) is None:
            return
        grace = 0 if force else _grace_period(found)
        if grace or found["metadata"].get("finalizers") or (kind == "Namespace" and self.etcd.within(name)):
            since = found["metadata"].get("deletionTimestamp") or timestamp(self.clock.now() + grace)
            found = amended(found, metadata={"deletionTimestamp": since, "deletionGracePeriodSeconds": grace})
            self.etcd.put(amended(found, status={"phase": "Terminating"}) if kind == "Namespace" else found)
            return
        for dependant in self.etcd.owned_by(found):
            self._collect(dependant, owners | {found["metadata"]["uid"]}, force)
        self.etcd.remove(found)

    def bind(self, name: str, namespace: str, target: Object) -> None:
        kind, node = target.get("kind", ""), target.get("name")
        if kind not in ("Node", ""):
            raise ApiError(500, f'target.kind: Unsupported value: "{kind}": supported values: "Node", "<empty>"')
        if not node:
            raise ApiError(500, "target.name: Required value")
        pod = self._existing("Pod", namespace, name)
        if "deletionTimestamp" in pod["metadata"]:
            raise _conflict("pods/binding", name, f"pod {name} is being deleted, cannot be assigned to a host")
        if present := pod["spec"].get("nodeName"):
            raise _conflict("pods/binding", name, f'pod {name} is already assigned to node "{present}"')
        if pod["spec"].get("schedulingGates"):
            raise _conflict("pods/binding", name, f"pod {name} has non-empty .spec.schedulingGates")
        pod = self.with_scheduled(amended(pod, spec={"nodeName": node}), "True")
        self.etcd.put(self._with_topology_labels(pod) if kind else pod)

    def with_scheduled(self, pod: Object, status: str, **details: str) -> Object:
        """Return a pod with its PodScheduled condition set."""
        earlier = (each for each in pod.get("status", {}).get("conditions", ()) if each["type"] == "PodScheduled")
        since = next((each.get("lastTransitionTime") for each in earlier if each["status"] == status), None)
        new = {"type": "PodScheduled", "status": status, "lastTransitionTime": since or timestamp(self.clock.now())}
        return amended(pod, status={"conditions": with_conditions(pod, new | details)})

    def new_identity(self) -> Object:
        """Return a uid and a creationTimestamp for the next object to be stored."""
        text = sha256(str(self.etcd.revision).encode()).hexdigest()
        uid = "-".join((text[:8], text[8:12], text[12:16], text[16:20], text[20:32]))
        return {"uid": uid, "creationTimestamp": timestamp(self.clock.now())}

    def _generated(self, prefix: str | None) -> str:
        return prefix + controllers.pod_name(prefix, self.etcd.revision)[-5:] if prefix else ""

    def _admitted(self, obj: Object) -> Object:
        with errors.refusals(obj):
            check_request(obj, self.release)
            return admission.admit(obj, self.etcd.list, self.release)

    def _initialised(self, obj: Object) -> Object:
        match obj["kind"]:
            case "Namespace":
                return obj | {"status": {"phase": "Active"}}
            case "Node":
                return {"spec": {}, "status": {}} | obj
            case "DaemonSet" | "Job":
                return obj | {"status": {}}
            case "PersistentVolume" | "PersistentVolumeClaim":
                return obj | {"status": {"phase": "Available" if obj["kind"] == "PersistentVolume" else "Pending"}}
            case "Deployment" | "ReplicaSet" | "ReplicationController" | "StatefulSet":
                return obj | {"spec": {"replicas": 1} | obj["spec"], "status": {}}
            case "Pod":
                pod = self._with_topology_labels(obj | {"status": {"phase": "Pending"}})
                return self.with_scheduled(pod, "False", **_GATED) if pod["spec"].get("schedulingGates") else pod
        return obj

    def _with_topology_labels(self, pod: Object) -> Object:
        node = self.etcd.get("Node", "", pod["spec"].get("nodeName", ""))
        return admission.with_topology_labels(pod, node, self.topology_labels) if node else pod

    def _collect(self, dependant: Object, gone: frozenset[str], force: bool) -> None:
        if (found := self.etcd.get(*address(dependant))) is None or found["metadata"]["uid"] in gone:
            return
        if owners := [owner for owner in found["metadata"]["ownerReferences"] if owner["uid"] not in gone]:
            self.etcd.put(amended(found, metadata={"ownerReferences": owners}))
        else:
            self.delete(found, gone, force=force)

    def _existing(self, kind: str, namespace: str, name: str) -> Object:
        if (found := self.etcd.get(kind, namespace, name)) is None:
            raise ApiError(404, f'{errors.resource(kind)} "{name}" not found')
        return found


def _conflict(resource: str, name: str, reason: str) -> ApiError:
    return ApiError(409, f'Operation cannot be fulfilled on {resource} "{name}": {reason}')


def _grace_period(obj: Object) -> int:
    """Return the seconds for which a deleted object stays. Only an unfinished pod on a node has any."""
    if obj["kind"] != "Pod" or not obj["spec"].get("nodeName") or obj["status"].get("phase") in ("Succeeded", "Failed"):
        return 0
    return int(obj["metadata"].get("deletionGracePeriodSeconds", obj["spec"].get("terminationGracePeriodSeconds", 30)))


def _check_modelled(obj: Object) -> None:
    if obj["kind"] in controllers.CONTROLLERS and convert(obj, controllers.Controller).wanted() > MOST_REPLICAS:
        raise NotModelled(f"more than {MOST_REPLICAS:,} replicas on sim. `labctl simulate` takes more")
