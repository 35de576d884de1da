"""kube-scheduler's three queues: activeQ, backoffQ, and the unschedulable pods that wait for a cluster event."""

import heapq
import math
from collections import defaultdict
from functools import cache, reduce
from itertools import count, islice
from operator import or_
from typing import Any, NamedTuple

from msgspec import Struct

from labctl.kube.objects.pods import Template
from labctl.kube.objects.selectors import Anchor
from labctl.scheduler.framework.interface import Event, Plugin
from labctl.scheduler.observer import Observer, QueueEvent, QueueName

FLUSH_AFTER = 300.0  # seconds after which an unschedulable pod is retried even if no event has occurred


class Failed(Struct, gc=False):
    """The record of a pod's failed attempts, kept from its first failure until the pod is bound."""

    rank: Any  # the pod's QueueSort key
    ticket: int = 0  # the sequence number of the last failure, which orders pods of equal rank
    place: int = 0  # once the pod has been blocked, the ticket that it had then, which goes on ordering it
    at: float = 0  # the time of the last failure
    backoff_ends: float = 0
    refusals: int = 0
    errors: int = 0  # the number of consecutive attempts that ended in an error
    plugins: dict[str, Event] = {}  # the plugins that rejected the pod, with the events that each registers for
    events: Event = ~Event(0)  # the union of the events in `plugins`
    awaited: set[Anchor] = set()  # a newly placed pod requeues this pod only if it has one of these labels


class _BackingOff(NamedTuple):
    """An entry of a back-off heap, which sorts by these fields in order."""

    ends: float
    rank: Any
    place: int
    ticket: int
    key: str


@cache
def _any_of(*events: Event) -> Event:
    return reduce(or_, events) if events else ~Event(0)


