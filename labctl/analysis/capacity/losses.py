"""`capacity --survive`: simulates the outage and the removal of each node, zone or other group of nodes in turn."""

from collections import Counter, defaultdict
from functools import cache, partial
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from labctl.analysis.capacity.other_schedulers import foreign
from labctl.analysis.run import Run
from labctl.cluster import workload_status
from labctl.cluster.api.store import Store
from labctl.cluster.drain import is_workload
from labctl.cluster.files.read import ClusterFiles
from labctl.cluster.undo_log import UndoLog
from labctl.common.errors import InputError, suggestion
from labctl.common.progress import Progress
from labctl.kube.config import Config
from labctl.kube.objects.controllers import CONTROLLERS, Controller
from labctl.kube.objects.kinds import Ref
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import HOSTNAME, ZONE
from labctl.scheduler.effects import Attempt, Effect
from labctl.scheduler.scheduler import Scheduler

SHORT_LABELS = {"zone": ZONE, "node": HOSTNAME, "hostname": HOSTNAME}
UNDO_ROUNDS = 3
MOST_NAMED = 10  # the most unplaced pods and workloads that one loss lists as not modelled


class Loss(Struct, frozen=True, rename="camel"):
    """The outcome of losing one group of nodes: the worse of their outage and their removal."""

    nodes: int
    survives: bool | None  # None if no harm was found, but some pod is not modelled
    pending: int  # how many pods are Pending that were not Pending before
    message: str | None  # the scheduler's message for one of those pods
    short: dict[str, int]  # how many fewer pods each workload runs
    gone: list[str]  # the pods that have no controller to replace them
    not_modelled: dict[str, str]
    down: list[str] = []  # the workloads of `short` that are left with no running pod
    survives_outage: bool | None = None  # as `survives`, while the nodes are unreachable
    survives_removal: bool | None = None  # as `survives`, once the nodes are deleted


class Losses(Struct, frozen=True, rename="camel"):
    """The outcome of losing the nodes that have each value of a label, one value at a time."""

    kube_version: str
    label: str
    pending_before: int
    unlabelled: int  # how many nodes lack the label, and so belong to no group
    losses: dict[str, Loss]
    # Kinds that the snapshot could not list and that could change the answer, with the reason.
    unread: dict[str, str] = {}


def losses(files: ClusterFiles, config: Config, label: str, seed: int, progress: Progress) -> Losses:
    known = {key for node in files.cluster.nodes.values() for key in node.labels}
    label = label if label in known else SHORT_LABELS.get(label, label)
    run = Run(files, config, seed).settle()
    cluster = run.cluster
    unplaced = run.not_modelled() | foreign(cluster.pods.values(), config)
    anywhere = {key: cause for key, cause in unplaced.items() if key not in files.stored_pending}
    groups: dict[str, list[str]] = defaultdict(list)
    for name, node in cluster.nodes.items():
        if (value := node.labels.get(label, name if label == HOSTNAME else None)) is not None:
            groups[value].append(name)
    if not groups:
        raise InputError(f"No node has the label {label}{suggestion(label, known)}.")
    found, simulator = {}, None
    with progress.counting("losses", len(groups)) as advance:
        for value in sorted(groups):
            if simulator is None or not simulator.undo():
                simulator = _LossSimulator(run.engine.store, config, seed)
            found[value] = simulator.lose(groups[value], anywhere)
            advance(1)
    pending, unlabelled = (
        sum(not pod.node and key not in anywhere for key, pod in cluster.pods.items()),
        len(cluster.nodes) - sum(map(len, groups.values())),
    )
    return Losses(cluster.release.version, label, pending, unlabelled, found)


