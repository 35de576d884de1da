"""Tests of the sampling window, and of the cache of plugin results."""

import random

import pytest

from labctl.kube.objects.types import HOSTNAME, ZONE
from labctl.scheduler.cycle.cached_results import CachedResults
from labctl.scheduler.cycle.sampling import nodes_to_find
from labctl.scheduler.plugins import PLUGINS
from tests.scheduler.build import (
    PREFERRED,
    REQUIRED,
    container,
    controller,
    node,
    pod,
    scheduler,
    spread,
    term,
    windows,
)


@pytest.mark.parametrize(
    ("percentage", "measured"),
    [
        (0, [2, 99, 100, 100, 100, 120, 230, 420]),
        (1, [2, 99, 100, 100, 100, 100, 100, 100]),
        (50, [2, 99, 100, 100, 100, 125, 250, 500]),
        (100, [2, 99, 100, 101, 200, 250, 500, 1000]),
    ],
)
def test_the_formula_gives_what_a_real_scheduler_logged(percentage, measured):
    assert [nodes_to_find(nodes, percentage) for nodes in (2, 99, 100, 101, 200, 250, 500, 1000)] == measured


def test_the_window_moves_on_takes_zones_in_turn_and_counts_only_feasible_nodes():
    nodes = [node(f"{zone}{index:03}", zone=zone, unschedulable=index < 5) for zone in "ab" for index in range(125)]
    attempts, seen = windows([*nodes, *map(pod, "pqr")])
    assert [(attempt.feasible, attempt.evaluated) for attempt in attempts] == [(100, 110), (100, 100), (100, 110)]
    ends = [(*window[:2], window[-1]) for window in seen]
    assert ends == [("a005", "b005", "b054"), ("a055", "b055", "b104"), ("a105", "b105", "b034")]


def test_the_window_goes_round_when_the_cluster_has_shrunk_below_its_start():
    """Upstream takes its next start modulo the number of nodes that there are."""
    seen = []

    class Onlooker:
        def score(self, pod, nodes):
            seen.append(nodes.names)
            return [0] * len(nodes)

    nodes = [node(f"n{index:03}") for index in range(300)]
    profile = {"plugins": {"score": {"enabled": [{"name": "Onlooker"}]}}}
    settings = {"percentageOfNodesToScore": 1, "profiles": [profile]}
    model = scheduler([*nodes, *map(pod, "pq")], plugins={"Onlooker": Onlooker}, **settings)
    model.run()
    for each in nodes[120:]:
        model.remove(each)
    model.update(pod("r"))
    [attempt] = model.run()
    assert (attempt.feasible, seen[-1][0], seen[-1][-1]) == (100, "n080", "n059")


def busy_cluster(seed):
    rng = random.Random(seed)
    taints = [[], [], [], [{"key": "k", "effect": "NoSchedule"}], [{"key": "k", "effect": "PreferNoSchedule"}]]
    nodes = [
        node(f"n{index}", rng.choice((1, 2)), rng.choice("abc"), taints=rng.choice(taints)) for index in range(240)
    ]
    kinds = [
        {},
        {"priority": 5},
        {"containers": [container("500m", ports=[{"containerPort": 1, "hostPort": 1}])]},
        {"topologySpreadConstraints": [spread("3"), spread("3", HOSTNAME, "ScheduleAnyway")]},
        {"affinity": {"podAntiAffinity": {REQUIRED: [term("4")]}}},
        {"affinity": {"podAffinity": {PREFERRED: [{"weight": 9, "podAffinityTerm": term("0", ZONE)}]}}},
    ]
    running = [pod(f"old{index}", "500m", nodeName=f"n{index}", priority=-1) for index in range(120)]
    chosen = [rng.randrange(len(kinds)) for _ in range(60)]
    pods = [pod(f"p{i}-{j}", "500m", str(kind), **kinds[kind]) for i, kind in enumerate(chosen) for j in range(9)]
    return [*nodes, *running, *pods, controller("Deployment", "web", replicas=40)]


def uncached_run(objects):
    """Run with no plugin marked as local, so that every result is computed again in every cycle."""
    afresh = {name: type(name, (cls,), {"local": False}) for name, cls in PLUGINS.items()}
    return scheduler(objects, plugins=afresh).run()


@pytest.mark.parametrize("seed", range(2))
def test_caching_changes_no_decision(seed):
    attempts = scheduler(busy_cluster(seed)).run()
    assert any(attempt.victims for attempt in attempts)
    assert attempts == uncached_run(busy_cluster(seed))


def test_a_stale_row_would_show(monkeypatch):
    monkeypatch.setattr(CachedResults, "changed_within", lambda *_: False)
    assert scheduler(busy_cluster(0)).run() != uncached_run(busy_cluster(0))
