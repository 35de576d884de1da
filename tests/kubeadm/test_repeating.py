"""Repeating an exercise that stops the scheduler must not run into the kubelet's crash back-off."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from itertools import pairwise
from threading import Event

import pytest

from tests.kubeadm.lab import sh

pytestmark = pytest.mark.kubeadm

LONGEST_GAP = 45


@contextmanager
def lease_gaps(component):
    """Yield a list that ends up with the seconds between the renewals of the component's Lease."""
    gaps, done = [], Event()
    command = f"kubectl -n kube-system get lease {component} --request-timeout 5s"
    command += " -o 'jsonpath={.spec.renewTime} {.spec.holderIdentity}'"

    def poll():
        renewals = {time.time()}
        while not done.wait(1):
            if len(fields := sh(command, check=False).split()) == 2:
                renewals.add(datetime.fromisoformat(fields[0]).timestamp())
        return sorted({*renewals, time.time()})

    with ThreadPoolExecutor() as pool:
        renewals = pool.submit(poll)
        try:
            yield gaps
        finally:
            done.set()
    gaps += [round(later - earlier, 1) for earlier, later in pairwise(renewals.result())]


def test_020_can_be_repeated_without_a_long_gap_in_scheduling(user):
    """Only the Lease's holder schedules. A back-off is 10 s for the second kill, and 40 s for the fourth."""
    with lease_gaps("kube-scheduler") as gaps:
        for _ in range(int(os.environ.get("LABCTL_REPEATS", "4"))):
            (result,) = user.json("run", "020", "--yes")["exercises"]
            assert result["status"] == "pass", result
        user.run("teardown", "--restore", "--yes")
    print("gaps over 5 s:", [gap for gap in gaps if gap > 5])
    assert 8 <= max(gaps) <= LONGEST_GAP


def test_004_can_be_repeated_without_longer_outages(user):
    """Each of a run's two restarts of the API server stops both components, until their old Leases have expired."""
    with lease_gaps("kube-scheduler") as scheduler, lease_gaps("kube-controller-manager") as controllers:
        for _ in range(int(os.environ["LABCTL_REPEATS"])):
            user.run("run", "004", "--yes")
        user.run("teardown", "--restore", "--yes")
    print("gaps over 5 s:", *([gap for gap in gaps if gap > 5] for gaps in (scheduler, controllers)))
    assert max(scheduler + controllers) <= 80


test_004_can_be_repeated_without_longer_outages.__test__ = "LABCTL_REPEATS" in os.environ  # each run takes two minutes


def test_an_exercise_can_kill_the_same_pod_again_and_again(user):
    (user.folder / "exercises").mkdir()
    (user.folder / "exercises" / "100_kills.py").write_text(KILLS)
    with lease_gaps("kube-scheduler") as gaps:
        user.run("run", "100", "--yes")
        user.run("teardown", "--restore", "--yes")
    print("gaps over 5 s:", [gap for gap in gaps if gap > 5])
    assert 4 <= max(gaps) < 80  # the kubelet's back-off for the fifth kill


KILLS = '''"""Five kills"""
from labctl.lab import pod

CLAIM = "The scheduler comes back."
TOPOLOGY = "pair"


def do(lab):
    lab.configure("short", **{"leaderElection.leaseDuration": "6s", "leaderElection.renewDeadline": "5s"})
    for number in range(5):
        lab.kill_leader()
        lab.note("bound", bool(lab.wait(lab.create(pod(f"p{number}")), "bound").node))


def observe(lab):
    pass


def expect(seen, check):
    check.equal("the last pod is bound", seen.facts["bound"], True)


def teardown(lab):
    lab.clear()
    lab.reset()
'''
