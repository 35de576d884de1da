"""Which single node, zone or other group of nodes the cluster cannot lose."""

from collections import Counter, defaultdict
from itertools import islice

from msgspec import Struct

from labctl.analysis.capacity.other_schedulers import foreign
from labctl.analysis.run import Run
from labctl.cluster.drain import is_workload
from labctl.cluster.files.read import ClusterFiles
from labctl.cluster.undo_log import UndoLog
from labctl.common.errors import InputError, suggestion
from labctl.common.progress import Progress
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import HOSTNAME, ZONE
from labctl.scheduler.effects import Attempt, Effect
from labctl.scheduler.scheduler import Scheduler

SHORT_LABELS = {"zone": ZONE, "node": HOSTNAME, "hostname": HOSTNAME}
UNDO_ROUNDS = 3
MOST_NAMED = 10  # in each loss, of the pods that may be anywhere


class Loss(Struct, frozen=True, rename="camel"):
    nodes: int
    survives: bool | None  # None if all that is modelled does, but something is not
    pending: int  # beside those that were Pending before
    message: str | None  # for one of them
    short: dict[str, int]  # by workload, how many fewer pods run
    gone: list[str]  # the pods that have no controller to replace them
    not_modelled: dict[str, str]


class Losses(Struct, frozen=True, rename="camel"):
    kube_version: str
    label: str
    pending_before: int
    unlabelled: int  # the nodes that lack the label, and so are in no loss
    losses: dict[str, Loss]
    unread: dict[str, str] = {}  # kinds that a snapshot could not list, and that could change this


def losses(files: ClusterFiles, config: Config, label: str, seed: int, progress: Progress) -> Losses:
    known = {key for node in files.cluster.nodes.values() for key in node.labels}
    label = label if label in known else SHORT_LABELS.get(label, label)
    run = Run(files, config, seed).to_rest()
    cluster = run.cluster
    unplaced = run.not_modelled() | foreign(cluster.pods.values(), config)
    anywhere = {key: cause for key, cause in unplaced.items() if key not in files.stored_pending}
    groups: dict[str, list[str]] = defaultdict(list)
    for name, node in cluster.nodes.items():
        if (value := node.labels.get(label, name if label == HOSTNAME else None)) is not None:
            groups[value].append(name)
    if not groups:
        raise InputError(f"No node has the label {label}{suggestion(label, known)}.")
    found, rehearsal = {}, None
    with progress.counting("losses", len(groups)) as advance:
        for value in sorted(groups):
            if rehearsal is None or not rehearsal.undo():
                rehearsal = _Rehearsal(cluster, config, seed)
            found[value] = rehearsal.lose(groups[value], anywhere)
            advance(1)
    pending, unlabelled = (
        sum(not pod.node and key not in anywhere for key, pod in cluster.pods.items()),
        len(cluster.nodes) - sum(map(len, groups.values())),
    )
    return Losses(cluster.release.version, label, pending, unlabelled, found)


class _Rehearsal:
    """One engine for loss after loss, each undone before the next, so that a loss costs only what it changes."""

    def __init__(self, at_rest: Cluster, config: Config, seed: int) -> None:
        self._engine = Run(ClusterFiles(at_rest), config, seed).answer().engine
        self._cluster, self._store, self._config = self._engine.cluster, self._engine.store, config
        self._scheduler = Scheduler(self._cluster, config, self._cluster.release, seed=seed)
        self._scheduler.keep_lost_nodes()
        self._engine.add(self._scheduler, self._record)
        self._pending_before = set(self._scheduler.pending())
        self._attempts: dict[str, Attempt] = {}
        self._journal = UndoLog(self._cluster)
        self._pass_over(self._pending_before)

    def lose(self, nodes: list[str], anywhere: dict[str, str]) -> Loss:
        """`anywhere` has the new pods and workloads that the model could not place, so any loss may hit them."""
        self._attempts.clear()
        for name in nodes:
            self._store.set_node(self._cluster.nodes[name], None)
        self._engine.run()
        short: Counter[str] = Counter()
        pending, gone, unmodelled = [], [], {}
        for key, old in self._journal.pods.items():
            new = self._cluster.pods.get(key)
            if (pod := old or new) is None or not is_workload(pod):
                continue
            attempt, lost = self._attempts.get(key), _runs(old) - _runs(new)
            if new and not new.node and key not in self._pending_before:
                if cause := attempt.not_modelled if attempt else foreign([new], self._config).get(key):
                    unmodelled[key], lost = cause, lost - 1
                else:
                    pending.append(attempt.message if attempt else self._scheduler.profiles.hold(new.template))
            if not pod.template.owner:
                gone += [key] * lost
            elif (ref := self._store.owners.of_pod(pod.template).ref).kind in CONTROLLERS:
                short["/".join(self._store.owners.top(ref))] += lost
            elif lost > 0:
                unmodelled[key] = f"whether its owner, a {ref.kind}, replaces it"
        unmodelled |= islice(anywhere.items(), MOST_NAMED)
        survives = False if pending or +short or gone else None if unmodelled else True
        return Loss(len(nodes), survives, len(pending), next(iter(pending), None), dict(+short), gone, unmodelled)

    def undo(self) -> bool:
        """A controller may answer the undoing itself, as a Job counts a failure, and then that is undone too."""
        for _ in range(UNDO_ROUNDS):
            restored = set(self._journal.pods)
            if not self._journal.undo():
                return True
            self._pass_over(restored & self._pending_before)
            self._engine.run()
        return False

    def _pass_over(self, pods: set[str]) -> None:
        """What was Pending with all the nodes is not tried again with fewer."""
        for key in pods:
            self._scheduler.queue.remove(key)

    def _record(self, effect: Effect) -> None:
        if isinstance(effect, Attempt):
            self._attempts[effect.pod] = effect


def _runs(pod: Pod | None) -> int:
    return int(bool(pod and pod.node))
