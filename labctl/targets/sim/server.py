"""The simulated API server's writes: admission, conflicts, bindings and deletion."""

import re
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from labctl.errors import ApiError, InputError, NotModelled
from labctl.kube import admission
from labctl.kube.objects import controllers
from labctl.kube.objects.fields import without_nulls
from labctl.kube.objects.kinds import KINDS, Object
from labctl.kube.versions.releases import Release
from labctl.targets import rules
from labctl.targets.nodes import timestamp, with_conditions
from labctl.targets.sim.clock import VirtualClock
from labctl.targets.sim.store import Store, address, amended

UNDELETABLE = ("default", "kube-public", "kube-system")
MOST_REPLICAS = 50_000
_GATED = {"reason": "SchedulingGated", "message": "Scheduling is blocked due to non-empty scheduling gates"}
_SERVER_OWNS = ("creationTimestamp", "deletionTimestamp", "generation", "resourceVersion")


def merge(value: Any, patch: Any) -> Any:
    """RFC 7386, which leaves `value` as it is."""
    if not isinstance(patch, dict):
        return without_nulls(patch)
    result = dict(value) if isinstance(value, dict) else {}
    for name, item in patch.items():
        if item is None:
            result.pop(name, None)
        else:
            result[name] = merge(result.get(name), item)
    return result


def scope(kind: str, namespace: str | None) -> str:
    if kind not in KINDS:
        raise ApiError(404, f"the server could not find the requested resource ({kind})")
    return (namespace or "default") if KINDS[kind].namespaced else ""


