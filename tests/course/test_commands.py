import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from labctl.course.catalog import Catalog

pytestmark = pytest.mark.slow

NO_SOCKETS = """
import sys
def refuse(event, args):
    assert not event.startswith("socket.") or event == "socket.gethostname", event
sys.addaudithook(refuse)
from labctl.__main__ import main
main()
"""


@pytest.fixture
def record(labctl, tmp_path):
    labctl("run", "001")
    return tmp_path / "state/records/sim/1.34/001.json"


def status(labctl):
    return json.loads(labctl("status", "-o", "json").stdout)


def test_run_verify_and_teardown_open_no_socket():
    for command, said in (("run 001", "PASS  001"), ("verify 001", "PASS  001"), ("teardown", "Tore down 001")):
        done = subprocess.run([sys.executable, "-c", NO_SOCKETS, *command.split()], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        assert said in done.stdout


def test_the_view_teaches(labctl):
    shown = labctl("run", "001").stdout
    for part in ("Claim: ", "+    - --config=", "clientConnection.kubeconfig", "at 1%, predicted", "█", "expected"):
        assert part in shown
    assert max(map(len, shown.splitlines()[:-1])) <= 80
    assert "\x1b" not in shown


def test_json_is_one_document_in_the_designed_form(labctl):
    done = labctl("run", "001", "-o", "json")
    (result,) = json.loads(done.stdout)["exercises"]
    assert (result["id"], result["target"], result["status"]) == ("001", "sim", "pass")
    assert all({"name", "status", "expected", "actual"} <= check.keys() for check in result["checks"])
    assert all(check["reason"] for check in result["checks"] if check["status"] == "skip")
    assert "Claim: " in done.stderr


def test_a_dry_run_prints_every_change_and_stores_nothing(labctl, tmp_path):
    done = labctl("run", "001", "--dry-run", "-o", "json")
    assert {
        "write cp:/etc/kubernetes/manifests/kube-scheduler.yaml",
        "write cp:/etc/kubernetes/sched-config.yaml",
        "write cp:/root/kube-scheduler.yaml.bak",
        "create Deployment sched-lab/knob",
        "delete Deployment sched-lab/knob",
    } <= set(json.loads(done.stdout)["changes"])
    assert "+percentageOfNodesToScore: 100" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_dry_run_leaves_what_stands(labctl, record, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert "would delete Deployment sched-lab/knob" in labctl("run", "009", "--dry-run").stdout
    assert "would remove cp:/etc/kubernetes/sched-config.yaml" in labctl("teardown", "--restore", "--dry-run").stdout
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_verify_fails_on_a_wrong_number_with_a_diff(labctl, record, tmp_path):
    record.write_text(record.read_text().replace('"evaluated": 2', '"evaluated": 1', 1))
    shown = labctl("verify", "001", "--junit", "out/junit.xml", code=1).stdout
    assert "FAIL  at 1%: every node was evaluated" in shown
    assert "+  1," in shown
    suite = ElementTree.parse(tmp_path / "out/junit.xml").find("testsuite")
    assert (suite.get("failures"), len(suite.findall("testcase/failure"))) == ("1", 1)
    failure = suite.find("testcase/failure")
    assert failure.text.startswith(failure.get("message"))
    labctl("verify", "--record", record, code=1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "not a readable run record"), ('{"format": 9}', "format 9"), ('{"format": 1}', "exercise")],
)
def test_a_damaged_record_gets_a_message(labctl, tmp_path, text, cause):
    (tmp_path / "record.json").write_text(text)
    assert cause in labctl("verify", "--record", "record.json", code=2).stderr


def test_verify_runs_what_has_no_record_on_sim_only(labctl, tmp_path):
    assert "PASS  009" in labctl("verify", "009").stdout
    assert "labctl run 009 --on local" in labctl("verify", "009", "--on", "local", code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run 999", 'no exercise "999"'),
        ("run 001 1", 'did you mean "001"'),
        ("run", "Name exercises or pass --all"),
        ("run 001 --on nowhere", "nowhere"),
        ("run 001 --kube-version 1.3", "1.3 is older than"),
        ("run 001 --topology piar", "pair"),
        ("run 001 --record-expected", "come from a real scheduler"),
        ("teardown 999", 'no exercise "999"'),
        ("show 999", 'no exercise "999"'),
        ("report", "no record"),
    ],
)
def test_bad_usage_is_one_message_and_no_record(labctl, tmp_path, arguments, cause):
    assert cause in labctl(*arguments.split(), code=2).stderr
    assert not (tmp_path / "state/records").exists()


def test_teardown_of_another_exercise_leaves_what_stands(labctl, record):
    assert "001 is active, not 002" in labctl("teardown", "002").stdout
    assert status(labctl)["standing"] == "001"
    assert "+percentageOfNodesToScore: 0" in labctl("teardown", "001").stdout
    assert status(labctl)["standing"] is None
    assert "No exercise is active" in labctl("teardown").stdout


def test_run_can_tear_down_after_itself(labctl):
    labctl("run", "009", "--teardown")
    assert status(labctl)["standing"] is None


def test_step_shows_commands_and_never_waits_without_a_terminal(labctl):
    shown = labctl("run", "000", "001", "--step").stdout
    for command in ("kubectl cordon w1", "kubectl create -f -", "\nvi /etc/kubernetes/sched-config.yaml"):
        assert command in shown
    assert "#     kubeconfig: /etc/kubernetes/scheduler.conf" in shown
    assert "ssh" not in shown
    assert "Press Enter" not in shown


def test_list_shows_progress_for_each_target(labctl, record):
    listed = {each["id"]: each["progress"] for each in json.loads(labctl("list", "-o", "json").stdout)["exercises"]}
    assert (listed["001"], listed["002"]) == ({"sim": "pass"}, {"sim": None})
    assert f"1/{len(listed)}" in labctl("list").stdout


def test_list_and_help_do_not_import_the_heavy_libraries():
    for command in ("list", "--help"):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "labctl", command], capture_output=True, text=True
        )
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "typer" in imported
        assert not imported & {"numpy", "ruamel.yaml", "pydantic", "fabric", "kubernetes"}


def test_show_renders_the_lesson(labctl):
    shown = labctl("show", "010").stdout
    assert "Write down" in shown
    assert "**" not in shown


def test_the_notebook_has_charts_and_never_overwrites_a_users_file(labctl, record, tmp_path):
    labctl("run", "005")
    labctl("report")
    text = (tmp_path / "notebook.md").read_text()
    assert "clientConnection.kubeconfig" in text
    charts = sorted((tmp_path / "notebook-charts").iterdir())
    assert len(charts) == 2
    for chart in charts:
        assert f"(notebook-charts/{chart.name})" in text
        assert ElementTree.parse(chart).getroot().tag.endswith("svg")
    labctl("report")
    (tmp_path / "mine.md").write_text("notes")
    labctl("report", "--out", "mine.md", code=2)
    assert (tmp_path / "mine.md").read_text() == "notes"


def test_a_shipped_exercise_is_listed_as_it_loads(tmp_path):
    catalog = Catalog(tmp_path)
    for lesson in catalog.lessons()[0]:
        loaded = catalog.get(lesson.id)
        assert (lesson.claim, lesson.topology) == (loaded.claim, loaded.topology)
        assert lesson.title and lesson.lesson
