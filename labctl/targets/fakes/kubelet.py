"""A fake control-plane host, which starts and restarts static pods after each file write as a kubelet would."""

import builtins
from contextlib import suppress
from typing import Protocol

from labctl.common.errors import TargetError
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.component.startup import Mount, StaticPod
from labctl.kube.objects.kinds import Object
from labctl.targets.base import ROOT_ONLY, STATE_FOLDER, Access, Component, FileInfo, ManualAccess
from labctl.targets.staticpods import static_pods

_NEEDS = {"File": "file", "FileOrCreate": "file", "Directory": "folder", "DirectoryOrCreate": "folder"}


class HostFiles(Protocol):
    """A host's file operations. Each method behaves like the method of the same name in Host."""

    def list(self, folder: str) -> builtins.list[str]: ...
    def stat(self, path: str) -> FileInfo | None: ...
    def read(self, path: str) -> bytes | None: ...
    def create(self, path: str, data: bytes, access: Access = ROOT_ONLY) -> bool: ...
    def replace(self, path: str, data: bytes, access: Access = ROOT_ONLY) -> None: ...
    def remove(self, path: str) -> None: ...
    def make_folder(self, path: str) -> None: ...


class Runtime(Protocol):
    """Runs the components' processes, real or simulated."""

    def runs(self, name: str, pod: StaticPod) -> bool:
        """Whether the component is running, and was started from exactly this pod manifest."""

    def start(self, name: str, pod: StaticPod) -> None: ...
    def stop(self, name: str) -> None: ...
    def component(self, name: str) -> Component: ...
    def log(self, name: str) -> str: ...
    def configz(self) -> Object | None: ...
    def metrics(self) -> str | None: ...
    def kill(self, name: str, pod: StaticPod) -> None: ...


class KubeletHost:
    """A Host built from file operations and a Runtime. Every write is followed by `reconcile`."""

    def __init__(self, name: str, files: HostFiles, runtime: Runtime) -> None:
        self.name = self.node = name
        self.manual: ManualAccess | None = None
        self.state_folder = STATE_FOLDER
        self.files = files
        self.runtime = runtime

    def node_name(self) -> str:
        return self.node

    def list(self, folder: str) -> builtins.list[str]:
        return self.files.list(folder)

    def stat(self, path: str) -> FileInfo | None:
        return self.files.stat(path)

    def read(self, path: str) -> bytes | None:
        return self.files.read(path)

    def create(self, path: str, data: bytes, access: Access = ROOT_ONLY) -> bool:
        created = self.files.create(path, data, access)
        self.reconcile()
        return created

    def replace(self, path: str, data: bytes, access: Access = ROOT_ONLY) -> None:
        self.files.replace(path, data, access)
        self.reconcile()

    def remove(self, path: str) -> None:
        self.files.remove(path)
        self.reconcile()

    def component(self, name: str) -> Component:
        found = self.runtime.component(name)
        if found.state == "absent" and (pod := static_pods(self.files).get(name)):
            return Component("starting", pod.revision, cause=self._failed_mount(pod))
        return found

    def log(self, name: str) -> str:
        return self.runtime.log(name)

    def configz(self) -> Object | None:
        return self.runtime.configz()

    def metrics(self) -> str | None:
        return self.runtime.metrics()

    def kill(self, name: str) -> None:
        if (pod := static_pods(self.files).get(name)) and self.runtime.runs(name, pod):
            self.runtime.kill(name, pod)

    def reconcile(self) -> None:
        """Restart each component whose manifest changed. Retry each that crashed, since a file may have been fixed."""
        pods = static_pods(self.files)
        for name in (APISERVER, SCHEDULER):
            pod = pods.get(name)
            if pod and self.runtime.runs(name, pod):
                continue
            self.runtime.stop(SCHEDULER)  # Without the API server, the scheduler would lose its Lease and exit.
            self.runtime.stop(name)
            if pod and self._mount(pod):
                self.runtime.start(name, pod)

    def _mount(self, pod: StaticPod) -> bool:
        """Create the pod's missing hostPath volumes where their type allows. Return whether all can be mounted."""
        for mount in pod.mounts:
            if mount.volume_path and not self.files.stat(mount.volume_path):
                with suppress(TargetError):
                    self._make(mount.volume_path, mount)
        return not self._failed_mount(pod)

    def _make(self, path: str, mount: Mount) -> None:
        if mount.type == "FileOrCreate":
            self.files.create(path, b"", Access(0o644))
        elif mount.type in ("DirectoryOrCreate", ""):
            self.files.make_folder(path)

    def _failed_mount(self, pod: StaticPod) -> str:
        """Return the message of the kubelet's FailedMount event for this pod, or an empty string if its mounts work."""
        for mount in pod.mounts:
            if mount.volume_path and (needed := _NEEDS.get(mount.type)):
                found = self.files.stat(mount.volume_path)
                if not found or found.kind not in (needed, "link"):
                    return (
                        f'MountVolume.SetUp failed for volume "{mount.name}" : hostPath type check failed: '
                        f"{mount.volume_path} is not a {'file' if needed == 'file' else 'directory'}"
                    )
        return ""
