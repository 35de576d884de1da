"""`simulate --drain --rolling`: drains nodes one at a time, and uncordons each before the next, as in an upgrade."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from labctl.cluster import workload_status
from labctl.cluster.api.store import Store
from labctl.cluster.drain import is_workload
from labctl.cluster.engine import Engine
from labctl.cluster.undo_log import UndoLog
from labctl.kube.objects.kinds import Ref
from labctl.kube.objects.pods import Pod

UPGRADE_SECONDS = 60  # how long a drained node stays cordoned. Every Pending pod's back-off ends meanwhile


class RollingDrain(Struct, frozen=True, rename="camel"):
    """How far a rolling drain got."""

    drained: list[str]  # the nodes that were drained and uncordoned, in order
    stopped_at: str | None  # the node that cannot be drained. It stays cordoned
    not_reached: list[str]
    waiting: dict[str, list[str]]  # by drained node, the workloads that had a Pending pod until it was uncordoned
    down: dict[str, list[str]] = {}  # likewise, those of them that had no running pod


def drain_in_turn(engine: Engine, nodes: Sequence[str]) -> RollingDrain:
    """Drain each node, let the cluster settle, uncordon the node, and let it settle again.

    This stops at the first node that still has a pod which the drain should remove.
    """
    store, pods = engine.store, engine.cluster.pods
    waiting: dict[str, list[str]] = {}
    down: dict[str, list[str]] = {}
    changes = UndoLog(engine.cluster)
    for place, name in enumerate(nodes):
        changes.forget()
        engine.drain.add(name)
        engine.run()
        if any(map(is_workload, store.pods_on(name))):
            return RollingDrain(list(nodes[:place]), name, list(nodes[place + 1 :]), waiting, down)
        engine.run(until=engine.clock.now + UPGRADE_SECONDS)
        short = _workloads(store, (pods[key] for key in changes.pods if key in pods and not pods[key].node))
        without_pods = {ref for ref in short if _is_down(store, ref)}
        changes.forget()
        engine.drain.uncordon(name)
        engine.run()
        # The node may go to a pod that was Pending before the drain, and not to the evicted pod's replacement.
        was_pending = (key for key, old in changes.pods.items() if old and not old.node and key in pods)
        if workloads := _workloads(store, (pods[key] for key in was_pending if pods[key].node)):
            waiting[name] = sorted(map("/".join, workloads))
        if recovered := workloads & without_pods:
            down[name] = sorted(map("/".join, recovered))
    return RollingDrain(list(nodes), None, [], waiting, down)


def _workloads(store: Store, pods: Iterable[Pod]) -> set[Ref]:
    return {store.owners.top(store.owners.of_pod(pod.template).ref) for pod in pods if pod.template.owner}


def _is_down(store: Store, ref: Ref) -> bool:
    """Whether a workload has no running pod. A Job that waits is only late."""
    pods = (pod for each in workload_status.groups(store, ref) for pod in each.active.values())
    return ref.kind != "Job" and not any(pod.node and not store.obstacles.of(pod) for pod in pods)
