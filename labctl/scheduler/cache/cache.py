"""The scheduler cache: the nodes with their bound pods, and the pods that the scheduler has assumed or nominated."""

from msgspec.structs import replace

from labctl.kube.cluster import Cluster
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod, Template
from labctl.scheduler.cache.nominator import Nominator
from labctl.scheduler.cache.table import NodeTable


class Cache:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.assumed: dict[str, Pod] = {}  # pods that count on their chosen nodes, although they are not yet bound
        self.nominator = Nominator()
        self.generation = 0  # increases whenever a pod is added to or removed from a node, or a nomination changes
        self.new_terms_seen = 0  # increases when a pod has an affinity term that no earlier pod had
        self.keeps_lost_nodes = False
        self._table: NodeTable | None = None

    def table(self) -> NodeTable:
        """Return the node table, building it first if a change of nodes has discarded it."""
        if self._table is None:
            table = self._table = NodeTable(self.cluster.nodes.values())
            for pod in (self.cluster.pods | self.assumed if self.assumed else self.cluster.pods).values():
                table.register(pod.template)
                if pod.node in table.rows:
                    table.add(pod, table.rows[pod.node])
        return self._table

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        """Discard the node table. With `keeps_lost_nodes`, it survives a deletion, a return, a taint or a cordon."""
        table, node = self._table if self.keeps_lost_nodes else None, new or old
        row = table.rows.get(node.name) if table and node else None
        if table and node and row is not None and _untainted(table.nodes[row]) == _untainted(node):
            (table.lost.discard if new else table.lost.add)(row)
            table.taints_version += table.nodes[row] != node
            table.nodes[row] = node
        else:
            self._table = None

    def trim(self) -> None:
        """Discard the node table to free memory, since it keeps every pod template that it has ever seen."""
        self._table = None

    def pending(self, key: str) -> Pod:
        """Return a pending pod with the scheduler's latest nomination, which the pod's status may not show yet."""
        pod, node = self.cluster.pods[key], self.nominator.nodes.get(key, "")
        return pod if pod.nominated == node else replace(pod, nominated=node)

    def assume(self, bound: Pod) -> Template:
        """Count a pod on its chosen node, and return its template with the labels that the binding will add."""
        table = self._table or self.table()
        if (template := self.cluster.as_bound(bound.template, bound.node)) is not bound.template:
            self.new_terms_seen += table.register(template)
            bound = replace(bound, template=template)
        self.assumed[bound.key] = bound
        if self.nominator.nodes:
            self.nominate(bound, "")
        self.generation += 1
        table.add(bound, table.rows[bound.node])
        return template

    def forget(self, key: str) -> None:
        """Remove an assumed pod from its node."""
        self._replace(self.assumed.pop(key), None)

    def nominate(self, pod: Pod, node: str) -> None:
        self.nominator.nominate(pod.key, pod.template, node)
        self.generation += 1

    def confirm(self, pod: Pod) -> bool:
        """If this bound pod matches an assumed pod, stop treating it as assumed and return True."""
        assumed = self.assumed.get(pod.key)
        if assumed is None or assumed.node != pod.node or assumed.template is not pod.template:
            return False
        del self.assumed[pod.key]
        if (table := self._table) and pod.node in table.rows:
            table.pods[table.rows[pod.node]][pod.key] = pod
        return True

    def pod_changed(self, old: Pod | None, new: Pod | None) -> Pod | None:
        """Apply a change of a pod, and return the version of the pod that the cache had before.

        An assumed pod stays assumed until it is bound or deleted.
        """
        if old and old.key in self.assumed:
            if new and not new.node:
                self._replace(None, new)
                return new
            old = self.assumed.pop(old.key)
        self._replace(old, new)
        return old

    def _replace(self, old: Pod | None, new: Pod | None) -> None:
        table = self._table
        if (old and old.node) or (new and new.node):
            self.generation += 1
        if table and old and old.node in table.rows:
            table.remove(old.key, table.rows[old.node])
        if table and new:
            self.new_terms_seen += table.register(new.template)
            if new.node in table.rows:
                table.add(new, table.rows[new.node])


def _untainted(node: Node) -> Node:
    return replace(node, taints=(), unschedulable=False)
