"""scheduler apply, backups and restore, each in a process of its own or on a cluster that asks first."""

import json
from contextlib import nullcontext

import pytest

from labctl.cli.scheduler import apply, restore
from labctl.cli.scheduler.notes import on_plans
from labctl.common.errors import InputError
from labctl.doctor import cluster
from labctl.doctor.findings import Diagnosis
from labctl.report.console import console
from labctl.report.surgery.status import show_status
from labctl.surgery import status
from labctl.surgery.editing.change import FileEdit, SettingsChange
from labctl.surgery.rollout import survey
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


def test_a_config_without_the_default_profile_is_refused_on_the_users_cluster(remote):
    before = w.files(remote)
    with pytest.raises(InputError, match="every ordinary pod"):
        apply.command(sets=["profiles=[{schedulerName: packer}]"], yes=True)
    assert w.files(remote) == before
    apply.command(sets=["profiles[packer].percentageOfNodesToScore=20"], yes=True)
    assert w.schedules_pods(remote)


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


def diagnosis(target):
    found = Diagnosis(target.name)
    cluster.examine(found, target)
    return {check.name: check for check in found.checks}


def test_a_manifest_that_is_back_to_its_original_is_drift_that_stops_no_restore(sim, host, capsys):
    before = w.files(sim)
    w.apply(sim, w.knob(50))
    host.replace(w.MANIFEST, before["cp", w.MANIFEST][0])
    show_status(console(), status.read(sim))
    shown = capsys.readouterr().out
    assert "so labctl's change is gone" in shown
    assert "\nApply the change again" in shown
    assert diagnosis(sim)["labctl's changes"].status == "fail"
    w.restore(sim)
    assert w.files(sim) == before


def test_one_reverted_host_of_three_is_named_and_so_is_the_leader(ha):
    original = ha.hosts[1].read(w.MANIFEST)
    w.apply(ha, w.knob(50))
    assert diagnosis(ha)["schedulers alike"].status == "pass"
    ha.hosts[1].replace(w.MANIFEST, original)
    found, alike = status.read(ha), diagnosis(ha)["schedulers alike"]
    holder = ha.api.get("Lease", "kube-scheduler", "kube-system")["spec"]["holderIdentity"]
    assert holder.startswith(f"{found.leader}_")
    assert [drift.host for drift in found.drift] == ["cp2"]
    assert alike.status == "fail"
    assert f"on cp2 differs from that on cp: {w.KNOB} is 0, not 50. Now {found.leader} holds" in alike.detail


def test_a_diff_ends_its_line(remote, capsys):
    apply.command(sets=[f"{w.KNOB}=50"], yes=True)
    restore.command(yes=True)
    lines = capsys.readouterr().out.splitlines()
    assert f"{w.CONFIG} is to be removed." in lines
    assert f"cp: restored {w.MANIFEST}" in lines


@pytest.mark.parametrize(
    "setting",
    [
        "extenders=[{urlPrefix: 'https://127.0.0.1:1/x?a=b&token=hunter2'}]",
        "extenders=[{urlPrefix: 'https://hunter2@127.0.0.1:1/x'}]",
    ],
)
def test_no_view_shows_a_secret_in_an_extenders_url(ha, monkeypatch, capsys, setting):
    for command in (apply, restore):
        monkeypatch.setattr(command, "opened", lambda *args, **options: nullcontext(ha))
    original = ha.hosts[1].read(w.MANIFEST)
    apply.command(sets=[setting])
    ha.hosts[1].replace(w.MANIFEST, original)
    w.edit(ha.hosts[0], w.CONFIG, "/x", "/y")
    show_status(console(), status.read(ha))
    restore.command(accept=True)
    shown = "".join(capsys.readouterr())
    assert "127.0.0.1:1/y" in shown
    assert "hunter2" not in shown


@pytest.mark.parametrize("line", ["  apiToken: hunter2", "args: {password: hunter2, a: b}", "  - --api-key=hunter2"])
def test_a_diff_hides_what_is_named_as_a_secret(line):
    diff = FileEdit("f", None, line.encode()).diff()
    assert "(hidden)" in diff
    assert "hunter2" not in diff


@pytest.mark.parametrize("field", [w.KNOB, f"profiles[mine].{w.KNOB}"])
def test_check_plan_and_apply_say_that_the_percentage_does_nothing_on_a_small_cluster(labctl, tmp_path, field):
    said = "does nothing on a cluster of up to 100 nodes"
    (tmp_path / "manifest.yaml").write_bytes(w.cluster("pair").hosts[0].read(w.MANIFEST))
    change = ("--set", f"{field}=20")
    assert said in labctl("scheduler", "plan", *change, "--manifest", "manifest.yaml", "--out", "out").stdout
    assert said in labctl("scheduler", "check", "out/sched-config.yaml").stdout
    assert f"{said}, and this one has " in labctl("scheduler", "apply", *change).stdout


@pytest.mark.parametrize(
    ("layout", "field", "notes"), [("fleet:100", w.KNOB, 1), ("fleet:101", w.KNOB, 0), ("pair", "parallelism", 0)]
)
def test_the_note_is_only_for_a_percentage_that_does_nothing(layout, field, notes):
    target = w.cluster(layout)
    assert len(on_plans(survey.plan_hosts(target, SettingsChange(fields={field: 20})).values(), target)) == notes
