"""The engine and its scheduler, at work on the simulated API server."""

from collections.abc import Mapping

from labctl.cluster.engine import Engine
from labctl.targets.sim.apiserver.server import ApiServer
from labctl.targets.sim.apiserver.store import SimStore
from labctl.targets.sim.scheduler.election import Candidate
from labctl.targets.sim.scheduler.scheduling import Scheduling, Setup


class RunningEngine:
    def __init__(self, server: ApiServer, seed: int, left_alone: set[str]) -> None:
        self.store = store = SimStore(server, seed)
        self.engine = engine = Engine(store)
        engine.budgets.on_status.append(lambda key: store.report_budget(key, engine.budgets.status(key)))
        self.scheduling = Scheduling(engine, server, left_alone)

    def run(self, until: float, leader: Candidate | None, seed: int, plugins: Mapping[str, type]) -> None:
        self.scheduling.follow(Setup(leader, seed, dict(plugins)) if leader else None)
        self.engine.run(until)
