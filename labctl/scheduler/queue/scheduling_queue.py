"""Upstream's three queues: activeQ, backoffQ, and the unschedulable pods that wait for an event."""

import heapq
import math
from collections import defaultdict
from functools import cache, reduce
from itertools import count, islice
from operator import or_
from typing import Any

from msgspec import Struct

from labctl.kube.objects.pods import Template
from labctl.kube.objects.selectors import Anchor
from labctl.scheduler.framework.interface import Event, Plugin
from labctl.scheduler.observer import Observer, QueueEvent, QueueName

FLUSH_AFTER = 300.0  # seconds, after which an unschedulable pod is tried again whatever has happened


class Failed(Struct, gc=False):
    """A pod's history, from its first failed attempt until it is bound."""

    rank: Any
    ticket: int = 0  # its place among equals, which is that of its last failure
    at: float = 0
    backoff_ends: float = 0
    refusals: int = 0
    errors: int = 0  # in a row
    plugins: dict[str, Event] = {}  # those that refused it, with the events that each listens for
    events: Event = ~Event(0)  # all of those
    awaited: set[Anchor] = set()  # the labels that a newly placed pod must have one of, to be of any help


@cache
def _any_of(*events: Event) -> Event:
    return reduce(or_, events) if events else ~Event(0)


