"""The two narrow things that a target gives: its control-plane hosts and its API. All else is built above them."""

import builtins
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, Protocol, TypeVar

from msgspec import Struct

from labctl.common.errors import Overdue
from labctl.common.progress import Progress
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.releases import Release

MANIFESTS = "/etc/kubernetes/manifests"

T = TypeVar("T")


class Access(Struct, frozen=True):
    mode: int = 0o600
    uid: int = 0
    gid: int = 0


ROOT_ONLY = Access()


class FileInfo(Struct, frozen=True):
    kind: Literal["file", "folder", "link"]
    access: Access


class Component(Struct, frozen=True):
    """What a host runs for a static pod at this moment."""

    state: Literal["absent", "starting", "running", "crashed"]
    revision: str | None = None  # labctl's annotation on the manifest that this state belongs to, if it had one
    process: str = ""  # differs for each start of the process
    cause: str = ""  # when crashed: the process's own last words
    held_by: str = ""  # when starting: the log of a stopped container whose exit the kubelet may be backing off from


class Host(Protocol):
    """A control-plane host, seen as root. Paths are absolute. A failure is a TargetError."""

    @property
    def name(self) -> str: ...

    def node_name(self) -> str: ...

    def list(self, folder: str) -> builtins.list[str]:
        """Sorted names, hidden ones too. Empty if the folder is missing."""

    def stat(self, path: str) -> FileInfo | None: ...

    def read(self, path: str) -> bytes | None:
        """None if there is no such file."""

    def create(self, path: str, data: bytes, access: Access = ROOT_ONLY) -> bool:
        """Make the whole file or none of it, with any missing folders. False, and no change, if it exists."""

    def replace(self, path: str, data: bytes, access: Access = ROOT_ONLY) -> None:
        """Write by atomic rename, with any missing folders."""

    def remove(self, path: str) -> None:
        """Remove a file or an empty folder. A missing path, or a folder that is not empty, is left alone."""

    def component(self, name: str) -> Component:
        """`kube-scheduler` or `kube-apiserver`. This works with the API down."""

    def log(self, name: str) -> str:
        """The log of the component's latest process only."""

    def configz(self) -> Object | None:
        """The scheduler's /configz as it answers, or None if it does not."""

    def metrics(self) -> str | None:
        """The same of its /metrics."""

    def kill(self, name: str) -> None:
        """End a component's process with no warning. Its kubelet starts it again."""


class Api(Protocol):
    """Objects come back with `kind` and `apiVersion`. A refusal is an ApiError, and no answer a TargetError."""

    def create(self, obj: Object) -> Object: ...

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None: ...

    def list(
        self, kind: str, namespace: str | None = None, labels: Mapping[str, str] | None = None
    ) -> builtins.list[Object]:
        """No namespace means all of them. Callers do not modify what they get."""

    def contents(self, namespace: str) -> builtins.list[str]:
        """`Kind/name` of every object in the namespace that is not being deleted, of whatever kind."""

    def patch(self, kind: str, name: str, namespace: str | None, patch: Object, *, status: bool = False) -> Object:
        """A JSON merge patch, of the object or of its status."""

    def delete(self, kind: str, name: str, namespace: str | None = None) -> None:
        """Start the deletion, of dependants too. A missing object is no error."""

    def bind(self, name: str, namespace: str, target: Object, *, uid: str = "") -> None:
        """Bind a pod, if it has any `uid` given. `target` is such as {"kind": "Node", "name": "w1"}."""

    def evict(self, name: str, namespace: str) -> None:
        """Delete a pod through the Eviction API. A budget's refusal has the status 429."""


class Clock(Protocol):
    """Real time, or virtual time on sim."""

    def now(self) -> float:
        """Seconds since the epoch."""

    def sleep(self, seconds: float) -> None: ...


class Target(Protocol):
    @property
    def name(self) -> str:
        """`sim`, `local`, or a cluster in the inventory. A twin has the name of its original."""

    @property
    def version(self) -> str:
        """Such as `1.34.3`. On a real cluster it can differ from the release's."""

    @property
    def release(self) -> Release:
        """The nearest modelled release."""

    @property
    def disposable(self) -> bool:
        """Whether labctl owns the whole cluster, and so may make up its nodes."""

    @property
    def hosts(self) -> Sequence[Host]: ...

    @property
    def api(self) -> Api: ...

    @property
    def clock(self) -> Clock: ...

    def set_nodes(self, nodes: Sequence[Object]) -> None:
        """Make these the only nodes of a disposable target. The hosts keep their files."""

    def close(self) -> None: ...


def scheduler_log(target: Target) -> str:
    """Of all hosts, since any of them may be the leader."""
    return "\n".join(host.log(SCHEDULER) for host in target.hosts)


def wait(clock: Clock, progress: Progress, what: str, probe: Callable[[], T | None], timeout: float) -> T:
    """Poll until `probe` gives a true value, and return that."""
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
    return f"{MANIFESTS}/{component}.yaml"
