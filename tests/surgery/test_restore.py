import pytest

from labctl.common.errors import InputError, TargetError
from labctl.surgery import status
from labctl.surgery.editing.change import SettingsChange
from labctl.surgery.session import begin
from labctl.targets.base import MANIFESTS, Access
from tests.surgery import world as w
from tests.surgery.world import CONFIG, COPY, HOME, KNOB, MANIFEST, apply, files, knob, restore, running_knob

PACKER = {"schedulerName": "packer"}


def upgraded(manifest):
    return manifest.replace(b"failureThreshold: 8", b"failureThreshold: 9")


def test_bytes_mode_and_owner_come_back_and_new_files_go(ha):
    for host in ha.hosts:
        host.replace(MANIFEST, b"# ours\r\n" + host.read(MANIFEST), Access(0o640, 7, 8))
    before = files(ha)
    apply(ha, knob(1), also_backup_to=COPY)
    apply(ha, knob(100), also_backup_to=COPY)
    assert ha.hosts[0].stat(MANIFEST).access == Access(0o640, 7, 8)
    assert ha.hosts[0].read(COPY) == before["cp", MANIFEST][0]
    restore(ha)
    assert (files(ha), running_knob(ha)) == (before, [0, 0, 0])


def test_a_restore_archives_the_baseline_and_the_next_change_takes_a_new_one(sim, host):
    first = host.read(MANIFEST)
    apply(sim, knob(1))
    restore(sim)
    host.replace(MANIFEST, upgraded(first))
    apply(sim, knob(1))
    kept = [(each.archived, host.read(each.backup)) for each in status.backups(sim) if each.path == MANIFEST]
    assert kept == [(False, upgraded(first)), (True, first)]
    restore(sim)
    assert host.read(MANIFEST) == upgraded(first)


def test_with_nothing_to_restore_nothing_is_left_or_restarted(sim, host):
    before = files(sim, with_history=True), w.processes(sim)
    assert restore(sim) == []
    assert (files(sim, with_history=True), w.processes(sim), host.stat(HOME)) == (*before, None)


def test_the_users_own_config_comes_back_and_is_loaded(sim, host):
    w.give_own_config(host)
    before = files(sim)
    apply(sim, knob(1))
    restore(sim)
    assert (files(sim), running_knob(sim)) == (before, [30])


def test_a_config_is_loaded_even_if_the_manifest_is_the_original_already(sim, host):
    w.give_own_config(host)
    before = files(sim)
    apply(sim, knob(1))
    host.replace(MANIFEST, before["cp", MANIFEST][0])
    restore(sim)
    assert (files(sim), running_knob(sim)) == (before, [30])


def test_a_spare_copy_that_was_there_before_is_neither_overwritten_nor_removed(sim, host):
    host.replace(COPY, host.read(MANIFEST))
    before = files(sim)
    apply(sim, knob(1), also_backup_to=COPY)
    restore(sim)
    assert files(sim) == before


def test_a_spare_copy_that_the_user_has_changed_is_theirs(sim, host):
    apply(sim, knob(1), also_backup_to=COPY)
    host.replace(COPY, b"mine now")
    restore(sim)
    assert host.read(COPY) == b"mine now"


def test_a_spare_copy_made_later_holds_the_original(sim, host):
    original = host.read(MANIFEST)
    apply(sim, knob(1))
    assert not apply(sim, knob(1), also_backup_to=COPY).restarted
    assert host.read(COPY) == original


