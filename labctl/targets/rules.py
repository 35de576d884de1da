"""What the API server refuses, beyond what the model's own reading of an object does."""

import re
from collections.abc import Callable

from labctl.errors import ApiError, InputError
from labctl.kube import cluster
from labctl.kube.admission import SYSTEM_CLASSES
from labctl.kube.objects import validation
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import KINDS, Object
from labctl.kube.objects.nodes import node_from
from labctl.kube.objects.types import Loose, Name, Named, Resources

HIGHEST_USER_PRIORITY = 1_000_000_000

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_FIXED = {
    "PriorityClass": ("value", "preemptionPolicy"),
    "Deployment": ("spec.selector",),
    "ReplicaSet": ("spec.selector",),
}
_POD_MAY_CHANGE = {"activeDeadlineSeconds", "tolerations", "schedulingGates"}
_GATED_POD_MAY_CHANGE = {"nodeSelector", "affinity"}


class _Container(Loose, frozen=True):
    name: Name
    image: Name
    resources: Resources = Resources()


class _PodSpec(Loose, frozen=True):
    containers: tuple[_Container, ...]
    init_containers: tuple[_Container, ...] = ()
    node_name: str = ""
    scheduling_gates: tuple[Object, ...] = ()


def resource(kind: str) -> str:
    """Such as `pods` or `deployments.apps`."""
    return KINDS[kind].plural + _group(kind)


def invalid(kind: str, name: object, error: InputError) -> ApiError:
    return ApiError(422, f'{kind}{_group(kind)} "{name}" is invalid: {error}')


def forbidden(kind: str, name: str, reason: object) -> ApiError:
    return ApiError(403, f'{resource(kind)} "{name}" is forbidden: {reason}')


def _group(kind: str) -> str:
    group = KINDS[kind].api_version.rpartition("/")[0]
    return group and f".{group}"


def check(obj: Object) -> None:
    metadata = convert(obj, Named).metadata
    _check_name(metadata.name, "metadata.name", single=obj["kind"] in ("Namespace", "Service"))
    validation.check_labels(metadata.labels, "metadata.labels")
    convert(metadata.annotations, dict[str, str], "metadata.annotations")
    if not all(owner.uid for owner in metadata.owner_references):
        raise FieldError("metadata.ownerReferences.uid", "Required value")
    if obj["kind"] not in ("Node", "Pod"):
        cluster.check_object(obj)
    if check_kind := _BY_KIND.get(obj["kind"]):
        check_kind(obj)


def check_update(before: Object, after: Object) -> None:
    check(after)
    for field in ("metadata.uid", *_FIXED.get(before["kind"], ())):
        if _at(before, field) != _at(after, field):
            raise FieldError(field, "field is immutable")
    if before["kind"] == "Pod" and before["spec"] != after["spec"]:
        _check_pod_update(before["spec"], after["spec"])


def _check_name(name: str, field: str, *, single: bool) -> None:
    if not re.fullmatch(_LABEL if single else rf"{_LABEL}(\.{_LABEL})*", name) or len(name) > (63 if single else 253):
        shape = "label" if single else "subdomain"
        raise FieldError(field, f'Invalid value: "{name}": must be a lowercase RFC 1123 {shape}')


def _check_node(node: Object) -> None:
    taints = node_from(node).taints
    if len({(taint.key, taint.effect) for taint in taints}) < len(taints):
        raise FieldError("spec.taints", "Duplicate value: taints must be unique by key and effect pair")
    for taint in taints:
        validation.check_labels({taint.key: taint.value}, "spec.taints")


def _check_pod(pod: Object, path: str = "spec") -> None:
    spec = convert(pod.get("spec") or {}, _PodSpec, path)
    if spec.node_name and spec.scheduling_gates:
        raise FieldError(f"{path}.nodeName", "Forbidden: cannot be set until all schedulingGates have been cleared")
    names = [container.name for container in (*spec.containers, *spec.init_containers)]
    if len(set(names)) < len(names):
        raise FieldError(f"{path}.containers", "Duplicate value: each container needs a name of its own")
    for container in (*spec.containers, *spec.init_containers):
        _check_name(container.name, f"{path}.containers.name", single=True)
        for name in container.resources.requests.keys() - container.resources.limits.keys():
            if name.startswith("hugepages-") or ("/" in name and "kubernetes.io/" not in name):
                problem = "Required value: Limit must be set for non overcommitable resources"
                raise FieldError(f"{path}.containers.resources.limits.{name}", problem)


def _check_controller(controller: Object) -> None:
    _check_pod(controller["spec"].get("template") or {}, "spec.template.spec")


def _check_priority_class(obj: Object) -> None:
    if obj["metadata"]["name"] in SYSTEM_CLASSES:
        return
    if obj["metadata"]["name"].startswith("system-"):
        raise FieldError("metadata.name", "Forbidden: names with 'system-' prefix are reserved for system use only")
    if obj.get("value", 0) > HIGHEST_USER_PRIORITY:
        raise FieldError(
            "value", f"Forbidden: maximum allowed value of a user defined priority is {HIGHEST_USER_PRIORITY}"
        )


def _check_budget(budget: Object) -> None:
    if {"minAvailable", "maxUnavailable"} <= (budget.get("spec") or {}).keys():
        raise FieldError("spec", "minAvailable and maxUnavailable cannot be both set")


_BY_KIND: dict[str, Callable[[Object], None]] = {
    "Node": _check_node,
    "Pod": _check_pod,
    "Deployment": _check_controller,
    "ReplicaSet": _check_controller,
    "PriorityClass": _check_priority_class,
    "PodDisruptionBudget": _check_budget,
}


def _check_pod_update(before: Object, after: Object) -> None:
    if any(gate not in before.get("schedulingGates", ()) for gate in after.get("schedulingGates", ())):
        raise FieldError("spec.schedulingGates", "Forbidden: only deletion is allowed")
    if any(each not in after.get("tolerations", ()) for each in before.get("tolerations", ())):
        raise FieldError("spec.tolerations", "Forbidden: existing toleration can not be modified")
    free = _POD_MAY_CHANGE | _GATED_POD_MAY_CHANGE if before.get("schedulingGates") else _POD_MAY_CHANGE

    def fixed(spec: Object) -> Object:
        images = {key: [c | {"image": ""} for c in spec.get(key, ())] for key in ("containers", "initContainers")}
        return {key: value for key, value in (spec | images).items() if key not in free}

    if fixed(before) != fixed(after):
        raise FieldError("spec", "Forbidden: pod updates may not change fields other than images and tolerations")


def _at(obj: Object, field: str) -> object:
    part, _, name = field.rpartition(".")
    return (obj.get(part, {}) if part else obj).get(name)
