"""`capacity --spare`."""

import json

import pytest

import labctl
from labctl.analysis.capacity import spare
from labctl.analysis.capacity.drain_trial import DrainTrial
from tests.analysis.next_questions.objects import APART, budget, recorded, stored
from tests.analysis.objects import deployment, node, pod, saved

NODES = [node(name) for name in ("n1", "n2", "n3")]
SCRATCH = [{"name": "cache", "emptyDir": {}}]


def on_n1(owner="ReplicaSet", annotations=None, **spec):
    found = stored(pod("p", owner=owner, nodeName="n1", **spec))
    found["metadata"]["annotations"] = annotations
    return found


def test_the_nodes_that_the_pods_do_not_need_are_spare():
    result = labctl.capacity(NODES, deployment("web", 3, cpu="2"), spare=True)
    assert (len(result.spare), len(result.kept)) == (1, 2)
    assert any("Deployment/default/web would stay Pending" in why for why in result.kept.values())


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        ([on_n1(owner=None)], "no controller"),
        ([on_n1(owner="Rollout")], "its owner, a Rollout"),
        ([on_n1(volumes=SCRATCH)], "data in its emptyDir volume cache"),
        ([on_n1(volumes=[{"name": "logs", "hostPath": {"path": "/logs"}}])], "hostPath volume logs"),
        ([on_n1(schedulerName="volcano")], 'the scheduler "volcano"'),
        ([on_n1(annotations={"karpenter.sh/do-not-disrupt": "true"})], "do-not-disrupt=true"),
        ([on_n1(), budget("p", minAvailable=1)], "cannot be evicted"),
        ([on_n1(nodeSelector={"kubernetes.io/hostname": "n1"})], "would stay Pending"),
    ],
)
def test_a_node_stays_for_its_pod(objects, reason):
    result = labctl.capacity(NODES, objects, spare=True)
    assert result.spare == ["n2", "n3"]
    assert reason in result.kept["n1"]


def test_local_data_that_is_marked_safe_to_evict_keeps_no_node():
    marked = on_n1(volumes=SCRATCH, annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"})
    assert labctl.capacity(NODES, node("busy"), marked, stored(pod("q", nodeName="busy")), spare=True).kept.keys() == {
        "busy"
    }


def test_control_planes_and_unused_local_volumes_stay():
    control_plane = node("cp", taints=[{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}])
    rule = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["n2"]}
    spec = {
        "local": {"path": "/data"},
        "claimRef": {"namespace": "default", "name": "old"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}},
    }
    volume = stored({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": spec})
    assert labctl.capacity(NODES, control_plane, volume, spare=True).kept == {
        "n2": "it holds the data of the PersistentVolume disk",
        "cp": "it is a control-plane node",
    }


def test_no_node_is_spare_if_the_files_do_not_fit():
    result = labctl.capacity(NODES, deployment("web", 1, cpu="9"), spare=True)
    assert (result.spare, list(result.problems)) == ([], ["Deployment/default/web"])


def test_the_proof_corrects_a_wrong_search(monkeypatch):
    monkeypatch.setattr(DrainTrial, "drain", lambda *_: None)
    monkeypatch.setattr(DrainTrial, "drain_together", lambda *_: set())
    result = labctl.capacity(NODES, deployment("web", 2, affinity=APART), spare=True)
    assert len(result.spare) == 1
    assert any("if it is drained with the spare nodes" in why for why in result.kept.values())


def test_each_answer_passes_as_a_drain():
    answers = 0
    for recording in recorded(16):
        cluster = labctl.load(recording.before)
        if spare := labctl.capacity(cluster, spare=True).spare:
            answers += 1
            assert labctl.simulate(cluster, drain=spare).verdict == "pass", recording.change.name
    assert answers


def test_the_command(labctl):
    file = saved("c.json", [*NODES, on_n1(owner=None)])
    assert labctl("capacity", file, "--spare").stdout.startswith("2 of 3 nodes can be drained")
    assert json.loads(labctl("capacity", file, "--spare", "-o", "json").stdout)["spare"] == ["n2", "n3"]
    labctl("capacity", file, "--spare", "--survive", "node", code=2)


def test_a_large_pool_keeps_a_margin():
    result = labctl.capacity([node(f"n{number}") for number in range(30)], deployment("web", 2, cpu="3"), spare=True)
    assert len(result.spare) == 27
    assert sum("margin" in why for why in result.kept.values()) == 1


def test_a_node_that_fails_the_proof_does_not_keep_another_from_being_spare(monkeypatch):
    """The search would take n1 and then need n2, but n1's drain fails once it is simulated in full."""
    prove = spare._prove

    def without_n1(files, config, seed, nodes, kept):
        if "n1" in nodes:
            nodes.remove("n1")
            kept["n1"] = "it failed"
        return prove(files, config, seed, nodes, kept)

    monkeypatch.setattr(spare, "_prove", without_n1)
    assert labctl.capacity(NODES[:2], deployment("web", 2), spare=True).spare == ["n2"]
