"""A cluster's objects as the scheduler finds them: checked, admitted, and with the pods that controllers would add."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, TypeVar

from labctl.kube import budgets
from labctl.kube.admission import NAMESPACE_LABEL, Policies
from labctl.kube.expansion import MOST_PODS, Expansion
from labctl.kube.objects import controllers, validation
from labctl.kube.objects.fields import FieldError, blame, convert, describe
from labctl.kube.objects.kinds import KINDS, Object, key
from labctl.kube.objects.nodes import Node, node_from
from labctl.kube.objects.pods import Draft, Pod, PodStatus, Template, Templates, read_pod
from labctl.kube.objects.selectors import Labels, Selector, SelectorIndex, equal_to, flatten
from labctl.kube.objects.types import Budget, LimitRange, Named, PriorityClass, RuntimeClass, Service
from labctl.kube.versions.releases import Release

T = TypeVar("T")

MOST_NODES = 20_000
POLICY_KINDS = ("PriorityClass", "RuntimeClass", "LimitRange")
SPREAD_OWNERS = ("ReplicationController", "ReplicaSet", "StatefulSet")


def bears_on_scheduling(obj: Object) -> bool:
    """Custom resources reuse such names as Service, Node and Job, so the API group counts too."""
    kind = KINDS.get(obj["kind"])
    if kind is None or not kind.bears_on_scheduling:
        return False
    version = obj.get("apiVersion")
    if version == kind.api_version:
        return True
    group = str(version).rpartition("/")[0]
    return "." not in group or kind.api_version.startswith(f"{group}/")


class Cluster:
    def __init__(self, release: Release) -> None:
        self.release = release
        self.nodes: dict[str, Node] = {}
        self.pods: dict[str, Pod] = {}  # by key, in the order of their arrival
        self.objects: dict[str, dict[str, Object]] = defaultdict(dict)  # all other kinds, by kind and key
        self.disruptions_allowed: dict[str, int] = {}  # by the budget's key
        self._sources: dict[tuple[str, str], str] = {}
        self._typed: dict[str, dict[type, Any]] = defaultdict(dict)
        self._templates: Templates | None = None

    @classmethod
    def of(cls, objects: Iterable[Object], release: Release, source: str = "", *, expand: bool = True) -> "Cluster":
        return cls.read([(source, objects)], release, expand=expand)

    @classmethod
    def read(cls, files: Iterable[tuple[str, Iterable[Object]]], release: Release, *, expand: bool = True) -> "Cluster":
        """Objects are taken one at a time, and no pod's dict is kept. Without `expand`, no controller runs."""
        cluster = cls(release)
        drafts: dict[Draft, Draft] = {}
        waiting: dict[str, tuple[Draft, PodStatus, str]] = {}
        serials = count()
        for source, objects in files:
            for obj in map(_named, filter(bears_on_scheduling, objects), serials):
                try:
                    if obj["kind"] != "Pod":
                        cluster._add(obj, source)
                    elif found := read_pod(obj):
                        _check_new(found[0], waiting, MOST_PODS)
                        waiting[found[0]] = drafts.setdefault(found[1], found[1]), found[2], source
                except FieldError as error:
                    raise blame(error, source, describe(obj)) from None
        for pod_key, (draft, state, source) in waiting.items():
            cluster.pods[pod_key] = Pod(pod_key, cluster._template(draft, source, f"Pod {pod_key}"), *state)
        if expand:
            cluster._run_controllers()
        cluster.disruptions_allowed = budgets.allowances(
            cluster.typed("PodDisruptionBudget", Budget), cluster.pods.values()
        )
        return cluster

    def copy(self) -> "Cluster":
        other = copy.copy(self)
        other.nodes, other.pods = dict(self.nodes), dict(self.pods)
        other.disruptions_allowed = dict(self.disruptions_allowed)
        other.objects = defaultdict(dict, {kind: dict(found) for kind, found in self.objects.items()})
        other._typed = defaultdict(dict, self._typed)
        return other

    def typed(self, kind: str, shape: type[T]) -> dict[str, T]:
        """The objects of a kind by key, decoded. It is the same dict for as long as none of them changes."""
        if shape not in self._typed[kind]:
            found = {}
            for name, obj in self.objects[kind].items():
                try:
                    found[name] = convert(obj, shape)
                except FieldError as error:
                    raise blame(error, self._sources.get((kind, name), ""), describe(obj)) from None
            self._typed[kind][shape] = found
        result: dict[str, T] = self._typed[kind][shape]
        return result

    def namespace_labels(self, name: str) -> Labels:
        found = self.typed("Namespace", Named).get(name)
        return (found.metadata.labels if found else {}) | {NAMESPACE_LABEL: name}

    def peers_selector(self, pod: Template) -> Selector:
        """Selects the pods that share this one's Services and its controller."""
        result: Selector = ()
        if self.objects["Service"]:
            for selector in self._selecting("Service", pod).values():
                result += selector
        owner = pod.owner
        if owner and owner.kind in SPREAD_OWNERS and owner.api_version == KINDS[owner.kind].api_version:
            found = self.typed(owner.kind, controllers.Controller).get(f"{pod.namespace}/{owner.name}")
            result += (found and found.selector()) or ()
        return result

    def budgets_over(self, pod: Template) -> Iterable[str]:
        """To the scheduler, a budget with an empty selector covers no pod, and none covers an unlabelled one."""
        return self._selecting("PodDisruptionBudget", pod) if pod.labels else ()

    def disrupt(self, pod: Pod) -> None:
        """Charge an eviction to the pod's budgets, as their controller soon would."""
        for name in self.budgets_over(pod.template):
            self.disruptions_allowed[name] = max(self.disruptions_allowed[name] - 1, 0)

    def _selecting(self, kind: str, pod: Template) -> dict[str, Selector]:
        if SelectorIndex not in self._typed[kind]:
            if kind == "Service":
                selectors = {name: equal_to(each.spec.selector) for name, each in self.typed(kind, Service).items()}
            else:
                selectors = {name: flatten(each.spec.selector) or () for name, each in self.typed(kind, Budget).items()}
            self._typed[kind][SelectorIndex] = SelectorIndex(selectors)
        index: SelectorIndex = self._typed[kind][SelectorIndex]
        return index.matching(pod.namespace, pod.labels)

    def pod_from(self, obj: Object, source: str = "", what: str = "") -> Pod | None:
        """The pod as it would be in this cluster, or None if it has finished."""
        try:
            found = read_pod(obj)
        except FieldError as error:
            raise blame(error, source, what or describe(obj)) from None
        return Pod(found[0], self._template(found[1], source, what or f"Pod {found[0]}"), *found[2]) if found else None

    def put(self, obj: Object) -> None:
        """Add or replace an object that is not a pod."""
        try:
            if obj["kind"] == "Node":
                self.nodes[key(obj)] = node_from(obj)
            else:
                self._add(obj, "")
        except FieldError as error:
            raise blame(error, "", describe(obj)) from None
        if obj["kind"] == "PodDisruptionBudget":
            self.disruptions_allowed |= budgets.allowances({key(obj): convert(obj, Budget)}, self.pods.values())

    def drop(self, kind: str, name: str) -> None:
        """Remove an object that is not a pod."""
        (self.nodes if kind == "Node" else self.objects[kind]).pop(name, None)
        self._changed(kind)

    def _add(self, obj: Object, source: str) -> None:
        kind = obj["kind"]
        if kind == "Node":
            node = node_from(obj)
            _check_new(node.name, self.nodes, MOST_NODES)
            self.nodes[node.name] = node
            return
        check_object(obj)
        self.objects[kind][key(obj)] = obj  # a later one replaces an earlier one, as with kubectl apply
        self._sources[kind, key(obj)] = source
        self._changed(kind)

    def _changed(self, kind: str) -> None:
        self._typed.pop(kind, None)
        if kind in POLICY_KINDS:
            self._templates = None

    def _template(self, draft: Draft, source: str, what: str) -> Template:
        if self._templates is None:
            self._templates = Templates(Policies(lambda kind: self.objects[kind].values()), self.release)
        try:
            return self._templates.of(draft)
        except FieldError as error:
            raise blame(error, source, what) from None

    def _run_controllers(self) -> None:
        given = [place for place in self._sources if place[0] in controllers.CONTROLLERS]
        if given:
            expansion = Expansion(self.pods, self.nodes, self.objects)
            for kind, name in given:
                self._take(expansion.missing(self.objects[kind][name]), self._sources[kind, name], f"{kind} {name}")

    def _take(self, made: Iterator[Object], source: str, maker: str) -> None:
        its_pod = f"a pod of {maker}"
        try:
            for obj in made:
                if obj["kind"] != "Pod":
                    if key(obj) not in self.objects[obj["kind"]]:
                        self._add(obj, source)
                elif pod := self.pod_from(obj, source, its_pod):
                    _check_new(pod.key, self.pods, MOST_PODS)
                    self.pods[pod.key] = pod
                    if pod.template.name:
                        self._take(controllers.ephemeral_claims(obj), source, maker)
        except FieldError as error:
            raise blame(error, source, maker) from None


