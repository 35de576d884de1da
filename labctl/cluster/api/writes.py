"""How the store's writes reach the cluster: the interface, and its implementation for offline commands."""

from collections.abc import Iterable
from typing import Protocol

from msgspec.structs import replace

from labctl.cluster.api.quota import Quotas
from labctl.cluster.clock import EventClock
from labctl.common.errors import ApiError, InputError, NotModelled
from labctl.kube import admission
from labctl.kube.cluster import Cluster
from labctl.kube.objects.kinds import Object, Ref
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.objects.types import Owner
from labctl.kube.validation.errors import refusals
from labctl.kube.validation.objects import check_new

MOST_PODS = 500_000


class Writes(Protocol):
    """The writes that a `Store` needs. When one returns, the store's `Cluster` shows its result.

    The store decides what to write, and an implementation only carries that out. `DirectWrites` changes the `Cluster`
    itself, and the `sim` target goes through its simulated API server. A refused write raises an ApiError.
    """

    def create(self, obj: Object) -> None:
        """Validate, admit and add a new object of any kind but Pod and Node."""

    def put(self, obj: Object) -> None:
        """Add or replace an object of any kind but Pod and Node, without checking it."""

    def delete(self, ref: Ref) -> None:
        """Delete an object, if it exists."""

    def set_node(self, old: Node, new: Node | None) -> None:
        """Replace a node, or delete it if `new` is None."""

    def create_pods(self, pod: Object, names: Iterable[str]) -> None:
        """Validate, admit and add one copy of a pod under each name."""

    def bind(self, pod: Pod, node: str) -> None:
        """Assign a pending pod to a node."""

    def nominate(self, pod: Pod, node: str) -> None:
        """Set a pod's nominated node. An empty name clears it."""

    def set_owner(self, pod: Pod, owner: Owner | None) -> None:
        """Give a pod a new controller, or make it an orphan."""

    def delete_pod(self, pod: Pod, *, graceful: bool, preempted: bool) -> None:
        """Mark a pod as terminating if the deletion is `graceful`, and otherwise remove it at once."""


class DirectWrites:
    """Writes that change a `Cluster` directly, so that pods stay in their compact form."""

    def __init__(self, cluster: Cluster, clock: EventClock, quotas: Quotas) -> None:
        self._cluster, self._clock, self._quotas = cluster, clock, quotas
        self._terminating: dict[Template, Template] = {}  # lets pods that shared a template share its terminating form

    def create(self, obj: Object) -> None:
        cluster = self._cluster
        with refusals(obj):
            check_new(obj, cluster.release)
            admitted = admission.admit(obj, lambda kind: cluster.objects[kind].values(), cluster.release)
        self._quotas.admit_object(admitted)
        self.put(admitted)

    def put(self, obj: Object) -> None:
        self._cluster.put(obj)

    def delete(self, ref: Ref) -> None:
        self._cluster.remove(*ref)

    def set_node(self, old: Node, new: Node | None) -> None:
        self._cluster.set_node(old, new)

    def create_pods(self, pod: Object, names: Iterable[str]) -> None:
        """Add the copies. Admission runs once for all of them, unless each has claims that are named after it."""
        cluster, first = self._cluster, None
        for name in names:
            if len(cluster.pods) >= MOST_PODS:
                raise InputError(f"the controllers make more than {MOST_PODS:,} pods, which is labctl's limit")
            if first is None or first.template.name:
                first = self._admitted(pod | {"metadata": pod["metadata"] | {"name": name}})
            new = replace(first, key=f"{first.template.namespace}/{name}")
            if new.key in cluster.pods:
                raise ApiError(409, f'pods "{name}" already exists')
            self._quotas.admit_pod(new)
            cluster.set_pod(None, new)

    def bind(self, pod: Pod, node: str) -> None:
        """Assign the pod to the node, where it starts at once. The API keeps start times in whole seconds."""
        started = self._clock.now // 1
        self._cluster.set_pod(pod, Pod(pod.key, self._cluster.as_bound(pod.template, node), node, "", started))

    def nominate(self, pod: Pod, node: str) -> None:
        self._cluster.set_pod(pod, replace(pod, nominated=node))

    def set_owner(self, pod: Pod, owner: Owner | None) -> None:
        self._cluster.set_pod(pod, replace(pod, template=replace(pod.template, owner=owner)))

    def delete_pod(self, pod: Pod, *, graceful: bool, preempted: bool) -> None:
        template = pod.template
        if not graceful:
            self._cluster.set_pod(pod, None)
        elif not template.terminating:
            if template not in self._terminating:
                self._terminating[template] = replace(template, terminating=True)
            self._cluster.set_pod(pod, replace(pod, template=self._terminating[template], preempted=preempted))

    def _admitted(self, pod: Object) -> Pod:
        with refusals(pod):
            try:
                admitted = self._cluster.pod_from(pod)
            except admission.MissingClass as error:
                if not self._cluster.objects[error.kind]:
                    raise NotModelled(error.not_modelled_reason) from None
                raise
        assert admitted
        return admitted
