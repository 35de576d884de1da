"""`simulate --drain --rolling`."""

import json

import pytest

import labctl
from labctl.analysis.rolling import RollingDrain
from tests.analysis.next_questions.objects import APART, budget, stored
from tests.analysis.objects import deployment, node, pod, saved

NAMES = ["n1", "n2", "n3"]
NODES = [node(name, zone="a") for name in NAMES]
ALL = "topology.kubernetes.io/zone=a"
WEB = "Deployment/default/web"


def test_nodes_that_cannot_be_drained_together_can_be_drained_in_turn():
    objects = NODES, deployment("web", 3), budget("web", maxUnavailable=1)
    assert labctl.simulate(objects, drain=ALL).verdict == "fail"
    result = labctl.simulate(objects, drain=ALL, rolling=True)
    assert (result.verdict, result.rolling) == ("pass", RollingDrain(NAMES, None, [], {}))
    assert {each.node for each in result.evicted.values()} == set(NAMES)


def test_a_pod_that_fits_nowhere_else_waits_for_the_uncordon():
    objects = NODES, deployment("web", 3, affinity=APART), budget("web", maxUnavailable=1)
    result = labctl.simulate(objects, drain=ALL, rolling=True)
    assert (result.verdict, result.workloads[WEB].running) == ("pass", 3)
    assert result.rolling.waiting == {name: [WEB] for name in NAMES}


def test_a_node_that_cannot_be_drained_stops_it(labctl):
    pinned = deployment("web", 1, nodeSelector={"kubernetes.io/hostname": "n2"})
    file = saved("c.json", [*NODES, pinned, budget("web", minAvailable=1), stored(pod("bare", nodeName="n3"))])
    args = "simulate", file, "--drain", ALL, "--rolling", "--check"
    result = json.loads(labctl(*args, "-o", "json", code=1).stdout)
    assert result["rolling"] == {"drained": ["n1"], "stoppedAt": "n2", "notReached": ["n3"], "waiting": {}, "down": {}}
    assert not result["evicted"]
    assert labctl(*args, code=1).stdout.startswith("The rolling drain stops at n2, after 1 of 3 nodes")


def test_an_unreachable_node_stops_it():
    result = labctl.simulate(NODES, deployment("web", 3), drain=["n3", "n1"], unreachable="n3", rolling=True)
    assert (result.verdict, result.rolling.stopped_at) == ("fail", "n3")


def test_a_lost_pod_fails_it_without_stopping_it():
    result = labctl.simulate(NODES, stored(pod("bare", nodeName="n1")), drain=ALL, rolling=True)
    assert (list(result.problems), result.rolling.drained) == (["default/bare"], NAMES)


def test_it_needs_nodes_to_drain():
    with pytest.raises(labctl.InputError, match="--drain"):
        labctl.simulate(NODES, rolling=True)


def test_ignoring_the_blocker_does_not_pass_the_nodes_that_were_not_reached():
    objects = NODES, deployment("web", 1, nodeSelector={"kubernetes.io/hostname": "n2"}), budget("web", minAvailable=1)
    assert labctl.simulate(objects, drain=ALL, rolling=True, ignore="Deployment/web").verdict == "unknown"
    assert labctl.simulate(objects, drain=["n1", "n2"], rolling=True, ignore="Deployment/web").verdict == "pass"


@pytest.mark.parametrize(("kind", "verdict"), [("Deployment", "fail"), ("StatefulSet", "fail"), ("Job", "pass")])
def test_a_workload_that_has_no_pod_until_the_uncordon_is_down(kind, verdict):
    pinned = deployment("web", 1, nodeSelector={"kubernetes.io/hostname": "n2"}) | {"kind": kind}
    if kind == "Job":
        pinned |= {"apiVersion": "batch/v1", "spec": {"template": pinned["spec"]["template"]}}
        pinned["spec"]["template"]["spec"]["restartPolicy"] = "Never"
    result = labctl.simulate(NODES, pinned, drain=ALL, rolling=True)
    assert (result.verdict, result.rolling.drained) == (verdict, NAMES)
    assert all("no running pod until n2 is uncordoned" in why for why in result.problems.values())


def test_a_pod_that_has_waited_longer_takes_the_uncordoned_node():
    """Its back-off is longer than that of the evicted pod's replacement, but ends while the node is upgraded."""
    web, late = deployment("web", 1, cpu="3"), pod("late", cpu="3")
    labctl.simulate(NODES[:1], web, save="cluster.json")
    result = labctl.simulate("cluster.json", late, drain="n1", rolling=True)
    assert (result.pods["default/late"].node, result.workloads[WEB].pending) == ("n1", 1)


def test_a_workload_is_down_also_if_its_older_pending_pod_takes_the_uncordoned_node():
    labctl.simulate(NODES[:1], deployment("web", 2, cpu="3"), ignore="Deployment/web", save="cluster.json")
    result = labctl.simulate("cluster.json", drain="n1", rolling=True)
    assert (result.verdict, result.rolling.down) == ("fail", {"n1": [WEB]})
