"""A controller adopts the ownerless pods or ReplicaSets that its selector matches, and releases a relabelled pod."""

from labctl.cluster.api.owners import controller_of
from labctl.cluster.api.store import Store
from labctl.cluster.controllers import base
from labctl.kube.objects.controllers import Controller
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import Object, amended
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.objects.selectors import SelectorIndex, matches
from labctl.kube.objects.types import Owner

_ADOPTERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet")


class Adoption:
    """It comes before the controllers, which would otherwise make the pods that they are about to be given."""

    def __init__(self, store: Store) -> None:
        self._store, self._cluster = store, store.cluster
        store.on_pod.append(self._pod_changed)
        for kind in (*_ADOPTERS, "Deployment"):
            store.on_kind[kind].append(self._controller_changed)

    def start(self) -> None:
        self._adopt("")

    def _controller_changed(self, key: str, old: Object | None, new: Object | None) -> None:
        if old is None and new and not controller_of(new):
            self._adopt("")

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and not new.template.terminating:
            if new.template.owner is None:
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
        objects = self._cluster.objects
        if orphans := [obj for obj in objects["ReplicaSet"].values() if not controller_of(obj)]:
            deployments = self._index("Deployment")
            for obj in orphans:
                metadata = obj["metadata"]
                for key in list(
                    deployments.matching(metadata.get("namespace") or "default", metadata.get("labels") or {})
                )[:1]:
                    self._store.put(amended(obj, metadata={"ownerReferences": _references(objects["Deployment"][key])}))
        if any(objects[kind] for kind in _ADOPTERS):
            self._adopt_pods()

    def _adopt_pods(self) -> None:
        orphans: dict[Template, list[Pod]] = {}
        for pod in self._cluster.pods.values():
            if not (pod.template.owner or pod.template.terminating):
                orphans.setdefault(pod.template, []).append(pod)
        for kind in _ADOPTERS if orphans else ():
            index = self._index(kind)
            for template in list(orphans):
                for key in list(index.matching(template.namespace, template.labels))[:1]:
                    owner = convert(_references(self._cluster.objects[kind][key])[0], Owner)
                    for pod in orphans.pop(template):
                        if kind != "StatefulSet" or pod.key.rpartition("-")[0] == key:
                            self._store.set_owner(pod, owner)

    def _index(self, kind: str) -> SelectorIndex:
        controllers = self._cluster.typed(kind, Controller).items()
        return SelectorIndex({key: each.selector() or () for key, each in controllers if each.spec.template})


def _references(owner: Object) -> list[Object]:
    references: list[Object] = base.owned_by(owner, "", {})["ownerReferences"]
    return references
