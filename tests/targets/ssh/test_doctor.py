"""`doctor` on the simulator, and the messages and exit codes of hosts that cannot be reached."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from labctl.common.progress import SILENT
from labctl.doctor import examine
from labctl.kube.versions.releases import DEFAULT
from labctl.targets import inventory
from labctl.targets.base import MANIFESTS
from labctl.targets.sim import open_sim

MANIFEST = f"{MANIFESTS}/kube-scheduler.yaml"


def failures(code):
    found = examine(inventory.find(None), None, None, SILENT)
    assert found.exit_code == code
    return {check.name: f"{check.detail} {check.cure}" for check in found.checks if check.status == "fail"}


def test_a_sound_target(labctl):
    checks = json.loads(labctl("doctor", "-o", "json").stdout)["checks"]
    assert {check["status"] for check in checks} == {"pass"}
    assert not Path("state").exists()


def test_a_stray_copy(labctl):
    with closing(open_sim(DEFAULT)) as sim:
        sim.hosts[0].create(f"{MANIFESTS}/[old] copy", sim.hosts[0].read(MANIFEST))
    assert f"{MANIFESTS}/[old] copy. Move it" in failures(1)["stray copies"]
    assert "[old]" in labctl("doctor", code=1).stdout


def test_a_crashed_scheduler():
    with closing(open_sim(DEFAULT)) as sim:
        sim.hosts[0].replace(MANIFEST, sim.hosts[0].read(MANIFEST).replace(b"--leader-elect", b"--leader-eject"))
        sim.clock.sleep(60)
    found = failures(1)
    assert "leader-eject" in found["scheduler"]
    assert "leader-eject" in found["manifest"]


@pytest.mark.parametrize(
    ("host", "check", "message"),
    [
        ("127.0.0.1:1", "SSH", "Connection refused"),
        ("stranger", "host key", "is unknown"),
        ("careful", "sudo", "no terminal"),
    ],
)
def test_a_host_that_cannot_be_reached(labctl, laptop, host, check, message):
    laptop.serve("stranger", known=False)
    laptop.serve("careful").env["SUDO_PASSWORD"] = "secret"
    Path("inventory.yaml").write_text(
        f"default: a\nclusters:\n  a: {{controlPlane: ['{host}'], sshConfig: ssh_config}}"
    )
    found = failures(3)
    assert list(found) == [check]
    assert message in found[check]
    said = labctl("run", "001", "--yes", code=3).stderr
    assert said.startswith("error: ")
    assert message in said.splitlines()[0]


def test_bad_input(labctl):
    assert 'unknown target "homelab"' in labctl("doctor", "--on", "homelab", code=2).stderr
    Path("inventory.yaml").write_text("clusters: [")
    assert "inventory.yaml" in labctl("doctor", code=2).stderr