class Queue:
    """With `pops_from_backoff`, an idle scheduler does not wait out the back-off of a pod that was only refused."""

    def __init__(self, backoff: tuple[float, float], *, pops_from_backoff: bool, observer: Observer | None) -> None:
        self._first_backoff, self._longest_backoff = backoff
        self._pops_from_backoff, self._observer = pops_from_backoff, observer
        self.active: dict[str, int] = {}  # each pod's ticket; entries of a heap with another ticket are void
        self.backoff: dict[str, int] = {}
        self.unschedulable: dict[str, Failed] = {}  # the oldest first
        self._listeners: dict[Event, dict[str, Failed]] = defaultdict(dict)  # the same pods, by their `events`
        self._awaiting: dict[Anchor, dict[str, Failed]] = defaultdict(dict)  # and by their `awaited`
        self.gated: set[str] = set()
        self._failed: dict[str, Failed] = {}
        self._active_ranks: list[Any] = []  # a heap
        self._active_heaps: dict[Any, list[int]] = {}  # of tickets, by rank. Numbers compare quicker than tuples
        self._holders: dict[int, str] = {}  # of those tickets
        self._backoff_heaps: tuple[list[tuple[float, Any, int, str]], ...] = ([], [])  # after refusals, after errors
        self._tickets = count(1)
        self.latest = 0  # the ticket of the last failure
        self._happened: dict[Event, int] = {}  # since the last waking, each with `latest` at that time
        self._placed: dict[Template, int] = {}

    def add(self, key: str, rank: Any, event: QueueEvent = "PodAdd", *, ahead: bool = False) -> None:
        """Pods of equal rank go in the order of their arrival, unless one is put `ahead` of them."""
        if self._failed or self.gated:
            self._leave(key)
        self._activate(key, rank, -next(self._tickets) if ahead else next(self._tickets), event)

    def gate(self, key: str) -> None:
        self.remove(key)
        self.gated.add(key)
        self._tell(key, "unschedulable", "PodAdd")

    def remove(self, key: str) -> None:
        self._leave(key)
        self._failed.pop(key, None)

    def bound(self, key: str) -> None:
        """A pod that was popped needs its history no more."""
        if self._failed:
            self._failed.pop(key, None)

    def retried(self, key: str) -> bool:
        """Whether the pod has been refused more than once, and still waits."""
        return key in self.unschedulable and self.unschedulable[key].refusals > 1

    def pop(self) -> str | None:
        while self._active_ranks:
            ticket = heapq.heappop(tickets := self._active_heaps[self._active_ranks[0]])
            if not tickets:
                del self._active_heaps[heapq.heappop(self._active_ranks)]
            if self.active.get(key := self._holders.pop(ticket, "")) == ticket:
                del self.active[key]
                return key
        if self._pops_from_backoff and (first := self._first_in(self._backoff_heaps[0])):
            del self.backoff[first[3]]
            self._tell(first[3], "active", "PopFromBackoffQ")
            return first[3]
        return None

    def ready(self) -> bool:
        """Whether `pop` would give a pod."""
        return bool(self.active or (self._pops_from_backoff and self._first_in(self._backoff_heaps[0])))

    def add_unschedulable(self, key: str, rank: Any, refusers: dict[str, Plugin], now: float) -> None:
        """`refusers` are plugins by name. With none, any event wakes the pod."""
        failed = self._fail(key, rank, now, error=False)
        failed.plugins = {name: plugin.events for name, plugin in refusers.items()}
        failed.events, failed.awaited = _any_of(*failed.plugins.values()), set()
        if Event.POD_ADDED in failed.events:
            listeners = [plugin for plugin in refusers.values() if Event.POD_ADDED in plugin.events]
            failed.awaited = {label for plugin in listeners for label in plugin.awaited}
        self.unschedulable[key] = self._listeners[failed.events][key] = failed
        for label in failed.awaited:
            self._awaiting[label][key] = failed
        self._tell(key, "unschedulable", "ScheduleAttemptFailure")

    def add_errored(self, key: str, rank: Any, now: float) -> None:
        """No event is needed: it is tried again when its back-off ends."""
        self._requeue(key, self._fail(key, rank, now, error=True), now, "ScheduleAttemptFailure")

    def move(self, key: str, now: float, event: QueueEvent) -> None:
        """An unschedulable pod may fit now."""
        self._requeue(key, self._take_unschedulable(key), now, event)

    def note(self, event: Event) -> None:
        self._happened[event] = self.latest

    def note_placed(self, pod: Template) -> None:
        self._placed[pod] = self.latest

    def wake(self, now: float) -> None:
        """Move each unschedulable pod for which something has been noted since its attempt."""
        arrivals: dict[Anchor, int] = {}
        for pod, latest in self._placed.items() if self.unschedulable else ():
            for label in (None, *pod.labels.items()):
                arrivals[label] = max(latest, arrivals.get(label, 0))
        groups = [pods for events, pods in self._listeners.items() if any(each in events for each in self._happened)]
        groups += filter(None, map(self._awaiting.get, arrivals))
        concerned = {failed.ticket: (key, failed) for pods in groups for key, failed in pods.items()}
        for key, failed in map(concerned.__getitem__, sorted(concerned)):
            if event := self._helps(failed, arrivals):
                self.move(key, now, event)
        self._happened, self._placed = {}, {}

    def flush(self, now: float) -> None:
        """Move the pods whose time in a queue is up."""
        while self.unschedulable and next(iter(self.unschedulable.values())).at + FLUSH_AFTER <= now:
            self.move(next(iter(self.unschedulable)), now, "UnschedulableTimeout")
        for heap in self._backoff_heaps:
            while (first := self._first_in(heap)) and first[0] <= now:
                _, rank, ticket, key = first
                del self.backoff[key]
                self._activate(key, rank, ticket, "BackoffComplete")

    def next_due(self) -> float:
        """When `flush` will next move a pod."""
        oldest = next(iter(self.unschedulable.values()), None)
        firsts = filter(None, map(self._first_in, self._backoff_heaps))
        return min((oldest.at + FLUSH_AFTER if oldest else math.inf, *(first[0] for first in firsts)))

    def any_failed_before(self, ticket: int) -> bool:
        """Whether an unschedulable pod's last attempt was no later than the one that `latest` then stood at."""
        return any(failed.ticket <= ticket for failed in islice(self.unschedulable.values(), 1))

    def _helps(self, failed: Failed, arrivals: dict[Anchor, int]) -> Event | None:
        for event, latest in self._happened.items():
            if latest >= failed.ticket and event in failed.events:
                return event
        return Event.POD_ADDED if any(arrivals.get(label, 0) >= failed.ticket for label in failed.awaited) else None

    def _fail(self, key: str, rank: Any, now: float, *, error: bool) -> Failed:
        self._leave(key)
        failed = self._failed.get(key) or self._failed.setdefault(key, Failed(rank))
        failed.rank, failed.at = rank, now
        failed.ticket = self.latest = next(self._tickets)
        failed.errors = failed.errors + 1 if error else 0
        failed.refusals += not (error and self._pops_from_backoff)  # older releases keep one count for both
        times = failed.errors if error and self._pops_from_backoff else failed.refusals
        failed.backoff_ends = now + min(self._first_backoff * 2 ** min(times - 1, 62), self._longest_backoff)
        return failed

    def _requeue(self, key: str, failed: Failed, now: float, event: QueueEvent) -> None:
        if failed.backoff_ends <= now:
            self._activate(key, failed.rank, failed.ticket, event)
            return
        self.backoff[key] = failed.ticket
        heapq.heappush(self._backoff_heaps[failed.errors > 0], (failed.backoff_ends, failed.rank, failed.ticket, key))
        self._tell(key, "backoff", event)

    def _activate(self, key: str, rank: Any, ticket: int, event: QueueEvent) -> None:
        self.active[key], self._holders[ticket] = ticket, key
        if rank not in self._active_heaps:
            self._active_heaps[rank] = []
            heapq.heappush(self._active_ranks, rank)
        heapq.heappush(self._active_heaps[rank], ticket)
        if self._observer:
            self._observer.queued(key, "active", event)

    def _first_in(self, heap: list[tuple[float, Any, int, str]]) -> tuple[float, Any, int, str] | None:
        while heap and self.backoff.get(heap[0][3]) != heap[0][2]:
            heapq.heappop(heap)
        return heap[0] if heap else None

    def _leave(self, key: str) -> None:
        self.active.pop(key, None)
        self.backoff.pop(key, None)
        self.gated.discard(key)
        if key in self.unschedulable:
            self._take_unschedulable(key)

    def _take_unschedulable(self, key: str) -> Failed:
        failed = self.unschedulable.pop(key)
        del self._listeners[failed.events][key]
        for label in failed.awaited:
            del self._awaiting[label][key]
        return failed

    def _tell(self, key: str, queue: QueueName, event: QueueEvent) -> None:
        if self._observer:
            self._observer.queued(key, queue, event)
