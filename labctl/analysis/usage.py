"""Adds up pods' resource requests and nodes' allocatable resources, by node, by zone and by node pool."""

from collections import Counter, defaultdict
from functools import lru_cache
from operator import itemgetter

from msgspec import Struct

from labctl.kube.cluster import Cluster
from labctl.kube.objects.claims import CLAIM, SLICE, allocated_devices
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
_IDLE = {"cpu": 0, "memory": 0, "pods": 0}


class Share(Struct, frozen=True, gc=False):
    """The requested and allocatable resources of one node or a group of nodes.

    CPU is in millicores, and all other resources are in whole units. `pods` counts as a resource.
    """

    nodes: int
    requested: Totals
    allocatable: Totals


class NodeShare(Share, frozen=True, gc=False):
    """The requested and allocatable resources of one node, with its zone and pool."""

    zone: str
    pool: str
    cordoned: bool


class Usage(Struct, frozen=True):
    """The requested and allocatable resources of a cluster: in total, and by zone, pool and node."""

    total: Share
    zones: dict[str, Share]
    pools: dict[str, Share]
    nodes: dict[str, NodeShare]


def usage(cluster: Cluster) -> Usage:
    """Return the cluster's resource usage. A terminating pod still counts, as it does for the scheduler."""
    requested = _requested(cluster)
    asked = {resource for total in requested.values() for resource, amount in total.items() if amount} | _IDLE.keys()
    idle, devices = _IDLE.copy(), _devices(cluster)
    shown: dict[int, Totals] = {}  # by the id of a node's allocatable dict, which nodes of the same size share
    shares: dict[str, NodeShare] = {}
    by_place: dict[tuple[str, str], list[Share]] = defaultdict(list)
    for name, node in sorted(cluster.nodes.items(), key=itemgetter(0)):
        if (allocatable := shown.get(id(node.allocatable))) is None:
            allocatable = {
                each: size for each, size in node.allocatable.items() if size and (each in asked or "/" in each)
            }
            shown[id(node.allocatable)] = allocatable
        in_use = requested.get(name, idle)
        if name in devices:
            in_use, allocatable = in_use | devices[name].requested, allocatable | devices[name].allocatable
        zone, pool = place = node.labels.get(ZONE, NO_ZONE), pool_of(node)
        shares[name] = share = NodeShare(1, in_use, allocatable, zone, pool, node.unschedulable)
        by_place[place].append(share)
    zones, pools = defaultdict(list), defaultdict(list)
    for (zone, pool), group in by_place.items():
        zones[zone].append(together := _sum(group))
        pools[pool].append(together)
    by_zone, by_pool = ({name: _sum(groups[name]) for name in sorted(groups)} for groups in (zones, pools))
    return Usage(_sum(list(by_zone.values())), by_zone, by_pool, shares)


def _requested(cluster: Cluster) -> dict[str, Totals]:
    """Return the sum of the pods' requests on each node that has a pod."""
    requested: dict[str, Totals] = {}
    for pod in cluster.pods.values():
        if (total := requested.get(pod.node)) is None:
            if pod.node not in cluster.nodes:
                continue
            total = requested[pod.node] = _IDLE.copy()
        total["pods"] += 1
        for resource, amount in pod.template.demand.requests.items():
            total[resource] = total.get(resource, 0) + amount
    return requested


def _devices(cluster: Cluster) -> dict[str, Share]:
    """Count each node's own devices, and those that claims hold or share, as the resource `DRIVER/devices`."""
    results = (each for claim in cluster.objects[CLAIM].values() for each in allocated_devices(claim))
    held = {(each["driver"], each["pool"], each["device"]) for each in results if not each.get("adminAccess")}
    specs = [spec for obj in cluster.objects[SLICE].values() if (spec := obj.get("spec") or {}).get("nodeName")]
    specs.sort(key=lambda spec: -(spec["pool"].get("generation") or 0))
    newest: dict[tuple[str, str], object] = {}
    found: dict[str, Share] = defaultdict(lambda: Share(1, Counter(), Counter()))
    for spec in specs:
        pool, generation = (spec["driver"], spec["pool"]["name"]), spec["pool"].get("generation")
        if newest.setdefault(pool, generation) == generation and spec.get("devices"):
            share, resource = found[spec["nodeName"]], f"{spec['driver']}/devices"
            share.allocatable[resource] += len(spec["devices"])
            share.requested[resource] += sum([(*pool, each["name"]) in held for each in spec["devices"]])
    return found


def pool_of(node: Node) -> str:
    """Return the name of the node's pool, from a well-known label, or else its role, or else its size."""
    named, roles = _pool_labels(tuple(node.labels))
    for label in named:
        if pool := node.labels[label]:
            return pool
    return roles or _size(node.allocatable.get("cpu", 0), node.allocatable.get("memory", 0))


@lru_cache(maxsize=256)
def _pool_labels(keys: tuple[str, ...]) -> tuple[list[str], str]:
    roles = sorted(key.removeprefix(ROLE) for key in keys if key.startswith(ROLE))
    return [label for label in POOL_LABELS if label in keys], ",".join(roles)


@lru_cache(maxsize=4096)
def _size(cpu: int, memory: int) -> str:
    return f"{written('cpu', cpu)} CPU, {round(memory / 2**30)}Gi"


def _sum(shares: list[Share]) -> Share:
    if len(shares) == 1:
        return Share(shares[0].nodes, shares[0].requested, shares[0].allocatable)
    requested, allocatable = [share.requested for share in shares], [share.allocatable for share in shares]
    return Share(sum([share.nodes for share in shares]), _added(requested), _added(allocatable))


def _added(amounts: list[Totals]) -> Totals:
    """Sum the amounts by resource. Many nodes share the same dict object, so each dict is read once and multiplied."""
    total: Totals = {}
    times = Counter(map(id, amounts))
    for address, each in dict(zip(map(id, amounts), amounts, strict=True)).items():
        for resource, amount in each.items():
            total[resource] = total.get(resource, 0) + amount * times[address]
    return total
