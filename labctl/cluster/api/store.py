"""The writes that controllers, stand-ins and the scheduler make. Pods stay compact, and no status is written."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from random import Random
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from labctl.cluster.api.owners import Owners, controller_of
from labctl.cluster.api.quota import Exceeded, Quotas
from labctl.cluster.api.quota_retry import Waiters
from labctl.cluster.api.validation import objects as validation
from labctl.cluster.clock import EventClock, Work
from labctl.common.errors import ApiError, InputError, NotModelled
from labctl.kube import admission
from labctl.kube.cluster import POLICY_KINDS, Cluster
from labctl.kube.objects.controllers import pod_name
from labctl.kube.objects.kinds import Object, Ref, is_stored
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.objects.types import Owner

MOST_PODS = 500_000
SHORT_BACK_OFFS = 0.2  # the share of seeds under which a dump's controllers retry as soon as new ones do

Reason = Literal["preemption", "drain", "lost node", "taint"]
ObjectHandler = Callable[[str, Object | None, Object | None], None]  # the key, the old object and the new one


class Disruption(Struct, frozen=True):
    """A pod that was taken off its node by something other than its own controller."""

    pod: Pod
    reason: Reason
    by: str  # the preemptor or the taint; otherwise the reason again


class Store:
    """A refusal is an ApiError in the API server's words."""

    def __init__(self, cluster: Cluster, clock: EventClock, seed: int = 0) -> None:
        self.cluster, self.clock, self.random = cluster, clock, Random(seed)
        self.owners = Owners(cluster)
        self.quotas = Quotas(cluster)
        self.failures: dict[Ref, ApiError | NotModelled] = {}  # why each controller cannot create what it lacks
        self.disruptions: list[Disruption] = []
        self.controllers: dict[str, Work] = {}  # by kind; each is run for an object when it or what it owns changes
        self.unsent: set[Ref] = set()  # workloads from files, which their controllers may not see yet
        self.on_kind: dict[str, list[ObjectHandler]] = defaultdict(list)
        self.on_pod: list[Callable[[Pod | None, Pod | None], None]] = []  # not for a mere binding or nomination
        self._serials: Counter[str] = Counter()
        self._waiters = Waiters(self.quotas, self.random)
        self._long_back_offs = Random(seed).random() > SHORT_BACK_OFFS
        self._freed: dict[str, None] = {}  # the namespaces whose quotas have more room
        self._new_policies: set[str] = set()  # those whose failures are all to be retried, or "" for every one
        self._gone: set[str] = set()
        self._terminating: dict[Template, Template] = {}
        cluster.on_pod.append(self._pod_changed)
        cluster.on_object += [self.owners.object_changed, self._object_changed]

    @classmethod
    def of(cls, cluster: Cluster, seed: int = 0) -> "Store":
        """Its clock starts just after the youngest pod did."""
        latest = max((pod.started for pod in cluster.pods.values() if pod.started < math.inf), default=0)
        return cls(cluster, EventClock(latest + 1), seed)

    def enqueue(self, ref: Ref) -> None:
        if sync := self.controllers.get(ref.kind):
            self.clock.soon(sync, ref.key)

    def synced(self, ref: Ref) -> None:
        """A controller has been over this object, so its owner sees new counts."""
        if (obj := self.cluster.objects[ref.kind].get(ref.key)) and (owner := controller_of(obj)):
            self.enqueue(owner)

    @contextmanager
    def creating(self, ref: Ref) -> Iterator[None]:
        """A refusal ends the block and is kept. The controller runs again when a quota or a policy gives cause."""
        self.forget_failure(ref)
        try:
            yield
        except (ApiError, NotModelled) as error:
            self.failures[ref] = error
            if isinstance(error, Exceeded):
                self._waiters.add(ref, error, late=self._retries_late(ref))

    def forget_failure(self, ref: Ref) -> None:
        if self.failures.pop(ref, None):
            self._waiters.discard(ref)

    def create(self, obj: Object) -> None:
        """Of any kind but Pod and Node."""
        with validation.refusals(obj):
            admitted = validation.admitted(obj, lambda kind: self.cluster.objects[kind].values(), self.cluster.release)
        self.quotas.admit_object(admitted)
        self.put(admitted)

    def put(self, obj: Object) -> None:
        self.cluster.put(obj)

    def delete(self, ref: Ref) -> None:
        self.cluster.remove(*ref)

    def set_node(self, old: Node, new: Node | None) -> None:
        self.cluster.set_node(old, new)

    def generated_names(self, owner_key: str) -> Iterator[str]:
        """They look random, but are the same on every run, and none is given twice."""
        namespace, _, prefix = owner_key.partition("/")
        while True:
            serial = self._serials[owner_key]
            self._serials[owner_key], name = serial + 1, pod_name(prefix, serial)
            if (key := f"{namespace}/{name}") not in self.cluster.pods and key not in self._gone:
                yield name

    def create_pods(self, pod: Object, names: Iterable[str]) -> None:
        """Pods that differ only in name. They are admitted once, unless each has claims named after it."""
        cluster, first = self.cluster, None
        pod = cluster.inferred[controller_of(pod)].admit(pod)
        for name in names:
            if len(cluster.pods) >= MOST_PODS:
                raise InputError(f"the controllers make more than {MOST_PODS:,} pods, which is labctl's limit")
            if first is None or first.template.name:
                first = self._admitted(pod | {"metadata": pod["metadata"] | {"name": name}})
            new = replace(first, key=f"{first.template.namespace}/{name}")
            if new.key in cluster.pods:
                raise ApiError(409, f'pods "{name}" already exists')
            self.quotas.admit_pod(new)
            cluster.set_pod(None, new)

    def bind(self, pod: Pod, node: str) -> None:
        """The stand-in kubelet starts it at once."""
        self.cluster.set_pod(pod, Pod(pod.key, self.cluster.as_bound(pod.template, node), node, "", self.clock.now))

    def nominate(self, pod: Pod, node: str) -> None:
        if pod.nominated != node:
            self.cluster.set_pod(pod, replace(pod, nominated=node))

    def set_owner(self, pod: Pod, owner: Owner | None) -> None:
        self.cluster.set_pod(pod, replace(pod, template=replace(pod.template, owner=owner)))

    def delete_pod(self, pod: Pod, *, preempted: bool = False) -> None:
        """A pod on a node stays for its grace period."""
        template = pod.template
        if not pod.node or not template.spec.termination_grace_period_seconds:
            self.remove_pod(pod)
        elif not template.terminating:
            if template not in self._terminating:
                self._terminating[template] = replace(template, terminating=True)
            self.cluster.set_pod(pod, replace(pod, template=self._terminating[template], preempted=preempted))

    def remove_pod(self, pod: Pod) -> None:
        self._gone.add(pod.key)
        self.cluster.set_pod(pod, None)

    def disrupt(self, pod: Pod, reason: Reason, by: str = "") -> None:
        if not pod.template.terminating:
            self.disruptions.append(Disruption(pod, reason, by or reason))
        if reason == "lost node":
            self.remove_pod(pod)
        else:
            self.delete_pod(pod, preempted=reason == "preemption")

    def _admitted(self, pod: Object) -> Pod:
        with validation.refusals(pod):
            try:
                admitted = self.cluster.pod_from(pod)
            except admission.MissingClass as error:
                if not self.cluster.objects[error.kind]:
                    raise NotModelled(error.if_none_are_held) from None
                raise
        assert admitted
        return admitted

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        owned, alike = None, old and new and old.template is new.template
        if old and old.template.owner:
            owned = self.owners.of_pod(old.template)
            owned.remove(old)
            self.enqueue(owned.ref)
        if new and new.template.owner:
            if not (alike and owned):
                owned = self.owners.of_pod(new.template)
                self.enqueue(owned.ref)
            owned.add(new)
        if not alike:
            if self.quotas.pod_changed(old, new) and old:
                self._retry_in(old.template.namespace)
            for handler in self.on_pod:
                handler(old, new)

    def _object_changed(self, kind: str, name: str, old: Object | None, new: Object | None) -> None:
        freed = self.quotas.object_changed(kind, name, old, new)
        if kind in POLICY_KINDS or freed:
            self._retry_in(name.rpartition("/")[0], new_policy=kind in POLICY_KINDS or kind == "ResourceQuota")
        self.enqueue(Ref(kind, name))
        if new is None:
            self.forget_failure(Ref(kind, name))
        for handler in self.on_kind.get(kind, ()):
            handler(name, old, new)

    def _retry_in(self, namespace: str, *, new_policy: bool = False) -> None:
        """Retries wait for a back-off, so they come after what controllers do at once."""
        if not self._freed:
            self.clock.after(0, self._retry, "")
        self._freed[namespace] = None
        if new_policy:
            self._new_policies.add(namespace)

    def _retry(self, _: str) -> None:
        freed, changed, self._freed, self._new_policies = self._freed, self._new_policies, {}, set()
        if changed:
            refs = [ref for ref in self.failures if "" in changed or ref.namespace in changed]
            self.random.shuffle(refs)
            for ref in sorted(refs, key=self._retries_late):
                self._waiters.discard(ref)
                self.enqueue(ref)
        for namespace in freed:
            while woken := self._waiters.pop(namespace):
                self.controllers[woken.kind](woken.key)

    def _retries_late(self, ref: Ref) -> bool:
        """Each has a back-off of its own. That of a controller which the cluster had already has most likely grown."""
        return self._long_back_offs and is_stored(self.cluster.objects.get(ref.kind, {}).get(ref.key, {}))
