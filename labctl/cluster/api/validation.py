"""What the API server refuses, beyond what the model's own reading of an object does."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from labctl.errors import ApiError, InputError
from labctl.kube import admission, cluster
from labctl.kube.admission import SYSTEM_CLASSES, Forbidden
from labctl.kube.objects import validation
from labctl.kube.objects.controllers import CONTROLLERS, Controller
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import KINDS, Object
from labctl.kube.objects.nodes import node_from
from labctl.kube.objects.selectors import LabelSelector, flatten
from labctl.kube.objects.storage import Claim
from labctl.kube.objects.types import Budget, Loose, Name, Named
from labctl.kube.versions.releases import Release

HIGHEST_USER_PRIORITY = 1_000_000_000

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NONE = (0, "0%")
_POD_MAY_CHANGE = {"activeDeadlineSeconds", "tolerations", "schedulingGates"}
_GATED_POD_MAY_CHANGE = {"nodeSelector", "affinity"}


class _Container(Loose, frozen=True):
    name: Name
    image: Name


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


@contextmanager
def refusals(obj: Object) -> Iterator[None]:
    """Words a FieldError about a new or changed object as the API server's answer."""
    try:
        yield
    except Forbidden as error:
        raise forbidden(obj["kind"], obj["metadata"].get("name", ""), error) from None
    except FieldError as error:
        raise invalid(obj["kind"], obj["metadata"].get("name", ""), error) from None


def admitted(obj: Object, lookup: admission.Lookup, release: Release) -> Object:
    """A new object as it is stored."""
    if obj["kind"] not in ("Node", "Pod"):
        cluster.check_object(obj, may_be_newer=release.is_newer_than_proved)
    check_rules(obj)
    return admission.admit(obj, lookup, release)


def check_rules(obj: Object) -> None:
    if check_kind := _BY_KIND.get(obj["kind"]):
        check_kind(obj)


def check_form(obj: Object) -> None:
    """Names and the like, which bear on no outcome. A client is held to them, and a sketch in a file is not."""
    metadata = convert(obj, Named).metadata
    _check_name(metadata.name, "metadata.name", single=obj["kind"] in ("Namespace", "Service"))
    validation.check_labels(metadata.labels, "metadata.labels")
    convert(metadata.annotations, dict[str, str], "metadata.annotations")
    if not all(owner.uid for owner in metadata.owner_references):
        raise FieldError("metadata.ownerReferences.uid", "Required value")
    if obj["kind"] == "Pod":
        _check_pod(obj)
    elif obj["kind"] in CONTROLLERS:
        _check_pod(convert(obj.get("spec"), dict[str, Any], "spec").get("template") or {}, "spec.template.spec")


def check_update(before: Object, after: Object) -> None:
    check_form(after)
    if after["kind"] not in ("Node", "Pod"):
        cluster.check_object(after)
    check_rules(after)
    check_immutable(before, after)
    if before["kind"] == "Pod" and before["spec"] != after["spec"]:
        _check_pod_update(before["spec"], after["spec"])


def check_immutable(before: Object, after: Object) -> None:
    for field, essence in ({"metadata.uid": str} | _FIXED.get(before["kind"], {})).items():
        if essence(_at(before, field)) != essence(_at(after, field)):
            raise FieldError(field, "field is immutable")


def pod_is_immutable() -> FieldError:
    return FieldError("spec", "Forbidden: pod updates may not change fields other than images and tolerations")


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


def _check_priority_class(obj: Object) -> None:
    if obj["metadata"]["name"] in SYSTEM_CLASSES:
        return
    if obj["metadata"]["name"].startswith("system-"):
        raise FieldError("metadata.name", "Forbidden: names with 'system-' prefix are reserved for system use only")
    if (obj.get("value") or 0) > HIGHEST_USER_PRIORITY:
        raise FieldError(
            "value", f"Forbidden: maximum allowed value of a user defined priority is {HIGHEST_USER_PRIORITY}"
        )


def _check_budget(budget: Object) -> None:
    spec = convert(budget, Budget).spec
    if spec.min_available is not None and spec.max_unavailable is not None:
        raise FieldError("spec", "minAvailable and maxUnavailable cannot be both set")


def _check_deployment(obj: Object) -> None:
    strategy = convert(obj, Controller).spec.strategy
    limits = strategy.rolling_update
    if strategy.type == "Recreate" and (obj["spec"].get("strategy") or {}).get("rollingUpdate"):
        raise FieldError(
            "spec.strategy.rollingUpdate", "Forbidden: may not be specified when strategy `type` is 'Recreate'"
        )
    if limits.max_surge in _NONE and limits.max_unavailable in _NONE:
        raise FieldError("spec.strategy.rollingUpdate.maxUnavailable", "may not be 0 when `maxSurge` is 0")


def _check_daemon_set(obj: Object) -> None:
    strategy = convert(obj, Controller).spec.update_strategy
    surges = strategy.rolling_update.max_surge not in (None, *_NONE)
    if strategy.type != "OnDelete" and surges == (strategy.rolling_update.max_unavailable not in _NONE):
        raise FieldError(
            "spec.updateStrategy.rollingUpdate", "exactly one of maxSurge and maxUnavailable must be above 0"
        )


def _selector(selector: Any) -> object:
    return set(flatten(convert(selector or {}, LabelSelector)) or ())


def _claims(templates: Any) -> object:
    claims = [convert(each, Claim) for each in templates or ()]
    return [(each.metadata.name, each.size, each.spec.access_modes, each.spec.storage_class_name) for each in claims]


# The fields that cannot change, each with what gives its meaning however it is written.
_FIXED: dict[str, dict[str, Callable[[Any], object]]] = {
    "PriorityClass": {"value": str, "preemptionPolicy": lambda policy: policy or "PreemptLowerPriority"},
    "StorageClass": {"provisioner": str, "volumeBindingMode": lambda mode: mode or "Immediate"},
    "PersistentVolumeClaim": {"spec.storageClassName": str, "spec.accessModes": sorted},
    "Job": {"spec.template": lambda template: template},
    **{kind: {"spec.selector": _selector} for kind in ("Deployment", "ReplicaSet", "DaemonSet")},
    "StatefulSet": {
        "spec.selector": _selector,
        "spec.podManagementPolicy": lambda policy: policy or "OrderedReady",
        "spec.volumeClaimTemplates": _claims,
    },
}
_BY_KIND: dict[str, Callable[[Object], None]] = {
    "Node": _check_node,
    "Deployment": _check_deployment,
    "DaemonSet": _check_daemon_set,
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
        raise pod_is_immutable()


def _at(obj: Object, field: str) -> Any:
    part, _, name = field.rpartition(".")
    return (obj.get(part, {}) if part else obj).get(name)
