"""Verifying that a component runs with its current files, by its revision annotation, its /configz and its Lease."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct

from labctl.common.errors import TargetError
from labctl.common.progress import Progress
from labctl.kube.component.descriptor import APISERVER, COMPONENTS, NAMESPACE, SCHEDULER
from labctl.kube.config import Config, from_configz
from labctl.kube.encoding import gotext
from labctl.kube.objects.kinds import Object
from labctl.surgery.editing.change import hidden
from labctl.surgery.journal.store import JournalStore
from labctl.surgery.rollout import backoff
from labctl.surgery.rollout.backoff import CONTROLLER_MANAGER
from labctl.surgery.rollout.lease import LeaseReading, lease, read
from labctl.targets.base import Component, Target, wait

STARTS = 3

T = TypeVar("T")


class Unproved(TargetError):
    """The host answers, but the component is not running as its files say that it should."""


class Goal(Struct, frozen=True):
    """What must be observed on a host for a change to count as working."""

    component: str
    revision: str | None
    config: Config | None  # the scheduler's expected config; None if it cannot be worked out from the files
    old_process: str
    must_restart: bool
    with_scheduler: bool  # for kube-apiserver: whether a scheduler worked before, and so has to again
    with_controllers: bool  # the same for kube-controller-manager


class RunningComponent(Struct, frozen=True):
    """A component's process that was verified to work, and the scheduler config that it reported."""

    process: str
    config: Config | None


def disagreement(target: Target, wanted: Config, running: Config) -> str:
    """Describe the first field in which the running config differs from the wanted one. Empty if none does."""
    expected = wanted.document
    if wanted.unknown_plugins or not wanted.proved or not target.release.proved:
        # labctl does not know this binary's default plugins and arguments.
        own = ("schedulerName", "percentageOfNodesToScore")
        profiles = [{key: profile[key] for key in own if key in profile} for profile in expected["profiles"]]
        expected = expected | {"profiles": profiles}
    return difference(expected, running.document)


def difference(wanted: Any, found: Any, path: str = "") -> str:
    """Describe the first value of `wanted` that `found` does not have. Empty if it has them all."""
    if isinstance(wanted, list) and isinstance(found, list) and len(wanted) == len(found):
        wanted, found = dict(enumerate(wanted)), dict(enumerate(found))
    if isinstance(wanted, dict) and isinstance(found, dict):
        inner = (difference(value, found.get(name), f"{path}.{name}") for name, value in wanted.items())
        return next(filter(None, inner), "")
    return "" if wanted == found else hidden(f"{path[1:]} is {found}, not {wanted}")


