"""The target for a kubeadm cluster in the inventory. Opening it verifies the cluster's identity and changes nothing."""

from contextlib import ExitStack, closing, suppress
from functools import cached_property

from labctl.common.errors import InputError, LabError, TargetError
from labctl.common.progress import Progress
from labctl.targets.fake_nodes import unlisted
from labctl.targets.http_client import Untrusted
from labctl.targets.inventory import Inventory
from labctl.targets.kubeadm import identity
from labctl.targets.kubeadm.host import KubeadmHost
from labctl.targets.kubeadm.identity import NotKubeadm
from labctl.targets.kubeadm.target import KubeadmTarget
from labctl.targets.kubeconfig import context as kubeconfig
from labctl.targets.ssh import route
from labctl.targets.ssh.login import Secrets
from labctl.targets.ssh.transport import SshTransport


class SshTarget(KubeadmTarget):
    """A kubeadm cluster reached over SSH. Creating one does not connect: `open_ssh` and `labctl doctor` do that."""

    def __init__(self, inventory: Inventory, name: str, progress: Progress) -> None:
        self._entry = entry = inventory.clusters[name]
        self._kubeconfig = inventory.file(entry.kubeconfig) if entry.kubeconfig else None
        ssh_config = inventory.file(entry.ssh_config) if entry.ssh_config else None
        secrets = Secrets()
        self.links = [SshTransport(route.resolve(host, ssh_config), secrets, progress) for host in entry.control_plane]
        self.tunnelled = self._kubeconfig is None
        super().__init__(name, self.links)

    def check_same_cluster(self) -> None:
        """Raise InputError unless all hosts and the kubeconfig belong to the same cluster.

        If the API server is down, only the certificate authorities are compared, so that a recovery is still possible.
        """
        first, source = self.hosts[0], self._context.source
        for host in self.hosts[1:]:
            if host.facts.node == first.facts.node and host.facts.machine_id == first.facts.machine_id:
                raise InputError(f"{first.name} and {host.name} are the same host.\nList it once under controlPlane.")
            if host.facts.ca != first.facts.ca and not kubeconfig.same_authority(host.facts.ca, first.facts.ca):
                raise InputError(f"{first.name} and {host.name} are in different clusters.\nGive each its own entry.")
        try:
            nodes = [self.api.get("Node", host.node_name()) for host in self.hosts]
        except TargetError as error:
            if not (self.tunnelled or kubeconfig.same_authority(self._context.ca, first.facts.ca)):
                raise self._other_cluster(first, f"their certificate authorities differ ({error})") from None
            if isinstance(error, Untrusted):
                advice = "Use an address that the API server's certificate names, or set tls-server-name."
                raise InputError(f"{source}: {error}\n{advice}") from None
            return
        identity.refuse_unsupported(source, identity.marks_of("", filter(None, nodes)))
        for host, node in zip(self.hosts, nodes, strict=True):
            if node is None or not host.facts.is_node(node):
                self.refuse_other_kinds()
                found = "is another machine" if node else "does not exist"
                raise self._other_cluster(host, f"at {self.api.server}, the node {host.node_name()} {found}")

    def refuse_other_kinds(self) -> None:
        """Raise NotKubeadm if the kubeconfig leads to a cluster that is unsupported, such as Talos or a managed one."""
        if self._kubeconfig:
            marks = ""
            with suppress(LabError), closing(self._from_kubeconfig(b"").api()) as api:
                marks = api.version()
                marks = identity.marks_of(marks, api.request("GET", "/api/v1/nodes?limit=5")["items"])
            identity.refuse_unsupported(f"the cluster of {self._kubeconfig}", marks)

    @cached_property
    def _context(self) -> kubeconfig.Context:
        return self._admin_conf() if self.tunnelled else self._from_kubeconfig(self.hosts[0].facts.ca)

    def _from_kubeconfig(self, ca: bytes) -> kubeconfig.Context:
        path = self._kubeconfig
        assert path
        try:
            data = path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        return kubeconfig.load(data, str(path), lambda name: (path.parent / name).read_bytes(), self._entry.context, ca)

    def _other_cluster(self, host: KubeadmHost, evidence: str) -> InputError:
        advice = "Correct the inventory's `kubeconfig`, or leave it out to use the host's own."
        return InputError(
            f"{self._context.source} and {host.name} are not the same cluster: {evidence}.\n"
            + ("Check controlPlane in the inventory, and that the host's kubelet runs." if self.tunnelled else advice)
        )


def open_ssh(inventory: Inventory, name: str, progress: Progress) -> SshTarget:
    """Connect to a cluster in the inventory, and check that its hosts are control planes of one kubeadm cluster."""
    with ExitStack() as close_on_failure:
        target = close_on_failure.enter_context(closing(SshTarget(inventory, name, progress)))
        try:
            for host in target.hosts:
                identity.require_control_plane(host.name, host.facts)
        except (TargetError, NotKubeadm):
            target.refuse_other_kinds()
            raise
        target.prepare()
        target.check_same_cluster()
        with suppress(TargetError):
            if others := unlisted(target.api, target.hosts):
                progress.note(f"warning: the inventory leaves out these control planes: {', '.join(others)}")
        close_on_failure.pop_all()
    return target
