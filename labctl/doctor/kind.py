"""The checks that labctl can reach a kind cluster: the container engine, the containers, and a shell in each."""

from collections.abc import Callable
from contextlib import closing
from functools import cache

from labctl.doctor import access, cluster
from labctl.doctor.findings import Diagnosis, Warn
from labctl.targets.kind.target import KindTarget
from labctl.targets.kubeadm.host import KubeadmHost


def examine(found: Diagnosis, find: Callable[[], KindTarget]) -> None:
    """Run all checks on the kind cluster that `find` returns. `find` raises an error if there is no such cluster."""
    find = cache(find)
    if not found.check("containers", None, lambda: _containers(find()), vital=True):
        return
    with closing(find()) as target:
        reached = [_reach(found, host) for host in target.hosts]
        if all(reached) and found.check("admin.conf", None, target.prepare, vital=True):
            if access.check_api(found, target):
                access.check_workloads(found, target)
            cluster.examine(found, target)


def _containers(target: KindTarget) -> str:
    if stopped_workers := target.engine.not_running(target.nodes):
        raise Warn(stopped_workers)
    return f"{target.engine.program} runs every container of the cluster ({len(target.nodes)} in all)"


def _reach(found: Diagnosis, host: KubeadmHost) -> bool:
    def shell() -> str:
        host.shell.open()
        return f"`{host.manual.shell}` gives a root shell"

    steps = {"shell": shell, "kubeadm": lambda: access.check_kubeadm(host)}
    return all(found.check(name, host, step, vital=True) for name, step in steps.items())
