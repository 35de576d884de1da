"""`simulate --save`."""

import json
from pathlib import Path

import pytest

import labctl
from labctl.analysis.simulate import seeds
from tests.analysis.next_questions.objects import budget, recorded
from tests.analysis.objects import PACKING, config, deployment, node, pod, saved
from tests.analysis.test_check import autoscaler

pytestmark = pytest.mark.slow

NODES = [node("n1"), node("n2")]
WEB = "Deployment/default/web"


@pytest.fixture(autouse=True)
def _one_seed(monkeypatch, tmp_path):
    monkeypatch.setattr(seeds, "MOST_SEEDS", 1)
    monkeypatch.chdir(tmp_path)


def counts(result):
    return {name: (each.wanted, each.running, each.updated, each.pending) for name, each in result.workloads.items()}


def assert_at_rest(result, file):
    again = labctl.simulate(file)
    assert (again.evicted, dict(again.by_node())) == ({}, {})
    assert (again.verdict, again.problems.keys()) == (result.verdict, result.problems.keys())
    assert (counts(again), again.stalled.keys()) == (counts(result), result.stalled.keys())
    assert again.before == again.after == result.after


def with_secret(value, replicas=2):
    web = deployment("web", replicas)
    web["spec"]["template"]["spec"]["containers"][0] |= {"env": [{"name": "KEY", "value": value}], "args": [value]}
    web["spec"]["template"]["metadata"]["annotations"] = {"token": value}
    return web


@pytest.mark.parametrize("recording", recorded(5), ids=lambda each: each.change.name)
def test_a_saved_cluster_is_at_rest_and_gives_the_same_next_answer(recording):
    case = recording.change
    nodes = {"drain": case.drain, "lose": case.lose, "unreachable": case.unreachable}
    both = labctl.simulate(recording.before, case.files, **nodes, save="both.json")
    assert_at_rest(both, "both.json")
    labctl.simulate(recording.before, case.files, save="first.json")
    second = labctl.simulate("first.json", **nodes)
    assert second.verdict == both.verdict
    assert not labctl.simulate("first.json", case.files).by_node()


@pytest.mark.parametrize("name", ["out.yaml", "out.json"])
def test_secrets_are_left_out_but_a_change_to_one_still_rolls(name):
    bare = pod("bare") | {"spec": with_secret("hunter2")["spec"]["template"]["spec"]}
    labctl.simulate(NODES, with_secret("hunter2"), bare, save=name)
    assert "hunter2" not in Path(name).read_text()
    assert not labctl.simulate(name, with_secret("hunter2")).pods
    assert len(labctl.simulate(name, with_secret("other")).pods) == 2
    labctl.simulate(NODES, save=name)  # an earlier result is replaced


def test_the_cordon_the_config_and_the_autoscalers_are_saved():
    labctl.simulate(
        NODES, node("n3"), deployment("web", 1), autoscaler(3, 5), drain="n1", config=config(PACKING), save="a"
    )
    result = labctl.simulate("a", deployment("web", 9))
    assert result.workloads[WEB].running == 5
    assert len(result.by_node()) == 1 and "n1" not in result.by_node()


def test_what_is_not_modelled_stays_unknown():
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    for obj in (deployment("web", 1, resourceClaims=claims), pod("p", resourceClaims=claims)):
        labctl.simulate(NODES, obj, save="a.json")
        assert labctl.simulate("a.json", drain="n1").verdict == "unknown"


def test_a_kind_that_the_dump_lacked_is_not_taken_to_be_empty():
    labctl.simulate(NODES, save="a.json")
    user = pod("p", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    assert labctl.simulate("a.json", user).verdict == labctl.simulate(NODES, user).verdict == "unknown"


def test_no_input_and_no_other_file_is_replaced(labctl):
    labctl("simulate", saved("c.json", NODES), "--save", "a.json")
    document = json.loads(Path("a.json").read_text())
    del document["labctl"]["simulated"]
    saved("real.json", document)
    before = {path: path.read_bytes() for path in Path().glob("*.json")}
    assert "overwrite the input" in labctl("simulate", "a.json", "--save", "./a.json", code=2).stderr
    assert "already exists" in labctl("simulate", "c.json", "--save", "real.json", code=2).stderr
    assert "its own file" in labctl("simulate", "c.json", "--save", "x", "--html", "x", code=2).stderr
    assert {path: path.read_bytes() for path in before} == before


def test_the_library_does_not_replace_a_loaded_input():
    labctl.simulate(NODES, save="a.json")
    with pytest.raises(labctl.InputError, match="overwrite the input"):
        labctl.simulate(labctl.load("a.json"), save="a.json")


def test_a_workload_that_the_saved_change_left_stuck_fails_until_it_is_fixed():
    labctl.simulate(NODES, deployment("web", 1, cpu="9"), save="a.json")
    assert list(labctl.simulate("a.json", deployment("other", 1), save="b.json").problems) == [WEB]
    assert "Insufficient cpu" in labctl.simulate("b.json").problems[WEB]
    assert labctl.simulate("b.json", deployment("web", 1)).verdict == "pass"
    assert labctl.simulate("b.json", node("large", cpu="16")).verdict == "pass"


def test_an_ignored_problem_is_not_saved():
    labctl.simulate(NODES, deployment("web", 1, cpu="9"), ignore="Deployment/web", save="a.json")
    assert labctl.simulate("a.json").verdict == "pass"


def test_a_blocked_drain_is_resolved_by_draining_again():
    objects = NODES, deployment("web", 2), budget("web", maxUnavailable=0)
    labctl.simulate(objects, drain="n1", save="a.json")
    assert labctl.simulate("a.json").verdict == "fail"
    assert labctl.simulate("a.json", budget("web", maxUnavailable=1), drain="n1").verdict == "pass"


def test_a_refused_object_stays_a_problem_and_its_values_are_not_saved():
    labctl.simulate(NODES, deployment("web", 1, dnsPolicy="hunter2"), save="a.json")
    assert "hunter2" not in Path("a.json").read_text()
    assert labctl.simulate("a.json").verdict == "fail"
    assert labctl.simulate("a.json", deployment("web", 1)).verdict == "pass"
