"""Finds what a change leaves worse off or stuck, and what cannot be judged."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from labctl.analysis.rolling import RollingDrain
from labctl.analysis.simulate.findings import Finding, Severity
from labctl.cluster import workload_status
from labctl.cluster.api.store import Store
from labctl.cluster.controllers import daemon_set
from labctl.cluster.controllers.nodes import evicting_taints, time_limit
from labctl.cluster.drain import is_workload
from labctl.cluster.engine import Engine
from labctl.cluster.files.read import ClusterFiles
from labctl.cluster.workload_status import Workload
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import Ref
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import PodSpec

# The subjects of ClusterFiles.unjudged that name an object: "Kind/namespace/name" and "FILE: Kind namespace/name".
_OBJECT = re.compile(r"(?:.*: )?([A-Z]\w*)[/ ](\S+)")


def of_workloads(
    files: ClusterFiles,
    store: Store,
    before: Mapping[Ref, Workload],
    after: Mapping[Ref, Workload],
    unmodelled: Mapping[str, str],
) -> Iterator[Finding]:
    """Yield a finding for each workload that was applied and is stuck, or that is worse off than before."""
    for ref, now in after.items():
        if (now.why and ref in files.applied) or _worse(before.get(ref), now):
            severity = Severity.UNKNOWN if _is_unmodelled(store, ref, unmodelled) else _severity(now)
            yield Finding.about(ref, severity, now.why or "it has fewer pods running")
        elif ref in files.applied and _loses_every_node(files, store, ref, before.get(ref), now):
            yield Finding.about(ref, Severity.DOWN, "its new template suits no node, so all its pods are deleted")


def of_rolling_drain(rolling: RollingDrain | None, found: Sequence[Finding]) -> list[Finding]:
    """Return a finding for each workload that is down while a node is drained, unless `found` has one already."""
    first_node: dict[str, str] = {}
    for node, names in rolling.down.items() if rolling else ():
        for name in names:
            first_node.setdefault(name, node)
    known = {each.subject for each in found}
    return [
        _named(name, Severity.DOWN, f"it has no running pod until {node} is uncordoned, as it fits no other node")
        for name, node in first_node.items()
        if name not in known
    ]


def of_pods(files: ClusterFiles, engine: Engine, reasons: Mapping[str, str]) -> Iterator[Finding]:
    """Yield a finding for each pod that blocks a drain, and for each pod without a workload that is lost or Pending."""
    store, pods = engine.store, engine.cluster.pods
    for each in store.disruptions:
        if not each.pod.template.owner:
            cause = f"it is evicted from {each.pod.node} ({each.reason}), and has no controller to replace it"
            yield about_pod(store, each.pod, Severity.DOWN, cause)
    for node in engine.drain.nodes:
        for key in engine.kubelet.stranded.get(node, ()):
            if key in pods and is_workload(pods[key]):
                cause = f"the drain waits for it to end, and {node} is unreachable"
                yield about_pod(store, pods[key], Severity.STUCK, cause)
    for key, why in reasons.items():
        if key in engine.drain.left:
            yield about_pod(store, pods[key], Severity.STUCK, f"it cannot be evicted from {pods[key].node}: {why}")
        elif key in pods and key not in files.stored_pending and not _in_a_workload(store, pods[key]):
            yield about_pod(store, pods[key], Severity.STUCK, f"it is Pending: {why}")


def of_bound_pods(files: ClusterFiles, engine: Engine) -> Iterator[Finding]:
    """Yield a finding for each pod that has a node, but should not be there, cannot stay or cannot run."""
    store = engine.store
    yield from _due_for_eviction(files, store)
    for pod in engine.drain.returned():
        yield about_pod(store, pod, Severity.STUCK, f"it comes back to {pod.node}, because the cordon does not stop it")
    for key, obstacle in store.obstacles.all().items():
        pod, old = engine.cluster.pods[key], files.cluster.pods.get(key)
        is_new = old is None or old.node != pod.node or (old.ready and not old.unstarted)
        if is_new and is_workload(pod) and not _in_a_workload(store, pod):
            yield about_pod(store, pod, Severity.DOWN, f"it cannot run on {pod.node}: {obstacle}")


def _due_for_eviction(files: ClusterFiles, store: Store) -> Iterator[Finding]:
    """Yield a finding for each pod that is newly bound to a node whose NoExecute taint will evict it.

    The simulation does not evict it, because its replacements may return to that node for ever.
    """
    for node in filter(evicting_taints, store.cluster.nodes.values()):
        for pod in store.pods_on(node.name):
            (seconds, taint), old = time_limit(pod, node), files.cluster.pods.get(pod.key)
            was_there = old and (old.node, old.template) == (pod.node, pod.template)
            if seconds == math.inf or was_there or pod.template.terminating or store.obstacles.of(pod):
                continue
            cause = f"the NoExecute taint {taint} evicts it from {node.name} after {seconds:.0f} s"
            if pod.template.owner:
                yield about_pod(store, pod, Severity.UNKNOWN, f"{cause}, and its replacements may keep going there")
            else:
                yield about_pod(store, pod, Severity.DOWN, f"{cause}, and it has no controller to replace it")


def of_unmodelled(files: ClusterFiles, store: Store, unmodelled: Mapping[str, str]) -> Iterator[Finding]:
    """Yield a finding for each pod and workload that is not modelled, unless it was Pending before the change."""
    pods = {each.pod.key: each.pod for each in store.disruptions} | store.cluster.pods if unmodelled else {}
    for subject, why in unmodelled.items():
        if subject not in pods:
            yield _named(subject, Severity.UNKNOWN, f"not modelled: {why}")
        elif subject not in files.stored_pending:
            yield about_pod(store, pods[subject], Severity.UNKNOWN, f"not modelled: {why}")


def of_input(files: ClusterFiles, store: Store, *, only_files: bool) -> Iterator[Finding]:
    """Yield a finding for each part of the input that cannot be judged, or that the API server would refuse.

    `only_files` means that no option acts on nodes.
    """
    found = {kind: f"the snapshot lacks this kind ({why})" for kind, why in files.cluster.gaps.unread.items()}
    settled = store.cluster
    incomplete = sorted(ref for ref in files.applied if not settled.objects[ref.kind][ref.key]["spec"].get("template"))
    found |= files.unjudged | {"/".join(ref): "it has no pod template" for ref in incomplete}
    found |= {"/".join(ref): why for ref, why in store.unjudged.items()}
    found |= files.doubts if only_files else {}
    yield from (_named(subject, Severity.UNKNOWN, f"cannot be judged: {why}") for subject, why in found.items())
    yield from (replace(_named(name, Severity.STUCK, why), refused=True) for name, why in files.refused.items())


def from_before(
    store: Store, workloads: Mapping[Ref, Workload], reasons: Mapping[str, str], found: Sequence[Finding]
) -> Iterator[Finding]:
    """Yield a finding for each stuck workload, and each Pending pod without one, that `found` does not blame."""
    blamed = {ref for each in found for ref in each.objects}
    for ref, now in workloads.items():
        if now.why and ref not in blamed:
            yield Finding.about(ref, _severity(now), now.why)
    for key, why in reasons.items():
        pod = store.cluster.pods.get(key)
        if pod and not pod.node and Ref("Pod", key) not in blamed and not _in_a_workload(store, pod):
            yield about_pod(store, pod, Severity.STUCK, f"it is Pending: {why}")


def about_pod(store: Store, pod: Pod, severity: Severity, cause: str) -> Finding:
    """Return a finding about a pod. Ignoring the pod's workload ignores the finding too."""
    workload = store.owners.top(store.owners.of_pod(pod.template).ref) if pod.template.owner else None
    return Finding.about(Ref("Pod", pod.key), severity, cause, workload)


