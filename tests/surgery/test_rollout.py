import subprocess

import pytest

from labctl.common.errors import InputError, TargetError
from labctl.surgery import status
from labctl.surgery.editing.change import SettingsChange
from labctl.surgery.journal.entries import Version
from labctl.surgery.journal.store import JournalStore
from labctl.surgery.rollout import manual_recovery
from labctl.surgery.rollout.survey import plan_hosts
from labctl.surgery.session import begin
from labctl.targets.base import MANIFESTS, Access
from labctl.targets.intercept import intercepted
from tests.surgery import world as w
from tests.surgery.world import API_MANIFEST, CONFIG, HOME, JOURNAL, KNOB, MANIFEST, apply, files, knob, running_knob


def test_a_change_is_proved_on_a_new_process(sim):
    before = w.processes(sim)
    rollout = apply(sim, knob(50))
    assert rollout.restarted
    assert rollout.config.percentage_of_nodes_to_score == 50
    assert list(rollout.processes.values()) == w.processes(sim) != before
    assert running_knob(sim) == [50]


def test_the_undo_record_is_on_the_host_before_the_first_write(sim, host):
    original = host.read(MANIFEST)
    with w.killed(sim, lambda call: w.is_write_of(call, CONFIG), after=False) as target:
        apply(target, knob(50))
    assert original in [data for path, (data, _) in w.walk(host, HOME)]
    assert [change.host for change in status.read(sim).outstanding] == ["cp"]
    assert host.list(MANIFESTS) == ["kube-apiserver.yaml", "kube-scheduler.yaml"]


def test_applying_what_is_in_effect_restarts_and_writes_nothing(ha):
    apply(ha, knob(50))
    before = w.processes(ha), files(ha, with_history=True)
    rollout = apply(ha, knob(50))
    assert not rollout.restarted
    assert (list(rollout.processes.values()), files(ha, with_history=True)) == before


def test_a_config_edited_but_never_loaded_is_not_in_effect(sim, host):
    w.give_own_config(host)
    w.edit(host, CONFIG, "30", "50")
    assert running_knob(sim) == [30]
    assert apply(sim, knob(50)).restarted
    assert running_knob(sim) == [50]


def test_right_files_under_a_process_that_loaded_others_are_not_in_effect(sim, host):
    apply(sim, knob(50))
    w.edit(host, CONFIG, "50", "70")
    host.runtime.stop("kube-scheduler")
    w.edit(host, CONFIG, "70", "70")
    w.edit(host, CONFIG, "70", "50")
    assert running_knob(sim) == [70]
    assert apply(sim, knob(50)).restarted
    assert running_knob(sim) == [50]


def test_a_crash_is_reported_at_once_with_its_log_line_and_rolled_back(sim):
    before, started = files(sim), sim.clock.now()
    with pytest.raises(TargetError, match=r'(?s)kube-scheduler on cp crashed: .*"nonsense.*rolled back on cp'):
        apply(w.crashing(sim), knob(50))
    assert sim.clock.now() - started < 5
    assert files(sim) == before
    assert w.schedules_pods(sim)


def test_a_rollback_goes_to_the_last_good_change_and_not_to_the_baseline(sim):
    apply(sim, knob(50))
    before = files(sim)
    with pytest.raises(TargetError):
        apply(w.crashing(sim), knob(70))
    assert (files(sim), running_knob(sim)) == (before, [50])


def test_a_kubelet_that_never_restarts_the_pod_fails_the_proof(sim, host, monkeypatch):
    monkeypatch.setattr(host, "reconcile", lambda: None)
    before = files(sim)
    with pytest.raises(TargetError, match="has not taken up the manifest"):
        apply(sim, knob(50))
    assert files(sim) == before


def test_another_config_in_configz_fails_the_proof(sim, host):
    stale = host.configz()
    target = intercepted(sim, lambda call, perform: stale if call.operation == "configz" else perform())
    with pytest.raises(TargetError, match=f"{KNOB} is 0, not 50"):
        apply(target, knob(50))


def test_a_lease_that_is_not_renewed_fails_the_proof(sim):
    with pytest.raises(TargetError, match=r"(?s)Lease to be renewed.*rolled back"):
        apply(sim, SettingsChange(fields={"leaderElection.resourceNamespace": "nowhere"}))
    assert w.schedules_pods(sim)


def test_a_lease_left_by_the_old_process_is_no_proof(sim):
    frozen = sim.api.get("Lease", "kube-scheduler", "kube-system")
    target = intercepted(sim, lambda call, perform: frozen if call.args[:1] == ("Lease",) else perform())
    with pytest.raises(TargetError, match="Lease to be renewed"):
        apply(target, knob(50))


