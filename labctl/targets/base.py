"""The interfaces that every target implements: its control-plane hosts, its API and its clock."""

import builtins
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, Protocol, TypeVar

from msgspec import Struct

from labctl.common.errors import Overdue
from labctl.common.progress import Progress
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.releases import Release

MANIFESTS = "/etc/kubernetes/manifests"
STATE_FOLDER = "/var/lib/labctl"
PAUSE_IMAGE = "registry.k8s.io/pause:3.10.1"  # the image of every pod that labctl creates

T = TypeVar("T")


class Access(Struct, frozen=True):
    """The permission bits and the owner of a file."""

    mode: int = 0o600
    uid: int = 0
    gid: int = 0


ROOT_ONLY = Access()


class FileInfo(Struct, frozen=True):
    """The type, permissions and owner of a path on a host."""

    kind: Literal["file", "folder", "link"]
    access: Access


class Component(Struct, frozen=True):
    """The current state of a control-plane static pod on one host."""

    state: Literal["absent", "starting", "running", "crashed"]
    revision: str | None = None  # labctl's revision annotation on the manifest that this pod came from, if any
    process: str = ""  # an identifier that changes each time the process starts
    cause: str = ""  # when crashed: the log line that says why
    held_by: str = ""  # when starting: the log path of an exited container that may hold the pod in back-off


class ManualAccess(Struct, frozen=True):
    """How a person reaches a real host from this machine: with ssh, or with a container engine's `exec`."""

    program: str
    destination: tuple[str, ...]  # the arguments that name the host
    container: bool

    @property
    def shell(self) -> str:
        """The command that opens a shell on the host."""
        return self.command("bash", terminal=True) if self.container else shlex.join([self.program, *self.destination])

    @property
    def sudo(self) -> str:
        """What a command must start with to run as root in that shell."""
        return "" if self.container else "sudo "

    def command(self, command: str, *, terminal: bool = False) -> str:
        """Return a command that runs `command` as root on the host, and passes its standard input on."""
        destination = shlex.join(self.destination)
        if self.container:
            return f"{self.program} exec {'-it' if terminal else '-i'} {destination} {command}"
        escaped = shlex.quote(command) if "'" in command else command  # The remote shell parses it a second time.
        return f"{self.program} {'-t ' * terminal}{destination} sudo {escaped}"


