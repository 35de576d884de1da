"""Which of a user's files are run, and who is blamed when something raises."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from labctl.course.api import workloads
from labctl.targets.sim import SimTarget

TRACE = "open('ran', 'w').close()\n"
PLUGIN = "from labctl.plugin import MAX_SCORE\nclass Mine:\n    def {}:\n        return {}\n"
USES_PLUGIN = (
    "lab.configure('c', profiles=[profile('p', weights={'Mine': 1})]); lab.place('x', pod('a', schedulerName='p'))"
)


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def test_list_and_show_run_no_file(cli, exercise):
    exercise("100", more=TRACE + "CLAIM = f'{1 + 1} pods'")
    assert "Title of 100" in cli("list").stdout
    assert json.loads(cli("show", "100", "-o", "json").stdout)["claim"] == "f'{1 + 1} pods'"
    assert not Path("ran").exists()
    cli("run", "100")
    assert Path("ran").exists()


@pytest.mark.parametrize(
    "text",
    ["", "# from labctl.lab import Lab\n", "x = 'import labctl.lab'\n", "import labctl\n", "import labctl.label\n"],
)
def test_no_command_runs_a_file_that_does_not_import_the_api(cli, exercise, text):
    exercise("100")
    for name in ("exercises/homework.py", "exercises/009_mine.py"):
        write(name, TRACE + text)
    Path("exercises/folder.py").mkdir()
    assert json.loads(cli("list", "-o", "json").stdout)["broken"] == {}
    assert "homework.py" in cli("list").stdout
    assert "spread" in cli("show", "009").stdout
    for command in ("run --mine", "verify 100", "report", "teardown"):
        cli(*command.split())
    for command in ("run", "show", "verify", "teardown"):
        assert "does not import labctl.lab" in cli(command, "homework", code=2).stderr
    assert "already exists" in cli("new", "homework", code=2).stderr
    assert not Path("ran").exists()


def test_a_plugin_file_that_does_not_import_the_api_is_not_run(cli, exercise):
    write("plugins/energy.py", TRACE)
    assert "does not import labctl.plugin" in " ".join(cli("run", "011").stdout.split())
    exercise("100", more="PLUGINS = 'energy'")
    assert "energy.py:1: this file does not import labctl.plugin" in cli("run", "100", code=2).stderr
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("parts", "fault"),
    [
        ({"more": "def f(:"}, "10: SyntaxError"),
        ({"more": "import nothing_like_it"}, "10: ModuleNotFoundError"),
        ({"more": "raise SystemExit(0)"}, "10: SystemExit"),
        ({"more": "del CLAIM"}, "1: an exercise must define CLAIM"),
        ({"more": "def observe(): pass"}, "10: this must be a function observe(lab)"),
        ({"more": "PLUGINS = 'absent'"}, "10: PLUGINS names absent"),
        ({"do": "lab.plaec('x')"}, "4: AttributeError"),
        ({"do": "lab.place('x', 42)"}, "4: `place` cannot use these arguments"),
        ({"do": "lab.taint('w1', 'a', 'b')"}, "4: "),
        ({"do": "lab.place('x', pod('a', cpu='lots'))"}, "4: "),
        ({"do": "lab.place('x', deployment('a', 'three'))"}, "4: "),
        ({"do": "lab.configure('c', percentageOfNodeToScore=1)"}, "4: "),
        ({"do": "lab.show.placements('t', 'absent')"}, "4: "),
        ({"do": "__import__('json').loads('{')"}, "4: JSONDecodeError"),
    ],
)
def test_a_mistake_in_an_exercise_names_its_line(cli, exercise, parts, fault):
    path = exercise("100", **parts)
    assert f"error: {path}:{fault}" in cli("run", "100", code=2).stderr


@pytest.mark.parametrize(
    ("method", "result", "fault"),
    [
        ("filter(self, pod, nodes)", "1 / 0", "4: ZeroDivisionError"),
        ("filter(self, pod)", "[]", "3: "),
        ("filter(self, pod, nodes)", "42", "2: "),
        ("score(self, pod, nodes)", "'high'", "2: "),
        ("score(self, pod, nodes)", "nodes.each(lambda node: 101)", "2: "),
        ("fliter(self, pod, nodes)", "[]", "3: Mine.fliter is not a plugin's method, and nothing calls it (did"),
        ("Score(self, pod, nodes)", "[]", "3: Mine.Score is not a plugin's method, and nothing calls it (did"),
        ("rank(self, pod, nodes)", "[]", "3: Mine.rank is not a plugin's method"),
    ],
)
def test_a_mistake_in_a_plugin_names_its_line(cli, exercise, method, result, fault):
    exercise("100", USES_PLUGIN, more="PLUGINS = 'mine'")
    write("plugins/mine.py", PLUGIN.format(method, result))
    assert f"plugins/mine.py:{fault}" in cli("run", "100", code=2).stderr


@pytest.mark.parametrize(
    ("owner", "name", "command"),
    [
        (workloads, "requests_resources", "run 009"),
        (workloads, "requests_resources", "run 100"),
        (SimTarget, "set_nodes", "run 100"),
        (SimTarget, "close", "status"),
    ],
)
def test_a_fault_inside_labctl_is_called_one(cli, exercise, monkeypatch, owner, name, command):
    exercise("100", "lab.place('x', pod('a'))")
    monkeypatch.setattr(owner, name, lambda *_: {}["gone"])
    said = cli(*command.split(), code=4).stderr
    assert "error: a fault inside labctl: KeyError: 'gone'" in said
    assert "--debug" in said
    assert "Traceback" not in said
    for words in ([*command.split(), "--debug"], ["--debug", *command.split()]):
        assert "in <lambda>" in cli(*words, code=4).stderr


def test_one_exercises_error_does_not_end_the_others(cli, exercise):
    exercise("100", more="def f(:")
    exercise("101", "lab.place('x', pod('a')); 1 / 0")
    exercise("102", expect="check.equal('wrong', 1, 2)")
    exercise("103")
    done = cli("run", "--mine", "--junit", "junit.xml", "-o", "json", code=2)
    results = json.loads(done.stdout)["exercises"]
    assert [each["status"] for each in results] == ["fail", "fail", "fail", "pass"]
    assert "101.py:4: ZeroDivisionError" in results[1]["reason"]
    root = ElementTree.parse("junit.xml").getroot()
    assert [suite.get("errors") + suite.get("failures") for suite in root] == ["10", "10", "01", "00"]
    assert all(float(each.get("time")) >= 0 for each in root.iter() if each.tag.startswith("test"))
    assert float(root[3].get("time")) == pytest.approx(sum(float(case.get("time")) for case in root[3]), abs=1e-3)
    assert float(root.get("time")) > 0


def test_mine_needs_an_exercise_of_ones_own(cli):
    assert "no exercise of your own" in cli("run", "--mine", code=2).stderr


def test_what_a_users_file_prints_stays_out_of_json(labctl, exercise):
    exercise("100", "print('by print'); os.system('echo by a child')", more="import os; print('on import')")
    done = labctl("run", "100", "-o", "json")
    assert json.loads(done.stdout)["exercises"]
    assert {"by print", "by a child", "on import"} <= set(done.stderr.splitlines())
