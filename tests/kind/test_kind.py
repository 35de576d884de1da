"""labctl on real kind. The `cluster` fixture checks that each test leaves the scheduler's manifest byte for byte."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.kind import lab
from tests.kind.laptop import MANIFEST, PAUSE, WITH_DOCKER, finish, labctl, start, until
from tests.kubeadm.test_exercises import passed
from tests.kubeadm.test_failures import CRASHING

pytestmark = pytest.mark.kind

APPLY = ("scheduler", "apply", "--set", "percentageOfNodesToScore=30", "--on", "kind")
RESTORE = ("teardown", "--restore", "--on", "kind")


def test_up_gives_the_nodes_of_the_topology(cluster):
    nodes = {node["metadata"]["name"]: node for node in cluster.items("nodes")}
    sizes = {
        name: (node["status"]["allocatable"]["cpu"], node["status"]["allocatable"]["memory"])
        for name, node in nodes.items()
    }
    assert sizes == {"cp": ("2", "3Gi"), "w1": ("1", "2Gi"), "w2": ("1", "2Gi")}
    taints = {name: [taint["key"] for taint in node["spec"].get("taints", [])] for name, node in nodes.items()}
    assert taints == {"cp": ["node-role.kubernetes.io/control-plane"], "w1": [], "w2": []}
    on_workers = [pod["spec"] for pod in cluster.items("pods", "-A") if pod["spec"]["nodeName"] != "cp"]
    assert [container["resources"] for pod in on_workers for container in pod["containers"]] == [{}, {}]
    assert not (lab.STATE / "home/.kube/config").exists()
    assert "has the topology workhorse, not pair" in labctl("kind", "up", "--topology", "pair", code=2).stderr
    assert "runs Kubernetes 1.34" in labctl("status", "--on", "kind", "--kube-version", "1.33", code=2).stderr


def test_001_and_its_restore(cluster):
    original = cluster.sh(f"cat {MANIFEST}")
    assert "--config=" in labctl("run", "001", "--on", "kind", "--dry-run").stdout
    assert cluster.sh(f"cat {MANIFEST}") == original

    checks = passed(json.loads(labctl("run", "001", "--on", "kind", "-o", "json").stdout))
    assert len([name for name in checks if "the prediction holds" in name]) == 2
    assert "--config" in cluster.scheduler_command()
    labctl(*RESTORE)
    assert cluster.sh(f"cat {MANIFEST}") == original
    assert "--config" not in cluster.scheduler_command()


def test_a_users_cluster_through_the_docker_cli(cluster):
    """Named as kind:NAME, the cluster counts as the user's."""
    on = ("--on", f"kind:{cluster.name}")
    found = json.loads(labctl("doctor", *on, "-o", "json", env=WITH_DOCKER).stdout)
    assert {check["status"] for check in found["checks"]} == {"pass"}
    assert f"docker exec -it {cluster.control_plane} bash" in found["checks"][1]["detail"]
    assert f"kind:{cluster.name}" in labctl("status", "--on", "kind:other", code=2, env=WITH_DOCKER).stderr

    cluster.kubectl("create", "namespace", "sched-lab", check=False)
    cluster.kubectl("run", "mine", "--namespace", "sched-lab", "--image", PAUSE)
    assert "Pass --yes" in labctl("run", "003", *on, code=2, env=WITH_DOCKER).stderr
    assert passed(json.loads(labctl("run", "003", *on, "--yes", "-o", "json", env=WITH_DOCKER).stdout))
    labctl("teardown", "--restore", *on, "--yes", env=WITH_DOCKER)
    assert [pod["metadata"]["name"] for pod in cluster.items("pods", "--namespace", "sched-lab")] == ["mine"]
    labctl("verify", "003", *on)
    cluster.kubectl("delete", "namespace", "sched-lab", "--wait=false")


def test_serve_binds_a_pod(cluster):
    process = start("scheduler", "serve", "--name", "mine", "--on", "kind")
    try:
        cluster.kubectl("run", "served", "--image", PAUSE, "--overrides", '{"spec": {"schedulerName": "mine"}}')
        node = until(lambda: cluster.kubectl("get", "pod", "served", "-o", "jsonpath={.spec.nodeName}", check=False))
        assert node in ("w1", "w2")
    finally:
        os.killpg(process.pid, signal.SIGINT)
        cluster.kubectl("delete", "pod", "served", "--grace-period=0", "--force")
    finish(process)


def test_a_config_that_crashes_the_scheduler_is_rolled_back(cluster):
    Path("crashing.yaml").write_text(CRASHING)
    said = labctl("scheduler", "apply", "--config", "crashing.yaml", "--on", "kind", code=3).stderr
    assert "/no/$(such) [/file] it's.crt: no such file" in said
    assert cluster.schedules()


def in_mid_change(cluster):
    """A labctl that has replaced the manifest, and waits for the new scheduler."""
    process = start(*APPLY)
    until(lambda: process.poll() is not None or "--config" in cluster.sh(f"cat {MANIFEST}"))
    assert process.poll() is None, process.communicate()
    return process


def test_ctrl_c_in_the_middle_of_a_change(cluster):
    process = in_mid_change(cluster)
    os.killpg(process.pid, signal.SIGINT)
    finish(process, 130)
    assert cluster.schedules()


def test_killed_in_the_middle_of_a_change(cluster):
    process = in_mid_change(cluster)
    (child,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()  # labctl, under nsenter
    os.kill(int(child), signal.SIGKILL)
    process.communicate()
    assert json.loads(labctl("status", "--on", "kind", "-o", "json").stdout)["outstanding"]
    labctl(*RESTORE)
    assert cluster.schedules()


def test_a_node_that_stops_in_the_middle_of_a_change(cluster):
    # With cgroup v1, a node that is killed while it starts a pod can be left frozen, and then never stops.
    cluster.sh("systemctl stop kubelet")
    process = in_mid_change(cluster)
    lab.run("podman", "stop", "--time", "0", cluster.control_plane)
    cure = f"`podman start {cluster.control_plane}`"
    assert cure in labctl("status", "--on", "kind", code=3).stderr
    assert cure in finish(process, 3).stderr
    labctl(*RESTORE)  # which starts the node
    assert cluster.schedules()
