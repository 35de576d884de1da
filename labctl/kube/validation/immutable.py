"""The fields that an update may not change."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.selectors import LabelSelector, flatten
from labctl.kube.objects.storage import Claim
from labctl.kube.versions.ranges import ALWAYS
from labctl.kube.versions.releases import Release

_MUTABLE_IN_POD = ("activeDeadlineSeconds", "tolerations", "schedulingGates")  # as well as the containers' images
_MUTABLE_IN_GATED_POD = (*_MUTABLE_IN_POD, "nodeSelector", "affinity")


class Immutable(NamedTuple):
    """A field that an update may not change."""

    path: str
    normalize: Callable[[Any], object] = lambda value: value  # gives equal results for values that mean the same
    span: range = ALWAYS  # the minor releases in which the field is immutable


def _selector(selector: Any) -> object:
    return set(flatten(convert(selector or {}, LabelSelector)) or ())


def _claims(templates: Any) -> object:
    claims = [convert(each, Claim) for each in templates or ()]
    return [(each.metadata.name, each.size, each.spec.access_modes, each.spec.storage_class_name) for each in claims]


_UID = Immutable("metadata.uid")
_SELECTOR = Immutable("spec.selector", _selector)
IMMUTABLE: dict[str, list[Immutable]] = {
    "PriorityClass": [
        Immutable("value", str),
        Immutable("preemptionPolicy", lambda policy: policy or "PreemptLowerPriority"),
    ],
    "StorageClass": [Immutable("provisioner"), Immutable("volumeBindingMode", lambda mode: mode or "Immediate")],
    "PersistentVolumeClaim": [Immutable("spec.storageClassName"), Immutable("spec.accessModes", sorted)],
    "Job": [Immutable("spec.template")],
    "Deployment": [_SELECTOR],
    "ReplicaSet": [_SELECTOR],
    "DaemonSet": [_SELECTOR],
    "StatefulSet": [
        _SELECTOR,
        Immutable("spec.podManagementPolicy", lambda policy: policy or "OrderedReady"),
        Immutable("spec.volumeClaimTemplates", _claims),
    ],
}


def check_fields(before: Object, after: Object, release: Release) -> None:
    """Refuse an update that changes the uid, or a field that `IMMUTABLE` lists for the kind and release."""
    for path, normalize, span in (_UID, *IMMUTABLE.get(before["kind"], ())):
        if release.minor in span and normalize(_at(before, path)) != normalize(_at(after, path)):
            raise FieldError(path, "field is immutable")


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
    reset = _with_fields_of(after, before, mutable)
    for field in ("containers", "initContainers"):
        old = {each.get("name"): each for each in before.get(field, ())}
        if containers := reset.get(field):
            reset[field] = [_with_fields_of(each, old.get(each.get("name"), each), ["image"]) for each in containers]
        elif not old:  # an empty list equals a missing one
            reset = _with_fields_of(reset, before, [field])
    if not is_unchanged(reset):
        raise FieldError("spec", "Forbidden: pod updates may not change fields other than images and tolerations")


def _with_fields_of(obj: Object, source: Object, names: Sequence[str]) -> Object:
    """Return a copy of `obj` in which the named fields are as in `source`, or missing if they are missing there."""
    kept = {name: value for name, value in obj.items() if name not in names}
    return kept | {name: source[name] for name in names if name in source}


def _at(obj: Object, path: str) -> Any:
    *parents, name = path.split(".")
    for parent in parents:
        obj = obj.get(parent) or {}
    return obj.get(name)
