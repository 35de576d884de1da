"""Identifies a host and its cluster, and refuses clusters that kubeadm did not create, such as k3s or EKS."""

import re
from collections.abc import Iterable
from contextlib import suppress

from cryptography import x509
from msgspec import Struct

from labctl.common.errors import InputError
from labctl.kube.objects.kinds import Object
from labctl.targets.base import STATE_FOLDER
from labctl.targets.kubeadm.shell import RootShell

ADMIN_CONF = "/etc/kubernetes/admin.conf"
MINIKUBE = "/var/lib/minikube"  # has minikube's certificates, and unlike the rest of its VM outlasts a reboot

# This script prints NUL-terminated fields. It copies only the certificate from the kubelet's PEM file, never the key.
_FACTS = f"""
set +e; exec 2>/dev/null
fact() {{ "$@"; printf '\\0'; }}
fact cat /proc/sys/kernel/hostname
fact sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' /var/lib/kubelet/pki/kubelet-client-current.pem
fact cat /etc/machine-id
fact cat /proc/sys/kernel/random/boot_id /sys/class/dmi/id/product_uuid
minikube=$(grep -lsF {MINIKUBE}/certs /etc/kubernetes/manifests/*)
if [ "$minikube" ]; then fact cat {MINIKUBE}/certs/ca.crt; else fact cat /etc/kubernetes/pki/ca.crt; fi
fact grep -hs 'image.*kube-apiserver' /etc/kubernetes/manifests/*
fact ls -d {ADMIN_CONF} /etc/kubernetes/manifests/kube-[as]*
fact ls -d /etc/rancher/k3s /etc/rancher/rke2 /var/lib/rancher/k3s /var/lib/rancher/rke2 /etc/eks /home/kubernetes \\
  /etc/kubernetes/azure.json
fact grep -s ^NAME= /etc/os-release
if [ "$minikube" ] && [ ! -d {STATE_FOLDER} ]; then fact echo {MINIKUBE}/labctl; else fact echo {STATE_FOLDER}; fi
"""

_OFFLINE = "`labctl snapshot --context NAME` still reads it, for `labctl explain` and `labctl simulate`."
_MANAGED = "the provider runs its scheduler, on hosts that you cannot reach"

# Each unsupported distribution has a pattern, a name, and the reason why labctl cannot change its scheduler.
# The pattern is searched for in a host's paths and OS name, and in the cluster's version and node labels.
_OTHERS = (
    (
        r"[/+]rke2",
        "RKE2",
        "it rewrites the scheduler's manifest at each start. Configure it with kube-scheduler-arg",
    ),
    (
        r"[/+]k3s",
        "k3s",
        "its scheduler is inside the k3s process, with no manifest. Configure it with kube-scheduler-arg",
    ),
    (r"\bTalos\b", "Talos", "it has no SSH, and generates its manifests. Configure it with cluster.scheduler"),
    (r"-eks-|/etc/eks|eks\.amazonaws\.com", "a managed cluster (EKS)", _MANAGED),
    (r"-gke\.|/home/kubernetes|cloud\.google\.com/gke", "a managed cluster (GKE)", _MANAGED),
    (r"azure\.json|kubernetes\.azure\.com", "a managed cluster (AKS)", _MANAGED),
    (r"doks\.digitalocean\.com|lke\.linode\.com", "a managed cluster", _MANAGED),
)


class NotKubeadm(InputError):
    """The host is not the control plane of a kubeadm cluster."""


class Facts(Struct, frozen=True):
    """What labctl reads from a host to identify the machine and its cluster."""

    node: str
    machine_id: str
    boot_ids: list[str]  # the kernel's boot id and the hardware's product UUID
    ca: bytes
    version: str | None  # the tag of the API server's image
    control_plane: bool
    marks: str  # the paths and OS name that would reveal a distribution other than kubeadm
    state_folder: str = STATE_FOLDER

    def is_node(self, node: Object) -> bool:
        """Whether a Node object describes this machine.

        Cloned VMs can share a name and a machine id, so the boot id must match too. The system UUID may match instead,
        because the Node's boot id is out of date just after a reboot.
        """
        info = node.get("status", {}).get("nodeInfo", {})
        same_machine = info.get("machineID") == self.machine_id or not self.machine_id
        return same_machine and any(info.get(key, "").lower() in self.boot_ids for key in ("bootID", "systemUUID"))


def facts(shell: RootShell) -> Facts:
    said = (shell.run("read its settings", _FACTS) or b"").decode(errors="replace")
    fields = map(str.strip, said.split("\0"))
    hostname, cert, machine_id, boot_ids, ca, images, kubeadm, paths, system, state_folder, _ = fields
    version = re.search(r":v?(1\.\d+\.\d+)", images)
    return Facts(
        node=_node_name(cert) or hostname.lower(),
        machine_id=machine_id,
        boot_ids=boot_ids.lower().split(),
        ca=ca.encode(),
        version=version[1] if version else None,
        control_plane=bool(kubeadm),
        marks=f"{paths} {system}",
        state_folder=state_folder,
    )


def require_control_plane(host: str, found: Facts) -> None:
    """Raise NotKubeadm unless the host has kubeadm's files. Files left behind by another installer do not matter."""
    if not found.control_plane:
        refuse_unsupported(host, found.marks)
        raise NotKubeadm(
            f"{host} is not a kubeadm control plane: it has no {ADMIN_CONF} and no scheduler manifest.\n"
            "List only the hosts that run the API server under controlPlane. Workers need no entry."
        )


def marks_of(version: str, nodes: Iterable[Object]) -> str:
    """Join the version strings, OS images and node labels that may reveal the cluster's distribution."""
    words = [version]
    for node in nodes:
        info = node.get("status", {}).get("nodeInfo", {})
        words += [info.get("osImage", ""), info.get("kubeletVersion", ""), *node["metadata"].get("labels", {})]
    return " ".join(words)


def refuse_unsupported(subject: str, marks: str) -> None:
    """Raise NotKubeadm if the text in `marks` reveals a distribution whose scheduler labctl cannot change."""
    for pattern, name, why in _OTHERS:
        if re.search(pattern, marks):
            raise NotKubeadm(
                f"{subject} is {name}, and labctl cannot change its scheduler: {why}.\n"
                f"Use kubeadm VMs, or --on local. {_OFFLINE}"
            )


def _node_name(cert: str) -> str | None:
    with suppress(ValueError):
        subject = x509.load_pem_x509_certificate(cert.encode()).subject.rfc4514_string()
        if found := re.search(r"CN=system:node:([^,]+)", subject):
            return found[1]
    return None