def test_a_process_that_keeps_restarting_fails_the_proof(sim, host):
    def around(call, perform):
        result = perform()
        if call.operation == "configz" and host.read(CONFIG) and b"--config" in host.read(MANIFEST):
            host.runtime.stop("kube-scheduler")
            host.reconcile()
        return result

    with pytest.raises(TargetError, match=r"(?s)keeps restarting.*rolled back"):
        apply(intercepted(sim, around), knob(50))


def test_a_follower_that_crashes_is_noticed_though_the_leader_renews_the_lease(ha):
    def die():
        good = follower.read(CONFIG)
        follower.runtime.stop("kube-scheduler")
        follower.replace(CONFIG, b"nonsense")
        follower.files.replace(CONFIG, good)

    def proving(call):
        return call.args[:1] == ("Lease",) and b"--config" in follower.read(MANIFEST)

    follower = ha.hosts[2]
    with pytest.raises(TargetError, match="on cp3 crashed"):
        apply(w.meddling(ha, proving, die), knob(50))


def test_without_leader_election_no_lease_is_needed(sim):
    assert apply(sim, SettingsChange(fields={"leaderElection.leaderElect": False})).restarted


def test_hosts_change_one_at_a_time(ha):
    def around(call, perform):
        if w.is_write_of(call, MANIFEST) or call.operation == "configz":
            order.append((call.place, call.operation))
        return perform()

    order = []
    apply(intercepted(ha, around), knob(50))
    assert order == [(name, step) for name in ("cp", "cp2", "cp3") for step in ("replace", "configz")]


def test_all_hosts_are_rolled_back_if_one_fails(ha):
    before = files(ha)
    with pytest.raises(TargetError, match=r"(?s)on cp2 crashed.*rolled back on cp2, cp\."):
        apply(w.crashing(ha, "cp2"), knob(50))
    assert (files(ha), running_knob(ha)) == (before, [0, 0, 0])


def test_a_lost_host_does_not_keep_the_others_from_being_rolled_back(ha):
    def around(call, perform):
        if call.place == "cp3" and running_knob(ha)[2] == 50:
            raise TargetError("no route to cp3")
        return perform()

    with pytest.raises(TargetError, match=r"(?s)rollback failed on cp3: no route.*sudo install .*sudo rm -f"):
        apply(intercepted(ha, around), knob(50))
    assert running_knob(ha) == [0, 0, 50]
    w.recover(ha)
    assert running_knob(ha) == [0, 0, 0]


def test_hosts_that_differ_are_reported(ha):
    w.edit(ha.hosts[1], MANIFEST, "--leader-elect=true", "--kube-api-qps=7")
    w.edit(ha.hosts[2], MANIFEST, "cpu: 100m", "cpu: 200m")
    notes = w.Notes()
    with begin(ha, notes) as session:
        session.scheduler(knob(50))
    assert "config on cp2 differs from that on cp: clientConnection.qps is 7" in notes.text
    assert "manifest on cp3 differs" in notes.text


def test_a_rollback_that_is_not_proved_says_so_and_does_not_block_a_cure(sim, host):
    w.give_own_config(host)
    w.edit(host, CONFIG, "30", "300")  # never loaded, and the next start dies of it
    with pytest.raises(TargetError, match=r"(?s)rollback failed on cp: .*crashed.*sudo mv"):
        apply(w.crashing(sim), knob(50))
    apply(sim, knob(50))
    assert running_knob(sim) == [50]


def test_an_interrupt_rolls_back(ha):
    before = files(ha)
    with pytest.raises(KeyboardInterrupt):
        apply(w.failing(ha, lambda call: w.is_write_of(call, MANIFEST, "cp2"), KeyboardInterrupt), knob(50))
    assert (files(ha), running_knob(ha)) == (before, [0, 0, 0])


def test_a_closed_terminal_does_not_stop_a_rollback(ha):
    class Closed(w.Notes):
        def note(self, text):
            raise BrokenPipeError

    before = files(ha)
    target = w.failing(ha, lambda call: w.is_write_of(call, MANIFEST, "cp3"), KeyboardInterrupt)
    with pytest.raises(TargetError), begin(target, Closed()) as session:
        session.scheduler(knob(50))
    assert files(ha) == before


def test_a_second_interrupt_leaves_the_commands_to_go_on_by_hand(sim):
    def around(call, perform):
        if call.operation == "configz":
            raise KeyboardInterrupt
        return perform()

    notes = w.Notes()
    with pytest.raises(KeyboardInterrupt), begin(intercepted(sim, around), notes) as session:
        session.scheduler(knob(50))
    assert f"sudo rm -f {CONFIG}" in notes.text


def test_after_a_kill_status_shows_the_change_and_the_next_session_undoes_it(ha):
    before = files(ha)
    with w.killed(ha, lambda call: w.is_write_of(call, MANIFEST, "cp2")) as target:
        apply(target, knob(50))
    found = status.read(ha)
    assert ([change.host for change in found.outstanding], found.lock.dead, found.drift) == (["cp", "cp2"], True, [])
    assert "undoing an outstanding change" in w.recover(ha)
    assert (files(ha), running_knob(ha)) == (before, [0, 0, 0])


