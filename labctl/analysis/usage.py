"""What the pods have requested, against what the nodes have: by node, by zone and by pool."""

from collections import Counter, defaultdict
from collections.abc import Iterable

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
    shares = {
        name: NodeShare(
            1,
            requested[name],
            {each: amount for each, amount in node.allocatable.items() if amount and (each in asked or "/" in each)},
            node.labels.get(ZONE, NO_ZONE),
            pool_of(node),
            node.unschedulable,
        )
        for name, node in sorted(cluster.nodes.items())
    }
    zones, pools = defaultdict(list), defaultdict(list)
    for share in shares.values():
        zones[share.zone].append(share)
        pools[share.pool].append(share)
    by_zone, by_pool = ({name: _sum(groups[name]) for name in sorted(groups)} for groups in (zones, pools))
    return Usage(_sum(by_zone.values()), by_zone, by_pool, shares)


def pool_of(node: Node) -> str:
    """By the label that the common installers give. Failing that, by the node's role, or else by its size."""
    for label in POOL_LABELS:
        if pool := node.labels.get(label):
            return pool
    if roles := sorted(label.removeprefix(ROLE) for label in node.labels if label.startswith(ROLE)):
        return ",".join(roles)
    room = node.allocatable
    return f"{written('cpu', room.get('cpu', 0))} CPU, {round(room.get('memory', 0) / 2**30)}Gi"


def _sum(shares: Iterable[Share]) -> Share:
    nodes, requested, allocatable = 0, Counter[str](), Counter[str]()
    for share in shares:
        nodes += share.nodes
        requested.update(share.requested)
        allocatable.update(share.allocatable)
    return Share(nodes, dict(requested), dict(allocatable))
