"""The simulated cluster's etcd. A stored object is never modified, only replaced."""

import builtins
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from labctl.kube.objects.kinds import KINDS, Object, Ref

Address = tuple[str, str, str]  # kind, namespace or "", name
Watcher = Callable[[Object | None, Object | None], None]  # before, after


def address(obj: Object) -> Address:
    return obj["kind"], obj["metadata"].get("namespace") or "", obj["metadata"]["name"]


class Etcd:
    """Whole objects by kind, namespace and name, with a revision counter and watchers."""

    def __init__(self, objects: Iterable[Object] = (), revision: int = 0) -> None:
        self.revision = revision
        self.watchers: builtins.list[Watcher] = []
        self._objects: dict[str, dict[str, dict[str, Object]]] = {kind: defaultdict(dict) for kind in KINDS}
        self._owned: dict[str, dict[Address, Object]] = defaultdict(dict)
        for obj in objects:
            self._index(obj)

    def __iter__(self) -> Iterator[Object]:
        """Iterate over all objects. Those of one kind and namespace come in the order of their creation."""
        return (obj for spaces in self._objects.values() for named in spaces.values() for obj in named.values())

    def get(self, kind: str, namespace: str, name: str) -> Object | None:
        return self._objects[kind][namespace].get(name)

    def find(self, ref: Ref) -> Object | None:
        return self.get(ref.kind, ref.namespace, ref.name)

    def list(self, kind: str, namespace: str | None = None) -> builtins.list[Object]:
        spaces = self._objects[kind]
        chosen = sorted(spaces) if namespace is None else [namespace]
        return [obj for space in chosen for _, obj in sorted(spaces[space].items())]

    def within(self, namespace: str) -> builtins.list[Object]:
        return [obj for kind in KINDS for obj in self.list(kind, namespace)]

    def owned_by(self, owner: Object) -> builtins.list[Object]:
        """Return the objects that have an owner reference with the owner's uid, for garbage collection."""
        return list(self._owned.get(owner["metadata"]["uid"], {}).values())

    def put(self, obj: Object) -> Object:
        """Store an object and return it with its new resourceVersion.

        As in Kubernetes, an unchanged one is not written.
        """
        before = self.get(*address(obj))
        if obj == before:
            return obj
        self.revision += 1
        after = obj | {"metadata": obj["metadata"] | {"resourceVersion": str(self.revision)}}
        if before:
            self._disown(before)
        self._index(after)
        for watcher in self.watchers:
            watcher(before, after)
        return after

    def remove(self, obj: Object) -> None:
        kind, namespace, name = address(obj)
        before = self._objects[kind][namespace].pop(name)
        self._disown(before)
        self.revision += 1
        for watcher in self.watchers:
            watcher(before, None)

    def _index(self, obj: Object) -> None:
        kind, namespace, name = where = address(obj)
        self._objects[kind][namespace][name] = obj
        for owner in obj["metadata"].get("ownerReferences") or ():
            self._owned[owner["uid"]][where] = obj

    def _disown(self, obj: Object) -> None:
        for owner in obj["metadata"].get("ownerReferences") or ():
            self._owned[owner["uid"]].pop(address(obj), None)
