"""Runs a change again with some fixes made."""

import copy
from collections.abc import Sequence

from msgspec.structs import replace

from labctl.analysis.cures.device_fixes import regenerate_claims
from labctl.analysis.cures.fix import Fix, ref_named
from labctl.analysis.run import NodeChanges, Run
from labctl.analysis.to_objects import node_object, pod_object
from labctl.cluster import workload_status
from labctl.cluster.api.store import Store
from labctl.cluster.controllers.disruption import KIND as BUDGET
from labctl.cluster.files.apply import Update
from labctl.cluster.files.ownership import Ownership
from labctl.common.errors import InputError
from labctl.common.progress import SILENT, Progress
from labctl.kube.cluster import Cluster
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.kinds import Object, Ref, amended, is_stored, ref_of
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.storage import Claim, StorageClass, class_name
from labctl.kube.validation.objects import check_new

_RETROACTIVE_DEFAULT_SINCE = 26  # the release that turned RetroactiveDefaultStorageClass on

Versions = dict[Ref, tuple[Object, Object]]
"""Each edited object, before and after the edits."""


def edited(run: Run, fixes: Sequence[Fix]) -> Versions | None:
    """Return the objects that the fixes edit, or None if an edit cannot be made or the API would refuse its result."""
    versions: Versions = {}
    for fix in fixes:
        if not fix.edit:
            continue
        if (ref := ref_named(fix.target)) not in versions:
            if (before := _as_applied(run, ref)) is None:
                return None
            versions[ref] = before, copy.deepcopy(before)
        try:
            fix.edit(versions[ref][1])
            check_new(versions[ref][1], run.cluster.release)
        except (LookupError, StopIteration, InputError):  # a field that admission added to the pod is in no template
            return None
    return None if any(before == after for before, after in versions.values()) else versions


def _as_applied(run: Run, ref: Ref) -> Object | None:
    """Return an object as it is once the files are applied, or None if the files do not show it."""
    cluster = run.files.cluster
    if ref.kind == "Node":
        return node_object(cluster.nodes[ref.key]) if ref.key in cluster.nodes else None
    if ref.kind == "Pod":
        pod = cluster.pods.get(ref.key)
        return pod_object(pod) if pod and not pod.node else None
    if _is_updated(run, ref):
        return run.cluster.objects[ref.kind].get(ref.key)
    inferred = cluster.inferred[ref]
    return None if inferred.assumed or inferred.refusal else cluster.objects[ref.kind].get(ref.key)


def _is_updated(run: Run, ref: Ref) -> bool:
    return any(isinstance(each.new, dict) and ref_of(each.new) == ref for each in run.files.updates)


class CuredRun(Run):
    """The `original` run with fixes. Objects are edited with the files, and pods are deleted once it is stuck."""

    def __init__(self, original: Run, fixes: Sequence[Fix], versions: Versions, seed: int) -> None:
        files, deleted = original.files, [ref_named(name) for fix in fixes for name in fix.delete]
        cluster, updates = files.cluster.copy(), list(files.updates)
        for obj in (obj for fix in fixes for obj in fix.create):
            cluster.update(obj)
        for ref, (before, after) in versions.items():
            if _is_updated(original, ref) or (ref.kind in (*CONTROLLERS, BUDGET) and is_stored(before)):
                updates.append(Update("", after, False, Ownership({"metadata": True})))  # this checks immutable fields
            else:
                cluster.update(after)
        regenerate_claims(files.cluster, cluster)
        if cluster.version("StorageClass") != files.cluster.version("StorageClass"):
            _assign_default_class(cluster)
        updates += [Update("", ref, False) for ref in deleted if ref.kind == BUDGET]
        applied = files.applied | {ref: None for ref in versions if ref.kind in CONTROLLERS}
        super().__init__(replace(files, cluster=cluster, updates=updates, applied=applied), original.config, seed)
        self._deleted_later = [ref for ref in deleted if ref.kind != BUDGET]

    def settle(self, change: NodeChanges = NodeChanges(), progress: Progress = SILENT) -> Run:  # noqa: B008 (immutable)
        super().settle(change, progress)
        if self._deleted_later:
            for ref in self._deleted_later:
                self._delete(ref)
            self.resume()
        return self

    def _delete(self, ref: Ref) -> None:
        store, cluster = self.engine.store, self.cluster
        if ref.kind == "Pod":
            if pod := cluster.pods.get(ref.key):
                store.delete_pod(pod, force=pod.template.terminating)
        elif claim := cluster.get(*ref, Claim):
            store.delete(ref)
            if volume := cluster.objects["PersistentVolume"].get(claim.spec.volume_name):
                store.put(amended(volume, status={"phase": "Released"}))


def _assign_default_class(cluster: Cluster) -> None:
    """Give the default class to the stored claims that have none, as the volume controller does once there is one."""
    classes = cluster.typed("StorageClass", StorageClass)
    for key, claim in list(cluster.typed("PersistentVolumeClaim", Claim).items()):
        is_waiting = claim.metadata.uid and claim.spec.storage_class_name is None and not claim.spec.volume_name
        if is_waiting and cluster.release.minor >= _RETROACTIVE_DEFAULT_SINCE:
            name = class_name(replace(claim, metadata=replace(claim.metadata, uid="")), classes)
            cluster.put(amended(cluster.objects["PersistentVolumeClaim"][key], spec={"storageClassName": name or None}))


def watch_downtime(store: Store) -> set[Ref]:
    """Return a set that from now on gains each workload whose last Ready pod stops."""
    down: set[Ref] = set()

    def changed(old: Pod | None, new: Pod | None) -> None:
        stops = old and old.node and old.ready and not old.template.terminating
        if old and stops and old.template.owner and (new is None or new.template.terminating):
            owned = store.owners.of_pod(old.template)
            if owned.ready <= len(store.starting):
                ref = store.owners.top(owned.ref)
                pods = (pod for each in workload_status.groups(store, ref) for pod in each.active.values())
                if not any(pod.node and pod.ready and pod.key not in store.starting for pod in pods):
                    down.add(ref)

    store.on_pod.append(changed)
    return down
