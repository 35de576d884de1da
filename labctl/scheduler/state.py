"""The scheduler's cache: the table and the plans that follow from its cluster, each made again only when needed."""

from typing import Any

from labctl.kube.cluster import Cluster
from labctl.kube.pods import Pod, Template
from labctl.scheduler.framework import Handle
from labctl.scheduler.plan import Plans
from labctl.scheduler.profiles import Profile
from labctl.scheduler.table import Table


class State:
    def __init__(self, cluster: Cluster, profiles: dict[str, Profile]) -> None:
        self._cluster, self._profiles = cluster, profiles
        self._table: Table | None = None
        self._plans: Plans | None = None
        self._shared: dict[Any, Any] = {}
        self.nominated = {key: pod for key, pod in cluster.pods.items() if pod.nominated and self._awaited(pod)}

    def table(self) -> Table:
        if self._table is None:
            table = self._table = Table(self._cluster.nodes.values())
            for pod in self._cluster.pods.values():
                table.enrol(pod.template)
                if pod.node in table.rows:
                    table.add(pod, table.rows[pod.node])
        return self._table

    def plans(self) -> Plans:
        if self._plans is None:
            handle = Handle(self.table(), self._cluster, {}, self._cluster.release, self._shared)
            self._plans = Plans(self._profiles, handle)
        return self._plans

    def nodes_changed(self) -> None:
        self._table = self._plans = None

    def objects_changed(self) -> None:
        self._plans = None

    def replace(self, old: Pod | None, new: Pod | None) -> None:
        table = self._table
        if old:
            if old.nominated:
                self.nominated.pop(old.key, None)
            if table and old.node in table.rows:
                table.remove(old.key, table.rows[old.node])
            if not new:
                del self._cluster.pods[old.key]
        if new:
            self._cluster.pods[new.key] = new
            if new.nominated and self._awaited(new):
                self.nominated[new.key] = new
            if table and table.enrol(new.template):
                self._plans = None
            if table and new.node in table.rows:
                table.add(new, table.rows[new.node])

    def nominees(self, pod: Pod) -> dict[int, list[Template]]:
        """By row, the other nominated pods that this one must leave room for."""
        rows = self.table().rows
        found: dict[int, list[Template]] = {}
        for other in self.nominated.values():
            if other.key != pod.key and other.template.priority >= pod.template.priority and other.nominated in rows:
                found.setdefault(rows[other.nominated], []).append(other.template)
        return found

    def _awaited(self, pod: Pod) -> bool:
        return not pod.node and not pod.template.terminating and pod.template.spec.scheduler_name in self._profiles
