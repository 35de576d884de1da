"""A live copy of a real API server's objects, kept by one watch for each kind."""

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from labctl.cluster.files import helm
from labctl.common.errors import TargetError
from labctl.conform.changes.pod_counts import owner_of
from labctl.kube.objects.claims import CLAIM, CLAIM_TEMPLATE, SLICE
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.releases import Release
from labctl.targets import rest
from labctl.targets.rest import RestApi

TIMEOUT = 60
OWN_NAMESPACE = "kube-system"  # holds labctl's helper objects, which are not part of any case
# Owners come before what they own, and claims before their volumes.
_WATCHED = (
    *("Node", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "ControllerRevision", "Pod"),
    *("PersistentVolumeClaim", "PersistentVolume", "PodDisruptionBudget", "LimitRange", "ResourceQuota"),
    "VolumeAttachment",
)


def watched(release: Release) -> tuple[str, ...]:
    return _WATCHED + (SLICE, CLAIM_TEMPLATE, CLAIM) * release.has_device_api


def path_of(obj: Object) -> str:
    return rest.path_of(obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"])


class WatchedObjects:
    """The current objects of the watched kinds. The watches run until the API server stops."""

    def __init__(self, api: RestApi, kinds: tuple[str, ...]) -> None:
        self.kinds = kinds
        self.events = 0
        self.lost: Counter[str] = Counter()  # the pods that are gone, by their controller's UID
        self._objects: dict[str, dict[str, Object]] = {kind: {} for kind in kinds}
        self._own: dict[str, Object] = {}
        self._changed = threading.Condition()
        self._watches = [threading.Thread(target=self._watch, args=(api, kind), daemon=True) for kind in kinds]
        for watch in self._watches:
            watch.start()

    def of(self, *kinds: str) -> list[Object]:
        with self._changed:
            return [obj for kind in kinds for _, obj in sorted(self._objects[kind].items())]

    def named(self, kind: str, name: str) -> Object | None:
        return self._objects[kind].get(name)

    def own(self, name: str) -> Object:
        """Return one of labctl's helper objects, or an empty object if it has not been seen yet."""
        return self._own.get(name, {})

    def wait(self, what: str, holds: Callable[[], object]) -> None:
        with self._changed:
            if not self._changed.wait_for(holds, TIMEOUT):
                raise TargetError(f"gave up after {TIMEOUT} s of waiting for {what}")
        if not all(watch.is_alive() for watch in self._watches):
            raise TargetError("kube-apiserver ended a watch")

    def _watch(self, api: RestApi, kind: str) -> None:
        with suppress(TargetError):
            for event in api.watch(f"{rest.path_of(kind, None)}?watch=true&resourceVersion=0&timeoutSeconds={10**7}"):
                if event["type"] == "ERROR":
                    return
                obj, metadata = event["object"], event["object"]["metadata"]
                if "ownerReferences" in metadata or not helm.release_of(obj):  # only Helm's merge depends on them
                    metadata.pop("managedFields", None)
                with self._changed:
                    if metadata.get("namespace") == OWN_NAMESPACE:
                        self._own[metadata["name"]] = obj
                    else:
                        self.events += 1
                        self._objects[kind][metadata["name"]] = obj
                        if event["type"] == "DELETED":
                            del self._objects[kind][metadata["name"]]
                            self.lost[owner_of(obj).get("uid", "")] += kind == "Pod"
                    self._changed.notify_all()
