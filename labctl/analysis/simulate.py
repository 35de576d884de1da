"""Where a cluster's pending pods would go, and where its running pods would if they were placed again."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import ZONE
from labctl.progress import Progress
from labctl.scheduler.scheduler import Scheduler

TIED_TO_A_NODE = ("DaemonSet", "Node")  # a Node owns the mirrors of its static pods


class Outcome(Struct, frozen=True, gc=False):
    node: str | None
    message: str | None


class Eviction(Struct, frozen=True):
    node: str
    by: str


class Simulation(NamedTuple):
    pods: dict[str, Outcome]  # those that were pending, in queue order
    evicted: dict[str, Eviction]

    def by_node(self) -> Counter[str]:
        return Counter(outcome.node for outcome in self.pods.values() if outcome.node)


def simulate(cluster: Cluster, config: Config, seed: int, advance: Callable[[int], None] | None = None) -> Simulation:
    scheduler = Scheduler(cluster, config, cluster.release, seed=seed)
    held = {key: Outcome(None, why) for key, why in scheduler.held().items()}
    pods, evicted = {}, {}
    for attempt in scheduler.run(advance):
        pods[attempt.pod] = Outcome(attempt.node, attempt.message)
        for victim in attempt.victims:
            evicted[victim] = Eviction(attempt.nominated or "", attempt.pod)
            if victim in pods:
                pods[victim] = Outcome(None, f"Preempted by {attempt.pod} on node {attempt.nominated}")
    return Simulation(pods | held, evicted)


def count_pending(cluster: Cluster) -> int:
    return sum(not pod.node for pod in cluster.pods.values())


def by_zone(cluster: Cluster, by_node: Mapping[str, int]) -> dict[str, int]:
    """Empty if no node has a zone."""
    zones = dict.fromkeys(sorted({zone_of(cluster, name) for name in cluster.nodes}), 0)
    for name, count in by_node.items():
        zones[zone_of(cluster, name)] += count
    return zones if any(ZONE in node.labels for node in cluster.nodes.values()) else {}


def zone_of(cluster: Cluster, node: str) -> str:
    return cluster.nodes[node].labels.get(ZONE, "(none)")


def is_workload(pod: Pod) -> bool:
    return not (pod.template.owner and pod.template.owner.kind in TIED_TO_A_NODE)


def lifted(cluster: Cluster, keys: Iterable[str]) -> Cluster:
    """A copy in which these pods are pending."""
    other = cluster.copy()
    for pod in map(cluster.pods.__getitem__, keys):
        other.pods[pod.key] = Pod(pod.key, pod.template, annotations=pod.annotations)
    return other


def emptied(cluster: Cluster, configs: Sequence[Config], progress: Progress) -> Cluster:
    """A copy in which every running pod that all of these configs could place again is pending."""
    running = [key for key, pod in cluster.pods.items() if pod.node in cluster.nodes and is_workload(pod)]
    trial = lifted(cluster, running)
    staying: dict[str, str] = {}
    for config in configs:
        scheduler = Scheduler(trial, config, cluster.release)
        staying |= scheduler.held() | {key: f"not modelled: {why}" for key, why in scheduler.unmodelled().items()}
    moving = [key for key in running if key not in staying]
    unmodelled = [key for key in running if staying.get(key, "").startswith("not modelled")]
    if not moving and unmodelled:
        return lifted(cluster, unmodelled)  # scheduling them gives the refusal
    progress.note(f"Running pods to place again from scratch: {len(moving):,}. DaemonSet and static pods stay.")
    for why, count in Counter(staying[key] for key in running if key in staying).most_common(5):
        progress.note(f"{count:,} more left in place: {why}")
    return lifted(cluster, moving)
