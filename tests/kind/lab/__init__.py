"""A laptop on which real kind creates clusters: podman and a node image, in namespaces with no uplink.

The image is built here, and has systemd, containerd and kubeadm, but no crictl, kube-proxy or DNS. The docker CLI works
against podman's socket. Nodes are privileged, so boot.sh and node/entrypoint make the machine's sysctls read-only.
Whatever talks to podman or to a cluster must run through ./client.

    python -m tests.kind.lab up | down
"""

import os
import shutil
import subprocess
from pathlib import Path

from labctl.kube.versions.releases import named
from labctl.targets.kind import program
from labctl.targets.local.binaries import ensure

HERE = Path(__file__).parent
CLIENT = str(HERE / "client")
STATE = Path(subprocess.check_output(["bash", "-c", '. "$0"; printf %s "$STATE"', HERE / "env.sh"], text=True))


def lacking():
    """Why the lab cannot run on this machine, if it cannot."""
    if os.geteuid() != 0:
        return "the kind lab needs root"
    if missing := [name for name in ("apt-get", "gcc", "ip", "iptables", "pgrep") if not shutil.which(name)]:
        return f"the kind lab needs {', '.join(missing)}"
    if not Path("/sys/fs/cgroup/cpuacct/tasks").exists():
        return "the kind lab needs cgroup v1"
    return None


def up():
    down()  # An earlier lab may have been killed.
    subprocess.run([HERE / "up.sh", ensure(named("1.34")), program.install().parents[2]], check=True, timeout=1500)


def down():
    subprocess.run([HERE / "down.sh"], check=True, timeout=600)


def is_up():
    return (STATE / "ready").exists() and subprocess.run([CLIENT, "true"], capture_output=True).returncode == 0


def run(*command, stdin="", check=True):
    """Run a command on the laptop, and return its output. What tests observe in this way owes nothing to labctl."""
    done = subprocess.run([CLIENT, *command], input=stdin, capture_output=True, text=True, timeout=300)
    assert not (check and done.returncode), f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout
