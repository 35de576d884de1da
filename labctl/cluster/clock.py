"""The virtual clock on which every actor of the simulated cluster runs."""

import heapq
import math
from collections.abc import Callable

from labctl.cluster.latency import CONTROLLER, Latencies, NoLatencies

Work = Callable[[str], None]  # takes an object's key


class EventClock:
    """Virtual time, and the work that is due in the future. Without `latencies`, actors answer at once."""

    def __init__(self, now: float = 0, latencies: Latencies | None = None) -> None:
        self.now = now
        self.latencies = latencies or NoLatencies()
        self._times: list[float] = []  # a heap
        self._events: dict[float, list[tuple[Work, str]]] = {}  # by time, in the order in which they were added
        self._queues: dict[Work, _WorkQueue] = {}

    def soon(self, work: Work, key: str) -> None:
        """Run a controller's `work` after that controller's latency. As in a work queue, asking twice counts once."""
        if (queue := self._queues.get(work)) is None:
            queue = self._queues[work] = _WorkQueue(work, self.latencies.draw(CONTROLLER))
        if key not in queue.keys:
            queue.keys.add(key)
            self.after(queue.latency, queue.run, key)

    def after(self, seconds: float, work: Work, key: str) -> None:
        if (due := self.now + seconds) not in self._events:
            self._events[due] = []
            heapq.heappush(self._times, due)
        self._events[due].append((work, key))

    def next_due(self) -> float:
        """Return the time of the next event, or infinity if there is none."""
        return self._times[0] if self._times else math.inf

    def run_next(self) -> None:
        """Move on to the next event and run it, with any that are concurrent. Work that they cause comes later."""
        due = heapq.heappop(self._times)
        self.now = max(due, self.now)
        for work, key in self._events.pop(due):
            work(key)


class _WorkQueue:
    """The keys that one controller has yet to sync."""

    def __init__(self, work: Work, latency: float) -> None:
        self._work, self.latency = work, latency
        self.keys: set[str] = set()

    def run(self, key: str) -> None:
        self.keys.remove(key)
        self._work(key)
