"""What a change leads to. The dumps are of real 1.34.3 control planes, and the right results are what those did."""

import json
from pathlib import Path
from xml.etree import ElementTree as ET

import pytest

from labctl.common.errors import InputError, NotModelled
from tests.analysis.objects import deployment, node, pod, saved

CASES = Path(__file__).parents[1] / "data" / "cases"


def files(folder, *names):
    return [CASES / folder / f"{name}.yaml" for name in names]


def counts(result, workload):
    found = result["workloads"][workload]
    return found["running"], found["updated"], found["pending"]


@pytest.mark.parametrize(
    ("given", "workload", "right", "why"),
    [
        ("raised-requests-rollout input deployment statefulset", "Deployment/default/web", (2, 0, 1), "cpu"),
        ("raised-requests-rollout input deployment statefulset", "StatefulSet/default/db", (0, 0, 1), "db-0 is Pend"),
        ("rollout-anti-affinity input deployment", "Deployment/default/web", (3, 0, 1), "anti-affinity"),
        ("rollout-anti-affinity stuck fixed", "Deployment/default/web", (3, 3, 0), None),
        ("daemonset-full-node input fixed", "DaemonSet/default/logs", (3, 3, 0), None),
        ("immediate-class-statefulset input statefulset", "StatefulSet/default/zk", (3, 3, 0), None),
        ("ephemeral-volume-job input job", "Job/default/compact", (1, 1, 0), None),
        ("limitrange-max input over-default-limit", "Deployment/default/over", (0, 0, 0), "or equal to the limit"),
        ("quota-full with-quota", "Deployment/default/web", (1, 0, 0), "exceeded quota: q, requested: pods=1, used"),
        ("quota-full input", "Deployment/default/web", (1, 0, 0), "exceeded quota: q"),
        ("small nodes running-web web-v2", "Deployment/default/web", (2, 0, 1), "Insufficient cpu"),
        ("small nodes running-web web-v1", "Deployment/default/web", (2, 2, 0), None),
        ("small nodes lost-node", "ReplicaSet/default/web-abc", (0, 0, 1), "Insufficient cpu"),
    ],
)
def test_a_real_cluster_ended_so(ask, one_run, given, workload, right, why):
    result = ask("simulate", *files(*given.split()))
    assert counts(result, workload) == right
    said = result["workloads"][workload]["why"]
    assert why in said if why else said is None


def test_a_daemon_sets_new_pod_evicts_a_bare_one(ask, run):
    given = files("daemonset-full-node", "input", "fixed")
    assert list(ask("simulate", *given)["evicted"]) == ["default/hog"]
    assert "will not come back" in run("simulate", *given, "--verbose").stdout


def test_a_bare_pod_gets_its_ephemeral_claim(ask):
    assert ask("simulate", *files("ephemeral-volume-job", "input", "job"))["pods"]["default/scratch"]["node"]


def test_explain_judges_after_a_claim_has_bound(ask):
    pods = ask("explain", *files("static-pv-pvc-pod-one-file", "input", "app"))["pods"]
    assert "didn't match PersistentVolume's node affinity" in pods["default/svc"]["message"]
    assert pods["default/svc-free"]["best"] == ["n3"]


def test_explain_judges_the_new_templates_pods(ask):
    pods = ask("explain", *files("raised-requests-rollout", "input", "deployment", "statefulset"))["pods"]
    assert sorted(name[:10] for name in pods) == ["default/db", "default/we"]
    assert all("Insufficient cpu" in each["message"] for each in pods.values())


def test_a_claim_that_waited_for_its_provisioner_goes_on_waiting(ask):
    [outcome] = ask("simulate", *files("provisioner-never-answers", "input"))["pods"].values()
    assert (outcome["node"], "binding volumes" in outcome["message"]) == (None, True)


def test_the_view_leads_with_what_is_stuck(run):
    shown = run("simulate", *files("rollout-anti-affinity", "input", "deployment")).stdout.splitlines()
    assert shown[0] == "The rollout fails: Deployment default/web is stuck."
    assert shown[2] == "Stuck: Deployment default/web (3 of 3 running, 3 old pods, 1 Pending)"


class TestTheGate:
    @pytest.mark.parametrize(
        ("given", "options", "problem"),
        [
            ("small nodes running-web web-v1", [], None),
            ("rollout-anti-affinity stuck fixed", [], None),
            ("rollout-anti-affinity stuck", [], None),  # no worse than it was
            ("small nodes running-web web-v2", [], "Deployment/default/web"),
            ("limitrange-max input over-default-limit", [], "Deployment/default/over"),
            ("daemonset-full-node input fixed", [], "default/hog"),
            ("rollout-anti-affinity input", ["--drain", "n1"], "Deployment/default/web"),
            ("small nodes running-web", ["--lose", "n1"], None),
        ],
    )
    def test_it_fails_only_what_the_change_harms(self, labctl, given, options, problem):
        arguments = [*files(*given.split()), *options, "--check", "--junit", "out/gate.xml", "-o", "json"]
        result = json.loads(labctl("simulate", *arguments, code=int(bool(problem))).stdout)
        failed = [case.get("name") for case in ET.parse("out/gate.xml").iter("testcase") if len(case)]
        assert list(result["problems"]) == failed == [problem] * bool(problem)

    def test_what_cannot_be_judged_fails_it(self, labctl):
        claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
        file = saved("c", [node("n"), pod("plain"), pod("odd", resourceClaims=claims)])
        result = json.loads(labctl("simulate", file, "-o", "json").stdout)
        assert (list(result["pods"]), list(result["notModelled"])) == (["default/plain"], ["default/odd"])
        assert "Unknown: default/odd\n    not modelled" in labctl("simulate", file, "--check", code=1).stdout

    def test_a_namespace_is_given_to_objects_that_name_none(self, ask):
        file = saved("c", [node("n"), deployment("web", 1), pod("bare")])
        result = ask("simulate", file, "-n", "shop")
        assert list(result["workloads"]) == ["Deployment/shop/web"]
        assert "default/bare" in result["pods"]


def test_nothing_answered_is_an_error(run):
    file = saved("c", [node("n"), deployment("web", 1, priorityClassName="high")])
    with pytest.raises(NotModelled, match="PriorityClass high, and the files hold none"):
        run("simulate", file)


@pytest.mark.parametrize(("nodes", "words"), [("n3", 'no node "n3"'), ("zone=x", "No node has the label zone=x")])
@pytest.mark.parametrize("option", ["--drain", "--lose"])
def test_nodes_that_are_not_there_are_refused(run, option, nodes, words):
    with pytest.raises(InputError, match=words):
        run("simulate", saved("c", [node("n1")]), option, nodes)
