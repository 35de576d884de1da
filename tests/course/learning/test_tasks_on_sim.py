"""`learn --by-hand` with no cluster, and the prompt that tasks and challenges share."""

import io
import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from rich.console import Console

from labctl.course.api.lab import Lab
from labctl.course.learning import worksheets
from labctl.course.runner import learning
from labctl.course.settings import RunSettings
from labctl.report.course.tutor import Tutor
from tests.course.learning.learner import Learner
from tests.course.world import CATALOG, LESSONS, cluster, named

pytestmark = pytest.mark.slow

MANIFEST, CONFIG = "etc/kubernetes/manifests/kube-scheduler.yaml", "etc/kubernetes/sched-config.yaml"


class Scripted(Tutor):
    """Gives up on every question, and has `work` return the key to type at each task's prompt."""

    def __init__(self, work):
        self.shown = io.StringIO()
        super().__init__(Console(file=self.shown, width=2000, markup=False))
        self.work = work

    def _key(self, task):
        return self.work(task)


@pytest.fixture
def by_hand(monkeypatch):
    def take(exercise, work):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"?\n" * 50)))
        tutor = Scripted(work)
        attempt = learning.run_with_learner(CATALOG.get(exercise), cluster(), RunSettings(seed=1, by_hand=True), tutor)
        return attempt, tutor.shown.getvalue()

    return take


def follow_the_last_hint(task):
    for solution in task.solutions[-1:]:
        assert task.problem()
        if solution.startswith("---"):
            subprocess.run(["patch", "-sp0"], input=f"{solution}\n", text=True, check=True)
        else:
            subprocess.run(["sh", "-ec", solution], check=True)
    assert task.problem() is None
    return ""


QUICK = ("009", "012", "021")


@pytest.mark.parametrize(
    "exercise", [pytest.param(each, marks=[pytest.mark.slow] * (each not in QUICK)) for each in LESSONS]
)
def test_every_task_can_be_done_from_its_hints_and_no_question_is_asked_twice(by_hand, exercise):
    attempt, shown = by_hand(exercise, follow_the_last_hint)
    assert named(attempt.result, "fail") == []
    assert shown.count(") > ?") == len(attempt.answers)


@pytest.mark.parametrize(
    ("exercise", "task"), [("007", "Task: Place"), ("021", "Task: Patch"), ("016", "Task: "), ("019", "Task: ")]
)
def test_the_prediction_is_asked_before_the_task_and_marked_after_it(by_hand, exercise, task):
    attempt, shown = by_hand(exercise, lambda task: "d")
    assert shown.index(attempt.answers[0].question.text) < shown.index(task) < shown.index("The answer is")
    assert all(effort.by_labctl for effort in worksheets.load(exercise).record.efforts)


def test_a_wrong_edit_is_explained_and_a_second_try_gets_a_new_folder(by_hand):
    def work(task):
        path = Path(task.text.rpartition(" ")[2])
        if task.text.startswith("Taint"):
            start = path.read_text()
            for text, message in [("a: [", "line"), (start, "spec.taints is missing"), ("", "should have 1")]:
                path.write_text(text)
                assert message in task.problem()
            path.write_text(start)
            follow_the_last_hint(task)
            path.write_text(path.read_text() + "extra: 1\n")
            assert "extra has more than this task asks for" in task.problem()
        return "d"

    by_hand("009", work)
    kept = {path: path.read_bytes() for path in Path("labctl-work/009").iterdir()}
    assert any(b"extra" in data for data in kept.values())
    by_hand("009", lambda task: "d")
    assert kept == {path: path.read_bytes() for path in Path("labctl-work/009").iterdir()}
    assert Path("labctl-work/009-2").is_dir()


def test_001_catches_the_traps_and_shows_the_crash(by_hand):
    host = Path("labctl-work/001/cp")

    def edit(path, old, new):
        (host / path).write_text((host / path).read_text().replace(old, new, 1))

    def work(task):
        if task.text.startswith("Back up"):
            (stray := host / f"{MANIFEST}.bak").write_bytes((host / MANIFEST).read_bytes())
            assert "stray-backup trap" in task.problem()
            stray.rename(host / "root" / stray.name)
        elif "--config" in task.text:
            edit(MANIFEST, "--kubeconfig=/etc/kubernetes/scheduler.conf", f"--config=/{CONFIG}")
            edit(MANIFEST, "--leader-elect=true", "--vmodule=schedule_one=2")
        elif "mount" in task.text:
            assert f"open /{CONFIG}: no such file" in task.status()[0].text
            follow_the_last_hint(task)
        elif "restart" in task.text:
            edit(CONFIG, "Score: 1", "Score: 100")
            assert "unwatched-file trap" in task.problem()
            edit(MANIFEST, "  labels:\n", "  labels:\n    mine: again\n")
        else:
            follow_the_last_hint(task)
        assert task.problem() is None
        return ""

    attempt, shown = by_hand("001", work)
    assert attempt.result.status == "pass"
    assert re.search(r"set --config.*\n +The flags are in place, but kube-scheduler has crashed", shown)


def test_saving_a_file_checks_it_and_the_worksheet_has_the_tries_and_hints():
    command = [sys.executable, "-m", "labctl", "learn", "045", "--seed", "1"]
    with closing(
        Learner(lambda env, **streams: subprocess.Popen(command, env=os.environ | env, **streams), None)
    ) as me:
        assert "Hint 1 of 3" in me.types("h")
        path = Path("labctl-work/045-seed-1/poddisruptionbudget-web.yaml")
        start = path.read_text()
        path.write_text("a: [")
        assert "Not yet." in me.read()
        path.write_text(re.sub(r"m..(Unav|Av)ailable: .*", "maxUnavailable: 1", start))
        assert "045 is learned" in me.read()
        assert me.process.wait() == 0
    [effort] = worksheets.load("045").record.efforts
    assert (effort.tries >= 2, effort.hints, effort.by_labctl, worksheets.learned()) == (True, 1, False, {"045"})


def test_a_challenge_that_labctl_solves_is_still_due(labctl):
    shown = labctl("learn", "041", "--by-hand", stdin="\nd\n", code=1).stdout
    assert "labctl solved 041 for you" in shown
    assert "Task:" not in shown
    assert "041" in learning.due(CATALOG)
    labctl("report")
    assert "| solved by labctl |" in Path("notebook.md").read_text()


def test_quitting_is_quiet_and_the_try_and_its_hints_count(cli, labctl):
    stopped = labctl("learn", "041", "--seed", 1, stdin="h\nh\nq\n", code=1)
    assert "labctl learn 041 --seed 1" in stopped.stdout
    assert not re.search("Interrupted|remain", stopped.stdout + stopped.stderr)
    labctl("learn", "041", stdin="q\n", code=1)  # The learner saw nothing in this try, so it does not count.
    labctl("learn", "041", stdin="h\nd\n", code=1)
    cli("report", "--hand-in", "ada.json", "--name", "Ada")
    mark = json.loads(cli("grade", "ada.json", "-o", "json").stdout)["learners"][0]["exercises"]["041"]
    assert (mark["tries"], mark["hints"]) == (2, 3)


def test_labctl_does_the_steps_that_race_against_a_real_clock(by_hand, monkeypatch):
    assert "Task: Create Pod lesser" in by_hand("016", lambda task: "d")[1]
    monkeypatch.setattr(Lab, "_simulated", False)
    shown = by_hand("016", lambda task: "d")[1]
    assert "Task: Place Pod victim" in shown
    assert "> Create Pod lesser" in shown
