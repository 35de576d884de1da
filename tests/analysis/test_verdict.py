"""The verdict of `simulate`, and `--ignore`."""

from xml.etree import ElementTree as ET

import pytest

import labctl
from tests.analysis.objects import deployment, node, pod, saved
from tests.analysis.test_check import NODES, made

CLAIMS = [{"name": "gpu", "resourceClaimName": "gpu"}]
HUGE = deployment("web", 1, nodeSelector={"pool": "none"})
ROLLOUT = deployment("canary", 1) | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}


@pytest.mark.parametrize(
    ("objects", "verdict", "severities"),
    [
        ([deployment("web", 1)], "pass", set()),
        ([HUGE], "fail", {"down"}),
        (
            [deployment("web", 3, cpu="3")],
            "fail",
            {"short"},
        ),
        ([pod("p", nodeSelector={"pool": "none"})], "fail", {"stuck"}),
        ([ROLLOUT], "unknown", {"unknown"}),
        ([deployment("web", 1, resourceClaims=CLAIMS)], "unknown", {"unknown"}),
        ([pod("p", resourceClaims=CLAIMS)], "unknown", {"unknown"}),
        ([HUGE, ROLLOUT], "fail", {"down", "unknown"}),
    ],
)
def test_the_verdict_follows_from_the_findings(objects, verdict, severities):
    result = labctl.simulate(NODES, objects)
    assert (result.verdict, {each.severity for each in result.findings}) == (verdict, severities)
    assert list(result.problems) == [each.subject for each in result.findings]


@pytest.mark.parametrize(
    ("ignore", "verdict"),
    [
        (["Deployment/web"], "unknown"),
        (["deployment/default/w*", "Rollout/*"], "pass"),
        (["Deployment/shop/web", "Rollout/canary"], "fail"),
        (["Deployment/web", "Rollout/shop/canary"], "unknown"),
        (["Deployment/web", "Rollout/default/canary"], "pass"),
        (["StatefulSet/*", "Pod/*"], "fail"),
    ],
)
def test_ignored_problems_are_reported_and_do_not_count(ignore, verdict):
    result = labctl.simulate(NODES, HUGE, ROLLOUT, ignore=ignore)
    assert (result.verdict, len(result.problems)) == (verdict, 2)


def test_ignoring_a_workload_ignores_its_pods():
    assert (
        labctl.simulate(NODES, deployment("web", 2, resourceClaims=CLAIMS), ignore="Deployment/web").verdict == "pass"
    )


def test_the_command_names_what_it_ignores_and_what_matches_nothing(labctl):
    file = saved("c.json", [*NODES, HUGE])
    done = labctl("simulate", file, "--check", "--ignore", "Deployment/web", "--ignore", "Job/x", "--junit", "j.xml")
    assert "Down, ignored: Deployment default/web" in done.stdout
    assert "--ignore Job/x matches no problem" in done.stderr
    assert "Deployment/web matches" not in done.stderr
    report = ET.parse("j.xml").getroot()
    assert (report.get("failures"), report.get("skipped"), len(list(report.iter("skipped")))) == ("0", "1", 1)
    assert "KIND/NAME" in labctl("simulate", file, "--ignore", "web", code=2).stderr


def test_an_unknown_verdict_does_not_pass_the_check(labctl):
    file = saved("c.json", [*NODES, made("kustomize.config.k8s.io/v1beta1", "Kustomization")])
    assert "cannot tell" in labctl("simulate", file, "--check", code=1).stdout


def test_custom_resources_of_one_name_are_told_apart_by_namespace():
    other = ROLLOUT | {"metadata": {"name": "canary", "namespace": "staging"}}
    result = labctl.simulate(NODES, ROLLOUT, other, namespace="shop", ignore="Rollout/shop/canary")
    assert (result.verdict, [each.ignored for each in result.findings]) == ("unknown", [True, False])


