"""scheduler apply, backups and restore, each in a process of its own or on a cluster that asks first."""

import json
from contextlib import nullcontext

import pytest

from labctl.cli.scheduler import apply, restore
from labctl.errors import InputError
from labctl.report.console import console
from labctl.report.surgery.status import show_status
from labctl.surgery import status
from tests.surgery import world as w


@pytest.fixture
def remote(sim, monkeypatch):
    sim.disposable = False
    for command in (apply, restore):
        monkeypatch.setattr(command, "opened", lambda *args, **options: nullcontext(sim))
    return sim


def test_apply_backups_and_restore(labctl):
    def ask(*args):
        return json.loads(labctl("scheduler", *args, "-o", "json").stdout)

    assert ask("apply", "--set", f"{w.KNOB}=50")["restarted"]
    assert "Nothing was restarted" in labctl("scheduler", "apply", "--set", f"{w.KNOB}=50").stdout
    assert [(each["path"], each["mode"]) for each in ask("backups")["backups"]] == [
        (w.MANIFEST, "0600"),
        (w.CONFIG, None),
    ]
    assert [each["outcome"] for each in ask("restore")["files"]] == ["restored", "removed"]
    assert "archived baseline of kube-scheduler" in labctl("scheduler", "backups").stdout
    assert "nothing to restore" in labctl("scheduler", "restore").stdout


def test_a_config_that_would_be_refused_exits_2(labctl):
    assert w.KNOB in labctl("scheduler", "apply", "--set", f"{w.KNOB}=101", code=2).stderr
    assert "no backup" in labctl("scheduler", "backups").stdout


def test_the_plan_comes_before_the_question_and_no_answer_changes_nothing(remote, capsys):
    before = w.files(remote, with_history=True)
    with pytest.raises(InputError, match="--yes"):
        apply.command(sets=[f"{w.KNOB}=50"])
    assert f"+{w.KNOB}: 50" in capsys.readouterr().out
    assert w.files(remote, with_history=True) == before

    apply.command(sets=[f"{w.KNOB}=50"], yes=True)
    with pytest.raises(InputError, match="--yes"):
        restore.command()
    assert f"{w.CONFIG} is to be removed" in capsys.readouterr().out
    assert w.running_knob(remote) == [50]


def test_apply_settles_what_is_outstanding_before_it_plans(remote):
    with w.killed(remote, lambda call: w.is_write_of(call, w.MANIFEST)) as target:
        w.apply(target, w.knob(50))
    with pytest.raises(InputError, match="outstanding"):
        apply.command(sets=[f"{w.KNOB}=50"])
    apply.command(sets=[f"{w.KNOB}=50"], yes=True)
    assert (w.running_knob(remote), status.read(remote).outstanding) == ([50], [])


def test_status_shows_what_is_outstanding_and_what_has_drifted(sim, host, capsys):
    w.apply(sim, w.knob(1))
    w.edit(host, w.MANIFEST, "cpu: 100m", "cpu: 200m  # [/bold]")
    with w.killed(sim, lambda call: w.is_write_of(call, w.CONFIG)) as target:
        w.apply(target, w.knob(50))
    show_status(console(), status.read(sim))
    shown = capsys.readouterr().out
    for text in ("which has stopped", "cp: a change of kube-scheduler was not finished", "sudo mv", "# [/bold]"):
        assert text in shown