class Queue:
    """The scheduling queue, which holds pods by key.

    Each insertion and each failure gets a ticket, which is an increasing sequence number. With `pops_from_backoff`, an
    empty activeQ takes a pod from backoffQ early, unless the pod's last attempt ended in an error.
    """

    def __init__(self, backoff: tuple[float, float], *, pops_from_backoff: bool, observer: Observer | None) -> None:
        self._first_backoff, self._longest_backoff = backoff
        self._pops_from_backoff, self._observer = pops_from_backoff, observer
        self.active: dict[str, int] = {}  # each pod's ticket. A heap entry with any other ticket is stale
        self.backoff: dict[str, int] = {}
        self.unschedulable: dict[str, Failed] = {}  # ordered by time of failure, oldest first
        # `unschedulable`, indexed by `Failed.events`.
        self._listeners: dict[Event, dict[str, Failed]] = defaultdict(dict)
        # `unschedulable`, indexed by `Failed.awaited`.
        self._awaiting: dict[Anchor, dict[str, Failed]] = defaultdict(dict)
        self.gated: set[str] = set()
        self._blocked: set[str] = set()  # unschedulable pods that nothing requeues until `unblock`
        self._last_deletion = -math.inf  # the time of the last POD_DELETED event that `wake` has acted on
        self._failed: dict[str, Failed] = {}
        self._active_ranks: list[Any] = []  # a heap of the distinct ranks in activeQ
        self._active_heaps: dict[Any, list[int]] = {}  # a heap of tickets for each rank
        self._holders: dict[int, str] = {}  # the pod key for each ticket in `_active_heaps`
        # One heap is for pods that were unschedulable, and the other for pods whose attempt ended in an error.
        self._backoff_heaps: tuple[list[_BackingOff], ...] = ([], [])
        self._tickets = count(1)
        self.latest = 0  # the ticket of the last failure
        self._happened: dict[Event, int] = {}  # the events since the last `wake`, each with the value of `latest` then
        self._placed: dict[Template, int] = {}  # likewise, the templates of the pods that were placed

    def add(self, key: str, rank: Any, event: QueueEvent = "PodAdd", *, ahead: bool = False) -> None:
        """Add a pod to activeQ. It goes behind the pods of equal rank, or in front of them with `ahead`."""
        if self._failed or self.gated:
            self._leave(key)
        self._activate(key, rank, -next(self._tickets) if ahead else next(self._tickets), event)

    def gate(self, key: str) -> None:
        """Keep a pod out of activeQ because a PreEnqueue plugin has rejected it."""
        self.remove(key)
        self.gated.add(key)
        self._notify(key, "unschedulable", "PodAdd")

    def remove(self, key: str) -> None:
        self._leave(key)
        self._failed.pop(key, None)

    def bound(self, key: str) -> None:
        """Drop the record of failures of a pod that has now been bound."""
        if self._failed:
            self._failed.pop(key, None)

    def retried(self, key: str) -> bool:
        """Whether the pod is unschedulable and has been rejected more than once."""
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
            del self.backoff[first.key]
            self._notify(first.key, "active", "PopFromBackoffQ")
            return first.key
        return None

    def ready(self) -> bool:
        """Whether `pop` would return a pod."""
        return bool(self.active or (self._pops_from_backoff and self._first_in(self._backoff_heaps[0])))

    def add_unschedulable(self, key: str, rank: Any, refusers: dict[str, Plugin], now: float) -> None:
        """Mark a pod as unschedulable until an event occurs that one of the rejecting plugins registers for.

        `refusers` has those plugins by name. If it is empty, any event requeues the pod.
        """
        failed = self._fail(key, rank, now, error=False)
        failed.plugins = {name: plugin.events for name, plugin in refusers.items()}
        failed.events, failed.awaited = _any_of(*failed.plugins.values()), set()
        if Event.POD_ADDED in failed.events:
            listeners = [plugin for plugin in refusers.values() if Event.POD_ADDED in plugin.events]
            failed.awaited = {label for plugin in listeners for label in plugin.awaited}
        self._put_unschedulable(key, failed)
        self._notify(key, "unschedulable", "ScheduleAttemptFailure")

    def add_errored(self, key: str, rank: Any, now: float) -> None:
        """Requeue a pod whose attempt ended in an error.

        It is retried after its back-off, without waiting for an event.
        """
        self._requeue(key, self._fail(key, rank, now, error=True), now, "ScheduleAttemptFailure")

    def block(self, key: str) -> None:
        """Stop requeuing an unschedulable pod, because its next attempts would fail."""
        failed = self._take_unschedulable(key)
        failed.place = failed.place or failed.ticket
        self._blocked.add(key)

    def unblock(self, key: str, now: float) -> None:
        """Make a blocked pod unschedulable again, with the back-off that the skipped attempts would have left it."""
        if key in self._blocked:
            self._blocked.remove(key)
            failed = self._failed[key]
            if Event.POD_DELETED in failed.events:
                failed.backoff_ends += max(self._last_deletion - failed.at, 0)
            failed.at = now
            self._put_unschedulable(key, failed)

    def move(self, key: str, now: float, event: QueueEvent) -> None:
        """Move an unschedulable pod to backoffQ, or to activeQ if its back-off has expired."""
        self._requeue(key, self._take_unschedulable(key), now, event)

    def note(self, event: Event) -> None:
        """Record a cluster event, which the next `wake` will act on."""
        self._happened[event] = self.latest

    def note_placed(self, pod: Template) -> None:
        """Record that a pod of this template was placed on a node, which the next `wake` will act on."""
        self._placed[pod] = self.latest

    def wake(self, now: float) -> None:
        """Requeue each unschedulable pod for which a relevant event has been recorded since its last attempt."""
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
        if Event.POD_DELETED in self._happened:
            self._last_deletion = now
        self._happened, self._placed = {}, {}

    def flush(self, now: float) -> None:
        """Requeue the pods whose back-off has expired, and those that have been unschedulable for FLUSH_AFTER."""
        while self.unschedulable and next(iter(self.unschedulable.values())).at + FLUSH_AFTER <= now:
            self.move(next(iter(self.unschedulable)), now, "UnschedulableTimeout")
        for heap in self._backoff_heaps:
            while (first := self._first_in(heap)) and first.ends <= now:
                del self.backoff[first.key]
                self._activate(first.key, first.rank, first.place, "BackoffComplete")

    def next_due(self) -> float:
        """Return the time at which `flush` will next move a pod, or infinity."""
        oldest = next(iter(self.unschedulable.values()), None)
        firsts = filter(None, map(self._first_in, self._backoff_heaps))
        return min((oldest.at + FLUSH_AFTER if oldest else math.inf, *(first.ends for first in firsts)))

    def any_failed_before(self, ticket: int) -> bool:
        """Whether some unschedulable pod has not been attempted since `latest` had the value `ticket`."""
        return any(failed.ticket <= ticket for failed in islice(self.unschedulable.values(), 1))

    def _helps(self, failed: Failed, arrivals: dict[Anchor, int]) -> Event | None:
        """Return an event that should requeue the pod, if one was recorded after the pod's last failure."""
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
        failed.refusals += not (error and self._pops_from_backoff)  # older releases count errors as refusals too
        times = failed.errors if error and self._pops_from_backoff else failed.refusals
        failed.backoff_ends = now + min(self._first_backoff * 2 ** min(times - 1, 62), self._longest_backoff)
        return failed

    def _requeue(self, key: str, failed: Failed, now: float, event: QueueEvent) -> None:
        place = failed.place or failed.ticket
        if failed.backoff_ends <= now:
            self._activate(key, failed.rank, place, event)
            return
        self.backoff[key] = failed.ticket
        entry = _BackingOff(failed.backoff_ends, failed.rank, place, failed.ticket, key)
        heapq.heappush(self._backoff_heaps[failed.errors > 0], entry)
        self._notify(key, "backoff", event)

    def _activate(self, key: str, rank: Any, ticket: int, event: QueueEvent) -> None:
        self.active[key], self._holders[ticket] = ticket, key
        if rank not in self._active_heaps:
            self._active_heaps[rank] = []
            heapq.heappush(self._active_ranks, rank)
        heapq.heappush(self._active_heaps[rank], ticket)
        if self._observer:
            self._observer.queued(key, "active", event)

    def _first_in(self, heap: list[_BackingOff]) -> _BackingOff | None:
        """Return the first entry of a back-off heap, after dropping stale entries from its top."""
        while heap and self.backoff.get(heap[0].key) != heap[0].ticket:
            heapq.heappop(heap)
        return heap[0] if heap else None

    def _leave(self, key: str) -> None:
        self.active.pop(key, None)
        self.backoff.pop(key, None)
        self.gated.discard(key)
        self._blocked.discard(key)
        if key in self.unschedulable:
            self._take_unschedulable(key)

    def _put_unschedulable(self, key: str, failed: Failed) -> None:
        self.unschedulable[key] = self._listeners[failed.events][key] = failed
        for label in failed.awaited:
            self._awaiting[label][key] = failed

    def _take_unschedulable(self, key: str) -> Failed:
        failed = self.unschedulable.pop(key)
        del self._listeners[failed.events][key]
        for label in failed.awaited:
            del self._awaiting[label][key]
        return failed

    def _notify(self, key: str, queue: QueueName, event: QueueEvent) -> None:
        if self._observer:
            self._observer.queued(key, queue, event)
