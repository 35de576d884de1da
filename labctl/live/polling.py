"""Runs the live scheduler on the simulated cluster, which has no watches and uses virtual time."""

import math
from collections.abc import Callable

from labctl.common.errors import ApiError
from labctl.kube.config import Config
from labctl.kube.objects.kinds import Object
from labctl.live.mirror import watched
from labctl.live.server import Report, Server
from labctl.live.writes import Writes
from labctl.targets.base import Target

MOST_ROUNDS = 100  # the limit for one instant of virtual time, since pods can keep requeueing each other


class Polling:
    """A Clock that replaces the target's own. During each sleep, it lists the cluster and runs the scheduler."""

    def __init__(
        self,
        target: Target,
        config: Config,
        report: Callable[[Report], None],
        accepts: Callable[[Object], bool],
        seed: int,
        is_active: Callable[[], bool],
    ) -> None:
        self._api, self._clock, self._report = target.api, target.clock, report
        self._is_active = is_active
        self.server = Server(config, target.release, Writes(target.api), self, report, accepts=accepts, seed=seed)
        self._unsent: list[tuple[str, Callable[[], None]]] = []

    def send(self, pod: str, write: Callable[[], None], *, urgent: bool = True) -> None:
        self._unsent.append((pod, write))

    def is_idle(self) -> bool:
        return not self._unsent

    def now(self) -> float:
        return self._clock.now()

    def sleep(self, seconds: float) -> None:
        ends = self.now() + seconds
        while (due := self._work()) < ends and self.now() < ends:
            self._clock.sleep(max(due - self.now(), 0.01))
        self._clock.sleep(max(ends - self.now(), 0))
        self._work()

    def _work(self) -> float:
        """Schedule and write until nothing more happens. Return the time at which the scheduler next has work."""
        if not self._is_active():
            return math.inf
        for _ in range(MOST_ROUNDS):
            for kind in watched(self.server.mirror.cluster.release):
                self.server.mirror.replace(kind, self._api.list(kind))
            due = self.server.step(self.now())
            if not self._unsent:
                break
            while self._unsent:
                pod, write = self._unsent.pop(0)
                try:
                    write()
                except ApiError as error:
                    self._report(Report(self.now(), "warning", pod, f"the API refused a write: {error}"))
        return due
