"""The node-lifecycle controller: it taints the nodes that stop answering, and marks their pods as not Ready."""

from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cached_property

from msgspec.structs import replace

from labctl.cluster.api.store import Store
from labctl.cluster.obstacles import UNREACHABLE, is_unreachable
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.types import ZONE, Taint

NOT_READY = "node.kubernetes.io/not-ready"
EXCLUDED = "node.kubernetes.io/exclude-disruption"  # a node with this label does not count for its zone's health
# The defaults of kube-controller-manager. The intervals are the seconds between two nodes of one zone.
UNHEALTHY_ZONE_THRESHOLD, LARGE_ZONE = 0.55, 50
INTERVAL, SLOW_INTERVAL = 10, 100
_ZONE_LABELS = (
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
)

Zone = tuple[str, ...]  # a region and a zone


class NodeLifecycleController:
    """Gives an unreachable node the NoSchedule taint at once, and the NoExecute taint as its zone's health allows."""

    def __init__(self, store: Store) -> None:
        self._store, self._cluster = store, store.cluster

    def lose_contact(self, names: Collection[str]) -> None:
        """Begin an outage of these nodes."""
        if not names:
            return
        nodes = self._cluster.nodes
        for name in names:
            self._taint(name, Taint(UNREACHABLE, "NoSchedule"))
        sizes, down = self._health
        if 0 < down.total() == sizes.total():
            return  # the controller takes this for a fault of its own network, and evicts nothing
        queues: dict[Zone, list[str]] = defaultdict(list)
        for name in names:
            queues[_zone_of(nodes[name])].append(name)
        for zone, queue in queues.items():
            if interval := _interval(sizes[zone], down[zone]):
                self._store.random.shuffle(queue)
                for place, name in enumerate(queue):
                    self._store.clock.after(place * interval, self._start_evictions, name)

    @cached_property
    def _health(self) -> tuple[Counter[Zone], Counter[Zone]]:
        """By zone, how many nodes there are and how many of them are down. The counts follow every change."""
        sizes, down = Counter[Zone](), Counter[Zone]()

        def changed(old: Node | None, new: Node | None) -> None:
            for node, sign in ((old, -1), (new, 1)):
                if node and EXCLUDED not in node.labels:
                    sizes[_zone_of(node)] += sign
                    down[_zone_of(node)] += sign * _is_down(node)

        for node in self._cluster.nodes.values():
            changed(None, node)
        self._cluster.on_node.append(changed)
        return sizes, down

    def _start_evictions(self, name: str) -> None:
        self._taint(name, Taint(UNREACHABLE, "NoExecute"))

    def _taint(self, name: str, taint: Taint) -> None:
        """Add a taint, in place of any not-ready or unreachable taint with the same effect."""
        node = self._cluster.nodes[name]
        kept = (each for each in node.taints if each.effect != taint.effect or each.key not in (UNREACHABLE, NOT_READY))
        self._store.set_node(node, replace(node, taints=(*kept, taint)))

    def mark_pods_unready(self, old: Node | None, new: Node | None) -> None:
        """Mark a node's pods as not Ready if this change makes it unreachable."""
        if old and new and is_unreachable(new) and not is_unreachable(old):
            for pod in self._store.pods_on(new.name):
                self._cluster.set_pod(pod, replace(pod, ready=False))


def _zone_of(node: Node) -> Zone:
    return tuple(node.labels.get(old, node.labels.get(new, "")) for old, new in _ZONE_LABELS)


def _is_down(node: Node) -> bool:
    return any(taint.key in (UNREACHABLE, NOT_READY) for taint in node.taints)


def _interval(size: int, down: int) -> int | None:
    """Return the seconds between evictions from two nodes of a zone, or None if there are no evictions.

    They slow down or stop while most of the zone is down, but not if all of it is.
    """
    if 2 < down < size and down / size >= UNHEALTHY_ZONE_THRESHOLD:
        return SLOW_INTERVAL if size > LARGE_ZONE else None
    return INTERVAL
