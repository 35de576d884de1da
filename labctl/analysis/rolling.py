"""`simulate --drain --rolling`: drains nodes one at a time, and uncordons each before the next, as in an upgrade."""

from collections.abc import Sequence

from msgspec import Struct

from labctl.cluster.drain import is_workload
from labctl.cluster.engine import Engine
from labctl.cluster.undo_log import UndoLog


class RollingDrain(Struct, frozen=True, rename="camel"):
    """How far a rolling drain got."""

    drained: list[str]  # the nodes that were drained and uncordoned, in order
    stopped_at: str | None  # the node that cannot be drained. It stays cordoned
    not_reached: list[str]
    waiting: dict[str, list[str]]  # by drained node, the workloads that had a Pending pod until it was uncordoned


def drain_in_turn(engine: Engine, nodes: Sequence[str]) -> RollingDrain:
    """Drain each node, let the cluster settle, uncordon the node, and let it settle again.

    This stops at the first node that still has a pod which the drain should remove.
    """
    store, pods = engine.store, engine.cluster.pods
    waiting: dict[str, list[str]] = {}
    changes = UndoLog(engine.cluster)
    for place, name in enumerate(nodes):
        changes.forget()
        engine.drain.add(name)
        engine.run()
        if any(map(is_workload, store.pods_on(name))):
            return RollingDrain(list(nodes[:place]), name, list(nodes[place + 1 :]), waiting)
        pending = [key for key in changes.pods if key in pods and not pods[key].node]
        engine.drain.uncordon(name)
        engine.run()
        placed = (pods[key].template for key in pending if key in pods and pods[key].node)
        if workloads := {store.owners.top(store.owners.of_pod(each).ref) for each in placed if each.owner}:
            waiting[name] = sorted(map("/".join, workloads))
    return RollingDrain(list(nodes), None, [], waiting)