def test_a_config_that_a_reboot_loaded_in_mid_change_is_unloaded(sim, host):
    apply(sim, knob(1))
    before = files(sim)
    with w.killed(sim, lambda call: w.is_write_of(call, CONFIG)) as target:
        apply(target, knob(50))
    host.runtime.stop("kube-scheduler")
    host.reconcile()
    assert running_knob(sim) == [50]
    w.recover(sim)
    assert (files(sim), running_knob(sim)) == (before, [1])


def test_plans_are_previewed_before_anything_is_written(sim, host):
    seen = []
    with begin(sim, preview=lambda plans: seen.append((len(plans["cp"].edits), host.read(CONFIG)))) as session:
        session.scheduler(knob(1))
    assert seen == [(2, None)]


def test_a_change_proved_everywhere_is_finished_and_not_undone(ha):
    def committing(call):
        return w.is_write_of(call, JOURNAL, "cp") and running_knob(ha) == [50, 50, 50]

    with w.killed(ha, committing) as target:
        apply(target, knob(50))
    assert "finished an outstanding change" in w.recover(ha)
    assert (running_knob(ha), status.read(ha).outstanding) == ([50, 50, 50], [])


def test_recovery_does_not_overwrite_a_repair_made_by_hand(sim, host):
    with w.killed(sim, lambda call: w.is_write_of(call, MANIFEST)) as target:
        apply(target, knob(50))
    w.edit(host, MANIFEST, "cpu: 100m", "cpu: 200m")
    repaired = host.read(MANIFEST)
    assert "someone has changed" in w.recover(sim)
    assert (host.read(MANIFEST), running_knob(sim)) == (repaired, [50])
    with pytest.raises(InputError, match="200m"):
        w.restore(sim)


def test_a_file_changed_after_it_was_planned_is_left_alone(ha):
    target = w.meddling(
        ha, lambda call: w.is_write_of(call, MANIFEST), lambda: w.edit(ha.hosts[2], MANIFEST, "100m", "200m")
    )
    with pytest.raises(TargetError, match="Someone changed cp3"):
        apply(target, knob(50))
    assert b"200m" in ha.hosts[2].read(MANIFEST)
    assert running_knob(ha) == [0, 0, 0]


def test_only_the_plan_that_was_shown_is_applied(sim, host):
    shown = plan_hosts(sim, knob(50))
    w.edit(host, MANIFEST, "100m", "200m")
    with pytest.raises(TargetError, match="changed after the plan was shown"):
        apply(sim, knob(50), as_shown=shown)


def test_a_scheduler_that_is_already_broken_is_cured_and_can_be_restored_to_that(sim, host):
    w.give_own_config(host, mounted=False)
    before = files(sim)
    assert not w.schedules_pods(sim)
    apply(sim, SettingsChange())
    assert w.schedules_pods(sim)
    notes = w.Notes()
    with begin(sim, notes) as session:
        session.restore()
    assert files(sim) == before
    assert "back in place, but kube-scheduler on cp crashed" in notes.text


@pytest.mark.parametrize("name", ["kube-scheduler.yaml.bak", "kube-scheduler.yaml~", "old"])
def test_a_stray_copy_on_any_host_is_refused_before_anything_is_written(ha, name):
    ha.hosts[2].replace(f"{MANIFESTS}/{name}", ha.hosts[2].read(MANIFEST))
    before = files(ha, with_history=True)
    with pytest.raises(InputError, match=f"cp3 has a stray copy of {MANIFEST}: {MANIFESTS}/{name}"):
        apply(ha, knob(50))
    assert files(ha, with_history=True) == before
    assert not any(host.stat(HOME) for host in ha.hosts)


def test_hidden_files_other_pods_and_rubbish_are_no_strays(sim, host):
    host.replace(f"{MANIFESTS}/.kube-scheduler.yaml.swp", host.read(MANIFEST))
    host.replace(f"{MANIFESTS}/second.yaml", host.read(MANIFEST).replace(b"\n  name: kube-", b"\n  name: my-"))
    host.replace(f"{MANIFESTS}/notes", b"\xff kube-scheduler: [")
    host.replace(f"{MANIFESTS}/old/kube-scheduler.yaml", host.read(MANIFEST))
    assert apply(sim, knob(50)).restarted


def test_the_manifest_is_found_under_any_name(sim, host):
    host.replace(f"{MANIFESTS}/my $(odd) 'name'.yml", host.read(MANIFEST))
    host.remove(MANIFEST)
    assert apply(sim, knob(50)).restarted
    assert host.read(MANIFEST) is None


