"""Tells the objects that the user wrote or edited from those that a dump or a snapshot has."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from labctl.analysis.inputs import snapshot_file
from labctl.analysis.inputs.files import File
from labctl.cluster.files import helm
from labctl.cluster.files.read import Manifest
from labctl.kube.cluster import affects_scheduling
from labctl.kube.objects.fields import map_at
from labctl.kube.objects.kinds import Object, Ref, amended, group_of, is_stored

_NOT_APPLIED = ("Node", "Event", "Config", "Status", "APIGroup", "APIVersions")


class _Identity(NamedTuple):
    group: str
    kind: str
    namespace: str
    name: str


class Manifests:
    """Collects the objects that the user applies. `namespace` is the default for objects that name none."""

    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self._written: list[tuple[Ref, Object]] = []
        self._pod: Object = {}  # the last pod that the user wrote, leaving out copies
        self._stored: dict[_Identity, Object] = {}  # the first copy of each object with a uid, except pods and nodes
        self._has_read_a_file = False

    def among(self, objects: Iterable[Object], file: File, check: Callable[[Object, str], None]) -> Iterator[Object]:
        """Yield the objects of a file, and call `check` with each that the user wrote or edited."""
        documents = [each for each in file.documents if isinstance(each, dict)]
        is_snapshot = bool(documents) and all(snapshot_file.KEY in each for each in documents)
        may_be_applied = self._has_read_a_file and not is_snapshot
        has_lists = len(documents) < len(file.documents) or any("items" in each for each in documents)
        self._has_read_a_file |= bool(file.documents)
        for obj in objects:
            if not is_stored(obj):
                is_written = not map_at(obj, "metadata").get("ownerReferences") or (
                    may_be_applied and not _has_run(obj)
                )
            elif obj["kind"] == "Pod" or obj["kind"] in _NOT_APPLIED:
                is_written = False
            elif (stored := self._stored.setdefault(self._identity(obj), obj)) is obj:
                # A snapshot has no original of a kind such as ConfigMap, so one that was saved alone may be edited.
                is_written = may_be_applied and not (has_lists or affects_scheduling(obj))
            else:
                is_written = not is_snapshot and _content(obj) != _content(stored)
                if is_written and obj["kind"] == "CronJob":  # only the Job of a CronJob without a uid is tried
                    obj = amended(obj, metadata={"uid": None})
            yield obj  # before the check, so that an object that the simulator cannot read raises its own error
            if is_written and obj["kind"] not in _NOT_APPLIED and not helm.is_unused_hook(obj):
                check(obj, file.source)
                if obj["kind"] != "Pod" or not _has_run(obj):
                    self._keep(obj)

    def _keep(self, obj: Object) -> None:
        """Note an applied object. The first of several copies of a pod stands for them all, to save memory."""
        identity = self._identity(obj)
        if obj["kind"] == "Pod":
            obj = self._pod = self._pod if differs_only_in_name(obj, self._pod) else obj
        self._written.append((Ref(obj["kind"], f"{identity.namespace}/{identity.name}"), obj))

    def original(self, obj: Object) -> Object | None:
        """Return the object in the cluster that `obj` is applied over, if the files have it."""
        stored = self._stored.get(self._identity(obj))
        return None if stored is obj else stored

    def stored(self) -> Iterable[Object]:
        """Return the objects that the cluster has, except its pods and nodes."""
        return self._stored.values()

    def applied(self) -> list[Manifest]:
        """Return the objects that the user applies, in order."""
        return [Manifest(ref, obj, None if ref.kind == "Pod" else self.original(obj)) for ref, obj in self._written]

    def _identity(self, obj: Object) -> _Identity:
        metadata, group = map_at(obj, "metadata"), group_of(obj)
        return _Identity(
            group, obj["kind"], str(metadata.get("namespace") or self._namespace), str(metadata.get("name"))
        )


def differs_only_in_name(obj: Object, other: Object) -> bool:
    metadata = map_at(other, "metadata")
    return "name" in metadata and obj == other | {"metadata": metadata | {"name": map_at(obj, "metadata").get("name")}}


def _has_run(obj: Object) -> bool:
    """Whether an object without a uid describes what is in a cluster, as in a dump that someone has trimmed."""
    if obj["kind"] == "Pod":
        has_history = obj.get("status") or map_at(obj, "metadata").get("ownerReferences")
        return bool(has_history and map_at(obj, "spec").get("nodeName"))
    return obj["kind"] in ("ReplicaSet", "ControllerRevision")


def _content(obj: Object) -> Object:
    """Return the parts of an object that a user may edit."""
    metadata = {name: obj["metadata"].get(name) for name in ("labels", "annotations")}
    return obj | {"metadata": metadata, "status": None}
