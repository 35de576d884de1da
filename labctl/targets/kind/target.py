"""The target for a kind cluster. Opening it changes nothing."""

from contextlib import ExitStack
from typing import Self

from labctl.common.errors import InputError, TargetError, suggestion
from labctl.common.progress import Progress
from labctl.targets.inventory import KIND_PREFIX
from labctl.targets.kind.engine import Engine, KindNode
from labctl.targets.kind.transport import ExecTransport
from labctl.targets.kubeadm import identity
from labctl.targets.kubeadm.target import KubeadmTarget


class KindTarget(KubeadmTarget):
    """A kind cluster. Creating one finds its containers, and `connect` then connects to them.

    The containers' labels say which cluster they belong to, and the API server is reached from inside one of them. So
    machine ids, which change whenever a container restarts, are not compared as they are over SSH.
    """

    def __init__(
        self, name: str, engine: Engine, cluster: str, progress: Progress, built_from: str | None = None
    ) -> None:
        self.built_from, self._progress = built_from, progress
        self.engine, self.nodes = engine, _nodes_of(engine, cluster)
        if any(node.state != "running" and node.role != "worker" for node in self.nodes):
            raise TargetError(engine.not_running(self.nodes))
        control_planes = [node for node in self.nodes if node.role == "control-plane"]
        if not control_planes:
            raise TargetError(f"the kind cluster {cluster} has no control-plane node.\nDelete it, and create it again.")
        super().__init__(name, [ExecTransport(engine, node, progress) for node in control_planes])

    def connect(self) -> Self:
        """Open a shell on each control-plane node, and read how to reach the API server."""
        with ExitStack() as close_on_failure:
            close_on_failure.callback(self.close)
            for host in self.hosts:
                identity.require_control_plane(host.name, host.facts)
            self.prepare()
            close_on_failure.pop_all()
        if stopped_workers := self.engine.not_running(self.nodes):
            self._progress.note(f"warning: {stopped_workers}")
        return self


def _nodes_of(engine: Engine, cluster: str) -> list[KindNode]:
    if nodes := engine.nodes(cluster):
        return nodes
    known = engine.clusters()
    others = f"It has: {', '.join(KIND_PREFIX + name for name in known)}."
    raise InputError(
        f'{engine.program} has no kind cluster "{cluster}"{suggestion(cluster, known)}.\n'
        + (others if known else "It has none at all. If another engine runs yours, set KIND_EXPERIMENTAL_PROVIDER.")
    )
