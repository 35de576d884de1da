"""Dumps of real clusters that were stuck. Each `fixed.yaml` is a fix that worked there."""

import json
from pathlib import Path

import pytest

import labctl
from labctl.kube.encoding.documents import load
from tests.analysis.cures.applying import applied

DATA = Path(__file__).parents[2] / "data"
CASES = DATA / "cures"


def objects_in(path):
    [document] = load(path.read_bytes(), path.name)
    return document.get("items", [document])


def only_pod(path):
    [answer] = labctl.explain(path).pods.values()
    return answer


def words(cures):
    return [", ".join(cure.changes) for cure in cures]


@pytest.mark.parametrize(
    ("case", "reason", "cures"),
    [
        ("single-replica-budget", "minAvailable: 1. Healthy pods: 1 of 1", ["another replica", "maxUnavailable: 1"]),
        ("crashloop-budget", "are not Ready", ["unhealthyPodEvictionPolicy: AlwaysAllow"]),
        ("budget-selects-job", "SyncFailed, and so allows no eviction", ["with release=r1", "minAvailable: 2"]),
    ],
)
def test_a_blocked_drain_gets_the_fix_that_worked(case, reason, cures):
    folder = CASES / f"drain-{case}"
    cluster, [fixed] = objects_in(folder / "cluster.json"), objects_in(folder / "fixed.yaml")
    result = labctl.simulate(cluster, drain="n1")
    assert result.cures.keys() == result.problems.keys() != set()
    for problem, found in result.cures.items():
        assert reason in " ".join(result.reasons[problem])
        assert all(part in text for part, text in zip(cures, words(found), strict=True))
    budgets = (obj for cure in found for obj in applied(cluster, cure) if obj["kind"] == "PodDisruptionBudget")
    assert fixed["spec"] in [each["spec"] for each in budgets]


def test_only_the_cure_that_stops_the_last_replica_causes_downtime():
    result = labctl.simulate(CASES / "drain-single-replica-budget/cluster.json", drain="n1")
    replica, budget = result.cures["Deployment/default/cache"]
    assert (replica.causes_downtime, replica.caveats, budget.causes_downtime) == (False, [], True)
    assert "downtime" in budget.caveats[0]


def test_a_rollout_that_waits_for_its_own_gpu():
    folder = CASES / "rollout-one-gpu"
    result, answer = labctl.simulate(folder / "cluster.json", folder / "new.yaml"), only_pod(folder / "stuck.json")
    name = "Deployment/default/llm"
    for cures, [reason] in ((result.cures[name], result.reasons[name]), (answer.cures, answer.reasons)):
        assert "own old pod llm-6bcfd4dd5d-5d7lg holds the nvidia.com/gpu" in reason
        assert words(cures) == [
            "set maxSurge: 0 and maxUnavailable: 1 in Deployment default/llm",
            "set the strategy of Deployment default/llm to Recreate",
            "add one node like g1",
        ]
        assert [cure.causes_downtime for cure in cures] == [True, True, False]
        assert applied(objects_in(folder / "new.yaml"), cures[1]) == objects_in(folder / "fixed.yaml")


def test_a_stateful_set_that_waits_for_a_pod_with_the_old_template():
    folder = CASES / "statefulset-fix-not-rolled"
    answer = only_pod(folder / "after-fix.json")
    [cure] = answer.cures
    assert "db-0 has the old template" in answer.reasons[0]
    assert (cure.delete, cure.patch, cure.loses_data) == (["Pod/default/db-0"], [], False)
    after = labctl.simulate(applied(objects_in(folder / "after-fix.json"), cure))
    assert after.workloads["StatefulSet/default/db"].updated == 3
    result = labctl.simulate(folder / "cluster.json", folder / "fixed.yaml")
    assert words(result.cures["StatefulSet/default/db"]) == cure.changes


def test_a_cure_grows_when_it_uncovers_another_obstacle():
    cure = only_pod(CASES / "statefulset-fix-not-rolled/cluster.json").cures[0]
    assert [(edit.object, edit.action) for edit in cure.edits] == [
        ("StatefulSet/default/db", "patch"),
        ("Pod/default/db-0", "delete"),
    ]


def test_a_daemon_set_that_waits_for_dead_nodes():
    folder = CASES / "daemonset-dead-nodes"
    result = labctl.simulate(folder / "cluster.json", folder / "new.yaml")
    [cure] = result.cures["DaemonSet/default/agent"]
    assert "n5, n6 are unreachable" in result.reasons["DaemonSet/default/agent"][0]
    assert applied(objects_in(folder / "new.yaml"), cure) == objects_in(folder / "fixed.yaml")


def test_a_local_volume_on_a_drained_node():
    uncordon, afresh = only_pod(CASES / "drain-local-volume/drained.json").cures
    assert (uncordon.changes, uncordon.loses_data, afresh.loses_data) == (["uncordon n3"], False, True)
    assert afresh.delete == ["PersistentVolumeClaim/default/data-search-0", "Pod/default/search-0"]
    [[cure]] = labctl.simulate(CASES / "drain-local-volume/cluster.json", drain="n1").cures.values()
    assert "which loses the data" in cure.changes[0]


def test_a_drain_names_the_empty_dirs_that_it_loses(run):
    file = CASES / "drain-emptydir/cluster.yaml"
    result = json.loads(run("simulate", str(file), "--drain", "n1", "--check", "-o", "json").stdout)
    assert result["lostData"] == {"default/cache-79dfdc7664-sbf9f": ["t"]}
    assert "--delete-emptydir-data" in run("simulate", str(file), "--drain", "n1", "--check").stdout
    assert labctl.simulate(file, lose="n1").lost_data == {}


def test_a_deferred_resize():
    answers = labctl.explain(CASES / "resize-deferred/cluster.json")
    [reason] = answers.reasons["default/grower"]
    assert "grower holds 1 cpu, and waits for a resize to 3" in reason
    assert answers.pods["default/small"].reasons == [reason]


def test_the_only_device_is_taken():
    [limit] = only_pod(DATA / "cases/dra-claim-pending/cluster.json").limits
    assert limit.found == "0 of 1 matching device free; default/train-5fd5c8bccd-rt5hs holds gpu-0"


def test_a_pod_that_is_not_modelled_gets_the_real_schedulers_message():
    objects = [
        obj for obj in objects_in(DATA / "cases/dra-claim-pending/cluster.json") if obj["kind"] in ("Pod", "Node")
    ]
    said = "In the dump, the real scheduler said: 0/"
    [[reason]] = labctl.simulate(objects).reasons.values()
    assert reason.startswith(said)
    with pytest.raises(labctl.NotModelled, match=said):
        labctl.explain(objects)


def test_a_skew_that_only_some_seeds_show():
    folder = DATA / "disruptions/rollout-spread-skew"
    [[cure]] = labctl.simulate(folder / "cluster.json", folder / "new.yaml").cures.values()
    assert "matchLabelKeys" in cure.changes[0]
    assert labctl.simulate(folder / "cluster.json", applied(objects_in(folder / "new.yaml"), cure)).verdict == "pass"