@pytest.mark.parametrize(("cpu", "verdict"), [("1", "pass"), ("3", "fail")])
@pytest.mark.parametrize(
    ("kind", "hold", "words"),
    [
        ("Deployment", {"paused": True}, "once it is resumed"),
        ("StatefulSet", {"updateStrategy": {"rollingUpdate": {"partition": 2}}}, "partition"),
        ("StatefulSet", {"updateStrategy": {"rollingUpdate": {"partition": 1}}}, "partition"),
    ],
)
def test_a_rollout_that_is_held_back_is_judged_by_whether_it_could_finish(kind, hold, words, cpu, verdict):
    old, new = (deployment("web", 2, cpu=each) | {"kind": kind} for each in ("500m", cpu))
    new["spec"] |= hold
    result = labctl.simulate([node("a")], old, new)
    assert result.verdict == verdict
    assert all(words in cause and "Insufficient cpu" in cause for cause in result.problems.values())
    assert result.workloads[f"{kind}/default/web"].updated < 2


@pytest.mark.parametrize(
    ("make", "limit", "verdict"),
    [
        (lambda **spec: deployment("web", 1, **spec), {"tolerationSeconds": 60}, "unknown"),
        (lambda **spec: deployment("web", 1, **spec), {}, "pass"),
        (lambda **spec: pod("p", **spec), {"tolerationSeconds": 60}, "fail"),
    ],
)
def test_a_new_pod_that_a_taint_will_evict_does_not_pass(make, limit, verdict):
    tainted = node("a", taints=[{"key": "spot", "effect": "NoExecute"}])
    result = labctl.simulate([tainted], make(tolerations=[{"key": "spot", "effect": "NoExecute"} | limit]))
    assert result.verdict == verdict
    assert all("spot evicts it from a after 60 s" in cause for cause in result.problems.values())


def test_a_pod_that_was_on_a_tainted_node_already_is_no_problem():
    running = pod("p", nodeName="a")
    running["metadata"]["uid"] = "p"
    assert labctl.simulate([node("a", taints=[{"key": "spot", "effect": "NoExecute"}]), running]).verdict == "pass"


@pytest.mark.parametrize(
    ("resource", "verdict"),
    [
        (made("helm.toolkit.fluxcd.io/v2", "HelmRelease", spec={"chart": {"spec": {"chart": "web"}}}), "unknown"),
        (made("argoproj.io/v1alpha1", "Application", spec={"source": {"path": "web"}}), "unknown"),
        (made("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", spec={"updatePolicy": {"minReplicas": 1}}), "pass"),
        (made("kyverno.io/v1", "ClusterPolicy", spec={"pattern": {"containers": [{"image": "!*:latest"}]}}), "pass"),
        (ROLLOUT | {"metadata": {"name": "canary", "annotations": {"helm.sh/hook": "test"}}}, "pass"),
        (ROLLOUT | {"metadata": {"name": "canary", "annotations": {"helm.sh/hook": "pre-install"}}}, "unknown"),
    ],
)
def test_a_custom_resource_is_unknown_only_if_it_may_lead_to_pods(resource, verdict):
    assert labctl.simulate(NODES, resource).verdict == verdict


def daemon_set(**spec):
    obj = deployment("agent", 1, **spec) | {"kind": "DaemonSet"}
    del obj["spec"]["replicas"]
    return obj


def test_a_daemon_set_that_loses_every_node_is_down():
    labctl.simulate(node("a"), node("b"), daemon_set(), save="before.json")
    result = labctl.simulate("before.json", daemon_set(nodeSelector={"pool": "none"}))
    assert [(each.subject, each.severity) for each in result.findings] == [("DaemonSet/default/agent", "down")]
    on_a = daemon_set(nodeSelector={"kubernetes.io/hostname": "a"})
    assert labctl.simulate("before.json", on_a, lose="a").verdict == "pass"


def test_a_new_daemon_set_for_other_nodes_passes_and_is_named(run):
    file = saved("c.json", [node("a"), daemon_set(nodeSelector={"kubernetes.io/os": "windows"})])
    assert "no node suits DaemonSet default/agent" in run("simulate", file, "--check", columns=200).stdout
