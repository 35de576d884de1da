"""Pods, as the scheduler sees them. Those that are alike share one template, so that work on it is done once."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from labctl.kube import admission
from labctl.kube.objects import spelling, validation
from labctl.kube.objects.fields import FieldError, convert, without_nulls
from labctl.kube.objects.kinds import LAST_APPLIED, Object
from labctl.kube.objects.resources import Demand, Resize, demand
from labctl.kube.objects.selectors import Labels, Requirement, Selector, flatten, is_integer, matches
from labctl.kube.objects.types import (
    Amounts,
    Condition,
    ContainerStatus,
    Loose,
    Named,
    Owner,
    PodAffinityTerm,
    PodSpec,
    Resources,
)
from labctl.kube.versions.releases import Release

# Volumes that any node can provide. Their names often differ between pods that are otherwise alike.
_HARMLESS_VOLUMES = frozenset(("projected", "configMap", "secret", "emptyDir", "downwardAPI", "hostPath"))
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_BLANK_VOLUME: Object = {"name": "harmless", "emptyDir": {}}


class Role(IntEnum):
    REQUIRED = 1
    FORBIDDEN = 2
    PREFERRED = 3  # with a negative weight for anti-affinity


class Term(NamedTuple):
    """An inter-pod affinity term, with its defaults filled in."""

    role: Role
    topology_key: str
    selector: Selector | None
    namespaces: frozenset[str]
    namespace_selector: Selector | None

    def selects(self, pod: "Template", namespace_labels: Labels) -> bool:
        in_scope = pod.namespace in self.namespaces or matches(self.namespace_selector, namespace_labels)
        return in_scope and matches(self.selector, pod.labels)


class Template(Struct, frozen=True, eq=False):
    """All of a pod that bears on where it goes."""

    namespace: str
    labels: dict[str, str]
    spec: PodSpec  # admitted, and without nodeName; one object for all pods of equal spec
    priority: int
    demand: Demand
    terms: dict[Term, int]  # with their total weights
    owner: Owner | None
    terminating: bool
    name: str  # this and the uid are set only for a pod with ephemeral volumes, whose claims are named after it
    uid: str
    not_modelled: str = ""  # why it cannot be scheduled by the model. Once it has a node, it counts as any other pod

    @property
    def requests(self) -> Counter[str]:
        """For users' plugins. What the pod does not ask for counts 0."""
        return Counter(self.demand.requests)


class Pod(Struct, frozen=True, gc=False):
    key: str
    template: Template
    node: str = ""  # empty while pending
    nominated: str = ""
    started: float = math.inf
    ready: bool = True
    preempted: bool = False  # terminating because the scheduler evicted it
    annotations: bytes = b""  # as JSON. Only users' plugins read them, so no template has them
    deletion_cost: int = 0


class _Status(Loose, frozen=True):
    phase: str = ""
    start_time: datetime | None = None
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: Amounts = {}

    def says(self, condition: str) -> tuple[str, str]:
        return next(((each.status, each.reason) for each in self.conditions if each.type == condition), ("", ""))


def _outline(fields: spelling.Fields, **shapes: Any) -> Any:
    """A type that keeps just the fields that are read, unchecked, so that pods do not differ by any of the others."""
    return msgspec.defstruct(
        "Outline", [(name, shapes.get(name, Any), None) for name in sorted(fields.read)], omit_defaults=True
    )


_Containers = list[_outline(spelling.CONTAINER)] | None  # type: ignore[misc,valid-type]
_Spec = _outline(
    spelling.POD_SPEC,
    containers=_Containers,
    initContainers=_Containers,
    nodeName=str | None,
    volumes=list[Object] | None,
)


class _Pod(Named, frozen=True):
    spec: _Spec  # type: ignore[valid-type]
    status: _Status = _Status()


class Draft(NamedTuple):
    """A template before admission, which must wait until the PriorityClasses and the like have been read."""

    spec: bytes
    namespace: str
    stored: bool
    resize: bytes
    labels: tuple[tuple[str, str], ...]
    owner: Owner | None
    terminating: bool
    name: str
    uid: str
    unknown: tuple[spelling.Unknown, ...] = ()


