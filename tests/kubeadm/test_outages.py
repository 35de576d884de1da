"""A run carries on when the network is unavailable for a few seconds."""

import subprocess
import time

import pytest

from tests.kubeadm.lab import CLIENT, sh
from tests.kubeadm.observe import MANIFEST, percentage, until

pytestmark = pytest.mark.kubeadm

RESET = "REJECT --reject-with tcp-reset"


def cut_network(seconds, action, and_until=lambda: True):
    """Apply an iptables action to all TCP traffic from the lab's client namespace, for a while."""
    rule = ["OUTPUT", "-p", "tcp", "!", "--tcp-flags", "RST", "RST", "-j", *action.split()]
    subprocess.run([CLIENT, "iptables", "-I", *rule], check=True)
    try:
        time.sleep(seconds)
        until(and_until, 40)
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


def test_a_rollout_survives_a_silent_outage_longer_than_its_timeouts_and_the_lock_s_renewal(user):
    """A request that was under way puts off the timeout, so the outage lasts until labctl has noticed it."""
    log = user.folder / "log"
    with log.open("w") as out:
        process = user.start(
            "scheduler", "apply", "--set", "percentageOfNodesToScore=30", "--yes", stdout=out, stderr=out
        )
    try:
        until(lambda: process.poll() is not None or "--config" in sh(f"cat {MANIFEST}"))
        cut_network(35, "DROP", and_until=lambda: "Lost the connection to cp" in log.read_text())
        assert process.wait(300) == 0, log.read_text()
    finally:
        process.kill()
    assert "Reconnected to cp" in log.read_text()
    assert percentage() == 30
    user.run("teardown", "--restore", "--yes")