def _named(obj: Object, serial: int) -> Object:
    """The API server makes up a name for an object that has only a generateName."""
    metadata = obj.get("metadata")
    if not isinstance(metadata, dict) or metadata.get("name") or not metadata.get("generateName"):
        return obj
    name = controllers.pod_name(str(metadata["generateName"]).removesuffix("-"), serial)
    return obj | {"metadata": metadata | {"name": name}}


def _check_new(name: str, known: dict[str, Any], most: int) -> None:
    if name in known:
        raise FieldError("metadata.name", "another object of this kind has the same name")
    if len(known) >= most:
        raise FieldError("", f"there are more than {most:,} objects of this kind, which is labctl's limit")


def check_object(obj: Object) -> None:
    """Of any kind but Pod and Node."""
    match obj["kind"]:
        case "PriorityClass":
            convert(obj, PriorityClass)
        case "Service":
            validation.check_labels(convert(obj, Service).spec.selector, "spec.selector")
        case "PodDisruptionBudget":
            validation.check_selector(convert(obj, Budget).spec.selector, "spec.selector")
        case "RuntimeClass":
            validation.check_amounts(convert(obj, RuntimeClass).overhead.pod_fixed, "overhead.podFixed")
        case "LimitRange":
            for index, limit in enumerate(convert(obj, LimitRange).spec.limits):
                sides = {
                    "min": limit.min,
                    "max": limit.max,
                    "default": limit.default,
                    "defaultRequest": limit.default_request,
                }
                for side, amounts in sides.items():
                    validation.check_amounts(amounts, f"spec.limits[{index}].{side}")
        case kind if kind in controllers.CONTROLLERS:
            controllers.check(obj)
        case _:
            convert(obj, Named)
