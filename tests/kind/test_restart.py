"""The laptop restarts while an exercise is set up, and the control plane comes back with a new address."""

import json
import re

import pytest

from tests.kind import lab
from tests.kind.laptop import labctl, until

pytestmark = pytest.mark.kind

API_MANIFEST = "/etc/kubernetes/manifests/kube-apiserver.yaml"


def address(manifest):
    return re.search(r"--advertise-address=(\S+)", manifest)[1]


def test_a_restart_while_004_is_set_up_ends_restored_with_the_new_address(cluster):
    original, machine = cluster.sh(f"cat {API_MANIFEST}"), cluster.sh("cat /etc/machine-id")
    labctl("run", "004", "--on", "kind")
    lab.run("podman", "stop", "--time", "0", cluster.control_plane)
    lab.run("podman", "start", cluster.control_plane)
    until(lambda: cluster.kubectl("get", "--raw", "/readyz", check=False) == "ok")
    restarted = cluster.sh(f"cat {API_MANIFEST}")
    assert "PodTopologyLabelsAdmission" in restarted
    assert address(restarted) != address(original)
    assert cluster.sh("cat /etc/machine-id") != machine

    status = json.loads(labctl("status", "--on", "kind", "-o", "json").stdout)
    assert (status["standing"], status["drift"]) == ("004", [])
    labctl("teardown", "--restore", "--on", "kind")
    assert cluster.sh(f"cat {API_MANIFEST}") == original.replace(address(original), address(restarted))
    assert "lesson" not in json.dumps(cluster.items("nodes"))
    assert cluster.schedules()
