"""The compact form of a pod that the simulator works with. Equal pods share one `Template`, to save work."""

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

# Volume types that cannot affect scheduling. Their names often differ between pods that are otherwise equal.
_HARMLESS_VOLUMES = frozenset(("projected", "configMap", "secret", "emptyDir", "downwardAPI", "hostPath"))
_LOCAL_VOLUMES = ("emptyDir", "hostPath")
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
BLANK_VOLUME: Object = {"name": "harmless", "downwardAPI": {}}
LocalVolumes = tuple[tuple[str, str], ...]  # the type and name of each volume whose data is on the node


class Role(IntEnum):
    """Whether an inter-pod term is required affinity, required anti-affinity or a preference."""

    REQUIRED = 1
    FORBIDDEN = 2
    PREFERRED = 3  # preferred anti-affinity has a negative weight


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
    """The parts of a pod that affect scheduling, after admission. Replicas share one instance."""

    namespace: str
    labels: dict[str, str]
    spec: PodSpec  # after admission and without nodeName. Pods with equal specs share one object
    priority: int
    demand: Demand
    terms: dict[Term, int]  # the inter-pod affinity terms, each with its total weight
    owner: Owner | None
    terminating: bool
    name: str  # `name` and `uid` are set only for a pod with ephemeral volumes or resource claims, which refer to it
    uid: str
    not_modelled: str = ""  # why the simulator cannot schedule the pod. This has no effect once the pod has a node
    local_volumes: LocalVolumes = ()

    @property
    def requests(self) -> Counter[str]:
        """The pod's requests by resource, for users' own plugins. A resource that it does not request gives 0."""
        return Counter(self.demand.requests)

    @property
    def empty_dirs(self) -> list[str]:
        return [name for kind, name in self.local_volumes if kind == "emptyDir"]


class Pod(Struct, frozen=True, gc=False):
    """One pod: its key, its shared template, and the state that differs between replicas."""

    key: str
    template: Template
    node: str = ""  # empty while pending
    nominated: str = ""
    started: float = math.inf
    ready: bool = True
    preempted: bool = False  # terminating because the scheduler evicted it
    annotations: bytes = b""  # as JSON. They are not in the template, because only users' own plugins read them
    deletion_cost: int = 0
    unstarted: bool = False  # it has a node, but is still in phase Pending

    def lifted(self) -> "Pod":
        """Return the pod as it was before it was scheduled: pending, with no node."""
        return Pod(self.key, self.template, annotations=self.annotations)


class FinishedPod(Struct, frozen=True, gc=False):
    """A pod that has succeeded or failed. It uses no resources, but disruption budgets still select it."""

    namespace: str
    labels: dict[str, str]
    owner: Owner | None
    node: str


class PendingResize(NamedTuple):
    """An in-place resize that the kubelet has not made."""

    reason: str  # Deferred or Infeasible
    message: str
    held: dict[str, Amounts]  # the requests that each container has meanwhile


class PodNotes(Struct, frozen=True):
    """What the files say of pods that does not affect the simulation but helps to explain it, by the pod's key."""

    scheduler_messages: dict[str, str] = {}
    resizes: dict[str, PendingResize] = {}


class _Status(Loose, frozen=True):
    phase: str = ""
    start_time: datetime | None = None
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: Amounts = {}

    def condition(self, name: str) -> Condition:
        for each in self.conditions:
            if each.type == name:
                return each
        return Condition(name)


def _outline(fields: unknown_fields.Fields, **shapes: Any) -> Any:
    """Return a type that keeps, unchecked, only the fields that the simulator reads, so that more pods are equal."""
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
    outline: bytes  # the fields that affect scheduling as JSON, without nodeName
    node: str
    has_own_claims: bool
    has_pod_level: bool
    unknown: tuple[unknown_fields.Unknown, ...]
    local_volumes: LocalVolumes


class Draft(Struct, frozen=True, gc=False, cache_hash=True):
    """A pod's template before admission, which has to wait until PriorityClasses and other policies are read."""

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
    local_volumes: LocalVolumes = ()


class PodState(Struct, frozen=True, gc=False):
    """The fields of a `Pod` after its key and template, in the same order."""

    node: str
    nominated: str
    started: float
    ready: bool
    preempted: bool
    annotations: bytes
    deletion_cost: int
    unstarted: bool


