"""Changes that go wrong. The `user` fixture checks that each test ends with all as it began."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.kubeadm.lab import CLIENT, sh
from tests.kubeadm.observe import MANIFEST, percentage, scheduler_process, schedules, until

pytestmark = pytest.mark.kubeadm

APPLY = ("scheduler", "apply", "--set", "percentageOfNodesToScore=30", "--yes")

# Valid as far as any check can tell: only a scheduler that starts finds that the file is missing.
CRASHING = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
extenders:
- urlPrefix: https://127.0.0.1:1
  enableHTTPS: true
  tlsConfig: {caFile: "/no/$(such) [/file] it's.crt"}
"""

BREAK_THE_API = """
from labctl.common.errors import TargetError
from labctl.common.progress import SILENT
from labctl.surgery.session import begin
from labctl.targets import connect, inventory

with begin(connect.connect(inventory.find(None), "homelab", None, SILENT), SILENT) as session:
    try:
        session.apiserver({"max-requests-inflight": "many"})
    except TargetError as error:
        print(error)
"""


def in_mid_rollout(user):
    """A labctl that has replaced the manifest, at the moment when no scheduler runs."""
    old = scheduler_process()
    process = user.start(*APPLY)
    until(lambda: process.poll() is not None or scheduler_process() != old)
    assert process.poll() is None, process.communicate()
    assert "--config" in sh(f"cat {MANIFEST}")
    return process


def test_a_config_that_crashes_the_scheduler_is_rolled_back_within_a_minute(user):
    config = user.folder / "it's $(a) [config].yaml"
    config.write_text(CRASHING)
    started = time.monotonic()
    said = user.run("scheduler", "apply", "--config", config, "--yes", code=3).stderr
    assert time.monotonic() - started < 60
    assert "/no/$(such) [/file] it's.crt: no such file" in said
    assert schedules()


def test_killed_in_mid_rollout(user):
    process = in_mid_rollout(user)
    assert "Another labctl" in user.run(*APPLY, code=3).stderr
    process.kill()
    user.finish(process, -signal.SIGKILL)
    assert not user.leaks()
    assert user.json("status")["outstanding"]
    user.run("teardown", "--restore", "--yes", env={"LABCTL_STATE_DIR": str(user.folder / "elsewhere")})
    assert not user.json("status")["outstanding"]
    assert percentage() == 0
    assert schedules()


def test_ctrl_c_in_mid_rollout(user):
    process = in_mid_rollout(user)
    process.send_signal(signal.SIGINT)
    user.finish(process, 130)
    assert percentage() == 0
    assert schedules()


def test_a_closed_terminal_leaves_no_cordon_or_taint(user):
    nodes = "kubectl get nodes -o jsonpath={.items[*].spec}"
    before = sh(nodes)
    user.close_terminal("run", "000", "--yes", when="Place Pod barred")
    assert sh(nodes) == before
    assert not list((user.folder / "state").rglob("000*")), "the run was not cut short"
    user.run("teardown", "--restore", "--yes")


def test_interrupted_runs_in_a_row_each_end_with_a_working_scheduler(user):
    """The original pod comes back with the same UID, and the kubelet backs off from it for longer each time."""
    times = []
    for _ in range(int(os.environ.get("LABCTL_INTERRUPTIONS", "3"))):
        process = user.start("run", "001", "--yes")
        until(lambda: "--config" in sh(f"cat {MANIFEST}"))
        time.sleep(1.5)
        process.send_signal(signal.SIGINT)
        interrupted = time.monotonic()
        said = user.finish(process, 130).stdout
        assert "runs as before" in said
        assert schedules()
        times.append(round(time.monotonic() - interrupted))
        print(*(line for line in said.splitlines() if "waited" in line), sep="\n", end="\n\n")
    print("seconds from Ctrl-C to a scheduled pod:", times)
    user.run("teardown", "--restore", "--yes")
    assert max(times) <= 45


def test_a_flag_that_crashes_the_api_server_is_rolled_back_with_the_api_down(user):
    done = subprocess.run([CLIENT, sys.executable, "-c", BREAK_THE_API], capture_output=True, text=True, timeout=600)
    assert 'invalid argument "many"' in done.stdout, done.stderr
    assert "The change was rolled back" in done.stdout, done.stdout
    assert schedules()
