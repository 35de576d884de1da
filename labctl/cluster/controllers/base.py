"""The base class of the workload controllers, and helpers that build pods and claims from templates."""

import zlib
from typing import NamedTuple

import msgspec

from labctl.cluster.api.owners import Owned, controller_of
from labctl.cluster.api.store import Store
from labctl.kube.objects.controllers import REVISION_LABEL, Controller, letters
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import KINDS, Object, Ref, amended


class _SlowStart(NamedTuple):
    """The pods that a controller has decided to create, and has not created yet."""

    left: int
    batch_size: int


class WorkloadController:
    """The base of the controllers that create pods. `sync` runs when a workload or something that it owns changes."""

    def __init__(self, store: Store, kind: str) -> None:
        self.store, self.cluster, self.kind = store, store.cluster, kind
        self._slow_starts: dict[Ref, _SlowStart] = {}
        self.resumed: _SlowStart | None = None  # the slow start that the running sync continues
        store.controllers[kind] = self._sync

    def sync(self, obj: Object, typed: Controller, owned: Owned) -> None:
        raise NotImplementedError

    def next_batch(self, ref: Ref, missing: int) -> int:
        """Return how many pods to create now, out of those that are missing.

        Upstream creates 1, then 2, 4 and so on, and does not look at the workload again until it has finished. Each
        batch is an event of its own, so that controllers can race for a quota or for nodes.
        """
        left, size = self.resumed or (missing, 1)
        if left > size:
            self._slow_starts[ref] = _SlowStart(left - size, 2 * size)
        return min(left, size)

    def _sync(self, key: str) -> None:
        typed, ref = self.cluster.get(self.kind, key, Controller), Ref(self.kind, key)
        self.resumed = self._slow_starts.pop(ref, None)
        if typed and typed.spec.template and not typed.metadata.deletion_timestamp and ref not in self.store.unsent:
            with self.store.creating(ref):
                self.sync(self.cluster.objects[self.kind][key], typed, self.store.owners.pods_of(ref))
            if ref in self._slow_starts and ref not in self.store.failures:
                self.store.enqueue(ref)
            else:
                self._slow_starts.pop(ref, None)
                self.store.synced(ref)


def owned_by(owner: Object, name: str, labels: Object) -> Object:
    """Return the metadata of a new object that `owner` controls."""
    kind, metadata = owner["kind"], owner["metadata"]
    reference = {"apiVersion": KINDS[kind].api_version, "kind": kind, "name": metadata["name"], "controller": True}
    if metadata.get("uid"):
        reference["uid"] = metadata["uid"]
    namespace = metadata.get("namespace") or "default"
    return {"name": name, "namespace": namespace, "labels": labels, "ownerReferences": [reference]}


def annotations_of(obj: Object) -> Object:
    return obj["metadata"].get("annotations") or {}


def labels_of(template: Object) -> Object:
    return (template.get("metadata") or {}).get("labels") or {}


def with_labels(template: Object, labels: Object) -> Object:
    return template | {"metadata": (template.get("metadata") or {}) | {"labels": labels}}


def without_label(template: Object, label: str) -> Object:
    return with_labels(template, {name: value for name, value in labels_of(template).items() if name != label})


def pod_of(controller: Object, template: Object | None = None, labels: Object | None = None) -> Object:
    """Return a pod without a name, built from a template, by default the controller's own.

    The pod shares nested objects with the template, so do not change it in place.
    """
    template = template or controller["spec"]["template"]
    metadata = owned_by(controller, "", labels_of(template) | (labels or {}))
    if annotations := (template.get("metadata") or {}).get("annotations"):
        metadata["annotations"] = annotations
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def digest(template: Object) -> str:
    """Return a short hash of a pod template. It is used like upstream's hash, but has a different value."""
    return letters(zlib.crc32(msgspec.json.encode(template, order="sorted")), 7)


def revision_of(template: Object) -> str:
    """Return the revision hash of a StatefulSet's or DaemonSet's template.

    A template that was read from a dump carries the hash of its real pods in a label.
    """
    labels = labels_of(template)
    return str(labels[REVISION_LABEL]) if REVISION_LABEL in labels else digest(template)


def template_in(obj: Object) -> Object:
    """Return the pod template of a workload, a ReplicaSet or a ControllerRevision, or {} if it has none."""
    if obj["kind"] != "ControllerRevision":
        return (obj.get("spec") or {}).get("template") or {}
    owner = controller_of(obj)
    if not (owner and owner.kind in ("StatefulSet", "DaemonSet")):  # operators keep other data in ControllerRevisions
        return {}
    data = convert(obj.get("data") or {}, Object, "data")
    spec = convert(data.get("spec") or {}, Object, "data.spec")
    if "containers" in spec:  # earlier `sim` states hold a bare template
        return data
    typed = convert({"kind": owner.kind, "metadata": obj["metadata"], "spec": spec}, Controller, "data")
    return data["spec"]["template"] if typed.spec.template else {}


def with_template(obj: Object, template: Object) -> Object:
    """Return a workload, a ReplicaSet or a ControllerRevision with another pod template."""
    if obj["kind"] == "ControllerRevision":
        return obj | {"data": {"spec": {"template": template}}}
    return amended(obj, spec={"template": template})


def revision_name(revision: Object) -> str:
    """Return the revision label that the pods of a ControllerRevision have."""
    return str(labels_of(revision).get(REVISION_LABEL) or revision["metadata"]["name"])


def claim_of(template: Object, metadata: Object) -> Object:
    """Return a PersistentVolumeClaim built from a claim template."""
    metadata = (template.get("metadata") or {}) | metadata
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": template.get("spec")}
