"""The exercises on a real kubeadm cluster. The `user` fixture checks that each test ends with all as it began."""

import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.kubeadm.lab import PASSWORD, sh
from tests.kubeadm.observe import CONFIG, MANIFEST, PAUSE, everything, files, fingerprint, percentage, schedules, until

pytestmark = pytest.mark.kubeadm

HERE = Path(__file__).parent
OWN_PROFILE = "- schedulerName: packer\n  percentageOfNodesToScore: 20\n"
OWN_CONFIG = f"""\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
percentageOfNodesToScore: 30
profiles:
- schedulerName: default-scheduler
{OWN_PROFILE}"""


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


@pytest.fixture
def lived_in(user):
    """A zone, a DaemonSet that selects it, pods that any other could evict, a profile, and `restricted` namespaces."""
    sh("kubectl label node w1 topology.kubernetes.io/zone=rack-a")
    sh("kubectl create -f -", stdin=(HERE / "lived-in.yaml").read_text())
    sh(f"cp -p {MANIFEST} /root/stock.yaml; cat >{CONFIG}", stdin=OWN_CONFIG)
    manifest = sh(f"cat {MANIFEST}").replace("- --leader-elect=true", f"- --config={CONFIG}")
    manifest = manifest.replace("  volumes:\n", f"  volumes:\n  - {{name: own, hostPath: {{path: {CONFIG}}}}}\n")
    mount = f"    volumeMounts:\n    - {{name: own, mountPath: {CONFIG}}}\n"
    sh(
        f"cat >/root/own.yaml; chmod 600 /root/own.yaml; mv /root/own.yaml {MANIFEST}",
        stdin=manifest.replace("    volumeMounts:\n", mount),
    )
    await_percentage(30)
    for workload in ("daemonset/agent", "deployment/batch"):
        sh(f"kubectl -n shop rollout status {workload} --timeout 120s")
    yield
    sh(f"mv /root/stock.yaml {MANIFEST}; kubectl delete -f -", stdin=(HERE / "lived-in.yaml").read_text())
    await_percentage(0)
    sh(f"rm {CONFIG}; kubectl label node w1 topology.kubernetes.io/zone-")


def await_percentage(wanted):
    def runs():
        with suppress(AssertionError):  # while no scheduler answers
            return percentage() == wanted

    until(runs)


def test_the_exercises_that_change_nodes_or_profiles_leave_all_that_is_the_users(user, lived_in):
    before = fingerprint()
    assert not [check for check in user.json("doctor")["checks"] if check["status"] != "pass"]
    for exercise in ("000", "002", "006", "008", "009", "011", "004"):
        assert passed(user.json("run", exercise, "--yes"))
        assert OWN_PROFILE in sh(f"cat {CONFIG}")
    user.run("verify")
    user.run("teardown", "--restore", "--yes")
    assert fingerprint() == before
    assert percentage() == 30
    assert schedules()
    assert not user.leaks()


def test_the_exercises_that_read_metrics_preempt_kill_the_leader_or_make_volumes_leave_nothing(user):
    before = fingerprint()
    results = user.json("run", "014", "016", "020", "022", "--yes")["exercises"]
    assert [each["status"] for each in results] == ["pass"] * 4
    user.run("teardown", "--restore", "--yes")
    assert fingerprint() == before
    assert schedules()
    assert not user.leaks()


def test_pods_that_cannot_be_created_stop_the_run_at_once_and_doctor_foresees_it(user):
    sh("kubectl create namespace sched-lab; kubectl -n sched-lab create quota none --hard=pods=0")
    try:
        until(lambda: sh("kubectl -n sched-lab get quota none -o jsonpath={.status.used}"))
        (check,) = [check for check in user.json("doctor", code=1)["checks"] if check["status"] != "pass"]
        assert (check["name"], "exceeded quota: none" in check["detail"]) == ("pods", True)
        started = time.monotonic()
        assert "cannot create its pods" in user.run("run", "009", "--yes", code=3).stderr
        assert time.monotonic() - started < 45
        user.run("teardown", "--restore", "--yes")
    finally:
        sh("kubectl delete namespace sched-lab")


def test_004_refuses_a_pod_whose_own_zone_it_would_overwrite(user):
    def create(name, labels):
        on_w1 = """--overrides '{"spec": {"nodeName": "w1"}}'"""
        return sh(f"kubectl run {name} --image {PAUSE} --labels {labels} {on_w1} --dry-run=server 2>&1", check=False)

    own_zone = "topology.kubernetes.io/zone=mine"
    assert "ValidatingAdmissionPolicy" in user.run("run", "004", "--keep", "--yes", "-o", "json").stderr
    assert "a labctl exercise is running" in create("zoned", own_zone)
    assert "created" in create("plain", "app=plain")
    user.run("teardown", "--restore", "--yes")
    assert "created" in create("zoned", own_zone)
    assert not sh("kubectl get validatingadmissionpolicies,validatingadmissionpolicybindings -o name")
