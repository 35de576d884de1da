"""Runs scheduling cycles and turns their results into API writes. The caller supplies watch events and the time."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple, Protocol

from msgspec.structs import replace

from labctl.common.errors import ApiError
from labctl.kube.config import Config
from labctl.kube.objects.fields import merge
from labctl.kube.objects.kinds import Object, key
from labctl.kube.objects.pods import Pod
from labctl.kube.versions.releases import Release
from labctl.live.mirror import Mirror
from labctl.live.writes import PodRef, Series, Writes
from labctl.scheduler.effects import Attempt, Effect, Evict, Nominate, PatchObject
from labctl.scheduler.plugins.default_preemption import ONLY_PODS_OF
from labctl.scheduler.plugins.dynamic_resources import CREATES_NO_CLAIMS
from labctl.scheduler.scheduler import Scheduler

LONGEST_STEP = 0.05  # seconds of scheduling cycles, after which watch events are read again
TRIM_AFTER = 500  # Caches are trimmed once stale entries outnumber both this and the cluster's pods.

Outcome = Literal["bound", "waiting", "held", "unschedulable", "error", "evicted", "warning"]


class Report(NamedTuple):
    """One thing that happened to a pod, such as being bound. `scheduler serve` prints a line for each."""

    at: float
    outcome: Outcome
    pod: str
    text: str


class Sender(Protocol):
    """Carries out the scheduler's API writes, either at once or in the background."""

    def send(self, pod: str, write: Callable[[], None], *, urgent: bool = True) -> None:
        """Make a write, now or later. The urgent writes for one pod are made in the order in which they were sent."""

    def is_idle(self) -> bool:
        """Whether every write that was sent has been made."""


