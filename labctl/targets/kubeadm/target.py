"""The Target interface for a real kubeadm cluster, whichever transport reaches its control-plane hosts."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cached_property, partial

from labctl.common.errors import TargetError
from labctl.kube.objects.kinds import Object
from labctl.kube.versions import releases
from labctl.targets.fake_nodes import condition
from labctl.targets.kubeadm.host import KubeadmHost
from labctl.targets.kubeadm.identity import ADMIN_CONF
from labctl.targets.kubeadm.transport import Transport
from labctl.targets.kubeconfig import context as kubeconfig
from labctl.targets.rest import RealClock, RestApi


class KubeadmTarget:
    """A real cluster. By default, its API server is reached from inside the first host, with that host's admin.conf."""

    disposable = False
    built_from: str | None = None
    tunnelled = True
    clock = RealClock()

    def __init__(self, name: str, transports: Sequence[Transport]) -> None:
        self.name = name
        self.hosts = [KubeadmHost(transport) for transport in transports]
        self._opened = ExitStack()
        for host in self.hosts:
            self._opened.callback(host.close)

    @cached_property
    def api(self) -> RestApi:
        host = self.hosts[0]
        api = self._context.api(host.transport.dial) if self.tunnelled else self._context.api(None, host.await_network)
        return self._opened.enter_context(closing(api))

    @cached_property
    def version(self) -> str:
        try:
            return re.split(r"[-+]", self.api.version())[0]
        except TargetError:
            if not (version := self.hosts[0].facts.version):
                raise
            return version

    @property
    def release(self) -> releases.Release:
        return releases.nearest(self.version)

    def set_nodes(self, nodes: Sequence[Object]) -> None:
        raise TargetError(f"{self.name} is a real cluster, so labctl cannot replace its nodes. Use sim or local.")

    def close(self) -> None:
        self._opened.close()

    def prepare(self) -> None:
        """Give each host the credentials and the API client that it needs. Call this after all hosts have answered."""
        for host in self.hosts:
            host.admin = self._context if self._context.cert else self._admin_conf()
            host.mirror = partial(self.api.get, "Pod", namespace="kube-system")

    @cached_property
    def _context(self) -> kubeconfig.Context:
        return self._admin_conf()

    def _admin_conf(self) -> kubeconfig.Context:
        host = self.hosts[0]

        def read(path: str) -> bytes:
            if (data := host.read(posixpath.join("/etc/kubernetes", path))) is None:
                raise TargetError(
                    f"{host.name} has no {path}.\nMake it again with `kubeadm init phase kubeconfig admin`, "
                    "or give the inventory a `kubeconfig` with a client certificate."
                )
            return data

        return kubeconfig.load(read(ADMIN_CONF), f"{ADMIN_CONF} on {host.name}", read, ca=host.facts.ca)


def is_ready(node: Object) -> bool:
    """Whether a node's kubelet reports that it can run pods."""
    return condition(node, "Ready").get("status") == "True"