class Proof:
    """The verification of one host's change. Create it before the files change, and call `complete` afterwards."""

    def __init__(
        self, target: Target, store: JournalStore, goal: Goal, progress: Progress, tick: Callable[[], None]
    ) -> None:
        self._target, self._store, self._goal, self._progress, self._tick = target, store, goal, progress, tick
        self._host = store.host
        self._who = f"{goal.component} on {store.host.name}"
        self._old_holder: str | None = None
        self._held_since: float | None = None
        self._after_interim = False
        self._interim_process: str | None = None
        self._last_seen = ""

    def note_holder(self) -> None:
        """Remember who holds the Lease now.

        A new holder verifies the change at once, whereas a renewal takes seconds.
        """
        if self._goal.config:
            self._old_holder = lease(self._target.api, self._goal.config).holder

    def complete(self) -> RunningComponent:
        """Wait until the component works, and return its process. Raises Unproved if it crashes or time runs out.

        All checks must pass for one and the same process, because the kubelet may still be replacing it, or it may be
        crash-looping.
        """
        process = self._await_process()
        for _ in range(STARTS):
            config = self._await_api() if self._goal.component == APISERVER else self._await_scheduler(process)
            if process == (process := self._await_process()):
                return RunningComponent(process, config)
        raise Unproved(f"{self._who} keeps restarting")

    def _await_process(self) -> str:
        what, clock = f"the kubelet to start {self._who}", self._target.clock
        for timeout in backoff.ATTEMPTS:
            self._held_since = None
            found = self._until(what, self._started_or_held)
            if not found.held_by:
                return found.process
            assert self._store.journal.pending
            backoff.end(
                self._store, self._store.journal.pending.manifest, found.held_by, timeout, clock, self._progress
            )
            self._after_interim, self._interim_process = True, None
        return self._until(what, self._started).process

    def _await_scheduler(self, process: str) -> Config:
        config = from_configz(
            self._unless_crashed(f"/configz of {self._who}", self._host.configz), self._target.release
        )
        # A process that was never stopped has not loaded the files, whatever they say.
        wanted = self._goal.config if process != self._goal.old_process else None
        if wanted and (found := disagreement(self._target, wanted, config)):
            raise Unproved(f"{self._who} runs another config: in /configz, {found}")
        # The Lease of a process that crashed has to run out first.
        duration = gotext.nanoseconds(config.document["leaderElection"]["leaseDuration"]) // 10**9
        self._unless_crashed("the scheduler's Lease to be renewed", self._renewal(config), duration)
        return config

    def _await_api(self) -> Config | None:
        self._unless_crashed("the API to answer", lambda: self._ask(lambda: self._target.api.list("Namespace")))
        # Each must wait for its old Lease to expire once it runs, so start both before waiting for either.
        for component in [SCHEDULER] * self._goal.with_scheduler + [CONTROLLER_MANAGER]:
            self._await_restart(component)
        config = self._await_scheduler_after_outage() if self._goal.with_scheduler else None
        if self._goal.with_controllers:
            self._await_controller_manager()
        return config

    def _await_controller_manager(self) -> None:
        """Wait for the controllers to work again, which only their Lease can show."""

        def reading() -> LeaseReading | None:
            self._tick()
            self._await_restart(CONTROLLER_MANAGER)
            return self._ask(lambda: read(self._target.api, CONTROLLER_MANAGER, NAMESPACE))

        if (first := reading()) and first.holder:
            self._unless_crashed(f"{CONTROLLER_MANAGER} to renew its Lease", lambda: reading() not in (None, first))

    def _await_scheduler_after_outage(self) -> Config:
        """Wait for the scheduler to work again. It exits when it loses the API, so a crash is no failure here."""

        def configz() -> Object | None:
            if not (answer := self._host.configz()):
                self._await_restart(SCHEDULER)
            return answer

        config = from_configz(self._unless_crashed("the scheduler to come back", configz), self._target.release)
        renewed = self._renewal(config)
        self._unless_crashed("the scheduler to work again", lambda: configz() and renewed())
        return config

    def _await_restart(self, component: str) -> None:
        backoff.await_restart(self._store, component, self._target.clock, self._progress)

    def _started_or_held(self) -> Component | None:
        now, time = self._host.component(self._goal.component), self._target.clock.now()
        self._held_since = (self._held_since or time) if now.held_by else None
        return now if self._held_since and time - self._held_since > backoff.BACK_OFF_AFTER else self._running(now)

    def _started(self) -> Component | None:
        return self._running(self._host.component(self._goal.component))

    def _running(self, now: Component) -> Component | None:
        stale = self._goal.must_restart and now.process and now.process == self._goal.old_process
        if now.revision != self._goal.revision or stale:
            self._last_seen = "the kubelet has not taken up the manifest"
            return None
        if now.state == "crashed" and not self._may_be_interim(now.process):
            raise Unproved(f"{self._who} crashed: {hidden(now.cause)}")
        if now.state != "running":
            self._last_seen = now.cause
            return None
        return now

    def _may_be_interim(self, process: str) -> bool:
        """Whether a stopped process may be the interim pod's, which looks like a crash but is not one.

        Only the first stopped process after an interim manifest is excused, because a real crash repeats.
        """
        if self._after_interim and self._interim_process is None:
            self._interim_process = process
        return process == self._interim_process

    def _renewal(self, config: Config) -> Callable[[], bool]:
        """Return a function that says whether the Lease has been renewed or has changed hands.

        One reading is not enough, because a dead process leaves its Lease behind.
        """
        readings: list[LeaseReading] = []

        def renewed() -> bool:
            if not config.document["leaderElection"]["leaderElect"]:
                return True
            if not (reading := self._ask(lambda: lease(self._target.api, config))):
                return False
            readings.append(reading)
            holder = reading.holder
            return bool(holder) and (reading != readings[0] or self._old_holder not in (None, holder))

        return renewed

    def _ask(self, question: Callable[[], T]) -> T | None:
        """Return the answer of an API call, or None if it fails, since the API may be down during a restart."""
        try:
            return question()
        except TargetError as error:
            self._last_seen = str(error)
            return None

    def _unless_crashed(self, what: str, probe: Callable[[], T | None], grace: int = 0) -> T:
        def watched() -> T | None:
            if not (found := probe()):
                self._started()
            return found

        return self._until(what, watched, grace)

    def _until(self, what: str, probe: Callable[[], T | None], grace: int = 0) -> T:
        clock, timeout = self._target.clock, COMPONENTS[self._goal.component].patience + grace
        deadline = clock.now() + timeout
        self._last_seen = ""

        def timed() -> T | None:
            self._tick()
            if not (found := probe()) and clock.now() > deadline:
                why = self._last_seen and f": {self._last_seen}"
                raise Unproved(f"gave up after {timeout} s of waiting for {what}{why}")
            return found

        return wait(clock, self._progress, what, timed, float("inf"))
