import json
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def mine(labctl, tmp_path):
    labctl("new", "100")
    return tmp_path / "exercises/100.py"


def change(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_new_exercise_runs_at_once_and_is_never_overwritten(labctl, mine):
    assert "PASS  100" in labctl("run", "100").stdout
    for taken in ("100", "001", "../up", "a_b"):
        labctl("new", taken, code=2)


def test_exercises_are_found_beside_the_inventory(labctl, tmp_path):
    (tmp_path / "class").mkdir()
    (tmp_path / "class/inventory.yaml").write_text("default: sim\n")
    labctl("new", "week-1", "--inventory", "class/inventory.yaml")
    labctl("run", "week-1", code=2)
    labctl("run", "week-1", env={"LABCTL_INVENTORY": "class/inventory.yaml"})


def test_a_fault_in_a_step_gives_its_line_and_leaves_nothing(labctl, mine):
    change(mine, "lab.show.placements", "lab.show.misspelt")
    assert "100.py:29: AttributeError" in labctl("run", "100", code=2).stderr
    assert json.loads(labctl("status", "-o", "json").stdout)["standing"] is None


def test_teardown_works_when_the_exercise_is_gone(labctl, mine):
    labctl("run", "100")
    mine.unlink()
    assert "Tore down 100" in labctl("teardown").stdout
    assert "lesson/disk" not in labctl("snapshot").stdout


def test_an_exercise_with_no_check_does_not_pass(labctl, mine):
    change(mine, "check: Checks) -> None:\n", "check: Checks) -> None:\n    return\n")
    assert json.loads(labctl("run", "100", "-o", "json").stdout)["exercises"][0]["status"] == "skip"


def test_users_text_stays_text(labctl, mine, tmp_path):
    text = "[/red] <b>&amp; *a* | `b` \\x07"
    change(mine, "all are on the labelled node", text)
    change(mine, "Where the replicas went", text)
    assert "[/red] <b>&amp; *a* | `b`" in labctl("run", "100", "--junit", "junit.xml").stdout
    assert ElementTree.parse(tmp_path / "junit.xml").find(".//testcase").get("name").startswith("[/red] <b>&amp;")
    labctl("report")
    assert r"\[/red\] \<b\>\&amp; \*a\* \| \`b\`" in (tmp_path / "notebook.md").read_text()
    assert ElementTree.parse(tmp_path / "notebook-charts/100-1.svg").find("{*}title").text.startswith("[/red] <b>")


def test_an_exercise_cannot_change_someone_elses_pod(labctl, mine):
    theirs = '{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "theirs", "namespace": "default"}}'
    spec = '{"spec": {"containers": [{"name": "c", "image": "i"}]}}'
    meddle = f"lab._target.api.create({theirs} | {spec}); lab.patch({theirs}, {{}})"
    change(mine, 'lab.note("chosen", chosen.name)', meddle)
    assert "Pod theirs is someone else's" in labctl("run", "100", code=2).stderr
