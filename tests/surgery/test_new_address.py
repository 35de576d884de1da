"""A host restarts with a new address, and replaces the old one in its manifests, as a kind node does."""

import re
import subprocess

import pytest

from labctl.common.errors import InputError
from labctl.kube.component.descriptor import APISERVER
from labctl.surgery import status
from labctl.surgery.editing.change import SettingsChange
from labctl.surgery.session import begin
from labctl.targets.base import ManualAccess
from tests.surgery import world as w
from tests.surgery.world import JOURNAL, SPARE

OLD, NEW, NEWER = "172.18.0.2", "172.18.0.3", "172.18.0.4"
FLAGS = {"profiling": "false"}


def restart(host, old, new):
    for path in (w.API_MANIFEST, w.MANIFEST):
        host.replace(path, re.sub(rf"\b{old}\b", new, host.read(path).decode()).encode(), host.stat(path).access)


@pytest.fixture(autouse=True)
def originals(sim, host):
    """Give both manifests the host's address, and a neighbour's that starts the same. Returns them for an address."""
    w.edit(host, w.API_MANIFEST, "--advertise-address=127.0.0.1", f"--advertise-address={OLD}")
    for path in (w.API_MANIFEST, w.MANIFEST):
        w.edit(host, path, "metadata:\n", f"# {OLD}:6443, not {OLD}0\nmetadata:\n")
    before = w.files(sim)

    def at(address):
        def moved(data):
            return data.replace(f"{OLD}:".encode(), f"{address}:".encode()).replace(
                f"={OLD}".encode(), f"={address}".encode()
            )

        return {key: (moved(data), access) for key, (data, access) in before.items()}

    return at


def change_both(target):
    with begin(target) as session:
        session.start("004")
        session.apiserver(FLAGS)
        session.scheduler(w.knob(50), also_backup_to=w.COPY)


@pytest.mark.parametrize("addresses", [[NEW], [NEW, NEWER], [NEW, OLD]], ids=["once", "twice", "and back"])
def test_a_new_address_is_not_drift_and_a_restore_keeps_it(sim, host, originals, addresses):
    change_both(sim)
    for old, new in zip([OLD, *addresses], addresses, strict=False):
        restart(host, old, new)
        untouched = w.files(sim, with_history=True)
        assert status.read(sim).drift == []
        assert all(host.read(each.backup) for each in status.backups(sim) if each.backup)
        assert w.files(sim, with_history=True) == untouched
        with begin(sim) as session:
            session.revert_components()
    w.restore(sim)
    assert w.files(sim) == originals(addresses[-1])


def test_a_journal_that_was_lost_is_rebuilt_with_the_new_address(sim, host, originals):
    with begin(sim) as session:
        session.apiserver(FLAGS)
    restart(host, OLD, NEW)
    for path in (JOURNAL, SPARE):
        host.remove(path)
    w.restore(sim)
    assert w.files(sim) == originals(NEW)


def test_a_change_that_the_restart_interrupted_is_undone_with_the_new_address(sim, host, originals):
    with w.killed(sim, lambda call: w.is_write_of(call, w.API_MANIFEST)) as doomed:
        change_both(doomed)
    restart(host, OLD, NEW)
    w.restore(sim)
    assert w.files(sim) == originals(NEW)


def test_a_restart_while_labctl_runs(sim, host, originals):
    with begin(sim) as session:
        session.apiserver(FLAGS)
        restart(host, OLD, NEW)
        session.restore()
    assert w.files(sim) == originals(NEW)


def test_a_restart_while_a_learner_edits(sim, host, originals):
    with begin(sim) as session:
        for handover in session.hand_over(APISERVER, SettingsChange(flags=FLAGS), None):
            w.edit(host, w.API_MANIFEST, "    - --advertise", "    - --profiling=false\n    - --advertise")
            restart(host, OLD, NEW)
            handover.put_back()
        assert host.read(w.API_MANIFEST) == originals(NEW)["cp", w.API_MANIFEST][0]
        session.restore()
    assert w.files(sim) == originals(NEW)


def test_an_edit_of_the_flag_alone_is_drift(sim, host):
    change_both(sim)
    w.edit(host, w.API_MANIFEST, f"={OLD}", f"={NEW}")
    (drift,) = status.read(sim).drift
    assert [line[0] for line in drift.diff.splitlines() if NEW in line] == ["+"]


def test_the_commands_that_discard_drift_run_in_the_container_and_keep_the_new_address(sim, host, originals, tmp_path):
    host.manual = ManualAccess("docker", ("cp",), container=True)
    change_both(sim)
    w.edit(host, w.API_MANIFEST, "--profiling=false", "--profiling=true")
    restart(host, OLD, NEW)
    with pytest.raises(InputError, match="run this on this machine") as refused:
        status.restoration(sim, accept=False)
    for path, (data, _) in w.walk(host):
        (copy := tmp_path / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(data)
    commands = str(refused.value).rpartition("restore again:\n")[2].replace(" -o 0 -g 0", "").replace(" /", " ./")
    subprocess.run(["sh", "-ec", 'docker() { shift 3; "$@"; }\n' + commands], cwd=tmp_path, check=True)
    assert (tmp_path / w.API_MANIFEST[1:]).read_bytes() == originals(NEW)["cp", w.API_MANIFEST][0]
