"""How each workload stands: what it wants, what it has, and why it is stuck."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from labctl.cluster.api.owners import Owned, controller_of
from labctl.cluster.api.store import Store
from labctl.cluster.controllers import base, daemon_set, deployment
from labctl.cluster.controllers.stateful_set import ordinal_of
from labctl.kube.objects.controllers import CONTROLLERS, REVISION_LABEL, Controller
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import Ref
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import PodSpec


class Workload(Struct, frozen=True):
    wanted: int
    running: int  # its pods that have a node
    updated: int  # those of them that have its present template
    pending: int
    why: str | None = None  # set where a rollout, a drain or a creation is stuck


def all_refs(store: Store) -> Iterator[Ref]:
    """Each controller that has no owner, and those of an owner that is not modelled, such as a CronJob, with pods."""
    for kind in CONTROLLERS:
        for key, obj in store.cluster.objects[kind].items():
            ref = Ref(kind, key)
            matters = not controller_of(obj) or store.owners.pods_of(ref).active or ref in store.failures
            if matters and obj["spec"].get("template") and store.owners.top(ref) == ref:
                yield ref


def groups(store: Store, ref: Ref) -> list[Owned]:
    """A workload's pods, by their controller."""
    refs = (
        [each for each in store.owners.dependants(ref) if each.kind == "ReplicaSet"] if ref.kind == "Deployment" else []
    )
    return [store.owners.pods_of(each) for each in (ref, *refs)]


def status(store: Store, ref: Ref, reasons: Mapping[str, str]) -> Workload:
    """`reasons` says why a pod is Pending, or why it cannot be evicted."""
    obj, typed = store.cluster.objects[ref.kind][ref.key], store.cluster.get(*ref, Controller)
    assert typed
    owned = groups(store, ref)
    pods = [pod for each in owned for pod in each.active.values()]
    running = [pod for pod in pods if pod.node]
    wanted, updated = typed.wanted(), running
    if store.cluster.inferred[ref].assumed and ref.kind == "DaemonSet":
        wanted = len(pods)
    elif ref.kind == "Deployment":
        new = deployment.newest(obj, deployment.replica_sets(store, ref.key))
        updated = [pod for pod in new.pods.active.values() if pod.node] if new else []
    elif ref.kind in ("StatefulSet", "DaemonSet"):
        revision = base.revision_of(obj["spec"]["template"])
        updated = [pod for pod in running if pod.template.labels.get(REVISION_LABEL, "") == revision]
        if ref.kind == "DaemonSet":
            spec = convert(daemon_set.daemon_spec(obj["spec"]["template"]["spec"]), PodSpec)
            wanted = sum(daemon_set.suits(spec, node) for node in store.cluster.nodes.values())
    behind = len(running) < wanted or _due_for_update(typed, running, updated)
    in_doubt = behind or len(running) < len(pods) or store.failures or reasons or ref.kind == "Job"
    why = _why(store, typed, owned, pods, reasons, behind=behind) if in_doubt else None
    return Workload(wanted, len(running), len(updated), len(pods) - len(running), why)


def _due_for_update(typed: Controller, running: list[Pod], updated: list[Pod]) -> bool:
    """A pause, OnDelete and a partition hold pods back on purpose."""
    spec = typed.spec
    if len(running) == len(updated) or spec.paused or spec.update_strategy.type == "OnDelete":
        return False
    lowest, done = spec.ordinals.start + spec.update_strategy.rolling_update.partition, {pod.key for pod in updated}
    return typed.kind != "StatefulSet" or any(pod.key not in done and ordinal_of(pod.key) >= lowest for pod in running)


def _why(
    store: Store, typed: Controller, owned: list[Owned], pods: list[Pod], reasons: Mapping[str, str], *, behind: bool
) -> str | None:
    if failure := next((store.failures[each.ref] for each in owned if each.ref in store.failures), None):
        return str(failure)
    if pod := next((pod for pod in pods if not pod.node), None):
        return f"{_name(pod)} is Pending" + (f": {reasons[pod.key]}" if pod.key in reasons else "")
    if pod := next((pod for pod in pods if pod.key in reasons), None):
        return f"{_name(pod)} cannot be evicted from {pod.node}: {reasons[pod.key]}"
    if failed := next(
        (each for each in typed.status.conditions if (each.type, each.status) == ("Failed", "True")), None
    ):
        return f"the Job has failed: {failed.reason}" if typed.kind == "Job" else None
    if not behind:
        return None
    if pod := next((pod for pod in pods if not pod.ready), None):
        return f"it waits for {_name(pod)}, which is not Ready"
    if pod := next((pod for each in owned for pod in each.terminating.values()), None):
        return f"it waits for {_name(pod)} to end on {pod.node}"
    return "it is paused" if typed.spec.paused else "its controller can go no further"


def _name(pod: Pod) -> str:
    return pod.key.partition("/")[2]
