"""The live scheduler's copy of the cluster, kept from what the API lists and watches."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from labctl.common.errors import InputError
from labctl.kube.cluster import SPREAD_OWNERS, Cluster
from labctl.kube.objects import storage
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
WATCHED = ("Node", "Namespace", "Service", "PodDisruptionBudget", *SPREAD_OWNERS, *_STORAGE, "Pod")
ANOTHER = "another scheduler"  # a schedulerName that no profile can have
_ALL_ROOM = {"cpu": "100000", "memory": "100Ti"}


class Mirror:
    """`takes` says whether a pod is this scheduler's. `unreadable` hears of each object that the model refuses."""

    def __init__(
        self, release: Release, takes: Callable[[Object], bool], unreadable: Callable[[Object, str], None]
    ) -> None:
        self.cluster = Cluster(release)
        self.own: dict[str, PodRef] = {}  # this scheduler's pods, by key
        self._takes, self._unreadable = takes, unreadable
        self._versions: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)  # uid and resourceVersion
        self._refused: dict[tuple[str, str], str] = {}

    def replace(self, kind: str, objects: Iterable[Object]) -> None:
        """Pods are taken in the order of their creation, which is their order in the queue."""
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
        version, known = (metadata["uid"], metadata["resourceVersion"]), self._versions[kind].get(name)
        if known == version:
            return
        if known and known[0] != version[0]:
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
            if kind in _STORAGE:  # now, rather than in the middle of a cycle
                self.cluster.get(kind, name, _STORAGE[kind])
        except InputError as error:
            self._refuse(obj, str(error))

    def _refuse(self, obj: Object, why: str) -> None:
        """What a running pod takes of its node is then unknown, so it is taken to be everything."""
        kind, name = obj["kind"], key(obj)
        if kind == "Pod" and (node := obj["spec"].get("nodeName")):
            filler = {"name": "all", "image": "none", "resources": {"requests": _ALL_ROOM}}
            metadata = {field: obj["metadata"][field] for field in ("name", "namespace", "uid")}
            spec = {"nodeName": node, "schedulerName": ANOTHER, "containers": [filler]}
            self.cluster.update({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})
        else:
            self.cluster.remove(kind, name)
        if self._refused.get((kind, name)) != why:
            self._refused[kind, name] = why
            self._unreadable(obj, why)
