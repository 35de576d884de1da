"""An index of owners: each controller's pods, and the other objects that each controller owns."""

from collections import defaultdict
from collections.abc import Iterator

from labctl.kube.cluster import Cluster
from labctl.kube.objects.kinds import KINDS, Object, Ref
from labctl.kube.objects.pods import Pod, Template


def owner_ref(kind: str, api_version: str, namespace: str, name: str) -> Ref:
    """Return the reference for an ownerReferences entry of an object in `namespace`."""
    group = api_version.rpartition("/")[0]
    if kind in KINDS and "." in group and not KINDS[kind].api_version.startswith(f"{group}/"):
        kind = f"{kind}.{group}"
    return Ref(kind, name if kind in KINDS and not KINDS[kind].namespaced else f"{namespace}/{name}")


def controller_of(obj: Object) -> Ref | None:
    """Return the owner that is marked as an object's controller, if there is one."""
    metadata = obj["metadata"]
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller"):
            namespace = metadata.get("namespace") or "default"
            return owner_ref(owner["kind"], owner.get("apiVersion") or "", namespace, owner["name"])
    return None


class Owned:
    """One controller's pods, by key."""

    __slots__ = ("active", "changed", "ref", "terminating", "unready")

    def __init__(self, ref: Ref) -> None:
        self.ref = ref
        self.active: dict[str, Pod] = {}  # the pods that are not terminating
        self.unready: dict[str, Pod] = {}  # the active pods that are pending, or running but not Ready
        self.terminating: dict[str, Pod] = {}
        # The latest form of each pod that changed since the last sync. It is tracked only if the controller sets a dict
        # here.
        self.changed: dict[str, Pod] | None = None

    def __iter__(self) -> Iterator[Pod]:
        yield from self.active.values()
        yield from self.terminating.values()

    @property
    def ready(self) -> int:
        return len(self.active) - len(self.unready)

    def get(self, key: str) -> Pod | None:
        return self.active.get(key) or self.terminating.get(key)

    def add(self, pod: Pod) -> None:
        if pod.template.terminating:
            self.terminating[pod.key] = pod
        else:
            self.active[pod.key] = pod
            if not (pod.node and pod.ready):
                self.unready[pod.key] = pod
        if self.changed is not None:
            self.changed[pod.key] = pod

    def remove(self, pod: Pod) -> None:
        (self.terminating if pod.template.terminating else self.active).pop(pod.key)
        self.unready.pop(pod.key, None)
        if self.changed is not None:
            self.changed[pod.key] = pod


class Owners:
    """The pods and other objects of each controller. Owners are matched by name, since objects in files have no uid."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.pods: dict[Ref, Owned] = {}
        self._by_template: dict[Template, Owned] = {}
        self._dependants: dict[Ref, dict[Ref, None]] = defaultdict(dict)
        for pod in cluster.pods.values():
            if pod.template.owner:
                self.of_pod(pod.template).add(pod)
        for kind, objects in cluster.objects.items():
            for key, obj in objects.items():
                self.object_changed(kind, key, None, obj)

    def pods_of(self, ref: Ref) -> Owned:
        if ref not in self.pods:
            self.pods[ref] = Owned(ref)
        return self.pods[ref]

    def of_pod(self, pod: Template) -> Owned:
        """Return the pods of this pod's controller. The pod must have one."""
        if (owned := self._by_template.get(pod)) is None:
            assert pod.owner
            ref = owner_ref(pod.owner.kind, pod.owner.api_version, pod.namespace, pod.owner.name)
            owned = self._by_template[pod] = self.pods_of(ref)
        return owned

    def dependants(self, ref: Ref) -> list[Ref]:
        """Return the objects, other than pods, that a controller owns."""
        return list(self._dependants.get(ref, ()))

    def top(self, ref: Ref) -> Ref:
        """Return the workload that a controller belongs to: a ReplicaSet's Deployment, or the controller itself."""
        obj = self._cluster.objects[ref.kind].get(ref.key) if ref.kind == "ReplicaSet" else None
        owner = obj and controller_of(obj)
        return (
            owner if owner and owner.kind == "Deployment" and owner.key in self._cluster.objects["Deployment"] else ref
        )

    def object_changed(self, kind: str, key: str, old: Object | None, new: Object | None) -> None:
        was, now = old and controller_of(old), new and controller_of(new)
        if was and was != now:
            del self._dependants[was][Ref(kind, key)]
        if now:
            self._dependants[now][Ref(kind, key)] = None
