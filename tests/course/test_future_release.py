"""A made-up release, with an unknown default plugin, config field, pod field, flag and feature gate."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from labctl.course.records.checks import Checks
from labctl.course.records.record import Record
from labctl.kube.versions import releases
from labctl.targets.fakes import manifests, topology
from labctl.targets.sim import open_sim, runtime
from tests.analysis.objects import pod

FUTURE = ("--kube-version", "v1.99.2-vendor.1")
UNKNOWN = ('plugin "TeaLeaves"', 'field "brewing"', "flag --steep-for", 'feature gate "Kettles"')
CAVEAT = "Kubernetes 1.99 is not proved against its binaries"


@pytest.fixture(autouse=True)
def future(monkeypatch):
    def configz(config, release):
        answer = to_configz(config, release)
        answer["componentconfig"]["brewing"] = {"minutes": 3}
        for profile in answer["componentconfig"]["profiles"]:
            profile["plugins"]["multiPoint"].setdefault("enabled", []).append({"name": "TeaLeaves", "weight": 2})
        return answer

    to_configz, flags = runtime.to_configz, ("--steep-for=3m", "--feature-gates=Kettles=true")
    monkeypatch.setattr(runtime, "to_configz", configz)
    monkeypatch.setattr(manifests, "_SCHEDULER_FLAGS", (*manifests._SCHEDULER_FLAGS, *flags))


def said(done):
    return " ".join((done.stdout + done.stderr).split())


def assert_assumed(text, unknown=UNKNOWN):
    assert CAVEAT in text
    assert [each for each in unknown if f"unknown {each}" not in text] == []


def test_doctor_warns(cli):
    assert_assumed(said(cli("doctor", *FUTURE)))


def test_a_plan_is_made_where_a_proved_release_refuses(cli):
    assert_assumed(said(cli("scheduler", "plan", "--set", "percentageOfNodesToScore=50", *FUTURE)), UNKNOWN[2:])
    assert "unknown flag: --steep-for" in said(cli("scheduler", "plan", "--set", "percentageOfNodesToScore=50", code=2))


@pytest.mark.parametrize("how", [["001", "002", "006", "--dry-run"], pytest.param(["--all"], marks=pytest.mark.slow)])
def test_the_course_runs_with_its_predictions(cli, how):
    done = cli("run", *how, *FUTURE, "-o", "json")
    results = json.loads(done.stdout)["exercises"]
    assert {(result["status"], result["release"]) for result in results} == {("pass", "1.99")}
    assert {c["status"] for each in results for c in each["checks"] if "the prediction holds" in c["name"]} == {"pass"}
    assert_assumed(said(done))
    assert said(done).count(CAVEAT) == 1


def test_a_snapshot_keeps_an_unknown_fields_name_and_simulate_answers_the_neighbours(cli):
    with closing(open_sim(releases.named(FUTURE[1]))) as sim:
        sim.set_nodes(topology.load("fleet:2").nodes())
        sim.api.create(pod("odd", infusion={"recipe": "secret"}))
        sim.api.create(pod("settled", infusion={"recipe": "secret"}, nodeName="node-0001"))
    taken = cli("snapshot", *FUTURE)
    assert_assumed(said(taken))
    assert "secret" not in taken.stdout
    Path("cluster.yaml").write_text(taken.stdout)
    Path("new.json").write_text(json.dumps(pod("plain")))

    done = cli("simulate", "cluster.yaml", "new.json", "-o", "json")
    answer = json.loads(done.stdout)
    assert answer["kubeVersion"] == "1.99.2"
    assert answer["notModelled"] == {"default/odd": "the unknown field spec.infusion"}
    assert answer["pods"]["default/plain"]["node"] == "node-0002"
    assert_assumed(said(done), UNKNOWN[::3])
    assert "Running pods with the unknown field spec.infusion: 1" in said(done)


def test_a_miss_skips_only_where_the_release_is_not_proved():
    def outcome(record):
        checks = Checks(record, None)
        checks.predicted("the node", "a", "b")
        return checks.made[0]

    record = Record("001", "lab", "1.99.2", "1.99", "")
    assert (outcome(record).status, outcome(record).reason) == ("skip", "expected b, got a; but 1.99.2 is not proved")
    assert outcome(replace(record, version="1.36.1", release="1.36")).status == "fail"
