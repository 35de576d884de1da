"""`lab.serve`: runs labctl's Python scheduler beside the cluster's own, as `labctl scheduler serve` does."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from shlex import join
from typing import TYPE_CHECKING, Any, cast

from labctl.common.errors import InputError, LabError, NotModelled, TargetError
from labctl.common.progress import Progress
from labctl.course.api import workloads
from labctl.course.api.calls.base import Calls
from labctl.course.catalog import Catalog, plugin_file
from labctl.course.settings import Skip
from labctl.kube.encoding.documents import dump
from labctl.kube.objects.kinds import Object, key
from labctl.surgery.managed_labels import is_ours
from labctl.targets.base import Clock, Target, wait

if TYPE_CHECKING:
    from labctl.kube.config import Config
    from labctl.live.server import Report, Server
    from labctl.live.settings import ServeSettings

TIMEOUT = 60


class Second:
    """A running second scheduler. It schedules only pods that the exercise created."""

    def __init__(self, server: "Server", reports: list["Report"], clock: Clock, progress: Progress) -> None:
        self._server, self._reports, self._clock, self._progress = server, reports, clock, progress

    def story(self, pod: Object) -> list["Report"]:
        """Return what has happened to the pod so far, as reports with a time `at`, an `outcome` and a `text`."""
        return [report for report in list(self._reports) if report.pod == key(pod)]

    def until(self, pod: Object, *outcomes: str) -> "Report":
        """Wait until the pod has one of these outcomes and the scheduler's writes are done. Return that report."""

        def happened() -> "Report | None":
            found = next((report for report in self.story(pod) if report.outcome in outcomes), None)
            if not found and (cause := self._server.not_modelled.get(key(pod))):
                raise NotModelled(cause)
            return found if self._server.has_written() else None

        try:
            return wait(self._clock, self._progress, f"the second scheduler to try {key(pod)}", happened, TIMEOUT)
        except TargetError as error:
            last = "".join(f". Its last outcome was {each.outcome}: {each.text}" for each in self.story(pod)[-1:])
            raise TargetError(f"{error}{last}") from None

    @property
    def bound(self) -> list[str]:
        """The names of the pods that this scheduler has bound."""
        return [report.pod.partition("/")[2] for report in list(self._reports) if report.outcome == "bound"]

    def plugin(self, name: str) -> Any:
        """Return the instance of a plugin whose `__init__` takes no arguments, from the first profile that used it."""
        if (found := self._server.plugin(name)) is None:
            raise InputError(
                f"{name} has not been called yet, or its __init__ takes arguments, so it has no one instance"
            )
        return found