class Host(Protocol):
    """A control-plane host, accessed as root. Paths are absolute, and every failure raises TargetError."""

    @property
    def name(self) -> str: ...

    @property
    def manual(self) -> ManualAccess | None:
        """How a person gets a shell on the host. The hosts of sim and local have none."""

    @property
    def state_folder(self) -> str:
        """The folder for labctl's journal, backups and lock. It is STATE_FOLDER unless a reboot could empty that."""

    def node_name(self) -> str: ...

    def list(self, folder: str) -> builtins.list[str]:
        """Return the sorted names in a folder, including hidden ones. A missing folder gives an empty list."""

    def stat(self, path: str) -> FileInfo | None: ...

    def read(self, path: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""

    def create(self, path: str, data: bytes, access: Access = ROOT_ONLY) -> bool:
        """Create a file atomically, with any missing folders. If the path exists, change nothing and return False."""

    def replace(self, path: str, data: bytes, access: Access = ROOT_ONLY) -> None:
        """Create or overwrite a file atomically, with any missing folders."""

    def remove(self, path: str) -> None:
        """Remove a file or an empty folder. A missing path, or a folder that is not empty, is left alone."""

    def component(self, name: str) -> Component:
        """Return the state of `kube-scheduler` or `kube-apiserver`. This works while the API server is down."""

    def log(self, name: str) -> str:
        """Return the log of the component's most recent process, without the logs of earlier ones."""

    def configz(self) -> Object | None:
        """Return the scheduler's /configz response, or None if the scheduler does not answer."""

    def metrics(self) -> str | None:
        """Return the scheduler's /metrics response, or None if the scheduler does not answer."""

    def kill(self, name: str) -> None:
        """Kill a component's process with SIGKILL. The kubelet then restarts it."""


class Api(Protocol):
    """A cluster's Kubernetes API. Every returned object has `kind` and `apiVersion`.

    A request that the server refuses raises ApiError. A request that gets no answer raises TargetError.
    """

    def create(self, obj: Object) -> Object: ...

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None: ...

    def list(
        self, kind: str, namespace: str | None = None, labels: Mapping[str, str] | None = None
    ) -> builtins.list[Object]:
        """List the objects of a kind, by default in all namespaces. Callers must not modify the objects."""

    def contents(self, namespace: str) -> builtins.list[str]:
        """Return `Kind/name` for every object of any kind in the namespace, except those being deleted."""

    def patch(self, kind: str, name: str, namespace: str | None, patch: Object, *, status: bool = False) -> Object:
        """Apply a JSON merge patch to an object, or to its status subresource, and return the result."""

    def delete(self, kind: str, name: str, namespace: str | None = None) -> None:
        """Start deleting an object and its dependents. A missing object is not an error."""

    def bind(self, name: str, namespace: str, target: Object, *, uid: str = "") -> None:
        """Bind a pod to a `target` such as {"kind": "Node", "name": "w1"}. If `uid` is given, the pod must have it."""

    def evict(self, name: str, namespace: str) -> None:
        """Delete a pod through the Eviction API. If a PodDisruptionBudget refuses, the status is 429."""


class Clock(Protocol):
    """A target's clock: real time on a real cluster, and virtual time on the simulated one."""

    def now(self) -> float:
        """Return the time in seconds since the Unix epoch."""

    def sleep(self, seconds: float) -> None: ...


class Target(Protocol):
    """A cluster that labctl works on, as chosen with `--on`."""

    @property
    def name(self) -> str:
        """The name as given with `--on`. A dry run's simulated copy keeps the cluster's name."""

    @property
    def version(self) -> str:
        """The cluster's Kubernetes version, such as `1.34.3`. On a real cluster it can differ from `release`."""

    @property
    def release(self) -> Release:
        """The Kubernetes release, of those that the simulator supports, that is nearest to `version`."""

    @property
    def disposable(self) -> bool:
        """Whether the cluster is labctl's own and has fake nodes, which labctl may replace."""

    @property
    def built_from(self) -> str | None:
        """For labctl's own kind cluster, the topology that its real nodes were created from."""

    @property
    def hosts(self) -> Sequence[Host]: ...

    @property
    def api(self) -> Api: ...

    @property
    def clock(self) -> Clock: ...

    def set_nodes(self, nodes: Sequence[Object]) -> None:
        """Replace all nodes of a disposable target with `nodes`. The control-plane hosts keep their files."""

    def close(self) -> None: ...


def made_by_labctl(target: Target) -> bool:
    """Whether labctl created the cluster, so that changing it needs no consent and disturbs nobody."""
    return target.disposable or target.built_from is not None


def scheduler_log(target: Target) -> str:
    """Return the scheduler logs of all hosts, joined, because any host's scheduler may be the leader."""
    return "\n".join(host.log(SCHEDULER) for host in target.hosts)


def wait(clock: Clock, progress: Progress, what: str, probe: Callable[[], T | None], timeout: float) -> T:
    """Poll until `probe` returns a true value, and return that value. Raise Overdue after `timeout` seconds."""
    started = clock.now()
    if found := probe():
        return found
    with progress.waiting(what):
        while not found:
            waited = clock.now() - started
            if waited > timeout:
                raise Overdue(f"gave up after {timeout:g} s of waiting for {what}")
            clock.sleep(min(0.05 + waited / 4, 0.5))
            found = probe()
    return found


def usual_path(component: str) -> str:
    """Return the path at which kubeadm writes a component's static pod manifest."""
    return f"{MANIFESTS}/{component}.yaml"
