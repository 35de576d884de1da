"""The fields that an update may not change."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.resources import in_milli
from labctl.kube.objects.selectors import LabelSelector
from labctl.kube.objects.storage import Claim
from labctl.kube.objects.types import Amounts
from labctl.kube.versions.ranges import ALWAYS, since, until
from labctl.kube.versions.releases import Release

_MUTABLE_IN_POD = ("activeDeadlineSeconds", "tolerations", "schedulingGates")  # as well as the containers' images
_MUTABLE_IN_GATED_POD = (*_MUTABLE_IN_POD, "nodeSelector", "affinity")
# The releases in which the API server keeps these fields of a Job's spec. Earlier ones drop them by default.
JOB_FIELDS = {
    "podFailurePolicy": since(26),
    "podReplacementPolicy": since(29),
    "backoffLimitPerIndex": since(29),
    "maxFailedIndexes": since(29),
    "successPolicy": since(31),
    "managedBy": since(30),  # 1.30 and 1.31 drop it from a new Job, but refuse it in an update
}


class Immutable(NamedTuple):
    """A field that an update may not change."""

    path: str
    default: object = None
    normalize: Callable[[Any], object] = lambda value: value  # gives equal results for values that mean the same
    span: range = ALWAYS  # the minor releases in which the field is immutable
    may_be_added: bool = False  # an update may set the field if it has no value yet


def _selector(selector: Any) -> object:
    """Decode a label selector. The API server compares its form, so an equivalent selector is still a change."""
    return None if selector is None else convert(selector, LabelSelector)


def _claim_templates(templates: Any) -> object:
    """Decode volumeClaimTemplates. Their labels and annotations are immutable too."""
    claims = [(convert(each, Claim), each["spec"]) for each in templates]
    return [
        (
            claim.metadata,
            replace(claim.spec, resources=None),
            [_amounts(spec["resources"].get(side) or {}) for side in ("requests", "limits")],
            [spec.get(name) for name in ("accessModes", "dataSource", "dataSourceRef")],
        )
        for claim, spec in claims
    ]


def _failure_policy(policy: Any) -> object:
    """Return a podFailurePolicy's rules, with the default status in each pattern of a pod condition."""
    return [
        rule | {"onPodConditions": [{"status": "True"} | each for each in rule.get("onPodConditions") or ()]}
        for rule in policy.get("rules") or ()
    ]


def _device_requests(requests: Any) -> object:
    """Return a ResourceClaim's requests, with the defaults and without the empty fields of each."""

    def defaulted(query: Object) -> Object:
        count = {} if query.get("allocationMode") == "All" else {"allocationMode": "ExactCount", "count": 1}
        return count | {
            name: value for name, value in query.items() if value and name not in ("tolerations", "capacity")
        }

    return [
        (each.get("name"), [defaulted(query) for query in each.get("firstAvailable") or [each.get("exactly") or {}]])
        for each in convert(requests, list[Object])
    ]


def _amounts(amounts: Any) -> object:
    return in_milli(convert(amounts, Amounts))


