"""Runs the leading scheduler in the engine. It starts only once a pod is pending, because it has to load NumPy."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from labctl.cluster.engine import Engine
from labctl.kube.objects.pods import Pod
from labctl.targets.sim.apiserver.server import ApiServer
from labctl.targets.sim.runtime import SimProcess
from labctl.targets.sim.scheduler import metrics
from labctl.targets.sim.scheduler.election import Candidate
from labctl.targets.sim.scheduler.reports import Reporter

if TYPE_CHECKING:
    from labctl.scheduler.scheduler import Scheduler


class Setup(NamedTuple):
    """Everything that a scheduler is started with. If any of it changes, the scheduler restarts."""

    leader: Candidate
    seed: int
    plugins: Mapping[str, type[Any]]


class Scheduling:
    """Starts and replaces the engine's scheduler as the leader changes.

    `left_alone` names the pods that were already pending in a copied cluster. The real scheduler has tried them, so
    they are not queued.
    """

    def __init__(self, engine: Engine, server: ApiServer, left_alone: Collection[str]) -> None:
        self._engine, self._server, self._left_alone = engine, server, left_alone
        self._setup: Setup | None = None
        self._running: Scheduler | None = None
        engine.cluster.on_pod.append(self._pod_changed)

    def follow(self, setup: Setup | None) -> None:
        """Switch to this leader, or to none. A new or restarted leader begins with empty queues."""
        if _identity(setup) != _identity(self._setup):
            if self._running:
                self._engine.remove(self._running)
            self._setup, self._running = setup, None
            self._engine.clock.soon(self._start, "")

    def metrics(self, process: SimProcess) -> str:
        """Return the /metrics page of a process. A process that is not the leader has empty queues."""
        leads = self._running and self._setup and self._setup.leader.process is process
        return metrics.text(process, self._running.queue if leads and self._running else None, self._server.release)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and not new.node and not self._running:
            self._engine.clock.soon(self._start, "")

    def _start(self, _: str) -> None:
        cluster = self._engine.cluster
        waits = any(not pod.node and pod.key not in self._left_alone for pod in cluster.pods.values())
        if self._setup and waits and not self._running:
            self._running = self._scheduler(self._setup)

    def _scheduler(self, setup: Setup) -> "Scheduler":
        from labctl.scheduler.scheduler import Scheduler

        (leader, seed, plugins), cluster = setup, self._engine.cluster
        reporter = Reporter(self._server, leader)
        scheduler = Scheduler(cluster, leader.config, cluster.release, seed=seed, plugins=plugins, observer=reporter)
        for key in self._left_alone:
            scheduler.queue.remove(key)
        self._engine.add(scheduler, reporter.report)
        return scheduler


def _identity(setup: Setup | None) -> object:
    return setup and (setup.leader.identity, setup.seed, setup.plugins)
