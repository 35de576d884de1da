"""The scheduler's cache: the table and the plans that follow from its cluster, each made again only when needed."""

from typing import Any

from labctl.errors import NotModelled
from labctl.kube.cluster import Cluster
from labctl.kube.objects.pods import Pod, Template
from labctl.scheduler.cache.table import Table
from labctl.scheduler.cycle.pipeline import Pipeline, Pipelines
from labctl.scheduler.cycle.profile import Profile
from labctl.scheduler.cycle.schedule_one import FitError
from labctl.scheduler.framework.interface import Handle


class Cache:
    def __init__(self, cluster: Cluster, profiles: dict[str, Profile]) -> None:
        self.cluster, self._profiles = cluster, profiles
        self._table: Table | None = None
        self._pipelines: Pipelines | None = None
        self._shared: dict[Any, Any] = {}
        self._holds: dict[Template, str | None] = {}
        self.rank = next(iter(profiles.values())).queue_sort  # all profiles share one queue
        self.refused: dict[Template, FitError] = {}  # good until anything changes
        self.nominated = {key: pod for key, pod in cluster.pods.items() if pod.nominated and self._awaited(pod)}

    def table(self) -> Table:
        if self._table is None:
            table = self._table = Table(self.cluster.nodes.values())
            for pod in self.cluster.pods.values():
                table.enrol(pod.template)
                if pod.node in table.rows:
                    table.add(pod, table.rows[pod.node])
        return self._table

    def pipelines(self) -> Pipelines:
        if self._pipelines is None:
            handle = Handle(self.table(), self.cluster, {}, self.cluster.release, self._shared)
            self._pipelines = Pipelines(self._profiles, handle)
        return self._pipelines

    def pipeline(self, pod: Pod) -> Pipeline:
        try:
            return (self._pipelines or self.pipelines()).of(pod.template)
        except NotModelled as error:
            raise NotModelled(f"pod {pod.key}: {error.cause}") from None

    def hold(self, pod: Template) -> str | None:
        """Why a pending pod gets no cycle, if it gets none."""
        if pod not in self._holds:
            name = pod.spec.scheduler_name
            if name not in self._profiles:
                self._holds[pod] = f'no profile has the schedulerName "{name}", so the pod is ignored'
            else:
                self._holds[pod] = (
                    "the pod is being deleted" if pod.terminating else self._profiles[name].holds_back(pod)
                )
        return self._holds[pod]

    def nodes_changed(self) -> None:
        self._table = None
        self.objects_changed()

    def objects_changed(self) -> None:
        self._pipelines = None
        self.refused.clear()

    def replace(self, old: Pod | None, new: Pod | None) -> None:
        table = self._table
        self.refused.clear()
        if old:
            if old.nominated:
                self.nominated.pop(old.key, None)
            if table and old.node in table.rows:
                table.remove(old.key, table.rows[old.node])
            if not new:
                del self.cluster.pods[old.key]
        if new:
            self.cluster.pods[new.key] = new
            if new.nominated and self._awaited(new):
                self.nominated[new.key] = new
            if table and table.enrol(new.template):
                self._pipelines = None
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
