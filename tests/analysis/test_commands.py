import json
import re
from collections import Counter
from pathlib import Path

import pytest

from labctl.common.errors import InputError, NotModelled
from labctl.kube.encoding.documents import dump
from tests.analysis.objects import PACKING, config, deployment, node, pod, pods, saved

GPU = {"key": "gpu", "value": "[/yes]", "effect": "NoSchedule"}
SILVER = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "silver"}, "value": 1}
NODES = [node("big", "8"), node("small", "1"), node("tainted", taints=[GPU])]
CLAIMS = [{"name": "gpu", "resourceClaimName": "gpu"}]


def flat(text):
    return " ".join(text.split())


def test_explain_judges_each_pod_alone(ask):
    answers = ask("explain", saved("c", [*NODES, *pods(2, cpu="6"), pod("old", nodeName="big")]))["pods"]
    assert list(answers) == ["default/web-0", "default/web-1"]
    for answer in answers.values():
        assert answer.keys() >= {"feasible", "best", "scores", "rejected", "message", "preemption"}
        assert answer["feasible"] == answer["best"] == list(answer["scores"]) == ["big"]
        assert answer["rejected"]["tainted"]["plugin"] == "TaintToleration"
        assert answer["rejected"]["small"]["reasons"] == ["Insufficient cpu"]


def test_simulate_places_in_queue_order_and_a_pending_pod_is_an_answer(labctl):
    gated = pod("gated", schedulingGates=[{"name": "example.com/wait"}])
    objects = [*NODES, pod("low", "6"), gated, pod("high", "6", priorityClassName="system-node-critical")]
    answers = json.loads(labctl("simulate", "-", "-o", "json", stdin="---\n".join(map(dump, objects))).stdout)["pods"]
    assert list(answers) == ["default/high", "default/low", "default/gated"]
    assert answers["default/high"] == {"node": "big", "message": None}
    assert answers["default/low"]["node"] is answers["default/gated"]["node"] is None
    assert answers["default/low"]["message"].startswith("0/3 nodes are available")


def test_both_tell_of_preemption(ask, run):
    file = saved(
        "c", [node("n"), pod("old", "3", nodeName="n"), pod("new", "3", priorityClassName="system-node-critical")]
    )
    assert ask("explain", file)["pods"]["default/new"]["preemption"]["victims"] == ["default/old"]
    result = ask("simulate", file)
    assert result["pods"] == {"default/new": {"node": "n", "message": None}}
    eviction = {"node": "n", "by": "default/new", "reason": "preemption", "hasController": False}
    assert result["evicted"] == {"default/old": eviction}
    assert "would evict default/old from n" in run("explain", file).stdout
    assert "1 pod evicted" in run("simulate", file).stdout


def test_the_options_reach_the_scheduler(ask):
    def nodes(*options):
        answers = ask("simulate", saved("c", pods(4, cpu="100m")), "--topology", "fleet:9", *options)["pods"]
        return [answer["node"] for answer in answers.values()]

    assert nodes("--seed", 1) == nodes("--seed", 1) != nodes("--seed", 2)
    assert len(set(nodes())) == 4
    assert len(set(nodes("--config", saved("packing", config(PACKING))))) == 1
    file = saved("t", [NODES[2], pod("p")])
    assert "{gpu: [/yes]}" in ask("simulate", file, "--kube-version", "1.30")["pods"]["default/p"]["message"]
    assert "taint(s)" in ask("simulate", file)["pods"]["default/p"]["message"]


@pytest.mark.parametrize("columns", [40, 80])
def test_explain_gives_the_facts_that_the_message_lacks(run, columns):
    objects = [*NODES, pod("old", "6500m", nodeName="big"), *pods(3, cpu="2"), pod("ssd", nodeSelector={"disk": "ssd"})]
    text = flat(run("explain", saved("c", objects), "--verbose", columns=columns).stdout)
    assert "default/web-0 and 2 pods like it are Pending" in text
    assert "cpu: 2 wanted; 1500m of 8 not yet requested" in text
    assert "taint gpu=[/yes]:NoSchedule" in text
    assert "nodeSelector needs disk=ssd; no node has the label disk" in text


@pytest.mark.parametrize("columns", [30, 50, 120])
def test_explain_shows_every_score_at_any_width(run, ask, columns):
    file = saved("c", [*NODES, pod("p")])
    text = run("explain", file, columns=columns).stdout
    assert max(map(len, text.splitlines())) <= columns
    for scores in ask("explain", file)["pods"]["default/p"]["scores"].values():
        assert {sum(scores.values()), *scores.values()} <= set(map(int, re.findall(r"\d+", text)))


def test_a_running_pod_or_a_controller_can_be_asked_about(ask):
    file = saved("c", [*NODES, pod("old", "7", nodeName="big"), deployment("web", 2), pod("other")])
    assert ask("explain", file, "--pod", "default/old")["pods"]["default/old"]["best"] == ["big"]
    assert [key[:12] for key in ask("explain", file, "--pod", "web")["pods"]] == ["default/web-"] * 2
    with pytest.raises(InputError, match='did you mean "other"'):
        ask("explain", file, "--pod", "ohter")


