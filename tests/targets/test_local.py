"""The local cluster's life: installing, starting, surviving, and ending only what is its own."""

import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from labctl.common import paths
from labctl.common.errors import InputError, TargetError
from labctl.common.progress import SILENT
from labctl.common.writing import write_atomically
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.versions import gates
from labctl.kube.versions.releases import DEFAULT, RELEASES
from labctl.targets import conda
from labctl.targets.base import wait
from labctl.targets.fakes import topology
from labctl.targets.local import binaries, kubelet
from labctl.targets.local.cluster import take_down
from labctl.targets.local.control_plane import ETCD, ControlPlane
from labctl.targets.local.processes import Process, spawn
from labctl.targets.rest import RealClock
from labctl.targets.sim import apiflags
from tests.targets.apiflags import observe

SLEEP = [sys.executable, "-c", "import time; time.sleep(60)"]


@pytest.fixture
def sleeper(tmp_path):
    process = spawn(SLEEP, tmp_path, tmp_path / "log")
    yield process
    process.end()


def test_a_process_is_ended(sleeper):
    assert sleeper.alive()
    sleeper.end(grace=5)
    assert not sleeper.alive()


@pytest.mark.parametrize("changed", ["boot", "tick"])
def test_down_spares_a_stranger_with_the_same_pid(sleeper, labctl, changed):
    boot, tick = sleeper.birth.split("/")
    earlier = replace(sleeper, birth=f"another/{tick}" if changed == "boot" else f"{boot}/{int(tick) - 1}")
    folder = paths.state_dir() / "local" / DEFAULT.name
    state = {"version": 1, "processes": {ETCD: {"pid": earlier.pid, "birth": earlier.birth}}}
    write_atomically(folder / "plane.json", json.dumps(state).encode())
    removed = json.loads(labctl("local", "down", "-o", "json").stdout)["removed"]
    assert removed == [{"version": DEFAULT.version, "ended": []}]
    assert sleeper.alive()
    assert not folder.exists()


def test_with_no_cluster_nothing_is_made(labctl):
    assert labctl("local", "down").stdout == "There is no local cluster.\n"
    assert "labctl local up" in labctl("status", "--on", "local", code=3).stderr
    assert not paths.state_dir().exists()


