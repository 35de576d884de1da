import json
from pathlib import Path

import pytest

from labctl.kube.objects.types import HOSTNAME, ZONE
from tests.analysis.objects import deployment, node, pod, saved

CASES = Path(__file__).parents[2] / "data" / "cases"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PUZZLES = {
    "host-port-held-by-svclb": (["input"], ["80/TCP", "443/TCP", "held by kube-system/svclb-edge-dfssl"]),
    "rollout-anti-affinity": (
        ["stuck"],
        ["app=web", HOSTNAME, *(f"default/web-7bfcb9f88-{each}" for each in ("gsvcr", "vpw2n", "5j59m"))],
    ),
    "two-volumes-two-zones": (
        ["input"],
        [
            f"claim logs is bound to the volume pv-a, which needs {ZONE}=zone-a",
            f"claim scans is bound to the volume pv-b, which needs {ZONE}=zone-b",
        ],
    ),
    "local-pv-statefulset": (["after"], ["claim data-store-2", "disk-3 has 10G where the claim asks for 10Gi"]),
    "spread-key-on-no-node": (["input", "deployment"], [f"no node has the label {ZONE}"]),
    "spread-without-selector": (["input", "deployment"], ["has no labelSelector", "does nothing"]),
    "provisioner-never-answers": (["input"], ["node n2 is chosen", "claim data waits for its provisioner ebs.csi"]),
}


def flat(text):
    return " ".join(text.split())


def changes(answer):
    return [cure["changes"] for cure in answer["cures"]]


@pytest.fixture
def answer(ask):
    return lambda *objects: ask("explain", saved("c", list(objects)), "--pod", "p")["pods"]["default/p"]


@pytest.mark.parametrize("name", PUZZLES)
def test_the_question_of_a_public_report_is_answered(run, ask, name):
    files, words = PUZZLES[name]
    paths = [CASES / name / f"{file}.yaml" for file in files]
    for text in (flat(run("explain", *paths, columns=200).stdout), json.dumps(ask("explain", *paths))):
        assert [each for each in words if each not in text] == []


def test_a_pod_that_waits_for_its_volume_is_not_said_to_fit(run):
    assert " is Pending: " in run("explain", CASES / "provisioner-never-answers/input.yaml").stdout.splitlines()[0]


def test_each_node_has_its_own_amounts_and_every_plugin_that_refuses_it(answer):
    tainted = node("small", "1", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    found = answer(node("big", "8"), tainted, pod("old", "6500m", nodeName="big"), pod("p", "2"))
    causes = {name: [(c["plugin"], c["found"]) for c in each["causes"]] for name, each in found["rejected"].items()}
    assert causes == {
        "big": [("NodeResourcesFit", "1500m of 8 not yet requested; default/old has 6500m")],
        "small": [("TaintToleration", ""), ("NodeResourcesFit", "1 of 1 not yet requested")],
    }
    assert changes(found) == [["lower the cpu request of the container app to 1500m"], ["add one node like big"]]


def test_a_further_node_must_have_room_beside_its_daemons(answer):
    def cures(daemon):
        return changes(
            answer(node("n"), pod("d", daemon, "DaemonSet", nodeName="n"), pod("o", "1", nodeName="n"), pod("p", "3"))
        )

    assert ["add one node like n"] in cures("1")
    assert ["add one node like n"] not in cures("1100m")


def test_also_beside_a_daemon_that_finds_no_room_on_the_present_one(answer):
    def cures(cpu):
        agent = deployment("agent", 1, cpu=cpu) | {"kind": "DaemonSet"}
        del agent["spec"]["replicas"]
        return changes(answer(node("n"), pod("o", "4", nodeName="n"), agent, pod("p", "3")))

    assert (cures("1"), cures("1100m")) == ([["add one node like n"]], [])


def test_a_resource_that_no_node_has_can_be_done_without(answer):
    container = {"name": "app", "image": "pause", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    assert changes(answer(node("n"), pod("p", containers=[container]))) == [["remove the request for nvidia.com/gpu"]]


def test_a_node_that_its_cloud_has_not_set_up_is_not_tolerated(answer):
    taint = {"key": "node.cloudprovider.kubernetes.io/uninitialized", "value": "true", "effect": "NoSchedule"}
    assert [each[0].split()[0] for each in changes(answer(node("n", taints=[taint]), pod("p")))] == ["repair", "add"]


def test_no_cure_is_one_that_admission_would_refuse(answer):
    limits = {"limits": [{"type": "Container", "min": {"cpu": "2"}}]}
    floor = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "floor"}, "spec": limits}
    assert changes(answer(node("n", "1"), pod("p", "3"))) == [["lower the cpu request of the container app to 1"]]
    assert changes(answer(node("n", "1"), floor, pod("p", "3"))) == []


