"""Creates a case's objects in a real API server, including the fields that controllers would normally set."""

from collections.abc import Callable, Sequence

from labctl.common.errors import ApiError
from labctl.common.progress import SILENT
from labctl.kube.objects.kinds import Object, key
from labctl.targets.base import Api, wait
from labctl.targets.rest import RealClock

# These kinds stay from one case to the next, because admission caches them and no controller is running to finish
# deleting a namespace.
LASTING = ("Namespace", "LimitRange", "RuntimeClass")
DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


def where(obj: Object) -> tuple[str, str, str | None]:
    """Return the kind, name and namespace that identify an object in API calls."""
    return obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace")


def idle_pod(name: str, **spec: object) -> Object:
    """Return a helper pod that cannot affect any case, because it is bound to a node that does not exist."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "kube-system"},
        "spec": {"containers": [{"name": "c", "image": "none"}], "nodeName": "nowhere", **spec},
    }


class CaseLoader:
    """Creates and deletes a case's objects in the API server, and remembers what it created."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self._written: dict[tuple[str, str], Object] = {}

    def set(self, objects: Sequence[Object]) -> None:
        """Replace the previous case's objects with these. Class objects that both cases have are left in place."""
        for obj in reversed(list(self._written.values())):
            if obj["kind"] not in LASTING and not (obj["kind"].endswith("Class") and obj in objects):
                self.remove(obj)
        classes = [obj for obj in objects if obj["kind"] in LASTING or obj["kind"].endswith("Class")]
        for obj in classes:
            if (obj["kind"], key(obj)) not in self._written:
                self.add(obj)
        self._await_admission(classes)
        for obj in objects:
            if obj not in classes:
                self.add(obj)

    def add(self, obj: Object) -> Object:
        """Create an object, give it its status, and start its deletion if it is written as terminating."""
        metadata = {name: value for name, value in obj["metadata"].items() if name != "deletionTimestamp"}
        terminating = metadata != obj["metadata"]
        if "ownerReferences" in metadata:
            metadata["ownerReferences"] = [{"uid": "unknown"} | owner for owner in metadata["ownerReferences"]]
        stored = self.api.create(obj | {"metadata": metadata})
        self._written[obj["kind"], key(obj)] = obj
        if "status" in obj and obj["kind"] != "Node":  # only a node keeps the status that it is created with
            self.api.patch(*where(obj), {"status": obj["status"]}, status=True)
        if terminating:
            self.api.delete(*where(obj))
        for claim in self.claims_of(obj):
            owner = claim["metadata"]["ownerReferences"][0] | {"uid": stored["metadata"]["uid"]}
            self.api.patch(*where(claim), {"metadata": {"ownerReferences": [owner]}})
        return stored

    def remove(self, obj: Object) -> None:
        if obj["kind"].startswith(("PersistentVolume", "ResourceClaim")) or "finalizers" in obj["metadata"]:
            self.api.patch(*where(obj), {"metadata": {"finalizers": None}})
        self.api.delete(*where(obj))
        del self._written[obj["kind"], key(obj)]

    def has(self, kind: str, object_key: str) -> bool:
        return (kind, object_key) in self._written

    def written(self, kind: str, object_key: str) -> Object:
        return self._written[kind, object_key]

    def claims_of(self, pod: Object) -> list[Object]:
        """Return the claims of a pod's ephemeral volumes, whose owner UID can be set only after the pod is created."""
        if pod["kind"] != "Pod":
            return []
        return [
            claim
            for claim in self._written.values()
            for owner in claim["metadata"].get("ownerReferences", ())
            if (owner["kind"], owner["name"], claim["metadata"].get("namespace")) == where(pod)
        ]

    def _await_admission(self, classes: Sequence[Object]) -> None:
        """Wait until admission's caches have this case's classes, by creating trial objects until they get the
        defaults.
        """
        priorities = [obj for obj in classes if obj["kind"] == "PriorityClass"]
        priority = next((obj["value"] for obj in priorities if obj.get("globalDefault")), 0)
        self._try_until(idle_pod("trial"), lambda spec: spec["priority"] == priority)
        for obj in priorities[-1:]:
            self._try_until(idle_pod("trial", priorityClassName=obj["metadata"]["name"]), bool)
        default = next((key(obj) for obj in classes if DEFAULT_CLASS in obj["metadata"].get("annotations", {})), None)
        claim = {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": "trial", "namespace": "kube-system"},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}},
        }
        self._try_until(claim, lambda spec: spec.get("storageClassName") == default)

    def _try_until(self, obj: Object, wanted: Callable[[Object], bool]) -> None:
        def trial() -> bool:
            try:
                stored = self.add(obj)
            except ApiError:
                return False
            self.remove(obj)
            return wanted(stored["spec"])

        wait(RealClock(), SILENT, f"the API server to apply this case's classes to a {obj['kind']}", trial, 60)
