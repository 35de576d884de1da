"""Runs the simulator on a cluster's files until nothing more can change."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from labctl.analysis.names import find_node
from labctl.analysis.rolling import RollingDrain, drain_in_turn
from labctl.analysis.usage import usage
from labctl.cluster.api.store import Store
from labctl.cluster.drain import is_workload
from labctl.cluster.engine import Engine
from labctl.cluster.files.apply import apply_all, send_in_turn
from labctl.cluster.files.read import ClusterFiles
from labctl.common.errors import InputError, NotModelled, suggestion
from labctl.common.progress import SILENT, Progress
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.scheduler.effects import Attempt, Effect
from labctl.scheduler.scheduler import Scheduler, raise_fault


class LastAttempt(Struct, frozen=True, gc=False):
    """The result of a pod's last scheduling attempt: its node, or the reason why it has none."""

    node: str | None
    message: str | None


class NodeChanges(NamedTuple):
    """The options that act on nodes after the files are applied. Nodes are given by name, or as LABEL=VALUE."""

    drain: Sequence[str] = ()
    lose: Sequence[str] = ()
    reschedule: bool = False
    with_the_files: bool = False  # drain or lose the nodes without waiting, as recordings of format 1 did
    unreachable: Sequence[str] = ()
    rolling: bool = False  # drain the nodes one at a time, and uncordon each before the next

    @property
    def takes_nodes_away(self) -> bool:
        return bool(self.drain or self.lose or self.unreachable)


class Run:
    """One simulation, on a copy of the cluster in the files. It records each pod's last scheduling attempt."""

    def __init__(
        self, files: ClusterFiles, config: Config, seed: int = 0, plugins: Mapping[str, type] | None = None
    ) -> None:
        self.files, self.config, self.seed, self._plugins = files, config, seed, plugins
        self.engine = Engine(Store.of(files.cluster.copy(), seed))
        self.cluster = self.engine.cluster
        self.attempts: dict[str, Attempt] = {}
        self.preemptions: list[Attempt] = []
        self.rolling: RollingDrain | None = None
        self._held: dict[str, str] = {}
        self._advance: Callable[[int], None] | None = None

    def answer(self) -> "Run":
        """Apply the files, and run only the controllers. No pod is scheduled, unless an object is applied twice."""
        self._apply()
        self.engine.run()
        return self

    def settle(self, change: NodeChanges = NodeChanges(), progress: Progress = SILENT) -> "Run":  # noqa: B008 (immutable)
        """Apply the files and let the cluster settle. Then act on the nodes, and let it settle again."""
        engine, cluster = self.engine, self.cluster
        self._apply()
        drained, lost, silent = (_nodes(cluster, each) for each in (change.drain, change.lose, change.unreachable))
        for key in movable(cluster, [self.config], progress) if change.reschedule else ():
            cluster.set_pod(cluster.pods[key], cluster.pods[key].lifted())
        engine.kubelet.start()
        with progress.counting("placing pods", count_pending(cluster)) as advance, self._scheduling():
            self._advance = None if progress is SILENT else advance
            if not change.with_the_files:
                engine.run()
            for name in lost:
                engine.store.set_node(cluster.nodes[name], None)
            engine.node_lifecycle.lose_contact([name for name in silent if name not in lost])
            drained = {name: None for name in drained if name not in lost}
            if not change.rolling:
                engine.drain.start(drained)
            engine.run()
            if change.rolling:
                self.rolling = drain_in_turn(engine, list(drained))
        return self

    def outcomes(self) -> dict[str, LastAttempt]:
        """Return each pod's last attempt. Pods that their controllers have since deleted are left out."""
        pods, found = self.cluster.pods, {}
        victims = {each.pod.key: each for each in self.engine.store.disruptions if each.reason == "preemption"}
        for key, attempt in self.attempts.items():
            if key in pods:
                found[key] = LastAttempt(attempt.node, attempt.message)
            elif victim := victims.get(key):
                found[key] = LastAttempt(None, f"Preempted by {victim.by} on node {victim.pod.node}")
        return found | {key: LastAttempt(None, why) for key, why in self._held.items()}

    def failures(self) -> dict[str, Exception]:
        """Return the error of each workload that cannot create a pod or a claim."""
        store = self.engine.store
        return {"/".join(store.owners.top(ref)): error for ref, error in store.failures.items()}

    def not_modelled(self) -> dict[str, str]:
        """Return the pods and workloads whose outcome the simulator cannot predict, each with the reason."""
        store = self.engine.store
        found = {key: each.not_modelled for key, each in self.attempts.items() if each.not_modelled}
        found = {key: cause for key, cause in found.items() if key in self.cluster.pods}
        found |= {name: error.cause for name, error in self.failures().items() if isinstance(error, NotModelled)}
        for pod in (each.pod for each in store.disruptions if each.pod.template.owner):
            if (kind := store.owners.of_pod(pod.template).ref.kind) not in (*CONTROLLERS, "Node"):
                found[pod.key] = f"whether its owner, a {kind}, replaces it"
        return found | self._left_to_the_kubelet()

    def _left_to_the_kubelet(self) -> dict[str, str]:
        """Return the new pods that bypass the scheduler with a nodeName, and that the kubelet would probably reject."""
        cluster, given, pods = self.cluster, self.files.cluster.pods, []
        for (kind, key), owned in self.engine.store.owners.pods.items():
            obj = cluster.objects[kind].get(key) if kind in CONTROLLERS else None
            if obj and (template := obj["spec"].get("template")) and template["spec"].get("nodeName"):
                pods += [pod for pod in owned.active.values() if pod.node and given.get(pod.key) is not pod]
        found, shares = {}, usage(cluster).nodes if pods else {}
        for pod in pods:
            if (share := shares.get(pod.node)) is None:
                found[pod.key] = f"it names the node {pod.node}, which is not there"
            elif any(share.requested[name] > share.allocatable.get(name, 0) for name in pod.template.demand.requests):
                found[pod.key] = f"it names the node {pod.node}, which has no room for it"
        return found

    def _apply(self) -> None:
        self.engine.start()
        send_in_turn(self.engine.store, self.files.applied)
        apply_all(self.engine.store, self.files.updates, self.schedule)
        for autoscaler in self.files.autoscalers:
            autoscaler.scale(self.engine.store)

    def schedule(self, leaving_out: Iterable[str] = ()) -> None:
        """Attach a new scheduler, and run until nothing more can change. Pods in `leaving_out` are not attempted."""
        with self._scheduling() as scheduler:
            for key in leaving_out:
                scheduler.queue.remove(key)
            self.engine.run()

    def resume(self) -> None:
        """Let the cluster settle after a further change, and go on with a rolling drain that had stopped."""
        with self._scheduling():
            self.engine.run()
            if (earlier := self.rolling) and earlier.stopped_at:
                rest = drain_in_turn(self.engine, [earlier.stopped_at, *earlier.not_reached])
                self.rolling = replace(
                    rest,
                    drained=earlier.drained + rest.drained,
                    waiting=earlier.waiting | rest.waiting,
                    down=earlier.down | rest.down,
                )

    @contextmanager
    def _scheduling(self) -> Iterator[Scheduler]:
        scheduler = Scheduler(self.cluster, self.config, self.cluster.release, seed=self.seed, plugins=self._plugins)
        self.engine.add(scheduler, self._record)
        scheduler.skip_futile_retries(True)
        yield scheduler
        scheduler.skip_futile_retries(False)
        self.engine.run()
        self._held = scheduler.held()
        self.engine.remove(scheduler)

    def _record(self, effect: Effect) -> None:
        if isinstance(effect, Attempt):
            if effect.fault:
                raise_fault(effect)
            if self._advance and effect.pod not in self.attempts:
                self._advance(1)
            self.attempts[effect.pod] = effect
            if effect.victims:
                self.preemptions.append(effect)