PodStatus = tuple[str, str, float, bool, bool, bytes, int]
"""The fields of a Pod that follow its template."""


def read_pod(obj: Object) -> tuple[str, Draft, PodStatus] | None:
    """None for a pod that has finished, and so counts for nothing."""
    pod = convert(obj, _Pod)
    metadata, status = pod.metadata, pod.status
    spec: Any = pod.spec
    if status.phase in ("Succeeded", "Failed"):
        return None
    if not (metadata.uid and spec.nodeName):  # a running pod from a dump is spelt right, however new its cluster
        spelling.check(obj, spelling.POD, "")
        spelling.check(obj["metadata"], spelling.POD_METADATA, "metadata")
    strange = spelling.in_pod_spec(obj["spec"], "spec")
    node, spec.nodeName = spec.nodeName or "", None
    spec.volumes = _that_matter(spec.volumes) if spec.volumes else None
    has_own_claims = spec.volumes and any(volume.get("ephemeral") for volume in spec.volumes)
    name, uid = (metadata.name, metadata.uid) if has_own_claims else ("", "")
    namespace, terminating = metadata.namespace or "default", metadata.deletion_timestamp is not None
    reported = status.container_statuses or status.init_container_statuses or status.resources
    resize = _resize(status, spec.resources) if reported else b""
    labels = tuple(metadata.labels.items())
    encoded = msgspec.json.encode(spec)
    draft = Draft(
        encoded, namespace, bool(metadata.uid), resize, labels, metadata.controller, terminating, name, uid, strange
    )
    started = status.start_time.timestamp() if status.start_time else math.inf
    ready = not status.conditions or status.says("Ready")[0] in (
        "",
        "True",
    )  # with no such condition, it is about to be
    preempted = terminating and status.says("DisruptionTarget") == ("True", "PreemptionByScheduler")
    annotations = _annotations(metadata.annotations) if metadata.annotations else b""
    cost = str(metadata.annotations.get(_DELETION_COST, "")) if metadata.annotations else ""
    rest = (
        node,
        status.nominated_node_name,
        started,
        ready,
        preempted,
        annotations,
        int(cost) if cost and is_integer(cost) else 0,
    )
    return f"{namespace}/{metadata.name}", draft, rest


def _annotations(given: Object) -> bytes:
    """Without kubectl's copy of the whole pod."""
    return msgspec.json.encode({name: text for name, text in given.items() if name != LAST_APPLIED})


def _that_matter(volumes: list[Object]) -> list[Object] | None:
    """Harmless ones are blanked, so that the others keep their place in error messages."""
    kept = [volume if _HARMLESS_VOLUMES.isdisjoint(volume) else _BLANK_VOLUME for volume in volumes]
    while kept and kept[-1] is _BLANK_VOLUME:
        kept.pop()
    return kept or None


def _resize(status: _Status, pod_level: object) -> bytes:
    infeasible = status.says("PodResizePending")[1] == "Infeasible"
    whole = ContainerStatus("", status.resources, status.allocated_resources) if pod_level else ContainerStatus()
    return msgspec.json.encode(Resize(status.container_statuses + status.init_container_statuses, infeasible, whole))


