"""Reads a user's files. Objects with a uid are the existing cluster, and the others are applied to it in order."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from labctl.cluster.api.owners import Owners, controller_of
from labctl.cluster.api.quota import Quotas
from labctl.cluster.api.writes import MOST_PODS
from labctl.cluster.files import (
    autoscalers,
    edited_workloads,
    helm,
    infer_controllers,
    merge,
    quota_usage,
    uncertain,
)
from labctl.cluster.files.autoscalers import Autoscaler
from labctl.cluster.files.ownership import Ownership
from labctl.common.errors import ApiError
from labctl.kube.admission import MissingClass, admit
from labctl.kube.cluster import Cluster, affects_scheduling
from labctl.kube.objects.controllers import CONTROLLERS, Controller, pod_name
from labctl.kube.objects.fields import FieldError, blame, convert, describe, has_nulls, without_nulls
from labctl.kube.objects.kinds import DEFAULT_SCHEDULER, KINDS, Object, Ref, amended, is_stored, key, ref_of
from labctl.kube.objects.nodes import Node, node_from
from labctl.kube.objects.pods import Draft, Pod, PodReader, PodState
from labctl.kube.objects.types import Named, Quota
from labctl.kube.validation import immutable
from labctl.kube.validation.errors import namespace_is_terminating
from labctl.kube.validation.objects import check_readable, check_rules
from labctl.kube.versions.releases import Release

MOST_NODES = 20_000
_READ_BY_ADMISSION = ("PriorityClass", "RuntimeClass", "LimitRange", "ResourceQuota")
_READ_FIRST = (*_READ_BY_ADMISSION, "StorageClass")
# Kinds that may be inferred from a dump's pods or ReplicaSets, in which case applying one is an update.
_FOUND_THROUGH_PODS = ("Deployment", "StatefulSet", "DaemonSet", "Job")
_SCALERS = ((autoscalers.KIND, "autoscaling"), ("CronJob", "batch"))  # each with its API group


class AppliedNode(Struct, frozen=True, gc=False):
    """A node from a manifest.

    An existing node of that name keeps its taints and cordon unless the manifest sets them.
    """

    node: Node
    mentions: tuple[str, ...]  # the fields that the manifest's spec sets


class Update(NamedTuple):
    """An object that is applied over an existing one of the same kind and name, or the reference of one to remove."""

    source: str
    new: Object | Pod | AppliedNode | Ref
    repeats: bool  # the existing object was applied too, so the cluster settles before this update
    owned: Ownership | None = None  # replaces what the existing object shows of its ownership


class ClusterFiles(Struct, frozen=True):
    """The contents of a user's files, before any controller has run.

    `cluster` has the dumped objects and the newly created ones. `updates` are still to be applied to it.
    """

    cluster: Cluster
    updates: list[Update] = []
    applied: dict[Ref, None] = {}  # in order, the controllers that have no uid or were edited inside the dump
    stored_pending: set[str] = set()  # the pods that were Pending before anything was applied
    autoscalers: list[Autoscaler] = []  # the autoscalers that are applied, or whose workload is applied
    cron_jobs: list[Object] = []  # the CronJobs that are applied
    edited: dict[Ref, edited_workloads.Edit] = {}  # stored workloads whose template differs from their pods
    unjudged: dict[str, str] = {}  # applied objects whose effect cannot be simulated, each with the reason
    refused: dict[str, str] = {}  # applied objects that the API server would refuse, but that are simulated anyway
    # As `unjudged`, for workloads that may have been edited. These count only if nothing else is changed.
    doubts: dict[str, str] = {}
    hooks: dict[str, list[Object]] = {}  # the Jobs and pods that Helm runs, "pre" and "post"
    alternatives: dict[Ref, uncertain.Alternative] = {}  # the workloads that may be applied in a second way
    notes: list[str] = []
    all_autoscalers: list[Autoscaler] = []

    def otherwise(self) -> "ClusterFiles":
        """Return the files as they are if each of the `alternatives` is what really happens."""
        cluster, updates, left = self.cluster.copy(), [], dict(self.alternatives)
        for ref, each in self.alternatives.items():
            if each.owned is None and each.written:
                cluster.put(_null_free(each.written))
                del left[ref]
        for update in self.updates:
            other = left.pop(ref_of(update.new), None) if isinstance(update.new, dict) else None
            updates.append(update._replace(new=other.written, owned=other.owned) if other and other.written else update)
        updates += [Update("", ref, False) for ref, each in left.items() if not each.written]
        return replace(self, cluster=cluster, updates=updates, alternatives={})

    def scheduler_names(self) -> set[str]:
        """Return the scheduler names that pending pods and the templates of applied workloads ask for."""
        objects = [self.cluster.objects[kind][name] for kind, name in self.applied]
        objects += [each.new for each in self.updates if isinstance(each.new, dict)]
        templates = filter(None, (obj["spec"].get("template") for obj in objects if obj["kind"] in CONTROLLERS))
        pending = {pod.template.spec.scheduler_name for pod in self.cluster.pods.values() if not pod.node}
        return pending | {each["spec"].get("schedulerName") or DEFAULT_SCHEDULER for each in templates}


def read_files(
    files: Iterable[tuple[str, Iterable[Object]]],
    release: Release,
    namespace: str = "default",
    *,
    saved: bool = False,
    helm_release: str | None = None,
) -> ClusterFiles:
    """Read the objects of each file, one at a time. `namespace` is the default for objects that name none.

    `saved` is True for a user's files, which may have been edited, and False for objects just read from a live cluster.
    `helm_release` names the Helm release whose whole new content the applied objects are.
    """
    reader, serials = _Reader(Cluster(release), helm_release, namespace), count()
    for source, objects in files:
        for obj in objects:
            try:
                if helm.is_hook(obj):
                    if affects_scheduling(obj):
                        reader.take_hook(_named(obj, namespace, serials), source)
                elif obj["kind"] == "Pod" and (obj.get("apiVersion") == "v1" or affects_scheduling(obj)):
                    reader.take_pod(_named(obj, namespace, serials), source)
                elif affects_scheduling(obj):
                    reader.take(_named(obj, namespace, serials), source)
                elif (obj["kind"], str(obj.get("apiVersion")).partition("/")[0]) in _SCALERS:
                    reader.take_scaler(_named(obj, namespace, serials), source)
            except FieldError as error:
                raise blame(error, source, describe(obj)) from None
    return reader.finish(saved)


class _PodEntry(Struct, frozen=True, gc=False):
    """A pod that has been read but not yet admitted."""

    draft: Draft
    state: PodState
    source: str

    @property
    def controller(self) -> Ref | None:
        owner = self.draft.owner
        return Ref(owner.kind, f"{self.draft.namespace}/{owner.name}") if owner else None


class _Reader:
    """Collects objects from files, and builds the `ClusterFiles` in `finish`."""

    def __init__(self, cluster: Cluster, helm_release: str | None, namespace: str) -> None:
        self._cluster, self._pod_reader = cluster, PodReader()
        self._helm_release, self._namespace = helm_release, namespace
        self._hooks: list[helm.Hook] = []
        self._unjudged: dict[str, str] = {}
        self._notes: list[str] = []
        self._pods: dict[str, _PodEntry] = {}
        self._pod_updates: dict[str, _PodEntry] = {}
        self._stored_nodes: set[str] = set()
        self._applied_nodes: dict[str, tuple[str, AppliedNode]] = {}
        self._applied: list[tuple[str, Object]] = []
        self._autoscalers: dict[tuple[str, str], Autoscaler] = {}
        self._cron_jobs: list[tuple[str, Object]] = []

    def take(self, obj: Object, source: str) -> None:
        """Read an object of any kind but Pod."""
        obj = self._cluster.without_unknown_fields(obj)
        if obj["kind"] == "Node":
            self._take_node(obj, source)
            return
        decoded = check_readable(obj, self._cluster.release)
        if is_stored(obj) and not self._is_edited_copy(obj):
            self._put(obj, source)
        else:
            check_rules(obj, self._cluster.release, decoded)
            self._applied.append((source, obj))

    def _take_node(self, obj: Object, source: str) -> None:
        node, stored, nodes = node_from(obj), is_stored(obj), self._cluster.nodes
        known = node.name in (self._stored_nodes if stored else self._applied_nodes)
        _check_new(known, len(self._stored_nodes) + len(self._applied_nodes), MOST_NODES)
        if stored:
            self._stored_nodes.add(node.name)
        else:
            self._applied_nodes[node.name] = source, AppliedNode(node, tuple(obj.get("spec") or ()))
        if stored or node.name not in nodes:
            nodes[node.name] = node

    def take_pod(self, obj: Object, source: str) -> None:
        if (found := self._pod_reader.read(obj)) is None:
            return
        name, draft, state = found
        entry = _PodEntry(draft, state, source)
        other = self._pods.setdefault(name, entry)
        if other is not entry and other.draft.stored != draft.stored and name not in self._pod_updates:
            self._pods[name], self._pod_updates[name] = (other, entry) if other.draft.stored else (entry, other)
        elif other is not entry or len(self._pods) > MOST_PODS:
            _check_new(other is not entry, len(self._pods) - 1, MOST_PODS)

    def take_hook(self, obj: Object, source: str) -> None:
        check_readable(obj, self._cluster.release)
        if obj["kind"] == "Pod":
            convert(obj.get("spec"), Object, "spec")
        self._hooks.append(helm.Hook(source, obj))

    def take_scaler(self, obj: Object, source: str) -> None:
        if obj["kind"] == autoscalers.KIND:
            found = convert(obj, Autoscaler)
            if is_stored(obj) and helm.release_of(obj) == (self._helm_release, self._namespace):
                return  # the chart replaces or removes it
            self._autoscalers[found.metadata.namespace or "default", found.metadata.name] = found
        elif not is_stored(obj):
            self._cron_jobs.append((source, obj))

    def finish(self, saved: bool) -> ClusterFiles:
        """Admit the pods and infer missing controllers.

        This comes last, so that the order of the files does not matter.
        """
        cluster = self._cluster
        content = {ref_of(obj) for _, obj in self._applied}
        content |= {
            Ref("Pod", name) for name, each in (self._pods | self._pod_updates).items() if not each.draft.stored
        }
        hooks = self._prepare_hooks(content)
        if saved:  # on a live cluster, labctl waits for its own namespace to go
            self._check_namespaces()
        applied = {ref_of(obj): None for _, obj in self._applied if obj["kind"] in CONTROLLERS}
        reporting = {name: each for name, each in cluster.typed("ResourceQuota", Quota).items() if each.status.used}
        updates = list(self._add(lambda kind: kind in _READ_FIRST))
        self._infer_classes()
        self._note_outside_usage(reporting)
        over_stored = (each for name, each in self._applied_nodes.items() if name in self._stored_nodes)
        updates += [Update(source, node, False) for source, node in over_stored]
        updates += self._add(lambda kind: kind not in (*_READ_FIRST, *_FOUND_THROUGH_PODS))
        stored_pending, cluster.finished = self._admit_pods(), self._pod_reader.finished
        cluster.pod_notes = self._pod_reader.notes
        owners = infer_controllers.complete(cluster, applied)
        if cluster.tolerates_extended_resources:  # that has only now been inferred, so admit the new bare pods again
            new = ((name, each) for name, each in self._pods.items() if not (each.draft.stored or each.draft.owner))
            cluster.pods.update((name, self._pod(name, each)) for name, each in new)
        found = edited_workloads.detect(cluster, owners, self._pod_reader.updated) if saved else {}
        edited = {ref: edit for ref, edit in found.items() if edit.certain or ref not in applied}
        applied |= {ref: None for ref, edit in edited.items() if edit.certain}
        updates += self._add(lambda kind: kind in _FOUND_THROUGH_PODS)
        autoscaled = {each.target for each in self._autoscalers.values()}
        open_points = uncertain.find(cluster, owners, self._applied, autoscaled, by_helm=self._helm_release is not None)
        updates += [Update(each.source, self._pod(name, each), False) for name, each in self._pod_updates.items()]
        self._check_size(updates)
        updates += self._removals(content)
        scaling = [each for each in self._autoscalers.values() if not each.metadata.uid or each.target in applied]
        return ClusterFiles(
            cluster,
            updates,
            applied,
            stored_pending,
            scaling,
            [obj for _, obj in self._cron_jobs],
            edited,
            self._unjudged | open_points.unjudged,
            hooks=hooks,
            alternatives=open_points.alternatives,
            notes=self._notes + open_points.notes,
            all_autoscalers=list(self._autoscalers.values()),
        )

    def _prepare_hooks(self, content: set[Ref]) -> dict[str, list[Object]]:
        """Remove what earlier runs of the hooks left, apply the hooks that stay, and return those that run and end."""
        if not self._hooks:
            return {}
        running = defaultdict(list)
        action = "upgrade" if helm.is_installed(self._cluster, self._helm_release, content) else "install"
        self._notes += helm.hook_notes(self._hooks, action)
        for hook in (each for each in self._hooks if each.phases(action)):
            ref = ref_of(hook.obj)
            if self._forget(ref) and not hook.is_deleted("before-hook-creation"):
                why = "the hook exists already, and its delete policy lacks before-hook-creation, so Helm may fail"
                self._unjudged["/".join(ref)] = why
            if hook.runs_to_an_end:
                for phase in hook.phases(action):
                    running[phase].append(hook.obj)
            elif not (ref.kind in CONTROLLERS and hook.is_deleted("hook-succeeded")):
                self.take(hook.obj, hook.source)
        return running

    def _forget(self, ref: Ref) -> bool:
        """Remove a stored object and its pods. Return whether it was there."""
        if ref.kind == "Pod":
            return self._pods.pop(ref.key, None) is not None
        if ref.key not in self._cluster.objects[ref.kind]:
            return False
        for owned in (ref, *Owners(self._cluster).dependants(ref)):
            self._cluster.remove(*owned)
            self._cluster.sources.pop(owned, None)
            self._pods = {name: each for name, each in self._pods.items() if each.controller != owned}
        return True

    def _removals(self, content: set[Ref]) -> list[Update]:
        """Return an update for each object that the Helm release no longer has."""
        if self._helm_release is None:
            return []
        removed, unjudged, notes = helm.upgrade(self._cluster, self._helm_release, self._namespace, content)
        self._unjudged |= unjudged
        self._notes += notes
        return [Update("", ref, False) for ref in removed]

    def _is_edited_copy(self, obj: Object) -> bool:
        """Whether an object is an edited `kubectl get -o yaml` copy: a workload already read, with a different spec."""
        stored = self._cluster.objects[obj["kind"]].get(key(obj)) if obj["kind"] in CONTROLLERS else None
        return stored is not None and stored["spec"] != _null_free(obj)["spec"] and not controller_of(obj)

    def _add(self, chosen: Callable[[str], bool]) -> Iterator[Update]:
        """Store the new applied objects of the `chosen` kinds, and yield an update for each that exists already."""
        seen, quotas = set(), Quotas(self._cluster)
        for source, obj in self._applied:
            if not chosen(obj["kind"]):
                continue
            kind, name = ref = ref_of(obj)
            if name in self._cluster.objects[kind] and kind not in _READ_BY_ADMISSION:
                yield Update(source, obj, ref in seen and kind in CONTROLLERS)
            else:
                try:
                    self._admit(obj, quotas)
                except (FieldError, ApiError) as error:
                    raise blame(FieldError("", str(error)), source, describe(obj)) from None
                by_helm = self._helm_release is not None and kind in CONTROLLERS
                self._put(merge.with_nulls_stored(obj) if by_helm else obj, source)
            seen.add(ref)

    def _admit(self, obj: Object, quotas: Quotas) -> None:
        objects, (kind, name) = self._cluster.objects, ref_of(obj)
        if kind in _READ_FIRST:
            if (old := objects[kind].get(name)) and is_stored(old):
                immutable.check_fields(old, obj | {"metadata": old["metadata"]}, self._cluster.release)
        elif objects["ResourceQuota"] or objects["LimitRange"]:
            admitted = admit(obj, lambda kind: objects[kind].values(), self._cluster.release)
            quotas.admit_object(admitted)
            quotas.object_changed(kind, name, None, admitted)

    def _check_namespaces(self) -> None:
        """Refuse new objects in a namespace that is being deleted."""
        objects = self._cluster.objects
        if not (terminating := {name for name, obj in objects["Namespace"].items() if _is_terminating(obj)}):
            return
        new = [(each.source, "Pod", name) for name, each in self._pods.items() if not each.draft.stored]
        new += [(source, *ref_of(obj)) for source, obj in self._applied if key(obj) not in objects[obj["kind"]]]
        for source, obj in self._cron_jobs:
            with suppress(FieldError):  # a CronJob with no name is reported by validation
                metadata = convert(obj, Named).metadata
                new.append((source, "CronJob", f"{metadata.namespace or 'default'}/{metadata.name}"))
        for source, kind, name in new:
            if (namespace := name.rpartition("/")[0]) in terminating:
                raise blame(FieldError("", namespace_is_terminating(namespace)), source, f"{kind} {name}")

    def _put(self, obj: Object, source: str) -> None:
        self._cluster.sources[ref_of(obj)] = source
        self._cluster.put(self._cluster.inferred.load(_null_free(obj)))

    def _pod(self, name: str, entry: _PodEntry) -> Pod:
        try:
            return self._cluster.admitted(name, entry.draft, entry.state)
        except FieldError as error:
            if not isinstance(error, MissingClass) or self._cluster.objects[error.kind] or entry.state.node:
                raise blame(error, entry.source, f"Pod {name}") from None
            # The real cluster may have the class. Keep the pod without it, and report the pod as not modelled.
            field = "priorityClassName" if error.kind == "PriorityClass" else "runtimeClassName"
            spec = msgspec.json.encode(msgspec.json.decode(entry.draft.spec) | {field: None})
            pod = self._pod(name, replace(entry, draft=replace(entry.draft, spec=spec)))
            return replace(pod, template=replace(pod.template, not_modelled=error.not_modelled_reason))

    def _note_outside_usage(self, quotas: dict[str, Quota]) -> None:
        if limited := {name.partition("/")[0] for name in quotas}:
            stored = ((name, each) for name, each in self._pods.items() if each.draft.stored)
            pods = (self._pod(name, each) for name, each in stored if each.draft.namespace in limited)
            self._cluster.usage_outside_files = quota_usage.usage(self._cluster, quotas, pods)

    def _admit_pods(self) -> set[str]:
        cluster, pods = self._cluster, self._pods
        limited = {name.partition("/")[0] for name in cluster.objects["ResourceQuota"]}
        new = []
        for name, each in pods.items():
            pod = self._pod(name, each)
            if each.draft.namespace in limited and not each.draft.stored and not pod.node:
                new.append(pod)
            else:
                cluster.pods[name] = pod
        quotas = Quotas(cluster)
        for pod in new:
            try:
                quotas.admit_pod(pod)
            except ApiError as error:
                raise blame(FieldError("", str(error)), pods[pod.key].source, f"Pod {pod.key}") from None
            cluster.pods[pod.key] = pod
            quotas.pod_changed(None, pod)
        return {name for name, each in pods.items() if each.draft.stored and not each.state.node}

    def _infer_classes(self) -> None:
        """Infer the PriorityClasses and RuntimeClasses that dumped pods name but the dump lacks."""
        for raw in {draft.spec for draft in self._pod_reader.drafts if draft.stored and b"ClassName" in draft.spec}:
            spec = msgspec.json.decode(raw)
            priority = {"value": spec.get("priority"), "preemptionPolicy": spec.get("preemptionPolicy")}
            for kind, name, fields in (
                ("PriorityClass", spec.get("priorityClassName"), priority),
                ("RuntimeClass", spec.get("runtimeClassName"), {"overhead": {"podFixed": spec.get("overhead")}}),
            ):
                if name and isinstance(name, str) and name not in self._cluster.objects[kind]:
                    obj = {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": {"name": name}, **fields}
                    with suppress(FieldError):  # the pod's own validation reports the same fault later
                        check_readable(obj, self._cluster.release)
                        self._cluster.put(obj)

    def _check_size(self, updates: list[Update]) -> None:
        objects = self._cluster.objects
        given = {ref: (source, objects[ref.kind][ref.key]) for ref, source in self._cluster.sources.items()}
        given |= {ref_of(each.new): (each.source, each.new) for each in updates if isinstance(each.new, dict)}
        total = 0
        for (kind, name), (source, obj) in given.items():
            if kind in CONTROLLERS and not (kind == "ReplicaSet" and controller_of(obj)):
                stored = self._cluster.get(kind, name, Controller) if obj is objects[kind].get(name) else None
                total += (stored or convert(obj, Controller)).wanted()
            if total > MOST_PODS:
                problem = f"this makes more than {MOST_PODS:,} pods, which is labctl's limit"
                raise blame(FieldError("spec.replicas", problem), source, describe(obj))


def _null_free(obj: Object) -> Object:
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


def _is_terminating(namespace: Object) -> bool:
    phase = status.get("phase") if isinstance(status := namespace.get("status"), dict) else None
    return is_stored(namespace) and (bool(namespace["metadata"].get("deletionTimestamp")) or phase == "Terminating")


def _check_new(known: bool, others: int, most: int) -> None:
    if known:
        raise FieldError("metadata.name", "another object of this kind has the same name")
    if others >= most:
        raise FieldError("", f"there are more than {most:,} objects of this kind, which is labctl's limit")