class PodReader:
    """Reads Pod objects into drafts. Consecutive pods with equal specs, such as replicas, are decoded once."""

    def __init__(self) -> None:
        self._last: _ReadSpec | None = None
        self._draft: Draft | None = None
        self.drafts: dict[Draft, Draft] = {}  # maps each draft to the one instance that equal drafts share
        self.updated: set[str] = set()  # the keys of running pods whose spec was changed, for example by a resize
        self.finished: list[FinishedPod] = []
        self.notes = PodNotes()

    def read(self, obj: Object) -> tuple[str, Draft, PodState] | None:
        """Return a pod's key, draft and state, or None if the pod has finished and so uses no resources."""
        pod, spec = convert(obj, _Pod), self._last
        metadata, status = pod.metadata, pod.status
        if spec is None or pod.spec != spec.given:
            spec = self._last = _read_spec(pod.spec)
        namespace, terminating = metadata.namespace or "default", metadata.deletion_timestamp is not None
        if status.phase in ("Succeeded", "Failed"):
            self.finished.append(FinishedPod(namespace, metadata.labels, metadata.controller, spec.node))
            return None
        if not (metadata.uid and spec.node):  # unknown fields in a dump's running pod are not typos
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
            spec.local_volumes,
        )
        if self._draft is None or draft != self._draft:
            self._draft = self.drafts.setdefault(draft, draft)
        started = status.start_time.timestamp() if status.start_time else math.inf
        # A pod that has no Ready condition yet is assumed to become ready.
        ready = not status.conditions or status.condition("Ready").status in ("", "True")
        target = status.condition("DisruptionTarget") if terminating else None
        preempted = target is not None and (target.status, target.reason) == ("True", "PreemptionByScheduler")
        annotations, cost = _annotations(metadata.annotations) if metadata.annotations else (b"", 0)
        unstarted = bool(spec.node) and status.phase == "Pending"
        state = PodState(spec.node, status.nominated_node_name, started, ready, preempted, annotations, cost, unstarted)
        key = f"{namespace}/{metadata.name}"
        if not spec.node and (message := status.condition("PodScheduled").message):
            self.notes.scheduler_messages[key] = message
        if reported and (resize := status.condition("PodResizePending")).reason:
            held = {each.name: each.resources.requests for each in status.container_statuses if each.resources}
            self.notes.resizes[key] = PendingResize(resize.reason, resize.message, held)
        return key, self._draft, state


def _read_spec(given: Any) -> _ReadSpec:
    spec: Any = convert(given, _Spec, "spec")
    node, spec.nodeName = spec.nodeName or "", None
    volumes = spec.volumes or ()
    local = tuple((kind, str(each.get("name"))) for each in volumes for kind in _LOCAL_VOLUMES if kind in each)
    spec.volumes = _relevant_volumes(spec.volumes) if spec.volumes else None
    has_own_claims = bool(spec.resourceClaims or (spec.volumes and any(each.get("ephemeral") for each in spec.volumes)))
    unknown = unknown_fields.in_pod_spec(given, "spec")
    return _ReadSpec(given, msgspec.json.encode(spec), node, has_own_claims, bool(spec.resources), unknown, local)


def _annotations(given: Object) -> tuple[bytes, int]:
    """Return a pod's annotations as JSON, without kubectl's last-applied one, and the pod's deletion cost."""
    cost = str(given.get(_DELETION_COST, ""))
    kept = {name: text for name, text in given.items() if name != LAST_APPLIED}
    return msgspec.json.encode(kept), int(cost) if cost and is_integer(cost) else 0


def _relevant_volumes(volumes: list[Object]) -> list[Object] | None:
    """Return the volumes that affect scheduling. Others become placeholders, so indexes in errors stay right."""
    kept = [volume if _HARMLESS_VOLUMES.isdisjoint(volume) else BLANK_VOLUME for volume in volumes]
    while kept and kept[-1] is BLANK_VOLUME:
        kept.pop()
    return kept or None


def _resize(status: _Status, pod_level: bool) -> bytes:
    infeasible = status.condition("PodResizePending").reason == "Infeasible"
    whole = ContainerStatus("", status.resources, status.allocated_resources) if pod_level else ContainerStatus()
    return msgspec.json.encode(Resize(status.container_statuses + status.init_container_statuses, infeasible, whole))
