"""Runs the real binaries from static pod manifests, without containers.

To imitate volume mounts, each file that a flag names is copied to a folder for that process if the pod mounts it, and
the flag is rewritten to point there. A missing mount is then a missing file, which the binary itself reports.
"""

import re
import shutil
from contextlib import suppress

import msgspec

from labctl.common.errors import InputError, TargetError
from labctl.common.progress import Progress
from labctl.common.writing import write_atomically
from labctl.kube.component import flags, startup
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.component.startup import StaticPod
from labctl.kube.config import loader
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import Object
from labctl.targets.base import Component
from labctl.targets.fakes import stored
from labctl.targets.fakes.kubelet import HostFiles
from labctl.targets.local.control_plane import CONTROLLERS, ControlPlane

VERSION = 1
HERE = "/proc/self/cwd"  # the control plane's folder, as a path that is safe in any flag and easy to strip from a log
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler"
_NAMES_A_PATH = re.compile(r"config$|-(file|dir|path|manifest|to|cafile|certfile|keyfile)$")


class _Started(msgspec.Struct):
    """Which version of a manifest a component was last started from."""

    digest: str
    revision: str | None
    refusal: str = ""  # why the manifest's command could not be run
    version: int = VERSION


class LocalRuntime:
    """The Runtime that starts kube-apiserver and kube-scheduler as processes on this machine."""

    def __init__(self, plane: ControlPlane, files: HostFiles, progress: Progress) -> None:
        self._plane, self._files, self._progress = plane, files, progress

    def runs(self, name: str, pod: StaticPod) -> bool:
        started = self._started(name)
        return started is not None and started.digest == pod.digest and self._plane.running(name)

    def start(self, name: str, pod: StaticPod) -> None:
        started = _Started(pod.digest, pod.revision)
        try:
            startup.check_binary(pod, name)
        except InputError as error:
            started.refusal = str(error)
        write_atomically(self._plane.folder / f"{name}.json", msgspec.json.encode(started))
        if started.refusal:
            return
        shutil.rmtree(self._plane.folder / "mounts" / name, ignore_errors=True)
        if name == SCHEDULER:  # Free the Lease, which a scheduler that crashed would otherwise hold for 15 s.
            self._plane.ask(APISERVER, LEASE, b'{"spec": {"holderIdentity": ""}}')
        self._plane.start(name, self._arguments(name, pod))
        if self._plane.running(APISERVER):
            with self._progress.waiting(f"{name} to start"), suppress(TargetError):  # `component` reports a crash.
                self._plane.wait_ready(name)
        if name == APISERVER and self._plane.running(APISERVER):
            self._plane.start(CONTROLLERS)  # A restart is quicker than the old process's back-off.

    def stop(self, name: str) -> None:
        (self._plane.folder / f"{name}.json").unlink(missing_ok=True)
        self._plane.stop(name)

    def component(self, name: str) -> Component:
        started, process = self._started(name), self._plane.process(name)
        if started and started.refusal:
            return Component("crashed", started.revision, cause=started.refusal)
        if not (started and process):
            return Component("absent")
        identity = f"{process.pid}/{process.birth}"
        if not process.alive():
            return Component("crashed", started.revision, identity, _as_inside(self._plane.last_words(name), name))
        return Component("running" if self._plane.ready(name) else "starting", started.revision, identity)

    def log(self, name: str) -> str:
        return _as_inside(self._plane.log(name), name) if self._plane.process(name) else ""

    def configz(self) -> Object | None:
        answer = self._plane.ask(SCHEDULER, "/configz") if self._plane.running(SCHEDULER) else None
        return msgspec.json.decode(_as_inside(answer.decode(), SCHEDULER), type=Object) if answer else None

    def metrics(self) -> str | None:
        answer = self._plane.ask(SCHEDULER, "/metrics") if self._plane.running(SCHEDULER) else None
        return answer.decode() if answer else None

    def kill(self, name: str, pod: StaticPod) -> None:
        if process := self._plane.process(name):
            process.end()
        self._plane.start(name, self._arguments(name, pod))

    def _started(self, name: str) -> _Started | None:
        return stored.load(self._plane.folder / f"{name}.json", _Started, VERSION, "Run `labctl local down`.")

    def _arguments(self, name: str, pod: StaticPod) -> list[str]:
        """Return the pod's arguments, with file paths rewritten to the copies of the mounted files."""
        try:
            given = flags.parse(pod.args)
        except InputError:
            return pod.args  # The binary will report the bad flags itself.
        arguments = [
            f"--{flag.name}={self._mounted(name, pod, flag.text) if _NAMES_A_PATH.search(flag.name) else flag.text}"
            for flag in given
        ]
        if given.get("config") and not self._redirect_kubeconfig(name, pod, given.get("config")):
            arguments.append(f"--master={self._plane.server}")  # This keeps it from reaching any other cluster.
        return arguments

    def _mounted(self, name: str, pod: StaticPod, path: str) -> str:
        """Copy the file at `path` in the pod from the host, if it is mounted. Return the path to give the process."""
        if not path or path == "-":
            return path
        inside = f"mounts/{name}{pod.absolute(path)}"
        if (host_path := pod.host_path(path)) and (data := self._files.read(host_path)) is not None:
            write_atomically(self._plane.folder / inside, data)
        return f"{HERE}/{inside}"

    def _redirect_kubeconfig(self, name: str, pod: StaticPod, config_path: str) -> bool:
        """Rewrite clientConnection.kubeconfig in the copy of the config file. Return False if that cannot be read."""
        copy = self._plane.folder / f"mounts/{name}{pod.absolute(config_path)}"
        try:
            document, _ = loader.read(copy.read_bytes(), config_path)
        except (InputError, OSError):
            return False
        match document:
            case {"clientConnection": {"kubeconfig": str(path)} as connection}:
                moved = connection | {"kubeconfig": self._mounted(name, pod, path)}
                write_atomically(copy, documents.dump(document | {"clientConnection": moved}).encode())
        return True


def _as_inside(text: str, name: str) -> str:
    """Rewrite the paths in a process's output to what they would be inside its container."""
    return text.replace(f"{HERE}/mounts/{name}", "")