class _LossSimulator:
    """Simulates many losses on one engine, undoing each before the next, so that the cluster need not be copied."""

    def __init__(self, settled: Store, config: Config, seed: int) -> None:
        self._size_before = cache(partial(_size, settled))
        self._engine = Run(ClusterFiles(settled.cluster), config, seed).answer().engine
        self._cluster, self._store, self._config = self._engine.cluster, self._engine.store, config
        self._scheduler = Scheduler(self._cluster, config, self._cluster.release, seed=seed)
        self._scheduler.keep_lost_nodes()
        self._engine.add(self._scheduler, self._record)
        self._pending_before = set(self._scheduler.pending())
        self._attempts: dict[str, Attempt] = {}
        self._journal = UndoLog(self._cluster)
        self._dequeue(self._pending_before)

    def lose(self, nodes: list[str], anywhere: dict[str, str]) -> Loss:
        """Have the nodes stop answering and then delete them, and return the worse of the two outcomes.

        `anywhere` holds the new pods and workloads that the simulator could not place. They might be on any node, so
        they make every loss uncertain.
        """
        self._attempts.clear()
        self._engine.node_lifecycle.lose_contact(nodes)
        outage = self._settle(len(nodes), anywhere)
        for name in nodes:
            self._store.set_node(self._cluster.nodes[name], None)
        removal = self._settle(len(nodes), anywhere)
        most_pending = max(removal, outage, key=lambda each: each.pending)
        return replace(
            most_pending,
            survives=False if False in (outage.survives, removal.survives) else outage.survives and removal.survives,
            short=dict(Counter(removal.short) | Counter(outage.short)),
            gone=list(dict.fromkeys(removal.gone + outage.gone)),
            not_modelled=removal.not_modelled | outage.not_modelled,
            down=list(dict.fromkeys(removal.down + outage.down)),
            survives_outage=outage.survives,
            survives_removal=removal.survives,
        )

    def _settle(self, nodes: int, anywhere: dict[str, str]) -> Loss:
        """Let the cluster settle, and compare it with the cluster before the loss."""
        self._engine.run()
        fewer: Counter[Ref] = Counter()
        pending, gone, unmodelled = [], [], {}
        for key, old in self._journal.pods.items():
            new = self._cluster.pods.get(key)
            if (pod := old or new) is None or not is_workload(pod):
                continue
            attempt, lost = self._attempts.get(key), _runs(old) - _runs(new)
            ref = self._store.owners.top(self._store.owners.of_pod(pod.template).ref) if pod.template.owner else None
            if new and not new.node and key not in self._pending_before:
                if cause := attempt.not_modelled if attempt else foreign([new], self._config).get(key):
                    unmodelled[key], lost = cause, lost - 1
                else:
                    pending.append((ref, attempt.message if attempt else self._scheduler.profiles.hold(new.template)))
            if ref is None:
                gone += [key] * bool(old and old.node and (lost or not new or new.template.terminating))
            elif ref.kind in CONTROLLERS:
                fewer[ref] += lost
            elif lost > 0:
                unmodelled[key] = f"whether its owner, a {ref.kind}, replaces it"
        unmodelled |= islice(anywhere.items(), MOST_NAMED)
        short, down, whole = {}, [], set()
        for ref, lost in fewer.items():
            wanted, before = self._size_before(ref)
            if (missing := min(before, wanted) - (before - lost)) > 0:
                short["/".join(ref)] = missing
                down += ["/".join(ref)] * (lost == before)
            elif before - lost >= wanted:  # a pod beyond the wanted number, as in a rollout, is no loss
                whole.add(ref)
        messages = [message for ref, message in pending if ref not in whole]
        survives = False if messages or short or gone else None if unmodelled else True
        return Loss(nodes, survives, len(messages), next(iter(messages), None), short, gone, unmodelled, down)

    def undo(self) -> bool:
        """Undo the last loss, and return whether that succeeded.

        A controller may react to the undoing, as when a Job counts a failure, so this takes several rounds.
        """
        for _ in range(UNDO_ROUNDS):
            restored = set(self._journal.pods)
            if not self._journal.undo():
                return True
            self._dequeue(restored & self._pending_before)
            self._engine.run()
        return False

    def _dequeue(self, pods: set[str]) -> None:
        """Take pods out of the scheduling queue. A pod that was Pending with all the nodes is not tried with fewer."""
        for key in pods:
            self._scheduler.queue.remove(key)

    def _record(self, effect: Effect) -> None:
        if isinstance(effect, Attempt):
            self._attempts[effect.pod] = effect


def _runs(pod: Pod | None) -> int:
    return int(bool(pod and pod.node and pod.ready and not pod.template.terminating))


def _size(store: Store, ref: Ref) -> tuple[int, int]:
    """Return how many pods a workload wants, and how many it runs."""
    running = sum(_runs(pod) for owned in workload_status.groups(store, ref) for pod in owned)
    controller = store.cluster.get(*ref, Controller)
    return controller.wanted() if controller else running, running
