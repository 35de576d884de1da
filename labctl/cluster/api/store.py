"""The store through which controllers, the fake kubelet and the scheduler change a cluster."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from random import Random
from typing import Literal

from msgspec import Struct

from labctl.cluster.api import pod_security
from labctl.cluster.api.owners import Owners, controller_of
from labctl.cluster.api.quota import Quotas
from labctl.cluster.api.quota_retry import Retries
from labctl.cluster.api.writes import DirectWrites, Writes
from labctl.cluster.clock import EventClock, Work
from labctl.cluster.latency import Latencies
from labctl.cluster.obstacles import Obstacles
from labctl.common.errors import ApiError, NotModelled
from labctl.kube.cluster import POLICY_KINDS, Cluster
from labctl.kube.objects.controllers import pod_name
from labctl.kube.objects.kinds import Object, Ref, is_stored
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import Owner

Reason = Literal["preemption", "drain", "lost node", "taint"]
ObjectHandler = Callable[[str, Object | None, Object | None], None]  # the key, the old object and the new one


class Disruption(Struct, frozen=True):
    """A pod that was taken off its node by something other than its own controller."""

    pod: Pod
    reason: Reason
    by: str  # the preempting pod or the taint. For other reasons it repeats `reason`


class Store:
    """Changes a cluster, and wakes the controllers that each change concerns.

    `Writes` documents the write methods. A refused write raises an ApiError with the API server's message.
    """

    def __init__(self, cluster: Cluster, clock: EventClock, seed: int = 0, writes: Writes | None = None) -> None:
        self.cluster, self.clock, self.random = cluster, clock, Random(seed)
        self.owners = Owners(cluster)
        self.quotas = Quotas(cluster)
        self.obstacles = Obstacles(cluster, clock.now)
        self.starting: dict[str, Pod] = {}  # the pods that were just bound, and that the kubelet has yet to start
        self._writes = writes or DirectWrites(cluster, clock, self.quotas)
        self.failures: dict[Ref, ApiError | NotModelled] = {}  # why each controller cannot create its objects
        self.unjudged: dict[Ref, str] = {}  # the objects whose outcome the files cannot show, with the reason
        self.disruptions: list[Disruption] = []
        self.controllers: dict[str, Work] = {}  # by kind, the sync to run when an object or its dependants change
        self.unsent: set[Ref] = set()  # applied workloads that their controllers must not see yet
        self.on_kind: dict[str, list[ObjectHandler]] = defaultdict(list)
        self.on_pod: list[Callable[[Pod | None, Pod | None], None]] = []  # not called for a binding or nomination
        self.on_bound: list[Callable[[Pod], None]] = []  # called when a pod gets a node
        self.on_started: list[Callable[[Pod], None]] = []  # called when a pod leaves `starting` and is Ready
        self.on_synced: list[Callable[[Ref], None]] = []  # called after a controller has synced an object
        self._serials: Counter[str] = Counter()
        self._retries = Retries(self.quotas, clock, self.random, lambda ref: self.controllers[ref.kind](ref.key))
        self._statuses: dict[Ref, object] = {}  # what each owned object's controller last reported to the owner
        self._has_synced: set[Ref] = set()
        self._gone: set[str] = set()  # the keys of removed pods, whose names are not generated again
        cluster.on_pod.append(self._pod_changed)
        cluster.on_object += [self.owners.object_changed, self._object_changed]

    @classmethod
    def of(cls, cluster: Cluster, seed: int = 0) -> "Store":
        """Return a store whose clock starts one second after the cluster's youngest pod started."""
        latest = max((pod.started for pod in cluster.pods.values() if pod.started < math.inf), default=0)
        return cls(cluster, EventClock(latest + 1, Latencies(seed)), seed)

    def enqueue(self, ref: Ref) -> None:
        if sync := self.controllers.get(ref.kind):
            self.clock.soon(sync, ref.key)

    def synced(self, ref: Ref) -> None:
        """Report that a controller has synced an object. Its owner is woken if the object's status has changed."""
        if ref not in self.failures:
            self._retries.reset(ref)
        for handler in self.on_synced:
            handler(ref)
        if (obj := self.cluster.objects[ref.kind].get(ref.key)) and (owner := controller_of(obj)):
            pods = self.owners.pods_of(ref)
            status = obj, len(pods.active), pods.ready, bool(pods.terminating), ref in self.failures
            if self._statuses.get(ref) != status:
                self._statuses[ref] = status
                self.enqueue(owner)

    @contextmanager
    def creating(self, ref: Ref) -> Iterator[None]:
        """Wrap a controller's sync. A refused write ends the block and is recorded in `failures`, to be retried."""
        is_first = ref not in self._has_synced
        self._has_synced.add(ref)
        if self.failures.pop(ref, None):
            self._retries.cancel(ref)
        try:
            yield
        except (ApiError, NotModelled) as error:
            self.failures[ref] = error
            stored = is_stored(self.cluster.objects.get(ref.kind, {}).get(ref.key, {}))
            self._retries.refused(ref, error, in_the_dump=is_first and stored)

    def forget_failure(self, ref: Ref) -> None:
        self.failures.pop(ref, None)
        self._retries.reset(ref)

    def create(self, obj: Object) -> None:
        self._writes.create(obj)

    def put(self, obj: Object) -> None:
        self._writes.put(obj)

    def delete(self, ref: Ref) -> None:
        self._writes.delete(ref)

    def set_node(self, old: Node, new: Node | None) -> None:
        self._writes.set_node(old, new)

    def generated_names(self, owner_key: str) -> Iterator[str]:
        """Yield unused names for an owner's pods. The names look random, but are the same on every run."""
        namespace, _, prefix = owner_key.partition("/")
        while True:
            serial = self._serials[owner_key]
            self._serials[owner_key], name = serial + 1, pod_name(prefix, serial)
            if (key := f"{namespace}/{name}") not in self.cluster.pods and key not in self._gone:
                yield name

    def create_pods(self, pod: Object, names: Iterable[str]) -> None:
        """Create one copy of a pod under each name, with any webhook or refusal that was inferred for its owner."""
        owner = controller_of(pod)
        if not pod_security.admit(self.cluster, pod, names) and owner:
            self.unjudged[self.owners.top(owner)] = pod_security.CANNOT_TELL
        self._writes.create_pods(self.cluster.inferred[owner].admit(pod), names)

    def bind(self, pod: Pod, node: str) -> None:
        self._writes.bind(pod, node)

    def nominate(self, pod: Pod, node: str) -> None:
        if pod.nominated != node:
            self._writes.nominate(pod, node)

    def set_owner(self, pod: Pod, owner: Owner | None) -> None:
        self._writes.set_owner(pod, owner)

    def delete_pod(self, pod: Pod, *, preempted: bool = False, force: bool = False) -> None:
        """Delete a pod. If it is on a node, it stays as terminating for its grace period, unless `force` is set."""
        graceful = bool(pod.node and pod.template.spec.termination_grace_period_seconds) and not force
        if not graceful:
            self._gone.add(pod.key)
        self._writes.delete_pod(pod, graceful=graceful, preempted=preempted)

    def remove_pod(self, pod: Pod) -> None:
        """Remove a pod at once, as its kubelet does when the pod has stopped."""
        self.delete_pod(pod, force=True)

    def disrupt(self, pod: Pod, reason: Reason, by: str = "") -> None:
        """Evict a pod, and record why in `disruptions`."""
        if not pod.template.terminating:
            self.disruptions.append(Disruption(pod, reason, by or reason))
        if reason == "lost node":
            self.remove_pod(pod)
        else:
            self.delete_pod(pod, preempted=reason == "preemption")

    def pods_on(self, node: str) -> list[Pod]:
        return [self.cluster.pods[key] for key in sorted(self._pods_by_node[node])]

    @cached_property
    def _pods_by_node(self) -> dict[str, set[str]]:
        """The keys of the pods on each node. The index is built on first use, because most runs change no node."""
        found: dict[str, set[str]] = defaultdict(set)

        def moved(old: Pod | None, new: Pod | None) -> None:
            if old:
                found[old.node].discard(old.key)
            if new:
                found[new.node].add(new.key)

        for pod in self.cluster.pods.values():
            moved(None, pod)
        self.cluster.on_pod.append(moved)
        return found

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        owned, same_template = None, old and new and old.template is new.template
        bound = old and new and new.node and not old.node  # its controller is woken once the pod has started
        if old and old.template.owner:
            owned = self.owners.of_pod(old.template)
            owned.remove(old)
            if not bound:
                self.enqueue(owned.ref)
        if new and new.template.owner:
            if not (same_template and owned):
                owned = self.owners.of_pod(new.template)
                self.enqueue(owned.ref)
            owned.add(new)
        if new and bound:
            for start in self.on_bound:
                start(new)
        elif old and self.starting.pop(old.key, None) and new and new.node and new.ready:
            for start in self.on_bound:  # the pod was changed before it had started
                start(new)
        if not same_template:
            if self.quotas.pod_changed(old, new) and old:
                self._retries.quota_freed(old.template.namespace)
            for handler in self.on_pod:
                handler(old, new)

    def _object_changed(self, kind: str, name: str, old: Object | None, new: Object | None) -> None:
        freed = self.quotas.object_changed(kind, name, old, new)
        namespace = name.rpartition("/")[0]
        if kind in POLICY_KINDS or (freed and kind == "ResourceQuota"):
            for ref in (ref for ref in self.failures if namespace in ("", ref.namespace)):
                self._retries.policy_changed(ref)
        elif freed:
            self._retries.quota_freed(namespace)
        self.enqueue(Ref(kind, name))
        if new is None:
            self.forget_failure(Ref(kind, name))
        for handler in self.on_kind.get(kind, ()):
            handler(name, old, new)