@pytest.mark.parametrize(
    ("old", "new", "change", "cause"),
    [
        ("", "", knob(101), KNOB),
        ("--leader-elect=true", "--secure-port=0", knob(50), "no /configz"),
        ("\n  name: kube-scheduler", "\n  name: [", knob(50), "kube-scheduler.yaml"),
    ],
)
def test_a_refusal_leaves_no_file_behind(sim, host, old, new, change, cause):
    w.edit(host, MANIFEST, old, new)
    before = files(sim, with_history=True)
    with pytest.raises(InputError, match=cause):
        apply(sim, change, also_backup_to=w.COPY)
    assert files(sim, with_history=True) == before


@pytest.mark.parametrize(("data", "cause"), [(b'{"version": 2}', "has format 2"), (b"{", "is damaged")])
def test_a_journal_that_cannot_be_read_is_refused_and_kept(sim, host, data, cause):
    host.replace(JOURNAL, data)
    with pytest.raises(TargetError, match=cause):
        apply(sim, knob(50))
    assert host.list(HOME) == ["journal.json"]


def test_apiserver_flags_are_applied_and_reverted_byte_for_byte(ha):
    before = files(ha)
    with begin(ha) as session:
        session.start("004")
        assert session.apiserver({"feature-gates": "PodTopologyLabelsAdmission=true"}).restarted
        assert all(b"PodTopologyLabelsAdmission" in host.read(API_MANIFEST) for host in ha.hosts)
        session.revert_components()
        session.finish()
    assert files(ha) == before
    assert w.schedules_pods(ha)


def test_a_crashed_apiserver_is_rolled_back_with_the_api_down(sim):
    before = files(sim)
    with pytest.raises(TargetError, match=r"(?s)kube-apiserver on cp crashed.*nonsense.*rolled back"), begin(sim) as s:
        s.apiserver({"nonsense": "1"})
    assert files(sim) == before
    assert w.schedules_pods(sim)


def test_an_apiserver_change_is_not_done_until_the_scheduler_works_again(sim, host):
    def around(call, perform):
        return None if call.operation == "configz" and b"revision" in host.read(API_MANIFEST) else perform()

    with pytest.raises(TargetError, match="the scheduler to come back"), begin(intercepted(sim, around)) as session:
        session.apiserver({"profiling": "false"})


def test_the_commands_for_a_shell_treat_paths_as_text(tmp_path, host):
    folder = tmp_path / "a $(touch pwned) 'b' [c]"
    folder.mkdir()
    backup, manifest, config = folder / "back up", folder / "pod.yaml", folder / "*"
    for path in (backup, manifest, config):
        path.write_text(path.name)
    owner = backup.stat()
    wanted = {str(config): None, str(manifest): Version(str(backup), Access(0o640, owner.st_uid, owner.st_gid))}
    commands = manual_recovery.commands(JournalStore(host), wanted, str(manifest))
    subprocess.run(["sh", "-ec", 'sudo() { "$@"; }\n' + commands], check=True)
    assert (manifest.read_text(), manifest.stat().st_mode & 0o777) == ("back up", 0o640)
    assert {*tmp_path.rglob("*")} == {folder, backup, manifest}


def test_applying_what_runs_over_a_hand_edit_that_was_never_loaded(sim, host):
    apply(sim, knob(50))
    w.edit(host, CONFIG, ": 50", ": 60")
    apply(sim, knob(50))
    assert b": 50" in host.read(CONFIG)
    assert running_knob(sim) == [50]


@pytest.mark.parametrize("gates", ["", "    - --feature-gates=ImageVolume=true\n"])
def test_a_teardown_takes_only_its_gate_out_of_an_api_server_that_was_edited_meanwhile(sim, host, gates):
    w.edit(host, API_MANIFEST, "    - --secure-port", f"{gates}    - --secure-port")
    for cpu in (250, 251):
        with begin(sim) as session:
            session.start("004")
            session.apiserver({"feature-gates": "PodTopologyLabelsAdmission=true"})
            w.edit(host, API_MANIFEST, f"cpu: {cpu}m", f"cpu: {cpu + 1}m")
            session.revert_components()
            session.finish()
        manifest = host.read(API_MANIFEST).decode()
        assert (f"cpu: {cpu + 1}m" in manifest, gates in manifest, "PodTopology" in manifest) == (True, True, False)


def test_a_change_of_only_some_control_planes_is_refused_but_a_restore_is_not(ha):
    class Partly:
        hosts, disposable = ha.hosts[:2], False

        def __getattr__(self, name):
            return getattr(ha, name)

    apply(ha, knob(50))
    with pytest.raises(InputError, match="leaves out cp3"):
        apply(Partly(), knob(60))
    assert running_knob(ha) == [50, 50, 50]
    w.restore(Partly())
    assert running_knob(ha) == [0, 0, 50]
