"""The simulated cluster, put together: hosts, API, controllers, scheduler and virtual time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from labctl.cluster.clock import EventClock
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.config.registry import Known
from labctl.kube.objects.kinds import Object, key
from labctl.kube.objects.types import SYSTEM_CLASSES
from labctl.kube.versions.releases import DEFAULT, Release
from labctl.targets.base import Host
from labctl.targets.fake_nodes import CONTROL_PLANE, replace_all
from labctl.targets.fakes import manifests
from labctl.targets.fakes.kubelet import KubeletHost
from labctl.targets.sim import apiflags
from labctl.targets.sim.apiserver.api import SimApi
from labctl.targets.sim.apiserver.controllers import Controllers
from labctl.targets.sim.apiserver.etcd import Etcd
from labctl.targets.sim.apiserver.server import ApiServer
from labctl.targets.sim.clock import VirtualClock
from labctl.targets.sim.files import Entries, MemoryFiles
from labctl.targets.sim.runtime import SimProcess, SimRuntime
from labctl.targets.sim.scheduler.election import Candidate, elect

if TYPE_CHECKING:
    from labctl.cluster.engine import Engine
    from labctl.targets.sim.running import RunningEngine

VERSION = 1
NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")
KUBECONFIG = b"apiVersion: v1\nkind: Config\n"


class HostState(Struct):
    name: str
    node: str
    files: Entries = {}
    processes: dict[str, SimProcess] = {}


class SimState(Struct):
    """All that there is to a simulated cluster."""

    version: int = VERSION
    now: float = 0
    revision: int = 0
    objects: list[Object] = []
    hosts: list[HostState] = []


class SimHost(KubeletHost):
    files: MemoryFiles
    runtime: SimRuntime


class SimTarget:
    """With no `state`, a new cluster of one host and no nodes. A twin has the original hosts `below` its own."""

    def __init__(
        self, release: Release = DEFAULT, state: SimState | None = None, *, seed: int = 0, below: Sequence[Host] = ()
    ) -> None:
        state = state or SimState()
        self.name, self.version, self.release, self.disposable = "sim", release.version, release, True
        self.seed = seed
        self.plugins: dict[str, type[Any]] = {}
        self.on_close: Callable[[], None] = lambda: None
        self.clock = VirtualClock(state.now, self._sleep)
        self.hosts: list[SimHost] = []
        self._leader: Candidate | None = None
        self._paused = False
        self._server = ApiServer(Etcd(state.objects, state.revision), release, self.clock)
        self._controllers = Controllers(self._server)
        self._is_twin = bool(below)
        waiting = (obj for obj in state.objects if below and obj["kind"] == "Pod" and not obj["spec"].get("nodeName"))
        self._left_alone = set(map(key, waiting))
        self._running: RunningEngine | None = None
        self.api = SimApi(self._server, self)
        self._furnish()
        for index, host in enumerate(state.hosts):
            self._add_host(host, below[index] if below else None)
        if not self.hosts:
            self._join("cp")
        self._review()

    def state(self) -> SimState:
        etcd = self._server.etcd
        hosts = [HostState(host.name, host.node, host.files.entries, host.runtime.processes) for host in self.hosts]
        return SimState(VERSION, self.clock.now(), etcd.revision, list(etcd), hosts)

    def set_nodes(self, nodes: Sequence[Object]) -> None:
        """One host for each control-plane node, and at least one. A new host joins with the stock manifests."""
        self._paused = True  # or waiting pods would land on whichever node came first
        try:
            replace_all(self.api, nodes)
        finally:
            self._paused = False
        names = [node["metadata"]["name"] for node in nodes if CONTROL_PLANE in node["metadata"].get("labels", {})]
        count = max(len(names), 1)
        del self.hosts[count:]
        while len(self.hosts) < count:
            self._join(f"cp{len(self.hosts) + 1}")
        for host, name in zip(self.hosts, names, strict=False):
            host.node = name
        self._tick()

    def close(self) -> None:
        self.on_close()

    def api_is_up(self) -> bool:
        return self._apiserver() is not None

    @property
    def engine(self) -> "Engine":
        return self._started().engine

    @contextmanager
    def writing(self) -> Iterator[None]:
        self._started()
        try:
            yield
        except KeyboardInterrupt:
            self._stop()
            raise
        self._run(self.clock.now())

    def _started(self) -> "RunningEngine":
        """A command that only reads never needs the engine. A twin's objects rest until something changes for them."""
        if self._running is None:
            from labctl.targets.sim.running import RunningEngine

            self._running = RunningEngine(self._server, self.seed, self._left_alone)
            if not self._is_twin:
                for part in (self._running.engine, self._running.engine.kubelet, self._controllers):
                    part.start()
        return self._running

    def _stop(self) -> None:
        """An engine that was interrupted may be ahead of etcd, so the next write starts a new one."""
        if self._running:
            self._running.writes.close()
        self._running, self.clock.work = None, EventClock(self.clock.now())

    def _run(self, until: float) -> None:
        if self.api_is_up() and not self._paused:
            running = self._started()
            try:
                running.run(until, self._leader, self.seed, self.plugins)
            except BaseException:
                self._stop()
                raise
        self.clock.work.now = max(self.clock.now(), until)

    def _sleep(self, until: float) -> None:
        self._run(until)
        self._tick()

    def _tick(self) -> None:
        """Time has passed, or a process has started or stopped."""
        self._review()
        self._run(self.clock.now())

    def _review(self) -> None:
        if apiserver := self._apiserver():
            self._server.topology_labels = apiflags.topology_labels(apiserver.args, self.release)
            candidates = [
                Candidate(host.node, process, process.config)
                for host in self.hosts
                if (process := host.runtime.alive(SCHEDULER)) and process.config and host.runtime.alive(APISERVER)
            ]
            self._leader = elect(self._server, candidates, self.clock.moment())

    def _apiserver(self) -> SimProcess | None:
        """Clients reach the first that is up, as through a load balancer."""
        return next(filter(None, (host.runtime.alive(APISERVER) for host in self.hosts)), None)

    def _furnish(self) -> None:
        """What a new API server makes by itself."""
        wanted: list[Object] = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n}} for n in NAMESPACES]
        for name, each in SYSTEM_CLASSES.items():
            header = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}}
            wanted.append(header | {"value": each.value, "preemptionPolicy": each.preemption_policy})
        for obj in wanted:
            if not self._server.etcd.get(obj["kind"], "", obj["metadata"]["name"]):
                self._server.create(obj)

    def _join(self, name: str) -> None:
        host = self._add_host(HostState(name, name), None)
        for path, data in (manifests.stock(self.release) | {manifests.SCHEDULER_KUBECONFIG: KUBECONFIG}).items():
            host.files.replace(path, data)
        host.reconcile()

    def _add_host(self, state: HostState, below: Host | None) -> SimHost:
        files = MemoryFiles(state.files, below)
        runtime = SimRuntime(
            state.processes, files, self.release, self.clock, self._plugin_points, self._tick, self._metrics
        )
        host = SimHost(state.name, files, runtime)
        host.node = state.node
        self.hosts.append(host)
        return host

    def _metrics(self, process: SimProcess) -> str:
        self._tick()
        return self._started().scheduling.metrics(process)

    def _plugin_points(self) -> Known:
        if not self.plugins:
            return {}  # spares the import of NumPy
        from labctl.scheduler.framework.interface import points_by_name

        return points_by_name(self.plugins)