@pytest.mark.parametrize("built_on", [False, True])
@pytest.mark.parametrize("regenerated", [False, True], ids=["hand edit", "kubeadm upgrade"])
def test_drift_stops_a_restore_until_it_is_accepted(sim, host, regenerated, built_on):
    original = host.read(MANIFEST)
    apply(sim, knob(1))
    theirs = upgraded(original if regenerated else host.read(MANIFEST))
    host.replace(MANIFEST, theirs)
    if built_on:
        apply(sim, knob(100))
    before = files(sim, with_history=True)
    with pytest.raises(InputError, match=r"(?s)\n\+ +failureThreshold: 9.*--on sim --accept"):
        restore(sim)
    assert files(sim, with_history=True) == before
    assert [drift.path for drift in status.read(sim).drift] == [MANIFEST]

    restore(sim, accept=True)
    assert host.read(MANIFEST) == theirs
    assert (host.read(CONFIG) is None, running_knob(sim)) == (regenerated, [0 if regenerated else 1])
    assert status.read(sim).baseline == []


def test_drift_on_one_host_stops_the_restore_of_all_and_of_the_objects(ha):
    with begin(ha) as session:
        session.scheduler(knob(1))
        session.create(w.pod("mine"))
    w.edit(ha.hosts[2], MANIFEST, "100m", "200m")
    with pytest.raises(InputError, match="on cp3"):
        restore(ha)
    assert running_knob(ha) == [1, 1, 1]
    assert ha.api.get("Pod", "mine", "sched-lab")


def test_a_config_edited_by_hand_is_not_deleted(sim, host):
    original = host.read(MANIFEST)
    apply(sim, knob(1))
    host.replace(CONFIG, host.read(CONFIG) + b"parallelism: 4\n")
    with pytest.raises(InputError, match=r"\+parallelism: 4"):
        restore(sim)
    restore(sim, accept=True)
    assert (host.read(MANIFEST), host.read(CONFIG).endswith(b"parallelism: 4\n")) == (original, True)


def test_an_accepted_manifest_keeps_a_file_that_it_only_mounts(sim, host):
    apply(sim, knob(1))
    w.edit(host, MANIFEST, f"--config={CONFIG}", "--kubeconfig=/etc/kubernetes/scheduler.conf")
    restore(sim, accept=True)
    assert host.read(CONFIG)


def test_a_renamed_manifest_is_refused(sim, host):
    apply(sim, knob(1))
    host.replace(f"{MANIFESTS}/renamed.yaml", host.read(MANIFEST))
    host.remove(MANIFEST)
    for attempt in (lambda: apply(sim, knob(2)), lambda: restore(sim, accept=True)):
        with pytest.raises(InputError, match=r"has become .*renamed\.yaml"):
            attempt()


def test_a_changed_mode_is_drift(sim, host):
    apply(sim, knob(1))
    host.replace(MANIFEST, host.read(MANIFEST), Access(0o400))
    with pytest.raises(InputError, match=r"\+\+\+ .*mode 0400"):
        restore(sim)


def test_drift_shows_no_secret(sim, host):
    apply(sim, knob(1))
    w.edit(host, MANIFEST, "    resources:", "    env:\n    - name: TOKEN\n      value: hunter2\n    resources:")
    with pytest.raises(InputError, match="TOKEN") as refusal:
        restore(sim)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("wreck", [lambda host: host.remove(MANIFEST), lambda host: host.replace(MANIFEST, b"a: [")])
def test_a_wrecked_manifest_gets_the_commands_that_bring_back_the_original(sim, host, wreck):
    before = files(sim)
    apply(sim, knob(1))
    wreck(host)
    backup = next(each.backup for each in status.backups(sim) if each.path == MANIFEST)
    with pytest.raises(InputError, match=f"sudo install -m 0600 -o 0 -g 0 {backup}"):
        restore(sim)
    host.replace(MANIFEST, host.read(backup))
    restore(sim)
    assert files(sim) == before


def test_a_scheduler_that_has_died_since_is_restored(sim, host):
    before = files(sim)
    apply(sim, knob(1))
    host.remove(CONFIG)
    host.runtime.stop("kube-scheduler")
    assert not w.schedules_pods(sim)
    restore(sim)
    assert files(sim) == before
    assert w.schedules_pods(sim)


