"""A real kubeadm cluster of two hosts, cp and w1, in namespaces with no uplink.

Each host has sshd, sudo, containerd and a kubelet, but no systemd, crictl, kube-proxy or DNS. The only workload image
is registry.k8s.io/pause:3.10.1. Whatever talks to the hosts must run through ./client.

    python -m tests.kubeadm.lab up [DIR] | down

DIR is a folder as for --binaries. Its control plane runs, under the kubelets of 1.34.
"""

import os
import shutil
import subprocess
from pathlib import Path

from labctl.common.progress import SILENT
from labctl.kube.versions.releases import named
from labctl.targets.local.binaries import ensure

HERE = Path(__file__).parent
CLIENT = str(HERE / "client")
STATE = Path(subprocess.check_output(["bash", "-c", '. "$0"; printf %s "$STATE"', HERE / "env.sh"], text=True))
PASSWORD = "lab pa$$ word"  # of the user `careful`, inside the lab only

_PROGRAMS = ("containerd", "runc", "ip", "iptables", "gcc", "ssh", "/usr/sbin/sshd", "sudo", "/usr/lib/cni/bridge")


def lacking():
    """Why the lab cannot run on this machine, if it cannot."""
    if os.geteuid() != 0:
        return "the kubeadm lab needs root"
    if missing := [program for program in _PROGRAMS if not shutil.which(program)]:
        return f"the kubeadm lab needs {', '.join(missing)}: install the packages in tests/kubeadm/packages.txt"
    if not Path("/sys/fs/cgroup/cpuacct/tasks").exists():
        return "the kubeadm lab needs cgroup v1"
    if subprocess.run(["unshare", "--net", "--mount", "--pid", "--fork", "true"], capture_output=True).returncode:
        return "the kubeadm lab needs the right to make namespaces"
    return None


def up(*own):
    subprocess.run([HERE / "up.sh", ensure(named("1.34"), SILENT), *own], check=True, timeout=900)


def down():
    subprocess.run([HERE / "down.sh"], check=True, timeout=600)


def is_up():
    return (STATE / "ready").exists() and sh("kubectl get --raw /readyz", check=False) == "ok"


def sh(script, *, host="cp", stdin="", check=True):
    """Run a script as root with OpenSSH and kubectl, so that what tests observe owes nothing to labctl."""
    command = [CLIENT, "ssh", "-F", STATE / "ssh_config", "-o", "BatchMode=yes", "-o", "ConnectTimeout=20"]
    command += ["-o", "ControlMaster=auto", "-o", "ControlPersist=60", "-S", STATE / f"{host}.socket"]
    command += [f"root@{host}", f"export KUBECONFIG=/etc/kubernetes/admin.conf; {script}"]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=300)
    assert not (check and done.returncode), f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout
