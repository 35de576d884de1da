"""Pods, as the scheduler sees them. Those that are alike share one template, so that work on it is done once."""

import math
from collections import Counter
from datetime import datetime
from enum import IntEnum
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from labctl.kube.objects import unknown_fields
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import LAST_APPLIED, Object
from labctl.kube.objects.resources import Demand, Resize
from labctl.kube.objects.selectors import Labels, Selector, is_integer, matches
from labctl.kube.objects.types import (
    Amounts,
    Condition,
    ContainerStatus,
    Loose,
    Named,
    Owner,
    PodSpec,
    Resources,
)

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

    def lifted(self) -> "Pod":
        """Taken off its node, and pending again."""
        return Pod(self.key, self.template, annotations=self.annotations)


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
        for each in self.conditions:
            if each.type == condition:
                return each.status, each.reason
        return "", ""


def _outline(fields: unknown_fields.Fields, **shapes: Any) -> Any:
    """A type that keeps just the fields that are read, unchecked, so that pods do not differ by any of the others."""
    return msgspec.defstruct(
        "Outline", [(name, shapes.get(name, Any), None) for name in sorted(fields.read)], omit_defaults=True
    )


_Containers = list[_outline(unknown_fields.CONTAINER)] | None  # type: ignore[misc,valid-type]
_Spec = _outline(
    unknown_fields.POD_SPEC,
    containers=_Containers,
    initContainers=_Containers,
    nodeName=str | None,
    volumes=list[Object] | None,
)


class _Pod(Named, frozen=True):
    spec: Any
    status: _Status = _Status()


class _ReadSpec(Struct, frozen=True, gc=False):
    given: Object
    outline: bytes  # without the node
    node: str
    has_own_claims: bool
    has_pod_level: bool
    unknown: tuple[unknown_fields.Unknown, ...]


class Draft(Struct, frozen=True, gc=False, cache_hash=True):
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
    unknown: tuple[unknown_fields.Unknown, ...] = ()


PodStatus = tuple[str, str, float, bool, bool, bytes, int]
"""The fields of a Pod that follow its template."""


class PodReader:
    """Pods that are alike mostly come in a row, and their spec is then read once."""

    def __init__(self) -> None:
        self._last: _ReadSpec | None = None
        self._draft: Draft | None = None
        self.drafts: dict[Draft, Draft] = {}  # equal ones are one object
        self.updated: set[str] = set()  # the running pods whose spec has been changed, as by a resize

    def read(self, obj: Object) -> tuple[str, Draft, PodStatus] | None:
        """None for a pod that has finished, and so counts for nothing."""
        pod, spec = convert(obj, _Pod), self._last
        metadata, status = pod.metadata, pod.status
        if spec is None or pod.spec != spec.given:
            spec = self._last = _read_spec(pod.spec)
        if status.phase in ("Succeeded", "Failed"):
            return None
        namespace, terminating = metadata.namespace or "default", metadata.deletion_timestamp is not None
        if not (metadata.uid and spec.node):  # a running pod from a dump is spelt right, however new its cluster
            unknown_fields.check(obj, unknown_fields.POD, "")
            unknown_fields.check(obj["metadata"], unknown_fields.POD_METADATA, "metadata")
        elif metadata.generation > 1:
            self.updated.add(f"{namespace}/{metadata.name}")
        reported = status.container_statuses or status.init_container_statuses or status.resources
        draft = Draft(
            spec.outline,
            namespace,
            bool(metadata.uid),
            _resize(status, spec.has_pod_level) if reported else b"",
            tuple(metadata.labels.items()),
            metadata.controller if metadata.owner_references else None,
            terminating,
            metadata.name if spec.has_own_claims else "",
            metadata.uid if spec.has_own_claims else "",
            spec.unknown,
        )
        if self._draft is None or draft != self._draft:
            self._draft = self.drafts.setdefault(draft, draft)
        started = status.start_time.timestamp() if status.start_time else math.inf
        # With no such condition, it is about to be.
        ready = not status.conditions or status.says("Ready")[0] in ("", "True")
        preempted = terminating and status.says("DisruptionTarget") == ("True", "PreemptionByScheduler")
        annotations, cost = _annotations(metadata.annotations) if metadata.annotations else (b"", 0)
        rest = spec.node, status.nominated_node_name, started, ready, preempted, annotations, cost
        return f"{namespace}/{metadata.name}", self._draft, rest


def _read_spec(given: Any) -> _ReadSpec:
    spec: Any = convert(given, _Spec, "spec")
    node, spec.nodeName = spec.nodeName or "", None
    spec.volumes = _that_matter(spec.volumes) if spec.volumes else None
    has_own_claims = any(volume.get("ephemeral") for volume in spec.volumes) if spec.volumes else False
    strange = unknown_fields.in_pod_spec(given, "spec")
    return _ReadSpec(given, msgspec.json.encode(spec), node, has_own_claims, bool(spec.resources), strange)


def _annotations(given: Object) -> tuple[bytes, int]:
    """Without kubectl's copy of the whole pod. The deletion cost comes too."""
    cost = str(given.get(_DELETION_COST, ""))
    kept = {name: text for name, text in given.items() if name != LAST_APPLIED}
    return msgspec.json.encode(kept), int(cost) if cost and is_integer(cost) else 0


def _that_matter(volumes: list[Object]) -> list[Object] | None:
    """Harmless ones are blanked, so that the others keep their place in error messages."""
    kept = [volume if _HARMLESS_VOLUMES.isdisjoint(volume) else _BLANK_VOLUME for volume in volumes]
    while kept and kept[-1] is _BLANK_VOLUME:
        kept.pop()
    return kept or None


def _resize(status: _Status, pod_level: bool) -> bytes:
    infeasible = status.says("PodResizePending")[1] == "Infeasible"
    whole = ContainerStatus("", status.resources, status.allocated_resources) if pod_level else ContainerStatus()
    return msgspec.json.encode(Resize(status.container_statuses + status.init_container_statuses, infeasible, whole))
