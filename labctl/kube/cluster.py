"""An in-memory copy of a cluster's objects. Pods and nodes are in compact form, and other kinds stay as JSON."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import astuple

from labctl.kube.admission import NAMESPACE_LABEL, Policies
from labctl.kube.inferred import Inferences
from labctl.kube.objects import controllers, unknown_fields, unmodelled_fields
from labctl.kube.objects.fields import FieldError, blame, convert, describe, without_nulls
from labctl.kube.objects.kinds import KINDS, Object, Ref, key, ref_of
from labctl.kube.objects.nodes import Node, NodeWithSpec, node_from
from labctl.kube.objects.pods import Draft, FinishedPod, Pod, PodNotes, PodReader, PodState, Template
from labctl.kube.objects.selectors import Labels, Requirement, Selector, SelectorIndex, equal_to, flatten
from labctl.kube.objects.types import Budget, LimitRange, Named, RuntimeClass, Service
from labctl.kube.templates import Templates
from labctl.kube.validation.objects import check_readable
from labctl.kube.versions.releases import Release

T = TypeVar("T")

POLICY_KINDS = ("PriorityClass", "RuntimeClass", "LimitRange")
_STRICT_IN_PART = {
    "Node": NodeWithSpec,
    "PodDisruptionBudget": Budget,
    "LimitRange": LimitRange,
    "RuntimeClass": RuntimeClass,
}
_SPECS = {"Node": unknown_fields.NODE_SPEC} | dict.fromkeys(controllers.CONTROLLERS, unknown_fields.CONTROLLER_SPEC)
SPREAD_OWNERS = ("ReplicationController", "ReplicaSet", "StatefulSet")


def affects_scheduling(obj: Object) -> bool:
    """Whether an object is of a built-in kind that affects scheduling.

    The API group is checked too, because custom resources reuse names such as Service, Node and Job.
    """
    kind = KINDS.get(obj["kind"])
    if kind is None or not kind.affects_scheduling:
        return False
    version = obj.get("apiVersion")
    if version == kind.api_version:
        return True
    group = str(version).rpartition("/")[0]
    return "." not in group or kind.api_version.startswith(f"{group}/")


class Gaps(Struct, frozen=True):
    """The objects that the real cluster may have although they are not in the files that were read."""

    kinds: frozenset[str] = frozenset()  # kinds with no object in the files, so any named one may exist
    unread: dict[str, str] = {}  # by kind, why a snapshot could not read it, if that may change a result
    claims: frozenset[str] = frozenset()  # claims that running pods mount, but that are not in the files
    old_snapshot: bool = False  # the objects come from a snapshot of format 1 or 2, which kept fewer fields
    device_holder: str = ""  # a running pod with a ResourceClaim that is not in the files
    autoscalers: str = ""  # why a snapshot could not read HorizontalPodAutoscalers, which matters to few results


class _Decoded(Struct, frozen=True):
    """A decoded object, which is valid while the cluster still holds `source`."""

    source: Object
    value: Any


class Cluster:
    """A cluster's objects, with handlers that are called after each change.

    A handler gets the old value and the new one. The old one is None for a creation, and the new one for a deletion.
    """

    def __init__(self, release: Release) -> None:
        self.release = release
        self.gaps = Gaps()
        self.inferred = Inferences()
        self.tolerates_extended_resources = False  # whether the ExtendedResourceToleration admission plugin is on
        self.nodes: dict[str, Node] = {}
        self.pods: dict[str, Pod] = {}  # by key, in the order of their arrival
        self.finished: list[FinishedPod] = []  # as in the files; it is never changed in place
        self.pod_notes = PodNotes()  # likewise
        self.objects: dict[str, dict[str, Object]] = defaultdict(dict)  # all other kinds, by kind and key
        self.disruptions_allowed: dict[str, int] = {}  # by the budget's key
        self.usage_outside_files: dict[
            str, dict[str, int]
        ] = {}  # by quota, the usage of objects that are not in the files
        self.sources: dict[Ref, str] = {}  # the file that each of `objects` came from, for error messages
        self.ignored_fields: set[str] = set()  # descriptions of the fields that `without_unknown_fields` removed
        self.on_pod: list[Callable[[Pod | None, Pod | None], None]] = []
        self.on_node: list[Callable[[Node | None, Node | None], None]] = []
        self.on_object: list[Callable[[str, str, Object | None, Object | None], None]] = []  # also given kind and key
        self._decoded: dict[tuple[str, str, type], _Decoded] = {}  # by kind, key and type
        self._versions: dict[str, int] = defaultdict(int)  # by kind
        # By kind, the version at which each key last changed, oldest first.
        self._changes: dict[str, dict[str, int]] = defaultdict(dict)
        # a cache of (version, objects) for `typed`
        self._typed: dict[tuple[str, type], tuple[int, dict[str, Any]]] = {}
        self._indexes: dict[str, SelectorIndex] = {}  # by kind
        self._templates: Templates | None = None

    @classmethod
    def of(cls, objects: Iterable[Object], release: Release, source: str = "") -> "Cluster":
        """Return a cluster of these objects after admission. No controllers run: `labctl.cluster` does that."""
        cluster = cls(release)
        for obj in sorted(filter(affects_scheduling, objects), key=lambda obj: obj["kind"] == "Pod"):
            cluster.update(obj, source)
        return cluster

    def copy(self) -> "Cluster":
        """Return a copy that can be changed independently, and that has no handlers."""
        other = copy.copy(self)
        other.nodes, other.pods = dict(self.nodes), dict(self.pods)
        other.inferred = Inferences(self.inferred)
        other.disruptions_allowed = dict(self.disruptions_allowed)
        other.objects = defaultdict(dict, {kind: dict(found) for kind, found in self.objects.items()})
        other.on_pod, other.on_node, other.on_object = [], [], []
        other._versions = copy.copy(self._versions)
        other._changes = defaultdict(dict, {kind: dict(found) for kind, found in self._changes.items()})
        other._typed = {key: (version, dict(found)) for key, (version, found) in self._typed.items()}
        other._indexes = dict(self._indexes)
        return other

    def update(self, obj: Object, source: str = "") -> None:
        """Add or replace an object of any kind, after checking it. An error names the source and the object."""
        try:
            obj = self.without_unknown_fields(obj)
            if obj["kind"] == "Pod":
                new = self.pod_from(obj)
                if (old := self.pods.get(new.key if new else key(obj))) != new:
                    self.set_pod(old, new)
            elif obj["kind"] == "Node":
                node = node_from(obj)
                self.set_node(self.nodes.get(node.name), node)
            else:
                check_readable(obj, self.release)
                if source:
                    self.sources[ref_of(obj)] = source
                self.put(self.inferred.load(obj))
        except FieldError as error:
            raise blame(error, source, describe(obj)) from None

    def remove(self, kind: str, name: str) -> None:
        """Remove an object of any kind by its key, if it exists."""
        if kind == "Pod" and name in self.pods:
            self.set_pod(self.pods[name], None)
        elif kind == "Node" and name in self.nodes:
            self.set_node(self.nodes[name], None)
        elif name in self.objects[kind]:
            self._changed(kind, name, self.objects[kind].pop(name), None)

    def trim(self) -> None:
        """Free the cached data of deleted pods and objects. After this, `changed_since` no longer lists them."""
        for (kind, _), (_, found) in self._typed.items():
            for name in found.keys() - self.objects[kind].keys():
                del found[name]
        for kind, changes in self._changes.items():
            self._changes[kind] = {name: version for name, version in changes.items() if name in self.objects[kind]}
        self._admission().keep_only({pod.template for pod in self.pods.values()})
        self._decoded = {
            (kind, name, shape): known
            for (kind, name, shape), known in self._decoded.items()
            if name in self.objects[kind]
        }

    def set_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new:
            self.pods[new.key] = new
        elif old:
            del self.pods[old.key]
        for handler in self.on_pod:
            handler(old, new)

    def set_node(self, old: Node | None, new: Node | None) -> None:
        if old == new:
            return
        if new:
            self.nodes[new.name] = new
        elif old:
            del self.nodes[old.name]
        for handler in self.on_node:
            handler(old, new)

    def put(self, obj: Object) -> None:
        """Add or replace an object that is neither a pod nor a node, unchecked."""
        kind, name = obj["kind"], key(obj)
        old, self.objects[kind][name] = self.objects[kind].get(name), obj
        if kind == "PodDisruptionBudget":
            self.disruptions_allowed[name] = convert(obj, Budget).status.disruptions_allowed or 0
        self._changed(kind, name, old, obj)

    def get(self, kind: str, name: str, shape: type[T]) -> T | None:
        """Return the object with this kind and key, decoded as `shape`, or None if there is none."""
        if (obj := self.objects[kind].get(name)) is None:
            return None
        known = self._decoded.get((kind, name, shape))
        if known is None or known.source is not obj:
            try:
                known = self._decoded[kind, name, shape] = _Decoded(obj, convert(obj, shape))
            except FieldError as error:
                raise blame(error, self.sources.get(Ref(kind, name), ""), describe(obj)) from None
        found: T = known.value
        return found

    def typed(self, kind: str, shape: type[T]) -> dict[str, T]:
        """Return the decoded objects of a kind by key. Each call updates and returns the same dict."""
        version, found = self._typed.get((kind, shape)) or (0, {})
        if not version or version < self.version(kind):
            for name in self.changed_since(kind, version) if version else self.objects[kind]:
                if (decoded := self.get(kind, name, shape)) is None:
                    found.pop(name, None)
                else:
                    found[name] = decoded
            self._typed[kind, shape] = self.version(kind), found
        return found

    def version(self, kind: str) -> int:
        """Return a counter that rises with each change to an object of the kind. Pods and nodes are not counted."""
        return self._versions[kind]

    def changed_since(self, kind: str, version: int) -> Iterable[str]:
        """Return the keys of a kind's objects that were added, replaced or removed after the given `version`."""
        later = takewhile(lambda change: change[1] > version, reversed(self._changes[kind].items()))
        return [name for name, _ in later][::-1]

    def namespace_labels(self, name: str) -> Labels:
        found = self.typed("Namespace", Named).get(name)
        return (found.metadata.labels if found else {}) | {NAMESPACE_LABEL: name}

    def peers_selector(self, pod: Template) -> Selector:
        """Return the selector for a pod's default topology spreading, which combines its Services' and controller's."""
        result: list[Requirement] = []
        if self.objects["Service"]:
            for selector in self._selecting("Service", pod).values():
                result += selector
        owner = pod.owner
        if owner and owner.kind in SPREAD_OWNERS and owner.api_version == KINDS[owner.kind].api_version:
            found = self.get(owner.kind, f"{pod.namespace}/{owner.name}", controllers.Controller)
            result += (found and found.selector()) or ()
        return tuple(dict.fromkeys(result))

    def budgets_over(self, pod: Template) -> Iterable[str]:
        """Return the keys of the PodDisruptionBudgets that cover a pod during preemption.

        The scheduler treats an empty selector as covering no pod, and a pod without labels as covered by no budget.
        """
        return self._selecting("PodDisruptionBudget", pod) if pod.labels else ()

    def pod_from(self, obj: Object) -> Pod | None:
        """Return a Pod object in compact form after admission, or None if it has finished.

        A refusal raises a FieldError.
        """
        found = PodReader().read(obj)
        return self.admitted(*found) if found else None

    def admitted(self, name: str, draft: Draft, state: PodState) -> Pod:
        """Return the pod that a draft becomes after admission in this cluster."""
        template, node = self._admission().of(draft), state.node
        return Pod(name, self.as_bound(template, node) if node and not draft.stored else template, *astuple(state))

    def as_bound(self, pod: Template, node: str) -> Template:
        """Return a pod's template with the topology labels that the API server copies from the node at binding."""
        if not (self.release.copies_topology_labels and node in self.nodes):
            return pod
        return self._admission().with_topology_labels(pod, self.nodes[node].labels, self.release.topology_labels)

    def without_unknown_fields(self, obj: Object) -> Object:
        """Return an object without the fields that the simulator does not know, if the release is newer than labctl.

        On a release that labctl was tested against, the object is returned unchanged.
        """
        if not (self.release.is_newer_than_proved and (obj["kind"] in _STRICT_IN_PART or obj["kind"] in _SPECS)):
            return obj
        shape, fields = _STRICT_IN_PART.get(obj["kind"]), _SPECS.get(obj["kind"])
        known: Object = without_nulls(obj)
        found = unmodelled_fields.remove_unknown(known, shape, "") if shape else []
        if fields and isinstance(known.get("spec"), dict):
            found += unknown_fields.remove_unknown(known["spec"], fields, "spec")
        self.ignored_fields |= {f"{each} of a {obj['kind']}" for each in found}
        return known

    def tolerate_extended_resources(self) -> None:
        """Turn the ExtendedResourceToleration plugin on, for the pods that are admitted from now on."""
        if not self.tolerates_extended_resources:
            self.tolerates_extended_resources, self._templates = True, None

    def _admission(self) -> Templates:
        if self._templates is None:
            policies = Policies(lambda kind: self.objects[kind].values(), self.tolerates_extended_resources)
            self._templates = Templates(policies, self.release)
        return self._templates

    def _selecting(self, kind: str, pod: Template) -> dict[str, Selector]:
        if kind not in self._indexes:
            self._indexes[kind] = SelectorIndex(dict(self._selectors(kind)))
        return self._indexes[kind].matching(pod.namespace, pod.labels)

    def _selectors(self, kind: str) -> Iterator[tuple[str, Selector]]:
        if kind == "Service":
            return ((name, equal_to(each.spec.selector)) for name, each in self.typed(kind, Service).items())
        return ((name, flatten(each.spec.selector) or ()) for name, each in self.typed(kind, Budget).items())

    def _changed(self, kind: str, name: str, old: Object | None, new: Object | None) -> None:
        self._versions[kind] += 1
        self._changes[kind].pop(name, None)
        self._changes[kind][name] = self._versions[kind]
        self._indexes.pop(kind, None)
        if kind in POLICY_KINDS:
            self._templates = None
        for handler in self.on_object:
            handler(kind, name, old, new)
