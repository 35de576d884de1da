"""The live scheduler's in-memory copy of the cluster, kept up to date from the API server's lists and watches."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from labctl.common.errors import InputError
from labctl.kube.cluster import SPREAD_OWNERS, Cluster
from labctl.kube.objects import storage
from labctl.kube.objects.claims import CLAIM, DEVICE_CLASS, SLICE
from labctl.kube.objects.kinds import Object, key
from labctl.kube.versions.releases import Release
from labctl.live.writes import PodRef

_STORAGE: dict[str, type] = {
    "PersistentVolumeClaim": storage.Claim,
    "PersistentVolume": storage.Volume,
    "StorageClass": storage.StorageClass,
    "CSIDriver": storage.Driver,
    "CSINode": storage.CsiNode,
    "CSIStorageCapacity": storage.Capacity,
    "VolumeAttachment": storage.Attachment,
}
_WATCHED = ("Node", "Namespace", "Service", "PodDisruptionBudget", *SPREAD_OWNERS, *_STORAGE, "Pod")
ANOTHER = "another scheduler"  # a schedulerName that no profile can have
_WHOLE_NODE = {"cpu": "100000", "memory": "100Ti"}


def watched(release: Release) -> tuple[str, ...]:
    """Return the kinds that a scheduler watches."""
    return (DEVICE_CLASS, SLICE, CLAIM) * release.has_device_api + _WATCHED


class _Version(NamedTuple):
    uid: str
    resource_version: str


class Mirror:
    """A copy of the cluster, as an informer cache holds it.

    `takes` returns whether a pod belongs to this scheduler. `unreadable` is called with each object that labctl cannot
    parse or does not model, and the reason.
    """

    def __init__(
        self, release: Release, takes: Callable[[Object], bool], unreadable: Callable[[Object, str], None]
    ) -> None:
        self.cluster = Cluster(release)
        self.own: dict[str, PodRef] = {}  # this scheduler's pods, by key
        self._takes, self._unreadable = takes, unreadable
        self._versions: dict[str, dict[str, _Version]] = defaultdict(dict)
        self._refused: dict[tuple[str, str], str] = {}

    def replace(self, kind: str, objects: Iterable[Object]) -> None:
        """Replace all objects of a kind with a fresh list.

        Pods are added oldest first, which sets their queue order.
        """
        listed = {key(obj): obj for obj in objects}
        for name in self._versions[kind].keys() - listed.keys():
            self.remove(kind, name)
        for obj in sorted(listed.values(), key=lambda obj: obj["metadata"].get("creationTimestamp") or ""):
            self.update(obj)

    def remove(self, kind: str, name: str) -> None:
        self._versions[kind].pop(name, None)
        self._refused.pop((kind, name), None)
        if kind == "Pod":
            self.own.pop(name, None)
        self.cluster.remove(kind, name)

    def update(self, obj: Object) -> None:
        kind, name, metadata = obj["kind"], key(obj), obj["metadata"]
        version, known = _Version(metadata["uid"], metadata["resourceVersion"]), self._versions[kind].get(name)
        if known == version:
            return
        if known and known.uid != version.uid:
            self.remove(kind, name)
        self._versions[kind][name] = version
        if kind == "Pod" and self._takes(obj):
            self.own[name] = PodRef.of(obj)
        elif kind == "Pod":
            self.own.pop(name, None)
            if not obj["spec"].get("nodeName"):
                return
            obj = obj | {"spec": obj["spec"] | {"schedulerName": ANOTHER}}
        try:
            self.cluster.update(obj)
            if kind in _STORAGE:  # Parse it now, so that it cannot fail in the middle of a scheduling cycle.
                self.cluster.get(kind, name, _STORAGE[kind])
        except InputError as error:
            self._refuse(obj, str(error))

    def _refuse(self, obj: Object, why: str) -> None:
        """Drop an unreadable object and report it once.

        A running pod's requests are then unknown, so it is replaced by a pod that fills its whole node.
        """
        kind, name = obj["kind"], key(obj)
        if kind == "Pod" and (node := obj["spec"].get("nodeName")):
            filler = {"name": "all", "image": "none", "resources": {"requests": _WHOLE_NODE}}
            metadata = {field: obj["metadata"][field] for field in ("name", "namespace", "uid")}
            spec = {"nodeName": node, "schedulerName": ANOTHER, "containers": [filler]}
            self.cluster.update({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})
        else:
            self.cluster.remove(kind, name)
        if self._refused.get((kind, name)) != why:
            self._refused[kind, name] = why
            self._unreadable(obj, why)