def _nodes(cluster: Cluster, asked: Sequence[str]) -> dict[str, None]:
    """Return the names of the nodes that are given by name or as LABEL=VALUE."""
    found: dict[str, None] = {}
    for text in asked:
        label, equals, value = (part.strip() for part in text.partition("="))
        labelled = (name for name, node in cluster.nodes.items() if node.labels.get(label) == value)
        names = list(labelled) if equals else [find_node(cluster, label)]
        if not names:
            labels = {f"{key}={each}" for node in cluster.nodes.values() for key, each in node.labels.items()}
            raise InputError(f"No node has the label {text}{suggestion(text, labels)}.")
        found |= dict.fromkeys(names)
    return found


def count_pending(cluster: Cluster) -> int:
    return sum(not pod.node for pod in cluster.pods.values())


def lifted(cluster: Cluster, keys: Iterable[str]) -> Cluster:
    """Return a copy of the cluster in which these pods are Pending again."""
    other = cluster.copy()
    for pod in map(cluster.pods.__getitem__, keys):
        other.pods[pod.key] = pod.lifted()
    return other


def movable(cluster: Cluster, configs: Sequence[Config], progress: Progress) -> list[str]:
    """Return the keys of the running pods that every one of these scheduler configs could schedule again."""
    running = [key for key, pod in cluster.pods.items() if pod.node in cluster.nodes and is_workload(pod)]
    trial = lifted(cluster, running)
    staying: dict[str, str] = {}
    not_modelled: dict[str, str] = {}
    for config in configs:
        scheduler = Scheduler(trial, config, cluster.release)
        staying |= scheduler.held()
        not_modelled |= scheduler.unmodelled()
    staying |= {key: f"not modelled: {why}" for key, why in not_modelled.items()}
    moving = [key for key in running if key not in staying]
    unmodelled = [key for key in running if key in not_modelled]
    if not moving and unmodelled:
        return unmodelled  # scheduling them reports why they are not modelled
    progress.note(f"Running pods to place again from scratch: {len(moving):,}. DaemonSet and static pods stay.")
    for why, count in Counter(staying[key] for key in running if key in staying).most_common(5):
        progress.note(f"{count:,} more left in place: {why}")
    return moving
