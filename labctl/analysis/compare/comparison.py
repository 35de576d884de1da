"""Runs two scheduler configs on one cluster with many seeds, to separate their effect from random tie-breaking."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from labctl.analysis import parallel
from labctl.analysis.compare import permutation_test
from labctl.analysis.compare.permutation_test import Matrix
from labctl.analysis.run import Run, count_pending, lifted, movable
from labctl.analysis.usage import NO_ZONE, Usage, usage
from labctl.cluster.drain import is_workload
from labctl.cluster.files.read import ClusterFiles
from labctl.common.errors import InputError, NotModelled
from labctl.common.progress import Progress
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.types import ZONE
from labctl.scheduler.cycle.sampling import why_idle

MOST_TRIALS = 1000
WORTH_A_PROCESS = 500  # one worker process is started for this many pods to place, summed over all trials


class Spread(Struct, frozen=True, gc=False):
    """One count across all trials: its value in the first trial, and its mean, minimum and maximum."""

    first: int
    mean: float
    min: int
    max: int


class Side(Struct, frozen=True, rename="camel"):
    """The results of one config over all trials. Each side is a column in the comparison."""

    name: str
    placed: Spread
    pending: Spread
    evicted: Spread
    nodes_in_use: Spread  # nodes that run a pod other than a DaemonSet pod or a static pod
    most_on_one_node: Spread
    nodes: dict[str, Spread]
    zones: dict[str, Spread]
    usage: Usage  # in the first trial
    stuck: dict[str, str]  # the scheduler's message for each pod that is Pending in the first trial


class Comparison(Struct, frozen=True, rename="camel"):
    """The result of `compare`: each config's placements, and whether they differ by more than tie-breaking explains."""

    pods: int
    trials: int
    more_than_ties: bool | None  # None if there were too few trials to tell
    p_value: float
    identical: bool  # whether, in every trial, both configs put each pod on the same node
    configs: list[Side]
    now: Side | None  # where the rescheduled pods run today; None if no running pod was rescheduled
    before: Usage
    kube_version: str
    # Whether ties are broken at random; if not, node order breaks them, and each trial shuffles the nodes.
    ties_by_lot: bool
    notes: list[str]  # about settings that differ between the configs but have no effect on this cluster
    # Kinds that the snapshot could not list and that could change the answer, with the reason.
    unread: dict[str, str] = {}


class _Outcome(NamedTuple):
    """The result of one trial of one config."""

    choices: Matrix  # each pending pod's node, as an index into the sorted node names; one past the last means no node
    evicted: int
    in_use: int
    usage: Usage | None = None  # `usage` and `stuck` are filled in only for the first trial
    stuck: dict[str, str] = {}


def _outcome(before: Cluster, after: Cluster, evicted: int) -> _Outcome:
    column, pods = {name: index for index, name in enumerate([*sorted(before.nodes), ""])}, after.pods
    choices = [column[pods[key].node if key in pods else ""] for key, pod in before.pods.items() if not pod.node]
    used = {pod.node for pod in pods.values() if is_workload(pod)}
    return _Outcome(np.array(choices, np.int32), evicted, len(used & before.nodes.keys()))


class _Trials:
    """The outcomes of all trials of one config, as matrices with a row for each trial."""

    def __init__(self, cluster: Cluster, outcomes: Sequence[_Outcome]) -> None:
        self.names = sorted(cluster.nodes)
        assert outcomes[0].usage
        self.usage, self.stuck = outcomes[0].usage, outcomes[0].stuck
        choices = [each.choices for each in outcomes]
        self.choices: Matrix = np.array(choices)
        counts = np.array([np.bincount(row, minlength=len(self.names) + 1) for row in choices])
        self.nodes, self.pending = counts[:, :-1], counts[:, -1]
        self.evicted, self.in_use = np.array([(each.evicted, each.in_use) for each in outcomes]).T
        labels = [cluster.nodes[name].labels for name in self.names]
        zones = np.array([each.get(ZONE, NO_ZONE) for each in labels], np.str_)
        has_zones = any(ZONE in each for each in labels)
        self.zone_names: list[str] = sorted(set(zones.tolist())) if has_zones else []
        self.zones = np.zeros((len(choices), len(self.zone_names)), np.int64)
        for index, zone in enumerate(self.zone_names):
            self.zones[:, index] = self.nodes[:, zones == zone].sum(axis=1)

    def measures(self) -> list[Matrix]:
        """Return the matrices on which the configs are compared.

        Sorted counts are included because they reveal bin packing even when ties choose a different node to fill in
        each trial.
        """
        totals = np.column_stack([self.pending, self.evicted, self.in_use])
        return [self.nodes, np.sort(self.nodes), self.zones, np.sort(self.zones), totals]

    def side(self, name: str) -> Side:
        totals = self.nodes.sum(axis=1), self.pending, self.evicted, self.in_use, self.nodes.max(axis=1, initial=0)
        placed, pending, evicted, in_use, most = _spreads(np.column_stack(totals))
        nodes = dict(zip(self.names, _spreads(self.nodes), strict=True))
        zones = dict(zip(self.zone_names, _spreads(self.zones), strict=True))
        return Side(name, placed, pending, evicted, in_use, most, nodes, zones, self.usage, self.stuck)


