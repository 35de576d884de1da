"""The pods that wait for a cycle, and the refused ones that wait for an event.

There is no clock here. A pod that is woken waits until the active ones have had their turn, which stands for back-off.
"""

import heapq
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from labctl.kube.objects.pods import Template
from labctl.kube.objects.selectors import Anchor
from labctl.scheduler.framework.interface import Event


class Unschedulable(NamedTuple):
    rank: Any
    plugins: dict[str, Event]  # those that refused the pod, with the events that each listens for
    awaited: set[Anchor]  # the labels that a newly placed pod must have one of, to be of any help
    since: int


class Queue:
    def __init__(self) -> None:
        self.unschedulable: dict[str, Unschedulable] = {}
        self._heap: list[tuple[Any, int, str]] = []
        self._active: dict[str, int] = {}  # each pod's ticket; entries of the heap with another ticket are void
        self._tickets = count(1)
        self._time = 0  # moves on whenever a pod is found unschedulable
        self._happened: dict[Event, int] = {}  # since the last waking, with the latest time of each
        self._placed: dict[Template, int] = {}

    def push(self, key: str, rank: Any, *, ahead: bool = False) -> None:
        """Pods of equal rank go in the order of their arrival, unless one is put `ahead` of them."""
        self.unschedulable.pop(key, None)
        ticket = self._active[key] = -next(self._tickets) if ahead else next(self._tickets)
        heapq.heappush(self._heap, (rank, ticket, key))

    def pop(self) -> str | None:
        while self._heap:
            _, ticket, key = heapq.heappop(self._heap)
            if self._active.get(key) == ticket:
                del self._active[key]
                return key
        return None

    def active(self) -> Iterator[str]:
        return iter(self._active)

    def discard(self, key: str) -> None:
        self._active.pop(key, None)
        self.unschedulable.pop(key, None)

    def add_unschedulable(self, key: str, rank: Any, refusers: dict[str, Any]) -> None:
        """`refusers` are the plugins that refused the pod, by name."""
        events = {name: getattr(plugin, "events", ~Event(0)) for name, plugin in refusers.items()}
        listeners = [refusers[name] for name in refusers if Event.POD_ADDED in events[name]]
        self._time += 1
        awaited = {label for plugin in listeners for label in getattr(plugin, "awaited", [None])}
        self.unschedulable[key] = Unschedulable(rank, events, awaited, self._time)

    def note(self, event: Event) -> None:
        self._happened[event] = self._time

    def note_placed(self, pod: Template) -> None:
        self._placed[pod] = self._time

    def wake(self) -> None:
        """Activate each unschedulable pod for which something has been noted since its attempt."""
        arrivals: dict[Anchor, int] = {}
        for pod, time in self._placed.items() if self.unschedulable else ():
            for label in (None, *pod.labels.items()):
                arrivals[label] = max(time, arrivals.get(label, 0))
        for key, (rank, plugins, awaited, since) in list(self.unschedulable.items()):
            news = [event for event, time in self._happened.items() if time >= since]
            if any(arrivals.get(label, 0) >= since for label in awaited) or any(
                not plugins or any(event in events for events in plugins.values()) for event in news
            ):
                self.push(key, rank)
        self._happened, self._placed = {}, {}
