"""When a controller tries again after the API server has refused to create its pod or claim."""

import heapq
import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from random import Random
from typing import NamedTuple

from labctl.cluster.api.quota import Exceeded, Quotas
from labctl.cluster.clock import EventClock
from labctl.cluster.latency import CONTROLLER, TIME_REFUSED
from labctl.kube.objects.kinds import Ref


class _Limits(NamedTuple):
    """The first and the longest delay of a work queue's rate limiter, in seconds."""

    first: float
    longest: float


_DEFAULT_LIMITS, _JOB_LIMITS = _Limits(0.005, 1000), _Limits(1, 60)


class _Need(NamedTuple):
    """What a quota must have left before a refused request can succeed."""

    quota: str
    resource: str
    amount: int
    period: float  # the controller's longest back-off


class _Retry(NamedTuple):
    due: float
    ticket: int
    ref: Ref


@dataclass(slots=True)
class _BackOff:
    longest: float
    delay: float  # until the retry that follows the one that is `due`
    due: float

    def skip_to(self, now: float) -> None:
        """Count the retries up to this time as failed."""
        while self.due <= now and self.delay < self.longest:
            self.due, self.delay = self.due + self.delay, min(2 * self.delay, self.longest)
        if self.due <= now:
            self.due += self.longest * (math.floor((now - self.due) / self.longest) + 1)


@dataclass(slots=True)
class _Waiting:
    """The controllers that have the same need."""

    growing: list[_Retry] = field(default_factory=list)  # a heap of those whose back-off still doubles
    # The others retry once in each period. They are sorted by `due`, which here is the offset into the period.
    periodic: list[_Retry] = field(default_factory=list)


class Retries:
    """Retries refused controllers with upstream's exponential back-off, so the first one due gets any freed quota.

    A retry that could only fail again is counted but not run. Of the controllers that need the same, only the first
    that is due gets a timer, and only while the quota has enough left.
    """

    def __init__(self, quotas: Quotas, clock: EventClock, random: Random, sync: Callable[[Ref], None]) -> None:
        self._quotas, self._clock, self._random, self._sync = quotas, clock, random, sync
        self._back_offs: dict[Ref, _BackOff] = {}
        self._serials = count()
        self._tickets: dict[Ref, int] = {}  # each controller's pending retry; a retry with another ticket is cancelled
        self._timed: set[int] = set()  # the tickets that have a timer
        self._waiting: dict[str, dict[_Need, _Waiting]] = defaultdict(lambda: defaultdict(_Waiting))  # by namespace

    def refused(self, ref: Ref, error: Exception, *, in_the_dump: bool) -> None:
        """Record a failed sync. A controller that was refused `in_the_dump` has been backing off for some time."""
        now, draw = self._clock.now, self._clock.latencies.draw
        first, longest = _JOB_LIMITS if ref.kind == "Job" else _DEFAULT_LIMITS
        if back_off := self._back_offs.get(ref):
            back_off.skip_to(now - first / 2)  # so that the retry that is running now counts once
        else:
            back_off = self._back_offs[ref] = _BackOff(longest, first, now)
        # The failed request takes a little time too, so controllers that fail together do not retry together.
        back_off.due = now + draw(CONTROLLER) * self._random.random()
        if in_the_dump:
            back_off.due -= draw(TIME_REFUSED) * (1 + self._random.random())
        back_off.skip_to(max(back_off.due, now))
        if isinstance(error, Exceeded):
            need = _Need(error.quota, error.resource, error.requested, longest)
            heapq.heappush(self._waiting[ref.namespace][need].growing, self._next_retry(ref))

    def cancel(self, ref: Ref) -> None:
        """Drop the controller's pending retry, but keep the length of its back-off."""
        self._tickets.pop(ref, None)

    def reset(self, ref: Ref) -> None:
        """Forget the back-off of a controller that has succeeded or is gone."""
        if self._back_offs.pop(ref, None):
            self.cancel(ref)

    def quota_freed(self, namespace: str) -> None:
        """Set timers for the controllers of a namespace whose requests would now fit."""
        for need, waiting in list(self._waiting.get(namespace, {}).items()):
            if (first := self._first_due(waiting, need.period)) is None:
                del self._waiting[namespace][need]
            elif self._fits(need):
                self._set_timer(first, need)

    def policy_changed(self, ref: Ref) -> None:
        """Set a timer for a refused controller, whatever it was refused for."""
        self._set_timer(self._next_retry(ref), None)

    def _first_due(self, waiting: _Waiting, period: float) -> _Retry | None:
        now, growing, periodic = self._clock.now, waiting.growing, waiting.periodic
        while growing and (growing[0].due < now or not self._is_pending(growing[0])):
            if self._is_pending(missed := heapq.heappop(growing)):
                retry = self._next_retry(missed.ref)
                if self._back_offs[retry.ref].delay < period:
                    heapq.heappush(growing, retry)
                else:
                    insort(periodic, retry._replace(due=retry.due % period))
        while periodic:
            place = bisect_left(periodic, (now % period,)) % len(periodic)
            if self._is_pending(retry := periodic[place]):
                return min([retry._replace(due=now + (retry.due - now) % period), *growing[:1]])
            del periodic[place]
        return growing[0] if growing else None

    def _next_retry(self, ref: Ref) -> _Retry:
        back_off = self._back_offs[ref]
        back_off.skip_to(self._clock.now)
        self._tickets[ref] = ticket = next(self._serials)
        return _Retry(back_off.due, ticket, ref)

    def _is_pending(self, retry: _Retry) -> bool:
        return self._tickets.get(retry.ref) == retry.ticket

    def _fits(self, need: _Need) -> bool:
        return self._quotas.room(need.quota, need.resource) >= need.amount

    def _set_timer(self, retry: _Retry, need: _Need | None) -> None:
        if retry.ticket not in self._timed:
            self._timed.add(retry.ticket)
            self._clock.after(retry.due - self._clock.now, partial(self._retry, retry, need), "")

    def _retry(self, retry: _Retry, need: _Need | None, _: str) -> None:
        self._timed.remove(retry.ticket)
        if self._is_pending(retry) and (need is None or self._fits(need)):
            self.cancel(retry.ref)
            self._sync(retry.ref)
        self.quota_freed(retry.ref.namespace)
