"""Tests of tie-breaking and batching.

The recordings of 1.35 and 1.36 check the same rules against the real scheduler.
"""

from random import Random

import numpy as np
import pytest

from labctl.scheduler.cycle import selection
from tests.scheduler.build import container, node, outcome, pod, scheduler

NODES = [node(name) for name in "abcd"]
NO_SPREADING = [{"pluginConfig": [{"name": "PodTopologySpread", "args": {"defaultingType": "List"}}]}]


def winners(release, nodes=NODES):
    return {scheduler([*nodes, pod("p")], release, seed=seed).run()[0].node for seed in range(12)}


def test_the_first_of_equal_nodes_wins_from_1_35():
    assert len(winners("1.34")) > 2
    assert winners("1.35") == {"a"}
    assert winners("1.36", NODES[::-1]) == {"d"}


def test_the_top_of_the_heap_need_not_be_the_first_of_the_best():
    assert winners("1.35", [node("a", 2), node("b", 2), node("c"), node("d")]) == {"d"}


def test_the_walk_finds_the_top_of_the_heap():
    dice = Random(0)
    for size in range(2, 70):
        totals = np.array([dice.randint(0, 3) for _ in range(size)])
        entries = [selection._ScoredNode(total, row) for row, total in enumerate(totals.tolist())]
        for place in reversed(range(size // 2)):
            selection._sink(entries, place)
        tied = np.flatnonzero(totals == totals.max())
        assert tied[selection._preorder(size.bit_length())[tied].argmin()] == entries[0].row


@pytest.mark.parametrize(
    ("release", "profiles", "feasible"),
    [("1.35", NO_SPREADING, [4, 1, 1, 1, 0]), ("1.35", [{}], [4, 3, 2, 1, 0]), ("1.34", NO_SPREADING, [4, 3, 2, 1, 0])],
)
def test_identical_pods_that_do_not_fit_together_are_batched(release, profiles, feasible):
    holder = container(1, ports=[{"containerPort": 80, "hostPort": 80}])
    pods = [pod(f"p{number}", containers=[holder]) for number in range(5)]
    attempts = scheduler([*NODES, *pods], release, profiles=profiles).run()[:5]
    assert [attempt.feasible for attempt in attempts] == feasible
    assert {name for _, name in outcome(attempts)} == {*"abcd", None}
