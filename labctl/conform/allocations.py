"""Compares the devices that the simulator chooses for a pod with those that the real scheduler chose."""

from labctl.kube.cluster import Cluster
from labctl.kube.objects.claims import CLAIM, SLICE
from labctl.kube.objects.kinds import Object, amended
from labctl.scheduler.devices.pod_claims import tracker_of
from labctl.scheduler.scheduler import Scheduler


def depends_on_order(cluster: Cluster, node: str) -> bool:
    """Whether a driver has several slices for the node, which the real scheduler may then search in any order."""
    specs = (obj["spec"] for obj in cluster.objects[SLICE].values())
    pools = [(spec["driver"], spec["pool"]["generation"]) for spec in specs if spec.get("nodeName") == node]
    return not cluster.release.searches_pools_in_order and len(set(pools)) < len(pools)


def chosen_by(scheduler: Scheduler, pod: str, node: str) -> dict[str, Object]:
    """Place a pending pod on a node, and return the new allocation of each of its claims."""
    scheduler.place(pod, node)
    tracker = tracker_of(scheduler.cluster, scheduler.profiles.shared)
    return {key: each.as_json for key, each in tracker.assumed.items() if pod in each.pods}


def comparable(allocations: dict[str, Object], *, any_order: bool) -> dict[str, object]:
    """Reduce allocations to their devices and nodes or, with `any_order`, to the requests that got devices."""
    found: dict[str, object] = {}
    for key, allocation in allocations.items():
        results = allocation["devices"].get("results", ())
        if any_order:
            found[key] = sorted({each["request"].partition("/")[0] for each in results})
        else:
            fields = "request", "driver", "pool", "device", "adminAccess"
            found[key] = [[each.get(name) for name in fields] for each in results], allocation.get("nodeSelector")
    return found


def allocate(cluster: Cluster, allocations: dict[str, Object], pod: Object) -> None:
    """Give claims the allocations that the real scheduler made for a pod."""
    consumer = {"resource": "pods", "name": pod["metadata"]["name"]}
    for key, allocation in allocations.items():
        cluster.put(amended(cluster.objects[CLAIM][key], status={"allocation": allocation, "reservedFor": [consumer]}))
