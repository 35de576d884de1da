"""A report says what it left out, what the API server would refuse, and what a cure costs."""

import json

import labctl
from labctl.analysis.simulate import seeds
from labctl.report.analysis import pages
from tests.analysis.objects import ZONE, deployment, node, pod, saved
from tests.report.test_answer_first import BUDGET, NODES, flat

CUT_OFF = "The search for cures was cut off at its limit, so it may have missed one for Deployment default/"


def unplaceable(count):
    return [deployment(f"app{number:02}", 1, nodeSelector={"pool": "none"}) for number in range(count)]


def test_workloads_past_the_limit_of_the_search_are_named(run):
    file = saved("c", [*NODES, *unplaceable(31)])
    for command in ("simulate", "explain"):
        assert f"{CUT_OFF}app30." in flat(run(command, file).stdout)
    assert json.loads(run("explain", file, "-o", "json").stdout)["curesCutOff"] == ["Deployment/default/app30"]


def test_a_change_that_is_unplaceable_to_run_again_says_so(monkeypatch):
    objects = [*NODES, *unplaceable(1)]
    assert labctl.simulate(objects).cures_cut_off == labctl.explain(objects).cures_cut_off == []
    monkeypatch.setattr(seeds, "WORK_BUDGET", 1)
    result = labctl.simulate(objects)
    assert result.cures_cut_off == labctl.explain(objects).cures_cut_off == ["Deployment/default/app00"]
    assert CUT_OFF in pages.of_simulation(result).decode()


def test_explain_says_that_later_pods_were_not_judged(run):
    pods = [pod(f"p{number}", f"{number + 1}m") for number in range(40)]
    text = flat(run("explain", saved("c", [node("a"), *pods, pod("z", "9")])).stdout)
    assert text.startswith("40 pods can be scheduled. 1 more pod was not judged, because this view stops after 40")


def test_a_refused_object_is_not_called_stuck_and_its_cause_is_said_once(run):
    file = saved("c.json", [*NODES, deployment("Web_1", 1)])
    result = run("simulate", file)
    text = flat(result.stdout + result.stderr)
    assert text.startswith("The rollout fails: the API server would refuse at least one object. Refused: c.json: ")
    assert (text.count("would refuse it"), "stuck" in text.lower()) == (1, False)
    assert "would refuse it" in flat(run("explain", file).stderr)


def test_a_cure_that_lets_a_drain_empty_a_volume_says_so():
    web = deployment("web", 3, volumes=[{"name": "scratch", "emptyDir": {}}])
    result = labctl.simulate([*NODES, web, BUDGET], drain="a")
    cure = result.cures[next(iter(result.problems))][0]
    assert (result.lost_data, cure.loses_data) == ({}, True)
    assert "The drain then loses the data in the emptyDir scratch of Deployment default/web." in cure.caveats


def test_a_rolling_drain_gets_a_cure_although_a_later_node_blocks_too():
    objects = [node("a", zone="x"), node("a2", zone="x"), node("b", zone="y"), node("b2", zone="y")]
    for name in "xy":
        spec = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": name}}}
        objects += [deployment(name, 2, nodeSelector={ZONE: name}), BUDGET | {"metadata": {"name": name}, "spec": spec}]
    [cure] = labctl.simulate(objects, drain=["a", "b"], rolling=True).cures["Deployment/default/x"]
    assert cure.changes == ["set maxUnavailable: 1 in the budget default/x"]
    assert cure.caveats == ["The rolling drain then stops at b, for Deployment default/y."]
