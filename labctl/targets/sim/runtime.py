"""Simulated kube-apiserver and kube-scheduler processes on one host. Each starts, or crashes, at once."""

from collections.abc import Callable
from textwrap import indent
from typing import NamedTuple

import msgspec

from labctl.common.errors import InputError
from labctl.kube.component import startup
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.component.startup import StaticPod
from labctl.kube.config import Config, to_configz
from labctl.kube.config.registry import Known
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.releases import Release
from labctl.targets.base import Component
from labctl.targets.fakes.kubelet import HostFiles
from labctl.targets.sim import apiflags, klog
from labctl.targets.sim.clock import VirtualClock


class Killed(NamedTuple):
    """The id of a process that was killed, and when that happened."""

    process: str
    at: float


class SimProcess(msgspec.Struct):
    """The stored state of one simulated process. `digest` identifies the manifest that it was started from."""

    component: Component
    digest: str
    args: list[str]
    config: Config | None = None  # a scheduler's config, as read at start-up
    log: list[str] = []
    counters: dict[str, int] = {}  # the value of each counter metric, by name and labels
    killed: Killed | None = None  # the previous process, if it was killed

    @property
    def running(self) -> bool:
        return self.component.state == "running"


class SimRuntime:
    """The Runtime of one simulated host.

    `plugins` returns the scheduler's extra plugins. `changed` is called after each start and stop.
    """

    def __init__(
        self,
        processes: dict[str, SimProcess],
        files: HostFiles,
        release: Release,
        clock: VirtualClock,
        plugins: Callable[[], Known],
        changed: Callable[[], None],
        metrics: Callable[[SimProcess], str],
    ) -> None:
        self.processes = processes
        self._proven_args = {name: process.args for name, process in processes.items() if process.running}
        self._configz: dict[str, bytes] = {}
        self._files, self._release, self._clock = files, release, clock
        self._plugins, self._changed = plugins, changed
        self._metrics = metrics

    def alive(self, name: str) -> SimProcess | None:
        process = self.processes.get(name)
        return process if process and process.running else None

    def runs(self, name: str, pod: StaticPod) -> bool:
        process = self.alive(name)
        return process is not None and process.digest == pod.digest

    def kill(self, name: str, pod: StaticPod) -> None:
        self.start(name, pod, killed=self.processes[name].component.process)

    def start(self, name: str, pod: StaticPod, killed: str = "") -> None:
        now = self._clock.moment()
        process = SimProcess(Component("running", pod.revision, f"{int(now * 1e6):x}"), pod.digest, pod.args)
        process.killed = Killed(killed, now) if killed else None
        try:
            if name == SCHEDULER:
                self._start_scheduler(process, pod, now)
            else:
                startup.check_binary(pod, name)
                apiflags.check(pod.args, self._release, self._proven_args.get(name, ()))
        except InputError as error:
            process.log.append(klog.last_words(now, str(error)))
            process.component = Component("crashed", pod.revision, process.component.process, process.log[-1])
        self.processes[name] = process
        self._changed()

    def stop(self, name: str) -> None:
        if self.processes.pop(name, None):
            self._changed()

    def component(self, name: str) -> Component:
        return self.processes[name].component if name in self.processes else Component("absent")

    def log(self, name: str) -> str:
        return "".join(f"{line}\n" for line in self.processes[name].log) if name in self.processes else ""

    def configz(self) -> Object | None:
        """Return the scheduler's /configz.

        It is None while the API server, which authenticates the request, is down.
        """
        scheduler = self.alive(SCHEDULER)
        if not (scheduler and scheduler.config and self.alive(APISERVER)):
            return None
        if (process := scheduler.component.process) not in self._configz:
            self._configz = {process: msgspec.json.encode(to_configz(scheduler.config, self._release))}
        return msgspec.json.decode(self._configz[process], type=Object)

    def metrics(self) -> str | None:
        scheduler = self.alive(SCHEDULER)
        return self._metrics(scheduler) if scheduler and self.alive(APISERVER) else None

    def _start_scheduler(self, process: SimProcess, pod: StaticPod, now: float) -> None:
        config = startup.startup(pod, self._files.read, self._release, extra_plugins=self._plugins())
        self._open_files(pod, config)
        process.config = config
        log = klog.Klog(process.log, pod.args)
        if log.enabled(2, "configfile"):
            text = indent(documents.dump(config.document), "\t")
            log.plain(now, "configfile", f'"Using component config" config=<\n{text} >')
        log.info(now, 0, "server", "Starting Kubernetes Scheduler", version=f"v{self._release.version}")

    def _open_files(self, pod: StaticPod, config: Config) -> None:
        """Check that the config's kubeconfig is not empty, and that its extenders' TLS files exist."""

        def read(path: str) -> bytes | None:
            return self._files.read(on_host) if (on_host := pod.host_path(path)) else None

        if kubeconfig := config.document["clientConnection"]["kubeconfig"]:
            if (data := read(kubeconfig)) is None:
                raise InputError(f"stat {kubeconfig}: no such file or directory")
            if not data.strip():
                raise InputError("invalid configuration: no configuration has been provided")
        for extender in config.extenders:
            for field in ("certFile", "keyFile", "caFile"):
                if (path := extender.get("tlsConfig", {}).get(field)) and read(path) is None:
                    raise InputError(f"couldn't build extenders: open {path}: no such file or directory")
