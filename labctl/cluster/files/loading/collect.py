"""Sorts the objects of a user's files into those that the cluster has, those to apply, and Helm's hooks."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from msgspec import Struct

from labctl.cluster.api.owners import Owners, controller_of
from labctl.cluster.api.writes import MOST_PODS
from labctl.cluster.files import (
    autoscalers,
    helm,
)
from labctl.cluster.files.apply import AppliedNode
from labctl.cluster.files.autoscalers import Autoscaler
from labctl.kube.cluster import Cluster, affects_scheduling
from labctl.kube.objects.controllers import CONTROLLERS, pod_name
from labctl.kube.objects.fields import FieldError, convert, has_nulls, maps_at, without_nulls
from labctl.kube.objects.kinds import KINDS, Object, Ref, amended, is_stored, key, ref_of
from labctl.kube.objects.nodes import node_from
from labctl.kube.objects.pods import Draft, PodReader, PodState
from labctl.kube.validation.objects import check_readable, check_rules

MOST_NODES = 20_000
_SCALERS = ((autoscalers.KIND, "autoscaling"), ("CronJob", "batch"))  # each with its API group


class PodEntry(Struct, frozen=True, gc=False):
    """A pod that has been read but not yet admitted."""

    draft: Draft
    state: PodState
    source: str

    @property
    def controller(self) -> Ref | None:
        owner = self.draft.owner
        return Ref(owner.kind, f"{self.draft.namespace}/{owner.name}") if owner else None


class Collector:
    """Takes objects one at a time. Stored ones go into `cluster`, and pods and applied objects are set aside."""

    def __init__(self, cluster: Cluster, helm_release: str | None, namespace: str) -> None:
        self.cluster, self.pod_reader = cluster, PodReader()
        self._helm_release, self._namespace = helm_release, namespace
        self._hooks: list[helm.Hook] = []
        self.unjudged: dict[str, str] = {}
        self.notes: list[str] = []
        self.pods: dict[str, PodEntry] = {}
        self.pod_updates: dict[str, PodEntry] = {}
        self.stored_nodes: set[str] = set()
        self.unready_nodes: dict[str, str] = {}
        self.applied_nodes: dict[str, tuple[str, AppliedNode]] = {}
        self.applied: list[tuple[str, Object]] = []
        self.autoscalers: dict[tuple[str, str], Autoscaler] = {}
        self.cron_jobs: list[tuple[str, Object]] = []
        self._releases_of_autoscalers: dict[tuple[str, str], helm.HelmRelease | None] = {}  # of the stored ones
        self._serials = count()

    def take(self, obj: Object, source: str) -> None:
        """Read an object, unless its kind has no effect on scheduling."""
        if helm.is_hook(obj) and affects_scheduling(obj):
            take = self._take_hook
        elif obj["kind"] == "Pod" and (obj.get("apiVersion") == "v1" or affects_scheduling(obj)):
            take = self._take_pod
        elif affects_scheduling(obj):
            take = self._take_object
        elif (obj["kind"], str(obj.get("apiVersion")).partition("/")[0]) in _SCALERS and not helm.is_unused_hook(obj):
            take = self._take_scaler
        else:
            return
        take(_named(obj, self._namespace, self._serials), source)

    def content(self) -> set[Ref]:
        """Return the objects and pods that are applied."""
        pods = (name for name, each in (self.pods | self.pod_updates).items() if not each.draft.stored)
        return {ref_of(obj) for _, obj in self.applied} | {Ref("Pod", name) for name in pods}

    def _take_object(self, obj: Object, source: str) -> None:
        """Read an object of any kind but Pod."""
        obj = self.cluster.without_unknown_fields(obj)
        if obj["kind"] == "Node":
            self._take_node(obj, source)
            return
        decoded = check_readable(obj, self.cluster.release)
        if is_stored(obj) and not self._is_edited_copy(obj):
            self.put(obj, source)
        else:
            check_rules(obj, self.cluster.release, decoded)
            self.applied.append((source, obj))

    def _take_node(self, obj: Object, source: str) -> None:
        node, stored, nodes = node_from(obj), is_stored(obj), self.cluster.nodes
        known = node.name in (self.stored_nodes if stored else self.applied_nodes)
        _check_new(known, len(self.stored_nodes) + len(self.applied_nodes), MOST_NODES)
        if stored:
            self.stored_nodes.add(node.name)
        else:
            self.applied_nodes[node.name] = source, AppliedNode(node, tuple(obj.get("spec") or ()))
        if stored or node.name not in nodes:
            nodes[node.name] = node
        for condition in maps_at(obj, "status", "conditions"):
            if condition.get("type") == "Ready" and (status := str(condition.get("status"))) in ("False", "Unknown"):
                self.unready_nodes[node.name] = status

    def _take_pod(self, obj: Object, source: str) -> None:
        if (found := self.pod_reader.read(obj)) is None:
            return
        name, draft, state = found
        entry = PodEntry(draft, state, source)
        other = self.pods.setdefault(name, entry)
        if other is not entry and other.draft.stored != draft.stored and name not in self.pod_updates:
            self.pods[name], self.pod_updates[name] = (other, entry) if other.draft.stored else (entry, other)
        elif other is not entry or len(self.pods) > MOST_PODS:
            _check_new(other is not entry, len(self.pods) - 1, MOST_PODS)

    def _take_hook(self, obj: Object, source: str) -> None:
        check_readable(obj, self.cluster.release)
        if obj["kind"] == "Pod":
            convert(obj.get("spec"), Object, "spec")
        self._hooks.append(helm.Hook(source, obj))

    def _take_scaler(self, obj: Object, source: str) -> None:
        if obj["kind"] == autoscalers.KIND:
            found = convert(obj, Autoscaler)
            name = found.metadata.namespace or "default", found.metadata.name
            if not is_stored(obj):
                self.autoscalers[name] = found
                self._releases_of_autoscalers.pop(name, None)
            elif self.autoscalers.setdefault(name, found) is found:  # an applied one wins, whichever file comes first
                self._releases_of_autoscalers[name] = helm.release_of(obj)
        elif not is_stored(obj):
            self.cron_jobs.append((source, obj))

    def prepare_hooks(self, content: set[Ref]) -> dict[str, list[Object]]:
        """Remove what earlier runs of the hooks left, apply the hooks that stay, and return those that run and end."""
        if not self._hooks:
            return {}
        running = defaultdict(list)
        action = "upgrade" if helm.is_installed(self.cluster, self._helm_release, content) else "install"
        self.notes += helm.hook_notes(self._hooks, action)
        for hook in (each for each in self._hooks if each.phases(action)):
            ref = ref_of(hook.obj)
            if self._forget(ref) and not hook.is_deleted("before-hook-creation"):
                why = "the hook exists already, and its delete policy lacks before-hook-creation, so Helm may fail"
                self.unjudged["/".join(ref)] = why
            if hook.runs_to_an_end:
                for phase in hook.phases(action):
                    running[phase].append(hook.obj)
            elif not (ref.kind in CONTROLLERS and hook.is_deleted("hook-succeeded")):
                self._take_object(hook.obj, hook.source)
        return running

    def _forget(self, ref: Ref) -> bool:
        """Remove a stored object and its pods. Return whether it was there."""
        if ref.kind == "Pod":
            return self.pods.pop(ref.key, None) is not None
        if ref.key not in self.cluster.objects[ref.kind]:
            return False
        for owned in (ref, *Owners(self.cluster).dependants(ref)):
            self.cluster.remove(*owned)
            self.cluster.sources.pop(owned, None)
            self.pods = {name: each for name, each in self.pods.items() if each.controller != owned}
        return True

    def dropped_by_helm(self, content: set[Ref]) -> list[Ref]:
        """Return the objects that the Helm release no longer has, and forget the autoscalers among them."""
        if self._helm_release is None:
            return []
        release = helm.find_release(self.cluster, self._helm_release, self._namespace, content)
        for name, owner in self._releases_of_autoscalers.items():
            if owner == release:
                del self.autoscalers[name]
        removed, unjudged, notes = helm.upgrade(self.cluster, release, content)
        self.unjudged |= unjudged
        self.notes += notes
        return removed

    def _is_edited_copy(self, obj: Object) -> bool:
        """Whether an object is an edited `kubectl get -o yaml` copy: a workload already read, with a different spec."""
        stored = self.cluster.objects[obj["kind"]].get(key(obj)) if obj["kind"] in CONTROLLERS else None
        return stored is not None and stored["spec"] != null_free(obj)["spec"] and not controller_of(obj)

    def put(self, obj: Object, source: str) -> None:
        self.cluster.sources[ref_of(obj)] = source
        self.cluster.put(self.cluster.inferred.load(null_free(obj)))


def null_free(obj: Object) -> Object:
    """Return a workload without nulls in its spec, so that templates can be compared. Other kinds are unchanged."""
    return obj | {"spec": without_nulls(obj["spec"])} if obj["kind"] in CONTROLLERS and has_nulls(obj["spec"]) else obj


def _named(obj: Object, namespace: str, serials: Iterator[int]) -> Object:
    """Return an object with the default namespace filled in, and with a name if it has only a generateName."""
    metadata = obj.get("metadata")
    if not isinstance(metadata, dict):
        return obj
    unplaced = namespace != "default" and not metadata.get("namespace")
    if unplaced and (obj["kind"] not in KINDS or KINDS[obj["kind"]].namespaced):
        obj = amended(obj, metadata={"namespace": namespace})
    if metadata.get("name") or not metadata.get("generateName"):
        return obj
    return amended(obj, metadata={"name": pod_name(str(metadata["generateName"]).removesuffix("-"), next(serials))})


def _check_new(known: bool, others: int, most: int) -> None:
    if known:
        raise FieldError("metadata.name", "another object of this kind has the same name")
    if others >= most:
        raise FieldError("", f"there are more than {most:,} objects of this kind, which is labctl's limit")
