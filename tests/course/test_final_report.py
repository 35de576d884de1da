"""However a command ends, it says once which changes remain, and whether the scheduler is down."""

import io
import sys

import pytest

from labctl.course.records import store
from labctl.surgery.session import begin
from labctl.targets import connect
from labctl.targets.base import Component
from tests.course.world import as_real, cluster
from tests.surgery import world as w

REMAINS = "`labctl teardown --on sim` removes them"


@pytest.fixture
def real(monkeypatch, exercise):
    exercise("100", "lab.create(pod('kept'))")
    target = as_real(cluster())
    monkeypatch.setattr(connect, "connect", lambda *args, **options: target)
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    return target


@pytest.fixture
def said(cli):
    def run(command, code=0):
        done = cli(*command.split(), code=code)
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize("command", ["run", "learn"])
def test_an_exercise_ends_with_the_list_and_a_restore_leaves_nothing_to_list(real, said, command):
    assert said(f"{command} 100 --yes").count("-n sched-lab pod kept") == 1
    assert "remain" not in said("teardown --restore --yes")


def test_an_interrupt_between_two_exercises_ends_with_the_list(real, said, monkeypatch):
    def interrupt(record):
        raise KeyboardInterrupt

    monkeypatch.setattr(store, "save", interrupt)
    assert said("run 100 100 --yes", code=130).count(REMAINS) == 1


@pytest.mark.parametrize(("error", "code"), [(KeyboardInterrupt, 130), (w.ConnectionLost, 3)])
def test_a_failure_inside_an_exercise_ends_with_one_list(real, said, monkeypatch, error, code):
    doomed = w.failing(real, lambda call: call.operation == "create" and "kept" in str(call.args), error)
    monkeypatch.setattr(connect, "connect", lambda *args, **options: doomed)
    assert said("run 100 --yes", code=code).count(REMAINS) == 1


@pytest.mark.parametrize(
    ("command", "code"),
    [("snapshot", 0), ("scheduler backups", 0), ("status", 0), ("teardown --yes", 0), ("run 100", 2)],
)
def test_every_command_says_once_that_the_scheduler_is_down(real, said, monkeypatch, command, code):
    assert "bring the scheduler back" not in said(command, code)
    down = w.intercepted(
        real, lambda call, perform: Component("crashed") if call.operation == "component" else perform()
    )
    monkeypatch.setattr(connect, "connect", lambda *args, **options: down)
    assert said(command, code).count("bring the scheduler back") == 1


def test_the_question_before_a_run_names_the_outage_that_it_causes(real, said):
    assert "004 stops the API server" in said("run 004", code=2)


@pytest.mark.parametrize("command", ["teardown", "teardown --restore", "scheduler restore", "run 100", "learn 100"])
def test_the_question_before_undoing_a_change_of_the_api_server_names_the_outage(real, said, command):
    said("run 100 --yes")
    assert "new pods wait" in said(command, code=2)
    with begin(real) as session:
        session.apiserver({"v": "3"})
    assert "stops the API server and scheduling" in " ".join(said(command, code=2).split())
