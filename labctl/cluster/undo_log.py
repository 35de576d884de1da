"""A record of the changes to a cluster, so that they can be undone."""

from labctl.kube.cluster import Cluster
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod


class UndoLog:
    """Keeps the original of each pod, node and object that has changed, or None if it did not exist."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.pods: dict[str, Pod | None] = {}
        self._nodes: dict[str, Node | None] = {}
        self._objects: dict[tuple[str, str], Object | None] = {}
        cluster.on_pod.append(self._pod_changed)
        cluster.on_node.append(self._node_changed)
        cluster.on_object.append(self._object_changed)

    def undo(self) -> bool:
        """Restore the originals, and return whether anything had changed.

        The cluster's handlers are called as for any other change.
        """
        cluster, changed = self._cluster, bool(self.pods or self._nodes or self._objects)
        for name, node in list(self._nodes.items()):
            cluster.set_node(cluster.nodes.get(name), node)
        for (kind, key), obj in list(self._objects.items()):
            cluster.put(obj) if obj else cluster.remove(kind, key)
        for key, pod in list(self.pods.items()):
            if (now := cluster.pods.get(key)) is not pod:
                cluster.set_pod(now, pod)
        self.forget()
        return changed

    def forget(self) -> None:
        """Accept the changes so far, so that `undo` returns to the present state."""
        self.pods, self._nodes, self._objects = {}, {}, {}

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if pod := old or new:
            self.pods.setdefault(pod.key, old)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if node := old or new:
            self._nodes.setdefault(node.name, old)

    def _object_changed(self, kind: str, key: str, old: Object | None, new: Object | None) -> None:
        self._objects.setdefault((kind, key), old)
