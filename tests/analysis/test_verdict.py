"""The verdict of `simulate`, and `--ignore`."""

from xml.etree import ElementTree as ET

import pytest

import labctl
from tests.analysis.objects import deployment, pod, saved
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
