"""Compares a manifest's pod template with a cluster's templates and pods.

The comparisons allow for the defaults that the API server fills in.
"""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from labctl.cluster.controllers import base
from labctl.common.errors import InputError
from labctl.kube.cluster import Cluster
from labctl.kube.objects import quantity, resources
from labctl.kube.objects.controllers import DIGEST, HASH_LABEL, REVISION_LABEL, Controller
from labctl.kube.objects.fields import FieldError, convert, plain, without_nulls
from labctl.kube.objects.kinds import DEFAULT_SCHEDULER, LAST_APPLIED, Object
from labctl.kube.objects.pods import Template
from labctl.kube.objects.types import Container, PodSpec, SpreadConstraint, Toleration

RESTARTED = "kubectl.kubernetes.io/restartedAt"
# The API server's defaults, by field name, at any depth in a workload.
_DEFAULTS = {
    "dnsPolicy": "ClusterFirst",
    "schedulerName": DEFAULT_SCHEDULER,
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "protocol": "TCP",
    "scheme": "HTTP",
    "timeoutSeconds": 1,
    "periodSeconds": 10,
    "successThreshold": 1,
    "failureThreshold": 3,
    "defaultMode": 0o644,
    "expirationSeconds": 3600,
    "volumeMode": "Filesystem",
    "apiVersion": "v1",
    **dict.fromkeys(("divisor", "initialDelaySeconds", "hostPort", "partition"), 0),
    **dict.fromkeys(("maxSurge", "maxUnavailable"), "25%"),
    **dict.fromkeys(("readOnly", "hostNetwork", "hostPID", "hostIPC", "stdin", "stdinOnce", "tty"), False),
}
_USERS_KEYS = ("labels", "annotations", "matchLabels", "nodeSelector")
_PLACING = (
    *("nodeSelector", "affinity", "topologySpreadConstraints"),
    *("schedulerName", "priorityClassName", "runtimeClassName"),
)
_SELECTING_ALL = ("labelSelector", "namespaceSelector")  # an empty one selects everything, unlike a missing one
_ADDED_LABELS = (HASH_LABEL, REVISION_LABEL, "job-name", "controller-uid")
_PODS_OWN_LABELS = ("statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "pod-template-generation")


def same(given: Object, stored: Object) -> bool:
    """Whether two complete templates are equal after defaulting, apart from the time of a restart."""
    return normal(given, (RESTARTED, DIGEST)) == normal(stored, (RESTARTED, DIGEST))


def identical(one: Object, other: Object) -> bool:
    """Whether two templates are equal after defaulting. Templates from a snapshot must have the same digest."""
    return normal(one, ()) == normal(other, ())


def contained(given: Object, stored: Object) -> bool:
    """Whether the stored template has all that the given one has, and perhaps more."""
    return _within(normal(given), normal(stored))


def last_applied(stored: Object) -> Object:
    """Return the metadata and spec from an object's last-applied annotation, or nothing if it has none."""
    try:
        found = msgspec.json.decode(base.annotations_of(stored).get(LAST_APPLIED) or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, TypeError):
        return {}
    return {part: found[part] for part in ("metadata", "spec") if isinstance(found.get(part), dict)}


def last_template(workload: Object) -> Object | None:
    """Return the pod template in a workload's last-applied annotation, if it has a valid one."""
    spec = last_applied(workload).get("spec", {})
    with suppress(FieldError):
        if convert(workload | {"spec": spec}, Controller).spec.template:
            found: Object = without_nulls(spec["template"])
            return found
    return None


def annotations_of(template: Object) -> Object:
    return (template.get("metadata") or {}).get("annotations") or {}


def made(template: Object, pod: Template, cluster: Cluster, *, stored: bool = False) -> Template | None:
    """Return the pod that a template would create in place of `pod`, or None if that would be refused.

    If `stored` is set, the new pod gets the API server's defaults but no admission.
    """
    metadata = {"name": pod.name or "pod", "namespace": pod.namespace, "labels": pod.labels, "uid": "uid" * stored}
    spec = {name: value for name, value in template["spec"].items() if stored or name != "runtimeClassName"}
    spec |= {"priority": pod.priority} | ({} if stored else {"priorityClassName": ""})
    try:
        found = cluster.pod_from({"metadata": metadata, "spec": spec})
    except InputError:
        return None
    return found.template if found else None


def missing_placement_field(ours: PodSpec, pod: Template) -> str:
    """Name a field that affects placement and in which the pod lacks something that `ours` has, or return ""."""
    # The DaemonSet controller replaces tolerations with a time limit, and admission merges one into a broader one.
    lasting = (each for each in ours.tolerations if each.toleration_seconds is None)
    if not all(any(_covers(other, each) for other in pod.spec.tolerations) for each in lasting):
        return "tolerations"
    given, has = (normal_value("", plain(spec)) for spec in (ours, pod.spec))
    if pod.owner and pod.owner.kind == "DaemonSet":  # its controller replaces the required node affinity
        given.get("affinity", {}).get("nodeAffinity", {}).pop("requiredDuringSchedulingIgnoredDuringExecution", None)
    for field in _PLACING:
        if given.get(field) and not _within(given[field], has.get(field)):
            return field
    return "" if _host_ports(ours) <= _host_ports(pod.spec) else "hostPort"


def made_from(template: Object, pod: Template, cluster: Cluster) -> bool:
    """Whether a pod could have been created from a template, going by the fields that affect scheduling.

    Admission may have given the pod more containers, requests and tolerations.
    """
    if not (new := made(template, pod, cluster)):
        return False
    labels, ours, theirs = base.labels_of(template), new.spec, pod.spec
    required = ours.affinity.node_affinity.required, theirs.affinity.node_affinity.required
    return (
        {name: labels[name] for name in labels if name not in _ADDED_LABELS}.items() <= pod.labels.items()
        and _has_containers(theirs.containers, ours.containers)
        and _has_containers(theirs.init_containers, ours.init_containers)
        and all(each in theirs.tolerations for each in ours.tolerations if each.toleration_seconds is None)
        and all(each in ours.tolerations or _may_be_admitted(each, pod) for each in theirs.tolerations)
        and (ours.node_selector == theirs.node_selector or bool(theirs.runtime_class_name))
        and ours.affinity.node_affinity.preferred == theirs.affinity.node_affinity.preferred
        and (required[0] == required[1] or bool(pod.owner and pod.owner.kind == "DaemonSet"))
        and new.terms == pod.terms
        and _spreading(ours) == _spreading(theirs)
        and _claims(ours) <= _claims(theirs)
        and ours.scheduler_name == theirs.scheduler_name
        and (template["spec"].get("priorityClassName") or theirs.priority_class_name) == theirs.priority_class_name
        and (template["spec"].get("runtimeClassName") or "") == theirs.runtime_class_name
    )


def from_pod(pod: Template) -> Object:
    """Return a pod template that would create a pod like this one."""
    labels = {name: value for name, value in pod.labels.items() if name not in _PODS_OWN_LABELS}
    return {"metadata": {"labels": labels}, "spec": plain(pod.spec)}


def _may_be_admitted(toleration: Toleration, pod: Template) -> bool:
    """Whether Kubernetes may have added a toleration, for a node condition, extended resource or RuntimeClass."""
    key = toleration.key
    return key.startswith("node.kubernetes.io/") or key in pod.demand.requests or bool(pod.spec.runtime_class_name)


def _covers(wider: Toleration, other: Toleration) -> bool:
    values = wider.operator == "Exists" or (other.operator != "Exists" and wider.value == other.value)
    return wider.key in ("", other.key) and wider.effect in ("", other.effect) and values


def _has_containers(theirs: tuple[Container, ...], ours: tuple[Container, ...]) -> bool:
    by_name = {each.name: each for each in theirs}
    return all(
        (other := by_name.get(each.name))
        and each.image == other.image
        and resources.in_milli(each.resources.requests).items() <= resources.in_milli(other.resources.requests).items()
        and [port.host_port for port in each.ports] == [port.host_port for port in other.ports]
        for each in ours
    )


def _spreading(spec: PodSpec) -> list[SpreadConstraint]:
    """Return a pod's spread constraints, without the requirements that the API server adds for matchLabelKeys."""
    found = []
    for each in spec.topology_spread_constraints:
        selector = each.label_selector
        if selector:
            own = tuple(r for r in selector.match_expressions if r.key not in each.match_label_keys)
            selector = replace(selector, match_expressions=own)
        found.append(replace(each, label_selector=selector))
    return found


def _host_ports(spec: PodSpec) -> set[int]:
    return {port.host_port for each in spec.containers for port in each.ports if port.host_port}


def _claims(spec: PodSpec) -> set[str]:
    return {volume["name"] for volume in spec.volumes if "persistentVolumeClaim" in volume or "ephemeral" in volume}


def normal(template: Object, ignored_annotations: Collection[str] = (DIGEST,)) -> Object:
    """Return a template in a form in which equal templates compare equal."""
    metadata, spec = template.get("metadata") or {}, dict(template.get("spec") or {})
    labels = {
        k: v
        for k, v in (metadata.get("labels") or {}).items()
        if k.rpartition("batch.kubernetes.io/")[2] not in _ADDED_LABELS
    }
    annotations = {k: v for k, v in annotations_of(template).items() if k not in ignored_annotations}
    alias = spec.pop("serviceAccount", None)
    spec["serviceAccountName"] = spec.get("serviceAccountName") or alias
    found: Object = normal_value("", {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
    return found


def normal_value(name: str, value: Any) -> Any:
    """Return a value without empty and default fields, and with quantities as numbers, for comparing."""
    if isinstance(value, list):
        return [normal_value(name, item) for item in value]
    if not isinstance(value, dict) or name in _USERS_KEYS:
        return value
    if name in ("requests", "limits", "overhead"):
        return {resource: _size(amount) for resource, amount in value.items()}
    found = {}
    for field, given in value.items():
        item = _size(given) if field in ("sizeLimit", "divisor") else normal_value(field, given)
        empty = item in (None, "", []) or (item == {} and field not in _SELECTING_ALL)
        if not (empty or _is_default(field, item, name, value)):
            found[field] = item
    return found


def _is_default(field: str, item: Any, parent_name: str, parent: Object) -> bool:
    if field in ("imagePullPolicy", "pullPolicy"):
        image = str(parent.get("image") or parent.get("reference")).rpartition("/")[2]
        latest = image.partition("@")[0].endswith(":latest") or ":" not in image
        return bool(item == ("Always" if latest else "IfNotPresent"))
    if (parent_name, field, item) == ("spec", "restartPolicy", "Always"):
        return True
    return (field in _DEFAULTS and item == _DEFAULTS[field]) or (parent_name, field, item) == ("httpGet", "path", "/")


def _size(amount: Any) -> Any:
    try:
        return quantity.milli(str(amount))
    except InputError:
        return amount


def _within(given: Any, stored: Any) -> bool:
    if isinstance(given, dict) and isinstance(stored, dict):
        return all(name in stored and _within(item, stored[name]) for name, item in given.items())
    if isinstance(given, list) and isinstance(stored, list):
        return all(any(_within(item, other) for other in stored) for item in given)
    return bool(given == stored)
