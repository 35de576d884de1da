"""The entry points for validating an object of any kind. Each raises a FieldError for the first fault it finds."""

import operator

from labctl.kube.objects.claims import DEVICE_KINDS
from labctl.kube.objects.controllers import CONTROLLERS, Controller
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import KINDS, Object
from labctl.kube.objects.nodes import node_from
from labctl.kube.objects.resources import check_amounts
from labctl.kube.objects.types import (
    SYSTEM_CLASSES,
    Budget,
    BudgetSpec,
    LimitRange,
    Named,
    PriorityClass,
    Quota,
    RuntimeClass,
    Service,
)
from labctl.kube.validation import immutable, pod_details, schema, updates, workloads
from labctl.kube.validation.errors import one_of, required
from labctl.kube.validation.names import check_labels, check_name, check_namespace, check_selector
from labctl.kube.versions.releases import DEFAULT, Release

HIGHEST_USER_PRIORITY = 1_000_000_000

_TYPES: dict[str, type[Named]] = {
    "PriorityClass": PriorityClass,
    "Service": Service,
    "PodDisruptionBudget": Budget,
    "ResourceQuota": Quota,
    "RuntimeClass": RuntimeClass,
    "LimitRange": LimitRange,
    **dict.fromkeys(CONTROLLERS, Controller),
}
_NAMED_BY_A_LABEL = ("Namespace", "Service", "StatefulSet")
_NAMED_FREELY = (
    *("Event", "PodDisruptionBudget", "APIService", "CertificateSigningRequest", "ClusterTrustBundle", "IPAddress"),
    *("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding", "CSIDriver"),
)
_OTHER_CLUSTER_WIDE = (
    *("APIService", "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "IngressClass"),
    *("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
)
_LONGEST_NAME = {"Job": 63, "CronJob": 52}  # because the name becomes a label value on the pods


def check_readable(obj: Object, release: Release) -> Named:
    """Check the fields that the simulator reads, and return the decoded object.

    Only the metadata of a pod or a node is checked here. The rest is checked as it is turned into a `Pod` or `Node`.
    """
    match typed := _decode(obj):
        case Controller():
            workloads.check_readable(obj, typed, release.is_newer_than_proved)
        case Service():
            check_labels(typed.spec.selector, "spec.selector")
        case Budget():
            check_selector(typed.spec.selector, "spec.selector")
        case Quota():
            check_amounts(typed.spec.hard, "spec.hard")
            check_amounts(typed.status.used, "status.used")
        case RuntimeClass():
            check_amounts(typed.overhead.pod_fixed, "overhead.podFixed")
        case LimitRange():
            _check_limit_range(typed)
        case _ if obj["kind"] in DEVICE_KINDS:
            from labctl.kube.devices import validation

            validation.check(obj, release)
    return typed


def check_rules(obj: Object, release: Release, decoded: Named | None = None) -> None:
    """Check the API server's rules on the fields that the simulator reads. `decoded` saves decoding `obj` again."""
    match typed := decoded or _decode(obj):
        case Controller():
            workloads.check_rules(obj, typed, release)
        case PriorityClass():
            _check_priority_class(typed)
        case Budget():
            _check_budget(typed.spec)
        case _ if obj["kind"] == "Node":
            check_taints(obj)


def check_new(obj: Object, release: Release) -> None:
    """Check an object that is created or applied, at every level but `check_details`."""
    check_rules(obj, release, check_readable(obj, release))


def check_details(obj: Object, release: Release = DEFAULT) -> list[str]:
    """Check names and other fields that cannot affect scheduling, and return a description of each unknown field."""
    kind, envelope = obj["kind"], convert(obj, workloads.Envelope)
    metadata, spec = envelope.metadata, envelope.spec
    name = metadata.name or (metadata.generate_name and f"{metadata.generate_name[:58]}x")
    if not is_cluster_wide(kind):  # the API server ignores such an object's namespace
        check_namespace(metadata.namespace)
    if not name:
        raise required("metadata.name")
    if kind not in _NAMED_FREELY:
        longest = None if spec.get("manualSelector") else _LONGEST_NAME.get(kind)
        check_name(name, "metadata.name", "label" if kind in _NAMED_BY_A_LABEL else "subdomain", longest)
    if kind == "Pod":
        pod_details.check(spec, "spec")
    elif kind == "CronJob":
        workloads.check_cron_job_details(spec)
    elif kind in CONTROLLERS:
        workloads.check_details(kind, spec, "spec")
    return schema.check(workloads.with_claims_named(obj) if kind == "StatefulSet" else obj, release)


def check_request(obj: Object, release: Release) -> None:
    """Check an object that a client sends to the API server, at every level. Files may omit more than clients may."""
    metadata = convert(obj, Named).metadata
    if not all(owner.uid for owner in metadata.owner_references):
        raise required("metadata.ownerReferences.uid")
    check_details(obj, release)
    if obj["kind"] in CONTROLLERS and _lacks_template(obj):
        raise required("spec.template")
    check_new(obj, release)


def check_update(before: Object, after: Object, release: Release) -> None:
    """Check a client's change to a stored object."""
    check_request(after, release)
    check_change(before, after, release)
    if before["kind"] == "Pod" and before["spec"] != after["spec"]:
        immutable.check_pod_lists(before["spec"], after["spec"])
        immutable.check_pod_spec(before["spec"], after["spec"], lambda spec: spec == before["spec"])


def check_change(before: Object, after: Object, release: Release, same: updates.SameTemplate = operator.eq) -> None:
    """Refuse an update that changes what may not change. A pod's spec is checked apart from this."""
    immutable.check_fields(before, after, release)
    if before["kind"] == "Job":
        updates.check_job(before, after, release, same)
    elif before["kind"] == "PersistentVolumeClaim":
        updates.check_claim_size(before, after, release)


def is_cluster_wide(kind: str) -> bool:
    """Whether a kind is known to have no namespace."""
    return not KINDS[kind].namespaced if kind in KINDS else kind in _OTHER_CLUSTER_WIDE


def _decode(obj: Object) -> Named:
    return convert(obj, _TYPES.get(obj["kind"], Named))


def _lacks_template(workload: Object) -> bool:
    """Whether a workload has a spec with no template. A missing spec is reported when the workload is decoded."""
    return isinstance(spec := workload.get("spec"), dict) and spec.get("template") is None


def _check_limit_range(limit_range: LimitRange) -> None:
    for index, limit in enumerate(limit_range.spec.limits):
        fields = {
            "min": limit.min,
            "max": limit.max,
            "default": limit.default,
            "defaultRequest": limit.default_request,
            "maxLimitRequestRatio": limit.max_limit_request_ratio,
        }
        for field, amounts in fields.items():
            check_amounts(amounts, f"spec.limits[{index}].{field}")


def check_taints(node: Object) -> None:
    taints = node_from(node).taints
    if len({(taint.key, taint.effect) for taint in taints}) < len(taints):
        raise FieldError("spec.taints", "Duplicate value: taints must be unique by key and effect pair")
    for taint in taints:
        check_labels({taint.key: taint.value}, "spec.taints")


def _check_priority_class(typed: PriorityClass) -> None:
    if typed.metadata.name in SYSTEM_CLASSES:
        return
    if typed.metadata.name.startswith("system-"):
        raise FieldError("metadata.name", "Forbidden: names with 'system-' prefix are reserved for system use only")
    if typed.value > HIGHEST_USER_PRIORITY:
        raise FieldError(
            "value", f"Forbidden: maximum allowed value of a user defined priority is {HIGHEST_USER_PRIORITY}"
        )


def _check_budget(spec: BudgetSpec) -> None:
    if spec.min_available is not None and spec.max_unavailable is not None:
        raise FieldError("spec", "minAvailable and maxUnavailable cannot be both set")
    workloads.check_percentage(spec.min_available, "spec.minAvailable")
    workloads.check_percentage(spec.max_unavailable, "spec.maxUnavailable")
    one_of("spec.unhealthyPodEvictionPolicy", spec.unhealthy_pod_eviction_policy, "AlwaysAllow", "IfHealthyBudget")
