"""Predicts what a cluster's scheduler will do, and checks observed bindings against the simulator. Exercises use it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from labctl.analysis.inputs.snapshot import Snapshot
from labctl.analysis.run import Run
from labctl.cluster import workload_status
from labctl.cluster.files.read import read_files
from labctl.cluster.workload_status import Workload
from labctl.common.errors import NotModelled
from labctl.kube.cluster import Cluster
from labctl.kube.objects.fields import merge
from labctl.kube.objects.kinds import Object, key, ref_of
from labctl.scheduler.effects import Attempt
from labctl.scheduler.scheduler import Scheduler

Plugins = Mapping[str, type] | None

# How many positions out of order a binding may be observed, because the scheduler sends bindings concurrently.
MAX_REORDERING = 8
MAX_DEAD_ENDS = 100  # how many dead ends the search for a valid order tries before it gives up


class ReplayedBinding(NamedTuple):
    """An observed binding, with the nodes that the simulator scores highest for the pod at that point."""

    pod: str
    node: str
    best: list[str]


class Replay(Struct, frozen=True):
    """The result of checking observed bindings against the simulator.

    `holds` is whether the bindings have an order in which each pod went to one of its best nodes. `steps` lists them in
    that order or, if there is none, in the order observed.
    """

    holds: bool
    steps: list[ReplayedBinding]
    problem: str


def predict(snapshot: Snapshot, objects: Sequence[Object], seed: int, plugins: Plugins = None) -> list[Attempt]:
    """Simulate creating `objects`, and return their pods' preemptions, then each pod's last scheduling attempt."""
    run = _run(snapshot, objects, seed, plugins).settle()
    owners, made = run.engine.store.owners, set(map(ref_of, objects))
    theirs = {
        name
        for name, pod in run.cluster.pods.items()
        if ("Pod", name) in made or (pod.template.owner and owners.top(owners.of_pod(pod.template).ref) in made)
    }
    attempts = [attempt for attempt in (*run.preemptions, *run.attempts.values()) if attempt.pod in theirs]
    if unmodelled := next((attempt for attempt in attempts if attempt.not_modelled), None):
        raise NotModelled(f"pod {unmodelled.pod}: {unmodelled.not_modelled}")
    return attempts


def after_patch(snapshot: Snapshot, workload: Object, patch: Object, seed: int) -> Workload:
    """Simulate a merge patch on one of the snapshot's workloads, and return its status once the cluster settles."""
    run = _run(snapshot, [], seed, None)
    run.engine.store.put(merge(run.cluster.objects[workload["kind"]][key(workload)], patch))
    if unmodelled := next((each.not_modelled for each in run.settle().attempts.values() if each.not_modelled), None):
        raise NotModelled(unmodelled)
    return workload_status.status(run.engine.store, ref_of(workload), {})


def scheduler_for(snapshot: Snapshot, objects: Sequence[Object], seed: int, plugins: Plugins = None) -> Scheduler:
    """Return a simulated scheduler for the snapshot, in which the pods of `objects` exist and are still pending."""
    cluster = _run(snapshot, objects, seed, plugins).answer().cluster
    return Scheduler(cluster, snapshot.config, snapshot.release, seed=seed, plugins=plugins)


def _run(snapshot: Snapshot, objects: Sequence[Object], seed: int, plugins: Plugins) -> Run:
    return Run(read_files([("", [*snapshot.objects, *objects])], snapshot.release), snapshot.config, seed, plugins)


def replay(snapshot: Snapshot, bindings: Sequence[tuple[Object, str]], plugins: Plugins = None) -> Replay:
    """Check that each pod was bound to one of the nodes that the simulator scores highest for it.

    The snapshot must be from before the pods were created.
    """
    pods = [unbound(pod) for pod, _ in bindings]
    cluster = Cluster.of([*snapshot.objects, *pods], snapshot.release)
    search = _Search(cluster, snapshot, plugins, [(key(pod), node) for pod, node in bindings])
    observed = search.as_observed()
    wrong = next((step for step in observed if step.node not in step.best), None)
    if wrong is None:
        return Replay(True, observed, "")
    if reordered := search.valid_order():
        return Replay(True, reordered, "")
    expected = (
        f"the simulator's best are {', '.join(wrong.best)}" if wrong.best else "the simulator finds no node for it"
    )
    return Replay(False, observed, f"{wrong.pod} went to {wrong.node}, but {expected}")


def unbound(pod: Object) -> Object:
    """Return a copy of the pod with no node and no status."""
    return pod | {"spec": pod["spec"] | {"nodeName": ""}, "status": {}}


class _Search:
    """Looks for an order of the observed bindings in which the simulator agrees with every one."""

    def __init__(self, cluster: Cluster, snapshot: Snapshot, plugins: Plugins, bindings: list[tuple[str, str]]) -> None:
        self._cluster, self._snapshot, self._plugins, self._bindings = cluster, snapshot, plugins, bindings

    def as_observed(self) -> list[ReplayedBinding]:
        scheduler, steps = self._after([]), []
        for pod, node in self._bindings:
            steps.append(ReplayedBinding(pod, node, scheduler.explain(pod).best))
            if node in self._cluster.nodes:
                scheduler.place(pod, node)
        return steps

    def valid_order(self) -> list[ReplayedBinding] | None:
        """Return an order in which each pod goes to a best node, or None.

        The depth-first search tries the observed order first.
        """
        paths: list[list[ReplayedBinding]] = [[]]
        seen: set[frozenset[str]] = set()
        for _ in range(MAX_DEAD_ENDS):
            steps = paths.pop()
            scheduler = self._after(steps)
            while choices := self._choices(scheduler, steps, seen):
                paths += [[*steps, choice] for choice in reversed(choices[1:])]
                steps.append(choices[0])
                scheduler.place(choices[0].pod, choices[0].node)
            if len(steps) == len(self._bindings):
                return steps
            if not paths:
                break
        return None

    def _choices(
        self, scheduler: Scheduler, steps: list[ReplayedBinding], seen: set[frozenset[str]]
    ) -> list[ReplayedBinding]:
        """Return the valid next bindings that lead to a state not yet explored.

        Of pods with the same template and node, only the first is tried.
        """
        done, turn = frozenset(step.pod for step in steps), len(steps)
        near = [
            (at, *each) for at, each in enumerate(self._bindings[: turn + MAX_REORDERING + 1]) if each[0] not in done
        ]
        if near and near[0][0] + MAX_REORDERING <= turn:
            near = near[:1]
        distinct = {(self._cluster.pods[pod].template, node): (at, pod, node) for at, pod, node in reversed(near)}
        steps = [ReplayedBinding(pod, node, scheduler.explain(pod).best) for _, pod, node in sorted(distinct.values())]
        choices = [step for step in steps if step.node in step.best and done | {step.pod} not in seen]
        seen.update(done | {step.pod} for step in choices)
        return choices

    def _after(self, steps: list[ReplayedBinding]) -> Scheduler:
        scheduler = Scheduler(self._cluster, self._snapshot.config, self._snapshot.release, plugins=self._plugins)
        for pod, node, _ in steps:
            scheduler.place(pod, node)
        return scheduler
