"""What kind of cluster a host belongs to, and which one."""

import re
from collections.abc import Iterable
from contextlib import suppress

from cryptography import x509
from msgspec import Struct

from labctl.common.errors import InputError
from labctl.kube.objects.kinds import Object
from labctl.targets.ssh.shell import RootShell

ADMIN_CONF = "/etc/kubernetes/admin.conf"

# Each fact ends in NUL. Of the kubelet's file, which holds its key too, only the certificate leaves the host.
_FACTS = f"""
set +e; exec 2>/dev/null
fact() {{ "$@"; printf '\\0'; }}
fact cat /proc/sys/kernel/hostname
fact sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' /var/lib/kubelet/pki/kubelet-client-current.pem
fact cat /etc/machine-id
fact cat /proc/sys/kernel/random/boot_id /sys/class/dmi/id/product_uuid
fact cat /etc/kubernetes/pki/ca.crt
fact grep -hs 'image.*kube-apiserver' /etc/kubernetes/manifests/*
fact ls -d {ADMIN_CONF} /etc/kubernetes/manifests/kube-[as]*
fact ls -d /etc/rancher/k3s /etc/rancher/rke2 /var/lib/rancher/k3s /var/lib/rancher/rke2 /etc/eks /home/kubernetes \\
  /etc/kubernetes/azure.json
fact grep -s ^NAME= /etc/os-release
"""

_OFFLINE = "`labctl snapshot --context NAME` still reads it, for `labctl explain` and `labctl simulate`."
_MANAGED = "the provider runs its scheduler, on hosts that you cannot reach"

# Its marks (in a host's paths, a version, an OS name or a node's labels), its name, and why labctl leaves it alone.
_OTHERS = (
    (
        r"[/+]rke2",
        "RKE2",
        "it writes the scheduler's manifest anew at each start. Its own setting is kube-scheduler-arg",
    ),
    (
        r"[/+]k3s",
        "k3s",
        "its scheduler is inside the k3s process, with no manifest. Its own setting is kube-scheduler-arg",
    ),
    (r"\bTalos\b", "Talos", "it has no SSH, and makes its manifests itself. Its own setting is cluster.scheduler"),
    (r"-eks-|/etc/eks|eks\.amazonaws\.com", "a managed cluster (EKS)", _MANAGED),
    (r"-gke\.|/home/kubernetes|cloud\.google\.com/gke", "a managed cluster (GKE)", _MANAGED),
    (r"azure\.json|kubernetes\.azure\.com", "a managed cluster (AKS)", _MANAGED),
    (r"doks\.digitalocean\.com|lke\.linode\.com", "a managed cluster", _MANAGED),
)


class NotKubeadm(InputError):
    pass


class Facts(Struct, frozen=True):
    node: str
    machine_id: str
    boot_ids: list[str]  # of this boot, and of the hardware
    ca: bytes
    version: str | None  # of the API server's image
    control_plane: bool
    marks: str

    def is_node(self, node: Object) -> bool:
        """Cloned VMs can share a name and a machine id. A node's boot id lags just after a reboot."""
        info = node.get("status", {}).get("nodeInfo", {})
        same_machine = info.get("machineID") == self.machine_id or not self.machine_id
        return same_machine and any(info.get(key, "").lower() in self.boot_ids for key in ("bootID", "systemUUID"))


def facts(shell: RootShell) -> Facts:
    said = (shell.run("read its settings", _FACTS) or b"").decode(errors="replace")
    hostname, cert, machine_id, boot_ids, ca, images, kubeadm, paths, system, _ = map(str.strip, said.split("\0"))
    version = re.search(r":v?(1\.\d+\.\d+)", images)
    return Facts(
        node=_node_name(cert) or hostname.lower(),
        machine_id=machine_id,
        boot_ids=boot_ids.lower().split(),
        ca=ca.encode(),
        version=version[1] if version else None,
        control_plane=bool(kubeadm),
        marks=f"{paths} {system}",
    )


def require_control_plane(host: str, found: Facts) -> None:
    """kubeadm's files count for more than another installer's, which an uninstall leaves behind."""
    if not found.control_plane:
        refuse_others(host, found.marks)
        raise NotKubeadm(
            f"{host} is not a kubeadm control plane: it has no {ADMIN_CONF} and no scheduler's manifest.\n"
            "List only the hosts that run the API server under controlPlane. Workers need no entry."
        )


def marks_of(version: str, nodes: Iterable[Object]) -> str:
    """What the API shows of who made the cluster."""
    words = [version]
    for node in nodes:
        info = node.get("status", {}).get("nodeInfo", {})
        words += [info.get("osImage", ""), info.get("kubeletVersion", ""), *node["metadata"].get("labels", {})]
    return " ".join(words)


def refuse_others(subject: str, marks: str) -> None:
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