def _usual_trials(pods: int) -> int:
    """Return the default number of trials. With many pods a trial is slow, and ties average out within it."""
    return 20 if pods <= 2000 else 8


def _run(cluster: Cluster, configs: Sequence[Config], seeds: range, progress: Progress) -> list[_Trials]:
    def trial(which: tuple[Config, int]) -> _Outcome:
        config, seed = which
        run = Run(ClusterFiles(cluster if seed == seeds[0] else _reordered(cluster, seed)), config, seed).settle()
        if unmodelled := next((each for each in run.attempts.values() if each.not_modelled), None):
            raise NotModelled(f"pod {unmodelled.pod}: {unmodelled.not_modelled}")
        found = _outcome(cluster, run.cluster, len(run.engine.store.disruptions))
        if seed != seeds[0]:
            return found
        stuck = {key: each.message or "" for key, each in run.outcomes().items() if not each.node}
        return found._replace(usage=usage(run.cluster), stuck=stuck)

    trials, outcomes = [(config, seed) for config in configs for seed in seeds], []
    # A user's plugin may print, or keep state between trials, so it always runs in this one process.
    most = 1 if any(config.classes for config in configs) else len(trials) * count_pending(cluster) // WORTH_A_PROCESS
    with parallel.mapped(trial, trials, most) as answers, progress.counting("trials", len(trials)) as advance:
        for outcome in answers:
            outcomes.append(outcome)
            advance(1)
    return [_Trials(cluster, outcomes[start : start + len(seeds)]) for start in range(0, len(trials), len(seeds))]


def _reordered(cluster: Cluster, seed: int) -> Cluster:
    """Return the cluster with its nodes shuffled, if this release breaks ties by node order.

    A restart of the real scheduler can change that order too.
    """
    if cluster.release.ties_drawn_by_lot:
        return cluster
    shuffled = cluster.copy()
    shuffled.nodes = dict(Random(seed).sample(list(cluster.nodes.items()), len(cluster.nodes)))
    return shuffled


def _to_place(given: Cluster, configs: Sequence[Config], progress: Progress, reschedule: bool) -> Cluster:
    """Return the cluster to run trials on. Running pods are made pending with --reschedule, or if no pod is pending."""
    cluster = given
    if reschedule or not count_pending(given):
        cluster = lifted(given, movable(given, configs, progress))
    elif count_pending(given) < len(given.pods):
        progress.note("Only pending pods are compared. To place the running ones again too, add --reschedule.")
    if not count_pending(cluster):
        raise InputError("There is no pod to place, so there is nothing to compare.")
    return cluster


def compare(
    files: ClusterFiles,
    configs: Sequence[tuple[str, Config]],
    seed: int,
    trials: int | None,
    progress: Progress,
    *,
    reschedule: bool,
) -> Comparison:
    """Compare two configs. Both get the same seeds, so configs that make the same decisions give identical results."""
    run = Run(files, configs[0][1]).answer()
    for name, error in run.failures().items():
        progress.note(f"{name} lacks a pod or a claim: {error}")
    given = run.cluster.copy()
    cluster = _to_place(given, [config for _, config in configs], progress, reschedule)
    seeds = range(seed, seed + (trials or _usual_trials(count_pending(cluster))))
    a, b = _run(cluster, [config for _, config in configs], seeds, progress)
    views = [permutation_test.closeness(np.vstack(pair)) for pair in zip(a.measures(), b.measures(), strict=True)]
    p_value = permutation_test.p_value([*views, permutation_test.agreement(np.vstack([a.choices, b.choices]))])
    identical = np.array_equal(a.choices, b.choices) and np.array_equal(a.evicted, b.evicted)
    differ = p_value <= permutation_test.LEVEL
    verdict = differ if differ or identical or len(seeds) >= permutation_test.FEWEST_TRIALS else None
    names = [name for name, _ in configs] if len({"now", "before", configs[0][0], configs[1][0]}) == 4 else ["A", "B"]
    sides = [a.side(names[0]), b.side(names[1])]
    moved = count_pending(cluster) > count_pending(given)
    before = usage(given)
    now = _Trials(cluster, [_outcome(cluster, given, 0)._replace(usage=before)]).side("now") if moved else None
    pods, version = a.choices.shape[1], cluster.release.version
    idle = why_idle(len(cluster.nodes))
    return Comparison(
        pods,
        len(seeds),
        verdict,
        p_value,
        identical,
        sides,
        now,
        before,
        version,
        cluster.release.ties_drawn_by_lot,
        [idle] if idle and configs[0][1].percentages != configs[1][1].percentages else [],
        unread=cluster.gaps.unread,
    )


def _spreads(counts: Matrix) -> list[Spread]:
    """Return a Spread for each column of a matrix that has a row for each trial."""
    rows = counts[0], counts.mean(axis=0).round(2), counts.min(axis=0), counts.max(axis=0)
    return list(map(Spread, *(row.tolist() for row in rows)))
