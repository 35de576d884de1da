"""Reads a user's files. Objects with a uid are the existing cluster, and the others are applied to it in order."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from labctl.cluster.files import (
    edited_workloads,
    infer_controllers,
    uncertain,
)
from labctl.cluster.files.apply import Update
from labctl.cluster.files.autoscalers import Autoscaler
from labctl.cluster.files.loading import quota_usage
from labctl.cluster.files.loading.admit import READ_FIRST, Admitter
from labctl.cluster.files.loading.collect import Collector, null_free
from labctl.kube.cluster import Cluster
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.fields import FieldError, blame, describe, map_at
from labctl.kube.objects.kinds import DEFAULT_SCHEDULER, Object, Ref, ref_of
from labctl.kube.objects.types import Quota
from labctl.kube.versions.releases import Release

# Kinds that may be inferred from a dump's pods or ReplicaSets, in which case applying one is an update.
_FOUND_THROUGH_PODS = ("Deployment", "StatefulSet", "DaemonSet", "Job")


class Unresolved(Struct, frozen=True):
    """A problem of the change that led to a saved cluster. It has no cause, which might quote a secret."""

    subject: str
    severity: Literal["down", "stuck", "short", "skewed", "unknown"]
    objects: tuple[Ref, ...] = ()


class Manifest(NamedTuple):
    """An object of any kind as the user wrote it. It may be malformed."""

    ref: Ref  # this has a namespace even if the kind has none
    obj: Object  # pods that differ only in name share one, so take the name from `ref`
    original: Object | None = None  # the object in the cluster that it is applied over, if the files have it

    @property
    def pod_template(self) -> Object:
        """The pod or the workload's template. It is empty for other kinds."""
        if "." in str(self.obj.get("apiVersion")):  # a custom resource may have the name of a built-in kind
            return {}
        if self.ref.kind == "CronJob":
            return map_at(self.obj, "spec", "jobTemplate", "spec", "template")
        if self.ref.kind in CONTROLLERS:
            return map_at(self.obj, "spec", "template")
        return self.obj if self.ref.kind == "Pod" else {}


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
    unresolved: list[Unresolved] = []
    manifests: list[Manifest] = []  # the applied objects of every kind, in order
    unready_nodes: dict[str, str] = {}  # the status of each node's Ready condition, where it is False or Unknown

    def otherwise(self) -> "ClusterFiles":
        """Return the files as they are if each of the `alternatives` is what really happens."""
        cluster, updates, left = self.cluster.copy(), [], dict(self.alternatives)
        for ref, each in self.alternatives.items():
            if each.owned is None and each.written:
                cluster.put(null_free(each.written))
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
    given = Collector(Cluster(release), helm_release, namespace)
    for source, objects in files:
        for obj in objects:
            try:
                given.take(obj, source)
            except FieldError as error:
                raise blame(error, source, describe(obj)) from None
    return _assemble(given, saved=saved, by_helm=helm_release is not None)


def _assemble(given: Collector, *, saved: bool, by_helm: bool) -> ClusterFiles:
    """Admit the pods and new objects, and infer missing controllers.

    This waits until all files are read, so that their order does not matter.
    """
    cluster, content, admitter = given.cluster, given.content(), Admitter(given, by_helm=by_helm)
    hooks = given.prepare_hooks(content)
    if saved:  # on a live cluster, labctl waits for its own namespace to go
        admitter.check_namespaces()
    applied = {ref_of(obj): None for _, obj in given.applied if obj["kind"] in CONTROLLERS}
    reporting = {name: each for name, each in cluster.typed("ResourceQuota", Quota).items() if each.status.used}
    updates = list(admitter.add(lambda kind: kind in READ_FIRST))
    admitter.infer_classes()
    admitter.note_outside_usage(reporting)
    over_stored = (each for name, each in given.applied_nodes.items() if name in given.stored_nodes)
    updates += [Update(source, node, False) for source, node in over_stored]
    updates += admitter.add(lambda kind: kind not in (*READ_FIRST, *_FOUND_THROUGH_PODS))
    stored_pending, cluster.finished = admitter.admit_pods(), given.pod_reader.finished
    cluster.pod_notes = given.pod_reader.notes
    owners = infer_controllers.complete(cluster, applied, given.pod_reader.updated)
    quota_usage.add_missing_workloads(cluster, reporting)
    if cluster.tolerates_extended_resources:  # that has only now been inferred, so admit the new bare pods again
        new = ((name, each) for name, each in given.pods.items() if not (each.draft.stored or each.draft.owner))
        cluster.pods.update((name, admitter.pod(name, each)) for name, each in new)
    found = edited_workloads.detect(cluster, owners, given.pod_reader.updated) if saved else {}
    dropped = given.dropped_by_helm(content)
    edited = {ref: edit for ref, edit in found.items() if (edit.certain or ref not in applied) and ref not in dropped}
    applied |= {ref: None for ref, edit in edited.items() if edit.certain}
    updates += admitter.add(lambda kind: kind in _FOUND_THROUGH_PODS)
    autoscaled = {each.target for each in given.autoscalers.values()}
    open_points = uncertain.find(cluster, owners, given.applied, autoscaled, by_helm=by_helm)
    updates += [Update(each.source, admitter.pod(name, each), False) for name, each in given.pod_updates.items()]
    admitter.check_size(updates)
    updates += [Update("", ref, False) for ref in dropped]
    scaling = [each for each in given.autoscalers.values() if not each.metadata.uid or each.target in applied]
    return ClusterFiles(
        cluster,
        updates,
        applied,
        stored_pending,
        scaling,
        [obj for _, obj in given.cron_jobs],
        edited,
        given.unjudged | open_points.unjudged,
        hooks=hooks,
        alternatives=open_points.alternatives,
        notes=given.notes + open_points.notes,
        all_autoscalers=list(given.autoscalers.values()),
        unready_nodes=given.unready_nodes,
    )
