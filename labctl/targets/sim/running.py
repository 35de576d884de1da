"""Runs the controllers and the scheduler of the sim target against its simulated API server."""

from collections.abc import Mapping

from labctl.cluster.api.store import Store
from labctl.cluster.engine import Engine
from labctl.targets.sim.apiserver.server import ApiServer
from labctl.targets.sim.apiserver.statuses import StatusWriter
from labctl.targets.sim.apiserver.writes import ServerWrites
from labctl.targets.sim.scheduler.election import Candidate
from labctl.targets.sim.scheduler.scheduling import Scheduling, Setup


class RunningEngine:
    """The engine of a sim cluster. Pods in `left_alone` were Pending in a copied cluster, and are not scheduled."""

    def __init__(self, server: ApiServer, seed: int, left_alone: set[str]) -> None:
        self.writes = ServerWrites(server)
        store = Store(self.writes.cluster, server.clock.work, seed, self.writes)
        server.check_quota = store.quotas.admit
        statuses = StatusWriter(store, server.etcd)
        store.on_synced.append(statuses.write_workload)
        self.engine = engine = Engine(store, fake_nodes=True)
        engine.budgets.on_status.append(lambda key: statuses.write_budget(key, engine.budgets.status(key)))
        self.scheduling = Scheduling(engine, server, left_alone)

    def run(self, until: float, leader: Candidate | None, seed: int, plugins: Mapping[str, type]) -> None:
        """Run up to the time `until`, with the scheduler that holds the leader lease, if any does."""
        self.scheduling.follow(Setup(leader, seed, dict(plugins)) if leader else None)
        self.engine.run(until)
