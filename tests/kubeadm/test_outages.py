"""A run carries on when the network is unavailable for a few seconds."""

import subprocess
import time

import pytest

from tests.kubeadm.lab import CLIENT, sh
from tests.kubeadm.observe import MANIFEST, percentage, until

pytestmark = pytest.mark.kubeadm

RESET = "REJECT --reject-with tcp-reset"


def cut_network(seconds, action):
    """Apply an iptables action to all TCP traffic from the lab's client namespace, for a while."""
    rule = ["OUTPUT", "-p", "tcp", "!", "--tcp-flags", "RST", "RST", "-j", *action.split()]
    subprocess.run([CLIENT, "iptables", "-I", *rule], check=True)
    try:
        time.sleep(seconds)
    finally:
        subprocess.run([CLIENT, "iptables", "-D", *rule], check=True)


@pytest.mark.parametrize("entry", [{}, {"kubeconfig": "admin.conf"}], ids=["tunnelled API", "direct API"])
def test_a_run_survives_a_five_second_outage(user, entry):
    user.describe("cp", **entry)
    process = user.start("run", "014", "--yes")
    until(lambda: process.poll() is not None or "lesson" in sh("kubectl get nodes -o jsonpath={..taints}"))
    cut_network(5, RESET)
    said = user.finish(process, 0).stdout
    assert "Lost the connection to cp" in said
    assert "Reconnected to cp" in said
    user.run("teardown", "--restore", "--yes")


@pytest.mark.parametrize("action", [RESET, "DROP"], ids=["reset", "silent"])
def test_a_rollout_survives_an_outage_longer_than_its_timeouts_and_the_lock_s_renewal(user, action):
    process = user.start("scheduler", "apply", "--set", "percentageOfNodesToScore=30", "--yes")
    until(lambda: process.poll() is not None or "--config" in sh(f"cat {MANIFEST}"))
    cut_network(35, action)
    done = user.finish(process, 0)
    assert "Reconnected to cp" in done.stdout + done.stderr
    assert percentage() == 30
    user.run("teardown", "--restore", "--yes")
