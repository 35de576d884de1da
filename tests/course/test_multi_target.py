"""Several --on. The inventory's clusters are simulated ones that labctl takes for someone's own."""

import json
import os
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from labctl.cli import multi_target
from labctl.common.errors import TargetError
from labctl.course.records import store
from labctl.course.records.record import Record
from labctl.kube.versions.releases import DEFAULT
from labctl.targets.sim import open_sim
from labctl.targets.ssh import target as ssh
from tests.course.world import IDS, as_real

MEET = """
import glob, os, signal, time
def meet(count):
    open(f'here-{os.getpid()}', 'w').close()
    for _ in range(6000):
        if len(glob.glob('here-*')) == count:
            return
        time.sleep(0.01)
    raise TimeoutError
"""


def inventory(names):
    entries = "".join(f"  {name}: {{controlPlane: ['127.0.0.1:1']}}\n" for name in names)
    Path("inventory.yaml").write_text(f"clusters:\n{entries}")


@pytest.fixture
def clusters(monkeypatch, tmp_path):
    def open_ssh(_inventory, name, _progress):
        if name == "down":
            raise TargetError("no route to it")
        with monkeypatch.context() as patch:
            patch.setenv("LABCTL_STATE_DIR", str(tmp_path / name))
            target = open_sim(DEFAULT)
        if not target.api.list("Node"):
            as_real(target)
        target.name, target.disposable = name, False
        return target

    monkeypatch.setattr(ssh, "open_ssh", open_ssh)
    inventory(["lab-1", "down", "lab-2"])


def targets(done):
    return json.loads(done.stdout)["targets"]


def test_one_clusters_failure_does_not_stop_the_others(cli, clusters, exercise):
    exercise("100", "meet(2)", more=MEET)
    shown = cli("run", "100", "--on", "*", "--yes", "--junit", "junit.xml", code=3).stdout
    assert [line.split()[:2] for line in shown.splitlines()[1:4]] == [
        ["lab-1", "pass"],
        ["down", "ERR"],
        ["lab-2", "pass"],
    ]
    assert "no route to it" in shown
    cases = ElementTree.parse("junit.xml").findall(".//testcase")
    assert [(case.get("classname"), len(case)) for case in cases] == [
        ("lab-1.100", 0),
        ("down.100", 1),
        ("lab-2.100", 0),
    ]

    found = targets(cli("status", "--on", "lab-1,down", "--on", "lab-2", "-o", "json", code=3))
    assert [each.get("standing") for each in found.values()] == ["100", None, "100"]
    assert found["down"] == {"error": "no route to it", "exitCode": 3}
    assert "ERROR" in cli("teardown", "--on", "down,lab-2", "--yes", code=3).stdout
    rows = [line.split()[:2] for line in cli("status", "--on", "lab-*").stdout.splitlines()[2:4]]
    assert rows == [["lab-1", "100"], ["lab-2", "-"]]


def test_nothing_is_changed_unasked_or_past_a_misspelt_name(cli, clusters, tmp_path):
    for command in ("run 009", "teardown"):
        assert "Pass --yes" in cli(*command.split(), "--on", "sim,lab-*", code=2).stderr
        assert "lab-3" in cli(*command.split(), "--on", "lab-1,lab-3", "--yes", code=2).stderr
        assert "matches" in cli(*command.split(), "--on", "x*", "--yes", code=2).stderr
    assert os.listdir(tmp_path) == ["inventory.yaml"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP])
def test_an_interrupt_tidies_every_cluster(cli, clusters, exercise, stop):
    interrupt = f"lab.record.target == 'lab-1' and os.kill(os.getppid(), {int(stop)})"
    exercise("100", f"lab.cordon(lab.pick(1)[0]); meet(2); {interrupt}; time.sleep(60)", more=MEET)
    assert "interrupted" in cli("run", "100", "--on", "lab-*", "--yes", code=130).stdout
    for status in targets(cli("status", "--on", "lab-*", "-o", "json")).values():
        assert (status["standing"], status["changed_nodes"], status["lock"]) == ("100", [], None)


def test_a_killed_process_is_one_clusters_failure(cli, clusters, exercise):
    exercise("100", "lab.record.target == 'lab-1' and os.kill(os.getpid(), 9)", more=MEET)
    results = json.loads(cli("run", "100", "--on", "lab-*", "--yes", "-o", "json", code=3).stdout)["exercises"]
    assert [(each["target"], each["status"]) for each in results] == [("lab-1", "fail"), ("lab-2", "pass")]


@pytest.mark.slow
def test_each_command_works_without_fork_as_on_macos(cli, exercise, monkeypatch):
    monkeypatch.setattr(multi_target, "START_METHOD", "spawn")
    inventory(["shut"])
    exercise("100")
    exercise("101", "os.kill(os.getppid(), signal.SIGINT); time.sleep(60)", more=MEET)

    def on_both(*command, code=3):
        return json.loads(cli(*command, "--on", "sim,shut", "-o", "json", code=code).stdout)

    assert [each["status"] for each in on_both("run", "100", "--yes")["exercises"]] == ["pass", "fail"]
    assert on_both("status")["targets"]["sim"]["standing"] == "100"
    assert on_both("teardown", "--yes")["targets"]["sim"]["tornDown"] == "100"
    assert on_both("doctor")["targets"]["sim"]["checks"]
    assert on_both("run", "101", "--yes", code=130)["exercises"][0]["reason"] == "interrupted"


def test_doctor_gives_each_clusters_cure(cli):
    inventory(["shut"])
    shown = cli("doctor", "--on", "sim,shut", code=3).stdout
    assert [line.split()[:2] for line in shown.splitlines()[2:4]] == [["sim", "ready"], ["shut", "not"]]
    assert "Connection refused" in " ".join(shown.split())


def test_list_fits_80_columns_with_20_clusters(cli):
    names = [f"student-{number:02}" for number in range(19)] + ["a-name-that-takes-up-much-of-the-line"]
    inventory(names)
    for name in names:
        for exercise_id in IDS:
            status = "fail" if (name, exercise_id) == ("student-07", "003") else "pass"
            store.save(Record(exercise_id, name, DEFAULT.version, DEFAULT.name, "2026", status=status))
    shown = cli("list").stdout
    assert max(map(len, shown.splitlines())) <= 80
    assert all(name in shown for name in names)
    assert "The knob that cannot move" in shown
    (failed,) = (line.split() for line in shown.splitlines() if "FAIL" in line)
    assert (failed[0], failed[4]) == ("student-07", "FAIL")
    assert not any(each["learned"] for each in json.loads(cli("list", "-o", "json").stdout)["exercises"])


@pytest.mark.parametrize(("options", "changed"), [((), 0), (("--keep",), 1)])
def test_keep_leaves_a_cordon_that_a_run_otherwise_undoes(cli, clusters, exercise, options, changed):
    exercise("100", "lab.cordon(lab.pick(1)[0])")
    cli("run", "100", "--on", "lab-*", "--yes", *options)
    statuses = targets(cli("status", "--on", "lab-*", "-o", "json")).values()
    assert [len(each["changed_nodes"]) for each in statuses] == [changed] * 2
