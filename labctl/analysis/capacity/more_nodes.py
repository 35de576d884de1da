"""`capacity --nodes-like`: finds how many more copies of a node the pending pods need."""

import math
from itertools import takewhile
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
from labctl.kube.config import Config
from labctl.kube.objects.nodes import Node, node_from
from labctl.kube.objects.pods import Template
from labctl.scheduler.scheduler import Scheduler

ESTIMATE_ERROR = 0.01  # by how much the last estimate of the number of nodes is usually wrong
# These may refuse a pod on the first new node, and yet accept it once other pods are placed.
_READ_OTHER_NODES = {"InterPodAffinity", "PodTopologySpread"}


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
    """Find how many copies of the node named `model` are needed."""
    model = find_node(files.cluster, model)
    run = Run(files, config, seed).settle()
    before, unmodelled = _outcome(run, set()), run.not_modelled()
    if unmodelled and not before.pending:
        raise NotModelled(": ".join(next(iter(unmodelled.items()))))
    with progress.waiting("the nodes to be counted"):
        enough, after = _Search(run, model, before).fewest() if before.pending else (0, before)
    nodes = None if after.pending and not enough else enough
    unmodelled |= foreign(run.cluster.pods.values(), config)
    refused = {name: str(error) for name, error in run.failures().items() if name not in unmodelled}
    return MoreNodes(run.cluster.release.version, model, nodes, len(before.pending), after.pending, unmodelled, refused)


class _Search:
    """Tries numbers of new nodes. Each trial is a whole simulation, so estimates keep the trials few."""

    def __init__(self, settled: Run, model: str, before: _Trial) -> None:
        self._settled, self._model, self._trials = settled, model, {0: before}
        run, [node] = self._joined(1)
        cluster = run.cluster
        scheduler = Scheduler(cluster, settled.config, cluster.release)
        pending = {key: cluster.pods[key] for key in before.pending if key in cluster.pods}
        one_of_each = {pod.template: pod for pod in pending.values()}
        refused = {each for each, pod in one_of_each.items() if scheduler.refusing(pod, node) - _READ_OTHER_NODES}
        self._beyond_help = {key for key, pod in pending.items() if pod.template in refused}
        # The share of a node that each of the other Pending pods takes, in the order of their attempts.
        sizes = {each: _share(each, cluster.nodes[node]) for each in one_of_each.keys() - refused}
        helped = (key for key in settled.attempts if key in pending and key not in self._beyond_help)
        self._shares = {key: sizes[pending[key].template] for key in helped}

    def fewest(self) -> tuple[int, _Trial]:
        """Return the smallest number of nodes that does as well as any number, with its outcome."""
        trials = self._trials
        best = trials[self._plenty()]
        enough = min(count for count, trial in trials.items() if trial.as_good_as(best))
        too_few = max((count for count in trials if count < enough), default=-1)
        step = math.ceil(enough * ESTIMATE_ERROR)
        while enough - too_few > 1:
            count, step = max(enough - step, (too_few + enough) // 2), 4 * step
            too_few, enough = (too_few, count) if self._try(count).as_good_as(best) else (count, enough)
        return enough, trials[enough]

    def _plenty(self) -> int:
        """Return a number of nodes beyond which more would not help."""
        count, growth = 1, ESTIMATE_ERROR / 4
        while not ((trial := self._try(count)).spare or trial.pending.keys() <= self._beyond_help):
            count, growth = math.ceil(count * max(self._shortfall(count, trial), 1 + growth)), min(2 * growth, 1)
        return count

    def _shortfall(self, count: int, trial: _Trial) -> float:
        """Estimate how many times as many nodes are needed, from how far the queue got before a pod was refused."""
        placed = sum(self._shares[key] for key in takewhile(lambda key: key not in trial.pending, self._shares))
        total = sum(self._shares.values())
        most = max(total / count, 2)  # an early refusal may have nothing to do with capacity
        return min(total / placed, most) if 0 < placed < total else most

    def _try(self, count: int) -> _Trial:
        run, names = self._joined(count)
        run.schedule()
        self._trials[count] = _outcome(run, names)
        return self._trials[count]

    def _joined(self, count: int) -> tuple[Run, set[str]]:
        """Return a run in which `count` new nodes have only their DaemonSet and static pods, and the nodes' names.

        The nodes join cordoned, so that those pods arrive first, as on a real node that is not yet Ready.
        """
        settled, config, seed = self._settled.cluster, self._settled.config, self._settled.seed
        cluster, names = settled.copy(), set()
        # The DaemonSet controller creates copies of the pending ones.
        daemons = [pod for pod in daemons_of(settled, self._model) if pod.node]
        for number in range(1, count + 1):
            obj, *others = node_like(cluster, self._model, number)
            node = node_from(obj)
            names.add(node.name)
            cluster.nodes[node.name] = replace(node, unschedulable=True)
            for pod in daemons:
                key = f"{pod.key}-new-{number}"
                cluster.pods[key] = replace(pod, key=key, node=node.name)
            for other in others:
                cluster.put(other)
        run = Run(ClusterFiles(cluster), config, seed)
        run.engine.start()
        run.engine.kubelet.start()
        run.schedule(leaving_out=self._trials[0].pending)
        for node in [node for name, node in run.cluster.nodes.items() if name in names]:
            run.engine.store.set_node(node, replace(node, unschedulable=False))
        return run, names


def _share(pod: Template, node: Node) -> float:
    """Return the largest share that the pod takes of any of the node's resources."""
    requests = {"pods": 1} | pod.demand.requests
    return max((requests.get(name, 0) / size for name, size in node.allocatable.items() if size), default=1)


def _outcome(run: Run, new: set[str]) -> _Trial:
    """Summarise a run.

    Pending DaemonSet pods and pods that were never attempted are left out: no new node helps them.
    """
    pods = [pod for pod in run.cluster.pods.values() if is_workload(pod)]
    attempts = filter(None, (run.attempts.get(pod.key) for pod in pods if not pod.node))
    pending = {each.pod: each.message or "" for each in attempts if not each.not_modelled}
    return _Trial(pending, sum(bool(pod.node) for pod in pods), bool(new - {pod.node for pod in pods}))
