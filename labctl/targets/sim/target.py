"""Assembles the simulated cluster from its hosts, API server, controllers, scheduler and virtual clock."""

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
    """The stored files and processes of one simulated host."""

    name: str
    node: str
    files: Entries = {}
    processes: dict[str, SimProcess] = {}


class SimState(Struct):
    """The complete stored state of a simulated cluster."""

    version: int = VERSION
    now: float = 0
    revision: int = 0
    objects: list[Object] = []
    hosts: list[HostState] = []


class SimHost(KubeletHost):
    files: MemoryFiles
    runtime: SimRuntime


class SimTarget:
    """The simulated cluster. Without `state`, it starts with one host and no nodes.

    For a twin, which is a simulated copy of another target, `below` holds the original hosts, whose files it reads.
    """

    def __init__(
        self, release: Release = DEFAULT, state: SimState | None = None, *, seed: int = 0, below: Sequence[Host] = ()
    ) -> None:
        state = state or SimState()
        self.name, self.version, self.release, self.disposable = "sim", release.version, release, True
        self.built_from: str | None = None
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
        self._create_built_in_objects()
        for index, host in enumerate(state.hosts):
            self._add_host(host, below[index] if below else None)
        if not self.hosts:
            self._join("cp")
        self._elect_leader()

    def state(self) -> SimState:
        etcd = self._server.etcd
        hosts = [HostState(host.name, host.node, host.files.entries, host.runtime.processes) for host in self.hosts]
        return SimState(VERSION, self.clock.now(), etcd.revision, list(etcd), hosts)

    def set_nodes(self, nodes: Sequence[Object]) -> None:
        """Replace the cluster's nodes.

        Add or remove hosts so that each control-plane node has one, keeping at least one.
        """
        self._paused = True  # Otherwise pending pods would all go to the first node created.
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
        """Wrap an API write: start the engine before it, and let the controllers and the scheduler react after it."""
        self._started()
        try:
            yield
        except KeyboardInterrupt:
            self._stop()
            raise
        self._run(self.clock.now())

    def _started(self) -> "RunningEngine":
        """Return the engine, starting it on first use, so that read-only commands never load it.

        In a copy of another cluster, controllers act on an object only once something changes for it.
        """
        if self._running is None:
            from labctl.targets.sim.running import RunningEngine

            self._running = RunningEngine(self._server, self.seed, self._left_alone)
            if not self._is_twin:
                for part in (self._running.engine, self._running.engine.kubelet, self._controllers):
                    part.start()
        return self._running

    def _stop(self) -> None:
        """Discard the engine. After an interruption it may be ahead of etcd, so the next write starts a new one."""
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
        """Bring the cluster up to date after time has passed, or a process has started or stopped."""
        self._elect_leader()
        self._run(self.clock.now())

    def _elect_leader(self) -> None:
        """Apply the running API server's flags, and elect the leading scheduler."""
        if apiserver := self._apiserver():
            self._server.topology_labels = apiflags.topology_labels(apiserver.args, self.release)
            candidates = [
                Candidate(host.node, process, process.config)
                for host in self.hosts
                if (process := host.runtime.alive(SCHEDULER)) and process.config and host.runtime.alive(APISERVER)
            ]
            self._leader = elect(self._server, candidates, self.clock.moment())

    def _apiserver(self) -> SimProcess | None:
        """Return the first running API server, which is the one that clients reach, as through a load balancer."""
        return next(filter(None, (host.runtime.alive(APISERVER) for host in self.hosts)), None)

    def _create_built_in_objects(self) -> None:
        """Create the namespaces and PriorityClasses that a new API server creates by itself."""
        wanted: list[Object] = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n}} for n in NAMESPACES]
        for name, each in SYSTEM_CLASSES.items():
            header = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}}
            wanted.append(header | {"value": each.value, "preemptionPolicy": each.preemption_policy})
        for obj in wanted:
            if not self._server.etcd.get(obj["kind"], "", obj["metadata"]["name"]):
                self._server.create(obj)

    def _join(self, name: str) -> None:
        """Add a control-plane host with the default manifests, and start its components."""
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
            return {}  # This avoids importing NumPy.
        from labctl.scheduler.framework.interface import points_by_name

        return points_by_name(self.plugins)
