"""The Deployment controller: it scales the old ReplicaSets down, and the one with the current template up."""

import math

from msgspec import Struct

from labctl.cluster.api.owners import Owned
from labctl.cluster.api.store import Store
from labctl.cluster.controllers import base
from labctl.cluster.controllers.base import WorkloadController
from labctl.kube.objects.controllers import HASH_LABEL, Controller, scaled
from labctl.kube.objects.kinds import Object, Ref, amended, ref_of

REVISION = "deployment.kubernetes.io/revision"
DESIRED = "deployment.kubernetes.io/desired-replicas"
MOST = "deployment.kubernetes.io/max-replicas"


class ReplicaSet(Struct, frozen=True):
    """One of a Deployment's ReplicaSets, with its pods."""

    obj: Object
    replicas: int
    pods: Owned

    @property
    def available(self) -> int:
        return min(self.pods.ready, self.replicas)

    def number(self, annotation: str) -> int | None:
        """Return the value of an annotation as an integer, or None if it is missing or is not one."""
        text = str(base.annotations_of(self.obj).get(annotation))
        return int(text) if text.isdecimal() and len(text) < 19 else None


def replica_sets(store: Store, key: str) -> list[ReplicaSet]:
    """Return a Deployment's ReplicaSets, the oldest first."""
    found = [
        ReplicaSet(store.cluster.objects[ref.kind][ref.key], typed.spec.replicas, store.owners.pods_of(ref))
        for ref in store.owners.dependants(Ref("Deployment", key))
        if ref.kind == "ReplicaSet" and (typed := store.cluster.get(*ref, Controller))
    ]
    return sorted(found, key=lambda each: str(each.obj["metadata"].get("creationTimestamp") or "~"))


def newest(deployment: Object, sets: list[ReplicaSet]) -> ReplicaSet | None:
    """Return the ReplicaSet that has the Deployment's current template.

    In an older snapshot, several may seem to have it. The one that really does has the highest revision.
    """
    matching = (each for each in sets if has_template(each.obj, deployment))
    return max(matching, key=lambda each: each.number(REVISION) or 0, default=None)


def has_template(replica_set: Object, deployment: Object) -> bool:
    return _template_without_hash(replica_set) == _template_without_hash(deployment)


def _template_without_hash(controller: Object) -> tuple[object, ...]:
    template = controller["spec"].get("template") or {}
    labels = base.labels_of(template) | {HASH_LABEL: None}
    return template.get("spec"), labels, (template.get("metadata") or {}).get("annotations") or {}


def replica_set_of(deployment: Object, replicas: int, pod_hash: str = "") -> Object:
    """Build the ReplicaSet for a Deployment's current template."""
    spec, name = deployment["spec"], deployment["metadata"]["name"]
    mark = {HASH_LABEL: pod_hash or base.digest(spec["template"])}
    labels = base.labels_of(spec["template"]) | mark
    selector = spec["selector"] | {"matchLabels": (spec["selector"].get("matchLabels") or {}) | mark}
    metadata = base.owned_by(deployment, f"{name}-{mark[HASH_LABEL]}", labels)
    return {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": metadata,
        "spec": {"replicas": replicas, "selector": selector, "template": base.with_labels(spec["template"], labels)},
    }


class DeploymentController(WorkloadController):
    """Takes one step of a rollout in each sync. A change to a ReplicaSet's status causes the next sync."""

    def sync(self, obj: Object, typed: Controller, owned: Owned) -> None:
        if self.cluster.inferred[owned.ref].assumed:
            return
        sets = replica_sets(self.store, owned.ref.key)
        rollout = _Rollout(self.store, obj, typed, sets)
        rescaled = any(each.replicas and each.number(DESIRED) not in (None, typed.spec.replicas) for each in sets)
        if typed.spec.paused or rescaled:
            rollout.scale()
        elif typed.spec.strategy.type == "Recreate":
            rollout.recreate()
        else:
            rollout.roll()


