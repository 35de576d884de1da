"""Creating and deleting labctl's API objects. Only objects with labctl's label and annotation are ever deleted."""

from collections.abc import Callable
from functools import cache

from labctl.common.errors import ApiError, InputError
from labctl.common.progress import Progress
from labctl.kube.objects.kinds import KINDS, Object, key
from labctl.surgery.journal.entries import Holding
from labctl.surgery.journal.store import JournalStore
from labctl.surgery.managed_labels import NAMESPACE, OURS, identity, is_ours
from labctl.surgery.topology_labels import POLICY_KINDS
from labctl.targets.base import Api, Target, wait

DISRUPTIVE = {"labctl/disruptive": "true"}
MADE_AS = "labctl/made-as"  # an annotation with the object's own name, which tells it from a user's renamed copy
TIMEOUT = 180
# The API's error for pods in a namespace that has only just been created.
NO_ACCOUNT = 'serviceaccount "default" not found'

USUAL = (
    Holding("PriorityClass", None),
    *(Holding(kind, NAMESPACE) for kind in ("PodDisruptionBudget", "Deployment", "Pod")),
)

# Kubernetes creates these objects in every namespace.
DEFAULT_CONTENTS = ("ServiceAccount/default", "ConfigMap/kube-root-ca.crt")


def _made_by_us(obj: Object) -> bool:
    return is_ours(obj) and (obj["metadata"].get("annotations") or {}).get(MADE_AS) == identity(obj)


def strays(api: Api) -> list[Holding]:
    """Return the kinds and namespaces that hold objects with labctl's label and annotation.

    This finds objects that no journal lists, such as manifests pasted from `run --step` after the exercise ended.
    """
    return [each for each in USUAL if names_in(api, each)]


def names_in(api: Api, holding: Holding) -> list[str]:
    """Return the names of labctl's objects of one kind in one namespace."""
    return [obj["metadata"]["name"] for obj in api.list(holding.kind, holding.namespace, OURS) if _made_by_us(obj)]


def _with(obj: Object, field: str, entries: dict[str, str]) -> Object:
    metadata = obj.get("metadata") or {}
    return obj | {"metadata": metadata | {field: (metadata.get(field) or {}) | entries}}


def _marked(obj: Object, disruptive: bool) -> Object:
    if KINDS[obj["kind"]].namespaced and not obj["metadata"].get("namespace"):
        obj = obj | {"metadata": obj["metadata"] | {"namespace": NAMESPACE}}
    if template := obj.get("spec", {}).get("template"):
        obj = obj | {"spec": obj["spec"] | {"template": _with(template, "labels", OURS)}}
    obj = _with(obj, "labels", OURS | DISRUPTIVE if disruptive else OURS)
    return _with(obj, "annotations", {MADE_AS: identity(obj)})