def test_off_linux(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(InputError, match="Linux only"):
        binaries.ensure(DEFAULT)


def test_with_no_network(monkeypatch, tmp_path):
    monkeypatch.setenv("LABCTL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(conda, "CHANNEL", "http://127.0.0.1:1/channel")
    with pytest.raises(TargetError, match="needs the network"):
        binaries.ensure(DEFAULT)
    assert [path for path in (tmp_path / "cache").glob("*/*") if path.is_dir()] == []


def test_a_damaged_installation_names_its_cure(monkeypatch, tmp_path):
    monkeypatch.setenv("LABCTL_CACHE_DIR", str(tmp_path))
    (prefix := tmp_path / "kubernetes" / DEFAULT.version).mkdir(parents=True)
    with pytest.raises(TargetError, match=f"delete {prefix} "), ControlPlane(tmp_path / "plane", DEFAULT):
        pass


def test_credentials_are_random_and_private(tmp_path):
    planes = [ControlPlane(tmp_path / name, DEFAULT) for name in "ab"]
    for plane in planes:
        plane.prepare()
    assert len({(plane.pki / name).read_bytes() for plane in planes for name in ("admin.key", "sa.key")}) == 4
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (planes[0].folder, *planes[0].folder.rglob("*"))}
    assert modes == {0o600, 0o700}


def addresses(pid):
    """Both ends of the process's TCP and UDP sockets, as /proc writes them."""
    sockets = {os.path.realpath(fd).rpartition("[")[2].rstrip("]") for fd in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [table for name in ("tcp", "tcp6", "udp", "udp6") if (table := Path("/proc/net", name)).exists()]
    rows = [row for table in tables for line in table.read_text().splitlines() if (row := line.split())[9] in sockets]
    return {end.partition(":")[0] for row in rows for end in row[1:3] if not end.endswith(":0000")}


@pytest.mark.binaries
def test_up_survives_a_reboot_and_down_ends_it(labctl, request, monkeypatch, tmp_path):
    monkeypatch.setenv("LABCTL_STATE_DIR", str(tmp_path / "odd, [name] é" / ("long" * 30)))
    request.addfinalizer(lambda: take_down([DEFAULT]))

    def up():
        return json.loads(labctl("local", "up", "-o", "json").stdout)

    def kubectl(*args):
        command = [first["kubectl"], "--kubeconfig", first["kubeconfig"], "--cache-dir", tmp_path / "kubectl", *args]
        return subprocess.run(command, capture_output=True, text=True, env={}, check=True).stdout

    first = up()
    assert up() == first
    assert f"export KUBECONFIG='{first['kubeconfig']}'" in labctl("local", "up").stdout
    assert set().union(*map(addresses, first["pids"].values())) == {"0100007F"}
    kubectl("create", "namespace", "kept")
    for pid in first["pids"].values():
        os.kill(pid, signal.SIGKILL)
    second = up()
    assert "namespace/kept" in kubectl("get", "namespaces", "-o", "name")
    plane = ControlPlane(Path(second["folder"]), DEFAULT)
    processes = [plane.process(name) or kubelet.running_process(plane) for name in second["pids"]]
    assert [process.alive() for process in processes] == [True] * 5
    assert "stopped etcd, kube-apiserver" in labctl("local", "down").stdout
    assert [process.alive() for process in processes] == [False] * 5
    assert not plane.folder.exists()


@pytest.mark.binaries
def test_the_kubelet_works_between_commands(labctl, request, tmp_path):
    request.addfinalizer(lambda: take_down([DEFAULT]))
    running = json.loads(labctl("local", "up", "-o", "json").stdout)
    plane = ControlPlane(Path(running["folder"]), DEFAULT)

    def kubectl(*args, stdin=""):
        command = [running["kubectl"], "--kubeconfig", running["kubeconfig"], "--cache-dir", tmp_path / "kube", *args]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, env={}, check=True).stdout

    def restarts_after(change):
        before = plane.process(SCHEDULER)
        change(before)
        wait(RealClock(), SILENT, "a restart", lambda: plane.process(SCHEDULER) not in (before, None), 60)
        plane.wait_ready(SCHEDULER)

    manifest = plane.folder / "host/etc/kubernetes/manifests/kube-scheduler.yaml"
    restarts_after(lambda _: manifest.write_text(manifest.read_text().replace("--leader-elect=true", "--v=4")))
    assert 'FLAG: --v="4"' in plane.log(SCHEDULER)
    restarts_after(Process.end)

    kubectl("create", "-f", "-", stdin=json.dumps(topology.load("fleet:1").nodes()[0]))
    kubectl("run", "mine", "--image=pause")
    kubectl("wait", "pod/mine", "--for=condition=Ready", "--timeout=60s")
    assert kubectl("get", "pod/mine", "--no-headers").split()[1:3] == ["1/1", "Running"]
    inits = [{"name": "once", "image": "pause"}, {"name": "sidecar", "image": "pause", "restartPolicy": "Always"}]
    kubectl("run", "both", "--image=pause", "--overrides", json.dumps({"spec": {"initContainers": inits}}))
    kubectl("wait", "pod/both", "--for=condition=Ready", "--timeout=60s")
    assert kubectl("get", "pod/both", "--no-headers").split()[1:3] == ["2/2", "Running"]
    kubectl("delete", "pod/mine", "--timeout=60s")
    kubectl("cordon", "node-0001")
    kubectl("wait", "node/node-0001", "--for=jsonpath={.spec.taints[0].effect}=NoSchedule", "--timeout=60s")


@pytest.mark.binaries
@pytest.mark.parametrize("release", [RELEASES["1.25"], DEFAULT], ids=lambda release: release.name)
def test_sim_knows_the_real_apiservers_flags(release, tmp_path):
    flags, stages = observe(ControlPlane(tmp_path, release, ["--v=1"]))
    assert apiflags.known(release) == flags
    assert {gate: each.stage for gate, each in gates.recorded(release.minor).items()} == stages
