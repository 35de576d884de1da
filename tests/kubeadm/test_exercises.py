"""The exercises on a real kubeadm cluster. The `user` fixture checks that each test ends with all as it began."""

import pytest

from tests.kubeadm.lab import PASSWORD, sh
from tests.kubeadm.observe import CONFIG, MANIFEST, PAUSE, everything, files, percentage, schedules

pytestmark = pytest.mark.kubeadm


def passed(result):
    """The names of the checks that passed, of an exercise that did."""
    (exercise,) = result["exercises"]
    assert exercise["status"] == "pass", exercise
    return [check["name"] for check in exercise["checks"] if check["status"] == "pass"]


@pytest.fixture
def own_things(user):
    """The user has a Deployment in labctl's namespace, and a manifest with a mode and owner of their own."""
    sh(f"kubectl create namespace sched-lab; kubectl -n sched-lab create deployment mine --image {PAUSE}")
    sh(f"chmod 640 {MANIFEST}; chown 0:4 {MANIFEST}; rm -f /root/kube-scheduler.yaml.bak")
    sh("kubectl -n sched-lab rollout status deployment mine --timeout 120s")
    yield
    sh(f"chmod 600 {MANIFEST}; chown 0:0 {MANIFEST}; kubectl delete namespace sched-lab")


def in_namespace():
    return sh("kubectl -n sched-lab get deployments,pods -o name")


def test_001_from_dry_run_to_restore(user, own_things):
    original, original_files, mine = sh(f"cat {MANIFEST}"), files("/etc/kubernetes"), in_namespace()

    before = everything()
    assert "--config=" in user.run("run", "001", "--dry-run").stdout
    assert everything() == before
    assert not (user.folder / "state").exists()

    checks = passed(user.json("run", "001", "--yes"))
    assert len([name for name in checks if "the prediction holds" in name]) == 2
    assert percentage() == 100
    assert in_namespace().count("pod/") == 21
    assert passed(user.json("verify", "001")) == checks

    user.run("teardown", "--yes")
    assert f"--config={CONFIG}" in sh(f"cat {MANIFEST}")
    assert percentage() == 0
    assert in_namespace() == mine

    user.describe("careful@cp", ssh="Host cp\nProxyJump w1")
    screen = user.at_terminal("run", "001", answers={"sudo password": PASSWORD, "Go on?": "y"})
    assert screen.count("sudo password") == 1
    assert percentage() == 100
    assert sh("cat /root/kube-scheduler.yaml.bak") == original

    user.describe("root@cp", kubeconfig="admin.conf")
    user.run("teardown", "--restore", "--yes", env={"LABCTL_STATE_DIR": str(user.folder / "another laptop")})
    assert files("/etc/kubernetes") == original_files
    assert in_namespace() == mine
    assert schedules()
    assert not user.leaks()


def test_000_004_and_006_then_restore(user):
    for exercise in ("000", "006", "004"):
        assert passed(user.json("run", exercise, "--yes"))
    user.run("verify")
    user.run("teardown", "--restore", "--yes")
    assert schedules()
    assert not user.leaks()