def test_a_pod_that_no_profile_takes_is_given_to_one(answer):
    held = pod("p", schedulerName="defualt-scheduler", schedulingGates=[{"name": "quota"}])
    assert changes(answer(node("a"), held)) == [
        ["remove the scheduling gate quota", "set the schedulerName to default-scheduler"]
    ]


def test_a_sick_node_is_repaired_and_not_tolerated(answer):
    sick = node("n", taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}])
    assert [each[0].split()[0] for each in changes(answer(sick, pod("p")))] == ["repair", "add"]


def test_a_terminating_pod_is_named_as_such_and_can_be_waited_for(answer):
    old = pod("p-old", nodeName="n")
    old["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "p"}}}
    found = answer(node("n"), old, pod("p", affinity={"podAntiAffinity": {REQUIRED: [term]}}))
    assert found["rejected"]["n"]["causes"][0]["found"] == "the node has default/p-old (terminating)"
    assert changes(found)[0] == ["wait for default/p-old to finish terminating"]


def test_the_skew_of_each_domain(answer):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    asked = pod("p", topologySpreadConstraints=[rule | {"labelSelector": {"matchLabels": {"app": "p"}}}])
    placed = [pod(f"p-{number}", nodeName=name) for number, name in enumerate("aab")]
    found = answer(node("a", zone="a"), node("b", zone="b"), node("c", "100m", zone="c"), *placed, asked)
    assert [found["rejected"][name]["causes"][0]["facts"]["skew"] for name in "ab"] == [3, 2]
    assert [f"raise maxSkew for {ZONE} to 2"] in changes(found)


def test_a_tainted_node_that_counts_as_the_emptiest_domain_can_be_left_out(answer):
    rule = {"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule"}
    asked = pod("p", topologySpreadConstraints=[rule | {"labelSelector": {"matchLabels": {"app": "p"}}}])
    found = answer(
        node("a"), node("cp", taints=[{"key": "cp", "effect": "NoSchedule"}]), pod("p-0", nodeName="a"), asked
    )
    assert [f"set nodeTaintsPolicy to Honor for {HOSTNAME}"] in changes(found)


def test_room_that_is_kept_for_a_nominated_pod_is_named(answer):
    nominee = pod("first", "3") | {"status": {"nominatedNodeName": "n"}}
    [cause] = answer(node("n"), nominee, pod("p", "2"))["rejected"]["n"]["causes"]
    assert cause["objects"] == ["Pod/default/first"]


def test_each_nodes_victims(answer, run):
    objects = [node("a"), node("b"), pod("x", "4", nodeName="a"), *(pod(name, "2", nodeName="b") for name in "yz")]
    plan = answer(*objects, pod("p", "3", priority=9))["preemption"]
    assert plan["candidates"] == {"a": ["default/x"], "b": ["default/y", "default/z"]}
    assert "b default/y, default/z" in flat(run("explain", "c").stdout)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, None),
        ({"tolerations": [{"key": "gpu", "value": "no"}]}, "the nodes' taint is gpu=yes:NoSchedule"),
        ({"tolerations": [{"key": "gpu", "value": "yes"}, {"key": "other"}]}, None),
        ({"affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOSTNAME}]}}}, "has no labelSelector"),
        ({"affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": "rack", "labelSelector": {}}]}}}, "no node has"),
    ],
)
def test_settings_that_do_nothing(answer, settings, words):
    tainted = node("t", taints=[{"key": "gpu", "value": "yes", "effect": "NoSchedule"}])
    warnings = answer(node("n"), tainted, pod("p", **settings))["warnings"]
    assert [words in each for each in warnings] == ([True] if words else [])


def test_a_workload_whose_pods_the_api_refuses_is_named(run, ask):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"pods": "0"}}}
    file = saved("c", [node("n"), quota, deployment("web", 1)])
    assert "exceeded quota: q" in ask("explain", file)["notCreated"]["Deployment/default/web"]
    assert "exceeded quota: q" in flat(run("explain", file, "--pod", "web").stdout)


def test_each_running_pod_is_put_back_before_the_next_is_judged(ask):
    file = saved(
        "c", [node("a"), node("b"), pod("web-1", "3", nodeName="a"), pod("web-2", "3", nodeName="b"), pod("web-3", "3")]
    )
    answers = ask("explain", file, "--pod", "web")["pods"].values()
    assert [(each["takenOff"], each["feasible"]) for each in answers] == [("a", ["a"]), ("b", ["b"]), (None, [])]
