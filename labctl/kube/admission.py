"""The API server's defaulting and admission plugins, which change or refuse a new object before it is stored."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from labctl.common.errors import suggestion
from labctl.kube import limitrange
from labctl.kube.objects import resources
from labctl.kube.objects.fields import convert, plain, without_nulls
from labctl.kube.objects.kinds import DEFAULT_SCHEDULER, KINDS, Object
from labctl.kube.objects.storage import Claim, StorageClass, class_name
from labctl.kube.objects.types import (
    SYSTEM_CLASSES,
    Limit,
    LimitRange,
    Named,
    PodSpec,
    PriorityClass,
    RuntimeClass,
    Toleration,
)
from labctl.kube.validation import pod_spec
from labctl.kube.validation.errors import Forbidden
from labctl.kube.validation.names import check_labels
from labctl.kube.versions.releases import Release

Lookup = Callable[[str], Iterable[Object]]
"""A function that returns the stored objects of a kind."""

NAMESPACE_LABEL = "kubernetes.io/metadata.name"


class MissingClass(Forbidden):
    """The refusal of a pod that names a PriorityClass or RuntimeClass that does not exist."""

    def __init__(self, field: str, problem: str, kind: str, name: str) -> None:
        super().__init__(field, problem)
        self.kind = kind
        self.not_modelled_reason = f"it names the {kind} {name}, and the files hold none"


class Policies:
    """The PriorityClasses, RuntimeClasses and LimitRanges that admission reads."""

    def __init__(self, lookup: Lookup, tolerates_extended_resources: bool = False) -> None:
        self.tolerates_extended_resources = tolerates_extended_resources  # whether that optional plugin is on
        classes = [convert(obj, PriorityClass) for obj in lookup("PriorityClass")]
        self.priority_classes = SYSTEM_CLASSES | {each.metadata.name: each for each in classes}
        defaults = [each for each in classes if each.global_default]
        self.default_class = min(defaults, key=lambda each: each.value, default=None)
        runtimes = [convert(obj, RuntimeClass) for obj in lookup("RuntimeClass")]
        self.runtime_classes = {each.metadata.name: each for each in runtimes}
        self.limits: dict[str, list[Limit]] = {}
        for each in (convert(obj, LimitRange) for obj in lookup("LimitRange")):
            self.limits.setdefault(each.metadata.namespace or "default", []).extend(each.spec.limits)


def admit(obj: Object, lookup: Lookup, release: Release) -> Object:
    """Return a copy of a new object as the API server would store it, or raise a FieldError if it is refused."""
    result: Object = without_nulls(obj)
    metadata = convert(obj, Named).metadata
    check_labels(metadata.labels, "metadata.labels")
    if KINDS[obj["kind"]].namespaced:
        result["metadata"]["namespace"] = metadata.namespace or "default"
    if obj["kind"] == "Namespace":
        result["metadata"]["labels"] = metadata.labels | {NAMESPACE_LABEL: metadata.name}
    elif obj["kind"] == "Node" and "capacity" in convert(result.get("status", {}), dict[str, Any], "status"):
        result["status"].setdefault("allocatable", result["status"]["capacity"])
    elif obj["kind"] == "Pod":
        result["spec"] = convert(result.get("spec", {}), dict[str, Any], "spec")
        admit_spec(result["spec"], result["metadata"]["namespace"], Policies(lookup), release)
    elif obj["kind"] == "PersistentVolumeClaim":
        _admit_claim(result, lookup)
    return result


def _admit_claim(obj: Object, lookup: Lookup) -> None:
    claim = convert(obj, Claim)
    classes = {each["metadata"]["name"]: convert(each, StorageClass) for each in lookup("StorageClass")}
    if claim.spec.storage_class_name is None and (name := class_name(claim, classes)):
        obj["spec"]["storageClassName"] = name
    check_claim_limits(claim, lookup)


def check_claim_limits(claim: Claim, lookup: Lookup) -> None:
    """Refuse a claim whose size is outside a LimitRange of its namespace."""
    namespace = claim.metadata.namespace or "default"
    ranges = (each for each in lookup("LimitRange") if (each["metadata"].get("namespace") or "default") == namespace)
    limits = [limit for each in ranges for limit in convert(each, LimitRange).spec.limits]
    if problem := limitrange.claim_problem(claim, limits):
        raise Forbidden("", problem)


def admit_spec(spec: Object, namespace: str, policies: Policies, release: Release, *, stored: bool = False) -> PodSpec:
    """Apply defaults and admission to a pod spec in place, and return it decoded. The spec must have no nulls.

    A `stored` pod has already been admitted, so it gets only the defaults and its priority.
    """
    given = pod_spec.decode(spec)
    drop_missing_features(spec, release)
    containers = spec["containers"] + spec.get("initContainers", [])
    for container in containers:
        _default_container(container, given.host_network)
    if spec.get("resources"):
        _default_pod_level(spec)
    spec["schedulerName"] = given.scheduler_name or DEFAULT_SCHEDULER
    if not stored:
        if namespace in policies.limits:
            limitrange.set_defaults(spec, policies.limits[namespace])
        _apply_runtime_class(spec, given, policies)
        _tolerate_brief_outages(spec, given)
        if policies.tolerates_extended_resources:
            added = [each for each in extended_resource_tolerations(given) if each not in given.tolerations]
            spec["tolerations"] = spec.get("tolerations", []) + plain(added)
    _apply_priority(spec, given, policies, stored)
    admitted = convert(spec, PodSpec, "spec")
    if not stored:
        pod_spec.check_defaulted(admitted, bool(policies.limits))
        if problem := policies.limits and limitrange.pod_problem(admitted, policies.limits.get(namespace, ())):
            raise Forbidden("", problem)
    return admitted


def extended_resource_tolerations(spec: PodSpec) -> list[Toleration]:
    """Return what the ExtendedResourceToleration plugin adds: a toleration for each extended resource in a pod."""
    containers = spec.containers + spec.init_containers
    names = {name for each in containers for name in each.resources.requests | each.resources.limits}
    extended = sorted(name for name in names if "/" in name and "kubernetes.io/" not in name)
    return [Toleration(name, "Exists", effect="NoSchedule") for name in extended]


def with_topology_labels(pod: Object, node: Object, keys: Sequence[str]) -> Object:
    """Return a pod with its node's topology labels copied onto it, as the PodTopologyLabels plugin does."""
    labels = node["metadata"].get("labels") or {}
    copied = {key: labels[key] for key in keys if key in labels}
    if not copied:
        return pod
    return pod | {"metadata": pod["metadata"] | {"labels": (pod["metadata"].get("labels") or {}) | copied}}


def drop_missing_features(spec: Object, release: Release) -> None:
    """Remove, in place, the fields that the release does not support from a valid pod spec that has no nulls."""
    if not release.scheduling_gates:
        spec.pop("schedulingGates", None)
    if not release.pod_level_resources:
        spec.pop("resources", None)
    for container in () if release.sidecars else spec.get("initContainers", ()):
        container.pop("restartPolicy", None)
    for constraint in spec.get("topologySpreadConstraints", ()):
        if not release.spread_min_domains:
            constraint.pop("minDomains", None)
        if not release.spread_label_keys:
            constraint.pop("matchLabelKeys", None)
        for field in () if release.spread_node_policies else ("nodeAffinityPolicy", "nodeTaintsPolicy"):
            constraint.pop(field, None)
    for kind in () if release.affinity_label_keys else ("podAffinity", "podAntiAffinity"):
        rules = spec.get("affinity", {}).get(kind, {})
        preferred = rules.get("preferredDuringSchedulingIgnoredDuringExecution", ())
        terms = [each.get("podAffinityTerm", {}) for each in preferred]
        for term in (*terms, *rules.get("requiredDuringSchedulingIgnoredDuringExecution", ())):
            term.pop("matchLabelKeys", None)
            term.pop("mismatchLabelKeys", None)


def _default_container(container: Object, host_network: bool) -> None:
    amounts = container.get("resources", {})
    if "limits" in amounts:
        amounts["requests"] = amounts["limits"] | amounts.get("requests", {})
    for port in container.get("ports", ()) if host_network else ():
        port["hostPort"] = port.get("hostPort") or port["containerPort"]


def _default_pod_level(spec: Object) -> None:
    """Default the pod-level requests of a pod with pod-level limits: to the containers' total, or else the limit."""
    if limits := spec["resources"].get("limits"):
        total = resources.over_containers(convert(spec, PodSpec), lambda c: resources.in_milli(c.resources.requests))
        from_containers = {name: f"{total[name]}m" for name in ("cpu", "memory") if name in total}
        spec["resources"]["requests"] = limits | from_containers | spec["resources"].get("requests", {})


def _apply_runtime_class(spec: Object, given: PodSpec, policies: Policies) -> None:
    if not (name := given.runtime_class_name):
        return
    if (runtime := policies.runtime_classes.get(name)) is None:
        hint = suggestion(name, policies.runtime_classes)
        raise MissingClass("spec.runtimeClassName", f'RuntimeClass "{name}" not found{hint}', "RuntimeClass", name)
    if runtime.overhead.pod_fixed:
        spec["overhead"] = runtime.overhead.pod_fixed
    for key, value in runtime.scheduling.node_selector.items():
        if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
            raise Forbidden(f"spec.nodeSelector.{key}", f'conflicts with "{value}" in RuntimeClass {name}')
    added = [each for each in runtime.scheduling.tolerations if each not in given.tolerations]
    spec["tolerations"] = spec.get("tolerations", []) + without_nulls(msgspec.to_builtins(added))


def _tolerate_brief_outages(spec: Object, given: PodSpec) -> None:
    """Add the tolerations for not-ready and unreachable nodes, as the DefaultTolerationSeconds plugin does."""
    tolerated = [each.key for each in given.tolerations if each.effect in ("", "NoExecute")]
    for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"):
        if key not in tolerated and "" not in tolerated:
            toleration = {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            spec.setdefault("tolerations", []).append(toleration)


def _apply_priority(spec: Object, given: PodSpec, policies: Policies, stored: bool) -> None:
    """Set a pod's priority from its PriorityClass.

    A priority that is already set is kept, because a dump of pods seldom includes their classes.
    """
    name = given.priority_class_name
    found = policies.priority_classes.get(name) if name else policies.default_class
    if given.priority is not None:
        if name and found and found.value != given.priority and not stored:
            raise Forbidden("spec.priority", f"{given.priority} differs from {found.value} in PriorityClass {name}")
        spec.setdefault("preemptionPolicy", found.preemption_policy if name and found else "PreemptLowerPriority")
    elif found:
        spec["priorityClassName"], spec["priority"] = found.metadata.name, found.value
        spec.setdefault("preemptionPolicy", found.preemption_policy)
    elif name:
        hint = suggestion(name, policies.priority_classes)
        problem = f"no PriorityClass with name {name} was found{hint}"
        raise MissingClass("spec.priorityClassName", problem, "PriorityClass", name)
    else:
        spec["priority"] = 0
        spec.setdefault("preemptionPolicy", "PreemptLowerPriority")
