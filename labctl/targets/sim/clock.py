"""The simulated cluster's virtual time."""

import math
import time
from collections.abc import Callable

from labctl.cluster.clock import EventClock
from labctl.targets.fake_nodes import timestamp


class VirtualClock:
    """A clock whose sleep returns at once, after the cluster has done what it would have done in that time."""

    def __init__(self, not_before: float, on_sleep: Callable[[float], None]) -> None:
        # Start on a whole second, so that which timestamps are equal does not depend on when labctl started.
        self.work = EventClock(float(math.ceil(max(time.time(), not_before))))
        self._on_sleep = on_sleep

    def now(self) -> float:
        return self.work.now

    def sleep(self, seconds: float) -> None:
        self._on_sleep(self.work.now + seconds)

    def moment(self) -> float:
        """Advance the clock by 10 microseconds and return the time, so that timestamps show the order of events."""
        self.work.now += 1e-5
        return self.work.now


def micro_timestamp(seconds: float) -> str:
    return f"{timestamp(seconds)[:-1]}.{int(seconds % 1 * 1e6):06}Z"
