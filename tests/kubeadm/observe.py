"""The lab as OpenSSH and kubectl show it."""

import json
import time

from tests.kubeadm.lab import sh

MANIFEST = "/etc/kubernetes/manifests/kube-scheduler.yaml"
CONFIG = "/etc/kubernetes/sched-config.yaml"
PAUSE = "registry.k8s.io/pause:3.10.1"

_KINDS = (
    "nodes,namespaces,priorityclasses,daemonsets,deployments,replicasets,pods,poddisruptionbudgets,services,configmaps"
)


def files(*folders, host="cp"):
    """The kind, mode, owner and digest of everything there."""
    listing = f"find {' '.join(folders)} -printf '%p %y %m %U:%G\\n' -type f -exec sha256sum {{}} +"
    return sorted(sh(f"{listing} 2>/dev/null; true", host=host).splitlines())


def objects():
    """All but the static pods' mirrors, which a restart replaces."""
    return {
        (item["kind"], meta.get("namespace"), meta["name"]): (meta["uid"], meta.get("labels"), item.get("spec"))
        for item in json.loads(sh(f"kubectl get {_KINDS} -A -o json"))["items"]
        if "kubernetes.io/config.mirror" not in (meta := item["metadata"]).get("annotations", {})
    }


def fingerprint():
    """What a restore has to give back. It keeps its archive and the backups, which lie elsewhere."""
    return files("/etc/kubernetes", "/var/lib/labctl/journal.*", "/var/lib/labctl/lock-*"), objects()


def everything():
    """What a command that changes nothing has to leave alone."""
    return files("/etc/kubernetes", "/var/lib/labctl", "/root", "/home", "/tmp"), objects(), scheduler_process()


def scheduler_process():
    return sh("pidof kube-scheduler", check=False)


def percentage(host="cp"):
    """From the running scheduler's /configz."""
    answer = sh("kubectl --server https://127.0.0.1:10259 --insecure-skip-tls-verify get --raw /configz", host=host)
    return json.loads(answer.lower())["componentconfig"].get("percentageofnodestoscore") or 0


def schedules():
    """Whether a new pod gets a node."""
    sh(f"kubectl run probe --image {PAUSE}")
    try:
        return bool(until(lambda: sh("kubectl get pod probe -o jsonpath={.spec.nodeName}"), 30))
    finally:
        sh("kubectl delete pod probe --grace-period=0 --force")


def until(probe, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.2)
    return found