class Templates:
    """Admits each distinct draft once."""

    def __init__(self, policies: admission.Policies, release: Release) -> None:
        self._policies, self._release = policies, release
        self._templates: dict[Draft, Template] = {}
        self._on_nodes: dict[tuple[Template, tuple[tuple[str, str], ...]], Template] = {}
        self._specs: dict[tuple[Any, ...], tuple[PodSpec, Demand, list[str]]] = {}

    def of(self, draft: Draft) -> Template:
        if (template := self._templates.get(draft)) is None:
            template = self._templates[draft] = self._template(draft)
        return template

    def with_topology_labels(self, template: Template, node_labels: Labels, keys: Sequence[str]) -> Template:
        """PodTopologyLabels: the template with those of its node's labels, which overwrite its own."""
        copied = tuple([(key, node_labels[key]) for key in keys if key in node_labels])
        if not copied:
            return template
        if (found := self._on_nodes.get((template, copied))) is None:
            found = self._on_nodes[template, copied] = replace(template, labels=template.labels | dict(copied))
        return found

    def _template(self, draft: Draft) -> Template:
        labels = dict(draft.labels)
        if not self._may_be_newer(draft):
            spelling.refuse_mistakes(draft.unknown)
        validation.check_labels(labels, "metadata.labels")
        alike = draft.spec, draft.namespace in self._policies.limits and draft.namespace, draft.stored, draft.resize
        if (admitted := self._specs.get(alike)) is None:
            admitted = self._specs[alike] = self._admitted(draft)
        spec, wants, beyond = admitted
        terms = _terms(spec, draft.namespace, labels if self._release.affinity_label_keys else {})
        why = ", ".join([*beyond, *(each.in_words() for each in draft.unknown)])
        return Template(draft.namespace, labels, spec, spec.priority or 0, wants, terms, *draft[5:9], why)

    def _may_be_newer(self, draft: Draft) -> bool:
        return draft.stored or self._release.is_newer_than_proved

    def _admitted(self, draft: Draft) -> tuple[PodSpec, Demand, list[str]]:
        raw = msgspec.json.decode(draft.spec)
        if b"null" in draft.spec:
            raw = without_nulls(raw)
        admit = partial(admission.admit_spec, raw, draft.namespace, self._policies, self._release, stored=draft.stored)
        try:
            spec, beyond = admit(), []
        except FieldError:
            if not (self._may_be_newer(draft) and (beyond := validation.set_aside(raw))):
                raise
            spec = admit()
        resize = None
        if draft.resize and self._release.resize_status_counts:
            resize = msgspec.json.decode(draft.resize, type=Resize)
            for index, status in enumerate((*resize.containers, resize.pod)):
                amounts = status.allocated_resources | (status.resources.requests if status.resources else {})
                where = "status" if status is resize.pod else f"status.containerStatuses[{index}]"
                validation.check_amounts(amounts, f"{where}.resources")
        wants = demand(spec, self._release, resize)
        if max(wants.for_fit.values()) > validation.LARGEST_AMOUNT:
            raise FieldError("spec.containers", "the requests add up to too large an amount")
        return spec, wants, beyond + _beyond_model(spec)


def _beyond_model(spec: PodSpec) -> list[str]:
    """Fields that are known, but that only a gate which is off by default lets through."""
    groups = {"schedulingGroup": spec.scheduling_group, "workloadRef": spec.workload_ref}
    operators = sorted({each.operator for each in spec.tolerations} & {"Gt", "Lt"})
    gang = [f"gang scheduling (spec.{name})" for name, group in groups.items() if group]
    return gang + [f"the toleration operator {operator}" for operator in operators]


def _terms(spec: PodSpec, namespace: str, labels: Labels) -> dict[Term, int]:
    affinity, anti = spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity
    weights: dict[Term, int] = {}
    for rules, role, sign in ((affinity, Role.REQUIRED, 1), (anti, Role.FORBIDDEN, -1)):
        given = [(role, term, 1) for term in rules.required]
        given += [(Role.PREFERRED, each.pod_affinity_term, sign * each.weight) for each in rules.preferred]
        for its_role, term, weight in given:
            key = _term(its_role, term, namespace, labels)
            weights[key] = weights.get(key, 0) + weight
    return weights


def _term(role: Role, term: PodAffinityTerm, namespace: str, labels: Labels) -> Term:
    selector = flatten(term.label_selector)
    if selector is not None:
        # The API server merges these keys into the selector, so a stored pod may have them there already.
        keys = labels.keys() - {each.key for each in selector}
        selector += tuple(Requirement(key, "In", (labels[key],)) for key in term.match_label_keys if key in keys)
        selector += tuple(Requirement(key, "NotIn", (labels[key],)) for key in term.mismatch_label_keys if key in keys)
    own = not term.namespaces and term.namespace_selector is None
    namespaces = frozenset([namespace] if own else term.namespaces)
    return Term(role, term.topology_key, selector, namespaces, flatten(term.namespace_selector))
