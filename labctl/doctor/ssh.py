"""The checks that labctl can reach a cluster over SSH: login, host key, sudo, and the cluster's identity."""

from functools import partial

from labctl.common.errors import InputError
from labctl.doctor import access
from labctl.doctor.findings import Diagnosis
from labctl.targets.fake_nodes import unlisted
from labctl.targets.kubeadm.host import KubeadmHost
from labctl.targets.ssh.hostkeys import HostKeyError
from labctl.targets.ssh.target import SshTarget
from labctl.targets.ssh.transport import SshTransport


def examine(found: Diagnosis, target: SshTarget) -> bool:
    """Run the access checks. Return whether the host checks can follow, which do not need the API server."""
    reached = [_reach(found, host, link) for host, link in zip(target.hosts, target.links, strict=True)]
    if not all(reached):
        found.check("kind of cluster", None, target.refuse_other_kinds, vital=True)
        return False
    if not found.check("same cluster", None, partial(_same_cluster, target), vital=True):
        return False
    if access.check_api(found, target):
        found.check("control planes", None, partial(_all_listed, target))
        access.check_workloads(found, target)
    return True


def _reach(found: Diagnosis, host: KubeadmHost, link: SshTransport) -> bool:
    hop = link.hop
    refused: list[HostKeyError] = []

    def ssh() -> str:
        try:
            link.open()
        except HostKeyError as error:
            refused.append(error)
            return "an SSH server answers"
        return f"{hop.user}@{hop.host} port {hop.port}" + (f", through {hop.via.name}" if hop.via else "")

    def host_key() -> str:
        if refused:
            raise refused[0]
        return "matches known_hosts" + (", on every hop" if hop.via else "")

    def sudo() -> str:
        host.shell.open()
        return link.how

    steps = {"SSH": ssh, "host key": host_key, "sudo": sudo, "kubeadm": lambda: access.check_kubeadm(host)}
    return all(found.check(name, host, step, vital=True) for name, step in steps.items())


def _same_cluster(target: SshTarget) -> str:
    target.prepare()
    target.check_same_cluster()
    return f"the hosts and {'their admin.conf' if target.tunnelled else 'the kubeconfig'} belong to the same cluster"


def _all_listed(target: SshTarget) -> str:
    if others := unlisted(target.api, target.hosts):
        raise InputError(
            f"the inventory leaves out {', '.join(others)}, whose scheduler could lead with an old config.\n"
            "List every control plane under controlPlane."
        )
    return "every control plane is in the inventory"
