"""Each cure, made in the user's own files, lets the change pass. LABCTL_CURE_CASES asks for more cases."""

import json
import os
from random import Random

import pytest

import labctl
from labctl.analysis.simulate import seeds
from labctl.kube.objects.fields import merge
from labctl.kube.objects.types import HOSTNAME, ZONE
from tests.analysis.cures.applying import applied
from tests.analysis.objects import deployment, node, pod, saved

WEB = {"matchLabels": {"app": "web"}}
NODES = [node(f"n{number}", zone="ab"[number % 2]) for number in range(3)]


def thing(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def budget(name="web", **spec):
    return thing("policy/v1", "PodDisruptionBudget", name, spec={"selector": WEB, **spec})


def rolled(workload):
    return [workload, merge(workload, {"spec": {"template": {"metadata": {"annotations": {"version": "2"}}}}})]


def full_nodes(dice):
    return rolled(deployment("web", 3, cpu=dice.choice(["2500m", "3", "4"]))), {}


def one_per_node(dice):
    term = {"topologyKey": HOSTNAME, "labelSelector": WEB}
    web = deployment("web", 3, affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    return rolled(web), dice.choice([{}, {"drain": "n0"}])


def too_large(dice):
    return [deployment("web", dice.randint(1, 7), cpu=str(dice.randint(5, 9)))], {}


def too_few_zones(dice):
    spread = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": WEB}
    return [deployment("web", dice.randint(3, 5), topologySpreadConstraints=[spread | {"minDomains": 3}])], {}


def wrong_pool(dice):
    return [deployment("web", dice.randint(1, 3), nodeSelector={"pool": "none"}, cpu=dice.choice(["1", "5"]))], {}


def strict_budget(dice):
    replicas = dice.randint(3, 4)
    limit = dice.choice([{"minAvailable": replicas}, {"minAvailable": "100%"}, {"maxUnavailable": 0}])
    return [deployment("web", replicas), budget(**limit)], {"drain": dice.choice(["n1", f"{ZONE}=a"])}


def two_budgets(dice):
    other = budget("other", maxUnavailable=dice.randint(0, 1))
    return [deployment("web", 3), budget(maxUnavailable=dice.randint(0, 1)), other], {"drain": "n0"}


def missing_class(dice):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"metadata": {"name": "data"}, "spec": spec | dice.choice([{}, {"storageClassName": "fast"}])}
    web = merge(deployment("web", 2), {"kind": "StatefulSet", "spec": {"volumeClaimTemplates": [claim]}})
    return [web, thing("storage.k8s.io/v1", "StorageClass", "disk", provisioner="disk.example.com")], {}


CURES = {
    full_nodes: "maxSurge: 0",
    one_per_node: "",
    too_large: "lower the cpu request",
    too_few_zones: "remove minDomains",
    wrong_pool: "out of the nodeSelector",
    strict_budget: "maxUnavailable: 1",
    two_budgets: "delete the budget",
    missing_class: "storageClassName: disk",
}


@pytest.fixture(autouse=True)
def few_seeds(monkeypatch):
    monkeypatch.setattr(seeds, "MOST_SEEDS", 3)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LABCTL_CURE_CASES", "3"))))
@pytest.mark.parametrize("fault", CURES)
def test_each_cure_makes_the_change_pass(fault, seed):
    objects, options = fault(Random(seed))
    result = labctl.simulate(NODES, objects, seed=seed, **options)
    assert result.verdict == "fail"
    cures = next(iter(result.cures.values()))
    assert any(CURES[fault] in change for cure in cures for change in cure.changes)
    for cure in cures:
        after = labctl.simulate(applied([*NODES, *objects], cure), seed=seed, **options)
        assert after.verdict == "pass", (cure.changes, after.problems)


def test_many_problems_are_cured_in_the_same_runs(monkeypatch):
    monkeypatch.setattr(seeds, "WORK_BUDGET", 3000)
    objects = [*NODES, *(deployment(f"app{n}", 1, nodeSelector={"pool": "none"}) for n in range(10))]
    for [cure] in labctl.simulate(objects).cures.values():
        assert "tested together" in cure.caveats[0]
        objects = applied(objects, cure)
    assert labctl.simulate(objects).verdict == "pass"


def test_doing_without_a_gpu_is_the_last_resort():
    resources = {"limits": {"nvidia.com/gpu": "1"}}
    train = deployment("train", 2, containers=[{"name": "app", "image": "pause", "resources": resources}])
    with_gpu = merge(node("g"), {"status": {"allocatable": {"nvidia.com/gpu": "1"}}})
    [[more], [without]] = (
        labctl.simulate(each, train).cures["Deployment/default/train"] for each in ([with_gpu], NODES)
    )
    assert (more.changes, without.changes) == (["add one node like g"], ["remove the request for nvidia.com/gpu"])


def test_an_edit_that_the_api_refuses_is_no_cure():
    template = merge(
        deployment("web", 1, nodeSelector={"pool": "x"})["spec"]["template"], {"spec": {"restartPolicy": "Never"}}
    )
    job = thing("batch/v1", "Job", "web", spec={"template": template})
    stored = merge(job, {"metadata": {"uid": "1"}})
    [new], [old] = (labctl.simulate(NODES, each).cures.values() for each in (job, stored))
    assert [cure.changes for cure in new] == [["take pool out of the nodeSelector"], ["label n0 with pool=x"]]
    assert [cure.changes for cure in old] == [["label n0 with pool=x"]]


def test_an_ignored_problem_gets_no_cure():
    result = labctl.simulate(NODES, deployment("web", 1, cpu="9"), ignore="Deployment/web")
    assert result.cures == {"Deployment/default/web": []}


def test_explain_cures_a_workload_whose_surge_pod_a_quota_refuses(run):
    quota = thing("v1", "ResourceQuota", "pods", spec={"hard": {"pods": "2"}})
    file = saved("files.json", [*NODES, quota, *rolled(deployment("web", 2))])
    cures = json.loads(run("explain", file, "-o", "json").stdout)["cures"]["Deployment/default/web"]
    assert [cure["causesDowntime"] for cure in cures] == [False, True]
    assert "Fix: set maxSurge: 0 and maxUnavailable: 1" in run("explain", file).stdout


def stored_claim(name, **spec):
    spec |= {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return merge(thing("v1", "PersistentVolumeClaim", name, spec=spec), {"metadata": {"uid": "1"}})


@pytest.mark.parametrize(
    ("named", "first"),
    [
        ({}, "make disk the default StorageClass"),
        ({"storageClassName": "fast"}, "create the StorageClass fast, as a copy of disk"),
    ],
)
def test_explain_cures_a_stored_claim_without_a_class(named, first):
    user = pod("p", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    disk = thing("storage.k8s.io/v1", "StorageClass", "disk", provisioner="disk.example.com")
    [answer] = labctl.explain(NODES, disk, stored_claim("data", **named), user).pods.values()
    with_a_class, anew = answer.cures
    assert (with_a_class.changes, [edit.action for edit in anew.edits]) == ([first], ["recreate"])


def test_force_deleting_a_pod_on_an_unreachable_node_may_lose_data(monkeypatch):
    monkeypatch.setattr(seeds, "MOST_SEEDS", 1)  # with another seed, another pod is on that node
    web = merge(deployment("web", 3), {"kind": "StatefulSet"})
    [[cure]] = labctl.simulate(NODES, web, unreachable="n0").cures.values()
    assert (cure.changes[0].split()[0], cure.loses_data) == ("force-delete", True)
