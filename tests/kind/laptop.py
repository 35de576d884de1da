"""labctl as a user runs it on the lab's laptop, and a cluster as podman and kubectl show it."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

from tests.kind import lab

MANIFEST = "/etc/kubernetes/manifests/kube-scheduler.yaml"
PAUSE = "registry.k8s.io/pause:3.10.1"
WITH_DOCKER = {"KIND_EXPERIMENTAL_PROVIDER": ""}  # Docker comes first when the engine is detected.


def start(*args, env=None):
    """Start labctl in a process group of its own, as a shell does. Send signals to that group."""
    settings = [f"{name}={value}" for name, value in ({"COLUMNS": 200} | (env or {})).items()]
    command = [lab.CLIENT, *settings, sys.executable, "-m", "labctl", *map(str, args)]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, start_new_session=True, **streams)


def finish(process, code=0):
    try:
        out, err = process.communicate(timeout=900)
    except BaseException:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
        raise
    assert "Traceback" not in out + err, out + err
    assert process.returncode == code, out + err
    return subprocess.CompletedProcess(process.args, code, out, err)


def labctl(*args, code=0, env=None):
    return finish(start(*args, env=env), code)


def until(probe, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.3)
    return found


def engine_objects():
    """The names of all containers and volumes."""
    return sorted(
        lab.run(
            "sh", "-c", "podman ps -a --format '{{.Names}}'; podman volume ls --format '{{.Name}} {{.Labels}}'"
        ).splitlines()
    )


class Cluster:
    def __init__(self, summary):
        summary = json.loads(summary)
        self.name, self.kubeconfig = summary["name"], summary["kubeconfig"]
        self.control_plane = f"{self.name}-control-plane"

    def sh(self, script, *, check=True):
        """Run a script on the control-plane node."""
        return lab.run("podman", "exec", self.control_plane, "sh", "-c", script, check=check)

    def kubectl(self, *args, check=True):
        """Run the laptop's kubectl, with the kubeconfig that `labctl kind up` printed."""
        return lab.run("kubectl", "--kubeconfig", self.kubeconfig, *args, check=check)

    def items(self, *args):
        return json.loads(self.kubectl("get", *args, "-o", "json"))["items"]

    def files(self):
        """The mode, owner and digest of the scheduler's manifest, and the names of the files around it."""
        names = "find /etc/kubernetes -maxdepth 2 -printf '%p %y %m %U:%G\\n'"
        return sorted(self.sh(f"{names}; sha256sum {MANIFEST}").splitlines())

    def scheduler_command(self):
        """The command line of the running scheduler, which is empty if none runs."""
        return self.sh("pgrep -ax kube-scheduler", check=False)

    def schedules(self):
        """Whether a new pod gets a node, and runs there."""
        self.kubectl("run", "probe", "--image", PAUSE)
        try:
            phase = ("get", "pod", "probe", "-o", "jsonpath={.status.phase}")
            return until(lambda: self.kubectl(*phase, check=False) == "Running")  # A busy API server may not answer.
        finally:
            self.kubectl("delete", "pod", "probe", "--grace-period=0", "--force")
