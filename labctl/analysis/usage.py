"""What the pods have requested, against what the nodes have: by node, by zone and by pool."""

from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache

from msgspec import Struct

from labctl.kube.cluster import Cluster
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.quantity import written
from labctl.kube.objects.resources import Totals
from labctl.kube.objects.types import ZONE

NO_ZONE = "(none)"
ROLE = "node-role.kubernetes.io/"
POOL_LABELS = (
    *("karpenter.sh/nodepool", "eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool"),
    *("kubernetes.azure.com/agentpool", "agentpool", "kops.k8s.io/instancegroup", "doks.digitalocean.com/node-pool"),
    *("nodepool", "node-pool", "pool", "node.kubernetes.io/instance-type"),
)


class Share(Struct, frozen=True, gc=False):
    """Of one node or several. CPU is in millicores, and all else in whole units. `pods` is a resource too."""

    nodes: int
    requested: Totals
    allocatable: Totals


class NodeShare(Share, frozen=True, gc=False):
    zone: str
    pool: str
    cordoned: bool


class Usage(Struct, frozen=True):
    total: Share
    zones: dict[str, Share]
    pools: dict[str, Share]
    nodes: dict[str, NodeShare]


def usage(cluster: Cluster) -> Usage:
    """A pod counts until it is gone, as it does for the scheduler."""
    requested: dict[str, Totals] = {name: {"cpu": 0, "memory": 0, "pods": 0} for name in cluster.nodes}
    for pod in cluster.pods.values():
        if (total := requested.get(pod.node)) is not None:
            total["pods"] += 1
            for resource, amount in pod.template.demand.requests.items():
                total[resource] = total.get(resource, 0) + amount
    asked = {resource for total in requested.values() for resource, amount in total.items() if amount}
    asked |= {"cpu", "memory", "pods"}
    shown: dict[int, Totals] = {}  # nodes of one size share their allocatable
    shares = {}
    for name in sorted(cluster.nodes):
        node = cluster.nodes[name]
        if (room := shown.get(id(node.allocatable))) is None:
            room = {each: size for each, size in node.allocatable.items() if size and (each in asked or "/" in each)}
            shown[id(node.allocatable)] = room
        zone = node.labels.get(ZONE, NO_ZONE)
        shares[name] = NodeShare(1, requested[name], room, zone, pool_of(node), node.unschedulable)
    alike, zones, pools = defaultdict(list), defaultdict(list), defaultdict(list)
    for share in shares.values():
        alike[share.zone, share.pool].append(share)
    for (zone, pool), group in alike.items():
        zones[zone].append(together := _sum(group))
        pools[pool].append(together)
    by_zone, by_pool = ({name: _sum(groups[name]) for name in sorted(groups)} for groups in (zones, pools))
    return Usage(_sum(by_zone.values()), by_zone, by_pool, shares)


def pool_of(node: Node) -> str:
    """By the label that the common installers give. Failing that, by the node's role, or else by its size."""
    named, roles = _pool_labels(tuple(node.labels))
    for label in named:
        if pool := node.labels[label]:
            return pool
    return roles or _size(node.allocatable.get("cpu", 0), node.allocatable.get("memory", 0))


@lru_cache(maxsize=256)
def _pool_labels(keys: tuple[str, ...]) -> tuple[list[str], str]:
    roles = sorted(key.removeprefix(ROLE) for key in keys if key.startswith(ROLE))
    return [label for label in POOL_LABELS if label in keys], ",".join(roles)


@lru_cache(maxsize=256)
def _size(cpu: int, memory: int) -> str:
    return f"{written('cpu', cpu)} CPU, {round(memory / 2**30)}Gi"


def _sum(shares: Collection[Share]) -> Share:
    requested, allocatable = [share.requested for share in shares], [share.allocatable for share in shares]
    return Share(sum([share.nodes for share in shares]), _added(requested), _added(allocatable))


def _added(amounts: list[Totals]) -> Totals:
    total: Totals = {}
    for each in amounts:
        for resource, amount in each.items():
            total[resource] = total.get(resource, 0) + amount
    return total