_UID = Immutable("metadata.uid")
_SELECTOR = Immutable("spec.selector", None, _selector)
_VOLUME_MODE = Immutable("spec.volumeMode", "Filesystem")
# `updates.py` has the rules for a Job's template and completions, and for a claim's size.
IMMUTABLE: dict[str, list[Immutable]] = {
    **{
        kind: [Immutable(f"{path}.requests", [], _device_requests), Immutable(f"{path}.constraints", [])]
        for kind, path in (("ResourceClaim", "spec.devices"), ("ResourceClaimTemplate", "spec.spec.devices"))
    },
    "ResourceSlice": [Immutable("spec.driver"), Immutable("spec.nodeName"), Immutable("spec.pool.name")],
    "PriorityClass": [Immutable("value", 0, str), Immutable("preemptionPolicy", "PreemptLowerPriority")],
    "RuntimeClass": [Immutable("handler", may_be_added=True)],
    "StorageClass": [
        Immutable("provisioner"),
        Immutable("volumeBindingMode", "Immediate"),
        Immutable("reclaimPolicy", "Delete"),
        Immutable("parameters", may_be_added=True),  # the API server refuses that too, but no snapshot has parameters
    ],
    "PersistentVolume": [_VOLUME_MODE, Immutable("spec.nodeAffinity", may_be_added=True)],
    "PersistentVolumeClaim": [
        Immutable("spec.storageClassName", may_be_added=True),
        Immutable("spec.storageClassName", span=until(25)),
        Immutable("spec.volumeName", may_be_added=True),
        Immutable("spec.accessModes"),
        Immutable("spec.dataSource"),
        Immutable("spec.resources.limits", {}, _amounts),
        _SELECTOR,
        _VOLUME_MODE,
    ],
    "Job": [
        _SELECTOR,
        Immutable("spec.completionMode", "NonIndexed"),
        Immutable("spec.podFailurePolicy", {}, _failure_policy, JOB_FIELDS["podFailurePolicy"]),
        *(
            Immutable(f"spec.{name}", span=JOB_FIELDS[name])
            for name in ("backoffLimitPerIndex", "successPolicy", "managedBy")
        ),
    ],
    "Deployment": [_SELECTOR],
    "ReplicaSet": [_SELECTOR],
    "DaemonSet": [_SELECTOR],
    "StatefulSet": [
        _SELECTOR,
        Immutable("spec.serviceName", ""),
        Immutable("spec.podManagementPolicy", "OrderedReady", lambda policy: policy or "OrderedReady"),
        Immutable("spec.volumeClaimTemplates", (), _claim_templates),
        Immutable("spec.revisionHistoryLimit", 10, span=until(32)),
    ],
}


def check_fields(before: Object, after: Object, release: Release) -> None:
    """Refuse an update that changes the uid, or a field that `IMMUTABLE` lists for the kind and release."""
    for field in (_UID, *IMMUTABLE.get(before["kind"], ())):
        old, new = _at(before, field.path), _at(after, field.path)
        if old == new or release.minor not in field.span or (old is None and field.may_be_added):
            continue
        old, new = (field.normalize(field.default if value is None else value) for value in (old, new))
        if old != new:
            raise FieldError(field.path, "field is immutable")


def check_pod_lists(before: Object, after: Object) -> None:
    """Refuse an update of a pod spec that adds a scheduling gate, or that removes or changes a toleration."""
    if any(gate not in before.get("schedulingGates", ()) for gate in after.get("schedulingGates", ())):
        raise FieldError("spec.schedulingGates", "Forbidden: only deletion is allowed")
    if any(each not in after.get("tolerations", ()) for each in before.get("tolerations", ())):
        raise FieldError("spec.tolerations", "Forbidden: existing toleration can not be modified")


def check_pod_spec(before: Object, after: Object, is_unchanged: Callable[[Object], bool]) -> None:
    """Refuse an update of a pod spec that changes an immutable field.

    The mutable fields of `after` are reset to their values in `before`, and `is_unchanged` is asked about the result.
    """
    mutable = _MUTABLE_IN_GATED_POD if before.get("schedulingGates") else _MUTABLE_IN_POD
    reset = with_container_fields_of(with_fields_of(after, before, mutable), before, ["image"])
    if not is_unchanged(reset):
        raise FieldError("spec", "Forbidden: pod updates may not change fields other than images and tolerations")


def with_container_fields_of(spec: Object, source: Object, names: Sequence[str]) -> Object:
    """Return a copy of a pod spec in which the named fields of each container are as in the pod spec `source`."""
    for field in ("containers", "initContainers"):
        old = {each.get("name"): each for each in source.get(field, ())}
        if containers := spec.get(field):
            spec = spec | {field: [with_fields_of(each, old.get(each.get("name"), each), names) for each in containers]}
        elif not old:  # an empty list equals a missing one
            spec = with_fields_of(spec, source, [field])
    return spec


def with_fields_of(obj: Object, source: Object, names: Sequence[str]) -> Object:
    """Return a copy of `obj` in which the named fields are as in `source`, or missing if they are missing there."""
    kept = {name: value for name, value in obj.items() if name not in names}
    return kept | {name: source[name] for name in names if name in source}


def _at(obj: Object, path: str) -> Any:
    """Return the value at a dotted path, or None if it is missing."""
    *parents, name = path.split(".")
    for depth, parent in enumerate(parents, 1):
        obj = convert(obj.get(parent) or {}, Object, ".".join(parents[:depth]))
    return obj.get(name)
