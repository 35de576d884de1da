"""A controller adopts the ownerless pods or ReplicaSets that its selector matches, and releases a relabelled pod."""

from collections.abc import Iterable

from labctl.cluster.api.owners import controller_of
from labctl.cluster.api.store import Store
from labctl.cluster.controllers import base
from labctl.kube.objects.controllers import Controller
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import Object, amended
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.objects.selectors import Labels, SelectorIndex, matches
from labctl.kube.objects.types import Owner

_ADOPTERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet")


class Adoption:
    """Sets and clears owner references.

    At the start of a run it acts before the workload controllers, which would otherwise create replacements for pods
    that they are about to adopt.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._cluster = store, store.cluster
        self._indexes: dict[str, SelectorIndex] = {}  # by kind
        self._orphans: dict[str, None] = {}  # the keys of new or changed pods that have no owner
        store.on_pod.append(self._pod_changed)
        for kind in (*_ADOPTERS, "Deployment"):
            store.on_kind[kind].append(self._controller_changed)

    def start(self) -> None:
        objects = self._cluster.objects
        for obj in [obj for obj in objects["ReplicaSet"].values() if objects["Deployment"] and not controller_of(obj)]:
            metadata = obj["metadata"]
            if key := self._adopter("Deployment", metadata.get("namespace") or "default", metadata.get("labels") or {}):
                self._store.put(amended(obj, metadata={"ownerReferences": _references(objects["Deployment"][key])}))
        if any(objects[kind] for kind in _ADOPTERS):
            self._adopt_pods(self._cluster.pods.values())

    def _controller_changed(self, key: str, old: Object | None, new: Object | None) -> None:
        if obj := new or old:
            if not (old and new and _adoption_rule(old) == _adoption_rule(new)):
                self._indexes.pop(obj["kind"], None)
            if old is None and not controller_of(obj):
                self.start()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and not new.template.terminating:
            if new.template.owner is None:
                self._orphans[new.key] = None
                self._store.clock.soon(self._adopt, "")
            elif old and old.template.labels != new.template.labels:
                self._store.clock.soon(self._release, new.key)

    def _release(self, key: str) -> None:
        if (pod := self._cluster.pods.get(key)) and pod.template.owner:
            kind, name = self._store.owners.of_pod(pod.template).ref
            controller = self._cluster.get(kind, name, Controller) if kind in _ADOPTERS else None
            if controller and (selector := controller.selector()) and not matches(selector, pod.template.labels):
                self._store.set_owner(pod, None)

    def _adopt(self, _: str) -> None:
        keys, self._orphans = self._orphans, {}
        self._adopt_pods(filter(None, map(self._cluster.pods.get, keys)))

    def _adopt_pods(self, pods: Iterable[Pod]) -> None:
        orphans: dict[Template, list[Pod]] = {}
        for pod in pods:
            if not (pod.template.owner or pod.template.terminating):
                orphans.setdefault(pod.template, []).append(pod)
        for kind in filter(self._cluster.objects.get, _ADOPTERS):
            for template in list(orphans):
                if key := self._adopter(kind, template.namespace, template.labels):
                    owner = convert(_references(self._cluster.objects[kind][key])[0], Owner)
                    for pod in orphans.pop(template):
                        if kind != "StatefulSet" or pod.key.rpartition("-")[0] == key:
                            self._store.set_owner(pod, owner)

    def _adopter(self, kind: str, namespace: str, labels: Labels) -> str | None:
        """Return the key of a controller of this kind whose selector matches the labels, if there is one."""
        if kind not in self._indexes:
            controllers = self._cluster.typed(kind, Controller).items()
            selectors = {key: each.selector() or () for key, each in controllers if each.spec.template}
            self._indexes[kind] = SelectorIndex(selectors)
        return next(iter(self._indexes[kind].matching(namespace, labels)), None)


def _adoption_rule(controller: Object) -> tuple[object, bool]:
    """Return the parts of a controller that decide which pods it adopts."""
    return controller["spec"].get("selector"), bool(controller["spec"].get("template"))


def _references(owner: Object) -> list[Object]:
    references: list[Object] = base.owned_by(owner, "", {})["ownerReferences"]
    return references
