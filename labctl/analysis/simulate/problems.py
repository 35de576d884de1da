"""Finds what `simulate --check` reports: objects that a change leaves worse off or stuck, or that cannot be judged.

Each function returns a reason for each object.
"""

from collections.abc import Mapping

from labctl.cluster.api.store import Store
from labctl.cluster.drain import is_workload
from labctl.cluster.engine import Engine
from labctl.cluster.files.read import ClusterFiles
from labctl.cluster.workload_status import Workload
from labctl.kube.cluster import Cluster
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.kinds import Ref
from labctl.kube.objects.pods import Pod


def of_workloads(files: ClusterFiles, before: Mapping[Ref, Workload], after: Mapping[Ref, Workload]) -> dict[str, str]:
    """Return the workloads that are worse off than before, or that were applied and are stuck."""
    return {
        "/".join(ref): now.why or "it has fewer pods running"
        for ref, now in after.items()
        if (now.why and ref in files.applied) or _worse(before.get(ref), now)
    }


def of_pods(
    files: ClusterFiles, engine: Engine, reasons: Mapping[str, str], unmodelled: Mapping[str, str]
) -> dict[str, str]:
    """Return the problems of single pods: those outside any workload, that block a drain, or that are not modelled."""
    store, pods = engine.store, engine.cluster.pods
    found = {
        each.pod.key: f"it is evicted from {each.pod.node} ({each.reason}), and has no controller to replace it"
        for each in store.disruptions
        if not each.pod.template.owner
    }
    for node in engine.drain.nodes:
        stranded = (key for key in engine.kubelet.stranded.get(node, ()) if key in pods and is_workload(pods[key]))
        found |= dict.fromkeys(stranded, f"the drain waits for it to end, and {node} is unreachable")
    for key, why in reasons.items():
        if key in engine.drain.left:
            found[key] = f"it cannot be evicted from {pods[key].node}: {why}"
        elif key in pods and key not in files.stored_pending and not _in_a_workload(store, pods[key]):
            found[key] = f"it is Pending: {why}"
    return found | {key: f"not modelled: {why}" for key, why in unmodelled.items() if key not in files.stored_pending}


def of_input(files: ClusterFiles, settled: Cluster, *, only_files: bool) -> dict[str, str]:
    """Return the parts of the input that cannot be judged. `only_files` means that no option acts on nodes."""
    found = {kind: f"the snapshot lacks this kind ({why})" for kind, why in files.cluster.gaps.unread.items()}
    incomplete = sorted(ref for ref in files.applied if not settled.objects[ref.kind][ref.key]["spec"].get("template"))
    found |= files.unjudged | {"/".join(ref): "it has no pod template" for ref in incomplete}
    found |= files.doubts if only_files else {}
    return {subject: f"cannot be judged: {why}" for subject, why in found.items()}


def _worse(before: Workload | None, now: Workload) -> bool:
    before = before or Workload(0, 0, 0, 0)
    short = max(now.wanted - now.running, 0) > max(before.wanted - before.running, 0)
    return short or now.pending > before.pending or bool(now.why and not before.why)


def _in_a_workload(store: Store, pod: Pod) -> bool:
    return bool(pod.template.owner) and store.owners.of_pod(pod.template).ref.kind in CONTROLLERS
