"""A run carries on when SSH is unavailable for a few seconds."""

import subprocess
import time

import pytest

from tests.kubeadm.lab import CLIENT, sh
from tests.kubeadm.observe import until

pytestmark = pytest.mark.kubeadm


def cut_ssh(seconds):
    """Reset every SSH connection from the lab's client namespace, both open ones and new ones, for a while."""
    rule = ["OUTPUT", "-p", "tcp", "--dport", "22", "-j", "REJECT", "--reject-with", "tcp-reset"]
    subprocess.run([CLIENT, "iptables", "-I", *rule], check=True)
    try:
        time.sleep(seconds)
    finally:
        subprocess.run([CLIENT, "iptables", "-D", *rule], check=True)


def test_a_run_survives_a_five_second_outage(user):
    process = user.start("run", "014", "--yes")
    until(lambda: process.poll() is not None or "lesson" in sh("kubectl get nodes -o jsonpath={..taints}"))
    cut_ssh(5)
    said = user.finish(process, 0).stdout
    assert "Lost the connection to cp" in said
    assert "Reconnected to cp" in said
    user.run("teardown", "--restore", "--yes")