def test_an_altered_backup_is_never_installed(sim, host):
    apply(sim, knob(1))
    host.replace(next(each.backup for each in status.backups(sim) if each.path == MANIFEST), b"half")
    with pytest.raises(TargetError, match="missing or has been altered"):
        restore(sim)
    assert running_knob(sim) == [1]


def test_a_stray_copy_stops_a_restore(sim, host):
    apply(sim, knob(1))
    host.replace(f"{MANIFESTS}/copy", host.read(MANIFEST))
    with pytest.raises(InputError, match="stray copy"):
        restore(sim)


def test_a_baseline_that_no_longer_starts_is_rolled_back_unless_the_user_insists(sim, host):
    w.give_own_config(host)
    original = host.read(MANIFEST)
    apply(sim, SettingsChange(flags={"v": "2"}))
    w.edit(host, CONFIG, "30", "300")
    with pytest.raises(TargetError, match="crashed"):
        restore(sim)
    assert host.read(MANIFEST) != original
    host.replace(MANIFEST, original)
    restore(sim)
    assert status.read(sim).baseline == []


def test_a_restore_that_is_rolled_back_says_how_to_insist(sim, host):
    w.edit(host, MANIFEST, "--leader-elect=true", "--leader-elect-resource-namespace=nowhere")
    apply(sim, SettingsChange(fields={"leaderElection.resourceNamespace": "kube-system"}))
    with pytest.raises(TargetError, match=r"(?s)rolled back on cp.*all the same.*sudo install"):
        restore(sim)
    assert w.schedules_pods(sim)


def test_a_teardown_undoes_the_exercise_in_one_restart_and_keeps_the_plumbing(sim, host):
    apply(sim, SettingsChange(fields={"parallelism": 4}, flags={"v": "1"}))
    with begin(sim) as session:
        session.start("x")
        session.scheduler(SettingsChange(fields={KNOB: 1}, flags={"vmodule": "schedule_one=2", "v": "3"}))
        session.scheduler(SettingsChange(fields={KNOB: 100}, profiles=[PACKER]))
        session.scheduler(SettingsChange(fields={"profiles[packer]." + KNOB: 5, "parallelism": 8}))
    starts = []
    with begin(
        w.intercepted(sim, lambda call, perform: (starts.append(w.is_write_of(call, MANIFEST)), perform())[1])
    ) as s:
        assert s.active_exercise == "x"
        config = s.revert_components({KNOB: 0}).config
        assert s.revert_components() is None
        s.finish()
    assert sum(starts) == 1
    assert (config.document["parallelism"], len(config.profiles)) == (4, 1)
    assert f"{KNOB}: 0".encode() in host.read(CONFIG)
    assert [flag in host.read(MANIFEST) for flag in (b"--config", b"--v=1", b"vmodule")] == [True, True, False]
    assert status.read(sim).active_exercise is None


def test_a_teardown_gives_a_field_its_earlier_value_and_not_the_default(sim, host):
    w.give_own_config(host)
    with begin(sim) as session:
        session.start("x")
        session.scheduler(knob(1))
        session.revert_components({KNOB: 0})
    assert running_knob(sim) == [30]


def test_a_teardown_adds_nothing_to_a_manifest_that_an_upgrade_has_made_anew(sim, host):
    regenerated = upgraded(host.read(MANIFEST))
    with begin(sim) as session:
        session.start("x")
        session.scheduler(knob(1))
        host.replace(MANIFEST, regenerated)
        assert session.revert_components() is None
    assert host.read(MANIFEST) == regenerated


def test_another_inventory_may_list_the_hosts_in_another_order(ha):
    before = files(ha), w.objects(ha)
    with begin(ha) as session:
        session.start("x")
        session.scheduler(knob(1))
        session.create(w.deployment("web"))

    class Reversed:
        hosts = ha.hosts[::-1]

        def __getattr__(self, name):
            return getattr(ha, name)

    assert status.read(Reversed()).active_exercise == "x"
    restore(Reversed())
    assert (files(ha), w.objects(ha)) == before
