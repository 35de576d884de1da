"""What the API server refuses, beyond what the model's own reading of an object does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from labctl.cluster.api.validation import pod_spec
from labctl.cluster.api.validation.field_errors import invalid_value, one_of, required
from labctl.common.errors import ApiError, InputError
from labctl.kube import admission, cluster
from labctl.kube.admission import SYSTEM_CLASSES, Forbidden
from labctl.kube.objects import validation
from labctl.kube.objects.controllers import CONTROLLERS, Controller
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import KINDS, Object
from labctl.kube.objects.nodes import node_from
from labctl.kube.objects.selectors import LabelSelector, flatten
from labctl.kube.objects.storage import Claim
from labctl.kube.objects.types import Budget, Named
from labctl.kube.versions.releases import Release

HIGHEST_USER_PRIORITY = 1_000_000_000

_NONE = (0, "0%")
_RESTART_POLICY = "spec.template.spec.restartPolicy"
_POD_MAY_CHANGE = {"activeDeadlineSeconds", "tolerations", "schedulingGates"}
_GATED_POD_MAY_CHANGE = {"nodeSelector", "affinity"}


def resource(kind: str) -> str:
    """Such as `pods` or `deployments.apps`."""
    return KINDS[kind].plural + _group(kind)


def invalid(kind: str, name: object, error: InputError) -> ApiError:
    return ApiError(422, f'{kind}{_group(kind)} "{name}" is invalid: {error}')


def forbidden(kind: str, name: str, reason: object) -> ApiError:
    return ApiError(403, f'{resource(kind)} "{name}" is forbidden: {reason}')


def namespace_is_terminating(namespace: str) -> str:
    return f"unable to create new content in namespace {namespace} because it is being terminated"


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
    """Names and the like, which bear on no outcome. A client is held to them, and a file gets a warning."""
    metadata = convert(obj, Named).metadata
    if not all(owner.uid for owner in metadata.owner_references):
        raise required("metadata.ownerReferences.uid")
    pod_spec.check(obj)
    if obj["kind"] == "Pod":
        validation.check_labels(metadata.labels, "metadata.labels")
    elif obj["kind"] in CONTROLLERS and convert(obj, Controller).spec.template is None:
        raise required("spec.template")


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


def _check_node(node: Object) -> None:
    taints = node_from(node).taints
    if len({(taint.key, taint.effect) for taint in taints}) < len(taints):
        raise FieldError("spec.taints", "Duplicate value: taints must be unique by key and effect pair")
    for taint in taints:
        validation.check_labels({taint.key: taint.value}, "spec.taints")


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
    _check_percentage(spec.min_available, "spec.minAvailable")
    _check_percentage(spec.max_unavailable, "spec.maxUnavailable")
    one_of("spec.unhealthyPodEvictionPolicy", spec.unhealthy_pod_eviction_policy, "AlwaysAllow", "IfHealthyBudget")


def _check_percentage(share: int | str | None, field: str) -> None:
    if isinstance(share, str) and int(share[:-1]) > 100:
        raise invalid_value(field, share, "must not be greater than 100%")


def _long_running(obj: Object) -> Controller:
    """Checks what holds for every controller but a Job."""
    typed = convert(obj, Controller)
    if typed.spec.selector is not None and typed.kind != "ReplicationController" and not typed.selector():
        raise invalid_value("spec.selector", {}, f"empty selector is invalid for {typed.kind.lower()}")
    pod = typed.spec.template.spec if typed.spec.template else {}
    one_of(_RESTART_POLICY, pod.get("restartPolicy"), "Always")
    if pod.get("activeDeadlineSeconds") is not None:
        owner = "ReplicaSet" if typed.kind == "Deployment" else typed.kind
        problem = f"Forbidden: activeDeadlineSeconds in {owner} is not Supported"
        raise FieldError("spec.template.spec.activeDeadlineSeconds", problem)
    return typed


def _check_deployment(obj: Object) -> None:
    strategy, path = _long_running(obj).spec.strategy, "spec.strategy.rollingUpdate"
    limits = strategy.rolling_update
    one_of("spec.strategy.type", strategy.type, "Recreate", "RollingUpdate")
    if strategy.type == "Recreate" and obj["spec"]["strategy"].get("rollingUpdate") is not None:
        raise FieldError(path, "Forbidden: may not be specified when strategy `type` is 'Recreate'")
    if limits.max_surge in _NONE and limits.max_unavailable in _NONE:
        raise FieldError(f"{path}.maxUnavailable", "may not be 0 when `maxSurge` is 0")
    _check_percentage(limits.max_unavailable, f"{path}.maxUnavailable")


def _check_daemon_set(obj: Object) -> None:
    strategy, path = _long_running(obj).spec.update_strategy, "spec.updateStrategy.rollingUpdate"
    limits = strategy.rolling_update
    one_of("spec.updateStrategy.type", strategy.type, "RollingUpdate", "OnDelete")
    if strategy.type == "OnDelete":
        return
    if (limits.max_surge not in (None, *_NONE)) == (limits.max_unavailable not in _NONE):
        raise FieldError(path, "exactly one of maxSurge and maxUnavailable must be above 0")
    _check_percentage(limits.max_unavailable, f"{path}.maxUnavailable")
    _check_percentage(limits.max_surge, f"{path}.maxSurge")


def _check_stateful_set(obj: Object) -> None:
    spec = _long_running(obj).spec
    one_of("spec.updateStrategy.type", spec.update_strategy.type, "RollingUpdate", "OnDelete")
    if spec.update_strategy.type == "OnDelete" and obj["spec"]["updateStrategy"].get("rollingUpdate") is not None:
        raise FieldError("spec.updateStrategy.rollingUpdate", "only allowed for updateStrategy 'RollingUpdate'")
    when_scaled = spec.persistent_volume_claim_retention_policy.when_scaled
    one_of("spec.persistentVolumeClaimRetentionPolicy.whenScaled", when_scaled, "Retain", "Delete")


def _check_job(obj: Object) -> None:
    spec = convert(obj, Controller).spec
    one_of("spec.completionMode", spec.completion_mode, "NonIndexed", "Indexed")
    # The API gives one completion to a Job that has neither number.
    if spec.completion_mode == "Indexed" and spec.completions is None and obj["spec"].get("parallelism") is not None:
        raise required("spec.completions", "when completion mode is Indexed")
    policy = spec.template and spec.template.spec.get("restartPolicy")
    if policy == "Always":
        raise required(_RESTART_POLICY, 'valid values: "OnFailure", "Never"')
    one_of(_RESTART_POLICY, policy, "OnFailure", "Never")
    if policy == "OnFailure" and spec.pod_failure_policy:
        raise invalid_value(_RESTART_POLICY, policy, 'only "Never" is supported when podFailurePolicy is specified')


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
_BY_KIND: dict[str, Callable[[Object], object]] = {
    "Node": _check_node,
    "Deployment": _check_deployment,
    "DaemonSet": _check_daemon_set,
    "StatefulSet": _check_stateful_set,
    "ReplicaSet": _long_running,
    "ReplicationController": _long_running,
    "Job": _check_job,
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
