from collections import Counter

import pytest

from labctl.analysis.inputs.snapshot import Snapshot
from labctl.analysis.prediction import MAX_REORDERING, predict, replay
from labctl.kube.config import default
from labctl.kube.versions.releases import DEFAULT
from tests.analysis.objects import deployment, node, pod, pods


def snapshot(*objects):
    return Snapshot(list(objects), default(DEFAULT), DEFAULT)


PAIR = snapshot(node("a"), node("b"))


def observed(*pairs):
    return [(each | {"spec": each["spec"] | {"nodeName": name}}, name) for each, name in pairs]


def went_to(names):
    return observed(*zip(pods(len(names)), names, strict=True))


def test_a_prediction_runs_the_controllers():
    assert Counter(attempt.node for attempt in predict(PAIR, [deployment("web", 6)], 0)) == {"a": 3, "b": 3}


@pytest.mark.parametrize("order", ["abab", "baab", "aabb"])
def test_any_tie_holds_and_so_do_neighbours_seen_out_of_turn(order):
    result = replay(PAIR, went_to(order))
    assert (result.holds, result.problem, len(result.steps)) == (True, "", 4)
    assert all(step.node in step.best for step in result.steps)


@pytest.mark.parametrize("order", ["aaab", "abaa"])
def test_a_placement_that_no_order_gives_does_not_hold(order):
    result = replay(PAIR, went_to(order))
    assert not result.holds
    assert result.problem.endswith("went to a, but the simulator's best are b")
    assert "".join(step.node for step in result.steps) == order


def test_a_binding_cannot_be_far_out_of_turn():
    def holds(count):
        roomy = [node(name, "24") for name in "ab"]
        for each in roomy:
            each["status"]["allocatable"]["memory"] = "48Gi"
        return replay(snapshot(*roomy), went_to("a" * count + "b" * count)).holds

    assert holds(MAX_REORDERING)
    assert not holds(MAX_REORDERING + 3)


def test_a_first_step_that_leads_nowhere_is_taken_back():
    pinned = pod("pinned", "2", nodeSelector={"kubernetes.io/hostname": "a"})
    result = replay(PAIR, observed((pinned, "a"), (pod("free"), "a")))
    assert [step.pod for step in result.steps] == ["default/free", "default/pinned"]


def test_a_node_that_the_snapshot_lacks_does_not_hold():
    assert "went to z" in replay(PAIR, went_to("z")).problem
