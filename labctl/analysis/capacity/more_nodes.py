"""`capacity --nodes-like`: finds how many more copies of a node the pending pods need."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from labctl.analysis.capacity.other_schedulers import foreign
from labctl.analysis.names import find_node
from labctl.analysis.run import Run
from labctl.analysis.to_objects import daemons_of, node_like
from labctl.cluster.drain import is_workload
from labctl.cluster.files.read import ClusterFiles
from labctl.common.errors import NotModelled
from labctl.common.progress import Progress
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.nodes import node_from


class MoreNodes(Struct, frozen=True, rename="camel"):
    """The smallest number of copies of the node `like` that places every pod that such nodes can help."""

    kube_version: str
    like: str
    nodes: int | None  # None if pods are Pending, and new nodes would place none of them
    pending_before: int
    still_pending: dict[str, str]  # the scheduler's message for each pod that stays Pending
    not_modelled: dict[str, str]
    not_created: dict[str, str]  # why the API server refuses each workload's pods; those pods are not counted
    # Kinds that the snapshot could not list and that could change the answer, with the reason.
    unread: dict[str, str] = {}


class _Trial(NamedTuple):
    """The outcome of adding a certain number of nodes."""

    pending: dict[str, str]
    running: int
    spare: bool  # whether a new node got no workload pod, which means that more nodes would not help

    def as_good_as(self, other: "_Trial") -> bool:
        return not self.pending or (len(self.pending) <= len(other.pending) and self.running >= other.running)


def more_nodes(files: ClusterFiles, config: Config, model: str, seed: int, progress: Progress) -> MoreNodes:
    """Find how many copies of the node named `model` are needed.

    The number is doubled until more nodes would not help, and then narrowed by binary search.
    """
    model = find_node(files.cluster, model)
    run = Run(files, config, seed).to_rest()
    trials, unmodelled = {0: _outcome(run, set())}, run.not_modelled()
    if unmodelled and not trials[0].pending:
        raise NotModelled(": ".join(next(iter(unmodelled.items()))))
    too_few, enough = -1, 0
    with progress.waiting("the nodes to be counted"):
        while trials[enough].pending and not trials[enough].spare:
            enough = 2 * enough or 1
            trials[enough] = _with_nodes(run.cluster, config, model, enough, seed)
        best = trials[enough]
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if middle not in trials:
                trials[middle] = _with_nodes(run.cluster, config, model, middle, seed)
            too_few, enough = (too_few, middle) if trials[middle].as_good_as(best) else (middle, enough)
    left = trials[enough].pending
    nodes = None if left and not enough else enough
    unmodelled |= foreign(run.cluster.pods.values(), config)
    refused = {name: str(error) for name, error in run.failures().items() if name not in unmodelled}
    return MoreNodes(run.cluster.release.version, model, nodes, len(trials[0].pending), left, unmodelled, refused)


def _with_nodes(settled: Cluster, config: Config, model: str, count: int, seed: int) -> _Trial:
    """Add `count` copies of a node, and return the outcome.

    The nodes join cordoned, so that their DaemonSet pods arrive first, as on a real node that is not yet Ready.
    """
    cluster, names = settled.copy(), set()
    # The DaemonSet controller creates copies of the pending ones.
    daemons = [pod for pod in daemons_of(settled, model) if pod.node]
    for number in range(1, count + 1):
        obj, *others = node_like(cluster, model, number)
        node = node_from(obj)
        names.add(node.name)
        cluster.nodes[node.name] = replace(node, unschedulable=True)
        cluster.pods |= {(key := f"{pod.key}-new-{number}"): replace(pod, key=key, node=node.name) for pod in daemons}
        for other in others:
            cluster.put(other)
    run = Run(ClusterFiles(cluster), config, seed).to_rest()
    for node in [node for name, node in run.cluster.nodes.items() if name in names]:
        run.engine.store.set_node(node, replace(node, unschedulable=False))
    run.schedule()
    return _outcome(run, names)


def _outcome(run: Run, new: set[str]) -> _Trial:
    """Summarise a run.

    Pending DaemonSet pods and pods that were never attempted are left out: no new node helps them.
    """
    pods = [pod for pod in run.cluster.pods.values() if is_workload(pod)]
    attempts = filter(None, (run.attempts.get(pod.key) for pod in pods if not pod.node))
    pending = {each.pod: each.message or "" for each in attempts if not each.not_modelled}
    return _Trial(pending, sum(bool(pod.node) for pod in pods), bool(new - {pod.node for pod in pods}))