class Objects:
    """The API objects that a session creates.

    `home` returns the store whose journal lists their kinds and namespaces.
    """

    def __init__(self, target: Target, progress: Progress, home: Callable[[], JournalStore]) -> None:
        self._target = target
        self._api = target.api
        self._progress = progress
        self._home = home
        self._ready: set[str] = set()
        self.names: dict[Holding, set[str]] = {}  # of the objects that this process has created and not deleted

    def claim(self, obj: Object, disruptive: bool) -> Object:
        if obj.get("kind") not in KINDS or not obj.get("metadata", {}).get("name"):
            raise InputError(f"An object needs a metadata.name, and one of these kinds: {', '.join(KINDS)}.")
        if obj["kind"] == "Namespace":
            return _marked(obj, disruptive=False)
        obj = _marked(obj, disruptive)
        namespace = obj["metadata"].get("namespace")
        if namespace and namespace not in self._ready:
            self._namespace({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        holdings, holding = self._home().journal.holdings, Holding(obj["kind"], namespace)
        self._home().record(holdings=tuple(dict.fromkeys([*holdings, holding])))
        if holding in self.names or holding not in holdings:  # An earlier process's names are unknown.
            self.names.setdefault(holding, set()).add(obj["metadata"]["name"])
        return obj

    def create(self, obj: Object, disruptive: bool) -> Object:
        obj = self.claim(obj, disruptive)
        if obj["kind"] == "Namespace":
            return self._namespace(obj)
        try:
            return self._post(obj)
        except ApiError as error:
            if error.status != 409:
                raise
        self.delete(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"))
        return self._post(obj)

    def delete(self, kind: str, name: str, namespace: str | None) -> None:
        namespace = (namespace or NAMESPACE) if KINDS[kind].namespaced else None
        if (obj := self._api.get(kind, name, namespace)) is None:
            return
        if not _made_by_us(obj):
            self._forget(Holding(kind, namespace), name)
            raise InputError(f"{kind} {key(obj)} is someone else's, so labctl leaves it alone. Rename or delete it.")
        if kind == "Namespace":
            self._remove_namespace(name)
            return
        self._api.delete(kind, name, namespace)
        self._wait(
            f"{kind} {key(obj)} to be deleted",
            lambda: not (self._api.get(kind, name, namespace) or self._remains(namespace)),
        )
        self._forget(Holding(kind, namespace), name)

    def clear(self, only_disruptive: bool) -> None:
        """Delete labctl's objects and wait until they are gone. Admission policies stay until `remove_policies`."""
        holdings = [each for each in self._home().journal.holdings if each.kind not in POLICY_KINDS]
        labels = OURS | DISRUPTIVE if only_disruptive else OURS

        def made(holding: Holding) -> list[Object]:
            return list(filter(_made_by_us, self._api.list(holding.kind, holding.namespace, labels)))

        doomed = [(holding, obj) for holding in reversed(holdings) for obj in made(holding)]
        for holding, obj in doomed:
            self._api.delete(holding.kind, obj["metadata"]["name"], holding.namespace)
        if doomed or (holdings and not only_disruptive):
            emptied = dict.fromkeys(holding for holding, _ in doomed)
            namespaces = dict.fromkeys(holding.namespace for holding in holdings)
            self._wait(
                "the workloads to be deleted",
                lambda: not (any(map(made, emptied)) or any(map(self._remains, namespaces))),
            )
        for holding, obj in doomed:
            self._forget(holding, obj["metadata"]["name"])
        if not only_disruptive:
            self._release(holdings)

    def policies(self) -> list[Holding]:
        """Return the journal's entries for admission policies and their bindings."""
        return [each for each in self._home().journal.holdings if each.kind in POLICY_KINDS]

    def remove_policies(self) -> None:
        for holding in (policies := self.policies()):
            for name in names_in(self._api, holding):
                self._api.delete(holding.kind, name)
        self._release(policies)

    def adopt_strays(self) -> None:
        self._home().record(holdings=tuple(dict.fromkeys([*strays(self._api), *self._home().journal.holdings])))

    def remove_namespaces(self) -> None:
        for name in self._home().journal.namespaces:
            if (namespace := self._api.get("Namespace", name)) and _made_by_us(namespace):
                self._remove_namespace(name)
        self._home().record(namespaces=())

    def _release(self, emptied: list[Holding]) -> None:
        self._home().record(holdings=tuple(each for each in self._home().journal.holdings if each not in emptied))
        self.names = {holding: names for holding, names in self.names.items() if holding not in emptied}

    def _forget(self, holding: Holding, name: str) -> None:
        self.names.get(holding, set()).discard(name)

    def _remove_namespace(self, name: str) -> None:
        self._ready.discard(name)
        try:
            contents = self._api.contents(name)
        except ApiError as error:  # An aggregated API may be down, which would also stall the deletion.
            self._progress.note(f"namespace {name} stays, since labctl cannot list everything in it: {error}")
            return
        others = [found for found in contents if found not in DEFAULT_CONTENTS and not found.startswith("Event/")]
        if others:
            more = f" and {len(others) - 3} more" if len(others) > 3 else ""
            self._progress.note(f"namespace {name} stays, since it holds {', '.join(others[:3])}{more}")
            return
        self._api.delete("Namespace", name)
        self._await_namespace_gone(name)

    def _await_namespace_gone(self, name: str) -> None:
        self._wait(f"namespace {name} to be deleted", lambda: not self._api.get("Namespace", name))

    def _namespace(self, wanted: Object) -> Object:
        """Return the namespace, after creating it if it is missing. labctl never deletes one that it did not create."""
        name = wanted["metadata"]["name"]
        found = self._api.get("Namespace", name)
        if found and found["metadata"].get("deletionTimestamp"):
            self._await_namespace_gone(name)
            found = None
        if found is None or _made_by_us(found):
            self._home().record(namespaces=tuple(dict.fromkeys([*self._home().journal.namespaces, name])))
        found = found or self._api.create(_marked(wanted, disruptive=False))
        self._ready.add(name)
        return found

    def _post(self, obj: Object) -> Object:
        def attempt() -> Object | None:
            try:
                return self._api.create(obj)
            except ApiError as error:
                if NO_ACCOUNT not in str(error):
                    raise
                return None

        return attempt() or wait(self._target.clock, self._progress, "the default ServiceAccount", attempt, TIMEOUT)

    def _remains(self, namespace: str | None) -> bool:
        """Whether a pod or ReplicaSet of labctl's is terminating, or has lost its owner and is about to be."""

        @cache
        def gone(kind: str, name: str, uid: str) -> bool:
            owner = self._api.get(kind, name, namespace)
            return owner is None or owner["metadata"]["uid"] != uid or leaving(owner)

        def leaving(obj: Object) -> bool:
            owners = [owner for owner in obj["metadata"].get("ownerReferences") or [] if owner["kind"] in KINDS]
            return "deletionTimestamp" in obj["metadata"] or any(
                gone(owner["kind"], owner["name"], owner["uid"]) for owner in owners
            )

        kinds = ("ReplicaSet", "Pod") if namespace else ()
        return any(leaving(obj) for kind in kinds for obj in self._api.list(kind, namespace, OURS))

    def _wait(self, what: str, done: Callable[[], bool]) -> None:
        wait(self._target.clock, self._progress, what, done, TIMEOUT)
