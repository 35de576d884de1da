"""A server on an API that has no watches and no time of its own, as sim's. It works whenever its clock is slept on."""

import math
from collections.abc import Callable

from labctl.common.errors import ApiError
from labctl.kube.config import Config
from labctl.kube.objects.kinds import Object
from labctl.live.mirror import WATCHED
from labctl.live.server import Report, Server
from labctl.live.writes import Writes
from labctl.targets.base import Target

MOST_ROUNDS = 100  # at one moment, since pods can go on waking each other for ever


class Polling:
    """A Clock, in place of the target's own."""

    def __init__(
        self,
        target: Target,
        config: Config,
        tell: Callable[[Report], None],
        accepts: Callable[[Object], bool],
        seed: int,
        goes_on: Callable[[], bool],
    ) -> None:
        self._api, self._clock, self._tell = target.api, target.clock, tell
        self._goes_on = goes_on
        self.server = Server(config, target.release, Writes(target.api), self, tell, accepts=accepts, seed=seed)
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
        if not self._goes_on():
            return math.inf
        for _ in range(MOST_ROUNDS):
            for kind in WATCHED:
                self.server.mirror.replace(kind, self._api.list(kind))
            due = self.server.step(self.now())
            if not self._unsent:
                break
            while self._unsent:
                pod, write = self._unsent.pop(0)
                try:
                    write()
                except ApiError as error:
                    self._tell(Report(self.now(), "warning", pod, f"the API refused a write: {error}"))
        return due