def _named(subject: str, severity: Severity, cause: str) -> Finding:
    named = _OBJECT.fullmatch(subject)
    return Finding(subject, severity, cause, (Ref(named[1], named[2]),) if named else ())


def _worse(before: Workload | None, now: Workload) -> bool:
    before = before or Workload(0, 0, 0, 0)
    short = max(now.wanted - now.running, 0) > max(before.wanted - before.running, 0)
    return short or now.pending > before.pending or bool(now.why and not before.why)


def _loses_every_node(files: ClusterFiles, store: Store, ref: Ref, before: Workload | None, now: Workload) -> bool:
    """Whether a DaemonSet had pods, and now suits none of the nodes. Its rollout would count as finished."""
    if ref.kind != "DaemonSet" or now.wanted or not (before and before.running):
        return False
    spec = convert(
        daemon_set.daemon_spec(store.cluster.objects[ref.kind][ref.key]["spec"]["template"]["spec"]), PodSpec
    )
    return not any(daemon_set.suits(spec, node) for node in files.cluster.nodes.values())


def _severity(workload: Workload) -> Severity:
    if workload.wanted and not workload.running:
        return Severity.DOWN
    is_only_short = workload.updated == workload.running < workload.wanted
    return Severity.SHORT if is_only_short else Severity.STUCK


def _is_unmodelled(store: Store, ref: Ref, unmodelled: Mapping[str, str]) -> bool:
    """Whether a workload is held up only by something that labctl does not model."""
    pending = {key for each in workload_status.groups(store, ref) for key, pod in each.active.items() if not pod.node}
    return "/".join(ref) in unmodelled or (bool(pending) and pending <= unmodelled.keys())


def _in_a_workload(store: Store, pod: Pod) -> bool:
    return bool(pod.template.owner) and store.owners.of_pod(pod.template).ref.kind in CONTROLLERS
