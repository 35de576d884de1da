"""Runs the scheduler model against the store. The model is built, and told of changes, only when a pod waits."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from labctl.kube.cluster import Cluster
from labctl.kube.objects.kinds import KINDS, Object
from labctl.targets.sim.election import Candidate
from labctl.targets.sim.server import ApiServer
from labctl.targets.sim.store import Address, address

if TYPE_CHECKING:
    from labctl.scheduler.scheduler import Scheduler
    from labctl.targets.sim.reports import Reporter

Plugins = Mapping[str, type[Any]]


def waits(obj: Object) -> bool:
    return obj["kind"] == "Pod" and not obj["spec"].get("nodeName")


class Scheduling:
    """The pods that wait at the start are `left_alone` in a twin: its original's scheduler has had its say on them."""

    def __init__(self, server: ApiServer, *, leave_waiting_alone: bool) -> None:
        self._server, self._store = server, server.store
        found = {address(pod): pod["metadata"]["uid"] for pod in self._store if waits(pod)}
        self._left_alone = set(found.values() if leave_waiting_alone else ())
        self._waiting: set[Address] = set(() if leave_waiting_alone else found)
        self._news: dict[str, tuple[Object, bool]] = {}  # by uid: the latest state, and whether it still exists
        self._running: tuple[Scheduler, Reporter] | None = None
        self._setup: object = None
        self.failure: Exception | None = None
        self._store.watchers.append(self._notice)

    def forget(self) -> None:
        """After many changes, building the model again is quicker than telling it of each."""
        self._running = None

    def step(self, leader: Candidate, seed: int, plugins: Plugins) -> bool:
        """Says whether any pod was tried."""
        if (setup := (leader.identity, seed, dict(plugins))) != self._setup:
            self._running = None
        if not self._waiting or (self._running and not self._news):
            return False
        news, self._news = self._news, {}
        self._setup = None  # after Ctrl-C, the model would be ahead of the store
        try:
            if self._running:
                for obj, exists in news.values():
                    self._running[0].update(obj) if exists else self._running[0].remove(obj)
            model, reporter = self._running = self._running or self._start(leader, seed, plugins)
            attempts = model.run()
        except Exception as error:  # a user's plugin can raise anything
            self._give_up(error)
            return True
        for attempt in attempts:
            reporter.report(attempt)
        self._setup = setup
        return bool(attempts)

    def _start(self, leader: Candidate, seed: int, plugins: Plugins) -> "tuple[Scheduler, Reporter]":
        from labctl.scheduler.scheduler import Scheduler
        from labctl.targets.sim.reports import Reporter

        release = self._server.release
        cluster = Cluster.of(filter(self._concerns, self._store), release, expand=False)
        return Scheduler(cluster, leader.config, release, seed=seed, plugins=plugins), Reporter(self._server, leader)

    def _give_up(self, error: Exception) -> None:
        """The waiting pods say why, and are not tried again, so that the cluster can still be cleaned up."""
        self.failure, self._running = error, None
        for pod in [pod for where in self._waiting if (pod := self._store.get(*where))]:
            self._left_alone.add(pod["metadata"]["uid"])
            self._store.put(self._server.with_scheduled(pod, "False", reason="SchedulerError", message=str(error)))
        self._waiting.clear()

    def _concerns(self, obj: Object) -> bool:
        left_alone = obj["metadata"]["uid"] in self._left_alone and waits(obj)
        return KINDS[obj["kind"]].bears_on_scheduling and not left_alone

    def _notice(self, before: Object | None, after: Object | None) -> None:
        obj = after or before or {}
        if not self._concerns(obj):
            return
        if after and waits(after):
            self._waiting.add(address(obj))
        else:
            self._waiting.discard(address(obj))
        if self._running:
            self._news[obj["metadata"]["uid"]] = obj, after is not None