class Server:
    """The live scheduler: a copy of the cluster, a scheduler that works on that copy, and the writes that result.

    It schedules the pods that have one of the config's schedulerNames and for which `accepts` returns true. `report`
    receives each Report, and may be called from any thread.
    """

    def __init__(
        self,
        config: Config,
        release: Release,
        writes: Writes,
        sender: Sender,
        report: Callable[[Report], None],
        *,
        accepts: Callable[[Object], bool] = lambda pod: True,
        seed: int = 0,
    ) -> None:
        self._release, self._writes, self._sender, self._report, self._seed = release, writes, sender, report, seed
        names = {profile.scheduler_name for profile in config.profiles}
        self.mirror = Mirror(
            release, lambda pod: pod["spec"].get("schedulerName") in names and accepts(pod), self._unreadable
        )
        self.mirror.cluster.on_pod.append(self._pod_changed)
        self.mirror.cluster.on_object.append(self._object_changed)
        self.not_modelled: dict[str, str] = {}  # for each pending pod that labctl cannot schedule, the cause
        self._scheduler: Scheduler | None = None
        self._next: Config | None = config
        self._now = 0.0
        self._unconfirmed: set[str] = set()  # pods whose binding was sent, and has not come back through the watch
        self._refused_binds: deque[tuple[PodRef, str]] = deque()  # appended to by the writer threads
        self._series: dict[str, Series] = {}  # each pending pod's last FailedScheduling Event
        self._reported: dict[str, str] = {}  # the last reason reported for each waiting or gated pod
        self._outdated = 0  # the number of deleted objects and replaced pod specs since the last trim

    def reconfigure(self, config: Config) -> None:
        """Switch to a config with the same schedulerNames at the next step. Every pending pod is then tried again."""
        self._next = config

    def step(self, now: float) -> float:
        """Run the scheduling cycles that are due. Return when to call again, if no watch event comes first."""
        self._now = max(self._now, now)
        while self._refused_binds:
            self._forget(*self._refused_binds.popleft())
        if self._next and self._unconfirmed:  # A new scheduler would not count the bindings in flight.
            return now + LONGEST_STEP
        if self._next:
            self._start(self._next)
        assert self._scheduler
        if self._outdated > max(TRIM_AFTER, len(self.mirror.cluster.pods)):
            self._outdated = 0
            self.mirror.cluster.trim()
            self._scheduler.trim()
        ends = time.monotonic() + LONGEST_STEP
        for effect in self._scheduler.step(now):
            self._apply(effect)
            if isinstance(effect, Attempt) and time.monotonic() > ends:
                return now
        self._report_waiting(self._scheduler)
        return self._scheduler.next_due()

    def stop(self) -> None:
        """Stop the scheduler, and unreserve the pods that are waiting at Permit."""
        if self._scheduler:
            self._scheduler.stop()
        self._scheduler, self._reported = None, {}

    def has_written(self) -> bool:
        """Whether every decision so far has been written to the API server."""
        return self._sender.is_idle()

    def plugin(self, name: str) -> object:
        """Return the instance of a user's plugin class, if the class has a single shared instance and it exists yet."""
        profiles = self._scheduler.profiles.by_name.values() if self._scheduler else ()
        made = (profile.users[name].only for profile in profiles if name in profile.users)
        return next((each for each in made if each is not None), None)

    def _start(self, config: Config) -> None:
        """Start a new scheduler with this config. It may preempt only pods that have one of its own schedulerNames."""
        self.stop()
        names = frozenset(profile.scheduler_name for profile in config.profiles)
        internal = {"DefaultPreemption": {ONLY_PODS_OF: names}, "DynamicResources": {CREATES_NO_CLAIMS: True}}
        profiles = [replace(each, args=merge(each.args, internal)) for each in config.profiles]
        own = replace(config, profiles=profiles)
        self._scheduler, self._next = Scheduler(self.mirror.cluster, own, self._release, seed=self._seed), None
        self._scheduler.watch()

    def _apply(self, effect: Effect) -> None:
        own = self.mirror.own
        match effect:
            case Attempt(pod=name, node=str(node)):
                self._unconfirmed.add(name)
                self._reported.pop(name, None)
                self._sender.send(name, partial(self._bind, own[name], node, self._moment()))
            case Attempt(pod=name):
                self._reported.pop(name, None)
                if effect.not_modelled:
                    self.not_modelled[name] = effect.not_modelled
                self._failed(own[name], effect.message or "", error=effect.error, nominated=effect.nominated)
            case Evict(pod=name, node=node, preemptor=by) if name in own:
                self._sender.send(name, partial(self._evict, own[name], own[by], node, self._moment()))
            case Evict(pod=name):
                self._report(Report(self._now, "warning", name, "not evicted: it belongs to another scheduler"))
            case Nominate(pod=name, node=node):
                self._sender.send(name, partial(self._writes.nominate, own[name], node))
            case PatchObject():
                self._sender.send(effect.key, partial(self._writes.patch_object, effect))

    def _bind(self, pod: PodRef, node: str, at: float) -> None:
        try:
            happened = self._writes.bind(pod, node)
        except ApiError as error:
            self._refused_binds.append((pod, f'running Bind plugin "DefaultBinder": {error}'))
            return
        if happened is None:
            self._report(Report(at, "bound", pod.key, node))
            self._event(pod, "Scheduled", _new_series(pod, f"Successfully assigned {pod.key} to {node}", at), at)
        else:  # The pod watch will deliver the same change, which corrects the cache.
            self._report(Report(at, "warning", pod.key, f"not bound to {node}: {happened}"))

    def _forget(self, pod: PodRef, message: str) -> None:
        """Remove an assumed pod from the cache after the API server refused its binding, so that it is tried again."""
        if self._scheduler and self.mirror.own.get(pod.key) == pod and pod.key in self._unconfirmed:
            self._unconfirmed.remove(pod.key)
            self._scheduler.forget(pod.key)
            self._failed(pod, message, error=True)

    def _failed(self, pod: PodRef, message: str, *, error: bool, nominated: str | None = None) -> None:
        """Record a failed scheduling attempt in the pod's PodScheduled condition and in a FailedScheduling Event."""
        at, last = self._moment(), self._series.get(pod.key)
        repeated = last and last.message == message
        series = last._replace(times=last.times + 1) if last and repeated else _new_series(pod, message, at)
        self._series[pod.key] = series
        reason = "SchedulerError" if error else "Unschedulable"
        self._sender.send(pod.key, partial(self._writes.unscheduled, pod, reason, message, nominated, at))
        self._event(pod, "FailedScheduling", series, at)
        self._report(Report(at, "error" if error else "unschedulable", pod.key, message))

    def _evict(self, victim: PodRef, by: PodRef, node: str, at: float) -> None:
        if self._writes.evict(victim, by, at):
            self._report(Report(at, "evicted", victim.key, f"from {node}, for {by.key}"))
            self._event(victim, "Preempted", _new_series(victim, f"Preempted by pod {by.uid} on node {node}", at), at)

    def _event(self, pod: PodRef, reason: str, series: Series, at: float) -> None:
        self._sender.send(pod.key, partial(self._writes.event, pod, reason, series, at), urgent=False)

    def _moment(self) -> float:
        """Return a time later than the previous one, so that Events get unique names and sort in decision order."""
        self._now += 2e-6
        return self._now

    def _report_waiting(self, scheduler: Scheduler) -> None:
        """Report the pods that are gated, or waiting at Permit or PreBind. No API write shows these states."""
        assumed, pods = scheduler.cache.assumed, self.mirror.cluster.pods
        idle: dict[str, tuple[Outcome, str]] = {
            name: ("waiting", assumed[name].node) for name in scheduler.waiting() if name in assumed
        }
        for name in scheduler.queue.gated:
            idle[name] = "held", scheduler.profiles.hold(pods[name].template) or ""
        for name, (outcome, text) in idle.items():
            if self._reported.get(name) != text:
                self._reported[name] = text
                self._report(Report(self._now, outcome, name, text))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and (new is None or new.template is not old.template):
            self._outdated += 1
        if old and not old.node and (new is None or new.node):
            self._unconfirmed.discard(old.key)
            self._series.pop(old.key, None)
            self.not_modelled.pop(old.key, None)
            self._reported.pop(old.key, None)

    def _object_changed(self, kind: str, name: str, old: Object | None, new: Object | None) -> None:
        self._outdated += new is None

    def _unreadable(self, obj: Object, why: str) -> None:
        """Report an object that labctl cannot parse or does not model."""
        name = key(obj)
        if obj["kind"] != "Pod":
            self._report(Report(self._now, "warning", name, f"ignored: {why}"))
        elif node := obj["spec"].get("nodeName"):
            self._report(Report(self._now, "warning", name, f"assumed to fill the node {node}: {why}"))
        else:
            self.not_modelled[name] = why
            self._failed(self.mirror.own[name], f"not modelled: {why}", error=True)


def _new_series(pod: PodRef, message: str, at: float) -> Series:
    return Series(f"{pod.name[:230]}.{int(at * 1e9):x}", message, 1)