class _Rollout:
    """The steps of a rollout, each of which scales a Deployment's ReplicaSets."""

    def __init__(self, store: Store, obj: Object, typed: Controller, sets: list[ReplicaSet]) -> None:
        self._store, self._obj, self._sets = store, obj, sets
        self._new = newest(obj, sets)
        self._old = [each for each in sets if each is not self._new]
        self._wanted = wanted = typed.spec.replicas
        self._rolling = typed.spec.strategy.type != "Recreate"
        limits = typed.spec.strategy.rolling_update
        self._surge = scaled(limits.max_surge, "25%", wanted, math.ceil) if self._rolling else 0
        unavailable = scaled(limits.max_unavailable, "25%", wanted, math.floor)
        self._least_available = max(wanted - (unavailable if unavailable or self._surge else 1), 0)
        self._total = sum(each.replicas for each in sets)

    def recreate(self) -> None:
        for each in self._old:
            self._resize(each, 0)
        if not any(each.replicas or each.pods.active or each.pods.terminating for each in self._old):
            self._resize_new(self._wanted)

    def roll(self) -> None:
        has = self._new.replicas if self._new else 0
        size = min(has + max(self._wanted + self._surge - self._total, 0), self._wanted)
        if self._new is None or size != has:
            self._resize_new(size)
            return
        # Unavailable old pods are removed first, within the limit that maxUnavailable sets.
        allowance = self._total - self._least_available - (has - self._new.available)
        if allowance <= 0:
            return
        spare = sum(each.available for each in self._sets) - self._least_available
        for each in self._old:
            unhealthy = min(each.replicas - each.available, allowance)
            healthy = max(min(each.replicas - unhealthy, spare), 0)
            allowance, spare = allowance - unhealthy, spare - healthy
            if unhealthy or healthy:
                self._resize(each, each.replicas - unhealthy - healthy)

    def scale(self) -> None:
        """Scale a Deployment that is paused or whose `replicas` has changed.

        ReplicaSets that have pods keep their proportions.
        """
        active = [each for each in self._sets if each.replicas]
        new = self._new
        if len(active) <= 1:
            if only := active[0] if active else new or (self._sets[-1] if self._sets else None):
                self._resize(only, self._wanted)
        elif new and self._wanted == new.replicas == new.number(DESIRED) == new.available:
            for each in self._old:
                self._resize(each, 0)
        elif self._rolling:
            self._scale_in_proportion(active)

    def _scale_in_proportion(self, active: list[ReplicaSet]) -> None:
        allowed = self._wanted + self._surge if self._wanted else 0
        left = change = allowed - self._total
        active = sorted(active[::-1] if change > 0 else active, key=lambda each: -each.replicas)
        sizes = []
        for each in active:
            share = int(each.replicas * allowed / (each.number(MOST) or self._total) + 0.5) - each.replicas
            share = (min if change > 0 else max)(share, left) if left else 0
            sizes.append(each.replicas + share)
            left -= share
        sizes[0] = max(sizes[0] + left, 0)
        for each, size in zip(active, sizes, strict=True):
            self._resize(each, size)

    def _resize_new(self, size: int) -> None:
        if self._new:
            self._resize(self._new, size)
            return
        made = replica_set_of(self._obj, size)
        self._store.cluster.inferred.inherit(ref_of(made), ref_of(self._obj))
        revision = 1 + max((each.number(REVISION) or 0 for each in self._sets), default=0)
        self._store.create(self._annotated(made, {REVISION: str(revision)}))

    def _resize(self, replica_set: ReplicaSet, size: int) -> None:
        stale = size and replica_set.number(DESIRED) not in (None, self._wanted)
        if size != replica_set.replicas or stale:
            self._store.put(amended(self._annotated(replica_set.obj, {}), spec={"replicas": size}))

    def _annotated(self, replica_set: Object, more: Object) -> Object:
        sizes = {DESIRED: str(self._wanted), MOST: str(self._wanted + self._surge)}
        return amended(replica_set, metadata={"annotations": base.annotations_of(replica_set) | sizes | more})
