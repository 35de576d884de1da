"""Virtual time, and the work that is due at each moment."""

import heapq
import math
from collections import deque
from collections.abc import Callable
from itertools import count

Work = Callable[[str], None]  # takes an object's key


class EventClock:
    def __init__(self, now: float = 0) -> None:
        self.now = now
        self._queue: deque[tuple[Work, str]] = deque()
        self._queued: set[tuple[Work, str]] = set()
        self._timers: list[tuple[float, int, Work, str]] = []
        self._serials = count()
        self.turn = 0  # how often all controllers have finished, and the schedulers have been asked
        self._deferred: list[tuple[Work, str]] = []

    def soon(self, work: Work, key: str) -> None:
        """At this moment, after the work that is queued already. As in a work queue, asking twice counts once."""
        if (item := (work, key)) not in self._queued:
            self._queued.add(item)
            self._queue.append(item)

    def after(self, seconds: float, work: Work, key: str) -> None:
        heapq.heappush(self._timers, (self.now + seconds, next(self._serials), work, key))

    def defer(self, work: Work, key: str) -> None:
        """At this moment, once the schedulers have had their turn."""
        self._deferred.append((work, key))

    def end_turn(self) -> bool:
        """Do the deferred work, ahead of all that the turn has brought about. Says whether there was any."""
        self.turn += 1
        deferred, self._deferred = self._deferred, []
        for work, key in deferred:
            work(key)
        return bool(deferred)

    def next_due(self) -> float:
        if self._queue:
            return self.now
        return self._timers[0][0] if self._timers else math.inf

    def run_due(self) -> None:
        """Do all that is due by now, and all that this makes due. Timers fire once the queue is empty."""
        while self.next_due() <= self.now:
            while self._queue:
                work, key = item = self._queue.popleft()
                self._queued.remove(item)
                work(key)
            while self._timers and self._timers[0][0] <= self.now:
                self.soon(*heapq.heappop(self._timers)[2:])
