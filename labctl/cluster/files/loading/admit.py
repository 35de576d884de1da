"""Puts the pods and the new objects of a user's files into the cluster, as the API server would admit them."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from labctl.cluster.api.owners import controller_of
from labctl.cluster.api.quota import Quotas
from labctl.cluster.api.writes import MOST_PODS
from labctl.cluster.files import (
    merge,
)
from labctl.cluster.files.apply import Update
from labctl.cluster.files.loading import quota_usage
from labctl.cluster.files.loading.collect import Collector, PodEntry
from labctl.common.errors import ApiError
from labctl.kube.admission import MissingClass, admit
from labctl.kube.objects.controllers import CONTROLLERS, Controller
from labctl.kube.objects.fields import FieldError, blame, convert, describe
from labctl.kube.objects.kinds import KINDS, Object, is_stored, key, ref_of
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import Named, Quota
from labctl.kube.validation import immutable
from labctl.kube.validation.errors import namespace_is_terminating
from labctl.kube.validation.objects import check_readable

_READ_BY_ADMISSION = ("PriorityClass", "RuntimeClass", "LimitRange", "ResourceQuota")
READ_FIRST = (*_READ_BY_ADMISSION, "StorageClass")


class Admitter:
    """Admits what a `Collector` has set aside. `by_helm` means that Helm creates the new objects."""

    def __init__(self, given: Collector, *, by_helm: bool) -> None:
        self._given, self._cluster, self._by_helm = given, given.cluster, by_helm

    def add(self, chosen: Callable[[str], bool]) -> Iterator[Update]:
        """Store the new applied objects of the `chosen` kinds, and yield an update for each that exists already."""
        seen, quotas = set(), Quotas(self._cluster)
        for source, obj in self._given.applied:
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
                by_helm = self._by_helm and kind in CONTROLLERS
                self._given.put(merge.with_nulls_stored(obj) if by_helm else obj, source)
            seen.add(ref)

    def _admit(self, obj: Object, quotas: Quotas) -> None:
        objects, (kind, name) = self._cluster.objects, ref_of(obj)
        if kind in READ_FIRST:
            if (old := objects[kind].get(name)) and is_stored(old):
                immutable.check_fields(old, obj | {"metadata": old["metadata"]}, self._cluster.release)
        elif objects["ResourceQuota"] or objects["LimitRange"]:
            admitted = admit(obj, lambda kind: objects[kind].values(), self._cluster.release)
            quotas.admit_object(admitted)
            quotas.object_changed(kind, name, None, admitted)

    def check_namespaces(self) -> None:
        """Refuse new objects in a namespace that is being deleted."""
        objects = self._cluster.objects
        if not (terminating := {name for name, obj in objects["Namespace"].items() if _is_terminating(obj)}):
            return
        new = [(each.source, "Pod", name) for name, each in self._given.pods.items() if not each.draft.stored]
        new += [(source, *ref_of(obj)) for source, obj in self._given.applied if key(obj) not in objects[obj["kind"]]]
        for source, obj in self._given.cron_jobs:
            with suppress(FieldError):  # a CronJob with no name is reported by validation
                metadata = convert(obj, Named).metadata
                new.append((source, "CronJob", f"{metadata.namespace or 'default'}/{metadata.name}"))
        for source, kind, name in new:
            if (namespace := name.rpartition("/")[0]) in terminating:
                raise blame(FieldError("", namespace_is_terminating(namespace)), source, f"{kind} {name}")

    def pod(self, name: str, entry: PodEntry) -> Pod:
        try:
            return self._cluster.admitted(name, entry.draft, entry.state)
        except FieldError as error:
            if not isinstance(error, MissingClass) or self._cluster.objects[error.kind] or entry.state.node:
                raise blame(error, entry.source, f"Pod {name}") from None
            # The real cluster may have the class. Keep the pod without it, and report the pod as not modelled.
            field = "priorityClassName" if error.kind == "PriorityClass" else "runtimeClassName"
            spec = msgspec.json.encode(msgspec.json.decode(entry.draft.spec) | {field: None})
            pod = self.pod(name, replace(entry, draft=replace(entry.draft, spec=spec)))
            return replace(pod, template=replace(pod.template, not_modelled=error.not_modelled_reason))

    def note_outside_usage(self, quotas: dict[str, Quota]) -> None:
        """Record how much of these quotas is used by objects that the files lack."""
        if limited := {name.partition("/")[0] for name in quotas}:
            stored = ((name, each) for name, each in self._given.pods.items() if each.draft.stored)
            pods = (self.pod(name, each) for name, each in stored if each.draft.namespace in limited)
            self._cluster.usage_outside_files = quota_usage.usage(self._cluster, quotas, pods)

    def admit_pods(self) -> set[str]:
        """Put the pods into the cluster, and return those that were Pending in the dump."""
        cluster, pods = self._cluster, self._given.pods
        limited = {name.partition("/")[0] for name in cluster.objects["ResourceQuota"]}
        new = []
        for name, each in pods.items():
            pod = self.pod(name, each)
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

    def infer_classes(self) -> None:
        """Infer the PriorityClasses and RuntimeClasses that dumped pods name but the dump lacks."""
        for raw in {
            draft.spec for draft in self._given.pod_reader.drafts if draft.stored and b"ClassName" in draft.spec
        }:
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

    def check_size(self, updates: list[Update]) -> None:
        """Refuse workloads that together want more pods than labctl can simulate."""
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


def _is_terminating(namespace: Object) -> bool:
    phase = status.get("phase") if isinstance(status := namespace.get("status"), dict) else None
    return is_stored(namespace) and (bool(namespace["metadata"].get("deletionTimestamp")) or phase == "Terminating")
