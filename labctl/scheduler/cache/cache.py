"""The scheduler's view of the nodes: the cluster's bound pods, and those that it has assumed or nominated."""

from msgspec.structs import replace

from labctl.kube.cluster import Cluster
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod, Template
from labctl.scheduler.cache.nominator import Nominator
from labctl.scheduler.cache.table import NodeTable


class Cache:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.assumed: dict[str, Pod] = {}  # counted on their nodes, though the cluster has them pending
        self.nominator = Nominator()
        self.generation = 0  # moves on whenever a pod comes to a node or leaves one, or a nomination changes
        self.novelties = 0  # moves on when a pod brings an affinity term that is new
        self.keeps_lost_nodes = False
        self._table: NodeTable | None = None

    def table(self) -> NodeTable:
        if self._table is None:
            table = self._table = NodeTable(self.cluster.nodes.values())
            for pod in (self.cluster.pods | self.assumed if self.assumed else self.cluster.pods).values():
                table.enrol(pod.template)
                if pod.node in table.rows:
                    table.add(pod, table.rows[pod.node])
        return self._table

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        table, node = self._table if self.keeps_lost_nodes else None, old or new
        if (
            table
            and node
            and not (old and new)
            and node.name in table.rows
            and node is table.nodes[table.rows[node.name]]
        ):
            (table.lost.discard if new else table.lost.add)(table.rows[node.name])
        else:
            self._table = None

    def trim(self) -> None:
        """A table numbers every template that it has met."""
        self._table = None

    def pending(self, key: str) -> Pod:
        """With the nomination that the scheduler last gave it, which its status may not show yet."""
        pod, node = self.cluster.pods[key], self.nominator.nodes.get(key, "")
        return pod if pod.nominated == node else replace(pod, nominated=node)

    def assume(self, bound: Pod) -> Template:
        """With the labels that its binding is about to bring. Gives its template with those."""
        table = self._table or self.table()
        if (template := self.cluster.as_bound(bound.template, bound.node)) is not bound.template:
            self.novelties += table.enrol(template)
            bound = replace(bound, template=template)
        self.assumed[bound.key] = bound
        if self.nominator.nodes:
            self.nominate(bound, "")
        self.generation += 1
        table.add(bound, table.rows[bound.node])
        return template

    def forget(self, key: str) -> None:
        self._replace(self.assumed.pop(key), None)

    def nominate(self, pod: Pod, node: str) -> None:
        self.nominator.nominate(pod.key, pod.template, node)
        self.generation += 1

    def confirm(self, pod: Pod) -> bool:
        """Whether this is an assumed pod, now bound just as it was assumed."""
        assumed = self.assumed.get(pod.key)
        if assumed is None or assumed.node != pod.node or assumed.template is not pod.template:
            return False
        del self.assumed[pod.key]
        if (table := self._table) and pod.node in table.rows:
            table.pods[table.rows[pod.node]][pod.key] = pod
        return True

    def pod_changed(self, old: Pod | None, new: Pod | None) -> Pod | None:
        """Gives what the cache had for the pod until now. An assumed pod stays so until it is bound or deleted."""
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
            self.novelties += table.enrol(new.template)
            if new.node in table.rows:
                table.add(new, table.rows[new.node])