class SecondSchedulerCalls(Calls):
    """The methods of `lab` that start and observe a second scheduler."""

    @cached_property
    def background(self) -> ExitStack:
        """The background work of the exercise. The runner closes this stack when the steps end, even on failure."""
        return ExitStack()

    def serve(self, plugins: str, *profiles: Object) -> Second:
        """Start a second scheduler with these profiles, and the plugin classes in `plugins/PLUGINS.py`.

        The scheduler stops when the run ends, or when teardown deletes the Lease that marks it as running.
        """
        lesson = Catalog(self._settings.folder).lesson(self.record.exercise)
        path = plugin_file(plugins, lesson.path, self._settings.folder, self._narrator)
        return self._serve(path, profiles, self.background)

    def _serve(self, path: Path, profiles: Sequence[Object], lifetime: ExitStack, *, quiet: bool = False) -> Second:
        """Run a second scheduler until `lifetime` is closed. With `quiet`, starting it is not reported as a step."""
        from labctl.course.pluginfile import plugins_in
        from labctl.live.election import current_holder
        from labctl.live.settings import EVERY_NODE, ServeSettings, names_of

        settings = ServeSettings(None, EVERY_NODE | {"profiles": list(profiles)}, "the second scheduler's config")
        config = settings.config(self.release, plugins_in(path))
        names = names_of(config)
        for name in {*names} & {profile.scheduler_name for profile in self.model.snapshot().config.profiles}:
            raise Skip(f"another scheduler has the profile {name}")
        for name in names:
            if holder := current_holder(self._target.api, name):
                raise Skip(f"`labctl scheduler serve` is already running with the name {name}, as {holder}")
        lease = self._session.claim(_lease(names[0]), disruptive=False)
        if not quiet:
            self._narrator.step(
                f"Start a second scheduler, for pods that name {' or '.join(names)}, with {path.name}",
                lambda: _by_hand(settings.document, str(path), self._target),
            )
        self._session.create(lease)
        lifetime.callback(self._release, lease)
        reports: list[Report] = []
        run = self._in_virtual_time if self._simulated else self._in_a_thread
        server = lifetime.enter_context(run(config, settings, reports, lease))
        self.model.served.append(config)
        lifetime.callback(self.model.served.remove, config)
        return Second(server, reports, self._target.clock, self._narrator)

    def admission(self, pod: Object) -> str | None:
        """Return `Admitted`, or the reason why the kubelet rejected a bound pod. Fake nodes have no kubelet: None."""
        if self._simulated or self._target.disposable:
            return None

        def answer() -> str | None:
            status = (self._target.api.get(*workloads.address(pod)) or {}).get("status", {})
            return status.get("reason") or ("Admitted" if status.get("startTime") else None)

        return wait(self._target.clock, self._narrator, f"the kubelet to admit or reject {key(pod)}", answer, TIMEOUT)

    @contextmanager
    def _in_a_thread(
        self, config: "Config", settings: "ServeSettings", reports: list["Report"], lease: Object
    ) -> Iterator["Server"]:
        from labctl.live.threads import serving

        started = serving(self._target, config, settings, reports.append, accepts=is_ours, seed=self._settings.seed)
        with started as watches, ThreadPoolExecutor(1) as thread:
            running = thread.submit(watches.run, lambda: None if self._holds(lease) else watches.stop.set())
            try:
                yield watches.server
            finally:
                watches.stop.set()
                running.result()

    @contextmanager
    def _in_virtual_time(
        self, config: "Config", settings: "ServeSettings", reports: list["Report"], lease: Object
    ) -> Iterator["Server"]:
        from labctl.live.polling import Polling

        target = self._target
        clock = Polling(target, config, reports.append, is_ours, self._settings.seed, lambda: self._holds(lease))
        self._target = cast(Target, _WithClock(target, clock))
        try:
            yield clock.server
        finally:
            self._target = target
            clock.server.stop()

    def _holds(self, lease: Object) -> bool:
        """Whether the scheduler's Lease still exists. If the API server does not answer, assume that it does."""
        with suppress(LabError):
            return self._target.api.get(*workloads.address(lease)) is not None
        return True

    def _release(self, lease: Object) -> None:
        with suppress(LabError):  # If this fails, teardown deletes the Lease later.
            self._session.delete(*workloads.address(lease))


class _WithClock:
    """A target whose clock is replaced by another."""

    def __init__(self, target: Target, clock: Clock) -> None:
        self._target, self.clock = target, clock

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)


def _lease(name: str) -> Object:
    metadata = {"name": f"scheduler-{name}", "namespace": workloads.NAMESPACE}
    spec = {"holderIdentity": "labctl"}
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}


def _by_hand(document: Object, plugins: str, target: Target) -> str:
    """Return the shell command that starts the same scheduler outside an exercise."""
    on = "local" if target.name == "sim" else target.name
    command = join(["labctl", "scheduler", "serve", "--on", on, "--yes", "--plugins", plugins, "--config", "-"])
    comment = "# labctl runs this scheduler itself. Outside an exercise, you would run:"
    return f"{comment}\n{command} <<'EOF'\n{dump(document)}EOF"
