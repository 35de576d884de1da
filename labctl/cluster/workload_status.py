"""The status of each workload: how many pods it wants and has, and why it is stuck."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from labctl.cluster.api.owners import Owned, controller_of
from labctl.cluster.api.store import Store
from labctl.cluster.controllers import base, daemon_set, deployment
from labctl.cluster.controllers.stateful_set import ordinal_of
from labctl.cluster.obstacles import is_unreachable
from labctl.kube.objects.controllers import CONTROLLERS, REVISION_LABEL, Controller
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import Ref
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import PodSpec


class Workload(Struct, frozen=True):
    """The pod counts of one workload, with the reason if it is stuck."""

    wanted: int
    running: int  # its pods that have a node, and are not stalled
    updated: int  # the running pods that have the workload's current template
    pending: int
    why: str | None = None  # set where a rollout, a drain or a creation is stuck
    stalled: int = 0  # its pods that have a node but cannot run there, as when the node is unreachable


def all_refs(store: Store) -> Iterator[Ref]:
    """Yield every top-level workload.

    A workload whose owner is not simulated, such as a CronJob's Job, is included only if it has pods or has failed to
    create one.
    """
    for kind in CONTROLLERS:
        for key, obj in store.cluster.objects[kind].items():
            ref = Ref(kind, key)
            matters = not controller_of(obj) or store.owners.pods_of(ref).active or ref in store.failures
            if matters and obj["spec"].get("template") and store.owners.top(ref) == ref:
                yield ref


def groups(store: Store, ref: Ref) -> list[Owned]:
    """Return a workload's pods, grouped by their direct controller, such as each of a Deployment's ReplicaSets."""
    refs = (
        [each for each in store.owners.dependants(ref) if each.kind == "ReplicaSet"] if ref.kind == "Deployment" else []
    )
    return [store.owners.pods_of(each) for each in (ref, *refs)]


def status(store: Store, ref: Ref, reasons: Mapping[str, str]) -> Workload:
    """Return a workload's status. `reasons` says, by pod key, why a pod is Pending or cannot be evicted."""
    obj, typed = store.cluster.objects[ref.kind][ref.key], store.cluster.get(*ref, Controller)
    assert typed
    owned = groups(store, ref)
    pods = [pod for each in owned for pod in each.active.values()]
    stalled = {pod.key: why for pod in pods if (pod.unstarted or not pod.ready) and (why := store.obstacles.of(pod))}
    if ref.kind == "DaemonSet":  # an unreachable node is not one that a DaemonSet wants a pod on
        pods = [pod for pod in pods if not (pod.key in stalled and is_unreachable(store.cluster.nodes[pod.node]))]
    running = [pod for pod in pods if pod.node and pod.key not in stalled]
    wanted, updated = typed.wanted(), running
    if store.cluster.inferred[ref].assumed and ref.kind == "DaemonSet":
        wanted = len(pods)
    elif ref.kind == "Deployment":
        new = deployment.newest(obj, deployment.replica_sets(store, ref.key))
        updated = [pod for pod in new.pods.active.values() if pod.node and pod.key not in stalled] if new else []
    elif ref.kind in ("StatefulSet", "DaemonSet"):
        revision = base.revision_of(obj["spec"]["template"])
        updated = [pod for pod in running if pod.template.labels.get(REVISION_LABEL, "") == revision]
        if ref.kind == "DaemonSet":
            spec = convert(daemon_set.daemon_spec(obj["spec"]["template"]["spec"]), PodSpec)
            wanted = sum(daemon_set.suits(spec, node) for node in store.cluster.nodes.values())
    behind = len(running) < wanted or _due_for_update(typed, running, updated)
    in_doubt = behind or len(running) < len(pods) or store.failures or reasons or ref.kind == "Job"
    why = _why(store, typed, owned, pods, reasons, behind=behind) if in_doubt else None
    return Workload(wanted, len(running), len(updated), sum(not pod.node for pod in pods), why, len(stalled))


def _due_for_update(typed: Controller, running: list[Pod], updated: list[Pod]) -> bool:
    """Whether any running pod should have been updated. A pause, OnDelete and a partition keep old pods on purpose."""
    spec = typed.spec
    if len(running) == len(updated) or spec.paused or spec.update_strategy.type == "OnDelete":
        return False
    lowest, done = spec.ordinals.start + spec.update_strategy.rolling_update.partition, {pod.key for pod in updated}
    return typed.kind != "StatefulSet" or any(pod.key not in done and ordinal_of(pod.key) >= lowest for pod in running)


def _why(
    store: Store, typed: Controller, owned: list[Owned], pods: list[Pod], reasons: Mapping[str, str], *, behind: bool
) -> str | None:
    """Return why a workload is stuck, or None. It is `behind` if it has too few running or updated pods."""
    if failure := next((store.failures[each.ref] for each in owned if each.ref in store.failures), None):
        return str(failure)
    if pod := next((pod for pod in pods if not pod.node), None):
        return f"{_name(pod)} is Pending" + (f": {reasons[pod.key]}" if pod.key in reasons else "")
    if pod := next((pod for pod in pods if store.obstacles.of(pod)), None):
        return f"{_name(pod)} cannot run on {pod.node}: {store.obstacles.of(pod)}"
    if pod := next((pod for pod in pods if pod.key in reasons), None):
        return f"{_name(pod)} cannot be evicted from {pod.node}: {reasons[pod.key]}"
    if failed := next(
        (each for each in typed.status.conditions if (each.type, each.status) == ("Failed", "True")), None
    ):
        return f"the Job has failed: {failed.reason}" if typed.kind == "Job" else None
    if not behind:
        return None
    if pod := next((pod for each in owned for pod in each.active.values() if not pod.ready), None):
        return f"it waits for {_name(pod)}, which is not Ready"
    if pod := next((pod for each in owned for pod in each.terminating.values()), None):
        return f"it waits for {_name(pod)} to end on {pod.node}"
    return "it is paused" if typed.spec.paused else "its controller can go no further"


def _name(pod: Pod) -> str:
    return pod.key.partition("/")[2]
