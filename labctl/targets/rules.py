"""What the API server refuses, beyond what the model's own reading of an object does."""

import re

from labctl.errors import ApiError, InputError
from labctl.kube import cluster, validation
from labctl.kube.fields import FieldError, convert
from labctl.kube.kinds import KINDS, Object
from labctl.kube.nodes import node_from
from labctl.kube.objects import Named

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_FIXED = {
    "PriorityClass": ("value", "preemptionPolicy"),
    "Deployment": ("spec.selector",),
    "ReplicaSet": ("spec.selector",),
}
_POD_MAY_CHANGE = {"activeDeadlineSeconds", "tolerations", "schedulingGates"}
_GATED_POD_MAY_CHANGE = {"nodeSelector", "affinity"}


def resource(kind: str) -> str:
    """Such as `pods` or `deployments.apps`."""
    return KINDS[kind].plural + _group(kind)


def invalid(kind: str, name: object, error: InputError) -> ApiError:
    return ApiError(422, f'{kind}{_group(kind)} "{name}" is invalid: {error}')


def _group(kind: str) -> str:
    group = KINDS[kind].api_version.rpartition("/")[0]
    return group and f".{group}"


def check(obj: Object) -> None:
    metadata = convert(obj, Named).metadata
    _check_name(obj["kind"], metadata.name)
    validation.check_labels(metadata.labels, "metadata.labels")
    convert(metadata.annotations, dict[str, str], "metadata.annotations")
    if not all(owner.uid for owner in metadata.owner_references):
        raise FieldError("metadata.ownerReferences.uid", "Required value")
    if obj["kind"] == "Node":
        taints = node_from(obj).taints
        if len({(taint.key, taint.effect) for taint in taints}) < len(taints):
            raise FieldError("spec.taints", "Duplicate value: taints must be unique by key and effect pair")
        for taint in taints:
            validation.check_labels({taint.key: taint.value}, "spec.taints")
    elif obj["kind"] != "Pod":  # a pod's spec is checked as it is admitted
        cluster._check(obj)
        if obj["kind"] in ("Deployment", "ReplicaSet") and not obj["spec"].get("template"):
            raise FieldError("spec.template", "Required value")


def check_update(before: Object, after: Object) -> None:
    check(after)
    for field in ("metadata.uid", *_FIXED.get(before["kind"], ())):
        if _at(before, field) != _at(after, field):
            raise FieldError(field, "field is immutable")
    if before["kind"] == "Pod" and before["spec"] != after["spec"]:
        _check_pod_update(before["spec"], after["spec"])


def _check_name(kind: str, name: str) -> None:
    single = kind in ("Namespace", "Service")
    if not re.fullmatch(_LABEL if single else rf"{_LABEL}(\.{_LABEL})*", name) or len(name) > (63 if single else 253):
        shape = "label" if single else "subdomain"
        raise FieldError("metadata.name", f'Invalid value: "{name}": must be a lowercase RFC 1123 {shape}')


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
