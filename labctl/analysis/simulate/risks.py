"""Finds what the input suggests may happen but cannot confirm, such as a webhook adding a sidecar to a new workload.

Each risk is a second version of the files. It counts only if the change has a problem with that version, so a change
that would succeed either way still passes.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from labctl.analysis.run import Run
from labctl.analysis.simulate.findings import Finding, Severity
from labctl.analysis.simulate.seeds import subject_of
from labctl.cluster import workload_status
from labctl.cluster.controllers.node_lifecycle import NOT_READY
from labctl.cluster.files import helm_resets, merge
from labctl.cluster.files.apply import Update
from labctl.cluster.files.autoscalers import Autoscaler
from labctl.cluster.files.read import ClusterFiles
from labctl.cluster.files.uncertain import Alternative
from labctl.cluster.obstacles import UNREACHABLE
from labctl.common.errors import InputError
from labctl.kube.objects import fields
from labctl.kube.objects.controllers import SCALABLE
from labctl.kube.objects.kinds import Object, Ref, is_stored, ref_of
from labctl.kube.objects.types import Taint


class Risk(NamedTuple):
    """The files as they would be if a risk came true, with a description of it for each workload that it affects."""

    files: ClusterFiles
    why: dict[Ref, str]


def findings(run: Run, found: list[Finding], findings_of: Callable[[Run], list[Finding]]) -> list[Finding]:
    """Return an unknown for each problem that the run would have if a risk came true, and that is not in `found`."""
    known, added = set(map(subject_of, found)), []
    for find in (_helm_resets, _edits, _webhooks, _autoscalers, _unready_nodes):
        for files, why in find(run):
            first = next(iter(why))
            try:
                other = findings_of(Run(files, run.config, run.seed))
            except InputError as error:
                other = [Finding.about(first, Severity.STUCK, str(error))]
            for each in other:
                if subject_of(each) not in known:
                    known.add(subject_of(each))
                    ref = each.objects[-1] if each.objects else first
                    risk = why.get(ref) or f"{' '.join(first)}: {why[first]}"
                    added.append(Finding.about(ref, Severity.UNKNOWN, f"cannot be judged: {risk}. If so, {each.cause}"))
    return added


def _helm_resets(run: Run) -> Iterator[Risk]:
    """Helm 3 removes a field that the chart has dropped, even if someone else has changed it since."""
    files, found = run.files, dict[Ref, Alternative]()
    for written in (each.new for each in files.updates if isinstance(each.new, dict)):
        if (ref := ref_of(written)) in files.applied and ref not in found.keys() | files.alternatives.keys():
            stored = files.cluster.objects[ref.kind][ref.key]
            if reset := helm_resets.of(
                stored, written, lambda obj: merge.revisions(run.cluster, run.engine.store.owners, obj)
            ):
                found[ref] = reset
    if found:
        yield Risk(replace(files, alternatives=found).otherwise(), {ref: each.why for ref, each in found.items()})


def _edits(run: Run) -> Iterator[Risk]:
    """A template that differs from its pods may have been edited, unless the dump has revisions that show otherwise."""
    files, updates, why = run.files, [], {}
    for ref, edit in files.edited.items():
        obj = files.cluster.objects[ref.kind][ref.key]
        if not (edit.certain or merge.revisions(run.cluster, run.engine.store.owners, obj)):
            rolled = fields.merge(obj, {"spec": {"template": {"metadata": {"annotations": {"labctl/edited": "true"}}}}})
            updates.append(Update("", rolled, False))
            why[ref] = f"its template and its pods differ in {edit.what}, so you may have edited it"
    if why:
        yield Risk(replace(files, updates=updates + files.updates, applied=files.applied | dict.fromkeys(why)), why)


def _webhooks(run: Run) -> Iterator[Risk]:
    """A new workload's pods may get the sidecars and node selector that most pods in their namespace have got."""
    files, store, inferred = run.files, run.engine.store, run.files.cluster.inferred
    if not (files.applied and any(each.injected for each in inferred.values())):
        return
    new = {ref for ref in files.applied if not (is_stored(files.cluster.objects[ref.kind][ref.key]) or ref in inferred)}
    namespaces = {ref.namespace for ref in new}
    usual = defaultdict[str, Counter[bytes]](Counter)  # by namespace, how many workloads have each set of additions
    for ref in workload_status.all_refs(store):
        if (
            ref.namespace in namespaces
            and ref not in new
            and any(each.active for each in workload_status.groups(store, ref))
        ):
            usual[ref.namespace][_shape(inferred[ref].injected)] += 1
    examples = {_shape(each.injected): each.injected for each in inferred.values()}
    cluster, why = files.cluster.copy(), {}
    for ref in sorted(new):
        for shape, _ in usual[ref.namespace].most_common(1):
            if injected := {name: each for name, each in examples.get(shape, {}).items() if name != "resources"}:
                cluster.inferred.note(ref, injected=injected)
                why[ref] = (
                    f"admission may add {' and '.join(injected)} to its pods, as it has to others in {ref.namespace}"
                )
    if why:
        yield Risk(replace(files, cluster=cluster), why)


def _shape(injected: dict[str, list[Object]]) -> bytes:
    """Return what admission added to a workload's pods, without the details in which two sidecars may differ."""
    names = {
        field: [each.get("name", each) for each in some] for field, some in injected.items() if field != "resources"
    }
    return msgspec.json.encode(names)


def _autoscalers(run: Run) -> Iterator[Risk]:
    """An autoscaler that the snapshot could not list may undo a cut in a workload's replicas."""
    files, bounds, why = run.files, [], {}
    for ref in files.applied if files.cluster.gaps.autoscalers else ():
        old, new = (each.objects[ref.kind][ref.key] for each in (files.cluster, run.cluster))
        was, now = (each["spec"].get("replicas", 1) for each in (old, new))
        if (
            ref.kind in SCALABLE
            and is_stored(old)
            and 0 < now < was
            and all(ref != each.target for each in files.autoscalers)
        ):
            spec = {"scaleTargetRef": {"kind": ref.kind, "name": ref.name}, "minReplicas": was, "maxReplicas": was}
            bounds.append(fields.convert({"metadata": old["metadata"], "spec": spec}, Autoscaler))
            why[ref] = f"the snapshot could not list HorizontalPodAutoscalers, and one may keep it at {was} replicas"
    if why:
        yield Risk(replace(files, autoscalers=files.autoscalers + bounds), why)


def _unready_nodes(run: Run) -> Iterator[Risk]:
    """Unless a node that is not Ready recovers, the node-lifecycle controller taints it and marks its pods unready."""
    files, tainted, why = run.files, {}, {}
    for name, status in files.unready_nodes.items():
        node, key = files.cluster.nodes[name], NOT_READY if status == "False" else UNREACHABLE
        if not any((each.key, each.effect) == (key, "NoSchedule") for each in node.taints):
            tainted[name] = replace(node, taints=(*node.taints, Taint(key, "NoSchedule")))
            why[Ref("Node", name)] = f"it is not Ready, so it may soon get the taint {key}"
    if tainted:
        cluster = files.cluster.copy()
        cluster.nodes.update(tainted)
        cluster.pods.update(
            {key: replace(pod, ready=False) for key, pod in cluster.pods.items() if pod.node in tainted}
        )
        yield Risk(replace(files, cluster=cluster), why)
