"""The target for a kind cluster. Opening it changes nothing."""

from contextlib import ExitStack, closing

from labctl.common.errors import InputError, TargetError, suggestion
from labctl.common.progress import Progress
from labctl.targets.inventory import KIND_PREFIX
from labctl.targets.kind.engine import Engine, KindNode
from labctl.targets.kind.transport import ExecTransport
from labctl.targets.kubeadm import identity
from labctl.targets.kubeadm.target import KubeadmTarget


class KindTarget(KubeadmTarget):
    """A kind cluster. Creating one finds its containers, but does not connect to them.

    The containers' labels say which cluster they belong to, and the API server is reached from inside one of them. So
    machine ids, which change whenever a container restarts, are not compared as they are over SSH.
    """

    def __init__(self, name: str, engine: Engine, cluster: str, progress: Progress) -> None:
        self.engine, self.nodes = engine, _nodes_of(engine, cluster)
        if any(node.state != "running" and node.role != "worker" for node in self.nodes):
            raise TargetError(engine.not_running(self.nodes))
        control_planes = [node for node in self.nodes if node.role == "control-plane"]
        if not control_planes:
            raise TargetError(f"the kind cluster {cluster} has no control-plane node.\nDelete it, and create it again.")
        super().__init__(name, [ExecTransport(engine, node, progress) for node in control_planes])


def open_kind(name: str, engine: Engine, cluster: str, progress: Progress) -> KindTarget:
    """Connect to the control-plane nodes of a kind cluster. `name` is the target's name, as given with --on."""
    with ExitStack() as close_on_failure:
        target = close_on_failure.enter_context(closing(KindTarget(name, engine, cluster, progress)))
        for host in target.hosts:
            identity.require_control_plane(host.name, host.facts)
        target.prepare()
        if stopped_workers := engine.not_running(target.nodes):
            progress.note(f"warning: {stopped_workers}")
        close_on_failure.pop_all()
    return target


def _nodes_of(engine: Engine, cluster: str) -> list[KindNode]:
    if nodes := engine.nodes(cluster):
        return nodes
    known = engine.clusters()
    others = f"It has: {', '.join(KIND_PREFIX + name for name in known)}."
    raise InputError(
        f'{engine.program} has no kind cluster "{cluster}"{suggestion(cluster, known)}.\n'
        + (others if known else "It has none at all. If another engine runs yours, set KIND_EXPERIMENTAL_PROVIDER.")
    )