def test_reschedule_moves_only_what_the_model_can_place(run):
    staying = [
        pod("agent", owner="DaemonSet", nodeName="a"),
        pod("batch", schedulerName="volcano", nodeName="a"),
        pod("trainer", resourceClaims=CLAIMS, nodeName="a"),
    ]
    file = saved("c", [node("a", "8"), node("b", "8"), *staying, *pods(2, nodeName="a")])
    assert "--reschedule" in run("simulate", file).stdout
    done = run("simulate", file, "--reschedule", "-o", "json")
    assert json.loads(done.stdout)["pods"] == {f"default/web-{n}": {"node": "b", "message": None} for n in range(2)}
    assert "volcano" in done.stderr
    assert "not modelled: resource claims" in flat(done.stderr)


@pytest.mark.parametrize("command", ["explain", "simulate", "compare"])
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (config({"plugins": {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}}}), "Coscheduling"),
        (config(extenders=[{"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter"}]), "extender"),
    ],
    ids=["plugin", "extender"],
)
def test_a_config_beyond_the_model_gets_no_answer(run, command, settings, cause):
    with pytest.raises(NotModelled, match=cause):
        run(command, saved("c", [*NODES, pod("p")]), "--config", saved("config", settings))


def test_an_unmodelled_pod_is_listed_and_the_rest_are_answered(labctl, ask, run):
    file = saved("c", [*NODES, pod("plain"), pod("trainer", resourceClaims=CLAIMS)])
    done = labctl("explain", file, "--pod", "trainer", "-o", "json", code=2)
    assert done.stdout == ""
    assert "not modelled: pod default/trainer" in done.stderr
    answers = ask("explain", file)
    assert (list(answers["pods"]), list(answers["notModelled"])) == (["default/plain"], ["default/trainer"])
    assert "default/trainer: resource claims" in run("explain", file).stdout


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([pod("p", "lots")], ["Pod default/p", "spec.containers[0].resources.requests", "lots"]),
        ([SILVER, pod("p", priorityClassName="gold")], ["Pod default/p", "priorityClassName", "gold"]),
        ([pod("p", nodeSelecter={"a": "b"})], ["Pod default/p", "nodeSelecter", "nodeSelector"]),
        ([node("big")], ["Node big", "metadata.name"]),
        ([deployment("web", 2_000_000_000)], ["Deployment default/web", "spec.replicas", "limit"]),
    ],
    ids=["quantity", "class", "misspelt", "twice", "replicas"],
)
def test_a_bad_object_is_named_with_its_file_and_field(run, objects, words):
    with pytest.raises(InputError) as refusal:
        run("simulate", saved("nodes.json", NODES), saved("bad.json", objects))
    assert str(refusal.value).startswith("bad.json: ")
    assert [word for word in words if word not in str(refusal.value)] == []


def test_json_that_is_too_deep_to_walk_is_refused(run):
    Path("deep").write_text(json.dumps(pod("p", priority=None, affinity="?")).replace('"?"', "[" * 700 + "]" * 700))
    # From Python 3.12 on this depth is within the limit, and the field's type is what is wrong.
    with pytest.raises(InputError, match=r"deep: (nested deeper|Pod default/p: spec\.affinity)"):
        run("simulate", "deep")


def test_only_kinds_that_may_have_been_meant_are_remarked_on(run):
    groups = {"v1": "ConfigMap Secret Endpoints", "example.test/v1": "ServiceMonitor Role Deploymnet"}
    others = [{"apiVersion": group, "kind": kind} for group, kinds in groups.items() for kind in kinds.split()]
    others.append({"apiVersion": "batch/v1", "kind": "CronJob", "spec": {"jobTemplate": deployment("job", 1)}})
    notes = flat(run("simulate", saved("c", [*NODES, *others, config()])).stderr)
    assert re.findall(r"of kind (\w+)", notes) == ["Deploymnet", "CronJob", "KubeSchedulerConfiguration"]


def test_files_without_nodes_or_without_anything(run):
    assert "--topology" in run("simulate", saved("c", [pod("p")])).stderr
    Path("empty").write_text("# nothing\n---\n")
    assert "empty is empty" in run("simulate", "c", "empty").stderr
    with pytest.raises(InputError, match="no objects in empty"):
        run("simulate", "empty")


def test_large_results_are_summaries(run, ask):
    unlike = [pod(f"p{number}", f"{number + 1}m") for number in range(100)]
    file = saved("c", [*(node(f"n{number}", zone="ab"[number % 2]) for number in range(300)), *unlike, *pods(300)])
    text = run("simulate", file, "--verbose").stdout
    assert len(text.splitlines()) < 60
    by_count = Counter(Counter(answer["node"] for answer in ask("simulate", file)["pods"].values()).values())
    assert re.search(rf"^ 1 +{by_count[1]} ", text, re.MULTILINE)
    assert "360 more pods were not judged" in flat(run("explain", file).stdout)