class ApiServer:
    def __init__(self, store: Store, release: Release, clock: VirtualClock) -> None:
        self.store, self.release, self.clock = store, release, clock
        self.topology_labels: Sequence[str] = ()

    def create(self, obj: Object) -> Object:
        kind, given = obj["kind"], obj.get("metadata") or {}
        namespace = scope(kind, given.get("namespace"))
        name = given.get("name") or self._generated(given.get("generateName"))
        if given.get("resourceVersion"):
            raise ApiError(500, "resourceVersion should not be set on objects to be created")
        if namespace and "deletionTimestamp" in self._existing("Namespace", "", namespace)["metadata"]:
            reason = f"unable to create new content in namespace {namespace} because it is being terminated"
            raise rules.forbidden(kind, name, reason)
        obj = self._admitted(amended(obj, metadata={"name": name, "namespace": namespace or None}))
        if obj.setdefault("apiVersion", KINDS[kind].api_version) != KINDS[kind].api_version:
            raise ApiError(400, f"the API version in the data does not match the expected {KINDS[kind].api_version}")
        if kind == "Pod" and obj["spec"]["priority"] and not obj["spec"].get("priorityClassName"):
            reason = f"the integer value of priority ({obj['spec']['priority']}) must not be provided in pod spec"
            raise rules.forbidden(kind, name, reason)
        if self.store.get(kind, namespace, name):
            raise ApiError(409, f'{rules.resource(kind)} "{name}" already exists')
        _check_modelled(obj)
        born = self.birth() | {"generation": 1, "deletionTimestamp": None}
        return self.store.put(self._initialised(amended(obj, metadata=born)))

    def patch(self, kind: str, name: str, namespace: str | None, patch: Object, status: bool) -> Object:
        before = self._existing(kind, scope(kind, namespace), name)
        merged, was = merge(before, patch), before["metadata"]
        if (renamed := merged.get("metadata", {}).get("name")) != name:
            raise ApiError(400, f"the name of the object ({renamed}) does not match the name on the URL ({name})")
        if merged["metadata"].get("resourceVersion", was["resourceVersion"]) != was["resourceVersion"]:
            reason = "the object has been modified; please apply your changes to the latest version and try again"
            raise _conflict(rules.resource(kind), name, reason)
        kept = ("apiVersion", "kind", "spec" if status else "status")
        after = {
            key: item for key, item in (merged | {key: before.get(key) for key in kept}).items() if item is not None
        }
        after = amended(after, metadata={field: was.get(field) for field in (*_SERVER_OWNS, "namespace")})
        if kind == "Pod" and after.get("spec") != before["spec"]:
            after = self._admitted(after)  # which puts the default tolerations back
        try:
            rules.check_update(before, after)
        except InputError as error:
            raise rules.invalid(kind, name, error) from None
        _check_modelled(after)
        if after.get("spec") != before.get("spec"):
            after = amended(after, metadata={"generation": was.get("generation", 0) + 1})
        after = self.store.put(after)
        if "deletionTimestamp" in was:
            self.delete(after)
        return after

    def delete(self, obj: Object, owners: frozenset[str] = frozenset()) -> None:
        """Only a finalizer delays it. Dependants go first, so that Ctrl-C cannot leave any without an owner."""
        kind, namespace, name = address(obj)
        if kind == "Namespace" and name in UNDELETABLE:
            raise rules.forbidden(kind, name, "this namespace may not be deleted")
        for inside in self.store.within(name) if kind == "Namespace" else ():
            self.delete(inside)
        if (found := self.store.get(kind, namespace, name)) is None:
            return
        if found["metadata"].get("finalizers") or (kind == "Namespace" and self.store.within(name)):
            since = found["metadata"].get("deletionTimestamp") or timestamp(self.clock.now())
            found = amended(found, metadata={"deletionTimestamp": since})
            self.store.put(amended(found, status={"phase": "Terminating"}) if kind == "Namespace" else found)
            return
        for dependant in self.store.owned_by(found):
            self._collect(dependant, owners | {found["metadata"]["uid"]})
        self.store.remove(found)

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
        self.store.put(self._with_topology_labels(pod) if kind else pod)

    def with_scheduled(self, pod: Object, status: str, **details: str) -> Object:
        """The pod with its PodScheduled condition set."""
        earlier = (each for each in pod.get("status", {}).get("conditions", ()) if each["type"] == "PodScheduled")
        since = next((each.get("lastTransitionTime") for each in earlier if each["status"] == status), None)
        new = {"type": "PodScheduled", "status": status, "lastTransitionTime": since or timestamp(self.clock.now())}
        return amended(pod, status={"conditions": with_conditions(pod, new | details)})

    def birth(self) -> Object:
        """Metadata for the object that is stored next."""
        text = sha256(str(self.store.revision).encode()).hexdigest()
        uid = "-".join((text[:8], text[8:12], text[12:16], text[16:20], text[20:32]))
        return {"uid": uid, "creationTimestamp": timestamp(self.clock.now())}

    def _generated(self, prefix: str | None) -> str:
        return prefix + controllers.pod_name(prefix, self.store.revision)[-5:] if prefix else ""

    def _admitted(self, obj: Object) -> Object:
        kind, _, name = address(obj)
        try:
            rules.check(obj)
            return admission.admit(obj, self.store.list, self.release)
        except InputError as error:
            by_admission = re.search(r" spec\.(priority|priorityClassName|runtimeClassName): ", str(error))
            raise (rules.forbidden if by_admission else rules.invalid)(kind, name, error) from None

    def _initialised(self, obj: Object) -> Object:
        match obj["kind"]:
            case "Namespace":
                return obj | {"status": {"phase": "Active"}}
            case "Node":
                return {"spec": {}, "status": {}} | obj
            case "Deployment" | "ReplicaSet":
                return obj | {"spec": {"replicas": 1} | obj["spec"], "status": {}}
            case "Pod":
                pod = self._with_topology_labels(obj | {"status": {"phase": "Pending"}})
                return self.with_scheduled(pod, "False", **_GATED) if pod["spec"].get("schedulingGates") else pod
        return obj

    def _with_topology_labels(self, pod: Object) -> Object:
        node = self.store.get("Node", "", pod["spec"].get("nodeName", ""))
        return admission.with_topology_labels(pod, node, self.topology_labels) if node else pod

    def _collect(self, dependant: Object, gone: frozenset[str]) -> None:
        if (found := self.store.get(*address(dependant))) is None or found["metadata"]["uid"] in gone:
            return
        if owners := [owner for owner in found["metadata"]["ownerReferences"] if owner["uid"] not in gone]:
            self.store.put(amended(found, metadata={"ownerReferences": owners}))
        else:
            self.delete(found, gone)

    def _existing(self, kind: str, namespace: str, name: str) -> Object:
        if (found := self.store.get(kind, namespace, name)) is None:
            raise ApiError(404, f'{rules.resource(kind)} "{name}" not found')
        return found


def _conflict(resource: str, name: str, reason: str) -> ApiError:
    return ApiError(409, f'Operation cannot be fulfilled on {resource} "{name}": {reason}')


def _check_modelled(obj: Object) -> None:
    if obj["kind"] in ("Deployment", "ReplicaSet"):
        if obj["spec"].get("replicas", 1) > MOST_REPLICAS:
            raise NotModelled(f"more than {MOST_REPLICAS:,} replicas on sim. `labctl simulate` takes more")
    elif obj["kind"] in controllers.CONTROLLERS:
        raise NotModelled(f"the {obj['kind']} controller on sim. Use --on local, or `labctl simulate`")
